"""A Dask DataFrame as a source, and Parquet as the workers read it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.tables.frames import as_frame, mix, row_hashes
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

_GLANCED_ROWS = 64
_RACING = re.compile("DiskShuffle|P2P")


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


class _Glance(NamedTuple):
    """Enough of a partition to tell whether it comes out the same another time."""

    rows: int
    digest: int
    is_numbered: bool
    """Whether its index only counts its rows."""

    @classmethod
    def of(cls, piece: pd.DataFrame) -> "_Glance":
        some = piece.iloc[:: max(len(piece) // _GLANCED_ROWS, 1)]
        plain = [column if column.dtype.kind in "biufmM" else column.astype(str) for _, column in some.items()]
        hashes = row_hashes(pd.DataFrame(dict(enumerate(column.array for column in plain))))
        digest = int(mix(hashes + np.arange(len(hashes), dtype=np.uint64)).sum())
        return cls(len(piece), digest, piece.index.equals(pd.RangeIndex(len(piece))))


def _as_before(piece: pd.DataFrame, before: _Glance, name: str) -> pd.DataFrame:
    if _Glance.of(piece) != before:
        raise InputError(
            f"{name} gives other rows, or another order, each time that Dask computes it, so its split would not "
            "hold. Call .persist() on it, or write it to Parquet."
        )
    return piece


def _is_shuffled(frame: Table) -> bool:
    """By one of Dask's methods that put rows in the order in which they arrive."""
    return any(_RACING.search(type(step).__name__) for step in frame.optimize(fuse=False).expr.walk())


class DaskSource(Source):
    def __init__(self, frame: Table, name: str, lengths: Sequence[int] | None = None) -> None:
        """`lengths` are given only for our own reading of Parquet."""
        frame = frame.to_frame() if frame.ndim == 1 else frame
        self.name, self.empty, self.labelled = name, as_frame(frame._meta, name), lengths is None
        if is_shuffled := lengths is None and _is_shuffled(frame):
            note(f"{name} has no fixed row order, so it is computed once and kept in memory. Parquet would stream.")
            frame = frame.persist()
        self.frame, self.pieces = frame, frame.to_delayed()
        if lengths is None:
            glances = dask.compute(*map(dask.delayed(_Glance.of), self.pieces))
            self.pieces = [
                dask.delayed(_as_before)(piece, dask.delayed(glance, traverse=False), name)
                for piece, glance in zip(self.pieces, glances, strict=True)
            ]
            self.has_any_order = is_shuffled and all(glance.is_numbered for glance in glances)
            lengths = [glance.rows for glance in glances]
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

    def row_labels(self) -> pd.Index:
        first, *others = dask.compute(*(piece.index for piece in self.pieces))
        return first.append(others)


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
