"""The kernel that sums powers of a block's values by cell."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Num

Terms = Callable[[Array, Array], Array]
"""A row's values and its weight → what it adds to its cell."""


class Power(NamedTuple):
    """Names the sum of wᵖ·xᵏ."""

    of_weight: int
    of_value: int


def by_scatter(terms: Terms, cells: int, index: Array, values: Array, weights: Array) -> Array:
    return jax.ops.segment_sum(jax.vmap(terms)(values, weights), index, cells)


def row_by_row(terms: Terms, cells: int, index: Array, values: Array, weights: Array) -> Array:
    """On a CPU this is three times faster than a scatter, since the terms never leave the cache."""

    def add(total: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        cell, value, weight = row
        own = lax.dynamic_index_in_dim(total, cell, 0, False, allow_negative_indices=False) + terms(value, weight)
        return lax.dynamic_update_index_in_dim(total, own, cell, 0, allow_negative_indices=False), None

    one = jax.eval_shape(terms, values[0], weights[0])
    return lax.scan(add, jnp.zeros((cells, *one.shape), one.dtype), (index, values, weights))[0]


def power_sums(
    index: Int[Array, "1 rows"],
    values: Num[Array, "1 rows features"],
    weights: Float[Array, "1 rows"],
    centre: Float[Array, "measures features"],
    *,
    cells: int,
    powers: tuple[Power, ...],
    magnitudes: tuple[bool, ...],
) -> Float[Array, "1 cells powers measures features"]:
    """Σ wᵖ(x − centre)ᵏ in each cell, where x is a value or, by measure, its magnitude."""

    def terms(row: Array, weight: Array) -> Array:
        x = jnp.stack([jnp.abs(row) if magnitude else row for magnitude in magnitudes]).astype(centre.dtype) - centre
        return jnp.stack([weight**power.of_weight * x**power.of_value for power in powers])

    return lax.platform_dependent(
        index[0],
        values[0],
        weights[0],
        cpu=lambda *rows: row_by_row(terms, cells, *rows),
        default=lambda *rows: by_scatter(terms, cells, *rows),
    )[None]
