"""A model as it is used: with a cut-off, an offset, weights, sensitive features, or groups of columns."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
from fairlearn import postprocessing, reductions
from sklearn import ensemble, linear_model, metrics
from sklearn.base import clone

import fidjax
from tests.helpers import noting, same_audit
from tests.models.zoo import AMOUNT, CITY, HELD_OUT, NUMBERS, QUICK, SEX, YES, fitted, specimen

WOMEN = SEX["sex"] == "f"
EXPOSURE = np.random.default_rng(1).uniform(0.05, 3, len(NUMBERS))
CLAIMS = np.random.default_rng(2).poisson(EXPOSURE * np.exp(2 + NUMBERS["a"] / 2))


def audited(table, y, model, **options):
    return fidjax.audit(table, y, model=model, **{"sensitive": SEX, "holdout": HELD_OUT} | QUICK | options)


def everyone(audit):
    return fidjax.followup.fairness(audit, WOMEN)["everyone"]


@noting("records no column names", "scored as a classifier")
@pytest.mark.parametrize(("name", "threshold"), [("xgboost_wrapper", 0.3), ("forest", 0.7), ("scorecard", 655)])
def test_the_threshold_sets_every_metric(name, threshold):
    one = specimen(name)
    audit = audited(one.table, YES, one.model, threshold=threshold, samples=2, background=one.table[:2])
    decided = one.score(one.table[HELD_OUT]) >= threshold
    assert audit.info["explainer"].startswith(one.explainer)
    assert audit.info["score"]["accuracy"] == pytest.approx(metrics.accuracy_score(YES[HELD_OUT], decided))
    assert everyone(audit)["TPR"] == pytest.approx(metrics.recall_score(YES[HELD_OUT], decided))
    assert everyone(audit)["positive rate"] == pytest.approx(decided.mean())


def test_the_explained_label_is_cut_at_the_threshold():
    one = specimen("forest")
    rows, options = one.table[:40], {"output": "label", "samples": 2, "background": one.table[:1]}
    decided = 1.0 * (one.score(rows) >= 0.8)
    values = fidjax.explain(one.model, rows, threshold=0.8, **options)
    np.testing.assert_allclose(values.sum(axis=1), decided - decided[0], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("forest", {"threshold": 50}, "from 0 to 1"),
        ("forest", {"threshold": "high"}, "one number"),
        ("least_squares", {"threshold": 0.5}, "threshold"),
        ("forest", {"offset": EXPOSURE}, "has none that is known"),
        ("xgboost_wrapper", {"offset": np.where(WOMEN, -np.inf, 0)}, "missing or infinite"),
        ("forest", {"feature_groups": {"both": ["a", "bb"]}}, "'bb'"),
        ("forest", {"feature_groups": {"one": ["a", "b"], "two": ["b"]}}, "count twice"),
        ("forest", {"feature_groups": {"a": ["b", "c"]}}, "a column's name"),
    ],
)
def test_what_cannot_be_meant_is_refused(name, options, words):
    one = specimen(name)
    with pytest.raises(fidjax.InputError, match=words):
        audited(one.table, one.y, one.model, **options)


def by_xgboost(offset):
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=20, max_depth=2)
    return fitted(model, NUMBERS, CLAIMS, base_margin=offset[~HELD_OUT]), model.predict(NUMBERS, base_margin=offset)


def by_lightgbm(offset):
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=40, num_leaves=4, verbose=-1)
    return fitted(model, NUMBERS, CLAIMS, init_score=offset[~HELD_OUT]), EXPOSURE * model.predict(NUMBERS)


def by_statsmodels(offset):
    model = sm.GLM(CLAIMS, sm.add_constant(NUMBERS), sm.families.Poisson(), offset=offset).fit()
    return model, model.predict().copy()


@pytest.mark.parametrize("fit", [by_xgboost, by_lightgbm, by_statsmodels])
def test_an_offset_is_part_of_the_prediction(fit):
    model, expected = fit(offset := np.log(EXPOSURE))
    values = fidjax.explain(model, NUMBERS.assign(years=offset), offset="years", output="margin")
    assert np.ptp(values.sum(axis=1) - np.log(expected)) < 1e-4
    assert np.ptp(values["years"] - offset) < 1e-9
    score = audited(NUMBERS, CLAIMS, model, offset=offset, output="margin").info["score"]
    assert score["R²"] == pytest.approx(metrics.r2_score(CLAIMS[HELD_OUT], expected[HELD_OUT]), abs=1e-4)


def test_the_weights_may_be_an_input_too():
    table = NUMBERS.assign(years=EXPOSURE)
    model = fitted(linear_model.Ridge(), table, CLAIMS)
    own = metrics.r2_score(CLAIMS[HELD_OUT], model.predict(table[HELD_OUT]), sample_weight=EXPOSURE[HELD_OUT])
    assert audited(table, CLAIMS, model, weights="years").info["score"]["R²"] == pytest.approx(own)


@noting("records no column names", "scored as a classifier")
def test_a_scorecard_says_how_it_is_scored():
    one = specimen("scorecard")
    audit = audited(one.table, YES, one.model, samples=2, background=one.table[:2])
    assert any("gives points" in note and "threshold" in note for note in audit.notes)
    assert audit.info["score"]["accuracy"] > 0.7


@noting("decides at random")
def test_a_mitigator_is_a_classifier_with_seeded_decisions():
    model = reductions.ExponentiatedGradient(
        linear_model.LogisticRegression(), reductions.DemographicParity(), max_iter=4
    )
    model.fit(NUMBERS, YES, sensitive_features=NUMBERS["a"] > 0)
    options = {"samples": 2, "background": NUMBERS[:2]}
    first, second = (audited(NUMBERS, YES, model, chunk_rows=rows, **options) for rows in (None, 250))
    same_audit(first, second)
    assert first.info["score"] == pytest.approx(second.info["score"])
    many_draws = np.mean([model.predict(NUMBERS[HELD_OUT], random_state=seed) for seed in range(50)])
    assert everyone(first)["positive rate"] == pytest.approx(many_draws, abs=0.07)
    assert any("decides at random" in note for note in first.notes)


@noting("The model does not use", "decides at random")
def test_thresholds_by_group_get_the_sensitive_features():
    model = postprocessing.ThresholdOptimizer(estimator=linear_model.LogisticRegression())
    model.fit(NUMBERS, YES, sensitive_features=CITY)
    audit = audited(NUMBERS, YES, model, sensitive=SEX.assign(city=CITY), samples=2)
    chances = model._pmf_predict(NUMBERS[HELD_OUT], sensitive_features=CITY[HELD_OUT])[:, 1]
    assert audit.info["score"]["AUC"] == pytest.approx(metrics.roc_auc_score(YES[HELD_OUT], chances))
    assert audit.evaluate(CITY == "Graz").query("feature == 'city'")["fid"].abs().min() > 0.01
    with pytest.raises(fidjax.InputError, match="decides by the groups"):
        audited(NUMBERS, YES, model)


def test_a_group_of_features_has_the_sum_of_their_importances():
    table = pd.get_dummies(NUMBERS.assign(city=CITY))
    groups = {"city": list(table.filter(like="city")), "pair": ["a", "c"]}
    model = fitted(ensemble.RandomForestRegressor(5, max_depth=4, random_state=0), table, AMOUNT)
    apart, together = (fidjax.explain(model, table, feature_groups=given) for given in (None, groups))
    assert list(together) == ["pair", "b", "city"]
    for name, members in groups.items():
        np.testing.assert_allclose(together[name], apart[members].sum(axis=1), atol=1e-9)
    options = {"holdout": HELD_OUT, **QUICK}
    by_audit = audited(table, AMOUNT, model, feature_groups=groups).evaluate(WOMEN)
    by_search = fidjax.search(apart, SEX, features=table, feature_groups=groups, **options).evaluate(WOMEN)
    by_hand = fidjax.search(together, SEX, **options).evaluate(WOMEN)
    for found in (by_audit, by_search):
        pd.testing.assert_frame_equal(found[["feature", "fid"]], by_hand[["feature", "fid"]])


@noting("is not one-hot")
def test_columns_that_are_one_feature_carry_a_gap_together():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(WOMEN), 3)), columns=["a", "b", "c"])
    table += np.outer(WOMEN, [1, 1, 0.5])
    model = linear_model.Ridge().fit(table, table.sum(axis=1))
    audit = audited(table, None, model, feature_groups={"pair": ["a", "b"]}, checks="proxy")
    lead, carried = audit.leads.iloc[0], (table[["a", "b"]] @ model.coef_[:2])[HELD_OUT]
    inside = audit.members(lead.name, SEX)[HELD_OUT] > 0
    assert lead["feature"] == "pair"
    assert lead["effect"] == pytest.approx(carried[inside].mean() - carried[~inside].mean())


@noting("gives no proxy lead", "is not one-hot")
def test_a_group_that_holds_an_attribute_is_no_proxy_and_a_note_says_so():
    table = NUMBERS.assign(a=NUMBERS["a"] + 2 * WOMEN, sex=1.0 * WOMEN)
    model = linear_model.Ridge().fit(table, table.sum(axis=1))
    audit = audited(table, None, model, sensitive=["sex"], feature_groups={"pair": ["a", "sex"]}, checks="proxy")
    assert "pair" not in audit.leads["feature"].tolist()
    assert any("'pair' holds a sensitive attribute" in note for note in audit.notes)


@noting("is not one-hot")
@pytest.mark.slow
def test_a_one_hot_block_leads_to_one_feature_and_can_be_followed_up(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(["f", "m"], 6000), "age": rng.integers(20, 70, 6000)})
    job, (a, b, c, noise) = rng.choice(["clerk", "cook", "nurse", "pilot"], 6000), rng.normal(size=(4, 6000))
    y = 3 * np.isin(job, ["cook", "pilot"]) + a + b * (1 + 2 * (people["age"] > 50)) + c + noise
    job = np.where(people["sex"] == "f", rng.permutation(job), job)
    table = pd.get_dummies(pd.DataFrame({"job": job, "a": a, "b": b, "c": c})).join(people)
    groups = {"job": list(table.filter(like="job")), "pair": ["b", "c"]}
    audit = fidjax.audit(table, y, sensitive=["sex", "age"], feature_groups=groups, method="marginal", sizes="auto")
    (lead,) = audit.leads.query("feature == 'job' and check == 'reliability' and subgroup == 'sex = f'").index
    assert not audit.leads["feature"].astype(str).str.startswith("job_").any()
    finding = audit.findings.query("feature == 'pair'").index[0]
    for one in (lead, finding):
        assert "linear" not in fidjax.followup.other_notions(audit, one).dropna(subset="fid").index
        assert fidjax.followup.drop_feature(audit, one).loc["RMSE"].notna().all()
    audit.save(tmp_path / "audit.fidjax")
    fidjax.load(tmp_path / "audit.fidjax").report(tmp_path / "report.html")
    assert "pair" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["histogram_boosting", "xgboost_wrapper", "lightgbm_wrapper"])
@pytest.mark.parametrize(
    "levels", [CITY, CITY.map({"Bonn": 7, "Graz": 3, "Linz": 5, "Oslo": 1})], ids=["text", "codes"]
)
def test_a_booster_is_fitted_again_with_its_categories_when_a_file_has_no_dtypes(name, levels, tmp_path):
    table = NUMBERS.assign(city=levels.astype("category"))
    table.to_csv(tmp_path / "rows.csv", index=False)
    model = fitted(clone(specimen(name).model), table, YES)
    audits = [audited(rows, YES, model) for rows in (table, tmp_path / "rows.csv")]
    about_b = audits[0].candidates.query("feature == 'b' and status == 'ok'").index[0]
    pd.testing.assert_frame_equal(*(fidjax.followup.drop_feature(audit, about_b) for audit in audits))


@noting("went to the model as")
def test_codes_that_come_as_text_are_the_same_levels_when_a_booster_is_fitted_again():
    table = NUMBERS.assign(city=CITY.map({"Bonn": 7, "Graz": 3, "Linz": 5, "Oslo": 1}).astype("category"))
    model = fitted(clone(specimen("xgboost_wrapper").model), table, YES)
    audits = [audited(rows, YES, model) for rows in (table, table.astype({"city": str}))]
    about_b = audits[0].candidates.query("feature == 'b' and status == 'ok'").index[0]
    pd.testing.assert_frame_equal(*(fidjax.followup.drop_feature(audit, about_b) for audit in audits))
