import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier

import fidjax
from tests.helpers import noting

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": rng.normal(size=2000),
        "b": rng.exponential(size=2000),
        "code": rng.integers(0, 4, 2000),
        "rare": 1 * (rng.random(2000) < 0.01),
    }
)
Y = X["a"] * X["b"] + (X["code"] == 2) + 2 * X["rare"]


def regression(x):
    return x[:, 0] * x[:, 1] + (x[:, 2] == 2) + 2 * x[:, 3]


@noting("records no column names")
@pytest.mark.parametrize("mode", ["regression", "classification"])
def test_it_is_the_mean_of_many_lime_runs(mode):
    model = (
        regression
        if mode == "regression"
        else RandomForestClassifier(5, max_depth=5, random_state=0).fit(X.to_numpy(), Y > 0.5)
    )
    explainer = LimeTabularExplainer(
        X.to_numpy(), mode, categorical_features=[2, 3], feature_selection="none", random_state=0
    )
    rows = X.iloc[[0, 1, X["rare"].idxmax()]]
    runs = np.array(
        [
            [
                [
                    v
                    for _, v in sorted(
                        explainer.explain_instance(row, getattr(model, "predict_proba", model)).local_exp[1]
                    )
                ]
                for row in rows.to_numpy()
            ]
            for _ in range(40)
        ]
    )
    ours = fidjax.explain(model, rows, "lime", background=X, categorical=["code"])
    assert np.sqrt((((ours.to_numpy() - runs.mean(0)) / runs.std(0)) ** 2).mean()) < 0.5


def test_rows_do_not_depend_on_their_neighbours_and_constants_get_zero():
    table = X.assign(same=7.0)
    everyone = fidjax.explain(regression, table, "lime")
    np.testing.assert_allclose(
        fidjax.explain(regression, table[5:7], "lime", background=table), everyone[5:7], atol=1e-6
    )
    assert not everyone["same"].any()


@noting("The model does not use")
def test_missing_values_and_text_are_levels():
    table = X.assign(a=X["a"].mask(X["code"] == 0), code=X["code"].map(dict(enumerate("pqrs"))).astype("category"))
    model = HistGradientBoostingRegressor(max_iter=30).fit(table[["a", "b"]], 5 * table["a"].isna())
    assert fidjax.explain(model, table, "lime")["a"][table["a"].isna()].min() > 4
    text = fidjax.explain(lambda t: 1.0 * (t["code"] == "r"), table, "lime")["code"]
    assert text[table["code"] == "r"].min() > 0.99


def test_the_stated_noise_is_that_of_independent_pools():
    pools = [fidjax.explain(regression, X[:50], "lime", background=X, seed=seed, samples=8192) for seed in range(12)]
    ratio = np.sqrt(np.var(pools, axis=0, ddof=1).mean(0)) / list(pools[0].attrs["fidjax"]["noise"].values())
    assert ((ratio > 0.5) & (ratio < 1.6)).all()


@noting("LIME's noise")
def test_pool_noise_widens_the_intervals(planted, noisy):
    stated = noisy.copy()
    stated.attrs["fidjax"] = {"notion": "lime", "noise": {"x1": 2.0}}
    plain, wide = (fidjax.search(values, planted.sensitive, method="marginal").findings for values in (noisy, stated))
    assert "x1" in set(plain["feature"])
    assert set(wide["feature"]) == {"x2"}


def test_the_lime_package_can_stand_in():
    table = X.assign(code=X["code"].astype(str))

    def framed(t):
        return t["a"] + (t["code"] == "2")

    ours, theirs = (fidjax.explain(framed, table[:3], "lime", background=table, package=p) for p in (False, True))
    np.testing.assert_allclose(ours.iloc[:, :3], theirs.iloc[:, :3], atol=0.1)
    with pytest.raises(fidjax.InputError, match="missing values of 'b'"):
        fidjax.explain(
            framed,
            table.assign(b=table["b"].mask(table["a"] > 1))[:9],
            "lime",
            package=True,
            background=table.assign(b=table["b"].mask(table["a"] > 1)),
        )
