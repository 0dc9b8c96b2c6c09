"""Does a column still go with the columns that it follows closely elsewhere?

A model can lean on a column's near twins instead, so its effect on the target shows little when it is scrambled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.checks.leads.probe import Evidence, Focus, Group, LeadWording, Picture, Probe, Role
from fidjax.checks.leads.readings import Readings, Study, deviation
from fidjax.checks.leads.words import spoken
from fidjax.encoding.subgroups import Rule
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow
from fidjax.notices import note
from fidjax.numerals import interval, multiple
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

MAX_COLUMNS = 300
_PARTNERS = 12
_RELATED, _CLOSE = 0.25, 0.5
"""In R²: over all rows, among which a fault weakens it; and outside the group."""
_BROKEN = 0.4
_RIDGE = 0.02


class _Scale(NamedTuple):
    """Turns a column into standard scores, with its extremes pulled in and its gaps at 0."""

    name: Name
    low: float
    high: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, sample: Readings, name: Name) -> "_Scale":
        is_present = sample.is_present(name)
        values, weights = sample.numbers(name)[is_present], sample.weights[is_present]
        low, high = np.quantile(values, [0.005, 0.995])
        values = values.clip(low, high)
        return cls(name, low, high, np.average(values, weights=weights), deviation(values, weights) * (high > low))

    def __call__(self, readings: Readings) -> ByRow:
        def scores() -> ByRow:
            return np.nan_to_num((readings.numbers(self.name).clip(self.low, self.high) - self.mean) / self.deviation)

        return readings.kept(self, scores)


class _Centres(NamedTuple):
    """A group's own means do not pass for a slope."""

    rule: Rule
    inside: Float[np.ndarray, "2"]
    outside: Float[np.ndarray, "2"]


@dataclass(frozen=True, eq=False)
class Agreement(Probe):
    own: _Scale
    partners: list[_Scale]
    """The closest first."""
    slopes: Float[np.ndarray, "partners"]
    centres: _Centres | None = None

    aim = Aim(signs=(-1,), groups=1)

    @property
    def partner_names(self) -> list[Name]:
        return [scale.name for scale in self.partners]

    def _actual_and_expected(self, readings: Readings) -> Float[np.ndarray, "2 rows"]:
        pair = np.array([self.own(readings), self.slopes @ np.array([scale(readings) for scale in self.partners])])
        if self.centres:
            rule, inside, outside = self.centres
            pair -= np.where(readings.members(rule), inside[:, None], outside[:, None])
        return pair * readings.is_present(self.feature)

    def scores(self, readings: Readings) -> Scores:
        actual, expected = self._actual_and_expected(readings)
        return Scores(actual * expected, expected**2)

    def centred(self, group: Group) -> "Agreement":
        sample = group.sample
        pair, weights = self._actual_and_expected(sample), sample.weights * sample.is_present(self.feature)
        means = (np.average(pair, 1, weights * side) for side in (group.inside, ~group.inside))
        return replace(self, centres=_Centres(group.rule, *means))

    def focus(self, group: Group) -> Focus | None:
        if group.is_gradual:
            return None
        sample, probe = group.sample, self.centred(group)
        actual, _ = probe._actual_and_expected(sample)
        slopes, variances = group.measure(probe.scores(sample)), group.measure(Scores.of_mean(actual**2))
        fit_outside = slopes.outside.ratio * slopes.outside.wu / variances.outside.wu
        kept = slopes.inside.ratio / slopes.outside.ratio
        # A column that hardly varies in the group has no slope there, for an ordinary reason or a plainer fault.
        varies = variances.inside.ratio >= 0.3 * variances.outside.ratio
        if not (varies and fit_outside >= _CLOSE and kept <= _BROKEN):
            return None
        return Focus(probe, min(1 - kept, 1), Role.CAUSE)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        slopes, partner = evidence.main, spoken(self.partners[0].name)
        effect = slopes.within.scaled(1 / slopes.outside.ratio)
        statement = (
            f"{self.name} no longer follows {partner} and the other columns: its slope on them is "
            f"{multiple(effect.value)} of that elsewhere ({interval(effect.value, effect.half_width)})"
        )
        advice = f"Check whether {self.name} or {partner} was joined to the wrong rows, or coded otherwise."
        return LeadWording("slope on other columns", effect.value, 1.0, effect, statement, advice)

    def picture(self, readings: Readings) -> Picture:
        drawn = Scores.of_mean(readings.numbers(self.feature), readings.is_present(self.feature))
        return Picture.of_column(readings, self.partners[0].name, drawn, f"mean {self.name}")


def agreement_probes(sample: Readings) -> Iterator[Probe]:
    names = [name for name in sample.study.columns if sample.study.schema.is_number(name)]
    if len(names) > MAX_COLUMNS:
        note(f"Only the first {MAX_COLUMNS} numeric columns were checked for agreement with each other.")
    scales = [_Scale.of(sample, name) for name in names[:MAX_COLUMNS] if sample.is_present(name).any()]
    scales = [scale for scale in scales if scale.deviation > 0]
    if len(scales) < 2:
        return
    standard = np.array([scale(sample) for scale in scales]) * np.sqrt(sample.weights / sample.weights.sum())
    correlations = standard @ standard.T
    ridged = correlations + _RIDGE * np.eye(len(scales))
    precisions = np.abs(np.linalg.inv(ridged))
    for at, own in enumerate(scales):
        others = [other for other in np.argsort(-precisions[at], kind="stable") if other != at][:_PARTNERS]
        slopes = np.linalg.solve(ridged[np.ix_(others, others)], correlations[others, at])
        shares = slopes * correlations[others, at]
        if shares.sum() >= _RELATED:
            order = np.argsort(-shares, kind="stable")
            yield Agreement(own.name, own, [scales[others[place]] for place in order], slopes[order])
