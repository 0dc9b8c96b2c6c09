"""Rows as arrays, for the models and explainers that take no tables."""

from collections.abc import Callable

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.tables.frames import numbers


def as_array(frame: pd.DataFrame) -> Float[np.ndarray, "rows features"]:
    single = all(dtype == np.float32 for dtype in frame.dtypes)
    return frame.to_numpy() if single else numbers(frame, "For this model, every column")


def takes_float64(model: Callable[..., jax.Array]) -> bool:
    """A user's function runs in its own precision."""
    return getattr(getattr(model, "func", None), "x64", True)


def row_bytes(rows: Float[np.ndarray, "rows features"]) -> int:
    """A guess at what a model needs for one row, with its hidden layers."""
    return 8192 + 64 * rows.shape[1]


def run_jax(
    kernel: Callable[..., jax.Array], rows: np.ndarray, model: Callable[..., jax.Array], *shared: np.ndarray
) -> np.ndarray:
    block = runtime.block_size(row_bytes(rows), len(rows), 2048)
    return runtime.map_blocks(
        kernel, len(rows), lambda ids: (rows[ids],), (model, *shared), block=block, x64=takes_float64(model)
    )
