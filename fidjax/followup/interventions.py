"""Change the model or its training rows, fit it again, and measure what that did."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.errors import InputError, check_columns, listed
from fidjax.followup.trials import Trial
from fidjax.notices import note
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.tables.frames import is_number
from fidjax.tables.parts import View
from fidjax.tables.rows import Rows
from fidjax.types import Column, Name


def _enough(rows: Rows, whose: str) -> Rows:
    if len(rows) < MIN_TRAINING_ROWS:
        raise InputError(f"{whose} {len(rows)} training rows; a model of its own needs {MIN_TRAINING_ROWS}.")
    return rows


def _about_feature(trial: Trial, feature: Name | None) -> tuple[Trial, list[Name]]:
    """The trial that follows the feature, and the table's columns that make it up."""
    run, id, features = trial.run, trial.choice.id, trial.run.prepared.fitted.features
    if feature is not None:
        check_columns([feature], [*features.given, *features.groups.members], "feature")
        names, trial = [feature], replace(trial, column=run.first_column_of([feature]))
    elif id is None:
        raise InputError("A mask names no feature. Give one as feature.")
    elif not (names := run.features_of(id)):
        raise InputError(f"Lead {id} is about the target, and has no feature to drop or blank. Try drop_labels.")
    columns = features.groups.columns(names)
    if columns[0] not in features.sample.features:
        raise InputError(
            f"{columns[0]!r} is the notion's own column, and not a feature. Audit again with ignore=, to drop one."
        )
    return trial, columns


def _against_refit(trial: Trial, after: View) -> pd.DataFrame:
    return trial.results(after, trial.decided_by(trial.fitted_on(trial.training)))


def separate_model(audit: Audit, id: int | Column) -> pd.DataFrame:
    """Fit the same kind of model to a subgroup's training rows, and let it decide for that subgroup.

    Any new fit differs from the audited model, so judge by the effect against the control. The control decides for
    the subgroup too, but is fitted to all training rows.

    A tree model measures SHAP values from its own rows' mean, which shrinks a signed FID by construction. Audit
    with a `background` to keep one baseline, and judge by the metrics.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int, or a value for each row
        The id of a lead or a candidate, or a mask.

    Returns
    -------
    DataFrame
        The metrics of `fairness`, also for the `others` outside the subgroup, under four headings. "before" is the
        audited model, "after" the intervention, and "control" a model that is fitted the same way without it.
        "effect" is "after" less "control", with a 95% interval from paired rows; the calibration error has none.
        Where there is one feature, two more rows give its importance and its FID.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> separate_model(audit, audit.findings.index[0])["after"].index.tolist()
    ['mean absolute error', 'RMSE', 'bias', 'importance', 'FID']
    """
    trial = Trial.of(audit, id)
    with trial.run.resumed():
        subgroup_rows = _enough(trial.training.where(trial.is_inside(trial.training)), "The subgroup has")
        after, control = (
            trial.decided_by(trial.fitted_on(rows), only_inside=True) for rows in (subgroup_rows, trial.training)
        )
        return trial.results(after, control)


def drop_feature(audit: Audit, id: int | Column, feature: Name | None = None) -> pd.DataFrame:
    """Fit the model again without the feature of a lead or a candidate; for a direct lead, without the attribute.

    The feature's importance is then 0 by construction. Judge by the metrics, since others may stand in for it.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int, or a value for each row
        The id of a lead or a candidate, or a mask.
    feature : column name, optional
        The feature to drop. A mask needs it.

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
    >>> bool(errors["effect", "subgroup_low"] > 0)
    True
    """
    trial, dropped = _about_feature(Trial.of(audit, id), feature)
    # A pipeline may ask for the column by name, so it stays, with one value in every row.
    usual = {name: next(iter(trial.training.features[name].dropna()), np.nan) for name in dropped}

    def flattened(rows: Rows) -> Rows:
        table = rows.features.copy(deep=False)
        for name, value in usual.items():
            table[name] = pd.Series(value, table.index).astype(table[name].dtype)
        return replace(rows, features=table)

    with trial.run.resumed():
        decided = replace(trial, column=None).decided_by(trial.fitted_on(flattened(trial.training)), flattened)
        return _against_refit(trial, lambda rows: decided(rows).with_importances(rows.importances * 0.0))


def _typical(column: pd.Series) -> object:
    """One of its own values, which therefore suits its dtype."""
    if (known := column.dropna()).empty:
        raise InputError(f"{column.name!r} has no value outside the subgroup. Use drop_feature.")
    return known.quantile(0.5, "nearest") if is_number(known) else known.mode().iloc[0]


def _replaced_inside(trial: Trial, values: dict[Name, object]) -> View:
    is_inside = trial.is_inside

    def replaced(rows: Rows) -> Rows:
        table, inside = rows.features.copy(deep=False), is_inside(rows)
        for name, value in values.items():
            is_flag = pd.isna(value) and table[name].dtype == bool
            table[name] = (table[name].astype(float) if is_flag else table[name]).mask(inside, value)
        return replace(rows, features=table)

    return replaced


def blank_feature(audit: Audit, id: int | Column, feature: Name | None = None) -> pd.DataFrame:
    """Treat a feature as missing for a subgroup, in fitting and in predicting. It suits a column that is wrong there.

    A model that takes no missing values gets the others' median, or their commonest level, and a warning says so.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int, or a value for each row
        The id of a lead or a candidate, or a mask.
    feature : column name, optional
        The feature to blank. A mask needs it.

    Returns
    -------
    DataFrame
        As `separate_model` gives it.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> bool(blank_feature(audit, task.group, "x2").at["RMSE", ("effect", "subgroup_low")] > 0)
    True
    """
    trial, columns = _about_feature(Trial.of(audit, id), feature)
    with trial.run.resumed():
        try:
            blanked = _replaced_inside(trial, dict.fromkeys(columns, np.nan))
            model = trial.fitted_on(blanked(trial.training))
        except InputError:
            others = trial.training.features[~trial.is_inside(trial.training)]
            blanked = _replaced_inside(trial, {name: _typical(others[name]) for name in columns})
            model = trial.fitted_on(blanked(trial.training))
            note(f"The model takes no missing values, so the subgroup got the others' typical {listed(columns)}.")
        return _against_refit(trial, trial.decided_by(model, blanked))


def drop_labels(audit: Audit, id: int | Column) -> pd.DataFrame:
    """Fit the model again without a subgroup's labels. It suits labels that are wrong there.

    The subgroup's own metrics still rest on those labels. So judge by the `others`, and by its positive rate.

    Parameters
    ----------
    audit : Audit
        One that still has its rows, with a target and a model that can be fitted again.
    id : int, or a value for each row
        The id of a lead or a candidate, or a mask.

    Returns
    -------
    DataFrame
        As `separate_model` gives it.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["x2", "x3"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> bool(drop_labels(audit, task.group).at["RMSE", ("effect", "others_high")] < 0)
    True
    """
    trial = Trial.of(audit, id)
    with trial.run.resumed():
        others = _enough(trial.training.where(~trial.is_inside(trial.training)), "Everyone else has")
        return _against_refit(trial, trial.decided_by(trial.fitted_on(others)))
