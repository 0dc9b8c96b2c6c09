"""How many people stand behind each group's figures. With `groups`, all of a person's rows count as one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Num, UInt64
from scipy import sparse

from fidjax.checks.protocol import Training
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.encoding.table import Encoded
from fidjax.inference.disclosure import may_be_shown, shared_people

_UNLABELLED, _OTHER, _POSITIVE = range(3)
ALL, LABELLED, POSITIVES, NEGATIVES = (_UNLABELLED, _OTHER, _POSITIVE), (_OTHER, _POSITIVE), (_POSITIVE,), (_OTHER,)
Counted = tuple[int, ...]
"""The kinds of rows that count in a figure."""

GroupsOf = Callable[[Profiles], Int[np.ndarray, "groupings cells"]]
"""Each cell's group in each of several groupings. All their groups are numbered together."""


class _Piece(NamedTuple):
    """One part's distinct triples of a cell, a kind of row and a person."""

    profiles: Profiles
    cell: Int[np.ndarray, "triples"]
    kind: Int[np.ndarray, "triples"]
    person: UInt64[np.ndarray, "triples"] | None
    rows: Num[np.ndarray, "triples"]


@dataclass(frozen=True)
class Crowd:
    """The people in the cells that some groups tell apart."""

    members: sparse.csr_array
    """A row for each group, and a column for each cell."""
    cell: Int[np.ndarray, "triples"]
    kind: Int[np.ndarray, "triples"]
    person: UInt64[np.ndarray, "triples"] | None
    rows: Num[np.ndarray, "triples"]

    def people(self, counted: Counted) -> Float[np.ndarray, "cells"]:
        kept, cells = np.isin(self.kind, counted), self.members.shape[1]
        if self.person is None:
            return np.bincount(self.cell[kept], self.rows[kept], cells)
        return shared_people(self.cell[kept], cells, self.person[kept])

    def may_be_shown(self, groups: Int[np.ndarray, "asked"], counted: Counted) -> Bool[np.ndarray, "asked"]:
        """`groups` come in the order in which they are wanted."""
        return may_be_shown(self.members[groups], self.people(counted))


@dataclass(frozen=True)
class Headcount:
    """The people in each cell. The counts of several parts add."""

    pieces: tuple[_Piece, ...]

    @classmethod
    def of(cls, part: Encoded) -> "Headcount":
        table = part.table
        target = table.outcomes.target[0] if table.outcomes else np.full(len(part), np.nan)
        kind = np.select([np.isnan(target), target == 1], [_UNLABELLED, _POSITIVE], _OTHER)
        persons = [] if table.person is None else [pd.factorize(table.person)[0]]
        first, triple = distinct_codes([table.cell, kind, *persons])
        rows = np.bincount(triple, table.weight > 0, len(first)).astype(int)
        first, rows = first[rows > 0], rows[rows > 0]
        person = None if table.person is None else table.person[first]
        return cls((_Piece(part.profiles, table.cell[first], kind[first], person, rows),))

    @classmethod
    def of_cells(cls, profiles: Profiles, people: Float[np.ndarray, "cells"]) -> "Headcount":
        return cls((_Piece(profiles, np.arange(len(people)), np.full(len(people), _UNLABELLED), None, people),))

    def __add__(self, other: "Headcount") -> "Headcount":
        return Headcount(self.pieces + other.pieces)

    def crowd(self, groups_of: GroupsOf, count: int) -> Crowd:
        """Among `count` groups."""
        groups = np.hstack([groups_of(piece.profiles).astype(np.int32)[:, piece.cell] for piece in self.pieces])
        first, cell = distinct_codes(list(groups - groups.min(1, keepdims=True, initial=count)))
        places = groups[:, first].ravel(), np.tile(np.arange(len(first)), len(groups))
        members = sparse.csr_array((np.ones(len(places[0])), places), (count, len(first)))
        _, _, kinds, persons, rows = zip(*self.pieces, strict=True)
        person = None if persons[0] is None else np.concatenate(persons)
        return Crowd(members, cell, np.concatenate(kinds), person, np.concatenate(rows))


def training_people(training: Training) -> Float[np.ndarray, "cells"]:
    """With `groups`, those of the surveyed rows, of whom each is shared among their cells."""
    cells, surveyed = training.cells, training.survey.part
    if surveyed.table.person is None:
        return cells.counts.rows
    places = cells.profiles.places_of(surveyed.profiles)[surveyed.table.cell]
    return shared_people(places, len(cells.profiles), surveyed.table.person)
