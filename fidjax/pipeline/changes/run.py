"""A comparison from end to end. Each side is read twice: for a sample, and for the tests.

The training rows give the list of possible changes. Everyone is always among the groups. A share's magnitude is the
larger of Cohen's d and a third of its log-odds ratio, with 0.2 points added to both shares. Confirmed changes with one
cause are merged under the one that is furthest upstream. The order is: who is in the table, a column's values, its
links to the target and the other columns, its importance, and last the model's output. On the test rows, a group has
the larger of two p-values: that it changed, and that it changed more than everyone else. A weighted Holm's method
adjusts them together, as for leads.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.checks.changes.judging import change_figures, describe_change, judge_change
from fidjax.checks.changes.questions import LATER, Population
from fidjax.checks.investigation.claims import Claim, Problem, find_claims, people_repeat
from fidjax.checks.investigation.sample import Sample, View, space_of
from fidjax.checks.investigation.scoring import Test, evidence_of
from fidjax.checks.investigation.stability import FOLDS, splits, stabilities
from fidjax.checks.investigation.stories import SAME_GROUP, Story, merge_related, overlap
from fidjax.checks.investigation.verdicts import ELSEWHERE, Tested, p_value, shortlist, significant
from fidjax.checks.leads.context import LeadContext, RowCache
from fidjax.checks.leads.question import Evidence, Figures, Question
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Rule
from fidjax.encoding.table import Encoder
from fidjax.errors import InputError
from fidjax.inference.contrasts import Contrast, Paired
from fidjax.inference.magnitudes import LARGEST_MAGNITUDE
from fidjax.notices import note, step
from fidjax.numerals import rough_percent
from fidjax.pipeline.changes.align import Common, Fact, Version, align
from fidjax.pipeline.changes.columns import MOVING, MOVING_DATE
from fidjax.pipeline.changes.new_flaws import flaw_facts, is_stale, new_flaws
from fidjax.pipeline.changes.pairs import TESTED_SHARE, TablePair, two_models, two_tables
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.pipeline.leads.context import with_basis, with_bins, with_curves, with_target
from fidjax.pipeline.leads.details import LeadDetails, dependence_of, distribution_of
from fidjax.pipeline.leads.sizes import EXPECTED_ROWS, least_size
from fidjax.pipeline.sampling import lead_share
from fidjax.tables.parts import Parts, added
from fidjax.tables.rows import Gathered, Rows, uniforms
from fidjax.tables.schema import Kind
from fidjax.types import Name

_ALSO = 3
_DETECTABLE_Z = 3.0


class Change(NamedTuple):
    check: str
    kind: str
    feature: Name | None
    rule: Rule
    measure: str
    figures: Figures
    """The group's later figure, its earlier one, and the change."""
    elsewhere: tuple[float, float]
    size: float
    """The group's share of the later rows' weight."""
    rows: int
    magnitude: float
    p_adjusted: float
    summary: str
    advice: str
    also: str | None
    stability: float
    details: LeadDetails


@dataclass(frozen=True)
class Compared:
    common: Common
    compared: list[str]
    """Of "tables" and "models"."""
    checks: list[str]
    facts: list[Fact]
    changes: list[Change]
    tested: int
    untested: int
    small: int
    """Confirmed, but negligible."""
    least_size: float | None
    detectable: float | None
    """The magnitude of a change for everyone that the test rows would show as often as not."""
    is_stale: bool


class _Seen(NamedTuple):
    """One claim, on the test rows."""

    change: Evidence
    elsewhere: Evidence
    later: Contrast
    """The group's later rows against everyone else's."""


def _across(later: Evidence, earlier: Evidence, side: int, is_paired: bool) -> Evidence:
    """One side of a group, later against earlier."""
    kind = Paired if is_paired else Contrast
    sides = {name: kind(by_side[side], earlier.sides[name][side]) for name, by_side in later.sides.items()}
    histogram = jax.tree.map(lambda *both: np.stack(both)[:, side], later.histogram, earlier.histogram)
    return Evidence(kind(later.main[side], earlier.main[side]), histogram, sides)


