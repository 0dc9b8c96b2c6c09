"""Simulations without any disparity: each search, on both sides of the switch from permutations to Holm's method."""

import numpy as np
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

import fidjax
from benchmarks.quality import NOISES
from fidjax.pipeline import confirm
from tests.helpers import noting

pytestmark = pytest.mark.slow

ALPHA = 0.2
"""Larger than the default, so that a few dozen audits can show a test that errs several times too often."""
ROWS = {"permutation": 1000, "Holm": 8400}


def check(audits):
    alarms, covered, count = 0, [], 0
    for audit in audits:
        alarms, count = alarms + (audit.candidates["p_adjusted"] <= ALPHA).any(), count + 1
        covered += audit.candidates.dropna(subset="ci_low").eval("ci_low <= 0 <= ci_high").tolist()
    assert len(covered) > 2 * count
    assert alarms <= stats.binom.isf(0.01, count, ALPHA)
    assert np.mean(covered) >= 0.92


@noting("judged by its wording", "stray value")
@pytest.mark.parametrize("test", ROWS)
@pytest.mark.parametrize("method", ["best", "game", "threshold", "rule", "marginal", "a tree"])
def test_no_search_raises_false_alarms(method, test, monkeypatch):
    people, noises, permuted = fidjax.datasets.planted(ROWS[test]).sensitive, list(NOISES.values()), []
    options = {"oracle": DecisionTreeRegressor(max_depth=3)} if method == "a tree" else {"method": method}
    largest = confirm.largest_statistics
    monkeypatch.setattr(confirm, "largest_statistics", lambda *given: permuted.append(1) or largest(*given))

    def audit(seed):
        values = noises[seed % len(noises)](np.random.default_rng(seed), (len(people), 2))
        return fidjax.search(values, people, holdout=0.5, seed=seed, sizes=[(0.05, 0.15), "auto"], **options)

    check(map(audit, range(12 if method == "a tree" else 30)))
    assert bool(permuted) == (test == "permutation")


@pytest.mark.parametrize("link", ["linear", "logit"])
def test_lin_fid_raises_no_false_alarms(link):
    def audit(seed):
        task = fidjax.datasets.baseline(3000, seed)
        noise = np.random.default_rng([seed, 1]).logistic(size=3000)
        y = task.y if link == "linear" else (task.X["x2"] - 100) / 5 + task.X["x1"] + noise > 1
        X, sizes = task.X[["x1", "x2", "x3"]], [(0.15, 0.25), "auto"]
        return fidjax.audit(
            X, y, sensitive=task.sensitive, notion="linear", link=link, sizes=sizes, seed=seed, checks=()
        )

    check(map(audit, range(25)))
