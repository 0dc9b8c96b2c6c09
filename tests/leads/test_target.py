"""The checks that read the target or the model."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import fidjax
from fidjax.checks.leads.importances import Backing
from fidjax.inference.contrasts import NOT_ESTIMABLE
from fidjax.pipeline.leads.backing import adjusted_marks
from tests.helpers import noting
from tests.leads.tables import QUICK, SENSITIVE, audit, labels, margin, older_women, overlap, people, without_flaws

X = people(10_000)
Y, INSIDE = labels(margin(X)), older_women(X)
NUMBERS = ["score", "visits", "pay"]


def of(found, check):
    return found.leads[found.leads["check"] == check]


@pytest.mark.parametrize(
    ("factor", "words"),
    [(0, "score no longer predicts y"), (-1, "score predicts y the other way round"), (2.5, "score counts for more")],
)
def test_reliability_measures_the_factor_on_a_features_effect(factor, words):
    y = labels(margin(X) + (factor - 1) * INSIDE * (X["score"] - 50) / 8)
    leads = audit(X, y, checks=["reliability", "outcome", "use"], holdout=0.4).leads
    lead = leads.iloc[0]
    assert (lead["check"], lead["feature"], overlap(lead, X, INSIDE) > 0.85) == ("reliability", "score", True)
    assert words in lead["summary"]
    assert lead["ci_low"] < factor * lead["elsewhere"] < lead["ci_high"]
    assert (leads["feature"] == "score").sum() == 1


def test_a_wider_column_does_not_hide_anothers_lost_effect_in_the_same_group():
    rng = np.random.default_rng(2)
    table = X[SENSITIVE].assign(wide=rng.normal(size=len(X)) * (1 + INSIDE), lost=rng.normal(size=len(X)))
    y = table["wide"] + table["lost"] * ~INSIDE + rng.normal(size=len(X))
    leads = audit(table, y, checks=["recording", "reliability"]).leads
    assert set(zip(leads["check"], leads["feature"], strict=True)) == {("recording", "wide"), ("reliability", "lost")}


def test_a_lost_effect_on_a_rare_class_is_a_lead():
    table, rng = people(60_000)[SENSITIVE], np.random.default_rng(3)
    table = table.assign(kept=rng.normal(size=len(table)), lost=rng.normal(size=len(table)))
    inside = table["age"] > table["age"].quantile(0.7)
    y = table["kept"] + table["lost"] * ~inside + rng.logistic(size=len(table)) > 5.5
    leads = audit(table, y, checks=["reliability"], holdout=0.4).leads
    assert y.mean() < 0.01
    assert leads["feature"].tolist() == ["lost"] and overlap(leads.iloc[0], table, inside) > 0.7


def test_a_correlated_feature_takes_no_blame_in_a_regression():
    rng = np.random.default_rng(1)
    table = X.assign(kin=X["score"] + rng.normal(0, 12, len(X)))
    y = 1e6 + table["score"] * ~INSIDE + 50 * INSIDE + 0.7 * table["kin"] + rng.normal(0, 5, len(X))
    leads = audit(table, y, model=LinearRegression(), checks="reliability").leads
    assert leads["feature"].tolist() == ["score"]
    assert abs(leads["effect"].item()) < 0.1


def test_another_base_rate_is_an_outcome_and_no_change_of_any_effect():
    found = audit(X, labels(margin(X) - 2 * INSIDE), checks=["reliability", "outcome"])
    lead = found.leads.iloc[0]
    assert (of(found, "reliability").empty, lead["feature"], overlap(lead, X, INSIDE)) == (True, None, 1)
    assert "y is lower than for others with the same features" in lead["summary"]
    truth = (1 / (1 + np.exp(2 - margin(X))) - 1 / (1 + np.exp(-margin(X))))[INSIDE].mean()
    assert lead["ci_low"] < truth < lead["ci_high"]
    assert "importance" not in fidjax.followup.separate_model(found, lead.name).index
    with pytest.raises(fidjax.InputError, match="no feature to drop"):
        fidjax.followup.drop_feature(found, lead.name)


def test_a_smooth_trend_with_age_is_no_outcome_lead_but_a_step_is():
    smooth = margin(X) + (X["age"] - 40) / 15
    assert not audit(X, labels(smooth), checks="outcome").leads["measure"].str.startswith("target").any()
    leads = audit(X, labels(margin(X) - 2 * (X["age"] > 52)), checks="outcome").leads
    assert overlap(leads.iloc[0], X, (X["age"] > 52).to_numpy()) > 0.9


@noting("The model does not use")
def test_inverted_labels_are_one_lead_that_also_tells_of_a_fitted_models_errors():
    clean = people(seed=5)
    model = HistGradientBoostingClassifier(max_iter=30).fit(clean[NUMBERS], labels(margin(clean), 5))
    found = audit(X, Y.mask(INSIDE, 1 - Y), model=model, checks=["recording", "reliability", "outcome"])
    same_group = found.leads[[overlap(lead, X, INSIDE) > 0.3 for _, lead in found.leads.iterrows()]]
    assert same_group[["check", "subgroup"]].values.tolist() == [["outcome", "age > 45 and sex = f"]]
    told = found.describe(same_group.index[0])
    assert all(words in told for words in ("runs against the features", "is inverted", "the model's false-"))
    assert "your model, as it is, gave only the importances and its own errors" in " ".join(repr(found).split())


@noting("gradient is that of the row")
def test_weights_decide_whose_labels_count():
    spoilt = INSIDE & (np.arange(len(X)) % 2 == 0)
    options = {"checks": "outcome", "notion": "grad"}
    heavy, light = (audit(X, Y.mask(spoilt, 0), weights=np.where(spoilt, w, 1), **options).leads for w in (3, 0.01))
    assert heavy["subgroup"][heavy["measure"] == "target less prediction"].tolist() == ["age > 45 and sex = f"]
    assert heavy["effect"].iloc[0] == pytest.approx(-0.75 * Y[INSIDE].mean(), abs=0.06)
    assert not light["measure"].str.startswith("target").any()


@noting("rows have no target")
def test_missing_labels_are_a_lead():
    with without_flaws():
        lead = audit(X, Y.mask(INSIDE & (X["visits"] > 2)), checks="outcome").leads.iloc[0]
    assert (lead["measure"], lead["elsewhere"], overlap(lead, X, INSIDE)) == ("share without a target", 0, 1)


def test_a_models_own_errors_are_measured_as_numpy_does():
    """The data is clean, and the model flags too many in one region."""
    held, north = np.arange(len(X)) % 4 == 0, (X["region"] == "north").to_numpy()

    def model(table):
        return 1 / (1 + np.exp(-margin(table) - 2 * (table["region"] == "north")))

    found = audit(X, Y, model=model, checks="outcome", holdout=held, notion=lambda model, rows: rows[NUMBERS])
    lead = found.leads.iloc[0]
    assert (lead["subgroup"], "lower than the model predicts" in lead["summary"]) == ("region = north", True)
    assert lead["in_subgroup"] == pytest.approx((Y - model(X))[held & north].mean())
    flagged = (model(X) > 0.5)[held & north & (Y == 0)].mean()
    assert f"false-positive rate is {flagged:.0%}" in lead["also"]


@noting("has memorised")
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_model_that_memorises_does_not_hide_the_group_that_it_serves_badly(is_fitted):
    held, rng = np.arange(len(X)) % 4 == 0, np.random.default_rng(2)
    y = (3 * margin(X) + rng.normal(size=len(X)) * np.where(INSIDE, 12, 1) > 0).astype(int)
    forest = RandomForestClassifier(15, random_state=0)
    model = forest.fit(X[NUMBERS][~held], y[~held]) if is_fitted else forest
    options = {"model": model, "holdout": held, "checks": "outcome", "importances": X[NUMBERS]}
    found = audit(X, y, **options)
    assert overlap(found.leads.iloc[0], X, INSIDE) > 0.85
    assert "the model's false-" in found.describe(found.leads.index[0])
    assert any("memorised" in note for note in found.notes) == is_fitted


def test_a_use_is_a_lead_only_if_the_data_backs_it():
    table = X[["score", "visits"]].assign(woman=1 * (X["sex"] == "f"))

    def log_odds(rows):
        return (rows["score"] - 50) / 8 * (1 + 1.5 * rows["woman"]) - (rows["visits"] - 3) / 2 + rows["woman"]

    def found_with(y):
        model = lambda rows: 1 / (1 + np.exp(-log_odds(rows)))  # noqa: E731
        options = {"sensitive": X[SENSITIVE], "background": table[:20], "checks": ["use", "direct"]}
        return fidjax.audit(table, y, model=model, method="marginal", sizes="auto", **options)

    backed, unbacked = found_with(labels(log_odds(table))), found_with(labels(log_odds(table.assign(woman=0))))
    assert backed.leads[["check", "feature"]].values.tolist()[:2] == [["use", "score"], ["direct", "sex"]]
    assert unbacked.leads.empty
    for found, share in ((backed, 1), (unbacked, 0)):
        # On the scale of a probability, any feature's use differs a little. These two were built to differ.
        marked = found.findings.dropna(subset="backed").query("feature != 'visits'")
        assert (set(marked["feature"]), set(marked["backed"])) == ({"score", "woman"}, {bool(share)})
        assert marked["backing"].tolist() == pytest.approx([share] * len(marked), abs=0.35)
        assert found.info["uses_directly"] == ["sex"]
        assert "The model uses sex directly." in repr(found)
    assert "not backed" in unbacked._repr_html_()
    assert "does not back it" in unbacked.describe(unbacked.findings.dropna(subset="backed").index[0])


def test_a_proxys_shares_are_those_of_a_linear_models_terms():
    rng, north, held = np.random.default_rng(3), (X["region"] == "north").to_numpy(), np.arange(len(X)) % 4 == 0
    table = X[["score"]].assign(rent=rng.normal(2.0 * north), commute=rng.normal(1.0 * north))
    model = LinearRegression().fit(table, table @ [0.1, 1, 1])
    found = fidjax.audit(table, sensitive=X[SENSITIVE], model=model, holdout=held, **QUICK)
    assert (found.info["checks"], found.info["uses_directly"]) == (["recording", "proxy"], [])
    (id,) = of(found, "proxy").index
    assert found.leads.loc[id, ["feature", "subgroup"]].tolist() == ["rent", "region = north"]
    gaps = (table[held & north].mean() - table[held & ~north].mean()) * model.coef_
    carriers = found.details(id).carriers.set_index("column")
    assert carriers["gap"][gaps.index].tolist() == pytest.approx(gaps.tolist(), abs=0.005)
    assert carriers["share"].sum() == pytest.approx(1)
    assert f"commute {gaps['commute'] / gaps.sum():.0%}" in found.leads.at[id, "summary"]


def test_an_attribute_in_one_hot_columns_has_one_lead_and_is_no_other_checks_feature():
    y = labels(margin(X) + 1.5 * (X["region"] == "north") - 1.5 * (X["region"] == "west"))
    table = X[NUMBERS].join(X["region"].str.get_dummies()).assign(pay=np.log(X["pay"]))
    found = fidjax.audit(table, y, sensitive=X[SENSITIVE], model=LogisticRegression(max_iter=1000), **QUICK)
    assert of(found, "direct")["feature"].tolist() == found.info["uses_directly"] == ["region"]
    assert set(found.leads.query("check != 'direct'")["feature"]) <= {None, *NUMBERS}
    errors = fidjax.followup.drop_feature(found, of(found, "direct").index[0]).loc["calibration error"]
    assert errors["after", "subgroup"] > 2 * errors["before", "subgroup"]


@pytest.mark.slow
def test_attributes_of_noise_give_findings_but_seldom_a_lead():
    """At a rate of 5%, more than 3 in 20 have a chance under 2%."""
    with_leads = with_findings = 0
    for seed in range(20):
        table = people(1500, seed)
        table[SENSITIVE] = people(1500, seed + 100)[SENSITIVE]
        found = audit(
            table, labels(margin(table), seed), model=RandomForestClassifier(10, random_state=seed), seed=seed
        )
        with_leads, with_findings = with_leads + (len(found.leads) > 0), with_findings + (len(found.findings) > 0)
    assert with_leads <= 3
    assert with_findings >= 10


def test_backing_is_adjusted_over_the_distinct_questions():
    def backed(*p):
        return [
            mark.backed
            for mark in adjusted_marks({at: Backing(one, NOT_ESTIMABLE) for at, one in enumerate(p)}, 0.05).values()
        ]

    assert backed(0.03, 0.03, np.nan) == [True, True, None]
    assert backed(0.03, 0.4, 0.001) == [False, False, True]
    assert backed() == []
