"""Decide each column's kind once, over both tables; and read both alike.

Some columns must differ from one month to the next: a stamp, a running time, a row's number, an identifier. Of those,
only what should stay is compared: whether they are filled in, and that dates are not of long ago or all of one day.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.encoding.columns import CATEGORY, CODE, NUMBER, kind_of, values_of
from fidjax.errors import InputError
from fidjax.tables.dates import as_days, day_text
from fidjax.tables.frames import factorise, is_flag, is_number
from fidjax.types import Name

DATE, MOVING, MOVING_DATE = "date", "moving", "moving date"
HELD = {NUMBER: "numbers", DATE: "dates", CATEGORY: "categories"}
_FEWEST_CELLS = 10


class CommonColumn(NamedTuple):
    """How one column is read in both tables."""

    kind: str
    spellings: tuple[str, str] = (NUMBER, NUMBER)
    """Of a date: its kind in each table, as `values_of` takes it."""
    first_day: float = -np.inf
    one_day: float = np.nan
    """Of a date that moves on: the earliest that is usual, and a day that most rows of just one table have."""

    def __call__(self, column: pd.Series, side: int) -> pd.Series:
        if self.kind in (CATEGORY, MOVING):
            return column if self.kind == CATEGORY else pd.Series("known", column.index).where(column.notna())
        values = as_decimals(column) if self.kind == NUMBER else values_of(column, self.spellings[side])
        if self.kind == MOVING_DATE:
            names = [day_text(np.nan_to_num(self.one_day)), "far too early"]
            values = np.select([values == self.one_day, values < self.first_day], names, "a usual day").astype(object)
            return pd.Series(values, column.index).where(~np.isnan(values_of(column, self.spellings[side])))
        return pd.Series(as_days(values) if self.kind == DATE else values, column.index)


def as_decimals(column: pd.Series) -> np.ndarray:
    """The 0.1 of a float32 is the 0.1 of a float64."""
    if column.dtype != np.float32:
        return values_of(column.astype(float) if is_flag(column) else column, NUMBER)
    index, distinct = pd.factorize(column.to_numpy())
    decimals = distinct.astype(str).astype(float)
    return np.append(np.where(np.isfinite(decimals), decimals, np.nan), np.nan)[index]


def _runs_on(values: np.ndarray) -> bool:
    """Evenly spread, or in the order of the rows."""
    even = np.linspace(values.min(), values.max(), len(values))
    is_even = np.abs(np.sort(values) - even).mean() <= 0.06 * np.ptp(values) + 0.5 * np.diff(np.unique(values)).min()
    return bool(is_even or np.mean(np.diff(values) >= 0) > 0.95)


def numbers_move_on(earlier: np.ndarray, later: np.ndarray) -> bool:
    """A new unit changes the span too, and a measurement is not evenly spread."""
    earlier, later = (values[~np.isnan(values)] for values in (earlier, later))
    if min(len(earlier), len(later)) < _FEWEST_CELLS:
        return False
    spans, counts = (
        np.array([of(values) for values in (earlier, later)]) for of in (np.ptp, lambda column: len(np.unique(column)))
    )
    if not spans.all():
        return not spans.any() and earlier[0] != later[0]
    steps, is_after = spans / (counts - 1), np.mean(later > np.quantile(earlier, 0.99)) >= 0.5
    is_next = counts.min() >= 100 or later.min() - earlier.max() <= 1.5 * steps.max()
    is_counter = (
        (counts >= 0.98 * np.array([len(earlier), len(later)])).all() and steps.max() <= 1.5 and not (later % 1).any()
    )
    is_alike = spans.max() <= 3 * spans.min() or steps.max() <= 2 * steps.min()
    return bool(is_counter or (is_after and is_next and is_alike and _runs_on(earlier) and _runs_on(later)))


def _levels_move_on(earlier: pd.Series, later: pd.Series) -> bool:
    """Hardly any level is in both, but they are written alike; or nearly every row has a level of its own."""
    first, second = (set(factorise(column)[1]) for column in (earlier, later))
    if (
        min(len(first) / max(earlier.count(), 1), len(second) / max(later.count(), 1)) > 0.9
        and len(first) > 2 * _FEWEST_CELLS
    ):
        return True
    shapes = [{re.sub(r"\d+", "9", level) for level in levels} for levels in (first, second)]
    is_stamp = len(first) == len(second) == 1 or (shapes[0] == shapes[1] and all("9" in shape for shape in shapes[0]))
    return bool(first and second) and is_stamp and len(first & second) <= 0.1 * min(len(first), len(second))


def _dates(columns: tuple[pd.Series, pd.Series], spellings: tuple[str, str]) -> CommonColumn:
    """The day of a sale has moved on by next month, and a day of birth has not."""
    earlier, later = (pd.Series(values_of(*pair)).dropna() for pair in zip(columns, spellings, strict=True))
    if earlier.empty or later.between(earlier.min(), earlier.max()).mean() >= 0.9:
        return CommonColumn(DATE, spellings)
    commonest = [days.value_counts(normalize=True)[:1] for days in (earlier, later)]
    piles = [shares.index[0] for shares in commonest if shares.sum() >= 0.5]
    return CommonColumn(MOVING_DATE, spellings, earlier.quantile(0.01) - 366, piles[0] if len(piles) == 1 else np.nan)


def _kind(column: pd.Series, is_code: bool, date_order: str | None) -> str | None:
    """None if it has too few values to have one."""
    if column.count() < min(_FEWEST_CELLS, len(column) / 2):
        return None
    try:
        return CATEGORY if (kind := kind_of(column, is_code, date_order)) == CODE else kind
    except InputError:  # lists or records
        return MOVING


def reading_of(
    name: Name, columns: tuple[pd.Series, pd.Series], categorical: Collection[Name], date_order: str | None
) -> CommonColumn | tuple[str, str]:
    """Or what it held and what it holds, if those cannot be compared."""
    found = [_kind(column, name in categorical, date_order) for column in columns]
    spellings = found[0] or found[1] or MOVING, found[1] or found[0] or MOVING
    was, now = (kind if kind in (NUMBER, CATEGORY, MOVING) else DATE for kind in spellings)
    if any(map(is_flag, columns)) and any(map(is_number, columns)):
        return CommonColumn(NUMBER)
    if MOVING in (was, now):
        return CommonColumn(MOVING)
    if was != now and (was, now) != (CATEGORY, NUMBER):
        return HELD[was], HELD[now]
    if was == DATE:
        return _dates(columns, spellings)
    moves_on = numbers_move_on(*map(as_decimals, columns)) if was == NUMBER else _levels_move_on(*columns)
    return CommonColumn(MOVING if moves_on else was)
