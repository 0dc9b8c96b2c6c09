"""Where do the marked rows lie? A place is one condition on any column: a site, some codes, or a stretch of time.

The marks' totals by bin say which columns could tell. Only those few are then searched value by value.

A place is the interval or set of levels of any other column with the highest binomial likelihood ratio for the mark.
The logarithm of that ratio must pass 10, after a price for the choice of the column and of its limits. With a key, it
is divided by the rows of a person.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import xlogy

from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.columns import ROW
from fidjax.encoding.subgroups import Levels, Rule

ByValue = Float[np.ndarray, "distinct"]
_SCREENED, _MOST_NAMED = 6, 8
_STRAY_PRICE = 6.0
"""In log-likelihood, of an unmarked row in a place that should have none."""
_EDGE_ROWS = 10
"""Beyond an edge, enough rows are looked at for so many to be unmarked."""


class Query(NamedTuple):
    marked: Mask
    allowed: Bool[np.ndarray, "columns"]
    """The columns that may say where."""
    counted: Mask | None = None
    """The rows that could have the mark. By default, all."""
    is_pure: bool = False
    """Whether a place must have the mark in nearly all its rows."""
    least_explained: float = 0.0
    """Of the mark's deviance. A column whose bins explain far less is not searched."""


class Place(NamedTuple):
    column: Column
    chosen: Bool[np.ndarray, "distinct"]
    rate: float
    other_rate: float
    """Among the counted rows outside it, and outside any place that was found before."""
    evidence: float
    """A log-likelihood ratio, less the price of the choice."""
    explained: float
    """Of the mark's deviance."""
    is_abrupt: bool
    beside: tuple[Rule, ...] = ()
    """The places that were found before it."""

    @property
    def rows(self) -> Mask:
        return self.column.by_row(self.chosen, False)

    @property
    def rule(self) -> Rule:
        places = np.flatnonzero(self.chosen)
        is_run = self.column.is_ordered and places[-1] - places[0] + 1 == len(places)
        if is_run:
            return Rule((self.column.between(places[0], places[-1] + 1),))
        others = np.flatnonzero(~self.chosen)
        is_named = self.column.counts[others].min(initial=LIMITS.bin_rows) >= LIMITS.bin_rows
        is_shorter = len(others) < len(places) and is_named and self.column.known == len(self.column.index)
        if is_shorter and isinstance(rest := self.column.among(others), Levels):
            return Rule((replace(rest, excluded=True),))
        return Rule((self.column.among(places),))

    @property
    def odds_ratio(self) -> float:
        return self.rate * (1 - self.other_rate) / max(self.other_rate * (1 - self.rate), 1e-12)

    @property
    def is_switch(self) -> bool:
        """As 'has no car' or 'has at most two diagnoses' is: an ordinary column that says whether another applies."""
        column = self.column
        is_low_count = column.is_whole and self.chosen[0] and column.values[0] in (0, 1) and self.chosen.sum() <= 3
        is_ordinary = column.role in (ColumnRole.FEATURE, ColumnRole.OTHER) and not column.is_time
        return is_ordinary and bool(len(column.values) == 2 or is_low_count) and self.rate >= 0.98


def rules_of(place: Place | None) -> tuple[Rule, tuple[Rule, ...]]:
    """A flaw's `where` and `beside`."""
    return (place.rule, place.beside) if place else (Rule(()), ())


Accept = Callable[[int, Place, list[Place]], bool]
"""Whether a place is worth telling, given its query's number and the places that this has already."""


