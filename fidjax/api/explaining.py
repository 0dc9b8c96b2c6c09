"""Importances alone: as a DataFrame, or as a file."""

import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fidjax.api.inputs import Parting, as_names, remaining, split_roles
from fidjax.api.live import running
from fidjax.api.setup import Setup, needs_fitting, training_sample
from fidjax.api.stored import write_parts
from fidjax.errors import InputError, check_columns
from fidjax.explainers.explainer import ExplainSettings
from fidjax.models.fitting import usable_columns
from fidjax.tables.parts import Role
from fidjax.tables.sources import FrameSource, Source, open_source, whole
from fidjax.tables.typed import Reading


def explain_settings(notion: Any, background: Any, categorical: Any, **settings: Any) -> ExplainSettings:
    rows = None if background is None else whole(open_source(background, "background"))
    return ExplainSettings(notion, rows, categorical=as_names(categorical), **settings)


def open_table(X: Any, categorical: Any, ignore: Any) -> Source:
    return open_source(X, "X", Reading(text=[*as_names(categorical), *as_names(ignore)]))


def set_up(
    roles: dict[str, Role],
    estimator: Any,
    settings: ExplainSettings,
    fit_rows: int | None,
    parting: Parting,
    choose: bool,
) -> Setup:
    """Draw the training sample and, if we `choose` the features, set aside the columns that are none."""
    known = [name for role in roles.values() for name in role.source.empty.columns]
    check_columns(settings.categorical, known, "categorical")
    parts = parting.parts(roles)
    sample = training_sample(parts, fit_rows)
    if sample.target is not None and sample.target.equals(sample.features.get(sample.target.name)):
        raise InputError(f"The target {sample.target.name!r} is also a column of X. Give its name as y, or drop it.")
    if choose and (kept := usable_columns(sample.features, settings.categorical)) != roles["features"].columns:
        parts = parting.parts({**roles, "features": roles["features"]._replace(columns=kept)})
        sample = replace(sample, features=sample.features[kept])
    return Setup(parts, sample, settings, estimator)


def explain(
    model: Any,
    X: Any,
    notion: Any = "shap",
    *,
    background: Any = None,
    output: Any = None,
    seed: int = 0,
    target_class: Any = None,
    categorical: Collection[Any] = (),
    samples: int | None = None,
    package: bool = False,
    chunk_rows: int | None = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Each row's importance of each column, with X's index and columns.

    `attrs["fidjax"]` names the explained output, its unit and the method. docs/reference.md has the arguments.

    >>> explain(lambda x: 3 * x[:, 0] + x[:, 1] ** 2, [[1.0, 2.0]], "grad")
         0    1
    0  3.0  4.0
    """
    with running(device, memory, progress):
        if needs_fitting(model):
            raise InputError("explain needs a fitted model or a function. Fit it first, or let fidjax.audit do so.")
        named = {"output": output, "target_class": target_class, "samples": samples, "package": package, "seed": seed}
        settings, table = (explain_settings(notion, background, categorical, **named), open_table(X, categorical, ()))
        check_columns(settings.categorical, table.empty.columns, "categorical")
        parts = Parting(0.0, seed, chunk_rows).parts({"features": remaining(table, {}, ())})
        setup = Setup(parts, training_sample(parts, least=1), settings, model)
        parts, explainer = setup.explained(setup.model())
        values = np.concatenate([piece for _, piece in parts.map(lambda rows: np.array(rows.importances), ())])
    result = pd.DataFrame(values, table.frame.index if isinstance(table, FrameSource) else None, table.empty.columns)
    result.attrs["fidjax"] = explainer.info
    return result


def write_importances(
    path: str | Path,
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    notion: Any = "shap",
    holdout: Any = 0.2,
    seed: int = 0,
    weights: Any = None,
    ignore: Collection[Any] = (),
    categorical: Collection[Any] = (),
    background: Any = None,
    output: Any = None,
    target_class: Any = None,
    samples: int | None = None,
    package: bool = False,
    fit_rows: int | None = None,
    chunk_rows: int | None = None,
    client: Any = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Write to Parquet the importances that `audit` would compute, and return their description.

    Finished parts wait in a folder beside `path`, so the same call resumes a run that was interrupted.
    """
    path = Path(path)
    with running(device, memory, progress):
        named = {"output": output, "target_class": target_class, "samples": samples, "package": package, "seed": seed}
        settings, table = (
            explain_settings(notion, background, categorical, **named),
            open_table(X, categorical, ignore),
        )
        roles = split_roles(table, holdout, weights, y)
        roles["features"] = remaining(table, roles, as_names(ignore))
        parting = Parting(holdout, seed, chunk_rows, client, resumable=True)
        setup = set_up(roles, model, settings, fit_rows, parting, choose=needs_fitting(model))
        folder = path.with_name(f".{path.name}.parts")
        parts, explainer = setup.explained(setup.model(), folder)
        write_parts(path, parts, explainer, settings, model is None)
        shutil.rmtree(folder, ignore_errors=True)
    return explainer.info
