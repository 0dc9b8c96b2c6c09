"""Does the model use a sensitive attribute itself, and does the data back that?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fidjax.checks.leads.backing import Backing, OwnImportance, backing_scores
from fidjax.checks.leads.probe import Evidence, Focus, Group, LeadWording, Picture, Probe, share_telling
from fidjax.checks.leads.readings import Readings, Study
from fidjax.checks.leads.words import with_unit
from fidjax.inference.sums import Scores
from fidjax.searches.contrasts import Aim

_SLIGHT = 0.03
"""In standard deviations of the output."""


@dataclass(frozen=True, eq=False)
class Direct(Probe):
    departure: OwnImportance

    aim = Aim(groups=1, complexity_penalty=0.1)

    @property
    def attribute(self) -> str:
        return self.departure.attribute

    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(readings.importance(readings.study.attributes[self.attribute]))

    def focus(self, group: Group) -> Focus | None:
        gap = abs(group.contrast.difference.value) / group.sample.output_deviation
        return Focus(self, min(gap, 1)) if gap >= _SLIGHT else None

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return backing_scores(self.departure, readings)

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return np.maximum(super().p_value(evidence, sign), Backing.of(evidence.sides).p)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        gap = evidence.main.difference.value
        statement = (
            f"the model uses {self.attribute} itself to {'raise' if gap > 0 else 'lower'} its output, by "
            f"{with_unit(gap, study)}; {Backing.of(evidence.sides)}"
        )
        advice = f"Decide whether the model may use {self.attribute}, and whether the target is fair to them."
        return share_telling(evidence.main, "importance of the attribute", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        label = f"mean importance ({readings.study.unit})"
        return Picture.of_attribute(readings, self.attribute, self.scores(readings), label)


def direct_probes(sample: Readings) -> Iterator[Probe]:
    for attribute, columns in sample.study.attributes.items():
        if columns:
            yield Direct(attribute, OwnImportance.of(sample, attribute))
