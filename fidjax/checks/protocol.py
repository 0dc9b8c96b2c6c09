"""What the pipeline asks of a check, and what it offers one.

A check says what to do with one part's rows. The pipeline makes the passes, and does the testing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.checks.survey import Survey
from fidjax.encoding.axes import Axis
from fidjax.encoding.memberships import Membership
from fidjax.encoding.table import Encoder, Part
from fidjax.encoding.tally import CellSums, Tally
from fidjax.engine.pictures import Pictured
from fidjax.explainers.settings import Description
from fidjax.inference.estimates import Estimates
from fidjax.models.outcome import Outcome
from fidjax.searches.options import Options
from fidjax.searches.outcome import Label, Searched
from fidjax.searches.problems import Space
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Predictions, Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name

Totals = TypeVar("Totals")
Baseline = TypeVar("Baseline")
Columns = Int[np.ndarray, "columns"]
"""Places among a check's labels."""


class Glance(NamedTuple):
    """What a few rows tell of the importances."""

    names: list[Name]
    centre: Float[np.ndarray, "importances 2"]
    """A usual value and a usual magnitude. Any near the usual ones serves."""

    @classmethod
    def of(cls, importances: pd.DataFrame) -> "Glance":
        """A value that is not finite is refused later, once its rows are summed."""
        values = np.nan_to_num(numbers(importances, "The importances"), posinf=0, neginf=0)
        values = values if len(values) else np.zeros((1, values.shape[1]))
        return cls(list(importances.columns), np.median([values, np.abs(values)], axis=1).T)


NO_IMPORTANCES = Glance([], np.zeros((0, 2)))


@dataclass(frozen=True)
class Subject:
    """What is known of an audit's table before its rows are summed."""

    parts: Parts[Part]
    encoder: Encoder
    sample: Rows | None
    """Training rows with the features' values, where those are known."""
    schema: Schema
    glance: Glance
    description: Description
    outcome: Outcome | None


class Tests(NamedTuple):
    """Subgroups to measure, each for one of the check's columns."""

    subgroups: Sequence[Membership]
    columns: Columns

    def take(self, span: slice) -> "Tests":
        return Tests(self.subgroups[span], self.columns[span])


@dataclass(frozen=True)
class Training(Generic[CellSums, Baseline]):
    """All that a check learnt from the training rows."""

    cells: Tally[CellSums]
    space: Space
    baseline: Baseline
    survey: Survey


class Influence(NamedTuple):
    """To first order, a subgroup's FID in a column is the sum of these over its mass, less everyone's."""

    by_cell: Sequence[Float[np.ndarray, "cells"]]
    """For each column."""
    by_row: Callable[[Part, Columns], Float[np.ndarray, "columns rows"]]
    """Before weighting."""


@dataclass(frozen=True)
class ColumnDisplay:
    """How a check's columns are ranked and pictured."""

    weights: Float[np.ndarray, "columns"]
    """Turn an impact into a share of the total importance."""
    axes: list[Axis | None]
    pictured: Callable[[Part, Columns], Pictured]
    is_mean: bool
    """Whether the FID is a difference of means of the pictured `quantity`. That allows a histogram and a permutation
    test."""
    floors: Float[np.ndarray, "columns"]
    """The least that the quantity can be."""
    predict: Callable[[Rows], Predictions] | None = None
    """The check's own predictions, for the metrics of an audit without a model."""
    influence: Influence | None = None
    """Needed to estimate a finding's stability."""
    beyond_base_rate: Callable[[Parts[Part], Tests], Estimates] | None = None
    """Where a group's base rate alone can make a disparity: a measure of it that does not follow the base rate."""


class Check(Protocol[CellSums, Totals, Baseline]):
    """The pipeline calls the methods in this order. A check travels to workers, so it holds no rows and no sums."""

    @property
    def labels(self) -> list[Label]:
        """What each of the check's columns stands for."""

    @property
    def cell_bytes(self) -> int:
        """The memory that one cell needs."""

    def sum_cells(self, part: Part, weights: Float[np.ndarray, "rows"]) -> CellSums:
        """One part's sums by cell. Rows that must not count have the weight 0."""

    def sum_all(self, part: Part, weights: Float[np.ndarray, "rows"]) -> Totals:
        """Any sums that do not go by cell. Those of several parts are added."""

    def baseline(self, cells: Tally[CellSums], totals: Totals, subject: Subject) -> Baseline:
        """Everyone's figures."""

    def describe(self, training: Training[CellSums, Baseline]) -> ColumnDisplay: ...

    def search(self, training: Training[CellSums, Baseline], options: Options) -> Searched:
        """A subgroup for each column × band × direction, in that order."""

    def estimate(self, baseline: Baseline, held_out: Parts[Part], tests: Tests) -> Estimates: ...
