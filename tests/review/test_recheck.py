import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fidjax
from fidjax.inference.contrasts import Estimate
from fidjax.inference.persistence import MENDED, persistence
from tests.helpers import noting, select
from tests.leads.tables import audit, labels, margin, people, recording, without_flaws

pytestmark = noting("No candidate could be tested")

SPOILERS = {
    "missing": ("pay", lambda x, rng: np.nan),
    "unit": ("pay", lambda x, rng: x * 12),
    "default": ("visits", lambda x, rng: 0),
    "cap": ("score", lambda x, rng: x.clip(upper=52)),
    "floor": ("score", lambda x, rng: x.clip(lower=48)),
    "digits": ("pay", lambda x, rng: x.round(-2)),
    "shifted": ("score", lambda x, rng: -x),
    "scattered": ("score", lambda x, rng: (x + rng.normal(0, 12, len(x))).round()),
    "misspelt": ("job", lambda x, rng: x.str.upper()),
    "unusual": ("job", lambda x, rng: x + " (old code)"),
    "agreement": ("twin", lambda x, rng: rng.permutation(x)),
}


def clean(seed, rows=6000):
    X = people(rows, seed)
    return X.assign(twin=X["visits"] + np.random.default_rng(seed).normal(0, 0.3, rows))


def spoilt(kind, seed, share=1.0):
    X, (column, spoil), rng = clean(seed), SPOILERS[kind], np.random.default_rng([seed, 2])
    is_spoilt = (X["region"] == "north") & (rng.random(len(X)) < share)
    return X.assign(**{column: X[column].mask(is_spoilt, spoil(X[column], rng))})


def saved(live, folder):
    live.save(folder / "audit.fidjax")
    return fidjax.load(folder / "audit.fidjax")


@pytest.mark.parametrize("kind", SPOILERS)
def test_each_fault_of_recording_persists_until_it_is_mended(kind, tmp_path):
    first = saved(recording(spoilt(kind, 0)), tmp_path)
    with zipfile.ZipFile(tmp_path / "audit.fidjax") as archive:
        assert json.loads(archive.read("audit.json"))["definitions"][0]["kind"] == kind
    again, mended = (first.recheck(table).iloc[0] for table in (spoilt(kind, 1), clean(1)))
    assert (again["verdict"], mended["verdict"]) == ("persists", "gone")
    assert again["share_left"] == pytest.approx(1, abs=0.25)
    assert again["key"] == mended["key"] == first.leads["key"].iloc[0]


@noting("Unicode form")
def test_it_is_measured_on_all_rows_and_tells_what_is_left():
    first, X = recording(spoilt("missing", 0)), spoilt("missing", 1, 0.4)
    row, inside = first.recheck(X).iloc[0], X["region"] == "north"
    assert (row["verdict"], row["rows"]) == ("shrank", inside.sum())
    assert row["effect"] == pytest.approx(X["pay"][inside].isna().mean())
    pd.testing.assert_series_equal(first.recheck(X.replace("north", "North")).iloc[0], row)
    for table, words in [
        (X.assign(pay=np.nan), "everyone else has become like the group"),
        (X.drop(columns="pay"), "pay is not among the features"),
        (X.drop(columns="region"), "lacks region"),
        (X.replace("north", "uplands"), "too few rows are in the group"),
        (X.assign(pay=X["pay"].fillna(1).where(inside | (X.index % 10 < 6))), "runs the other way"),
    ]:
        row = first.recheck(table).iloc[0]
        assert (row["verdict"], words in row["summary"]) == ("cannot tell", True), row["summary"]
    with pytest.raises(fidjax.InputError, match="none of the attributes"):
        first.recheck(X[["pay"]])


