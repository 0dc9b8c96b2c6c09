"""Does the model treat the same values of a feature differently in a group, and does the data back that?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fidjax.checks.curves import Curve
from fidjax.checks.leads.backing import Backing, OwnCurve, backing_scores, importance_curve
from fidjax.checks.leads.probe import Evidence, Focus, Group, LeadWording, Picture, Probe
from fidjax.checks.leads.readings import Readings, Study, deviation
from fidjax.checks.leads.slopes import Factors, factor_of, factor_words
from fidjax.inference.sums import Scores

_SLIGHT = 0.03
"""A feature's standard deviation in the output, over the output's own."""
_DIFFERENT = 0.2
_PROMISING = 2.0
"""The z of the backing on training rows."""


@dataclass(frozen=True, eq=False)
class Use(Probe):
    """The slope of the feature's importance on its mean importance at the same value, less 1."""

    curve: Curve
    mean: float
    departure: OwnCurve | None = None

    def scores(self, readings: Readings) -> Scores:
        column = readings.rows.features[self.feature]
        usual = self.curve(column)
        centred = np.where(self.curve.axis.pools(column), 0, usual - self.mean)
        return Scores((readings.importance([self.feature]) - usual) * centred, centred**2)

    def focus(self, group: Group) -> Focus | None:
        change = Factors.of(group.contrast).change
        if change < _DIFFERENT or (departure := OwnCurve.of(group.sample, self.feature, group.rule)) is None:
            return None
        leaning = group.measure(backing_scores(departure, group.sample)["leaning"]).overall
        return Focus(replace(self, departure=departure), change) if leaning.z >= _PROMISING else None

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return backing_scores(self.departure, readings) if self.departure else {}

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return np.maximum(super().p_value(evidence, sign), Backing.of(evidence.sides).p)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        factors = Factors.of(evidence.main)
        statement = (
            f"the model gives {self.name} {'more' if factors.inside > factors.outside else 'less'} weight: "
            f"{factor_words(evidence.main)}; {Backing.of(evidence.sides)}"
        )
        advice = "The model learnt this from the table. Decide whether the difference is real, and fair to act on."
        return LeadWording("factor on the importance", *factors, factor_of(evidence.main), statement, advice)

    def picture(self, readings: Readings) -> Picture:
        drawn = Scores.of_mean(readings.importance([self.feature]))
        return Picture.of_column(readings, self.feature, drawn, f"mean importance ({readings.study.unit})")


def use_probes(sample: Readings) -> Iterator[Probe]:
    for name in sample.study.explained_columns:
        curve = importance_curve(sample, name, sample.weights)
        usual = curve(sample.rows.features[name])
        if deviation(usual, sample.weights) > _SLIGHT * sample.output_deviation:
            yield Use(name, curve, np.average(usual, weights=sample.weights))
