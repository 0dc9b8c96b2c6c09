import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import shap
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from xgboost import XGBClassifier

import fidjax
from tests.helpers import noting, same_audit

QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}


def test_the_planted_group_is_found_and_marked_as_use(planted_audit, planted):
    top = planted_audit.findings.iloc[0]
    inside = planted_audit.members(top.name, planted.X) > 0
    assert (top["feature"], top["measure"], top["kind"]) == ("x2", "magnitude", "use")
    assert (inside & planted.group).sum() / (inside | planted.group).sum() >= 0.95
    assert len(planted_audit.candidates) == 6 * 2 * 6 * 2
    assert planted_audit.describe(top.name).startswith("x2 matters more where race = hispanic and age > 50")


@noting("little better than chance")
def test_an_unfitted_estimator_sees_only_training_rows_and_stays_unfitted(planted, held):
    X, model = planted.X[["x1", "x2", "x3"]], RandomForestRegressor(5, random_state=0)
    found = fidjax.audit(X, planted.y, sensitive=planted.sensitive, model=model, holdout=held, **QUICK)
    assert not hasattr(model, "estimators_")
    model.fit(X[~held], planted.y[~held])
    assert found.info["score"]["R²"] == pytest.approx(r2_score(planted.y[held], model.predict(X[held])))
    same_audit(found, fidjax.search(fidjax.explain(model, X), planted.sensitive, features=X, holdout=held, **QUICK))


@noting("against its commonest level", "coefficient of their own", "gradient is that of the row", "rows have no target")
@pytest.mark.parametrize("notion", ["shap", "lime", "grad", "integrated", "linear"])
def test_every_notion_takes_text_gaps_and_string_classes(notion, loans):
    X, y = loans
    X = X.assign(debt=X["debt"].mask(X.index % 9 == 0), race=X["race"].mask(X.index % 7 == 0), owner=X["age"] % 2 == 0)
    found = fidjax.audit(X, y.mask(X.index % 50 == 0), sensitive=["age", "sex"], notion=notion, sizes="auto")
    assert len(found.findings)
    assert found.info["score"]["AUC"] > 0.75
    assert "yes" in found.info["output"]
    assert any("80 rows have no target" in note for note in found.notes)


def test_the_score_is_scikit_learns(loans, held):
    X, y = loans[0][["income", "debt"]], loans[1]
    model = LogisticRegression().fit(X, y)
    score = fidjax.audit(X, y, sensitive=loans[0][["sex"]], model=model, notion="grad", holdout=held, **QUICK).info[
        "score"
    ]
    assert score["accuracy"] == pytest.approx(accuracy_score(y[held], model.predict(X[held])))
    assert score["AUC"] == pytest.approx(roc_auc_score(y[held], model.predict_proba(X[held])[:, 1]), abs=1e-3)


def test_a_model_that_predicts_nothing_is_pointed_out(planted):
    with pytest.warns(fidjax.FidjaxWarning, match="little better than chance"):
        fidjax.audit(planted.X, np.random.default_rng(9).normal(size=4000), sensitive="sex", **QUICK)


@noting("Set aside")
def test_identifiers_dates_and_free_text_are_set_aside(planted):
    extra = {
        "id": np.random.default_rng(0).permutation(4000),
        "ref": [f"R{at}" for at in range(4000)],
        "day": [f"2020-01-{1 + at % 28:02}" for at in range(4000)],
        "when": pd.Timestamp("2020"),
        "remark": [f"called back {at} times today" for at in range(4000)],
    }
    found = fidjax.audit(planted.X.assign(**extra), planted.y, sensitive="sex", **QUICK)
    assert set(found.candidates["feature"]) == set(planted.X)
    assert all(any(repr(name) in note for note in found.notes) for name in extra)


@noting("went to the model as")
def test_numeric_codes_can_be_categories(planted):
    X = planted.X.assign(race=planted.X["race"].map({"white": 1, "hispanic": 2, "black": 3, "asian": 4, "other": 5}))
    found = fidjax.audit(X, planted.y, sensitive=["age", "race"], categorical=["race"], sizes="auto", checks=())
    assert "[race = 2]" in found.findings["subgroup"].iloc[0]
    np.testing.assert_array_equal(*(found.members(found.findings.index[0], t) for t in (X, X.astype({"race": float}))))


def test_one_of_three_classes_can_be_named(planted):
    y = pd.qcut(planted.y, 3, labels=["low", "mid", "top"])
    assert (
        fidjax.audit(planted.X, y, sensitive="sex", target_class="top", **QUICK).info["output"] == "margin of class top"
    )


