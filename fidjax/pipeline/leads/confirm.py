"""Test the claims on the held-out rows, and fold those that hold into leads. It is one pass, which also asks whether
the data backs the findings that are about the model's use of a column."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.checks.leads.backing import Backing, Departure, OwnCurve, OwnImportance, backing_scores
from fidjax.checks.leads.claims import Claim, claims_stability, error_shares, find_claims
from fidjax.checks.leads.definitions import definition_of
from fidjax.checks.leads.probe import Evidence, LeadWording
from fidjax.checks.leads.readings import Readings
from fidjax.checks.leads.stories import Overlap, Story, fold_stories
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.multiplicity import holm
from fidjax.inference.verdicts import findings_of
from fidjax.notices import note, step
from fidjax.numerals import rough_percent
from fidjax.pipeline.confirm import Confirmed
from fidjax.pipeline.tally import SummedTable
from fidjax.searches.options import Options
from fidjax.searches.outcome import Searched
from fidjax.tables.rows import Rows
from fidjax.types import Name

SMALLEST_GROUP = 0.005
EXPECTED_ROWS = 1.5 * MIN_ROWS
"""Held-out rows, or groups of them, that the smallest subgroup should have."""
_ALSO = 3


class Lead(NamedTuple):
    claim: Claim
    evidence: Evidence
    telling: LeadWording
    p_adjusted: float
    summary: str
    also: str | None = None
    """The summaries of other leads that were folded into it."""
    stability: float = np.nan


class Mark(NamedTuple):
    """Whether the data backs a finding. The fields are columns of `Audit.findings`."""

    backed: bool | None
    backing: float
    backing_low: float
    backing_high: float


@dataclass(frozen=True)
class Leads:
    leads: list[Lead] = field(default_factory=list)
    marks: dict[int, Mark] = field(default_factory=dict)
    """By the finding's id."""
    confirmed: list[Claim] = field(default_factory=list)
    """Before folding."""
    untested: int | None = 0
    """The claims that had too few held-out rows; None if all would have had."""


class Told(NamedTuple):
    """What no lead may tell again."""

    leaking: list[Name]
    has_table_leads: bool
    """Whether those that hold for every class have been told, with another class."""

    def covers(self, claim: Claim) -> bool:
        is_repeated = self.has_table_leads and not definition_of(claim.probe).is_of_a_class
        return is_repeated or claim.probe.feature in self.leaking


def least_size(tallied: SummedTable) -> float:
    return max(SMALLEST_GROUP, EXPECTED_ROWS / tallied.independent.count)


def _departures(sample: Readings, findings: pd.DataFrame, searched: Searched) -> dict[int, Departure]:
    study, departures = sample.study, dict[int, Departure]()
    owners = {name: attribute for attribute, names in study.attributes.items() for name in names}
    for id, feature, kind in zip(findings.index, findings["feature"], findings["kind"], strict=True):
        subgroup = searched.subgroups[id]
        if feature in owners:
            if "direct" in study.checks:
                departures[id] = OwnImportance.of(sample, owners[feature])
        elif "use" in study.checks and kind in ("use", "both") and (own := OwnCurve.of(sample, feature, subgroup)):
            departures[id] = own
    return departures


def _marks(backings: dict[int, Backing], alpha: float) -> dict[int, Mark]:
    """Adjusted over the findings. Those of one attribute ask the same question, and count as one test."""
    distinct = np.unique([backing.p for backing in backings.values() if not np.isnan(backing.p)])
    is_backed = dict(zip(distinct.tolist(), (holm(distinct) <= alpha).tolist(), strict=True))
    return {
        id: Mark(is_backed.get(p), share.value, share.value - share.half_width, share.value + share.half_width)
        for id, (p, share) in backings.items()
    }


def _lead(claim: Claim, evidence: Evidence, p_adjusted: float, sample: Readings) -> Lead:
    telling = claim.probe.tell(evidence, sample.study)
    summary = f"Where {claim.rule} ({rough_percent(evidence.main.size)} of rows), {telling.statement}."
    return Lead(claim, evidence, telling, p_adjusted, summary)


def _also(story: Story, leads: dict[Claim, Lead], sample: Readings) -> str | None:
    """What else shows in the same group, once for each column or measure."""

    def topic(claim: Claim) -> tuple[str, Name]:
        return claim.check, leads[claim].telling.measure if claim.probe.feature is None else claim.probe.feature

    told: dict[tuple[str, Name], str] = {}
    for claim in story.folded:
        if topic(claim) != topic(story.head) and Overlap.of(story.head, claim, sample).is_same:
            statement = leads[claim].telling.statement
            told.setdefault(
                topic(claim), f"There, {statement}." if claim.rule == story.head.rule else leads[claim].summary
            )
    more = [str(subject) for _, subject in list(told)[_ALSO:]]
    return " ".join([*list(told.values())[:_ALSO], *[f"It shows in {', '.join(more)} too."] * bool(more)]) or None


@runtime.one_blas_thread()
def confirm_leads(
    sample: Readings | None,
    tallied: SummedTable,
    searched: Searched,
    confirmed: Confirmed,
    told: Told,
    options: Options,
) -> Leads:
    if sample is None:
        return Leads()
    if tallied.independent.count < 2 * EXPECTED_ROWS:
        note(f"No lead can be tested on {tallied.independent}. Hold out more.")
        return Leads(untested=None)
    with step("Seeking leads"):
        claims = [one for one in find_claims(sample.afresh(), least_size(tallied)) if not told.covers(one)]
    study, departures = sample.study, _departures(sample, findings_of(confirmed.candidates), searched)

    def of_part(rows: Rows) -> tuple[list[Evidence], list[dict[str, Contrast]]]:
        readings, everyone = Readings(study, rows), Rule(())
        backings = [backing_scores(departure, readings) for departure in departures.values()]
        return [claim.evidence(readings) for claim in claims], [
            {name: readings.contrast(scores, everyone) for name, scores in own.items()} for own in backings
        ]

    evidence, backings = tallied.held_out_rows.total(of_part, "Confirming leads") if claims or departures else ([], [])
    p = np.array([claim.probe.p_value(own, claim.sign) for claim, own in zip(claims, evidence, strict=True)])
    p_adjusted = holm(np.nan_to_num(p, nan=1), error_shares(claims))
    is_untested = np.isnan(p) | np.isnan([own.main.difference.error for own in evidence])
    significant = {
        claim: _lead(claim, own, adjusted, sample)
        for claim, own, adjusted in zip(claims, evidence, p_adjusted, strict=True)
        if adjusted <= options.alpha
    }
    leads = {claim: lead for claim, lead in significant.items() if np.isfinite(lead.telling.effect.half_width)}
    stories = fold_stories(list(leads), sample)
    stability = claims_stability([story.head for story in stories], sample, least_size(tallied), options.seed)
    return Leads(
        leads=[
            leads[story.head]._replace(also=_also(story, leads, sample), stability=own)
            for story, own in zip(stories, stability, strict=True)
        ],
        marks=_marks(dict(zip(departures, map(Backing.of, backings), strict=True)), options.alpha),
        confirmed=list(leads),
        untested=int(is_untested.sum()) + len(significant) - len(leads),
    )
