"""The statistics under the checks, against brute force and other libraries."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge

from fidjax.checks.investigation.scoring import sums_of
from fidjax.checks.leads.bins import PLACES, ColumnBins, Distinct
from fidjax.checks.leads.diagnosis import diagnose
from fidjax.checks.leads.question import lookup, mean, slope
from fidjax.encoding.copies import attribute_columns
from fidjax.encoding.profiles import Profiles
from fidjax.engine.additive import Fits, HatBasis, fit_additive, term_gram
from fidjax.inference.contrasts import Contrast
from fidjax.inference.magnitudes import magnitude, magnitude_of_shares
from fidjax.inference.multiplicity import holm
from fidjax.inference.sums import Scores
from fidjax.searches.contrasts import Aim, ContrastColumns, search_contrasts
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
    totals = np.array([score, rng.normal(0, np.sqrt(information))]) / np.sqrt(information.sum())
    columns = ContrastColumns(totals, np.array([information] * 2), [Aim()] * 2, np.ones((2, 2), bool), [None] * 2)
    first, second = (one for one in search_contrasts(space, columns, 0.01) if abs(one.z) > 5)
    np.testing.assert_array_equal(first.inside, best)
    np.testing.assert_array_equal(second.rule.members(space.profiles), weak)
    assert (first.column, np.sign(first.z), second.column, np.sign(second.z)) == (0, 1, 0, -1)


def test_one_call_gives_scikit_learns_fits_each_with_its_own_rows_terms_and_link():
    rng, knots = np.random.default_rng(0), np.arange(4.0)
    positions = rng.uniform(0, 3, (2, 400))
    terms = np.column_stack([np.interp(column, knots, own) for column in positions for own in np.eye(4)])
    y, is_odd = terms @ rng.normal(0, 2, 8) + rng.logistic(size=400), np.arange(400) % 2 == 1
    y -= np.median(y)
    is_free = np.array([np.ones(8, bool), np.arange(8) < 4, np.ones(8, bool)])
    fits = Fits(np.array([y, y, y > 0]), 1.0 * np.array([is_odd, ~is_odd, y == y]), is_free, np.arange(3) == 2)
    basis = HatBasis(positions, np.repeat([0, 1], 4), np.tile(knots, 2))
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(term_gram)(np.ones((1, 400)), basis)[0], terms.T @ terms, atol=1e-9)
        heights, margins = jax.jit(fit_additive)(fits, basis, np.eye(8), np.linalg.inv(terms.T @ terms + np.eye(8)))
    expected = [
        Ridge(fit_intercept=False).fit(terms[is_odd], y[is_odd]).coef_,
        np.append(Ridge(fit_intercept=False).fit(terms[~is_odd, :4], y[~is_odd]).coef_, np.zeros(4)),
        LogisticRegression(fit_intercept=False, tol=1e-10).fit(terms, y > 0).coef_[0],
    ]
    np.testing.assert_allclose(heights, expected, atol=2e-3)
    np.testing.assert_allclose(margins, np.array(expected) @ terms.T, atol=3e-3)


def test_questions_are_scored_together_as_numpy_scores_each():
    rng = np.random.default_rng(0)
    cell, weights, codes = rng.integers(0, 7, 500), rng.gamma(2, size=500), rng.integers(0, 9, 500).astype(np.uint8)
    (values, counted), (x, residuals, variances) = rng.random((2, PLACES)), rng.random((3, 500))
    formulas = [lookup(codes, values, counted), slope(x, residuals, variances), mean(x, x > 0.5)]
    expected = [(values * counted)[codes], counted[codes], x * residuals, x**2 * variances, x * (x > 0.5), x > 0.5]
    found = [sums.field(name) for sums in sums_of(formulas, cell, 7, weights) for name in ("wu", "wi")]
    np.testing.assert_allclose(found, [np.bincount(cell, weights * own) for own in expected], rtol=1e-6)


MOVES = {
    "default": lambda x, rng: np.where(rng.random(len(x)) < 0.5, 40, x),
    "cap": lambda x, rng: np.minimum(x, 55),
    "floor": lambda x, rng: np.maximum(x, 45),
    "unit": lambda x, rng: 3 * x,
    "shifted": lambda x, rng: x + 100,
    "scattered": lambda x, rng: (x + rng.normal(0, 15, len(x))).round(),
    None: lambda x, rng: x + 6,
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", MOVES)
def test_the_kind_of_fault_is_the_one_that_explains_the_histogram(kind, seed):
    rng = np.random.default_rng(seed)
    values, inside = rng.normal(50, 10, 8000).round(), np.arange(8000) < 1500
    column = Distinct.of_numbers(np.where(inside, MOVES[kind](values, rng), values))
    bins = ColumnBins.of_numbers(column)
    mass = np.array([np.bincount(bins.codes(column)[side], None, PLACES) for side in (inside, ~inside)], float)
    found = diagnose(bins, mass, 1500)
    assert (found and (found.kind, found.explained > 0.8)) == (kind and (kind, True))


def test_the_magnitude_of_a_mean_is_cohens_d_and_a_rare_share_counts_by_its_ratio():
    values, inside = np.random.default_rng(0).normal(size=20_000), np.arange(20_000) < 5000
    contrast = Contrast.of(Scores.of_mean(values + 0.3 * inside), np.ones(20_000), inside)
    assert magnitude(contrast) == pytest.approx(0.3, abs=0.04)
    assert magnitude_of_shares(0.45, 0.55) == pytest.approx(0.2)
    assert magnitude_of_shares(0.015, 0.045) > 0.2 > magnitude_of_shares(0, 0.001)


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
