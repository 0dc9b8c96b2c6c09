"""Sort a call's tables, names and arrays into roles."""

import os
from collections.abc import Collection, Hashable, Iterable
from numbers import Real
from typing import NamedTuple

import pandas as pd

from fidjax.errors import InputError, check_columns
from fidjax.tables.memory import as_frame, is_list_of_columns
from fidjax.tables.opening import is_path, open_source
from fidjax.tables.rows import Role, Roles, Split
from fidjax.tables.sources import FrameSource, Source, whole
from fidjax.types import Column, Name, TableLike

UNNAMED_ATTRIBUTE = "sensitive "
"""Before the numbers of an array's columns, which would otherwise be those of the features."""


def as_names(value: str | int | Iterable[Name] | None) -> list[Name]:
    return [] if value is None else [value] if isinstance(value, str | int) else list(value)


def names_columns(value: Column | TableLike, table: Source) -> bool:
    """Whether an argument names columns, rather than being a table or a path."""
    if isinstance(value, str):
        return value in table.empty.columns or not os.path.exists(value)
    if isinstance(value, list | tuple | set | pd.Index):
        are_names = all(isinstance(name, Hashable) for name in value) and not is_list_of_columns(value)
        return are_names and len(value) < table.count
    return isinstance(value, int)


def role_of(value: Column | TableLike, table: Source, name: str, single: bool = False) -> Role:
    if isinstance(value, tuple) and all(isinstance(part, str | int) for part in value) and value in list(table.empty):
        role = Role(table, [value])  # one name, in a MultiIndex
    elif names_columns(value, table) and not (single and not isinstance(value, str | int)):
        check_columns(as_names(value), table.empty.columns, name)
        role = Role(table, list(dict.fromkeys(as_names(value))))
    else:
        is_numbered = name == "sensitive" and any(isinstance(column, int) for column in table.empty.columns)
        source = open_source(value, name, table.reading.for_other_table(), UNNAMED_ATTRIBUTE if is_numbered else None)
        role = Role(source, list(source.empty.columns))
    if name == "sensitive" and not role.columns:
        raise InputError("sensitive names no column. Name the attributes that define subgroups.")
    if single and len(role.columns) != 1:
        raise InputError(f"{name} must be one column, not {len(role.columns)}.")
    return role


class Sampling(NamedTuple):
    """A call's arguments that say how its rows count."""

    holdout: float | Column = 0.0
    weights: Column | None = None
    groups: Column | None = None


def split_roles(table: Source, sampling: Sampling, target: Column | None = None) -> Roles:
    """The roles that are one column each, where they are given."""
    holdout, weights, groups = sampling
    mask = None if isinstance(holdout, Real) else holdout
    given = {"target": target, "weights": weights, "holdout": mask, "groups": groups}
    roles = Roles(**{name: role_of(value, table, name, True) for name, value in given.items() if value is not None})
    if roles.holdout:
        valid = pd.api.types.is_bool_dtype(roles.holdout.empty.iloc[:, 0])
    else:
        valid = isinstance(holdout, Real) and 0 <= float(holdout) < 1
    if not valid:
        raise InputError(
            "holdout must be a share from 0 to below 1, or a boolean mask of the held-out rows, with no gap."
        )
    return roles


def split_of(holdout: float | Column, seed: int) -> Split:
    return Split(float(holdout) if isinstance(holdout, Real) else 0.0, seed)


def remaining(table: Source, roles: Roles, ignore: Collection[Name]) -> Role:
    """The table's columns that have no other role."""
    check_columns(ignore, table.empty.columns, "ignored")
    taken = {*ignore, *(name for role in roles.given.values() if role.source is table for name in role.columns)}
    columns = [name for name in table.empty.columns if name not in taken]
    if not columns:
        raise InputError(f"{table.name} has no column left to audit.")
    return Role(table, columns)


def check_not_features(table: TableLike, roles: Roles) -> None:
    """Two arrays of one width can be told apart only by their values."""
    main, attributes = roles.features or roles.importances, roles.sensitive
    if main is None or attributes is None or attributes.columns[0] != f"{UNNAMED_ATTRIBUTE}0":
        return
    if isinstance(main.source, FrameSource) and getattr(table, "shape", None) == main.source.frame.shape:
        given = as_frame(table, "table")
        if given.equals(main.source.frame) and not given.add_prefix(UNNAMED_ATTRIBUTE).equals(whole(attributes.source)):
            raise InputError("This table is the audit's features. Give the array of its sensitive attributes.")


def is_file(given: TableLike) -> bool:
    """The command line opens its files itself."""
    return is_path(given) or isinstance(given, Source)


def table_name(source: Source, given: TableLike) -> str:
    return source.name if is_file(given) else "a table"
