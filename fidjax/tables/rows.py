"""A part's rows by role, and how they get their weights and their side of the split."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Integer, UInt64

from fidjax.errors import InputError
from fidjax.tables.dates import DateOrders, with_dates
from fidjax.tables.frames import key_hashes, mix, numbers
from fidjax.tables.sources import FrameSource, Source
from fidjax.tables.variants import Variants, without_variants
from fidjax.types import Name

BUCKETS = 512
"""Groups are summed in this many buckets."""


def uniforms(keys: Integer[np.ndarray, "rows"], seed: int, purpose: int) -> Float[np.ndarray, "rows"]:
    """A number in [0, 1) for each row, which depends on nothing but its key: its place in the table, or its group."""
    salt = mix(mix(np.array([int(seed) % 2**64], np.uint64)) + np.uint64(purpose))
    return (mix(keys.astype(np.uint64) + salt) >> np.uint64(11)) * 2.0**-53


class Predictions(NamedTuple):
    score: Float[np.ndarray, "rows"]
    """The explained class's probability (NaN if the model has none), or a regression's value."""
    label: Float[np.ndarray, "rows"]
    """1 where the model predicts the explained class."""


@dataclass(frozen=True)
class Rows:
    """A table whose role is not in use has no columns."""

    positions: Int[np.ndarray, "rows"]
    held: Bool[np.ndarray, "rows"]
    weights: Float[np.ndarray, "rows"]
    groups: UInt64[np.ndarray, "rows fields"]
    """One column with a hash of each row's group, or none."""
    sensitive: pd.DataFrame
    features: pd.DataFrame
    importances: pd.DataFrame
    targets: pd.DataFrame
    """One column, or none."""
    predicted: Float[np.ndarray, "rows fields"]
    """The fields of `Predictions` side by side, or none."""
    on_device: Float[jax.Array, "importances rows"] | None = None
    """The importances again, if an accelerator made them. A selection of the rows does not keep it."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"on_device": None}

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_grouped(self) -> bool:
        return self.groups.shape[1] > 0

    @property
    def keys(self) -> Integer[np.ndarray, "rows"]:
        """The same for rows that belong together, and that must therefore stay on one side of any split."""
        return self.groups[:, 0] if self.is_grouped else self.positions

    @property
    def buckets(self) -> Int[np.ndarray, "rows"] | None:
        return (self.keys % np.uint64(BUCKETS)).astype(int) if self.is_grouped else None

    @property
    def has_target(self) -> bool:
        return self.targets.shape[1] > 0

    @property
    def target(self) -> pd.Series:
        return self.targets.iloc[:, 0]

    @property
    def has_predictions(self) -> bool:
        return self.predicted.shape[1] > 0

    @property
    def predictions(self) -> Predictions:
        return Predictions(*self.predicted.T)

    def with_target(self, target: pd.Series) -> "Rows":
        return replace(self, targets=target.to_frame())

    def with_predictions(self, predictions: Predictions) -> "Rows":
        return replace(self, predicted=np.column_stack(predictions))

    def with_importances(self, importances: pd.DataFrame) -> "Rows":
        return replace(self, importances=importances, on_device=None)

    @property
    def _on_host(self) -> dict[str, np.ndarray | pd.DataFrame]:
        return {name: field for name, field in vars(self).items() if name != "on_device"}

    def where(self, mask: Bool[np.ndarray, "rows"]) -> "Rows":
        if len(at := np.flatnonzero(mask)) == len(self):
            return replace(self, on_device=None)
        return Rows(**{name: field.take(at, axis=0) for name, field in self._on_host.items()})  # type: ignore[arg-type]

    def within(self, span: slice) -> "Rows":
        return Rows(**{name: getattr(field, "iloc", field)[span] for name, field in self._on_host.items()})  # type: ignore[arg-type]

    def with_weight(self) -> "Rows":
        return self.where(self.weights > 0)

    def held_out(self) -> "Rows":
        return self.where(self.held & (self.weights > 0))

    def thinned(self, most: int) -> "Rows":
        """At most this many rows, evenly spread."""
        return self.where(np.arange(len(self)) % max(-(-len(self) // most), 1) == 0)


def _joined(pieces: list[Any]) -> Any:
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pd.concat(pieces)


@dataclass(frozen=True)
class Gathered:
    """Some rows of each part. They are copied together once, at the end of the pass."""

    pieces: tuple[Rows, ...]

    @classmethod
    def of(cls, rows: Rows) -> "Gathered":
        return cls((rows,))

    def __add__(self, other: "Gathered") -> "Gathered":
        return Gathered(self.pieces + other.pieces)

    def each(self, select: Callable[[Rows], Rows]) -> "Gathered":
        return Gathered(tuple(map(select, self.pieces)))

    def joined(self) -> Rows:
        if len(self.pieces) == 1:
            return self.pieces[0]
        fields = {name: [getattr(rows, name) for rows in self.pieces] for name in self.pieces[0]._on_host}
        return Rows(**{name: _joined(pieces) for name, pieces in fields.items()})


class Tidying(NamedTuple):
    """What is done to the text of attributes and targets. A feature keeps its spelling, which is what a model knows."""

    date_orders: DateOrders = {}  # noqa: RUF012 (they are never changed)
    variants: Mapping[Name, Variants] = {}

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        return without_variants(with_dates(table, self.date_orders), self.variants)


class Role(NamedTuple):
    source: Source
    columns: list[Name]
    tidying: Tidying = Tidying()

    @property
    def empty(self) -> pd.DataFrame:
        """No rows, but the columns and their dtypes."""
        return self.tidying(self.source.empty[self.columns])


@dataclass(frozen=True)
class Roles:
    """Which columns of which tables play each part. At least one is given."""

    target: Role | None = None
    weights: Role | None = None
    holdout: Role | None = None
    groups: Role | None = None
    features: Role | None = None
    sensitive: Role | None = None
    importances: Role | None = None

    @property
    def given(self) -> dict[str, Role]:
        return {name: role for name, role in vars(self).items() if role is not None}

    @property
    def count(self) -> int:
        return next(iter(self.given.values())).source.count

    @property
    def is_in_memory(self) -> bool:
        return all(isinstance(role.source, FrameSource) for role in self.given.values())

    @property
    def paths(self) -> list[Path | None]:
        return [role.source.path for role in self.given.values()]

    @property
    def table(self) -> Source | None:
        """The one that the other columns are named in."""
        main = self.features or self.importances
        return main.source if main else None

    @property
    def feature_names(self) -> list[Name]:
        return self.features.columns if self.features else []


def _are_other_rows(left: pd.Index | None, right: pd.Index | None) -> bool:
    """Files and Dask number rows that had no labels. Such numbers conflict only with themselves in another order."""
    if left is None or right is None or not (left.is_unique and right.is_unique) or left.equals(right):
        return False
    is_numbered = any(index.equals(pd.RangeIndex(len(index))) for index in (left, right))
    return not is_numbered or (left.nlevels == right.nlevels and bool(left.isin(right).all()))


def check_aligned(roles: Iterable[tuple[str, Role]]) -> None:
    """Rows are matched by position, so tables must agree in length and, where they have labels, in those."""
    for (name, a), (other, b) in itertools.combinations(roles, 2):
        if a.source.count != b.source.count:
            raise InputError(
                f"The rows do not line up: {a.source.count:,} for {name}, {b.source.count:,} for {other}. "
                "Give one row for each."
            )
        if a.source is not b.source and (a.source.has_any_order or b.source.has_any_order):
            raise InputError(
                f"The rows of {name} and {other} cannot be matched: a lazy Dask table has no fixed order after a "
                "merge. Give one table and name its columns, or call .persist() before you take columns from it."
            )
        left, right = a.source.index, b.source.index
        if left is not None and right is not None and not left.equals(right):
            raise InputError(
                f"The rows do not line up: {name} and {other} have different indexes. Put them in one order "
                "with .loc, or call reset_index(drop=True) if their rows already match."
            )
        if a.source is not b.source and _are_other_rows(a.source.stored_labels, b.source.stored_labels):
            raise InputError(
                f"The rows do not line up: {name} and {other} were stored with different indexes. Put them in one "
                "order, or save them with index=False if their rows already match."
            )


def _group_hashes(column: pd.Series, fills_gaps: bool) -> UInt64[np.ndarray, "rows 1"]:
    if not (is_gap := column.isna().to_numpy()).any():
        return key_hashes(column)[:, None]
    if not fills_gaps:
        row = column.index[is_gap][0]
        raise InputError(f"Row {row:,} has no group. Give each row one; a row that stands alone needs its own.")
    hashes = mix(mix(column.index.to_numpy(np.uint64)))
    hashes[~is_gap] = key_hashes(column[~is_gap])
    return hashes[:, None]


def held_rows(mask: pd.Series) -> Bool[np.ndarray, "rows"]:
    for row in np.flatnonzero(mask.isna())[:1]:
        raise InputError(f"holdout has a gap in row {mask.index[row]}. Give each row True or False.")
    return mask.to_numpy(bool)


@dataclass(frozen=True)
class Split:
    holdout: float
    """The share that is held out, unless a column says which rows."""
    seed: int
    fills_groups: bool = False
    """Whether a row without a group stands alone. Otherwise that is an error."""

    def is_drawn(self, rows: Rows, share: float) -> Bool[np.ndarray, "rows"]:
        """One hash ranks the training rows that have weight. A sample is those up to some share, so samples nest."""
        return ~rows.held & (rows.weights > 0) & (share >= 1 or uniforms(rows.positions, self.seed, 1) < share)

    def drawn(self, rows: Rows, share: float) -> Rows:
        return rows.where(self.is_drawn(rows, share))

    def rows(self, start: int, by_role: Mapping[str, pd.DataFrame]) -> Rows:
        index = pd.RangeIndex(start, start + len(next(iter(by_role.values()))))
        positions, frames = index.to_numpy(), {role: frame.set_axis(index) for role, frame in by_role.items()}
        weights = numbers(frames["weights"], "weights")[:, 0] if "weights" in frames else np.ones(len(index))
        if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise InputError(f"Row {start + bad[0]:,} has the weight {weights[bad[0]]}. Give each row 0 or more.")
        groups = np.zeros((len(index), 0), np.uint64)
        if is_grouped := "groups" in frames:
            groups = _group_hashes(frames["groups"].iloc[:, 0], self.fills_groups)
        if "holdout" in frames:
            held = held_rows(frames["holdout"].iloc[:, 0])
        else:
            held = uniforms(groups[:, 0] if is_grouped else positions, self.seed, 0) < self.holdout
        absent = pd.DataFrame(index=index)
        tables = (frames.get(role, absent) for role in ("sensitive", "features", "importances", "target"))
        return Rows(positions, held, weights, groups, *tables, np.zeros((len(index), 0)))  # type: ignore[call-arg]
