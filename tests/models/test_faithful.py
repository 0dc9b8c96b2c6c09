"""Models that are not what their trees, their slopes or their class suggest."""

import copy

import catboost
import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
import xgboost
from scipy import sparse
from scipy.special import logit
from sklearn import linear_model, multiclass, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, SplineTransformer, StandardScaler

import fidjax
from fidjax.explainers import shap
from fidjax.models.files import load_model
from fidjax.models.opening import open_model
from tests.helpers import noting
from tests.models.zoo import AMOUNT, CITY, HELD_OUT, NUMBERS, QUICK, QUIET_CATBOOST, SEX, YES, network, specimen

CODES = pd.Categorical(CITY).codes
FEW = {"n_estimators": 5}
QUIET = {"verbose": -1, **FEW}


@pytest.fixture(autouse=True)
def our_own_kernels(monkeypatch):
    monkeypatch.setattr(shap, "LIBRARY_WORK", 0)


def assert_adds_up(values, output):
    assert np.ptp(output) > 0.1
    assert np.ptp(values.sum(axis=1).to_numpy() - output) < 1e-4 * np.ptp(output)


def with_levels(*levels):
    return NUMBERS.assign(city=np.array(levels)[CODES])


def one_hot(final):
    coding = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["city"]), remainder="passthrough")
    return make_pipeline(coding, final)


def test_xgboost_takes_a_sparse_tables_absent_entries_as_missing():
    table = sparse.csr_matrix(np.eye(4)[CODES])
    model = xgboost.XGBRegressor(**FEW).fit(table, AMOUNT)
    assert_adds_up(fidjax.explain(model, table), model.predict(table))
    table.data[0] = 0
    with pytest.raises(fidjax.InputError, match="stores some zeros"):
        fidjax.explain(model, table)


def test_xgboost_keeps_levels_that_are_not_ascii():
    table = with_levels("Köln", "Zürich", "Åre", "Bern").astype({"city": "category"}).sort_values("city")
    model = xgboost.XGBRegressor(enable_categorical=True, **FEW).fit(table, AMOUNT[table.index])
    subset = table[table["city"] != "Köln"]
    assert_adds_up(fidjax.explain(model, subset, chunk_rows=100, background=subset[:3]), model.predict(subset))


def test_a_lightgbm_forest_of_classes_is_explained_in_log_odds():
    model = lightgbm.LGBMClassifier(boosting_type="rf", subsample=0.7, subsample_freq=1, **QUIET).fit(NUMBERS, YES)
    assert_adds_up(fidjax.explain(model, NUMBERS), logit(model.predict_proba(NUMBERS)[:, 1]))


def test_dart_is_explained_by_its_trees():
    model = xgboost.XGBRegressor(booster="dart", rate_drop=0.4, max_depth=3, **FEW).fit(NUMBERS, AMOUNT)
    values = fidjax.explain(model, NUMBERS, background=NUMBERS[:5])
    assert values.attrs["fidjax"]["explainer"].startswith("tree")
    assert_adds_up(values, model.predict(NUMBERS))


def test_xgboost_takes_infinity_as_its_wrapper_does():
    model, table = xgboost.XGBRegressor(**FEW).fit(NUMBERS, AMOUNT), NUMBERS.copy()
    table.loc[:3, "a"] = np.inf, -np.inf, 1e300, np.nan
    assert_adds_up(fidjax.explain(model, table), model.predict(table))


def test_lightgbm_rounds_an_array_of_integers_as_it_does_itself():
    times = 1_700_000_000 + np.random.default_rng(0).integers(0, 3600, (500, 2))
    model = lightgbm.LGBMRegressor(**QUIET).fit(times, np.sin((times[:, 0] - 1.7e9) / 300))
    np.testing.assert_allclose(fidjax.explain(model, times), model.predict(times, pred_contrib=True)[:, :-1], atol=1e-5)


def test_a_sum_of_catboost_models_keeps_its_trees_and_its_link():
    members = [catboost.CatBoostClassifier(5, random_seed=at, **QUIET_CATBOOST).fit(NUMBERS, YES) for at in (0, 1)]
    model = catboost.sum_models(members, [0.5, 0.5])
    assert_adds_up(fidjax.explain(model, NUMBERS), model.predict(NUMBERS))
    chance = open_model(model, NUMBERS).predictions(NUMBERS).score
    np.testing.assert_allclose(chance, model.predict(NUMBERS, "Probability")[:, 1])


class Exponentiated(xgboost.XGBRegressor):
    def predict(self, rows):
        return np.exp(super().predict(rows) / 3)


