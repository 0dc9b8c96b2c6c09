"""Read a wide Parquet file within the memory budget.

Arrow holds a decoded page and a dictionary for each column that it reads, however few rows it is asked for. So a row
group is decoded a few columns at a time into the temporary folder, and its rows are then read from there.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from fidjax import runtime
from fidjax.errors import InputError

_BYTES_FOR_A_VALUE, _MOST_FOR_A_COLUMN = 24, 5 * 2**19
_LEAST_COLUMNS = 64


def columns_at_once(group_rows: int) -> int:
    """As many columns as take at most half of the budget."""
    bytes_each = min(_BYTES_FOR_A_VALUE * max(group_rows, 1), _MOST_FOR_A_COLUMN)
    return max(runtime.current().host_budget // (2 * bytes_each), _LEAST_COLUMNS)


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"A wide table is read by way of {tempfile.gettempdir()}, which failed ({error}). Make room there, set "
            "TMPDIR to another folder, or raise memory."
        ) from None


def _set_aside(batches: Iterator[pa.RecordBatch], file: IO[bytes]) -> pa.RecordBatchReader:
    writer = None
    for batch in batches:
        with _needing_room():
            writer = writer or pa.ipc.new_stream(file, batch.schema)
            writer.write_batch(batch)
    with _needing_room():
        file.seek(0)
    return pa.ipc.open_stream(file)


def wide_batches(
    parquet: pq.ParquetFile, size: int, group: int, columns: list[str], at_once: int
) -> Iterator[pa.RecordBatch]:
    """Of one row group, which has rows."""
    with ExitStack() as files:
        readers = []
        for start in range(0, len(columns), at_once):
            with _needing_room():
                file = files.enter_context(tempfile.TemporaryFile(prefix="fidjax-"))
            readers.append(_set_aside(parquet.iter_batches(size, [group], columns[start : start + at_once]), file))
        pa.default_memory_pool().release_unused()
        for pieces in zip(*readers, strict=True):
            arrays = [array for piece in pieces for array in piece.columns]
            yield pa.record_batch(arrays, [name for piece in pieces for name in piece.schema.names])
