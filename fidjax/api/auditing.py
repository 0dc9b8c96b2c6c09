"""The whole audit: fit, explain, search and confirm."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fidjax.api.explaining import explain_settings, open_table, set_up
from fidjax.api.inputs import Parting, as_names, remaining, role_of, split_roles, table_name
from fidjax.api.live import Live, running
from fidjax.api.searching import UNKNOWN, check_numeric, open_importances
from fidjax.api.setup import Outcome, Setup, needs_fitting
from fidjax.api.stored import check_fresh, description, record_of
from fidjax.api.studies import ImportanceStudy, LinearStudy, Study
from fidjax.confirmation.details import Scoring
from fidjax.encoding.profiles import Kinds, attribute_kinds
from fidjax.errors import InputError, check_columns
from fidjax.models.model import Model
from fidjax.notices import note
from fidjax.results.audit import Audit
from fidjax.searches.options import Options, search_options
from fidjax.tables.parts import Parts, Role, Rows
from fidjax.tables.sources import FrameSource, Source
from fidjax.tallies.grams import Regression


def _predicted(parts: Parts, model: Model) -> Parts:
    return parts.explained(lambda frame: model.predictions(frame[model.columns]), None, "", None)


def _scoring(setup: Setup, model: Model | None, outcome: Outcome) -> Scoring:
    """A function counts as a classifier only if its values can be probabilities."""
    classifier = outcome.positive is not None
    if classifier and model is not None and model.is_function:
        values = model(setup.sample.features[model.columns])
        classifier = bool(values.min() >= 0 and values.max() <= 1)
    return Scoring(outcome, classifier)


def linear_study(
    setup: Setup, model: Model | None, kinds: Kinds, options: Options
) -> tuple[LinearStudy, dict[str, Any]]:
    """Without a model, the metrics are those of the regression itself."""
    if setup.sample.target is None:
        raise InputError("LIN-FID regresses the target on the features. Give y (--target).")
    outcome = Outcome.of(setup.sample.target, model, setup.settings.target_class)
    regression = Regression.of(setup.sample, setup.settings.categorical, outcome)
    study = LinearStudy(setup.parts, kinds, options, regression, setup.sample)
    beta = study.beta

    def fitted(rows: Rows) -> Rows:
        values = regression.matrix(rows)[0][:, :-1] @ beta * regression.spread[-1] + regression.centre[-1]
        values = values if outcome.positive is None else values.clip(0, 1)
        return replace(rows, predictions=np.column_stack([values, values > 0.5]))

    study.parts = setup.parts.viewed(fitted) if model is None else _predicted(setup.parts, model)
    unit = "the target's unit" if outcome.positive is None else "probability"
    return study, {
        "notion": "linear",
        "explainer": "LIN-FID (weighted least squares)",
        "model": "least squares" if model is None else f"{model.name}, for the metrics only",
        "output": "the target" if outcome.positive is None else f"whether the target is {outcome.positive}",
        "unit": f"{unit} per unit of the feature",
    }


def _stored_model(setup: Setup, source: Source) -> Model | None:
    """The model behind given importances, where we have it or can fit it again."""
    record = record_of(source)
    if record is not None and setup.settings.output is None:
        setup = replace(setup, settings=replace(setup.settings, output=record["settings"]["output"]))
    if setup.estimator is None and not (record and record["default_model"] and setup.sample.target is not None):
        note("The importances came without their model, so there is no score and no fairness metric.")
        model = None
    else:
        model = setup.model()
    check_fresh(source, setup.parts, model, setup.settings)
    return model


def audit(
    X: Any,
    y: Any = None,
    *,
    sensitive: Any,
    model: Any = None,
    notion: Any = "shap",
    holdout: Any = 0.2,
    seed: int = 0,
    weights: Any = None,
    ignore: Collection[Any] = (),
    categorical: Collection[Any] = (),
    importances: Any = None,
    background: Any = None,
    output: Any = None,
    target_class: Any = None,
    samples: int | None = None,
    package: bool = False,
    fit_rows: int | None = None,
    chunk_rows: int | None = None,
    resume: str | Path | None = None,
    client: Any = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> Audit:
    """Find the subgroups in which a feature matters much more, or much less, than for everyone.

    Subgroups are chosen on training rows, and measured and tested on held-out rows. `options` are those of
    `search`. docs/reference.md has the arguments.

    >>> from fidjax.datasets import planted
    >>> task = planted()
    >>> audit(task.X, task.y, sensitive=["age", "sex", "race"]).findings["feature"].iloc[0]
    'x2'
    """
    search = search_options(seed=seed, **options)
    with running(device, memory, progress) as notes:
        named = {"output": output, "target_class": target_class, "samples": samples, "package": package, "seed": seed}
        settings, table = (
            explain_settings(notion, background, categorical, **named),
            open_table(X, categorical, ignore),
        )
        roles = split_roles(table, holdout, weights, y)
        roles["features"] = remaining(table, roles, as_names(ignore))
        roles["sensitive"] = attributes = role_of(sensitive, table, "sensitive")
        kinds = attribute_kinds(attributes.source.empty[attributes.columns], settings.categorical)
        source = None if importances is None else open_importances(importances)[0]
        if source is not None:
            if notion == "linear":
                raise InputError("LIN-FID uses no importances. Leave them out, or choose another notion.")
            roles |= _given_roles(source, roles["features"])
        parting = Parting(
            holdout, seed, chunk_rows, client, resume is not None and source is None and notion != "linear"
        )
        setup = set_up(roles, model, settings, fit_rows, parting, choose=source is None and needs_fitting(model))
        study: Study
        if notion == "linear":
            fitted = None if model is None else setup.model()
            study, info = linear_study(setup, fitted, kinds, search)
        else:
            if source is None:
                fitted = setup.model()
                parts, explainer = setup.explained(fitted, resume)
                info = explainer.info
            else:
                fitted, info = _stored_model(setup, source), UNKNOWN | description(source)
                parts = setup.parts if fitted is None or y is None else _predicted(setup.parts, fitted)
            names = setup.parts.roles["features"].columns
            study = ImportanceStudy(parts, kinds, search, names, info, setup.sample, settings.categorical)
        scoring = None
        if y is not None and (fitted is not None or notion == "linear"):
            scoring = _scoring(setup, fitted, Outcome.of(setup.sample.target, fitted, settings.target_class))
        info = {"data": table_name(table, X), **info, "fitted_here": needs_fitting(model)}
        return Live(study, scoring, setup, fitted).audit(info, notes)


def _given_roles(source: Source, features: Role) -> dict[str, Role]:
    """Given importances say which columns are features. Unnamed ones follow the table's order."""
    names = list(source.empty.columns)
    if isinstance(source, FrameSource) and names == list(range(len(features.columns))):
        names = features.columns
        source = FrameSource(source.frame.set_axis(names, axis=1), source.name, source.index is not None)
    check_columns(names, features.columns, "importances'")
    check_numeric(Role(source, names))
    return {"importances": Role(source, names), "features": features._replace(columns=names)}
