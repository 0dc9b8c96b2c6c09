"""A plain function of a batch of rows: a JAX array, a DataFrame or a NumPy array."""

from typing import NoReturn

import jax
import numpy as np
import pandas as pd

from fidjax.engine.attribution import outputs
from fidjax.errors import InputError, blaming
from fidjax.models.adapter import Adapter, Inputs, JaxModel, Prediction, Selection
from fidjax.models.arrays import as_array, run_jax
from fidjax.types import Estimator, ModelInput


def _absent() -> NoReturn:
    raise InputError("A function has only its value. Leave out output.")


class FunctionAdapter(Adapter):
    outputs, margin_unit = ("value",), "the function's unit"

    def __init__(self, function: Estimator, shape: tuple[int, ...], takes: str) -> None:
        """`takes` is 'jax', 'frame' or 'array'."""
        self.function, self.takes, self.inputs = function, takes, Inputs.of(function)
        self.name = getattr(function, "__name__", "function")
        self.classes = list(range(shape[1])) if shape[1:] > (1,) else None
        # New objects for each audit: the function may close over weights that have changed since it was traced.
        self._traced = jax.tree_util.Partial(lambda rows: function(rows).reshape(len(rows), -1) * 1.0)

    def predict(self, rows: pd.DataFrame) -> Prediction:
        def value() -> np.ndarray:
            if self.takes == "jax":
                return run_jax(outputs, as_array(rows), self._traced)
            return self.function(rows if self.takes == "frame" else rows.to_numpy())

        return Prediction(value, _absent, _absent, _absent)

    def gradient(self, selection: Selection, example: ModelInput) -> JaxModel | None:
        traced, column = self._traced, selection.column
        return jax.tree_util.Partial(lambda rows: traced(rows)[:, column]) if self.takes == "jax" else None


def _try_each_input(function: Estimator, rows: pd.DataFrame) -> tuple[tuple[int, ...], str]:
    try:
        with jax.enable_x64(True):
            return jax.eval_shape(lambda x: function(x), as_array(rows)).shape, "jax"
    except Exception:
        pass
    inputs = {"frame": rows, "array": rows.to_numpy()}
    is_named = list(rows) != list(range(rows.shape[1]))
    likelier, other = inputs if is_named else reversed(inputs)
    with blaming("The model failed on the first rows", "It must take a table, and return a number for each row."):
        try:
            return np.shape(function(inputs[likelier])), likelier
        except Exception:
            return np.shape(function(inputs[other])), other


def adapt_function(function: Estimator, rows: pd.DataFrame) -> FunctionAdapter:
    """Find out from a few rows what the function takes and gives."""
    shape, takes = _try_each_input(function, rows)
    if shape[:1] != (len(rows),) or len(shape) > 2:
        raise InputError(
            f"For {len(rows)} rows the model returns the shape {shape}. It must return a number, or one for "
            "each class, for each row; wrap a function of one row in jax.vmap."
        )
    return FunctionAdapter(function, shape, takes)
