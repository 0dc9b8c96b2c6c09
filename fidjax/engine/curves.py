"""The sums that a piecewise linear curve is fitted from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fidjax.engine.arrays import AnyArray
from fidjax.engine.powers import sum_by_cell


class KnotSums(NamedTuple):
    """By the knot at or below each row's value. w is the row's weight, and t how far it lies toward the next knot."""

    w: Float[AnyArray, "*features places"]
    wt: Float[AnyArray, "*features places"]
    wtt: Float[AnyArray, "*features places"]
    wy: Float[AnyArray, "*features places measures"]
    wty: Float[AnyArray, "*features places measures"]


def _at(knots: Float[Array, "knots"], places: Int[Array, "rows"]) -> Float[Array, "rows"]:
    return knots.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def knot_sums(
    values: Float[Array, "features rows"],
    measures: Float[Array, "features measures rows"],
    knots: Float[Array, "features knots"],
    weights: Float[Array, "rows"],
) -> KnotSums:
    """The knots are padded with infinity to a power of two. A missing value has the place after a feature's knots."""
    room = knots.shape[1]

    def of_feature(own: Array, y: Array, own_knots: Array) -> KnotSums:
        count = jnp.isfinite(own_knots).sum(dtype=jnp.int32)
        within = jnp.clip(own, own_knots[0], own_knots[count - 1])
        # Written out, the binary search needs no loop.
        knot = jnp.zeros(len(own), jnp.int32)
        for stride in (room >> halvings for halvings in range(1, room.bit_length())):
            knot = jnp.where(_at(own_knots, knot + stride) <= within, knot + stride, knot)
        below, above = _at(own_knots, knot), _at(own_knots, jnp.minimum(knot + 1, room - 1))
        toward = jnp.where(within > below, (within - below) / (above - below), 0)

        def terms(row: Array, weight: Array) -> Array:
            t, own_y = row[0], row[1:]
            return weight * jnp.concatenate([jnp.stack([1, t, t * t]), own_y, t * own_y])

        sums = sum_by_cell(terms, room + 2, jnp.vstack([toward, y]), jnp.where(jnp.isnan(own), count, knot), weights)
        w, wt, wtt = sums[:, :3].T
        return KnotSums(w, wt, wtt, *jnp.split(sums[:, 3:], 2, 1))

    if len(values) == 1:  # a CPU's loop over the rows is fast only for a single feature
        return jax.tree.map(lambda field: field[None], of_feature(values[0], measures[0], knots[0]))
    return jax.vmap(of_feature)(values, measures, knots)
