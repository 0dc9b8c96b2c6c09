"""Learn from the training sample what the checks that give leads share."""

from dataclasses import replace

import numpy as np

from fidjax.checks.leads import LEAD_CHECKS, allowed_checks
from fidjax.checks.leads.readings import Readings, Study, Target
from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import MIN_ROWS
from fidjax.models.additive import Link
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.models.reference import fit_reference, folds_of
from fidjax.notices import note, step
from fidjax.pipeline.explain import Explained, plain_unit_of
from fidjax.pipeline.leads.suitability import Suitability
from fidjax.pipeline.memorised import Examined, overfits
from fidjax.pipeline.modelling import Features, refit_model
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.request import Request
from fidjax.pipeline.sampling import lead_share
from fidjax.pipeline.tally import SummedTable
from fidjax.tables.parts import View
from fidjax.tables.rows import Rows
from fidjax.types import Name

_ADDITIVE = "shap", "integrated", "importance"
"""Importances that come without a notion are taken to add up."""


def _may_add_up(request: Request) -> bool:
    has_model = request.prediction is None and (request.estimator is not None or request.roles.target is not None)
    is_explained = has_model and request.settings is not None and request.settings.notion in _ADDITIVE
    return request.roles.importances is not None or is_explained


def refuse_impossible_checks(request: Request) -> None:
    """As far as that can be told before any work."""
    roles = request.roles
    if request.checks and roles.sensitive and not roles.sensitive.columns:
        raise InputError("A lead is about a subgroup. Give sensitive (--sensitive), or leave out checks.")
    allowed_checks(request.checks, roles.features is not None, roles.target is not None, _may_add_up(request))


def additive_features(prepared: Prepared, explained: Explained) -> list[Name]:
    """The features, if each has an importance, and those add up to the output."""
    names = prepared.parts.roles.feature_names
    names = prepared.features.groups.names(names) if prepared.features else names
    is_additive = _may_add_up(prepared.request) and explained.description["notion"] in _ADDITIVE
    return names if is_additive and set(names) == set(explained.importances) else []


def _outcome(prepared: Prepared, explained: Explained, features: Features) -> Outcome | None:
    settings = prepared.request.settings
    if explained.outcome is not None or settings is None or not features.sample.has_target:
        return explained.outcome
    try:
        return outcome_of(features.sample.target, None, settings.target_class)
    except InputError as error:
        note(f"The checks of the target were left out. {error}")
        return None


def fit_target(rows: Rows, outcome: Outcome, study: Study, seed: int) -> Target | None:
    y = outcome(rows.target)
    rows, y = rows.where(np.isfinite(y)), y[np.isfinite(y)]
    if len(y) - np.unique(y, return_counts=True)[1].max(initial=0) < MIN_ROWS:
        note(f"The checks of the target were left out: it varies in fewer than {MIN_ROWS} training rows.")
        return None
    with step("Fitting the reference model"):
        link = Link(outcome.positive is not None)
        reference = fit_reference(rows, y, study.columns, study.schema, study.kinds, link, seed)
    return Target(rows.target.name if isinstance(rows.target.name, str) else "the target", outcome, reference)


def cross_fitted(prepared: Prepared) -> View:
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


def _with_honest_errors(prepared: Prepared, sample: Readings) -> Readings:
    """For a model that overfits. Groups that it serves badly must be sought on rows that it was not fitted on."""
    reason = "The model has memorised its training rows"
    if prepared.is_fitted_here:
        try:
            return Readings(sample.study, cross_fitted(prepared)(sample.rows))
        except InputError:
            reason = "The model could not be fitted on half of the training rows"
    note(f"{reason}, so the groups that it serves badly were sought by the reference model's errors.")
    expected = sample.target.reference.link.mean(sample.terms.margin)
    return Readings(sample.study, replace(sample.rows, predicted=np.column_stack([expected, expected > 0.5])))


def _summed_groups(groups: FeatureGroups, attribute_columns: set[Name]) -> list[Name]:
    """Those that can be a proxy. A note says which leads a group that is not one-hot cannot give."""
    summed = [name for name in groups.members if name not in groups.one_hot]
    if summed:
        note(f"The group {listed(summed)} is not one-hot and has no single value, so it gives no use lead.")
    if with_attribute := [name for name in summed if attribute_columns.intersection(groups.members[name])]:
        note(f"The group {listed(with_attribute)} holds a sensitive attribute, so it gives no proxy lead.")
    return [name for name in summed if name not in with_attribute]


def study_of(
    prepared: Prepared, explained: Explained | None, suitability: Suitability, checks: tuple[str, ...]
) -> Study:
    """Without the target, which needs a fit."""
    features, additive = prepared.features, additive_features(prepared, explained) if explained else []
    assert features  # every check needs them
    owned = {name for names in suitability.attributes.values() for name in names}
    return Study(
        checks=checks,
        kinds=prepared.kinds,
        schema=features.schema,
        columns=[name for name in features.audited if name not in owned],
        attributes={name: features.groups.whole_among(own) for name, own in suitability.attributes.items()},
        explained=additive,
        unit=explained.description["unit"] if explained else "",
        has_predictions=bool(prepared.model and explained and explained.scoring),
        known_levels=suitability.known_levels,
        summed_groups=_summed_groups(features.groups, owned) if additive else [],
    )


def study_sample(
    prepared: Prepared, explained: Explained, tallied: SummedTable, suitability: Suitability
) -> Readings | None:
    """None if no check runs."""
    request, features, additive = prepared.request, prepared.features, additive_features(prepared, explained)
    outcome = None if features is None or request.checks == () else _outcome(prepared, explained, features)
    checks = allowed_checks(request.checks, features is not None, outcome is not None, bool(additive))
    if features is None or not checks or not prepared.kinds:
        return None
    share = lead_share(len(prepared.parts.roles.feature_names), prepared.parts.count)
    rows, study = request.split.drawn(tallied.sample, share), study_of(prepared, explained, suitability, checks)
    study = replace(study, plain_unit=plain_unit_of(prepared, explained, tallied.training.survey.sample))
    if len(rows) < tallied.counts.training:
        note(f"Leads were sought on a sample of {len(rows):,} training rows, and measured on all held-out rows.")
    if outcome is not None and any(LEAD_CHECKS[name].needs_target for name in checks):
        target = fit_target(rows, outcome, study, request.split.seed)
        checks = tuple(name for name in checks if target or not LEAD_CHECKS[name].needs_target)
        study = replace(study, checks=checks, target=target)
    sample = Readings(study, rows)
    if study.has_predictions and "outcome" in checks and overfits(Examined(prepared, explained, tallied)):
        return _with_honest_errors(prepared, sample)
    return sample
