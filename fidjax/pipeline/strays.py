"""Find stray values, such as 999999 for "unknown". The tally's pass notes each column's ends, so only a table that
has one is read again, to name it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.checks.survey import Ordinary, Survey, may_have_strays, medians, usual_distance
from fidjax.encoding.table import Part
from fidjax.engine.facts import ColumnFacts
from fidjax.notices import note
from fidjax.numerals import figure
from fidjax.pipeline.facts import FEATURE, IMPORTANCE, TARGET, NumberColumns
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Rows
from fidjax.types import Name

_NAMED = 5


class StrayColumn(NamedTuple):
    role: str
    name: Name

    def __str__(self) -> str:
        titles = {FEATURE: f"The column {self.name!r}", IMPORTANCE: f"The importance of {self.name!r}"}
        return titles.get(self.role, "The target")

    def values(self, rows: Rows) -> Float[np.ndarray, "rows"]:
        tables = {FEATURE: rows.features, TARGET: rows.targets, IMPORTANCE: rows.importances}
        return numbers(tables[self.role][self.name], str(self))


@dataclass(frozen=True)
class _Sighting:
    count: int
    distance: float = 0.0
    """Like the value and the position, of the furthest."""
    value: float = np.nan
    position: int = 0

    @classmethod
    def of(cls, column: StrayColumn, ordinary: Ordinary, rows: Rows) -> "_Sighting":
        values = column.values(rows)
        distances = np.where(ordinary.is_stray(values) & (rows.weights > 0), np.abs(values - ordinary.median), 0)
        at = distances.argmax()
        return cls(int(np.count_nonzero(distances)), distances[at], values[at], rows.positions[at])

    def __add__(self, other: "_Sighting") -> "_Sighting":
        furthest = max(self, other, key=lambda one: one.distance)
        return _Sighting(self.count + other.count, furthest.distance, furthest.value, furthest.position)


def _name_strays(parts: Parts[Rows], strays: dict[StrayColumn, Ordinary]) -> None:
    # A stray feature explains its own stray importance.
    causes = {column.name for column in strays if column.role == FEATURE}
    worth_naming = [column for column in strays if column.role != IMPORTANCE or column.name not in causes]
    named = {column: strays[column] for column in worth_naming[:_NAMED]}

    def sightings(rows: Rows) -> list[_Sighting]:
        return [_Sighting.of(column, ordinary, rows) for column, ordinary in named.items()]

    seen = parts.total(sightings, "Finding stray values", {column.name for column in named})
    for (column, ordinary), sighting in zip(named.items(), seen, strict=True):
        count = sighting.count
        found = f"{column} has {'a stray value' if count == 1 else f'{count:,} stray values'}"
        example = f"{':' if count == 1 else ', such as'} {sighting.value:.10g} in row {sighting.position:,}"
        rest = (
            f", where the others have a median of {figure(ordinary.median)} and a standard deviation of "
            f"{figure(ordinary.deviation)}. That can hide what there is to find. Mend such values, or give their rows "
            "the weight 0."
        )
        note(found + rest, exact=found + example + rest)
    if unnamed := len(worth_naming) - len(named):
        note(f"Stray values are in {unnamed:,} more column{'s' * (unnamed > 1)}.")


def _strays(role: str, columns: NumberColumns, ends: ColumnFacts, rows: int) -> dict[Name, Ordinary]:
    values, low, high = (np.asarray(array, float) for array in (columns.values, ends.low, ends.high))
    middles = medians(values)
    distances = np.abs(values - middles[:, None])
    # Importances have one unit, and a rare feature's may well be as large as all of a usual row's together.
    usual = usual_distance(distances.sum(0)) if role == IMPORTANCE else None
    strays = {}
    for at in np.flatnonzero(may_have_strays(distances, np.fmax(high - middles, middles - low), usual)):
        ordinary = Ordinary.of(values[at], rows, usual)
        if ordinary and ordinary.is_stray(np.array([low[at], high[at]])).any():
            strays[columns.names[at]] = ordinary
    return strays


def survey_of(
    parts: Parts[Rows], watched: dict[str, NumberColumns], ends: dict[str, ColumnFacts], sample: Part, share: float
) -> Survey:
    """`watched` are the sample's columns, and `ends` those of all rows."""
    strays = {role: _strays(role, columns, ends[role], parts.count) for role, columns in watched.items()}
    if named := {StrayColumn(role, name): ordinary for role in strays for name, ordinary in strays[role].items()}:
        _name_strays(parts, named)
    return Survey(sample, share, strays[FEATURE], strays[IMPORTANCE])
