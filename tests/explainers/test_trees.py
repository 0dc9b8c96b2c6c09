import numpy as np
import pandas as pd
import pytest
import shap
from sklearn import ensemble, tree

import fidjax
from fidjax import runtime
from fidjax.explainers.trees import values
from fidjax.models.families import forests
from tests.helpers import interventional, noting, shapley

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 4)).round(1), columns=list("abcd"))
Y = X["a"] * X["b"] + np.sin(3 * X["c"]) + rng.normal(size=300) / 5
CLASSES = pd.cut(Y, [-np.inf, -0.5, 0.5, np.inf], labels=["low", "mid", "top"]).astype(str)
GAPS = X.mask(rng.random(X.shape) < 0.15)


def expectation(fitted, row, known, column, node=0):
    left, right = fitted.children_left[node], fitted.children_right[node]
    if left < 0:
        return fitted.value[node, 0, column]
    if fitted.feature[node] in known:
        x = np.float64(np.float32(row[fitted.feature[node]]))
        goes_left = fitted.missing_go_to_left[node] if np.isnan(x) else x <= fitted.threshold[node]
        return expectation(fitted, row, known, column, left if goes_left else right)
    cover = fitted.weighted_n_node_samples
    return sum(cover[c] * expectation(fitted, row, known, column, c) for c in (left, right)) / cover[node]


@pytest.mark.parametrize(
    ("model", "y", "wanted"),
    [
        (tree.DecisionTreeRegressor(), Y, None),
        (tree.DecisionTreeClassifier(), CLASSES, "mid"),
        (ensemble.RandomForestClassifier(3), CLASSES, "top"),
        (ensemble.ExtraTreesRegressor(3), Y, None),
    ],
)
def test_deep_trees_match_brute_force_with_gaps_and_on_thresholds(model, y, wanted):
    model.set_params(random_state=0).fit(GAPS, y)
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    rows, cut = GAPS[:6].copy(), trees[0].threshold[0]
    rows.iloc[:3, trees[0].feature[0]] = cut, np.nextafter(cut, 9), np.nextafter(np.float32(cut), 9)
    column = list(model.classes_).index(wanted) if wanted else 0
    exact = [
        shapley(lambda s, r=row: np.mean([expectation(t, r, s, column) for t in trees]), 4) for row in rows.to_numpy()
    ]
    np.testing.assert_allclose(fidjax.explain(model, rows, target_class=wanted), exact, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "table", "y"),
    [
        (ensemble.GradientBoostingRegressor(n_estimators=20), X, Y),
        (ensemble.GradientBoostingClassifier(n_estimators=20), X, Y > 0),
        (ensemble.HistGradientBoostingRegressor(max_iter=20), GAPS, Y),
        (ensemble.HistGradientBoostingClassifier(max_iter=20), GAPS, Y > 0),
    ],
)
def test_boosting_matches_shap(model, table, y):
    ours = fidjax.explain(model.fit(table, y), table)
    np.testing.assert_allclose(ours, shap.TreeExplainer(model).shap_values(table, check_additivity=False), atol=1e-5)
    assert ours.attrs["fidjax"]["unit"] == ("log-odds" if y.dtype == bool else "the target's unit")


@pytest.mark.parametrize("kind", [ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier])
@pytest.mark.parametrize(("y", "column"), [(CLASSES, 2), (Y > 0, 0)])
def test_each_class_of_a_booster_is_its_own_margin(kind, y, column):
    model = kind().fit(X, y)

    def margin(rows):
        return model.decision_function(rows)[:, column] if column else -model.decision_function(rows)

    ours = fidjax.explain(model, X[:2], target_class=model.classes_[column], background=X[10:14])
    np.testing.assert_allclose(ours, [interventional(margin, X.iloc[at], X[10:14]) for at in range(2)], atol=1e-4)
    assert "interventional, 4 background" in ours.attrs["fidjax"]["explainer"]


def test_category_splits_follow_values_not_codes():
    city = pd.Series(np.random.default_rng(1).choice([*"pqrstu", None], 300))
    table = X.assign(city=city.astype("category"))
    model = ensemble.HistGradientBoostingRegressor(max_iter=15, min_samples_leaf=5).fit(
        table, Y + X["a"] * city.isin(["p", "t"]) * 4
    )
    recoded = table.assign(city=pd.Categorical(city.replace("u", "new"), [*"tsrqp", "new"]))
    ours = fidjax.explain(model, recoded, background=recoded[20:25])
    for at in (0, int(city.isna().idxmax()), int((city == "u").idxmax())):
        np.testing.assert_allclose(
            ours.iloc[at], interventional(model.predict, recoded.iloc[at], recoded[20:25]), atol=1e-5
        )
    assert np.ptp(fidjax.explain(model, recoded).sum(axis=1) - model.predict(recoded)) < 1e-4


def test_the_accelerators_layout_and_a_small_budget_change_nothing(monkeypatch):
    model = ensemble.RandomForestRegressor(7, random_state=0).fit(GAPS, Y + 1e6)
    plain = fidjax.explain(model, GAPS)
    np.testing.assert_allclose(fidjax.explain(model, GAPS, memory="1MB", chunk_rows=128), plain, atol=1e-6)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    planned = values.Planned.of(forests.adapt(model).trees(0).forest, None, len(GAPS))
    assert len(values.TreeShap(planned).walker.schedule.down) == 7
    np.testing.assert_allclose(fidjax.explain(model, GAPS), plain, atol=1e-5)


def test_rows_that_do_not_add_up_are_done_again_exactly(monkeypatch):
    model = tree.DecisionTreeRegressor(random_state=0).fit(X, Y)
    plain = fidjax.explain(model, X)
    monkeypatch.setattr(values, "NODES", 1)
    np.testing.assert_allclose(fidjax.explain(model, X), plain, atol=1e-3)


@noting("do not add up")
def test_a_model_that_is_not_its_trees_is_explained_by_its_predictions():
    class Clipped(ensemble.RandomForestRegressor):
        def predict(self, rows):
            return super().predict(rows).clip(0)

    model = Clipped(3).fit(X, Y)
    ours = fidjax.explain(model, X[:30], background=X[:3], samples=3)
    np.testing.assert_allclose(ours.sum(axis=1), model.predict(X[:30]) - model.predict(X[:3]).mean(), atol=1e-9)


def test_a_single_row_that_does_not_add_up_stops_the_run(monkeypatch):
    model, table = tree.DecisionTreeRegressor(max_depth=3).fit(X, Y), pd.concat([X] * 4, ignore_index=True)
    table.loc[1001, "d"], predict = 99.0, tree.DecisionTreeRegressor.predict
    monkeypatch.setattr(type(model), "predict", lambda self, rows: predict(self, rows) + (np.array(rows)[:, 3] == 99))
    with pytest.raises(fidjax.InputError, match=r"In row 1001, .* do not add up"):
        fidjax.explain(model, table)


def test_a_stump_without_splits_has_no_importance():
    assert not fidjax.explain(tree.DecisionTreeRegressor().fit(X, 0 * Y), X).to_numpy().any()
