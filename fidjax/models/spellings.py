"""A table's levels as a model knows them.

Reading a file trims its cells, takes some words for missing values, and makes numbers of codes. The model was fitted
on a table that something else read, and may know the same cells as " Private", "?" or "3".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.cells import MISSING, MISSING_NUMBER
from fidjax.tables.frames import as_code, factorise, is_number, label


class Spelling(NamedTuple):
    levels: dict[str, object]
    """By a level's name in the table."""
    missing: object

    def __call__(self, column: pd.Series) -> pd.Series:
        codes, found = factorise(column)
        spelt = np.array([*(self.levels.get(level, level) for level in found), self.missing], object)
        series = pd.Series(spelt[codes], column.index, object)
        return (
            series if any(isinstance(level, str) for level in spelt) or self.missing is None else series.infer_objects()
        )


def _codes(column: pd.Series, texts: list[str]) -> dict[str, object]:
    """By the number that it was read as, a level such as "01"."""
    as_numbers = pd.to_numeric(pd.Series(texts, texts, object), errors="coerce").dropna().map(label)
    if len(merged := as_numbers.index[as_numbers.duplicated(keep=False)]):
        raise InputError(
            f"The model tells apart {listed(merged, 2)} in {column.name!r}, which was read as numbers. Name that "
            "column as categorical."
        )
    return {number: text for text, number in as_numbers.items() if number != text}


def gaps_as_none(known: Sequence[object]) -> Spelling | None:
    """pandas 2 reads a missing text from Parquet as None, which an encoder tells from NaN."""
    gaps = [level for level in known if pd.isna(level)]
    return Spelling({label(level): level for level in known}, None) if gaps == [None] else None


def _note_respelt(column: pd.Series, found: Sequence[object], known: Sequence[object]) -> None:
    note(
        f"In {column.name!r}, some levels went to the model as it spells them.",
        exact=f"In {column.name!r}, {listed(found, 3)} went to the model as {listed(known, 3)}.",
    )


def retyped(column: pd.Series, known: Sequence[object]) -> Spelling | None:
    """For the text "1" where the model knows the number 1, or the reverse. None if it knows the levels as they are."""
    by_code = {as_code(level): level for level in known if pd.notna(level)}
    held = set(known)
    strangers = [level for level in column.dropna().unique() if level not in held and as_code(level) in by_code]
    if not strangers:
        return None
    levels = {label(level): level for level in known} | {label(level): by_code[as_code(level)] for level in strangers}
    _note_respelt(column, strangers, [levels[label(level)] for level in strangers])
    return Spelling(levels, None if gaps_as_none(known) else np.nan)


def spelling_of(column: pd.Series, known: Sequence[object]) -> Spelling | None:
    """None if the column has its levels as the model knows them."""
    texts = [level for level in known if isinstance(level, str)]
    if not texts:
        return None
    names, gaps = set(map(label, known)), [level for level in texts if level.strip() in MISSING]
    levels: dict[str, object] = {text.strip(): text for text in texts if text.strip() not in (*names, *MISSING)}
    levels |= _codes(column, texts) if is_number(column) else {}
    knows_gaps = len(texts) < len(known)
    if knows_gaps:
        levels |= {word: np.nan for word in MISSING_NUMBER if word not in names and word not in levels}
    missing = gaps[0] if len(gaps) == 1 and not knows_gaps else None if gaps_as_none(known) else np.nan
    changed = [level for level in factorise(column)[1] if level in levels]
    if isinstance(missing, str) and column.isna().any():
        note(f"The gaps in {column.name!r} were given to the model as its level {missing!r}.")
    if changed:
        _note_respelt(column, changed, [levels[level] for level in changed])
    is_spelt_otherwise = changed or isinstance(missing, str) or any(isinstance(one, str) for one in levels.values())
    return Spelling(levels, missing) if is_spelt_otherwise or pd.api.types.is_numeric_dtype(column) else None
