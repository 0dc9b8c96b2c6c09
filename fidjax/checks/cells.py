"""Sums per sensitive profile, which merge across parts, devices and machines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int

from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.tables.rows import Rows

Sums = TypeVar("Sums")
"""A record of arrays whose first axis is the cells."""

SumByCell = Callable[[Rows, Int[np.ndarray, "rows"], int], Sums]
"""(rows, each one's cell, the number of cells) → weighted sums. Rows that must not count have the weight 0."""


class Counts(NamedTuple):
    rows: Float[np.ndarray, "cells"]
    """Those that have weight."""
    mass: Float[np.ndarray, "cells"]
    squared_weights: Float[np.ndarray, "cells"]


@dataclass(frozen=True)
class Tally(Generic[Sums]):
    profiles: Profiles
    counts: Counts
    sums: Sums

    @property
    def rows(self) -> int:
        return round(self.counts.rows.sum())

    def __add__(self, other: "Tally[Sums]") -> "Tally[Sums]":
        profiles, index = (self.profiles + other.profiles).distinct()

        def add(own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            total = np.zeros((len(profiles), *own.shape[1:]))
            total[index[: len(own)]] = own
            total[index[len(own) :]] += theirs
            return total

        return Tally(profiles, *jax.tree.map(add, (self.counts, self.sums), (other.counts, other.sums)))


def tally_rows(rows: Rows, kinds: Kinds, sum_by_cell: SumByCell[Sums]) -> Tally[Sums]:
    """One part's tally. A profile that has no weight gets no cell."""
    profiles, index = Profiles.of(rows.sensitive, kinds).distinct()
    weights, cells = rows.weights, len(profiles)
    counts = Counts(*(np.bincount(index, amount, cells) for amount in (weights > 0, weights, weights**2)))
    present = np.flatnonzero(counts.rows)
    return Tally(profiles.take(present), *jax.tree.map(lambda x: x[present], (counts, sum_by_cell(rows, index, cells))))
