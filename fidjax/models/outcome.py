"""The target as numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.models.fitting import is_classification
from fidjax.models.model import Model, class_number
from fidjax.notices import note
from fidjax.tables.frames import factorise, label, numbers


@dataclass(frozen=True)
class Outcome:
    """Gives the target itself, or whether it is the explained class. NaN where it is missing."""

    positive: str | None

    def __call__(self, target: pd.Series) -> Float[np.ndarray, "rows"]:
        if self.positive is None:
            return numbers(target, "The target of a regression")
        codes, levels = factorise(target)
        return np.array([*(float(level == self.positive) for level in levels), np.nan])[codes]


def outcome_of(target: pd.Series, model: Model | None, target_class: object) -> Outcome:
    has_classes = is_classification(target, target_class) or (model and model.classes)
    levels = list(factorise(target)[1]) if has_classes else []
    if model is None or (model.is_function and model.classes is None):
        return Outcome(levels[class_number(levels, target_class)] if levels else None)
    if model.classes is None:
        return Outcome(None)
    names = [label(one) for one in model.classes]
    if set(levels) <= set(names):
        return Outcome(names[model.selection.column])
    if names == [str(number) for number in range(len(levels))]:
        note(f"The model's classes {listed(model.classes)} are taken to be {listed(levels)}, in that order.")
        return Outcome(levels[model.selection.column])
    raise InputError(
        f"The target holds {listed(levels)}, but the model's classes are {listed(names)}. Code them alike."
    )
