"""Numbers on another scale: in another unit, from another zero, more scattered, or written to other digits."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.leads.probe import (
    Diagnosis,
    Evidence,
    Focus,
    Group,
    LeadWording,
    Picture,
    Probe,
    Role,
    share_telling,
)
from fidjax.checks.leads.readings import Readings, Study, quantiles
from fidjax.checks.leads.recording.marks import excess
from fidjax.encoding.subgroups import is_multiple
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow
from fidjax.numerals import figure, rough_percent
from fidjax.searches.contrasts import Aim

_GRID = (np.arange(40) + 0.5) / 40
STEPS = [factor * 10.0**power for power in range(-4, 5) for factor in (1, 5)]
_LEAST_FACTOR = 1.5
_VERY_ABRUPT = 0.8
_APART = 0.47
"""In mean rank: 97 of 100 pairs are in one order."""
_APART_AT_AN_EDGE = 0.3
_HEAVIER_TAIL, _HEAVIER_TAILS = 1.3, 1.7


@dataclass(frozen=True, eq=False)
class Unit(Probe):
    def _logarithms(self, readings: Readings) -> ByRow:
        magnitudes = np.abs(readings.numbers(self.feature))
        return np.log(np.where(magnitudes > 0, magnitudes, np.nan))

    def scores(self, readings: Readings) -> Scores:
        logarithms = self._logarithms(readings)
        return Scores.of_mean(logarithms, ~np.isnan(logarithms))

    def focus(self, group: Group) -> Focus | None:
        """Another unit moves every quantile of the logarithm by the same amount."""
        shift = abs(group.contrast.difference.value)
        if group.is_gradual or not shift >= np.log(_LEAST_FACTOR):
            return None
        logarithms, weights = self._logarithms(group.sample), group.sample.weights
        inside, outside = (quantiles(logarithms[side], weights[side], _GRID) for side in (group.inside, ~group.inside))
        misfit = np.abs(inside - outside - np.median(inside - outside)).mean() / shift
        is_far = misfit <= 0.25 and shift >= (1.3 if shift >= np.log(4) else 3) * outside.std()
        is_exact = misfit <= 0.1 and shift >= max(np.log(1.9), 0.7 * outside.std())
        return Focus(self, 1 - misfit, Role.CAUSE, Diagnosis.UNIT) if is_far or is_exact else None

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        inside, outside = (float(np.exp(side.ratio)) for side in evidence.main)
        ratio = figure(max(inside / outside, outside / inside), digits=2)
        factor = f"{ratio} times" if inside > outside else f"1/{ratio} of"
        statement = (
            f"{self.name} is about {factor} what it is elsewhere: typically {figure(inside)}, against {figure(outside)}"
        )
        advice = "Check whether it is in another unit for them."
        return LeadWording("log ratio of typical values", inside, outside, evidence.main.difference, statement, advice)


@dataclass(frozen=True, eq=False)
class Shifted(Probe):
    knots: Float[np.ndarray, "knots"]
    """Quantiles of the column."""

    def scores(self, readings: Readings) -> Scores:
        values = readings.numbers(self.feature)
        return Scores.of_mean(ranks(values, self.knots), ~np.isnan(values))

    def focus(self, group: Group) -> Focus | None:
        apart = abs(group.contrast.difference.value)
        if group.is_gradual or apart < (_APART_AT_AN_EDGE if group.abruptness >= _VERY_ABRUPT else _APART):
            return None
        return Focus(self, 2 * apart, Role.CAUSE if apart >= _APART else Role.PLAIN, Diagnosis.UNUSUAL_VALUES)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return {"mean": Scores.of_mean(readings.numbers(self.feature), readings.is_present(self.feature))}

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        mean, way = evidence.sides["mean"], "higher" if evidence.main.difference.value > 0 else "lower"
        statement = (
            f"{self.name} jumps to a {way} range: its mean is {figure(mean.inside.ratio)}, "
            f"against {figure(mean.outside.ratio)} elsewhere"
        )
        advice = "Check whether it has another zero, sign or definition for them."
        return share_telling(evidence.main, "mean rank", statement, advice)


def ranks(values: ByRow, knots: Float[np.ndarray, "knots"]) -> ByRow:
    """From 0 to 1. Equal values share their middle rank."""
    return (np.searchsorted(knots, values, "left") + np.searchsorted(knots, values, "right")) / (2 * len(knots))


@dataclass(frozen=True, eq=False)
class Scattered(Probe):
    low: float
    high: float

    aim = Aim(signs=(1,))

    def scores(self, readings: Readings) -> Scores:
        values = readings.numbers(self.feature)
        return Scores.of_mean((values < self.low) | (values > self.high), ~np.isnan(values))

    def focus(self, group: Group) -> Focus | None:
        """Noise fills both tails. An ordinary difference fills one, and empties the other."""
        inside, outside = group.contrast.inside.ratio, group.contrast.outside.ratio
        if group.is_gradual or inside < max(_HEAVIER_TAILS * outside, outside + 0.08):
            return None
        values = group.sample.numbers(self.feature)
        for is_in_tail in (values < self.low, values > self.high):
            tail = group.measure(Scores.of_mean(is_in_tail, ~np.isnan(values)))
            if not (tail.inside.ratio >= _HEAVIER_TAIL * tail.outside.ratio and tail.difference.z >= 2):
                return None
        return Focus(self, 1 - outside / inside, Role.PLAIN, Diagnosis.NOISE)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        inside, outside = (rough_percent(side.ratio) for side in evidence.main)
        statement = (
            f"{self.name} scatters more widely: {inside} of its values are below {figure(self.low)} or above "
            f"{figure(self.high)}, against {outside} elsewhere"
        )
        advice = "Check whether it was measured less exactly for them, or estimated."
        return share_telling(evidence.main, "share in the tails", statement, advice)


@dataclass(frozen=True, eq=False)
class Digits(Probe):
    """The share of the values that are multiples of a round step."""

    step: float
    commonest: float
    """This value and 0 are left out, so that a pile of one round value does not pass for rounding."""

    def scores(self, readings: Readings) -> Scores:
        values = readings.numbers(self.feature)
        is_counted = ~np.isnan(values) & (values != self.commonest) & (values != 0)
        return Scores.of_mean(is_multiple(values, self.step), is_counted)

    def _coarsest(self, group: Group) -> "Digits":
        """With the step that everyone else's values are written to."""
        for probe in (replace(self, step=step) for step in reversed(STEPS) if step > self.step):
            if group.measure(probe.scores(group.sample)).outside.ratio >= group.contrast.outside.ratio - 0.005:
                return probe
        return self

    def focus(self, group: Group) -> Focus | None:
        inside, outside = group.contrast.inside.ratio, group.contrast.outside.ratio
        if group.is_gradual:
            return None
        if group.sign < 0:
            is_finer = outside - inside >= 0.1 and 1 - inside >= 20 * (1 - outside)
            return Focus(self._coarsest(group), outside - inside, Role.CAUSE, Diagnosis.DIGITS) if is_finer else None
        values = group.sample.numbers(self.feature)[group.inside & (self.scores(group.sample).information > 0)]
        is_rounded = excess(group.contrast) >= 0.95 and inside - outside >= 0.1 and len(np.unique(values)) > 1
        return Focus(self, excess(group.contrast), Role.CAUSE, Diagnosis.DIGITS) if is_rounded else None

    @property
    def _round(self) -> str:
        return "whole numbers" if self.step == 1 else f"multiples of {figure(self.step)}"

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        inside, outside = (rough_percent(side.ratio) for side in evidence.main)
        is_rounded = evidence.main.difference.value > 0
        statement = (
            f"{self.name} {'is rounded' if is_rounded else 'has more digits'}: {inside} of its values are "
            f"{self._round}, against {outside} elsewhere"
        )
        how = "guessed or rounded" if is_rounded else "estimated, converted or mixed with noise"
        return share_telling(evidence.main, "share of round values", statement, f"Check whether it was {how} for them.")

    def picture(self, readings: Readings) -> Picture:
        values = readings.numbers(self.feature)
        kinds = np.where(is_multiple(values, self.step), self._round, "other values")
        return Picture(pd.Series(kinds, name=self.feature).where(~np.isnan(values)), is_number=False)
