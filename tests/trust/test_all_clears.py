"""One bad value, column or weight must not hide what there is to find, or must be named."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import fidjax
from fidjax.inference import score
from tests.helpers import noting, same_audit, select

ROWS = 4000
HELD = np.arange(ROWS) % 5 == 0
QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": (), "holdout": HELD}
LINEAR = {"notion": "linear", "sizes": "auto", "checks": (), "holdout": HELD}
_rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"age": _rng.integers(18, 80, ROWS), "sex": _rng.choice(["f", "m"], ROWS)})
OLD = (PEOPLE["age"] > 60).to_numpy()
X = pd.DataFrame(_rng.normal(size=(ROWS, 3)), columns=list("abc"))
NOISE = _rng.normal(size=ROWS)
SHIFTED = X.assign(a=X["a"] + OLD)


def share_of_a(audit):
    return audit.findings.query("feature == 'a'")["share"].iloc[0]


def spoilt(table, rows, column="b"):
    return table.assign(**{column: table[column].mask(table.index.isin(rows), 999_999)})


def by_search(table):
    return fidjax.search(table, PEOPLE, **QUICK)


def by_linear_shap(table):
    """The stray value is in the background too, and shifts every row's importance."""
    return fidjax.audit(table, sensitive=PEOPLE, model=LinearRegression().fit(X, X.sum(axis=1)), **QUICK)


def by_gradients(table):
    return fidjax.audit(table, sensitive=PEOPLE, model=lambda x: x[:, 0] ** 2 + x[:, 1], notion="grad", **QUICK)


@noting("stray value")
@pytest.mark.parametrize("audited", [by_search, by_linear_shap, by_gradients])
@pytest.mark.parametrize("rows", [[1], [5], range(1, ROWS, 40)], ids=["training", "held out", "many"])
def test_stray_values_hide_no_other_finding_and_are_named(audited, rows):
    clean, audit = audited(SHIFTED), audited(spoilt(SHIFTED, rows))
    assert share_of_a(audit) == pytest.approx(share_of_a(clean), rel=0.05)
    (text,) = audit.notes
    assert f"999999 in row {rows[0]}," in text
    assert ("'b' has a stray value" if len(rows) == 1 else "'b' has 100 stray values") in text
    assert clean.notes == []


def test_a_rare_flag_and_a_long_tail_are_no_stray_values():
    table = X.assign(a=1.0 * (X["a"] > 2.7), b=np.exp(X["b"]))
    values = table.assign(a=table["a"] + 1e-4 * X["c"])
    assert fidjax.search(values, PEOPLE, features=table, **QUICK).notes == []


@noting("near-copies")
@pytest.mark.parametrize("digits", [2, 3])
@pytest.mark.slow
def test_a_column_in_two_units_hides_no_coefficient(digits):
    kg = 75 + 12 * X["b"]
    y, clean = X["a"] * (1 + OLD) + X["b"] + NOISE, X.assign(b=kg)
    expected = fidjax.audit(clean, y, sensitive=PEOPLE, **LINEAR)
    audit = fidjax.audit(clean.assign(c=(kg * 2.20462).round(digits)), y, sensitive=PEOPLE, **LINEAR)
    assert share_of_a(audit) == pytest.approx(share_of_a(expected), rel=0.2)
    assert "'b', 'c' are near-copies" in audit.notes[0]


@noting("near-copies")
@pytest.mark.parametrize("notion", ["shap", "grad"])
def test_a_models_cancelling_importances_count_as_their_sum(notion):
    table = SHIFTED.assign(c=(2.2 * X["b"]).round(3))
    cancelling = LinearRegression().fit(table, table @ [1, 2201, -1000])
    model = cancelling if notion == "shap" else lambda x: x[:, 0] ** 2 + 2201 * x[:, 1] - 1000 * x[:, 2]
    audit = fidjax.audit(table, sensitive=PEOPLE, model=model, notion=notion, **QUICK)
    assert share_of_a(audit) > 0.1
    assert "'b', 'c' are near-copies" in audit.notes[0]


@noting("very uneven")
def test_a_heavy_weight_is_named_and_the_summary_counts_what_went_untested():
    weights = np.where(np.arange(ROWS) == 10, 300.0, 1)
    audit = fidjax.search(SHIFTED, PEOPLE, weights=weights, **(QUICK | {"sizes": None}))
    effective = round(weights[HELD].sum() ** 2 / (weights[HELD] ** 2).sum())
    assert audit.info["effective_rows"] == {"training": 3200, "held_out": effective}
    assert f"count as {effective}" in audit.notes[0]
    assert "row 10, has the weight 300" in audit.notes[0]
    untested = (audit.candidates["verdict"] == "not estimable").sum()
    told = f"{untested} could not be tested (too few effective held-out rows)"
    assert untested > 0
    assert all(told in text for text in (json.loads(audit.to_json())["summary"], " ".join(repr(audit).split())))
    assert f"effective rows: 3,200 and {effective}" in audit._repr_html_()


def test_significant_but_small_is_not_called_no_disparity():
    told = json.loads(fidjax.search(SHIFTED, PEOPLE, negligible=0.9, **QUICK).to_json())["summary"]
    assert "No disparity" not in told
    assert "2 were significant but small (at most 90% of the total importance)" in told


