"""Sensitive attributes as arrays, and their distinct combinations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.errors import InputError, check_columns
from fidjax.tables.dates import day_numbers
from fidjax.tables.frames import factorise, numbers
from fidjax.tables.schema import Kind, Schema

MAX_ATTRIBUTES = 200
MAX_LEVELS = 10_000
_LARGEST = 1e150
"""The largest value whose square is safely a float."""
_KINDS = {Kind.NUMBER: "number", Kind.DATE: "date"}

Kinds = Mapping[str, str]
"""Each sensitive attribute's name → 'number', 'date' or 'category'."""


def attribute_kinds(schema: Schema) -> dict[str, str]:
    if len(schema.kinds) > MAX_ATTRIBUTES:
        raise InputError(f"Name from 1 to {MAX_ATTRIBUTES} sensitive columns, not {len(schema.kinds):,}.")
    return {str(name): _KINDS.get(kind, "category") for name, kind in schema.kinds.items()}


def _attribute_numbers(column: pd.Series) -> Float[np.ndarray, "rows"]:
    if column.dtype.kind == "M":
        raise InputError(f"The sensitive column {column.name!r} must hold numbers, and not dates.")
    values = numbers(column, f"The sensitive column {column.name!r}") + 0.0
    for value in values[np.abs(values) > _LARGEST][:1]:
        found = "infinity" if np.isinf(value) else f"{value:g}, which is too large to compute with"
        raise InputError(f"The sensitive column {column.name!r} holds {found}. Mark those cells as missing.")
    return values


@dataclass(frozen=True)
class Profiles:
    """A number is a float, NaN if missing. A category is a place in its sorted `levels`, -1 if missing."""

    columns: dict[str, np.ndarray]
    levels: dict[str, tuple[str, ...]]
    dates: frozenset[str] = frozenset()
    """The numbers that are days since 1970."""
    rows: int = 0
    """Only read where there is no column to count them by."""

    @classmethod
    def of(cls, table: pd.DataFrame, kinds: Kinds) -> "Profiles":
        table = table.set_axis([str(name) for name in table.columns], axis=1)
        check_columns(kinds, table.columns, "sensitive")
        columns, levels = {}, {}
        for name, kind in kinds.items():
            if kind == "category":
                columns[name], levels[name] = factorise(table[name])
            else:
                columns[name] = day_numbers(table[name]) if kind == "date" else _attribute_numbers(table[name])
        dates = frozenset(name for name in kinds if kinds[name] == "date")
        return cls(columns, levels, dates, len(table))._within_limits()

    def _within_limits(self) -> "Profiles":
        for name, levels in self.levels.items():
            if len(levels) > MAX_LEVELS:
                raise InputError(
                    f"The sensitive column {name!r} has over {MAX_LEVELS:,} levels. Group them, or leave it out."
                )
        return self

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()))) if self.columns else self.rows

    def missing(self, name: str) -> Bool[np.ndarray, "rows"]:
        return self.columns[name] < 0 if name in self.levels else np.isnan(self.columns[name])

    def as_table(self) -> pd.DataFrame:
        decoded = {name: pd.Categorical.from_codes(self.columns[name], levels) for name, levels in self.levels.items()}
        return pd.DataFrame(self.columns | decoded, copy=True)

    def take(self, rows: Int[np.ndarray, "n"] | slice) -> "Profiles":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=0 if columns else len(np.arange(self.rows)[rows]))

    def equals(self, other: "Profiles") -> bool:
        pairs = zip(self.columns.values(), other.columns.values(), strict=True)
        return (len(self), self.levels) == (len(other), other.levels) and all(
            np.array_equal(*pair, equal_nan=True) for pair in pairs
        )

    def __add__(self, other: "Profiles") -> "Profiles":
        levels = {name: tuple(sorted({*levels, *other.levels[name]})) for name, levels in self.levels.items()}

        def recoded(side: Profiles, name: str) -> np.ndarray:
            if name not in levels:
                return side.columns[name]
            return np.append(pd.Index(levels[name]).get_indexer(side.levels[name]), -1)[side.columns[name]]

        columns = {name: np.concatenate([recoded(self, name), recoded(other, name)]) for name in self.columns}
        return Profiles(columns, levels, self.dates, len(self) + len(other))._within_limits()

    def distinct(self) -> tuple["Profiles", Int[np.ndarray, "rows"]]:
        """The distinct profiles, in an order that does not depend on the rows', and each row's place."""
        codes = [c if name in self.levels else _ranks(c) for name, c in self.columns.items()]
        first, index = distinct_codes(codes or [np.zeros(len(self), int)])
        return self.take(first), index

    def places_of(self, some: "Profiles") -> Int[np.ndarray, "some"]:
        """Where each of them stands among these distinct profiles, which hold them all."""
        ours, theirs = np.split((self + some).distinct()[1], [len(self)])
        return one_of_each(ours)[theirs]

    def check(self) -> None:
        """Refuse an attribute that cannot tell rows apart."""
        for name, column in self.columns.items():
            if len(pd.unique(column)) < 2:
                one = "day" if name in self.dates else "value"
                raise InputError(f"The sensitive column {name!r} has one {one} in all training rows. Leave it out.")


def _ranks(values: Float[np.ndarray, "rows"]) -> Int[np.ndarray, "rows"]:
    """Codes in the order of the values, with -1 for NaN. Whole numbers of a short range need no hashing."""
    if len(values) and np.ptp(values) <= len(values) and (values == values.round()).all():
        return (values - values.min()).astype(np.int64)
    return pd.factorize(values, sort=True)[0]


def one_of_each(index: Int[np.ndarray, "rows"]) -> Int[np.ndarray, "values"]:
    """A row that has each of the values, which run from 0 up without a gap."""
    rows = np.empty(index.max(initial=-1) + 1, np.int64)
    rows[index] = np.arange(len(index))
    return rows


def distinct_codes(codes: list[Int[np.ndarray, "rows"]]) -> tuple[Int[np.ndarray, "cells"], Int[np.ndarray, "rows"]]:
    """One row of each distinct combination of codes (from -1 up), in sorted order; and each row's place."""
    key, combinations = np.zeros(len(codes[0]), np.int64), 1
    for code in codes:
        width = int(code.max(initial=0)) + 2
        if combinations * width > 2**62:
            key, combinations = pd.factorize(key, sort=True)[0], len(key)
        key, combinations = key * width + code + 1, combinations * width
    is_dense = combinations <= len(key)
    index = ((np.bincount(key) > 0).cumsum() - 1).take(key) if is_dense else pd.factorize(key, sort=True)[0]
    return one_of_each(index), index
