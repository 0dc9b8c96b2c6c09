"""Dates as sensitive attributes: from any spelling to a day, and from a day to a number."""

import datetime
import functools
import re
from collections.abc import Collection, Mapping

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
_EPOCH = np.datetime64("1970-01-01", "D")
_SCANNED_ROWS, _GLANCED_LEVELS = 1 << 16, 200
_MOSTLY = 0.9

DateOrders = Mapping[Name, str]
"""For the columns that spell out dates, one of `DATE_ORDERS`."""


def _day_part(text: str) -> str | None:
    """Without the time of day."""
    return match["day"] if (match := _DATE.fullmatch(text)) else None


def _spelling(first: str, second: str, last: str, order: str) -> str:
    """In the codes of `strptime`."""
    if len(first) == 4 and first.isdecimal():
        return "%Y %m %d"
    year = "%Y" if len(last) == 4 else "%y"
    if first.isalpha():
        return f"{'%b' if len(first) == 3 else '%B'} %d {year}"
    if second.isalpha():
        return f"%d {'%b' if len(second) == 3 else '%B'} {year}"
    return f"%d %m {year}" if order == DAY_FIRST else f"%m %d {year}"


@functools.lru_cache(maxsize=1 << 16)  # each pass over a table meets the same days
def _day(text: str | None, order: str) -> datetime.date | None:
    """A year of two digits is the latest that is not over ten years ahead."""
    plain = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text or "")
    fields = ["Sep" if word.lower() == "sept" else word for word in re.findall(r"\d+|[^\W\d]+", plain)]
    try:
        first, second, last = fields
        spelling = _spelling(first, second, last, order)
        day = datetime.datetime.strptime(" ".join(fields), spelling).date()
    except ValueError:
        return None
    is_too_late = "%y" in spelling and day.year > datetime.date.today().year + 10
    return day.replace(year=day.year - 100) if is_too_late else day


def _read(texts: Collection[str], order: str) -> pd.Series:
    """NaT where it is no date. In seconds, since 9999-12-31 is a usual way to say "never"."""
    return pd.Series(np.array([_day(_day_part(text), order) for text in texts], "datetime64[s]"), list(texts))


def are_dates(texts: Collection[str]) -> bool:
    """Whether nearly all are, in one order or the other."""
    if np.mean([bool(_DATE.fullmatch(text)) for text in texts] or [False]) <= _MOSTLY:
        return False
    return bool((_read(texts, DAY_FIRST).notna() | _read(texts, MONTH_FIRST).notna()).mean() > _MOSTLY)


def likeliest_order(texts: Collection[str], given: str | None) -> str | None:
    """The order in which most of these are dates. None if both fit as many, and give other days."""
    if given:
        return given
    day_first, month_first = (_read(texts, order) for order in DATE_ORDERS)
    if day_first.count() == month_first.count():
        return DAY_FIRST if day_first.equals(month_first) else None
    return DAY_FIRST if day_first.count() > month_first.count() else MONTH_FIRST


def order_of(name: Name, texts: Collection[str], given: str | None) -> str:
    """The one order in which all these are dates."""
    days = {order: _read(texts, order) for order in ([given] if given else DATE_ORDERS)}
    fitting = [order for order, parsed in days.items() if parsed.notna().all()]
    if not fitting:
        best = min(days.values(), key=lambda parsed: parsed.isna().sum())
        raise InputError(
            f"{name!r} holds dates, but {listed(best.index[best.isna()], 2)} cannot be read like the others"
            f"{f' ({given})' if given else ''}. Mend those cells, or use --missing TEXT or --categorical."
        )
    if len(differing := days[fitting[0]].index[days[fitting[0]] != days[fitting[-1]]]):
        raise InputError(
            f"In {name!r}, a date like {differing[0]!r} could have its day or its month first. Say which with --dates "
            f"{DAY_FIRST} or {MONTH_FIRST}; in Python, with read_table(path, dates=...) or pandas.to_datetime."
        )
    if any(not re.search(r"\d{4}", _day_part(text) or "") for text in texts):
        years = days[fitting[0]].dt.year
        told = f"The two-digit years in {name!r} were read as lying"
        note(f"{told} at most ten years ahead.", exact=f"{told} from {years.min()} to {years.max()}.")
    return fitting[0]


def _spelt_days(source: Source, names: list[Name]) -> dict[Name, set[str]]:
    """A column drops out if its first values are no dates. The reading ends when all have."""
    days: dict[Name, set[str]] = {name: set() for name in names}
    for chunk in source.chunks(_SCANNED_ROWS, names) if names else ():
        for name, seen in list(days.items()):
            texts = factorise(chunk[name])[1]
            if texts and not seen and not are_dates(texts[:: max(len(texts) // _GLANCED_LEVELS, 1)]):
                del days[name]
            else:
                seen.update(_day_part(text) or text for text in texts)
        if not days:
            break
    return days


def date_orders(source: Source, names: Collection[Name]) -> dict[Name, str]:
    """Of those among these columns that hold dates as text or as Python's objects."""
    spelt = _spelt_days(source, [name for name in names if source.empty[name].dtype.kind == "O"])
    return {name: order_of(name, sorted(texts), source.reading.dates) for name, texts in spelt.items() if texts}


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
    return str(_EPOCH + np.timedelta64(int(np.floor(number)), "D"))


def as_days(numbers: Float[np.ndarray, "rows"]) -> np.ndarray:
    """The reverse of `day_numbers`."""
    days = np.where(np.isnan(numbers), np.timedelta64("NaT", "D"), np.nan_to_num(numbers).astype("m8[D]"))
    return np.datetime64(0, "s") + days
