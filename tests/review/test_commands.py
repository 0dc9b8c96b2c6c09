import json
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.cli.jobs import Job
from tests.helpers import compilations
from tests.leads.tables import labels, margin, people

ROLES = "--target y --sensitive age,sex,region"


@pytest.fixture
def run(command):
    for seed, name in enumerate(("jan", "feb", "mar")):
        X = people(3000, seed)
        X["y"] = labels(margin(X), seed)
        X.assign(pay=X["pay"].mask((X["region"] == "north") & (name == "mar"))).to_csv(f"{name}.csv", index=False)
    return command


def test_the_gate_passes_a_healthy_month_and_fails_a_broken_one(run):
    assert run(f"compare jan.csv feb.csv {ROLES} --fail-on-change 0.2")[0] == 0
    status, out, err = run(f"compare jan.csv mar.csv {ROLES} --fail-on-change 0.2 --json")
    assert (status, "1 change above the magnitude 0.2" in err) == (1, True)
    assert [change["key"] for change in json.loads(out)["changes"]] == ["recording: pay: region = north"]
    assert pd.read_csv("fidjax-out/changes.csv")["summary"][0] in Path("fidjax-out/changes.html").read_text()
    pd.read_csv("mar.csv").drop(columns="y").to_csv("unlabelled.csv", index=False)
    status, out, _ = run(f"compare jan.csv unlabelled.csv {ROLES} --fail-on-change 2.5")
    assert (status, "pay is missing" in out, "Only one has a target" in out) == (0, True, True)


def test_one_model_on_two_tables_and_two_models_on_one(run):
    X, columns = pd.read_csv("feb.csv"), ["score", "visits", "pay"]
    for name, table in (("old", X), ("new", X.assign(visits=0))):
        model = lightgbm.LGBMClassifier(n_estimators=20, num_leaves=6, verbose=-1).fit(table[columns], X["y"])
        model.booster_.save_model(f"{name}.txt")
    content = json.loads(run(f"compare jan.csv {ROLES} --model old.txt --after-model new.txt --json")[1])
    assert (content["changes"][0]["key"], content["info"]["compared"]) == ("use: visits: everyone", ["models"])
    assert content["info"]["after"]["model_file"]["name"] == "new.txt"
    X.assign(score=X["score"].mask(X["sex"] == "f", 0)).to_csv("zeroed.csv", index=False)
    (change,) = json.loads(run(f"compare jan.csv zeroed.csv {ROLES} --model old.txt --json")[1])["changes"]
    assert (change["key"], "the model's" in change["also"]) == ("recording: score: sex = f", True)


def test_recheck_and_mistakes(run):
    assert run(f"audit mar.csv {ROLES} --checks recording --notion linear --sizes auto --out mar")[0] == 0
    status, out, _ = run("recheck mar feb.csv --fail-unless-gone all --json")
    assert (status, json.loads(out)["flaws"][0]["verdict"]) == (0, "gone")
    assert run("recheck mar mar.csv --fail-unless-gone recording")[0] == 1
    assert set(pd.read_csv("fidjax-out/recheck.csv")["verdict"]) == {"persists"}
    for words, message in [
        ("recheck mar feb.csv --fail-unless-gone recordings", "Did you mean 'recording'"),
        (f"compare mar mar {ROLES}", "is a saved audit"),
        (f"compare jan.csv {ROLES}", "nothing to compare with"),
        (f"compare jan.csv feb.csv {ROLES} --after-model new.txt", "Give the earlier one"),
        (f"compare jan.csv feb.csv {ROLES} --ignore jobs", "Did you mean 'job'"),
    ]:
        status, _, err = run(words)
        assert (status, message in err) == (2, True), err


def test_a_saved_audit_keeps_how_its_file_was_read(run):
    X = pd.read_csv("mar.csv").fillna(-999).assign(region=lambda own: own["region"].replace("north", "północ"))
    X.to_csv("odd.csv", index=False, header=False, encoding="cp1250")
    flags = f"--missing -999 --encoding cp1250 --columns {','.join(X)} --checks none --notion linear --sizes auto"
    assert run(f"audit odd.csv {ROLES} {flags}")[0] == 0
    assert run("recheck fidjax-out odd.csv --fail-unless-gone all")[0] == 1
    saved = fidjax.load("fidjax-out/audit.fidjax")
    assert saved.recheck("odd.csv")[["key", "verdict"]].values.tolist() == [
        ["missing: pay: region = północ", "persists"]
    ]
    assert run(f"rows fidjax-out {saved.flaws.index[0]} odd.csv")[0] == 0
    written = pd.read_csv("rows.csv", index_col="(row number)").rename_axis(None)
    pd.testing.assert_frame_equal(written, X[X["pay"] == -999], check_dtype=False)
    for words, message in [
        ("999 odd.csv", "id or key"),
        (f"{saved.flaws.index[0]} odd.csv --out odd.csv", "overwrite"),
    ]:
        status, _, err = run(f"rows fidjax-out {words}")
        assert (status, message in err) == (2, True), err


def statuses(out):
    return {job["name"]: (job["status"], job["is_skipped"]) for job in json.loads(out)["jobs"]}


JOBS = """
[defaults]
target = "y"
sensitive = ["age", "sex", "region"]
method = "marginal"
sizes = "auto"
checks = ["recording"]

[[jobs]]
name = "still there"
command = "recheck"
saved = "fidjax-out/mar"
file = "mar.csv"

[[jobs]]
file = "absent.csv"

[[jobs]]
file = "mar.csv"

[[jobs]]
name = "gate"
command = "compare"
before = "jan.csv"
after = "mar.csv"
fail_on_change = 0.2

[[jobs]]
file = "feb.csv"
sedd = 1
"""


