"""Parquet files and folders as a source."""

import base64
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError, listed
from fidjax.tables import arrow
from fidjax.tables.folders import Folder, list_folder
from fidjax.tables.frames import check_names
from fidjax.tables.reading import Reading
from fidjax.tables.sources import Source
from fidjax.tables.wide import columns_at_once, wide_batches
from fidjax.types import Name

_SCANNED_ROWS = 1 << 18
_READING = {
    "buffer_size": 1 << 16,
    "pre_buffer": False,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # in nanoseconds, Spark's 9999-12-31 would overflow
}


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        reason = (str(error).splitlines() or [""])[0]
        raise InputError(f"Could not read {path} ({reason}). Restore or remove that file.") from None


class _Stamp(NamedTuple):
    size: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> "_Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)


def _gapless(parquet: pq.ParquetFile, groups: list[pq.RowGroupMetaData]) -> frozenset[str]:
    """Arrow aborts the process if it is asked for damaged statistics, so two kinds of damage are ruled out first."""
    asked = {field.name for field in parquet.schema_arrow if arrow.changes_with_gaps(field.type)}
    next(parquet.iter_batches(1, columns=list(asked)), None)  # raises if the values do not suit the schema

    def has_no_nulls(chunk: pq.ColumnChunkMetaData, column: pq.ColumnSchema) -> bool:
        if chunk.physical_type != column.physical_type:
            raise ValueError(f"its types of {column.name!r} disagree")
        return chunk.statistics is not None and chunk.statistics.null_count == 0

    return frozenset(
        column.path
        for at, column in enumerate(parquet.schema)
        if column.path in asked and all(has_no_nulls(group.column(at), column) for group in groups)
    )


