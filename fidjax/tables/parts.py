"""The rows of an audit, in parts. Every pass is a function of one part, and a merge of the results."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.engine.arrays import AnyArray
from fidjax.errors import InputError, listed
from fidjax.notices import step
from fidjax.tables.rows import Gathered, Predictions, Roles, Rows, Split
from fidjax.tables.store import Store
from fidjax.types import Name

P = TypeVar("P")
"""A part: rows as they were read, or whatever a view makes of them."""
Q = TypeVar("Q")
T = TypeVar("T")
View = Callable[[Rows], Rows]
Only = Collection[Name] | None
"""The features that a pass uses, so that the others need not be read. None for all."""


class Explanation(NamedTuple):
    """What a model says of a part's rows."""

    names: list[Name]
    """Of the importances; none if there are only predictions."""
    values: Float[np.ndarray, "rows columns"]
    """The importances and then, if the rows are scored, the fields of `Predictions`."""
    on_device: Float[jax.Array, "importances rows"] | None = None
    """As in `Rows`."""

    @classmethod
    def of(
        cls, names: list[Name], importances: Float[AnyArray, "rows names"], predictions: Predictions | None
    ) -> "Explanation":
        by_column = runtime.aligned((len(names) + len(predictions or ()), len(importances)), np.dtype(float))
        by_column[: len(names)] = np.asarray(importances).T
        if predictions:
            by_column[len(names) :] = predictions
        if not isinstance(importances, jax.Array):
            return cls(names, by_column.T)
        with jax.enable_x64(True), runtime.without_mesh():
            return cls(names, by_column.T, importances.T)

    @classmethod
    def joined(cls, pieces: list["Explanation"]) -> "Explanation":
        if len(pieces) == 1:
            return pieces[0]
        return cls(same_names(piece.names for piece in pieces), np.hstack([piece.values.T for piece in pieces]).T)

    def attached_to(self, rows: Rows) -> Rows:
        values, predicted = np.split(self.values, [len(self.names)], axis=1)
        importances = (
            pd.DataFrame(values, rows.features.index, self.names, copy=False) if self.names else rows.importances
        )
        return replace(rows, importances=importances, predicted=predicted, on_device=self.on_device)


Explain = Callable[[Rows], Explanation]


class Checkpoints(NamedTuple):
    """Where explained parts are kept for a later run."""

    folder: Path
    owner: str
    """The same for runs that can use each other's parts."""
    with_target: bool


def same_names(names: Iterable[list[Name]]) -> list[Name]:
    """The importances' names, which every part must agree on."""
    first, *others = names
    for other in others:
        if other != first:
            raise InputError(
                f"The notion returned the columns {listed(first, 4)} for some rows, and {listed(other, 4)} for "
                "others. It must return the same columns, in the same order, for any rows."
            )
    return first


def added(a: T, b: T) -> T:
    """Two results of a pass. Tuples, lists and dicts are added entry by entry, and anything else by its own `+`."""
    return jax.tree.map(operator.add, a, b, is_leaf=lambda node: not isinstance(node, tuple | list | dict | NoneType))


def fold(results: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge in pairs, which keeps long sums accurate and growing tables cheap to join."""
    stack: list[tuple[int, T]] = []
    for result in results:
        depth = 0
        while stack and stack[-1][0] == depth:
            result, depth = merge(stack.pop()[1], result), depth + 1
        stack.append((depth, result))
    total = stack.pop()[1]
    while stack:
        total = merge(stack.pop()[1], total)
    return total


@dataclass(frozen=True)
class Parts(ABC, Generic[P]):
    roles: Roles
    split: Split

    @property
    def count(self) -> int:
        """The table's rows."""
        return self.roles.count

    @abstractmethod
    def map(self, function: Callable[[P], T], only: Only = None) -> Iterator[tuple[int, T]]:
        """For each part in order, how many of the table's rows it stands for, and its result."""

    def counted(self, function: Callable[[P], T], label: str | None, only: Only = None) -> Iterator[tuple[int, T]]:
        """As `map`, with a progress bar."""
        with step(label, self.count) as advance:
            for count, result in self.map(function, only):
                advance(count)
                yield count, result

    def results(self, function: Callable[[P], T], label: str | None = None, only: Only = None) -> Iterator[T]:
        return (result for _, result in self.counted(function, label, only))

    def total(self, function: Callable[[P], T], label: str | None = None, only: Only = None) -> T:
        """One pass, whose results are `added`."""
        return fold(self.results(function, label, only), added)

    def gather(self, function: Callable[[P], Rows], label: str | None = None) -> Rows:
        """One pass, which takes some rows of each part."""
        return self.total(lambda part: Gathered.of(function(part)), label).joined()

    def total_keeping(
        self, function: Callable[[P], tuple[T, Q]], label: str, again: Callable[[P], Q]
    ) -> tuple[T, "Parts[Q]"]:
        """As `total` of the function's first results. Its second ones are kept, as the parts of later passes.

        If they cannot be kept, those passes read the table and make them `again`.
        """
        store = Store[Q](may_spill=not self.roles.is_in_memory)

        def results() -> Iterator[T]:
            for count, (result, kept) in self.counted(function, label):
                store.add(count, kept)
                yield result

        total = fold(results(), added)
        return total, _Kept(self.roles, self.split, store) if store.is_whole else self.viewed(again)

    def describe(self) -> str:
        """Where the passes run."""
        return runtime.current().describe()

    def first(self, function: Callable[[P], T]) -> T:
        """A glance at the first part."""
        return next(self.map(function))[1]

    def viewed(self, view: Callable[[P], Q]) -> "Parts[Q]":
        """The parts as `view` changes them, afresh in each pass."""
        return _Viewed(self.roles, self.split, self, view)


@dataclass(frozen=True)
class TableParts(Parts[Rows]):
    """Parts as they are read from the user's tables."""

    @abstractmethod
    def explained(
        self, explain: Explain, checkpoints: Checkpoints | None = None, in_threads: bool = False
    ) -> Parts[Rows]:
        """The parts with what `explain` says of them. The first pass computes that, and keeps it for the others.

        `in_threads` says that several parts may be explained at once.
        """


@dataclass(frozen=True)
class _Viewed(Parts[Q], Generic[P, Q]):
    """Parts under a view. Their functions close over the view alone, since parts must not travel to a worker."""

    inner: Parts[P]
    view: Callable[[P], Q]

    def _after_view(self, function: Callable[[Q], T]) -> Callable[[P], T]:
        view = self.view
        return lambda part: function(view(part))

    def map(self, function: Callable[[Q], T], only: Only = None) -> Iterator[tuple[int, T]]:
        return self.inner.map(self._after_view(function))

    def first(self, function: Callable[[Q], T]) -> T:
        return self.inner.first(self._after_view(function))

    def total_keeping(self, function: Callable[[Q], Any], label: str, again: Callable[[Q], Any]) -> tuple[Any, Parts]:
        return self.inner.total_keeping(self._after_view(function), label, self._after_view(again))

    def describe(self) -> str:
        return self.inner.describe()


@dataclass(frozen=True)
class _Kept(Parts[P]):
    store: Store[P]

    def map(self, function: Callable[[P], T], only: Only = None) -> Iterator[tuple[int, T]]:
        return runtime.map_parts(lambda kept: (kept[0], function(kept[1])), iter(self.store), len(self.store))
