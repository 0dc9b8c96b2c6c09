"""Tree SHAP from tables, by the walk and by both, against brute force and the libraries' own values."""

import functools
import json
import threading

import catboost
import jax
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fidjax
from fidjax import runtime
from fidjax.checks import importances
from fidjax.engine.treeshap import MISSING
from fidjax.explainers import exact, shap
from fidjax.explainers.trees import plan, values
from fidjax.models import trees
from fidjax.models.deployment import Deployment
from fidjax.models.opening import open_model
from tests.helpers import interventional, noting, same_audit, shapley
from tests.models.zoo import AMOUNT, CATEGORIES, CITY, GAPS, QUICK, QUIET_CATBOOST, SEX, TEXT, YES

pytestmark = noting("The model does not use", "exact copies")

WAYS = {
    "tables": {"_WALK": 1e9, "_LEAF": 1e9},
    "walk": {"_INDEX": 1e9},
    "both": {"_WALK": 1e3, "_LEAF": 1e3, "_COMPILE": 0.0, "MAX_BITS": 3},
}


@pytest.fixture
def built(monkeypatch):
    """Each `TreeShap` that is built. So small a job would go to the booster's own code."""
    seen, build = [], exact.TreeShap
    monkeypatch.setattr(shap, "LIBRARY_WORK", 0)
    monkeypatch.setattr(exact, "TreeShap", lambda planned: seen.append(build(planned)) or seen[-1])
    return seen


def take(way, monkeypatch):
    for name, price in WAYS[way].items():
        monkeypatch.setattr(plan, name, price)


def way_of(trees):
    return "walk" if trees.tables is None else "tables" if trees.walker is None else "both"


@functools.cache
def booster(library):
    """It has gaps and categories. With it come its own values."""
    if library == "xgboost":
        model = xgboost.XGBRegressor(n_estimators=6, max_depth=7, enable_categorical=True).fit(CATEGORIES, AMOUNT)
        own = model.get_booster().predict(xgboost.DMatrix(CATEGORIES, enable_categorical=True), pred_contribs=True)
    else:
        model = lightgbm.LGBMRegressor(n_estimators=6, num_leaves=40, min_child_samples=4, verbose=-1)
        own = model.set_params(min_data_per_group=5).fit(CATEGORIES, AMOUNT).predict(CATEGORIES, pred_contrib=True)
    return model, own[:, :-1]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_every_way_gives_the_librarys_values_and_brute_forces(library, way, built, monkeypatch):
    (model, own), background = booster(library), CATEGORIES[200:203]
    take(way, monkeypatch)
    np.testing.assert_allclose(fidjax.explain(model, CATEGORIES), own, atol=2e-5)
    ours = fidjax.explain(model, CATEGORIES, background=background)
    assert [way_of(one) for one in built] == [way, way]
    for at in (0, GAPS.isna().sum(axis=1).argmax()):
        exact_values = interventional(model.predict, CATEGORIES.iloc[at], background)
        np.testing.assert_allclose(ours.iloc[at], exact_values, atol=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_tables_and_the_walk_agree_on_random_forests(seed, built, monkeypatch):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, rng.integers(2, 9), (200, 4)).astype(float))
    table = table.mask(rng.random(table.shape) < rng.choice([0, 0.2]))
    model = ensemble.ExtraTreesRegressor(3, max_depth=int(rng.integers(1, 12)), random_state=seed)
    model.fit(table, rng.normal(size=200), rng.exponential(size=200))
    background, found = table[:5] if seed % 2 else None, []
    for way in ("tables", "walk"):
        with monkeypatch.context() as patch:
            take(way, patch)
            found.append(fidjax.explain(model, table, background=background))
    assert [way_of(one) for one in built] == ["tables", "walk"]
    np.testing.assert_allclose(*found, atol=1e-5)


def test_a_background_of_any_size_is_exact(built):
    (model, _), background = booster("xgboost"), pd.concat([CATEGORIES] * 5, ignore_index=True)[:2900]
    ours = fidjax.explain(model, CATEGORIES, background=background)
    assert ours.attrs["fidjax"]["explainer"] == "tree SHAP (interventional, 2,900 background rows)"
    np.testing.assert_allclose(ours.iloc[3], interventional(model.predict, CATEGORIES.iloc[3], background), atol=2e-5)


