"""Fold the claims that tell of one change, and choose those that are tested. All is decided on training rows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fidjax.checks.changes.claims import Claim, Search
from fidjax.checks.changes.gauge import EVERYONE, Gauge, Stack, Stage, is_everyone
from fidjax.checks.changes.values import Recorded
from fidjax.checks.leads.readings import Mask
from fidjax.checks.leads.recording.marks import Missing
from fidjax.checks.leads.recording.piles import Default
from fidjax.checks.leads.recording.scales import Scattered, Shifted
from fidjax.notices import note
from fidjax.searches.contrasts import LEAST_Z

MOST_STORIES = 100
_LINKS = {Stage.LINK_TO_TARGET, Stage.LINK_TO_COLUMNS}
_SAME_GROUP = 0.6
"""In Jaccard's index."""
_CHANGE_LEFT = 0.4
_STANDS_OUT = 2.5
"""A group's magnitude over everyone's. A change for everyone moves some groups this much more than others."""
_NEARLY_AS_CLEAR = 0.5
_FOLDED_TESTS = 5
_FOLDED_SHARE = 0.25
"""Of a story's error rate."""


@dataclass
class Story:
    head: Claim
    folded: list[Claim] = field(default_factory=list)


def is_same_group(first: Mask, second: Mask, stack: Stack) -> bool:
    weights = stack.readings.weights
    return bool(weights @ (first & second) >= _SAME_GROUP * (weights @ (first | second)))


def _fades(claim: Claim, strata: list[Mask], stack: Stack) -> bool:
    """Whether little of its change is left once rows are compared only within each of these sets."""
    changes = [own for among in strata if (own := stack.shift(claim.gauge, claim.rule, among).change).error > 0]
    if not changes:
        return True
    precision = sum(own.error**-2 for own in changes)
    left = claim.sign * sum(own.value / own.error**2 for own in changes) / precision
    whole = abs(stack.shift(claim.gauge, claim.rule).change.value)
    return left < _CHANGE_LEFT * whole or left * np.sqrt(precision) < LEAST_Z


def _is_own(claim: Claim, stack: Stack) -> bool:
    """Whether everyone else changed far less."""
    if is_everyone(claim.rule):
        return False
    members = stack.members(claim.rule)
    inside, outside = (stack.shift(claim.gauge, EVERYONE, side).change.value for side in (members, ~members))
    return not outside / inside >= _CHANGE_LEFT


def _is_really_everyones(claim: Claim, claims: list[Claim], stack: Stack) -> bool:
    """A change in a group moves everyone's mean too. So it must hold outside the column's groups."""
    groups = [one for one in claims if one.subject == claim.subject and not is_everyone(one.rule)]
    if not groups:
        return True
    strongest = max(groups, key=lambda one: one.z)
    rules = {strongest.rule, *(one.rule for one in groups if one.gauge is claim.gauge and one.sign == claim.sign)}
    outside = ~np.logical_or.reduce([stack.members(rule) for rule in rules])
    return not _fades(claim, [outside if outside.mean() >= 0.1 else ~stack.members(strongest.rule)], stack)


def _is_about_gaps(claim: Claim) -> bool:
    return isinstance(claim.gauge, Recorded) and isinstance(claim.gauge.probe, Missing)


def _repeats_everyones(head: Claim, claim: Claim, stack: Stack) -> bool:
    """For a claim about the same column."""
    if _is_about_gaps(claim) != _is_about_gaps(head) and claim.gauge.stage is Stage.VALUES:
        return False
    if head.gauge.stage is Stage.VALUES:
        is_downstream = claim.gauge.stage is not Stage.VALUES
        if claim.magnitude <= (1 if is_downstream else _STANDS_OUT) * head.magnitude:
            return True
    return not _is_own(claim, stack)


def _may_follow(head: Claim, claim: Claim) -> bool:
    """For a claim about another column. A large change is not hidden under a small one."""
    if claim.gauge.stage is Stage.VALUES or claim.gauge.stage is head.gauge.stage is Stage.IMPORTANCE:
        return False
    # A broken link shows most in the part of its group that had the strongest one.
    reach = _STANDS_OUT if {head.gauge.stage, claim.gauge.stage} <= _LINKS else 1
    return claim.magnitude <= reach * head.magnitude or head.gauge.feature in claim.gauge.partners


def _absorbs(head: Claim, claim: Claim, stack: Stack) -> bool:
    of_head, own = stack.members(head.rule), stack.members(claim.rule)
    if head.gauge.stage is Stage.PEOPLE:
        # Another mix of people moves whatever differs between them, but not within either side.
        is_divided = own[of_head].mean() > 0 if of_head.any() else False
        is_about_both = claim.gauge.stage is Stage.PEOPLE or (is_divided and own[~of_head].any())
        return is_about_both and _fades(claim, [of_head, ~of_head], stack)
    is_same_subject = head.subject == claim.subject
    if not (is_same_subject or _may_follow(head, claim)):
        return False
    if is_everyone(head.rule):
        return _repeats_everyones(head, claim, stack) if is_same_subject else not _is_own(claim, stack)
    # Importances are measured from everyone's mean, so those of the others move the other way.
    if is_same_subject and head.gauge.stage is Stage.IMPORTANCE and claim.magnitude <= head.magnitude / 2:
        return True
    return is_same_group(of_head, own, stack) or _fades(claim, [~of_head], stack)


