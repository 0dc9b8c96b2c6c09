"""One dtype for each column of a Dask table. Its partitions may differ, from each other and from what it declares."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.errors import listed
from fidjax.notices import note
from fidjax.tables.frames import is_number
from fidjax.types import Name

_AMOUNT = r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?"
_MANY = 20
"""Distinct values. Fewer may well be codes."""


class PartitionContents(NamedTuple):
    """Of one partition. Dask makes text of whatever was in an object column, so that text is looked into."""

    rows: int
    empty: pd.DataFrame
    filled: set[Name]
    truths: set[Name]
    """The columns of text that is all True or False."""
    amounts: dict[Name, bool]
    """The columns of text that is all numbers; and whether many have decimals."""

    @classmethod
    def of(cls, piece: pd.DataFrame) -> "PartitionContents":
        contents = cls(len(piece), piece.iloc[:0].copy(), set(piece.columns[piece.notna().any()]), set(), {})
        for name in (name for name in contents.filled if pd.api.types.infer_dtype(piece[name]) == "string"):
            texts = pd.Series(piece[name].dropna().unique(), dtype="string[pyarrow]")
            if texts.isin(["True", "False"]).all():
                contents.truths.add(name)
            elif texts.str.fullmatch(_AMOUNT).all():
                contents.amounts[name] = texts.str.contains(".", regex=False).sum() > _MANY
        return contents


def _common_column(name: Name, partitions: Sequence[PartitionContents], is_code: bool) -> pd.Series:
    filled = [partition for partition in partitions if name in partition.filled] or partitions[:1]
    columns = [partition.empty[name] for partition in filled]
    if all(name in partition.truths for partition in filled):
        return pd.Series(dtype="boolean")
    if (
        all(name in partition.amounts for partition in filled)
        and any(partition.amounts[name] for partition in filled)
        and not is_code
    ):
        return pd.Series(dtype=float)
    if all(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
        levels = dict.fromkeys(level for column in columns for level in column.cat.categories)
        return pd.Series(dtype=pd.CategoricalDtype(list(levels), columns[0].cat.ordered))
    # A partition that is all gaps has no dtype of its own, but the column must be able to hold them.
    has_gaps = any(name not in partition.filled and partition.rows for partition in partitions)
    dtypes = {column.dtype for column in columns}
    if len(dtypes) == 1 and not (has_gaps and columns[0].dtype.kind in "iub"):
        return columns[0]
    if not all(map(is_number, columns)):
        return pd.Series(dtype=object)
    is_exact = any(isinstance(dtype, pd.Int64Dtype) for dtype in dtypes) and all(one.kind == "i" for one in dtypes)
    return pd.Series(dtype="Int64" if is_exact else float)


def common_dtypes(partitions: Sequence[PartitionContents], codes: Collection[str]) -> pd.DataFrame:
    """A table with no rows."""
    empty = partitions[0].empty.copy()
    for at, name in enumerate(empty.columns):
        empty.isetitem(at, _common_column(name, partitions, str(name) in codes).array)
    if amounts := [
        name for name in empty if is_number(empty[name]) and any(name in partition.amounts for partition in partitions)
    ]:
        note(f"Dask holds {listed(amounts)} as text, which was read as numbers. Name any codes as categorical.")
    return empty


def with_dtypes(piece: pd.DataFrame, empty: pd.DataFrame) -> pd.DataFrame:
    piece = piece.copy(deep=False)
    for at, (dtype, (_, column)) in enumerate(zip(empty.dtypes, piece.items(), strict=True)):
        if isinstance(dtype, pd.CategoricalDtype):
            piece.isetitem(at, column.astype("category").cat.set_categories(dtype.categories, dtype.ordered))
        elif dtype == "boolean" and column.dtype.kind != "b":
            piece.isetitem(at, column.map({"True": True, "False": False}).astype(dtype))
        elif column.dtype != dtype:
            is_float = dtype == np.dtype(float)
            piece.isetitem(at, column.to_numpy(float, na_value=np.nan) if is_float else column.astype(dtype))
    return piece
