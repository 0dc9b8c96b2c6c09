"""The stage that gives leads: search the training sample, test on the held-out rows, and merge.

One pass over the held-out rows serves the tests, the pictures, and the question whether the data backs the findings.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.checks.investigation.claims import Claim, Problem, find_claims, people_repeat
from fidjax.checks.investigation.ordinary import without_ordinary
from fidjax.checks.investigation.sample import Sample, View, space_of
from fidjax.checks.investigation.scoring import Test, evidence_of
from fidjax.checks.investigation.stability import FOLDS, splits, stabilities
from fidjax.checks.investigation.stories import SAME_GROUP, Story, merge_related, overlap
from fidjax.checks.investigation.verdicts import Tested, p_value, shortlist, significant
from fidjax.checks.leads import allowed_checks, check_of, needs_of, proposed
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.question import Evidence, Stage, Wording
from fidjax.checks.leads.statistics import OWN_CHECK
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.table import Encoder, Part
from fidjax.inference.estimates import MIN_ROWS
from fidjax.notices import note, step
from fidjax.numerals import rough_percent
from fidjax.pipeline.explain import plain_unit_of
from fidjax.pipeline.flaws import Flaws
from fidjax.pipeline.leads.backing import Mark, backing_tests, marks_of
from fidjax.pipeline.leads.context import (
    additive_features,
    date_rows,
    first_context,
    learnt,
    outcome_for_leads,
    with_bins,
)
from fidjax.pipeline.leads.sizes import EXPECTED_ROWS, least_size
from fidjax.pipeline.leads.suitability import Suitability
from fidjax.pipeline.leads.told import Told
from fidjax.pipeline.memorised import Examined, overfits
from fidjax.pipeline.sampling import lead_share
from fidjax.searches.options import Options
from fidjax.searches.outcome import Searched
from fidjax.tables.rows import Gathered, Rows, uniforms

T = TypeVar("T")
_ALSO = 3
_SHARE_OF_DATES = 0.1
"""Of the error rate."""


@dataclass(frozen=True, eq=False)
class InvestigatedRows:
    """The rows of one investigation. The dates have one of their own."""

    sample: Sample
    """Of training rows."""
    pooled: Sample
    """With held-out rows too, in folds."""
    on_held_out: Callable[[Callable[[Part], list[Evidence]]], list[Evidence]]

    def evidence(self, tests: Sequence[Test]) -> list[Evidence]:
        context = self.sample.rows.context
        return self.on_held_out(lambda part: evidence_of(tests, part, RowCache(context, part.rows))) if tests else []


class Lead(NamedTuple):
    study: InvestigatedRows
    claim: Claim
    evidence: Evidence
    check: str
    summary: str
    advice: str
    p_adjusted: float
    also: str | None
    """What the claims that were merged into it say."""
    stability: float

    @property
    def rank(self) -> tuple[bool, float]:
        """The least comes first."""
        return self.claim.rank[0], round(self.claim.rank[1] * max(self.stability, 0.05), 9)


@dataclass(frozen=True)
class Leads:
    leads: list[Lead] = field(default_factory=list)
    marks: dict[int, Mark] = field(default_factory=dict)
    """By the finding's id."""
    confirmed: list[Claim] = field(default_factory=list)
    """Before merging."""
    untested: int | None = 0
    """The claims that had too few held-out rows; None if all would have had."""


def _with_honest_errors(examined: Examined, rows: RowCache) -> RowCache:
    """An overfitted model serves nobody badly in its training rows. So the reference model's errors stand in."""
    context = rows.context
    if not (context.has_predictions and context.target and "outcome" in context.checks):
        return rows
    if (context.target.is_class and not context.is_users_model) or not overfits(examined):
        return rows
    if not examined.prepared.is_fitted_here:
        note(
            "The model has memorised its training rows, so the groups that it serves badly were sought by the "
            "reference model's errors."
        )
    expected = context.target.plain.reference.link.mean(rows.terms.margin)
    return replace(rows, rows=replace(rows.rows, predicted=np.column_stack([expected, expected > 0.5])))


