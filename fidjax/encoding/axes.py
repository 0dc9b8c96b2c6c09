"""A feature's values as places on an axis, for its curve and its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.engine.curves import MAX_KNOTS, MAX_LEVELS, Knots
from fidjax.tables.frames import factorise, level_counts, numbers

ROWS_PER_KNOT = 25


def split_position(positions: Float[np.ndarray, "*n"]) -> tuple[Int[np.ndarray, "*n"], Float[np.ndarray, "*n"]]:
    knots = positions.astype(int)
    return knots, positions - knots


def height_at(positions: Float[np.ndarray, "*n"], heights: Float[np.ndarray, "places"]) -> Float[np.ndarray, "*n"]:
    """Of the straight lines between the heights."""
    knots, toward = split_position(positions)
    return heights.take(knots) + toward * np.diff(heights, append=0).take(knots)


@dataclass(frozen=True)
class Axis:
    """A feature's knots, or its levels. Two more places hold missing values and levels never seen."""

    knots: Float[np.ndarray, "knots"] | None
    levels: tuple[str, ...] = ()
    """The commonest first."""

    @classmethod
    def of(cls, column: pd.Series, is_number: bool, most: int | None = None) -> "Axis":
        """`most` limits the knots or the levels."""
        if not is_number:
            return cls(None, tuple(level_counts(*factorise(column)).index[: most or MAX_LEVELS]))
        values = numbers(column, str(column.name))
        values = values[np.isfinite(values)]
        knots, most = np.unique(values), most or int(np.clip(len(values) // ROWS_PER_KNOT, 8, MAX_KNOTS))
        if len(knots) > most:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, most), method="nearest"))
        return cls(knots if len(knots) else np.zeros(1))

    @property
    def is_number(self) -> bool:
        return self.knots is not None

    @property
    def size(self) -> int:
        return len(self.levels if self.knots is None else self.knots) + 2

    def position(self, column: pd.Series) -> Float[np.ndarray, "rows"]:
        """Each value's knot, plus the part of the way to the next."""
        if self.knots is None:
            codes, levels = factorise(column)
            known = pd.Index(self.levels, dtype=object).get_indexer(levels)
            return np.append(np.where(known < 0, self.size - 1.0, known), self.size - 2)[codes]
        values = numbers(column, str(column.name))
        positions = np.interp(values, self.knots, np.arange(len(self.knots)))
        positions[np.isnan(values)] = self.size - 2
        return positions

    def place(self, column: pd.Series) -> tuple[Int[np.ndarray, "rows"], Float[np.ndarray, "rows"]]:
        """Each value's knot, and how far it lies toward the next."""
        return split_position(self.position(column))

    def pools(self, column: pd.Series) -> Bool[np.ndarray, "rows"]:
        """Which rows have a level that is too rare, or too new, for a place of its own."""
        return self.position(column) == self.size - 1 if self.knots is None else np.zeros(len(column), bool)

    def interpolate(self, column: pd.Series, heights: Float[np.ndarray, "places"]) -> Float[np.ndarray, "rows"]:
        """The curve through these heights, at each value."""
        return height_at(self.position(column), heights)


def knots_of(axes: Sequence[Axis | None]) -> Knots:
    """For the kernels. None stands for a feature whose values are not known."""
    known = [axis or Axis(np.zeros(1)) for axis in axes]
    knots = np.full((len(known), MAX_KNOTS), np.inf)
    for row, axis in zip(knots, known, strict=True):
        if axis.knots is not None:
            row[: len(axis.knots)] = axis.knots
    counts = np.array([axis.size - 2 for axis in known], np.int32)
    return Knots(knots, counts, np.array([not axis.is_number for axis in known], bool))
