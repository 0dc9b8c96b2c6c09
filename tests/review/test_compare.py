import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fidjax
from fidjax.pipeline.changes.pairs import TESTED_SHARE
from fidjax.tables.rows import uniforms
from tests.helpers import noting, select
from tests.leads.tables import SENSITIVE, audit, labels, margin, older_women, overlap, people

pytestmark = noting(
    "No candidate could be tested",
    "coded in two ways",
    "little better than chance",
    "only the tables were compared",
    "scored as a classifier",
)

NUMBERS = ["score", "visits", "pay"]


def month(seed, rows=6000):
    X = people(rows, seed)
    return X, labels(margin(X), seed)


def is_tested(rows):
    return uniforms(np.arange(rows), 0, 7) < TESTED_SHARE


@pytest.fixture(scope="module")
def january():
    return later(*month(0))


def later(X, y, **options):
    """A comparison of two tables uses nothing of the audits' own models, so a cheap one serves."""
    return audit(X, y, checks=(), model=DecisionTreeClassifier(max_depth=1), **options)


FAULTS = {
    "blank": ("pay", lambda x, rng: np.nan, "share missing"),
    "unit": ("pay", lambda x, rng: x * 12, "log ratio of typical values"),
    "default": ("visits", lambda x, rng: 0, "share at one value"),
    "cap": ("score", lambda x, rng: x.clip(upper=52), "share above a cap"),
    "scrambled": ("score", lambda x, rng: rng.permutation(x), "factor on the effect"),
    "renamed": ("job", lambda x, rng: x.replace("office", "desk"), "share of new levels"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_later_table_is_the_one_change(fault, january):
    (X, y), (column, spoil, measure) = month(1), FAULTS[fault]
    inside = older_women(X)
    X[column] = X[column].mask(inside, spoil(X[column], np.random.default_rng(0)))
    changes = fidjax.compare(january, later(X, y)).changes
    assert changes[["feature", "measure"]].to_numpy().tolist() == [[column, measure]]
    assert overlap(changes.iloc[0], X, inside) > 0.8


def test_lost_labels_are_a_change_of_the_outcome(january):
    X, y = month(1)
    first = fidjax.compare(january, later(X, y.mask(X["region"] == "north", 0))).changes.iloc[0]
    assert (first["check"], first["feature"], first["subgroup"]) == ("outcome", None, "region = north")


def test_ordinary_differences_and_the_same_table_are_no_change(january):
    healthy = fidjax.compare(january, later(*month(1)))
    assert (healthy.changes.empty, healthy.info["compared"]) == (True, ["tables"])
    assert "No change is confirmed" in repr(healthy)
    assert set(january.leads) < set(healthy.changes)
    assert "same rows" in repr(fidjax.compare(january, january))


def test_the_figures_are_those_of_the_test_rows(january):
    (first, _), (X, y) = month(0), month(1)
    X["pay"] *= np.where(X["region"] == "north", 0.1, 1)
    comparison = fidjax.compare(january, later(X, y))
    change = comparison.changes.iloc[0]
    before, after = (np.log(own["pay"][is_tested(6000) & (own["region"] == "north")]) for own in (first, X))
    assert change["rows"] == len(after)
    np.testing.assert_allclose(np.log(change[["before", "in_subgroup"]].astype(float)), [before.mean(), after.mean()])
    welch = stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    assert change["ci_low"] <= welch.low < welch.high <= change["ci_high"] < welch.high + 0.1
    np.testing.assert_array_equal(comparison.members(0, X), select(change["subgroup"], X))
    assert comparison.describe(0).startswith(change["summary"])
    assert json.loads(comparison.to_json())["changes"][0]["key"] == "recording: pay: region = north"


def test_a_change_for_everyone_is_told_as_that_beside_a_groups_own(january):
    X, y = month(1)
    X["pay"] = (X["pay"] * 1.3).round().mask(X["region"] == "west")
    X["visits"] = X["visits"].clip(upper=3)
    changes = fidjax.compare(january, later(X, y)).changes
    assert set(changes["key"]) == {
        "recording: pay: region = west",
        "recording: pay: everyone",
        "recording: visits: everyone",
    }
    assert changes["magnitude"].is_monotonic_decreasing
    missing = np.repeat([0, 1], 100)
    assert changes.at[0, "magnitude"] == pytest.approx(1 / missing.std())


def test_other_people_are_one_change_and_not_one_in_each_column(january):
    X, y = month(1, 9000)
    stays = (X["age"] > 40) | (X.index % 4 == 0)
    changes = (comparison := fidjax.compare(january, later(X[stays], y[stays]))).changes
    assert comparison.details(0).distribution["level"].str.endswith("40").sum() == 1
    assert changes[["check", "subgroup"]].to_numpy().tolist() == [["population", "age ≤ 40"]]
    assert changes.at[0, "stability"] > 0.9


@noting("Neither has a target")
def test_columns_that_came_went_or_changed_kind_and_no_labels():
    (first, _), (X, _) = month(0), month(1)
    X = X.drop(columns="visits").assign(bonus=1.0 * X.index % 7, score=X["score"].map("{:.0f} points".format))
    X["pay"], X["region"] = X["pay"].mask(X["sex"] == "m"), X["region"].replace("west", "abroad")
    zeros = pd.DataFrame(0.0, X.index, X.columns)
    before, after = (
        fidjax.search(
            zeros.reindex(columns=own.columns, fill_value=0.0), SENSITIVE, features=own, sizes="auto", checks=()
        )
        for own in (first, X)
    )
    comparison = fidjax.compare(before, after)
    told = " ".join(comparison.changes["summary"])
    for words in ("visits is gone", "bonus is new", "score held numbers", "pay is missing", "region = abroad"):
        assert words in told
    assert any("Neither has a target" in note for note in comparison.notes)
    with pytest.raises(fidjax.InputError, match="no picture"):
        comparison.details(0)


def test_a_target_that_is_coded_otherwise_is_told(january):
    X, y = month(1)
    changes = fidjax.compare(january, later(X, y.map({0: "no", 1: "yes"}))).changes
    assert changes["summary"].tolist() == ["For everyone, y held '0', '1', and now holds 'no', 'yes'."]


def scorer(slope_in_north):
    def predict(rows):
        slope = np.where(rows["region"] == "north", slope_in_north, 1)
        return slope * (rows["score"] - 50) + rows["visits"]

    return predict


def own_parts(model, rows):
    return pd.DataFrame({"score": model(rows) - rows["visits"], "visits": rows["visits"]})


@noting("Neither has a target")
@pytest.mark.parametrize("seed", [0, 1], ids=["one table", "two tables"])
def test_two_models_are_compared_on_paired_rows(seed):
    before, after = (
        audit(people(seed=own), model=scorer(slope), notion=own_parts, checks=())
        for own, slope in ((0, 1), (seed, 0.5))
    )
    comparison, X = fidjax.compare(before, after), people(seed=seed)
    (change,) = (row for _, row in comparison.changes.iterrows())
    assert (change["key"], change["measure"]) == ("use: score: region = north", "mean absolute importance")
    sizes = (X["score"] - 50).abs()[is_tested(6000) & (X["region"] == "north")]
    paired = stats.ttest_rel(sizes / 2, sizes).confidence_interval()
    assert change["effect"] == pytest.approx(-sizes.mean() / 2)
    assert change["ci_high"] - change["ci_low"] == pytest.approx(paired.high - paired.low, rel=0.2)


@noting("The model does not use")
def test_another_threshold_is_a_change_of_the_model():
    X, y = month(0)
    model = LogisticRegression(max_iter=500).fit(X[NUMBERS], y)
    before, after = (audit(X, y, model=model, output="margin", threshold=own, checks=()) for own in (0.5, 0.7))
    (change,) = (row for _, row in fidjax.compare(before, after).changes.iterrows())
    chances = model.predict_proba(X[NUMBERS])[is_tested(6000), 1]
    assert (change["subgroup"], change["measure"]) == ("everyone", "selection rate")
    np.testing.assert_allclose(
        [change["before"], change["in_subgroup"]], [(chances >= cut).mean() for cut in (0.5, 0.7)]
    )


@noting("The model does not use", "as if it had been fitted on them", "fitted on the rows of one table")
def test_a_model_that_was_fitted_on_the_earlier_table_raises_no_alarm():
    (X, y), second = month(0, 2500), month(1, 2500)
    forest = RandomForestClassifier(10, random_state=0).fit(X[NUMBERS], y)
    options = {"model": forest, "notion": lambda model, rows: rows[NUMBERS], "checks": ()}
    comparison = fidjax.compare(audit(X, y, **options), audit(*second, **options))
    assert comparison.changes.empty
    assert any("fitted on the rows of one table" in note for note in comparison.notes)


def repeated_people(seed, shift=0):
    X = people(500, seed).assign(person=np.arange(500) + 1000 * seed)
    X["score"] += shift * (X["sex"] == "f")
    X = X.loc[X.index.repeat(8)].reset_index(drop=True)
    return X.assign(weight=1 + X["person"] % 3, y=X["score"] + X["visits"])


@pytest.mark.slow
def test_repeated_people_count_once_and_weights_in_any_scale():
    options = {"model": LinearRegression(), "groups": "person", "weights": "weight", "ignore": ["job"], "checks": ()}
    first, second = repeated_people(0), repeated_people(1, 20)
    before = audit(first, "y", **options)
    assert fidjax.compare(before, audit(repeated_people(1), "y", **options)).changes.empty
    changes = [
        fidjax.compare(before, audit(second.assign(weight=second["weight"] * scale), "y", **options)).changes
        for scale in (1, 1000)
    ]
    pd.testing.assert_frame_equal(*changes, rtol=1e-6)
    by_key = changes[0].set_index("key")
    assert set(by_key.index) == {"recording: score: sex = f", "outcome: mean rank, high: sex = f"}
    # About 125 women are tested on each side. As 1,000 rows, their mean rank would be known to within 0.02.
    assert (by_key["ci_high"] - by_key["effect"]).min() > 0.04


def test_mistakes_are_named(january, tmp_path):
    january.save(tmp_path / "audit.fidjax")
    X, y = month(1, 300)
    other = fidjax.audit(X, y, sensitive=["job"], checks=(), model=LinearRegression(), method="marginal")
    for arguments, options, words in [
        ((january, X), {}, "must be an Audit"),
        ((january, fidjax.load(tmp_path / "audit.fidjax")), {}, "holds no rows"),
        ((january, other), {}, "share no sensitive attribute"),
        ((january, january), {"alpha": 5}, "alpha"),
        ((january, later(X[:45], y[:45])), {}, "Too few rows"),
    ]:
        with pytest.raises(fidjax.InputError, match=words):
            fidjax.compare(*arguments, **options)


@pytest.mark.slow
def test_healthy_months_seldom_raise_an_alarm():
    """At a true rate of 5%, more than 3 of 20 has a chance of 2%."""
    months = [later(*month(seed, 2000)) for seed in range(40)]
    assert sum(len(fidjax.compare(*months[at : at + 2], negligible=0).changes) > 0 for at in range(0, 40, 2)) <= 3