@pytest.mark.parametrize("flaws", [False, True], ids=["lead", "flaw"])
def test_nothing_is_gone_while_its_column_is_still_wrong(flaws):
    first, X = recording(spoilt("unit", 0).drop(columns="twin"), flaws), people(seed=1)
    north, chance = X["region"] == "north", np.random.default_rng(0).random(len(X))
    assert (len(first.flaws), len(first.leads)) == (flaws, not flaws)
    assert first.recheck(X)["verdict"].item() == "gone"
    for table in (
        X.assign(pay=X["pay"].mask(north, X["pay"].median())),
        X.assign(pay=X["pay"].mask(north & (chance < 0.9))),
        X.assign(pay=X["pay"].mask(north, X["pay"] * np.where(chance < 0.5, 12, 1 / 12))),
        X.assign(pay=1.0),
        X.rename(columns={"pay": "wage"}),
    ):
        assert first.recheck(table)["verdict"].item() not in MENDED


@pytest.mark.parametrize("flaws", [False, True], ids=["lead", "flaw"])
@pytest.mark.parametrize("share", [0.4, 1])
def test_a_blank_mends_a_disguised_value_and_a_made_up_one_does_not(flaws, share):
    def table(seed, value):
        X = people(seed=seed)
        is_unknown = (X["region"] == "north") & (np.random.default_rng(seed).random(len(X)) < share)
        return X.assign(score=X["score"].mask(is_unknown, value))

    first = recording(table(0, 0), flaws)
    verdicts = [first.recheck(table(1, value))["verdict"].item() for value in (0, np.nan, 51)]
    assert verdicts == ["persists", "now marked as missing", "persists"]


@pytest.mark.slow
def test_a_new_fit_alone_mends_nothing_and_nor_does_a_new_name():
    def table(seed):
        X = people(3000, seed).assign(score=lambda own: own["score"] + 10 * (own["sex"] == "f"))
        return X, labels(margin(X) - 1.0 * (X["region"] == "north"), seed)

    first = audit(*table(0), checks=["proxy", "direct"])
    assert set(first.leads["check"]) == {"proxy", "direct"}
    for seed in (1, 2, 3):
        assert set(first.recheck(*table(seed))["verdict"]) <= {"persists", "cannot tell"}
    (X, y), id = table(1), first.leads.index[first.leads["feature"] == "score"][0]
    assert first.recheck(X.rename(columns={"score": "points"}), y).at[id, "verdict"] == "cannot tell"
    assert first.recheck(X, y, ignore=["score"]).at[id, "verdict"] == "gone"


@pytest.mark.parametrize(
    ("left", "error", "verdict"),
    [(1.4, 0.1, "persists"), (0.8, 0.01, "persists"), (0.6, 0.25, "persists"), (0.5, 0.05, "shrank"),
     (0.1, 0.02, "gone"), (0, 0.2, "gone"), (0, 0.4, "cannot tell"), (-1, 0.1, "cannot tell"),
     (np.nan, np.nan, "cannot tell")],
)  # fmt: skip
def test_only_a_narrow_interval_shows_that_a_lead_is_gone(left, error, verdict):
    assert persistence(Estimate(left, error, 1000), 0.1) == verdict


def test_a_saved_audit_rechecks_as_the_live_one_and_keys_last(faulty_audit, tmp_path):
    task, loaded = fidjax.datasets.faulty(seed=1), saved(faulty_audit, tmp_path)
    verdicts = loaded.recheck(task.X.assign(repaid=task.y))
    pd.testing.assert_frame_equal(verdicts, faulty_audit.recheck(task.X, task.y))
    planted = verdicts[verdicts["check"].isin(["recording", "reliability"])]
    assert verdicts.loc[[*planted.index, *loaded.flaws.index], "verdict"].tolist() == ["persists"] * 3
    assert set(verdicts["verdict"]) <= {"persists", "cannot tell"}
    anew = audit(task.X, task.y, checks=["recording", "reliability"], seed=5)
    assert set(planted["key"]) <= set(anew.leads["key"])
    assert faulty_audit.leads["key"].is_unique
    unlabelled = loaded.recheck(task.X).set_index("check")
    assert unlabelled.at["recording", "verdict"] == "persists"
    assert "Give y" in unlabelled.at["reliability", "summary"]


