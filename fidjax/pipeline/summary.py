"""What an audit says of itself."""

from typing import NotRequired, TypedDict, cast

from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.leads import LEAD_CHECKS, check_of, checks_left_out, needs_of
from fidjax.checks.leads.context import RowCache
from fidjax.encoding.profiles import Kinds
from fidjax.inference.plain_units import PlainUnit
from fidjax.models.fitting import needs_fitting
from fidjax.models.reference import MAX_FEATURES
from fidjax.pipeline.describe import Described
from fidjax.pipeline.explain import plain_unit_of
from fidjax.pipeline.flaws import Flaws, Scope
from fidjax.pipeline.leads.context import additive_features
from fidjax.pipeline.leads.find import Leads
from fidjax.pipeline.leads.sizes import least_size
from fidjax.pipeline.leads.suitability import Suitability
from fidjax.pipeline.memorised import Examined
from fidjax.pipeline.provenance import (
    ModelFile,
    PlainName,
    Settings,
    exact_levels,
    explained_class,
    model_hash,
    other_class,
    plain_name,
    settings_of,
    target_name,
    today,
    versions,
)
from fidjax.pipeline.recount import OF_VALUES
from fidjax.pipeline.tally import SummedTable
from fidjax.searches.options import Options
from fidjax.types import Json


class SplitCounts(TypedDict):
    training: int
    held_out: int


class Info(TypedDict):
    """`Audit.info`, whose docstring explains the keys."""

    data: str
    date: str | None
    data_hash: str | None
    model_hash: str | None
    model_file: ModelFile | None
    target: str | None
    target_class: str | None
    other_class: str | None
    classes: dict[str, dict[str, Json]]
    notion: str
    explainer: str
    model: NotRequired[str]
    output: str
    unit: str
    plain_unit: PlainUnit | None
    fitted_here: NotRequired[bool]
    score: dict[str, float]
    out_of_fold_score: dict[str, float] | None
    rows: int
    training_rows: int
    held_out_rows: int
    weighted: bool
    effective_rows: SplitCounts | None
    groups: SplitCounts | None
    key: PlainName | None
    examined: Scope | None
    features: int
    sensitive: dict[str, str]
    exact_levels: list[str]
    checks: list[str]
    checks_without_lead: list[str]
    checks_left_out: dict[str, str]
    least_size: float | None
    untested_leads: int | None
    uses_directly: NotRequired[list[str]]
    mismatches: list[str]
    settings: Settings
    options: dict[str, Json]
    device: str
    versions: dict[str, str]


def of_class(info: Info, name: str | None) -> Info:
    """As an audit of that class alone has it. None stands for no class in particular."""
    return info if name is None else cast(Info, info | info["classes"][name])


def _used_attributes(tallied: SummedTable, suitability: Suitability, kinds: Kinds) -> list[str] | None:
    """Without the model, an importance can show that it uses an attribute, but never that it uses none."""
    if suitability.used is not None or not isinstance(tallied.check, ImportanceCheck) or not tallied.check.names:
        return suitability.used
    magnitudes = dict(zip(tallied.check.names, tallied.training.baseline.magnitudes, strict=True))
    least = 1e-9 * max(magnitudes.values())
    columns = {attribute: suitability.attributes.get(attribute, [attribute]) for attribute in kinds}
    used = [attribute for attribute, names in columns.items() if any(magnitudes.get(name, 0) > least for name in names)]
    return used or None


def _checks_without_lead(checks: list[str], leads: Leads, flaws: Flaws) -> list[str]:
    """A report calls these sound. A flaw of a group's values contradicts that, and a leak hides what a model uses."""
    unsound = {check_of(claim.question, checks) for claim in leads.confirmed}
    if any(one.kind in OF_VALUES and (one.sighting.where.conditions or one.most_affected) for one in flaws.found):
        unsound.add("recording")
    if flaws.leaking:
        unsound |= {name for name in checks if needs_of(name).needs_importances}
    return [] if leads.untested is None else [name for name in checks if name not in unsound]


def summarise(
    audited: Examined,
    suitability: Suitability,
    sample: RowCache | None,
    leads: Leads,
    described: Described,
    flaws: Flaws,
    options: Options,
) -> Info:
    prepared, explained, tallied = audited
    request, description, census = prepared.request, explained.description, prepared.census
    counts = tallied.counts
    groups = SplitCounts(training=census.training.groups, held_out=census.held_out.groups) if census else None
    effective = [side.effective_rows for side in census] if census else [counts.training, counts.held_out]
    checks = list(sample.context.checks) if sample else []
    wants_target = any(LEAD_CHECKS[name].needs_target for name in request.checks or ())
    has_target = bool(
        sample.context.target if sample and (request.checks is None or wants_target) else request.roles.target
    )
    is_additive = bool(additive_features(prepared, explained))
    info = Info(
        data=request.name,
        date=today(),
        data_hash=str(tallied.fingerprints.digest()),
        model_hash=model_hash(prepared, tallied.fingerprints),
        model_file=None,
        target=target_name(prepared),
        target_class=explained_class(prepared, explained),
        other_class=other_class(prepared, explained),
        classes={},
        notion=description["notion"],
        explainer=description["explainer"],
        output=description["output"],
        unit=description["unit"],
        plain_unit=plain_unit_of(prepared, explained, tallied.training.survey.sample),
        score=described.score,
        out_of_fold_score=described.out_of_fold_score,
        rows=tallied.parts.count,
        training_rows=tallied.counts.training,
        held_out_rows=tallied.counts.held_out,
        weighted=request.roles.weights is not None,
        effective_rows=SplitCounts(training=round(effective[0]), held_out=round(effective[1])),
        groups=groups if request.roles.groups else None,
        key=None if request.key is None else plain_name(request.key),
        examined=flaws.examined,
        features=len(
            {label.feature for label in tallied.check.labels}
            or (prepared.features.audited if prepared.features else ())
        ),
        sensitive=dict(prepared.kinds),
        exact_levels=exact_levels(prepared),
        checks=checks,
        checks_without_lead=_checks_without_lead(checks, leads, flaws),
        checks_left_out=checks_left_out(checks, prepared.features is not None, has_target, is_additive),
        least_size=least_size(max(tallied.independent.count, 1)) if checks else None,
        untested_leads=leads.untested,
        mismatches=suitability.mismatches,
        settings=settings_of(prepared),
        options=options.record(),
        device=tallied.parts.describe(),
        versions=versions(),
    )
    if sample and sample.context.target and (left := len(sample.context.columns) - MAX_FEATURES) > 0:
        info["checks_left_out"]["reliability"] = f"not for the last {left:,} features, of so wide a table"
    if "model" in description:
        info["model"] = description["model"]
    if request.settings is not None:
        info["fitted_here"] = needs_fitting(request.estimator) and request.prediction is None
    if (used := _used_attributes(tallied, suitability, prepared.kinds)) is not None:
        info["uses_directly"] = used
    return info
