"""What sums by cell cannot tell: how single rows scatter, and which columns hold a stray value.

A value is stray if it lies 30 times further from the median than nine in ten others, and either adds more to the
variance than all of them together or lies 300 standard deviations out.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from fidjax.encoding.table import Part
from fidjax.tables.rows import Rows
from fidjax.types import Name

_FAR = 30
"""A stray value lies this many times further from the median than nine in ten of the values that differ from it."""
_ALWAYS_HARMFUL = 300
"""In standard deviations. A nearer value must add more to the variance than all ordinary rows together."""


class Ordinary(NamedTuple):
    """A column without its stray values."""

    median: float
    limit: float
    """How far from the median a value may lie."""
    deviation: float
    mean_distance: float

    @classmethod
    def of(cls, values: Float[np.ndarray, "sample"], rows: int, usual: float | None = None) -> "Ordinary | None":
        """None if the sample does not vary. `usual` is a distance that is nothing special; by default, its own."""
        values = values[np.isfinite(values)]
        distances = np.abs(values - np.median(values)) if len(values) else values
        if not distances.any():
            return None
        usual = usual or usual_distance(distances)
        is_near = distances <= _FAR * usual
        deviation = values[is_near].std()
        limit = max(_FAR * usual, min(rows**0.5, _ALWAYS_HARMFUL) * deviation)
        return cls(float(np.median(values)), limit, deviation, distances[is_near].mean())

    def is_stray(self, values: Float[np.ndarray, "*n"]) -> Bool[np.ndarray, "*n"]:
        return np.isfinite(values) & (np.abs(values - self.median) > self.limit)


def usual_distance(distances: Float[np.ndarray, "sample"]) -> float:
    """Zeros do not count, so that a rare flag is not taken for a stray value."""
    return float(np.quantile(distances[distances > 0], 0.9, method="lower")) if distances.any() else 0.0


def medians(values: Float[np.ndarray, "columns sample"]) -> Float[np.ndarray, "columns"]:
    """Of the finite values; NaN where there are none. Sorting is several times faster than `np.nanmedian`."""
    is_finite = np.isfinite(values)
    ordered, counts = np.sort(np.where(is_finite, values, np.nan)), is_finite.sum(1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack([(counts - 1) // 2, counts // 2]), 1).mean(1)


def may_have_strays(
    distances: Float[np.ndarray, "columns sample"], furthest: Float[np.ndarray, "columns"], usual: float | None
) -> Bool[np.ndarray, "columns"]:
    """A quick test that most columns fail. Distances are from the median, and the furthest are those of all rows."""
    if usual:
        return furthest > _FAR * usual
    differs = np.isfinite(distances) & (distances > 0)
    return (differs & (distances >= furthest[:, None] / _FAR)).sum(1) <= 0.1 * differs.sum(1) + 1


@dataclass(frozen=True)
class Survey:
    part: Part
    """The first rows of the training sample."""
    share: float
    """Of the rows in the cells."""
    stray_features: dict[Name, Ordinary] = field(default_factory=dict)
    """The columns that hold a stray value, in any row."""
    stray_importances: dict[Name, Ordinary] = field(default_factory=dict)

    @property
    def sample(self) -> Rows:
        return self.part.rows