@runtime.one_blas_thread()
def lead_sample(examined: Examined, suitability: Suitability, flaws: Flaws) -> RowCache | None:
    """None if no check runs. A leak is left out: it has been told, and beside it nothing else would predict."""
    (prepared, explained, tallied), request = examined, examined.prepared.request
    outcome = None if request.checks == () else outcome_for_leads(prepared, explained)
    is_additive = bool(additive_features(prepared, explained))
    checks = allowed_checks(request.checks, prepared.features is not None, outcome is not None, is_additive)
    checks += (OWN_CHECK,) if request.statistics else ()
    if prepared.features is None or not checks or not prepared.kinds:
        return None
    rows = request.split.drawn(
        tallied.sample, lead_share(len(prepared.parts.roles.feature_names), prepared.parts.count)
    )
    if len(rows) < tallied.counts.training:
        note(f"Leads were sought on a sample of {len(rows):,} training rows, and measured on all held-out rows.")
    context = first_context(prepared, explained, suitability, checks)
    context = replace(
        context,
        columns=[name for name in context.columns if name not in flaws.leaking and request.checks != ()],
        plain_unit=plain_unit_of(prepared, explained, tallied.training.survey.sample),
    )
    wanted = outcome if any(needs_of(name).needs_target for name in checks) else None
    return _with_honest_errors(examined, learnt(context, rows, wanted, request.split.seed))


def _samples(training: RowCache, held_out: Rows, least: float, seed: int) -> tuple[Sample, Sample]:
    """Training and held-out samples that share their cells, so that one compiled search serves both."""
    features = held_out.features[training.rows.features.columns]
    rows = Gathered((training.rows, replace(held_out, features=features))).joined()
    space, cell = space_of(Profiles.of(rows.sensitive, training.context.kinds), rows.weights)
    folds = (FOLDS * uniforms(rows.keys, seed, 8)).astype(int)
    return Sample(training, space, cell[: len(training)], least), Sample(
        RowCache(training.context, rows), space, cell, least, folds, FOLDS
    )


def _study_of_dates(examined: Examined, main: RowCache, flaws: Flaws, seed: int) -> InvestigatedRows | None:
    dates = date_rows(examined.prepared) if "recording" in main.context.checks else None
    names = [name for name in dates.names if name not in flaws.leaking] if dates else []
    if dates is None or not names or (held := dates.rows.held).sum() < 2 * EXPECTED_ROWS or (~held).sum() < MIN_ROWS:
        return None
    context, held_out = replace(main.context, checks=("recording",), columns=[], target=None), dates.rows.where(held)
    training = with_bins(RowCache(context, dates.rows.where(~held)), names)
    samples = _samples(training, held_out, least_size(len(np.unique(held_out.keys))), seed)
    return InvestigatedRows(*samples, lambda of_part: of_part(Encoder(context.kinds, [], {})(held_out)))


def _sentence(tested: Tested, wording: Wording) -> str:
    rule, size = tested.claim.rule, rough_percent(tested.evidence.main.size)
    told = f"{f'Where {rule} ({size} of rows)' if rule.conditions else 'For everyone'}, {wording.statement}."
    return f"{told} {wording.readings}" if tested.claim.is_open and wording.readings else told


def _also(story: Story, tested: dict[Claim, Tested], sample: Sample) -> str | None:
    """What else shows in the same group, once for each column or measure."""

    def topic(claim: Claim) -> tuple[Stage, object]:
        return (
            claim.question.stage,
            claim.question.measure if claim.question.feature is None else claim.question.feature,
        )

    told: dict[tuple[Stage, object], str] = {}
    for claim in story.merged:
        if topic(claim) != topic(story.head) and overlap(story.head, claim, sample) >= SAME_GROUP:
            statement = claim.question.describe(tested[claim].evidence, sample.rows.context).statement
            told.setdefault(
                topic(claim),
                f"There, {statement}." if claim.rule == story.head.rule else f"Where {claim.rule}, {statement}.",
            )
    sentences, more = list(told.values())[:_ALSO], [str(subject) for _, subject in list(told)[_ALSO:]]
    if more:
        sentences.append(f"It shows in {', '.join(more)} too.")
    if story.others:
        sentences.append(f"It also differs where {'; and where '.join(str(claim.rule) for claim in story.others)}.")
    return " ".join(sentences) or None


