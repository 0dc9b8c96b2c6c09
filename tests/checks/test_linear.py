import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fidjax
from fidjax import engine
from tests.helpers import noting

pytestmark = noting("against its commonest level", "not identified")


@pytest.fixture(scope="module")
def linear(planted, held):
    return fidjax.audit(
        planted.X, planted.y, sensitive=["age", "sex", "race"], notion="linear", checks=(), holdout=held
    )


def test_the_planted_slope_is_found(linear, planted):
    top = linear.findings.iloc[0]
    inside = linear.members(top.name, planted.X) > 0
    assert (top["feature"], top["kind"]) == ("x2", "use")
    assert top["in_subgroup"] == pytest.approx(50, abs=2)
    assert (inside & planted.group).sum() / (inside | planted.group).sum() > 0.9


def test_groups_are_crisp_and_in_their_band(linear, planted, held):
    for id, row in linear.candidates.query("status == 'ok'").iterrows():
        members = linear.members(id, planted.X)[~held]
        assert set(members) == {0, 1}
        assert row["band_low"] - 1e-9 <= members.mean() <= row["band_high"] + 1e-9


def test_held_out_refit_matches_statsmodels(planted, held):
    X, weights = planted.X[["x1", "x2", "x3"]], np.random.default_rng(0).uniform(0.5, 2, 4000)
    found = fidjax.audit(
        X,
        planted.y,
        sensitive=planted.sensitive,
        notion="linear",
        checks=(),
        holdout=held,
        weights=weights,
        sizes="auto",
    )
    mask = (planted.X["age"] > 55).to_numpy()
    row = found.evaluate(mask).set_index("feature").loc["x2"]
    inside, everyone = (
        sm.WLS(planted.y[m], sm.add_constant(X[m]), weights[m]).fit(cov_type="HC3") for m in (held & mask, held)
    )
    assert (row["in_subgroup"], row["population"]) == pytest.approx((inside.params["x2"], everyone.params["x2"]))
    # The two fits share rows, so the error of their difference lies between these.
    error = (row["ci_high"] - row["ci_low"]) / 4
    assert inside.bse["x2"] - everyone.bse["x2"] < error < np.hypot(inside.bse["x2"], everyone.bse["x2"])


def test_a_columns_unit_moves_only_its_coefficient(linear, planted, held):
    X = planted.X.assign(x2=planted.X["x2"] * 1024)
    other = fidjax.audit(
        X, planted.y, sensitive=["age", "sex", "race"], notion="linear", checks=(), holdout=held
    ).candidates
    unit = np.where(other["feature"] == "x2", 1024, 1)
    np.testing.assert_allclose(other["fid"] * unit, linear.candidates["fid"], rtol=1e-6)


def test_unidentified_coefficients_are_marked(planted):
    X = pd.get_dummies(planted.X[["race", "x2"]], dtype=int)
    found = fidjax.audit(X, planted.y, sensitive=planted.sensitive, notion="linear", checks=(), sizes="auto")
    races = found.candidates[found.candidates["feature"] != "x2"]
    assert (races["status"] == "coefficient not identified").all()
    assert races["fid"].isna().all()
    assert any("one-hot" in note for note in found.notes)


def test_a_feature_that_is_constant_in_the_group_has_no_fid(linear, planted):
    row = linear.evaluate(planted.X["x1"] == 1).set_index("feature").loc["x1"]
    assert np.isnan(row["fid"])


def test_the_papers_preset_gives_soft_groups_in_their_band(planted, held):
    X = planted.X[["x1", "x2"]]
    found = fidjax.audit(
        X,
        planted.y,
        sensitive=planted.sensitive,
        notion="linear",
        checks=(),
        sizes=[(0.1, 0.15)],
        linear=engine.PAPER_LINEAR,
        holdout=held,
    )
    row = found.candidates.query("feature == 'x2' and direction > 0").iloc[0]
    weights = found.members(row.name, planted.X)
    assert row["subgroup"].startswith("sigmoid(")
    assert 0.1 <= row["train_size"] <= 0.15
    assert row["in_subgroup"] == pytest.approx(sm.WLS(planted.y[held], X[held], weights[held]).fit().params["x2"], 0.02)
    assert len(fidjax.followup.convergence(found, row.name)) == 1000


@pytest.mark.slow
def test_a_true_linear_model_has_no_findings_and_honest_intervals():
    alarms, covered = 0, []
    for seed in range(10):
        task = fidjax.datasets.baseline(2000, seed)
        found = fidjax.audit(
            task.X[["x1", "x2", "x3"]], task.y, sensitive=task.sensitive, notion="linear", checks=(), negligible=0
        )
        alarms += len(found.findings) > 0
        covered += found.candidates.dropna(subset="ci_low").eval("ci_low <= 0 <= ci_high").tolist()
    assert alarms <= 1
    assert np.mean(covered) >= 0.93
