"""Choose the explainer for a notion, and give its values in the table's own columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.errors import InputError, check_columns, name_of
from fidjax.explainers.custom import custom_importances, target_parameter
from fidjax.explainers.gradients import gradient_method
from fidjax.explainers.lime import lime_method
from fidjax.explainers.packages import lime_package, shap_package
from fidjax.explainers.settings import Description, ExplainSettings, Method
from fidjax.explainers.shap import shap_method
from fidjax.models.model import Model
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema


@dataclass(frozen=True)
class Explainer:
    model: Model
    description: Description
    compute: Callable[[pd.DataFrame, pd.Series | None], pd.DataFrame]
    """From the model's columns and the target."""
    takes_target: bool = False

    def __call__(self, rows: Rows) -> pd.DataFrame:
        """A column for each feature, with 0 for those that the model does not use; or a notion's own columns."""
        importances = self.compute(rows.features[self.model.columns], rows.target if rows.has_target else None)
        if list(importances.columns) == self.model.columns:
            importances = importances.reindex(columns=rows.features.columns, fill_value=0.0)
        values = importances.to_numpy()
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"The importance of {importances.columns[column]!r} in row {importances.index[row]} is "
                f"{values[row, column]}. Fill in that row's missing values, or mend the model."
            )
        return importances


def _background(background: pd.DataFrame, model: Model, columns: pd.Index) -> pd.DataFrame:
    if list(background.columns) == list(range(len(columns))):
        background = background.set_axis(columns, axis=1)
    check_columns(model.columns, background.columns, "background's")
    if not len(background):
        raise InputError("The background has no rows. Give some, or None.")
    return background[model.columns]


def _method(
    model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, schema: Schema, settings: ExplainSettings
) -> Method:
    rows, seed, samples = reference if background is None else background, settings.seed, settings.samples
    if settings.notion == "shap" and settings.package:
        return shap_package(model, reference, background, seed)
    if settings.notion == "shap":
        return shap_method(model, reference, background, seed, samples)
    if settings.notion == "lime":
        return (lime_package if settings.package else lime_method)(model, rows, schema, seed, samples)
    return gradient_method(model, rows, settings.notion == "integrated", samples)


def make_explainer(model: Model, reference: pd.DataFrame, schema: Schema, settings: ExplainSettings) -> Explainer:
    """`reference` is the training rows; they stand in for the background where none is given."""
    notion, given = settings.notion, settings.background
    background = None if given is None else _background(given, model, reference.columns)
    if callable(notion):
        description = Description(
            notion=name_of(notion),
            explainer="a custom function",
            model=model.adapter.name,
            output="chosen by the custom function",
            unit="the custom function's unit",
            noise={},
        )

        def by_notion(frame: pd.DataFrame, target: pd.Series | None) -> pd.DataFrame:
            return custom_importances(notion, model.raw, frame, target)

        return Explainer(model, description, by_notion, takes_target=target_parameter(notion) is not None)
    method = _method(model, reference[model.columns], background, schema, settings)
    description = Description(
        notion=notion,
        explainer=method.name,
        model=model.adapter.name,
        output=model.output_name,
        unit=f"{model.unit} per unit of the feature" if notion == "grad" else model.unit,
        noise={} if method.noise is None else dict(zip(map(str, model.columns), method.noise.tolist(), strict=True)),
    )

    def by_method(frame: pd.DataFrame, _: pd.Series | None) -> pd.DataFrame:
        return pd.DataFrame(method.values(frame), frame.index, frame.columns, dtype=float, copy=False)

    return Explainer(model, description, by_method)
