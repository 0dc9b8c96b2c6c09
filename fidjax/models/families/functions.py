"""A plain function of a batch of rows: a JAX array, a DataFrame or a NumPy array."""

import functools
import warnings
from collections.abc import Callable
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.engine.attribution import outputs
from fidjax.errors import InputError, blaming
from fidjax.models.adapter import Adapter, Gradients, Inputs, JaxModel, Prediction, Selection
from fidjax.models.arrays import as_array, row_bytes, run_jax
from fidjax.models.feeds import Feed, as_given
from fidjax.models.tracing import Traced
from fidjax.types import Estimator, ModelInput


def _absent() -> NoReturn:
    raise InputError("A function has only its value. Leave out output.")


class FunctionAdapter(Adapter):
    outputs, margin_unit = ("value",), "the function's unit"

    def __init__(self, function: Estimator, feed: Feed, rows: pd.DataFrame) -> None:
        """The few `rows` tell what it gives."""
        self.function, self.feed, self.inputs = function, feed, Inputs.of(function)
        self.name = getattr(function, "__name__", "function")
        shape = np.shape(self.values(rows))
        if shape[:1] != (len(rows),) or len(shape) > 2:
            raise InputError(
                f"For {len(rows)} rows the model returns the shape {shape}. It must return a number, or one for "
                "each class, for each row; wrap a function of one row in jax.vmap."
            )
        self.classes = list(range(shape[1])) if shape[1:] > (1,) else None

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        return self.function(self.feed(rows))

    def predict(self, rows: pd.DataFrame) -> Prediction:
        return Prediction(lambda: self.values(rows), _absent, _absent, _absent)


class JaxAdapter(FunctionAdapter):
    def __init__(self, traced: Traced, rows: pd.DataFrame) -> None:
        self.traced = traced
        super().__init__(traced.function, as_array, rows)

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        return run_jax(outputs, as_array(rows), self.traced.bound())

    def gradient(self, selection: Selection, example: ModelInput) -> JaxModel:
        return self.traced.bound(selection.column)


class ShardedAdapter(FunctionAdapter):
    """A JAX function that chooses its own devices. It stays on them, since it may not fit on one."""

    def __init__(self, function: Estimator, rows: pd.DataFrame, placement: jax.sharding.Sharding) -> None:
        """`placement` is that of its result."""
        mesh = jax.sharding.get_mesh()
        self.mesh = getattr(placement, "mesh", None) if mesh.empty else mesh
        super().__init__(function, as_array, rows)

    def _in_blocks(self, function: Callable[[jax.Array], jax.Array], rows: np.ndarray) -> np.ndarray:
        # Passes run in threads, which do not inherit the user's mesh.
        with jax.set_mesh(self.mesh), jax.default_matmul_precision("highest"):
            spans = runtime.spans(len(rows), row_bytes(rows))
            return np.concatenate(jax.device_get([function(jnp.asarray(rows[span])) for span in spans]))

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        return self._in_blocks(self.function, as_array(rows))

    def own_gradients(self, selection: Selection) -> Gradients:
        def total(rows: jax.Array) -> jax.Array:
            return (self.function(rows).reshape(len(rows), -1) * np.eye(columns)[selection.column]).sum()

        columns = len(self.classes or [None])
        return functools.partial(self._in_blocks, jax.grad(total))


def _own_result(function: Callable[..., jax.Array], rows: np.ndarray) -> jax.Array | np.ndarray:
    with jax.default_matmul_precision("highest"):
        try:
            return function(rows)
        except Exception:
            return function(jnp.asarray(rows))  # it uses what only JAX's arrays have


def _agree(values: np.ndarray, expected: np.ndarray, scale: float) -> bool:
    return np.allclose(values, expected, 1e-4, 1e-4 * scale, equal_nan=True)


def _sharded(function: Estimator, rows: pd.DataFrame, placement: jax.sharding.Sharding) -> ShardedAdapter | None:
    """None unless a row's value is the same whichever rows are beside it, as gradients need."""
    try:
        adapter = ShardedAdapter(function, rows, placement)
        together = adapter.values(rows)
        alone = [adapter.values(rows.iloc[[at] * len(rows)])[at] for at in range(len(rows))]
    except Exception:
        return None
    return adapter if _agree(np.array(alone), together, np.ptp(together)) else None


def _in_jax(function: Estimator, rows: pd.DataFrame) -> FunctionAdapter | None:
    """None unless JAX can trace the function, and gives for each row by itself what the user's own call does."""
    try:
        with warnings.catch_warnings(action="ignore"):  # as scikit-learn's, on an array without names
            jax.eval_shape(lambda x: function(x), jax.ShapeDtypeStruct(rows.shape, np.float32))
        result = _own_result(function, as_array(rows))
    except Exception:
        return None
    if np.shape(result)[:1] != (len(rows),) or np.ndim(result) > 2:
        return None
    if (
        isinstance(result, jax.Array)
        and len(result.devices()) > 1
        and (sharded := _sharded(function, rows, result.sharding))
    ):
        return sharded
    expected = np.asarray(result, float).reshape(len(rows), -1)
    # Plain arithmetic keeps NumPy's float64. So may the first steps of a function that ends in float32.
    is_float64 = isinstance(result, np.ndarray) or jax.config.jax_enable_x64  # type: ignore[attr-defined]
    for x64 in (True,) if is_float64 else (False, True):
        try:
            adapter = JaxAdapter(Traced(function, rows.shape[1], x64), rows)
            if _agree(adapter.values(rows), expected, np.ptp(expected)):
                return adapter
        except Exception:
            continue
    return _sharded(function, rows, result.sharding) if isinstance(result, jax.Array) and result.committed else None


def adapt_function(function: Estimator, rows: pd.DataFrame) -> FunctionAdapter:
    """Find out from a few rows what the function takes and gives."""
    if adapter := _in_jax(function, rows):
        return adapter
    feeds: list[Feed] = [as_given, pd.DataFrame.to_numpy]
    likelier, other = feeds if list(rows) != list(range(rows.shape[1])) else reversed(feeds)
    with blaming("The model failed on the first rows", "It must take a table, and return a number for each row."):
        try:
            return FunctionAdapter(function, likelier, rows)
        except InputError:
            raise
        except Exception:
            return FunctionAdapter(function, other, rows)
