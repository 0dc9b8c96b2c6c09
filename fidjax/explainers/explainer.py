"""Choose the explainer for a notion, and give its values in the table's own columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError, check_columns, name_of
from fidjax.explainers.custom import custom_importances, target_parameter
from fidjax.explainers.gradients import gradient_method
from fidjax.explainers.lime import lime_method
from fidjax.explainers.packages import lime_package, shap_package
from fidjax.explainers.placing import Values, in_float64, summed_into
from fidjax.explainers.settings import Description, ExplainSettings, Method
from fidjax.explainers.shap import shap_method
from fidjax.models.fitting import LevelCodes, PlainColumns
from fidjax.models.levels import levels_of
from fidjax.models.model import Batch, Model
from fidjax.notices import note
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Kind, Schema
from fidjax.types import Name


class Importances(NamedTuple):
    names: list[Name]
    values: Values


@dataclass(frozen=True)
class Explainer:
    model: Model
    description: Description
    compute: Callable[[Batch, pd.Series | None], Importances]
    """From the rows and their target."""
    takes_target: bool = False
    groups: FeatureGroups = FeatureGroups()  # noqa: RUF009 (it is frozen)
    in_threads: bool = False

    def batch(self, rows: Rows) -> Batch:
        return Batch(self.model, rows.features[self.model.columns])

    def importances(self, rows: Rows, batch: Batch) -> Importances:
        """A column for each feature, with 0 for those that the model does not use; or a notion's own columns."""
        columns, values = self.compute(batch, rows.target if rows.has_target else None)
        with in_float64():
            is_finite = (jnp if isinstance(values, jax.Array) else np).isfinite(values).all()
        for row, column in () if is_finite else np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"The importance of {columns[column]!r} in row {rows.features.index[row]} is "
                f"{np.asarray(values)[row, column]}. Fill in that row's missing values, or mend the model."
            )
        given = [name for name in rows.features.columns if name not in self.groups.one_hot]
        owners = self.groups.owners(given if columns == self.model.columns else columns)
        place = {name: at for at, name in enumerate(dict.fromkeys(owners.values()))}
        return Importances(
            list(place), summed_into(values, np.array([place[owners[one]] for one in columns]), len(place))
        )

    def __call__(self, rows: Rows) -> pd.DataFrame:
        names, values = self.importances(rows, self.batch(rows))
        return pd.DataFrame(np.asarray(values, float), rows.features.index, names, copy=False)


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
        # Nor can a user's own model take seconds for a duration.
        is_ours = any(isinstance(step, PlainColumns | LevelCodes) for step in model.steps)
        durations = () if is_ours else rows.select_dtypes("timedelta")
        schema = Schema({**schema.kinds, **dict.fromkeys([*levels_of(model), *durations], Kind.CATEGORY)})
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

        def by_notion(batch: Batch, target: pd.Series | None) -> Importances:
            table = custom_importances(notion, model.raw, batch.frame, target)
            return Importances(list(table.columns), table.to_numpy())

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

    def by_method(batch: Batch, _: pd.Series | None) -> Importances:
        return Importances(model.columns, method.values(batch))

    return Explainer(model, description, by_method, in_threads=method.in_threads)
