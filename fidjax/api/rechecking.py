"""Set up a recheck: whatever the caller does not give is as it was in the audit."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from fidjax.api.inputs import reading_for
from fidjax.api.requests import table_request
from fidjax.encoding.subgroups import levels_by_attribute
from fidjax.errors import InputError, listed
from fidjax.explainers.settings import NOTIONS, ExplainSettings, explain_settings
from fidjax.models.fitting import needs_fitting
from fidjax.models.opening import outputs_of, recorded_inputs
from fidjax.notices import note
from fidjax.pipeline.flaws import FoundFlaw, table_flaws
from fidjax.pipeline.prepare import prepare
from fidjax.pipeline.provenance import Settings
from fidjax.pipeline.recheck import Earlier, Result, SavedLead, run_recheck
from fidjax.pipeline.recount import new_among, recount
from fidjax.pipeline.request import Request, Seeks
from fidjax.pipeline.summary import Info, of_class
from fidjax.results.members import reading_as_before
from fidjax.results.rechecks import tidy_flaw_recheck, tidy_recheck
from fidjax.results.table import stacked
from fidjax.tables.opening import open_source
from fidjax.tables.roles import Sampling, as_names
from fidjax.tables.sources import Source
from fidjax.types import Column, Estimator, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client

_HOLDOUT = 0.2
"""Only to tell whether a model has seen these rows. All are measured."""


@dataclass(frozen=True)
class Given:
    """The arguments of `Audit.recheck`."""

    X: TableLike
    y: Column | None
    model: Estimator | None
    sensitive: TableLike | None
    weights: Column | None
    groups: Column | None
    ignore: Collection[Name]
    importances: TableLike | None
    background: TableLike | None
    threshold: float | None
    offset: Column | None
    client: "Client | None"


class Reported(NamedTuple):
    """What an audit found: each table, and what it takes to measure its rows again."""

    leads: pd.DataFrame
    saved_leads: list[SavedLead]
    flaws: pd.DataFrame
    found_flaws: list[FoundFlaw]
    features: list[Name]


def _as_before(given: Column | None, name: Name | None, table: Source, argument: str | None = None) -> Column | None:
    """A note names the `argument`, if the audit had it and this call cannot."""
    if given is not None or name is None:
        return given
    if name not in table.empty.columns and argument:
        note(f"The audit had {argument}, and this table has none by that name. Give {argument} (--{argument}).")
    return name if name in table.empty.columns else None


def _attributes(given: Given, info: Info, table: Source) -> TableLike | None:
    if given.sensitive is not None or not info["sensitive"]:
        return given.sensitive
    if not (names := [name for name in table.empty.columns if str(name) in info["sensitive"]]):
        raise InputError(f"The table has none of the attributes {listed(info['sensitive'])}. Give them as sensitive.")
    return names


def _explaining(given: Given, saved: Settings, live: Request | None, seed: int) -> ExplainSettings:
    notion = saved["notion"] if saved["notion"] in NOTIONS else "shap"
    is_new = given.model is not None and not needs_fitting(given.model)
    output = None if is_new and saved["output"] not in outputs_of(given.model) else saved["output"]
    settings = explain_settings(
        notion or "shap", given.background, output, saved["target_class"], saved["samples"], False, seed
    )
    if given.background is not None or not saved["background_rows"]:
        return settings
    if live is None or live.settings is None:
        note("The audit had a background, which is not saved. Give it again for the same importances.")
        return settings
    return replace(settings, background=live.settings.background)


def _ignored(given: Given, saved: Settings, table: Source, model: Estimator | None) -> list[Name]:
    """A new model may use a column that the first did not."""
    used = [] if needs_fitting(model) else recorded_inputs(model).names or []
    earlier = [name for name in saved["ignore"] if name in table.empty.columns and str(name) not in used]
    return [*earlier, *as_names(given.ignore)]


def codes_of(info: Info) -> list[Name]:
    """The columns whose levels must be spelt as they were in the audit."""
    attributes = [name for name, kind in info["sensitive"].items() if kind == "category"]
    return [*info["settings"]["categorical"], *attributes]


def _request(given: Given, info: Info, live: Request | None, wants_model: bool) -> Request:
    saved, seed = info["settings"], info["options"]["seed"]
    groups = saved["groups"] if given.groups is None else given.groups
    roles = reading_for(None, codes_of(info), [*saved["ignore"], *as_names(given.ignore)], groups)
    table = open_source(
        given.X, "X", replace(reading_as_before(info, given.X), codes=roles.codes, ignored=roles.ignored)
    )
    columns = table.empty.columns
    y = _as_before(_as_before(given.y, saved["y"], table), info["target"], table)
    model = live.estimator if given.model is None and live else given.model
    can_fit = y is not None and (model is not None or saved["model"] == "default")
    prediction = _as_before(None, saved["prediction"], table) if model is None and given.importances is None else None
    has_model = prediction is not None or (wants_model and (can_fit or not needs_fitting(model)))
    weights, groups = (
        _as_before(role, saved[name], table, name)  # type: ignore[literal-required]
        for role, name in ((given.weights, "weights"), (given.groups, "groups"))
    )
    if given.groups is None and info["key"] is not None:
        groups = None  # it is found again, if it still repeats
    offset = _as_before(given.offset, saved["offset"], table) if has_model else None
    if has_model and saved["offset"] is not None and offset is None:
        raise InputError("The audited model had an offset, and this table has none by that name. Give offset.")
    request = table_request(
        given.X,
        y,
        _attributes(given, info, table),
        Sampling(_HOLDOUT, weights, groups),
        seed,
        ignore=_ignored(given, saved, table, model if has_model else None),
        categorical=[name for name in columns if name in saved["categorical"] or name in info["exact_levels"]],
        feature_groups={
            name: members for name, members in saved["feature_groups"].items() if set(members) <= set(columns)
        },
        settings=_explaining(given, saved, live, seed) if has_model else None,
        model=model if has_model else None,
        importances=given.importances,
        threshold=(saved["threshold"] if given.threshold is None else given.threshold) if has_model else None,
        offset=offset,
        prediction=prediction,
        opened=table,
    )
    return replace(request, client=given.client, fit_rows=saved["fit_rows"], seeks=Seeks.KEY)


def _remeasured(
    leads: list[SavedLead], features: list[Name], info: Info, live: Request | None, given: Given
) -> list[Result]:
    wants_model = any(lead.needs_model or lead.needs_importances for lead in leads)
    earlier = Earlier(info["sensitive"], info["target_class"], info["unit"], features)
    known_levels = levels_by_attribute(*(lead.rule for lead in leads))
    return run_recheck(replace(_request(given, info, live, wants_model), known_levels=known_levels), leads, earlier)


def recheck(listed: Reported, info: Info, live: Request | None, given: Given) -> pd.DataFrame:
    """`live` is the audit's request, if it still has one. Each class's leads are measured by themselves."""
    table, leads = listed.leads, listed.saved_leads
    if len(table) and not leads:
        raise InputError("This audit was saved without the definitions of its leads. Audit its table again.")
    if not (leads or listed.found_flaws):
        return tidy_recheck(table, [], [])
    prepared = prepare(replace(_request(given, info, live, wants_model=False), seeks=Seeks.FLAWS))
    now = table_flaws(prepared, info["options"]["alpha"]).found
    # Where no flaws were sought, a slight one may have been there all along.
    new = [flaw for flaw in new_among(now, listed.found_flaws) if info["examined"] or flaw.share >= 0.5]
    results = [tidy_flaw_recheck(listed.flaws, recount(prepared, listed.found_flaws, now))]
    classes = [name or next(iter(info["classes"]), None) for name in table["target_class"]]
    for name in dict.fromkeys(classes):
        places = [at for at, candidate in enumerate(classes) if candidate == name]
        measured = _remeasured([leads[at] for at in places], listed.features, of_class(info, name), live, given)
        results.append(tidy_recheck(table.iloc[places], measured, new))
    return stacked(results).sort_index()
