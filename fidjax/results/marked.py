"""The rows of any table that show a flaw or a lead."""

import numpy as np
import pandas as pd

from fidjax.checks.leads import Definition
from fidjax.checks.leads.bins import Distinct
from fidjax.checks.leads.context import Mask
from fidjax.encoding.blocks import block_levels
from fidjax.encoding.columns import CATEGORY, CODE, kind_of, values_of
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.pipeline.summary import Info
from fidjax.results.members import named_chunks, rows_of_place
from fidjax.tables.frames import factorise
from fidjax.tables.reading import Reading
from fidjax.types import TableLike


def rows_of_flaw(table: TableLike, flaw: FoundFlaw, reading: Reading) -> Mask:
    """Of rows that repeat, all but the first."""
    if flaw.kind != "repeats":
        return rows_of_place(table, flaw.sighting.where, flaw.kinds, reading, flaw.sighting.mark) > 0
    names, hashes, is_known = list(map(str, flaw.columns)), [np.zeros(0, np.uint64)], [np.zeros(0, bool)]
    for chunk in named_chunks(table, names, names, reading):
        hashes.append(pd.util.hash_pandas_object(chunk, index=False).to_numpy())
        is_known.append(chunk.notna().any(axis=1).to_numpy())
    return pd.Index(np.concatenate(hashes)).duplicated() & np.concatenate(is_known)


def _column(table: TableLike, name: str, info: Info, reading: Reading) -> Distinct:
    settings = info["settings"]
    block, codes = list(map(str, settings["feature_groups"].get(name, ()))), list(map(str, settings["categorical"]))
    whole = pd.concat(named_chunks(table, block or [name], codes, reading))
    column = block_levels(whole, name) if block else whole[name]
    if (kind := kind_of(column, name in codes, reading.dates)) not in (CATEGORY, CODE):
        return Distinct.of_numbers(values_of(column, kind))
    index, levels = factorise(column)
    return Distinct(np.array(levels, object), index)


def rows_of_lead(
    table: TableLike, lead: pd.Series, definition: Definition | None, inside: Mask, info: Info, reading: Reading
) -> Mask:
    """`inside` are the rows of its group."""
    if definition is None or not definition.question.shows_in_rows or not len(inside):
        return inside
    column = _column(table, str(info["target"] if lead["feature"] is None else lead["feature"]), info, reading)
    return inside & definition.question.shown_by(column, definition.value, inside, lead["effect"] > 0)
