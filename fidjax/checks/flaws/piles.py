"""One value that too many rows have: a code for missing, a cap, or a default that was filled in.

A pile at an end is a cap if its rows look like those just inside it. It is disguised if it stands apart and its rows
look like anyone's. A count that is often 0 is neither.
"""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, names
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.outliers import keeps_away_from_zero
from fidjax.checks.flaws.places import Place, Query, find_places, rules_of
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Rule
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.numerals import figure

DISGUISED, CAPPED = "disguised", "capped"
_CODE = re.compile(r"9+|9+[678]|888+|777+|9+\.9+")
"""As 99, 998 and 999.9 are."""
_MOST_CODES, _NEIGHBOURS = 3, 5
_SCALE_VALUES = 15
"""With fewer values, a column's ends are just two of its answers."""
_EDGE = 0.15
"""The share of the other rows that are just inside a pile."""
_MOST_PILES = 60


class Pile(NamedTuple):
    column: Column
    chosen: Bool[np.ndarray, "distinct"]
    side: int
    """+1 at the top, −1 at the bottom, and 0 between."""
    kind: str | None
    """None if it is no flaw unless it lies in one batch."""
    if_like_edge: str | None
    """The kind if the pile's rows look like their neighbours. `kind` holds if they do not, or nothing tells."""

    @property
    def rows(self) -> Mask:
        return self.column.by_row(self.chosen, False)

    @property
    def texts(self) -> list[str]:
        return [self.column.text(at) for at in np.flatnonzero(self.chosen).tolist()]


def _stands_out(rows: float, neighbours: np.ndarray) -> bool:
    """`neighbours` are the counts of the next values, nearest first. Counts that fall fast from an end are no pile."""
    expected = neighbours[:_NEIGHBOURS].max()
    if len(neighbours) > 1 and neighbours[1] >= FEWEST_PEOPLE:
        expected = max(expected, neighbours[0] ** 2 / neighbours[1])
    return rows >= LIMITS.pile * expected and stats.poisson.sf(rows - 1, 2 * expected) < 1e-3


def _negative_codes(column: Column) -> Pile | None:
    chosen, values, counts = column.values < 0, column.values, column.counts
    count = int(chosen.sum())
    if not (0 < count <= _MOST_CODES and len(values) - count >= _NEIGHBOURS and (values[:count] % 1 == 0).all()):
        return None
    gaps = np.diff(values[count - 1 :][: _NEIGHBOURS + 1])
    is_apart = gaps[0] >= LIMITS.pile * gaps[1:].max()
    # The tail of a difference or a scale goes on smoothly below 0. A count has a wall there.
    continued = counts[count] * min(counts[count] / counts[count + 1], 1)
    has_wall = counts[count - 1] > 2 * continued or (count == 1 and counts[1] >= max(counts[2], 2 * counts[0]))
    is_common = counts[:count].sum() >= 0.005 * column.known
    return Pile(column, chosen, -1, DISGUISED, DISGUISED) if is_apart or (has_wall and is_common) else None


def _zero_apart(column: Column) -> Pile | None:
    """Or a pile of 1, which is typed where a form refuses 0."""
    lowest, counts = column.values[0], column.counts
    is_pile = lowest == 0 or (lowest == 1 and len(counts) > 2 * _SCALE_VALUES and _stands_out(counts[0], counts[1:]))
    chosen = np.arange(len(counts)) == 0
    is_apart = is_pile and counts[0] <= 0.55 * column.known and keeps_away_from_zero(column)
    return Pile(column, chosen, -1, DISGUISED, None if lowest == 0 else DISGUISED) if is_apart else None


def _end_pile(column: Column, side: int) -> Pile | None:
    values, counts, places = column.values[::-side], column.counts[::-side], np.arange(len(column.values))[::-side]
    gaps = np.abs(np.diff(values))
    for count in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        rows, chosen = counts[:count].sum(), np.isin(np.arange(len(values)), places[:count])
        is_apart = gaps[count - 1] >= LIMITS.pile * max(gaps[count:][:_NEIGHBOURS].max(), gaps[: count - 1].sum())
        are_codes = all(_CODE.fullmatch(column.text(at).lstrip("-")) for at in places[:count])
        is_pile = len(values) >= _SCALE_VALUES and _stands_out(rows, counts[count:])
        is_double = is_pile and count == 2 and _stands_out(counts[:2].min(), counts[2:]) and gaps[0] <= gaps[1]
        if are_codes and (is_apart or (is_pile and gaps[count - 1] > gaps[count:][:_NEIGHBOURS].max())):
            return Pile(column, chosen, side, DISGUISED, CAPPED if is_pile and rows < 0.1 * column.known else DISGUISED)
        if not (is_double or (is_pile and count == 1)) or (side < 0 and values[0] in (0, 1) and not column.is_date):
            continue
        is_far = is_apart and gaps[count - 1] > abs(values[count] - values[-1]) / 2
        if is_far or not column.is_time:
            return Pile(column, chosen, side, DISGUISED if is_far else CAPPED, CAPPED)
    return None