class File(NamedTuple):
    path: Path
    stamp: _Stamp
    schema: pa.Schema
    group_lengths: list[int]
    gapless: frozenset[str]
    """The columns that its statistics show to have no nulls."""

    @classmethod
    def of(cls, path: Path) -> "File":
        with naming_faults(path), pq.ParquetFile(path, **_READING) as parquet:
            metadata, schema = parquet.metadata, parquet.schema_arrow
            groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
            if sum(group.num_rows for group in groups) != metadata.num_rows:
                raise ValueError("its counts of rows disagree")
            check_names(schema.names, path.name)
            gapless = _gapless(parquet, groups)
            return cls(path, _Stamp.of(path), schema, [group.num_rows for group in groups], gapless)

    def names_agree(self) -> bool:
        """No checksum covers the columns' names, but Arrow stores them a second time."""
        with naming_faults(self.path):
            second = (pq.read_metadata(self.path).metadata or {}).get(b"ARROW:schema")
            return not second or pa.ipc.read_schema(pa.py_buffer(base64.b64decode(second))).names == self.schema.names

    def labels(self) -> pd.Index | None:
        """The index that pandas stored."""
        with naming_faults(self.path):
            if not (names := arrow.index_columns(self.schema)):
                return arrow.stored_range(self.schema, sum(self.group_lengths))
            table = pa.Table.from_batches(self.batches(_SCANNED_ROWS, names), pa.schema(map(self.schema.field, names)))
            return table.to_pandas(ignore_metadata=True).set_index(names).index

    def _decoded(
        self, parquet: pq.ParquetFile, size: int, columns: list[str], groups: list[int] | None
    ) -> Iterator[pa.RecordBatch]:
        at_once = columns_at_once(max(self.group_lengths, default=0))
        if len(columns) <= at_once:
            yield from parquet.iter_batches(size, groups, columns)
            return
        for group in range(len(self.group_lengths)) if groups is None else groups:
            if self.group_lengths[group]:
                yield from wide_batches(parquet, size, group, columns, at_once)

    def batches(
        self, size: int, columns: list[str], groups: list[int] | None = None, as_levels: Sequence[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        if not self.path.exists() or _Stamp.of(self.path) != self.stamp:
            raise InputError(f"{self.path} has changed or gone since the audit opened it. Run the audit again.")
        left = sum(self.group_lengths if groups is None else (self.group_lengths[at] for at in groups))
        with naming_faults(self.path), pq.ParquetFile(self.path, read_dictionary=as_levels, **_READING) as parquet:
            for batch in self._decoded(parquet, size, columns, groups):
                left -= len(batch)
                yield batch
            if left:
                raise ValueError("it does not have the rows that it says")


def _shared_schema(files: list[File]) -> pa.Schema:
    """A column that is categorical in only some files is plain in all."""
    first, labels = files[0], arrow.index_columns(files[0].schema)
    for file in files:
        if odd := set(first.schema.names) ^ set(file.schema.names):
            raise InputError(f"{file.path} and {first.path.name} differ in the columns {listed(sorted(odd))}.")
    types = [{one.name: arrow.plain_type(one.type) for one in file.schema if one.name not in labels} for file in files]
    for name in types[0]:
        if not all(pa.types.is_dictionary(by_name[name]) or pa.types.is_null(by_name[name]) for by_name in types):
            for with_levels in (by_name for by_name in types if pa.types.is_dictionary(by_name[name])):
                with_levels[name] = with_levels[name].value_type
    return pa.unify_schemas([pa.schema(by_name) for by_name in types], promote_options="permissive")


class ParquetSource(Source):
    """A file, or a folder's files. `temporary` is the folder of a file that fidjax wrote for itself."""

    def __init__(
        self,
        path: Path,
        name: str,
        reading: Reading = Reading(),  # noqa: B008 (it is frozen)
        temporary: tempfile.TemporaryDirectory[str] | None = None,
    ) -> None:
        self.name, self.temporary, self.reading, path = name, temporary, reading, path.resolve()
        with naming_faults(path):
            folder = list_folder(path, reading.codes) if path.is_dir() else Folder([path], {})
            self.files = [File.of(file) for file in folder.files]
            self.schema = _shared_schema(self.files) if folder.schema is None else arrow.plain_schema(folder.schema)
            keys = {key: values for key, values in folder.keys.items() if key not in self.schema.names}
            self.keys = {key: arrow.without_markers(values, reading.missing_in(key)) for key, values in keys.items()}
            self.traits = {one.name: self._traits(one) for one in self.schema if arrow.depends_on_rows(one.type)}
            for key, values in self.keys.items():
                self.schema = self.schema.append(pa.field(key, values.type))
                self.traits[key] = arrow.Traits.of([values])
            self.empty = arrow.to_frame(self.schema.empty_table(), self.traits)
        self.count = sum(sum(file.group_lengths) for file in self.files)
        self.metadata = self.files[0].schema.metadata or {}

    def __getstate__(self) -> dict[str, object]:
        """A copy must not take the temporary folder with it when it goes."""
        return vars(self) | {"temporary": None}

    def _traits(self, column: pa.Field) -> arrow.Traits:
        is_gapless = not self.reading.missing and all(column.name in file.gapless for file in self.files)
        if is_gapless and not pa.types.is_dictionary(column.type):
            return arrow.Traits()
        tables = (table for at in range(len(self.files)) for table in self.tables(at, _SCANNED_ROWS, [column.name]))
        return arrow.Traits.of(chunk for table in tables for chunk in table[column.name].chunks)

    @property
    def codes(self) -> list[Name]:
        described = (self.files[0].schema.pandas_metadata or {}).get("columns", [])
        categorical = [one.get("field_name") for one in described if one.get("pandas_type") == "categorical"]
        return [name for name in self.empty.select_dtypes("number") if name in categorical]

    def _read_labels(self) -> pd.Index | None:
        labels = [of_file for file in self.files if (of_file := file.labels()) is not None]
        return labels[0].append(labels[1:]) if len(labels) == len(self.files) else None

    def tables(
        self,
        number: int,
        size: int,
        columns: Sequence[Name],
        groups: list[int] | None = None,
        as_levels: Collection[Name] = (),
    ) -> Iterator[pa.Table]:
        """One file's rows, or those of some of its row groups, in the types that all files share."""
        file, names = self.files[number], [str(name) for name in columns]
        types = {name: self.schema.field(name).type for name in names if name not in self.keys}
        coded = [name for name, kind in types.items() if name in as_levels and pa.types.is_large_string(kind)]
        types |= dict.fromkeys(coded, pa.dictionary(pa.int32(), pa.large_string()))
        held = set(file.schema.names)

        def column(batch: pa.RecordBatch, name: str) -> pa.Array:
            if name in self.keys:
                return self.keys[name].take(np.full(len(batch), number))
            if name not in held:  # it was added to a Delta table after this file
                return pa.nulls(len(batch), types[name])
            return arrow.without_markers(arrow.cast(batch[name], types[name]), self.reading.missing_in(name))

        with naming_faults(file.path):
            for batch in file.batches(size, [name for name in types if name in held], groups, [*held & {*coded}]):
                yield pa.table([column(batch, name) for name in names], names)

    def chunks(self, size: int, columns: Sequence[Name], as_levels: Collection[Name] = ()) -> Iterator[pd.DataFrame]:
        waiting = None
        for number in range(len(self.files)):
            for table in self.tables(number, size, columns, as_levels=as_levels):
                waiting = table if waiting is None else pa.concat_tables([waiting, table])
                while len(waiting) >= size:
                    yield arrow.to_frame(waiting[:size], self.traits)
                    waiting = waiting[size:]
        if waiting is not None and len(waiting):
            yield arrow.to_frame(waiting, self.traits)
