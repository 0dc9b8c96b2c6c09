"""From a table to a fitted model and its explained rows."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax._version import __version__
from fidjax.errors import InputError, check_count, listed
from fidjax.explainers.explainer import Explainer, ExplainSettings
from fidjax.models.fitting import fit_again, fit_model, is_classification, is_unfitted
from fidjax.models.model import Model, class_number
from fidjax.notices import note
from fidjax.tables.frames import factorise, label, numbers, row_hashes
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.tally import MIN_TRAINING_ROWS

SAMPLE_ROWS = 250_000
SAMPLE_CELLS = 50_000_000


def training_sample(parts: Parts, size: int | None = None, least: int = MIN_TRAINING_ROWS) -> Rows:
    """The rows that models, backgrounds and bins come from: all training rows, unless there are very many."""
    if size is None:
        size = min(SAMPLE_ROWS, SAMPLE_CELLS // len(parts.roles["features"].columns))
    check_count("fit_rows", size)
    sample = parts.sample(size)
    if len(sample) < least:
        raise InputError(
            f"Too few rows: {len(sample)} for training, where {least} are needed. Give more rows, or hold out fewer."
        )
    if size < parts.count:
        note(f"Whatever is fitted here (a model, a background, bins) uses a sample of {len(sample):,} training rows.")
    return sample


@dataclass(frozen=True)
class Outcome:
    """The target as numbers: itself, or whether it is the explained class. NaN where it is missing."""

    positive: str | None

    @classmethod
    def of(cls, target: pd.Series, model: Model | None, target_class: Any) -> "Outcome":
        levels = (
            list(factorise(target)[1]) if is_classification(target, target_class) or (model and model.classes) else []
        )
        if model is None or (model.is_function and model.classes is None):
            return cls(levels[class_number(levels, target_class)] if levels else None)
        if model.classes is None:
            return cls(None)
        names = [label(one) for one in model.classes]
        if set(levels) <= set(names):
            return cls(names[model.column])
        if names == [str(number) for number in range(len(levels))]:
            note(f"The model's classes {listed(model.classes)} are taken to be {listed(levels)}, in that order.")
            return cls(levels[model.column])
        raise InputError(
            f"The target holds {listed(levels)}, but the model's classes are {listed(names)}. Code them alike."
        )

    def __call__(self, target: pd.Series) -> Float[np.ndarray, "rows"]:
        if self.positive is None:
            return numbers(target, "The target of a regression")
        codes, levels = factorise(target)
        return np.array([*(float(level == self.positive) for level in levels), np.nan])[codes]


@dataclass(frozen=True)
class Setup:
    """What an audit's follow-ups need, to fit and to explain again."""

    parts: Parts
    """Before any explaining."""
    sample: Rows
    settings: ExplainSettings
    estimator: Any
    """As the user gave it."""

    def refit(self, model: Model, rows: Rows) -> Model:
        """The same kind of model with the same output, fitted to other rows."""
        target = rows.target
        if model.classes is not None and not set(factorise(target)[1]) <= set(map(label, model.classes)):
            places = pd.Index(factorise(self.sample.target)[1]).get_indexer(target.map(label))  # as in `Outcome`
            target = pd.Series(places, target.index).where(target.notna())
        rows = replace(rows, features=rows.features[model.columns], target=target)
        wanted = None if model.classes is None else model.classes[model.column]
        return Model(fit_again(model.raw, rows), rows.features, model.output, wanted)

    def model(self) -> Model:
        settings, fitted = self.settings, self.estimator
        if needs_fitting(fitted):
            if self.sample.target is None:
                raise InputError(
                    "There is no fitted model and no target to fit one to. Give y (--target), or a fitted model."
                )
            smooth = settings.notion in ("grad", "integrated")
            fitted = fit_model(fitted, self.sample, settings.categorical, settings.target_class, smooth, settings.seed)
        return Model(fitted, self.sample.features, settings.output, settings.target_class)

    def explained(self, model: Model, resume: str | Path | None = None, **changes: Any) -> tuple[Parts, Explainer]:
        explainer = Explainer(model, self.sample.features, replace(self.settings, **changes))
        scored = "target" in self.parts.roles

        def explain(frame: pd.DataFrame) -> np.ndarray:
            predictions = model.predictions(frame[model.columns]) if scored else np.full((len(frame), 2), np.nan)
            return np.hstack([explainer(frame), predictions])

        key = "" if resume is None else self._key(explainer, scored)
        names = self.parts.roles["features"].columns
        return self.parts.explained(explain, names, key, None if resume is None else Path(resume)), explainer

    def _key(self, explainer: Explainer, scored: bool) -> str:
        """Everything that a part's values depend on. A model is known by its outputs and a few importances."""
        features, background = self.sample.features, self.settings.background
        digest = hashlib.sha256(
            explainer.model(features[explainer.model.columns]).tobytes() + explainer(features.iloc[:8]).tobytes()
        )
        for table in (features, background):
            digest.update(b"" if table is None else row_hashes(table).tobytes())
        settings = self.settings.seed, self.settings.samples, scored, list(map(str, features.columns))
        return json.dumps([__version__, digest.hexdigest(), explainer.info, *settings])


def needs_fitting(estimator: Any) -> bool:
    return estimator is None or is_unfitted(estimator)
