"""A text file or a sheet as a grid of text cells; and which of its rows is the header."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fidjax.errors import InputError, listed
from fidjax.notices import note

MAX_COLUMNS = 20_000
MAX_CELL = 100_000
HEAD_ROWS = 200
"""The header is sought among these."""
TRUE_POINT = "\u2396"
"""The decimal point of a workbook's true number. A decimal comma in some text cannot make it a thousands mark."""
NUMBER = re.compile(rf"[+-]?[\d.,{TRUE_POINT}]*\d(?:[eE][+-]?\d+)?")
_UNIT = re.compile(r"(?![\W\d]*\d[\W\d]*$|(?i:na|nan|none|null|n/a|inf|\?)$|#.*[!?A]$).+")
"""Any text but an amount, a word for a gap, or a formula's error."""
_NAME_THEM = (
    "Add a row of column names, or give them as columns (--columns). Repeat that row there if it is the header."
)

Row = list[str]


class Grid(ABC):
    path: Path
    header: Row
    """As the file has it."""
    names: list[str]
    delimiter: str = ""

    @abstractmethod
    def chunks(self) -> Iterator[pa.Table]:
        """The rows below the header, as strings under `names`."""

    def _table(self, cells: list[str]) -> pa.Table:
        """From one row's cells after another's."""
        flat, width = pa.array(cells, pa.large_string()), len(self.names)
        return pa.table([flat.take(np.arange(at, len(flat), width)) for at in range(width)], self.names)


class Head(NamedTuple):
    header: Row
    body_start: int
    """The number of rows above the first row of data."""
    header_row: int | None = None
    """The header's place, if the file has it."""


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def numbers_in(row: Row) -> list[str]:
    return [cell.strip() for cell in row if NUMBER.fullmatch(cell.strip())]


def _counts_up(numbers: list[str]) -> bool:
    """As years do, or numbered columns."""
    if not all(map(str.isdecimal, numbers)):
        return False
    return {float(later) - float(earlier) for earlier, later in itertools.pairwise(numbers)} == {1}


def _is_data(first: Row, below: list[Row]) -> bool:
    """Whether it has as many numbers as the data, or only words that come again in their columns."""
    numbers = numbers_in(first)
    if len(numbers) >= max(len(numbers_in(below[-1])), 1) and not _counts_up(numbers):
        return True
    others = [row for row in below if len(row) == len(first)]
    if len(first) < 3 or sum(row == first for row in others) > 0:
        return False  # a header that is repeated on each page
    return all(sum(row[at] == cell for row in others) > 1 for at, cell in enumerate(first))


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether it has no number, and only words that never come again, most of them over columns of numbers."""
    words = {at: cell.strip() for at, cell in enumerate(row) if cell.strip(" -")}
    columns = {at: [other[at].strip() for other in below if len(other) == len(row)] for at in words}
    if any(word in columns[at] or NUMBER.fullmatch(word) or not _UNIT.fullmatch(word) for at, word in words.items()):
        return False
    over_numbers = [2 * len(numbers_in(cells)) > len(cells) for cells in columns.values()]
    return 2 * sum(over_numbers) > len(over_numbers)


def find_head(rows: list[Row], path: Path, columns: Sequence[str] | None) -> Head:
    """The header is the first row that is more than half full, unless a fuller row of names comes straight after."""
    widest = max(map(filled, rows), default=0)
    full = [at for at, row in enumerate(rows) if 2 * filled(row) > widest]
    if len(full) < (1 if columns else 2):
        raise InputError(f"{path} has no rows below a header.")
    if columns:
        # A row of data with many gaps is no title.
        at = next(at for at, row in enumerate(rows) if filled(row) > 1 or numbers_in(row) or at == full[0])
        head = Head(list(columns), at)
    else:
        first, second, *others = full
        is_fuller = filled(rows[second][1:]) > filled(rows[first][1:])
        has_names = not numbers_in(rows[second]) and any(numbers_in(rows[at]) for at in others)
        at = second if is_fuller and has_names else first
        if _is_data(rows[at], [rows[later] for later in full if later > at]):
            shown = [cell.replace(TRUE_POINT, ".") for cell in rows[at]]
            raise InputError(f"{path} starts with data ({listed(shown, 3)}). {_NAME_THEM}")
        head = Head([cell.strip() for cell in rows[at]], at + 1, at)
        if _is_units(rows[at + 1], rows[at + 2 :]):
            note(f"Skipped the row below the header of {path.name}, which holds units or labels, and no number.")
            head = head._replace(body_start=at + 2)
    if skipped := sum(filled(row) > 0 for row in rows[:at]):
        note(f"Skipped {skipped} title row(s) above the {'data' if columns else 'header'} of {path.name}.")
    return head


def column_names(header: Row, places: Sequence[int], path: Path) -> list[str]:
    """`places` are the columns' numbers in the file, from 0, which name those that have no name."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer.")
    tidied = (" ".join(cell.lstrip("\ufeff").replace(TRUE_POINT, ".").split()) for cell in header)
    given = [name or f"Unnamed: {at}" for at, name in zip(places, tidied, strict=True)]
    names: dict[str, None] = {}
    for name in given:
        unique = name
        if name in names:
            unique = next(n for k in itertools.count(1) if (n := f"{name}.{k}") not in names and n not in given)
            note(f"The header {name!r} appears again; that column is called {unique!r}.")
        names[unique] = None
    return list(names)
