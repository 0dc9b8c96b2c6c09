"""A target of more than two classes: each is audited against the rest, with one fit."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from fidjax.models.fitting import needs_fitting
from fidjax.models.opening import classes_of
from fidjax.notices import note
from fidjax.pipeline.modelling import Features, fitted_here
from fidjax.pipeline.request import Request, Seeks
from fidjax.tables.frames import factorise, is_number, label, level_counts
from fidjax.types import Estimator

MOST_CLASSES = 10
ALL = "all"
"""As `target_class`, it says what the default does; unless a class has that name."""


class Classes(NamedTuple):
    request: Request
    """With the first of them as its class."""
    estimator: Estimator | None
    """Fitted, if it took the fit to tell its classes."""
    classes: tuple[object, ...]
    """None are listed if there is nothing to choose."""


def _levels(request: Request, target: pd.Series) -> list[object]:
    """Of a target that we fit the model to. None for a regression."""
    if not is_number(target) or target.name in request.categorical:
        return list(factorise(target)[1])
    values = target.dropna()
    if 2 < values.nunique() <= MOST_CLASSES and target.dtype.kind != "m" and (values % 1 == 0).all():
        note(
            f"The target has only {values.nunique()} whole numbers, and is taken as an amount. If they are classes, "
            "name it as categorical."
        )
    return []


def _commonest(classes: list[object], features: Features) -> list[object]:
    if len(classes) <= MOST_CLASSES:
        return classes
    counts = level_counts(*factorise(features.sample.target)) if features.sample.has_target else pd.Series()
    kept = sorted(classes, key=lambda one: -counts.get(label(one), 0))[:MOST_CLASSES]
    note(
        f"Of the {len(classes)} classes, the {MOST_CLASSES} commonest are audited. Name any as target_class (--class)."
    )
    return [one for one in classes if one in kept]


def with_classes(request: Request, features: Features) -> Classes:
    settings, estimator, sample = request.settings, request.estimator, features.sample
    assert settings
    is_open = request.seeks is Seeks.FLAWS and not request.roles.importances and request.prediction is None
    if not (is_open and settings.target_class in (None, ALL)):
        return Classes(request, estimator, ())
    if estimator is None:
        classes = _levels(request, sample.target) if sample.has_target else []
    else:
        estimator = fitted_here(request, features, settings) if needs_fitting(estimator) else estimator
        classes = list(classes_of(estimator, features.given.drop(columns=request.deployment.offset or [])) or ())
    if settings.target_class == ALL and ALL in map(label, classes):
        return Classes(request, estimator, ())
    classes = _commonest(classes, features) if len(classes) > 2 else []
    settings = replace(settings, target_class=classes[0] if classes else None)
    return Classes(replace(request, settings=settings), estimator, tuple(classes))