def _seen(claim: Claim, later: Evidence, earlier: Evidence, is_paired: bool) -> _Seen:
    inside, outside = (_across(later, earlier, side, is_paired) for side in (0, 1))
    if isinstance(claim.question, Population):
        whole = Evidence(added(later.main, earlier.main), added(inside.histogram, outside.histogram), {})
        return _Seen(whole, whole._replace(main=Contrast(*whole.main[::-1])), later.main)
    return _Seen(inside._replace(sides=inside.sides | {ELSEWHERE: outside.main}), outside, later.main)


@dataclass(frozen=True)
class _Study:
    pair: TablePair
    sample: Sample
    """Of the training rows. Its pieces are the earlier and the later ones."""
    pooled: Sample
    """With test rows too. Each of its pieces is a fold of one side."""
    detectable: float

    @property
    def context(self) -> LeadContext:
        return self.sample.rows.context

    def seen(self, claims: list[Claim]) -> list[_Seen]:
        tests, context = [Test(claim.question, claim.rule) for claim in claims], self.context

        def of_part(rows: Rows) -> list[Evidence]:
            return evidence_of(tests, Encoder(context.kinds, [], {})(rows), RowCache(context, rows))

        def total(parts: Parts) -> list[Evidence]:
            return parts.viewed(Rows.held_out).total(of_part, "Confirming changes") if tests else []

        return [
            _seen(*one, self.pair.is_paired)
            for one in zip(claims, total(self.pair.after), total(self.pair.before), strict=True)
        ]


def _view(question: Question, earlier: tuple[int, ...], later: tuple[int, ...]) -> View:
    return View((*earlier, *later)) if isinstance(question, Population) else View(later, earlier)


def _drawn(parts: Parts, width: int, seed: int) -> tuple[Rows, float]:
    share = min(lead_share(width, parts.count), 1)
    if share < 1:
        note("Changes were sought on a sample of the training rows, and measured on all test rows.")
    return parts.gather(lambda rows: rows.where(uniforms(rows.positions, seed, 1) < share), "Drawing a sample"), share


def _learnt(training: Rows, pair: TablePair, common: Common, seed: int) -> RowCache:
    """From both sides together, so that each is measured by one yardstick. The curves are the earlier model's."""
    schema = common.schema
    columns = [name for name in common.columns if schema.kinds[name] is not Kind.DATE]
    checks = ("recording", "reliability") if common.outcome else ("recording",)
    context = LeadContext(checks, common.kinds, schema, columns, explained=pair.additive, unit=pair.unit, compares=True)
    rows = with_bins(RowCache(context, training), [*schema.kinds, *common.kinds])
    rows = with_basis(rows.under(replace(rows.context, columns=[] if pair.is_paired else columns)), seed)
    rows = with_target(rows, common.outcome) if common.outcome else rows
    return with_curves(rows.under(replace(rows.context, columns=columns)), ~training.features[LATER].to_numpy(bool))


def _study(pair: TablePair, seed: int) -> _Study:
    common = pair.common
    sides = [_drawn(parts, len(common.readings) + len(pair.additive) + 1, seed) for parts in (pair.before, pair.after)]
    independent = [len(np.unique(rows.keys[rows.held])) / (1 if rows.is_grouped else share) for rows, share in sides]
    if min(independent) < 2 * EXPECTED_ROWS:
        raise InputError(
            f"Too few rows to compare: each side needs about {2 * EXPECTED_ROWS / TESTED_SHARE:.0f} independent ones."
        )
    effective = [
        rows.weights[rows.held].sum() ** 2 / (rows.weights[rows.held] ** 2).sum() / share for rows, share in sides
    ]
    rows = Gathered(tuple(rows for rows, _ in sides)).joined()
    space, cell = space_of(Profiles.of(rows.sensitive, common.kinds), rows.weights)
    side, least = 1 * rows.features[LATER].to_numpy(bool), least_size(round(min(independent)))
    training, folds = (
        _learnt(rows.where(~rows.held), pair, common, seed),
        (FOLDS * uniforms(rows.keys, seed, 8)).astype(int),
    )
    return _Study(
        pair=pair,
        sample=Sample(training, space, cell[~rows.held], least / 2, side[~rows.held], 2),
        pooled=Sample(RowCache(training.context, rows), space, cell, least / 2, FOLDS * side + folds, 2 * FOLDS),
        detectable=_DETECTABLE_Z * float(np.sqrt(sum(1 / count for count in effective))),
    )


