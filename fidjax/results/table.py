"""The columns of `Audit.candidates`, in their order and with types that do not depend on pandas' version."""

from pathlib import Path

import numpy as np
import pandas as pd

from fidjax.files import replacing

COLUMNS = [
    "feature", "measure", "band_low", "band_high", "size_free", "direction", "status", "subgroup", "in_words",
    "method", "train_size", "train_fid", "train_bound", "rows", "size", "population", "in_subgroup", "fid",
    "ci_low", "ci_high", "p_adjusted", "fid_values", "fid_use", "kind", "impact", "impact_low", "share",
    "verdict", "duplicate_of", "detectable", "spread", "spread_inside", "solver", "rounds", "gap", "target_class",
]  # fmt: skip
TEXT = "feature", "measure", "status", "subgroup", "in_words", "method", "kind", "verdict", "solver", "target_class"
_TYPES = {"size_free": bool, "direction": np.int64, "duplicate_of": "Int64"}


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reindex(columns=COLUMNS)
    columns = {
        name: pd.Series(np.where(column.isna(), None, column.to_numpy(object)), dtype=object)
        if name in TEXT
        else pd.Series(column.array).astype(_TYPES.get(name, float))
        for name, column in table.items()
    }
    return pd.DataFrame(columns).rename_axis("id")


def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One below the other. An empty one has no say in the columns' types."""
    return pd.concat([table for table in tables if len(table)] or tables[-1:])


def as_text_cells(table: pd.DataFrame) -> pd.DataFrame:
    """For CSV: a spreadsheet would run a cell that starts like a formula, so it gets an apostrophe."""

    def guarded(cell: object) -> object:
        cell = ", ".join(map(str, cell)) if isinstance(cell, list) else cell
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ")[:1] in tuple("=+-@\t\r\n") else cell

    return table.apply(lambda column: column.astype(object).map(guarded) if column.dtype.kind == "O" else column)


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    with replacing(path) as draft:
        as_text_cells(table).to_csv(draft, encoding="utf-8-sig", index=table.index.name is not None)