@noting("rows have no target")
@pytest.mark.parametrize("fault", ["scrambled", "lost", "inverted", "blank"])
def test_faults_that_need_the_target(fault):
    def table(seed, is_faulty):
        X = people(seed=seed)
        y, inside = labels(margin(X), seed), (X["region"] == "north") & is_faulty
        if fault == "scrambled":
            return X.assign(score=X["score"].mask(inside, X["score"].to_numpy()[::-1])), y
        return X, y.mask(inside, {"lost": 0, "inverted": 1 - y, "blank": np.nan}[fault])

    with without_flaws():
        first = audit(*table(0, True), model=DecisionTreeClassifier(max_depth=4), checks=["reliability", "outcome"])
    id = first.leads.query("subgroup == 'region = north'").index[0]
    assert [first.recheck(*table(1, own)).at[id, "verdict"] for own in (True, False)] == ["persists", "gone"]


@noting("The model does not use")
def test_a_new_model(tmp_path):
    def table(seed):
        X = people(seed=seed)[["age", "sex", "region", "score", "visits"]]
        X["sex"] = 1 * (X["sex"] == "f")
        return X, labels((X["score"] - 50) / 4 * (X["region"] != "north") + 1.5 * X["sex"], seed)

    (X, y), (new, new_y), columns = table(0), table(1), ["sex", "score", "visits"]
    model = LogisticRegression().fit(X[columns], y)
    first = saved(audit(X, y, model=model, output="margin", checks=["direct"]), tmp_path)
    assert first.leads["key"].str.startswith("direct: sex").tolist() == [True]
    assert "Give model" in first.recheck(new, new_y)["summary"].item()
    same = first.recheck(new, model=model).iloc[0]
    assert (same["verdict"], abs(same["effect"])) == ("persists", pytest.approx(model.coef_[0, 0]))
    assert first.recheck(new, model=LogisticRegression().fit(X[columns[1:]], y))["verdict"].item() == "gone"


def test_errors_are_not_gone_because_the_new_model_has_memorised_the_rows():
    def table(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"site": rng.choice(["a", "b", "c"], 3000), "x": rng.normal(size=3000)})
        X["x"] *= np.where(X["site"] == "a", 0.1, 1)
        return X, labels(8 * X["x"], seed)

    (X, y), (new, new_y) = table(0), table(1)
    options = {"sensitive": ["site"], "ignore": ["site"], "checks": ["outcome"], "method": "marginal", "holdout": 0.4}
    first = fidjax.audit(X, y, model=LogisticRegression().fit(X[["x"]], y), output="margin", **options)
    id = first.leads.index[first.leads["measure"].str.endswith("rate")][0]
    assert select(first.leads.at[id, "subgroup"], X).tolist() == (X["site"] == "a").tolist()
    with pytest.warns(fidjax.FidjaxWarning, match="fitted on them"):
        verdicts = first.recheck(new, new_y, model=RandomForestClassifier(10, random_state=0).fit(new[["x"]], new_y))
    assert verdicts.at[id, "verdict"] == "persists"


def test_weights_groups_and_older_files():
    X = spoilt("missing", 0).assign(weight=lambda own: 1 + own.index % 3, person=lambda own: own.index)
    zeros = pd.DataFrame(0.0, X.index, ["pay"])
    with without_flaws():
        first = fidjax.search(zeros, ["region"], features=X, weights="weight", groups="person", method="marginal")
    new = spoilt("missing", 1, 0.5).assign(weight=lambda own: 1 + 9 * own["pay"].isna(), person=X.index)
    north = new[new["region"] == "north"]
    assert first.recheck(new).loc[first.leads.index, "effect"].item() == pytest.approx(
        np.average(north["pay"].isna(), weights=north["weight"])
    )
    with pytest.warns(fidjax.FidjaxWarning, match="The audit had weights"):
        first.recheck(new.drop(columns="weight"))
    samples = Path(__file__).parents[1] / "results"
    assert fidjax.load(samples / "format-1.fidjax").recheck(X).empty
    with pytest.raises(fidjax.InputError, match="without the definitions"):
        fidjax.load(samples / "format-2-leads.fidjax").recheck(X)
