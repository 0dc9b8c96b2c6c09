"""One value that too many of a group's rows have: a default, a cap or a floor."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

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
from fidjax.checks.leads.recording.marks import Unusual, excess, shares
from fidjax.inference.sums import Scores
from fidjax.numerals import figure, rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

_NEARLY_ALL = 0.97
_LEAST_DISPLACED = 0.03
_LEAST_DISPLACED_OF_TWO = 0.15
"""A column of two values, such as one job of many, is often all 0 in a group for ordinary reasons."""
_NEXT_TO_NONE = 0.02
"""Everyone else's share of a value, over the group's."""
_SPIKE = 3.0
_PARTLY = 0.2
_PARTLY_ODDS = 3.0
_SAME_DISTRIBUTION = 0.1
"""In total variation."""


def own_levels(name: Name, group: Group) -> frozenset[str]:
    """Those that next to nobody outside the group has."""
    codes, levels = group.sample.levels(name)
    inside, outside = (
        np.bincount(codes + 1, group.sample.weights * side, len(levels) + 1)[1:]
        for side in (group.inside, ~group.inside)
    )
    return frozenset(itertools.compress(levels, outside / outside.sum() <= _NEXT_TO_NONE * inside / inside.sum()))


@dataclass(frozen=True, eq=False)
class _Pile(Probe):
    value: float | str

    aim = Aim(signs=(1,), is_wide=True, splits_levels=True)

    @property
    def shown(self) -> str:
        return repr(self.value) if isinstance(self.value, str) else figure(self.value, digits=6)

    def picture(self, readings: Readings) -> Picture:
        return super().picture(readings)._replace(singled_out=self.value)


@dataclass(frozen=True, eq=False)
class Default(_Pile):
    distinct: int
    """The column's values."""

    def scores(self, readings: Readings) -> Scores:
        is_value = readings.is_among(self.feature, frozenset([self.value]))  # type: ignore[arg-type]
        return Scores.of_mean(is_value, readings.is_present(self.feature))

    def _rest_is_as_elsewhere(self, group: Group) -> bool:
        """A default takes from all other values alike. An ordinary difference shifts those too."""
        sample, (is_value, is_present) = group.sample, self.scores(group.sample)
        weights = sample.weights * (is_present - is_value)
        if isinstance(self.value, str):
            codes = sample.levels(self.feature)[0] + 1
        else:
            values = sample.numbers(self.feature)
            codes = np.searchsorted(quantiles(values, weights, np.arange(1, 6) / 6), values)
        inside, outside = (np.bincount(codes, weights * side) for side in (group.inside, ~group.inside))
        if np.count_nonzero(outside) < 3 or not inside.any():
            return False
        return np.abs(inside / inside.sum() - outside / outside.sum()).sum() / 2 <= _SAME_DISTRIBUTION

    def _is_spike(self, group: Group) -> bool:
        """A group whose values reach further than others' has many that are its own, and none stands out."""
        counts = pd.Series(group.sample.numbers(self.feature)[group.inside]).value_counts().sort_index()
        neighbours = np.fmax(counts.shift(1, fill_value=0), counts.shift(-1, fill_value=0))
        return bool(counts[self.value] >= _SPIKE * neighbours[self.value])

    def _own_codes(self, group: Group) -> Focus | None:
        """If the group's levels are nearly all its own, it has another coding."""
        levels = frozenset(group.sample.levels(self.feature)[1])
        probe = Unusual(self.feature, levels - own_levels(self.feature, group))
        contrast = group.measure(probe.scores(group.sample))
        return probe.focus(group._replace(contrast=contrast)) if contrast.inside.ratio >= 0.9 else None

    def focus(self, group: Group) -> Focus | None:
        inside, outside = group.contrast.inside.ratio, group.contrast.outside.ratio
        filled, least = excess(group.contrast), _LEAST_DISPLACED if self.distinct > 2 else _LEAST_DISPLACED_OF_TWO
        if group.is_gradual or inside - outside < least:
            return None
        if filled >= _NEARLY_ALL:
            return Focus(self, filled, Role.CAUSE, Diagnosis.ALL_AT_ONE_VALUE)
        if self.distinct <= 2:
            return None
        if outside <= _NEXT_TO_NONE * inside:
            if not isinstance(self.value, str):
                diagnosis = Diagnosis.FEW_AT_ONE_VALUE if filled < _PARTLY else Diagnosis.MANY_AT_ONE_VALUE
                return Focus(self, filled, Role.CAUSE, diagnosis) if self._is_spike(group) else None
            if recoded := self._own_codes(group):
                return recoded
        has_higher_odds = inside * (1 - outside) >= _PARTLY_ODDS * outside * (1 - inside)
        is_piled_up = filled >= _PARTLY and inside - outside >= _PARTLY / 2 and has_higher_odds
        if not (is_piled_up and self._rest_is_as_elsewhere(group)):
            return None
        return Focus(self, filled, Role.PLAIN, Diagnosis.MANY_AT_ONE_VALUE)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        statement = f"{self.name} is {self.shown} in {shares(evidence.main)}"
        advice = f"Check whether {self.shown} is a default that was filled in for them."
        return share_telling(evidence.main, "share at one value", statement, advice)


@dataclass(frozen=True, eq=False)
class Limit(_Pile):
    """Of the rows that reach the value, the share that stops there."""

    value: float
    side: int
    """+1 for a cap, and -1 for a floor."""

    def scores(self, readings: Readings) -> Scores:
        values = readings.numbers(self.feature)
        return Scores.of_mean(values == self.value, self.side * values >= self.side * self.value)

    def _beyond(self, readings: Readings) -> Scores:
        values = readings.numbers(self.feature)
        return Scores.of_mean(self.side * values > self.side * self.value, ~np.isnan(values))

    def focus(self, group: Group) -> Focus | None:
        stopped = excess(group.contrast)
        if group.is_gradual or stopped < _NEARLY_ALL or group.contrast.outside.ratio > 0.85:
            return None
        return Focus(self, stopped, Role.CAUSE, Diagnosis.LIMIT)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return {"beyond": self._beyond(readings)}

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        beyond = evidence.sides["beyond"]
        limit, way = ("cap", "above") if self.side > 0 else ("floor", "below")
        statement = (
            f"{self.name} stops at {self.shown}: {rough_percent(beyond.inside.ratio)} of its values are {way} "
            f"that, against {rough_percent(beyond.outside.ratio)} elsewhere"
        )
        advice = f"Look for a {limit} in the form or the system that these rows come from."
        return share_telling(beyond, f"share {way} a {limit}", statement, advice)
