"""Input gradients and integrated gradients, of any model that its adapter can give to JAX."""

import numpy as np
import pandas as pd

from fidjax.engine.attribution import gradients, integrated_gradients
from fidjax.errors import InputError, listed
from fidjax.explainers.origins import origins_of
from fidjax.explainers.settings import Method
from fidjax.explainers.trees.values import quadrature
from fidjax.models.arrays import as_array, run_jax
from fidjax.models.model import Model, guard
from fidjax.notices import note
from fidjax.tables.frames import dense

STEPS = 128


def _no_gradient(reason: str) -> InputError:
    return InputError(f"{reason}. Use the notion 'shap' or 'lime', which take any model.")


def gradient_method(model: Model, reference: pd.DataFrame, integrated: bool, steps: int | None) -> Method:
    """Integrated gradients start from the mean of `reference`."""
    origins = origins_of(model)

    def pieces(frame: pd.DataFrame) -> np.ndarray:
        return as_array(frame) if model.is_function else dense(model.inputs(frame))

    with guard():
        function = model.jax or model.adapter.gradient(model.selection, model.inputs(reference.iloc[:64]))
    if function is None:
        raise _no_gradient(f"The {model.selection.output} of {model.adapter.name!r} has no gradient that JAX can take")
    if origins is None and model.steps:
        raise _no_gradient("A step of the pipeline mixes columns, so gradients cannot be told in yours")
    if origins is not None and not integrated:
        if len(bent := np.unique(origins.source[np.isnan(origins.slope)])):
            raise _no_gradient(
                f"The pipeline transforms {listed(reference.columns[bent])} in a way that has no one slope"
            )
        if len(levels := np.unique(origins.source[origins.indicator])):
            note(f"For {listed(reference.columns[levels])}, the gradient is that of the row's own level's indicator.")
    baseline = np.nanmean(pieces(reference), 0) if integrated else None

    def values(frame: pd.DataFrame) -> np.ndarray:
        rows = pieces(frame)
        if baseline is not None:
            result = run_jax(integrated_gradients, rows, function, baseline, *quadrature(steps or STEPS, rows.dtype))
        else:
            result = run_jax(gradients, rows, function)
            if origins is not None:
                result = result * np.where(origins.indicator, rows, origins.slope)
        return result if origins is None else origins.summed(result, frame.shape[1])

    start = f"from the mean of {len(reference):,} rows, {steps or STEPS} steps"
    return Method(values, f"integrated gradients ({start})" if integrated else "input gradients")
