"""What an audit does with the flaws of its table, and where it shows them."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import fidjax
from fidjax import InputError, followup, plots
from fidjax.cli.main import app
from fidjax.pipeline import sampling
from tests.helpers import noting

pytestmark = noting("Set aside", "key that repeats", "sought in a sample", "stray value", "taken as an amount")

QUICK = {"method": "marginal", "measure": "signed", "sizes": "auto"}
ATTRIBUTES = ["age", "sex"]


def people(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": rng.integers(18, 75, rows), "sex": rng.choice(["f", "m"], rows), "x": rng.normal(size=rows)}
    )
    X = X.assign(site=rng.choice(["east", "north", "west"], rows), chol=rng.normal(220, 30, rows).round())
    return X.assign(y=1 * (2 * X["x"] + rng.logistic(size=rows) > 0))


@pytest.fixture(scope="module")
def raw():
    X, rng = people(), np.random.default_rng(1)
    is_zero = (X["site"] == "west") & (rng.random(len(X)) < np.where(X["sex"] == "f", 0.95, 0.3))
    return X.assign(chol=X["chol"].mask(is_zero, 0), remark=np.nan, paid=X["y"] * rng.integers(1, 5, len(X)))


@pytest.fixture(scope="module")
def audit(raw):
    return fidjax.audit(raw, "y", sensitive=ATTRIBUTES, **QUICK)


def id_of(audit, kind):
    return audit.flaws.index[audit.flaws["kind"] == kind][0]


def test_a_leak_comes_first_with_its_flag_and_no_lead_retells_it(audit):
    assert audit.flaws["kind"].tolist() == ["leak", "disguised", "missing"]
    assert audit.flaws["advice"].iloc[0].endswith("--ignore paid")
    assert "paid" in set(audit.candidates["feature"])
    assert "paid" not in set(audit.leads["feature"])
    assert any("'remark'" in note for note in audit.notes)


def test_no_check_is_called_sound_against_a_flaw(audit):
    assert {"recording", "use", "proxy", "direct"} <= set(audit.info["checks"])
    assert audit.info["checks_without_lead"] == ["reliability", "outcome"]


def test_a_flaw_has_its_place_its_rows_and_whom_it_hits(audit, raw):
    flaw = audit.flaws.loc[id := id_of(audit, "disguised")]
    assert (flaw["columns"], flaw["where"], flaw["most_affected"]) == (["chol"], "site = west", "sex = f")
    assert flaw["rows"] == (raw["chol"] == 0).sum() == round(flaw["share"] * len(raw))
    np.testing.assert_array_equal(audit.members(id, raw), raw["site"] == "west")
    assert audit.describe(id) == f"{flaw['summary']} {flaw['advice']}"
    assert not audit.flaws.index.isin([*audit.leads.index, *audit.candidates.index]).any()
    drawn = [bar.get_width() for bar in plots.evidence(audit, id).patches]
    assert drawn == pytest.approx((raw["chol"] == 0).groupby(raw["site"]).mean().tolist())
    with pytest.raises(InputError, match="is a flaw"):
        followup.fairness(audit, id)
    with pytest.raises(InputError, match="is a flaw"):
        plots.dependence(audit, id)


def test_every_view_and_file_has_the_flaws(audit, raw, tmp_path):
    audit.save(tmp_path / "a.fidjax"), audit.report(tmp_path / "r.html"), audit.to_csv(tmp_path / "f.csv", "flaws")
    saved, page = fidjax.load(tmp_path / "a.fidjax"), (tmp_path / "r.html").read_text()
    pd.testing.assert_frame_equal(saved.flaws, audit.flaws)
    for id in audit.flaws.index:
        pd.testing.assert_frame_equal(saved.details(id).bars, audit.details(id).bars)
        np.testing.assert_array_equal(saved.members(id, raw), audit.members(id, raw))
        assert f"The evidence for flaw {id}" in page
    assert repr(audit).startswith("3 flaws in the table.")
    assert audit.flaws["summary"].iloc[0] in audit._repr_html_()
    assert [flaw["columns"] for flaw in json.loads(audit.to_json())["flaws"]] == audit.flaws["columns"].tolist()
    assert pd.read_csv(tmp_path / "f.csv")["columns"].tolist() == ["paid", "chol", "remark"]


def flaw_verdicts(audit, table, **options):
    return audit.recheck(table, **options).loc[audit.flaws.index].set_index("kind")


def test_a_recheck_tells_a_mend_from_a_disguise(audit, raw):
    assert set(flaw_verdicts(audit, raw)["verdict"]) == {"persists"}
    mended = flaw_verdicts(audit, raw.drop(columns="remark").replace({"chol": {0: np.nan}}), ignore=["paid"])
    assert mended["verdict"].to_dict() == {"leak": "gone", "disguised": "now marked as missing", "missing": "gone"}
    assert "marked as missing" in mended.at["disguised", "summary"]
    hidden = flaw_verdicts(audit, raw.replace({"chol": {0: 240}}).rename(columns={"paid": "fee"}))
    assert set(hidden["verdict"]) == {"persists"}
    assert flaw_verdicts(audit, raw.drop(columns="site")).at["disguised", "verdict"] == "cannot tell"


def test_the_command_needs_only_a_file_and_its_advice_can_be_pasted(raw, tmp_path):
    raw.to_csv(file := tmp_path / "raw.csv", index=False)

    def flaws(*flags):
        result = CliRunner().invoke(app, ["audit", str(file), "--out", str(tmp_path / "out"), *flags])
        assert result.exit_code == 0, result.output
        assert "No lead and no finding was sought" in result.output
        return pd.read_csv(tmp_path / "out" / "flaws.csv").set_index("columns")

    flags = shlex.split(flaws().at["chol", "advice"].partition(": ")[2])
    assert flags == ["--missing", "chol=0"]
    assert flaws(*flags).at["chol", "kind"] == "missing"
    gate = [
        "recheck",
        str(tmp_path / "out"),
        str(file),
        "--out",
        str(tmp_path / "again"),
        "--fail-unless-gone",
        "flaws",
    ]
    assert CliRunner().invoke(app, gate).exit_code == 1


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_missing_applies_to_the_named_column_alone(raw, tmp_path, form):
    path = tmp_path / f"raw.{form}"
    raw.to_csv(path, index=False) if form == "csv" else raw.to_parquet(path)
    audit = fidjax.audit(raw if form == "frame" else path, missing={"chol": [0]})
    blanks = audit.flaws[audit.flaws["kind"] == "missing"]
    assert dict(zip(blanks["columns"].str[0], blanks["rows"], strict=True)) == {
        "chol": (raw["chol"] == 0).sum(),
        "remark": len(raw),
    }
    with pytest.raises(InputError, match="cholesterol"):
        fidjax.audit(raw, missing={"cholesterol": [0]})


def test_a_large_table_is_sampled_and_its_flaws_are_counted_in_all_rows(raw, monkeypatch):
    monkeypatch.setattr(sampling, "RAW_ROWS", 1200)
    spoilt = raw.assign(x=raw["x"].mask(raw.index.isin([3, 1001, 2002]), 1e6))
    audit = fidjax.audit(spoilt, chunk_rows=700)
    rows = audit.flaws.groupby("kind")["rows"].first()
    assert (rows["disguised"], rows["impossible"]) == ((raw["chol"] == 0).sum(), 3)
    assert any("Flaws were sought in a sample" in note for note in audit.notes)


@pytest.fixture(scope="module")
def visits():
    X, rng = people(), np.random.default_rng(2)
    person = rng.integers(0, 800, len(X))
    return X.assign(**X.loc[person, ATTRIBUTES].reset_index(drop=True), k=rng.permutation(800)[person])


def test_a_key_that_repeats_becomes_the_groups_and_leaves_the_model(visits):
    found, named = (
        fidjax.audit(visits, "y", sensitive=ATTRIBUTES, groups=groups, checks=(), **QUICK) for groups in (None, "k")
    )
    pd.testing.assert_frame_equal(found.candidates, named.candidates)
    assert (found.info["key"], found.flaws["kind"].tolist()) == ("k", ["repeats"])
    assert "k" not in set(found.candidates["feature"])
    assert (named.info["key"], len(named.flaws)) == (None, 0)


def test_groups_that_split_a_key_are_kept_and_the_flaw_says_so(visits):
    audit = fidjax.audit(visits, sensitive=ATTRIBUTES, groups=np.arange(len(visits)) // 2, checks=())
    assert sum(audit.info["groups"].values()) == len(visits) // 2
    assert "the groups that were given split it" in audit.flaws["advice"].item()


@pytest.mark.slow
def test_an_importances_file_opens_with_the_model_that_made_it(visits, tmp_path):
    options = {"sensitive": ATTRIBUTES, "checks": (), **QUICK}
    fidjax.write_importances(path := tmp_path / "i.parquet", visits, "y")
    stored, fresh = fidjax.audit(visits, "y", importances=path, **options), fidjax.audit(visits, "y", **options)
    assert stored.info["model_hash"] == fresh.info["model_hash"]
    assert stored.info["groups"] == fresh.info["groups"]


def test_scores_that_come_beside_the_table_make_no_leak_of_its_target():
    X = people()
    scores = (X["x"] + X["chol"] / 30).rank(pct=True)
    assert fidjax.audit(X, "y", sensitive=ATTRIBUTES, prediction=scores, checks=()).flaws.empty


def test_a_column_of_scores_stands_in_for_the_model():
    X = people(6000)
    scores = 1 / (1 + np.exp(-2 * X["x"] - 1.5 * (X["sex"] == "f")))
    audit = fidjax.audit(X.assign(score=scores), "y", sensitive=ATTRIBUTES, prediction="score", threshold=0.6)
    rates = audit.group_metrics.set_index("subgroup")
    assert rates.at["sex = f", "selection_rate"] == pytest.approx((scores >= 0.6)[X["sex"] == "f"].mean())
    assert rates.at["sex = m", "fpr"] == pytest.approx((scores >= 0.6)[(X["sex"] == "m") & (X["y"] == 0)].mean())
    assert ["outcome", "sex = f"] in audit.leads[["check", "subgroup"]].to_numpy().tolist()
    assert audit.candidates.empty
    assert audit.flaws.empty
    assert "No finding was sought" in repr(audit)
    with pytest.raises(InputError, match="no importances"):
        audit.evaluate(X["sex"] == "f")
    with pytest.raises(InputError, match="stands in for a model"):
        fidjax.audit(X.assign(score=scores), "y", prediction="score", model=LogisticRegression())


@pytest.fixture(scope="module")
def graded():
    X, rng = people().drop(columns=["y", "site"]).assign(sex=lambda X: 1 * (X["sex"] == "f")), np.random.default_rng(3)
    margins = np.column_stack([2 * X["x"], 0 * X["x"], -2 * X["x"] + 2 * X["sex"]]) + rng.gumbel(size=(len(X), 3))
    return X, pd.Series(np.array(["high", "low", "mid"])[margins.argmax(1)], name="grade")


@pytest.fixture(scope="module")
def classes(graded):
    return fidjax.audit(*graded, sensitive=ATTRIBUTES, model=LogisticRegression(max_iter=1000), **QUICK)


def test_each_class_is_audited_as_it_would_be_alone_under_one_error_rate(graded, classes):
    model = LogisticRegression(max_iter=1000)
    alone = fidjax.audit(*graded, sensitive=ATTRIBUTES, model=model, target_class="mid", checks=(), **QUICK).candidates
    own = classes.candidates.query("target_class == 'mid'").reset_index(drop=True)
    assert list(classes.candidates["target_class"].unique()) == list(classes.info["classes"]) == ["high", "low", "mid"]
    assert own["subgroup"].tolist() == alone["subgroup"].tolist()
    np.testing.assert_allclose(own["fid"], alone["fid"])
    np.testing.assert_allclose(own["p_adjusted"], np.minimum(3 * alone["p_adjusted"], 1))
    assert classes.info["options"]["alpha"] == 0.05
    duplicates = classes.candidates.dropna(subset="duplicate_of")
    assert classes.candidates.loc[duplicates["duplicate_of"], "target_class"].tolist() == list(
        duplicates["target_class"]
    )


def test_an_audit_of_several_classes_is_one_result(graded, classes, tmp_path):
    (X, y), id = graded, classes.findings.query("target_class == 'mid'").index[0]
    run = classes.of_class("mid").run
    held_out = run.tallied.held_out_sample.positions
    chances = run.prepared.model.raw.predict_proba(X.iloc[held_out])
    assert classes.info["score"]["AUC"] == pytest.approx(
        roc_auc_score(y[held_out], chances, multi_class="ovr"), abs=0.002
    )
    assert "for class mid" in classes.describe(id)
    assert followup.fairness(classes, id).at["positive rate", "everyone"] == pytest.approx(
        np.mean(chances.argmax(1) == 2)
    )
    assert classes.leads["key"].is_unique
    classes.save(tmp_path / "a.fidjax")
    (saved := fidjax.load(tmp_path / "a.fidjax")).report(tmp_path / "r.html")
    pd.testing.assert_frame_equal(saved.leads, classes.leads)
    pd.testing.assert_frame_equal(saved.group_metrics, classes.group_metrics)
    assert (tmp_path / "r.html").read_text().count("Rates by group, for class") == 3
    assert set(classes.recheck(X, y)["verdict"]) == {"persists"}
    with pytest.raises(InputError, match="of_class"):
        classes.evaluate(X["sex"] == 1)


def test_a_notion_that_covers_all_classes_is_searched_once(graded):
    def loss(model, X, y):
        return pd.DataFrame(
            {"loss": -np.log(model.predict_proba(X)[np.arange(len(X)), model.classes_.searchsorted(y)])}
        )

    model = LogisticRegression(max_iter=1000)
    audit = fidjax.audit(*graded, sensitive=ATTRIBUTES, model=model, notion=loss, checks=(), **QUICK)
    assert audit.candidates["target_class"].tolist() == [None, None]


def test_a_few_whole_numbers_stay_a_regression_unless_they_are_named_categorical(graded):
    X = graded[0].assign(grade=pd.factorize(graded[1])[0])[:400]
    amounts, named = (fidjax.audit(X, "grade", categorical=names) for names in ((), ["grade"]))
    assert "R²" in amounts.info["score"]
    assert any("taken as an amount" in note for note in amounts.notes)
    assert list(named.info["classes"]) == ["0", "1", "2"]
