"""A Delta table's current files, its partitions' values and its columns, as `deltalake` reads them from its log."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.dataset as ds

from fidjax.errors import InputError, blaming

LOG = "_delta_log"


class Snapshot(NamedTuple):
    partitions: dict[Path, dict[str, object]]
    """By each current file, its value of each partition column that has one."""
    keys: pa.Schema
    """The partition columns."""
    columns: pa.Schema
    """The others. An early file may lack some."""


def snapshot_of(folder: Path) -> Snapshot:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(f"{folder} is a Delta table. Install fidjax with the extra delta.") from None
    remedy = "Read it with Spark, and give that table, or export it to Parquet."
    with blaming(f"The Delta table {folder} could not be read", remedy):
        table = DeltaTable(folder)
        dataset, keys = table.to_pyarrow_dataset(), table.metadata().partition_columns
        partitions = {
            folder / fragment.path: ds.get_partition_keys(fragment.partition_expression)
            for fragment in dataset.get_fragments()
        }
    columns = [field for field in dataset.schema if field.name not in keys]
    return Snapshot(partitions, pa.schema(map(dataset.schema.field, keys)), pa.schema(columns))
