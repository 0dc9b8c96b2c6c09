"""Values that lie far beyond where a column's own tail would reach.

Three quantiles, evenly spaced in the logarithm of their tail's share, give two steps. Those are continued,
growing as they do, to a share of one in a thousand tables.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float, Int

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, names
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Interval, Rule, Union, shortest_decimal
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.numerals import counted, figure
from fidjax.tables.dates import day_text

ByValue = Float[np.ndarray, "distinct"]
Ends = tuple[float, float]
_FEWEST_ROWS, _FEWEST_VALUES, _SCALE_VALUES = 50, 10, 15
_CLUSTER = 0.1
"""The most rows that may lie beyond a gap, and still be left out of the tail's fit."""
_SHORT_TAIL = 3
"""In interquartile ranges from the median."""
_TAIL, _TAIL_ROWS = 0.01, 8


def _reach(values: ByValue, counts: ByValue, rows: float) -> float:
    """How high a value may lie, in a table of so many rows. The values are in order, and each has some rows.

    Three quantiles, evenly spaced in the logarithm of their tail's share, give two steps. An exponential tail has equal
    steps, and a heavier one has steps that grow. They are continued to the share that so many rows would hardly show.
    """
    reached = counts.cumsum() / counts.sum()
    middle = np.searchsorted(reached, 0.5)
    outer = np.arange(max(np.searchsorted(reached, 1 - _CLUSTER), middle + 1), len(values) - 1)
    spread = np.ptp(values[np.searchsorted(reached, [0.25, 0.75])])
    distances = np.maximum(values[outer] - values[middle], spread)
    if (is_gap := values[outer + 1] - values[outer] >= 2 * distances).any():
        last, distance = outer[is_gap.argmax()], distances[is_gap.argmax()]
        if distance <= _SHORT_TAIL * spread and last - middle >= _FEWEST_VALUES / 2:
            return float(values[last] + distance)  # a short tail leaves no such gap
        reached = reached / reached[last]
    tail = min(max(_TAIL, _TAIL_ROWS / counts.sum()), 0.1)
    low, high, top = values[np.searchsorted(reached, 1 - np.array([0.5, (tail / 2) ** 0.5, tail]))]
    least = np.diff(values).min()
    step, earlier = max(top - high, least), max(high - low, least)
    # A short sample's steps are rough, so they are taken to grow by a standard error more than they seem to.
    growth = max(step / earlier, 1) * (1 + 1 / np.sqrt(tail * counts.sum()))
    steps = np.log(tail * rows * LIMITS.rarity) / np.log((0.5 / tail) ** 0.5)
    reach = top + max(step, earlier / 4) * growth * (growth**steps - 1) / (growth - 1)
    # A heavy tail has a straggler or two, but within sight of the others.
    is_straggling = counts[values > reach].sum() <= 2
    return float(max(reach, 2.5 * values[values <= reach].max() - 1.5 * low) if is_straggling else reach)


def _wall_at_zero(values: ByValue, counts: ByValue) -> bool:
    """Whether a few values are negative, where the others begin at 0 in great numbers."""
    below, is_known = counts[values < 0].sum(), values >= 0
    if not 0 < below <= 0.02 * counts.sum():
        return False
    depth = -values[np.searchsorted(counts.cumsum(), below / 2)]
    return bool(counts[is_known & (values <= depth)].sum() >= max(50 * below, 0.25 * counts.sum()))


def keeps_away_from_zero(column: Column) -> bool:
    """But for its lowest value. Nobody's blood pressure is near 0, but many people's savings are."""
    if len(column.values) < _SCALE_VALUES or column.values[0] < 0:
        return False
    low, middle = column.quantiles(np.array([0.002, 0.5]), np.append(0, column.counts[1:]))
    return bool(low >= max(0.1 * middle, LIMITS.pile * np.median(np.diff(column.values[1:_SCALE_VALUES]))))


def _floor(column: Column, values: ByValue, counts: ByValue, rows: float) -> float:
    """Of a number that cannot be negative, where a tail toward 0 is one of logarithms."""
    is_positive = values > 0
    floor = np.exp(-_reach(-np.log(values[is_positive][::-1]), counts[is_positive][::-1], rows))
    floor = min(floor, column.quantiles(0.5) / 20)
    # A normal tail that just reaches 0 has an odd value that is tiny.
    if counts[is_positive & (values < floor)].sum() >= 3:
        return float(floor)
    has_stray_zero = values[0] == 0 and counts[0] < FEWEST_PEOPLE and keeps_away_from_zero(column)
    return float(min(floor, values[1] / 2)) if has_stray_zero else -np.inf