def test_the_accelerators_layout_changes_nothing(built, monkeypatch):
    model, own = booster("lightgbm")
    take("tables", monkeypatch)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    np.testing.assert_allclose(fidjax.explain(model, CATEGORIES), own, atol=2e-5)


def test_an_accelerator_walks_trees_whose_tables_would_keep_it_waiting(monkeypatch):
    model = ensemble.RandomForestRegressor(10, max_depth=8, random_state=0).fit(GAPS, AMOUNT)
    forest = open_model(model, GAPS).adapter.trees(0).forest
    monkeypatch.setattr(plan, "_COMPILE", 0.0)

    def walked(rows):
        return values.Planned.of(forest, None, rows).plan.walked.sum()

    on_a_cpu = walked(20_000)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    assert walked(20_000) > on_a_cpu == walked(20_000 * values.ACCELERATOR_CORES)


@pytest.fixture
def explaining_threads(monkeypatch):
    """On a machine with room for several parts: the threads that explain, and the budget that each has."""
    seen, explain = {}, values.TreeShap.__call__

    def watched(self, codes):
        seen[threading.current_thread()] = runtime.current().budget
        return explain(self, codes)

    take("tables", monkeypatch)
    monkeypatch.setattr(values.TreeShap, "__call__", watched)
    with runtime.using(runtime.Runtime(memory=3 * 2**30, cores=16)):
        yield seen


@pytest.mark.parametrize("from_file", [False, True])
def test_parts_in_threads_keep_their_order_and_share_the_budget(built, explaining_threads, from_file, tmp_path):
    model, own = booster("lightgbm")
    CATEGORIES.to_parquet(path := tmp_path / "table.parquet")
    ours = fidjax.explain(model, path if from_file else CATEGORIES, chunk_rows=50)
    np.testing.assert_allclose(ours, own, atol=2e-5)
    # The caller explains the first part, which tells the importances' names.
    assert explaining_threads.pop(threading.current_thread()) == 3 * 2**30
    assert set(explaining_threads.values()) == {2**29} and len(explaining_threads) <= 6


def test_the_kernel_ranks_values_as_a_sorted_search_does(monkeypatch):
    forest = open_model(booster("lightgbm")[0], CATEGORIES, None, None, Deployment()).adapter.trees(0).forest
    rng = np.random.default_rng(0)
    choices = [[*cuts, *np.nextafter(cuts, np.inf), -1.5, 77, np.nan, np.inf, -np.inf] for cuts in forest.cuts]
    values = np.column_stack([rng.choice(some, 500) for some in choices])
    expected = np.zeros(values.shape)
    for at, (column, cuts) in enumerate(zip(values.T, forest.cuts, strict=True)):
        if forest.categorical[at]:
            expected[:, at] = pd.Index(cuts).get_indexer(np.trunc(column)) + 1
        else:
            expected[:, at] = np.searchsorted(cuts, column)
    expected[np.isnan(values)] = MISSING
    assert forest.categorical.any() and not forest.categorical.all()
    np.testing.assert_array_equal(forest.codes(values), expected)
    monkeypatch.setattr(trees, "_VALUES_FOR_A_KERNEL", 0)
    np.testing.assert_array_equal(forest.codes(values), expected)


@pytest.mark.parametrize("groups", [None, {"both": ["x2", "x3"]}])
@pytest.mark.slow
def test_an_accelerator_sums_and_checks_the_importances_that_it_made(groups, built, planted, monkeypatch):
    X, summed, sum_powers = planted.X[["age", "x2", "x3"]], [], importances.sum_powers
    model = xgboost.XGBRegressor(n_estimators=5, max_depth=3).fit(X, planted.y)
    options = {"model": model, "sensitive": planted.sensitive, "feature_groups": groups, "checks": ()}
    options |= {"method": "marginal", "sizes": "auto", "chunk_rows": 2000}
    take("tables", monkeypatch)
    expected = fidjax.audit(planted.X, planted.y, **options)

    def watched(statistic, *others):
        summed.append(isinstance(statistic.columns.importances, jax.Array))
        return sum_powers(statistic, *others)

    monkeypatch.setattr(importances, "sum_powers", watched)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    same_audit(fidjax.audit(planted.X, planted.y, **options), expected, 1e-5)
    assert summed == [True] * 4
    from_tables = values._from_tables
    monkeypatch.setattr(values, "_from_tables", lambda *given: from_tables(*given).at[-1, 0].add(1))
    with pytest.raises(fidjax.InputError, match=r"row 1999.*do not add up"):
        fidjax.audit(planted.X, planted.y, **options)


