"""Whatever a user holds in memory, as pandas, with the dtypes that the same table has when it comes from a file."""

from decimal import Decimal
from numbers import Integral, Real

import numpy as np
import pandas as pd
import pyarrow as pa

from fidjax.errors import InputError
from fidjax.tables import arrow
from fidjax.tables.frames import check_names, dense
from fidjax.types import TableLike

_MAYBE_NUMBERS = "floating", "integer", "mixed-integer-float", "decimal", "mixed", "mixed-integer"


def from_arrow(table: pa.Table, role: str) -> pd.DataFrame:
    """An index that pandas stored in it is its index again."""
    check_names(table.column_names, role)
    columns = {name: arrow.whole_column(table[name]) for name in table.column_names}
    frame = pd.DataFrame(columns, pd.RangeIndex(len(table)))
    if labels := arrow.index_columns(table.schema):
        return frame.set_index(labels)
    steps = arrow.stored_range(table.schema, len(table))
    return frame if steps is None else frame.set_axis(steps)


def _objects_as_numbers(column: pd.Series) -> pd.Series:
    """Or as they are, if any is not a number."""
    present = column.dropna()
    if not all(isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in present):
        return column
    if not all(isinstance(value, Integral) for value in present):
        return pd.Series(column.to_numpy(float, na_value=np.nan))
    try:
        return arrow.whole_column(pa.chunked_array([pa.array(column.where(column.notna(), None), pa.int64())]))
    except (OverflowError, pa.ArrowInvalid):
        return column  # codes, too long to compute with


def _standard(column: pd.Series) -> pd.Series:
    """The column itself, if it needs no change."""
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) or (isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA):
        return arrow.whole_column(pa.chunked_array(pa.table({"": pa.array(column)})[0]))
    if not pd.api.types.is_object_dtype(dtype):
        return column
    held = pd.api.types.infer_dtype(column)
    if held == "boolean" and column.notna().all():
        return column.astype(bool)
    return _objects_as_numbers(column) if held in _MAYBE_NUMBERS else column


def standardised(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers as numbers, whatever held them, and text as pandas reads it. The frame that is given stays as it is."""
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, np.dtype) or dtype.kind == "O":
            column = frame.iloc[:, at]
            if (standard := _standard(column)) is not column:
                frame.isetitem(at, standard.set_axis(frame.index))
    return frame


def _from_columns(columns: list[TableLike], role: str) -> pd.DataFrame:
    frames = [as_frame(column, str(at)) for at, column in enumerate(columns)]
    if not all(frame.index.equals(frames[0].index) for frame in frames):
        raise InputError(f"The columns of {role} have different lengths or indexes. Put them in one table.")
    return pd.concat(frames, axis=1)


def is_list_of_columns(data: TableLike) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(type(one).__name__ == "Series" for one in data)


def _without_int128(data: TableLike) -> TableLike:
    """For a Polars table. Arrow has no such type, so they become 64 bits or, if too long to compute with, codes."""
    import polars

    if isinstance(data, polars.Series):
        return _without_int128(data.to_frame()).to_series()
    for name in (name for name, dtype in data.schema.items() if str(dtype) in ("Int128", "UInt128")):
        narrow = data[name].cast(polars.Int64, strict=False)
        fits = narrow.null_count() == data[name].null_count()
        data = data.with_columns(narrow if fits else data[name].cast(polars.String))
    return data


def _as_pandas(data: TableLike, role: str) -> pd.DataFrame:
    data = data.collect() if hasattr(data, "collect_schema") and hasattr(data, "collect") else data  # lazy Polars
    data = _without_int128(data) if type(data).__module__.startswith("polars") else data
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.to_frame(role if data.name is None else data.name) if isinstance(data, pd.Series) else data
    name, data = getattr(data, "name", None) or role, data.to_arrow() if hasattr(data, "to_arrow") else data
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({name: data}), role)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.table(data), role)
    if hasattr(data, "to_pandas"):
        return _as_pandas(data.to_pandas(), role)
    if is_list_of_columns(data):
        return _from_columns(data, role)
    if str(getattr(data, "dtype", "")).startswith(("bfloat", "float8")):  # pandas has no such numbers
        data = np.asarray(data).astype(np.float32)
    try:
        return pd.DataFrame(dense(data, None) if hasattr(data, "shape") else data).infer_objects()
    except (ValueError, TypeError) as error:
        raise InputError(f"{role} must be a table of rows and columns, or a path ({error}).") from None


def as_frame(data: TableLike, role: str) -> pd.DataFrame:
    """A DataFrame from pandas, Polars, Arrow, NumPy, JAX, a sparse matrix, or a dict or a list of columns."""
    frame = _as_pandas(data, role)
    check_names(frame.columns, role)
    return standardised(frame)
