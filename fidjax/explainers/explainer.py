"""Choose the explainer for a notion, and give its values in the table's own columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError, check_columns, name_of
from fidjax.explainers.custom import custom_importances, target_parameter
from fidjax.explainers.gradients import gradient_method
from fidjax.explainers.lime import lime_method
from fidjax.explainers.packages import lime_package, shap_package
from fidjax.explainers.settings import Description, ExplainSettings, Method
from fidjax.explainers.shap import shap_method
from fidjax.models.levels import levels_of
from fidjax.models.model import Batch, Model
from fidjax.notices import note
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Kind, Schema


@dataclass(frozen=True)
class Explainer:
    model: Model
    description: Description
    compute: Callable[[Batch, pd.Series | None], pd.DataFrame]
    """From the rows and their target."""
    takes_target: bool = False
    groups: FeatureGroups = FeatureGroups()  # noqa: RUF009 (it is frozen)
    in_threads: bool = False

    def batch(self, rows: Rows) -> Batch:
        return Batch(self.model, rows.features[self.model.columns])

    def __call__(self, rows: Rows, batch: Batch | None = None) -> pd.DataFrame:
        """A column for each feature, with 0 for those that the model does not use; or a notion's own columns."""
        importances = self.compute(batch or self.batch(rows), rows.target if rows.has_target else None)
        if list(importances.columns) == self.model.columns:
            given = rows.features.columns.drop(list(self.groups.one_hot), errors="ignore")
            if not given.equals(importances.columns):
                importances = importances.reindex(columns=given, fill_value=0.0)
        values = importances.to_numpy()
        if not (is_finite := np.isfinite(values)).all():
            row, column = np.argwhere(~is_finite)[0]
            raise InputError(
                f"The importance of {importances.columns[column]!r} in row {importances.index[row]} is "
                f"{values[row, column]}. Fill in that row's missing values, or mend the model."
            )
        return self.groups.summed(importances)


def _background(background: pd.DataFrame, model: Model, columns: pd.Index) -> pd.DataFrame:
    for names in (columns, model.input_columns):
        if list(background.columns) == list(range(len(names))):
            background = background.set_axis(names, axis=1)
            break
    if (offset := model.deployment.offset) is not None and offset not in background:
        note("The background has no offset, so it is taken as 0 there.")
        background = background.assign(**{str(offset): 0.0})
    check_columns(model.columns, background.columns, "background's")
    if not len(background):
        raise InputError("The background has no rows. Give some, or None.")
    return background[model.columns]


def _method(
    model: Model,
    reference: pd.DataFrame,
    background: pd.DataFrame | None,
    schema: Schema,
    settings: ExplainSettings,
    count: int,
) -> Method:
    rows, seed, samples = reference if background is None else background, settings.seed, settings.samples
    if settings.notion == "shap" and settings.package:
        return shap_package(model, reference, background, seed)
    if settings.notion == "shap":
        return shap_method(model, reference, background, count, seed, samples)
    if settings.notion == "lime":
        # A number between two of its levels would be nothing that the model knows.
        schema = Schema({**schema.kinds, **dict.fromkeys(levels_of(model), Kind.CATEGORY)})
        return (lime_package if settings.package else lime_method)(model, rows, schema, seed, samples)
    return gradient_method(model, rows, settings.notion == "integrated", samples)


def make_explainer(
    model: Model, reference: pd.DataFrame, schema: Schema, settings: ExplainSettings, count: int
) -> Explainer:
    """For about `count` rows. `reference` is the training rows, which are the background where none is given."""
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

        def by_notion(batch: Batch, target: pd.Series | None) -> pd.DataFrame:
            return custom_importances(notion, model.raw, batch.frame, target)

        return Explainer(model, description, by_notion, takes_target=target_parameter(notion) is not None)
    method = _method(model, reference[model.columns], background, schema, settings, count)
    description = Description(
        notion=notion,
        explainer=method.name,
        model=model.adapter.name,
        output=model.output_name,
        unit=f"{model.unit} per unit of the feature" if notion == "grad" else model.unit,
        noise={} if method.noise is None else dict(zip(map(str, model.columns), method.noise.tolist(), strict=True)),
    )

    def by_method(batch: Batch, _: pd.Series | None) -> pd.DataFrame:
        return pd.DataFrame(method.values(batch), batch.frame.index, batch.frame.columns, dtype=float, copy=False)

    return Explainer(model, description, by_method, in_threads=method.in_threads)