def _claims(study: _Study, negligible: float) -> tuple[list[Claim], list[Question]]:
    with step("Seeking changes"):
        questions = study.pair.questions(study.sample.rows)
        problems = [Problem(question, _view(question, (0,), (1,))) for question in questions]
        if not study.pair.is_paired and people_repeat(study.sample, problems):
            note(
                "People seem to have several rows, and the tests allow for that. If a column says whose, give it as "
                "groups (--groups)."
            )
        return shortlist(find_claims(study.sample, problems, judge_change, negligible / 2)), questions


def _check_of(question: Question, common: Common) -> tuple[str, str, Name | None]:
    """With its kind and its feature. The target is compared as a column, and told as the outcome."""
    is_target = question.feature is not None and question.feature == common.target and question.check == "recording"
    return ("outcome", "label", None) if is_target else (question.check, question.fault, question.feature)


def _sentence(claim: Claim, statement: str, size: float) -> str:
    if not claim.rule.conditions:
        return f"For everyone, {statement}."
    share = "" if isinstance(claim.question, Population) else f" ({rough_percent(size)} of rows)"
    return f"Where {claim.rule}{share}, {statement}."


def _magnitude(story: Story, seen: dict[Claim, _Seen], study: _Study) -> float:
    """The change's magnitude, by the question that sees it best."""
    head = story.head
    same = (
        one
        for one in story.merged
        if one.question.feature == head.question.feature and overlap(head, one, study.sample) >= SAME_GROUP
    )
    return max(one.question.magnitude(seen[one].change.main, study.context) for one in (head, *same))


def _change(
    story: Story, tested: Tested, seen: dict[Claim, _Seen], stability: float, study: _Study, common: Common
) -> Change:
    def told(claim: Claim) -> tuple[str, str]:
        return describe_change(claim.question, seen[claim].change, study.context, study.pair.is_paired)

    head, question, (change, elsewhere, later) = story.head, story.head.question, seen[story.head]
    others = {(one.question.check, one.question.feature): one for one in reversed(story.merged)}
    others.pop((question.check, question.feature), None)
    # Those of the head's own group come first, or "Also" would seem to be about the group of the sentence before it.
    also = [
        f"Also, {told(one)[0]}." if one.rule == head.rule else _sentence(one, told(one)[0], seen[one].later.size)
        for one in sorted(
            sorted(others.values(), key=lambda one: -one.z)[:_ALSO], key=lambda one: one.rule != head.rule
        )
    ]
    check, kind, feature = _check_of(question, common)
    picture, none = question.picture(change, study.context), pd.DataFrame()
    tables = distribution_of(change.histogram, picture), dependence_of(change.histogram, picture), none, none, none
    return Change(
        check=check,
        kind="drift" if head.is_open and check == "recording" else kind,
        feature=feature,
        rule=head.rule,
        measure=question.measure,
        figures=change_figures(question, change),
        elsewhere=change_figures(question, elsewhere)[:2] if head.rule.conditions else (np.nan, np.nan),
        size=later.size,
        rows=int(later.inside.rows),
        magnitude=_magnitude(story, seen, study),
        p_adjusted=tested.p_adjusted,
        summary=_sentence(head, told(head)[0], later.size),
        advice=told(head)[1],
        also=" ".join(also) or None,
        stability=stability,
        details=LeadDetails(*tables, picture.across, picture.drawn),
    )


class _Found(NamedTuple):
    changes: list[Change]
    checks: list[str]
    p: list[float]
    small: int


