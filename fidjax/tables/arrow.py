"""From Arrow to pandas, with dtypes that are those of the whole table, whichever of its rows are converted."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

from fidjax import runtime

EXACT_WHOLE = 2**53
"""A float cannot tell apart the whole numbers past this."""


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Decimals are numbers, there is one type of text, and a dictionary's index can hold the levels of any table."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), plain_type(kind.value_type), kind.ordered)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.float64() if pa.types.is_decimal(kind) else kind


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, plain_type(field.type)) for field in schema])


def without_markers(column: pa.Array, missing: Collection[str]) -> pa.Array:
    """With nulls for the values that the user calls missing. Numbers match as numbers, so -999 is -999.0."""
    kind = column.type
    if not missing:
        return column
    if pa.types.is_dictionary(kind):
        is_kept = without_markers(column.dictionary, missing).is_valid()
        places = pc.if_else(is_kept, pc.subtract(pc.cumulative_sum(is_kept.cast(pa.int32())), 1), None)
        codes = places.take(column.indices).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(codes, column.dictionary.filter(is_kept), ordered=kind.ordered)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        markers = pa.array(
            pd.to_numeric(pd.Series(list(missing), dtype=object), errors="coerce").dropna(), pa.float64()
        )
        rounded = markers.cast(kind).cast(pa.float64()) if pa.types.is_floating(kind) else markers
        is_marker = pc.is_in(column.cast(pa.float64(), safe=False), rounded)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        is_marker = pc.is_in(column, pa.array(list(missing), kind))
    elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        is_marker = pc.is_in(pc.strftime(column, "%Y-%m-%d"), pa.array(list(missing), pa.string()))
    else:
        return column
    return pc.if_else(is_marker, None, column)


def cast(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # a direct cast does not give the nearest float
    return column.cast(kind)


@dataclass
class Traits:
    """What a column's dtype depends on, beyond its type. A chunk alone does not show it."""

    has_gaps: bool = False
    is_long: bool = False
    """Whether a float would round one of its whole numbers."""
    levels: dict[object, None] | None = None
    """Of a dictionary, in order. Without them, a chunk has its own."""

    @classmethod
    def of(cls, chunks: Iterable[pa.Array]) -> "Traits":
        traits = cls()
        for chunk in chunks:
            traits.has_gaps |= chunk.null_count > 0
            if pa.types.is_dictionary(chunk.type):
                traits.levels = (traits.levels or {}) | dict.fromkeys(chunk.dictionary.drop_null().to_pylist())
            elif pa.types.is_integer(chunk.type):
                traits.is_long |= any(abs(end or 0) > EXACT_WHOLE for end in pc.min_max(chunk).as_py().values())
        return traits

    def to_pandas(self, column: pa.ChunkedArray) -> pd.Series:
        """As pandas reads it, but a missing text is NaN in every version, and long whole numbers stay exact."""
        kind = column.type
        if pa.types.is_integer(kind) and self.has_gaps and self.is_long:
            dtype = pd.Int64Dtype() if pa.types.is_signed_integer(kind) else pd.UInt64Dtype()
            return column.to_pandas(types_mapper={kind: dtype}.get)
        values = column.to_pandas()
        if pa.types.is_dictionary(kind) and self.levels is not None:
            return values.cat.set_categories(list(self.levels), kind.ordered)
        if self.has_gaps and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            values = values.astype(float if pa.types.is_integer(kind) else object)
        return values.where(values.notna(), np.nan) if values.dtype == object and column.null_count else values


def changes_with_gaps(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def depends_on_rows(kind: pa.DataType) -> bool:
    return changes_with_gaps(kind) or pa.types.is_dictionary(kind)


def _matrix(table: pa.Table) -> Float[np.ndarray, "rows columns"]:
    """Floats of one type, copied once, into the array that the kernels will read."""
    matrix = runtime.aligned((table.num_columns, len(table)), np.dtype(table.schema[0].type.to_pandas_dtype()))
    for values, column in zip(matrix, table.columns, strict=True):
        np.concatenate([values[:0], *(chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks)], out=values)
    return matrix.T


def to_frame(table: pa.Table, traits: dict[str, Traits]) -> pd.DataFrame:
    """`table` has plain types. A column without traits needs none."""
    index, by_type = pd.RangeIndex(len(table)), dict[pa.DataType | None, list[str]]()
    for one in table.schema:
        by_type.setdefault(one.type if one.type in (pa.float32(), pa.float64()) else None, []).append(one.name)
    others = {name: traits.get(name, Traits()).to_pandas(table[name]) for name in by_type.pop(None, [])}
    floats = (pd.DataFrame(_matrix(table.select(names)), index, names, copy=False) for names in by_type.values())
    return pd.concat([pd.DataFrame(others, index), *floats], axis=1)[table.column_names]


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored its index."""
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if isinstance(name, str) and name in schema.names]


def stored_range(schema: pa.Schema, rows: int) -> pd.RangeIndex | None:
    """An index that runs in even steps has no column, only a description. It outlives a cut to fewer rows."""
    for described in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(described, dict):
            labels = pd.RangeIndex(described["start"], described["stop"], described["step"])
            return labels if len(labels) == rows else None
    return None


def whole_column(column: pa.ChunkedArray) -> pd.Series:
    column = cast(column, plain_type(column.type))
    return Traits.of(column.chunks).to_pandas(column)
