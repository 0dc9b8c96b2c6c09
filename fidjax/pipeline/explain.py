"""The second stage: say how each row gets its importances and its predictions.

Only the first part is explained here. The next pass explains the others as it goes, and keeps the results.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fidjax._version import __version__
from fidjax.checks.protocol import NO_IMPORTANCES, Glance
from fidjax.errors import InputError, name_of
from fidjax.explainers.explainer import Explainer, make_explainer
from fidjax.explainers.settings import NOTIONS, Description, ExplainSettings
from fidjax.inference.metrics import Scoring
from fidjax.inference.plain_units import POINTS, PlainUnit, plain_unit
from fidjax.models.model import Model
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.models.scales import LOG_ODDS
from fidjax.notices import note
from fidjax.pipeline.modelling import Features
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.stored import description_of
from fidjax.tables.checkpoints import owner_of
from fidjax.tables.frames import row_hashes
from fidjax.tables.parts import Checkpoints, Explanation, Parts
from fidjax.tables.rows import Role, Rows
from fidjax.types import Name

NO_NOTION = "none"
"""The notion of an audit without importances."""
_FIRST_ROWS = 255
_GIVEN = Description(
    notion="importance", explainer="given by the user", output="not stated", unit="the importances' unit"
)


@dataclass(frozen=True)
class Explained:
    parts: Parts[Rows]
    check: str
    """What is audited: a key of `CHECKS`."""
    glance: Glance
    """Of the table's first rows that have weight."""
    description: Description
    outcome: Outcome | None
    scoring: Scoring | None
    """None where there is no target, or nothing predicts it."""
    checkpoints: Checkpoints | None = None

    @property
    def importances(self) -> list[Name]:
        return self.glance.names


def _glance(parts: Parts[Rows]) -> Glance:
    return parts.first(lambda rows: Glance.of(rows.importances.take(np.flatnonzero(rows.weights)[:_FIRST_ROWS])))


def is_classifier(prepared: Prepared, explained: Explained) -> bool:
    """Without a target, a model's own classes or a threshold tell."""
    if explained.outcome is not None:
        return explained.outcome.positive is not None
    model = prepared.model
    return model is not None and (model.classes is not None or model.deployment.threshold is not None)


def plain_unit_of(prepared: Prepared, explained: Explained, sample: Rows) -> PlainUnit | None:
    """None where the importances' unit has no plainer one. `sample` has the model's predictions, if there is one."""
    unit, model, target = explained.description["unit"], prepared.model, prepared.request.roles.target
    own_unit = f"in {target.columns[0]}" if target and isinstance(target.columns[0], str) else "in the target's unit"
    if unit in ("probability", "the target's unit"):
        return plain_unit(POINTS if unit == "probability" else own_unit, "identity", np.zeros(1))
    if model is None or unit != model.unit or np.isnan(predictions := sample.predictions.score).any():
        return None
    if unit.startswith(("log-odds", "log-probability")) or (model.is_function and model.scale == LOG_ODDS):
        return plain_unit(POINTS, "logit", predictions)
    return plain_unit(own_unit, "log", predictions) if model.adapter.link is np.exp else None


def _outcome(prepared: Prepared) -> Outcome | None:
    features, settings = prepared.features, prepared.request.settings
    if features is None or settings is None or not features.sample.has_target:
        return None
    return outcome_of(features.sample.target, prepared.model, settings.target_class)


def _scoring(prepared: Prepared, outcome: Outcome | None) -> Scoring | None:
    if prepared.features is None or outcome is None:
        return None
    if outcome.positive is not None:
        return Scoring(is_classifier=True)
    return Scoring(is_classifier=False, centre=float(np.nanmean(outcome(prepared.features.sample.target))))


def _with_predictions(prepared: Prepared) -> Parts[Rows]:
    if (model := prepared.model) is None:
        return prepared.parts
    return prepared.parts.explained(
        lambda rows: Explanation.of([], np.zeros((len(rows), 0)), model.predictions(rows.features))
    )


def _checkpoints(
    folder: Path, explainer: Explainer, sample: Rows, settings: ExplainSettings, scored: bool
) -> Checkpoints:
    """A model is known by its outputs and a few importances."""
    outputs = explainer.model(sample.features[explainer.model.columns])
    importances = explainer(sample.where(np.arange(len(sample)) < 8))
    digest = hashlib.sha256()
    for table in (sample.features, settings.background):
        digest.update(b"" if table is None else row_hashes(table).tobytes())
    names = [list(map(str, table.columns)) for table in (sample.features, importances)]
    description = explainer.description | {"noise": list(explainer.description["noise"])}  # it is rounded too
    parts = __version__, digest.hexdigest(), description, settings.seed, settings.samples, scored
    decision = explainer.model.deployment.threshold, explainer.model.scale
    owner = owner_of(folder, json.dumps([*parts, decision, names], default=float), [outputs, importances.to_numpy()])
    return Checkpoints(folder, owner, explainer.takes_target)


