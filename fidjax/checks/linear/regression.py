"""A table's rows as the standardised columns [X, 1, y] of LIN-FID's regression."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.linear.gaps import Gaps, fit_gaps
from fidjax.checks.linear.known import Known
from fidjax.encoding.subgroups import Levels
from fidjax.engine.linfid.regression import Scales, linearised, logistic, scales_of
from fidjax.errors import InputError
from fidjax.models.outcome import Outcome
from fidjax.notices import note
from fidjax.tables.frames import factorise, numbers
from fidjax.tables.rows import Predictions, Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name

MAX_COLUMNS = 400


class Term(NamedTuple):
    """A numeric feature, or the indicator of one of a feature's levels."""

    feature: Name
    level: Levels | None = None

    @property
    def name(self) -> Name:
        return self.feature if self.level is None else str(self.level)


class Standard(NamedTuple):
    matrix: Float[np.ndarray, "rows columns"]
    weights: Float[np.ndarray, "rows"]
    """0 where there is no target, or a level that has no term."""


class Residuals(NamedTuple):
    """Least squares on `matrix`, with the weights times `variance`, gives the step to the best coefficients."""

    matrix: Float[np.ndarray, "rows columns"]
    """[X, 1, the working residual]."""
    variance: Float[np.ndarray, "rows"]


def _raw_columns(terms: list[Term], outcome: Outcome, rows: Rows) -> Float[np.ndarray, "rows columns"]:
    columns: list[np.ndarray] = []
    coded: dict[Name, tuple[np.ndarray, tuple[str, ...]]] = {}
    for name, level in terms:
        if level is None:
            columns.append(numbers(rows.features[name], f"The column {name!r}"))
        elif level.levels == (None,):
            columns.append(rows.features[name].isna().to_numpy())
        else:
            codes, levels = coded[name] = coded.get(name) or factorise(rows.features[name])
            columns.append(np.array([*(one in level.levels for one in levels), False])[codes])
    raw = np.column_stack([*columns, np.ones(len(rows)), outcome(rows.target)])
    for column in np.flatnonzero(np.isinf(raw).any(0))[:1]:
        name = terms[column].name if column < len(terms) else "The target"
        raise InputError(f"{name!r} holds infinity. Mark those cells as missing.")
    return raw


@dataclass(frozen=True)
class Regression:
    terms: list[Term]
    scales: Scales
    outcome: Outcome
    link: str
    known: Known
    gaps: Gaps
    control: Callable[[Rows], Float[np.ndarray, "rows"]] | None = None
    """Gives a further column, which is the last of `terms`."""

    @property
    def names(self) -> list[Name]:
        return [term.name for term in self.terms]

    def standard(self, rows: Rows) -> Standard:
        own_terms = self.terms[:-1] if self.control else self.terms
        raw = self.gaps.filled(_raw_columns(own_terms, self.outcome, rows))
        if self.control:
            raw = np.insert(raw, len(own_terms), self.control(rows), axis=1)
        matrix = (raw - self.scales.centre) / self.scales.spread
        return Standard(np.nan_to_num(matrix), rows.weights * (~np.isnan(matrix[:, -1]) & self.known.holds(rows)))

    def features(self, matrix: Float[np.ndarray, "rows columns"]) -> pd.DataFrame:
        return pd.DataFrame(matrix[:, :-2], columns=self.names, copy=False)

    def residuals(self, matrix: np.ndarray, coefficients: Float[np.ndarray, "coefficients"]) -> Residuals:
        if self.link == "logit":
            return Residuals(*map(np.asarray, linearised(matrix, coefficients)))
        if coefficients.any():
            matrix = np.column_stack([matrix[:, :-1], matrix @ np.append(-coefficients, 1)])
        return Residuals(matrix, np.ones(len(matrix)))

    def predictions(self, rows: Rows, coefficients: Float[np.ndarray, "coefficients"]) -> Predictions:
        values = self.standard(rows).matrix[:, :-1] @ coefficients * self.scales.spread[-1] + self.scales.centre[-1]
        if self.outcome.positive is not None:
            values = np.asarray(logistic(values)) if self.link == "logit" else values.clip(0, 1)
        return Predictions(values, 1.0 * (values > 0.5))


def _terms(column: pd.Series, schema: Schema) -> list[Term]:
    """A column of levels has an indicator for each but its commonest."""
    name = column.name
    if schema.is_number(name):
        if not column.isna().any():
            return [Term(name)]
        note(f"The missing values of {name!r} have a coefficient of their own.")
        return [Term(name), Term(name, Levels(str(name), (None,)))]
    codes, levels = factorise(column)
    counts, named = np.bincount(codes + 1), (None, *levels)
    note(f"The coefficients of {name!r} are against its commonest level, {named[counts.argmax()]!r}.")
    return [Term(name, Levels(str(name), (named[at],))) for at in np.flatnonzero(counts) if at != counts.argmax()]


def regression_of(sample: Rows, schema: Schema, outcome: Outcome, link: str) -> Regression:
    if link == "logit" and outcome.positive is None:
        raise InputError(
            "The logit link needs a target of classes. Name one with target_class, or use the linear link."
        )
    terms = [term for _, column in sample.features.items() for term in _terms(column, schema)]
    if not 0 < len(terms) <= MAX_COLUMNS:
        raise InputError(f"LIN-FID takes 1 to {MAX_COLUMNS} columns, counting each level, not {len(terms):,}.")
    raw = _raw_columns(terms, outcome, sample)
    scales, known = scales_of(raw, ~np.isnan(raw), link), Known.of(sample.features, schema)
    return Regression(terms, scales, outcome, link, known, fit_gaps(raw[:, :-2], sample.weights))
