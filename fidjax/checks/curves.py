"""m(x) = E[measure | x] for each feature: one value for each level, or a piecewise linear curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solveh_banded

from fidjax.checks.protocol import TrainingRows
from fidjax.encoding.axes import Axis
from fidjax.tables.rows import Rows
from fidjax.types import Name


class Points(NamedTuple):
    """A part's rows, as the curves are fitted to them."""

    features: pd.DataFrame
    measures: Callable[[Name], Float[np.ndarray, "rows measures"]]
    weights: Float[np.ndarray, "rows"]


class Curve(NamedTuple):
    axis: Axis
    heights: Float[np.ndarray, "knots"]

    def __call__(self, column: pd.Series) -> Float[np.ndarray, "rows"]:
        return self.axis.interpolate(column, self.heights)


@dataclass(frozen=True)
class Curves:
    axes: dict[Name, Axis]
    heights: dict[Name, Float[np.ndarray, "knots measures"]]

    def at(self, column: pd.Series) -> Float[np.ndarray, "rows measures"]:
        knot, toward = self.axes[column.name].place(column)
        heights = self.heights[column.name]
        return heights[knot] + toward[:, None] * (heights[np.minimum(knot + 1, len(heights) - 1)] - heights[knot])


class _Equations(NamedTuple):
    """The normal equations of one curve. Only neighbouring knots share rows, so they are banded."""

    diagonal: Float[np.ndarray, "knots"]
    with_previous: Float[np.ndarray, "knots"]
    right_sides: Float[np.ndarray, "knots measures"]


def _equations(axis: Axis, column: pd.Series, measures: np.ndarray, weights: np.ndarray) -> _Equations:
    knot, toward = axis.place(column)
    left, right = weights * (1 - toward), weights * toward

    def by_knot(at_left: np.ndarray, at_right: np.ndarray) -> np.ndarray:
        return (np.bincount(knot, at_left, axis.size + 1) + np.bincount(knot + 1, at_right, axis.size + 1))[:-1]

    sides = np.column_stack([by_knot(left * measure, right * measure) for measure in measures.T])
    return _Equations(by_knot(left * (1 - toward), right * toward), by_knot(0 * left, left * toward), sides)


def _heights(equations: _Equations) -> Float[np.ndarray, "knots measures"]:
    diagonal, with_previous, sides = equations
    mass = diagonal + with_previous + np.append(with_previous[1:], 0)
    mean = sides.sum(0) / max(mass.sum(), 1e-300)
    # A knot without rows takes the mean; so faint a pull leaves the others as they are.
    pull = max(1e-10 * mass.sum() / len(mass), 1e-300)
    return mean + solveh_banded([with_previous, diagonal + pull], sides - mass[:, None] * mean, check_finite=False)


def fit_curve(axis: Axis, column: pd.Series, values: Float[np.ndarray, "rows"], weights: np.ndarray) -> Curve:
    """Of rows that are at hand."""
    return Curve(axis, _heights(_equations(axis, column, values[:, None], weights))[:, 0])


def fit_curves(training: TrainingRows, axes: dict[Name, Axis], points_of: Callable[[Rows], Points]) -> Curves:
    """By least squares, in one pass."""

    def part_equations(rows: Rows) -> list[_Equations]:
        features, measures, weights = points_of(rows)
        return [_equations(axis, features[name], measures(name), weights) for name, axis in axes.items()]

    totals = training.total(part_equations, "Fitting curves")
    return Curves(axes, dict(zip(axes, map(_heights, totals), strict=True)))
