"""Subgroup sums under permutations of the rows' profiles."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fidjax.runtime import HIGHEST


def permuted_sums(
    cells: Int[Array, "permutations rows"],
    members: Float[Array, "subgroups cells"],
    terms: Float[Array, "subgroups rows terms"],
) -> Float[Array, "permutations subgroups terms"]:
    """Σ g·term for each subgroup, when each row is given the cell that a permutation deals it."""

    def of_subgroup(
        subgroup: tuple[Float[Array, "cells"], Float[Array, "rows terms"]],
    ) -> Float[Array, "permutations terms"]:
        inside, own_terms = subgroup
        return jnp.matmul(inside.at[cells].get(mode="promise_in_bounds"), own_terms, precision=HIGHEST)

    return jnp.moveaxis(jax.lax.map(of_subgroup, (members, terms)), 0, 1)
