"""Sets of columns that are audited as one feature."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fidjax.errors import InputError, check_columns, listed
from fidjax.tables.frames import numbers
from fidjax.tables.roles import as_names
from fidjax.tables.rows import Rows
from fidjax.types import Name

GivenGroups = Mapping[str, Collection[Name]]
_NONE, _SEVERAL = "(none)", "(several)"


def _is_one_hot(table: pd.DataFrame) -> bool:
    if not all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        return False
    values = np.nan_to_num(numbers(table, "A group of features"))
    return bool(np.isin(values, (0, 1)).all() and values.sum(1).max() <= 1)


def block_levels(block: pd.DataFrame, name: Name) -> pd.Series:
    """The name of the column that is 1, less the prefix that `get_dummies` gives."""
    values = numbers(block, f"The group {name!r}")
    levels = np.array([*(str(column).removeprefix(f"{name}_") for column in block), _NONE, _SEVERAL, None], object)
    count, width = (values != 0).sum(1), block.shape[1]
    places = np.select(
        [np.isnan(values).any(1), count == 0, count > 1], [width + 2, width, width + 1], values.argmax(1)
    )
    return pd.Series(levels[places], block.index, object)


@dataclass(frozen=True)
class FeatureGroups:
    """A group's importance is the sum of its members'. A one-hot block also has a value: its level."""

    members: Mapping[Name, list[Name]] = field(default_factory=dict)
    one_hot: tuple[Name, ...] = ()

    @classmethod
    def of(cls, given: GivenGroups | None) -> "FeatureGroups":
        if given is not None and not isinstance(given, Mapping):
            raise InputError(
                "feature_groups must map each group's name to its columns, as {'job': ['job_a', 'job_b']}."
            )
        members: dict[Name, list[Name]] = {name: as_names(columns) for name, columns in (given or {}).items()}
        for name in (name for name, columns in members.items() if not columns):
            raise InputError(f"The feature group {name!r} has no columns. Name some, or leave it out.")
        named = pd.Index([column for columns in members.values() for column in columns], object)
        if named.has_duplicates:
            raise InputError(f"{listed(named[named.duplicated()])} would count twice. Put each column in one group.")
        return cls(members)

    def check(self, columns: Collection[Name]) -> None:
        for name, members in self.members.items():
            check_columns(members, columns, f"group {name!r}'s")
            if name in columns:
                raise InputError(f"The feature group {name!r} has a column's name. Give it another.")

    def told_by(self, features: pd.DataFrame) -> "FeatureGroups":
        return replace(
            self, one_hot=tuple(name for name, columns in self.members.items() if _is_one_hot(features[columns]))
        )

    def names(self, columns: Iterable[Name], one_hot_only: bool = False) -> list[Name]:
        """Each group stands where its first member did."""
        groups = self.one_hot if one_hot_only else self.members
        group_of = {member: name for name in groups for member in self.members[name]}
        return list(dict.fromkeys(group_of.get(name, name) for name in columns))

    def whole_among(self, columns: list[Name]) -> list[Name]:
        """The importances that belong to these features alone."""
        return [name for name in self.names(columns) if name in columns or set(self.members[name]) <= set(columns)]

    def columns(self, names: Iterable[Name]) -> list[Name]:
        """The other way round."""
        return [column for name in names for column in self.members.get(name, [name])]

    def owners(self, columns: list[Name]) -> dict[Name, Name]:
        """Each importance → the one that it counts towards: its group, unless those are summed already, or itself."""
        if all(name in columns for name in self.members):
            return {name: name for name in columns}
        self.check(columns)
        group_of = {member: name for name, members in self.members.items() for member in members}
        return {name: group_of.get(name, name) for name in columns}

    def summed(self, importances: pd.DataFrame) -> pd.DataFrame:
        """Each group's importances as one column. A group that is summed already stays as it is."""
        if all(name in importances for name in self.members):
            return importances
        self.check(importances.columns)
        totals = {name: importances[self.columns([name])].sum(axis=1, skipna=False) for name in self.names(importances)}
        return pd.DataFrame(totals)

    def with_levels(self, rows: Rows) -> Rows:
        """The members stay among the features, since the model takes them."""
        levels = [block_levels(rows.features[self.members[name]], name).rename(name) for name in self.one_hot]
        return replace(rows, features=pd.concat([rows.features, *levels], axis=1)) if levels else rows

    def view(self, rows: Rows) -> Rows:
        return self.with_levels(rows).with_importances(self.summed(rows.importances))