def _spike(column: Column) -> Pile | None:
    """The commonest value, if it towers over its neighbours. It was filled in if it is the rest's mean or median."""
    at, counts = int(column.counts.argmax()), column.counts
    others = counts * (np.arange(len(counts)) != at)
    neighbours = others[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1].max()
    if len(counts) < _SCALE_VALUES or counts[at] < max(LIMITS.place_rows, LIMITS.pile * neighbours):
        return None
    low, high = column.quantiles(np.array([0.48, 0.52]), others)
    value, spread = column.values[at], np.ptp(column.quantiles(np.array([0.25, 0.75]), others))
    is_central = low <= value <= high or abs(value - np.average(column.values, weights=others)) < 0.02 * spread
    is_filled = is_central and value != 0 and counts[at] >= 10 * others.max() and not column.is_time
    return Pile(column, others == 0, 0, DISGUISED if is_filled else None, DISGUISED if is_filled else None)


def _piles(table: BinnedTable, column: Column) -> Iterator[Pile]:
    low = None if column.is_date else _negative_codes(column) or _zero_apart(column)
    found = [pile for pile in (low or _end_pile(column, -1), _end_pile(column, +1)) if pile]
    if (spike := _spike(column)) and not any((pile.chosen & spike.chosen).any() for pile in found):
        found.append(spike)
    for pile in found:
        is_quoted = [table.may_quote(column.index == at) for at in np.flatnonzero(pile.chosen)]
        chosen = np.isin(np.arange(len(pile.chosen)), np.flatnonzero(pile.chosen)[is_quoted])
        if chosen.any():
            yield pile._replace(chosen=chosen)


def _likeness(table: BinnedTable, column: Column, totals: Float[np.ndarray, "3 bins"]) -> float:
    """By the other columns: 1 if a pile's rows look like those just inside it, and 0 if like anyone's. `totals` are
    of the pile, its edge, and all the other rows. NaN if the edge itself looks like anyone."""
    sizes = totals[:, table.bins(column)].sum(1)
    pile, edge, rest = totals / sizes[:, None]
    weights = (rest * sizes[2] >= LIMITS.bin_rows) / np.maximum(rest, 1e-9)
    weights[table.bins(column)] = 0
    noise = table.by_column(1.0 * (weights > 0)) * (1 / sizes[1] - 1 / sizes[2])
    signal = table.by_column(weights * (edge - rest) ** 2) - noise
    is_related = signal > noise + 2 * LIMITS.evidence / sizes[1]
    if not is_related.any():
        return np.nan
    return float(table.by_column(weights * (pile - rest) * (edge - rest))[is_related].sum() / signal[is_related].sum())


def _judged(table: BinnedTable, piles: list[Pile]) -> list[Pile]:
    doubted, marks = [pile for pile in piles if pile.kind != pile.if_like_edge], []
    for column, chosen, side, *_ in doubted:
        rest = column.counts * ~chosen
        reached = rest[::-side].cumsum()[::-side]
        marks += [
            column.by_row(by_value, False)
            for by_value in (chosen, ~chosen & (reached <= max(_EDGE * rest.sum(), reached[~chosen].min())), ~chosen)
        ]
    totals = table.totals(marks).reshape(len(doubted), 3, table.starts[-1])
    # A 0 that looks like the smallest values may well be one, and so must look less like them to be called disguised.
    like_edge = {
        id(pile)
        for pile, pile_totals in zip(doubted, totals, strict=True)
        if _likeness(table, pile.column, pile_totals) > (0.3 if pile.if_like_edge else 0.7)
    }
    return [pile._replace(kind=pile.if_like_edge) if id(pile) in like_edge else pile for pile in piles]


def _is_otherwise_alike(pile: Pile, place: Place) -> bool:
    """Whether the column's other values are the same in every batch. If not, the pile is just one batch's level."""
    column, batch = pile.column, place.column
    counted = ~pile.rows & ~column.is_blank
    ranks = column.by_row(column.ranks)[counted]
    totals, rows = (np.bincount(batch.codes[counted], amounts) for amounts in (ranks - ranks.mean(), None))
    return bool((totals**2 / np.maximum(rows, 1)).sum() < 0.2 * len(ranks) * ranks.var())


