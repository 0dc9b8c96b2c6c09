"""SHAP values by the fastest exact way that a model allows, and by permutation otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError
from fidjax.explainers.gradients import linear_layers
from fidjax.explainers.origins import dense, origins_of
from fidjax.explainers.permutation import PermutationShap
from fidjax.explainers.trees.forest import is_forest, read_forest
from fidjax.explainers.trees.values import TreeShap
from fidjax.models.model import Model

BACKGROUND_ROWS = 100
_MAX_INTERVENTIONAL = 1_500_000
"""Nodes times background rows, up to which interventional values of trees are computed exactly."""

Values = Callable[[pd.DataFrame], Float[np.ndarray, "rows features"]]
Pieces = Callable[[Any], Float[np.ndarray, "rows pieces"]]


def default_background(reference: pd.DataFrame, seed: int) -> pd.DataFrame:
    return reference.sample(min(BACKGROUND_ROWS, len(reference)), random_state=np.random.default_rng([seed, 6]))


def sums_trees(model: Model) -> bool:
    """Whether the explained output is the sum of the model's leaves."""
    if model.booster is None and not is_forest(model.final):
        return False
    return model.output == "margin" if model.linked else model.output != "label"


def _trees(model: Model, reference: pd.DataFrame, background: pd.DataFrame | None) -> tuple[Pieces, str] | None:
    if model.booster is not None or not sums_trees(model):
        return None
    forest = read_forest(model.final, model.column)
    if background is not None and len(background) * len(forest.nodes.left) > _MAX_INTERVENTIONAL:
        return None
    first = model.inputs(reference.iloc[:1])
    constant = model.output_of(first)[0] - forest.total(forest.codes(first)[0])
    explainer = TreeShap(forest, None if background is None else forest.codes(model.inputs(background)))
    how = "path-dependent" if background is None else f"interventional, {len(background):,} background rows"
    return (lambda rows: explainer(rows, model.output_of(rows), constant)), f"tree SHAP ({how})"


def _booster(model: Model) -> tuple[Pieces, str] | None:
    booster = model.booster
    if booster is None or not sums_trees(model):
        return None

    def pieces(rows: Any) -> np.ndarray:
        with model.guard():
            values = model.one_class(booster.contributions(rows))
        output = model.output_of(rows)
        if not np.allclose(values.sum(1), output, rtol=0, atol=1e-4 * np.abs(values).sum(1).max()):
            raise InputError("The booster's contributions do not add up to its output. Give a background.")
        return values[:, :-1]

    return pieces, f"tree SHAP (path-dependent, by {'XGBoost' if booster.xgboost else 'LightGBM'})"


def _linear(model: Model, background: pd.DataFrame) -> tuple[Pieces, str] | None:
    layers = linear_layers(model)
    if layers is None or len(layers) > 1 or model.output not in ("value", "margin"):
        return None
    slopes, rows = model.one_class(layers[0][0]), model.inputs(background)
    output, values = model.output_of(rows), dense(rows) @ slopes
    if np.ptp(output - values) > 1e-5 * max(np.ptp(output), np.abs(output).max() / 100):
        return None  # it has a link
    mean = dense(rows).mean(0)
    return (lambda rows: (dense(rows) - mean) * slopes), f"linear SHAP (exact, {len(background):,} background rows)"


def shap_values(
    model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, seed: int, samples: int | None
) -> tuple[Values, str]:
    """The function that gives the values, and the name of its method."""
    origins = None if model.is_function else origins_of(model)
    if origins is not None:
        exact = _trees(model, reference, background) or _linear(model, reference if background is None else background)
        if exact := exact or (_booster(model) if background is None else None):
            pieces, method = exact
            return (lambda frame: origins.summed(pieces(model.inputs(frame)), frame.shape[1])), method
    rows = default_background(reference, seed) if background is None else background
    drawn = f", drawn from {len(reference):,}" if background is None and len(rows) < len(reference) else ""
    return PermutationShap(model, rows, seed, samples), f"permutation SHAP ({len(rows):,} background rows{drawn})"
