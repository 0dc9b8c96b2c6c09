import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

import fidjax
from tests.helpers import same_audit

LOGIT = {"checks": (), "notion": "linear", "link": "logit", "sizes": "auto"}


def people(seed, rows, slope_in_group=1.0, shift_in_group=0.0):
    rng = np.random.default_rng(seed)
    X, group = pd.DataFrame(rng.normal(size=(rows, 2)) * [1, 20], columns=["a", "b"]), rng.integers(0, 5, rows)
    margin = X["a"] * np.where(group == 0, slope_in_group, 1) + X["b"] / 40 + shift_in_group * (group == 0)
    return X, (margin + rng.logistic(size=rows) > 0).astype(int), pd.DataFrame({"g": group})


def test_the_held_out_refit_is_statsmodels_logistic_regression(held):
    (X, y, S), weights = people(0, 4000, slope_in_group=3), np.random.default_rng(0).uniform(0.5, 2, 4000)
    options = {"sensitive": S, "holdout": held, "weights": weights, **LOGIT}
    audit, group = fidjax.audit(X, y, **options), (S["g"] == 0).to_numpy()
    top, design = audit.findings.iloc[0], sm.add_constant(X)
    assert (top["feature"], top["kind"], audit.info["unit"]) == ("a", "use", "log-odds per unit of the feature")
    np.testing.assert_array_equal(audit.members(top.name, S), group)
    inside, everyone, trained = (
        sm.GLM(y[rows], design[rows], sm.families.Binomial(), var_weights=weights[rows]).fit(cov_type="HC0")
        for rows in (held & group, held, ~held)
    )
    assert (top["in_subgroup"], top["population"]) == pytest.approx((inside.params["a"], everyone.params["a"]))
    # The two fits share rows, so the error of their difference lies between these.
    error = (top["ci_high"] - top["ci_low"]) / 4
    assert inside.bse["a"] - everyone.bse["a"] < error < 1.1 * np.hypot(inside.bse["a"], everyone.bse["a"])
    auc = roc_auc_score(y[held], trained.predict(design[held]), sample_weight=weights[held])
    assert audit.info["score"]["AUC"] == pytest.approx(auc, abs=1e-3)
    same_audit(fidjax.audit(X, y, chunk_rows=700, **options), audit, 1e-5)


def test_another_base_rate_is_another_slope_only_under_the_linear_link():
    X, y, S = people(0, 12_000, shift_in_group=-3)
    assert "a" in set(fidjax.audit(X, y, sensitive=S, notion="linear", checks=(), sizes="auto").findings["feature"])
    logit = fidjax.audit(X, y, sensitive=S, **LOGIT)
    assert logit.findings.empty
    slope = logit.evaluate(S["g"] == 0).set_index("feature").loc["a"]
    assert slope["in_subgroup"] == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("labels", ["separated", "constant"])
def test_a_group_without_a_finite_coefficient_is_not_estimable(labels):
    X, y, S = people(1, 4000)
    group = S["g"] == 0
    audit = fidjax.audit(X, y.mask(group, 1 * (X["a"] > 0) if labels == "separated" else 0), sensitive=S, **LOGIT)
    assert audit.evaluate(group)[["fid", "ci_low", "p_adjusted"]].isna().all().all()
    assert audit.evaluate(S["g"] == 1)["fid"].notna().all()


def test_the_link_needs_classes_and_lin_fid(planted):
    with pytest.raises(fidjax.InputError, match="target of classes"):
        fidjax.audit(planted.X, planted.y, sensitive="sex", **LOGIT)
    with pytest.raises(fidjax.InputError, match="belongs to LIN-FID"):
        fidjax.audit(planted.X, planted.y, sensitive="sex", link="logit")
