"""A table that can be read in chunks of a given size: one in memory, or Parquet on disk."""

import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError, listed
from fidjax.files import replacing
from fidjax.notices import step
from fidjax.tables.dialect import TextFile
from fidjax.tables.frames import as_frame
from fidjax.tables.typed import Reading, typed_chunks

IN_MEMORY_BYTES = 2**27
"""A text file that takes more than this once it is typed goes to a temporary Parquet file."""


class Source(ABC):
    name: str
    count: int
    empty: pd.DataFrame
    """No rows, but the columns and their dtypes."""
    index: pd.Index | None = None
    """The labels of a pandas table, which must agree with those of the tables beside it."""

    @abstractmethod
    def chunks(self, size: int, columns: Sequence[Any]) -> Iterator[pd.DataFrame]: ...


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame, name: str, labelled: bool = False) -> None:
        self.frame, self.name, self.count, self.empty = frame, name, len(frame), frame.iloc[:0]
        self.index = frame.index if labelled else None

    def chunks(self, size: int, columns: Sequence[Any]) -> Iterator[pd.DataFrame]:
        for start in range(0, self.count, size):
            yield self.frame.iloc[start : start + size][list(columns)]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Could not read {path} ({reason}). Restore or remove that file.") from None


def _natural(path: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


class ParquetSource(Source):
    """A file, or a folder's files in natural order. Folders named `key=value` give a column each."""

    def __init__(self, path: Path, name: str, temporary: Any = None) -> None:
        self.name, self.path, self.temporary = name, path.resolve(), temporary
        path = self.path
        found = path.rglob("*") if path.is_dir() else []
        visible = [f for f in found if f.is_file() and not any(p[0] in "._" for p in f.relative_to(path).parts)]
        self.files = sorted(visible, key=_natural) if path.is_dir() else [path]
        if not self.files:
            raise InputError(f"The folder {path} holds no Parquet file.")
        self.lengths, schemas = [], []
        for file in self.files:
            with _reading(file), pq.ParquetFile(file) as parquet:
                self.lengths.append(parquet.metadata.num_rows)
                schemas.append(parquet.schema_arrow)
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise InputError(f"{file} and {self.files[0].name} differ in the columns {listed(sorted(odd))}.")
        self.count, self.metadata = sum(self.lengths), schemas[0].metadata or {}
        labels = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        with _reading(path):
            plain = [pa.schema([(f.name, _plain(f.type)) for f in s if f.name not in labels]) for s in schemas]
            self.schema = pa.unify_schemas(plain, promote_options="permissive")
        self.keys = {file: self._keys(file) for file in self.files}
        for key in self.keys[self.files[0]]:
            whole = all(re.fullmatch(r"-?\d+", keys.get(key) or "0") for keys in self.keys.values())
            self.schema = self.schema.append(pa.field(key, pa.int64() if whole else pa.string()))
        self.empty = as_frame(self.schema.empty_table().to_pandas(), name)

    def _keys(self, file: Path) -> dict[str, str | None]:
        folders = file.relative_to(self.path).parts[:-1]
        pairs = [unquote(folder).split("=", 1) for folder in folders if "=" in folder]
        named = [(key, value) for key, value in pairs if key not in self.schema.names]
        return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in named}

    def batches(self, file: Path, size: int, columns: Sequence[str], groups: Any = None) -> Iterator[pa.Table]:
        """One file's rows, or those of some of its row groups, in the types that all files share."""
        keys, schema = self.keys[file], pa.schema([self.schema.field(column) for column in columns])
        with _reading(file), pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(size, groups, [c for c in columns if c not in keys]):
                arrays = [pa.repeat(keys[c], len(batch)) if c in keys else batch[c] for c in columns]
                yield pa.table(arrays, list(columns)).cast(schema)

    def chunks(self, size: int, columns: Sequence[Any]) -> Iterator[pd.DataFrame]:
        waiting = None
        for file in self.files:
            for batch in self.batches(file, size, columns):
                waiting = batch if waiting is None else pa.concat_tables([waiting, batch])
                while len(waiting) >= size:
                    yield waiting[:size].to_pandas()
                    waiting = waiting[size:]
        if waiting is not None and len(waiting):
            yield waiting.to_pandas()


def _plain(kind: pa.DataType) -> pa.DataType:
    """Decimals are numbers, and a dictionary's index must hold the levels of every file."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type)
    return pa.float64() if pa.types.is_decimal(kind) else kind


def _text_source(path: Path, reading: Reading) -> Source:
    kept: list[pa.Table] = []
    writer = None
    with step(f"Reading {path.name}"), ExitStack() as stack:
        for chunk in typed_chunks(TextFile(path, reading.sheet), reading):
            kept.append(chunk)
            if writer is None and sum(table.nbytes for table in kept) > IN_MEMORY_BYTES:
                folder = tempfile.TemporaryDirectory(prefix="fidjax-")
                draft = stack.enter_context(replacing(Path(folder.name) / "table.parquet"))
                writer = stack.enter_context(pq.ParquetWriter(draft, chunk.schema))
            while writer is not None and kept:
                writer.write_table(kept.pop(0))
    if writer is not None:
        return ParquetSource(Path(folder.name) / "table.parquet", path.name, folder)
    if not kept:
        raise InputError(f"{path} has no rows below its header.")
    return FrameSource(pa.concat_tables(kept).to_pandas(), path.name)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_source(data: Any, role: str, reading: Reading = Reading()) -> Source:  # noqa: B008 (it is frozen)
    """The source for a path, a Dask DataFrame, or any table in memory."""
    if isinstance(data, Source):
        return data
    if hasattr(data, "to_delayed"):
        from fidjax.tables.cluster import DaskSource

        return DaskSource(data, role)
    if not is_path(data):
        return FrameSource(as_frame(data, role), role, isinstance(data, pd.DataFrame | pd.Series))
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path given for {role}.")
    if path.is_dir():
        return ParquetSource(path, path.name)
    with _reading(path), path.open("rb") as file:
        parquet = file.read(4) == b"PAR1" or path.suffix == ".parquet"
    return ParquetSource(path, path.name) if parquet else _text_source(path, reading)


def whole(source: Source) -> pd.DataFrame:
    return next(source.chunks(max(source.count, 1), source.empty.columns), source.empty)


def read_table(path: str | os.PathLike[str], **reading: Any) -> pd.DataFrame:
    """Read a whole file as the command line does. Takes `decimal`, `missing`, `text` and `sheet`."""
    return whole(open_source(path, "the table", Reading(**reading)))
