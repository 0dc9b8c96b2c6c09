"""Fold the confirmed claims that tell one story. All is decided on training rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.leads.agreement import Agreement
from fidjax.checks.leads.claims import Claim
from fidjax.checks.leads.probe import Diagnosis, Role
from fidjax.checks.leads.readings import Readings, deviation
from fidjax.encoding.subgroups import Interval
from fidjax.inference.sums import Scores
from fidjax.searches.contrasts import LEAST_Z

_SAME_GROUP = 0.6
"""In Jaccard's index."""
_WITHIN = 0.7
_EFFECT_LEFT = 0.4
_FAR_OFF = 0.25
"""In standard deviations of the margin."""
_MANY_COLUMNS = 3
_CORRELATED = 0.25


@dataclass
class Story:
    head: Claim
    folded: list[Claim] = field(default_factory=list)


class Overlap(NamedTuple):
    is_same: bool
    is_mirror: bool
    """The second group is about everyone who is not in the first."""
    is_within: bool
    """The second lies in the first."""
    is_outside: bool

    @classmethod
    def of(cls, first: Claim, second: Claim, sample: Readings) -> "Overlap":
        one, other, weights = sample.members(first.rule), sample.members(second.rule), sample.weights

        def is_same(side: np.ndarray) -> bool:
            return weights @ (side & other) >= _SAME_GROUP * (weights @ (side | other))

        within = weights @ (one & other) / (weights @ other)
        return cls(is_same(one), is_same(~one), within >= _WITHIN, within <= 1 - _WITHIN)


def _fades(scores: Scores, claim: Claim, head: Claim, sample: Readings) -> bool:
    """Whether its effect fades once rows are compared only with those on the same side of the head's rule."""
    of_head = sample.members(head.rule)
    strata = [sample.contrast(scores, claim.rule, side).difference for side in (of_head, ~of_head)]
    strata = [one for one in strata if one.error > 0]
    if not strata:
        return True
    precision = sum(one.error**-2 for one in strata)
    left = claim.sign * sum(one.value / one.error**2 for one in strata) / precision
    whole = abs(sample.contrast(scores, claim.rule).difference.value)
    return left < _EFFECT_LEFT * whole or left * np.sqrt(precision) < LEAST_Z


def _misleads_prediction(head: Claim, claim: Claim, sample: Readings) -> bool:
    """Whether the head's column pushes its group's predictions far off, in the way that the claim then sees."""
    reference = sample.target.reference
    if head.probe.feature not in reference.names:
        return False
    curve = Scores.of_mean(reference.curve(head.probe.feature, sample.rows))
    push = sample.contrast(curve, head.rule).difference.value
    return -claim.sign * push >= _FAR_OFF * deviation(sample.terms.blind, sample.weights)


def _are_ends_of_one_scale(first: Claim, second: Claim) -> bool:
    conditions = *first.rule.conditions, *second.rule.conditions
    return all(isinstance(one, Interval) and one.attribute == conditions[0].attribute for one in conditions)


def _subject(claim: Claim) -> tuple[str, object]:
    """A proxy lead is about its group, whichever column carries the most."""
    return claim.check, None if claim.check == "proxy" else claim.probe.feature


def _is_covered(head: Claim, claim: Claim, overlap: Overlap, sample: Readings) -> bool:
    is_in_its_reach = head.role is Role.CAUSE and overlap.is_within
    if overlap.is_same or is_in_its_reach:
        return True
    return any(_fades(scores, claim, head, sample) for scores in claim.probe.required_scores(sample))


def _repeats(head: Claim, claim: Claim, overlap: Overlap, sample: Readings) -> bool:
    """For two claims of one check about one subject."""
    # Inverted labels also flatten the reference model, which then misjudges the rows around their group.
    reaches_further = head.check == "recording" or head.diagnosis is Diagnosis.INVERTED
    if reaches_further and head.role is Role.CAUSE and claim.role is not Role.CAUSE:
        # A vague sign in a wider group is the fault in a part of it.
        is_plainly_same = Overlap.of(claim, head, sample).is_within
    elif head.check == "proxy" and head.probe.feature == claim.probe.feature:
        is_plainly_same = overlap.is_within or overlap.is_mirror or _are_ends_of_one_scale(head, claim)
    else:
        is_plainly_same = overlap.is_mirror and type(head.probe) is type(claim.probe) and head.sign != claim.sign
    return is_plainly_same or _is_covered(head, claim, overlap, sample)


