"""Is the target different in a group: missing, higher or lower than the features predict, or cut off from them?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.leads.errors import error_probes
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
from fidjax.checks.leads.readings import Readings, Study, deviation
from fidjax.checks.leads.recording.marks import excess, is_more_often, shares
from fidjax.checks.leads.slopes import FACTOR, GONE, Factors, Slope, change_without, factor_of, factor_words, is_shared
from fidjax.checks.leads.words import observed_and_predicted, target_label
from fidjax.encoding.profiles import Profiles
from fidjax.inference.sums import Scores
from fidjax.models.additive import Basis, ByRow, fit_with_offset
from fidjax.searches.contrasts import Aim

_LEAST_LOG_ODDS, _GROSS_LOG_ODDS = np.log(1.5), np.log(4)
_LEAST_DEVIATIONS, _GROSS_DEVIATIONS = 0.25, 1.0
"""For a regression, in standard deviations of the residuals."""
_SLIGHT = 0.05
"""In standard deviations of the target."""
_VERY_ABRUPT = 0.7


def _against_prediction(readings: Readings, margin: ByRow) -> Picture:
    target = readings.target
    predicted = pd.Series(target.reference.link.mean(margin), name=f"{target_label(target)}, as the features predict")
    return Picture(predicted, True, Scores.of_mean(readings.y, readings.has_y), f"observed {target_label(target)}")


class MissingTarget(Probe):
    aim = Aim(signs=(1,), is_wide=True)

    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(~readings.has_y)

    def focus(self, group: Group) -> Focus | None:
        if not is_more_often(group.contrast):
            return None
        return Focus(self, excess(group.contrast), Role.CAUSE, Diagnosis.MISSING)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        statement = f"{study.target.name} is missing in {shares(evidence.main)}"
        advice = "Find out why it was not observed for them. A model learns little of this group."
        return share_telling(evidence.main, "share without a target", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        return Picture(
            pd.Series("known", range(len(readings.y)), name=readings.target.name).where(readings.has_y), False
        )


@dataclass(frozen=True, eq=False)
class Level(Probe):
    """The target less what the features predict, with a smooth curve of each numeric attribute in `basis`."""

    basis: Basis
    heights: Float[np.ndarray, "terms+1"]
    """Of those curves, and the intercept."""
    only_steps: bool = False
    """Without curves, a step at some age shows whole; but age itself would fill the list."""

    aim = Aim(groups=4)

    def trends(self, cells: Profiles) -> Float[np.ndarray, "cells terms+1"]:
        return np.column_stack([self.basis.terms(self.basis.places(cells.as_table())).toarray(), np.ones(len(cells))])

    def _margin(self, readings: Readings) -> ByRow:
        return readings.terms.blind + self.trends(readings.profiles) @ self.heights

    def scores(self, readings: Readings) -> Scores:
        margin = self._margin(readings)
        return Scores(readings.residuals_from(margin), readings.variances_at(margin))

    def required_scores(self, readings: Readings) -> list[Scores]:
        """Beside a curve of age, low older women look just like high older men. Without it, only one stands out."""
        blind = readings.terms.blind
        return [self.scores(readings), Scores(readings.residuals_from(blind), readings.variances_at(blind))]

    def fitted(self, sample: Readings, *groups: np.ndarray) -> tuple["Level", Float[np.ndarray, "groups"]]:
        """With curves that do not bend toward these groups; and the groups' own shifts of the margin."""
        terms = np.column_stack([self.trends(sample.profiles), *groups])[sample.has_y]
        offset, y, weights = (values[sample.has_y] for values in (sample.terms.blind, sample.y, sample.weights))
        heights = fit_with_offset(terms, offset, y, weights, sample.target.reference.link)
        return replace(self, heights=heights[: len(self.heights)]), heights[len(self.heights) :]

    def focus(self, group: Group) -> Focus | None:
        if self.only_steps and not group.abruptness >= _VERY_ABRUPT:
            return None
        sample, (probe, (shift,)) = group.sample, self.fitted(group.sample, group.inside)
        least, gross = _LEAST_LOG_ODDS, _GROSS_LOG_ODDS
        if not sample.target.is_class:
            residual, whole = (
                deviation(values[sample.has_y], sample.weights[sample.has_y]) for values in (sample.residuals, sample.y)
            )
            least = max(_LEAST_DEVIATIONS * residual, _SLIGHT * whole)
            gross = least * _GROSS_DEVIATIONS / _LEAST_DEVIATIONS
        if group.sign * shift < least:
            return None
        is_gross = abs(shift) >= gross and not group.is_gradual
        return Focus(probe, min(abs(shift) / gross, 1), Role.CAUSE if is_gross else Role.PLAIN, Diagnosis.OTHER_LEVEL)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return {
            "observed": Scores.of_mean(readings.y, readings.has_y),
            "gap": Scores.of_mean(readings.residuals_from(self._margin(readings)), readings.has_y),
            "blind gap": Scores.of_mean(readings.residuals_from(readings.terms.blind), readings.has_y),
        }

    def p_value(self, evidence: Evidence, sign: int) -> float:
        """The curves were fitted to noise too, and could make a gap by themselves. So it must show without them."""
        return max(evidence.sides[name].difference.p_value(sign) for name in ("gap", "blind gap"))

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        observed, gap = evidence.sides["observed"].inside.ratio, evidence.sides["gap"]
        way, curved = "higher" if gap.difference.value > 0 else "lower", list(map(str, self.basis.axes))
        predictors = " and ".join(["features", *(curved if len(curved) <= 1 else ["numeric attributes"])])
        figures = observed_and_predicted(study.target, observed, observed - gap.difference.value)
        statement = f"{study.target.name} is {way} than for others with the same {predictors}: {figures}"
        advice = f"Check how {study.target.name} was decided and recorded for them, and what the table leaves out."
        return share_telling(gap, "target less prediction", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        return _against_prediction(readings, self._margin(readings))


class AllEffects(Slope):
    """Labels that are inverted, or mixed up, change the effect of every feature at once."""

    aim = Aim(signs=(-1,))

    def part(self, readings: Readings) -> ByRow:
        return readings.terms.total

    def focus(self, group: Group) -> Focus | None:
        probe = self.refitted(group)
        factors = Factors.of(group.measure(probe.scores(group.sample)))
        sample = group.sample
        most_changed = ((sample.weights * group.inside * sample.residuals) @ sample.terms.features).argmin()
        if not (factors.is_weaker and is_shared(change_without(most_changed, group, factors))):
            return None
        role = Role.CAUSE if factors.inside <= 0.5 * factors.outside else Role.PLAIN
        diagnosis = Diagnosis.INVERTED if factors.inside < -GONE else Diagnosis.OTHER_EFFECT
        return Focus(probe.settled(group), factors.change, role, diagnosis)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        factor, target = factor_of(evidence.sides[FACTOR]), study.target.name
        verdict, advice = "follows the features less", f"Check whether {target} is noisier or means the same for them."
        if factor.value + factor.half_width < 0 and factor.value < -GONE:
            verdict, advice = "runs against the features", f"Check whether {target} is inverted for them."
        statement = f"{target} {verdict}: together, their effect there is {factor_words(evidence.sides[FACTOR])}"
        return LeadWording("factor on all effects", *Factors.of(evidence.sides[FACTOR]), factor, statement, advice)

    def picture(self, readings: Readings) -> Picture:
        return _against_prediction(readings, readings.terms.blind)


def level_probe(sample: Readings, only_steps: bool) -> Level:
    axes = {} if only_steps else sample.target.reference.attributes.basis.axes
    curved = Basis({name: axis for name, axis in axes.items() if axis.knots is not None and len(axis.knots) > 2})
    return Level(None, curved, np.zeros(curved.size + 1), only_steps).fitted(sample)[0]


def outcome_probes(sample: Readings) -> Iterator[Probe]:
    if not sample.has_y.all():
        yield MissingTarget(None)
    yield (with_curves := level_probe(sample, only_steps=False))
    if with_curves.basis.axes:
        yield level_probe(sample, only_steps=True)
    if (all_effects := AllEffects(None)).is_established(sample):
        yield all_effects
    if sample.study.has_predictions:
        yield from error_probes(sample)
