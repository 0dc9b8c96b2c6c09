"""Any column of a table as it came, as numbers or levels that a rule can test. Nothing is refused here."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.encoding.profiles import Profiles
from fidjax.tables.dates import are_dates, day_numbers, likeliest_order, with_dates
from fidjax.tables.frames import factorise, finite_numbers, is_number, level_counts, plain_spelling
from fidjax.tables.reading import DATE_ORDERS, DAY_FIRST
from fidjax.tables.variants import usual_names

ROW = "(row number)"
"""The order of the rows, as one more column. They are counted from 0."""
NUMBER, DATE, CATEGORY, CODE = "number", "date", "category", "code"
"""A code is a category in which every spelling is a level. Dates in text have their order as their kind."""
PLACEHOLDERS = frozenset({
    "", "?", "-", "--", "n/a", "nan", "null", "unknown", "missing", "not recorded", "not stated", "not known",
    "not available", "not specified",
})  # fmt: skip
_GLANCED_LEVELS = 200
_FEWEST_AMOUNTS = 20
"""Fewer numbers than this, held as text, are likelier to be codes."""


def is_placeholder(level: str) -> bool:
    return level.strip().casefold() in PLACEHOLDERS


def _as_numbers(levels: Collection[str]) -> Float[np.ndarray, "levels"]:
    return finite_numbers(pd.to_numeric(pd.Series(list(levels), dtype=object), errors="coerce"))


def kind_of(column: pd.Series, is_code: bool, date_order: str | None) -> str:
    if is_code or column.dtype.kind == "M" or is_number(column):
        return CODE if is_code else NUMBER if is_number(column) else DATE
    levels = factorise(column)[1]
    glanced = [level for level in levels[:: len(levels) // _GLANCED_LEVELS + 1] if not is_placeholder(level)]
    if are_dates(glanced):
        return likeliest_order(glanced, date_order) or CATEGORY
    return NUMBER if len(glanced) > _FEWEST_AMOUNTS and not np.isnan(_as_numbers(glanced)).any() else CATEGORY


def values_of(column: pd.Series, kind: str) -> Float[np.ndarray, "rows"]:
    """NaN for what is no number, or no date."""
    if kind != NUMBER:
        is_text, order = column.dtype.kind != "M", kind if kind in DATE_ORDERS else DAY_FIRST
        return day_numbers(with_dates(column.to_frame(0), {0: order})[0] if is_text else column)
    if is_number(column):
        return finite_numbers(column) + 0.0
    codes, levels = factorise(column)
    return np.append(_as_numbers(levels), np.nan)[codes]


def _levels(column: pd.Series, kind: str, named: Collection[str]) -> tuple[Int[np.ndarray, "rows"], tuple[str, ...]]:
    """A placeholder is missing, and spellings that differ only in letter case or spaces are one level."""
    codes, found = factorise(column)
    names: list[str | None] = list(found)
    if kind == CATEGORY:
        usual = usual_names(level_counts(codes, found).to_dict(), named)
        names = [None if is_placeholder(level) else usual[plain_spelling(level)] for level in found]
    places, levels = pd.factorize(np.array(names, object), sort=True)
    return np.append(places, -1)[codes], tuple(levels)


def read_columns(
    table: pd.DataFrame, kinds: Mapping[str, str], named: Mapping[str, Collection[str]] | None = None
) -> Profiles:
    """The table's index has its rows' numbers. `named` are the spellings that some rule has for its levels."""
    columns, levels = {ROW: table.index.to_numpy(float)}, {}
    for name, kind in kinds.items():
        if kind in (CATEGORY, CODE):
            columns[name], levels[name] = _levels(table[name], kind, (named or {}).get(name, ()))
        else:
            columns[name] = values_of(table[name], kind)
    return Profiles(columns, levels, frozenset(name for name, kind in kinds.items() if kind in (DATE, *DATE_ORDERS)))
