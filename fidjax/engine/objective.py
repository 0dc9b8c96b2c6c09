"""What every search maximises.

A column has a score and an information in each cell, and a subgroup's effect is Σ score / Σ information, less
everyone's. For an importance, the information is the cell's mass, and the effect is the FID. The size band is
always about mass. Within a band the objective is the effect; in a size-free band it is the impact,
effect·√(i / (1 − i)), where i is the subgroup's share of the information.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Num

from fidjax.engine.arrays import AnyArray, Flags, Floats, as_floats, is_traced, namespace, require
from fidjax.errors import InputError

PAPER_BANDS = ((0.01, 0.05), (0.05, 0.1), (0.1, 0.15), (0.15, 0.2), (0.2, 0.25))

TIE = 1e-10
"""Scores closer than this share of their range are tied; objectives closer than this share are equal."""


class Band(NamedTuple):
    """The sizes that a subgroup may have, as shares of all mass. Its arrays may hold many bands."""

    low: Float[AnyArray, "*bands"]
    high: Float[AnyArray, "*bands"]
    size_free: Bool[AnyArray, "*bands"]

    def take(self, at: int | Num[AnyArray, "..."] | Bool[AnyArray, "..."]) -> "Band":
        return Band(*(field[at] for field in self))


class Amounts(NamedTuple):
    """A column by cell, in the form that the searches add up."""

    totals: Float[AnyArray, "*columns cells"]
    """The information times the cell's effect less everyone's, so that they add up to 0."""
    information: Float[AnyArray, "*columns cells"] | None = None
    """Shares that add up to 1. None where they are the shares of mass."""

    def take(self, columns: slice | Num[AnyArray, "..."]) -> "Amounts":
        return jax.tree.map(lambda amounts: amounts[columns], self)


def as_bands(bands: object, size_free: Bool[ArrayLike, "..."] | Sequence = False) -> tuple[Band, Flags]:
    """A user's (low, high) pairs, and whether each is valid."""
    edges = as_floats("bands", bands, "bands", "2")
    if edges.shape[1] != 2 or not len(edges):
        raise InputError(f"bands must be a list of (low, high) pairs, but its shape is {edges.shape}.")
    low, high = edges.T
    valid = require((low >= 0) & (low <= high) & (high <= 1), "Each band must have 0 ≤ low ≤ high ≤ 1.")
    xp = namespace(size_free)
    return Band(low, high, xp.broadcast_to(xp.asarray(size_free, dtype=bool), low.shape)), valid


def as_sign(sign: object) -> tuple[Floats, Flags]:
    value = as_floats("sign", sign)
    return value, require(abs(value) == 1, "sign must be +1, to seek a high value, or -1.")


def slack(size: Floats) -> float:
    """How far rounding may take a size past the edge of its band."""
    return max(1e-12, 4 * float(np.finfo(size.dtype).eps))


def in_band(size: Floats, band: Band) -> Flags:
    margin = slack(size)
    return (size >= band.low - margin) & (size <= band.high + margin) & (size > margin)


def impact_factor(share: Float[AnyArray, "*n"]) -> Float[AnyArray, "*n"]:
    """What turns a subgroup's effect into its impact: the standard deviation between it and the rest."""
    odds = share / (1 - share)
    return jnp.sqrt(odds) if is_traced(odds) else np.sqrt(odds)


def objective_of_effect(effect: Floats, information: Floats, band: Band) -> Floats:
    return effect * namespace(effect, information, band).where(band.size_free, impact_factor(information), 1)


def _squared_divisor(information: Float[Array, "*n"], band: Band) -> Float[Array, "..."]:
    return information * jnp.where(band.size_free, 1 - information, information)


def gain(information: Float[Array, "*n"], band: Band) -> Float[Array, "..."]:
    """What turns a subgroup's total into its objective."""
    return jax.lax.rsqrt(_squared_divisor(information, band))


def _is_allowed(size: Float[Array, "*n"], information: Float[Array, "..."], band: Band) -> Flags:
    """Inside the band, and with neither none nor all of the information."""
    margin = slack(size)
    return in_band(size, band) & (information > margin) & (information < 1 - margin)


def allowed_gain(size: Float[Array, "*n"], information: Float[Array, "..."], band: Band) -> Float[Array, "..."]:
    """As `gain`, but 0 where the subgroup is not allowed."""
    return jnp.where(_is_allowed(size, information, band), gain(information, band), 0)


def signed_square(total: Array, size: Array, information: Array, band: Band) -> Float[Array, "..."]:
    """Of `objective`. It ranks subgroups alike, without a root for each."""
    square = total * jnp.abs(total) / _squared_divisor(information, band)
    return jnp.where(_is_allowed(size, information, band), square, -jnp.inf)


def objective(total: Array, size: Array, information: Array, band: Band) -> Float[Array, "..."]:
    """A subgroup's objective from its sums; -inf where it is not allowed."""
    factor = allowed_gain(size, information, band)
    return jnp.where(factor > 0, total * factor, -jnp.inf)
