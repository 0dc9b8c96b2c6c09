"""The factor by which a part of the reference model should be scaled in a group: 1 where it holds, 0 where it is gone.

It is one Newton step from 1. In the test, the group's other slopes and its base rate are refitted with it, so that a
correlated feature can neither take the blame nor hide it.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from fidjax.checks.leads.probe import Evidence, Group, Probe
from fidjax.checks.leads.readings import Readings
from fidjax.encoding.subgroups import Rule
from fidjax.inference.ratios import Contrast, Estimate, Scores
from fidjax.models.additive import ByRow
from fidjax.numerals import interval, multiple

WEAKER, STRONGER = 0.7, 1.4
GONE = 0.3
_ESTABLISHED = 5.0
"""The z of a part's effect over all rows. Below it, there is no effect that could fail to hold."""


class _Refit(NamedTuple):
    """The regression of a part on the other parts, on each side of a rule."""

    rule: Rule
    inside: Float[np.ndarray, "others"]
    outside: Float[np.ndarray, "others"]

    @classmethod
    def of(cls, group: Group, part: ByRow, other_parts: list[ByRow]) -> "_Refit":
        others = np.column_stack([np.ones(len(part)), *other_parts])

        def regression(side: np.ndarray) -> np.ndarray:
            weighted = others.T * (group.sample.weights * group.sample.variances * side)
            return np.linalg.lstsq(weighted @ others, weighted @ part, rcond=1e-10)[0]

        return cls(group.rule, regression(group.inside), regression(~group.inside))

    def remainder(self, readings: Readings, part: ByRow, other_parts: list[ByRow]) -> ByRow:
        others = np.column_stack([np.ones(len(part)), *other_parts])
        return part - np.where(readings.members(self.rule), others @ self.inside, others @ self.outside)


def _slope_scores(readings: Readings, part: ByRow) -> Scores:
    return Scores(readings.residuals * part, readings.variances * part**2)


@dataclass(frozen=True, eq=False)
class Slope(Probe):
    refit: _Refit | None = field(default=None, kw_only=True)

    @abstractmethod
    def part(self, readings: Readings) -> ByRow:
        """Of the margin."""

    def other_parts(self, readings: Readings) -> list[ByRow]:
        return []

    def scores(self, readings: Readings) -> Scores:
        part = self.part(readings)
        if self.refit:
            part = self.refit.remainder(readings, part, self.other_parts(readings))
        return _slope_scores(readings, part)

    def is_established(self, sample: Readings) -> bool:
        overall = Contrast.of(self.scores(sample), sample.weights, np.ones(len(sample.rows), bool)).overall
        return overall.scaled(1, 1).z >= _ESTABLISHED

    def refitted(self, group: Group) -> Self:
        return replace(self, refit=_Refit.of(group, self.part(group.sample), self.other_parts(group.sample)))


class Factors(NamedTuple):
    inside: float
    outside: float

    @classmethod
    def of(cls, contrast: Contrast) -> "Factors":
        return cls(1 + contrast.inside.ratio, 1 + contrast.outside.ratio)

    @property
    def is_weaker(self) -> bool:
        return self.inside <= WEAKER * self.outside and self.inside < 0.85 and self.outside > GONE

    @property
    def is_stronger(self) -> bool:
        return self.inside >= STRONGER * self.outside and self.inside > 1.15

    @property
    def change(self) -> float:
        """From 0 to 1."""
        return min(abs(self.inside - self.outside) / max(self), 1.0)


def change_without(place: int, group: Group, own: Factors) -> Estimate:
    """How the effect of all features but one changes in a group, as a share of the change `own`."""
    sample, one = group.sample, group.sample.terms.features[:, place]
    rest = sample.terms.total - one
    remainder = _Refit.of(group, rest, [one]).remainder(sample, rest, [one])
    return group.measure(_slope_scores(sample, remainder)).difference.scaled(1 / (own.inside - own.outside))


def is_shared(change: Estimate) -> bool:
    return change.value >= 0.5 and change.z >= 2


def factor_of(evidence: Evidence) -> Estimate:
    return evidence.main.within.scaled(1, 1)


def factor_words(evidence: Evidence) -> str:
    factor, elsewhere = factor_of(evidence), Factors.of(evidence.main).outside
    return (
        f"{multiple(factor.value)} times everyone's ({interval(factor.value, factor.reach)}), "
        f"against {multiple(elsewhere)} elsewhere"
    )