@noting("in a way of its own")
@pytest.mark.parametrize(
    "model",
    [
        Exponentiated(**FEW),
        lightgbm.LGBMRegressor(linear_tree=True, **QUIET),
        lightgbm.LGBMRegressor(reg_sqrt=True, **QUIET),
        linear_model.PoissonRegressor(alpha=0),
    ],
)
def test_a_prediction_that_is_no_sum_of_leaves_or_slopes_still_adds_up(model):
    model.fit(NUMBERS, AMOUNT + 20)
    values = fidjax.explain(model, NUMBERS[:30], output="value", background=NUMBERS[40:41], samples=4)
    assert_adds_up(values, model.predict(NUMBERS[:30]))


def test_one_of_several_classes_adds_up():
    vectors = xgboost.XGBClassifier(multi_strategy="multi_output_tree", **FEW).fit(NUMBERS, CODES)
    margins = vectors.predict(NUMBERS, output_margin=True)
    assert_adds_up(fidjax.explain(vectors, NUMBERS, target_class=1), margins[:, 1])
    symmetric = catboost.CatBoostClassifier(9, depth=3, **QUIET_CATBOOST).fit(NUMBERS, CITY)
    margins = symmetric.predict(NUMBERS, prediction_type="RawFormulaVal")
    assert_adds_up(fidjax.explain(symmetric, NUMBERS, target_class="Linz"), margins[:, 2])
    pairs = svm.SVC(kernel="linear").fit(NUMBERS, pd.qcut(AMOUNT, 4, labels=False))
    values = fidjax.explain(pairs, NUMBERS[:20], target_class=1, samples=4, background=NUMBERS[:2])
    assert_adds_up(values, pairs.decision_function(NUMBERS[:20])[:, 1])


@noting("given to the model as its level", "went to the model as")
@pytest.mark.parametrize("levels", [(" p", " q", " r", " s"), ("p", "?", "r", "s"), ("p", "NA", "r", "s")])
def test_a_files_levels_are_spelt_as_the_model_knows_them(levels, tmp_path):
    with_levels(*levels).to_csv(tmp_path / "rows.csv", index=False)
    table = pd.read_csv(tmp_path / "rows.csv")
    model = one_hot(linear_model.Ridge()).fit(table, AMOUNT)
    assert_adds_up(fidjax.explain(model, tmp_path / "rows.csv"), model.predict(table))


def test_codes_that_the_model_knows_as_text_are_text_from_a_file_too(tmp_path):
    table = with_levels(*"0123").astype({"city": "category"})
    table.to_csv(tmp_path / "rows.csv", index=False)
    model = lightgbm.LGBMRegressor(**QUIET).fit(table, AMOUNT)
    assert_adds_up(fidjax.explain(model, tmp_path / "rows.csv", categorical=["city"]), model.predict(table))


def test_xgboosts_whole_number_levels_survive_gaps_and_parquet(tmp_path):
    table = NUMBERS.assign(city=pd.Series(CODES, dtype="category").mask(NUMBERS.index < 100))
    table.to_parquet(tmp_path / "rows.parquet")
    model = xgboost.XGBRegressor(enable_categorical=True, **FEW).fit(table, AMOUNT)
    assert_adds_up(fidjax.explain(model, tmp_path / "rows.parquet", chunk_rows=100), model.predict(table))


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(**FEW),
        multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
        catboost.CatBoostClassifier(3, loss_function="MultiLogloss", **QUIET_CATBOOST),
    ],
)
def test_several_labels_are_refused(model):
    with pytest.raises(fidjax.InputError, match="several targets"):
        fidjax.explain(model.fit(NUMBERS, np.column_stack([YES, CODES == 1])), NUMBERS)


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(linear_model.LogisticRegression(), {"C": [1]}, cv=2),
        CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2),
        KNeighborsClassifier(),
        GridSearchCV(linear_model.LogisticRegression(), {"C": [1]}, cv=2, scoring="roc_auc"),
        TunedThresholdClassifierCV(linear_model.LogisticRegression(), cv=2),
        make_pipeline(SelectKBest(k=2), SplineTransformer(), linear_model.LogisticRegression()),
    ],
)
def test_scikit_learns_own_models_load_from_skops_without_trust(model, tmp_path):
    skops.io.dump(model.fit(NUMBERS, YES), tmp_path / "model.skops")
    np.testing.assert_array_equal(load_model(tmp_path / "model.skops").predict(NUMBERS), model.predict(NUMBERS))


