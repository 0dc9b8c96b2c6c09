"""A user's model, with its pipeline, its columns and one output: rows in, one number for each out."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.pipeline import Pipeline

from fidjax.errors import InputError, blaming, listed, suggestion
from fidjax.models import families
from fidjax.models.adapter import Adapter, Inputs, JaxModel, Prediction, Selection
from fidjax.models.arrays import as_array
from fidjax.models.families.functions import FunctionAdapter, adapt_function
from fidjax.notices import note
from fidjax.tables.frames import label
from fidjax.tables.rows import Predictions
from fidjax.types import Estimator, ModelInput, Name


def guard() -> AbstractContextManager[None]:
    return blaming("The model failed on these rows", "Give it the columns, types and levels that it was fitted on.")


@dataclass(frozen=True, eq=False)
class Model:
    raw: Estimator
    """As the user gave it, or as we fitted it."""
    steps: list[Estimator]
    """A pipeline's transformers."""
    final: Estimator
    adapter: Adapter
    """For `final`."""
    columns: list[Name]
    """The table's columns that it takes, in the order of fitting."""
    names: list[str] | None
    """Its own names for them, if it has any."""
    selection: Selection

    @property
    def is_function(self) -> bool:
        return isinstance(self.adapter, FunctionAdapter)

    @property
    def classes(self) -> Sequence[object] | None:
        return self.adapter.classes

    @property
    def sums_trees(self) -> bool:
        """Whether the explained output is the sum of the model's leaves."""
        return self.selection.output in self.adapter.tree_outputs

    @cached_property
    def jax(self) -> JaxModel | None:
        """The model, if it is a JAX function of the table's own columns."""
        return self.adapter.gradient(self.selection, None) if self.is_function else None

    @property
    def output_name(self) -> str:
        name = "the function's value" if self.is_function else self.selection.output
        return name if self.classes is None else f"{name} of class {label(self.classes[self.selection.column])}"

    @property
    def unit(self) -> str:
        units = {"value": "the target's unit", "probability": "probability", "label": "share of predicted labels"}
        output = self.selection.output
        return self.adapter.margin_unit if self.is_function or output == "margin" else units[output]

    def inputs(self, frame: pd.DataFrame) -> ModelInput:
        """The rows as the last estimator takes them. `frame` has `columns`."""
        if self.is_function:
            return frame
        if self.names is not None:
            rows = frame.set_axis(self.names, axis=1)
        else:
            plain = all(map(pd.api.types.is_numeric_dtype, frame.dtypes)) and not self.steps
            rows = as_array(frame) if plain else frame.set_axis(range(frame.shape[1]), axis=1)
        with guard():
            for step in self.steps:
                rows = step.transform(rows)
        return rows

    def _read(self, prediction: Prediction, output: str) -> Float[np.ndarray, "rows"]:
        with guard():
            values = np.asarray(getattr(prediction, output)(), float)
        values = values.reshape(len(values), -1)
        return values[:, self.selection.column] if output == "label" else self.selection.pick(values)

    def output_of(self, rows: ModelInput) -> Float[np.ndarray, "rows"]:
        """From rows that `inputs` has prepared."""
        return self._read(self.adapter.predict(rows), self.selection.output)

    def __call__(self, frame: pd.DataFrame) -> Float[np.ndarray, "rows"]:
        return _finite(self.output_of(self.inputs(frame)))

    def predictions(self, features: pd.DataFrame) -> Predictions:
        """What scores and fairness metrics are made of. `features` may have further columns."""
        prediction = self.adapter.predict(self.inputs(features[self.columns]))
        if "value" in self.adapter.outputs:
            value = _finite(self._read(prediction, "value"))
            return Predictions(value, 1.0 * (value > 0.5))
        has_chances = "probability" in self.adapter.outputs
        chance = self._read(prediction, "probability") if has_chances else np.full(len(features), np.nan)
        return Predictions(chance, self._read(prediction, "label"))


def _finite(values: Float[np.ndarray, "rows"]) -> Float[np.ndarray, "rows"]:
    if not np.isfinite(values).all():
        raise InputError("The model returns NaN or infinity for some rows. Fill in missing values, or mend the model.")
    return values


def _unwrapped(model: Estimator) -> tuple[list[Estimator], Estimator]:
    """The transformers of a pipeline or a parameter search, and the estimator at its end."""
    if hasattr(model, "best_estimator_") or type(model).__name__ == "FrozenEstimator":
        return _unwrapped(getattr(model, "best_estimator_", model.estimator))
    if not isinstance(model, Pipeline):
        return [], model
    steps, final = _unwrapped(model[-1])
    # Samplers, as in imbalanced-learn, act only while fitting.
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + steps, final


def class_number(classes: Sequence[object], wanted: object) -> int:
    names = [label(one) for one in classes]
    if wanted is None and len(classes) != 2:
        raise InputError(
            f"There are {len(classes)} classes: {listed(classes)}. Choose one with target_class (--class)."
        )
    if wanted is not None and label(wanted) not in names:
        raise InputError(f"There is no class {wanted!r}. {suggestion(wanted, names)}")
    return 1 if wanted is None else names.index(label(wanted))


def _columns(recorded: Inputs, columns: list[Name], is_function: bool) -> list[Name]:
    """The table's columns in the order of fitting."""
    if recorded.names is None:
        if recorded.width not in (None, len(columns)):
            raise InputError(
                f"The model takes {recorded.width} columns, but the table has {len(columns)}. Leave out the others."
            )
        if not is_function and all(isinstance(name, str) for name in columns):
            note("The model records no column names, so the columns are taken to be in the order of fitting.")
        return columns
    # LightGBM writes a space as an underscore.
    known = {str(name).replace(" ", "_"): name for name in columns} | {str(name): name for name in columns}
    for name in recorded.names:
        if name not in known:
            raise InputError(f"The model needs the column {name!r}, which the table lacks. {suggestion(name, columns)}")
    used = [known[name] for name in recorded.names]
    if unused := [name for name in columns if name not in used]:
        note(f"The model does not use {listed(unused)}; their importance is 0.")
    return used


def _selection(adapter: Adapter, output: str | None, target_class: object) -> Selection:
    if adapter.classes is None and target_class is not None:
        raise InputError(f"This model has no classes, so it has no class {target_class!r}. Leave out target_class.")
    column = 0 if adapter.classes is None else class_number(adapter.classes, target_class)
    if output and output not in adapter.outputs:
        raise InputError(f"{adapter.name} has no output {output!r}. Choose from {listed(adapter.outputs)}.")
    return Selection(output or adapter.outputs[0], column, adapter.classes)


def open_model(raw: Estimator, example: pd.DataFrame, output: str | None = None, target_class: object = None) -> Model:
    """Find the model's family, match its columns with the example's, and choose its output."""
    steps, final = _unwrapped(raw)
    adapter = next(filter(None, (adapt(final) for adapt in families.FAMILIES)), None)
    if adapter is None and not callable(raw):
        raise InputError(f"model must have a predict method or be a function, not {type(raw).__name__}.")
    recorded = Inputs.of(steps[0]) if steps else adapter.inputs if adapter else Inputs.of(final)
    columns = _columns(recorded, list(example.columns), adapter is None)
    adapter = adapter or adapt_function(raw, example[columns].iloc[:5])
    return Model(raw, steps, final, adapter, columns, recorded.names, _selection(adapter, output, target_class))