def fences(column: Column, counts: Int[np.ndarray, "distinct"], rows: int) -> Ends:
    """Nothing beyond these is ordinary among so many rows. `counts` are without the values that are told of already."""
    # A tail is of the values that differ: where most are 0, the others are not far out for that.
    usual = np.where(counts > 0.3 * counts.sum(), 1, counts)
    if usual.sum() < _FEWEST_ROWS or np.count_nonzero(usual) < _FEWEST_VALUES:
        return -np.inf, np.inf
    values, usual, scale = column.values[usual > 0], usual[usual > 0], rows / len(column.index)
    low, high = -_reach(-values[::-1], usual[::-1], scale * usual.sum()), _reach(values, usual, scale * usual.sum())
    if not column.is_date and _wall_at_zero(column.values, counts):
        low = max(low, 0)
    elif not column.is_time and values[0] >= 0:
        low = max(low, _floor(column, values, usual, scale * usual.sum()))
    common = column.values[counts > 0.3 * counts.sum()]
    return common.min(initial=low), common.max(initial=high)


def _rounded(column: Column, fence: float, side: int) -> float:
    """A little further out, but not past another value."""
    beyond = side * column.values[side * column.values > side * fence]
    middle = side * column.quantiles(0.5)
    room = min(0.1 * (side * fence - middle), abs(fence) / 2)
    furthest = min(side * fence + room, beyond.min(initial=np.inf))
    return np.floor(fence) if column.is_date else side * shortest_decimal(side * fence, furthest, side * fence)


def _flaw(table: BinnedTable, column: Column, low: float | None, high: float | None, others: list[Column]) -> Flaw:
    text = day_text if column.is_date else partial(figure, digits=6)
    words = ("before", "after") if column.is_date else ("below", "above")
    ways = " or ".join(f"{word} {text(end)}" for word, end in zip(words, (low, high), strict=True) if end is not None)
    sides = [] if low is None else [Interval(column.name, None, float(np.nextafter(low, -np.inf)), column.is_date)]
    sides += [] if high is None else [Interval(column.name, high, None, column.is_date)]
    after = f" Those rows are far out in {names(others)} too." if others else ""

    def tell(counts: FlawCounts) -> str:
        return f"{column.name} has {counted(counts.marked, 'value')} {ways}, far beyond the others.{after}"

    chosen = (column.values < (-np.inf if low is None else low)) | (column.values > (np.inf if high is None else high))
    advice = "Look for slips of typing, another unit, or a code. If they are real, they can still rule a mean or a fit."
    picture, mark = partial(pictures.histogram, table, column, chosen), Union(tuple(Rule((side,)) for side in sides))
    return Flaw("impossible", [column, *others], 0.7, tell, advice, picture, mark)


def outlier_flaws(
    table: BinnedTable, plain: dict[Column, np.ndarray], ends: dict[str, Ends], rows: int
) -> Iterator[Flaw]:
    """`plain` has each column's counts without its piles. `ends` and `rows` are of the whole table, not the sample."""
    found = []
    for column, counts in plain.items():
        # Every column is one more chance for a stray value.
        (low, high), values = fences(column, counts, rows * len(plain)), column.values[counts > 0]
        seen = ends.get(column.name, ()) if len(values) else ()
        # An end that is a pile was told of already.
        values = np.append(values, [end for end in seen if end not in column.values])
        has_low, has_high = values.min(initial=np.inf) < low, values.max(initial=-np.inf) > high
        if (has_low or has_high) and not column.is_unique:
            far = column.by_row((counts > 0) & ((column.values < low) | (column.values > high)), False)
            limits = _rounded(column, low, -1) if has_low else None, _rounded(column, high, 1) if has_high else None
            found.append((column, far, limits))
    found.sort(key=lambda entry: -entry[1].sum())
    while found:
        (column, far, limits), *found = found
        others = [other for other, marked, _ in found if (marked & far).sum() > marked.sum() / 2]
        found = [entry for entry in found if entry[0] not in others]
        yield _flaw(table, column, *limits, others)
