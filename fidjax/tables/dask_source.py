"""A Dask DataFrame as a source, and Parquet as the workers read it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError
from fidjax.tables.frames import as_frame
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.sources import Source
from fidjax.types import Name, Table

try:
    import dask
    import dask.dataframe as dd
    from dask.delayed import Delayed
    from distributed import Client, default_client
except ImportError:
    raise InputError("A cluster needs Dask. Install fidjax with the extra dask.") from None


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Start one, or check it.") from None


def current_client() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


class DaskSource(Source):
    def __init__(self, frame: Table, name: str, lengths: Sequence[int] | None = None) -> None:
        frame = frame.to_frame() if frame.ndim == 1 else frame
        self.name, self.empty, self.pieces = name, as_frame(frame._meta, name), frame.to_delayed()
        self.labelled = lengths is None
        if lengths is None:
            lengths = dask.compute(*(dask.delayed(len)(piece) for piece in self.pieces))
        self.starts = np.cumsum([0, *lengths])
        self.count = int(self.starts[-1])

    def between(self, start: int, stop: int) -> Delayed:
        """These rows, as a delayed table."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], "right") - 1
        offset = int(self.starts[first])
        return dask.delayed(_cut)(self.pieces[first : last + 1], start - offset, stop - offset)

    def chunks(self, size: int, columns: Sequence[Name]) -> Iterator[pd.DataFrame]:
        for start in range(0, self.count, size):
            yield self.between(start, min(start + size, self.count)).compute()[list(columns)]


def _cut(pieces: list[pd.DataFrame], start: int, stop: int) -> pd.DataFrame:
    return (pieces[0] if len(pieces) == 1 else pd.concat(pieces)).iloc[start:stop]


def _row_group(place: tuple[Path, int], source: ParquetSource) -> pd.DataFrame:
    batches = source.batches(place[0], 1 << 16, source.schema.names, [place[1]])
    return pa.concat_tables([source.schema.empty_table(), *batches]).to_pandas()


def on_cluster(source: Source) -> Source:
    """Parquet is read by the workers, a row group each, so they must see the same files."""
    if not isinstance(source, ParquetSource):
        return source
    if source.temporary:
        raise InputError(f"The workers cannot read {source.name}. Convert it to Parquet where they see it.")
    places, lengths = [], []
    for file in source.files:
        metadata = pq.read_metadata(file)
        places += [(file, group) for group in range(metadata.num_row_groups)]
        lengths += [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    shared = dask.delayed(source, traverse=False)
    pieces = [dask.delayed(_row_group)(place, shared) for place in places]
    return DaskSource(dd.from_delayed(pieces, source.empty, verify_meta=False), source.name, lengths)
