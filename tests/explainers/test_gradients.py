import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, neural_network
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler

import fidjax

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) * [1, 5, 0.5], columns=list("abc"))
Y = X["a"] + X["b"] * X["c"]
THREE = pd.qcut(Y, 3, labels=False)


def differences(predict):
    return np.column_stack([(predict(X + 1e-6 * step) - predict(X - 1e-6 * step)) / 2e-6 for step in np.eye(3)])


@pytest.mark.parametrize(
    ("model", "y", "column"),
    [
        (linear_model.LinearRegression(), Y, None),
        (linear_model.PoissonRegressor(), Y.abs(), None),
        (linear_model.LogisticRegression(), Y > 0, 1),
        (linear_model.LogisticRegression(), THREE, 2),
        (linear_model.SGDClassifier("log_loss", alpha=1), THREE, 1),
        (make_pipeline(StandardScaler(), neural_network.MLPRegressor(hidden_layer_sizes=(8, 8), max_iter=30)), Y, None),
        (make_pipeline(MinMaxScaler(), neural_network.MLPClassifier(activation="tanh", max_iter=30)), Y > 0, 0),
        (neural_network.MLPClassifier(activation="logistic", max_iter=30), THREE, 0),
    ],
)
def test_gradients_match_finite_differences(model, y, column):
    model.fit(X, y)
    predict = model.predict if column is None else lambda rows: model.predict_proba(rows)[:, column]
    wanted = None if column is None else model.classes_[column]
    np.testing.assert_allclose(fidjax.explain(model, X, "grad", target_class=wanted), differences(predict), atol=1e-6)


@jax.enable_x64(True)
def test_a_jax_function_and_its_integrated_gradients():
    def model(x):
        return jnp.sin(x[:, 0]) * x[:, 2] + x[:, 1] ** 2

    def plain(t):
        return np.sin(t["a"]) * t["c"] + t["b"] ** 2

    np.testing.assert_allclose(fidjax.explain(model, X, "grad"), differences(plain), atol=1e-6)
    integrated = fidjax.explain(model, X, "integrated", background=0 * X[:1])
    np.testing.assert_allclose(integrated.sum(axis=1), plain(X), atol=1e-9)
    np.testing.assert_allclose(integrated["b"], X["b"] ** 2)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(2).fit(X, Y),
        lambda t: t["a"],
        make_pipeline(QuantileTransformer(n_quantiles=9), linear_model.Ridge()).fit(X, Y),
    ],
)
def test_a_model_without_gradients_names_a_notion_that_works(model):
    with pytest.raises(fidjax.InputError, match="'shap' or 'lime'"):
        fidjax.explain(model, X, "grad")
