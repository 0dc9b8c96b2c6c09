import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fidjax

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4)).round(1).astype(np.float32)
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(0, 0.1, 600)
X[::17, 2] = np.nan
TREES = {
    "forest": lambda: RandomForestRegressor(5, max_depth=5, random_state=0).fit(X, Y),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=8, max_depth=3).fit(X, Y > 0),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=8, num_leaves=7, verbose=-1).fit(X, Y),
}


@pytest.mark.parametrize("name", TREES)
def test_trees_under_jit_give_the_shap_packages_values(name):
    model = TREES[name]()
    expected = shap.TreeExplainer(model).shap_values(X, check_additivity=False)
    np.testing.assert_allclose(jax.jit(fidjax.explainer(model))(X), expected, atol=1e-5)


def test_trees_against_a_background():
    model = TREES["forest"]()
    values = jax.jit(fidjax.explainer(model, background=X[:20]))(X)
    np.testing.assert_allclose(values, fidjax.explain(model, X, background=X[:20]), atol=1e-5)


@pytest.mark.parametrize("notion", ["shap", "integrated", "grad"])
def test_a_jax_models_importances_are_differentiable_in_its_parameters(notion):
    rows, background = X[:, :2], X[:10, :2]

    def total(slopes):
        values = fidjax.explainer(lambda x: x @ slopes, notion, background=background, samples=10)(rows)
        return jnp.abs(values).mean(0).sum()

    expected = np.ones(2) if notion == "grad" else np.abs(rows - background.mean(0)).mean(0)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(jnp.array([2.0, -1.0])), expected * [1, -1], rtol=1e-5)


def test_scikit_learns_smooth_models_and_what_is_refused():
    table = pd.DataFrame(np.nan_to_num(X), columns=list("abcd"))
    model = LogisticRegression().fit(table, Y > 0)
    gradients = fidjax.explainer(model, "grad", output="margin")(table.to_numpy())
    np.testing.assert_allclose(gradients, model.coef_.repeat(600, 0), rtol=1e-5)
    scaled = make_pipeline(StandardScaler(), RandomForestRegressor(2, max_depth=2)).fit(table, Y)
    for other in (scaled, KNeighborsRegressor().fit(table, Y)):
        with pytest.raises(fidjax.InputError, match=r"Use fidjax\.explain"):
            fidjax.explainer(other)
    with pytest.raises(fidjax.InputError, match="one number for each"):
        fidjax.explainer(lambda x: x)(X)
