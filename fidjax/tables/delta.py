"""A Delta table's current files, its partitions' values and its columns, as `deltalake` reads them from its log."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fidjax.errors import InputError, blaming

LOG = "_delta_log"


class Snapshot(NamedTuple):
    partitions: dict[Path, dict[str, object]]
    """By each current file, its value of each partition column."""
    keys: pa.Schema
    """The partition columns."""
    columns: pa.Schema
    """The others. An early file may lack some."""


def snapshot_of(folder: Path) -> Snapshot:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(f"{folder} is a Delta table. Install fidjax with the extra delta.") from None
    remedy = "Read it with deltalake or Spark, and give that table, or export it to Parquet."
    with blaming(f"The Delta table {folder} could not be read", remedy):
        table = DeltaTable(folder)
        metadata, schema = table.metadata(), pa.schema(table.schema().to_arrow())
        # Its files are streamed as they are, so nothing else may stand between them and its rows.
        if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
            raise InputError(f"The files of the Delta table {folder} have other names for its columns. {remedy}")
        if any(batch.num_rows for batch in table.deletion_vectors()):
            raise InputError(f"The Delta table {folder} has deletion vectors. {remedy}")
        files, keys = pa.table(table.get_add_actions()), metadata.partition_columns
        values = files["partition"].to_pylist() if keys else [{}] * len(files)
        partitions = dict(zip((folder / unquote(name) for name in files["path"].to_pylist()), values, strict=True))
    columns = [field for field in schema if field.name not in keys]
    return Snapshot(partitions, pa.schema(map(schema.field, keys)), pa.schema(columns))
