"""A column's values as numbers, levels or hashes, whichever dtype holds them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt64

from fidjax.errors import InputError, listed
from fidjax.types import Name, TableLike


def dense(matrix: TableLike, dtype: type | None = float) -> np.ndarray:
    """A sparse matrix, or anything else with a shape, as a NumPy array."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, dtype)


def check_names(names: Iterable[Name], role: str) -> None:
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise InputError(f"{role} repeats the column names {listed(repeated)}. Rename them.")


def is_flag(column: pd.Series) -> bool:
    """Whether it holds True and False. With gaps, pandas keeps those as objects."""
    return pd.api.types.is_bool_dtype(column) or (
        column.dtype == object and pd.api.types.infer_dtype(column) == "boolean"
    )


def is_duration(column: pd.Series) -> bool:
    return column.dtype.kind == "m"


def is_number(column: pd.Series) -> bool:
    """A duration is its seconds."""
    return is_duration(column) or (pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column))


def numbers(data: pd.Series | pd.DataFrame, role: str) -> Float[np.ndarray, "rows *columns"]:
    """As float64, with NaN for a missing value."""
    dtypes = {data.dtype} if isinstance(data, pd.Series) else set(data.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return data.to_numpy(np.float64)  # these have no gaps but NaN, so pandas need not look for any
    if any(dtype.kind == "m" for dtype in dtypes):
        is_column = isinstance(data, pd.Series)
        return (
            data.dt.total_seconds().to_numpy()
            if is_column
            else np.array([numbers(data[name], role) for name in data]).T
        )
    try:
        return data.to_numpy(np.float64, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"{role} must hold numbers ({error}).") from None


def finite_numbers(column: pd.Series) -> Float[np.ndarray, "rows"]:
    """With NaN for a value that is missing or infinite."""
    values = numbers(column, f"The column {column.name!r}")
    return np.where(np.isfinite(values), values, np.nan)


def label(value: object) -> str:
    """A level's name. A code has the same name whether it was read as an integer or as a float."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_code(value: object) -> str:
    """The same for 1, 1.0, True, and the text of any of them."""
    name = label(value)
    return {"False": "0", "True": "1"}.get(name, re.sub(r"^(-?\d+)\.0+$", r"\1", name))


def _distinct(column: pd.Series) -> tuple[Int[np.ndarray, "rows"], pd.Index]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        places = column.array.codes.astype(np.intp) + 1
        occurs = np.bincount(places, minlength=len(column.dtype.categories) + 1)[1:] > 0
        return np.append(-1, occurs.cumsum() - 1).take(places), column.dtype.categories[occurs]
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(f"The column {column.name!r} holds lists or records. Leave it out.") from None


def factorise(column: pd.Series) -> tuple[Int[np.ndarray, "rows"], tuple[str, ...]]:
    """Each row's place among the sorted names of the levels, or -1 where it is missing."""
    codes, found = _distinct(column)
    levels, places = np.unique(np.array([label(value) for value in found], object), return_inverse=True)
    return np.append(places, -1)[codes], tuple(levels)


def level_counts(codes: Int[np.ndarray, "rows"], levels: tuple[str, ...]) -> pd.Series:
    """The rows of each level that `factorise` found, the commonest first."""
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(levels)), pd.Index(levels, object))
    return counts.sort_values(ascending=False, kind="stable")


def plain_spelling(level: str) -> str:
    """The same for levels that differ only in Unicode form, letter case or spaces."""
    return unicodedata.normalize("NFD", "".join(level.split())).casefold()


def mix(values: UInt64[np.ndarray, "*n"]) -> UInt64[np.ndarray, "*n"]:
    """The SplitMix64 hash."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def cell_hashes(column: pd.Series) -> UInt64[np.ndarray, "rows"]:
    """A hash of each value, whichever dtype holds it."""
    if is_duration(column) or not (is_number(column) or is_flag(column)):
        return level_hashes(column)
    values = numbers(column, str(column.name)) + 0.0  # -0.0 is 0.0
    return mix(np.where(np.isnan(values), np.uint64(1), values.view(np.uint64)))


def level_hashes(column: pd.Series) -> UInt64[np.ndarray, "rows"]:
    """A hash of each value's name."""
    codes, levels = factorise(column)
    return mix(np.append(pd.util.hash_array(np.array(levels, object)), np.uint64(1)))[codes]


def key_hashes(column: pd.Series) -> UInt64[np.ndarray, "rows"]:
    """A hash of each identifier. Unlike `cell_hashes`, it tells apart whole numbers of any length."""
    if pd.api.types.is_integer_dtype(column):
        return mix(column.to_numpy().astype(np.uint64))
    if pd.api.types.is_float_dtype(column):
        values = numbers(column, str(column.name))
        is_whole = (values == values.round()) & (np.abs(values) < 2**63)
        return mix(np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), values.view(np.int64)).view("u8"))
    codes, found = _distinct(column)
    if is_number(keys := pd.Series(np.asarray(found)).infer_objects()):
        return key_hashes(keys)[codes]
    return mix(pd.util.hash_array(np.asarray(found.astype(str), object), categorize=False))[codes]


def row_hashes(frame: pd.DataFrame) -> UInt64[np.ndarray, "rows"]:
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        hashes = mix(hashes ^ cell_hashes(column))
    return hashes
