"""A slope differs in a group only if the same values count differently there."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import fidjax
from benchmarks import awkward
from fidjax.checks.linear.gaps import fit_gaps
from tests.helpers import noting

LINEAR = {"notion": "linear", "sizes": "auto", "checks": ()}


def test_gaps_get_their_conditional_mean():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.7, 0.5, 0], [0.7, 1, 0.6, 0], [0.5, 0.6, 1, 0], [0, 0, 0, 1]])
    values = rng.multivariate_normal([5, 0, -5, 9], covariance, 20_000)
    values[(rng.random(values.shape) < 0.15) & [True, True, False, True]] = np.nan
    gaps = fit_gaps(values, np.ones(len(values)))
    filled = gaps.filled(np.array([[np.nan, 1, -4, np.nan], [np.nan, np.nan, -4, 0]]))
    of_both = np.linalg.solve(covariance[1:3, 1:3], covariance[0, 1:3]).sum()
    np.testing.assert_allclose(filled[:, :2], [[5 + of_both, 1], [5.5, 0.6]], atol=0.06)
    assert np.isnan(filled[0, 3])


@noting("coefficient of their own")
@pytest.mark.slow
def test_a_correlated_features_gaps_are_no_other_slope_and_a_true_one_is():
    null, planted = (awkward.gaps(np.random.default_rng(0), 12_000, is_planted) for is_planted in (False, True))
    audit = awkward.audit_of(null, 0, sizes="auto", holdout=0.5)
    old = audit.evaluate(null.sensitive["age"] > 60).set_index("feature").loc["x1"]
    assert old["ci_low"] < 0 < old["ci_high"]
    assert audit.findings.empty
    assert (audit.flaws[["kind", "columns"]].to_numpy().tolist(), len(audit.leads)) == ([["missing", ["x2"]]], 0)
    assert {claim.question.check for claim in audit.run.leads.confirmed} == {"recording"}
    assert awkward.audit_of(planted, 0, sizes="auto", checks=()).findings["feature"].iloc[0] == "x1"


@pytest.mark.parametrize("link", ["linear", "logit"])
def test_another_base_rate_is_not_called_another_use(link):
    rng = np.random.default_rng(0)
    X, people = pd.DataFrame({"x": rng.normal(size=16_000)}), pd.DataFrame({"g": rng.integers(0, 5, 16_000)})
    inside, noise = people["g"] == 0, rng.logistic(size=16_000)
    audit = fidjax.audit(X, 2 * X["x"] - 5 * inside + noise > 0, sensitive=people, link=link, holdout=0.5, **LINEAR)
    assert set(audit.findings["kind"]) == set(audit.evaluate(~inside)["kind"]) == {"base rate"}
    assert "treated differently" not in audit.describe(audit.findings.index[0])
    audit = fidjax.audit(X, X["x"] * (2 - 1.5 * inside) + noise > 0, sensitive=people, link=link, **LINEAR)
    assert "treated differently" in audit.describe(audit.findings.index[0])


@noting("against its commonest level", "has no coefficient for", "little better than chance")
@pytest.mark.parametrize(("column", "value", "named"), [("plan", "new", "'new'"), ("a", np.nan, "'(missing)'")])
def test_what_is_new_in_held_out_rows_is_left_out_and_named(column, value, named):
    rng, held = np.random.default_rng(0), np.arange(4000) >= 3000
    X = pd.DataFrame({"a": rng.normal(size=4000), "plan": rng.choice(["x", "y"], 4000, p=[0.6, 0.4])})
    is_new = held & (rng.random(4000) < 0.3)
    y = X["a"] + (X["plan"] == "y") + 5 * is_new + rng.normal(size=4000)
    X[column] = X[column].mask(is_new, value)
    audit = fidjax.audit(X, y, sensitive={"age": rng.integers(18, 80, 4000)}, holdout=held, **LINEAR)
    known = X[held & ~is_new].assign(plan=X["plan"] == "y")
    expected = LinearRegression().fit(known, y[known.index]).coef_
    np.testing.assert_allclose(audit.candidates.groupby("feature")["population"].first(), expected)
    assert any(f"{named} in {column!r}" in text and f"{is_new.sum()} of" in text for text in audit.notes)


def test_a_separate_model_is_explained_as_the_given_importances_were():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 70, 1500), "x": rng.normal(size=1500)})
    y, given = X["x"] * np.where(X["age"] > 60, 3, 2), pd.DataFrame({"x": rng.normal(size=1500) + (X["age"] > 60)})
    given.attrs["fidjax"] = {"notion": "grad"}
    options = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
    audit = fidjax.audit(X, y, sensitive="age", model=LinearRegression(), importances=given, **options)
    after = fidjax.followup.separate_model(audit, audit.findings.index[0])["after"]
    assert after.at["importance", "subgroup"] == pytest.approx(3)
