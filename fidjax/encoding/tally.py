"""Sums for each sensitive profile, which merge across parts, devices and machines."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.table import Encoded

CellSums = TypeVar("CellSums")
"""A record of arrays whose first axis is the cells."""


class Counts(NamedTuple):
    rows: Float[np.ndarray, "cells"]
    """The rows that have weight."""
    mass: Float[np.ndarray, "cells"]


@dataclass(frozen=True)
class Tally(Generic[CellSums]):
    profiles: Profiles
    counts: Counts
    sums: CellSums

    @classmethod
    def of(cls, part: Encoded, weights: Float[np.ndarray, "rows"], sums: CellSums) -> "Tally[CellSums]":
        """A profile that has no weight gets no cell."""
        counts = Counts(
            *(np.bincount(part.table.cell, amount, len(part.profiles)) for amount in (weights > 0, weights))
        )
        present = np.flatnonzero(counts.rows)
        return cls(part.profiles.take(present), *jax.tree.map(lambda field: field[present], (counts, sums)))

    @property
    def rows(self) -> int:
        return round(self.counts.rows.sum())

    def __add__(self, other: "Tally[CellSums]") -> "Tally[CellSums]":
        both = (self.counts, self.sums), (other.counts, other.sums)
        if self.profiles.equals(other.profiles):
            return Tally(self.profiles, *jax.tree.map(np.add, *both))
        profiles, index = (self.profiles + other.profiles).distinct()

        def add(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            total = np.zeros((len(profiles), *first.shape[1:]))
            total[index[: len(first)]] = first
            total[index[len(first) :]] += second
            return total

        return Tally(profiles, *jax.tree.map(add, *both))
