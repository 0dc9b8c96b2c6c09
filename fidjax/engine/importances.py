"""The statistics of importances. Each has two measures: the importance itself, and its magnitude."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from fidjax.engine.arrays import AnyArray
from fidjax.engine.curves import Knots, height_at, locate
from fidjax.engine.sums import Scored


class ImportanceColumns(NamedTuple):
    importances: Float[AnyArray, "columns rows"]
    values: Float[AnyArray, "columns rows"] | None = None
    """Of each importance's feature."""


class Constants(NamedTuple):
    centre: Float[AnyArray, "columns measures"]
    """Taken off before summing, so that a large offset costs no accuracy."""
    axes: Knots | None = None
    heights: Float[AnyArray, "columns measures places"] | None = None
    """Of the curves m(x) = E[measure | x], less the centre."""


def _measures(columns: ImportanceColumns, constants: Constants) -> Float[Array, "columns measures rows"]:
    importances = jnp.asarray(columns.importances, float)
    return jnp.stack([importances, jnp.abs(importances)], 1) - constants.centre[..., None]


def _explained(columns: ImportanceColumns, constants: Constants) -> Float[Array, "columns measures rows"]:
    """What the feature's value explains. A level without a height of its own shows no other use, so all does."""
    assert constants.axes and constants.heights is not None
    located = locate(jnp.asarray(columns.values, float), constants.axes)
    curves = jnp.stack([height_at(located, heights) for heights in jnp.unstack(constants.heights, axis=1)], 1)
    is_pooled = located.place > constants.axes.lengths[:, None]
    return jnp.where(is_pooled[:, None], _measures(columns, constants), curves)


def measure_scores(columns: ImportanceColumns, constants: Constants) -> Scored:
    """The two measures."""
    return Scored(_measures(columns, constants))


def measure_and_curve_scores(columns: ImportanceColumns, constants: Constants) -> Scored:
    """The two measures, and then the parts of them that the feature's value explains."""
    return Scored(jnp.concatenate([_measures(columns, constants), _explained(columns, constants)], 1))


def use_and_curve_scores(columns: ImportanceColumns, constants: Constants) -> Scored:
    """The parts of the two measures that the feature's value does not explain, and then those that it does."""
    explained = _explained(columns, constants)
    return Scored(jnp.concatenate([_measures(columns, constants) - explained, explained], 1))


def knot_scores(columns: ImportanceColumns, constants: Constants) -> Scored:
    """What the curves are fitted from, by knot: 1, t and t², then both measures y, and then both t·y."""
    assert constants.axes
    place, toward = locate(jnp.asarray(columns.values, float), constants.axes)
    t, y = toward[:, None], _measures(columns, constants)
    return Scored(jnp.concatenate([jnp.ones_like(t), t, t * t, y, t * y], 1), place=place)
