"""A model that adds up one curve for each column, fitted by penalised Newton steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import linalg, sparse
from scipy.special import expit

from fidjax import runtime
from fidjax.encoding.axes import Axis, split_position
from fidjax.types import Name

ByRow = Float[np.ndarray, "rows"]

_PENALTY = 1.0
"""On a level's effect, and on the step from one knot to the next. It weighs as much as a few rows."""
_MAX_STEPS = 12
_LEAST_VARIANCE = 1e-4


class Link(NamedTuple):
    is_logit: bool

    def mean(self, margin: ByRow) -> ByRow:
        return expit(margin) if self.is_logit else margin

    def variance(self, margin: ByRow) -> ByRow:
        """Of the target, up to a common factor. It is also the mean's slope."""
        if not self.is_logit:
            return np.ones(len(margin))
        chance = expit(margin)
        return np.maximum(chance * (1 - chance), _LEAST_VARIANCE)

    def loss(self, margin: ByRow, y: ByRow) -> ByRow:
        if not self.is_logit:
            return (y - margin) ** 2 / 2
        return np.maximum(margin, 0) + np.log1p(np.exp(-np.abs(margin))) - y * margin  # logaddexp is far slower


@dataclass(frozen=True)
class Basis:
    """A term for each knot or level of each column."""

    axes: dict[Name, Axis]

    @cached_property
    def starts(self) -> Int[np.ndarray, "columns+1"]:
        return np.cumsum([0, *(axis.size for axis in self.axes.values())])

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def places(self, table: pd.DataFrame) -> Float[np.ndarray, "rows columns"]:
        """Each value's knot, plus the part of the way to the next."""
        places = np.empty((len(table), len(self.axes)), order="F")
        for at, (name, axis) in enumerate(self.axes.items()):
            places[:, at] = axis.position(table[name])
        return places

    def terms(self, places: Float[np.ndarray, "rows columns"]) -> sparse.csr_array:
        rows, columns = places.shape
        knots, toward = split_position(np.ascontiguousarray(places))
        knots = (knots + self.starts[:-1]).astype(np.int32)
        # Only a column with values between its knots needs the next knot too.
        between = np.flatnonzero(toward.any(0))
        which = np.hstack([knots, knots[:, between] + (toward[:, between] > 0)]).ravel()
        amounts = np.hstack([1 - toward, toward[:, between]]).ravel()
        return sparse.csr_array((amounts, which, np.arange(rows + 1) * (columns + len(between))), (rows, self.size))

    def penalty(self) -> Float[np.ndarray, "terms terms"]:
        blocks = [np.zeros((0, 0))]
        for axis in self.axes.values():
            block = np.eye(axis.size)
            if axis.knots is not None:
                steps = np.diff(np.eye(len(axis.knots)), axis=0)
                block[:-2, :-2] = steps.T @ steps + 1e-4 * block[:-2, :-2]
            blocks.append(block)
        return _PENALTY * linalg.block_diag(*blocks)


def gram(terms: sparse.csr_array, weights: ByRow) -> Float[np.ndarray, "terms terms"]:
    """Dense blocks of the terms that occur are far faster than a sparse product."""
    used = np.flatnonzero(terms.T @ weights)
    terms, total = terms[:, used], np.zeros((terms.shape[1],) * 2)
    for span in runtime.spans(len(weights), 256 * len(used)):
        block = terms[span].toarray()
        block *= np.sqrt(weights[span, None])
        total[np.ix_(used, used)] += block.T @ block
    return total


class AdditiveFit(NamedTuple):
    intercept: float
    heights: Float[np.ndarray, "folds+1 terms"]
    """Without each fold's rows, and last with all rows."""


def fit_additive(
    terms: sparse.csr_array,
    penalty: Float[np.ndarray, "terms terms"],
    y: ByRow,
    weights: ByRow,
    link: Link,
    folds: Int[np.ndarray, "rows"],
    fold_count: int,
) -> AdditiveFit:
    """The fit without a fold is one Newton step from that of all rows, which is exact for least squares."""
    mean = np.average(y, weights=weights)
    intercept = float(np.log(mean / (1 - mean)) if link.is_logit else mean)
    heights = np.zeros(len(penalty))
    members = [folds == fold for fold in range(fold_count)]
    of_folds = [terms[own] for own in members]

    def loss(trial: np.ndarray) -> float:
        margin = intercept + terms @ trial
        return weights @ link.loss(margin, y) + trial @ penalty @ trial / 2

    for steps_left in reversed(range(_MAX_STEPS)):
        margin = intercept + terms @ heights
        residuals, information = weights * (y - link.mean(margin)), weights * link.variance(margin)
        slopes = [its.T @ residuals[own] for own, its in zip(members, of_folds, strict=True)]
        curvatures = [gram(its, information[own]) for own, its in zip(members, of_folds, strict=True)]
        slope, curvature = sum(slopes) - penalty @ heights, sum(curvatures) + penalty
        step = np.linalg.solve(curvature, slope)
        if not (link.is_logit and steps_left and step @ slope > 1):
            break
        before = loss(heights)
        while loss(heights + step) > before:
            step /= 2
        heights = heights + step
    without = [np.linalg.solve(curvature - own, slope - its) for own, its in zip(curvatures, slopes, strict=True)]
    return AdditiveFit(intercept, heights + np.array([*without, step]))


def fit_with_offset(
    terms: Float[np.ndarray, "rows terms"], offset: ByRow, y: ByRow, weights: ByRow, link: Link
) -> Float[np.ndarray, "terms"]:
    """What a few terms should add to a margin. A faint penalty keeps them finite for a group with one class."""
    if not len(y):
        return np.zeros(terms.shape[1])
    weights, heights = weights / weights.mean(), np.zeros(terms.shape[1])

    def loss(trial: np.ndarray) -> float:
        return weights @ link.loss(offset + terms @ trial, y) + _PENALTY * trial @ trial / 2

    before = loss(heights)
    for _ in range(_MAX_STEPS if link.is_logit else 1):
        margin = offset + terms @ heights
        slope = (weights * (y - link.mean(margin))) @ terms - _PENALTY * heights
        curvature = (terms.T * (weights * link.variance(margin))) @ terms + _PENALTY * np.eye(len(heights))
        step = np.linalg.solve(curvature, slope)
        while (after := loss(heights + step)) > before and link.is_logit:
            step /= 2
        heights, before = heights + step, after
        if step @ slope < 0.01:
            break
    return heights
