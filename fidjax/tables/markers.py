"""Values that the user calls missing, in all columns or in one."""

import difflib
from collections.abc import Collection, Mapping

import pandas as pd

from fidjax.errors import InputError, check_columns
from fidjax.tables.frames import is_number, label
from fidjax.tables.reading import Reading
from fidjax.types import Name

Markers = Collection[object] | Mapping[Name, object]


def _texts(values: object) -> list[str]:
    several = values if isinstance(values, Collection) and not isinstance(values, str) else [values]
    return [label(value) for value in several]


def marker_texts(missing: Markers) -> list[str]:
    """As `Reading.missing` has them."""
    if isinstance(missing, Mapping):
        return [f"{name}={text}" for name, values in missing.items() for text in _texts(values)]
    return _texts(missing)


def check_markers(missing: Markers, columns: Collection[Name]) -> None:
    """A text such as '<=5' may be a value, so only one that nearly names a column is taken for a slip."""
    if isinstance(missing, Mapping):
        check_columns(missing, columns, "missing")
        return
    names = [str(name) for name in columns]
    for text in (text for text in _texts(missing) if not any(text.startswith(f"{name}=") for name in names)):
        name, is_pair, _ = text.rpartition("=")
        if is_pair and (close := difflib.get_close_matches(name, names, n=1)):
            raise InputError(
                f"missing (--missing) names the column {name!r}, which is not in the table. Did you mean {close[0]!r}?"
            )


def without_markers_in(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Numbers match as numbers, so -999 is -999.0."""
    table = table.copy(deep=False)
    for name, column in table.items():
        texts = pd.Series(reading.missing_in(name), dtype=object)
        values = pd.to_numeric(texts, errors="coerce").dropna()
        if column.dtype.kind == "M":
            days = pd.to_datetime(texts[texts.str.fullmatch(r"\d{4}-\d\d-\d\d")], errors="coerce").dropna()
            is_marker = column.dt.tz_localize(None).dt.normalize().isin(days)
        elif is_number(column):
            is_marker = column.isin(values.astype("float32") if column.dtype == "float32" else values)
        else:
            is_marker = column.isin([*texts, *values]) & (column.dtype.kind != "b")
        if is_marker.any():
            table[name] = column.mask(is_marker)
    return table
