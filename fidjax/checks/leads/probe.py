"""A probe is one question that a check asks of one column.

Its `scores` are searched for groups. For each group, `focus` decides on training rows whether the difference is worth
a test, and fixes that test. Held-out rows then give the `Evidence`, which the probe tells in words.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.leads.readings import Mask, Readings, Study
from fidjax.checks.leads.words import spoken
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast, Estimate
from fidjax.inference.sums import Scores
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

ABRUPT = 0.5


class Group(NamedTuple):
    """A winner of the search, on the training sample."""

    rule: Rule
    sign: int
    abruptness: float
    contrast: Contrast
    sample: Readings

    @property
    def inside(self) -> Mask:
        return self.sample.members(self.rule)

    @property
    def is_gradual(self) -> bool:
        """A fault begins at once at the edge of its group. An ordinary difference grows, as with age."""
        return self.abruptness < ABRUPT

    def measure(self, scores: Scores) -> Contrast:
        return self.sample.contrast(scores, self.rule)


class Role(Enum):
    """What a lead can be in a story of several."""

    CAUSE = "It would explain other leads in its group."
    PLAIN = "It stands by itself."
    SYMPTOM = "It is likely to follow from something else in its group."


class Diagnosis(IntEnum):
    """From the vaguest to the most exact. Of the probes that see one fault, the most exact names it."""

    NONE = auto()
    MENDED = auto()
    """A comparison's earlier table had the fault."""
    MODEL_BIAS = auto()
    FEW_AT_ONE_VALUE = auto()
    UNUSUAL_VALUES = auto()
    DIGITS = auto()
    MANY_AT_ONE_VALUE = auto()
    NOISE = auto()
    UNIT = auto()
    LIMIT = auto()
    ALL_AT_ONE_VALUE = auto()
    SPELLING = auto()
    UNSEEN_LEVELS = auto()
    OTHER_EFFECT = auto()
    OTHER_LEVEL = auto()
    INVERTED = auto()
    MISSING = auto()


class Focus(NamedTuple):
    probe: "Probe"
    """As it is tested."""
    severity: float = 1.0
    """From 0 to 1: how unlike an ordinary difference it is. With z, it ranks a check's leads."""
    role: Role = Role.PLAIN
    diagnosis: Diagnosis = Diagnosis.NONE


class Evidence(NamedTuple):
    """Sums over held-out rows."""

    rows: int
    """In the group."""
    main: Contrast
    sides: dict[str, Contrast]


class LeadWording(NamedTuple):
    measure: str
    in_subgroup: float
    elsewhere: float
    effect: Estimate
    statement: str
    """It completes the sentence 'Where <group>, ...'."""
    advice: str


class Picture(NamedTuple):
    """What a lead's picture is made of, row by row."""

    across: pd.Series
    """On the horizontal axis, which its name labels."""
    is_number: bool
    drawn: Scores | None = None
    """Its ratio is drawn against `across`. Without it, the distribution of `across` is the evidence."""
    label: str = ""
    """Of what is drawn."""
    singled_out: float | str | None = None
    """A value that gets a bar of its own."""
    counted: Mask | None = None
    """The rows that the distribution is of. By default, all."""
    is_date: bool = False
    """Whether the numbers are days since 1970."""
    limits: tuple[float, ...] = ()
    """Values at which a bar must end."""

    @classmethod
    def of_attribute(cls, readings: Readings, name: str, drawn: Scores | None = None, label: str = "") -> "Picture":
        profiles = readings.profiles
        return cls(profiles.as_table()[name], name not in profiles.levels, drawn, label, is_date=name in profiles.dates)

    @classmethod
    def of_column(cls, readings: Readings, name: Name, drawn: Scores | None = None, label: str = "") -> "Picture":
        return cls(readings.rows.features[name], readings.study.schema.is_number(name), drawn, label)


@dataclass(frozen=True, eq=False)
class Probe(ABC):
    """It travels to workers, so it holds no rows."""

    feature: Name | None

    aim: ClassVar[Aim] = Aim()

    @property
    def name(self) -> str:
        return spoken(self.feature)

    @abstractmethod
    def scores(self, readings: Readings) -> Scores:
        """A group's effect is Σ score / Σ information."""

    def required_scores(self, readings: Readings) -> list[Scores]:
        """A claim is as strong as its effect in the weakest of these."""
        return [self.scores(readings)]

    def trends(self, cells: Profiles) -> Float[np.ndarray, "cells terms"] | None:
        """Smooth functions of the attributes, which the search does not take for groups."""
        return None

    @property
    def attribute(self) -> str | None:
        """The only attribute that its groups may name, if there is one."""
        return None

    @abstractmethod
    def focus(self, group: Group) -> Focus | None:
        """None for a difference that is ordinary or slight."""

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        """What else the test or the words need."""
        return {}

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return evidence.main.difference.p_value(sign)

    @abstractmethod
    def tell(self, evidence: Evidence, study: Study) -> LeadWording: ...

    def picture(self, readings: Readings) -> Picture:
        return Picture.of_column(readings, self.feature)


def share_telling(contrast: Contrast, measure: str, statement: str, advice: str) -> LeadWording:
    """For an effect that is the group's figure less that of everyone else."""
    return LeadWording(measure, contrast.inside.ratio, contrast.outside.ratio, contrast.difference, statement, advice)
