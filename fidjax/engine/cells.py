"""From rows to sums per sensitive profile. Sums add, so chunks, devices and machines merge by addition."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Num

from fidjax import runtime
from fidjax.errors import InputError

BLOCK_ROWS = 16384


class Cells(NamedTuple):
    """Each cell's total weight, and its weighted sums of the values and of their squares."""

    mass: Float[np.ndarray, "cells"]
    sums: Float[np.ndarray, "cells features"]
    squares: Float[np.ndarray, "cells features"]


def power_sums(
    index: Int[Array, "1 rows"],
    values: Num[Array, "1 rows features"],
    weights: Float[Array, "1 rows"],
    centre: Float[Array, "measures features"],
    *,
    cells: int,
    powers: tuple[tuple[int, int], ...],
    magnitudes: tuple[bool, ...],
) -> Float[Array, "1 cells powers measures features"]:
    """Σ wᵖ(x − centre)ᵏ in each cell for each (p, k), where x is a value or, by measure, its magnitude."""

    def terms(row: Array, weight: Array) -> Array:
        x = jnp.stack([jnp.abs(row) if magnitude else row for magnitude in magnitudes]).astype(centre.dtype) - centre
        return jnp.stack([weight**p * x**k for p, k in powers])

    def scattered(cell: Array, *rows: Array) -> Array:
        return jax.ops.segment_sum(jax.vmap(terms)(*rows), cell, cells)

    def row_by_row(*rows: Array) -> Array:
        """On a CPU this is three times faster than a scatter, since the terms never leave the cache."""

        def add(total: Array, row: tuple[Array, ...]) -> tuple[Array, None]:
            own = lax.dynamic_index_in_dim(total, row[0], 0, False, allow_negative_indices=False) + terms(*row[1:])
            return lax.dynamic_update_index_in_dim(total, own, row[0], 0, allow_negative_indices=False), None

        return lax.scan(add, jnp.zeros((cells, len(powers), *centre.shape), centre.dtype), rows)[0]

    return lax.platform_dependent(index[0], values[0], weights[0], cpu=row_by_row, default=scattered)[None]


def sum_powers(
    index: Int[np.ndarray, "rows"],
    values: Num[np.ndarray, "rows features"],
    weights: Float[np.ndarray, "rows"],
    cells: int,
    powers: tuple[tuple[int, int], ...] = ((1, 1),),
    magnitudes: tuple[bool, ...] = (False,),
    centre: Float[np.ndarray, "measures features"] | None = None,
) -> Float[np.ndarray, "cells powers measures features"]:
    """`power_sums` over any number of rows, in float64, in blocks that fit the budget."""
    width = values.shape[1]
    total = np.zeros((cells, len(powers), len(magnitudes), width))
    centre = np.zeros(total.shape[2:]) if centre is None else centre
    size = runtime.block_size(16 * total[:1].size, max(len(index), 4096), BLOCK_ROWS)
    # With more cells than a block has rows, each block numbers its own.
    local = cells > size
    group = len(runtime.current().devices) * runtime.current().threads * (1 if local else 4)
    for first in range(0, len(index), size * group):
        parts = [slice(start, start + size) for start in range(first, min(first + size * group, len(index)), size)]
        numbered = [np.unique(index[p], return_inverse=True) if local else (np.arange(cells), index[p]) for p in parts]

        def take(ids: np.ndarray, parts: list = parts, numbered: list = numbered) -> tuple[np.ndarray, ...]:
            blocks = [(numbered[i][1], values[parts[i]], weights[parts[i]]) for i in ids]
            fields = [[runtime.padded(array, size) for array in field] for field in zip(*blocks, strict=True)]
            return tuple(field[0][None] if len(ids) == 1 else np.stack(field) for field in fields)

        static = {"cells": size if local else runtime.bucket(cells, 64), "powers": powers, "magnitudes": magnitudes}
        sums = runtime.map_blocks(power_sums, len(parts), take, (centre,), block=1, **static)  # type: ignore[arg-type]
        for (where, _), block in zip(numbered, sums, strict=True):
            total[where if local else slice(None)] += block[: len(where)]
    return total


def cell_sums(
    index: Int[np.ndarray, "rows"],
    values: Num[np.ndarray, "rows features"],
    weights: Num[np.ndarray, "rows"] | None = None,
    cells: int | None = None,
) -> Cells:
    """Sum rows by cell number, such as the inverse that `np.unique(sensitive, axis=0)` gives.

    >>> cell_sums(np.array([0, 1, 0]), np.array([[1.0], [2.0], [4.0]])).sums
    array([[5.],
           [2.]])
    """
    index, values = np.asarray(index), np.asarray(values)
    weights = np.ones(len(index)) if weights is None else np.asarray(weights, float)
    if values.ndim != 2 or not len(index) == len(values) == len(weights):
        raise InputError("index, values and weights must have one entry for each row; values is a matrix.")
    cells = int(index.max()) + 1 if cells is None else cells
    if index.min() < 0 or index.max() >= cells:
        raise InputError(f"Cell numbers must run from 0 to {cells - 1}.")
    sums = sum_powers(index, values, weights, cells, ((1, 1), (1, 2)))
    return Cells(np.bincount(index, weights, cells), sums[:, 0, 0], sums[:, 1, 0])
