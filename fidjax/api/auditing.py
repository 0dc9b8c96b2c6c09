"""The whole audit: fit, explain, search and confirm."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fidjax.api.audit_result import Audit
from fidjax.api.from_run import audit_of
from fidjax.api.parameters import public_call
from fidjax.api.requests import table_request
from fidjax.api.statistics import Check, own_checks
from fidjax.checks.leads import named_checks
from fidjax.encoding.blocks import GivenGroups
from fidjax.engine import GameSettings, LinearSettings
from fidjax.errors import InputError
from fidjax.explainers.settings import Notion, explain_settings
from fidjax.pipeline.request import Seeks
from fidjax.pipeline.run import run_audits
from fidjax.results.known import Known, entries_of
from fidjax.runtime import running
from fidjax.searches.custom import Search
from fidjax.searches.options import Options, OracleMaker, Sizes
from fidjax.searches.rules import MAX_RULES
from fidjax.tables.markers import Markers
from fidjax.tables.roles import Sampling
from fidjax.types import Column, Estimator, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client


@public_call()
def audit(
    X: TableLike,
    y: Column | None = None,
    *,
    sensitive: TableLike | None = None,
    model: Estimator | None = None,
    prediction: Column | None = None,
    notion: Notion = "shap",
    holdout: float | Column = 0.2,
    seed: int = 0,
    weights: Column | None = None,
    groups: Column | None = None,
    ignore: Collection[Name] = (),
    categorical: Collection[Name] = (),
    missing: Markers = (),
    importances: TableLike | None = None,
    background: TableLike | None = None,
    output: str | None = None,
    target_class: object = None,
    threshold: float | None = None,
    offset: Column | None = None,
    feature_groups: GivenGroups | None = None,
    samples: int | None = None,
    package: bool = False,
    fit_rows: int | None = None,
    checks: Collection[Check] | None = None,
    known: Known = None,
    method: str | Search = "best",
    oracle: OracleMaker | None = None,
    measure: str = "both",
    sizes: Sizes = None,
    part: str = "all",
    link: str = "linear",
    alpha: float = 0.05,
    negligible: float = 0.01,
    max_rules: int = MAX_RULES,
    game: GameSettings = GameSettings(),
    linear: LinearSettings = LinearSettings(),
    encoding: str | None = None,
    chunk_rows: int | None = None,
    resume: str | Path | None = None,
    client: "Client | None" = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    worker_device: str | None = None,
) -> Audit:
    """Find what may be wrong with a table and for whom, and where a feature matters more or less than for everyone.

    Subgroups are chosen on training rows, and measured and tested on held-out rows. Whatever is sampled, set aside
    or assumed is in the audit's `notes`, and is also given as a `FidjaxWarning`. A mistake raises `InputError`.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Audit
        Its `flaws` are facts about the table, its `leads` say what to look into, and its `findings` are the
        confirmed disparities, best first.

    Examples
    --------
    >>> from fidjax.datasets import planted
    >>> task = planted()
    >>> result = audit(task.X, task.y, sensitive=["age", "sex", "race"])
    >>> result.leads[["check", "feature"]].iloc[0].tolist(), result.findings["feature"].iloc[0]
    (['reliability', 'x2'], 'x2')
    """
    measure = "signed" if notion == "linear" and measure == "both" else measure
    options = Options(method, oracle, measure, sizes, part, link, alpha, negligible, max_rules, game, linear, seed)
    if importances is not None and notion == "linear":
        raise InputError("LIN-FID uses no importances. Leave them out, or choose another notion.")
    options.check_suits(is_linear=notion == "linear")
    entries = entries_of(known)
    with running(device, memory, progress, worker_device) as notes:
        settings = explain_settings(notion, background, output, target_class, samples, package, seed)
        request = table_request(
            X,
            y,
            sensitive,
            Sampling(holdout, weights, groups),
            seed,
            ignore=ignore,
            categorical=categorical,
            feature_groups=feature_groups,
            settings=settings,
            model=model,
            importances=importances,
            threshold=threshold,
            offset=offset,
            prediction=prediction,
            missing=missing,
            encoding=encoding,
        )
        folder = None if resume is None else Path(resume)
        request = replace(
            request, fit_rows=fit_rows, chunk_rows=chunk_rows, client=client, checks=named_checks(checks), resume=folder
        )
        return audit_of(
            run_audits(replace(request, seeks=Seeks.FLAWS, statistics=own_checks(checks)), options),
            notes,
            alpha,
            entries,
        )
