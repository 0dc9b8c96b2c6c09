"""Rows that belong together."""

import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import LinearRegression

import fidjax
from fidjax.checks import protocol
from fidjax.cli.main import main
from fidjax.inference.contrasts import Contrast
from fidjax.inference.sums import Scores
from fidjax.models.reference import folds_of
from fidjax.pipeline import census
from fidjax.pipeline.confirm import estimate
from fidjax.pipeline.masks import Mask
from fidjax.tables.frames import key_hashes
from fidjax.tables.rows import BUCKETS
from tests.helpers import noting, same_audit

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
NAMES = ["age", "sex"]


def visits(people=400, most=20, seed=0):
    """Half of each column's variance is the person's. The rows come in any order."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(people), rng.integers(1, most + 1, people)))
    table = pd.DataFrame(rng.normal(size=(people, 3))[who] + rng.normal(size=(len(who), 3)), columns=["a", "b", "y"])
    table["y"] += table["a"]
    return table.assign(who=who, age=rng.integers(18, 80, people)[who], sex=rng.choice(["f", "m"], people)[who])


def searched(table, **options):
    return fidjax.search(table[["a", "b"]], table[NAMES], groups=table["who"], **(QUICK | options))


def rows_of(audit):
    return audit.run.tallied.parts.gather(lambda rows: rows)


def own_error(audit, mask):
    subgroup = Mask.of(mask, audit.run.prepared.request.roles)
    held_out = audit.run.tallied.held_out.viewed(subgroup.marked)
    return estimate(audit.run.tallied, held_out, protocol.Tests([subgroup], np.array([0]))).iloc[0]


def clustered(y, X, who, weights=1.0):
    return sm.WLS(y, sm.add_constant(X), weights).fit(cov_type="cluster", cov_kwds={"groups": who})


def test_no_group_is_on_both_sides_or_in_two_folds():
    table = visits()
    rows = rows_of(audit := searched(table))
    by_person = table.assign(held=rows.held, fold=folds_of(rows, 0)).groupby("who")[["held", "fold"]]
    assert by_person.nunique().max().tolist() == [1, 1]
    held_out = by_person.first()["held"].sum()
    assert audit.info["groups"] == {"training": 400 - held_out, "held_out": held_out}
    assert f"in {400 - held_out} and {held_out} groups" in repr(audit)


@pytest.mark.parametrize(("people", "tolerance"), [(600, 0.015), (4000, 0.1)])
@pytest.mark.parametrize("subgroup", ["age > 60", "b > 1"])
def test_errors_are_statsmodels_clustered_ones(people, tolerance, subgroup):
    """With 4,000 people, several share a bucket. The second subgroup parts a person's rows. Each scatters more than
    everyone else, so that the sandwich error is above the pooled one."""
    table = visits(people, 8)
    weights, mask = np.random.default_rng(1).uniform(0.5, 2, len(table)), table.eval(subgroup).to_numpy()
    table["a"] *= 1 + mask
    audit = searched(table, holdout=0.5, weights=weights)
    held, ours = rows_of(audit).held, own_error(audit, mask)
    values, who = table["a"].to_numpy()[held], pd.factorize(table["who"][held])[0]
    theirs = clustered(values, 1.0 * mask[held], who, weights[held])
    assert ours["fid"] == pytest.approx(theirs.params[1] * (1 - ours["size"]))
    assert ours["error"] == pytest.approx(theirs.bse[1] * (1 - ours["size"]), rel=tolerance)
    of_leads = Contrast.of(Scores.of_mean(values), weights[held], mask[held], who % BUCKETS).difference
    assert of_leads.error == pytest.approx(theirs.bse[1], rel=tolerance)


def test_lin_fids_error_is_that_of_a_clustered_interaction():
    table = visits(800)
    options = {"notion": "linear", "sizes": "auto", "checks": (), "holdout": 0.5}
    audit = fidjax.audit(table, "y", sensitive=NAMES, ignore=NAMES, groups="who", **options)
    own = table[rows_of(audit).held]
    X, inside = own[["a", "b"]], 1.0 * (own["sex"] == "f")
    theirs = clustered(own["y"], X.join(X.mul(inside, axis=0).add_suffix("×")).assign(inside=inside), own["who"])
    ours = own_error(audit, table["sex"] == "f")
    assert ours["error"] == pytest.approx(theirs.bse["a×"] * (1 - ours["size"]), rel=0.15)


def test_people_and_not_rows_count_toward_the_minimum():
    table = visits(200, 1).loc[np.repeat(np.arange(200), 30)].reset_index(drop=True)
    audit = searched(table, holdout=table["who"] < 100)
    assert audit.evaluate(table["who"] < 9)["fid"].isna().all()
    assert audit.evaluate(table["who"] < 10)["fid"].notna().all()


@noting("The model does not use")
def test_copies_of_a_row_tell_no_more_than_the_row():
    once = visits(500, 1)
    many = once.loc[np.repeat(once.index, 10)].reset_index(drop=True)
    model, options = LinearRegression().fit(once[["a", "b"]], once["y"]), {"sensitive": NAMES, **QUICK}
    alone = fidjax.audit(once, "y", model=model, holdout=once["who"] < 250, **options)
    grouped = fidjax.audit(many, "y", model=model, holdout=many["who"] < 250, groups="who", **options)
    for measure in (fidjax.Audit.evaluate, fidjax.followup.fairness):
        theirs, ours = measure(alone, once["age"] > 50), measure(grouped, many["age"] > 50)
        ends = [name for name in ours if name.endswith(("_low", "_high"))]
        np.testing.assert_allclose(ours[ends][:2], theirs[ends][:2], rtol=0.02, atol=0.005)


def test_a_rates_interval_widens_with_groups():
    table = visits(600).assign(y=lambda t: t["y"] > 0)
    audit = fidjax.audit(
        table,
        "y",
        sensitive=NAMES,
        groups="who",
        model=lambda t: 1.0 * (t["a"] > 0),
        notion=lambda _, X: X[["a"]],
        holdout=0.5,
        **QUICK,
    )
    own, ours = table[rows_of(audit).held], fidjax.followup.fairness(audit, table["age"] > 0).loc["positive rate"]
    theirs = sm.OLS(1.0 * (own["a"] > 0), np.ones(len(own))).fit(cov_type="cluster", cov_kwds={"groups": own["who"]})
    np.testing.assert_allclose(ours[["everyone_low", "everyone_high"]], theirs.conf_int().iloc[0], atol=0.002)


@noting("No candidate could be tested")
def test_noise_of_people_is_seldom_a_finding_and_a_true_effect_is():
    tables = [visits(300, 30, seed) for seed in range(12)]
    assert sum(len(searched(table).findings) > 0 for table in tables) <= stats.binom.isf(0.01, 12, 0.05)
    assert sum(len(fidjax.search(t[["a", "b"]], t[NAMES], **QUICK).findings) > 0 for t in tables[:4]) >= 3
    shifted = tables[0].assign(a=lambda t: t["a"] + 2 * (t["sex"] == "f"))
    assert searched(shifted).findings["feature"].tolist() == ["a"]


def test_a_file_in_parts_gives_the_same_through_the_command(tmp_path, monkeypatch):
    table = visits().assign(who=lambda t: "p" + t["who"].astype(str))
    table.drop(columns="y").to_csv(tmp_path / "values.csv", index=False)
    monkeypatch.chdir(tmp_path)
    words = "search values.csv --sensitive age,sex --groups who --method marginal --sizes auto --measure signed"
    monkeypatch.setattr(sys, "argv", ["fidjax", *words.split(), "--chunk-rows", "700", "--out", "."])
    with pytest.raises(SystemExit, match="0"):
        main()
    same_audit(fidjax.load("audit.fidjax"), searched(table))


def test_bad_groups_are_refused():
    table = visits()
    with pytest.raises(fidjax.InputError, match="Row 7 has no group"):
        searched(table.assign(who=table["who"].mask(table.index == 7)))
    with pytest.raises(fidjax.InputError, match="Hold out whole groups"):
        searched(table, holdout=table.index % 5 == 0)


def test_long_numbers_stay_apart_and_a_dtype_changes_no_group():
    assert len(set(key_hashes(pd.Series([10**18, 10**18 + 1])))) == 2
    for dtype in (float, "Int64", "category", object):
        assert key_hashes(pd.Series([3, -4, 3]).astype(dtype)).tolist() == key_hashes(pd.Series([3, -4, 3])).tolist()


def test_very_many_groups_are_counted_from_a_sketch(monkeypatch):
    monkeypatch.setattr(census, "_COUNTED_GROUPS", 1024)
    assert sum(searched(visits(8000, 2), chunk_rows=3000).info["groups"].values()) == pytest.approx(8000, rel=0.1)


@noting("come in runs", "exact copies", "key that repeats")
@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda t: t.rename(columns={"who": "patient_id"}), "'patient_id' is a key that repeats"),
        (lambda t: t, "'who' is a key that repeats"),
        (lambda t: t.sort_values("who").drop(columns="who"), "come in runs"),
        (lambda t: t[:1500].drop(columns="who").sample(4000, replace=True, random_state=0), "exact copies"),
        (lambda t: t.assign(who=np.random.default_rng(0).integers(0, 300, len(t))), None),
        (lambda t: t.assign(page_number=t.index % 99).drop(columns="who"), None),
        (lambda t: t.drop(columns="who").round().sort_values(NAMES), None),
    ],
)
def test_a_note_says_where_rows_seem_to_belong_together(change, sign):
    table = change(visits()).reset_index(drop=True)
    notes = fidjax.search(table[["a", "b"]], NAMES, features=table, **QUICK).notes
    assert [sign in text and "groups" in text for text in notes] == ([True] if sign else [])


@noting("No candidate could be tested", "No lead can be tested")
def test_a_handful_of_groups_tests_nothing_and_says_so():
    table = visits().assign(who=lambda t: t["who"] % 2)
    options = QUICK | {"checks": None, "holdout": table["who"] == 0, "model": LinearRegression()}
    audit = fidjax.audit(table, "y", sensitive=NAMES, ignore=NAMES, groups="who", **options)
    assert "No lead could be tested" in repr(audit)
    assert any("No candidate could be tested on the 1 held-out group" in text for text in audit.notes)
