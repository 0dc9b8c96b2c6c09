"""Decide what a column of text cells holds, from all its rows, and convert it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.grid import TRUE_POINT
from fidjax.tables.reading import Reading

FAILED_FORMULAS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
MISSING = ("", "?", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "\\N", *FAILED_FORMULAS)
MISSING_NUMBER = ("NA", "na", "None", "none", "-", "--", ".", "–", "—")
"""Missing only in a column of numbers: among text, they can be real levels."""
STRAY_SHARE = 0.05
_KEPT_SPELLINGS = 1000

Cells: TypeAlias = pa.Array | pa.ChunkedArray

_EXPONENT, _INFINITY, _CURRENCY = r"([eE][+-]?\d+)?", "(?i:inf(inity)?)", "[$€£¥]"
_NUMBERS = {
    ".": rf"^[+-]?((\d+[.{TRUE_POINT}]?\d*|\.\d+){_EXPONENT}|[1-9]\d{{0,2}}([, ']\d{{3}})+(\.\d+)?|{_INFINITY})$",
    ",": rf"^[+-]?((\d+([,{TRUE_POINT}]\d+)?|,\d+){_EXPONENT}|[1-9]\d{{0,2}}([. ']\d{{3}})+(,\d+)?|{_INFINITY})$",
}
"""By the decimal mark."""
_OF_BARE = {"whole": r"^[+-]?\d+$", "comma": ",", "point": r"\.", "padded": r"\.\d\d0$"}
_OF_DRESSED = {
    "truth": "^(?i:true|false)$",
    "unit": f"{_CURRENCY}|%$",
    "bracketed": r"\)",
    "item": r"^\(\d+\)$",
    "lettered": r"^[A-Z]{1,3}\d[\d.]*$",
    "duration": r"^-?\d+ days( \+?\d\d:\d\d:\d\d(\.\d+)?)?$",  # as pandas writes one
}
_OF_CODES = {
    "shortest whole": r"^(0|-?[1-9]\d*)$",
    "shortest fraction": rf"^-?(0|[1-9]\d{{0,6}})[.,{TRUE_POINT}]\d{{0,7}}[1-9]$",
    "point zero": r"^(0|-?[1-9]\d{0,14})[.,]0$",
}
_DRESSED = r"[^-\d.eE]|.-$"
"""More than a plain cast reads."""
_UNDRESSING = {
    "−": "-",
    "[\u00a0\u202f]": " ",
    rf"^{_CURRENCY}? ?\( ?([^+-].*?) ?\)( ?{_CURRENCY}|%)?$": r"-\1",
    r"^(.*\d[.,]\d\d)-$": r"-\1",
    f"^(-?){_CURRENCY} ?": r"\1",
    f" ?({_CURRENCY}|%)$": "",
}


class Holds(Enum):
    """The last two have their decimal mark as their value."""

    TEXT = "text"
    TRUTH = "true or false"
    DURATION = "durations"
    WHOLE = "whole numbers"
    POINT = "."
    COMMA = ","


def _bare(values: Cells) -> Cells:
    """Without a unit, and with a leading minus for a ledger's brackets or its trailing one."""
    for pattern, replacement in _UNDRESSING.items():
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def blanked(column: Cells, tokens: Collection[str]) -> Cells:
    is_blank = pc.is_in(column, pa.array(list(tokens), column.type))
    return pc.if_else(is_blank, None, column) if pc.any(is_blank).as_py() else column


def _fit_integers(values: Cells) -> bool:
    try:
        pc.utf8_ltrim(values, "+").cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


class Format(NamedTuple):
    holds: Holds
    is_dressed: bool = True

    def __call__(self, column: Cells) -> Cells:
        if self.holds is Holds.TEXT:
            return pc.replace_substring(column, TRUE_POINT, ".").cast(pa.string())
        column = blanked(column, MISSING_NUMBER)
        if self.holds is Holds.TRUTH:
            return pc.equal(pc.utf8_lower(column), "true")
        if self.holds is Holds.DURATION:
            return pa.array(pd.to_timedelta(column.to_pandas()), pa.duration("ns"))
        if self.is_dressed or self.holds is Holds.COMMA:
            thousands = "[. ']" if self.holds is Holds.COMMA else "[, ']"
            column = pc.replace_substring_regex(_bare(column), rf"{thousands}|^\+", "")
            column = pc.replace_substring(pc.replace_substring(column, ",", "."), TRUE_POINT, ".")
        return column.cast(pa.int64() if self.holds is Holds.WHOLE else pa.float64())


