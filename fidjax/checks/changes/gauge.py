"""A gauge is one quantity that is measured in the same way before and after."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import ClassVar, NamedTuple

from fidjax.checks.leads.probe import Diagnosis, Picture
from fidjax.checks.leads.readings import Mask, Readings, Study
from fidjax.checks.leads.words import spoken
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Estimate
from fidjax.inference.shifts import Shift
from fidjax.inference.sums import Scores, Sums
from fidjax.numerals import rough_percent
from fidjax.types import Name

EVERYONE = Rule(())


class Stage(IntEnum):
    """A change at one stage can cause changes at the later ones."""

    PEOPLE = auto()
    VALUES = auto()
    LINK_TO_TARGET = auto()
    LINK_TO_COLUMNS = auto()
    IMPORTANCE = auto()
    OUTPUT = auto()


@dataclass(frozen=True, eq=False)
class Stack:
    """Training rows from before, and then those from after."""

    readings: Readings
    is_after: Mask
    is_paired: bool

    @cached_property
    def sides(self) -> list[Readings]:
        return [Readings(self.readings.study, self.readings.rows.where(own)) for own in (~self.is_after, self.is_after)]

    def shift(self, gauge: "Gauge", rule: Rule, among: Mask | bool = True) -> Shift:
        before, after = gauge.sums(self.readings, rule, ~self.is_after & among, self.is_after & among)
        return Shift(before, after, self.is_paired)

    def members(self, rule: Rule) -> Mask:
        return self.readings.members(rule)


class Measured(NamedTuple):
    """On the test rows."""

    inside: Shift
    outside: Shift
    sides: dict[str, Shift]
    """Inside the group."""


class ChangeWording(NamedTuple):
    measure: str
    before: float
    after: float
    effect: Estimate
    elsewhere_before: float
    elsewhere: float
    statement: str
    """It completes the sentence 'Where <group>, ...'."""
    advice: str

    @classmethod
    def of(cls, measured: Measured, measure: str, statement: str, advice: str, offset: float = 0.0) -> "ChangeWording":
        """For an effect that is the later figure less the earlier one."""
        inside, outside, _ = measured
        figures = (offset + side.ratio for side in (inside.before, inside.after, outside.before, outside.after))
        before, after, elsewhere_before, elsewhere = figures
        return cls(measure, before, after, inside.change, elsewhere_before, elsewhere, statement, advice)


@dataclass(frozen=True, eq=False)
class Gauge(ABC):
    """It travels to workers, so it holds no rows."""

    feature: Name | None

    check: ClassVar[str]
    stage: ClassVar[Stage]
    is_wide: ClassVar[bool] = True
    """Whether its group may hold most rows."""

    @property
    def name(self) -> str:
        return spoken(self.feature)

    @property
    def deviation(self) -> float | None:
        """What a change is large against. By default, the scores' own standard deviation."""
        return None

    @property
    def signs(self) -> tuple[int, ...]:
        """Of the changes that groups are sought for."""
        return -1, 1

    @property
    def partners(self) -> list[Name]:
        """Other columns whose change would move it."""
        return []

    @abstractmethod
    def scores(self, readings: Readings) -> Scores: ...

    def sums(self, readings: Readings, rule: Rule, *among: Mask | bool) -> list[Sums]:
        """Of the rule's group, among each of these sets of rows."""
        scores, weights = self.scores(readings), readings.weights * readings.members(rule)
        return [Sums.of(scores, weights * own, readings.buckets) for own in among]

    def searched(self, stack: Stack) -> Scores:
        """Scores whose ratio in a group is its change. The group's own level cancels, since both sides have it."""
        scores, weights = self.scores(stack.readings), stack.readings.weights
        if not (information := weights @ scores.information) > 0:
            return scores
        later = stack.is_after - weights @ (scores.information * stack.is_after) / information
        residuals = scores.score - weights @ scores.score / information * scores.information
        return Scores(later * residuals, later**2 * scores.information)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        """What else the words need."""
        return {}

    def diagnosed(self, stack: Stack, rule: Rule, sign: int) -> tuple["Gauge", Diagnosis]:
        """How exactly it names this change; and the gauge that then tells it."""
        return self, Diagnosis.NONE

    def settled(self, stack: Stack, rule: Rule) -> "Gauge":
        """With whatever its words need from the group's training rows."""
        return self

    @abstractmethod
    def tell(self, measured: Measured, study: Study) -> ChangeWording: ...

    def picture(self, readings: Readings) -> Picture:
        return Picture.of_column(readings, self.feature)


def way(shift: Shift) -> str:
    return "rose" if shift.after.ratio > shift.before.ratio else "fell"


def shares_from_to(shift: Shift) -> str:
    return f"from {rough_percent(shift.before.ratio)} to {rough_percent(shift.after.ratio)}"


def is_everyone(rule: Rule) -> bool:
    return not rule.conditions
