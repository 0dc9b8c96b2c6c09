import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fidjax
from tests.helpers import interventional

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=400), "b b": rng.normal(size=400), "c": rng.integers(0, 3, 400) * 1.0})
MIXED = X.assign(city=rng.choice(["x", "y", "z"], 400))
Y = X["a"] * X["b b"] + X["c"] + 2 * (MIXED["city"] == "y") + 10
THREE = pd.cut(Y, 3, labels=["low", "mid", "top"]).astype(str)


def exact(predict, table, count=3):
    return [interventional(predict, table.iloc[at], table[50:60]) for at in range(count)]


@pytest.mark.parametrize(
    ("model", "y", "options", "method"),
    [
        (linear_model.Ridge(), Y, {}, "predict"),
        (linear_model.LogisticRegression(), Y > 11, {"output": "margin"}, "decision_function"),
    ],
)
def test_linear_models_have_a_closed_form(model, y, options, method):
    ours = fidjax.explain(model.fit(X, y), X[:3], background=X[50:60], **options)
    assert ours.attrs["fidjax"]["explainer"].startswith("linear")
    np.testing.assert_allclose(ours, exact(getattr(model, method), X), atol=1e-10)


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (linear_model.LogisticRegression(), "log-odds"),
        (linear_model.RidgeClassifier(), "decision score"),
        (ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=2), "decision score"),
        (xgboost.XGBClassifier(n_estimators=2), "log-odds"),
    ],
)
def test_a_margin_is_called_log_odds_only_if_it_is(model, unit):
    assert fidjax.explain(model.fit(X, Y > 11), X[:5], output="margin").attrs["fidjax"]["unit"] == unit


def test_a_link_is_not_taken_for_a_linear_model():
    model = linear_model.PoissonRegressor(alpha=0).fit(X, np.exp(X["a"] + X["c"]))
    np.testing.assert_allclose(
        fidjax.explain(model, X[:3], background=X[50:60], samples=4000), exact(model.predict, X), atol=0.05
    )


@jax.enable_x64(True)
def test_permutation_shap_converges_to_shapley_values():
    def jaxed(x):
        return jnp.tanh(x[:, 0] * x[:, 1] * x[:, 2]) + x[:, 0]

    def framed(table):
        return np.tanh(table["a"] * table["b b"] * (table["city"] == "y")) + table["c"]

    neighbours, forest = KNeighborsRegressor().fit(X, Y), ensemble.RandomForestClassifier(5).fit(X, Y > 11)
    for model, predict, table, options in [
        (jaxed, lambda t: jaxed(t.to_numpy()), X, {}),
        (framed, framed, MIXED, {}),
        (neighbours, neighbours.predict, X, {}),
        (forest, forest.predict, X, {"output": "label"}),
    ]:
        ours = fidjax.explain(model, table[:3], background=table[50:60], samples=5000, **options)
        np.testing.assert_allclose(ours, exact(predict, table), atol=0.015)
        np.testing.assert_allclose(ours.sum(axis=1), predict(table[:3]) - np.mean(predict(table[50:60])), atol=1e-6)
        alone = fidjax.explain(model, table[2:3], background=table[50:60], samples=5000, **options)
        np.testing.assert_allclose(alone, ours[2:], atol=1e-12)


def test_a_background_is_never_cut_down():
    ours = fidjax.explain(lambda t: t["a"] ** 2, X[:2], background=X)
    np.testing.assert_allclose(ours["a"], X["a"][:2] ** 2 - (X["a"] ** 2).mean())
    assert "100 background rows, drawn from 400" in fidjax.explain(lambda t: t["a"], X).attrs["fidjax"]["explainer"]


BOOSTERS = [
    lambda: xgboost.XGBRegressor(
        n_estimators=60, enable_categorical=True, early_stopping_rounds=2, learning_rate=0.9, base_score=3
    ),
    lambda: lightgbm.LGBMRegressor(n_estimators=60, early_stopping_round=2, learning_rate=0.9, verbose=-1),
]


@pytest.mark.parametrize("build", BOOSTERS)
def test_boosters_keep_their_base_score_best_iteration_and_category_codes(build):
    table, model = MIXED.astype({"city": "category"}), build()
    model.fit(table[:300], Y[:300], eval_set=[(table[300:], Y[300:])])
    if isinstance(model, xgboost.XGBModel):  # it keeps the rounds after the best, and they would show
        every_round = 0, model.get_booster().num_boosted_rounds()
        assert np.ptp(model.predict(table, iteration_range=every_round) - model.predict(table)) > 0.01
    else:
        assert 0 < model.best_iteration_ < 55
    ours = fidjax.explain(model, table)
    assert np.ptp(ours.sum(axis=1) - model.predict(table)) < 1e-4
    assert ours["city"][MIXED["city"] == "y"].mean() > 1
    for other in (MIXED, MIXED.assign(city=pd.Categorical(MIXED["city"], ["z", "y", "x", "w"]))):
        rows = other[other["city"] != "x"].iloc[:, ::-1]
        pd.testing.assert_frame_equal(fidjax.explain(model, rows), ours.loc[rows.index, rows.columns])


