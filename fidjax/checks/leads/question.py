"""A question is one thing that a check asks of one column: where is its effect, Σ score / Σ information, unusual?

The driver in `checks/investigation` sums all questions' scores by cell, and searches them together. `accept` judges
each winner by its sums and its histogram. Held-out rows give the `Evidence`, which `describe` puts into words.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from fidjax.checks.leads.bins import PLACES, Bars, ByPlace, ColumnBins, Distinct
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Rule
from fidjax.engine.questions import lookup_scores, slope_scores
from fidjax.engine.sums import ScoreFunction
from fidjax.inference.contrasts import Contrast, Estimate
from fidjax.inference.magnitudes import magnitude, magnitude_of_shares
from fidjax.models.additive import ByRow
from fidjax.numerals import rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

Value = float | str | None


class Formula(NamedTuple):
    """A pure JAX function, with one question's inputs. Questions that share the function are scored in one call."""

    scores: ScoreFunction
    rows: tuple[np.ndarray, ...]
    constants: np.ndarray | None = None


def lookup(codes: UInt8[np.ndarray, "rows"], values: ByPlace, counted: ByPlace) -> Formula:
    """The mean of a value that goes by the row's bin, among the bins that are `counted`."""
    return Formula(lookup_scores, (codes,), np.array([values * counted, counted], float))


def slope(regressor: ByRow, residuals: ByRow, variances: ByRow) -> Formula:
    return Formula(slope_scores, (regressor, residuals, variances))


def mean(values: np.ndarray, counted: Mask | None = None) -> Formula:
    ones = np.broadcast_to(np.float32(1), len(values))
    return slope(ones, values, ones) if counted is None else slope(ones, np.where(counted, values, 0), counted)


class HistogramLayout(NamedTuple):
    """What a question's histogram sums."""

    place: UInt8[np.ndarray, "rows"]
    amounts: tuple[ByRow, ByRow, ByRow] | None = None
    """A curve's picture draws the first."""


class Histogram(NamedTuple):
    """In a group, and in the rows that it is held against. Those of several parts add."""

    sums: Float[np.ndarray, "2 1+amounts places"]
    """Of the weight, and then of the weighted amounts."""
    people: Float[np.ndarray, "2 places"] | Bool[np.ndarray, "2 places buckets"] | None = None
    """For a picture: the rows; or, with `groups`, the buckets that have some."""

    @property
    def mass(self) -> Float[np.ndarray, "2 places"]:
        return self.sums[:, 0]

    @property
    def balanced(self) -> ByPlace:
        """The two sides count alike, so that a small group's values get bars too."""
        return (self.mass / np.maximum(self.mass.sum(1, keepdims=True), 1e-300)).sum(0)


class Evidence(NamedTuple):
    """Sums over some rows, inside a group and in those that it is held against."""

    main: Contrast
    histogram: Histogram
    sides: dict[str, Contrast]


@dataclass(frozen=True, eq=False)
class Group:
    """A winner of the search, on training rows."""

    rule: Rule
    sign: int
    contrast: Contrast
    histogram: Histogram
    is_rough: bool
    """Whether it is a first sighting. Its outline is then sought again, with the question that it leads to."""
    sample: RowCache
    cells: Profiles
    inside: Bool[np.ndarray, "cells"]
    by_cell: Float[np.ndarray, "2 cells"]
    """The score and the information."""
    abruptness: Callable[[], float]
    """The part of its effect that sets in at once, at the softest of its numeric edges; NaN if it has none."""
    rows: Callable[[], Mask]


class Verdict(NamedTuple):
    question: "Question"
    """As it is to be tested. It may be of another kind, which explains the group better."""
    is_open: bool = False
    """Whether a fact of life would look the same. Both readings are then given."""
    magnitude: float | None = None
    """In standard deviations, if that of the scores is not the one that matters."""


class Figures(NamedTuple):
    inside: float
    outside: float
    effect: Estimate


class Wording(NamedTuple):
    statement: str
    """The words that complete the sentence 'Where <group>, ...'."""
    advice: str
    readings: str | None = None
    """The innocent one and the other, for an open lead."""


class Picture(NamedTuple):
    across: str
    bars: Bars
    drawn: str = ""
    """What the mean of the histogram's first amount is. Empty where the distribution is the evidence."""
    offset: float = 0.0
    """What was taken off that amount."""


class Stage(IntEnum):
    """From cause to consequence. Of two leads in one group, the earlier may explain the later."""

    PEOPLE = auto()
    RECORDING = auto()
    EFFECT = auto()
    TARGET = auto()
    MODEL = auto()
    OUTPUT = auto()
    CONTEXT = auto()
    """No fault, but worth knowing."""


