"""Which other columns carry the gap in the model's output for a group, and how much of it each?

A column carries what its values bring: its mean importance at the group's values, less that at everyone else's.
A feature group that is not one-hot has no single value, so it carries its whole importance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fidjax.checks.curves import Curve
from fidjax.checks.leads.backing import importance_curve
from fidjax.checks.leads.probe import Evidence, Focus, Group, LeadWording, Picture, Probe, share_telling
from fidjax.checks.leads.readings import Readings, Study
from fidjax.checks.leads.words import spoken, with_unit
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow
from fidjax.numerals import rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

_LEAST_GAP = 0.2
"""In standard deviations of the output."""
_MEASURED, _NAMED = 8, 3
_WORTH_NAMING = 0.15
"""Of what the first carrier carries."""
_OVERSHOOT = 1.3
"""A group of several conditions whose columns carry far more than its gap was drawn around an offsetting attribute."""
_WHOLE, _DIRECT, _PREDICTED = "whole", "direct", "predicted"


def _side(name: Name) -> str:
    return f"carried by {name}"


@dataclass(frozen=True, eq=False)
class Proxy(Probe):
    curves: dict[Name, Curve]
    only: str | None = None
    """The one attribute that its groups may name. By default, any."""
    carriers: tuple[Name, ...] = ()
    """The first is the lead's feature."""

    aim = Aim(groups=3, complexity_penalty=0.25)

    @property
    def attribute(self) -> str | None:
        return self.only

    def _possible_carriers(self, study: Study) -> list[Name]:
        return [*self.curves, *study.summed_groups]

    def _carried(self, readings: Readings, name: Name) -> ByRow:
        if name not in self.curves:
            return readings.importance([name])
        return readings.kept(("mean importance", name), lambda: self.curves[name](readings.rows.features[name]))

    def scores(self, readings: Readings) -> Scores:
        carried = (self._carried(readings, name) for name in self._possible_carriers(readings.study))
        return Scores.of_mean(readings.kept("mean importances", lambda: sum(carried, np.zeros(len(readings.rows)))))

    def focus(self, group: Group) -> Focus | None:
        sample, carried = group.sample, group.sign * group.contrast.difference.value
        whole = group.measure(Scores.of_mean(sample.importance(sample.study.explained))).difference.value
        gap = min(carried, group.sign * whole) / sample.output_deviation
        if not gap >= _LEAST_GAP or (len(group.rule.conditions) > 1 and carried > _OVERSHOOT * abs(whole)):
            return None
        inside, outside = (sample.weights * side for side in (group.inside, ~group.inside))
        loadings = inside / inside.sum() - outside / outside.sum()
        gaps = {name: loadings @ self._carried(sample, name) for name in self._possible_carriers(sample.study)}
        first = max(gaps, key=lambda name: group.sign * gaps[name])
        others = sorted(gaps.keys() - {first}, key=lambda name: (-abs(gaps[name]), str(name)))
        probe = replace(self, feature=first, carriers=(first, *others[: _MEASURED - 1]))
        return Focus(probe, min(gap, 1))

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        own = [name for names in readings.study.attributes.values() for name in names]
        totals = {_WHOLE: readings.importance(readings.study.explained), _DIRECT: readings.importance(own)}
        if (plain := readings.study.plain_unit) and plain["link"] != "identity":
            totals[_PREDICTED] = readings.rows.predictions.score
        carried = {_side(name): self._carried(readings, name) for name in self.carriers}
        return {name: Scores.of_mean(values) for name, values in {**totals, **carried}.items()}

    def p_value(self, evidence: Evidence, sign: int) -> float:
        tested = evidence.main, evidence.sides[_side(self.feature)], evidence.sides[_WHOLE]
        return max(contrast.difference.p_value(sign) for contrast in tested)

    def table(self, evidence: Evidence) -> pd.DataFrame:
        """The parts of the gap, which add up to it."""
        whole, direct = (evidence.sides[key].difference for key in (_WHOLE, _DIRECT))
        parts = [(str(name), evidence.sides[_side(name)].difference) for name in self.carriers]
        parts += [("(the attributes themselves)", direct)] * bool(direct.error)
        rows = [(name, gap.value, gap.value - gap.half_width, gap.value + gap.half_width) for name, gap in parts]
        rest = "(all else)", whole.value - sum(gap.value for _, gap in parts), np.nan, np.nan
        table = pd.DataFrame([*rows, rest], columns=["column", "gap", "ci_low", "ci_high"])
        return table.assign(share=table["gap"] / whole.value)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        whole = evidence.sides[_WHOLE].difference.value
        shares = {name: evidence.sides[_side(name)].difference.value / whole for name in self.carriers}
        (first, *others), predicted = self.carriers, evidence.sides.get(_PREDICTED)
        others = [name for name in others if shares[name] >= _WORTH_NAMING * shares[first]]
        others = sorted(others, key=shares.__getitem__, reverse=True)[: _NAMED - 1]
        statement = (
            f"the model's output is {'higher' if whole > 0 else 'lower'} than elsewhere by "
            f"{with_unit(whole, study, predicted.difference.value if predicted else None)}, "
            f"and {self.name} carries {rough_percent(shares[first])} of that gap"
        ) + "".join(f", {spoken(name)} {rough_percent(shares[name])}" for name in others)
        advice = (
            f"Decide whether {self.name} is a fair reason for the gap. Leaving out the attributes would not close it."
        )
        carried = evidence.sides[_side(self.feature)]
        return share_telling(carried, "output carried by the feature", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        if self.feature in self.curves:
            return super().picture(readings)
        return Picture(pd.Series(self._carried(readings, self.feature), name=f"importance of {self.feature}"), True)


def proxy_probes(sample: Readings) -> Iterator[Probe]:
    curves = {name: importance_curve(sample, name, sample.weights) for name in sample.study.explained_columns}
    if curves or sample.study.summed_groups:
        yield from (Proxy(None, curves, attribute) for attribute in (None, *sample.study.kinds))