def test_a_users_pipeline_is_called_from_one_thread(built, explaining_threads):
    model = make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=5)).fit(GAPS, AMOUNT)
    fidjax.explain(model, GAPS, chunk_rows=50)
    assert list(explaining_threads) == [threading.current_thread()]


def test_tables_of_a_wide_table_keep_to_the_memory_budget(built, monkeypatch):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(400, 300)).astype(np.float32)
    model = xgboost.XGBRegressor(n_estimators=20, max_depth=6, max_bin=16).fit(wide, rng.normal(size=400))
    own = model.get_booster().predict(xgboost.DMatrix(wide), pred_contribs=True)[:, :-1]
    plans, choose = [], exact.Planned.of
    monkeypatch.setattr(exact.Planned, "of", lambda *job: plans.append(choose(*job[:2], 10**8)) or plans[-1])
    for memory in ("1GB", "6MB"):
        np.testing.assert_allclose(fidjax.explain(model, wide, memory=memory), own, atol=2e-5)
    assert 0 < plans[1].plan.size <= 2**20 < plans[0].plan.size


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (GAPS, {"nan_mode": "Max"}),
        (TEXT, {"cat_features": ["city"], "one_hot_max_size": 9}),
        (TEXT.assign(sex=SEX["sex"], grade=CITY[::-1].to_numpy()), {"cat_features": ["city", "sex", "grade"]}),
    ],
)
def test_catboost_gets_its_own_values(table, options, built):
    model = catboost.CatBoostClassifier(25, depth=4, **options, **QUIET_CATBOOST).fit(table, YES)
    own = model.get_feature_importance(catboost.Pool(table, cat_features=options.get("cat_features")), "ShapValues")
    np.testing.assert_allclose(fidjax.explain(model, table), own[:, :-1], atol=2e-5)
    assert len(built) == 1


def test_catboosts_other_trees_match_brute_force(tmp_path):
    """Its own values for these do not add up."""
    table = GAPS.fillna(0)
    model = catboost.CatBoostRegressor(9, depth=4, grow_policy="Depthwise", **QUIET_CATBOOST).fit(table, AMOUNT)
    model.save_model(tmp_path / "model.json", format="json")
    trees, row = json.loads((tmp_path / "model.json").read_text())["trees"], table.to_numpy(np.float32)[0]

    def cover(node):
        return cover(node["left"]) + cover(node["right"]) if "split" in node else node["weight"]

    def expectation(node, known):
        if "split" not in node:
            return node["value"]
        if (feature := node["split"]["float_feature_index"]) in known:
            return expectation(node["right" if row[feature] > node["split"]["border"] else "left"], known)
        return sum(cover(node[side]) * expectation(node[side], known) for side in ("left", "right")) / cover(node)

    exact_values = shapley(lambda known: sum(expectation(tree, known) for tree in trees), 3)
    np.testing.assert_allclose(fidjax.explain(model, table[:1]).iloc[0], exact_values, atol=1e-5)


def test_catboosts_combinations_are_estimated_against_a_background():
    table = TEXT.assign(grade=CITY[::-1].to_numpy())
    model = catboost.CatBoostClassifier(25, cat_features=["city", "grade"], max_ctr_complexity=2, **QUIET_CATBOOST)
    model.fit(table, (table["city"] == table["grade"]) ^ (table["a"] > 1))
    with pytest.warns(fidjax.FidjaxWarning, match="combinations of columns"):
        ours = fidjax.explain(model, table[:2], background=table[5:9], samples=2000)
    margin = functools.partial(model.predict, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(ours.iloc[0], interventional(margin, table.iloc[0], table[5:9]), atol=0.03)


def test_an_audit_predicts_each_row_once(built, monkeypatch):
    table, y, sex = (pd.concat([one] * 20, ignore_index=True) for one in (GAPS, YES, SEX))
    model, counts, predict = xgboost.XGBClassifier(n_estimators=3).fit(GAPS, YES), [], xgboost.Booster.predict

    def counting(booster, rows, **options):
        counts.append(rows.num_row() * (booster is model.get_booster()))
        return predict(booster, rows, **options)

    monkeypatch.setattr(xgboost.Booster, "predict", counting)
    fidjax.audit(table, y, model=model, sensitive=sex, **QUICK)
    assert len(table) <= sum(counts) < 1.3 * len(table)  # a few rows are tried beforehand
