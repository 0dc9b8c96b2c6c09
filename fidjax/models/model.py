"""A user's model, with its pipeline, its columns and one output: rows in, one number for each out."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import sklearn
from jaxtyping import Float

from fidjax import runtime
from fidjax.errors import InputError, blaming
from fidjax.models.adapter import Adapter, JaxModel, Prediction, Selection
from fidjax.models.deployment import Deployment
from fidjax.models.families.functions import FunctionAdapter
from fidjax.models.feeds import Feed, as_given
from fidjax.models.links import softmax
from fidjax.models.scales import PROBABILITY, Scale
from fidjax.models.spellings import Spelling
from fidjax.tables.frames import label, numbers
from fidjax.tables.rows import Predictions
from fidjax.types import Estimator, ModelInput, Name

ByRow = Float[np.ndarray, "rows"]


@dataclass(frozen=True, eq=False)
class Model:
    raw: Estimator
    """As the user gave it, or as we fitted it."""
    steps: list[Estimator]
    """A pipeline's transformers."""
    final: Estimator
    adapter: Adapter
    """For `final`."""
    input_columns: list[Name]
    """The table's columns that it takes, in the order of fitting."""
    deployment: Deployment
    feed: Feed = as_given
    selection: Selection = Selection("value", 0, None)  # noqa: RUF009 (it is frozen)
    spellings: Mapping[Name, Spelling] = field(default_factory=dict)
    scale: Scale = PROBABILITY
    """Of its value, if that stands for a class."""
    config: Mapping[str, object] = field(default_factory=sklearn.get_config)
    """scikit-learn's settings, which neither a thread nor a worker inherits."""

    @property
    def columns(self) -> list[Name]:
        """All that its output depends on: its inputs, and then an offset."""
        offset = self.deployment.offset
        return self.input_columns if offset in (None, *self.input_columns) else [*self.input_columns, offset]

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

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around any call of the user's code."""
        remedy = "Give it the columns, types and levels that it was fitted on."
        with sklearn.config_context(**self.config), blaming("The model failed on these rows", remedy):
            yield

    def respelt(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the levels as the model knows them."""
        if self.spellings:
            frame = frame.copy(deep=False)
            for name, spelling in self.spellings.items():
                frame[name] = spelling(frame[name])
        return frame

    def inputs(self, frame: pd.DataFrame) -> ModelInput:
        """The rows as the last estimator takes them. `frame` has `columns`."""
        columns = frame if self.deployment.offset is None else frame[self.input_columns]
        with self.running():
            rows = self.feed(self.respelt(columns))
            for step in self.steps:
                rows = step.transform(rows)
        return rows

    def spans(self, rows: int) -> list[slice]:
        """Parts are sized by the table's columns. An encoder can make so many more that a part must be cut again."""
        width = self.adapter.inputs.width or 0
        return runtime.spans(rows, 8 * width) if rows and width > 2 * len(self.columns) else [slice(0, rows)]

    def batches(self, frame: pd.DataFrame) -> Iterator["Batch"]:
        return (Batch(self, frame.iloc[span]) for span in self.spans(len(frame)))

    def __call__(self, frame: pd.DataFrame) -> ByRow:
        return np.concatenate([batch.output for batch in self.batches(frame)])

    def predictions(self, features: pd.DataFrame) -> Predictions:
        """`features` may have further columns."""
        return Predictions(*np.hstack([batch.predictions for batch in self.batches(features[self.columns])]))


def _finite(values: ByRow) -> ByRow:
    if not np.isfinite(values).all():
        raise InputError("The model returns NaN or infinity for some rows. Fill in missing values, or mend the model.")
    return values


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows, and what a model says of them. Explaining and scoring share it, so that each row is predicted once."""

    model: Model
    frame: pd.DataFrame
    """With the model's `columns`."""

    @cached_property
    def inputs(self) -> ModelInput:
        return self.model.inputs(self.frame)

    @cached_property
    def offset(self) -> ByRow:
        if (name := self.model.deployment.offset) is None:
            return np.zeros(len(self.frame))
        if not np.isfinite(offset := numbers(self.frame[name], "The offset")).all():
            raise InputError("The offset is missing or infinite in some rows. Leave out the rows without exposure.")
        return offset

    @cached_property
    def _prediction(self) -> Prediction:
        adapter = self.model.adapter
        predicted = adapter.predict(self.inputs)
        if self.model.deployment.offset is not None and adapter.link is not None:
            offset = self.offset - adapter.offset_replaces
            return Prediction.through(adapter.link, lambda: np.ravel(predicted.margin()) + offset)
        return Prediction._make(output if output is None else functools.cache(output) for output in predicted)

    def all_of(self, output: str) -> Float[np.ndarray, "rows classes"]:
        with self.model.running():
            values = np.asarray(getattr(self._prediction, output)(), float)
        if len(values) != len(self.frame):
            raise InputError(
                f"The model returns {len(values):,} predictions for {len(self.frame):,} rows. Fill in missing values."
            )
        return values.reshape(len(values), -1)

    def _selected(self, output: str) -> ByRow:
        return self.model.selection.pick(self.all_of(output))

    def _label(self) -> ByRow:
        model, threshold = self.model, self.model.deployment.threshold
        if threshold is None:
            return self.all_of("label")[:, model.selection.column]
        return 1.0 * (
            self._selected("probability" if "probability" in model.adapter.outputs else "margin") >= threshold
        )

    @cached_property
    def output(self) -> ByRow:
        """What is explained."""
        output = self.model.selection.output
        return self._label() if output == "label" else _finite(self._selected(output))

    def _predictions_by_value(self) -> Predictions:
        model, threshold, values = self.model, self.model.deployment.threshold, _finite(self.all_of("value"))
        if model.classes is None:
            value = model.selection.pick(values)
            return Predictions(model.scale.probability(value), model.scale.decision(value, threshold))
        chance = model.selection.pick(softmax(values) if model.scale.is_logistic else values)
        is_chosen = values.argmax(1) == model.selection.column if threshold is None else chance >= threshold
        return Predictions(chance, 1.0 * is_chosen)

    @property
    def predictions(self) -> Predictions:
        """What scores and fairness metrics are made of."""
        outputs = self.model.adapter.outputs
        if "value" in outputs:
            return self._predictions_by_value()
        chance = self._selected("probability") if "probability" in outputs else np.full(len(self.frame), np.nan)
        return Predictions(chance, self._label())