def log_likelihood(marked: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of a binomial at its own rate."""
    return xlogy(marked, marked) + xlogy(rows - marked, rows - marked) - xlogy(rows, rows)


def _best_run(scores: ByValue) -> slice:
    """The neighbouring values with the largest total."""
    totals = np.append(0, scores.cumsum())
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return slice(stop - int(totals[stop::-1].argmin()), stop)


def _scores(marked: ByValue, rows: ByValue, rate: float, other_rate: float) -> ByValue:
    """The log-likelihood ratio of the first rate to the second."""
    return marked * np.log(rate / other_rate) + (rows - marked) * np.log((1 - rate) / (1 - other_rate))


def _choices(
    column: Column, marked: ByValue, rows: ByValue, base: float, is_pure: bool
) -> Iterator[tuple[np.ndarray, float]]:
    """The best values under each of a few guesses at their rate, with the price of choosing them."""
    pure_rate, places, price = 1 - (1 - base) * np.exp(-_STRAY_PRICE), np.arange(len(rows)), np.log(len(rows))
    for rate in (pure_rate,) if is_pure else (pure_rate, *(base + (1 - base) * np.array([0.9, 0.5, 0.15, 0.03]))):
        for other_rate in (base,) if is_pure else (base, base / 4, base / 50):
            scores = _scores(marked, rows, rate, other_rate)
            if column.is_ordered:
                run, totals = _best_run(scores), scores.cumsum()
                yield places <= totals.argmax(), price
                yield places > totals.argmin(), price
                yield (places >= run.start) & (places < run.stop), price * min(run.stop - run.start, 2)
            if column.may_be_codes:
                # Few enough levels can all be named, and a rare one must pay its own way.
                chosen = (scores > price * (len(rows) > 4)) & (rows >= LIMITS.bin_rows)
                named = min(chosen.sum(), len(rows) - chosen.sum())
                if named <= _MOST_NAMED:
                    yield chosen, price * named * (1 + column.is_ordered)


def _is_abrupt(chosen: np.ndarray, marked: ByValue, rows: ByValue, rate: float, other_rate: float) -> bool:
    """Whether the rows just outside each end are more like the rest than like those inside."""
    start, last = np.flatnonzero(chosen)[[0, -1]]
    wanted = max(_EDGE_ROWS / (1 - other_rate), _EDGE_ROWS / max(rate - other_rate, 1e-9))
    for beyond in (np.arange(start)[::-1], np.arange(last + 1, len(rows))):
        near = beyond[: np.searchsorted(rows[beyond].cumsum(), wanted) + 1]
        if rows[near].sum() >= LIMITS.bin_rows and marked[near].sum() > (rate + other_rate) / 2 * rows[near].sum():
            return False
    return True


def best_place(table: BinnedTable, column: Column, mark: Mask, counted: Mask, is_pure: bool = False) -> Place | None:
    """On one column."""
    is_marked = mark & counted
    marked, rows, all_marked, all_rows = (
        column.totals(is_marked),
        column.totals(counted),
        is_marked.sum(),
        counted.sum(),
    )
    if len(rows) < 2 or not 0 < all_marked < all_rows:
        return None
    listed = [(rows < 0, 0.0), *_choices(column, marked, rows, all_marked / all_rows, is_pure)]
    choices, prices = map(np.array, zip(*listed, strict=True))
    inside, size, whole = choices @ marked, choices @ rows, log_likelihood(all_marked, all_rows)
    gains = log_likelihood(inside, size) + log_likelihood(all_marked - inside, all_rows - size) - whole
    is_allowed = (np.minimum(size, all_rows - size) >= LIMITS.place_rows) & (inside * all_rows > all_marked * size)
    if is_pure:
        is_allowed &= (size - inside) * all_rows <= (all_rows - all_marked) * size / 100
    evidence = np.where(is_allowed, gains / table.rows_of_a_person - prices - np.log(len(table.columns)), 0)
    if evidence[at := evidence.argmax()] < LIMITS.evidence:
        return None
    rates = inside[at] / size[at], (all_marked - inside[at]) / (all_rows - size[at])
    # No trend leads up to a code that stands between others.
    is_code = column.may_be_codes and not choices[at, [0, -1]].any() and choices[at].sum() <= 3
    is_abrupt = not column.is_ordered or is_code or _is_abrupt(choices[at], marked, rows, *rates)
    place = Place(column, choices[at], *rates, evidence[at], gains[at] / -whole, is_abrupt)
    named = np.flatnonzero(place.chosen & (not column.is_ordered and table.people is not None))
    return place if all(table.may_quote(column.index == value) for value in named) else None


def _promise(table: BinnedTable, query: Query, marked: np.ndarray, rows: np.ndarray) -> Float[np.ndarray, "columns"]:
    """About the most evidence that a place on each column could have."""
    first = table.bins(table.columns[0])
    base = marked[first].sum() / max(rows[first].sum(), 1)
    if not 0 < base < 1:
        return np.zeros(len(table.columns))
    if query.is_pure:
        gains = -marked * np.log(base) - _STRAY_PRICE * (rows - marked)
    else:
        gains = log_likelihood(marked, rows) - xlogy(marked, base) - xlogy(rows - marked, 1 - base)
    gains[table.starts[1:] - 1] = 0  # another column's blanks are no place
    promise, whole = table.by_column(np.maximum(gains - 1, 0)), -log_likelihood(marked[first].sum(), rows[first].sum())
    return promise * query.allowed * (promise >= query.least_explained * whole / 2)


def _worth(place: Place) -> float:
    """Of places that are nearly as good, the one that a person can act on."""
    column = place.column
    if column.name == ROW or column.is_unique:
        return 0.6 * place.evidence
    is_vague = place.explained < LIMITS.telling_place
    return place.evidence * (2.5 if is_vague else 1.05) ** (column.role is ColumnRole.ATTRIBUTE) * 1.1**column.is_batch


def _screened(table: BinnedTable, promise: Float[np.ndarray, "columns"]) -> Int[np.ndarray, "some"]:
    order = np.argsort(-promise.round(6), kind="stable")
    order = order[promise[order] >= LIMITS.evidence]
    attributes = [at for at in order[_SCREENED:] if table.columns[at].role is ColumnRole.ATTRIBUTE]
    return np.append(order[:_SCREENED], attributes[:1]).astype(int)


def find_places(table: BinnedTable, queries: Sequence[Query], accept: Accept) -> list[list[Place]]:
    """For each query, its places, which share no row. After one is found, the other rows are searched again."""
    counted = [np.ones(len(table), bool) if query.counted is None else query.counted for query in queries]
    found, active = [list[Place]() for _ in queries], list(range(len(queries)))
    for _ in range(LIMITS.places):
        partial = [at for at in active if not counted[at].all()]
        totals = table.totals([*(queries[at].marked & counted[at] for at in active), *(counted[at] for at in partial)])
        rows, searched, active = dict(zip(partial, totals[len(active) :], strict=True)), active, []
        for at, marked in zip(searched, totals, strict=False):
            query = queries[at]
            columns = _screened(table, _promise(table, query, marked, rows.get(at, table.sizes)))
            places = (
                best_place(table, table.columns[one], query.marked, counted[at], query.is_pure) for one in columns
            )
            accepted = [place for place in places if place and accept(at, place, found[at])]
            if best := max(accepted, key=_worth, default=None):
                found[at].append(best._replace(beside=tuple(place.rule for place in found[at])))
                counted[at] = counted[at] & ~best.rows
                active.append(at)
    return found


def is_better_place(group: Mask, place: Mask, marked: Mask) -> bool:
    """Whether a group of several conditions tells where the marks are, and clearly better than the place does."""

    def explained(rows: Mask) -> float:
        marks, counts = np.bincount(rows, marked, 2), np.bincount(rows, None, 2)
        return float(1 - log_likelihood(marks, counts).sum() / log_likelihood(marks.sum(), counts.sum()))

    return explained(group) >= max(LIMITS.telling_place, 1.15 * explained(place))
