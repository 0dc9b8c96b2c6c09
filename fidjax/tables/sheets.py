"""An xlsx file's sheets, as their filled cells alone. A stray cell far away then costs no more than any other."""

import datetime
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import openpyxl
import pandas as pd
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import Table
from openpyxl.xml import constants
from openpyxl.xml.functions import fromstring

from fidjax.errors import InputError, blaming
from fidjax.tables.frames import label
from fidjax.tables.grid import TRUE_POINT

MAX_BYTES = 500 * 10**6
"""Of a workbook's XML, once it is unpacked."""
_STRICT = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": constants.SHEET_MAIN_NS.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": constants.REL_NS.encode(),
}
"""Excel's "Strict Open XML" has these namespaces for the usual ones."""
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
"""In a number format."""

CellValue = str | float | datetime.date | datetime.time | datetime.timedelta


class FilledRow(NamedTuple):
    columns: tuple[int, ...]
    texts: tuple[str, ...]


@dataclass
class Sheet:
    """Rows and columns are numbered from 1."""

    rows: dict[int, FilledRow] = field(default_factory=dict)
    merged: list[CellRange] = field(default_factory=list)
    totals_rows: set[int] = field(default_factory=set)
    """The rows that a table declares as totals."""
    formulas: Counter[int] = field(default_factory=Counter)
    """By column, as are the next two."""
    without_result: Counter[int] = field(default_factory=Counter)
    with_zero: Counter[int] = field(default_factory=Counter)


def cell_text(value: CellValue, number_format: str) -> str:
    """As a CSV file would have it, but with all its digits."""
    if isinstance(value, datetime.timedelta):
        return str(pd.Timedelta(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if "%" in number_format:
        return f"{Decimal(label(value)).scaleb(2):f}%".replace(".", TRUE_POINT)
    if number_format.startswith("00") and not number_format.strip("0") and value % 1 == 0:
        return label(value).zfill(len(number_format))
    return (label(value) if abs(value) < 1e19 else repr(float(value))).replace(".", TRUE_POINT)


def _number_formats(book: openpyxl.Workbook) -> list[str]:
    """By a cell's style, without the text that a format only shows."""
    formats = dict(BUILTIN_FORMATS) | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
    return [_LITERAL.sub("", formats.get(style.numFmtId) or "") for style in book._cell_styles]


class _Parser(WorkSheetParser):
    """openpyxl's public readers fill in the empty cells, and tell either a formula or its result."""

    def __init__(self, source: io.BufferedIOBase, page: ReadOnlyWorksheet, sheet: Sheet) -> None:
        book = page.parent
        super().__init__(source, page._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
        self.sheet = sheet

    def parse_cell(self, element: Element) -> dict[str, object]:
        cell = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            is_empty_text = element.get("t") == "str"
            self.sheet.formulas[cell["column"]] += 1
            self.sheet.without_result[cell["column"]] += cell["value"] is None and not is_empty_text
            self.sheet.with_zero[cell["column"]] += cell["value"] == 0 and cell["data_type"] == "n"
        return cell


def _totals_rows(page: ReadOnlyWorksheet) -> Iterator[int]:
    archive, links = page.parent._archive, get_rels_path(page._worksheet_path)
    for link in get_dependents(archive, links).find(Table._rel_type) if links in archive.namelist() else ():
        if (table := Table.from_tree(fromstring(archive.read(link.target)))).totalsRowCount:
            yield CellRange(table.ref).max_row


def read_sheet(page: ReadOnlyWorksheet) -> Sheet:
    sheet, formats = Sheet(totals_rows=set(_totals_rows(page))), dict(enumerate(_number_formats(page.parent)))
    layouts: dict[tuple[int, ...], tuple[int, ...]] = {}  # most rows share one
    with page._get_source() as source:
        parser = _Parser(source, page, sheet)
        for number, cells in parser.parse():
            texts = {
                cell["column"]: text
                for cell in cells
                if cell["value"] is not None and (text := cell_text(cell["value"], formats.get(cell["style_id"], "")))
            }
            if texts:
                sheet.rows[number] = FilledRow(layouts.setdefault(tuple(texts), tuple(texts)), tuple(texts.values()))
    sheet.merged = list(parser.merged_cells.mergeCell) if parser.merged_cells else []
    return sheet


def _usual_namespaces(archive: zipfile.ZipFile, names: list[str]) -> io.BytesIO:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in names:
            content = archive.read(name)
            for strict, usual in _STRICT.items():
                content = content.replace(strict, usual)
            copy.writestr(name, content)
    return buffer


@contextmanager
def open_workbook(path: Path) -> Iterator[openpyxl.Workbook]:
    """Whatever goes wrong while it is open is told as the file's fault."""
    damage = blaming(f"{path} is a damaged workbook", "Save it again, as xlsx or CSV.")
    with damage, path.open("rb") as file, zipfile.ZipFile(file) as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no data
        parts = [part for part in archive.infolist() if not part.filename.startswith(("xl/media/", "xl/embeddings/"))]
        if (size := sum(part.file_size for part in parts)) > MAX_BYTES:
            raise InputError(
                f"{path} unpacks to {size // 10**6:,} MB; the limit for a workbook is {MAX_BYTES // 10**6} MB. "
                "Save the sheet as CSV."
            )
        is_strict = any(namespace in archive.read("_rels/.rels") for namespace in _STRICT)
        source = _usual_namespaces(archive, [part.filename for part in parts]) if is_strict else file
        yield openpyxl.load_workbook(source, read_only=True, data_only=True, keep_links=False)
