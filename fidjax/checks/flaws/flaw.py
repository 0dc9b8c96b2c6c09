"""A flaw: what marks a row, where such rows lie, and the words for it once they are counted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Multiples, Rule, Union
from fidjax.numerals import counted, rough_percent

EVERYWHERE = Rule(())
Mark = Interval | Levels | Multiples | Union
WEIGHTS = {
    ColumnRole.TARGET: 1.4,
    ColumnRole.ATTRIBUTE: 1.2,
    ColumnRole.FEATURE: 1.0,
    ColumnRole.SCORE: 1.0,
    ColumnRole.OTHER: 0.4,
}
"""Of a flaw, by the role of its columns."""
_NAMED = 4


class FlawCounts(NamedTuple):
    """In a flaw's place, and elsewhere. Those of several parts add."""

    rows: int
    marked: int
    other_rows: int
    other_marked: int

    @property
    def share(self) -> float:
        return self.marked / self.rows

    def told(self, where: Rule, beside: tuple[Rule, ...]) -> str:
        """The words that complete 'x is 0 in ...'."""
        if self.marked == self.rows:
            some = f"all {self.rows:,} rows"
        elif where.conditions:
            some = f"{rough_percent(self.share)} of the {self.rows:,} rows"
        else:
            some = counted(self.marked, "row") + (f" ({rough_percent(self.share)})" if self.share >= 0.001 else "")
        if not where.conditions:
            return some
        aside = f", apart from {Union(beside)}" if beside else ""
        elsewhere = rough_percent(self.other_marked / max(self.other_rows, 1))
        return f"{some} with {where}, against {elsewhere} elsewhere{aside}"


class Sighting(NamedTuple):
    """What tells a flaw's rows in any table. It is saved, and travels to workers."""

    mark: Mark | None
    """None for a fact about whole columns, which every row shows."""
    where: Rule
    beside: tuple[Rule, ...]
    """Places of the same mark that were found first. They do not count as elsewhere."""

    @property
    def columns(self) -> list[str]:
        rules = *(self.mark.rules if isinstance(self.mark, Union) else ()), self.where, *self.beside
        conditions = self.mark, *(condition for rule in rules for condition in rule.conditions)
        return list(
            dict.fromkeys(one.attribute for one in conditions if isinstance(one, Interval | Levels | Multiples))
        )

    def marked(self, rows: Profiles) -> Mask:
        """In its place or not."""
        if self.mark is None:
            return np.ones(len(rows), bool)
        return self.mark.members(rows) > 0 if isinstance(self.mark, Union) else self.mark.holds(rows)

    def counts(self, rows: Profiles) -> FlawCounts:
        inside, marked = self.where.members(rows) > 0, self.marked(rows)
        outside = Union((self.where, *self.beside)).members(rows) == 0
        return FlawCounts(
            *(int(np.count_nonzero(side)) for side in (inside, inside & marked, outside, outside & marked))
        )


@dataclass(frozen=True, eq=False)
class Flaw:
    kind: str
    columns: list[Column]
    """The first is the one that the sentence is about."""
    gravity: float
    """From 0 to 1: the harm that it would do if it touched every row of a feature."""
    tell: Callable[[FlawCounts], str]
    advice: str
    picture: Callable[[], FlawDetails]
    mark: Mark | None = None
    where: Rule = EVERYWHERE
    beside: tuple[Rule, ...] = ()
    """This field and the two before it make up the flaw's `sighting`."""
    share: float | None = None
    """Of the rows that show it, where no mark can count them."""
    shown: Mask | None = None
    """Then those of the rows that it was sought in."""
    may_hit_a_group: bool = True
    """Not if it merely follows another column, or is about a group itself."""
    moved: Callable[[Rule], "Flaw"] | None = None
    """The same flaw with another `where`, for one whose mark does not depend on its place."""
    subject: str | None = None
    """What it is about, if that is not its first column."""

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.mark, self.where, self.beside)

    def harm(self, counts: FlawCounts) -> float:
        """A few rows can do much harm, so their share counts only by its fifth root."""
        share = self.share or counts.marked / (counts.rows + counts.other_rows)
        return (
            self.gravity * share**0.2 * 0.85 ** len(self.beside) * max(WEIGHTS[column.role] for column in self.columns)
        )


def names(columns: Iterable[Column]) -> str:
    listed = [column.name for column in columns]
    listed = listed if len(listed) <= _NAMED + 1 else [*listed[:_NAMED], f"{len(listed) - _NAMED:,} more"]
    return f"{', '.join(listed[:-1])} and {listed[-1]}" if len(listed) > 1 else listed[0]


def verb(columns: Sequence[Column], one: str = "is", many: str = "are") -> str:
    """With its subject."""
    return f"{names(columns)} {one if len(columns) == 1 else many}"


def overlap(one: Mask, other: Mask) -> float:
    return int(np.count_nonzero(one & other)) / max(int(np.count_nonzero(one | other)), 1)


def are_same_rows(one: Mask, other: Mask) -> bool:
    return overlap(one, other) >= LIMITS.same_rows
