"""A part's rows as arrays. They are encoded once, and every sum over them is then a kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, UInt64

from fidjax import runtime
from fidjax.encoding.axes import Axis
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.engine.arrays import AnyArray
from fidjax.engine.outcomes import Outcomes
from fidjax.tables.frames import numbers
from fidjax.tables.rows import Predictions, Rows
from fidjax.types import Name


class Table(NamedTuple):
    """A pytree of arrays, each with the rows as its last axis."""

    cell: Int[np.ndarray, "rows"]
    """The place of the row's sensitive profile among those of its part."""
    weight: Float[np.ndarray, "rows"]
    bucket: Int[np.ndarray, "rows"] | None
    """Of the row's group. None if the rows are independent."""
    values: Float[np.ndarray, "features rows"]
    """A number as it is, with NaN if it is missing; or a level's place on its axis."""
    importances: Float[AnyArray, "importances rows"]
    """Left on an accelerator if they were made there."""
    outcomes: Outcomes | None
    """None without a target or predictions."""
    person: UInt64[np.ndarray, "rows"] | None = None
    """The key of the row's group, which tells apart those that share a bucket."""


def _float_matrix(table: pd.DataFrame, role: str) -> Float[np.ndarray, "columns rows"]:
    """Floats of one type are not copied."""
    dtypes = set(table.dtypes)
    is_plain = len(dtypes) == 1 and dtypes <= {np.dtype(np.float32), np.dtype(np.float64)}
    return (table.to_numpy() if is_plain else numbers(table, role)).T


def _importances(rows: Rows) -> Float[AnyArray, "importances rows"]:
    return _float_matrix(rows.importances, "The importances") if rows.on_device is None else rows.on_device


@dataclass(frozen=True)
class Encoded:
    """A table with its cells' profiles. That is all that `measure` needs."""

    table: Table
    profiles: Profiles

    def __len__(self) -> int:
        return len(self.table.cell)

    def with_cells(self, profiles: Profiles, cell: Int[np.ndarray, "rows"]) -> Self:
        return replace(self, table=self.table._replace(cell=cell), profiles=profiles)

    def without_columns(self) -> "Encoded":
        """With no values and no importances, which are most of its memory."""
        nothing = np.zeros((0, len(self)))
        return Encoded(self.table._replace(values=nothing, importances=nothing), self.profiles)


@dataclass(frozen=True)
class Part(Encoded):
    rows: Rows
    """As they were read, for models and for the checks that give leads."""

    @classmethod
    def sharing(cls, table: Table, profiles: Profiles, rows: Rows) -> "Part":
        """The table gets the rows' own importances, so that they are held once."""
        return cls(table._replace(importances=_importances(rows)), profiles, rows)

    def __reduce__(self) -> tuple[Callable[..., "Part"], tuple[Table, Profiles, Rows]]:
        return Part.sharing, (self._table_alone(), self.profiles, self.rows)

    @property
    def training_weights(self) -> Float[np.ndarray, "rows"]:
        """0 for a held-out row. Passing those by is cheaper than copying the others."""
        return self.table.weight * ~self.rows.held

    def _table_alone(self) -> Table:
        return self.table._replace(importances=np.zeros((0, len(self))))

    def where(self, mask: Bool[np.ndarray, "rows"]) -> "Part":
        """The cells stay as they are, so some may be empty."""
        at, table = np.flatnonzero(mask), self._table_alone()
        if len(at) < len(self):
            table = jax.tree.map(lambda array: array.take(at, -1), table)
        return Part.sharing(table, self.profiles, self.rows.where(mask))

    def with_weight(self) -> "Part":
        return self.where(self.table.weight > 0)

    def with_predictions(self, predictions: Predictions) -> "Part":
        assert self.table.outcomes  # there is a target
        outcomes = self.table.outcomes._replace(score=predictions.score[None], decision=predictions.label[None])
        return Part(self.table._replace(outcomes=outcomes), self.profiles, self.rows.with_predictions(predictions))

    def with_groups(self, groups: np.ndarray) -> "Part":
        rows = replace(self.rows, groups=groups)
        return Part(self.table._replace(bucket=rows.buckets), self.profiles, rows)


@dataclass(frozen=True)
class Encoder:
    """Turns rows into a `Part`, and keeps the names, knots and levels that its arrays stand for."""

    kinds: Kinds
    features: list[Name]
    """Of `Table.values`. First come those that have an importance, in the importances' order."""
    axes: Mapping[Name, Axis]
    """Of those first ones. The others are numbers."""
    target: Callable[[pd.Series], Float[np.ndarray, "rows"]] | None = None

    @property
    def number_places(self) -> list[int]:
        return [at for at, name in enumerate(self.features) if name not in self.axes or self.axes[name].is_number]

    def _values(self, features: pd.DataFrame) -> Float[np.ndarray, "features rows"]:
        places = self.number_places
        plain = _float_matrix(features[[self.features[at] for at in places]], "The table")
        if len(places) == len(self.features):
            return plain
        values = runtime.aligned((len(self.features), len(features)), np.dtype(float))
        values[places] = plain
        for at, (name, axis) in enumerate(self.axes.items()):
            if not axis.is_number:
                values[at] = axis.position(features[name])
        return values

    def _outcomes(self, rows: Rows) -> Outcomes | None:
        if self.target is None and not rows.has_predictions:
            return None
        unknown = np.full(len(rows), np.nan)
        predictions = rows.predictions if rows.has_predictions else (unknown, unknown)
        # They are copied, since they may be kept, and a view would keep all of the part's importances with them.
        return Outcomes(
            *(np.array([one]) for one in (self.target(rows.target) if self.target else unknown, *predictions))
        )

    def __call__(self, rows: Rows) -> Part:
        profiles, cell = Profiles.of(rows.sensitive, self.kinds).distinct()
        columns = self._values(rows.features), _importances(rows), self._outcomes(rows)
        person = rows.keys if rows.is_grouped else None
        return Part(Table(cell.astype(np.int32), rows.weights, rows.buckets, *columns, person), profiles, rows)
