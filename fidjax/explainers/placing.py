"""Arithmetic on importances where they were made: on an accelerator, or else in the host's memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.engine.arrays import AnyArray

Values = Float[AnyArray, "rows columns"]


@contextmanager
def in_float64() -> Iterator[None]:
    with jax.enable_x64(True), runtime.without_mesh():
        yield


@in_float64()
def row_totals(values: Values) -> tuple[Float[np.ndarray, "rows"], Float[np.ndarray, "rows"]]:
    """Of the values and of their magnitudes. Only these come to the host."""
    xp = jnp if isinstance(values, jax.Array) else np
    return jax.device_get((xp.sum(values, 1, dtype=float), xp.abs(values).sum(1)))


@in_float64()
def summed_into(values: Values, places: Int[np.ndarray, "columns"], width: int) -> Float[AnyArray, "rows width"]:
    """Each column is added to the one at its place. The others are 0."""
    count, is_same = len(places), np.array_equal(places, np.arange(width))
    if isinstance(values, jax.Array):
        return values if is_same else jnp.zeros((len(values), width), device=values.sharding).at[:, places].add(values)
    by_column = runtime.transposed(values)
    return (
        by_column
        if is_same
        else sparse.csr_array((np.ones(count), (places, np.arange(count))), (width, count)) @ by_column
    ).T
