"""m(x) = E[measure | x] for each feature: one value for each level, or a piecewise linear curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.linalg import solveh_banded

from fidjax.tables.frames import factorise, is_number, numbers
from fidjax.tables.parts import Parts, Rows

MAX_KNOTS = 128
ROWS_PER_KNOT = 25


@dataclass(frozen=True)
class Axis:
    """A feature's knots, or its levels. Two more places hold missing values and levels never seen."""

    knots: Float[np.ndarray, "knots"] | None
    levels: tuple[str, ...] = ()
    """The commonest first."""

    @classmethod
    def of(cls, column: pd.Series, categorical: bool) -> "Axis":
        if categorical or not is_number(column):
            codes, levels = factorise(column)
            order = np.argsort(-np.bincount(codes + 1, minlength=len(levels) + 1)[1:], kind="stable")
            return cls(None, tuple(levels[at] for at in order[: 8 * MAX_KNOTS]))
        values = numbers(column, str(column.name))
        values = values[np.isfinite(values)]
        knots, most = np.unique(values), np.clip(len(values) // ROWS_PER_KNOT, 8, MAX_KNOTS)
        if len(knots) > most:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, most), method="nearest"))
        return cls(knots if len(knots) else np.zeros(1))

    @property
    def size(self) -> int:
        return len(self.levels if self.knots is None else self.knots) + 2

    def place(self, column: pd.Series) -> tuple[Int[np.ndarray, "rows"], Float[np.ndarray, "rows"]]:
        """Each value's knot, and how far it lies toward the next."""
        if self.knots is None:
            codes, levels = factorise(column)
            known = pd.Index(self.levels, dtype=object).get_indexer(levels)
            return np.append(np.where(known < 0, self.size - 1, known), self.size - 2)[codes], np.zeros(len(codes))
        values = numbers(column, str(column.name))
        place = np.where(np.isnan(values), self.size - 2, np.interp(values, self.knots, np.arange(len(self.knots))))
        return place.astype(int), place % 1


View = Callable[[Rows], tuple[pd.DataFrame, Callable[[int], Float[np.ndarray, "rows measures"]]]]
"""Rows → the features' values, and for a feature's number, the measures to fit against it."""


@dataclass(frozen=True)
class Curves:
    axes: dict[Any, Axis]
    heights: list[Float[np.ndarray, "knots measures"]]

    def at(self, number: int, column: pd.Series) -> Float[np.ndarray, "rows measures"]:
        knot, toward = self.axes[column.name].place(column)
        heights = self.heights[number]
        return heights[knot] + toward[:, None] * (heights[np.minimum(knot + 1, len(heights) - 1)] - heights[knot])

    def __call__(self, features: pd.DataFrame) -> Float[np.ndarray, "rows measures features"]:
        return np.stack([self.at(number, features[name]).T for number, name in enumerate(self.axes)], 1).transpose(
            2, 0, 1
        )


def fit_curves(parts: Parts, axes: dict[Any, Axis], view: View) -> Curves:
    """Least squares on the training rows. Neighbouring knots overlap, so the normal equations are banded."""

    def sums(rows: Rows) -> list[np.ndarray]:
        rows = rows.where(~rows.held)
        features, measures = view(rows)
        result = []
        for number, (name, axis) in enumerate(axes.items()):
            knot, toward = axis.place(features[name])
            left, right, measured = rows.weights * (1 - toward), rows.weights * toward, measures(number).T
            pairs = [
                (0 * left, left * toward),
                (left * (1 - toward), right * toward),
                *((left * x, right * x) for x in measured),
            ]
            size = axis.size + 1
            result.append(
                np.array([np.bincount(knot, a, size) + np.bincount(knot + 1, b, size) for a, b in pairs])[:, :-1]
            )
        return result

    heights = []
    totals = parts.reduce(sums, lambda a, b: [x + y for x, y in zip(a, b, strict=True)], "Fitting curves")
    for axis, total in zip(axes.values(), totals, strict=True):
        bands, sides = total[:2].copy(), total[2:].T
        mass = bands[1] + bands[0] + np.append(bands[0, 1:], 0)
        mean = sides.sum(0) / max(mass.sum(), 1e-300)
        # A knot without rows takes the mean; so faint a pull leaves the others as they are.
        bands[1] += max(1e-10 * mass.sum() / axis.size, 1e-300)
        heights.append(mean + solveh_banded(bands, sides - mass[:, None] * mean, check_finite=False))
    return Curves(axes, heights)
