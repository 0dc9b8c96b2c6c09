"""A text file's levels as a model knows them.

Reading a file trims its cells, takes some words for missing values, and makes numbers of codes. The model was fitted
on a table that something else read, and may know the same cells as " Private", "?" or "3".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.errors import listed
from fidjax.notices import note
from fidjax.tables.frames import factorise, label
from fidjax.tables.typed import MISSING, MISSING_NUMBER


class Spelling(NamedTuple):
    levels: dict[str, object]
    """By a level's name in the table."""
    missing: object

    def __call__(self, column: pd.Series) -> pd.Series:
        codes, found = factorise(column)
        spelt = np.array([*(self.levels.get(level, level) for level in found), self.missing], object)
        return pd.Series(spelt[codes], column.index, object)


def spelling_of(column: pd.Series, known: Sequence[object]) -> Spelling | None:
    """None if the column has its levels as the model knows them."""
    texts = [level for level in known if isinstance(level, str)]
    if not texts:
        return None
    names, gaps = set(map(label, known)), [level for level in texts if level.strip() in MISSING]
    levels: dict[str, object] = {text.strip(): text for text in texts if text.strip() not in (*names, *MISSING)}
    knows_gaps = len(texts) < len(known)
    if knows_gaps:
        levels |= {word: np.nan for word in MISSING_NUMBER if word not in names and word not in levels}
    missing = gaps[0] if len(gaps) == 1 and not knows_gaps else np.nan
    changed = [level for level in factorise(column)[1] if level in levels]
    if isinstance(missing, str) and column.isna().any():
        note(f"The gaps in {column.name!r} were given to the model as its level {missing!r}.")
    if changed:
        note(f"In {column.name!r}, {listed(changed, 3)} went to the model as {listed(map(levels.get, changed), 3)}.")
    is_spelt_otherwise = changed or isinstance(missing, str) or any(isinstance(one, str) for one in levels.values())
    return Spelling(levels, missing) if is_spelt_otherwise or pd.api.types.is_numeric_dtype(column) else None
