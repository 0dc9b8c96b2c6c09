"""Open a delimited text file or a workbook as chunks of text cells, whatever way it was saved."""

import bz2
import codecs
import csv
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.csv

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.frames import label

MAX_COLUMNS = 20_000
MAX_CELL = 100_000
_HEAD_BYTES = 1 << 20
_HEAD_ROWS = 200
_NUMBER = re.compile(r"[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?")
_BROKEN = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnicodeError


def _is_workbook(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        magic = file.read(6)
    for start, opener in ((b"\x1f\x8b", gzip.open), (b"BZh", bz2.open), (b"\xfd7zXZ", lzma.open)):
        if magic.startswith(start):
            return cast(IO[bytes], opener(path))
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.input_stream(str(path), compression="zstd")
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if magic.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and name the table.")
        return archive.open(names[0])
    return path.open("rb")


def _encoding(path: Path, head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 + 8 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd:
        raise InputError(f"{path} is not text. Give a CSV, TSV, Parquet or xlsx file.")
    decoder = codecs.getincrementaldecoder("utf-8")()
    with _open(path) as file:
        try:
            while block := file.read(1 << 24):
                decoder.decode(block)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            note(f"{path.name} is not UTF-8, and was read as Windows-1252.")
            return "cp1252"
    return "utf-8"


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_at(rows: list[list[str]], path: Path) -> int:
    """The first row that is more than half full, unless a fuller row of names comes straight after."""
    widest = max(map(_filled, rows), default=0)
    full = [at for at, row in enumerate(rows) if 2 * _filled(row) > widest]
    if len(full) < 2:
        raise InputError(f"{path} has no rows below a header.")

    def numeric(at: int) -> int:
        return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in rows[at])

    first, second = full[:2]
    fuller = _filled(rows[second][1:]) > _filled(rows[first][1:])
    at = second if fuller and not numeric(second) and any(map(numeric, full[2:])) else first
    counting = [cell.strip() for cell in rows[at] if _NUMBER.fullmatch(cell.strip())]
    steps = {int(b) - int(a) for a, b in itertools.pairwise(counting) if a.isdigit() and b.isdigit()}
    if numeric(at) >= max(numeric(full[-1]), 1) and not (steps == {1} and all(map(str.isdigit, counting))):
        raise InputError(f"{path} starts with data ({listed(rows[at], 3)}). Add a row of column names.")
    if skipped := sum(_filled(row) > 0 for row in rows[:at]):
        note(f"Skipped {skipped} title row(s) above the header of {path.name}.")
    return at


def _names(header: list[str], path: Path) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer.")
    given = [" ".join(cell.lstrip("\ufeff").split()) or f"Unnamed: {at}" for at, cell in enumerate(header)]
    names: dict[str, None] = {}
    for name in given:
        unique = name
        if name in names:
            unique = next(n for k in itertools.count(1) if (n := f"{name}.{k}") not in names and n not in given)
            note(f"The header {name!r} appears again; that column is called {unique!r}.")
        names[unique] = None
    return list(names)


class TextFile:
    """`chunks` can be called again and again; each gives tables of strings under `names`."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self.cells: list[list[str]] | None = None
        try:
            if _is_workbook(path):
                rows = _sheet(path, sheet)
                at = _header_at(rows[:_HEAD_ROWS], path)
                self.cells = rows[at + 1 :]
            else:
                rows, at = self._sniff()
        except _BROKEN as error:
            raise self._unreadable(error) from None
        self.header = [cell.strip() for cell in rows[at]]
        self.names = _names(rows[at], path)

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(f"Could not read {self.path} ({error}). Export it again, as UTF-8 CSV.")

    def _sniff(self) -> tuple[list[list[str]], int]:
        with _open(self.path) as file:
            head = file.read(_HEAD_BYTES)
        self.encoding = _encoding(self.path, head)
        text = head.decode(self.encoding, "ignore").lstrip("\ufeff")
        if text.lstrip()[:2] in ('{"', "[{", "<?", "<!", "<h") or text.startswith("%PDF"):
            raise InputError(f"{self.path} is not a delimited table. Give a CSV, TSV, Parquet or xlsx file.")

        def parse(delimiter: str) -> tuple[tuple[float, int], list[list[str]], list[int], str]:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            rows, ends = [], []
            try:
                for row in itertools.islice(reader, _HEAD_ROWS):
                    rows.append([] if row and row[0].startswith("sep=") else row)
                    ends.append(reader.line_num)
            except csv.Error:
                rows = []
            widths = Counter(len(row) for row in rows if _filled(row))
            width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
            return (count * (width > 1), width), rows, ends, delimiter

        # Decimal commas can line up too, so a comma comes last among equals.
        _, rows, ends, self.delimiter = max(map(parse, "\t;|,"), key=lambda parsed: parsed[0][0])
        if max(map(len, rows), default=0) < 2 and "," in text[:MAX_CELL] and not parse(",")[1]:
            raise InputError(f"{self.path} has a cell of over {MAX_CELL:,} characters. Is a quote left open?")
        at = _header_at(rows, self.path)
        self.skip = ends[at]
        # pyarrow does not see a quote that follows a space.
        self.spaced = bool(re.search(f'{re.escape(self.delimiter)} +"', text))
        return rows, at

    def chunks(self) -> Iterator[pa.Table]:
        try:
            if self.cells is not None:
                yield self._table(self.cells)
                return
            last = ""
            for chunk in self._by_python() if self.spaced else self._by_arrow():
                last = chunk.columns[-1][-1].as_py() if len(chunk) else last
                yield chunk
            if "\n" in last and not self._ends_with_quote():
                raise InputError(f"{self.path} has a quote that is never closed, before {last[:40]!r}. Close it.")
        except (*_BROKEN, pa.ArrowInvalid, csv.Error) as error:
            raise self._unreadable(error) from None

    def _ends_with_quote(self) -> bool:
        tail = b""
        with _open(self.path) as file:
            while block := file.read(1 << 24):
                tail = (tail + block).rstrip(b"\0 \r\n")[-1:]
        return tail == b'"'

    def _table(self, rows: list[list[str]]) -> pa.Table:
        return pa.table({name: pa.array([row[at] for row in rows], pa.string()) for at, name in enumerate(self.names)})

    def _ragged(self, cells: int, text: str) -> InputError:
        return InputError(
            f"{self.path} has a row of {cells} cells under {len(self.names)} column names: {text[:60]!r}. "
            "Mend or remove that row."
        )

    def _by_python(self) -> Iterator[pa.Table]:
        with io.TextIOWrapper(_open(self.path), self.encoding, newline="") as file:
            lines = itertools.islice(file, self.skip, None)
            reader = filter(_filled, csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True))
            while rows := list(itertools.islice(reader, 50_000)):
                for row in rows:
                    if len(row) != len(self.names):
                        raise self._ragged(len(row), self.delimiter.join(row))
                yield self._table(rows)

    def _by_arrow(self) -> Iterator[pa.Table]:
        faults: list[InputError] = []

        def ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" \t\x1a{self.delimiter}"):
                faults.append(self._ragged(row.actual_columns, row.text))
            return "error" if faults else "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=1 << 23, column_names=self.names, skip_rows=self.skip, encoding=self.encoding
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=ragged
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string()))
        with _open(self.path) as file:
            try:
                for batch in pyarrow.csv.open_csv(file, reading, parsing, converting):
                    yield pa.table(batch)
            except pa.ArrowInvalid:
                if faults:
                    raise faults[0] from None
                raise


def _sheet(path: Path, sheet: str | None) -> list[list[str]]:
    import openpyxl

    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (KeyError, ValueError, SyntaxError) as error:
            raise InputError(f"{path} is a damaged workbook ({error}). Save it again.") from None
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"{path} has no sheet {sheet!r}. Choose from {listed(book.sheetnames)}.")
        for page in book.worksheets if sheet is None else [book[sheet]]:
            page.reset_dimensions()  # some writers record a wrong size
            rows = [["" if cell is None else label(cell) for cell in row] for row in page.values]
            if sum(_filled(row) > 1 for row in rows) > 1:
                break
        if sheet is None and len(book.worksheets) > 1:
            note(f"Read the sheet {page.title!r} of {listed(book.sheetnames)}; --sheet names another.")
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]
