"""The statistic behind a finding's two pictures: a histogram of its quantity, and a curve against its feature."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float

from fidjax.engine.arrays import AnyArray
from fidjax.engine.curves import Knots, locate
from fidjax.engine.sums import Scored

HISTOGRAM_BINS = 32
POINTS = 16
LEVELS_SHOWN = 8
PLACES = (POINTS + 1) * HISTOGRAM_BINS
"""A row's place is its point on the curve, of which the last is none, and then its bin of the histogram."""


class Pictured(NamedTuple):
    """Some columns, row by row."""

    values: Float[AnyArray, "columns rows"]
    """The feature's, as a `Table` has them. NaN where they are not known."""
    drawn: Float[AnyArray, "columns rows"]
    """What is drawn against them; NaN for a row to leave out."""
    quantity: Float[AnyArray, "columns rows"]
    """What the histogram is of."""
    information: Float[AnyArray, "columns rows"]
    """Weighs what is drawn."""


class PicturedSides(NamedTuple):
    pictured: Pictured
    members: Float[AnyArray, "columns rows"]
    weights: Float[AnyArray, "columns rows"]


class PictureLayout(NamedTuple):
    axes: Knots
    edges: Float[AnyArray, "columns edges"]
    """Between the histogram's bins."""


class SideSums(NamedTuple):
    """What is summed inside a subgroup, and again outside it. The last three are weighted by the information too."""

    rows: AnyArray
    weight: AnyArray
    information: AnyArray
    values: AnyArray
    drawn: AnyArray


def picture_scores(sides: PicturedSides, layout: PictureLayout) -> Scored:
    """The fields of `SideSums`, inside and then outside. They are weighted already."""
    values, drawn, quantity, information = map(jnp.asarray, sides.pictured)
    place, count = locate(values, layout.axes).place, layout.axes.lengths[:, None]
    has_levels = layout.axes.has_levels[:, None]
    point = jnp.where(has_levels, place, place * jnp.minimum(count, POINTS) // jnp.maximum(count, 1))
    is_shown = jnp.isfinite(values + drawn) & (~has_levels | (place < jnp.minimum(count, LEVELS_SHOWN)))
    bins = (quantity[..., None] > layout.edges[:, None]).sum(-1)
    informed, weights = sides.weights * information, jnp.asarray(sides.weights)
    sums = SideSums(weights > 0, weights, informed, *(jnp.where(is_shown, informed * x, 0) for x in (values, drawn)))
    scores = [side * amount for side in (sides.members, 1 - sides.members) for amount in sums]
    return Scored(jnp.stack(scores, 1), place=jnp.where(is_shown, point, POINTS) * HISTOGRAM_BINS + bins)


def place_scores(sides: PicturedSides, layout: PictureLayout) -> Scored:
    """Each row's place."""
    return Scored(jnp.asarray(picture_scores(sides, layout).place, float)[:, None])
