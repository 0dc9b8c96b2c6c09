"""What every check reports of a subgroup on held-out rows, and its interval."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

MIN_ROWS = 10
"""Effective held-out rows, or groups, that are needed inside a subgroup, and outside it."""
LEVEL = 0.95

Figures = Float[np.ndarray, "tests"]


class Estimates(NamedTuple):
    """Columns of `Audit.candidates`, with the standard error and its degrees of freedom. NaN where not estimable."""

    rows: Figures
    size: Figures
    population: Figures
    in_subgroup: Figures
    fid: Figures
    ci_low: Figures
    ci_high: Figures
    fid_values: Figures
    error: Figures
    degrees_of_freedom: Figures
    spread: Figures
    spread_inside: Figures

    @classmethod
    def joined(cls, pieces: Iterable["Estimates"]) -> "Estimates":
        return cls(*np.hstack([np.zeros((len(cls._fields), 0)), *pieces]))


def interval(
    fid: Figures, error: Figures, degrees_of_freedom: Figures, skewness: Figures | float = 0.0
) -> tuple[Figures, Figures]:
    """A t interval. Cornish and Fisher's term widens the long side of a skewed estimate."""
    t = stats.t.isf((1 - LEVEL) / 2, degrees_of_freedom)
    extra = skewness * (2 * t**2 + 1) / 6
    return fid - (t - np.minimum(extra, 0)) * error, fid + (t + np.maximum(extra, 0)) * error
