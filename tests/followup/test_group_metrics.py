import fairlearn.metrics as fair
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import fidjax
from fidjax import followup
from fidjax.inference.rates import impact_ratios
from tests.helpers import noting, select

pytestmark = noting("The table of groups has", "as if it had been fitted on them", "rows have no target")

QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}


@pytest.fixture(scope="module")
def case(loans):
    X, y = loans[0][["age", "income", "debt"]], 1 * (loans[1] == "yes")
    return X, y, loans[0][["age", "sex", "race"]], LogisticRegression().fit(X, y)


def rows_of(table, attributes):
    return table[table["attributes"] == attributes].set_index("subgroup")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_levels_and_pairs_match_fairlearn_at_the_threshold(case, is_weighted):
    X, y, people, model = case
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if is_weighted else None
    audit = fidjax.audit(X, y, sensitive=people, model=model, threshold=0.7, weights=weights, chunk_rows=900, **QUICK)
    chance = model.predict_proba(X)[:, 1]
    decided = {
        "selection_rate": fair.selection_rate,
        "tpr": fair.true_positive_rate,
        "fpr": fair.false_positive_rate,
        "accuracy": metrics.accuracy_score,
    }
    for names in (["sex"], ["race"], ["sex", "race"]):
        ours = rows_of(audit.group_metrics, " × ".join(names))
        groups = people[names].apply(
            lambda row: " and ".join(f"{name} = {level}" for name, level in row.items()), axis=1
        )
        for named, predicted in ((decided, 1 * (chance >= 0.7)), ({"mean_prediction": fair.mean_prediction}, chance)):
            by_weight = {name: {"sample_weight": weights} for name in named}
            theirs = fair.MetricFrame(
                metrics=named, y_true=y, y_pred=predicted, sensitive_features=groups, sample_params=by_weight
            )
            np.testing.assert_allclose(ours[list(named)], theirs.by_group.loc[ours.index])
        assert ours["rows"].to_dict() == groups.value_counts().to_dict()
        parity = fair.demographic_parity_ratio(y, 1 * (chance >= 0.7), sensitive_features=groups, sample_weight=weights)
        assert ours["impact_ratio"].min() / ours["impact_ratio"].max() == pytest.approx(parity)
        np.testing.assert_allclose(ours["calibration_gap"], ours["mean_prediction"] - ours["base_rate"])


def test_intervals_match_statsmodels_and_bands_select_their_rows(case):
    X, y, people, model = case
    audit = fidjax.audit(X, y, sensitive=people, model=model, **QUICK)
    bands, decided = rows_of(audit.group_metrics, "age"), model.predict(X)
    assert (len(bands), bands["rows"].sum()) == (4, len(X))
    for text, band in bands.iterrows():
        own, highest = decided[select(text, people)], decided[select(band["reference"], people)]
        wilson = proportion_confint(own.sum(), len(own), method="wilson")
        np.testing.assert_allclose(band[["selection_rate_low", "selection_rate_high"]].astype(float), wilson)
        score = confint_proportions_2indep(own.sum(), len(own), highest.sum(), len(highest), "score", "ratio")
        expected = (1, 1) if text == band["reference"] else score
        np.testing.assert_allclose(band[["impact_ratio_low", "impact_ratio_high"]].astype(float), expected, atol=2e-3)
        whole = followup.fairness(audit, select(text, people), all_rows=True)
        assert band["calibration_error_high"] == pytest.approx(whole.at["calibration error", "subgroup_high"])


def test_a_tiny_group_is_no_reference_and_a_rate_of_zero_has_limits():
    selected, rows = np.array([12, 300, 0]), np.array([12, 600, 388])
    low, high = proportion_confint(selected, rows, method="wilson")
    rates = {"selection_rate": selected / rows, "selection_rate_low": low.round(12), "selection_rate_high": high}
    groups = {"attributes": "kind", "subgroup": list("abc"), "rows": rows, "size": rows / 1000}
    ratios = impact_ratios(pd.DataFrame(groups | rates))
    assert (ratios["impact_ratio"].tolist(), set(ratios["reference"])) == ([2, 1, 0], {"b"})
    assert ratios.at[2, "impact_ratio_low"] == 0 < ratios.at[2, "impact_ratio_high"] < 0.03


def test_only_rows_that_the_model_has_not_seen_count(case, held):
    X, y, people, model = case
    for options, rows in [({"model": LogisticRegression(), "holdout": held}, 1000), ({"model": model}, 4000)]:
        audit = fidjax.audit(X, y, sensitive=people, **options, **QUICK)
        assert audit.group_metrics.at[0, "rows"] == rows
    mask = people["race"] == "asian"
    assert audit.evaluate(mask, all_rows=True)["rows"].max() == mask.sum() > 3 * audit.evaluate(mask)["rows"].max()
    with pytest.raises(fidjax.InputError, match="chosen on the training rows"):
        followup.fairness(audit, audit.findings.index[0], all_rows=True)
    named = fidjax.audit(X, y, sensitive=people, model=model, holdout=held, **QUICK)
    assert named.group_metrics.at[0, "rows"] == 1000
    with pytest.warns(fidjax.FidjaxWarning, match="too good"):
        followup.fairness(named, mask, all_rows=True)
    with pytest.raises(fidjax.InputError, match="fitted the model on the training rows"):
        fidjax.audit(X, y, sensitive=people, model=LogisticRegression(), **QUICK).evaluate(mask, all_rows=True)


