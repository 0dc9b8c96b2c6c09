"""Measure an audit's leads on all rows of another table. Their groups were fixed beforehand, so no split is needed.

The stages are an audit's, without its searches. What is fitted here predicts each row out of fold.

A recheck asks a saved lead's question in its saved group, on all rows. It then holds the group's histogram against
everyone else's, as an audit does. Where it fits the model again, four fits on halves of the rows give the noise of
fitting.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.checks.investigation.scoring import Test, evidence_of
from fidjax.checks.leads import Definition, needs_of
from fidjax.checks.leads.context import LeadContext, RowCache
from fidjax.checks.leads.importances import Unused
from fidjax.checks.leads.marks import Missing
from fidjax.checks.leads.question import CannotTell, Evidence, Question, Stage
from fidjax.encoding.profiles import Kinds
from fidjax.encoding.subgroups import Rule
from fidjax.encoding.table import Encoder
from fidjax.errors import listed
from fidjax.inference.estimates import MIN_ROWS
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.models.reference import folds_of
from fidjax.notices import step
from fidjax.pipeline.explain import explain, explainer_of
from fidjax.pipeline.leads.context import date_rows, first_context, learnt, with_bins, with_curves
from fidjax.pipeline.leads.suitability import check_suitability
from fidjax.pipeline.memorised import Examined, out_of_fold
from fidjax.pipeline.modelling import refit_model
from fidjax.pipeline.prepare import Prepared, prepare
from fidjax.pipeline.request import Request
from fidjax.pipeline.sampling import lead_share
from fidjax.pipeline.soundness import Soundness, soundness
from fidjax.pipeline.tally import tally
from fidjax.searches.options import Options
from fidjax.tables.parts import Parts, View
from fidjax.tables.rows import Rows
from fidjax.types import Name

_HALVES = (0, 1), (2, 3), (0, 2), (1, 3)
"""Of the four folds."""


class SavedLead(NamedTuple):
    definition: Definition
    feature: Name | None
    rule: Rule

    @property
    def needs_target(self) -> bool:
        return self.definition.question.check in ("reliability", "outcome") and self.definition.kind != "agreement"

    @property
    def needs_importances(self) -> bool:
        return needs_of(self.definition.question.check).needs_importances

    @property
    def needs_model(self) -> bool:
        return self.definition.kind in ("unseen", "bias", "errors")


class Earlier(NamedTuple):
    """What the audit's figures were in terms of."""

    kinds: Kinds
    target_class: str | None
    unit: str
    features: Collection[Name]


class Remeasured(NamedTuple):
    question: Question
    evidence: Evidence
    soundness: Soundness
    fit_noise: float
    """The standard error that fitting the model again adds to the effect."""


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
            if (in_half := (halves == half) & ~rows.held).any():
                predicted[in_half] = np.column_stack(copy.predictions(rows.features[in_half]))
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
    try:
        return lead.definition.question.again(lead.feature, lead.definition.value, sample, inside)
    except Unused:
        is_absent = lead.feature not in (*context.schema.kinds, *context.explained, *context.kinds)
        if is_absent and (new := [name for name in context.explained if name not in earlier.features]):
            raise CannotTell(f"{lead.feature} is not among the features, and may now be called {listed(new)}") from None
        raise


def _fit_noise(prepared: Prepared, sample: RowCache, tests: list[Test]) -> Float[np.ndarray, "tests"]:
    """Fits on half of the rows scatter around the whole fit as much as that scatters from one table to the next."""
    (features, model, settings), encoder = prepared.fitted, Encoder(prepared.kinds, [], {})
    folds = folds_of(features.sample, settings.seed)

    def effects(rows: RowCache) -> list[float]:
        evidence = evidence_of(tests, encoder(rows.rows), rows)
        return [test.question.figures(seen).effect.value for test, seen in zip(tests, evidence, strict=True)]

    def of_half(half: tuple[int, int]) -> list[float]:
        copy = refit_model(model, features, features.sample.where(np.isin(folds, half)))
        importances = explainer_of(copy, features, settings, len(sample))(sample.rows)
        return effects(with_curves(RowCache(sample.context, sample.rows.with_importances(importances))))

    with step("Fitting the model on halves"):
        return np.sqrt(np.mean((np.array(list(map(of_half, _HALVES))) - effects(sample)) ** 2, axis=0))


def _measured(
    tests: dict[int, Test], context: LeadContext, evidence_for: Callable[[list[Test]], list[Evidence]]
) -> dict[int, Remeasured]:
    """By the lead's place. A lead about a column has the column looked at as a whole too."""
    of_blanks = {
        at: Test(Missing(test.question.feature), test.subgroup)
        for at, test in tests.items()
        if test.question.stage <= Stage.EFFECT and test.question.feature in context.bins
    }
    evidence = evidence_for([*tests.values(), *of_blanks.values()]) if tests else []
    sound = {
        at: soundness(
            context.bins[test.question.feature], seen.histogram.mass, min(side.effective_rows for side in seen.main)
        )
        for (at, test), seen in zip(of_blanks.items(), evidence[len(tests) :], strict=True)
    }
    return {
        at: Remeasured(test.question, seen, sound.get(at, Soundness()), 0.0)
        for (at, test), seen in zip(tests.items(), evidence, strict=False)
    }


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
        asked_of = of_dates if of_dates and lead.feature in of_dates.context.bins else sample
        try:
            tests[asked_of is not sample][at] = Test(
                _question(lead, asked_of, prepared.model is not None, earlier), lead.rule
            )
        except (CannotTell, Unused) as reason:
            results[at] = reason

    def on_all_rows(asked: list[Test], context: LeadContext = sample.context) -> list[Evidence]:
        weighted = parts.viewed(Rows.with_weight)
        return weighted.total(lambda part: evidence_of(asked, encoder(part), RowCache(context, part)), "Measuring")

    measured = _measured(tests[0], sample.context, on_all_rows)
    if of_dates:
        measured |= _measured(
            tests[1], of_dates.context, partial(evidence_of, part=encoder(of_dates.rows), rows=of_dates)
        )
    of_fit = {at: test for at, test in tests[0].items() if prepared.is_fitted_here and leads[at].needs_importances}
    if of_fit and request.roles.importances is None:
        noises = zip(of_fit, _fit_noise(prepared, sample, list(of_fit.values())), strict=True)
        measured |= {at: measured[at]._replace(fit_noise=noise) for at, noise in noises}
    return [measured[at] if at in measured else results[at] for at in range(len(leads))]