def explainer_of(model: Model, features: Features, settings: ExplainSettings, count: int) -> Explainer:
    """For about `count` rows."""
    if features.groups.members and settings.notion == "grad":
        raise InputError("The gradients of several columns do not add up to one. Group features under 'integrated'.")
    return replace(make_explainer(model, features.given, features.schema, settings, count), groups=features.groups)


def by_notion(prepared: Prepared) -> Explained:
    (features, model, settings), resume = prepared.fitted, prepared.request.resume
    explainer = explainer_of(model, features, settings, prepared.parts.count)
    # Importances alone are never scored, so their target need not suit the model.
    is_scored = prepared.parts.roles.sensitive is not None
    outcome = _outcome(prepared) if is_scored else None

    def explain_span(rows: Rows) -> Explanation:
        batch = explainer.batch(rows)
        return Explanation.of(*explainer.importances(rows, batch), batch.predictions if is_scored else None)

    def explain_part(rows: Rows) -> Explanation:
        return Explanation.joined([explain_span(rows.within(span)) for span in model.spans(len(rows))])

    checkpoints = None if resume is None else _checkpoints(resume, explainer, features.sample, settings, is_scored)
    parts = prepared.parts.explained(explain_part, checkpoints, explainer.in_threads)
    first = _glance(parts)
    if features.groups.one_hot:
        parts = parts.viewed(features.groups.with_levels)
    return Explained(
        parts, "importances", first, explainer.description, outcome, _scoring(prepared, outcome), checkpoints
    )


def _as_given(prepared: Prepared, given: Role) -> Explained:
    description = _GIVEN | description_of(given.source)
    outcome = None if prepared.model is None else _outcome(prepared)
    scoring = _scoring(prepared, outcome)
    parts, groups = (
        _with_predictions(prepared),
        prepared.features.groups if prepared.features else prepared.request.feature_groups,
    )
    if groups.members:
        parts = parts.viewed(groups.view)
    return Explained(parts, "importances", _glance(parts), description, outcome, scoring)


def by_predictions(prepared: Prepared) -> Explained:
    """For work that needs no importances."""
    outcome, description = (
        _outcome(prepared),
        Description(notion=NO_NOTION, explainer="none", output="none", unit="none"),
    )
    if prepared.model is not None:
        description["model"] = prepared.model.adapter.name
    parts, groups = _with_predictions(prepared), prepared.features.groups if prepared.features else None
    parts = parts.viewed(groups.with_levels) if groups and groups.one_hot else parts
    return Explained(parts, "importances", NO_IMPORTANCES, description, outcome, _scoring(prepared, outcome))


def settings_like(explained: Explained, settings: ExplainSettings) -> ExplainSettings:
    """For explaining another model in the same way. Given importances say their own notion, if they know it."""
    notion = explained.description["notion"]
    if notion == name_of(settings.notion):
        return settings
    if notion in NOTIONS:
        return replace(settings, notion=notion)
    note(f"The given importances are taken to be of the notion {name_of(settings.notion)!r}. If not, give notion.")
    return settings


def by_regression(prepared: Prepared, link: str) -> Explained:
    """LIN-FID has no importances. Without a model, the metrics are those of its own regression."""
    model, request = prepared.model, prepared.request
    if request.feature_groups.members or request.deployment.offset is not None:
        raise InputError("LIN-FID has a slope for each column, and takes no feature_groups or offset. Leave them out.")
    if model is None and request.deployment.threshold is not None:
        raise InputError("threshold cuts a model's score, and LIN-FID has no model. Give one, or leave it out.")
    if (outcome := _outcome(prepared)) is None:
        raise InputError("LIN-FID regresses the target on the features. Give y (--target).")
    method = "logistic regression" if link == "logit" else "least squares"
    unit = "log-odds" if link == "logit" else "the target's unit" if outcome.positive is None else "probability"
    description = Description(
        notion="linear",
        explainer=f"LIN-FID (weighted {method})",
        model=method if model is None else f"{model.adapter.name}, for the metrics only",
        output="the target" if outcome.positive is None else f"whether the target is {outcome.positive}",
        unit=f"{unit} per unit of the feature",
    )
    scoring = _scoring(prepared, outcome)
    return Explained(_with_predictions(prepared), "linear", NO_IMPORTANCES, description, outcome, scoring)


def explain(prepared: Prepared, link: str) -> Explained:
    request = prepared.request
    if request.roles.importances:
        return _as_given(prepared, request.roles.importances)
    if not prepared.kinds or request.prediction is not None or not (prepared.model or request.is_linear):
        return by_predictions(prepared)  # there are no subgroups to compare, or no model to ask
    return by_regression(prepared, link) if request.is_linear else by_notion(prepared)
