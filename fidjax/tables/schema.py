"""What each column holds. It is decided once, and the models, explainers, curves and profiles all follow it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from fidjax.errors import InputError, listed
from fidjax.notices import note
from fidjax.tables.dates import are_dates
from fidjax.tables.frames import factorise, is_duration, is_flag, is_number
from fidjax.types import Name

_ID = re.compile(r"(.*[\W_])?(id|key|uuid|index|no|nr|number)|unnamed: \d+", re.IGNORECASE)


class Kind(Enum):
    """The values are what a note calls such columns."""

    NUMBER = "numbers"
    FLAG = "true or false"
    """Two levels, which a model takes as 0 and 1."""
    CATEGORY = "categories"
    DATE = "dates"
    IDENTIFIER = "identifiers"
    FREE_TEXT = "free text"
    EMPTY = "no values"

    @property
    def is_usable(self) -> bool:
        """A model could only memorise the others."""
        return self in (Kind.NUMBER, Kind.FLAG, Kind.CATEGORY)


@dataclass(frozen=True)
class Schema:
    kinds: Mapping[Name, Kind]
    codes: Collection[Name] = ()
    """The columns that the user named as categorical, in which every spelling is a level of its own."""

    def is_number(self, name: Name) -> bool:
        """Whether the column's values lie on a scale. Otherwise they are levels."""
        return self.kinds[name] is Kind.NUMBER

    def needs_encoding(self, name: Name) -> bool:
        return self.kinds[name] not in (Kind.NUMBER, Kind.FLAG)


def _by_dtype(column: pd.Series) -> Kind:
    if column.dtype.kind == "M":
        return Kind.DATE
    return Kind.NUMBER if is_number(column) else Kind.FLAG if is_flag(column) else Kind.CATEGORY


def _counts_rows(values: pd.Series) -> bool:
    """Whether whole numbers are unique, and are named like an identifier or run in step with the rows."""
    if len(values) < 20 or (values % 1 != 0).any() or not values.is_unique:
        return False
    if _ID.fullmatch(str(values.name)) or str(values.name).endswith(("Id", "ID")):
        return True
    return (
        values.is_monotonic_increasing
        and values.astype(float).diff().median() == pd.Series(values.index).diff().median()
    )


def _by_values(column: pd.Series) -> Kind:
    kind, values = _by_dtype(column), column.dropna()
    if is_duration(column):
        note(f"The durations in {column.name!r} count as numbers of seconds.")
        return kind
    if kind is Kind.NUMBER:
        return Kind.IDENTIFIER if _counts_rows(values) else kind
    if values.empty:
        return Kind.NUMBER  # as a CSV file has it
    if kind is not Kind.CATEGORY:
        return kind
    _, levels = factorise(values)
    if are_dates(levels[:200]):
        return Kind.DATE
    if len(levels) > 20 and pd.to_numeric(pd.Series(levels[:200]), errors="coerce").notna().all():
        note(f"{column.name!r} holds numbers as text. If they are amounts and not codes, turn them into numbers.")
    if len(levels) > max(20, len(values) / 2):
        return Kind.FREE_TEXT if np.mean([level.count(" ") for level in levels[:200]]) > 2 else Kind.IDENTIFIER
    return kind


def schema_of(table: pd.DataFrame, categorical: Collection[Name], by_values: bool = False) -> Schema:
    """By the dtypes or, if we are to choose a model's features, also `by_values`. The user's word comes first."""
    decide = _by_values if by_values else _by_dtype
    kinds = {name: Kind.CATEGORY if name in categorical else decide(column) for name, column in table.items()}
    return Schema(kinds, categorical)


def with_empty_columns(schema: Schema, table: pd.DataFrame) -> Schema:
    empty = {name: Kind.EMPTY for name, column in table.items() if column.isna().all()}
    return Schema({**schema.kinds, **empty}, schema.codes)


def usable_columns(schema: Schema, attributes: Collection[str]) -> list[Name]:
    """The columns that a model of ours may use. A note names the others."""
    for kind in dict.fromkeys(kind for kind in schema.kinds.values() if not kind.is_usable):
        names = [name for name, its_kind in schema.kinds.items() if its_kind is kind]
        if searched := [name for name in names if str(name) in attributes]:
            note(f"The model does not get {listed(searched, 12)}: {kind.value}. Subgroups are still sought by them.")
        if others := [name for name in names if name not in searched]:
            remedy = "" if kind is Kind.EMPTY else " Name a column as categorical to keep it."
            note(f"Set aside {listed(others, 12)}: {kind.value}.{remedy}")
    if not (usable := [name for name, kind in schema.kinds.items() if kind.is_usable]):
        raise InputError("No column is left to use as a feature. Give a table with numbers or categories.")
    return usable
