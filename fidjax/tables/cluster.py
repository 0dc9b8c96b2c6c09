"""Parts that live on a Dask cluster: each pass runs on the workers, and its results come back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax import runtime
from fidjax.errors import InputError
from fidjax.notices import collect_notes, note
from fidjax.tables.frames import as_frame
from fidjax.tables.parts import Explain, Parts, Role, Rows, Split, with_explained
from fidjax.tables.sources import FrameSource, ParquetSource, Source

try:
    import dask
    import dask.dataframe as dd
    from distributed import Client, default_client
except ImportError:
    raise InputError("A cluster needs Dask. Install fidjax with the extra dask.") from None

T = TypeVar("T")


def connect(address: str) -> Client:
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Start one, or check it.") from None


class DaskSource(Source):
    def __init__(self, frame: Any, name: str, lengths: Sequence[int] | None = None) -> None:
        frame = frame.to_frame() if frame.ndim == 1 else frame
        self.name, self.empty, self.pieces = name, as_frame(frame._meta, name), frame.to_delayed()
        self.labelled = lengths is None
        if lengths is None:
            lengths = dask.compute(*(dask.delayed(len)(piece) for piece in self.pieces))
        self.starts = np.cumsum([0, *lengths])
        self.count = int(self.starts[-1])

    def between(self, start: int, stop: int) -> Any:
        """These rows, as a delayed table."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], "right") - 1
        offset = int(self.starts[first])
        return dask.delayed(_cut)(self.pieces[first : last + 1], start - offset, stop - offset)

    def chunks(self, size: int, columns: Sequence[Any]) -> Iterator[pd.DataFrame]:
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


def _assemble(split: Split, start: int, tables: dict[str, Any], columns: Any, labelled: list[str]) -> Rows:
    for name in labelled[1:]:
        if not tables[name].index.equals(tables[labelled[0]].index):
            raise InputError(
                f"The rows do not line up: {labelled[0]} and {name} have different indexes after row "
                f"{start:,}. Make them columns of one Dask DataFrame."
            )
    return split.rows(start, {name: table[columns[name]] for name, table in tables.items()})


def _run(function: Callable[[Rows], T], rows: Rows, where: runtime.Runtime) -> tuple[int, T, list[str]]:
    with runtime.use(where.device, where.memory), collect_notes() as notes:
        return len(rows), function(rows), notes


def _result(outcome: tuple[int, T, list[str]]) -> T:
    return outcome[1]


def _client() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


@dataclass(frozen=True)
class ClusterParts(Parts):
    client: Client | None
    """None to compute in this process."""
    pieces: list[Any]

    @classmethod
    def of(cls, roles: dict[str, Role], split: Split, size: int, client: Client | None) -> "ClusterParts":
        sources = {source: on_cluster(source) for source in {role.source for role in roles.values()}}
        roles = {name: Role(sources[role.source], role.columns) for name, role in roles.items()}
        spread = [role.source for role in roles.values() if isinstance(role.source, DaskSource)]
        count = next(iter(roles.values())).source.count
        edges = np.unique(spread[0].starts) if spread else np.append(np.arange(0, count, size), count)
        labelled = [n for n, r in roles.items() if r.source.index is not None or getattr(r.source, "labelled", False)]
        columns = dask.delayed({name: role.columns for name, role in roles.items()}, traverse=False)
        pieces = []
        for first, last in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            for start in range(first, last, size):
                stop = min(start + size, last)
                read = {source: _between(source, start, stop) for source in sources.values()}
                tables = {name: read[role.source] for name, role in roles.items()}
                pieces.append(dask.delayed(_assemble)(split, start, tables, columns, labelled))
        return cls(roles, split, client or _client(), pieces)

    def _tasks(self, function: Callable[[Rows], Any]) -> list[Any]:
        # As one node of the graph, the function and its model go to the scheduler once.
        shared = dask.delayed(_Parcel(function), traverse=False)
        return [dask.delayed(_run)(shared, piece, runtime.current()) for piece in self.pieces]

    def map(self, function: Callable[[Rows], T], only: Collection[Any] | None = None) -> Iterator[tuple[int, T]]:
        tasks, client = self._tasks(function), self.client
        futures = client.compute(tasks, optimize_graph=False) if client else []
        while tasks:
            task = tasks.pop(0)
            count, result, notes = futures.pop(0).result() if client else task.compute()
            for text in notes:
                note(text)
            yield count, result

    def describe(self) -> str:
        if self.client is None:
            return super().describe()
        workers = self.first(lambda _: runtime.current().describe())
        return f"{super().describe()}, and {len(self.client.nthreads())} Dask workers with {workers}"

    def first(self, function: Callable[[Rows], T]) -> T:
        return next(replace(self, pieces=self.pieces[:1]).map(function))[1]

    def explained(self, explain: Explain, names: list[Any] | None, key: str, folder: Path | None) -> Parts:
        outcomes = self._tasks(lambda rows: with_explained(rows, explain(rows.features), names))
        # Persisted parts keep their recipe, so those of a lost worker are made again.
        outcomes = dask.persist(*outcomes, optimize_graph=False, scheduler=self.client)
        for notes in dask.compute(*(outcome[2] for outcome in outcomes), optimize_graph=False, scheduler=self.client):
            for text in notes:
                note(text)
        return replace(self, pieces=[dask.delayed(_result)(outcome) for outcome in outcomes])


class _Parcel:
    """Keeps Dask from looking inside a function's arguments."""

    def __init__(self, function: Callable[[Rows], Any]) -> None:
        self.function = function

    def __call__(self, rows: Rows) -> Any:
        return self.function(rows)


def _between(source: Source, start: int, stop: int) -> Any:
    if isinstance(source, FrameSource):
        return dask.delayed(source.frame.iloc[start:stop], traverse=False)
    assert isinstance(source, DaskSource)
    return source.between(start, stop)
