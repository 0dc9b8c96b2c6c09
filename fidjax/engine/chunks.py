"""Sum any number of NumPy rows by cell, in float64 and within the memory budget."""

import numpy as np
from jaxtyping import Float, Int, Num

from fidjax import runtime
from fidjax.engine.powers import Power, power_sums

_BLOCK_FEATURES = 8
_SPAN_ROWS = 128_000


def sum_powers(
    index: Int[np.ndarray, "rows"],
    values: Num[np.ndarray, "rows features"],
    weights: Float[np.ndarray, "rows"],
    cells: int,
    powers: tuple[Power, ...],
    magnitudes: tuple[bool, ...] = (False,),
    centre: Float[np.ndarray, "measures features"] | None = None,
) -> Float[np.ndarray, "powers cells measures features"]:
    """`power_sums` over blocks of features, as a table's columns lie in memory."""
    features, where = values.shape[1], runtime.current()
    total = np.zeros((len(powers), cells, len(magnitudes), features))
    centre = np.zeros(total.shape[2:]) if centre is None else centre
    block = _BLOCK_FEATURES if where.on_cpu else min(runtime.bucket(features), 8 * _BLOCK_FEATURES)
    row_bytes = 16 * block * where.blocks_in_flight * (1 + len(powers) * len(magnitudes))
    size = runtime.row_bucket(min(_SPAN_ROWS * (1 if where.on_cpu else 32), where.budget // (2 * row_bytes)))

    def add(span: slice) -> None:
        # With more cells than rows, a span numbers its own.
        present, own = np.unique(index[span], return_inverse=True) if cells > size else (np.arange(cells), index[span])
        rows = runtime.row_bucket(len(own))

        def take(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return runtime.block_of(values[span].T, ids, rows), centre.T[ids]

        shared = runtime.padded(own.astype(np.int32), rows), runtime.padded(weights[span], rows)
        static = {"cells": runtime.bucket(len(present), 64), "powers": powers, "magnitudes": magnitudes}
        sums = runtime.map_blocks(power_sums, features, take, shared, block=block, **static)  # type: ignore[arg-type]
        total[:, present if cells > size else slice(None)] += np.moveaxis(sums[:, :, : len(present)], 0, -1)

    for start in range(0, len(index) if features else 0, size):
        add(slice(start, start + size))
    return total


def sum_products(
    index: Int[np.ndarray, "rows"], matrix: Float[np.ndarray, "rows columns"], weights: np.ndarray, cells: int
) -> Float[np.ndarray, "cells pairs"]:
    """Each cell's weighted Gram matrix, as the entries that `np.triu_indices` lists."""
    scaled = matrix * np.sqrt(weights)[:, None]
    first, second = np.triu_indices(matrix.shape[1])
    products = np.zeros((cells, len(first)))
    order = np.argsort(index, kind="stable")
    ends = np.searchsorted(index[order], np.arange(cells + 1))
    alone = np.flatnonzero(np.diff(ends) == 1)
    for span in runtime.spans(len(alone), 3 * products[:1].nbytes):
        single = scaled[order[ends[alone[span]]]]
        products[alone[span]] = single[:, first] * single[:, second]
    for cell in np.flatnonzero(np.diff(ends) > 1):
        block = scaled[order[ends[cell] : ends[cell + 1]]]
        products[cell] = (block.T @ block)[first, second]
    return products
