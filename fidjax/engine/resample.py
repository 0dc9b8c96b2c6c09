"""Subgroup sums under permutations of the rows' profiles."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fidjax.runtime import HIGHEST


def permuted_sums(
    cells: Int[Array, "permutations rows"],
    members: Float[Array, "subgroups cells"],
    terms: Float[Array, "subgroups rows terms"],
) -> Float[Array, "permutations subgroups terms"]:
    """Σ g·term for each subgroup, when each row is given the cell that a permutation deals it."""
    return jnp.einsum("spr,srt->pst", members[:, cells], terms, precision=HIGHEST)