@pytest.mark.parametrize("kind", [xgboost.XGBClassifier, lambda **kw: lightgbm.LGBMClassifier(verbose=-1, **kw)])
@pytest.mark.parametrize("classes", [2, 3])
def test_booster_classifiers_match_shap_bare_or_wrapped(kind, classes):
    model = kind(n_estimators=5).fit(X, pd.qcut(Y, classes, labels=False))
    theirs = shap.TreeExplainer(model).shap_values(X)
    for form in (model, model.get_booster() if hasattr(model, "get_booster") else model.booster_):
        np.testing.assert_allclose(
            fidjax.explain(form, X, target_class=1), theirs[..., 1] if theirs.ndim == 3 else theirs, atol=1e-5
        )
    chances = fidjax.explain(model, X[:3], background=X[50:60], output="probability", target_class=1, samples=3000)
    np.testing.assert_allclose(chances, exact(lambda t: model.predict_proba(t)[:, 1], X), atol=0.01)


@pytest.mark.parametrize("sparse", [0, 1])
def test_a_pipeline_is_explained_in_the_users_columns(sparse):
    gaps = MIXED.assign(a=X["a"].mask(X["c"] == 2))
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    coding = make_column_transformer(
        (OneHotEncoder(), ["city"]), (numbers, ["a"]), remainder="passthrough", sparse_threshold=sparse
    )
    model = make_pipeline(coding, ensemble.RandomForestRegressor(5, max_depth=4)).fit(gaps, Y)
    pieces = shap.TreeExplainer(model[-1]).shap_values(
        pd.DataFrame(coding.transform(gaps)).to_numpy() if not sparse else _dense(coding.transform(gaps))
    )
    ours = fidjax.explain(model, gaps)
    assert ours.attrs["fidjax"]["explainer"].startswith("tree")
    np.testing.assert_allclose(
        ours, np.column_stack([pieces[:, 3:5].sum(1), pieces[:, 5:], pieces[:, :3].sum(1)]), atol=1e-5
    )


def _dense(rows):
    return rows.toarray() if hasattr(rows, "toarray") else rows


def test_a_pipeline_that_mixes_columns_is_explained_by_permutation():
    model = GridSearchCV(make_pipeline(PCA(), linear_model.Ridge()), {"pca__n_components": [2]}).fit(X, Y)
    ours = fidjax.explain(model, X[:3], background=X[50:60])
    assert ours.attrs["fidjax"]["explainer"].startswith("permutation")
    np.testing.assert_allclose(ours, exact(model.predict, X), atol=1e-9)


@pytest.mark.slow
def test_the_shap_package_can_stand_in():
    model = ensemble.RandomForestClassifier(5, max_depth=4).fit(X, THREE)
    ours, theirs = (fidjax.explain(model, X, target_class="top", package=package) for package in (False, True))
    assert "shap package" in theirs.attrs["fidjax"]["explainer"]
    np.testing.assert_allclose(ours, theirs, atol=1e-6)

    def framed(table):
        return table["a"] * (table["city"] == "y")

    np.testing.assert_allclose(
        fidjax.explain(framed, MIXED[:3], background=MIXED[50:60], package=True), exact(framed, MIXED), atol=1e-9
    )


def test_columns_and_index_are_the_users_in_any_order():
    model = ensemble.RandomForestRegressor(3).fit(X, Y)
    shuffled = X.sample(frac=1, random_state=0).iloc[:, ::-1]
    pd.testing.assert_frame_equal(
        fidjax.explain(model, shuffled), fidjax.explain(model, X).loc[shuffled.index, shuffled.columns]
    )
    with pytest.raises(fidjax.InputError, match="needs the column 'c'"):
        fidjax.explain(model, X.drop(columns="c"))
    with pytest.warns(fidjax.FidjaxWarning, match="order of fitting"):
        fidjax.explain(ensemble.RandomForestRegressor(3).fit(X.to_numpy(), Y), X)


def test_classes_are_named_never_guessed():
    model = ensemble.RandomForestClassifier(3).fit(X, THREE)
    with pytest.raises(fidjax.InputError, match=r"3 classes.*target_class"):
        fidjax.explain(model, X)
    with pytest.raises(fidjax.InputError, match="Did you mean 'mid'"):
        fidjax.explain(model, X, target_class="mod")
    square = fidjax.explain(model, X[:3], output="low")  # as many rows as columns and classes
    assert square.attrs["fidjax"]["output"] == "probability of class low"
    assert np.ptp(square.sum(axis=1) - model.predict_proba(X[:3])[:, 0]) < 1e-6


@pytest.mark.parametrize(
    ("model", "notion", "message"),
    [
        (lambda x: x.sum(), "shap", "jax.vmap"),
        (lambda t: np.log(t["a"] - 99), "shap", "NaN"),
        (ensemble.RandomForestRegressor(), "shap", "fitted"),
        (lambda t: t["a"], lambda model, t: np.zeros((2, *t.shape)), "of one class"),
        (lambda t: t["a"], "shapley", "Did you mean 'shap'"),
        (lambda t: t["a"], "linear", "fidjax.audit"),
    ],
)
def test_what_cannot_be_explained_is_refused(model, notion, message):
    with pytest.raises(fidjax.InputError, match=message):
        fidjax.explain(model, X, notion)
