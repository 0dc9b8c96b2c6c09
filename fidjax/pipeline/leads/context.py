"""Learn from the training sample what the questions share: the columns' bins, the reference model, and the curves."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.investigation.ordinary import fitter_of
from fidjax.checks.investigation.scoring import INSIDE, NEITHER, histograms
from fidjax.checks.leads import allowed_checks, needs_of
from fidjax.checks.leads.bins import ColumnBins
from fidjax.checks.leads.context import LeadContext, RowCache, Target, TargetScale
from fidjax.checks.leads.question import HistogramLayout
from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import MIN_ROWS
from fidjax.models.additive import Link
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.models.reference import MAX_FEATURES, fit_reference, reference_basis
from fidjax.notices import note, step
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.leads.suitability import Suitability
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.request import Request
from fidjax.tables.dates import as_days
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Kind
from fidjax.types import Name

_ADDITIVE = "shap", "integrated", "importance"
"""Importances that come without a notion are taken to add up."""
_SKEWED = 2.0

Kept = Mapping[Name, Collection]
"""By column, values that must have a bin of their own."""


def _may_add_up(request: Request) -> bool:
    has_model = request.prediction is None and (request.estimator is not None or request.roles.target is not None)
    is_explained = has_model and request.settings is not None and request.settings.notion in _ADDITIVE
    return request.roles.importances is not None or is_explained


def refuse_impossible_checks(request: Request) -> None:
    """As far as that can be told before any work."""
    roles = request.roles
    if (request.checks or request.statistics) and roles.sensitive and not roles.sensitive.columns:
        raise InputError("A lead is about a subgroup. Give sensitive (--sensitive), or leave out checks.")
    allowed_checks(request.checks, roles.features is not None, roles.target is not None, _may_add_up(request))


def additive_features(prepared: Prepared, explained: Explained) -> list[Name]:
    """The features, if each has an importance, and those add up to the output."""
    names = prepared.parts.roles.feature_names
    names = prepared.features.groups.names(names) if prepared.features else names
    is_additive = _may_add_up(prepared.request) and explained.description["notion"] in _ADDITIVE
    return names if is_additive and set(names) == set(explained.importances) else []


def outcome_for_leads(prepared: Prepared, explained: Explained) -> Outcome | None:
    features, settings = prepared.features, prepared.request.settings
    if explained.outcome is not None or settings is None or features is None or not features.sample.has_target:
        return explained.outcome
    try:
        return outcome_of(features.sample.target, None, settings.target_class)
    except InputError as error:
        note(f"The checks of the target were left out. {error}")
        return None


def _summed_groups(groups: FeatureGroups, attribute_columns: set[Name]) -> list[Name]:
    """The groups of features that can be a proxy. A note says which leads they cannot give, if not one-hot."""
    summed = [name for name in groups.members if name not in groups.one_hot]
    if summed:
        note(f"The group {listed(summed)} is not one-hot and has no single value, so it gives no use lead.")
    if with_attribute := [name for name in summed if attribute_columns.intersection(groups.members[name])]:
        note(f"The group {listed(with_attribute)} holds a sensitive attribute, so it gives no proxy lead.")
    return [name for name in summed if name not in with_attribute]


def first_context(
    prepared: Prepared, explained: Explained | None, suitability: Suitability, checks: tuple[str, ...]
) -> LeadContext:
    """What is known before any rows are read."""
    features, additive = prepared.features, additive_features(prepared, explained) if explained else []
    assert features  # every check needs them
    owned = {name for names in suitability.attributes.values() for name in names}
    request, has_predictions = prepared.request, bool(prepared.model and explained and explained.scoring)
    return LeadContext(
        checks=checks,
        kinds=prepared.kinds,
        schema=features.schema,
        columns=[
            name for name in features.audited if name not in owned and features.schema.kinds[name] is not Kind.DATE
        ],
        attributes={name: features.groups.whole_among(names) for name, names in suitability.attributes.items()},
        explained=additive,
        unit=explained.description["unit"] if explained else "",
        has_predictions=has_predictions,
        is_users_model=has_predictions and (request.estimator is not None or request.prediction is not None),
        known_levels=suitability.known_levels,
        statistics=request.statistics,
        least_magnitude=request.least_magnitude,
        summed_groups=_summed_groups(features.groups, owned) if additive else [],
    )


def with_bins(rows: RowCache, names: Collection[Name], kept: Kept | None = None) -> RowCache:
    def bins(name: Name) -> ColumnBins:
        column, values = rows.distinct(name), (kept or {}).get(name, ())
        if column.values.dtype == object:
            return ColumnBins.of_levels(column, [value for value in values if isinstance(value, str)])
        is_date = kinds[str(name)] == "date" if name in kinds else rows.rows.features[name].dtype.kind == "M"
        return ColumnBins.of_numbers(column, is_date, [value for value in values if not isinstance(value, str)])

    kinds = rows.context.kinds
    return rows.under(replace(rows.context, bins={name: bins(name) for name in names}))


def with_basis(rows: RowCache, seed: int) -> RowCache:
    context = rows.context
    if len(context.columns) > MAX_FEATURES:
        note(f"The reference model has the first {MAX_FEATURES:,} of the {len(context.columns):,} features.")
    return rows.under(
        replace(context, basis=reference_basis(rows.rows, context.columns, context.schema, context.kinds, seed))
    )


def _log_offset(y: np.ndarray) -> float | None:
    """None unless the target is a skewed amount. A small offset keeps its zeros near its other values."""
    is_skewed = y.min() >= 0 and pd.Series(y).skew() > _SKEWED and len(np.unique(y)) > MIN_ROWS
    return (0.0 if y.min() > 0 else float(np.quantile(y[y > 0], 0.1))) if is_skewed else None


def with_target(rows: RowCache, outcome: Outcome) -> RowCache:
    """Without one, if it hardly varies."""
    y, basis, table = outcome(rows.rows.target), rows.context.basis, rows.rows
    known = y[np.isfinite(y)]
    if len(known) - pd.Series(known).value_counts().to_numpy().max(initial=0) < MIN_ROWS:
        note(f"The checks of the target were left out: it varies in fewer than {MIN_ROWS} training rows.")
        checks = tuple(name for name in rows.context.checks if not needs_of(name).needs_target)
        return rows.under(replace(rows.context, checks=checks))
    assert basis
    link, offset = Link(outcome.positive is not None), None if outcome.positive is not None else _log_offset(known)
    with step("Fitting the reference model"):
        plain = TargetScale(fit_reference(basis, rows.inputs, fitter_of(rows), y, link))
        logarithms = None
        if offset is not None:
            logarithms = TargetScale(
                fit_reference(basis, rows.inputs, fitter_of(rows), np.log(y + offset), link), offset
            )
    name = table.target.name if isinstance(table.target.name, str) else "the target"
    return rows.under(replace(rows.context, target=Target(name, outcome, plain, logarithms)))


def with_curves(rows: RowCache, counted: np.ndarray | bool = True) -> RowCache:
    """Each feature's mean importance by bin, in the `counted` rows. A bin without any has the overall mean."""
    context, everyone = rows.context, np.full(len(rows), np.where(counted, INSIDE, NEITHER), np.uint8)
    if not context.explained:
        return rows
    names = [name for name in context.columns if name in context.explained]
    layouts = [HistogramLayout(rows.codes(name), (rows.importance(name),) * 3) for name in names]
    sums = (one.sums[0] for one in histograms(layouts, [lambda: everyone] * len(names), rows.weights))
    curves = [
        np.where(mass > 0, totals / np.maximum(mass, 1e-300), totals.sum() / mass.sum()) for mass, totals, *_ in sums
    ]
    output = rows.importance(*context.explained)
    deviation = float(np.sqrt(rows.mean((output - rows.mean(output)) ** 2)))
    return rows.under(replace(context, curves=dict(zip(names, curves, strict=True)), output_deviation=deviation))


def learnt(context: LeadContext, rows: Rows, outcome: Outcome | None, seed: int, kept: Kept | None = None) -> RowCache:
    """The training sample, under a context that has learnt from it. Without `outcome`, no reference model is fitted."""
    cache = with_basis(with_bins(RowCache(context, rows), [*context.columns, *context.kinds], kept), seed)
    return with_curves(cache if outcome is None else with_target(cache, outcome))


class DateRows(NamedTuple):
    """The raw sample with its dates, which no model gets and so no later stage has."""

    names: list[Name]
    rows: Rows


def date_rows(prepared: Prepared) -> DateRows | None:
    raw, features = prepared.scan.raw, prepared.features
    if raw is None or features is None:
        return None
    names = {
        name: origin.name
        for name, origin in raw.layout.items()
        if origin.field == "features" and name in raw.profiles.dates
    }
    table = raw.rows.features.copy(deep=False)
    for name, columns in names.items():
        table[columns] = as_days(raw.profiles.columns[name])
    return (
        DateRows(list(names.values()), features.groups.with_levels(replace(raw.rows, features=table)))
        if names
        else None
    )
