"""The table as it came: every column, whatever its role, for the rows in which flaws are sought."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.repeats import repeated_key
from fidjax.encoding.columns import ROW, kind_of, read_columns
from fidjax.encoding.profiles import Profiles
from fidjax.errors import InputError
from fidjax.pipeline.request import Request
from fidjax.tables import rows as tables
from fidjax.tables.frames import cell_hashes, finite_numbers, is_number
from fidjax.tables.rows import Gathered, Roles, Rows, uniforms
from fidjax.types import Name

_TARGET = "the target"


def raw_role(roles: Roles) -> tables.Role | None:
    """The features, and then the columns beside them. None if a search has only its importances."""
    if (table := roles.table) is None:
        return None
    passed = [role for role in (roles.importances, roles.target, roles.sensitive) if role and role.source is table]
    taken = {*roles.feature_names, *(name for role in passed for name in role.columns)}
    names = [*roles.feature_names, *(name for name in table.empty.columns if name not in taken)]
    return tables.Role(table, names) if names else None


@dataclass(frozen=True)
class Ends:
    """Each number's least and largest value. Those of several parts add."""

    by_column: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, rows: Rows) -> "Ends":
        columns = (item for table in (rows.features, rows.sensitive, rows.targets) for item in table.items())
        values = ((str(name), finite_numbers(column)) for name, column in columns if is_number(column))
        return cls(
            {
                name: (np.fmin.reduce(column, initial=np.inf), np.fmax.reduce(column, initial=-np.inf))
                for name, column in values
            }
        )

    def __add__(self, other: "Ends") -> "Ends":
        both = self.by_column, other.by_column
        ends = {name: np.array([ranges[name] for ranges in both if name in ranges]) for name in {**both[0], **both[1]}}
        return Ends({name: (pairs[:, 0].min(), pairs[:, 1].max()) for name, pairs in ends.items()})


class RawPiece(NamedTuple):
    """What the first pass takes of one part."""

    rows: Gathered
    weighted: int
    """The rows that have weight."""
    ends: Ends
    """None are needed if the sample has all rows."""

    @classmethod
    def of(cls, rows: Rows, share: float) -> "RawPiece":
        """The sample does not depend on the seed, and so neither do the flaws."""
        rows = rows.with_weight()
        if share >= 1:
            return cls(Gathered.of(rows), len(rows), Ends({}))
        return cls(Gathered.of(rows.where(uniforms(rows.positions, 0, 7) < share)), len(rows), Ends.of(rows))


class Origin(NamedTuple):
    """Where `Rows` has a column."""

    field: str
    name: Name


Layout = dict[str, Origin]


def frame_of(rows: Rows, layout: Layout) -> pd.DataFrame:
    columns = {name: getattr(rows, origin.field)[origin.name] for name, origin in layout.items()}
    return pd.DataFrame(columns, rows.features.index, copy=False)


def _is_same(first: pd.Series, second: pd.Series) -> bool:
    try:
        return bool((cell_hashes(first) == cell_hashes(second)).mean() > 0.9)  # the rest are other spellings
    except InputError:
        return False


def _layout(rows: Rows, roles: Roles) -> Layout:
    """An attribute that is a feature too is one column."""
    layout = {str(name): Origin("features", name) for name in rows.features}
    is_apart = roles.sensitive is not None and roles.sensitive.source is not roles.table
    for name, column in rows.sensitive.items():
        twin = rows.features[layout[str(name)].name] if str(name) in layout else None
        is_other = is_apart and twin is not None and column.dtype.kind != "M" and not _is_same(column, twin)
        layout[f"{name} (sensitive)" if is_other else str(name)] = Origin("sensitive", name)
    if rows.has_target:
        name = rows.target.name
        is_named = isinstance(name, str) and (name not in layout or layout[name].field == "sensitive")
        layout[name if is_named else _TARGET] = Origin("targets", name)
    return layout


@dataclass(frozen=True)
class RawSample:
    rows: Rows
    """All that have weight, or some of them."""
    count: int
    """Of the table's rows that have weight."""
    ends: Ends
    layout: Layout
    kinds: dict[str, str]
    """Of the columns that can be examined. Lists and records cannot."""

    @classmethod
    def of(cls, rows: Rows, piece: RawPiece, request: Request) -> "RawSample":
        layout, kinds, table = _layout(rows, request.roles), {}, request.roles.table
        for name, column in frame_of(rows, layout).items():
            try:
                kinds[name] = kind_of(
                    column, layout[name].name in request.categorical, table.reading.dates if table else None
                )
            except InputError:
                continue
        return cls(rows, piece.weighted, piece.ends, layout, kinds)

    @property
    def share(self) -> float:
        return len(self.rows) / self.count

    @cached_property
    def profiles(self) -> Profiles:
        return read_columns(frame_of(self.rows, self.layout), self.kinds)

    @cached_property
    def columns(self) -> list[Column]:
        """Each counts as a feature until it is known which the model gets."""
        roles = {"features": ColumnRole.FEATURE, "sensitive": ColumnRole.ATTRIBUTE, "targets": ColumnRole.TARGET}
        others = (Column.of(self.profiles, name, roles[self.layout[name].field]) for name in self.kinds)
        return [Column.of(self.profiles, ROW, ColumnRole.OTHER), *others]

    @cached_property
    def key(self) -> Column | None:
        return repeated_key(self.columns, self.share) if len(self.rows) else None
