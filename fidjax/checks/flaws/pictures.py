"""The one picture of a flaw, as a few bars."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from fidjax.checks.flaws.column import Column, Mask
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Rule, days_between, shortest_decimal
from fidjax.inference.disclosure import shared_people, spread_thin
from fidjax.numerals import figure

_BARS = 10
_OTHER, _MISSING = "(other)", "(missing)"
ROWS, SHARE = "rows", "share"


class FlawDetails(NamedTuple):
    """The table behind a flaw's picture. A mean or a named value stands for at least 5 people.

    Attributes
    ----------
    bars : DataFrame
        Each bar's `level` and `height`, and whether it lies `inside` the flaw.
    across : str
        What the levels are of.
    drawn : str
        What the heights are. It begins with "share" if they are shares.
    """

    bars: pd.DataFrame
    across: str
    drawn: str


def bars(levels: Sequence[str], heights: ArrayLike, inside: ArrayLike, across: str, drawn: str) -> FlawDetails:
    table = pd.DataFrame({"level": pd.Series(levels, dtype=object), "height": heights, "inside": inside})
    table = table.astype({"height": float, "inside": bool})
    return FlawDetails(table, across, drawn)


def _span_label(table: BinnedTable, column: Column, start: int, stop: int) -> str:
    """A label with round limits, which are nobody's value."""
    if stop - start == 1 and table.may_quote(column.index == start):
        return column.text(start)

    def limit(at: int) -> float | None:
        if not 0 < at < len(column.values):
            return None
        low, high = column.values[at - 1 : at + 1]
        return low if column.is_date else shortest_decimal(low, high, low)

    low, high = limit(start), limit(stop)
    if low is None and high is None:
        return "known"
    if column.is_date:
        return days_between(None, high) if high is not None else days_between(low, None)
    return f"≤ {figure(high, digits=4)}" if high is not None else f"> {figure(low, digits=4)}"  # type: ignore[arg-type]


def _grouped(
    table: BinnedTable, column: Column, chosen: np.ndarray, cuts: np.ndarray | None
) -> tuple[Int[np.ndarray, "rows"], list[str]]:
    """Each row's bar, and the bars' names. No bar has both values that are `chosen` and others."""
    count = len(column.values)
    if column.is_ordered:
        if cuts is None:
            cuts = np.searchsorted(column.counts.cumsum(), column.known * np.arange(1, _BARS) / _BARS) + 1
        cuts = np.arange(count) if count <= _BARS + 2 else np.append(cuts, np.flatnonzero(np.diff(chosen))[:_BARS] + 1)
        cuts = np.unique(np.append(cuts, [0, count]))
        bar = np.searchsorted(cuts, np.arange(count), "right") - 1
        labels = [_span_label(table, column, *span) for span in itertools.pairwise(cuts)]
    else:
        by_size = np.argsort(-column.counts, kind="stable")
        first = np.union1d(by_size[chosen[by_size]][: _BARS // 2], by_size[~chosen[by_size]][: _BARS // 2])
        named = [at for at in np.union1d(first, by_size[: _BARS - 2]) if table.may_quote(column.index == at)]
        bar, labels = (
            pd.Index(named).get_indexer(np.arange(count)) % (len(named) + 1),
            [*map(column.text, named), _OTHER],
        )
    return column.by_row(bar, len(labels)), [*labels, _MISSING]


def means(
    table: BinnedTable, column: Column, values: Float[np.ndarray, "rows"], drawn: str, chosen: np.ndarray | None = None
) -> FlawDetails:
    """Of some values, in which NaN does not count, across a column. By default, all its bars are inside the flaw."""
    chosen = np.ones(len(column.values), bool) if chosen is None else chosen
    (bar, labels), is_known = _grouped(table, column, chosen, None), ~np.isnan(values)
    rows, totals, inside = (
        np.bincount(bar[is_known], amounts[is_known], len(labels))
        for amounts in (np.ones(len(bar)), values, column.by_row(chosen, bool(chosen.all())))
    )
    shown = [at for at in range(len(labels)) if table.may_quote((bar == at) & is_known)]
    return bars(
        [labels[at] for at in shown], totals[shown] / rows[shown], 2 * inside[shown] > rows[shown], column.name, drawn
    )


def shares(
    table: BinnedTable, column: Column, marked: Mask, what: str, chosen: np.ndarray | None = None
) -> FlawDetails:
    return means(table, column, 1.0 * marked, f"{SHARE} {what}", chosen)


def in_group(table: BinnedTable, group: Rule, marked: Mask, what: str) -> FlawDetails:
    inside = group.members(table.profiles) > 0
    heights = [marked[inside].mean(), marked[~inside].mean()]
    return bars([str(group), "everyone else"], heights, [True, False], "group", f"{SHARE} {what}")


def one_by_another(table: BinnedTable, drawn: Column, across: Column) -> FlawDetails:
    """A number's mean, or the share of the level that goes most with the other column."""
    if drawn.is_amount and len(drawn.values) > 2:
        return means(table, across, drawn.by_row(drawn.values), f"mean {drawn.name}")
    if drawn.is_ordered and len(drawn.values) > 2:
        return means(table, across, drawn.by_row(drawn.ranks + 0.5), f"mean rank of {drawn.name}")
    at = 1 if len(drawn.values) == 2 else int(drawn.counts.argmax())
    what = f"with {drawn.among([at])}" if table.may_quote(drawn.index == at) else f"with the commonest {drawn.name}"
    return means(table, across, drawn.by_row(1.0 * (np.arange(len(drawn.values)) == at)), f"{SHARE} {what}")


def histogram(table: BinnedTable, column: Column, chosen: np.ndarray) -> FlawDetails:
    """In spans of equal width, beside the chosen values."""
    low, high = column.quantiles(np.array([0.002, 0.998]), column.counts * ~chosen)
    bar, labels = _grouped(
        table, column, chosen, np.searchsorted(column.values, np.linspace(low, high, _BARS + 1)[1:-1])
    )
    rows, inside = (np.bincount(bar, amounts, len(labels))[:-1] for amounts in (None, column.by_row(chosen, False)))
    people = rows if table.people is None else shared_people(bar, len(labels), table.people)[:-1]
    heights, is_body = 1.0 * rows, inside == 0
    heights[is_body] = spread_thin(heights[is_body], people[is_body])
    return bars(labels[:-1], heights, ~is_body, column.name, ROWS)


def by_column(columns: Sequence[Column], heights: Sequence[float], drawn: str) -> FlawDetails:
    return bars([column.name for column in columns[:_BARS]], np.array(heights[:_BARS]), True, "column", drawn)
