"""How many rows and groups each side of the split really has."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt64

from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.numerals import figure, rough_percent
from fidjax.tables.rows import Rows

_COUNTED_GROUPS = 2**20
"""Past this many, the groups are counted by how closely their smallest hashes lie."""
_VERY_UNEVEN = 0.25
"""The effective rows over the rows."""


class _Row(NamedTuple):
    weight: float
    position: int


@dataclass(frozen=True)
class Side:
    """Of the rows that have weight."""

    rows: int
    mass: float
    squared_weights: float
    heaviest: _Row
    hashes: UInt64[np.ndarray, "groups"]
    """The smallest of the groups', in order."""

    @classmethod
    def of(cls, rows: Rows, counted: Bool[np.ndarray, "rows"]) -> "Side":
        weights, positions, groups = rows.weights[counted], rows.positions[counted], rows.groups[counted]
        heaviest = _Row(weights.max(), positions[weights.argmax()]) if len(weights) else _Row(0.0, 0)
        return cls(len(weights), weights.sum(), weights @ weights, heaviest, np.unique(groups)[:_COUNTED_GROUPS])

    def __add__(self, other: "Side") -> "Side":
        return Side(
            self.rows + other.rows,
            self.mass + other.mass,
            self.squared_weights + other.squared_weights,
            max(self.heaviest, other.heaviest, key=lambda row: row.weight),
            np.union1d(self.hashes, other.hashes)[:_COUNTED_GROUPS],
        )

    @property
    def effective_rows(self) -> float:
        return float(self.mass**2 / self.squared_weights) if self.rows else 0.0

    @property
    def groups(self) -> int:
        count = len(self.hashes)
        return count if count < _COUNTED_GROUPS else round((count - 1) * 2.0**64 / float(self.hashes[-1]))

    def numbered(self, groups: UInt64[np.ndarray, "rows 1"]) -> UInt64[np.ndarray, "rows 1"]:
        """The groups' places in place of their hashes, so that a few groups each get a bucket to themselves."""
        return np.searchsorted(self.hashes, groups).astype(np.uint64)


class Census(NamedTuple):
    training: Side
    held_out: Side

    @classmethod
    def of(cls, rows: Rows) -> "Census":
        return cls(*(Side.of(rows, (rows.held == held) & (rows.weights > 0)) for held in (False, True)))


def _note_uneven_weights(side: Side, name: str, consequence: str) -> None:
    if side.effective_rows < _VERY_UNEVEN * side.rows:
        weight, position = side.heaviest
        found = (
            f"The weights are very uneven: the {side.rows:,} {name} rows count as {side.effective_rows:,.0f}, so "
            f"{consequence}."
        )
        heaviest = (
            f"The heaviest, row {position:,}, has the weight {figure(weight)}, which is "
            f"{rough_percent(weight / side.mass)} of theirs."
        )
        remedy = "Check the weights, or cap them."
        note(f"{found} {remedy}", exact=f"{found} {heaviest} {remedy}")


def check_census(census: Census) -> None:
    if len(np.intersect1d(census.training.hashes, census.held_out.hashes, assume_unique=True)):
        raise InputError(
            "Some groups have both training and held-out rows, so the held-out rows could confirm nothing. Hold out "
            "whole groups, or give holdout as a share."
        )
    _note_uneven_weights(census.training, "training", "the search can miss a subgroup")
    _note_uneven_weights(census.held_out, "held-out", "few subgroups can be tested")
