"""Values that are suspect wherever they stand: missing, misspelt, unknown to the model, or rare."""

from dataclasses import dataclass, replace
from typing import ClassVar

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
from fidjax.checks.leads.readings import Readings, Study
from fidjax.errors import listed
from fidjax.inference.contrasts import Contrast
from fidjax.inference.disclosure import FEWEST_PEOPLE, shared_people
from fidjax.inference.sums import Scores
from fidjax.numerals import rough_percent
from fidjax.searches.contrasts import Aim

_LEAST_EXCESS = 0.05
_OFTEN = 2.0
_FAR_MORE_OFTEN = 8.0


def shares(contrast: Contrast) -> str:
    return f"{rough_percent(contrast.inside.ratio)} of rows, against {rough_percent(contrast.outside.ratio)} elsewhere"


def excess(contrast: Contrast) -> float:
    """The share of the group's rows that would otherwise have had another value."""
    return (contrast.inside.ratio - contrast.outside.ratio) / (1 - contrast.outside.ratio)


def is_more_often(contrast: Contrast) -> bool:
    inside, outside = contrast.inside.ratio, contrast.outside.ratio
    return inside - outside >= _LEAST_EXCESS and (inside >= _OFTEN * outside or excess(contrast) >= 0.5)


@dataclass(frozen=True, eq=False)
class Missing(Probe):
    placeholders: frozenset[str] = frozenset()
    """The column's levels that stand for no value."""

    aim = Aim(signs=(1,), groups=3, is_wide=True)

    def scores(self, readings: Readings) -> Scores:
        if readings.study.schema.is_number(self.feature):
            return Scores.of_mean(~readings.is_present(self.feature))
        is_blank = readings.rows.features[self.feature].isna().to_numpy()
        return Scores.of_mean(
            is_blank | readings.is_among(self.feature, self.placeholders) if self.placeholders else is_blank
        )

    def focus(self, group: Group) -> Focus | None:
        if not is_more_often(group.contrast):
            return None
        return Focus(self, excess(group.contrast), Role.CAUSE, Diagnosis.MISSING)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        written = f" (written as {listed(sorted(self.placeholders), 2)})" if self.placeholders else ""
        statement = f"{self.name} is missing{written} in {shares(evidence.main)}"
        advice = "Find out why it was not collected for them, and what the model does with the gap."
        return share_telling(evidence.main, "share missing", statement, advice)


@dataclass(frozen=True, eq=False)
class _OutsideOf(Probe):
    """A value that is none of the usual ones."""

    usual: frozenset[str] | frozenset[float]
    examples: tuple[str, ...] = ()
    """The group's commonest such levels."""

    diagnosis: ClassVar[Diagnosis]
    aim = Aim(signs=(1,), is_wide=True)

    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(~readings.is_among(self.feature, self.usual), readings.is_present(self.feature))

    def stands_out(self, group: Group) -> bool:
        return is_more_often(group.contrast)

    def focus(self, group: Group) -> Focus | None:
        if not self.stands_out(group):
            return None
        return Focus(self._with_examples(group), excess(group.contrast), Role.CAUSE, self.diagnosis)

    def _with_examples(self, group: Group) -> "_OutsideOf":
        if group.sample.study.schema.is_number(self.feature):
            return self
        codes, levels = group.sample.levels(self.feature)
        marked = group.inside & (self.scores(group.sample).score > 0)
        people = pd.Series(shared_people(codes[marked], len(levels), group.sample.rows.keys[marked]), levels)
        return replace(self, examples=tuple(people[people >= FEWEST_PEOPLE].nlargest(2).index))

    @property
    def such_as(self) -> str:
        return f", such as {listed(self.examples)}," if self.examples else ""


class Unseen(_OutsideOf):
    diagnosis = Diagnosis.UNSEEN_LEVELS

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        statement = f"{self.name} has a level that the model never saw{self.such_as} in {shares(evidence.main)}"
        advice = "Map these levels to those that the model knows, or fit it again."
        return share_telling(evidence.main, "share of unseen levels", statement, advice)


class Misspelt(_OutsideOf):
    diagnosis = Diagnosis.SPELLING

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        statement = f"{self.name} has another spelling of a level{self.such_as} in {shares(evidence.main)}"
        advice = "Spell the levels alike, and look for a second source of these rows."
        return share_telling(evidence.main, "share spelt otherwise", statement, advice)


class Unusual(_OutsideOf):
    diagnosis = Diagnosis.UNUSUAL_VALUES

    def stands_out(self, group: Group) -> bool:
        inside, outside = group.contrast.inside.ratio, group.contrast.outside.ratio
        return not group.is_gradual and inside >= max(2 * _LEAST_EXCESS, _FAR_MORE_OFTEN * outside)

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        statement = f"{self.name} has a value that others seldom have{self.such_as} in {shares(evidence.main)}"
        advice = "Check whether it was coded, converted or estimated in another way for them."
        return share_telling(evidence.main, "share of unusual values", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        if not readings.study.schema.is_number(self.feature):
            return super().picture(readings)
        is_unusual, is_present = self.scores(readings)
        kinds = np.where(is_unusual > 0, "a rare value", "a common value")
        return Picture(pd.Series(kinds, name=self.feature).where(is_present > 0), is_number=False)
