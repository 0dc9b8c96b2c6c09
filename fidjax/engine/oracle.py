"""Oracles for cost-sensitive classification, and the least-squares one (the paper's Algorithm 2)."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Num

from fidjax.engine.arrays import (
    AnyArray,
    CellMeans,
    Fixed,
    Flags,
    Floats,
    as_floats,
    cell_means,
    check_lengths,
    is_traced,
    like_its_inputs,
    matmul,
    namespace,
    require,
    run,
    shares_of,
)
from fidjax.errors import InputError


@runtime_checkable
class Oracle(Protocol):
    """A solver of cost-sensitive classification: any pure JAX function ``oracle(outside, inside)``.

    Its arguments, of shape (cells,), are what a row of each cell costs outside the subgroup and inside it. It returns
    each cell's membership, from 0 to 1, and should make the total cost small. `least_squares` and
    `estimator_oracle` make one, and ``jnp.greater`` is the exact oracle over all sets of cells.
    """

    def __call__(self, outside: Float[Array, "cells"], inside: Float[Array, "cells"], /) -> ArrayLike: ...


NO_MEMBERSHIPS = (
    "The oracle returned NaN, or numbers outside 0 to 1. It must give each cell's membership, not a score: "
    "compare the score with a threshold."
)


class LeastSquares(NamedTuple):
    """A regression of costs on the sensitive columns, factorised once. `least_squares` makes one.

    It is an `Oracle`: called with the costs outside and inside, it takes the cells whose fitted cost is lower
    inside. Costs may have leading axes, and an empty cell's cost is ignored.

    Attributes
    ----------
    design : array of shape (cells, columns)
        The sensitive columns, centred and standardised.
    solver : array of shape (columns, cells)
        Turns costs into slopes for `design`.
    share : array of shape (cells,)
        Each cell's share of all mass. NaN if a traced input was invalid.
    spread : array of shape (columns,)
        Each column's standard deviation, or 1 if it is constant.
    """

    design: Float[AnyArray, "cells columns"]
    solver: Float[AnyArray, "columns cells"]
    share: Float[AnyArray, "cells"]
    spread: Float[AnyArray, "columns"]

    def slopes(self, costs: Num[ArrayLike, "*batch cells"] | Sequence) -> Float[AnyArray, "..."]:
        """Give the regression's minimum-norm slopes.

        Parameters
        ----------
        costs : array of shape (..., cells)
            Each cell's mean cost.

        Returns
        -------
        array of shape (..., columns)
            For the columns in their own units.

        Examples
        --------
        >>> least_squares([[20], [30], [40]], mass=[1, 1, 1]).slopes([0, 5, 10]).round(6)
        array([0.5])
        """
        _, deviations = centred_costs(costs, self.share)
        return matmul(deviations, self.solver.T) / self.spread

    def fitted(self, costs: Num[ArrayLike, "*batch cells"] | Sequence) -> Float[AnyArray, "..."]:
        """Give the regression's fitted costs.

        Parameters
        ----------
        costs : array of shape (..., cells)
            Each cell's mean cost.

        Returns
        -------
        array of shape (..., cells)

        Examples
        --------
        >>> least_squares([[20], [30], [40]], mass=[1, 1, 1]).fitted([1, 1, 7]).round(6) + 0
        array([0., 3., 6.])
        """
        mean, deviations = centred_costs(costs, self.share)
        return mean + matmul(matmul(deviations, self.solver.T), self.design.T)

    def __call__(self, outside: ArrayLike | Sequence, inside: ArrayLike | Sequence) -> Bool[AnyArray, "..."]:
        return self.fitted(as_floats("inside", inside) - as_floats("outside", outside)) < 0


def centred_costs(costs: object, share: Float[ArrayLike, "cells"]) -> tuple[Floats, Floats]:
    """The mean cost, and the costs less it; 0 in an empty cell."""
    values = as_floats("costs", costs)
    check_lengths("cells", oracle=jnp.size(share), costs=values.shape[-1] if values.ndim else 1)
    xp = namespace(values, share)
    values = xp.where(share == 0, 0, values)
    if not is_traced(values):
        require(xp.isfinite(values), "The costs hold NaN, infinity or a masked value in a cell that has mass.")
    mean = matmul(values, share)[..., None]
    return mean, xp.where(share == 0, 0, values - mean)


class Standardised(NamedTuple):
    """Sensitive columns with mean 0 and standard deviation 1. A constant one is 0, and has the spread 1."""

    design: Float[AnyArray, "cells columns"]
    centre: Float[AnyArray, "columns"]
    spread: Float[AnyArray, "columns"]


def checked_profiles(
    profiles: object, share: Float[AnyArray, "cells"]
) -> tuple[Float[AnyArray, "cells columns"], Bool[AnyArray, ""]]:
    """The profiles, with the heaviest cell's values for the gaps of empty cells; and whether they are valid."""
    matrix = as_floats("profiles", profiles, "cells", "columns")
    check_lengths("cells", profiles=len(matrix), mass=len(share))
    xp = namespace(matrix, share)
    finite = namespace(matrix).isfinite(matrix)
    valid = require(
        (finite.all(1) | (share == 0)).all(),
        "profiles holds NaN, infinity or a masked value. Fill it in, and add a column that marks it as missing.",
    )
    return xp.where(finite, matrix, xp.asarray(matrix)[share.argmax()]), valid


