"""The kernel that sums powers of a block's values by cell."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Num

Terms = Callable[[Array, Array], Array]
"""One row's values and its weight → what it adds to its cell."""


class Power(NamedTuple):
    """Names the sum of wᵖ·xᵏ."""

    of_weight: int
    of_value: int


def by_scatter(terms: Terms, cells: int, values: Array, index: Array, weights: Array) -> Array:
    return jax.ops.segment_sum(jax.vmap(terms, (1, 0))(values, weights), index, cells)


def row_by_row(terms: Terms, cells: int, values: Array, index: Array, weights: Array) -> Array:
    """On a CPU this is faster than a scatter, as long as a row has so few terms that XLA compiles the loop whole."""

    def at(array: Array, place: Array, axis: int = 0) -> Array:
        return lax.dynamic_index_in_dim(array, place, axis, keepdims=False, allow_negative_indices=False)

    def add(row: Array, total: Array) -> Array:
        cell = at(index, row)
        own = at(total, cell) + terms(at(values, row, 1), at(weights, row))
        return lax.dynamic_update_index_in_dim(total, own, cell, 0, allow_negative_indices=False)

    one = jax.eval_shape(terms, values[:, 0], weights[0])
    return lax.fori_loop(0, len(index), add, jnp.zeros((cells, *one.shape), one.dtype))


def sum_by_cell(
    terms: Terms,
    cells: int,
    values: Num[Array, "columns rows"],
    index: Int[Array, "rows"],
    weights: Float[Array, "rows"],
) -> Array:
    return lax.platform_dependent(
        values,
        index,
        weights,
        cpu=lambda *rows: row_by_row(terms, cells, *rows),
        default=lambda *rows: by_scatter(terms, cells, *rows),
    )


def power_sums(
    values: Num[Array, "features rows"],
    centre: Float[Array, "features measures"],
    index: Int[Array, "rows"],
    weights: Float[Array, "rows"],
    *,
    cells: int,
    powers: tuple[Power, ...],
    magnitudes: tuple[bool, ...],
) -> Float[Array, "features powers cells measures"]:
    """Σ wᵖ(x − centre)ᵏ in each cell, where x is a value or, by measure, its magnitude."""
    by_measure = centre.T

    def sums(power: Power) -> Float[Array, "cells measures features"]:
        def terms(row: Array, weight: Array) -> Array:
            measured = jnp.stack([jnp.abs(row) if magnitude else row for magnitude in magnitudes])
            return weight**power.of_weight * (measured.astype(centre.dtype) - by_measure) ** power.of_value

        return sum_by_cell(terms, cells, values, index, weights)

    return jnp.moveaxis(jnp.stack([sums(power) for power in powers]), -1, 0)
