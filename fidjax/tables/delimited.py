"""A CSV file, or another delimited one, as a grid."""

import csv
import io
import itertools
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import chardet
import pyarrow as pa
from xopen import xopen

from fidjax.errors import InputError, blaming
from fidjax.notices import note
from fidjax.tables.grid import HEAD_ROWS, MAX_CELL, Grid, Row, column_names, filled, find_head, numbers_in
from fidjax.tables.reading import Reading

FORMATS = "Give a CSV, TSV, Parquet, xlsx, Stata or SAS file."
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_DELIMITERS = "\t;|,"
"""Decimal commas can line up too, so a comma comes last among equals."""
_BLOCK_BYTES = 1 << 20
_CHUNK_CHARACTERS = 1 << 23
_END = "\0end"
"""A line after the file's last. An open quote swallows it."""


@contextmanager
def _unpacked(path: Path, is_zip: bool) -> Iterator[IO[bytes]]:
    if not is_zip:
        # Without a name, its content tells the compression. A browser may have unpacked a download named .gz.
        with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
            yield xopen(nameless, "rb", threads=0)
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the table.")
        with archive.open(names[0]) as member:
            yield member


def _telling_block(file: IO[bytes]) -> bytes:
    """The first that is not plain ASCII, which may come late."""
    first = block = file.read(_BLOCK_BYTES)
    while block and block.isascii():
        block = file.read(_BLOCK_BYTES)
    return block or first


def _records(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


class _Split(NamedTuple):
    """The file's first rows under one delimiter."""

    delimiter: str
    rows: list[Row]
    width: int
    """The commonest."""
    agreeing: int
    """The rows of that width, if it is more than 1."""

    @classmethod
    def of(cls, text: str, delimiter: str) -> "_Split":
        try:
            rows = list(itertools.islice(_records(io.StringIO(text, newline=""), delimiter), HEAD_ROWS))
        except csv.Error:
            rows = []
        rows = [[] if row and row[0].startswith("sep=") else row for row in rows]  # Excel's hint
        widths = Counter(len(row) for row in rows if filled(row))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return cls(delimiter, rows, width, count * (width > 1))


def _best_split(text: str, width: int | None) -> _Split:
    """Under the right delimiter, most rows have one width. Title rows are why that need not be all."""
    best = max((_Split.of(text, delimiter) for delimiter in _DELIMITERS), key=lambda split: split.agreeing)
    spaced = _Split.of(text, " ")
    if width is not None:
        return spaced if best.width != width and (spaced.width == width or best.width < 2) else best
    # A single column of words has spaces too.
    is_table = spaced.agreeing >= 0.8 * sum(map(bool, spaced.rows)) and any(map(numbers_in, spaced.rows[1:]))
    return spaced if is_table and spaced.agreeing > 2 * best.agreeing else best


class DelimitedFile(Grid):
    def __init__(self, path: Path, reading: Reading, is_zip: bool) -> None:
        self.path, self.is_zip = path, is_zip
        self.encoding = reading.encoding or self._detected_encoding()
        with self._text() as file:
            text = file.read(_BLOCK_BYTES).lstrip("\ufeff")
        if text.lstrip()[:2] in ('{"', "[{", "<?", "<!", "<h") or text.startswith("%PDF"):
            raise InputError(f"{path} is not a delimited table. {FORMATS}")
        split = _best_split(text, len(reading.columns) if reading.columns else None)
        if split.width < 2 and text.strip() and not _Split.of(text, ",").rows:
            raise self._overlong()
        self.header, self.body_start, _ = find_head(split.rows, path, reading.columns)
        self.names = column_names(self.header, range(len(self.header)), path)
        self.delimiter = split.delimiter
        self.chunk_rows = max(_CHUNK_CHARACTERS * (text.count("\n") + text.count("\r")) // (2 * len(text)), 16)

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with blaming(f"Could not read {self.path}", "Export it again."), _unpacked(self.path, self.is_zip) as file:
            yield file

    def _detected_encoding(self) -> str:
        with self._bytes() as file:
            block = _telling_block(file).rstrip(b"\x1a")
        encoding = chardet.detect(block, max_bytes=len(block) + 1, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{self.path} is not text. {FORMATS}")
        if "1252" in encoding and not block.isascii():
            note(f"{self.path.name} is not UTF-8, and was read as Windows-1252. encoding (--encoding) names another.")
        return encoding

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self._bytes() as file:
            try:
                yield io.TextIOWrapper(file, self.encoding, newline="")
            except UnicodeError:
                raise InputError(
                    f"Could not read {self.path} as {self.encoding}. Name its --encoding, or save it as UTF-8."
                ) from None
            except csv.Error:
                raise self._overlong() from None

    def _overlong(self) -> InputError:
        return InputError(f"{self.path} has a cell of over {MAX_CELL:,} characters. Is a quote left open?")

    def _check_blank(self, row: Row) -> None:
        """For a row of another width."""
        if (text := self.delimiter.join(row)).strip(f" \t\x1a{self.delimiter}"):
            raise InputError(
                f"{self.path} has a row of {len(row)} cells under {len(self.names)} column names: {text[:60]!r}. "
                "Mend or remove that row."
            )

    def _body(self, file: IO[str]) -> Iterator[Row]:
        lines = itertools.chain([file.readline().lstrip("\ufeff")], file, [_END])
        rows = itertools.islice(_records(lines, self.delimiter), self.body_start, None)
        previous = next(rows, [])
        for row in rows:
            yield previous
            previous = row
        if previous != [_END]:
            start = previous[-1][:40] if previous else ""
            raise InputError(f"{self.path} has a quote that is never closed, before {start!r}. Close it.")

    def chunks(self) -> Iterator[pa.Table]:
        width, cells = len(self.names), list[str]()
        with self._text() as file:
            for row in self._body(file):
                if len(row) == width:
                    cells += row
                else:
                    self._check_blank(row)
                if len(cells) >= self.chunk_rows * width:
                    yield self._table(cells)
                    cells = []
        yield self._table(cells)
