"""Apply a subgroup to any table."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.encoding.columns import CATEGORY, CODE, ROW, read_columns
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule, Subgroup, levels_by_attribute
from fidjax.errors import InputError, check_columns
from fidjax.tables.dates import date_orders
from fidjax.tables.frames import factorise
from fidjax.tables.opening import open_source
from fidjax.tables.reading import Reading
from fidjax.tables.roles import UNNAMED_ATTRIBUTE
from fidjax.tables.rows import Tidying
from fidjax.tables.variants import usual_names, variants_among
from fidjax.types import TableLike

_CHUNK_ROWS = 2**18


def members_in(
    table: TableLike, subgroup: Subgroup, kinds: Kinds, exact: Collection[str], missing: Collection[str] = ()
) -> Float[np.ndarray, "rows"]:
    """`exact` are the attributes whose levels must be spelt just as the subgroup has them."""
    were_numbered = list(kinds) == [f"{UNNAMED_ATTRIBUTE}{at}" for at in range(len(kinds))]
    reading = Reading(missing=missing, codes=[name for name, kind in kinds.items() if kind == "category"])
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


def rows_of_place(
    table: TableLike, where: Rule, kinds: dict[str, str], missing: Collection[str]
) -> Float[np.ndarray, "rows"]:
    """A flaw's rule may be on any column, or on the order of the rows. `kinds` are as `read_columns` takes them."""
    kinds = {one.attribute: kinds[one.attribute] for one in where.conditions if one.attribute != ROW}
    codes = [name for name, kind in kinds.items() if kind in (CATEGORY, CODE)]
    source = open_source(table, "table", Reading(missing=missing, codes=codes))
    names = {str(name): name for name in source.empty.columns}
    check_columns(kinds, names, "flaw's")
    pieces, start = [np.zeros(0)], 0
    for chunk in source.chunks(_CHUNK_ROWS, [names[name] for name in kinds] or list(source.empty.columns[:1])):
        chunk = chunk.rename(columns=str).set_axis(pd.RangeIndex(start, start := start + len(chunk)))
        pieces.append(where.members(read_columns(chunk, kinds, levels_by_attribute(where))))
    return np.concatenate(pieces)
