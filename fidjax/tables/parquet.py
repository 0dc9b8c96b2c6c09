"""Parquet files and folders as a source."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError, listed
from fidjax.tables.frames import as_frame
from fidjax.tables.sources import Source
from fidjax.types import Name


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Could not read {path} ({reason}). Restore or remove that file.") from None


def _natural(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


class ParquetSource(Source):
    """A file, or a folder's files in natural order. Folders named `key=value` give a column each."""

    def __init__(self, path: Path, name: str, temporary: tempfile.TemporaryDirectory[str] | None = None) -> None:
        self.name, self.path, self.temporary = name, path.resolve(), temporary
        path = self.path
        found = path.rglob("*") if path.is_dir() else []
        visible = [f for f in found if f.is_file() and not any(p[0] in "._" for p in f.relative_to(path).parts)]
        self.files = sorted(visible, key=_natural) if path.is_dir() else [path]
        if not self.files:
            raise InputError(f"The folder {path} holds no Parquet file.")
        self.lengths, schemas = [], []
        for file in self.files:
            with naming_faults(file), pq.ParquetFile(file) as parquet:
                self.lengths.append(parquet.metadata.num_rows)
                schemas.append(parquet.schema_arrow)
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise InputError(f"{file} and {self.files[0].name} differ in the columns {listed(sorted(odd))}.")
        self.count, self.metadata = sum(self.lengths), schemas[0].metadata or {}
        labels = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        with naming_faults(path):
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

    def batches(
        self, file: Path, size: int, columns: Sequence[Name], groups: list[int] | None = None
    ) -> Iterator[pa.Table]:
        """One file's rows, or those of some of its row groups, in the types that all files share."""
        keys, schema = self.keys[file], pa.schema([self.schema.field(column) for column in columns])
        with naming_faults(file), pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as parquet:
            for batch in parquet.iter_batches(size, groups, [c for c in columns if c not in keys]):
                arrays = [pa.repeat(keys[c], len(batch)) if c in keys else batch[c] for c in columns]
                yield pa.table(arrays, list(columns)).cast(schema)

    def chunks(self, size: int, columns: Sequence[Name]) -> Iterator[pd.DataFrame]:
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
