"""One column of the raw table: its distinct values, and the bins that they are counted in."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt8

from fidjax.checks.flaws.limits import LIMITS
from fidjax.encoding.bins import edge_between
from fidjax.encoding.columns import ROW
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, number
from fidjax.tables.dates import day_text

Mask = Bool[np.ndarray, "rows"]
_MOST_BINS = 254
_MOST_VALUES = 100
"""A number with more is cut into spans: `_SPANS` of them, or `_TIME_SPANS` for time, since a fault may be brief."""
_SPANS, _TIME_SPANS = 24, 64
_YEARS = 1900, 2100


class ColumnRole(Enum):
    FEATURE = auto()
    ATTRIBUTE = auto()
    TARGET = auto()
    SCORE = auto()
    """A deployed model's predictions."""
    OTHER = auto()
    """No model gets it."""


def _spans(counts: Int[np.ndarray, "distinct"], size: float) -> Int[np.ndarray, "distinct"]:
    """Neighbours share a bin of about `size` rows. A value that has so many has a bin to itself."""
    is_frequent, reached = counts >= size, (counts.cumsum() - counts) // size
    return np.append(0, np.cumsum((np.diff(reached) > 0) | is_frequent[1:] | is_frequent[:-1]))[: len(counts)]


def _commonest(counts: Int[np.ndarray, "distinct"], least: float) -> Int[np.ndarray, "distinct"]:
    """The rare levels share the last bin."""
    is_kept = (counts >= least) & (np.argsort(np.argsort(-counts, kind="stable")) < _MOST_BINS - 1)
    return np.where(is_kept, is_kept.cumsum() - 1, is_kept.sum())


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    role: ColumnRole
    values: Float[np.ndarray, "distinct"]
    """In order. Those of a category are the places of its levels."""
    levels: tuple[str, ...] | None
    is_date: bool
    index: Int[np.ndarray, "rows"]
    """Each row's place among the values. A blank comes after them."""

    @classmethod
    def of(cls, profiles: Profiles, name: str, role: ColumnRole) -> "Column":
        index, levels = profiles.columns[name], profiles.levels.get(name)
        index, values = pd.factorize(index, sort=True) if levels is None else (index, np.arange(float(len(levels))))
        return cls(name, role, values, levels, name in profiles.dates, np.where(index < 0, len(values), index))

    def totals(self, amounts: np.ndarray | None = None) -> Float[np.ndarray, "distinct"]:
        """Of the rows that have each value."""
        return np.bincount(self.index, amounts, len(self.values) + 1)[:-1]

    def by_row(self, of_values: np.ndarray, of_blanks: float = np.nan) -> np.ndarray:
        return np.append(of_values, of_blanks)[self.index]

    @cached_property
    def counts(self) -> Int[np.ndarray, "distinct"]:
        return self.totals()

    @cached_property
    def known(self) -> int:
        """The rows that are not blank."""
        return int(self.counts.sum())

    @property
    def is_blank(self) -> Mask:
        return self.index == len(self.values)

    @property
    def is_ordered(self) -> bool:
        return self.levels is None

    @property
    def is_amount(self) -> bool:
        return self.is_ordered and not self.is_time

    @cached_property
    def is_whole(self) -> bool:
        return self.is_ordered and bool((self.values % 1 == 0).all())

    @property
    def is_unique(self) -> bool:
        """As an identifier is. So is a fine measurement, but that is no whole number."""
        return (self.is_whole or not self.is_ordered) and len(self.values) == self.known > 1 and not self.is_date

    @cached_property
    def is_time(self) -> bool:
        """A date, a year, the row's number, or a counter that runs with it."""
        if self.is_date or not self.is_whole or len(self.values) < 2:
            return self.is_date
        is_year = _YEARS[0] <= self.values[0] and self.values[-1] <= _YEARS[1]
        return self.name == ROW or bool(is_year) or (self.is_unique and float(np.mean(np.diff(self.index) > 0)) > 0.9)

    @property
    def may_be_codes(self) -> bool:
        """Then its values need not be taken in order."""
        return not self.is_ordered or (self.is_whole and len(self.values) <= LIMITS.most_codes and not self.is_time)

    @property
    def is_batch(self) -> bool:
        """Whether it could say when or where a row was recorded."""
        return self.is_time or not self.is_ordered or len(self.values) == 2

    @cached_property
    def bin_of(self) -> Int[np.ndarray, "distinct+1"]:
        """The last bin holds the blanks."""
        least = max(LIMITS.bin_rows, len(self.index) / 1000)
        if not self.is_ordered:
            bins = _commonest(self.counts, least)
        elif len(self.values) <= _SPANS:
            bins = np.arange(len(self.values))
        else:
            spans = _TIME_SPANS if self.is_time else _SPANS
            bins = _spans(self.counts, max(least, (len(self.values) > _MOST_VALUES) * self.known / spans))
        return np.append(bins, bins.max(initial=-1) + 1)

    @property
    def codes(self) -> UInt8[np.ndarray, "rows"]:
        return self.bin_of.astype(np.uint8)[self.index]

    def bin_means(self, of_values: Float[np.ndarray, "distinct"]) -> Float[np.ndarray, "bins"]:
        """0 for the blanks."""
        totals, rows = (
            np.bincount(self.bin_of[:-1], amounts, self.bin_of[-1] + 1)
            for amounts in (of_values * self.counts, self.counts)
        )
        return totals / np.maximum(rows, 1)

    @cached_property
    def ranks(self) -> Float[np.ndarray, "distinct"]:
        """From −½ to ½."""
        return (self.counts.cumsum() - self.counts / 2) / max(self.known, 1) - 0.5

    def quantiles(self, shares: float | np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """Each is one of the values. `counts` stand in for the column's own."""
        reached = (self.counts if counts is None else counts).cumsum()
        return self.values[np.searchsorted(reached, np.maximum(shares * reached[-1], 1e-9))]

    def text(self, at: int) -> str:
        """Of one of the values, as a user would type it."""
        return self.levels[at] if self.levels else (day_text if self.is_date else number)(self.values[at])

    def among(self, places: Int[np.ndarray, "some"] | list[int]) -> Levels | Interval:
        """The condition that the value is one of these."""
        if self.is_date:
            return Interval(self.name, self.values[min(places)] - 1, self.values[max(places)], is_date=True)
        return Levels(self.name, tuple(self.levels[at] if self.levels else float(self.values[at]) for at in places))

    def between(self, start: int, stop: int) -> Levels | Interval:
        """The condition that the value's place is from `start` up to before `stop`."""
        if stop - start == 1:
            return self.among([start])

        def edge(at: int) -> float | None:
            is_inner = 0 < at < len(self.values)
            return edge_between(self.values[at - 1], self.values[at], self.is_date) if is_inner else None

        return Interval(self.name, edge(start), edge(stop), self.is_date)