class CannotTell(Exception):
    """A question cannot be asked of these rows. The text says why."""


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """One statistic to compare between subgroups. It travels to workers, so it holds no rows."""

    feature: Name | None
    value: Value = None
    """What names the fault, such as a cap's value. It is saved, and all else is learnt again."""

    check: ClassVar[str]
    kind: ClassVar[str]
    """The question's name in a saved audit."""
    fault: ClassVar[str]
    """As the column `kind` of the leads has it."""
    open_fault: ClassVar[str | None] = None
    """The same for an open lead, if `fault` would say too much."""
    stage: ClassVar[Stage]
    aim: ClassVar[Aim] = Aim()
    needs_edge: ClassVar[bool] = False
    """Whether the effect must begin at once at the group's edge, as with a new form. An ordinary one grows with age."""
    may_be_ordinary: ClassVar[bool] = False
    """Whether it is dropped if the other columns explain it. Its formula must then be a `lookup`."""
    precision: ClassVar[int] = 0
    """Of the questions that see one fault, the most precise names it."""
    neutral: ClassVar[float] = 0.0
    """The effect where nothing is amiss."""
    is_of_a_class: ClassVar[bool] = False
    shows_in_rows: ClassVar[bool] = False
    """Whether a row's own value in the column can show the fault."""

    @classmethod
    def propose(cls, sample: RowCache) -> Iterable["Question"]:
        """The questions that are worth a search. By default none: they are asked only when another leads to them."""
        return ()

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        """A saved lead's question, for another table. `inside` are the sample's rows that are in the lead's group."""
        return cls(feature, value)

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        """The rows whose value would show the fault, were they in the group. By default, all that have a value."""
        return ~column.is_blank

    @property
    def key(self) -> tuple[str, Name | None, Value]:
        return self.kind, self.feature, self.value

    @property
    def name(self) -> str:
        return spoken(self.feature)

    @property
    @abstractmethod
    def measure(self) -> str: ...

    @abstractmethod
    def formula(self, rows: RowCache) -> Formula: ...

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        """What else the test or the words need."""
        return {}

    def tested_formulas(self, rows: RowCache) -> dict[str, Formula]:
        """The formulas that the test needs."""
        return self.side_formulas(rows)

    def layout(self, rows: RowCache) -> HistogramLayout:
        return HistogramLayout(rows.codes(self.feature))

    def attributes(self, context: LeadContext) -> list[str]:
        """The attributes that the question's groups may name."""
        return [name for name in context.kinds if name != self.feature]

    def trends(self, cells: Profiles, rows: RowCache) -> Float[np.ndarray, "cells terms"] | None:
        """Smooth functions of the attributes, which the search does not take for groups."""
        return None

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        """The size of its effect, in standard deviations."""
        if context.compares and self.measure.startswith("share") and min(side.wi for side in contrast) > 0:
            counted = contrast.everyone.wi / contrast.everyone.w
            return magnitude_of_shares(*(side.ratio for side in contrast)) * counted**0.5
        return magnitude(contrast)

    def estimate(self, contrast: Contrast) -> Estimate:
        """What is tested: by default, the group's effect less the other side's."""
        return contrast.difference

    @abstractmethod
    def accept(self, group: Group) -> Verdict | None:
        """None for a difference that is ordinary. Its size has been checked."""

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return evidence.main.difference.p_value(sign)

    def figures(self, evidence: Evidence) -> Figures:
        return figures_of(evidence.main)

    def shown(self, figure: float) -> str:
        return rough_percent(figure)

    @abstractmethod
    def describe(self, evidence: Evidence, context: LeadContext) -> Wording: ...

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        return Picture(str(self.feature), context.bins[self.feature].bars(evidence.histogram.balanced))


def figures_of(contrast: Contrast) -> Figures:
    """For an effect that is the group's figure less the other side's."""
    return Figures(contrast.inside.ratio, contrast.outside.ratio, contrast.difference)


def spoken(name: Name) -> str:
    """A bare number would read as a figure."""
    return name if isinstance(name, str) else f"column {name}"


def bins_of(name: Name, context: LeadContext) -> ColumnBins:
    """For a saved lead, whose column may be gone."""
    if name not in context.bins:
        raise CannotTell(f"{spoken(name)} is not among the features")
    return context.bins[name]


def labelled(*labels: str) -> Bars:
    """The first places are the bars."""
    places: Int[np.ndarray, "places"] = np.arange(PLACES)
    return Bars(np.where(places < len(labels), places, -1), list(labels))
