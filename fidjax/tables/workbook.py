"""The table on a workbook's sheet, as a grid."""

import bisect
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from openpyxl.utils import get_column_letter

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.grid import HEAD_ROWS, Grid, Row, column_names, find_head
from fidjax.tables.reading import Reading
from fidjax.tables.sheets import MAX_BYTES, FilledRow, Sheet, open_workbook, read_sheet

MAX_CELLS = 50 * 10**6
"""The table's rows times its columns."""
_CHUNK_CELLS = 1 << 19


def _chosen_sheet(path: Path, name: str | None) -> Sheet:
    with open_workbook(path) as book:
        pages = {page.title: page for page in book.worksheets}
        if not pages or name not in (None, *pages):
            asked = "with cells" if name is None else f"of cells called {name!r}"
            raise InputError(f"{path} has no sheet {asked}. Choose from {listed(pages) or 'another file'}.")
        for title in pages if name is None else [name]:
            sheet = read_sheet(pages[title])
            if sum(len(row.texts) > 1 for row in sheet.rows.values()) > 1:
                break
    if name is None and len(pages) > 1:
        note(f"Read the sheet {title!r} of {listed(pages)}; --sheet names another.")
    return sheet


def _dense(row: FilledRow, columns: tuple[int, ...]) -> Row:
    if row.columns == columns:
        return list(row.texts)
    texts = dict(zip(*row, strict=True))
    return [texts.get(column, "") for column in columns]


def _table_columns(named: set[int], used: set[int]) -> tuple[int, ...]:
    """The columns from the first name to the last, and any others that touch them."""
    first, last = min(named), max(named)
    while first - 1 in used:
        first -= 1
    while last + 1 in used:
        last += 1
    return tuple(sorted(column for column in used if first <= column <= last))


class Workbook(Grid):
    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.sheet = path, _chosen_sheet(path, reading.sheet)
        numbers = sorted(self.sheet.rows)
        top = [self.sheet.rows[number] for number in numbers[:HEAD_ROWS]]
        seen = tuple(sorted({1}.union(*(row.columns for row in top))))
        _, start, header_row = find_head([_dense(row, seen) for row in top], path, reading.columns)
        self.body = self._without_totals(numbers[start:])
        if header_row is None:
            first, given = min(row.columns[0] for row in top[start:]), tuple(reading.columns or ())
            header = FilledRow(tuple(range(first, first + len(given))), given)
        else:
            header = self._merged_header(numbers[header_row])
        used = set(header.columns).union(*{self.sheet.rows[number].columns for number in self.body})
        self.columns = _table_columns(set(header.columns), used)
        self.header = _dense(header, self.columns)
        self.names = column_names(self.header, [column - 1 for column in self.columns], path)
        self._leave_out_strays()
        self._check_size()
        self._fill_merged()
        self._check_size()
        self._note_formulas()

    def _without_totals(self, body: list[int]) -> list[int]:
        if totals := sorted(self.sheet.totals_rows.intersection(body)):
            note(f"Skipped row {listed(totals)} of {self.path.name}, which its table declares as totals.")
        return [number for number in body if number not in self.sheet.totals_rows]

    def _merged_header(self, number: int) -> FilledRow:
        """Beside a heading over several columns, a single name is merged down through both rows."""
        texts = dict(zip(*self.sheet.rows[number], strict=True))
        for cells in self.sheet.merged:
            if cells.min_row < number <= cells.max_row and cells.min_col == cells.max_col:
                above = self.sheet.rows.get(cells.min_row, FilledRow((), ()))
                texts |= {column: text for column, text in zip(*above, strict=True) if column == cells.min_col}
        return FilledRow(tuple(texts), tuple(texts.values()))

    def _leave_out_strays(self) -> None:
        """Cells beside the table; and below it, after an empty row, single cells such as footnotes."""
        rows, inside = self.sheet.rows, set(self.columns)
        numbers = [number for number in self.body if inside.intersection(rows[number].columns)]
        end = len(numbers)
        if len(self.columns) > 1:
            lone = sum(
                1 for _ in itertools.takewhile(lambda n: len(inside & {*rows[n].columns}) == 1, reversed(numbers))
            )
            end = next((at for at in range(max(end - lone, 1), end) if numbers[at] > numbers[at - 1] + 1), end)
        kept = set(numbers[:end])
        strays = [
            f"{get_column_letter(column)}{number}"
            for number in self.body
            for column in rows[number].columns
            if column not in inside or number not in kept
        ]
        if strays:
            note(f"Skipped {len(strays):,} cell(s) apart from the table in {self.path.name}: {listed(strays, 3)}.")
        self.body = numbers[:end]

    def _check_size(self) -> None:
        """One stored text can stand in any number of cells, so the file's size does not tell."""
        cells = len(self.body) * len(self.columns)
        if cells > MAX_CELLS or sum(sum(map(len, self.sheet.rows[number].texts)) for number in self.body) > MAX_BYTES:
            raise InputError(
                f"The table in {self.path} is past the limit for a workbook: {MAX_CELLS:,} cells, and "
                f"{MAX_BYTES // 10**6} MB of text. Save the sheet as CSV."
            )

    def _fill_merged(self) -> None:
        """A cell that is merged down holds for each of its rows. One merged across stays in its first column."""
        rows, body, count, reached = self.sheet.rows, set(self.body), 0, dict[int, int]()
        for cells in sorted(self.sheet.merged, key=lambda cells: cells.min_row):
            column = cells.min_col
            if cells.min_row not in body or column not in self.columns or cells.min_row <= reached.get(column, 0):
                continue
            count, reached[column] = count + 1, cells.max_row
            (text,) = _dense(rows[cells.min_row], (column,))
            for number in self.body[bisect.bisect(self.body, cells.min_row) : bisect.bisect(self.body, cells.max_row)]:
                rows[number] = FilledRow((*rows[number].columns, column), (*rows[number].texts, text))
        if count:
            note(f"{self.path.name} has {count:,} merged cell(s). Each counts for all its rows, in its first column.")

    def _note_formulas(self) -> None:
        """A program that writes a formula stores no result, or else 0."""
        sheet, names = self.sheet, dict(zip(self.columns, self.names, strict=True))
        remedy = "Open the workbook in a spreadsheet, and save it."
        if blank := [name for column, name in names.items() if sheet.without_result[column]]:
            note(f"Formulas in {listed(blank)} have no stored result, so those cells are missing. {remedy}")
        if sheet.formulas and sheet.with_zero == sheet.formulas:
            note(f"Every formula in {self.path.name} has the result 0, and may never have been computed. {remedy}")

    def chunks(self) -> Iterator[pa.Table]:
        size = max(_CHUNK_CELLS // len(self.columns), 1)
        for start in range(0, len(self.body), size):
            rows = (_dense(self.sheet.rows[number], self.columns) for number in self.body[start : start + size])
            yield self._table(list(itertools.chain.from_iterable(rows)))
