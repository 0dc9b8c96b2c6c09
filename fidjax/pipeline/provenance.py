"""What ties an audit to what was reviewed: the date, the target, the model's hash, the settings and the versions."""

import hashlib
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from numbers import Integral
from typing import TypedDict

import numpy as np

from fidjax._version import __version__
from fidjax.errors import name_of
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.prepare import Prepared
from fidjax.tables.fingerprints import HASH_DIGITS, Fingerprints
from fidjax.tables.frames import factorise, label
from fidjax.tables.reading import Reading
from fidjax.tables.rows import Role
from fidjax.types import Name

AS_VALUES = "(given for each row)"
"""Stands for a column's name, where the values came apart from the table."""
_HASHED_ROWS = 500

PlainName = str | int


class ModelFile(TypedDict):
    name: str
    sha256: str


class Settings(TypedDict):
    """The call's arguments, by their own names. A recheck goes by them."""

    y: PlainName | None
    weights: PlainName | None
    groups: PlainName | None
    holdout: float | PlainName | None
    ignore: list[PlainName]
    """With the columns that were set aside."""
    categorical: list[PlainName]
    feature_groups: dict[str, list[PlainName]]
    model: str | None
    """"default" if the audit chose it, "unfitted" if it only fitted it, or "fitted"."""
    notion: str | None
    output: str | None
    target_class: str | None
    threshold: float | None
    offset: PlainName | None
    prediction: PlainName | None
    missing: list[str]
    decimal: str | None
    sheet: str | None
    encoding: str | None
    columns: list[str] | None
    dates: str | None
    background_rows: int | None
    samples: int | None
    fit_rows: int | None


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "numpy", "pandas", "scikit-learn")}
    return {"fidjax": __version__, "python": platform.python_version(), **libraries}


def target_name(prepared: Prepared) -> str | None:
    if (role := prepared.request.roles.target) is None:
        return None
    return name if isinstance(name := role.columns[0], str) else "the target"


def explained_class(prepared: Prepared, explained: Explained) -> str | None:
    """As the target spells it or, without one, the model."""
    if explained.outcome is not None:
        return explained.outcome.positive
    model = prepared.model
    return None if model is None or model.classes is None else label(model.classes[model.selection.column])


def other_class(prepared: Prepared, explained: Explained) -> str | None:
    """None unless there are just two."""
    if explained.outcome is not None and prepared.features is not None:
        classes = factorise(prepared.features.sample.target)[1] if explained.outcome.positive else ()
    else:
        classes = tuple(map(label, prepared.model.classes or ())) if prepared.model else ()
    others = set(classes) - {explained_class(prepared, explained)}
    return others.pop() if len(others) == 1 else None


def exact_levels(prepared: Prepared) -> list[str]:
    return [str(name) for name in prepared.request.categorical if str(name) in prepared.kinds]


def plain_name(name: Name) -> PlainName:
    return int(name) if isinstance(name, Integral) else str(name)


def _origin(prepared: Prepared) -> str | None:
    if prepared.model is None or prepared.request.prediction is not None:
        return None
    return "default" if prepared.request.estimator is None else "unfitted" if prepared.is_fitted_here else "fitted"


def settings_of(prepared: Prepared) -> Settings:
    request, roles = prepared.request, prepared.parts.roles
    explaining, (threshold, offset) = request.settings, (request.deployment.threshold, request.deployment.offset)
    table = request.roles.features.source if request.roles.features else None

    def column(role: Role | None) -> PlainName | None:
        if role is None:
            return None
        return plain_name(role.columns[0]) if role.source is table else AS_VALUES

    given = request.roles
    others = [role for role in (given.target, given.weights, given.groups) if role and role.source is table]
    used = {*roles.feature_names, *(role.columns[0] for role in others)}
    background = explaining.background if explaining else None
    reading = table.reading if table else given.sensitive.source.reading if given.sensitive else Reading()
    return Settings(
        y=column(given.target),
        weights=column(given.weights),
        groups=column(given.groups),
        holdout=request.split.holdout if (mask := column(given.holdout)) is None else mask,
        ignore=[plain_name(name) for name in table.empty.columns if name not in used] if table else [],
        categorical=list(map(plain_name, request.categorical)),
        feature_groups={
            str(name): list(map(plain_name, members)) for name, members in request.feature_groups.members.items()
        },
        model=_origin(prepared),
        notion=name_of(explaining.notion) if explaining else None,
        output=explaining.output if explaining else None,
        target_class=None if not explaining or explaining.target_class is None else label(explaining.target_class),
        threshold=None if threshold is None else float(threshold),
        offset=None if offset is None else plain_name(offset),
        prediction=None if request.prediction is None else plain_name(request.prediction),
        missing=list(reading.missing),
        decimal=reading.decimal,
        sheet=reading.sheet,
        encoding=reading.encoding,
        columns=None if reading.columns is None else list(reading.columns),
        dates=reading.dates,
        background_rows=None if background is None else len(background),
        samples=None if not explaining or explaining.samples is None else int(explaining.samples),
        fit_rows=None if request.fit_rows is None else int(request.fit_rows),
    )


def model_hash(prepared: Prepared, fingerprints: Fingerprints) -> str | None:
    """Of its outputs on some rows. Saving and loading a model changes its bytes, but not those."""
    if prepared.model is None or prepared.features is None:
        return fingerprints.digest(of_importances=True)
    outputs = prepared.model(prepared.features.sample.thinned(_HASHED_ROWS).features[prepared.model.columns])
    return hashlib.sha256(outputs.astype(np.float32).tobytes()).hexdigest()[:HASH_DIGITS]