def test_a_frozen_model_is_fitted_again_for_a_subgroup():
    y, model = AMOUNT + 4 * NUMBERS["a"] * (SEX["sex"] == "f"), linear_model.Ridge()
    audit = fidjax.audit(NUMBERS, y, model=FrozenEstimator(model.fit(NUMBERS, y)), sensitive=SEX, **QUICK)
    errors = fidjax.followup.separate_model(audit, audit.candidates.index[0]).loc["RMSE"]
    assert errors["after", "subgroup"] < 0.8 * errors["before", "subgroup"]


def test_scikit_learns_settings_reach_our_threads():
    with sklearn.config_context(transform_output="pandas"):
        scaling = make_column_transformer((StandardScaler(), ["a", "b"]))
        model = make_pipeline(SimpleImputer(), scaling, linear_model.Ridge()).fit(NUMBERS, AMOUNT)
        assert_adds_up(fidjax.explain(model, NUMBERS, chunk_rows=100), model.predict(NUMBERS))


@pytest.mark.parametrize("model", [xgboost.XGBClassifier(**FEW), catboost.CatBoostClassifier(20, **QUIET_CATBOOST)])
def test_an_unfitted_booster_takes_any_two_classes(model):
    audit = fidjax.audit(NUMBERS, YES + 1, model=model, sensitive=SEX, holdout=HELD_OUT, **QUICK)
    assert audit.info["score"]["accuracy"] > 0.65


@noting("has settings for its columns")
def test_settings_by_position_stay_with_their_columns():
    model, table = xgboost.XGBRegressor(monotone_constraints=(1, 0, 0, 0), **FEW), NUMBERS.assign(city=CITY)
    audit = fidjax.audit(table, 3 * CODES - 2 * table["a"], model=model, sensitive=SEX, **QUICK)
    assert audit.evaluate(table["a"] > 0).query("feature == 'a' and measure == 'signed'")["fid"].item() > -0.05


@pytest.mark.skipif("clip" not in MaxAbsScaler().get_params(), reason="it clips from scikit-learn 1.8 on")
def test_a_clipped_scaling_is_flat_past_its_range():
    model = make_pipeline(MaxAbsScaler(clip=True), linear_model.Ridge()).fit(NUMBERS, AMOUNT)
    inside, beyond = fidjax.explain(model, NUMBERS[:2].assign(a=[0.0, 50.0]), "grad")["a"]
    assert (inside, beyond) == pytest.approx((model[1].coef_[0] / model[0].scale_[0], 0))


def test_lime_draws_the_codes_that_a_pipeline_encodes():
    table = NUMBERS.assign(city=np.arange(len(NUMBERS)) % 10)
    model = one_hot(linear_model.Ridge()).fit(table, AMOUNT + 2 * (table["city"] % 2))
    told, untold = (fidjax.explain(model, table, "lime", categorical=names) for names in (["city"], ()))
    pd.testing.assert_frame_equal(untold, told)


def test_a_random_model_is_noted():
    rng = np.random.default_rng(0)
    with pytest.warns(fidjax.FidjaxWarning, match="other predictions each time"):
        fidjax.explain(lambda rows: rows["a"] + rng.normal(size=len(rows)), NUMBERS[:9], samples=2)


@pytest.mark.parametrize("name", ["jax_function", "torch_module", "keras_model"])
def test_a_networks_gradients_are_its_slopes(name):
    rows, model = NUMBERS[:20], specimen(name).model
    slopes = np.hstack([(network(rows + step) - network(rows - step)) / 2e-5 for step in 1e-5 * np.eye(3)])
    np.testing.assert_allclose(fidjax.explain(model, rows, "grad"), slopes, atol=1e-5)
    assert_adds_up(fidjax.explain(model, rows, "integrated", samples=512), network(rows)[:, 0])


def test_a_module_in_training_mode_is_left_in_it():
    evaluating = specimen("torch_module").model
    training = copy.deepcopy(evaluating).train()
    with pytest.warns(fidjax.FidjaxWarning, match="training mode"):
        values = fidjax.explain(training, NUMBERS[:9], "grad")
    pd.testing.assert_frame_equal(values, fidjax.explain(evaluating, NUMBERS[:9], "grad"))
    assert training.training


def drawn_from_a_key(x):
    return x @ jax.random.normal(jax.random.key(0), (3,))


def recurrent(x):
    return jax.lax.scan(lambda state, one: (jnp.tanh(state + one), None), jnp.zeros(len(x), jnp.float32), x.T)[0]


@pytest.mark.parametrize("function", [drawn_from_a_key, recurrent])
def test_a_jax_function_keeps_its_precision(function):
    own = jax.grad(lambda x: function(x).sum())(jnp.asarray(NUMBERS[:9].to_numpy()))
    np.testing.assert_allclose(fidjax.explain(function, NUMBERS[:9], "grad"), own, atol=1e-6)
