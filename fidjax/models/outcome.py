"""The target as numbers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.models.fitting import is_classification
from fidjax.models.model import Batch, Model
from fidjax.models.opening import class_number
from fidjax.models.scales import LOG_ODDS, PROBABILITY, are_probabilities, scale_of
from fidjax.notices import note
from fidjax.tables.frames import as_code, factorise, is_number, label, numbers
from fidjax.tables.rows import Rows

_SCALED_ROWS = 50_000
_FEW_STRANGERS = 0.02
"""Of the rows, the share whose class a model may lack. More suggests another coding."""


@dataclass(frozen=True)
class Outcome:
    """Gives the target itself, or whether it is the explained class. NaN where it is missing."""

    positive: str | None

    def __call__(self, target: pd.Series) -> Float[np.ndarray, "rows"]:
        if self.positive is None:
            if np.isinf(values := numbers(target, "The target of a regression")).any():
                raise InputError("The target holds infinity. Mark those cells as missing.")
            return values
        codes, levels = factorise(target)
        return np.array([*(float(level == self.positive) for level in levels), np.nan])[codes]


def _in_order(target: pd.Series) -> list[str]:
    """The target's levels as a label encoder numbers them."""
    levels = list(factorise(target)[1])
    return sorted(levels, key=float) if is_number(target) else levels


def class_places(target: pd.Series, whole: pd.Series) -> pd.Series:
    """The number of each row's class among those of the `whole` target."""
    return pd.Series(pd.Index(_in_order(whole)).get_indexer(target.map(label)), target.index).where(target.notna())


def _with_absent_class(levels: list[str]) -> list[str]:
    """A batch may hold only one of two classes."""
    return next((pair for pair in (["0", "1"], ["False", "True"]) if levels and set(levels) <= set(pair)), levels)


def _are_rates(target: pd.Series) -> bool:
    return is_number(target) and bool(target.dropna().between(0, 1).all()) and target.nunique() > 2


def outcome_of(target: pd.Series, model: Model | None, target_class: object) -> Outcome:
    has_classes = is_classification(target, target_class) or (model and model.classes)
    levels = _with_absent_class(_in_order(target)) if has_classes else []
    if model is None or model.classes is None:
        # A regression of any other two numbers predicts those numbers.
        is_regression = model is not None and not model.is_function and is_number(target) and levels != ["0", "1"]
        return Outcome(levels[class_number(levels, target_class)] if levels and not is_regression else None)
    names = [label(one) for one in model.classes]
    if set(levels) <= set(names):
        return Outcome(names[model.selection.column])
    by_code = {as_code(level): level for level in levels}
    if set(by_code) <= set(map(as_code, names)):
        return Outcome(by_code.get(as_code(names[model.selection.column]), names[model.selection.column]))
    # Classes such as "01", which a file has as numbers.
    as_numbers = [label(one) for one in pd.to_numeric(pd.Series(names), errors="coerce")]
    if is_number(target) and set(levels) <= set(as_numbers) and len(set(as_numbers)) == len(names):
        return Outcome(as_numbers[model.selection.column])
    if names == [str(number) for number in range(len(levels))]:
        note(f"The model's classes {listed(model.classes)} are taken to be {listed(levels)}, in that order.")
        return Outcome(levels[model.selection.column])
    if names == ["0", "1"] and model.selection.column == 1 and _are_rates(target):
        return Outcome(None)  # its probability predicts the rate
    strangers = [level for level in levels if level not in names]
    if target.dropna().map(label).isin(strangers).mean() <= _FEW_STRANGERS:
        note(f"The target holds {listed(strangers)}, which the model never predicts. Those rows count as of no class.")
        return Outcome(names[model.selection.column])
    raise InputError(
        f"The target holds {listed(levels)}, but the model's classes are {listed(names)}. Code them alike."
    )


def with_scale(model: Model, rows: Rows, target_class: object) -> Model:
    """A model that gives only values, ready to be scored on the target of these training rows."""
    outcome, threshold = outcome_of(rows.target, model, target_class), model.deployment.threshold
    if outcome.positive is None and threshold is not None:
        raise InputError("threshold cuts a score into two classes, but the target is a number. Leave it out.")
    if outcome.positive is None or "value" not in model.adapter.outputs:
        return model
    rows = rows.where(rows.target.notna().to_numpy()).thinned(_SCALED_ROWS)
    values, y = Batch(model, rows.features[model.columns]).all_of("value"), outcome(rows.target)
    if model.classes is not None or len(np.unique(y)) < 2:
        return replace(model, scale=PROBABILITY if are_probabilities(values) else LOG_ODDS)
    return replace(model, scale=scale_of(model.selection.pick(values), y, rows.weights, threshold))
