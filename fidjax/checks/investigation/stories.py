"""Merge the claims that tell one story, under the one that is nearest the cause. All is decided on training rows."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from fidjax.checks.investigation.claims import Claim
from fidjax.checks.investigation.sample import Sample
from fidjax.checks.leads.question import Stage
from fidjax.checks.leads.statistics import OWN_CHECK
from fidjax.inference.contrasts import Estimate
from fidjax.searches.contrasts import LEAST_Z, Inside
from fidjax.types import Name

SAME_GROUP = 0.6
"""In Jaccard's index."""
_WITHIN = 0.75
_AMPLIFIED = 2.5
"""What follows from a fault is seldom so many times larger than that."""
_EFFECT_LEFT, _LEFT_AROUND_A_CAUSE = 0.4, 0.75
_LEVELS, _GROSS = ("level", "step", "log level"), 0.5


@dataclass
class Story:
    head: Claim
    merged: list[Claim] = field(default_factory=list)
    others: list[Claim] = field(default_factory=list)
    """Of the same kind, in other groups."""


def jaccard(one: Inside, other: Inside, sample: Sample) -> float:
    return sample.space.share @ (one & other) / max(sample.space.share @ (one | other), 1e-300)


def overlap(one: Claim, other: Claim, sample: Sample) -> float:
    return jaccard(one.inside, other.inside, sample)


def _effect(claim: Claim, inside: Inside, among: Inside | bool = True) -> Estimate:
    return claim.question.estimate(claim.sums.contrast(inside, among))


def _fades(claim: Claim, head: Claim, least_left: float = _EFFECT_LEFT) -> bool:
    """Whether its effect fades once rows are compared only with those on the same side of the head's rule.

    Beside another change, a change must show outside the head's group.
    """
    sides = (~head.inside,) if head.problem.aim.is_from_zero else (head.inside, ~head.inside)
    strata = [one for side in sides if (one := _effect(claim, claim.inside & side, side)).error > 0]
    if not strata:
        return True
    precision = sum(one.error**-2 for one in strata)
    left = claim.sign * sum(one.value / one.error**2 for one in strata) / precision
    whole = abs(_effect(claim, claim.inside).value)
    return left < least_left * whole or left * np.sqrt(precision / claim.design_effect) < LEAST_Z


def _stands_out(claim: Claim, head: Claim) -> bool:
    """Whether a change is far larger in its group than in the rest of the head's."""
    in_group, rest = (_effect(claim, side) for side in (claim.inside, head.inside & ~claim.inside))
    beyond = claim.sign * (in_group.value - rest.value)
    return bool(
        beyond >= max(0.6 * abs(in_group.value), LEAST_Z * np.hypot(in_group.error, rest.error))
        and claim.size < SAME_GROUP * head.size
    )


def _stage(claim: Claim, sample: Sample) -> Stage:
    """A comparison asks of the target as of any column."""
    target = sample.rows.context.target if claim.sums.earlier else None
    return Stage.TARGET if target and claim.question.feature == target.name else claim.question.stage


