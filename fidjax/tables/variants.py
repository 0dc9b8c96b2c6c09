"""Levels that differ only in Unicode form, letter case or spaces are one level, under its commonest spelling."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.tables.frames import factorise, level_counts, plain_spelling
from fidjax.types import Name

_MOST_COUNTED = 50_000
"""Spellings of one column. An attribute or a target with so many is refused later."""

Variants = Mapping[str, str]
"""The level that each unusual spelling stands for."""


@dataclass(frozen=True)
class SpellingCounts:
    """The rows of each spelling, by column. Those of several parts add."""

    by_column: dict[Name, Counter[str]]

    @classmethod
    def of(cls, table: pd.DataFrame, names: Iterable[Name]) -> "SpellingCounts":
        return cls({name: Counter(level_counts(*factorise(table[name])).to_dict()) for name in names})

    def __add__(self, other: "SpellingCounts") -> "SpellingCounts":
        sums = {name: counts + other.by_column[name] for name, counts in self.by_column.items()}
        return SpellingCounts({name: Counter(dict(counts.most_common(_MOST_COUNTED))) for name, counts in sums.items()})


def usual_names(counts: Mapping[str, int], preferred: Collection[str] = ()) -> dict[str, str]:
    """Each level's name, by its plain spelling. `preferred` are names that a model or an earlier audit knows."""
    names: dict[str, str] = {}
    for spelling in (*sorted(preferred), *sorted(counts, key=lambda spelling: (-counts[spelling], spelling))):
        names.setdefault(plain_spelling(spelling), spelling)
    return names


def variants_among(spellings: Iterable[str], names: Mapping[str, str]) -> dict[str, str]:
    """`names` are as `usual_names` gives them."""
    named = {spelling: names.get(plain_spelling(spelling), spelling) for spelling in spellings}
    return {spelling: name for spelling, name in named.items() if name != spelling}


def without_variants(table: pd.DataFrame, variants: Mapping[Name, Variants]) -> pd.DataFrame:
    table = table.copy(deep=False) if variants else table
    for name, usual in variants.items():
        codes, found = factorise(table[name])
        levels = np.array([*(usual.get(level, level) for level in found), np.nan], object)
        table[name] = pd.Series(levels[codes], table.index, object)
    return table
