"""Change the model, and measure again on the held-out rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fidjax.api.live import Live
from fidjax.api.studies import ImportanceStudy
from fidjax.encoding.profiles import Profiles
from fidjax.errors import InputError
from fidjax.explainers.explainer import Explainer
from fidjax.followup.fairness import metrics_on, scoring_of
from fidjax.models.model import Model
from fidjax.results.audit import Audit
from fidjax.tables.parts import Rows
from fidjax.tallies.importances import MEASURES
from fidjax.tallies.tally import MIN_TRAINING_ROWS


def _refittable(audit: Audit) -> Any:
    live = audit._data()
    if live.model is None or not isinstance(live.study, ImportanceStudy):
        raise InputError("An intervention needs a model and its importances. Use fidjax.audit with shap, lime or grad.")
    scoring_of(audit)
    if live.study.options.part == "use":
        raise InputError("The use part is defined by the first model. Intervene on an audit with part='all'.")
    if not hasattr(live.model.raw, "fit"):
        raise InputError("This model cannot be fitted again. Audit an estimator that has a fit method.")
    return live


def _compare(audit: Audit, id: int, live: Live, change: Callable[[Rows], Rows]) -> pd.DataFrame:
    study, row, subgroup = live.study, audit.candidates.loc[id], audit._subgroup(id)
    column = np.array([MEASURES.index(row["measure"])]), np.array([study.names.index(row["feature"])])
    tables = {}
    for when, parts in (
        ("before", study.parts),
        ("after", study.parts.viewed(lambda rows: change(rows.where(rows.held)))),
    ):
        table = metrics_on(parts, study.kinds, subgroup, scoring_of(audit))
        held = study.estimate([subgroup], *column, (parts, study.kinds)).iloc[0]
        table.loc["importance", ["subgroup", "everyone", "difference"]] = held[
            ["in_subgroup", "population", "fid"]
        ].to_numpy()
        table.loc["FID", ["subgroup", "subgroup_low", "subgroup_high"]] = held[["fid", "ci_low", "ci_high"]].to_numpy()
        tables[when] = table
    return pd.concat(tables, axis=1)


def _replaced(rows: Rows, where: np.ndarray, model: Model, explainer: Explainer) -> Rows:
    importances, predictions = np.array(rows.importances, float), np.array(rows.predictions)
    if where.any():
        features = rows.features[where]
        importances[where], predictions[where] = (explainer(features), model.predictions(features[model.columns]))
    return replace(rows, importances=pd.DataFrame(importances, None, rows.importances.columns), predictions=predictions)


def separate_model(audit: Audit, id: int) -> pd.DataFrame:
    """Fit the same kind of model to the subgroup's training rows, and let it decide for the subgroup.

    Returns the metrics, the feature's importance and its FID, under the headings 'before' and 'after'.
    """
    subgroup, live = audit._subgroup(id), _refittable(audit)
    setup, kinds = live.setup, live.study.kinds

    def inside(rows: Rows) -> np.ndarray:
        return subgroup.members(Profiles.of(rows.sensitive, kinds)) > 0.5

    with live.running():
        own = setup.sample.where(inside(setup.sample))
        if len(own) < MIN_TRAINING_ROWS:
            raise InputError(
                f"The subgroup has {len(own)} training rows; a model of its own needs {MIN_TRAINING_ROWS}."
            )
        model = setup.refit(live.model, own)
        explainer = Explainer(model, setup.sample.features, setup.settings)
        return _compare(audit, id, live, lambda rows: _replaced(rows, inside(rows), model, explainer))


def drop_feature(audit: Audit, id: int) -> pd.DataFrame:
    """Fit the model again without the candidate's feature. Returns what `separate_model` does.

    The feature's importance is then 0 by construction: look at the metrics, since others may stand in for it.
    """
    audit._subgroup(id)
    live, feature = _refittable(audit), audit.candidates.at[id, "feature"]
    setup = live.setup
    # A pipeline may ask for the column by name, so it stays, with one value in every row.
    usual = setup.sample.features[feature].dropna().iloc[0]

    def flattened(rows: Rows) -> Rows:
        features = rows.features.copy(deep=False)
        features[feature] = pd.Series(usual, features.index).astype(features[feature].dtype)
        return replace(rows, features=features)

    with live.running():
        model = setup.refit(live.model, flattened(setup.sample))

        def change(rows: Rows) -> Rows:
            features = flattened(rows).features[model.columns]
            predictions = model.predictions(features) if len(rows) else rows.predictions
            return replace(rows, importances=rows.importances * 0.0, predictions=predictions)

        return _compare(audit, id, live, change)