def _investigate(
    study: InvestigatedRows, told: Told, others: list[Test], alpha: float, seed: int
) -> tuple[Leads, list[Evidence]]:
    """`others` are measured in the same pass."""
    sample, context = study.sample, study.sample.rows.context
    floor = context.least_magnitude
    with step("Seeking leads"):
        problems = [Problem(question) for question in proposed(sample.rows) if not told.is_repeated(question)]
        claims = shortlist(without_ordinary(find_claims(sample, problems, floor=floor), sample))
    if people_repeat(sample, problems):
        note(
            "Rows with the same attributes are more alike than chance allows, as when people have several rows. The "
            "leads' tests allow for that, but the findings' do not. If there is a column for the person, give it as "
            "groups (--groups)."
        )
    with step("Confirming leads"):
        evidence = study.evidence([*(Test(claim.question, claim.rule) for claim in claims), *others])
    p = [p_value(one, seen, context, floor) for one, seen in zip(claims, evidence, strict=False)]
    passed = significant(claims, evidence[: len(claims)], p, alpha)
    tested = {
        one.claim: one for one in passed if np.isfinite(one.claim.question.figures(one.evidence).effect.half_width)
    }
    stories = [story for story in merge_related(list(tested), sample, told.copies) if not told.covers(story.head)]
    with step("Splitting again"):
        views = [(View(training), View(held)) for training, held in splits(study.pooled.rows.rows.held.mean(), seed)]
        heads = [tested[story.head] for story in stories]
        shares = stabilities(heads, study.pooled, lambda _: views, floor=floor)

    def lead(story: Story, head: Tested, stability: float) -> Lead:
        wording, check = (
            head.claim.question.describe(head.evidence, context),
            check_of(head.claim.question, context.checks),
        )
        words = _sentence(head, wording), wording.advice
        return Lead(
            study, head.claim, head.evidence, check, *words, head.p_adjusted, _also(story, tested, sample), stability
        )

    untested = int(np.isnan(p).sum()) + len(passed) - len(tested)
    return Leads(list(map(lead, stories, heads, shares)), {}, list(tested), untested), evidence[len(claims) :]


@runtime.one_blas_thread()
@np.errstate(divide="ignore", invalid="ignore")
def find_leads(
    rows: RowCache | None, examined: Examined, findings: pd.DataFrame, searched: Searched, told: Told, options: Options
) -> Leads:
    tallied = examined.tallied
    if rows is None:
        return Leads()
    if tallied.independent.count < 2 * EXPECTED_ROWS:
        note(f"No lead can be tested on {tallied.independent}. Hold out more.")
        return Leads(untested=None)
    samples = _samples(rows, tallied.held_out_sample, least_size(tallied.independent.count), options.seed)
    backings = backing_tests(rows, findings, searched)
    dates = None if told.is_later_class else _study_of_dates(examined, rows, told.flaws, options.seed)
    alpha = options.alpha * (1 - _SHARE_OF_DATES if dates else 1)
    main, backed = _investigate(
        InvestigatedRows(*samples, tallied.held_out.total), told, list(backings.values()), alpha, options.seed
    )
    of_dates = _investigate(dates, told, [], options.alpha - alpha, options.seed)[0] if dates else Leads()
    shares = (main, alpha / options.alpha), (of_dates, _SHARE_OF_DATES)
    leads = [lead._replace(p_adjusted=lead.p_adjusted / share) for found, share in shares for lead in found.leads]
    return Leads(
        leads=sorted(leads, key=lambda lead: lead.rank),
        marks=marks_of(backings, backed, options.alpha),
        confirmed=[*main.confirmed, *of_dates.confirmed],
        untested=(main.untested or 0) + (of_dates.untested or 0),
    )