@dataclass(frozen=True)
class _Relations:
    sample: Sample
    copies: Collection[Collection[Name]]
    """Sets of columns that say the same."""

    def _is_within(self, claim: Claim, head: Claim) -> bool:
        return self.sample.space.share @ (claim.inside & head.inside) >= _WITHIN * claim.size

    def _is_of_one_thing(self, head: Claim, claim: Claim) -> bool:
        first, second = head.question, claim.question
        if Stage.CONTEXT in (first.stage, second.stage):
            return first.kind == second.kind and (first.kind == "proxy" or first.feature == second.feature)
        return first.feature == second.feature or any(
            {first.feature, second.feature} <= set(alike) for alike in self.copies
        )

    def _absorbs_change(self, head: Claim, claim: Claim) -> bool:
        first, second = head.question, claim.question
        if first.stage is Stage.PEOPLE:
            return _fades(claim, head)
        is_of_target = _stage(claim, self.sample) is Stage.TARGET
        if self._is_of_one_thing(head, claim) or (is_of_target and _stage(head, self.sample) is Stage.TARGET):
            # When all values move, the share in the tails rises for some groups and falls for others.
            is_larger = first.kind == second.kind or claim.magnitude > _AMPLIFIED * head.magnitude
            may_be_own = head.is_open and is_larger if claim.is_open else head.is_open or first.kind != second.kind
            return _fades(claim, head) and not (may_be_own and first.stage is second.stage and _stands_out(claim, head))
        # No fault in a feature moves the target itself, nor another feature.
        is_downstream = second.stage is not Stage.RECORDING and (
            first.stage < second.stage or first.stage is Stage.EFFECT
        )
        return is_downstream and claim.magnitude <= _AMPLIFIED * head.magnitude and _fades(claim, head)

    def absorbs(self, head: Claim, claim: Claim) -> bool:
        if claim.sums.earlier:
            return self._absorbs_change(head, claim)
        if OWN_CHECK in (head.question.check, claim.question.check):
            is_own = claim.problem.aim.is_from_zero and _stands_out(claim, head)
            return head.question.key == claim.question.key and _fades(claim, head) and not is_own
        is_same, is_sure = overlap(head, claim, self.sample) >= SAME_GROUP, not head.is_open
        first, second = head.question, claim.question
        if self._is_of_one_thing(head, claim):
            is_mirror = jaccard(~head.inside, claim.inside, self.sample) >= SAME_GROUP
            # Wrong labels, or labels that follow the features less, move every figure of the target and the errors.
            is_cause = first.stage < Stage.MODEL and (is_sure or first.kind == "all effects")
            least_left = _LEFT_AROUND_A_CAUSE if is_cause and first.kind != second.kind else _EFFECT_LEFT
            is_part = first.kind == "direct" or (is_cause and self._is_within(claim, head))
            return is_same or is_mirror or is_part or _fades(claim, head, least_left)
        if second.stage is Stage.CONTEXT:
            return is_same and is_sure and first.stage is Stage.RECORDING and first.feature == second.feature
        if first.stage is second.stage:
            # One fault in several columns is a form that was skipped.
            return is_same and (first.kind == second.kind or first.stage is not Stage.RECORDING)
        if second.stage is Stage.RECORDING or first.stage is Stage.CONTEXT:
            return False
        # A fault in a column or in the labels upsets all that is predicted in its group, but not by more than itself.
        is_enough = claim.magnitude <= (1.2 if second.stage is Stage.TARGET else _AMPLIFIED) * head.magnitude
        # What may be a fact of life in one column explains no fault in the target, nor another column's lost effect.
        is_fault_of_its_own = second.stage is Stage.TARGET or (second.kind == "reliability" and claim.sign < 0)
        may_explain = is_sure or first.stage is not Stage.RECORDING or not is_fault_of_its_own
        return is_enough and may_explain and (is_same or (is_sure and self._is_within(claim, head)))


def _with_best_head(story: Story, sample: Sample) -> Story:
    """Of those that see one fault in one group, the surest and most precise names it."""
    head = story.head

    def is_rival(one: Claim) -> bool:
        is_same_subject = (one.question.feature, one.question.stage) == (head.question.feature, head.question.stage)
        return is_same_subject and overlap(head, one, sample) >= SAME_GROUP

    best = max([head, *filter(is_rival, story.merged)], key=lambda one: (not one.is_open, one.question.precision))
    return Story(best, [one for one in (head, *story.merged) if one is not best])


def _with_few_levels(stories: list[Story]) -> list[Story]:
    """If the target's level differs a little in many groups, it just depends on the attributes. That is one story."""
    slight = [one for one in stories if one.head.question.kind in _LEVELS and one.head.magnitude < _GROSS]
    if len(slight) <= 2 or slight[0].head.sums.earlier:
        return stories
    first, *others = sorted(slight, key=lambda story: story.head.rank)
    first.others = [story.head for story in others]
    return [story for story in stories if all(story is not other for other in others)]


@np.errstate(divide="ignore", invalid="ignore")
def merge_related(claims: list[Claim], sample: Sample, copies: Collection[Collection[Name]] = ()) -> list[Story]:
    """Causes come before what may follow from them; and within a stage, the best-drawn group comes first."""
    stories, relations = list[Story](), _Relations(sample, copies)
    for claim in sorted(
        claims, key=lambda claim: (_stage(claim, sample), -round(claim.z * (0.8 if claim.is_open else 1), 6))
    ):
        if story := next((story for story in stories if relations.absorbs(story.head, claim)), None):
            story.merged.append(claim)
        else:
            stories.append(Story(claim))
    return _with_few_levels([_with_best_head(story, sample) for story in stories])
