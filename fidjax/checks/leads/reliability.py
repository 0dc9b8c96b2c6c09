"""Does a feature's effect on the target hold in a group? It is LIN-FID's question, for a curve of any shape."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fidjax.checks.leads.agreement import agreement_probes
from fidjax.checks.leads.probe import Diagnosis, Evidence, Focus, Group, LeadWording, Picture, Probe, Role
from fidjax.checks.leads.readings import Mask, Readings, Study
from fidjax.checks.leads.slopes import FACTOR, GONE, Factors, Slope, change_without, factor_of, factor_words, is_shared
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow
from fidjax.types import Name

_REFITTED = 8
"""The strongest other features, which get a slope of their own in the group. The rest share one."""
_SLIGHT = 0.02
"""A feature's standard deviation in the margin, over that of the strongest."""
_SOME_GAPS = 0.002
_RELATED = 4.0
"""The z of a correlation."""
_HANDED_OVER = 0.1
"""As a share of the feature's own effect."""


@dataclass(frozen=True, eq=False)
class Reliability(Slope):
    place: int
    """Among the reference model's features."""
    strongest: list[int]
    stands_in_for: list[Name]
    """Features that it goes with, and that have gaps. In those, it rightly counts for more."""
    is_alone: bool = True
    """Whether the other features are known to hold in the group."""

    def part(self, readings: Readings) -> ByRow:
        return readings.terms.features[:, self.place]

    def other_parts(self, readings: Readings) -> list[ByRow]:
        named = [readings.terms.features[:, at] for at in self.strongest if at != self.place]
        return [*named, readings.terms.total - self.part(readings) - sum(named)]

    def counted(self, readings: Readings) -> Mask:
        return np.logical_and.reduce([super().counted(readings), *map(readings.is_present, self.stands_in_for)])

    def _role(self, group: Group, own: Factors) -> Role:
        """If the other features' effects change as much, the target is at fault, and not this column."""
        change = change_without(self.place, group, own)
        if is_shared(change):
            return Role.SYMPTOM
        return Role.CAUSE if change.value + change.half_width < 0.5 else Role.PLAIN

    def focus(self, group: Group) -> Focus | None:
        probe = self.refitted(group)
        factors = Factors.of(group.measure(probe.scores(group.sample)))
        if not (factors.is_weaker if group.sign < 0 else factors.is_stronger):
            return None
        role = self._role(group, factors)
        return Focus(
            replace(probe.settled(group), is_alone=role is Role.CAUSE), factors.change, role, Diagnosis.OTHER_EFFECT
        )

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        factor, factors, target = (
            factor_of(evidence.sides[FACTOR]),
            Factors.of(evidence.sides[FACTOR]),
            study.target.name,
        )
        advice = f"Check how it was recorded for them{'' if self.is_alone else f', and how {target} was'}."
        if factors.inside > factors.outside:
            verdict = f"counts for more in {target}"
            advice = "Check its unit and meaning for them. If the difference is real, a model must allow for it."
        elif factor.value + factor.half_width < 0 and factor.value < -GONE:
            verdict, advice = f"predicts {target} the other way round", "Check its sign and its codes for them."
        else:
            verdict = f"no longer predicts {target}" if factor.value <= GONE else f"predicts {target} less"
        statement = f"{self.name} {verdict}: its effect there is {factor_words(evidence.sides[FACTOR])}"
        return LeadWording("factor on the effect", *factors, factor, statement, advice)

    def picture(self, readings: Readings) -> Picture:
        """The feature's curve plus the residuals, which is what the rows themselves say of its effect."""
        target, curve = readings.target, readings.target.reference.curve(self.feature, readings.rows)
        drawn = Scores(readings.variances * curve + readings.residuals, readings.variances)
        label = f"effect on {target.name}{' (log-odds)' * target.is_class}"
        return Picture.of_column(readings, self.feature, drawn, label)


def _stand_ins(sample: Readings) -> list[list[Name]]:
    """For each feature, those whose gaps hand it a part of their effect that could pass for a change in its own."""
    names, parts = sample.target.reference.names, sample.terms.features
    stands_in_for: list[list[Name]] = [[] for _ in names]
    for place, name in enumerate(names):
        is_present = sample.is_present(name)
        if not _SOME_GAPS <= 1 - is_present.mean() < 1:
            continue
        known = parts[is_present] - parts[is_present].mean(0)
        products, squares = known[:, place] @ known, np.maximum((known**2).sum(0), 1e-300)
        is_related = np.abs(products) >= _RELATED * np.sqrt(squares * squares[place] / len(known))
        for other in np.flatnonzero(is_related & (np.abs(products / squares) >= _HANDED_OVER)):
            stands_in_for[other] += [name] * int(other != place)
    return stands_in_for


def reliability_probes(sample: Readings) -> Iterator[Probe]:
    information = (sample.weights * sample.variances) @ sample.terms.features**2
    strongest = np.argsort(-information, kind="stable")[:_REFITTED].tolist()
    for place, (name, gappy) in enumerate(zip(sample.target.reference.names, _stand_ins(sample), strict=True)):
        probe = Reliability(name, place, strongest, gappy)
        if information[place] >= _SLIGHT**2 * information.max() and probe.is_established(sample):
            yield probe
    yield from agreement_probes(sample)
