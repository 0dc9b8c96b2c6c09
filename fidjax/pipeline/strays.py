"""Find stray values, such as 999999 for "unknown". The tally's pass notes each column's ends, so only a table that
has one is read again, to name it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.checks.survey import Ordinary, Survey, usual_distance
from fidjax.notices import note
from fidjax.numerals import figure
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Rows
from fidjax.types import Name

_NAMED = 5


class Column(NamedTuple):
    table: str
    """A field of `Rows`."""
    name: Name

    def __str__(self) -> str:
        titles = {"features": f"The column {self.name!r}", "importances": f"The importance of {self.name!r}"}
        return titles.get(self.table, "The target")

    def values(self, rows: Rows) -> Float[np.ndarray, "rows"]:
        return numbers(getattr(rows, self.table)[self.name], str(self))


@dataclass(frozen=True)
class Ends:
    """Each watched column's least and largest value, in rows that have weight."""

    low: Float[np.ndarray, "columns"]
    high: Float[np.ndarray, "columns"]

    def __add__(self, other: "Ends") -> "Ends":
        return Ends(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


@dataclass(frozen=True)
class Watched:
    """The columns of numbers, by their field of `Rows`."""

    names: dict[str, list[Name]]

    @property
    def columns(self) -> list[Column]:
        return [Column(table, name) for table, names in self.names.items() for name in names]

    def ends(self, rows: Rows) -> Ends:
        has_weight, lows, highs = rows.weights > 0, [np.zeros(0)], [np.zeros(0)]
        for table, names in self.names.items():
            values = getattr(rows, table)[names].to_numpy()
            values = values if values.dtype.kind == "f" else numbers(getattr(rows, table)[names], "The table")
            values = values if has_weight.all() else values[has_weight]
            lows.append(np.fmin.reduce(values, initial=np.nan))
            highs.append(np.fmax.reduce(values, initial=np.nan))
        return Ends(np.concatenate(lows), np.concatenate(highs))


@dataclass(frozen=True)
class _Sighting:
    count: int
    distance: float = 0.0
    """Like the value and the position, of the furthest."""
    value: float = np.nan
    position: int = 0

    @classmethod
    def of(cls, column: Column, ordinary: Ordinary, rows: Rows) -> "_Sighting":
        values = column.values(rows)
        distances = np.where(ordinary.is_stray(values) & (rows.weights > 0), np.abs(values - ordinary.median), 0)
        at = distances.argmax()
        return cls(int(np.count_nonzero(distances)), distances[at], values[at], rows.positions[at])

    def __add__(self, other: "_Sighting") -> "_Sighting":
        furthest = max(self, other, key=lambda one: one.distance)
        return _Sighting(self.count + other.count, furthest.distance, furthest.value, furthest.position)


def _name_strays(parts: Parts, strays: dict[Column, Ordinary]) -> None:
    # A stray feature explains its own stray importance.
    causes = {column.name for column in strays if column.table == "features"}
    worth_naming = [column for column in strays if column.table != "importances" or column.name not in causes]
    named = {column: strays[column] for column in worth_naming[:_NAMED]}

    def sightings(rows: Rows) -> list[_Sighting]:
        return [_Sighting.of(column, ordinary, rows) for column, ordinary in named.items()]

    def merge(a: list[_Sighting], b: list[_Sighting]) -> list[_Sighting]:
        return [one + other for one, other in zip(a, b, strict=True)]

    seen = parts.reduce(sightings, merge, "Finding stray values", {column.name for column in named})
    for (column, ordinary), sighting in zip(named.items(), seen, strict=True):
        count = sighting.count
        note(
            f"{column} has "
            f"{'a stray value:' if count == 1 else f'{count:,} stray values, such as'} "
            f"{sighting.value:.10g} in row {sighting.position:,}, where the others have a median of "
            f"{figure(ordinary.median)} and a standard deviation of {figure(ordinary.deviation)}. That can hide what "
            "there is to find. Mend such values, or give their rows the weight 0."
        )
    if unnamed := len(worth_naming) - len(named):
        note(f"Stray values are in {unnamed:,} more column{'s' * (unnamed > 1)}.")


def survey_of(parts: Parts, watched: Watched, ends: Ends, sample: Rows, share: float) -> Survey:
    importances = numbers(sample.importances, "The importances")
    # Importances have one unit, and a rare feature's may well be as large as all of a usual row's together.
    usual = usual_distance(np.abs(importances - np.median(importances, 0)).sum(1)) if importances.size else None
    strays = {}
    for column, low, high in zip(watched.columns, ends.low, ends.high, strict=True):
        ordinary = Ordinary.of(column.values(sample), parts.count, usual if column.table == "importances" else None)
        if ordinary and ordinary.is_stray(np.array([low, high])).any():
            strays[column] = ordinary
    if strays:
        _name_strays(parts, strays)

    def of_table(table: str) -> dict[Name, Ordinary]:
        return {column.name: ordinary for column, ordinary in strays.items() if column.table == table}

    return Survey(sample, share, of_table("features"), of_table("importances"))
