"""Decide what each column of text holds, from all its rows, and convert it."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from fidjax.errors import InputError, check_choice, listed
from fidjax.notices import note
from fidjax.tables.dialect import MAX_CELL, TextFile

MISSING = ("", "?", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "\\N")
MISSING_NUMBER = ("NA", "na", "None", "none", "-", "--", ".", "–", "—")
"""Missing only in a column of numbers: among text, they can be real levels."""
STRAY_SHARE = 0.05

_EXPONENT = r"([eE][+-]?\d+)?"
_PATTERNS = {
    ".": rf"^[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|[1-9]\d{{0,2}}([, ']\d{{3}})+(\.\d+)?|(?i:inf(inity)?))$",
    ",": rf"^[+-]?((\d+(,\d+)?|,\d+){_EXPONENT}|[1-9]\d{{0,2}}([. ']\d{{3}})+(,\d+)?|(?i:inf(inity)?))$",
    "whole": r"^[+-]?\d{1,18}$",
    "padded": r"^0\d+$",
    "truth": r"^(?i:true|false)$",
    "comma": ",",
    "point": r"\.",
}
_UNIT = r"^[$€£¥] ?| ?[$€£¥%]$"


@dataclass(frozen=True)
class Reading:
    """What a user can say about a file where it is ambiguous."""

    decimal: str | None = None
    missing: Collection[str] = ()
    text: Collection[str] = ()
    """Columns that stay text, unless they are clean numbers."""
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))


@dataclass
class _Evidence:
    counts: Counter[str] = field(default_factory=Counter)
    strays: dict[str, str] = field(default_factory=dict)

    def add(self, column: pa.ChunkedArray) -> None:
        self.counts["blank"] += column.null_count
        tallied = pc.value_counts(column.drop_null())
        values, counts = tallied.field("values"), tallied.field("counts")
        absent = pc.is_in(values, pa.array(MISSING_NUMBER))
        self.counts["absent"] += pc.sum(counts.filter(absent), min_count=0).as_py()
        values, counts = values.filter(pc.invert(absent)), counts.filter(pc.invert(absent))
        self.counts["cells"] += pc.sum(counts, min_count=0).as_py()
        bare = _bare(values)
        self.counts["unit"] += pc.any(pc.match_substring_regex(values, _UNIT), min_count=0).as_py()
        for name, pattern in _PATTERNS.items():
            fits = pc.match_substring_regex(bare, pattern)
            self.counts[name] += pc.sum(counts.filter(fits), min_count=0).as_py()
            if name in ".," and not pc.all(fits, min_count=0).as_py():
                self.strays.setdefault(name, values.filter(pc.invert(fits))[0].as_py())


def _bare(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    values = pc.replace_substring(pc.replace_substring_regex(values, _UNIT, ""), "−", "-")
    return pc.replace_substring_regex(values, "[\u00a0\u202f]", " ")


def _blanked(column: pa.ChunkedArray, tokens: Collection[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(column, pa.array(list(tokens), pa.string())), None, column)


def _tidy(file: TextFile, reading: Reading, dropped: Counter[str]) -> Iterator[pa.Table]:
    for chunk in file.chunks():
        columns = [pc.utf8_trim_whitespace(column) for column in chunk.columns]
        empty = repeat = pa.scalar(True)
        for name, title, column in zip(file.names, file.header, columns, strict=True):
            if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL:
                raise InputError(
                    f"{name!r} in {file.path} has a cell of over {MAX_CELL:,} bytes. Is a quote left open?"
                )
            empty, repeat = (
                pc.and_(empty, pc.is_in(column, pa.array(["", "-"]))),
                pc.and_(repeat, pc.equal(column, title)),
            )
        dropped["empty row(s)"] += pc.sum(empty, min_count=0).as_py()
        dropped["repeat(s) of the header"] += pc.sum(repeat, min_count=0).as_py()
        table = pa.table([_blanked(column, [*MISSING, *reading.missing]) for column in columns], file.names)
        yield table.filter(pc.invert(pc.or_(empty, repeat)))


def _kind(name: str, seen: _Evidence, marks: set[str], reading: Reading) -> str:
    """'text', 'truth', 'whole', or the decimal mark of a column of numbers."""
    counts = seen.counts
    cells, fitting = counts["cells"], max(counts["."], counts[","])
    if cells and counts["truth"] == cells:
        return "truth"
    mark = reading.decimal or ("." if counts["."] >= counts[","] else ",")
    if 2 * fitting <= cells and (cells or counts["absent"]):
        return "text"
    if name in reading.text and (counts[mark] < cells or counts["padded"]):
        return "text"
    if (strays := cells - counts[mark]) > 0:
        found = f"{name!r} holds numbers, but {strays:,} cell(s) such as {listed([seen.strays[mark]])} are not"
        if strays <= max(1, STRAY_SHARE * cells) or counts["."] + counts[","] - counts["whole"] >= cells:
            raise InputError(f"{found}. Mend them, or use --missing TEXT, --categorical or --ignore.")
        note(f"{found}, so it was read as categories.")
        return "text"
    if counts["unit"]:
        note(f"The currency or percent signs in {name!r} were dropped.")
    if counts["whole"] == cells and not counts["blank"] + counts["absent"]:
        return "whole"
    if reading.decimal is None and counts["."] == counts[","]:
        if len(marks) == 1:
            return next(iter(marks))
        if counts["comma"] or (counts["point"] and marks):
            raise InputError(
                f"In {name!r}, a number like 1,234 or 1.234 could hold decimals or thousands. "
                "Name the decimal mark with --decimal."
            )
    return mark


def _convert(column: pa.ChunkedArray, kind: str) -> pa.ChunkedArray:
    if kind == "text":
        return column
    column = _blanked(column, MISSING_NUMBER)
    if kind == "truth":
        return pc.equal(pc.utf8_lower(column), "true")
    column = pc.replace_substring_regex(_bare(column), "[. ']|^\\+" if kind == "," else "[, ']|^\\+", "")
    return pc.replace_substring(column, ",", ".").cast(pa.int64() if kind == "whole" else pa.float64())


def typed_chunks(file: TextFile, reading: Reading) -> Iterator[pa.Table]:
    """Read the file twice: once to see what its columns hold, and once to convert them."""
    evidence = {name: _Evidence() for name in file.names}
    dropped: Counter[str] = Counter()
    for chunk in _tidy(file, reading, dropped):
        for name, seen in evidence.items():
            seen.add(chunk[name])
    for what, count in (+dropped).items():
        note(f"Skipped {count:,} {what} in {file.path.name}.")
    counts = [seen.counts for seen in evidence.values()]
    marks = {a for a, b in (".,", ",.") for c in counts if c[a] == c["cells"] > c[b]}
    kinds = {
        name: _kind(name, seen, marks, reading)
        for (name, seen), title in zip(evidence.items(), file.header, strict=True)
        if title or seen.counts["cells"]  # a trailing delimiter makes a column with no name and no cells
    }
    for chunk in _tidy(file, reading, Counter()):
        yield pa.table({name: _convert(chunk[name], kind) for name, kind in kinds.items()})