@dataclass
class CellPatterns:
    """What one column's cells look like."""

    is_code: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    """Of the cells that match each pattern; of all `cells`; and of those that are `absent` if it holds numbers."""
    strays: dict[str, str] = field(default_factory=dict)
    """By the decimal mark, a cell that is no number."""
    spellings: set[str] | None = field(default_factory=set)
    """None once there are many."""
    is_dressed: bool = False
    overflows: bool = False
    """Whether a whole number is too long for 64 bits."""

    def add(self, column: Cells) -> None:
        tallied = pc.value_counts(column.drop_null())
        is_absent = pc.is_in(tallied.field("values"), pa.array(MISSING_NUMBER, column.type))
        self.counts["absent"] += pc.sum(tallied.field("counts").filter(is_absent), min_count=0).as_py()
        values, counts = tallied.filter(pc.invert(is_absent)).flatten()
        self.counts["cells"] += pc.sum(counts, min_count=0).as_py()

        def count(patterns: dict[str, str], cells: Cells) -> dict[str, Cells]:
            matches = {name: pc.match_substring_regex(cells, pattern) for name, pattern in patterns.items()}
            self.counts.update(
                {name: pc.sum(counts.filter(matched), min_count=0).as_py() for name, matched in matches.items()}
            )
            return matches

        is_dressed = pc.any(pc.match_substring_regex(values, _DRESSED), min_count=0).as_py()
        bare, self.is_dressed = _bare(values) if is_dressed else values, self.is_dressed or is_dressed
        count(_OF_DRESSED if is_dressed else {}, values)
        count(_OF_CODES if self.is_code else {}, values)
        self.overflows |= not _fit_integers(bare.filter(count(_OF_BARE, bare)["whole"]))
        for mark, fits in count(_NUMBERS, bare).items():
            if not pc.all(fits, min_count=0).as_py():
                self.strays.setdefault(mark, values.filter(pc.invert(fits))[0].as_py().replace(TRUE_POINT, "."))
        if self.spellings is not None:
            self.spellings.update(values[: _KEPT_SPELLINGS + 1].to_pylist())
            self.spellings = self.spellings if len(self.spellings) <= _KEPT_SPELLINGS else None

    def proves(self, mark: str) -> bool:
        """Whether its cells are all numbers under this decimal mark alone."""
        return self.counts[mark] == self.counts["cells"] > min(self.counts["."], self.counts[","])

    @property
    def is_spelt_as_numbers(self) -> bool:
        """So that no two codes become one, and each keeps its name. pandas writes 1.0 in a column with gaps."""
        counts = self.counts
        whole = max(counts["shortest whole"], counts["point zero"])
        return whole + counts["shortest fraction"] == counts["cells"] and not self.overflows


def _stays_text(name: str, seen: CellPatterns, mark: str, reading: Reading) -> bool:
    counts, cells = seen.counts, seen.counts["cells"]
    if (2 * max(counts["."], counts[","]) <= cells or counts["item"] == cells) and (cells or counts["absent"]):
        return True
    strays = cells - counts[mark]
    if (seen.is_code and (strays or not seen.is_spelt_as_numbers)) or (strays and name in reading.ignored):
        return True
    if strays:
        found = f"{name!r} holds numbers, but {strays:,} cell(s) such as {listed([seen.strays[mark]])} are not"
        # Codes such as 428 and V57 stand side by side in medicine and trade.
        are_slips = strays <= max(1, STRAY_SHARE * cells) and not strays == counts["lettered"] > 1
        if are_slips or counts["."] + counts[","] - counts["whole"] >= cells:
            raise InputError(f"{found}. Mend them, or use --missing TEXT, --categorical or --ignore.")
        general = f"{name!r} holds numbers, but {strays:,} cell(s) are not"
        note(f"{general}, so it was read as categories.", exact=f"{found}, so it was read as categories.")
    elif seen.overflows and counts["whole"] == cells:
        note(f"{name!r} has whole numbers too long to compute with, so it was read as codes.")
        return True
    return strays > 0


class Habits(NamedTuple):
    """What the rest of a file shows of its decimal mark."""

    proven: set[str]
    """The marks of its other columns."""
    has_semicolons: bool
    """As files have where the comma is the decimal mark."""


def _decimal_mark(name: str, seen: CellPatterns, habits: Habits, likeliest: str, reading: Reading) -> str:
    counts, proven = seen.counts, habits.proven
    if reading.decimal is None and counts["."] == counts[","]:
        if len(proven) == 1:
            return next(iter(proven))
        # A program that writes the decimals 1.200 would write 950.000, and not 950.
        may_be_thousands = proven or habits.has_semicolons or (counts["whole"] and counts["padded"])
        if counts["comma"] or (counts["point"] and may_be_thousands):
            raise InputError(
                f"In {name!r}, a number like 1,234 or 1.234 could hold decimals or thousands. "
                "Name the decimal mark with --decimal."
            )
    return likeliest


def merged_spellings(spellings: Collection[str], form: Format) -> list[str]:
    """Two that are one number, such as 01 and 1, or 1.1 and 1.10. But 2 and 2.0 are seldom two codes."""
    texts, first = sorted(spellings), dict[float, str]()
    for text, number in zip(texts, form(pa.array(texts, pa.string())).to_pylist(), strict=True):
        other = first.setdefault(number, text)
        if other != text and other.strip("0") == text.strip("0"):
            return [other, text]
    return []


def format_of(name: str, seen: CellPatterns, habits: Habits, reading: Reading) -> Format:
    counts, cells = seen.counts, seen.counts["cells"]
    if cells and counts["truth"] == cells:
        return Format(Holds.TRUTH)
    if cells and counts["duration"] == cells and not seen.is_code:
        return Format(Holds.DURATION)
    mark = reading.decimal or ("." if counts["."] >= counts[","] else ",")
    if _stays_text(name, seen, mark, reading):
        return Format(Holds.TEXT)
    if counts["unit"]:
        note(f"The currency or percent signs in {name!r} were dropped.")
    if counts["bracketed"]:
        note(f"The numbers in brackets in {name!r} were read as negative.")
    holds = Holds.WHOLE if counts["whole"] == cells else Holds(_decimal_mark(name, seen, habits, mark, reading))
    form = Format(holds, seen.is_dressed)
    if name not in reading.ignored and (pair := merged_spellings(seen.spellings or (), form)):
        told = "were read as one number. If they are codes, name it as categorical."
        note(f"In {name!r}, two spellings {told}", exact=f"In {name!r}, {listed(pair)} {told}")
    return form
