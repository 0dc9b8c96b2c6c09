"""The values that LIN-FID's terms can tell apart. A row with any other would pass for the baseline level."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool

from fidjax.encoding.table import Part
from fidjax.errors import listed
from fidjax.notices import note
from fidjax.tables.frames import factorise, label
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name


@dataclass(frozen=True)
class _UnseenLevelCounts:
    """Rows by their column and its level. None is a missing value."""

    counts: Counter[tuple[Name, str | None]]

    def __add__(self, other: "_UnseenLevelCounts") -> "_UnseenLevelCounts":
        return _UnseenLevelCounts(self.counts + other.counts)


@dataclass(frozen=True)
class Known:
    levels: dict[Name, frozenset[str]]
    complete: list[Name]
    """The columns that have no term for a missing value."""

    @classmethod
    def of(cls, features: pd.DataFrame, schema: Schema) -> "Known":
        levels = {
            name: frozenset(factorise(column)[1]) for name, column in features.items() if not schema.is_number(name)
        }
        return cls(levels, [name for name, column in features.items() if column.notna().all()])

    def _is_unseen(self, features: pd.DataFrame) -> pd.DataFrame:
        is_unseen = {name: features[name].isna().to_numpy() for name in self.complete}
        for name, known in self.levels.items():
            codes, levels = factorise(features[name])
            is_unseen[name] = np.array([*(level not in known for level in levels), name in self.complete])[codes]
        return pd.DataFrame(is_unseen, features.index, dtype=bool)

    def holds(self, rows: Rows) -> Bool[np.ndarray, "rows"]:
        return ~self._is_unseen(rows.features).to_numpy(bool).any(1)

    def _unseen_levels(self, part: Part) -> _UnseenLevelCounts:
        rows = part.rows
        columns = (rows.features[name][is_unseen] for name, is_unseen in self._is_unseen(rows.features).items())
        return _UnseenLevelCounts(
            Counter((column.name, None if pd.isna(x) else label(x)) for column in columns for x in column)
        )

    def note_unseen_levels(self, held_out: Parts[Part]) -> None:
        counts = held_out.total(self._unseen_levels).counts
        for name in dict.fromkeys(name for name, _ in counts):
            unseen = Counter(
                {level: count for (column, level), count in sorted(counts.items(), key=str) if column == name}
            )
            levels = ["(missing)" if level is None else level for level, _ in unseen.most_common()]
            rest = (
                f"in {name!r}, which it did not meet in fitting. It leaves such rows out: {unseen.total():,} of the "
                "held-out ones."
            )
            told = "LIN-FID has no coefficient for"
            note(f"{told} some levels {rest}", exact=f"{told} {listed(levels, 3)} {rest}")
