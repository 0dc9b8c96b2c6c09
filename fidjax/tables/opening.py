"""Open whatever a user gives as a table."""

import os
import tempfile
import zipfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.notices import step
from fidjax.tables import surveys
from fidjax.tables.dates import date_orders, with_dates
from fidjax.tables.delimited import FORMATS, DelimitedFile
from fidjax.tables.grid import Grid
from fidjax.tables.markers import Markers, check_markers, marker_texts, without_markers_in
from fidjax.tables.memory import as_frame, from_arrow, is_list_of_columns
from fidjax.tables.parquet import ParquetSource, naming_faults
from fidjax.tables.reading import Reading
from fidjax.tables.sources import FrameSource, Source, whole
from fidjax.tables.typed import typed_chunks
from fidjax.types import TableLike

IN_MEMORY_BYTES = 2**27
"""A text file that takes more than this once it is typed goes to a temporary Parquet file."""
_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def _grid(path: Path, start: bytes, reading: Reading) -> Grid:
    if start == _OLD_EXCEL:
        raise InputError(f"{path} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    members: list[str] = []
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if {"xl/workbook.bin", "content.xml"} & {*members}:
        raise InputError(f"{path} is a workbook of another kind. {FORMATS}")
    if "[Content_Types].xml" in members and any(name.startswith("xl/") for name in members):
        from fidjax.tables.workbook import Workbook

        return Workbook(path, reading)
    return DelimitedFile(path, reading, is_zip=start == _ZIP)


def _text_source(grid: Grid, reading: Reading) -> Source:
    kept: list[pa.Table] = []
    name, writer = grid.path.name, None
    with ExitStack() as stack:
        for chunk in typed_chunks(grid, reading):
            kept.append(chunk)
            if writer is None and sum(table.nbytes for table in kept) > IN_MEMORY_BYTES:
                folder = tempfile.TemporaryDirectory(prefix="fidjax-")
                draft = stack.enter_context(replacing(Path(folder.name) / "table.parquet"))
                writer = stack.enter_context(pq.ParquetWriter(draft, chunk.schema))
            while writer is not None and kept:
                writer.write_table(kept.pop(0))
    source = (
        FrameSource(from_arrow(pa.concat_tables(kept), name), name)
        if writer is None
        else ParquetSource(Path(folder.name) / "table.parquet", name, temporary=folder)
    )
    source.is_text = True
    return source


def _file_source(path: Path, reading: Reading) -> Source:
    start = _PARQUET
    if not path.is_dir() and path.suffix != ".parquet":
        with naming_faults(path), path.open("rb") as file:
            start = file.read(4)
    is_survey = path.suffix.lower() in surveys.SUFFIXES
    if reading.columns and (is_survey or start == _PARQUET):
        raise InputError(f"{path} has names for its columns. Leave out columns (--columns).")
    if start == _PARQUET:
        return ParquetSource(path, path.name, reading)
    with step(f"Reading {path.name}"):
        if is_survey:
            return FrameSource(surveys.read_survey(path, reading), path.name)
        return _text_source(_grid(path, start, reading), reading)


def is_path(data: TableLike) -> bool:
    return isinstance(data, str | os.PathLike)


def open_source(
    data: TableLike,
    role: str,
    reading: Reading = Reading(),  # noqa: B008 (it is frozen)
    prefix: str | None = None,
) -> Source:
    """The source for a path, a Dask collection, or any table in memory. An array's columns are named by their
    numbers, after any `prefix`."""
    if isinstance(data, Source):
        return data
    if is_path(data):
        if not (path := Path(data).expanduser()).exists():
            raise InputError(f"{path} does not exist. Check the path given for {role}.")
        source = _file_source(path, reading)
        source.path = path.absolute()
    elif hasattr(data, "to_delayed"):
        from fidjax.tables.dask_source import DaskSource

        source = DaskSource(data, role, reading=reading, prefix=prefix)
    else:
        is_labelled = all(
            isinstance(one, pd.DataFrame | pd.Series) for one in (data if is_list_of_columns(data) else [data])
        )
        frame = as_frame(data, role)
        if prefix and not is_labelled and list(frame.columns) == list(range(frame.shape[1])):
            frame = frame.add_prefix(prefix)
        frame = without_markers_in(frame, reading) if reading.missing else frame
        source = FrameSource(frame, role, is_labelled, owned=data)
    source.reading = reading
    return source


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    missing: Markers = (),
    text: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    dates: str | None = None,
) -> pd.DataFrame:
    """Read a whole file as the command line does.

    Parameters
    ----------
    path : path
        A CSV, TSV, Parquet, xlsx, Stata or SAS file, or a folder of Parquet files. Text files may be compressed.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it open.
    missing : list or dict, optional
        Further values that stand for a missing one: in all columns, or by column, as ``{"cholesterol": [0]}``. A
        number matches however it is spelt, so -999 is -999.0.
    text : list of str, optional
        Columns of codes. They stay text, unless numbers would spell every cell just as the file does.
    sheet : str, optional
        A workbook's sheet. By default, the first that holds a table.
    encoding : str, optional
        A text file's encoding. By default, it is told from UTF-8, UTF-16, UTF-32 and Windows-1252.
    columns : list of str, optional
        The columns' names, for a file without a header.
    dates : {"day-first", "month-first"}, optional
        Turn the columns that hold dates into datetimes, and read 01/02/2024 in this order. By default, they stay text.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> _ = Path("people.csv").write_text("age;income\\n30;1.200,5\\n41;980,0\\n")
    >>> read_table("people.csv")["income"].tolist()
    [1200.5, 980.0]
    """
    names = columns.split(",") if isinstance(columns, str) else None if columns is None else list(map(str, columns))
    codes, gaps = [text] if isinstance(text, str) else list(map(str, text)), marker_texts(missing)
    source = open_source(path, "the table", Reading(decimal, gaps, codes, (), sheet, encoding, names, dates))
    check_markers(missing, source.empty.columns)
    orders = date_orders(source, [name for name in source.empty if name not in codes]) if dates else {}
    return with_dates(whole(source), orders)