@noting("No candidate could be tested", "No lead can be tested", "very uneven")
def test_leads_that_could_not_be_tested_are_counted():
    table, options = X.assign(b=X["b"].mask(OLD)), QUICK | {"checks": ["recording"]}
    heavy = fidjax.search(X, PEOPLE, features=table, weights=np.where(np.arange(ROWS) == 10, 3000, 1), **options)
    assert "1 possible lead had too few effective held-out rows to test" in " ".join(repr(heavy).split())
    few = fidjax.search(X, PEOPLE, features=table, **(options | {"holdout": np.arange(ROWS) < 20}))
    assert "No lead could be tested" in repr(few)


@noting("have the weight 0")
@pytest.mark.parametrize("audited", ["search", "shap", "linear"])
def test_rows_of_weight_0_change_nothing(audited):
    weights = 1.0 * (np.arange(ROWS) >= 800)

    def audit(filler):
        table, options = SHIFTED.mask(pd.Series(weights == 0), filler, axis=0), {"weights": weights, "chunk_rows": 700}
        if audited == "search":
            return fidjax.search(table, PEOPLE, features=table, **options, **QUICK)
        options |= LINEAR if audited == "linear" else QUICK | {"model": LinearRegression()}
        return fidjax.audit(table, X["a"] * (1 + OLD) + NOISE, sensitive=PEOPLE, **options)

    same_audit(junk := audit(-999_999_999.0), plain := audit(0.0))
    assert junk.notes == plain.notes
    assert len(junk.findings)


@noting("Use is told from values", "key that repeats")
def test_levels_too_rare_for_a_curve_do_not_pass_as_use():
    rng = np.random.default_rng(0)
    code = np.where(rng.random(12_000) < 0.2, rng.integers(1000, 3000, 12_000), rng.integers(0, 1000, 12_000))
    values, region = (rng.normal(size=3000) + 2 * (np.arange(3000) >= 2500))[code], {"north": code >= 2500}
    options = {"features": {"zip": code}, "categorical": ["zip"], **(QUICK | {"holdout": 0.2})}
    audit = fidjax.search({"zip": values}, region, **options)
    assert audit.findings["kind"].tolist() == ["values"]
    assert "commonest levels of 'zip'" in audit.notes[-1]
    assert fidjax.search({"zip": values}, region, part="use", **options).findings.empty


@noting("No candidate could be tested")
@pytest.mark.parametrize("marks", [2**16, 2000])
def test_the_auc_of_a_rare_class_is_scikit_learns(marks, monkeypatch):
    monkeypatch.setattr(score, "MOST_SCORES", marks)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 80, 12_000), "a": rng.normal(size=12_000).round(2)})
    y, weights, held = rng.random(12_000) < 0.004 * np.exp(table["a"]), rng.uniform(1, 3, 12_000), table.index % 2 == 0
    options = QUICK | {"holdout": held, "weights": weights, "notion": "grad", "chunk_rows": 5000}
    audit = fidjax.audit(table, y, sensitive="age", model=lambda x: 1e-6 * (x[:, 1] + 9), **options)
    expected = roc_auc_score(y[held], table["a"][held], sample_weight=weights[held])
    assert audit.info["score"]["AUC"] == pytest.approx(expected, abs=1e-9 if marks > 6000 else 1e-3)


@noting("The table of groups has")
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["levels", "numbers"])
def test_the_simple_group_wins_among_120_attributes_of_noise(kind):
    rng = np.random.default_rng(0)
    noise = rng.choice(list("abcde"), (3000, 120)) if kind == "levels" else rng.integers(0, 8, (3000, 120))
    people = pd.DataFrame(noise).add_prefix("n").assign(s0=rng.choice(list("abcde"), 3000))
    true = (people["s0"] == "a").to_numpy()
    top = fidjax.search({"x": rng.normal(size=3000) + true}, people, measure="signed").findings.iloc[0]
    found = select(top["subgroup"], people)
    assert (found & true).sum() / (found | true).sum() >= 0.95


def test_a_missing_attribute_is_outside_a_threshold_that_never_met_one():
    audit = fidjax.search(
        X.assign(a=X["a"] + 3 * ~OLD), PEOPLE[["age"]], **(QUICK | {"method": "game", "sizes": [(0.6, 0.8)]})
    )
    assert audit.members(audit.findings.index[0], {"age": [np.nan, 30, 70]}).tolist() == [0, 1, 0]


def test_a_negative_importance_that_is_less_so_does_not_push_up():
    values = SHIFTED[["a"]] - 5
    values.attrs["fidjax"] = {"notion": "shap"}
    audit = by_search(values)
    assert audit.describe(audit.findings.index[0]).startswith("a pushes the output down less where age > 60")


@noting("LIME's noise")
def test_limes_noise_is_named_where_it_drowns_the_importances():
    values = SHIFTED[["a"]] / 100
    values.attrs["fidjax"] = {"notion": "lime", "noise": {"a": 0.02}}
    assert "clear their attrs" in by_search(values).notes[0]


def test_no_named_bar_stands_for_a_few_of_the_groups_rows():
    audit = fidjax.search(SHIFTED, PEOPLE.assign(g=np.where(np.arange(ROWS) < 12, "rare", "common")), **QUICK)
    bars = audit.details(audit.findings.index[0]).composition.query("attribute == 'g'").set_index("level")
    assert 0 < (OLD & ~HELD)[:12].sum() < 5
    assert bars.at["rare", "subgroup"] == 0 < bars.at["(other)", "subgroup"]


def test_a_live_audit_can_be_pickled():
    for audit in (by_search(SHIFTED), fidjax.audit(X, X["a"] * (1 + OLD) + NOISE > 0, sensitive=PEOPLE, **LINEAR)):
        assert pickle.loads(pickle.dumps(audit)).evaluate(OLD).equals(audit.evaluate(OLD))
