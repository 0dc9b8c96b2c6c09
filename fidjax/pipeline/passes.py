"""The two sides of the split, as checks and follow-ups may read them. All confirmation goes through `HeldOut`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fidjax import runtime
from fidjax.checks.cells import SumByCell, Sums, Tally, tally_rows
from fidjax.encoding.profiles import Kinds
from fidjax.tables.parts import Only, Parts, View, added, fold
from fidjax.tables.rows import Rows

T = TypeVar("T")


def most_cells(cell_bytes: int) -> int:
    return max(runtime.current().budget // cell_bytes, 1000)


def held_out_rows(rows: Rows) -> Rows:
    return rows.where(rows.held & (rows.weights > 0))


@dataclass(frozen=True)
class TrainingSide:
    """Answers to the checks' `TrainingRows`."""

    parts: Parts

    def head(self, function: Callable[[Rows], np.ndarray], count: int) -> np.ndarray:
        def of_part(rows: Rows) -> np.ndarray:
            has_weight = rows.weights > 0
            return function(rows.where(has_weight & (has_weight.cumsum() <= count)))

        first = self.parts.first(of_part)
        is_enough = len(first) == min(count, self.parts.count)
        return first if is_enough else self.parts.reduce(of_part, lambda *two: np.concatenate(two)[:count])

    def total(self, function: Callable[[Rows], T], label: str | None = None) -> T:
        return self.parts.reduce(lambda rows: function(rows.where(~rows.held)), added, label)


@dataclass(frozen=True)
class _Weighted(Parts):
    """The rows that have weight. Unlike a view, it lets a pass read only some features."""

    inner: Parts

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        return self.inner.map(lambda rows: function(rows.where(rows.weights > 0)), only)


@dataclass(frozen=True)
class HeldOut:
    """Answers to the checks' `HeldOutRows`. Every estimate starts from the rows, which know whose they are."""

    parts: Parts
    """As `held_out_rows` leaves them."""
    kinds: Kinds

    @classmethod
    def of_all_rows(cls, parts: Parts, kinds: Kinds) -> "HeldOut":
        """For a group that no search chose, and a model that saw none of the rows."""
        return cls(_Weighted(parts.roles, parts.split, parts), kinds)

    @property
    def is_grouped(self) -> bool:
        return self.parts.roles.groups is not None

    def viewed(self, view: View) -> "HeldOut":
        return replace(self, parts=self.parts.viewed(view))

    def total(self, function: Callable[[Rows], T], label: str | None = None, only: Only = None) -> T:
        return self.parts.reduce(function, added, label, only)

    def cells(self, sum_by_cell: SumByCell[Sums], cell_bytes: int) -> Iterator[Tally[Sums]]:
        """Parts are merged as far as memory allows, so that a subgroup is applied to few cells, and seldom."""
        kinds, most, waiting = self.kinds, most_cells(cell_bytes), list[Tally[Sums]]()
        for tally in self.parts.results(lambda rows: tally_rows(rows, kinds, sum_by_cell), "Measuring subgroups"):
            if waiting and sum(len(one.profiles) for one in (*waiting, tally)) > most:
                waiting = [fold(waiting, Tally.__add__)]
                if 2 * len(waiting[0].profiles) > most:
                    yield waiting.pop()
            waiting.append(tally)
        yield fold(waiting, Tally.__add__)