def _investigate(study: _Study, common: Common, alpha: float, negligible: float, seed: int) -> _Found:
    claims, questions = _claims(study, negligible)
    seen = dict(zip(claims, study.seen(claims), strict=True))
    p = [p_value(claim, sighting.change, study.context, negligible / 2) for claim, sighting in seen.items()]
    tested = {one.claim: one for one in significant(claims, [sighting.change for sighting in seen.values()], p, alpha)}
    stories = merge_related(list(tested), study.sample)
    large = [story for story in stories if _magnitude(story, seen, study) >= negligible]

    def views(question: Question) -> list[tuple[View, View]]:
        sides = (
            (_view(question, folds, tuple(FOLDS + one for one in folds)) for folds in split)
            for split in splits(TESTED_SHARE, seed)
        )
        return [(training, held_out) for training, held_out in sides]

    heads = [tested[story.head] for story in large]
    shares = stabilities(heads, study.pooled, views, judge_change, negligible / 2)
    changes = [
        _change(story, head, seen, share, study, common)
        for story, head, share in zip(large, heads, shares, strict=True)
    ]
    return _Found(changes, [_check_of(question, common)[0] for question in questions], p, len(stories) - len(large))


def _with_flaw(change: Change, flaws: list[FoundFlaw]) -> Change:
    """A new flaw in its column may say more exactly what has happened."""
    flaw = next((one for one in flaws if change.feature == one.columns[0]), None)
    if flaw is None or (flaw.kind != "leak" and change.kind != "drift"):
        return change
    change = change._replace(also=" ".join(filter(None, (flaw.summary, change.also))))
    return (
        change._replace(kind="leak", magnitude=LARGEST_MAGNITUDE, advice=flaw.advice) if flaw.kind == "leak" else change
    )


@runtime.one_blas_thread()
@np.errstate(divide="ignore", invalid="ignore")
def run_comparison(before: Version, after: Version, alpha: float, negligible: float, seed: int) -> Compared:
    common, is_as_long = align(before, after), before.prepared.parts.count == after.prepared.parts.count
    has_same_rows = is_as_long and before.fingerprints.agree_with(after.fingerprints)
    pairs = {
        "tables": None if has_same_rows else two_tables(before, after, common, seed),
        "models": two_models(before, after, common, has_same_rows, seed),
    }
    studies = [_study(pair, seed) for pair in pairs.values() if pair]
    found = [_investigate(study, common, alpha / len(studies), negligible, seed) for study in studies]
    flaws, p = new_flaws(before, after), np.array([one for result in found for one in result.p])
    changes = [one._replace(p_adjusted=one.p_adjusted * len(studies)) for result in found for one in result.changes]
    named = {(one.feature, one.kind) for one in changes}
    changes = [_with_flaw(one, [flaw for flaw in flaws if (one.feature, flaw.kind) not in named]) for one in changes]
    told = {
        *(one.feature for one in common.facts),
        *(one.feature for one in changes),
        *(common.target for one in changes if one.check == "outcome"),
    }
    told |= set(common.kinds) if any(one.check == "population" for one in changes) else set()
    untold = [flaw for flaw in flaws if flaw.kind == "repeats" or not told & set(flaw.columns)]
    compared = [name for name, reading in common.readings.items() if reading.kind not in (MOVING, MOVING_DATE)]
    facts = [
        *common.facts,
        *(one for one in flaw_facts(untold, before, after, compared) if one.magnitude >= negligible),
    ]
    return Compared(
        common=common,
        compared=[name for name, pair in pairs.items() if pair],
        checks=list(dict.fromkeys(check for result in found for check in result.checks)),
        facts=facts,
        changes=changes,
        tested=int(np.isfinite(p).sum()),
        untested=int(np.isnan(p).sum()),
        small=sum(result.small for result in found),
        least_size=max((2 * study.sample.least for study in studies), default=None),
        detectable=max((study.detectable for study in studies if not study.pair.is_paired), default=None),
        is_stale=has_same_rows or is_stale(before, after),
    )
