"""Fairlearn's mitigators, which decide at random: each row has a chance of a yes."""

import csv
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.models.adapter import Adapter, Inputs, Prediction, library_of
from fidjax.models.links import with_both_classes
from fidjax.notices import note
from fidjax.tables.frames import as_code, label
from fidjax.tables.rows import uniforms
from fidjax.types import Estimator, ModelInput, Name

_MOST_ATTRIBUTES = 3


def takes_attributes(model: Estimator) -> bool:
    """Whether it must be told each row's sensitive attributes to decide."""
    return library_of(model, "fairlearn") is not None and hasattr(model, "interpolated_thresholder_")


def _levels_in(group: object) -> tuple[str, ...]:
    """Fairlearn joins several attributes' levels with commas, and escapes their own commas with a backslash."""
    return tuple(map(as_code, next(csv.reader([label(group)], escapechar="\\", quoting=csv.QUOTE_NONE))))


def _rows_levels(table: pd.DataFrame) -> pd.MultiIndex:
    columns = (pd.factorize(column, use_na_sentinel=False) for _, column in table.items())
    return pd.MultiIndex.from_arrays([np.array([*map(as_code, found)], object)[codes] for codes, found in columns])


class RandomisedClassifier(Adapter):
    """`ExponentiatedGradient`."""

    classes, outputs, margin_unit = (0, 1), ("probability",), "probability"

    def __init__(self, model: Estimator, inner: Estimator) -> None:
        self.model, self.name, self.inputs = model, type(model).__name__, Inputs.of(inner)
        note(f"{self.name} decides at random. Its chance of a yes is explained, and its decisions are seeded draws.")

    def chances(self, rows: ModelInput) -> Float[np.ndarray, "rows 2"]:
        return self.model._pmf_predict(rows)

    def predict(self, rows: ModelInput) -> Prediction:
        probability = functools.cache(lambda: np.asarray(self.chances(rows), float))

        def drawn() -> np.ndarray:
            # By its place in the table, a row has one decision in whichever part it comes.
            places = rows.index.to_numpy() if isinstance(rows, pd.DataFrame) else np.arange(rows.shape[0])
            return with_both_classes(1.0 * (uniforms(places, 0, 7) < probability()[:, 1]))

        return Prediction(probability, probability, probability, drawn)


class RandomisedRegressor(RandomisedClassifier):
    """A model that draws one of its regressions for each row. Their mean is what it gives on average."""

    classes, outputs, margin_unit = None, ("value",), "the target's unit"  # type: ignore[assignment]

    def __init__(self, model: Estimator, inner: Estimator) -> None:
        self.model, self.name, self.inputs = model, type(model).__name__, Inputs.of(inner)
        note(f"{self.name} predicts at random. Its mean prediction is explained and scored.")

    def chances(self, rows: ModelInput) -> Float[np.ndarray, "rows"]:
        weights = self.model.weights_[self.model.weights_ > 0]
        return weights.to_numpy() @ np.array([self.model.predictors_[at].predict(rows) for at in weights.index])


class ThresholdsByGroup(RandomisedClassifier):
    """`ThresholdOptimizer`. It keeps its groups' levels but not their columns' names, so the levels must tell."""

    def __init__(self, model: Estimator) -> None:
        super().__init__(model, model.estimator_)
        self.inner, self.groups = self.inputs, list(model.interpolated_thresholder_.interpolation_dict)

    def _known(self, attributes: int) -> list[tuple[str, ...]]:
        """Each group's levels."""
        return [(as_code(group),) if attributes == 1 else _levels_in(group) for group in self.groups]

    def _fits(self, table: pd.DataFrame, names: tuple[Name, ...]) -> bool:
        return set(_rows_levels(table[list(names)].drop_duplicates())) == set(self._known(len(names)))

    def attributes_in(self, table: pd.DataFrame) -> list[Name]:
        few = [name for name, column in table.items() if column.nunique() <= len(self.groups)]
        for count in range(1, _MOST_ATTRIBUTES + 1):
            fitting = [names for names in itertools.permutations(few, count) if self._fits(table, names)]
            if len(fitting) == 1:
                return list(fitting[0])
            if fitting:
                break
        raise InputError(
            f"{self.name} decides by the groups {listed(self.groups)}, and no one column, or set of columns, has just "
            "those. Give its sensitive features alone as sensitive, with the levels of fitting."
        )

    def inputs_in(self, table: pd.DataFrame, attributes: Sequence[Name]) -> Inputs:
        among = [name for name in attributes if name in table] or table.columns
        self.attributes = [str(name) for name in self.attributes_in(table[among])]
        # Attributes that are not among the user's features come after those.
        self.own = self.inner.names or [str(name) for name in table.columns[: self.inner.width]]
        names = list(dict.fromkeys([*self.own, *self.attributes]))
        self.inputs = Inputs(names, len(names))
        return self.inputs

    def chances(self, rows: ModelInput) -> Float[np.ndarray, "rows 2"]:
        levels = _rows_levels(rows[self.attributes])
        places = pd.MultiIndex.from_tuples(self._known(len(self.attributes))).get_indexer(levels)
        if (places < 0).any():
            raise InputError(f"{self.name} has no rule for the group {listed(levels[places.argmin()])}. Fit it again.")
        inputs = rows[self.own] if self.inner.names else rows[self.own].to_numpy()
        return self.model._pmf_predict(inputs, sensitive_features=np.array(self.groups)[places])


def adapt(model: Estimator) -> RandomisedClassifier | None:
    if takes_attributes(model):
        return ThresholdsByGroup(model)
    if library_of(model, "fairlearn") is None or not hasattr(model, "weights_"):
        return None
    from fairlearn.reductions import ClassificationMoment

    # A member that gives one class for everyone records no columns.
    inner = max(model.predictors_, key=lambda member: Inputs.of(member).width or 0)
    is_classifier = isinstance(model.constraints, ClassificationMoment)
    return RandomisedClassifier(model, inner) if is_classifier else RandomisedRegressor(model, inner)
