"""What every family of models must pass. To add a family, put one of its models in `zoo.BUILDERS`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fidjax
from fidjax.explainers import shap
from fidjax.models.files import load_model
from fidjax.models.opening import open_model
from tests.helpers import interventional, noting
from tests.models.zoo import BUILDERS, HELD_OUT, QUICK, SEX, YES, specimen

pytestmark = noting("has no link", "records no column names")


@pytest.fixture(params=BUILDERS)
def one(request, monkeypatch):
    monkeypatch.setattr(shap, "LIBRARY_WORK", 0)  # so small a job would go to the booster's own code
    return specimen(request.param)


def explained(one, table, model=None, **options):
    return fidjax.explain(model or one.model, table, **{"background": one.table[100:106], "samples": 6} | options)


def assert_same(ours, expected):
    pd.testing.assert_frame_equal(ours, expected, atol=1e-5, rtol=1e-5)


def test_values_add_up_to_the_users_own_prediction(one):
    output = np.asarray(one.output(one.table), float)
    against_rows = explained(one, one.table).sum(axis=1)
    np.testing.assert_allclose(against_rows, output - output[100:106].mean(), atol=1e-4)
    assert np.ptp(fidjax.explain(one.model, one.table[:50], samples=6).sum(axis=1) - output[:50]) < 1e-4


def test_values_are_shapley_values_with_gaps_and_without(one):
    rows = one.table.iloc[[0, one.table.isna().sum(axis=1).argmax()]]
    ours = explained(one, rows, samples=3000)
    assert ours.attrs["fidjax"]["explainer"].startswith(one.explainer)
    exact = [interventional(one.output, rows.iloc[at], one.table[100:106]) for at in range(2)]
    np.testing.assert_allclose(ours, exact, atol=0.02 if one.explainer == "permutation" else 1e-4)


def test_reordered_columns_give_the_same_values(one):
    if callable(one.model):
        pytest.skip("a function has only the columns' order to go by")
    ours, in_order = (explained(one, one.table[:9].iloc[:, ::step], samples=3000) for step in (-1, 1))
    assert list(ours) == list(one.table)[::-1]
    np.testing.assert_allclose(ours[list(one.table)], in_order, atol=0.005 if one.explainer == "permutation" else 1e-5)


def test_a_subset_that_lacks_a_level_keeps_its_values(one):
    rows = one.table[:60]
    subset = rows[rows["city"] != "Bonn"].copy() if "city" in rows else rows[rows["c"] > rows["c"].min()]
    for name in subset.select_dtypes("category"):
        subset[name] = subset[name].cat.remove_unused_categories()
    assert_same(explained(one, subset), explained(one, rows).loc[subset.index])


def test_parts_and_files_change_nothing(one, tmp_path):
    rows = one.table[:120].sort_values(one.table.columns[-1], ignore_index=True)  # so that each part lacks levels
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    whole = explained(one, rows)
    for table in (rows, tmp_path / "rows.csv", tmp_path / "rows.parquet"):
        assert_same(explained(one, table, chunk_rows=50), whole)


def test_a_saved_model_gives_the_same_values(one, tmp_path):
    one.save(one.model, tmp_path / "model.ubj")
    loaded = load_model(tmp_path / "model.ubj", trust=one.save.__name__ == "pickled")
    assert_same(explained(one, one.table[:40], loaded), explained(one, one.table[:40]))


@pytest.mark.parametrize("is_saved", [False, True])
def test_decisions_and_probabilities_are_the_users_own(one, is_saved, tmp_path):
    model = one.model
    if not hasattr(model, "predict_proba"):
        pytest.skip("its scale is learnt from the target, as the next test checks")
    if is_saved:
        one.save(model, tmp_path / "model.ubj")
        model = load_model(tmp_path / "model.ubj", trust=True)
    chance, label = open_model(model, one.table).predictions(one.table)
    np.testing.assert_allclose(chance, one.model.predict_proba(one.table)[:, 1], atol=1e-6)
    np.testing.assert_array_equal(label, one.model.predict(one.table))


@noting("little better than chance", "scored as a classifier")
def test_scores_and_metrics_are_scikit_learns(one):
    options = {"background": one.table[100:106], "samples": 6, "holdout": HELD_OUT}
    audit = fidjax.audit(one.table, one.y, model=one.model, sensitive=SEX, **options, **QUICK)
    y, score, women = one.y[HELD_OUT], np.asarray(one.score(one.table[HELD_OUT])), SEX["sex"] == "f"
    ours, inside = fidjax.followup.fairness(audit, women)["subgroup"], women[HELD_OUT].to_numpy()
    if one.y is not YES:
        assert audit.info["score"]["R²"] == pytest.approx(metrics.r2_score(y, score), abs=1e-4)
        assert ours["RMSE"] == pytest.approx(metrics.root_mean_squared_error(y[inside], score[inside]), abs=1e-4)
        return
    assert audit.info["score"]["AUC"] == pytest.approx(metrics.roc_auc_score(y, score), abs=1e-4)
    if one.label:
        label = np.asarray(one.label(one.table[HELD_OUT]), int)
        assert audit.info["score"]["accuracy"] == pytest.approx(metrics.accuracy_score(y, label))
        assert ours["TPR"] == pytest.approx(metrics.recall_score(y[inside], label[inside]))
        assert ours["positive rate"] == pytest.approx(label[inside].mean())
