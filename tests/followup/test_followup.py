import fairlearn.metrics as fair
import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.proportion import proportion_confint

import fidjax
from fidjax import followup
from tests.helpers import noting

pytestmark = noting("against its commonest level")


@pytest.fixture(scope="module")
def case(loans, held):
    X, y = loans[0][["age", "income", "debt"]], loans[1]
    model = LogisticRegression().fit(X[~held], y[~held])
    audit = fidjax.audit(
        X, y, sensitive=loans[0][["age", "sex"]], model=model, output="margin", holdout=held, checks=()
    )
    return audit, X, (y == "yes").to_numpy(), model


def test_metrics_match_fairlearn(case, loans, held):
    audit, X, y, model = case
    mask, chance = (loans[0]["sex"] == "female").to_numpy(), model.predict_proba(X)[:, 1]
    ours = followup.fairness(audit, mask)
    named = {
        "positive rate": fair.selection_rate,
        "TPR": fair.true_positive_rate,
        "FPR": fair.false_positive_rate,
        "accuracy": metrics.accuracy_score,
    }
    theirs = fair.MetricFrame(metrics=named, y_true=y[held], y_pred=chance[held] > 0.5, sensitive_features=mask[held])
    np.testing.assert_allclose(ours.loc[list(named), "subgroup"], theirs.by_group.loc[True])
    np.testing.assert_allclose(ours.loc[list(named), "everyone"], theirs.overall)
    rows = held & mask
    wilson = proportion_confint((chance[rows] > 0.5).sum(), rows.sum(), method="wilson")
    np.testing.assert_allclose(ours.loc["positive rate", ["subgroup_low", "subgroup_high"]], wilson)
    observed, predicted = calibration_curve(y[rows], chance[rows], n_bins=10)
    counts = np.histogram(chance[rows], np.linspace(0, 1, 11))[0]
    assert ours.at["calibration error", "subgroup"] == pytest.approx(
        np.average(np.abs(observed - predicted), weights=counts[counts > 0])
    )
    assert np.isnan(followup.fairness(audit, ~y).at["TPR", "subgroup"])


def test_regression_metrics_match_scikit_learn(planted, held):
    X, y = planted.X[["x2", "x3"]], planted.y
    model, rows = LinearRegression().fit(X, y), held & planted.group
    ours = followup.fairness(
        fidjax.audit(X, y, sensitive=planted.sensitive, model=model, holdout=held, method="marginal", checks=()),
        planted.group,
    )
    pair = y[rows], model.predict(X[rows])
    expected = metrics.mean_absolute_error(*pair), metrics.root_mean_squared_error(*pair), np.mean(pair[1] - pair[0])
    np.testing.assert_allclose(ours["subgroup"], expected)


def test_the_false_positive_auditor_is_the_oracle_on_negatives(case, loans, held):
    audit, X, y, model = case
    found, flagged, rows = followup.false_positives(audit), model.predict(X) == "yes", ~held & ~y
    S = np.column_stack([X["age"], loans[0]["sex"] == "male"])
    inside = LinearRegression().fit(S[rows], flagged[rows]).predict(S) > flagged[rows].mean()
    assert found.metrics.at["FPR", "subgroup"] == pytest.approx(flagged[held & ~y & inside].mean())
    assert found.metrics.at["FPR", "difference"] > 0.1
    assert found.fids["feature"][0] == "age"


def test_the_auditor_sees_the_errors_of_a_model_that_memorises(loans):
    audit = fidjax.audit(
        *loans,
        sensitive=["age", "sex"],
        model=RandomForestClassifier(30, random_state=0),
        method="marginal",
        holdout=0.5,
    )
    with pytest.warns(fidjax.FidjaxWarning, match="memorised"):
        assert followup.false_positives(audit).metrics.at["FPR", "difference"] > 0.05


def test_marginal_and_other_notions(planted_audit, case):
    top = planted_audit.findings.index[0]
    row = followup.marginal(planted_audit, top).loc[top]
    assert " and " not in row["marginal_subgroup"]
    assert row["impact"] > 1.2 * row["marginal_impact"]
    table = followup.other_notions(planted_audit, top)
    assert table.at["linear", "in_subgroup"] == pytest.approx(50, abs=1)
    assert table.loc["shap"].set_index("measure").at["magnitude", "fid"] == pytest.approx(row["fid"])
    assert "no gradient" in table.at["grad", "status"]


def test_interventions_match_models_fitted_by_hand(case, loans, held):
    audit, X, y, model = case
    id = audit.findings.index[0]
    inside = audit.members(id, loans[0]) > 0
    own = LogisticRegression().fit(X[~held & inside], y[~held & inside])
    table = followup.separate_model(audit, id)
    assert table.at["accuracy", ("after", "subgroup")] == pytest.approx(own.score(X[held & inside], y[held & inside]))
    assert table.at["FID", ("before", "subgroup")] == pytest.approx(audit.candidates.at[id, "fid"])
    slopes = np.where(inside, own.coef_[0, 0], model.coef_[0, 0])
    values = (slopes * (X["age"] - X["age"][~held].mean()))[held]
    assert table.at["FID", ("after", "subgroup")] == pytest.approx(values[inside[held]].mean() - values.mean())
    rest = X.drop(columns=audit.candidates.at[id, "feature"])
    dropped = followup.drop_feature(audit, id)["after"]
    assert dropped.at["accuracy", "everyone"] == pytest.approx(
        LogisticRegression().fit(rest[~held], y[~held]).score(rest[held], y[held]), abs=0.003
    )
    assert dropped.at["FID", "subgroup"] == pytest.approx(0, abs=1e-12)


def test_interventions_on_the_default_model(planted_audit):
    top = planted_audit.findings.index[0]
    for intervene, better in ((followup.separate_model, True), (followup.drop_feature, False)):
        error = intervene(planted_audit, top).loc["mean absolute error"]
        assert (error["after", "subgroup"] < error["before", "subgroup"]) == better


def test_follow_ups_say_what_they_lack(planted, noisy):
    audit = fidjax.search(noisy, planted.sensitive, method="marginal")
    for call in (followup.fairness, followup.other_notions, followup.separate_model):
        with pytest.raises(fidjax.InputError, match=r"fidjax\.audit"):
            call(audit, audit.findings.index[0])
