"""The raw table in bins, and what the Gram matrix of those bins says of each pair of columns.

Leaks, copies and proxies go by the share of one column's variation that another's bins explain: Goodman and Kruskal's τ
for levels, and the R² of the ranks for a number. What as many bins would explain by chance is taken off. A suspected
copy is then checked value by value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Integer

from fidjax import runtime
from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.limits import LIMITS
from fidjax.encoding.profiles import Profiles
from fidjax.engine.bins import bin_totals
from fidjax.inference.disclosure import FEWEST_PEOPLE

_STEP_ROWS = 1000
_MANY_BINS = 768
_RANKED_FROM = 8
"""With fewer values, a number is explained as levels are."""


@dataclass(frozen=True, eq=False)
class BinnedTable:
    profiles: Profiles
    columns: list[Column]
    """The first is the row's number."""
    people: Integer[np.ndarray, "rows"] | None = None
    """Whose each row is, if that is known."""

    def __len__(self) -> int:
        return len(self.profiles)

    @cached_property
    def place(self) -> dict[Column, int]:
        return {column: at for at, column in enumerate(self.columns)}

    @cached_property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role is ColumnRole.TARGET), None)

    @cached_property
    def attributes(self) -> list[Column]:
        return [column for column in self.columns if column.role is ColumnRole.ATTRIBUTE]

    @cached_property
    def rows_of_a_person(self) -> float:
        """On average. Evidence that is counted in rows is divided by it."""
        return 1.0 if self.people is None else len(self) / len(pd.unique(self.people))

    def may_quote(self, rows: Mask) -> bool:
        """Whether enough people share whatever these rows have."""
        return bool((rows.sum() if self.people is None else len(pd.unique(self.people[rows]))) >= FEWEST_PEOPLE)

    @cached_property
    def starts(self) -> Int[np.ndarray, "columns+1"]:
        """Of each column's bins, among all."""
        return np.cumsum([0, *(column.bin_of[-1] + 1 for column in self.columns)])

    def bins(self, column: Column) -> slice:
        return slice(*self.starts[self.place[column] :][:2])

    def by_column(self, amounts: Float[np.ndarray, "*some bins"]) -> Float[np.ndarray, "*some columns"]:
        return np.add.reduceat(amounts, self.starts[:-1], -1)

    @cached_property
    def sizes(self) -> Float[np.ndarray, "bins"]:
        counts = (np.bincount(one.bin_of, np.append(one.counts, len(self) - one.known)) for one in self.columns)
        return np.concatenate(list(counts))

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As the kernel takes them, padded to shapes that other tables share."""
        codes = np.zeros(
            (runtime.bucket(len(self.columns), 16), _STEP_ROWS * runtime.power_of_two(self._steps, 8)), np.uint8
        )
        for row, column in zip(codes, self.columns, strict=False):
            row[: len(self)] = column.codes
        owner = np.repeat(np.arange(len(self.columns), dtype=np.int32), np.diff(self.starts))
        code, room = (np.arange(len(owner)) - self.starts[owner]).astype(np.uint8), runtime.bucket(len(owner), 256)
        return codes, runtime.padded(owner, room), runtime.padded(code, room)

    @property
    def _steps(self) -> int:
        return -(-len(self) // _STEP_ROWS)

    @cached_property
    def _resident(self) -> runtime.Resident:
        return runtime.Resident(self._codes)

    def _totals(self, count: int, mark: Callable[[int], Mask]) -> Float[np.ndarray, "marks bins"]:
        room, width = self._codes[0].shape[1], self.starts[-1]
        if not count:
            return np.zeros((0, width))

        def take(ids: Int[np.ndarray, "block"]) -> tuple[np.ndarray]:
            marks = np.zeros((len(ids), room), bool)
            for row, at in zip(marks, range(ids[0], ids[-1] + 1), strict=False):
                row[: len(self)] = mark(at)
            return (marks,)

        block = runtime.block_size(2 * room + 16 * width, count, 128 if width > _MANY_BINS else 32, steady=True)
        shared = self._resident, np.int32(self._steps)
        totals = runtime.map_blocks(bin_totals, count, take, shared, block=block, x64=False, step_rows=_STEP_ROWS)
        return totals[:, :width].astype(float)

    def totals(self, marks: Sequence[Mask]) -> Float[np.ndarray, "marks bins"]:
        """The marked rows in each bin."""
        return self._totals(len(marks), marks.__getitem__)

    @cached_property
    def paired(self) -> dict[Column, slice]:
        """The columns that are crossed with all others, and their rows of the Gram matrix. A wide table has room for
        some: the target, the attributes, time, and then those that have the fewest bins."""

        def turn(column: Column) -> tuple[bool, bool, int]:
            return column.role not in (ColumnRole.TARGET, ColumnRole.ATTRIBUTE), not column.is_time, column.bin_of[-1]

        room, paired, used = max(LIMITS.products // (len(self) * self.starts[-1]), 256), {}, 0
        for column in sorted(self.columns, key=turn):
            if used < room or column.role is ColumnRole.TARGET:
                paired[column] = slice(used, used := used + column.bin_of[-1] + 1)
        return paired

    @cached_property
    def gram(self) -> Float[np.ndarray, "paired_bins bins"]:
        codes, owner, code = self._codes
        bins = np.concatenate([np.arange(self.starts[-1])[self.bins(column)] for column in self.paired])
        return self._totals(len(bins), lambda at: codes[owner[bins[at]], : len(self)] == code[bins[at]])

    def crossed(self, paired: Column, other: Column) -> Float[np.ndarray, "paired_bins other_bins"]:
        return self.gram[self.paired[paired], self.bins(other)]

    def share_explained(self, totals: Float[np.ndarray, "*some bins"], squares: float | np.ndarray) -> np.ndarray:
        """The R² of some centred values on each column's bins, from their totals by bin and their sum of squares. What
        as many bins would explain by chance is taken off."""
        between = self.by_column(totals**2 / np.maximum(self.sizes, 1))
        left = np.maximum(len(self) - self.by_column(1.0 * (self.sizes > 0)), 1) / max(len(self) - 1, 1)
        return np.maximum(1 - (1 - between / np.maximum(squares, 1e-300)) / left, 0)

    def is_ranked(self, column: Column) -> bool:
        return column.is_ordered and len(column.values) >= _RANKED_FROM

    def _explained(self, column: Column) -> Float[np.ndarray, "columns"]:
        rows, counts = self.gram[self.paired[column]], self.sizes[self.bins(column)]
        if self.is_ranked(column):
            ranks = column.bin_means(column.ranks)
            return self.share_explained(ranks @ rows, counts @ ranks**2)
        residuals = rows - np.outer(counts, self.sizes) / len(self)
        return self.share_explained(np.linalg.norm(residuals, axis=0), counts @ (1 - counts / len(self)))

    @cached_property
    def explained(self) -> dict[Column, Float[np.ndarray, "columns"]]:
        """For each paired column, the share of its variation that each other one explains. For levels that is Goodman
        and Kruskal's τ, and for a number the R² of its ranks."""
        places = np.arange(len(self.columns))
        return {column: self._explained(column) * (places != self.place[column]) for column in self.paired}

    def besides(self, *columns: Column | None) -> Bool[np.ndarray, "columns"]:
        return self.where(lambda column: column not in columns)

    def where(self, holds: Callable[[Column], bool]) -> Bool[np.ndarray, "columns"]:
        return np.array(list(map(holds, self.columns)), bool)
