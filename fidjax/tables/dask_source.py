"""A Dask DataFrame as a source, and Parquet as the workers read it."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.tables.arrow import to_frame
from fidjax.tables.frames import mix, row_hashes
from fidjax.tables.markers import without_markers_in
from fidjax.tables.memory import as_frame
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.partitions import PartitionContents, common_dtypes, with_dtypes
from fidjax.tables.reading import Reading
from fidjax.tables.sources import Source
from fidjax.types import Name, TableLike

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


def _inspected(piece: pd.DataFrame, name: str) -> tuple[_Glance, PartitionContents]:
    return _Glance.of(piece), PartitionContents.of(as_frame(piece, name))


def _as_before(piece: pd.DataFrame, before: _Glance, empty: pd.DataFrame, name: str) -> pd.DataFrame:
    """With the dtypes of `empty`."""
    if _Glance.of(piece) != before:
        raise InputError(
            f"{name} gives other rows, or another order, each time that Dask computes it, so its split would not "
            "hold. Call .persist() on it, or write it to Parquet."
        )
    return with_dtypes(as_frame(piece, name), empty)


def _is_shuffled(frame: TableLike) -> bool:
    """By one of Dask's methods that put rows in the order in which they arrive."""
    return any(_RACING.search(type(step).__name__) for step in frame.optimize(fuse=False).expr.walk())


def _from_array(array: TableLike, name: str) -> TableLike:
    if getattr(array, "ndim", None) not in (1, 2):
        raise InputError(f"{name} must be a Dask DataFrame, or a Dask array of rows and columns.")
    return dd.from_dask_array(array if array.ndim == 1 else array.rechunk({1: -1}))


class DaskSource(Source):
    def __init__(
        self,
        frame: TableLike,
        name: str,
        lengths: Sequence[int] | None = None,
        reading: Reading = Reading(),  # noqa: B008 (it is frozen)
        prefix: str | None = None,
    ) -> None:
        """`lengths` are given only for our own reading of Parquet."""
        if is_array := not hasattr(frame, "index"):
            frame = _from_array(frame, name)
        frame = frame.to_frame() if frame.ndim == 1 else frame
        frame = frame.add_prefix(prefix) if is_array and prefix else frame
        frame = frame.map_partitions(without_markers_in, reading, meta=frame._meta) if reading.missing else frame
        self.name, self.empty, self.labelled = name, frame._meta, lengths is None and not is_array
        if is_shuffled := lengths is None and _is_shuffled(frame):
            note(f"{name} has no fixed row order, so it is computed once and kept in memory. Parquet would stream.")
            frame = frame.persist()
        self.frame, self.pieces = frame, frame.to_delayed()
        if lengths is None:
            inspected = dask.compute(*(dask.delayed(_inspected)(piece, name) for piece in self.pieces))
            glances, contents = zip(*inspected, strict=True)
            self.empty = common_dtypes(contents, reading.codes)
            empty = dask.delayed(self.empty, traverse=False)
            self.pieces = [
                dask.delayed(_as_before)(piece, dask.delayed(glance, traverse=False), empty, name)
                for piece, glance in zip(self.pieces, glances, strict=True)
            ]
            self.has_any_order = is_shuffled and all(glance.is_numbered for glance in glances)
            lengths = [glance.rows for glance in glances]
        self.starts = np.cumsum([0, *lengths])
        self.count = int(self.starts[-1])

    def between(self, start: int, stop: int) -> Delayed:
        """A range of rows, as a delayed table."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], "right") - 1
        offset = int(self.starts[first])
        return dask.delayed(_cut)(self.pieces[first : last + 1], start - offset, stop - offset)

    def chunks(self, size: int, columns: Sequence[Name], as_levels: Collection[Name] = ()) -> Iterator[pd.DataFrame]:
        for start in range(0, self.count, size):
            yield self.between(start, min(start + size, self.count)).compute()[list(columns)]

    def row_labels(self) -> pd.Index:
        first, *others = dask.compute(*(piece.index for piece in self.pieces))
        return first.append(others)

    def _read_labels(self) -> pd.Index | None:
        return self.row_labels() if self.labelled else None


def _cut(pieces: list[pd.DataFrame], start: int, stop: int) -> pd.DataFrame:
    return (pieces[0] if len(pieces) == 1 else pd.concat(pieces)).iloc[start:stop]


def _row_group(file: int, group: int, source: ParquetSource) -> pd.DataFrame:
    tables = source.tables(file, 1 << 16, source.schema.names, [group])
    return to_frame(pa.concat_tables(list(tables) or [source.schema.empty_table()]), source.traits)


def on_cluster(source: Source) -> Source:
    """Parquet is read by the workers, a row group each, so they must see the same files."""
    if not isinstance(source, ParquetSource):
        return source
    if source.temporary:
        raise InputError(f"The workers cannot read {source.name}. Convert it to Parquet where they see it.")
    shared, pieces, lengths = dask.delayed(source, traverse=False), [], []
    for number, file in enumerate(source.files):
        pieces += [dask.delayed(_row_group)(number, group, shared) for group in range(len(file.group_lengths))]
        lengths += file.group_lengths
    with dask.config.set({"dataframe.convert-string": False}):  # or it would turn any objects into text
        return DaskSource(dd.from_delayed(pieces, source.empty, verify_meta=False), source.name, lengths)
