"""What an audit says of itself. The model's score takes one pass over the held-out rows."""

import platform
from importlib.metadata import version
from typing import NotRequired, TypedDict

from fidjax._version import __version__
from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.leads.readings import Readings
from fidjax.encoding.profiles import Kinds
from fidjax.inference.metrics import Scoring
from fidjax.models.fitting import needs_fitting
from fidjax.notices import note
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.leads.suitability import Suitability
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.tally import Tallied
from fidjax.searches.options import Options
from fidjax.types import Json


class Info(TypedDict):
    """`Audit.info`, whose docstring explains the keys."""

    data: str
    notion: str
    explainer: str
    model: NotRequired[str]
    output: str
    unit: str
    fitted_here: NotRequired[bool]
    score: dict[str, float]
    rows: int
    training_rows: int
    held_out_rows: int
    weighted: bool
    features: int
    sensitive: dict[str, str]
    checks: NotRequired[list[str]]
    uses_directly: NotRequired[list[str]]
    mismatches: NotRequired[list[str]]
    options: dict[str, Json]
    device: str
    versions: dict[str, str]


def _score(tallied: Tallied, scoring: Scoring | None) -> dict[str, float]:
    if scoring is None:
        return {}
    if tallied.counts.without_target:
        note(f"{tallied.counts.without_target:,} rows have no target. They count in no fit, score or metric.")
    score = scoring.score(tallied.held_out.total(scoring.score_sums, only=()))
    if score.get("AUC", 1) < 0.55 or score.get("R²", 1) < 0.02:
        note("The model predicts held-out rows little better than chance, so its importances say little of the data.")
    return score


def _used_attributes(tallied: Tallied, suitability: Suitability, kinds: Kinds) -> list[str] | None:
    """Without the model, its importances tell. LIN-FID alone has neither."""
    if suitability.used is not None or not isinstance(tallied.check, ImportanceCheck):
        return suitability.used
    magnitudes = dict(zip(tallied.check.names, tallied.training.baseline, strict=True))
    least = 1e-9 * max(magnitudes.values())
    columns = {attribute: suitability.attributes.get(attribute, [attribute]) for attribute in kinds}
    return [attribute for attribute, own in columns.items() if any(magnitudes.get(name, 0) > least for name in own)]


def summarise(
    prepared: Prepared,
    explained: Explained,
    tallied: Tallied,
    suitability: Suitability,
    sample: Readings | None,
    options: Options,
) -> Info:
    request, description = prepared.request, explained.description
    libraries = {name: version(name) for name in ("jax", "numpy", "pandas", "scikit-learn")}
    info = Info(
        data=request.name,
        notion=description["notion"],
        explainer=description["explainer"],
        output=description["output"],
        unit=description["unit"],
        score=_score(tallied, explained.scoring),
        rows=tallied.parts.count,
        training_rows=tallied.counts.training,
        held_out_rows=tallied.counts.held_out,
        weighted=request.roles.weights is not None,
        features=len({label.feature for label in tallied.check.labels}),
        sensitive=dict(prepared.kinds),
        checks=list(sample.study.checks) if sample else [],
        mismatches=suitability.mismatches,
        options=options.record(),
        device=tallied.parts.describe(),
        versions={"fidjax": __version__, "python": platform.python_version(), **libraries},
    )
    if "model" in description:
        info["model"] = description["model"]
    if request.settings is not None:
        info["fitted_here"] = needs_fitting(request.estimator)
    if (used := _used_attributes(tallied, suitability, prepared.kinds)) is not None:
        info["uses_directly"] = used
    return info
