"""Sum any number of NumPy rows by cell, in float64 and within the memory budget."""

import numpy as np
from jaxtyping import Float, Int, Num

from fidjax import runtime
from fidjax.engine.powers import Power, power_sums

BLOCK_ROWS = 16384


def sum_powers(
    index: Int[np.ndarray, "rows"],
    values: Num[np.ndarray, "rows features"],
    weights: Float[np.ndarray, "rows"],
    cells: int,
    powers: tuple[Power, ...],
    magnitudes: tuple[bool, ...] = (False,),
    centre: Float[np.ndarray, "measures features"] | None = None,
) -> Float[np.ndarray, "powers cells measures features"]:
    """`power_sums` over blocks of rows."""
    total = np.zeros((cells, len(powers), len(magnitudes), values.shape[1]))
    centre = np.zeros(total.shape[2:]) if centre is None else centre
    size = runtime.block_size(16 * total[:1].size, max(len(index), 4096), BLOCK_ROWS)
    # With more cells than a block has rows, each block numbers its own.
    renumbered = cells > size
    at_once = len(runtime.current().devices) * runtime.current().threads * (1 if renumbered else 4)
    blocks = [slice(start, start + size) for start in range(0, len(index), size)]

    def add(batch: list[slice]) -> None:
        numbered = [
            np.unique(index[b], return_inverse=True) if renumbered else (np.arange(cells), index[b]) for b in batch
        ]

        def take(ids: np.ndarray) -> tuple[np.ndarray, ...]:
            taken = [(numbered[at][1], values[batch[at]], weights[batch[at]]) for at in ids]
            fields = [[runtime.padded(array, size) for array in field] for field in zip(*taken, strict=True)]
            return tuple(field[0][None] if len(ids) == 1 else np.stack(field) for field in fields)

        slots = size if renumbered else runtime.bucket(cells, 64)
        sums = runtime.map_blocks(
            power_sums, len(batch), take, (centre,), block=1, cells=slots, powers=powers, magnitudes=magnitudes
        )
        for (present, _), block in zip(numbered, sums, strict=True):
            total[present if renumbered else slice(None)] += block[: len(present)]

    for first in range(0, len(blocks), at_once):
        add(blocks[first : first + at_once])
    return total.swapaxes(0, 1)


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
