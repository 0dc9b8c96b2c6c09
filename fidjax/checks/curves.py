"""m(x) = E[measure | x] for each feature: one value for each level, or a piecewise linear curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solveh_banded

from fidjax.checks.protocol import TrainingRows
from fidjax.encoding.axes import Axis, height_at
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
        positions = self.axes[column.name].position(column)
        return np.array([height_at(positions, heights) for heights in self.heights[column.name].T]).T


class _Equations(NamedTuple):
    """The normal equations of one curve. Only neighbouring knots share rows, so they are banded."""

    diagonal: Float[np.ndarray, "knots"]
    with_previous: Float[np.ndarray, "knots"]
    right_sides: Float[np.ndarray, "knots measures"]


def _equations(axis: Axis, column: pd.Series, measures: np.ndarray, weights: np.ndarray) -> _Equations:
    knot, toward = axis.place(column)

    def by_knot(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(knot, amounts, axis.size)

    mass, sides = by_knot(weights), np.column_stack([by_knot(weights * measure) for measure in measures.T])
    if not toward.any():
        return _Equations(mass, np.zeros(axis.size), sides)
    # A row between two knots hands this part of its weight to the next. The last place has no next.
    handed = weights * toward
    first, second = by_knot(handed), by_knot(handed * toward)
    passed = np.column_stack([by_knot(handed * measure) for measure in measures.T])
    diagonal = mass - 2 * first + second + np.roll(second, 1)
    return _Equations(diagonal, np.roll(first - second, 1), sides - passed + np.roll(passed, 1, 0))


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
