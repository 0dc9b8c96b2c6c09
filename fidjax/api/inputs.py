"""Sort a call's tables, names and arrays into roles, check that they line up, and cut them into parts."""

import os
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from fidjax import runtime
from fidjax.errors import InputError, check_columns, check_count
from fidjax.tables.parts import LocalParts, Parts, Role, Split, check_aligned
from fidjax.tables.sources import FrameSource, ParquetSource, Source, is_path, open_source

PART_ROWS = 2**17
EXPLAINED_PART_ROWS = 2**15
"""Smaller, since a part is also what an interrupted run can lose."""
_CHECKPOINTS = 16


def as_names(value: Any) -> list[Any]:
    return [] if value is None else [value] if isinstance(value, str | int) else list(value)


def names_columns(value: Any, table: Source) -> bool:
    """Whether an argument names columns, rather than being a table or a path."""
    if isinstance(value, str):
        return value in table.empty.columns or not os.path.exists(value)
    if isinstance(value, list | tuple | set | pd.Index):
        return len(value) < table.count and all(isinstance(name, Hashable) for name in value)
    return isinstance(value, int)


def role_of(value: Any, table: Source, name: str, single: bool = False) -> Role:
    if names_columns(value, table) and not (single and not isinstance(value, str | int)):
        check_columns(as_names(value), table.empty.columns, name)
        role = Role(table, list(dict.fromkeys(as_names(value))))
    else:
        source = open_source(value, name)
        role = Role(source, list(source.empty.columns))
    if single and len(role.columns) != 1:
        raise InputError(f"{name} must be one column, not {len(role.columns)}.")
    return role


def split_roles(table: Source, holdout: Any, weights: Any, target: Any = None) -> dict[str, Role]:
    """The roles that are one column each, where they are given."""
    given = {"target": target, "weights": weights, "holdout": None if isinstance(holdout, Real) else holdout}
    roles = {name: role_of(value, table, name, True) for name, value in given.items() if value is not None}
    if "holdout" in roles:
        valid = pd.api.types.is_bool_dtype(roles["holdout"].source.empty[roles["holdout"].columns[0]])
    else:
        valid = isinstance(holdout, Real) and 0 <= float(holdout) < 1
    if not valid:
        raise InputError("holdout must be a share from 0 to below 1, or a boolean mask of the held-out rows.")
    return roles


def remaining(table: Source, roles: dict[str, Role], ignore: Collection[Any]) -> Role:
    """The table's columns that have no other role."""
    check_columns(ignore, table.empty.columns, "ignored")
    taken = {*ignore, *(name for role in roles.values() if role.source is table for name in role.columns)}
    columns = [name for name in table.empty.columns if name not in taken]
    if not columns:
        raise InputError(f"{table.name} has no column left to audit.")
    return Role(table, columns)


@dataclass(frozen=True)
class Parting:
    """How a call's rows are split and cut into parts."""

    holdout: Any
    seed: int
    chunk_rows: int | None
    client: Any = None
    resumable: bool = False

    def _size(self, roles: dict[str, Role], count: int) -> int:
        most = PART_ROWS if "importances" in roles else EXPLAINED_PART_ROWS
        if self.resumable:
            most = min(most, runtime.power_of_two(count // _CHECKPOINTS, 4096))
        width = sum(len(role.columns) for role in roles.values())
        fits = min(runtime.current().budget, runtime.CPU_MEMORY) // (96 * width)
        # Just under a power of two: such a stride between columns would thrash a CPU's cache.
        return min(most, runtime.power_of_two(fits, 512) // 2) * 125 // 128

    def parts(self, roles: dict[str, Role]) -> Parts:
        check_aligned(roles)
        if not (count := next(iter(roles.values())).source.count):
            raise InputError("Too few rows: the table is empty.")
        size = self._size(roles, count) if self.chunk_rows is None else self.chunk_rows
        check_count("chunk_rows", size)
        split = Split(0.0 if "holdout" in roles else float(self.holdout), self.seed)
        if self.client is None and all(isinstance(r.source, FrameSource | ParquetSource) for r in roles.values()):
            return LocalParts(roles, split, size)
        from fidjax.tables.cluster import ClusterParts

        return ClusterParts.of(roles, split, size, self.client)


def is_file(given: Any) -> bool:
    """The command line opens its files itself."""
    return is_path(given) or isinstance(given, Source)


def table_name(source: Source, given: Any) -> str:
    return source.name if is_file(given) else "a table"
