"""The statistics under the checks, against brute force and other libraries."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, Ridge

from fidjax.encoding.copies import attribute_columns
from fidjax.encoding.profiles import Profiles
from fidjax.inference.contrasts import Contrast
from fidjax.inference.multiplicity import holm
from fidjax.inference.sums import Scores
from fidjax.models.additive import Link, fit_additive, fit_with_offset
from fidjax.searches.contrasts import Aim, CellScores, search_contrasts
from fidjax.searches.problems import Space
from fidjax.tables.parts import added
from fidjax.tables.schema import schema_of


def test_a_contrasts_interval_covers_and_its_sums_add_across_parts():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        inside, weights, x = rng.random(600) < 0.2, rng.gamma(3, size=600), rng.normal(size=600)
        scores = Scores(x * (x * (1 + inside) + rng.normal(size=600) * (1 + 2 * inside)), x**2)
        difference = (whole := Contrast.of(scores, weights, inside)).difference
        covered += abs(difference.value - 1) <= difference.half_width
    assert stats.binomtest(covered, 400, 0.95).pvalue > 0.01
    halves = [
        Contrast.of(Scores(*np.array(scores)[:, at]), weights[at], inside[at]) for at in np.arange(600).reshape(2, -1)
    ]
    np.testing.assert_allclose(jax.tree.leaves(added(*halves)), jax.tree.leaves(whole))
    assert np.isnan(Contrast.of(scores, np.ones(600), np.arange(600) < 9).difference.value)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_holm_is_the_closed_test_of_weighted_bonferroni(seed):
    p, weights = np.random.default_rng(seed).random((2, 5)) ** [[4], [1]]
    subsets = [list(one) for size in range(1, 6) for one in itertools.combinations(range(5), size)]
    closed = [max((p / weights)[one].min() * weights[one].sum() for one in subsets if at in one) for at in range(5)]
    np.testing.assert_allclose(holm(p, weights), closed)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_rule_with_the_largest_z_and_then_a_hidden_one(seed):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(itertools.product(range(12), "abcd"), columns=["age", "kind"])
    information, edge = rng.gamma(5, 20, len(cells)), rng.integers(5, 9)
    strong, weak = (cells["age"] > edge) & (cells["kind"] == "a"), (cells["age"] <= 3) & (cells["kind"] == "c")
    score = information * (2.0 * strong - 0.7 * weak).to_numpy() + rng.normal(0, np.sqrt(information))

    def z(inside):
        share = information[inside].sum() / information.sum()
        return abs(score[inside].sum() - share * score.sum()) / np.sqrt(information.sum() * share * (1 - share))

    spans = [cells["age"].between(*ends) for ends in itertools.combinations_with_replacement(range(12), 2)]
    best = max((span & (cells["kind"] == kind) for span in spans for kind in "abcd"), key=z)
    space = Space(Profiles.of(cells, {"age": "number", "kind": "category"}), np.ones(len(cells)))
    first, second = search_contrasts(space, [CellScores(score, information, np.sqrt(information.sum()), Aim())], 0.01)
    np.testing.assert_array_equal(first.rule.members(space.profiles), best)
    np.testing.assert_array_equal(second.rule.members(space.profiles), weak)
    assert (first.sign, second.sign, first.abruptness > 0.8) == (1, -1, True)


def test_the_fits_are_scikit_learns_and_a_fold_is_really_left_out():
    rng = np.random.default_rng(0)
    terms, folds, weights = rng.normal(size=(400, 3)), np.arange(400) % 2, np.ones(400)
    y = terms @ [1, -2, 0] + rng.logistic(size=400)
    intercept, heights = fit_additive(sparse.csr_array(terms), np.eye(3), y, weights, Link(False), folds, 2)
    for own, kept in zip(heights, (folds != 0, folds != 1, folds >= 0), strict=True):
        np.testing.assert_allclose(own, Ridge(fit_intercept=False).fit(terms[kept], y[kept] - intercept).coef_)
    logistic = LogisticRegression(fit_intercept=False, tol=1e-10).fit(terms, y > 0).coef_[0]
    np.testing.assert_allclose(fit_with_offset(terms, 0 * y, 1.0 * (y > 0), weights, Link(True)), logistic, atol=1e-3)


def test_an_attributes_copies_are_told_from_columns_that_only_differ_by_group():
    rng = np.random.default_rng(0)
    age, sex = rng.integers(20, 70, 2000), rng.choice(["f", "m"], 2000)
    attributes = pd.DataFrame({"band": np.where(age > 40, "old", "young"), "sex": sex})
    pay = rng.lognormal(7, 0.3, 2000)
    features = pd.DataFrame(
        {"years": age, "is_woman": 1 * (sex == "f"), "pay": pay, "in_cents": pay * np.where(sex == "f", 100, 1)}
    ).assign(blank=np.where(sex == "f", np.nan, pay), filled=np.where(sex == "f", 0, pay))
    profiles = Profiles.of(attributes, dict.fromkeys(attributes, "category"))
    assert attribute_columns(features, schema_of(features, ()), profiles) == {"band": ["years"], "sex": ["is_woman"]}


def test_a_one_hot_attributes_siblings_belong_to_it():
    rng = np.random.default_rng(0)
    features = pd.get_dummies(pd.DataFrame({"marital": rng.choice(["married", "single", "widowed"], 600)}), dtype=int)
    features["marital_advice"] = 1 * (rng.random(600) < 0.3)
    features["lives_alone"] = features["marital_single"] * (rng.random(600) < 0.5)
    profiles = Profiles.of(features[["marital_married"]], {"marital_married": "number"})
    owned = attribute_columns(features, schema_of(features, ()), profiles)
    assert owned == {"marital_married": ["marital_married", "marital_single", "marital_widowed"]}
