"""m(x) = E[measure | x] for each feature: one value for each level, or a piecewise linear curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solveh_banded

from fidjax import runtime
from fidjax.checks.protocol import TrainingRows
from fidjax.encoding.axes import MAX_KNOTS, Axis, height_at
from fidjax.engine.curves import KnotSums, knot_sums
from fidjax.tables.frames import numbers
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


def _sums(axis: Axis, column: pd.Series, measures: np.ndarray, weights: np.ndarray) -> KnotSums:
    knot, toward = axis.place(column)

    def by_knot(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(knot, amounts, axis.size) if amounts.any() else np.zeros(axis.size)

    def of_measures(amounts: np.ndarray) -> np.ndarray:
        return np.column_stack([by_knot(amounts * measure) for measure in measures.T])

    handed = weights * toward
    return KnotSums(by_knot(weights), by_knot(handed), by_knot(handed * toward), *map(of_measures, (weights, handed)))


def _sums_on_device(axes: dict[Name, Axis], points: Points) -> dict[Name, KnotSums]:
    """For axes that have knots."""
    names, rows = list(axes), runtime.row_bucket(len(points.weights))
    knots = np.full((len(axes), MAX_KNOTS), np.inf)
    for own, axis in zip(knots, axes.values(), strict=True):
        own[: axis.size - 2] = axis.knots

    def take(ids: np.ndarray) -> tuple[np.ndarray, ...]:
        values = np.array([numbers(points.features[names[at]], str(names[at])) for at in ids])
        measures = np.array([points.measures(names[at]).T for at in ids])
        return runtime.padded(values, rows, 1), runtime.padded(measures, rows, 2), knots[ids]

    block = runtime.block_size(160 * rows, 2**20, 1)
    sums = runtime.map_blocks(knot_sums, len(names), take, (runtime.padded(points.weights, rows),), block=block)
    return {name: KnotSums(*(field[at, : axes[name].size] for field in sums)) for at, name in enumerate(names)}


def _heights(sums: KnotSums) -> Float[np.ndarray, "knots measures"]:
    """By least squares. Only neighbouring knots share rows, so the normal equations are banded."""
    w, wt, wtt, wy, wty = map(np.asarray, sums)
    # A row between two knots hands the part t of its weight to the next. The last place has no next.
    diagonal, with_previous = w - 2 * wt + wtt + np.roll(wtt, 1), np.roll(wt - wtt, 1)
    sides = wy - wty + np.roll(wty, 1, 0)
    mass = diagonal + with_previous + np.append(with_previous[1:], 0)
    mean = sides.sum(0) / max(mass.sum(), 1e-300)
    # A knot without rows takes the mean; so faint a pull leaves the others as they are.
    pull = max(1e-10 * mass.sum() / len(mass), 1e-300)
    return mean + solveh_banded([with_previous, diagonal + pull], sides - mass[:, None] * mean, check_finite=False)


def fit_curve(axis: Axis, column: pd.Series, values: Float[np.ndarray, "rows"], weights: np.ndarray) -> Curve:
    """Of rows that are at hand."""
    return Curve(axis, _heights(_sums(axis, column, values[:, None], weights))[:, 0])


@runtime.one_blas_thread()
def fit_curves(training: TrainingRows, axes: dict[Name, Axis], points_of: Callable[[Rows], Points]) -> Curves:
    """In one pass."""
    with_knots = {name: axis for name, axis in axes.items() if axis.knots is not None}

    def part_sums(rows: Rows) -> list[KnotSums]:
        points = features, measures, weights = points_of(rows)
        sums = _sums_on_device(with_knots, points) if with_knots else {}
        return [sums.get(name) or _sums(axis, features[name], measures(name), weights) for name, axis in axes.items()]

    totals = training.total(part_sums, "Fitting curves")
    return Curves(axes, dict(zip(axes, map(_heights, totals), strict=True)))
