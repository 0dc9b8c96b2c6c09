"""The rows of an audit, in parts. Every pass is a function of one part, and a merge of the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.errors import InputError, listed
from fidjax.notices import step
from fidjax.tables.rows import Predictions, Roles, Rows, Split
from fidjax.types import Name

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

    @classmethod
    def of(cls, importances: pd.DataFrame | None, predictions: Predictions | None) -> "Explanation":
        columns = [*([] if importances is None else importances.to_numpy().T), *(predictions or ())]
        return cls([] if importances is None else list(importances.columns), np.array(columns, float).T)

    @classmethod
    def joined(cls, pieces: list["Explanation"]) -> "Explanation":
        if len(pieces) == 1:
            return pieces[0]
        return cls(same_names(own.names for own in pieces), np.hstack([own.values.T for own in pieces]).T)

    def attached_to(self, rows: Rows) -> Rows:
        values, predicted = np.split(self.values, [len(self.names)], axis=1)
        importances = (
            pd.DataFrame(values, rows.features.index, self.names, copy=False) if self.names else rows.importances
        )
        return replace(rows, importances=importances, predicted=predicted)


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
    """Two records or lists of arrays, field by field."""
    return jax.tree.map(np.add, a, b)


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
class Parts(ABC):
    roles: Roles
    split: Split

    @property
    def count(self) -> int:
        """The table's rows."""
        return self.roles.count

    @abstractmethod
    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        """For each part in order, how many of the table's rows it stands for, and its result."""

    def results(self, function: Callable[[Rows], T], label: str | None = None, only: Only = None) -> Iterator[T]:
        with step(label, self.count) as advance:
            for count, result in self.map(function, only):
                advance(count)
                yield result

    def reduce(
        self, function: Callable[[Rows], T], merge: Callable[[T, T], T], label: str | None = None, only: Only = None
    ) -> T:
        return fold(self.results(function, label, only), merge)

    def reduce_keeping(
        self, function: Callable[[Rows], T], merge: Callable[[T, T], T], label: str, view: View
    ) -> tuple[T, "Parts"]:
        """As `reduce`; and these parts as `view` changes them, kept from this pass where that saves a reading."""
        return self.reduce(function, merge, label), self.viewed(view)

    def describe(self) -> str:
        """Where the passes run."""
        return runtime.current().describe()

    def first(self, function: Callable[[Rows], T]) -> T:
        return next(self.map(function))[1]

    def viewed(self, view: View) -> "Parts":
        """These parts as `view` changes them, afresh in each pass."""
        return _Viewed(self.roles, self.split, self, view)


@dataclass(frozen=True)
class TableParts(Parts):
    """Parts as they are read from the user's tables."""

    @abstractmethod
    def explained(self, explain: Explain, checkpoints: Checkpoints | None = None) -> tuple[Parts, list[Name]]:
        """These parts with what `explain` says of them, which is computed once; and the importances' names."""


@dataclass(frozen=True)
class _Viewed(Parts):
    inner: Parts
    view: View

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        view = self.view  # not self: the parts must not travel to a worker
        return self.inner.map(lambda rows: function(view(rows)))

    def describe(self) -> str:
        return self.inner.describe()
