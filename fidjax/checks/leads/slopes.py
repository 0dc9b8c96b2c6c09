"""The factor by which a part of the reference model should be scaled in a group: 1 where it holds, 0 where it is gone.

The search and the test take one Newton step from 1. In the test, the group's other slopes and its base rate are
refitted with it, so that a correlated feature can neither take the blame nor hide it. One step overshoots a factor
that is far from 1, so the figure that is told is one step, on held-out rows, from the group's own fit.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from fidjax.checks.leads.probe import Group, Probe
from fidjax.checks.leads.readings import Mask, Readings
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast, Estimate, ratio_estimate
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow, fit_with_offset
from fidjax.numerals import interval, multiple

WEAKER, STRONGER = 0.7, 1.4
GONE = 0.3
FACTOR = "factor"
_ESTABLISHED = 5.0
"""The z of a part's effect over all rows. Below it, there is no effect that could fail to hold."""

Parts = Float[np.ndarray, "rows parts"]


class _BySide(NamedTuple):
    """Coefficients for each side of a rule."""

    rule: Rule
    inside: Float[np.ndarray, "parts"]
    outside: Float[np.ndarray, "parts"]

    def __call__(self, readings: Readings, parts: Parts) -> ByRow:
        return np.where(readings.members(self.rule), parts @ self.inside, parts @ self.outside)


def _with_intercept(count: int, parts: list[ByRow]) -> Parts:
    return np.array([np.ones(count), *parts]).T


def _regression(group: Group, part: ByRow, others: Parts, variances: ByRow) -> _BySide:
    def of(side: np.ndarray) -> np.ndarray:
        weighted = others.T * (group.sample.weights * variances * side)
        return np.linalg.lstsq(weighted @ others, weighted @ part, rcond=1e-10)[0]

    return _BySide(group.rule, of(group.inside), of(~group.inside))


def _slope_scores(readings: Readings, part: ByRow) -> Scores:
    return Scores(readings.residuals * part, readings.variances * part**2)


class _OwnFit(NamedTuple):
    change: _BySide
    """Of the margin, for the other parts and then the part itself."""
    on_others: _BySide


@dataclass(frozen=True, eq=False)
class Slope(Probe):
    on_others: _BySide | None = field(default=None, kw_only=True)
    """What the other parts say of this one, which is taken out of it."""
    own_fit: _OwnFit | None = field(default=None, kw_only=True)

    @abstractmethod
    def part(self, readings: Readings) -> ByRow:
        """Of the margin."""

    def other_parts(self, readings: Readings) -> list[ByRow]:
        return []

    def counted(self, readings: Readings) -> Mask:
        """The rows in which the part should have its usual effect."""
        return np.ones(len(readings.rows), bool)

    def _others(self, readings: Readings) -> Parts:
        return _with_intercept(len(readings.rows), self.other_parts(readings))

    def scores(self, readings: Readings) -> Scores:
        part = self.part(readings)
        remainder = part - self.on_others(readings, self._others(readings)) if self.on_others else part
        return _slope_scores(readings, remainder * self.counted(readings))

    def is_established(self, sample: Readings) -> bool:
        return ratio_estimate(sample.overall(self.scores(sample))).scaled(1, 1).z >= _ESTABLISHED

    def refitted(self, group: Group) -> Self:
        sample, variances = group.sample, group.sample.variances * self.counted(group.sample)
        return replace(self, on_others=_regression(group, self.part(sample), self._others(sample), variances))

    def settled(self, group: Group) -> Self:
        """With each side's own fit, from which the factor is measured."""
        sample, part, others = group.sample, self.part(group.sample), self._others(group.sample)
        parts, link = np.column_stack([others, part]), sample.target.reference.link
        counted = sample.has_y & self.counted(sample)
        fits = (
            fit_with_offset(parts[side], sample.terms.margin[side], sample.y[side], sample.weights[side], link)
            for side in (group.inside & counted, ~group.inside & counted)
        )
        change = _BySide(group.rule, *fits)
        variances = sample.variances_at(sample.terms.margin + change(sample, parts)) * counted
        return replace(self, own_fit=_OwnFit(change, _regression(group, part, others, variances)))

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        assert self.own_fit  # only a settled probe is tested
        (change, on_others), part, others = self.own_fit, self.part(readings), self._others(readings)
        margin = readings.terms.margin + change(readings, np.column_stack([others, part]))
        remainder = (part - on_others(readings, others)) * self.counted(readings)
        information = readings.variances_at(margin) * remainder**2
        fitted = np.where(readings.members(change.rule), change.inside[-1], change.outside[-1])
        return {FACTOR: Scores(readings.residuals_from(margin) * remainder + fitted * information, information)}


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
        return min(abs(self.inside - self.outside) / max(map(abs, self)), 1.0)


def change_without(place: int, group: Group, own: Factors) -> Estimate:
    """How the effect of all features but one changes in a group, as a share of the change `own`."""
    sample, one = group.sample, group.sample.terms.features[:, place]
    rest, others = sample.terms.total - one, _with_intercept(len(one), [one])
    remainder = rest - _regression(group, rest, others, sample.variances)(sample, others)
    return group.measure(_slope_scores(sample, remainder)).difference.scaled(1 / (own.inside - own.outside))


def is_shared(change: Estimate) -> bool:
    return change.value >= 0.5 and change.z >= 2


def factor_of(contrast: Contrast) -> Estimate:
    return contrast.within.scaled(1, 1)


def factor_words(contrast: Contrast) -> str:
    factor, elsewhere = factor_of(contrast), Factors.of(contrast).outside
    return (
        f"{multiple(factor.value)} times everyone's ({interval(factor.value, factor.half_width)}), "
        f"against {multiple(elsewhere)} elsewhere"
    )