def _follows_from(head: Claim, claim: Claim) -> bool:
    """Whether a claim of this kind is to be expected in the head's group."""
    is_cause = head.role is Role.CAUSE
    if head.probe.feature == claim.probe.feature:
        is_downstream = is_cause if claim.check == "proxy" else claim.check in ("reliability", "use")
        return head.check in ("recording", "reliability") and is_downstream
    if isinstance(claim.probe, Agreement):
        return is_cause and head.probe.feature in claim.probe.partner_names
    if head.check == "outcome" and head.role is not Role.SYMPTOM:
        return claim.role is Role.SYMPTOM or (claim.check == "use" and is_cause)
    return False


def _absorbs(head: Claim, claim: Claim, sample: Readings) -> bool:
    if "direct" in (head.check, claim.check):
        return False
    overlap = Overlap.of(head, claim, sample)
    is_other_side = overlap.is_outside and head.sign != claim.sign
    if claim.check == "use" and head.probe.feature == claim.probe.feature and is_other_side:
        return True
    if _subject(head) == _subject(claim):
        return _repeats(head, claim, overlap, sample)
    if claim.check == "outcome":
        # A column's fault upsets the predictions in its group, but it cannot invert or remove the labels.
        is_gross = claim.role is Role.CAUSE and claim.diagnosis is not Diagnosis.OTHER_EFFECT
        is_upset = not is_gross or (
            claim.diagnosis is Diagnosis.OTHER_LEVEL and _misleads_prediction(head, claim, sample)
        )
        return head.role is Role.CAUSE and overlap.is_same and is_upset
    return _follows_from(head, claim) and _is_covered(head, claim, overlap, sample)


def _turn(claim: Claim) -> tuple[int, bool, float]:
    """Causes come before what may follow from them; and of one kind, the best-drawn group comes first."""
    order = ["recording", "reliability", "outcome", "symptom", "use", "proxy", "direct"]
    is_symptom = claim.role is Role.SYMPTOM
    place = "symptom" if is_symptom and claim.check == "reliability" else claim.check
    return order.index(place) if place in order else len(order), is_symptom, -round(claim.z, 6)


def _with_precise_head(story: Story, sample: Readings) -> Story:
    head = story.head
    rivals = [one for one in story.folded if _subject(one) == _subject(head) and Overlap.of(head, one, sample).is_same]
    best = max([head, *rivals], key=lambda claim: claim.diagnosis)
    return Story(best, [one for one in (head, *story.folded) if one is not best])


def _are_kin(first: Claim, second: Claim, sample: Readings) -> bool:
    """Two faults of recording in one group: of one kind, or in columns that go together."""
    if not (first.check == second.check == "recording" and first.rule == second.rule):
        return False
    if type(first.probe) is type(second.probe):
        return True
    names = first.probe.feature, second.probe.feature
    if not all(map(sample.study.schema.is_number, names)):
        return False
    outside = ~sample.members(first.rule)
    one, other = (pd.Series(sample.numbers(name)[outside]) for name in names)
    return bool(abs(one.corr(other)) >= _CORRELATED)


def _with_blocks_folded(stories: list[Story], sample: Readings) -> list[Story]:
    """Many columns that are off in one group, as when a form was skipped, are one story."""
    kept: list[Story] = []
    while stories:
        block, stories = stories[:1], stories[1:]
        for member in block:  # it grows while it is read
            block += [story for story in stories if story not in block and _are_kin(member.head, story.head, sample)]
        first, *others = block if len(block) >= _MANY_COLUMNS else block[:1]
        stories = [story for story in stories if story not in others]
        kept.append(Story(first.head, [*(story.head for story in others), *first.folded]))
    return kept


@np.errstate(divide="ignore", invalid="ignore")
def fold_stories(claims: list[Claim], sample: Readings) -> list[Story]:
    """The best of each check comes first, then each one's second, and so on."""
    stories: list[Story] = []
    for claim in sorted(claims, key=_turn):
        if story := next((story for story in stories if _absorbs(story.head, claim, sample)), None):
            story.folded.append(claim)
        else:
            stories.append(Story(claim))
    stories = sorted((_with_precise_head(story, sample) for story in stories), key=lambda story: story.head.rank)
    stories, checks = _with_blocks_folded(stories, sample), sample.study.checks

    def place(at: int) -> tuple[int, int]:
        check = stories[at].head.check
        return sum(story.head.check == check for story in stories[:at]), checks.index(check)

    return [stories[at] for at in sorted(range(len(stories)), key=place)]
