"""Numbers that people rounded: too many of them are multiples of 5, 50 or 500."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Int

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, verb
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Multiples, is_multiple
from fidjax.numerals import figure, rough_percent

_FEWEST_ROWS, _FEWEST_HEAPS = 100, 4
_ALL = 0.99
"""If so many are round, that is the column's unit."""


def _is_smooth(heaps: Int[np.ndarray, "round"]) -> bool:
    """Heaps follow a distribution, while codes that end in 0 are common or rare as it comes."""
    return len(heaps) < 50 or np.corrcoef(np.log(heaps[2:]), np.log(heaps[:-2]))[0, 1] > 0.3


def _heaping(column: Column, counts: Int[np.ndarray, "distinct"]) -> tuple[float, float]:
    """The rows that were moved to a multiple of 5 times some power of ten, and that power; for the one with the most.
    One round value is no heaping, so the commonest does not count."""
    counts = counts * (column.values != 0) * (np.arange(len(counts)) != counts.argmax())
    best = 0.0, 1.0
    if counts.sum() < _FEWEST_ROWS:
        return best
    spread = np.ptp(column.quantiles(np.array([0.1, 0.9]), counts))
    for unit in 10.0 ** np.arange(np.floor(np.log10(max(spread / 15, 0.1))) + 1):
        fine, round_ = (counts * is_multiple(column.values, step) for step in (unit, 5 * unit))
        moved = (round_.sum() - fine.sum() / 5) / 0.8
        is_spread = np.count_nonzero(round_ > 0.02 * round_.sum()) >= _FEWEST_HEAPS or np.count_nonzero(round_) > 50
        if (
            moved >= LIMITS.heaped * counts.sum()
            and round_.sum() < _ALL * fine.sum()
            and is_spread
            and _is_smooth(round_[round_ > 0])
        ):
            best = max(best, (moved, unit))
    return best


def _last_digits(column: Column, unit: float) -> pictures.FlawDetails:
    counts = column.counts * is_multiple(column.values, unit) * (column.values != 0)
    digits = np.bincount((np.abs(column.values) / unit % 10).round().astype(int) % 10, counts, 10)
    across = f"last digit of {column.name}" if unit == 1 else f"last digit of {column.name} / {figure(unit)}"
    return pictures.bars(list("0123456789"), digits / digits.sum(), np.arange(10) % 5 == 0, across, "share of rows")


def heaping_flaws(table: BinnedTable, plain: dict[Column, np.ndarray], told: list[Column]) -> Iterator[Flaw]:
    """One story for all columns. `plain` has their counts without piles, and `told` are those of a leak and a key."""
    heaping = {
        column: _heaping(column, counts) for column, counts in plain.items() if column.is_amount and column not in told
    }
    columns = [column for column, (moved, _) in heaping.items() if moved]
    if not columns:
        return
    columns.sort(key=lambda column: (column.role not in (ColumnRole.TARGET, ColumnRole.ATTRIBUTE), -heaping[column][0]))
    first, *others = columns
    unit, counted = heaping[first][1], first.counts @ (first.values != 0) / len(table)
    after = f" {verb(others)} heaped too." if others else ""

    def tell(counts: FlawCounts) -> str:
        share = rough_percent(min(counts.share / counted, 1))
        return (
            f"{first.name} is a multiple of {figure(5 * unit)} in {share} of its "
            f"values, where at most 20% would be by chance.{after}"
        )

    advice = "People rounded or guessed it, or it was set in round steps. Do not trust fine differences in it."
    yield Flaw(
        "heaped", columns, 0.15, tell, advice, partial(_last_digits, first, unit), Multiples(first.name, 5 * unit)
    )
