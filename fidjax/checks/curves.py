"""m(x) = E[y | x] for a feature x: one value for each level, or a piecewise linear curve."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import solveh_banded

from fidjax.encoding.axes import Axis


class Curve(NamedTuple):
    axis: Axis
    heights: Float[np.ndarray, "places"]

    def __call__(self, column: pd.Series) -> Float[np.ndarray, "rows"]:
        return self.axis.interpolate(column, self.heights)


def fitted_heights(sums: Float[np.ndarray, "terms places"]) -> Float[np.ndarray, "measures places"]:
    """By least squares, from the weighted sums by knot of 1, t and t², then of each measure y, and then of each t·y.

    A row lies the part t of the way to the next knot. Only neighbouring knots share rows, so the equations are banded.
    """
    (w, wt, wtt), (wy, wty) = sums[:3], np.split(sums[3:], 2)
    # The last place has no next, so nothing rolls round.
    diagonal, with_previous = w - 2 * wt + wtt + np.roll(wtt, 1), np.roll(wt - wtt, 1)
    sides = wy - wty + np.roll(wty, 1, 1)
    mass = diagonal + with_previous + np.append(with_previous[1:], 0)
    mean = sides.sum(1, keepdims=True) / max(mass.sum(), 1e-300)
    # A knot without rows takes the mean; so faint a pull leaves the others as they are.
    pull = max(1e-10 * mass.sum() / len(mass), 1e-300)
    return mean + solveh_banded([with_previous, diagonal + pull], (sides - mass * mean).T, check_finite=False).T


def fit_curve(axis: Axis, column: pd.Series, values: Float[np.ndarray, "rows"], weights: np.ndarray) -> Curve:
    """Of a sample on the host."""
    knot, toward = axis.place(column)
    handed = weights * toward
    terms = weights, handed, handed * toward, weights * values, handed * values
    return Curve(axis, fitted_heights(np.array([np.bincount(knot, term, axis.size) for term in terms]))[0])
