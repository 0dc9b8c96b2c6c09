"""Apply a subgroup to any table."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.flaws.flaw import Mark, Sighting
from fidjax.encoding.columns import CATEGORY, CODE, ROW, read_columns
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule, Subgroup, levels_by_attribute
from fidjax.errors import InputError, check_columns
from fidjax.pipeline.summary import Info
from fidjax.tables.dates import date_orders
from fidjax.tables.frames import factorise
from fidjax.tables.opening import is_path, open_source
from fidjax.tables.reading import Reading
from fidjax.tables.roles import UNNAMED_ATTRIBUTE
from fidjax.tables.rows import Tidying
from fidjax.tables.variants import usual_names, variants_among
from fidjax.types import TableLike

_CHUNK_ROWS = 2**18


def reading_as_before(info: Info, table: TableLike) -> Reading:
    """How the audit read its table. What goes with a format, such as a sheet, holds only for a file of that format."""
    settings = info["settings"]
    reading = Reading(missing=settings["missing"], dates=settings["dates"])
    if not (is_path(table) and Path(table).suffix.lower() == Path(info["data"]).suffix.lower()):
        return reading
    decimal, sheet, encoding, columns = (
        settings["decimal"],
        settings["sheet"],
        settings["encoding"],
        settings["columns"],
    )
    return replace(reading, decimal=decimal, sheet=sheet, encoding=encoding, columns=columns)


def members_in(
    table: TableLike,
    subgroup: Subgroup,
    kinds: Kinds,
    exact: Collection[str],
    reading: Reading = Reading(),  # noqa: B008 (it is frozen)
) -> Float[np.ndarray, "rows"]:
    """`exact` are the attributes whose levels must be spelt just as the subgroup has them."""
    were_numbered = list(kinds) == [f"{UNNAMED_ATTRIBUTE}{at}" for at in range(len(kinds))]
    reading = replace(reading, codes=[name for name, kind in kinds.items() if kind == "category"])
    source = open_source(table, "table", reading, UNNAMED_ATTRIBUTE if were_numbered else None)
    if were_numbered and source.empty.shape[1] != len(kinds) and f"{UNNAMED_ATTRIBUTE}0" in source.empty:
        raise InputError(
            f"The audit's sensitive attributes were an array of {len(kinds)} column(s), and this table has "
            f"{source.empty.shape[1]}. Give the attributes, not the features."
        )
    columns = [name for name in source.empty.columns if str(name) in kinds]
    orders = date_orders(source, [name for name in columns if kinds[str(name)] == "date"])
    named = levels_by_attribute(subgroup)
    names = {name: usual_names({}, named[str(name)]) for name in columns if str(name) in named.keys() - exact}

    def members(chunk: pd.DataFrame) -> Float[np.ndarray, "rows"]:
        variants = {name: variants_among(factorise(chunk[name])[1], usual) for name, usual in names.items()}
        return subgroup.members(Profiles.of(Tidying(orders, variants)(chunk), kinds))

    # The empty table comes first, so that a missing column is an error even without rows.
    first = subgroup.members(Profiles.of(source.empty, kinds))
    return np.concatenate([first, *map(members, source.chunks(_CHUNK_ROWS, columns))])


def named_chunks(
    table: TableLike, names: Collection[str], codes: Collection[str], reading: Reading
) -> Iterator[pd.DataFrame]:
    """The columns asked for, by their names as text, with the rows' numbers for an index."""
    source = open_source(table, "table", replace(reading, codes=codes))
    columns, start = {str(name): name for name in source.empty.columns}, 0
    check_columns(names, columns, "needed")
    for chunk in source.chunks(_CHUNK_ROWS, [columns[name] for name in names] or list(source.empty.columns[:1])):
        yield chunk.rename(columns=str).set_axis(pd.RangeIndex(start, start := start + len(chunk)))


def rows_of_place(
    table: TableLike, where: Rule, kinds: dict[str, str], reading: Reading, mark: Mark | None = None
) -> Float[np.ndarray, "rows"]:
    """A flaw's rule may be on any column, or on the order of the rows. `kinds` are as `read_columns` takes them."""
    sighting = Sighting(mark, where, ())
    kinds = {name: kinds[name] for name in sighting.columns if name != ROW}
    codes, pieces = [name for name, kind in kinds.items() if kind in (CATEGORY, CODE)], [np.zeros(0)]
    for chunk in named_chunks(table, kinds, codes, reading):
        profiles = read_columns(chunk, kinds, levels_by_attribute(where, mark))
        pieces.append(where.members(profiles) * sighting.marked(profiles))
    return np.concatenate(pieces)
