"""Open whatever a user gives as a table."""

import os
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.notices import step
from fidjax.tables.dialect import TextFile
from fidjax.tables.frames import as_frame
from fidjax.tables.parquet import ParquetSource, naming_faults
from fidjax.tables.sources import FrameSource, Source, whole
from fidjax.tables.typed import Reading, typed_chunks
from fidjax.types import Table

IN_MEMORY_BYTES = 2**27
"""A text file that takes more than this once it is typed goes to a temporary Parquet file."""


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


def is_path(data: Table) -> bool:
    return isinstance(data, str | os.PathLike)


def open_source(data: Table, role: str, reading: Reading = Reading()) -> Source:  # noqa: B008 (it is frozen)
    """The source for a path, a Dask DataFrame, or any table in memory."""
    if isinstance(data, Source):
        return data
    if hasattr(data, "to_delayed"):
        from fidjax.tables.dask_source import DaskSource

        return DaskSource(data, role)
    if not is_path(data):
        return FrameSource(as_frame(data, role), role, isinstance(data, pd.DataFrame | pd.Series))
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path given for {role}.")
    if path.is_dir():
        return ParquetSource(path, path.name)
    with naming_faults(path), path.open("rb") as file:
        parquet = file.read(4) == b"PAR1" or path.suffix == ".parquet"
    source = ParquetSource(path, path.name) if parquet else _text_source(path, reading)
    source.is_text = not parquet
    return source


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    missing: Collection[str] = (),
    text: Collection[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a whole file as the command line does.

    Parameters
    ----------
    path : path
        A CSV, TSV, Parquet or xlsx file, or a folder of Parquet files. Text files may be compressed.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it open.
    missing : list of str, optional
        Further texts that stand for a missing value.
    text : list of str, optional
        Columns that stay text, unless they are clean numbers.
    sheet : str, optional
        A workbook's sheet. By default, the first that holds a table.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> _ = Path("people.csv").write_text("age;income\\n30;1.200,5\\n41;980,0\\n")
    >>> read_table("people.csv")["income"].tolist()
    [1200.5, 980.0]
    """
    return whole(open_source(path, "the table", Reading(decimal, missing, text, sheet)))