@pytest.mark.slow
def test_a_batch_goes_on_after_a_failure_and_skips_what_is_unchanged(run, tmp_path):
    Path("jobs.toml").write_text(JOBS)
    status, out, _ = run("batch jobs.toml --json")
    first = {"still there": "passed", "absent": "failed", "mar": "passed", "gate": "alarm", "feb": "failed"}
    assert (status, statuses(out)) == (3, {name: (own, False) for name, own in first.items()})
    table, page = pd.read_csv("fidjax-out/batch.csv").set_index("job"), Path("fidjax-out/batch.html").read_text()
    assert set(table.loc[["still there", "mar", "gate"], "key"]) == {
        f"{one}: pay: region = north" for one in ("recording", "missing")
    }
    assert ("Did you mean 'seed'" in table.at["feb", "message"], 'href="./mar/report.html"' in page) == (True, True)
    alone = fidjax.audit("mar.csv", "y", sensitive=["age", "sex", "region"], method="marginal", sizes="auto", checks=())
    pd.testing.assert_frame_equal(fidjax.load("fidjax-out/mar/audit.fidjax").candidates, alone.candidates)

    shutil.copy("mar.csv", "absent.csv")
    shutil.copy("feb.csv", "jan.csv")
    Path("jobs.toml").write_text(JOBS.partition('[[jobs]]\nfile = "feb.csv"')[0].replace("0.2", "3"))
    with compilations() as compiled:
        status, out, _ = run("batch jobs.toml --json")
    skipped = {name: is_skipped for name, (_, is_skipped) in statuses(out).items()}
    assert (status, skipped) == (0, {"still there": True, "absent": False, "mar": True, "gate": False})
    assert len(compiled) <= 2

    Path("fidjax-out/gate/changes.csv").unlink()
    assert statuses(run("batch jobs.toml --json")[1])["gate"] == ("passed", False)


def test_a_folders_fingerprint_is_of_what_the_reader_reads(run):
    pd.read_csv("jan.csv").to_parquet("store", partition_cols=["sex"])
    Path("table").mkdir()
    Path("table/linked").symlink_to("../store")
    job, prints = Job("one", "audit", (), (Path("table"),)), []
    for change in (
        lambda: Path("table/_SUCCESS").touch(),
        lambda: Path("table/.hidden").touch(),
        lambda: Path("store/sex=m").rename("store/sex=unknown"),
        lambda: pd.read_csv("feb.csv").to_parquet(next(Path("store/sex=f").iterdir())),
    ):
        change()
        prints.append(job.fingerprint())
    assert (prints[0] == prints[1], len(set(prints))) == (True, 3)


def test_a_recheck_fails_with_its_audit(run):
    Path("jobs.toml").write_text(JOBS.partition('[[jobs]]\nname = "gate"')[0])
    assert statuses(run("batch jobs.toml --json")[1])["still there"] == ("passed", False)
    Path("jobs.toml").write_text(Path("jobs.toml").read_text() + "target = 'absent'")
    assert statuses(run("batch jobs.toml --json")[1])["still there"] == ("failed", False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("target = y", "is not TOML"),
        ("target = 'y'", "under [defaults]"),
        ("[defaults]\ntarget = 'y'", "lists no jobs"),
        ("[defaults]\ntarge = 'y'\n[[jobs]]\nfile = 'a.csv'", "Did you mean 'target'"),
        ("[[jobs]]\nfile = 'a/x.csv'\n[[jobs]]\nfile = 'b/X.csv'", "would share a folder"),
        ("[[jobs]]\nname = '../up'\nfile = 'a.csv'", "cannot be a folder's"),
        (f"[[jobs]]\nname = '{'語' * 90}'\nfile = 'a.csv'", "255 bytes"),
        ("[defaults]\nfail-on-change = 0.2\n[[jobs]]\nfile = 'a.csv'", "No job here can use 'fail-on-change'"),
        (
            "[defaults]\nfail-above = 0.2\n[[jobs]]\nfile = 'a.csv'\n[[jobs]]\ncommand = 'compare'\nafter = 'b.csv'",
            "would pass unchecked",
        ),
    ],
)
def test_a_mistake_in_the_file_is_refused_before_any_work(content, words, run):
    Path("jobs.toml").write_text(content)
    status, _, err = run("batch jobs.toml")
    assert (status, words in err, Path("fidjax-out").exists()) == (2, True, False), err


@pytest.mark.slow
def test_a_batch_on_a_cluster(run):
    from distributed import LocalCluster

    Path("jobs.toml").write_text(JOBS)
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        status, out, _ = run(f"batch jobs.toml --json --scheduler {cluster.scheduler_address}")
        assert (status, statuses(out)["still there"], statuses(out)["gate"]) == (3, ("passed", False), ("alarm", False))
        words = f"compare jan.csv mar.csv {ROLES} --json"
        here, there = (
            json.loads(run(words + own)[1])["changes"] for own in ("", f" --scheduler {cluster.scheduler_address}")
        )
        np.testing.assert_allclose([own["effect"] for own in here], [own["effect"] for own in there])
        assert (
            run(f"recheck fidjax-out/mar feb.csv --fail-unless-gone all --scheduler {cluster.scheduler_address}")[0]
            == 0
        )