def test_without_labels_it_has_what_needs_none(case):
    X, y, people, model = case
    whole, bare = (fidjax.audit(X, own, sensitive=people, model=model, **QUICK).group_metrics for own in (y, None))
    assert ("impact_ratio" in bare, "tpr" in bare) == (True, False)
    pd.testing.assert_frame_equal(bare, whole[bare.columns])
    partly = fidjax.audit(X, y.where(X.index % 2 == 0), sensitive=people, model=model, **QUICK).group_metrics
    pd.testing.assert_frame_equal(bare, partly[bare.columns])
    assert partly.at[0, "base_rate"] == pytest.approx(y[::2].mean())


def test_a_regression_with_repeated_people(planted):
    once = planted.X.assign(y=planted.y)[:400]
    model = LinearRegression().fit(once[["x2", "x3"]], once["y"])
    options = {"sensitive": ["sex"], "ignore": ["age", "sex", "race", "x1"], "model": model, **QUICK}
    repeated = once.loc[once.index.repeat(5)].reset_index(names="person")
    plain, grouped = (
        rows_of(audit.group_metrics, "sex").loc["sex = male"]
        for audit in (fidjax.audit(once, "y", **options), fidjax.audit(repeated, "y", groups="person", **options))
    )
    men = once[once["sex"] == "male"]
    expected = metrics.mean_absolute_error(men["y"], model.predict(men[["x2", "x3"]]))
    assert plain["mean_absolute_error"] == pytest.approx(expected)
    assert grouped["bias_high"] - grouped["bias"] == pytest.approx(plain["bias_high"] - plain["bias"], rel=0.2)


def test_small_groups_are_pooled_or_not_estimable_and_limits_are_told(case):
    X, y, _, model = case
    place = np.select([X.index < 3, X.index < 10, X.index < 30], ["alone", "few", None], "many")
    people = pd.DataFrame({"place": place, "zip": (X.index % 150).astype(str), "day": (X.index % 31).astype(str)})
    audit = fidjax.audit(X, y, sensitive=people, model=model, **QUICK)
    places = rows_of(audit.group_metrics, "place")
    assert places["rows"].to_dict() == {"place = few": 7, "place = many": 3970, "place is missing": 20, "(other)": 3}
    assert places["selection_rate"].isna().tolist() == [True, False, False, True]
    assert (audit.group_metrics.groupby("attributes")["rows"].sum() == len(X)).all()
    assert all(words in " ".join(audit.notes) for words in ("100 commonest levels of 'zip'", "lacks 'zip × day'"))


def test_the_impact_ratio_is_of_both_classes_unless_one_is_named(case):
    X, y, people, _ = case
    y = y.map({1: "approved", 0: "denied"})
    model = LogisticRegression().fit(X, y)
    rates = pd.crosstab(people["race"], model.predict(X), normalize="index")
    audit = fidjax.audit(X, y, sensitive=people, model=model, **QUICK)
    assert (audit.info["target_class"], audit.info["other_class"]) == ("denied", "approved")
    ours = rows_of(audit.group_metrics, "race")
    np.testing.assert_allclose(ours[["other_impact_ratio", "impact_ratio"]], rates / rates.max())
    named = fidjax.audit(X, y, sensitive=people, model=model, target_class="approved", **QUICK).group_metrics
    assert "other_impact_ratio" not in named
    for end in ("", "_low", "_high"):
        np.testing.assert_allclose(rows_of(named, "race")[f"impact_ratio{end}"], ours[f"other_impact_ratio{end}"])


def test_a_memorising_model_has_its_own_selection_rates_and_a_copys_errors(case):
    X, y, people, _ = case
    model = RandomForestClassifier(10, random_state=0).fit(X, y)
    audit = fidjax.audit(X, y, sensitive=people, model=model, **QUICK)
    held = audit.run.tallied.held_out_sample.positions
    copy = RandomForestClassifier(10, random_state=0).fit(X.drop(index=held), y.drop(index=held))
    women = people["sex"] == "female"
    theirs = women.index[women].intersection(held)
    ours = rows_of(audit.group_metrics, "sex").loc["sex = female"]
    assert ours["selection_rate"] == pytest.approx(model.predict(X[women]).mean())
    assert ours["tpr"] == pytest.approx(metrics.recall_score(y[theirs], copy.predict(X.loc[theirs])))
    assert "out-of-fold" in ours["remark"]
