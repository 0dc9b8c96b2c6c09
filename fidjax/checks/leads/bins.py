"""A column cut into fine bins. Most questions about a column depend only on a row's bin."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt8

from fidjax.encoding.columns import is_placeholder
from fidjax.encoding.subgroups import shortest_decimal
from fidjax.numerals import figure
from fidjax.tables.dates import day_text

PLACES = 256
OTHER, BLANK, NOWHERE = 253, 254, 255
"""The places of a level that has no bin, of a missing value, and of a row that does not count."""
ByPlace = Float[np.ndarray, "places"]

_SINGLES, _LEAST_ROWS, _LEAST_SHARE = 90, 5, 0.002
_TAIL = np.array([0.001, 0.003, 0.008])
_QUANTILES = np.concatenate([_TAIL, np.arange(1, 56) / 56, 1 - _TAIL[::-1]])
_BARS = 8


@dataclass(frozen=True, eq=False)
class Distinct:
    """A column as its distinct values: numbers in order, or the names of levels."""

    values: np.ndarray
    index: Int[np.ndarray, "rows"]
    """-1 for a missing value."""

    @classmethod
    def of_numbers(cls, values: Float[np.ndarray, "rows"]) -> "Distinct":
        index, distinct = pd.factorize(values, sort=True)
        return cls(distinct, index)

    @cached_property
    def counts(self) -> Int[np.ndarray, "distinct"]:
        return np.bincount(self.index + 1, minlength=len(self.values) + 1)[1:]

    @property
    def is_blank(self) -> Bool[np.ndarray, "rows"]:
        are_placeholders = [is_placeholder(one) for one in self.values] if self.values.dtype == object else False
        return self.where(np.broadcast_to(are_placeholders, len(self.values))) | (self.index < 0)

    def where(self, chosen: Bool[np.ndarray, "distinct"]) -> Bool[np.ndarray, "rows"]:
        return self.by_row(chosen, False) > 0

    def by_row(self, places: np.ndarray, of_blanks: int) -> UInt8[np.ndarray, "rows"]:
        return np.append(places, of_blanks).astype(np.uint8)[self.index]


class Bars(NamedTuple):
    """The few bars or points of a picture."""

    of_place: Int[np.ndarray, "places"]
    """-1 for a place that is not drawn."""
    labels: list[str]
    values: Float[np.ndarray, "bars"] | None = None
    """Where each stands on a numeric axis."""


@dataclass(frozen=True, eq=False)
class ColumnBins:
    counts: ByPlace
    """Of the training rows."""
    levels: tuple[str, ...] | None
    """The commonest first. None for a number."""
    edges: Float[np.ndarray, "bins-1"]
    """A bin ends at its edge, which it includes."""
    values: Float[np.ndarray, "bins"]
    """Each bin's mean."""
    is_single: Bool[np.ndarray, "bins"]
    """Whether the bin holds just one value, which many rows have."""
    is_date: bool = False

    @classmethod
    def of_levels(cls, column: Distinct, kept: Collection[object] = ()) -> "ColumnBins":
        """`kept` get a bin, however rare they are."""
        counts, order = column.counts, np.argsort(-column.counts, kind="stable")
        named = [str(column.values[at]) for at in order[: 2 * OTHER] if counts[at] >= _LEAST_ROWS]
        named = [level for level in named if not is_placeholder(level)][: OTHER - len(kept)]
        levels = tuple(dict.fromkeys([*named, *map(str, kept)]))
        return cls(np.zeros(0), levels, np.zeros(0), np.zeros(0), np.ones(len(levels), bool))._counted(column)

    @classmethod
    def of_numbers(cls, column: Distinct, is_date: bool = False, kept: Collection[float] = ()) -> "ColumnBins":
        values, counts = column.values, column.counts
        commonest = np.argsort(-counts, kind="stable")[: _SINGLES - len(kept)]
        commonest = commonest[counts[commonest] >= max(_LEAST_ROWS, _LEAST_SHARE * counts.sum())]
        singles = np.union1d(values[commonest], list(kept))
        reached = (counts * ~np.isin(values, singles)).cumsum()
        cuts = np.unique(np.searchsorted(reached, _QUANTILES * reached[-1])) if len(values) else np.zeros(0, int)
        # A round edge reads better, and is nobody's value.
        spans = [
            values[at] if is_date else shortest_decimal(*values[[at, at + 1, at]])
            for at in cuts[cuts < len(values) - 1]
        ]
        edges = np.unique(np.concatenate([spans, singles, np.nextafter(singles, -np.inf)]))
        places, bins = np.searchsorted(edges, values), len(edges) + 1
        rows, means = np.bincount(places, counts, bins), np.append(edges, edges[-1:].sum() + 1)
        means += np.bincount(places, counts * (values - means[places]), bins) / np.maximum(rows, 1)
        return cls(np.zeros(0), None, edges, means, np.append(np.isin(edges, singles), False), is_date)._counted(column)

    def _counted(self, column: Distinct) -> "ColumnBins":
        counts = np.bincount(self._places(column), column.counts, PLACES).astype(float)
        counts[BLANK] += np.count_nonzero(column.index < 0)
        return replace(self, counts=counts)

    def __len__(self) -> int:
        return len(self.is_single)

    @property
    def is_number(self) -> bool:
        return self.levels is None

    @cached_property
    def distinct(self) -> int:
        """The bins that have rows."""
        return int(np.count_nonzero(self.counts[:BLANK]))

    def _places(self, column: Distinct) -> Int[np.ndarray, "distinct"]:
        if self.levels is None:
            return np.searchsorted(self.edges, column.values)
        places = {level: at for at, level in enumerate(self.levels)}
        return np.array([places.get(one, BLANK if is_placeholder(one) else OTHER) for one in column.values], int)

    def codes(self, column: Distinct) -> UInt8[np.ndarray, "rows"]:
        return column.by_row(self._places(column), BLANK)

    def place_of(self, value: float | str) -> int:
        return self.levels.index(str(value)) if self.levels is not None else int(np.searchsorted(self.edges, value))

    def value_at(self, place: int) -> float | str:
        """Of a single value's bin."""
        return self.levels[place] if self.levels is not None else float(self.edges[place])

    def text(self, value: float | str, digits: int = 6) -> str:
        return (
            repr(value) if isinstance(value, str) else day_text(value) if self.is_date else figure(value, digits=digits)
        )

    def by_place(self, of_bins: np.ndarray, of_others: float = 0.0) -> ByPlace:
        """A table for all places, with 0 for the blanks."""
        table = np.zeros(PLACES)
        table[: len(self)], table[OTHER] = of_bins, of_others
        return table

    @cached_property
    def ranks(self) -> Float[np.ndarray, "bins"]:
        """From 0 to 1."""
        counts = self.counts[: len(self)]
        return (counts.cumsum() - counts / 2) / max(counts.sum(), 1)

    def _span_label(self, places: Int[np.ndarray, "some"], is_first: bool, is_last: bool) -> str:
        """A label that leaves out the extremes, which may be one person's."""
        first, last = places[[0, -1]]
        if first == last and self.is_single[first]:
            return self.text(self.edges[first])
        after = "" if is_first else f"{'≥' if self.is_single[first] else '>'} {self.text(self.edges[first - 1])}"
        before = "" if is_last or last == len(self.edges) else self.text(self.edges[last])
        if before and not self.is_single[last] and self.is_single[last + 1]:
            return f"{after} and < {before}".removeprefix(" and ")
        after = after[2:] if after and before and not self.is_single[first - 1] else after
        return f"{after} to {before}" if after and before else after or (f"≤ {before}" if before else "any")

    def spans(self, mass: ByPlace, count: int, singled_out: int | None = None) -> Int[np.ndarray, "bins"]:
        """Each bin's span, among about so many of equal mass. A heavy bin has one to itself."""
        shares = mass[: len(self)] / max(mass[: len(self)].sum(), 1e-300)
        is_alone = (shares > 1 / count) | (np.arange(len(self)) == singled_out) | (np.count_nonzero(shares) <= count)
        is_new = (np.diff(np.floor(count * (shares.cumsum() - shares / 2))) > 0) | is_alone[1:] | is_alone[:-1]
        return np.append(0, is_new.cumsum())

    def bars(self, mass: ByPlace, singled_out: int | None = None) -> Bars:
        """For a picture of rows that have this `mass` in each place."""
        of_place = np.full(PLACES, -1)
        if self.levels is not None:
            commonest = np.argsort(-mass[: len(self)], kind="stable")[:_BARS]
            of_place[: OTHER + 1] = len(commonest)
            of_place[commonest], labels = np.arange(len(commonest)), [self.levels[at] for at in commonest]
            labels, values = [*labels, "(other)"], None
        else:
            used = np.flatnonzero(mass[: len(self)])
            of_place[used] = bar = np.unique(self.spans(mass, _BARS, singled_out)[used], return_inverse=True)[1]
            count = bar.max(initial=-1) + 1
            labels = [self._span_label(used[bar == at], at == 0, at == count - 1) for at in range(count)]
            values = (
                None
                if self.is_date
                else np.bincount(bar, (mass[used] * self.values[used])) / np.bincount(bar, mass[used])
            )
        of_place[BLANK] = len(labels)
        return Bars(of_place, [*labels, "(missing)"], values)
