"""Where a feature's values lie among its knots, and a piecewise linear curve's height there."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from fidjax.engine.arrays import AnyArray

MAX_KNOTS = 128
MAX_LEVELS = 1024
PLACES = MAX_LEVELS + 2
"""After a feature's knots or levels, one place holds its missing values, and one its other levels."""


class Knots(NamedTuple):
    """Some features' axes, as arrays."""

    knots: Float[AnyArray, "columns knots"]
    """Padded with infinity to `MAX_KNOTS`."""
    lengths: Int[AnyArray, "columns"]
    """The number of a feature's knots, or of its levels."""
    has_levels: Bool[AnyArray, "columns"]
    """Such a feature's values are their places already."""


class Located(NamedTuple):
    place: Int[Array, "columns rows"]
    """The knot at or below the value."""
    toward: Float[Array, "columns rows"]
    """How far the value lies toward the next knot, from 0 to 1."""


def _at(table: Shaped[AnyArray, "columns n"], places: Int[Array, "columns rows"]) -> Shaped[Array, "columns rows"]:
    take = jax.vmap(lambda row, at: row.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False))
    return take(jnp.asarray(table), places)


def locate(values: Float[Array, "columns rows"], axes: Knots) -> Located:
    """A number beyond the knots counts as the nearest of them."""
    count, has_levels = jnp.asarray(axes.lengths)[:, None], axes.has_levels[:, None]
    within = jnp.clip(values, axes.knots[:, :1], _at(axes.knots, jnp.clip(count - 1, 0, MAX_KNOTS - 1)))
    # Written out, the binary search needs no loop.
    knot = jnp.zeros(values.shape, jnp.int32)
    for stride in (MAX_KNOTS >> halvings for halvings in range(1, MAX_KNOTS.bit_length())):
        knot = jnp.where(_at(axes.knots, knot + stride) <= within, knot + stride, knot)
    below, above = _at(axes.knots, knot), _at(axes.knots, jnp.minimum(knot + 1, MAX_KNOTS - 1))
    toward = jnp.where((within > below) & ~has_levels, (within - below) / (above - below), 0)
    place = jnp.where(has_levels, values.astype(jnp.int32), jnp.where(jnp.isnan(values), count, knot))
    return Located(place, toward)


def height_at(located: Located, heights: Float[AnyArray, "columns places"]) -> Float[Array, "columns rows"]:
    below, above = _at(heights, located.place), _at(heights, jnp.minimum(located.place + 1, PLACES - 1))
    return below + located.toward * (above - below)
