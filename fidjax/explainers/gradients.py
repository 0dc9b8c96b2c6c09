"""Input gradients and integrated gradients, by JAX or by the model's own library."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.engine.attribution import gradients, integrated_gradients
from fidjax.errors import InputError, listed
from fidjax.explainers.origins import Origins, origins_of
from fidjax.explainers.placing import Values, summed_into
from fidjax.explainers.quadrature import quadrature
from fidjax.explainers.settings import Method
from fidjax.models.adapter import Gradients, JaxModel
from fidjax.models.arrays import as_array, run_jax
from fidjax.models.model import Batch, Model
from fidjax.notices import note
from fidjax.tables.frames import dense

STEPS = 128
_NUDGE = 1e-9

Pieces = Float[np.ndarray, "rows pieces"]


class _InJax(NamedTuple):
    function: JaxModel

    def at(self, rows: Pieces) -> Pieces:
        return run_jax(gradients, rows, self.function)

    def integrated(self, rows: Pieces, baseline: Float[np.ndarray, "pieces"], steps: int) -> Pieces:
        return run_jax(integrated_gradients, rows, self.function, baseline, *quadrature(steps, rows.dtype))


class _InLibrary(NamedTuple):
    at: Gradients

    def integrated(self, rows: Pieces, baseline: Float[np.ndarray, "pieces"], steps: int) -> Pieces:
        nodes = zip(*quadrature(steps, rows.dtype), strict=True)
        return (rows - baseline) * sum(weight * self.at(baseline + node * (rows - baseline)) for node, weight in nodes)


def _no_gradient(reason: str) -> InputError:
    return InputError(f"{reason}. Use the notion 'shap' or 'lime', which take any model.")


def _derivatives(model: Model, reference: pd.DataFrame) -> _InJax | _InLibrary:
    if model.deployment.offset is not None:
        raise _no_gradient("Gradients are not taken through an offset")
    if gradients := model.adapter.own_gradients(model.selection):
        return _InLibrary(gradients)
    with model.running():
        function = model.jax or model.adapter.gradient(model.selection, model.inputs(reference.iloc[:64]))
    if function is None:
        raise _no_gradient(f"The {model.selection.output} of {model.adapter.name!r} has no gradient that JAX can take")
    return _InJax(function)


def _check_slopes(origins: Origins, columns: pd.Index) -> None:
    if len(bent := np.unique(origins.source[np.isnan(origins.slope)])):
        raise _no_gradient(f"The pipeline transforms {listed(columns[bent])} in a way that has no one slope")
    if len(levels := np.unique(origins.source[origins.indicator])):
        note(f"For {listed(columns[levels])}, the gradient is that of the row's own level's indicator.")


def _pieces(batch: Batch) -> Pieces:
    return as_array(batch.frame) if batch.model.is_function else dense(batch.inputs)


def _mean_pieces(model: Model, reference: pd.DataFrame) -> Float[np.ndarray, "pieces"]:
    sums = [
        (np.nansum(pieces, 0, float), (~np.isnan(pieces)).sum(0)) for pieces in map(_pieces, model.batches(reference))
    ]
    total, count = np.sum(sums, 0)
    return total / count


def _slopes(batch: Batch, origins: Origins) -> Pieces:
    """Of each piece in its own column. A piece that is clipped stays put when its column is nudged either way."""
    slopes = np.where(origins.indicator, _pieces(batch), origins.slope)
    if origins.clipped.any():
        values = batch.frame.iloc[:, np.unique(origins.source[origins.clipped & ~origins.indicator])].astype(float)
        nudged = [batch.frame.copy(), batch.frame.copy()]
        for frame, side in zip(nudged, (-1, 1), strict=True):
            frame[values.columns] = values + side * _NUDGE * (values.abs() + 1)
        below, above = (_pieces(Batch(batch.model, frame)) for frame in nudged)
        slopes[origins.clipped & ~origins.indicator & (below == above)] = 0
    return slopes


def gradient_method(model: Model, reference: pd.DataFrame, integrated: bool, steps: int | None) -> Method:
    """Integrated gradients start from the mean of `reference`."""
    origins, derivatives = origins_of(model), _derivatives(model, reference)
    if origins is None and model.steps:
        raise _no_gradient("A step of the pipeline mixes columns, so gradients cannot be told in yours")
    if origins is not None and not integrated:
        _check_slopes(origins, reference.columns)
    baseline = _mean_pieces(model, reference) if integrated else None

    def values(batch: Batch) -> Values:
        rows = _pieces(batch)
        with batch.model.running():
            result = (
                derivatives.at(rows) if baseline is None else derivatives.integrated(rows, baseline, steps or STEPS)
            )
        if origins is None:
            return result
        slopes = _slopes(batch, origins) if baseline is None else 1
        return summed_into(result * slopes, origins.source, batch.frame.shape[1])

    start = f"from the mean of {len(reference):,} rows, {steps or STEPS} steps"
    return Method(values, f"integrated gradients ({start})" if integrated else "input gradients")