def _turn(claim: Claim, claims: list[Claim], stack: Stack) -> tuple[Stage, bool, float, float]:
    """Causes come before what may follow from them, and the best-drawn group of a stage comes first.

    Either of two columns that go together can take the other's blame. So a column's links to the target and to the
    other columns count together.
    """
    stage, z = claim.gauge.stage, claim.z
    if stage in _LINKS:
        other_link = [one for one in claims if one.subject == claim.subject and {one.gauge.stage, stage} == _LINKS]
        alike = [
            one.z for one in other_link if is_same_group(stack.members(one.rule), stack.members(claim.rule), stack)
        ]
        z = np.hypot(z, max(alike, default=0))
    return min(_LINKS) if stage in _LINKS else stage, not is_everyone(claim.rule), -round(z, 6), -claim.z


@np.errstate(divide="ignore", invalid="ignore")
def fold_stories(claims: list[Claim], stack: Stack) -> list[Story]:
    stories: list[Story] = []
    for claim in sorted(claims, key=lambda claim: _turn(claim, claims, stack)):
        if story := next((story for story in stories if _absorbs(story.head, claim, stack)), None):
            story.folded.append(claim)
        else:
            stories.append(Story(claim))
    return stories


def _plainness(gauge: Gauge) -> int:
    """Where no fault is plain, a column's level says most, then its spread, and then a single value."""
    return {Shifted: 3, Scattered: 2, Default: 1}.get(type(gauge.probe), 0) if isinstance(gauge, Recorded) else 1


def _most_exact(head: Claim, gauges: list[Gauge], search: Search) -> Claim:
    """Many gauges of a column see one fault. This is the one that names it, in the head's group and in its place."""
    rivals = []
    for gauge in (one for one in gauges if one.stage is Stage.VALUES and one.feature == head.gauge.feature):
        claim = search.claim(gauge, head.rule)
        # Gaps in one group also raise everyone's share of gaps, which would pass for the name of any other change.
        is_other_story = claim and is_everyone(head.rule) and _is_about_gaps(claim) != _is_about_gaps(head)
        if claim and not is_other_story and claim.z >= _NEARLY_AS_CLEAR * head.z:
            named, diagnosis = gauge.diagnosed(search.stack, claim.rule, claim.sign)
            rivals.append(((diagnosis, _plainness(gauge), claim.z), replace(claim, gauge=named)))
    best = max(rivals, key=lambda rival: rival[0])[1]
    return replace(best, z=head.z + 1e-3, magnitude=head.magnitude, beside=head.beside)


def _is_same_question(first: Gauge, second: Gauge) -> bool:
    """A diagnosis changes a gauge's words, but not what it measures."""
    if isinstance(first, Recorded) and isinstance(second, Recorded):
        return first.probe is second.probe
    return first is second


def worth_telling(story: Story) -> list[Claim]:
    """Of the folded claims, one for each topic, with what the model does first.

    A column with other values has other links too, which says nothing new.
    """
    head, by_topic = story.head.gauge, dict[object, Claim]()

    def topic(claim: Claim) -> tuple[object, ...]:
        gauge = claim.gauge
        about = None if gauge.partners else type(gauge) if gauge.feature is None else gauge.feature
        return gauge.stage, about, gauge.stage is Stage.IMPORTANCE and is_everyone(claim.rule)

    for claim in sorted(story.folded, key=lambda claim: claim.gauge.stage is not Stage.OUTPUT):
        is_implied = head.stage is Stage.VALUES and head.feature in (claim.gauge.feature, *claim.gauge.partners)
        if topic(claim) != topic(story.head) and not (is_implied and head.feature is not None):
            by_topic.setdefault(topic(claim), claim)
    return list(by_topic.values())


class Shortlist(NamedTuple):
    claims: list[Claim]
    error_shares: list[float]


@np.errstate(divide="ignore", invalid="ignore")
def shortlist(gauges: list[Gauge], search: Search) -> Shortlist:
    """Each story's head, and a few of its other claims, in case the head is not confirmed."""
    found, stack = search.claims(gauges), search.stack
    found = [one for one in found if not is_everyone(one.rule) or _is_really_everyones(one, found, stack)]
    stories = sorted(fold_stories(found, stack), key=lambda story: -story.head.z)
    if len(stories) > MOST_STORIES:
        note(f"There were {len(stories):,} possible changes. The {MOST_STORIES} clearest were tested.")
    listed = Shortlist([], [])
    for rank, story in enumerate(stories[:MOST_STORIES], 1):
        head = _most_exact(story.head, gauges, search) if story.head.gauge.stage is Stage.VALUES else story.head
        as_found = [] if _is_same_question(head.gauge, story.head.gauge) else [story.head]
        others = [*as_found, *worth_telling(story)][:_FOLDED_TESTS]
        listed.claims.extend(replace(one, gauge=one.gauge.settled(stack, one.rule)) for one in (head, *others))
        listed.error_shares.extend([1 / rank, *(_FOLDED_SHARE / len(others) / rank for _ in others)])
    return listed
