"""Interventional tree SHAP leaf by leaf, against brute force."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree

import fidjax
from fidjax import runtime
from fidjax.explainers import exact
from fidjax.explainers.trees import leaves, plan, values
from fidjax.explainers.trees.paths import Paths
from fidjax.models.opening import open_model
from tests.helpers import interventional, shapley
from tests.models.zoo import AMOUNT, CATEGORIES, GAPS


@pytest.fixture
def built(monkeypatch):
    """Each `ByLeaves` that is built. Trees as small as these would go into tables."""
    seen = []
    monkeypatch.setattr(plan, "_INDEX", 1e9)
    monkeypatch.setattr(values, "ByLeaves", lambda *given: seen.append(leaves.ByLeaves(*given)) or seen[-1])
    return seen


@pytest.fixture(scope="module")
def forest():
    return ensemble.RandomForestRegressor(5, random_state=0).fit(GAPS, AMOUNT)


def test_gaps_categories_and_repeated_background_rows_get_brute_forces_values(built):
    model = lightgbm.LGBMRegressor(n_estimators=6, num_leaves=40, min_child_samples=4, min_data_per_group=5, verbose=-1)
    background = CATEGORIES.iloc[[*range(200, 221), 200, 200, 201]]
    ours = fidjax.explain(model.fit(CATEGORIES, AMOUNT), CATEGORIES, background=background)
    assert len(built) == 1 and built[0].edges.arrays.sets is not None
    for at in (0, 200, GAPS.isna().sum(axis=1).argmax()):
        exact_values = interventional(model.predict, CATEGORIES.iloc[at], background)
        np.testing.assert_allclose(ours.iloc[at], exact_values, atol=2e-5)


@pytest.mark.parametrize("seed", range(3))
def test_long_paths_get_brute_forces_values_in_float64(seed):
    """Rare flags give paths with dozens of features. Two rows differ in few, and only those need to be tried."""
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.random((150, 60)) < 0.025, rng.normal(size=150)])
    model = tree.DecisionTreeRegressor(random_state=seed).fit(table, table @ rng.normal(size=61))
    trees = open_model(model, pd.DataFrame(table)).adapter.trees(0)
    codes = trees.codes(table)
    by_leaves = leaves.ByLeaves(Paths(trees.forest), codes[:3], np.float64)
    assert len(by_leaves.groups) >= 3
    expected = np.zeros((6, 61))
    for at, other in itertools.product(range(6), table[:3]):
        differ = np.flatnonzero(table[10 + at] != other)

        def value(known, row=table[10 + at], other=other, differ=differ):
            return model.predict([np.where(np.isin(np.arange(61), differ[list(known)]), row, other)])[0]

        expected[at, differ] += np.array(shapley(value, len(differ))) / 3
    np.testing.assert_allclose(by_leaves(codes[10:16]), expected, atol=1e-10)


def test_leaves_share_a_forest_with_tables(forest, built, monkeypatch):
    alone = fidjax.explain(forest, GAPS, background=GAPS[:20])
    for name, price in {"_INDEX": 2.0, "_LEAF": 1e3, "_COMPILE": 0.0, "MAX_BITS": 2}.items():
        monkeypatch.setattr(plan, name, price)
    np.testing.assert_allclose(fidjax.explain(forest, GAPS, background=GAPS[:20]), alone, atol=1e-5)
    whole, rest = (sum(np.count_nonzero(group.arrays.values) for group in one.groups) for one in built)
    assert 0 < rest < whole


def test_short_turns_a_small_budget_and_the_accelerators_layout_change_nothing(forest, built, monkeypatch):
    plain = fidjax.explain(forest, GAPS, background=GAPS[:20])
    np.testing.assert_allclose(plain.iloc[7], interventional(forest.predict, GAPS.iloc[7], GAPS[:20]), atol=2e-5)
    monkeypatch.setattr(leaves, "_TURN", 1)
    np.testing.assert_allclose(fidjax.explain(forest, GAPS, background=GAPS[:20], memory="1MB"), plain, atol=1e-5)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    np.testing.assert_allclose(fidjax.explain(forest, GAPS, background=GAPS[:20]), plain, atol=1e-5)
    assert len(built) == 3


def test_a_job_of_hours_is_estimated_instead_and_says_so(forest, built, monkeypatch):
    monkeypatch.setattr(plan, "_LEAF", 1e8)
    monkeypatch.setattr(plan, "MAX_BITS", 0)
    with pytest.warns(fidjax.FidjaxWarning, match="core-hours, so they are estimated by permutation"):
        ours = fidjax.explain(forest, GAPS[:30], background=GAPS[:20])
    assert ours.attrs["fidjax"]["explainer"].startswith("permutation SHAP") and not built
    monkeypatch.setattr(exact, "_PREDICTION_SECONDS", 1.0)
    assert "interventional" in fidjax.explain(forest, GAPS[:30], background=GAPS[:20]).attrs["fidjax"]["explainer"]
