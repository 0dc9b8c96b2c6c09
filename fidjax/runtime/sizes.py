"""Sizes that fit the memory budget, and that let similar data share compiled code."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from fidjax.runtime.devices import CPU_MEMORY, current

_TILE = 1000


def power_of_two(size: int, least: int = 1) -> int:
    return 1 << (max(size, least) - 1).bit_length()


def power_of_two_within(size: int) -> int:
    """Round down, but not below 1."""
    return 1 << (int(max(size, 1)).bit_length() - 1)


def bucket(size: int, least: int = 8) -> int:
    """Round up to 2^k or 1.5·2^k, so that data of a similar shape reuses compiled code."""
    power = power_of_two(size, least)
    return power * 3 // 4 if max(size, least) <= power * 3 // 4 else power


def row_bucket(rows: int) -> int:
    """As `bucket`, but just under those sizes: a stride of 2^k between columns would thrash a CPU's cache."""
    return 125 * bucket(-(-rows // 125), 32)


def block_of(
    matrix: np.ndarray | jax.Array, ids: np.ndarray, span: slice, room: int, read: int
) -> np.ndarray | jax.Array:
    """Consecutive rows of a matrix, within a span of its columns, in an array that is `room` wide.

    Zeros stand in where the last row repeats, and up to the width that will be `read`. The rest is not written.
    """
    taken = matrix[ids[0] : ids[-1] + 1, span]
    if isinstance(taken, jax.Array):
        return jnp.pad(taken, [(0, len(ids) - len(taken)), (0, room - taken.shape[1])])
    if taken.shape == (len(ids), room) and taken.flags.c_contiguous:
        return taken
    block = aligned((len(ids), room), matrix.dtype)
    block[: len(taken), : taken.shape[1]] = taken
    block[len(taken) :, :read], block[:, taken.shape[1] : read] = 0, 0
    return block


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that JAX on a CPU can use where it lies. It copies one that NumPy made."""
    return np.frombuffer(pa.allocate_buffer(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def transposed(matrix: np.ndarray) -> np.ndarray:
    """In C order. Made in tiles that stay in the cache, the copy takes a fraction of NumPy's time."""
    if matrix.T.flags.c_contiguous:
        return matrix.T
    copy = aligned(matrix.shape[::-1], matrix.dtype)
    for row, column in itertools.product(*(range(0, size, _TILE) for size in matrix.shape)):
        copy[column : column + _TILE, row : row + _TILE] = matrix[row : row + _TILE, column : column + _TILE].T
    return copy


def padded(array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    if array.shape[axis] == size:
        return array
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths)


def block_size(bytes_each: int, count: int, most: int, steady: bool = False) -> int:
    """A power of two of items that fits the budget. `most` suits a CPU's caches; a GPU takes more.

    A `steady` size does not follow the count, so that many calls share a program. A GPU has two, for few and for many.
    """
    runtime = current()
    fits = runtime.budget // (runtime.blocks_in_flight * max(bytes_each, 1))
    if not runtime.on_cpu:
        most *= 4 if steady and count <= 4 * most else 32
    each = most if steady else -(-count // (len(runtime.devices) * runtime.threads))
    return min(power_of_two_within(min(fits, most)), power_of_two(each, 8))


def spans(count: int, bytes_each: int) -> list[slice]:
    """Slices of `count` items for host code, each within a quarter of the budget."""
    size = max(1, min(current().host_budget, CPU_MEMORY) // (4 * max(bytes_each, 1)))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
