"""Measure an audit's leads on all rows of another table. Their groups were fixed beforehand, so no split is needed.

The stages are an audit's, without its searches. What is fitted here predicts each row out of fold.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fidjax.checks.investigation.scoring import Test, evidence_of
from fidjax.checks.leads import LEAD_CHECKS, Definition
from fidjax.checks.leads.context import LeadContext, RowCache
from fidjax.checks.leads.importances import Unused
from fidjax.checks.leads.question import CannotTell, Evidence, Question
from fidjax.encoding.profiles import Kinds
from fidjax.encoding.subgroups import Rule
from fidjax.encoding.table import Encoder
from fidjax.inference.estimates import MIN_ROWS
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.models.reference import folds_of
from fidjax.notices import step
from fidjax.pipeline.explain import explain
from fidjax.pipeline.leads.context import date_rows, first_context, learnt, with_bins
from fidjax.pipeline.leads.suitability import check_suitability
from fidjax.pipeline.memorised import Examined, out_of_fold
from fidjax.pipeline.modelling import refit_model
from fidjax.pipeline.prepare import Prepared, prepare
from fidjax.pipeline.request import Request
from fidjax.pipeline.sampling import lead_share
from fidjax.pipeline.tally import tally
from fidjax.searches.options import Options
from fidjax.tables.parts import Parts, View
from fidjax.tables.rows import Rows
from fidjax.types import Name


class SavedLead(NamedTuple):
    definition: Definition
    feature: Name | None
    rule: Rule

    @property
    def needs_target(self) -> bool:
        return self.definition.question.check in ("reliability", "outcome") and self.definition.kind != "agreement"

    @property
    def needs_importances(self) -> bool:
        return LEAD_CHECKS[self.definition.question.check].needs_importances

    @property
    def needs_model(self) -> bool:
        return self.definition.kind in ("unseen", "bias", "errors")


class Earlier(NamedTuple):
    """What the audit's figures were in terms of."""

    kinds: Kinds
    target_class: str | None
    unit: str


class Remeasured(NamedTuple):
    question: Question
    evidence: Evidence
    is_of_new_fit: bool
    """Whether it is about the importances of a model that the recheck fitted."""


Result = Remeasured | CannotTell | Unused


def _cross_fitted(prepared: Prepared) -> View:
    """Each half of the training rows is predicted by a copy of the model that was fitted on the other."""
    features, model, settings = prepared.fitted
    seed, of_fit = settings.seed, folds_of(features.sample, settings.seed) % 2
    with step("Cross-fitting the model"):
        copies = [refit_model(model, features, features.sample.where(of_fit != half)) for half in range(2)]

    def out_of_fold(rows: Rows) -> Rows:
        predicted, halves = rows.predicted.copy(), folds_of(rows, seed) % 2
        for half, copy in enumerate(copies):
            if (own := (halves == half) & ~rows.held).any():
                predicted[own] = np.column_stack(copy.predictions(rows.features[own]))
        return replace(rows, predicted=predicted)

    return out_of_fold


def _readable(prepared: Prepared, leads: list[SavedLead]) -> tuple[Parts, LeadContext]:
    """All rows, with whatever a model that has not seen them says; and what the questions know of them."""
    suitability, features = check_suitability(prepared), prepared.features
    assert features  # every recheck has a table
    if prepared.model is None and prepared.request.roles.importances is None:
        return prepared.parts.viewed(features.groups.with_levels), first_context(prepared, None, suitability, ())
    options = Options(measure="signed", seed=prepared.request.split.seed)
    explained = explain(prepared, options.link)
    audited = Examined(prepared, explained, tally(prepared, explained, options))
    prepared, explained, tallied = out_of_fold(audited, options).stand_in or audited
    needs_errors = prepared.is_fitted_here and any(lead.needs_model for lead in leads)
    parts = tallied.parts.viewed(_cross_fitted(prepared)) if needs_errors else tallied.parts
    return parts, first_context(prepared, explained, suitability, ())


def _question(lead: SavedLead, sample: RowCache, has_model: bool, earlier: Earlier) -> Question:
    context, (profiles, cell) = sample.context, sample.cells
    if absent := [one.attribute for one in lead.rule.conditions if one.attribute not in context.kinds]:
        lacks = "dates in " if earlier.kinds[absent[0]] == "date" else ""
        raise CannotTell(f"the table lacks {lacks}{absent[0]}")
    if lead.needs_target and context.target is None:
        raise CannotTell("it needs a target that varies. Give y (--target)")
    if (lead.needs_model and not has_model) or (lead.needs_importances and not context.explained):
        raise CannotTell("it is about the model. Give model (--model), or a target to fit the default one to")
    if lead.definition.kind in ("proxy", "direct") and context.unit != earlier.unit:
        raise CannotTell(f"its effect was in {earlier.unit}, and this model's is in {context.unit}")
    inside = (lead.rule.members(profiles) > 0)[cell]
    if min(inside.sum(), (~inside).sum()) < MIN_ROWS:
        raise CannotTell("too few rows are in the group, or outside it")
    return lead.definition.question.again(lead.feature, lead.definition.value, sample, inside)


@np.errstate(divide="ignore", invalid="ignore")
def run_recheck(request: Request, leads: list[SavedLead], earlier: Earlier) -> list[Result]:
    prepared = prepare(request)
    kinds = {
        name: kind
        for name, kind in earlier.kinds.items()
        if name in prepared.kinds and (kind == "date") == (prepared.kinds[name] == "date")
    }
    prepared = replace(prepared, kinds=kinds)
    (parts, context), encoder = _readable(prepared, leads), Encoder(kinds, [], {})
    split, share = parts.split, lead_share(len(parts.roles.feature_names), parts.count)
    rows, outcome = parts.gather(lambda part: split.drawn(part, share), "Drawing a sample"), None
    if rows.has_target and any(lead.needs_target for lead in leads):
        outcome = outcome_of(rows.target, None, earlier.target_class) if earlier.target_class else Outcome(None)
    kept: dict[Name, list] = {}
    for lead in (one for one in leads if one.definition.value is not None and one.definition.kind != "digits"):
        kept.setdefault(lead.feature, []).append(lead.definition.value)
    sample, dates = learnt(context, rows, outcome, split.seed, kept), date_rows(prepared)
    of_dates = dates and with_bins(RowCache(context, dates.rows), dates.names, kept)

    results, tests = dict[int, Result](), [dict[int, Test](), dict[int, Test]()]
    for at, lead in enumerate(leads):
        own = of_dates if of_dates and lead.feature in of_dates.context.bins else sample
        try:
            tests[own is not sample][at] = Test(_question(lead, own, prepared.model is not None, earlier), lead.rule)
        except (CannotTell, Unused) as reason:
            results[at] = reason

    (asked, asked_of_dates), learnt_context = (list(own.values()) for own in tests), sample.context

    def of_part(part: Rows) -> list[Evidence]:
        return evidence_of(asked, encoder(part), RowCache(learnt_context, part))

    evidence = parts.viewed(Rows.with_weight).total(of_part, "Measuring the leads") if asked else []
    if of_dates and asked_of_dates:
        evidence += evidence_of(asked_of_dates, encoder(of_dates.rows), of_dates)
    for (at, test), seen in zip((tests[0] | tests[1]).items(), evidence, strict=True):
        results[at] = Remeasured(test.question, seen, prepared.is_fitted_here and leads[at].needs_importances)
    return [results[at] for at in range(len(leads))]
