"""What the second of an audit's two passes does with each part, once it is explained and encoded."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.checks.protocol import Check
from fidjax.encoding.table import Encoded, Part
from fidjax.encoding.tally import CellSums, Tally
from fidjax.pipeline.census import Side
from fidjax.pipeline.facts import Facts, FactsTaker
from fidjax.tables.rows import Gathered, Split, uniforms


class RowCounts(NamedTuple):
    training: int
    """Like `held_out`, those that have weight."""
    held_out: int
    without_target: int


@dataclass(frozen=True)
class BoundedTally(Generic[CellSums]):
    tally: Tally[CellSums] | None
    """None once there are too many cells."""
    most: int

    def __add__(self, other: "BoundedTally[CellSums]") -> "BoundedTally[CellSums]":
        tally = self.tally + other.tally if self.tally and other.tally else None
        return BoundedTally(tally if tally and len(tally.profiles) <= self.most else None, self.most)


class Totals(NamedTuple):
    """What one pass sums. The totals of several parts add."""

    cells: BoundedTally
    others: object
    """The check's sums that do not go by cell."""
    counts: RowCounts
    facts: Facts
    sample: Gathered
    """Without the features, which the first pass took."""
    held_out_sample: Gathered


class Kept(NamedTuple):
    held_out: Part
    outcomes: Encoded | None
    """Of all the part's rows."""


@dataclass(frozen=True)
class Summer:
    """Sums the training rows by cell, and sets the held-out rows aside. It travels to workers, so it holds no rows."""

    check: Check
    facts: FactsTaker
    split: Split
    most_cells: int
    sample_share: float
    held_out_share: float
    few_groups: Side | None
    """The held-out groups, if each can have a bucket to itself."""
    keeps_outcomes: bool

    def cells(self, part: Part, weights: Float[np.ndarray, "rows"]) -> Tally:
        return Tally.of(part, weights, self.check.sum_cells(part, weights))

    def _is_crowded(self, part: Part, weights: Float[np.ndarray, "rows"]) -> bool:
        """One part's sums can be too large already, and are then not even begun."""
        most = self.most_cells
        return len(part.profiles) > most and int(np.count_nonzero(np.bincount(part.table.cell, weights))) > most

    def kept(self, part: Part) -> Kept:
        held_out = part.where(part.rows.held & (part.table.weight > 0))
        if self.few_groups:
            held_out = held_out.with_groups(self.few_groups.numbered(held_out.rows.groups))
        return Kept(held_out, part.without_columns() if self.keeps_outcomes else None)

    def __call__(self, part: Part) -> tuple[Totals, Kept]:
        rows, weights, kept = part.rows, part.training_weights, self.kept(part)
        held_out, without_target = kept.held_out.rows, int(rows.target.isna().sum()) if rows.has_target else 0
        totals = Totals(
            cells=BoundedTally(None if self._is_crowded(part, weights) else self.cells(part, weights), self.most_cells),
            others=self.check.sum_all(part, weights),
            counts=RowCounts(int(np.count_nonzero(weights)), len(held_out), without_target),
            facts=self.facts(part),
            sample=Gathered.of(self.split.drawn(replace(rows, features=rows.features[[]]), self.sample_share)),
            held_out_sample=Gathered.of(held_out.where(uniforms(held_out.positions, 0, 6) < self.held_out_share)),
        )
        return totals, kept
