"""From a grid of text cells to a table of typed columns, without the rows that hold no data."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.runtime.devices import current
from fidjax.runtime.threads import ahead, in_threads
from fidjax.tables.arrow import without_markers
from fidjax.tables.cells import FAILED_FORMULAS, MISSING, CellPatterns, Habits, blanked, format_of
from fidjax.tables.grid import MAX_CELL, TRUE_POINT, Grid
from fidjax.tables.reading import Reading

T = TypeVar("T")

_SPOOLED_BYTES = 2**26
_TOTAL = r"(?i)^((grand |overall )?totals?|sum|summe|gesamt|insgesamt|totaal|totale|summa|suma|somme):?$"


def _by_column(function: Callable[[str], T], names: Iterable[str]) -> list[T]:
    """On all cores, since Arrow works without Python's lock."""
    return list(in_threads(function, names, current().cores))


def _tidy(grid: Grid, reading: Reading) -> Iterator[pa.Table]:
    """Trimmed, with nulls for missing cells, and without empty rows or repeats of the header. No chunk is empty."""
    given = [reading.missing_in(name) for name in grid.names]
    tokens = [[*MISSING, *markers, *(token.replace(".", TRUE_POINT) for token in markers)] for markers in given]
    skipped, failed = Counter[str](), Counter[str]()
    for chunk in grid.chunks():
        columns = [pc.utf8_trim_whitespace(column) for column in chunk.columns]
        is_empty = is_header = pa.scalar(True)
        for name, title, column in zip(grid.names, grid.header, columns, strict=True):
            if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL:
                raise InputError(
                    f"{name!r} in {grid.path} has a cell of over {MAX_CELL:,} bytes. Is a quote left open?"
                )
            is_empty = pc.and_(is_empty, pc.is_in(column, pa.array(["", "-"], column.type)))
            failed[name] += pc.sum(pc.is_in(column, pa.array(FAILED_FORMULAS, column.type)), min_count=0).as_py()
            is_header = pc.and_(is_header, pc.equal(column, title))
        skipped["empty row(s)"] += pc.sum(is_empty, min_count=0).as_py()
        skipped["repeat(s) of the header"] += pc.sum(is_header, min_count=0).as_py()
        table = pa.table(list(map(blanked, columns, tokens)), grid.names)
        if len(table := table.filter(pc.invert(pc.or_(is_empty, is_header)))):
            yield table
    for what, count in (+skipped).items():
        note(f"Skipped {count:,} {what} in {grid.path.name}.")
    if failed.total():
        note(f"{failed.total():,} cell(s) in {listed(+failed)} hold a formula's error, and were read as missing.")


def _is_totals(last: pa.Table, evidence: dict[str, CellPatterns]) -> bool:
    """Whether the row is called a total, as no other is, and has nothing else but figures."""
    cells = {name: text for name, text in last.to_pylist()[0].items() if text is not None}
    words = {name: text for name, text in cells.items() if re.search(r"[^\W\d]{2}", text)}
    if len(words) != 1 or len(cells) < 2:
        return False
    ((name, word),) = words.items()
    return bool(re.match(_TOTAL, word)) and word not in (evidence[name].spellings or ())


def _examined(grid: Grid, reading: Reading, evidence: dict[str, CellPatterns]) -> Iterator[pa.Table]:
    """The rows, each added to the evidence. The last waits, since only the others can show that it is their total."""

    def examine(chunk: pa.Table) -> pa.Table:
        _by_column(lambda name: evidence[name].add(chunk[name]), evidence)
        return chunk

    last = None
    for chunk in ahead(_tidy(grid, reading)):
        yield examine(chunk[:-1] if last is None else pa.concat_tables([last, chunk[:-1]]))
        last = chunk[-1:]
    if last is None:
        raise InputError(f"{grid.path} has no rows below its header.")
    if _is_totals(last, evidence):
        note(f"Skipped the last row of {grid.path.name}, which holds totals.")
    else:
        yield examine(last)


def typed_chunks(grid: Grid, reading: Reading) -> Iterator[pa.Table]:
    """All rows have a say in what a column holds, so the cells wait meanwhile: in memory, or in a temporary file."""
    evidence = {name: CellPatterns(is_code=name in reading.codes) for name in grid.names}
    schema = pa.schema([(name, pa.large_string()) for name in grid.names])
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES, prefix="fidjax-") as waiting:
        with pa.ipc.new_stream(waiting, schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            for chunk in _examined(grid, reading, evidence):
                writer.write_table(chunk.combine_chunks())
        proven = {mark for mark in ".," if any(seen.proves(mark) for seen in evidence.values())}
        formats = {
            name: format_of(name, seen, Habits(proven, grid.delimiter == ";"), reading)
            for (name, seen), title in zip(evidence.items(), grid.header, strict=True)
            if title or seen.counts["cells"]  # a trailing delimiter makes a column with no name and no cells
        }

        def typed(batch: pa.RecordBatch) -> pa.Table:
            columns = _by_column(
                lambda name: without_markers(formats[name](batch[name]), reading.missing_in(name)), formats
            )
            return pa.table(columns, list(formats))

        waiting.seek(0)
        yield from map(typed, pa.ipc.open_stream(waiting))
