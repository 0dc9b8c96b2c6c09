"""What the pipeline asks of a check, and what it offers one.

A check says what to do with one part's rows. The pipeline makes the passes, and does the testing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.checks.cells import SumByCell, Sums, Tally
from fidjax.checks.survey import Survey
from fidjax.encoding.axes import Axis
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.explainers.settings import Description
from fidjax.inference.estimates import Estimates
from fidjax.models.outcome import Outcome
from fidjax.searches.options import Options
from fidjax.searches.outcome import Label, Searched
from fidjax.searches.problems import Space
from fidjax.tables.rows import Predictions, Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name

T = TypeVar("T")
Baseline = TypeVar("Baseline")


@dataclass(frozen=True)
class Subject:
    """What is known of an audit's table before its rows are summed."""

    sample: Rows | None
    """Training rows with the features' values, where those are known."""
    schema: Schema
    importances: list[Name]
    description: Description
    outcome: Outcome | None
    weighted: bool
    kinds: Kinds


class TrainingRows(Protocol):
    def head(self, function: Callable[[Rows], np.ndarray], count: int) -> np.ndarray:
        """The function's values for the table's first rows that have weight, held-out ones included."""

    def total(self, function: Callable[[Rows], T], label: str | None = None) -> T:
        """The sum of its results, which are arrays in records or lists, over all training rows."""


class HeldOutRows(Protocol):
    """The held-out rows that have weight."""

    @property
    def kinds(self) -> Kinds: ...

    @property
    def is_grouped(self) -> bool: ...

    def total(self, function: Callable[[Rows], T], label: str | None = None) -> T: ...

    def cells(self, sum_by_cell: SumByCell[Sums], cell_bytes: int) -> Iterator[Tally[Sums]]:
        """Tallies that together hold each row once, and that each fit in memory."""


class Membership(Protocol):
    """A subgroup, or a user's mask."""

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]: ...


class Tests(NamedTuple):
    """Subgroups to measure, each for one of the check's columns."""

    subgroups: Sequence[Membership]
    columns: Int[np.ndarray, "tests"]

    def take(self, span: slice) -> "Tests":
        return Tests(self.subgroups[span], self.columns[span])


@dataclass(frozen=True)
class Training(Generic[Sums, Baseline]):
    """All that a check learnt from the training rows."""

    cells: Tally[Sums]
    space: Space
    baseline: Baseline
    survey: Survey


class RowValues(NamedTuple):
    """One column, row by row."""

    feature: pd.Series | None
    """The feature's own values, where they are known."""
    drawn: Float[np.ndarray, "rows"]
    """What is drawn against them; NaN for a row to leave out."""
    quantity: Float[np.ndarray, "rows"] | None
    """The audited quantity, if the FID is a difference of its means. It allows a histogram and a permutation test."""
    information: Float[np.ndarray, "rows"] | float = 1.0
    """Weighs what is drawn."""


class Influence(NamedTuple):
    """To first order, a subgroup's FID in a column is the sum of these over its mass, less everyone's."""

    by_cell: Sequence[Float[np.ndarray, "cells"]]
    """For each column."""
    by_row: Callable[[Rows, int], Float[np.ndarray, "rows"]]
    """Before weighting."""


@dataclass(frozen=True)
class Portrait:
    """How a check's columns are ranked and pictured."""

    weights: Float[np.ndarray, "columns"]
    """Turn an impact into a share of the total importance."""
    axes: list[Axis | None]
    values: Callable[[Rows, int], RowValues]
    is_mean: bool
    """Whether `values` has a `quantity`, for which it reads only that column's own feature."""
    floors: Float[np.ndarray, "columns"]
    """The least that the quantity can be."""
    predict: Callable[[Rows], Predictions] | None = None
    """The check's own predictions, for the metrics of an audit without a model."""
    influence: Influence | None = None
    """It allows a figure for a finding's stability."""
    beyond_base_rate: Callable[[HeldOutRows, Tests], Estimates] | None = None
    """Where a group's base rate alone can make a disparity: a measure of it that does not follow the base rate."""


class Check(Protocol[Sums, Baseline]):
    """The pipeline calls the methods in this order. A check travels to workers, so it holds no rows and no sums."""

    @property
    def labels(self) -> list[Label]:
        """Its columns."""

    @property
    def cell_bytes(self) -> int:
        """The memory that one cell's sums need."""

    def tally(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> Sums:
        """One part's sums by cell."""

    def baseline(self, cells: Tally[Sums], rows: TrainingRows) -> Baseline:
        """Everyone's figures."""

    def describe(self, training: Training[Sums, Baseline]) -> Portrait: ...

    def search(self, training: Training[Sums, Baseline], options: Options) -> Searched:
        """A subgroup for each column × band × direction, in that order."""

    def estimate(self, baseline: Baseline, rows: HeldOutRows, tests: Tests) -> Estimates: ...