def standardised(profiles: Float[AnyArray, "cells columns"], share: Float[AnyArray, "cells"]) -> Standardised:
    xp = namespace(profiles, share)
    # Differences from a profile that occurs are exact, whatever the offset.
    origin = xp.asarray(profiles)[share.argmax()]
    differences = profiles - origin
    occurring = xp.where(share[:, None] > 0, xp.abs(differences), 0)
    varies = occurring.max(0) > 2 * xp.finfo(occurring.dtype).eps * xp.abs(origin)
    mean = matmul(share, differences)
    spread = xp.sqrt(xp.where(varies, matmul(share, (differences - mean) ** 2), 1))
    return Standardised(xp.where(varies, (differences - mean) / spread, 0), origin + mean, spread)


def least_squares(
    profiles: Num[ArrayLike, "cells columns"] | Sequence, mass: Num[ArrayLike, "cells"] | Sequence
) -> LeastSquares:
    """Make the paper's oracle: a regression of the costs on the sensitive columns.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers. Columns may be collinear, as a full one-hot block is.
    mass : array of shape (cells,)
        Each cell's total weight.

    Returns
    -------
    LeastSquares

    Examples
    --------
    >>> oracle = least_squares([[20], [30], [40]], mass=[1, 1, 1])
    >>> oracle([0, 0, 0], [-2, 1, 4])
    array([ True, False, False])
    """
    share, sound_mass = shares_of(mass)
    matrix, sound_profiles = checked_profiles(profiles, share)
    design, _, spread = standardised(matrix, share)
    xp, weighted = namespace(design), design.T * share
    inverse = xp.linalg.pinv(matmul(weighted, design), rtol=xp.finfo(design.dtype).eps ** (2 / 3), hermitian=True)
    return LeastSquares(design, matmul(inverse, weighted), xp.where(sound_mass & sound_profiles, share, xp.nan), spread)


def as_argument(oracle: object) -> Oracle | Fixed[Oracle]:
    """An oracle as a jitted function can take it. Our own keep their arrays traced."""
    if not isinstance(oracle, Oracle):
        raise InputError(
            f"An oracle is a function of the costs outside and inside, not a {type(oracle).__name__}. "
            "For a scikit-learn estimator, use estimator_oracle."
        )
    return oracle if type(oracle) is LeastSquares or isinstance(oracle, jax.tree_util.Partial) else Fixed(oracle)


def ask(oracle: Oracle | Fixed[Oracle], cost: Float[AnyArray, "cells"]) -> Float[Array, "cells"]:
    """The oracle's subgroup when a row costs this inside, and nothing outside. All NaN if it is none."""
    function = oracle.value if isinstance(oracle, Fixed) else oracle
    members = jnp.asarray(function(jnp.zeros_like(cost), jnp.asarray(cost)), cost.dtype)
    if members.shape != cost.shape:
        raise InputError(f"The oracle must return a membership for each of {len(cost)} cells, not {members.shape}.")
    return lax.stop_gradient(jnp.where(((members >= 0) & (members <= 1)).all(), members, jnp.nan))


class Optimum(NamedTuple):
    """The best subgroup of any size. Its figures are NaN if a traced input, or the oracle's answer, was invalid.

    Attributes
    ----------
    members : array of shape (features, cells)
        Each cell's membership.
    total : array of shape (features,)
        The subgroup's total importance less everyone's, per row of the whole table.
    """

    members: Float[AnyArray, "features cells"]
    total: Float[AnyArray, "features"]


@jax.jit
def _unconstrained(oracle: Oracle | Fixed[Oracle], means: CellMeans) -> Optimum:
    def best(cost: Float[Array, "cells"], valid: Flags) -> Optimum:
        groups = jnp.stack([ask(oracle, lax.stop_gradient(sign * cost)) for sign in (1, -1)])
        groups = jnp.where(valid & jnp.isfinite(groups).all(), groups, jnp.nan)
        differences = ((groups - 1) * cost * means.share).sum(1)
        winner = jnp.abs(differences).argmax()
        return Optimum(groups[winner], differences[winner])

    costs = jnp.where(means.share > 0, means.deviations + jnp.asarray(means.everyone)[:, None], 0)
    return jax.vmap(best)(costs, means.valid)


@like_its_inputs
def unconstrained(
    oracle: Oracle, mass: Num[ArrayLike, "cells"] | Sequence, sums: Num[ArrayLike, "cells features"] | Sequence
) -> Optimum:
    """Find each feature's subgroup of any size with the largest |F(g) − F(X)|, by two oracle calls.

    This is the paper's Lemma D.1. It compares totals, not means: the difference is minus the total outside.

    Parameters
    ----------
    oracle : Oracle
        A JAX function from each cell's costs outside and inside to its membership, from 0 to 1.
    mass : array of shape (cells,)
        Each cell's total weight.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances.

    Returns
    -------
    Optimum

    Examples
    --------
    >>> unconstrained(jnp.greater, mass=[1, 1], sums=[[-1.0], [3.0]])
    Optimum(members=array([[1., 0.]]), total=array([-1.5]))
    """
    optimum = run(_unconstrained, as_argument(oracle), cell_means(mass, sums))
    if not is_traced(optimum):
        require(np.isfinite(optimum.total), NO_MEMBERSHIPS)
    return optimum