@pytest.mark.parametrize("convert", [polars.from_pandas, pa.table, np.asarray, jnp.asarray])
def test_other_tables_give_the_same_audit(convert, planted):
    X = planted.X[["age", "x1", "x2"]].astype(np.float32)
    named = convert in (polars.from_pandas, pa.table)
    ours = fidjax.audit(
        convert(X), planted.y.to_numpy(), sensitive=["age" if named else 0], model=LinearRegression(), **QUICK
    )
    theirs = fidjax.audit(X, planted.y, sensitive=["age"], model=LinearRegression(), **QUICK)
    np.testing.assert_allclose(ours.candidates["fid"], theirs.candidates["fid"], rtol=1e-4)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_dtypes_give_the_same_audit(backend, loans):
    X, y = loans
    X = X.assign(debt=X["debt"].mask(X.index % 9 == 0))
    options = {"sensitive": ["age", "sex"], "model": XGBClassifier(n_estimators=3), **QUICK}
    same_audit(fidjax.audit(X.convert_dtypes(dtype_backend=backend), y, **options), fidjax.audit(X, y, **options))


def test_a_custom_notion_and_a_function(planted):
    def slopes(model, X):
        return X.assign(x2=model(X.assign(x2=X["x2"] + 1)) - model(X), age=0.0).iloc[::-1, ::-1]

    X = planted.X[["age", "x2"]]
    found = fidjax.audit(X, sensitive="age", model=lambda t: t["x2"] * (t["age"] > 60), notion=slopes, **QUICK)
    assert found.findings[["feature", "subgroup"]].to_numpy().tolist() == [["x2", "age > 60"]]


def test_search_takes_a_shap_explanation(planted):
    X = planted.X[["age", "x2"]][:600]
    explanation = shap.TreeExplainer(RandomForestClassifier(3, max_depth=3).fit(X, X["age"] > 55))(X)
    with pytest.raises(fidjax.InputError, match="axis of classes"):
        fidjax.search(explanation, X[["age"]])
    top = fidjax.search(explanation[..., 1], X[["age"]], **QUICK).findings.iloc[0]
    assert (top["feature"], top["subgroup"], top["kind"]) == ("age", "age > 55", "values")


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"sensitive": ["Age"]}, "Did you mean 'age'"),
        (lambda t: {"X": t.X[:15], "y": t.y[:15], "sensitive": "age"}, "Too few rows"),
        (lambda t: {"sensitive": t.sensitive.assign(sex="f")}, "'sex' has one value"),
        (lambda t: {"sensitive": t.sensitive.assign(age=np.inf)}, "infinity"),
        (lambda t: {"sensitive": []}, "names no column"),
        (lambda t: {"y": t.y[1:]}, "do not line up"),
        (lambda t: {"y": shuffled(t.y)}, "different indexes"),
        (lambda t: {"X": shuffled(t.X)}, "different indexes"),
        (lambda t: {"sensitive": shuffled(t.sensitive)}, "different indexes"),
        (lambda t: {"X": t.X.assign(y=t.y)}, "also a column of X"),
        (lambda t: {"y": None, "model": LinearRegression()}, "no target"),
        (lambda t: {"y": 0 * t.y}, "fewer than two values"),
        (lambda t: {"weights": -np.ones(4000)}, "weight -1"),
        (lambda t: {"holdout": 1.5}, "holdout must be"),
        (lambda t: {"holdout": np.arange(4000) % 2}, "boolean mask"),
        (lambda t: {"sizes": [(0.2, 0.1)]}, "sizes must be"),
        (lambda t: {"sizes": (0.1, 0.2)}, "sizes must be"),
        (lambda t: {"metod": "rule"}, "Did you mean 'method'"),
        (lambda t: {"method": "rules"}, "Did you mean 'rule'"),
        (lambda t: {"model": LinearRegression}, "instance"),
        (lambda t: {"X": pd.concat([t.X, t.X["age"]], axis=1)}, "repeats the column"),
        (lambda t: {"X": t.X.assign(x2=np.inf)}, "infinity"),
        (lambda t: {"memory": "lots"}, "memory must be"),
    ],
)
def test_mistakes_are_named(change, message, planted):
    with pytest.raises(fidjax.InputError, match=message):
        fidjax.audit(**{"X": planted.X, "y": planted.y, "sensitive": planted.sensitive} | change(planted))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("row", [3, 3500])
def test_importances_must_be_finite(value, row, planted, noisy, held):
    bad = noisy.copy()
    bad.loc[row, "x2"] = value
    with pytest.raises(fidjax.InputError, match=f"'x2' in row {row:,} is {value}"):
        fidjax.search(bad, planted.sensitive, holdout=held, chunk_rows=1000)


def test_a_column_of_importances_is_not_taken_for_an_attribute(noisy):
    with pytest.raises(fidjax.InputError, match="no table to find it in"):
        fidjax.search(noisy, ["x1"])
