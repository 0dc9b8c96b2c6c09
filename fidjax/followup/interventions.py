"""Change the model, and measure again on the held-out rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.protocol import Tests
from fidjax.encoding.profiles import Profiles
from fidjax.errors import InputError
from fidjax.followup.fairness import metrics_on, scoring_of
from fidjax.pipeline.confirm import estimate
from fidjax.pipeline.explain import explainer_of, settings_like
from fidjax.pipeline.modelling import refit_model
from fidjax.pipeline.prepare import Fitted
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.pipeline.run import Run
from fidjax.results.audit import Audit
from fidjax.tables.parts import View
from fidjax.tables.rows import Rows


def _refittable(run: Run) -> Fitted:
    if run.prepared.model is None or not isinstance(run.tallied.check, ImportanceCheck):
        raise InputError("An intervention needs a model and its importances. Use fidjax.audit with shap, lime or grad.")
    scoring_of(run)
    if run.options.part == "use":
        raise InputError("The use part is defined by the first model. Intervene on an audit with part='all'.")
    if not hasattr(run.prepared.model.raw, "fit"):
        raise InputError("This model cannot be fitted again. Audit an estimator that has a fit method.")
    return run.prepared.fitted


def _before_and_after(audit: Audit, id: int, change: View) -> pd.DataFrame:
    run, subgroup, tables = audit.run, audit.subgroup(id), {}
    column = run.column_of(id)
    for when, held_out in (("before", run.tallied.held_out), ("after", run.tallied.held_out.viewed(change))):
        table = tables[when] = metrics_on(held_out, subgroup, scoring_of(run))
        if column is not None:
            figures = estimate(run.tallied, held_out, Tests([subgroup], np.array([column]))).iloc[0]
            means, fid = figures[["in_subgroup", "population", "fid"]], figures[["fid", "ci_low", "ci_high"]]
            table.loc["importance", ["subgroup", "everyone", "difference"]] = means.to_numpy()
            table.loc["FID", ["subgroup", "subgroup_low", "subgroup_high"]] = fid.to_numpy()
    return pd.concat(tables, axis=1)


def separate_model(audit: Audit, id: int) -> pd.DataFrame:
    """Fit the same kind of model to a subgroup's training rows, and let it decide for that subgroup.

    A tree model measures SHAP values from its own rows' mean, which shrinks a signed FID by construction. Audit
    with a `background` to keep one baseline, and judge by the metrics.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int
        A lead or a candidate.

    Returns
    -------
    DataFrame
        The metrics of `fairness`, the feature's importance and its FID, under the headings "before" and "after".
        A lead that is not about one feature has only the metrics.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> separate_model(audit, audit.findings.index[0])["after"].index.tolist()
    ['mean absolute error', 'RMSE', 'bias', 'importance', 'FID']
    """
    subgroup, run = audit.subgroup(id), audit.run
    (features, first_model, settings), kinds = _refittable(run), run.prepared.kinds

    def is_inside(rows: Rows) -> np.ndarray:
        return subgroup.members(Profiles.of(rows.sensitive, kinds)) > 0.5

    with run.resumed():
        own = features.sample.where(is_inside(features.sample))
        if len(own) < MIN_TRAINING_ROWS:
            raise InputError(
                f"The subgroup has {len(own)} training rows; a model of its own needs {MIN_TRAINING_ROWS}."
            )
        model = refit_model(first_model, features, own)
        explainer = explainer_of(model, features, settings_like(run.explained, settings), run.tallied.counts.held_out)

        def change(rows: Rows) -> Rows:
            importances, predicted, inside = np.array(rows.importances, float), rows.predicted.copy(), is_inside(rows)
            if inside.any():
                importances[inside] = explainer(rows.where(inside))[rows.importances.columns]
                predicted[inside] = np.column_stack(model.predictions(rows.features[inside]))
            table = pd.DataFrame(importances, rows.importances.index, rows.importances.columns)
            return replace(rows, importances=table, predicted=predicted)

        return _before_and_after(audit, id, change)


def drop_feature(audit: Audit, id: int) -> pd.DataFrame:
    """Fit the model again without the feature of a lead or a candidate; for a direct lead, without the attribute.

    The feature's importance is then 0 by construction. Judge by the metrics, since others may stand in for it.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int
        A lead or a candidate.

    Returns
    -------
    DataFrame
        As `separate_model` gives it.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> errors = drop_feature(audit, audit.findings.index[0]).loc["RMSE"]
    >>> bool(errors["after", "subgroup"] > errors["before", "subgroup"])
    True
    """
    audit.subgroup(id)
    run, dropped = audit.run, audit.run.features_of(id)
    features, first_model, _ = _refittable(run)
    if not dropped:
        raise InputError(f"Lead {id} is about the target, and has no feature to drop. Try separate_model.")
    dropped = features.groups.columns(dropped)
    if dropped[0] not in features.sample.features:
        raise InputError(
            f"{dropped[0]!r} is the notion's own column, and no feature. Audit again with ignore=, to drop one."
        )
    # A pipeline may ask for the column by name, so it stays, with one value in every row.
    usual = {name: features.sample.features[name].dropna().iloc[0] for name in dropped}

    def flattened(rows: Rows) -> Rows:
        table = rows.features.copy(deep=False)
        for name, value in usual.items():
            table[name] = pd.Series(value, table.index).astype(table[name].dtype)
        return replace(rows, features=table)

    with run.resumed():
        model = refit_model(first_model, features, flattened(features.sample))

        def change(rows: Rows) -> Rows:
            rows = rows.with_predictions(model.predictions(flattened(rows).features)) if len(rows) else rows
            return replace(rows, importances=rows.importances * 0.0)

        return _before_and_after(audit, id, change)
