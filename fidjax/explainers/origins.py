"""Trace the columns that a pipeline's last estimator sees back to the user's own."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float, Int
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline

from fidjax.models.fitting import LevelCodes, PlainColumns
from fidjax.models.model import Model
from fidjax.types import Estimator

_BENT = preprocessing.PowerTransformer, preprocessing.QuantileTransformer, preprocessing.Binarizer


class Origins(NamedTuple):
    source: Int[np.ndarray, "pieces"]
    slope: Float[np.ndarray, "pieces"]
    """d piece / d source; NaN where that is not one number."""
    indicator: Bool[np.ndarray, "pieces"]
    clipped: Bool[np.ndarray, "pieces"]
    """Whether the slope holds only within a range, and is 0 beyond it."""


def _from(source: ArrayLike, slope: ArrayLike = 1.0, indicator: bool = False, clipped: bool = False) -> Origins:
    places = np.asarray(source, int)
    return Origins(places, *(np.broadcast_to(field, places.shape) for field in (slope, indicator, clipped)))


def _joined(pieces: list[Origins]) -> Origins:
    return Origins(*(np.concatenate(field) for field in zip(*pieces, strict=True)))


def _chain(steps: list[Estimator], width: int) -> Origins | None:
    origins = _from(np.arange(width))
    for step in steps:
        of_step = _origins(step, len(origins.source))
        if of_step is None:
            return None
        at = of_step.source
        slope = np.where(of_step.indicator, 1, origins.slope[at] * of_step.slope)
        origins = Origins(
            origins.source[at], slope, origins.indicator[at] | of_step.indicator, origins.clipped[at] | of_step.clipped
        )
    return origins


def _origins(step: Estimator, width: int) -> Origins | None:
    """None if a column that the step makes may depend on several that it takes."""
    each = np.arange(width)
    if step is None or isinstance(step, str | PlainColumns):
        return _from(each)
    if isinstance(step, Pipeline):
        return _chain([inner for _, inner in step.steps], width)
    if isinstance(step, ColumnTransformer):
        pieces = []
        for name, inner, _ in step.transformers_:
            taken = np.asarray(step._transformer_to_input_indices[name], int)
            if len(taken) and inner != "drop":
                if (of_inner := _origins(inner, len(taken))) is None:
                    return None
                weight = (step.transformer_weights or {}).get(name, 1)
                pieces.append(of_inner._replace(source=taken[of_inner.source], slope=of_inner.slope * weight))
        return _joined(pieces)
    if isinstance(step, preprocessing.FunctionTransformer):
        known = step.func is None or isinstance(step.func, np.ufunc)
        return _from(each, 1.0 if step.func is None else np.nan) if known else None
    if isinstance(step, preprocessing.OneHotEncoder):
        return _from(np.repeat(each, step._n_features_outs), indicator=True)
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return _from(each if step.encode == "ordinal" else np.repeat(each, step.n_bins_), np.nan)
    if isinstance(step, preprocessing.TargetEncoder | preprocessing.SplineTransformer):
        return _from(np.repeat(each, len(step.get_feature_names_out()) // width), np.nan)
    if isinstance(step, (preprocessing.OrdinalEncoder, LevelCodes, *_BENT)):
        return _from(each, np.nan)
    if isinstance(step, preprocessing.MinMaxScaler):
        return _from(each, step.scale_, clipped=step.clip)
    if isinstance(step, preprocessing.StandardScaler | preprocessing.RobustScaler | preprocessing.MaxAbsScaler):
        return _from(each, 1.0 if step.scale_ is None else 1 / step.scale_, clipped=getattr(step, "clip", False))
    if isinstance(step, impute.SimpleImputer):
        kept = _from(each if step.keep_empty_features else each[~pd.isna(step.statistics_)])
        return _joined([kept, _from(step.indicator_.features_, indicator=True)]) if step.add_indicator else kept
    return _from(step.get_support(indices=True)) if isinstance(step, SelectorMixin) else None


def origins_of(model: Model) -> Origins | None:
    """None for a function, and where a step mixes columns."""
    origins = None if model.is_function else _chain(model.steps, len(model.input_columns))
    return origins if origins is not None and len(origins.source) == model.adapter.inputs.width else None
