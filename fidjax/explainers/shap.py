"""SHAP values by the fastest exact way that a model allows, and by permutation otherwise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError
from fidjax.explainers.origins import origins_of
from fidjax.explainers.permutation import PermutationShap
from fidjax.explainers.settings import Method
from fidjax.explainers.trees.values import TreeShap
from fidjax.models.model import Model, guard
from fidjax.tables.frames import dense
from fidjax.types import ModelInput

BACKGROUND_ROWS = 100
_MAX_INTERVENTIONAL = 1_500_000
"""Nodes times background rows, up to which interventional values of trees are computed exactly."""


class _Exact(NamedTuple):
    """A method for the columns that the last estimator sees."""

    pieces: Callable[[ModelInput], Float[np.ndarray, "rows pieces"]]
    name: str


def default_background(reference: pd.DataFrame, seed: int) -> pd.DataFrame:
    return reference.sample(min(BACKGROUND_ROWS, len(reference)), random_state=np.random.default_rng([seed, 6]))


def _by_trees(model: Model, reference: pd.DataFrame, background: pd.DataFrame | None) -> _Exact | None:
    trees = model.adapter.trees(model.selection.column) if model.sums_trees else None
    if trees is None or (background is not None and len(background) * len(trees.forest.rank) > _MAX_INTERVENTIONAL):
        return None
    first = model.inputs(reference.iloc[:1])
    constant = model.output_of(first)[0] - trees.forest.total(trees.codes(first)[0])
    explainer = TreeShap(trees.forest, None if background is None else trees.codes(model.inputs(background)))
    how = "path-dependent" if background is None else f"interventional, {len(background):,} background rows"
    return _Exact(lambda rows: explainer(trees.codes(rows), model.output_of(rows), constant), f"tree SHAP ({how})")


def _by_library(model: Model) -> _Exact | None:
    if model.adapter.library is None or not model.sums_trees:
        return None

    def pieces(rows: ModelInput) -> np.ndarray:
        with guard():
            values = model.selection.pick(model.adapter.contributions(rows))
        output = model.output_of(rows)
        if not np.allclose(values.sum(1), output, rtol=0, atol=1e-4 * np.abs(values).sum(1).max()):
            raise InputError("The booster's contributions do not add up to its output. Give a background.")
        return values[:, :-1]

    return _Exact(pieces, f"tree SHAP (path-dependent, by {model.adapter.library})")


def _linear(model: Model, background: pd.DataFrame) -> _Exact | None:
    coefficients = model.adapter.slopes()
    if coefficients is None or model.selection.output not in ("value", "margin"):
        return None
    slopes, rows = model.selection.pick(coefficients), model.inputs(background)
    output, values = model.output_of(rows), dense(rows) @ slopes
    if np.ptp(output - values) > 1e-5 * max(np.ptp(output), np.abs(output).max() / 100):
        return None  # it has a link
    mean = dense(rows).mean(0)
    return _Exact(
        lambda rows: (dense(rows) - mean) * slopes, f"linear SHAP (exact, {len(background):,} background rows)"
    )


def shap_method(
    model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, seed: int, samples: int | None
) -> Method:
    if (origins := origins_of(model)) is not None:
        exact = (
            _by_trees(model, reference, background)
            or _linear(model, reference if background is None else background)
            or (_by_library(model) if background is None else None)
        )
        if exact:
            return Method(lambda frame: origins.summed(exact.pieces(model.inputs(frame)), frame.shape[1]), exact.name)
    rows = default_background(reference, seed) if background is None else background
    drawn = f", drawn from {len(reference):,}" if background is None and len(rows) < len(reference) else ""
    return Method(
        PermutationShap(model, rows, seed, samples), f"permutation SHAP ({len(rows):,} background rows{drawn})"
    )
