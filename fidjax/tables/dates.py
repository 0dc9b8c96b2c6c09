"""Dates as sensitive attributes: from any spelling to a day, and from a day to a number."""

import datetime
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.frames import factorise
from fidjax.tables.reading import DATE_ORDERS, DAY_FIRST, MONTH_FIRST
from fidjax.tables.sources import Source
from fidjax.types import Name

_DAY, _MONTH, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"[^\W\d]{3,9}\.?", r"(?:\d{4}|\d\d)"
_DATE = re.compile(
    rf"(?P<day>\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{_YEAR}"
    rf"|{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}|{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR})(?:,?[ T]\d\d?:\d\d.*)?"
)
_PLAIN_FORMATS = "%Y %m %d", "%d %b {year}", "%d %B {year}", "%b %d {year}", "%B %d {year}"
_BY_ORDER = {DAY_FIRST: "%d %m {year}", MONTH_FIRST: "%m %d {year}"}
_EPOCH = np.datetime64("1970-01-01", "D")
_SCANNED_ROWS, _GLANCED_LEVELS = 1 << 16, 200
_MOSTLY = 0.9

DateOrders = Mapping[Name, str]
"""For the columns that spell out dates, one of `DATE_ORDERS`."""


def _fields(text: str) -> str | None:
    """The day alone, with a space between its three fields."""
    if not (match := _DATE.fullmatch(text)):
        return None
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", match["day"])
    return re.sub(r"(?i)\bsept\b", "Sep", " ".join(re.findall(r"\d+|[^\W\d]+", plain)))


def _parsed(fields: pd.Series, order: str) -> pd.Series:
    """NaT where it is no date. A year of two digits is the latest that is not over ten years ahead."""
    days = pd.Series(pd.NaT, fields.index, "datetime64[s]")
    for spelling in dict.fromkeys(
        one.format(year=y) for y in ("%Y", "%y") for one in (*_PLAIN_FORMATS, _BY_ORDER[order])
    ):
        found = pd.to_datetime(fields[days.isna()], format=spelling, errors="coerce")
        if "%y" in spelling:
            found = found.mask(found.dt.year > datetime.date.today().year + 10, found - pd.DateOffset(years=100))
        days = days.fillna(found.astype("datetime64[s]"))
    # pandas 2 holds no year past 2262, and 9999-12-31 is a usual way to say "never".
    for at, text in fields[days.isna()].dropna().items():
        for spelling in ("%Y %m %d", _BY_ORDER[order].format(year="%Y")):
            with suppress(ValueError):
                days[at] = np.datetime64(datetime.datetime.strptime(text, spelling), "s")
    return days


def _read(texts: Collection[str], order: str) -> pd.Series:
    codes, fields = pd.factorize(pd.Series([_fields(text) for text in texts], dtype=object))
    return _parsed(pd.Series([*fields, None], dtype=object), order).take(codes).set_axis(list(texts))


def are_dates(texts: Collection[str]) -> bool:
    """Whether nearly all are, in one order or the other."""
    if np.mean([bool(_DATE.fullmatch(text)) for text in texts] or [False]) <= _MOSTLY:
        return False
    return bool((_read(texts, DAY_FIRST).notna() | _read(texts, MONTH_FIRST).notna()).mean() > _MOSTLY)


def order_of(name: Name, texts: Collection[str], given: str | None) -> str:
    """The one order in which all these are dates."""
    days = {order: _read(texts, order) for order in ([given] if given else DATE_ORDERS)}
    fitting = [order for order, own in days.items() if own.notna().all()]
    if not fitting:
        best = min(days.values(), key=lambda own: own.isna().sum())
        raise InputError(
            f"{name!r} holds dates, but {listed(best.index[best.isna()], 2)} cannot be read like the others"
            f"{f' ({given})' * bool(given)}. Mend those cells, or use --missing TEXT or --categorical."
        )
    if len(differing := days[fitting[0]].index[days[fitting[0]] != days[fitting[-1]]]):
        raise InputError(
            f"In {name!r}, a date like {differing[0]!r} could have its day or its month first. Say which with --dates "
            f"{DAY_FIRST} or {MONTH_FIRST}; in Python, with read_table(path, dates=...) or pandas.to_datetime."
        )
    if any(not re.search(r"\d{4}", _fields(text) or "") for text in texts):
        years = days[fitting[0]].dt.year
        note(f"The two-digit years in {name!r} were read as lying from {years.min()} to {years.max()}.")
    return fitting[0]


def _spellings(source: Source, name: Name) -> list[str] | None:
    """Of all its days; or None if its first values are no dates, which ends the reading."""
    days: set[str] = set()
    for chunk in source.chunks(_SCANNED_ROWS, [name]):
        texts = factorise(chunk[name])[1]
        if texts and not days and not are_dates(texts[:: max(len(texts) // _GLANCED_LEVELS, 1)]):
            return None
        days.update(match["day"] if (match := _DATE.fullmatch(text)) else text for text in texts)
    return sorted(days) or None


def date_orders(source: Source, names: Collection[Name]) -> dict[Name, str]:
    """Of those among these columns that hold dates as text or as Python's objects."""
    spelt = {name: _spellings(source, name) for name in names if source.empty[name].dtype.kind == "O"}
    return {name: order_of(name, texts, source.reading.dates) for name, texts in spelt.items() if texts}


def with_dates(table: pd.DataFrame, orders: DateOrders) -> pd.DataFrame:
    table = table.copy(deep=False) if orders else table
    for name, order in orders.items():
        codes, texts = factorise(table[name])
        table[name] = _read([*texts, ""], order).to_numpy()[codes]
    return table


def day_numbers(column: pd.Series) -> Float[np.ndarray, "rows"]:
    """Days since 1970 by the local calendar, with NaN for a missing date."""
    if column.dtype.kind != "M":
        for value in column.dropna()[:1]:
            found = "durations" if column.dtype.kind == "m" else listed([value])
            raise InputError(
                f"The sensitive column {column.name!r} must hold dates, not {found}. Give dates or numbers."
            )
        return np.full(len(column), np.nan)
    return (column.dt.tz_localize(None).to_numpy().astype("datetime64[D]") - _EPOCH) / np.timedelta64(1, "D")


def day_text(number: float) -> str:
    return str(_EPOCH + int(np.floor(number)))
