"""Measure an audit's leads on all rows of another table. Their groups were fixed beforehand, so no split is needed.

The stages are an audit's, without its searches. What is fitted here predicts each row out of fold.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fidjax.checks.leads.definitions import CannotTell, Definition, Form, Measurement, Unused, measurement_of
from fidjax.checks.leads.readings import Readings, Study
from fidjax.encoding.profiles import Kinds
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast
from fidjax.inference.estimates import MIN_ROWS
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.notices import step
from fidjax.pipeline.explain import explain
from fidjax.pipeline.leads.study import cross_fitted, fit_target, study_of
from fidjax.pipeline.leads.suitability import check_suitability
from fidjax.pipeline.memorised import Examined, out_of_fold
from fidjax.pipeline.prepare import Prepared, prepare
from fidjax.pipeline.request import Request
from fidjax.pipeline.sampling import lead_share
from fidjax.pipeline.tally import tally
from fidjax.searches.options import Options
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Rows
from fidjax.types import Name


class SavedLead(NamedTuple):
    definition: Definition
    feature: Name | None
    rule: Rule


class Earlier(NamedTuple):
    """What the audit's figures were in terms of."""

    kinds: Kinds
    target_class: str | None
    unit: str


class Remeasured(NamedTuple):
    rows: int
    contrast: Contrast
    form: Form
    is_of_new_fit: bool
    """Whether it is about the importances of a model that the recheck fitted."""


Result = Remeasured | CannotTell | Unused


def _readable(prepared: Prepared, checks: tuple[str, ...]) -> tuple[Parts, Study]:
    """All rows, with whatever a model that has not seen them says; and what the checks know of them."""
    suitability, features = check_suitability(prepared), prepared.features
    assert features  # every recheck has a table
    if prepared.model is None and prepared.request.roles.importances is None:
        return prepared.parts.viewed(features.groups.with_levels), study_of(prepared, None, suitability, checks)
    options = Options(measure="signed", seed=prepared.request.split.seed)
    explained = explain(prepared, options.link)
    audited = Examined(prepared, explained, tally(prepared, explained, options))
    prepared, explained, tallied = out_of_fold(audited, options).stand_in or audited
    parts = tallied.parts.viewed(cross_fitted(prepared)) if prepared.is_fitted_here else tallied.parts
    return parts, study_of(prepared, explained, suitability, checks)


def _check_inputs(lead: SavedLead, sample: Readings, has_model: bool, earlier: Earlier) -> None:
    definition, study = lead.definition, sample.study
    if absent := [one.attribute for one in lead.rule.conditions if one.attribute not in study.kinds]:
        lacks = "dates in " * (earlier.kinds[absent[0]] == "date")
        raise CannotTell(f"the table lacks {lacks}{absent[0]}")
    if definition.needs_target and study.target is None:
        raise CannotTell("it needs a target that varies. Give y (--target)")
    if (definition.needs_model and not has_model) or (definition.needs_importances and not study.explained):
        raise CannotTell("it is about the model. Give model (--model), or a target to fit the default one to")
    if definition.kind in ("proxy", "direct") and study.unit != earlier.unit:
        raise CannotTell(f"its effect was in {earlier.unit}, and this model's is in {study.unit}")
    inside = int(sample.members(lead.rule).sum())
    if min(inside, len(sample.rows) - inside) < MIN_ROWS:
        raise CannotTell("too few rows are in the group, or outside it")


@np.errstate(divide="ignore", invalid="ignore")
def run_recheck(request: Request, leads: list[SavedLead], earlier: Earlier) -> list[Result]:
    prepared = prepare(request)
    kinds = {
        name: kind
        for name, kind in earlier.kinds.items()
        if name in prepared.kinds and (kind == "date") == (prepared.kinds[name] == "date")
    }
    prepared = replace(prepared, kinds=kinds)
    parts, study = _readable(prepared, ("recording", "reliability"))
    split, share = parts.split, lead_share(len(parts.roles.feature_names), parts.count)
    rows = parts.gather(lambda part: split.drawn(part, share), "Drawing a sample")
    if rows.has_target and any(lead.definition.needs_target for lead in leads):
        outcome = outcome_of(rows.target, None, earlier.target_class) if earlier.target_class else Outcome(None)
        study = replace(study, target=fit_target(rows, outcome, study, request.split.seed))
    sample = Readings(study, rows)

    def set_up(lead: SavedLead) -> Measurement | CannotTell | Unused:
        try:
            _check_inputs(lead, sample, prepared.model is not None, earlier)
            return measurement_of(*lead, sample)
        except (CannotTell, Unused) as reason:
            return reason

    with step("Setting up the leads"):
        asked = list(map(set_up, leads))
    possible = {at: (own.scores, leads[at].rule) for at, own in enumerate(asked) if isinstance(own, Measurement)}

    def of_part(part: Rows) -> dict[int, tuple[int, Contrast]]:
        readings = Readings(study, part)
        return {
            at: (int(readings.members(rule).sum()), readings.contrast(scores(readings), rule))
            for at, (scores, rule) in possible.items()
        }

    totals = parts.viewed(Rows.with_weight).total(of_part, "Measuring the leads")
    is_of_new_fit = [prepared.is_fitted_here and lead.definition.needs_importances for lead in leads]
    return [
        Remeasured(*totals[at], own.form, is_of_new_fit[at]) if isinstance(own, Measurement) else own
        for at, own in enumerate(asked)
    ]
