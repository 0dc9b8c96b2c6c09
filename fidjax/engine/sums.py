"""The one kernel that sums rows: Σ wᵖ·uᵏ·iˡ by place, for a weight w, a score u and an information i.

A statistic is a pure function from some columns to scores. The kernel computes and sums them a few rows at a time,
so they are never stored.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PyTree, Shaped

from fidjax.engine.arrays import AnyArray

T = TypeVar("T")


class Scored(NamedTuple):
    """What a statistic says of each row. A group's effect is Σ score / Σ information."""

    score: Float[AnyArray, "columns scores rows"]
    information: Float[AnyArray, "columns scores rows"] | None = None
    """None where it is 1, as for a mean."""
    place: Int[AnyArray, "columns rows"] | None = None
    """Where each column's row is summed, if not in the place that all columns share."""


ScoreFunction = Callable[[PyTree, PyTree], Scored]
"""(arrays of the shape [columns, rows], constants of the shape [columns, ...]) → scores."""


class Power(NamedTuple):
    """The exponents of one sum."""

    weight: int
    score: int
    information: int = 0


def plain_scores(values: Shaped[Array, "columns rows"], _: None) -> Scored:
    """The statistic that is the values themselves."""
    return Scored(values.astype(float)[:, None])


def over_steps(add: Callable[[T, PyTree], T], first: T, by_row: PyTree, steps: Int[Array, ""], step_rows: int) -> T:
    """Fold over one or more slices of the last axis. Later rows are never read, so one program serves any number."""

    def step(number: Array, total: T) -> T:
        def rows(array: Array) -> Array:
            return lax.dynamic_slice_in_dim(array, number * step_rows, step_rows, -1, allow_negative_indices=False)

        return add(total, jax.tree.map(rows, by_row))

    if jax.tree.leaves(by_row)[0].shape[-1] == step_rows:  # no loop, whose condition a GPU's host would read
        return add(first, by_row)
    return lax.fori_loop(0, steps, step, first)


def power_sums(
    columns: PyTree,
    constants: PyTree,
    places: Int[Array, "rows"],
    weights: Float[Array, "rows"],
    steps: Int[Array, ""],
    *,
    scores: ScoreFunction,
    powers: tuple[Power, ...],
    room: int,
    step_rows: int,
) -> Float[Array, "columns scores room powers"]:
    """The sums of a block of columns, with `room` for so many places."""
    shapes = jax.eval_shape(scores, columns, constants)
    width, each = shapes.score.shape[:2]
    is_shared = shapes.place is None

    def by_row(values: Array) -> Array:
        """A scatter adds whole rows of this. Without the barrier, a CPU would gather them anew for each power."""
        rows = values.reshape(width * each, -1).T if is_shared else values.swapaxes(1, 2).reshape(-1, each)
        return lax.optimization_barrier(rows)

    def add(totals: list[Array], rows: PyTree) -> list[Array]:
        step_columns, place, weight = rows
        scored = scores(step_columns, constants)
        score, information = jax.tree.map(by_row, (scored.score, scored.information))
        if scored.place is not None:
            place, weight = (scored.place + room * jnp.arange(width)[:, None]).ravel(), jnp.tile(weight, width)

        def terms(power: Power) -> Array:
            term = weight[:, None] ** power.weight * score**power.score
            return term * information**power.information if power.information else term

        return [
            total.at[place].add(terms(power), mode="promise_in_bounds", wrap_negative_indices=False)
            for total, power in zip(totals, powers, strict=True)
        ]

    empty = jnp.zeros((room, width * each) if is_shared else (width * room, each))
    totals = jnp.stack(over_steps(add, [empty] * len(powers), (columns, places, weights), steps, step_rows), -1)
    if is_shared:
        return jnp.moveaxis(totals.reshape(room, width, each, -1), 0, 2)
    return totals.reshape(width, room, each, -1).swapaxes(1, 2)


def row_scores(columns: PyTree, constants: PyTree, *, scores: ScoreFunction) -> Float[Array, "columns scores rows"]:
    """The scores themselves, for the few rows of a sample."""
    return jnp.asarray(scores(columns, constants).score)