def _is_telling(pile: Pile, place: Place) -> bool:
    """An ordinary pile must be next to unknown outside its batch. A cap is reached more often in some places anyway."""
    if place.explained < (0.5 if pile.kind == CAPPED else LIMITS.telling_place) or place.rows.mean() > 0.6:
        return False
    is_own = place.other_rate <= place.rate / 10 and place.rate >= 0.2 and place.is_abrupt
    return pile.kind is not None or (is_own and _is_otherwise_alike(pile, place))


def _flaw(table: BinnedTable, piles: list[Pile], place: Place | None, group: Rule | None = None) -> Flaw:
    """`group` is a sensitive subgroup that stands in for the place."""
    (pile, *others), (where, beside) = piles, rules_of(place) if group is None else (group, ())
    column = pile.column
    values = " or ".join(
        pile.texts if column.is_date else (figure(value, digits=7) for value in column.values[pile.chosen])
    )
    after = f" It shows in {names(other.column for other in others)} too." if others else ""
    if pile.kind == CAPPED:
        way, limit = ("higher", "top") if pile.side > 0 else ("lower", "bottom")
        reading = f"That is a pile at the {limit} of its range, so {way} values may have been cut off there."
        gravity, advice = 0.45, "Look for a limit in the form or the export. Means and errors there are too small."
    else:
        reading = (
            "That may stand for a missing value." if pile.side else "That may have been filled in for a missing value."
        )
        flags = (shlex.quote(f"{one.column.name}={text}") for one in piles for text in one.texts)
        gravity, advice = 0.65, f"If so, mark it as missing: {' '.join(f'--missing {flag}' for flag in flags)}"
    if place and pile.texts == ["0"] and place.column.role is ColumnRole.FEATURE and not place.column.is_time:
        reading, gravity = "Either there is none of it in those rows, or 0 stands for a missing value.", 0.4

    def tell(counts: FlawCounts) -> str:
        return f"{column.name} is {values} in {counts.told(where, beside)}. {reading}{after}"

    picture = partial(pictures.histogram, table, column, pile.chosen)
    if place:
        picture = partial(
            pictures.shares, table, place.column, pile.rows, f"with {column.name} = {values}", place.chosen
        )
    if group:
        picture = partial(pictures.in_group, table, group, pile.rows, f"with {column.name} = {values}")
    columns, sighting = [one.column for one in piles], (column.among(np.flatnonzero(pile.chosen)), where, beside)
    moved, gravity = partial(_flaw, table, piles, None) if pile.kind else None, gravity * (1 if pile.kind else 0.8)
    return Flaw(pile.kind or DISGUISED, columns, gravity, tell, advice, picture, *sighting, moved=moved)


def _stories(piles: list[Pile]) -> list[list[Pile]]:
    """A pile of the same kind whose rows lie within another's follows from it, as a mean does from a capped maximum."""
    stories: list[list[Pile]] = []
    for pile in sorted(piles, key=lambda pile: (pile.kind is None, -pile.column.counts[pile.chosen].sum())):
        rows = pile.rows
        for story in stories:
            head = story[0].rows
            shared, is_same_value = np.count_nonzero(rows & head), story[0].texts == pile.texts
            is_within = shared >= 0.9 * rows.sum() and (
                head.mean() < 0.3 if is_same_value else shared >= 0.7 * head.sum()
            )
            if pile.kind in (None, story[0].kind) and is_within and pile.column is not story[0].column:
                story += [pile] if pile.kind else []
                break
        else:
            stories.append([pile])
    return stories


def find_piles(table: BinnedTable) -> list[Pile]:
    columns = (column for column in table.columns[1:] if column.is_ordered and len(column.values) > 2)
    return _judged(table, [pile for column in columns for pile in _piles(table, column)])


def pile_flaws(table: BinnedTable, piles: list[Pile], told: list[Column]) -> Iterator[Flaw]:
    """`told` are the columns of a leak, which say nothing of where."""
    stories, batches = _stories(piles), table.where(lambda column: column.is_batch and column not in told)
    heads = [story[0] for story in stories[:_MOST_PILES]]
    queries = [
        Query(
            one.rows,
            batches & table.besides(one.column, table.target),
            ~one.column.is_blank,
            False,
            LIMITS.telling_place,
        )
        for one in heads
    ]
    places = find_places(table, queries, lambda at, place, _: _is_telling(heads[at], place))
    for story, found in zip(stories, [*places, *([] for _ in stories[_MOST_PILES:])], strict=True):
        if found and found[0].is_switch and story[0].texts == ["0"]:
            continue  # as hours are 0 for those without a job
        yield from (_flaw(table, story, place) for place in found)
        if story[0].kind and not found:
            yield _flaw(table, story, None)
