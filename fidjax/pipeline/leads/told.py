"""What no lead may tell again: the flaws, and what was told with another class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fidjax.checks.investigation.claims import Claim
from fidjax.checks.investigation.stories import SAME_GROUP
from fidjax.checks.leads.question import Question, Stage
from fidjax.checks.leads.statistics import OWN_CHECK
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Levels
from fidjax.pipeline.flaws import Flaws, FoundFlaw
from fidjax.pipeline.raw import RawSample
from fidjax.types import Name


@dataclass(frozen=True)
class Told:
    flaws: Flaws
    raw: RawSample | None
    kinds: Kinds
    target: str | None
    is_later_class: bool

    @property
    def copies(self) -> list[list[Name]]:
        return [flaw.columns for flaw in self.flaws.found if flaw.kind == "copy"]

    def is_repeated(self, question: Question) -> bool:
        return self.is_later_class and not question.is_of_a_class

    @cached_property
    def _people(self) -> Profiles:
        assert self.raw
        return Profiles.of(self.raw.rows.sensitive, self.kinds)

    def _is_in_its_place(self, flaw: FoundFlaw, claim: Claim) -> bool:
        """Whether the claim's group is the flaw's place or a part of it, or is the group that the flaw names."""
        assert self.raw
        inside, where = claim.rule.members(self._people) > 0, flaw.sighting.where
        place = where.members(self.raw.profiles) > 0 if where.conditions else np.zeros(len(inside), bool)
        named = [place]
        if flaw.most_affected and claim.magnitude < 1:  # or else the lead says far more than that it is commonest there
            named.append(flaw.most_affected.members(self._people) > 0)
        if where.conditions and (claim.question.stage is Stage.MODEL or flaw.kind == "unit"):
            named.append(~place)  # the errors are then larger everywhere else, and either side has another unit
        is_part = place[inside].mean() >= 0.9 and flaw.counts.share >= 0.9
        return bool(is_part or any((inside & one).sum() >= SAME_GROUP * (inside | one).sum() for one in named))

    def covers(self, claim: Claim) -> bool:
        question = claim.question
        if question.check == OWN_CHECK:
            return False
        subject = self.target if question.feature is None else question.feature
        for flaw in (one for one in self.flaws.found if subject in one.columns and one.sighting.mark):
            if question.stage is Stage.CONTEXT or (
                flaw.kind in ("impossible", "heaped") and flaw.kind != question.fault
            ):
                continue
            is_its_value = isinstance(mark := flaw.sighting.mark, Levels) and question.value in set(mark.levels) - {
                None
            }
            is_of_values = flaw.kind != "selection" or question.stage is not Stage.RECORDING
            if (is_its_value and claim.is_open) or (is_of_values and self._is_in_its_place(flaw, claim)):
                return True
        return False
