"""The least-squares oracle for cost-sensitive classification (the paper's Algorithm 2)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Num

from fidjax.runtime import HIGHEST, in_float64

Oracle = Callable[[Float[Array, "cells"], Float[Array, "cells"]], ArrayLike]
"""(cost outside, cost inside) for a row of each cell → each cell's membership. It must be a JAX function."""


class LeastSquares(NamedTuple):
    """A regression on (s, 1), factorised once. It is an `Oracle`, and takes leading axes of costs too."""

    design: Float[ArrayLike, "cells columns"]
    """Centred and standardised."""
    solver: Float[ArrayLike, "columns cells"]
    share: Float[ArrayLike, "cells"]
    spread: Float[ArrayLike, "columns"]

    @in_float64
    def slopes(self, costs: Num[ArrayLike, "*batch cells"]) -> Float[ArrayLike, "*batch columns"]:
        """The minimum-norm slopes, for the columns in their own units."""
        return jnp.matmul(costs, jnp.transpose(self.solver), precision=HIGHEST) / self.spread

    @in_float64
    def fitted(self, costs: Num[ArrayLike, "*batch cells"]) -> Float[ArrayLike, "*batch cells"]:
        mean = jnp.matmul(costs, self.share, precision=HIGHEST)[..., None]
        slopes = jnp.matmul(costs - mean, jnp.transpose(self.solver), precision=HIGHEST)
        return mean + jnp.matmul(slopes, jnp.transpose(self.design), precision=HIGHEST)

    @in_float64
    def __call__(
        self, outside: Num[ArrayLike, "*#batch cells"], inside: Num[ArrayLike, "*#batch cells"]
    ) -> Bool[ArrayLike, "*batch cells"]:
        return jnp.less(self.fitted(jnp.subtract(inside, outside)), 0)


@in_float64
@jax.jit
def least_squares(profiles: Num[ArrayLike, "cells columns"], mass: Num[ArrayLike, "cells"]) -> LeastSquares:
    """Factorise the regression on the cells' sensitive columns, weighted by their mass."""
    share = mass / jnp.sum(mass)
    centred = profiles - jnp.matmul(share, profiles, precision=HIGHEST)
    spread = jnp.sqrt(jnp.matmul(share, centred**2, precision=HIGHEST))
    eps = jnp.finfo(spread.dtype).eps
    varies = spread > 64 * eps * jnp.abs(profiles).max(0)
    spread = jnp.where(varies, spread, 1)
    design = jnp.where(varies, centred / spread, 0)
    weighted = design.T * share
    gram = jnp.matmul(weighted, design, precision=HIGHEST)
    inverse = jnp.linalg.pinv(gram, rtol=eps ** (2 / 3), hermitian=True)
    return LeastSquares(design, jnp.matmul(inverse, weighted, precision=HIGHEST), share, spread)


class Optimum(NamedTuple):
    members: Float[ArrayLike, "features cells"]
    total: Float[ArrayLike, "features"]
    """The subgroup's total importance less everyone's, per row of the whole table."""


@in_float64
def unconstrained(oracle: Oracle, mass: Num[ArrayLike, "cells"], sums: Num[ArrayLike, "cells features"]) -> Optimum:
    """For each feature, the subgroup of any size with the largest |F(g) − F(X)|, by two oracle calls.

    This is the paper's Lemma D.1. It compares totals, not means: the difference is minus the total outside.
    """

    def best(total: Float[Array, "cells"]) -> tuple[Array, Array]:
        cost = total / jnp.where(jnp.asarray(mass) > 0, mass, 1)
        groups = jnp.stack([oracle(jnp.zeros_like(cost), sign * cost) for sign in (1, -1)]).astype(cost.dtype)
        differences = ((groups - 1) * total).sum(1) / jnp.sum(mass)
        winner = jnp.abs(differences).argmax()
        return groups[winner], differences[winner]

    return Optimum(*jax.jit(jax.vmap(best))(jnp.asarray(sums, float).T))
