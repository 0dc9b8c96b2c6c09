"""A user's own statistics, from columns of a table or from a function in `checks`."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from fidjax.checks.leads.context import RowStatistic
from fidjax.errors import InputError, blaming, check_columns, listed, name_of
from fidjax.tables.frames import numbers
from fidjax.tables.memory import as_frame
from fidjax.tables.rows import Rows
from fidjax.types import Name, TableLike

Nominal = Mapping[Name, float] | float | None
Check = str | Callable[..., TableLike]
_ARGUMENTS = "X", "y", "prediction", "decision", "sensitive", "importances"


def levels_of(nominal: Nominal, names: Collection[Name]) -> dict[Name, float]:
    levels = dict(nominal) if isinstance(nominal, Mapping) else {} if nominal is None else dict.fromkeys(names, nominal)
    check_columns(levels, names, "nominal")
    if not all(isinstance(level, Real) and np.isfinite(float(level)) for level in levels.values()):
        raise InputError(f"nominal must be a number, or a dict from a statistic's name to one, not {nominal!r}.")
    return {name: float(level) for name, level in levels.items()}


def matched(information: pd.DataFrame, names: list[Name]) -> pd.DataFrame:
    """Columns without names follow the statistics' order."""
    is_unnamed = list(information.columns) in (list(range(len(names))), ["information"] * len(names))
    information = (
        information.set_axis(names, axis=1) if is_unnamed or len(names) == 1 == information.shape[1] else information
    )
    check_columns(information.columns, names, "information's")
    return information


def row_statistics(
    table: pd.DataFrame, information: pd.DataFrame, nominal: Mapping[Name, float]
) -> dict[Name, RowStatistic]:
    def of(name: Name) -> RowStatistic:
        score = numbers(table[name], f"The statistic {name!r}")
        weight = (
            numbers(information[name], f"The information of {name!r}") if name in information else np.ones(len(score))
        )
        if np.isinf(score).any() or np.isinf(weight).any() or (weight < 0).any():
            raise InputError(
                f"The statistic {name!r} holds infinity, or has a negative information. Make such rows NaN."
            )
        counts = ~np.isnan(score + weight)
        return RowStatistic(np.where(counts, score, 0), np.where(counts, weight, 0), nominal.get(name))

    return {name: of(name) for name in table.columns}


@dataclass(frozen=True)
class FromColumns:
    names: list[Name]
    denominators: dict[Name, Name]
    """From a column of information to its statistic."""
    nominal: dict[Name, float]

    def __call__(self, rows: Rows) -> dict[Name, RowStatistic]:
        information = rows.features[list(self.denominators)].rename(columns=self.denominators)
        return row_statistics(rows.features[self.names], information, self.nominal)


@dataclass(frozen=True)
class FromFunction:
    function: Callable[..., TableLike]
    wanted: list[str]

    @classmethod
    def of(cls, function: Callable[..., TableLike]) -> "FromFunction":
        parameters = inspect.signature(function).parameters
        if unknown := [name for name, one in parameters.items() if name not in _ARGUMENTS and one.default is one.empty]:
            raise InputError(
                f"The check {name_of(function)} takes {listed(unknown)}. Name its parameters from "
                f"{listed(_ARGUMENTS, 6)}."
            )
        return cls(function, [name for name in parameters if name in _ARGUMENTS])

    def _arguments(self, rows: Rows) -> dict[str, TableLike]:
        given = {"X": rows.features, "sensitive": rows.sensitive}
        given |= {"y": rows.target} if rows.has_target else {}
        given |= {"importances": rows.importances} if rows.importances.shape[1] else {}
        given |= dict(zip(("prediction", "decision"), rows.predictions, strict=True)) if rows.predicted.shape[1] else {}
        if lacking := [name for name in self.wanted if name not in given]:
            raise InputError(f"The check {name_of(self.function)} takes {listed(lacking)}. Give a target and a model.")
        return {name: given[name].copy() for name in self.wanted}

    def __call__(self, rows: Rows) -> dict[Name, RowStatistic]:
        arguments, name = self._arguments(rows), name_of(self.function)
        with blaming(f"The check {name} failed", "It must give a number for each row, or a table of them."):
            result = self.function(**arguments)
        values, information, nominal = (*result, None, None)[:3] if isinstance(result, tuple) else (result, None, None)
        table = as_frame(values, name)
        table = (
            table.set_axis([name], axis=1)
            if table.shape[1] == 1 and not isinstance(values, Mapping | pd.DataFrame)
            else table
        )
        shares = table[[]] if information is None else matched(as_frame(information, "information"), list(table))
        if not len(table) == len(shares) == len(rows):
            raise InputError(f"The check {name} gave {len(table):,} rows for {len(rows):,}. Give one for each, or NaN.")
        return row_statistics(table, shares, levels_of(nominal, list(table)))


def own_checks(checks: object) -> tuple[FromFunction, ...]:
    given = checks if isinstance(checks, Iterable) else ()
    return tuple(FromFunction.of(check) for check in given if callable(check))
