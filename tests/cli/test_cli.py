import errno
import json
import pickle
import subprocess
import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fidjax
from fidjax.explainers.explainer import Explainer
from tests.helpers import noting, python, same_audit
from tests.models.zoo import QUIET_CATBOOST

WITH_LEADS = "audit loans.csv --target repaid --sensitive age,sex --method marginal --sizes auto"
AUDIT = f"{WITH_LEADS} --checks none"


@pytest.fixture
def run(loans, command):
    loans[0].assign(repaid=loans[1]).to_csv("loans.csv", index=False, sep=";", decimal=",")
    return command


def test_audit_writes_its_files_and_report_rebuilds_one(run, loans, tmp_path):
    status, out, err = run(f"{WITH_LEADS} --json")
    assert status == 0
    assert "Tree SHAP" in err
    assert {path.name for path in (tmp_path / "fidjax-out").iterdir()} == {
        "flaws.csv",
        "leads.csv",
        "findings.csv",
        "group_metrics.csv",
        "known-start.toml",
        "report.html",
        "audit.fidjax",
    }
    saved = fidjax.load("fidjax-out/audit.fidjax")
    same_audit(saved, fidjax.audit(*loans, sensitive=["age", "sex"], method="marginal", sizes="auto"))
    assert [row["id"] for row in json.loads(out)["findings"]] == pd.read_csv("fidjax-out/findings.csv")["id"].tolist()
    assert json.loads(out)["leads"][0]["summary"] == pd.read_csv("fidjax-out/leads.csv")["summary"][0]
    assert run("report fidjax-out")[0] == 0
    assert (tmp_path / "report.html").read_text() == (tmp_path / "fidjax-out/report.html").read_text()


def test_checks_are_chosen_by_name(run):
    for flag, checks in (("outcome,reliability", ["reliability", "outcome"]), ("none", [])):
        assert json.loads(run(f"{WITH_LEADS} --json --checks {flag}")[1])["info"]["checks"] == checks
    status, _, err = run(f"{WITH_LEADS} --checks proxies")
    assert (status, "Did you mean 'proxy'" in err) == (2, True)


def test_explain_once_then_audit_and_search(run):
    assert run("explain loans.csv --target repaid --notion lime")[0] == 0
    assert run(f"{AUDIT} --importances importances.parquet --out a")[0] == 0
    assert (
        run("search importances.parquet --data loans.csv --sensitive age,sex --method marginal --sizes auto --out b")[0]
        == 0
    )
    same_audit(fidjax.load("a/audit.fidjax"), fidjax.load("b/audit.fidjax"))
    assert "stale" in run(f"{AUDIT} --importances importances.parquet --notion shap")[2]


def test_a_large_finding_fails_a_job(run):
    assert [run(f"{AUDIT} --fail-above {limit}")[0] for limit in (0.05, 0.99)] == [1, 0]
    assert run(f"{AUDIT} --fail-above 0.5 --holdout 0")[0] == 2


@noting("went to the model as")
def test_data_options_reach_the_audit(run, loans):
    extra = loans[0].assign(
        repaid=loans[1], w=1 + loans[0]["age"] % 3, test=loans[0].index % 5 == 0, zone=loans[0]["age"] % 4
    )
    extra.to_csv("loans.csv", index=False)
    run(
        "audit loans.csv --target repaid --sensitive age --sensitive zone --categorical zone "
        "--weights w --holdout test --ignore race,debt --sizes 0.1-0.3,auto --method rule --checks none"
    )
    options = {
        "categorical": ["zone"],
        "weights": "w",
        "holdout": "test",
        "ignore": ["race", "debt"],
        "sizes": [(0.1, 0.3), "auto"],
    }
    same_audit(
        fidjax.load("fidjax-out/audit.fidjax"),
        fidjax.audit(extra, "repaid", sensitive=["age", "zone"], method="rule", checks=(), **options),
    )


@noting("The model does not use", "are taken to be", "as if it had been fitted on them")
@pytest.mark.slow
def test_saved_models(run, loans, tmp_path):
    X, y = loans[0].astype({"sex": "category", "race": "category"}), loans[1] == "yes"
    numbers, forest = X[["debt", "age"]], RandomForestClassifier(3, max_depth=3)
    # A booster's file cannot be fitted again, so that it saw the rows is told in another way than for its wrapper.
    others = X.assign(income=X["income"].to_numpy()[::-1], debt=X["debt"].to_numpy()[::-1])
    repaid = 3 * others["income"] * (others["sex"] == "female") - others["debt"] + (others["age"] - 50) / 7 > 0
    models = {
        "forest.skops": forest.fit(numbers, loans[1]),
        "boosting.skops": HistGradientBoostingClassifier(max_iter=3).fit(X, loans[1]),
        "model.json": xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(others, repaid),
        "model.ubj": xgboost.XGBClassifier(n_estimators=3).fit(others[["debt", "age"]], repaid),
        "model.txt": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(others, repaid).booster_,
    }
    for name, model in models.items():
        skops.io.dump(model, name) if name.endswith("skops") else model.save_model(name)
        assert run(f"{AUDIT} --model {name}")[0] == 0, name
        direct = fidjax.audit(
            X, loans[1], sensitive=["age", "sex"], model=model, method="marginal", sizes="auto", checks=()
        )
        same_audit(fidjax.load("fidjax-out/audit.fidjax"), direct, 1e-5)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(forest))
    skops.io.dump(make_pipeline(FunctionTransformer(pd.DataFrame.abs), forest).fit(numbers, y), "code.skops")
    for name in ("model.pkl", "code.skops"):
        assert "--allow-pickle" in run(f"{AUDIT} --model {name}")[2]
    assert run(f"{AUDIT} --model model.pkl --allow-pickle")[0] == 0


def test_a_catboost_file_a_threshold_and_feature_groups_reach_the_audit(run, loans):
    X, y = pd.get_dummies(loans[0], columns=["race"], dtype=int), loans[1]
    X.assign(repaid=y).to_csv("loans.csv", index=False)
    model = catboost.CatBoostClassifier(9, depth=3, cat_features=["sex"], **QUIET_CATBOOST).fit(X, y)
    model.save_model("model.cbm")
    assert run(f"{AUDIT} --model model.cbm --threshold 0.4 --feature-groups race=race_*")[0] == 0
    saved, groups = fidjax.load("fidjax-out/audit.fidjax"), {"race": list(X.filter(like="race_"))}
    options = {"sensitive": ["age", "sex"], "method": "marginal", "sizes": "auto", "checks": ()}
    direct = fidjax.audit(X, y, model=model, threshold=0.4, feature_groups=groups, **options)
    same_audit(saved, direct, 1e-5)
    assert saved.info["score"] == pytest.approx(direct.info["score"])
    assert "nation_*" in run(f"{AUDIT} --feature-groups race=nation_*")[2]


def test_an_offset_is_written_as_a_feature(run, loans):
    X, years = loans[0][["income", "debt"]], np.log(loans[0]["age"] / 40)
    claims = np.random.default_rng(0).poisson(np.exp(X["debt"] / 2 + years))
    X.assign(years=years, claims=claims).to_csv("claims.csv", index=False)
    xgboost.XGBRegressor(n_estimators=3, objective="count:poisson").fit(X, claims, base_margin=years).save_model(
        "m.ubj"
    )
    assert run("explain claims.csv --target claims --model m.ubj --offset years --out values.parquet")[0] == 0
    assert np.ptp(pd.read_parquet("values.parquet")["years"] - years) < 1e-6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("audit loans.csv --target Repaid --sensitive age", "Did you mean 'repaid'"),
        ("audit loans.csv --target repaid --sensitive agee", "Did you mean 'age'"),
        ("audit nothing.csv --target repaid --sensitive age", "does not exist"),
        ("audit loans.csv --target repaid --checks recording", "--sensitive"),
        (f"{AUDIT} --sizes big", "--sizes takes"),
        (f"{AUDIT} --seed x", "--seed"),
        (f"{AUDIT} --notion shep", "Did you mean 'shap'"),
        (f"{AUDIT} --out loans.csv", "Cannot write"),
        (f"{AUDIT} --device quantum", "Unknown device"),
        ("explain loans.csv --target repaid --out loans.csv", "overwrite"),
        ("report loans.csv", "not a saved audit"),
        ("demo compass", "Did you mean"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(run, words, message):
    status, out, err = run(words)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_help_does_not_import_jax():
    code = """
import sys
from fidjax.cli.main import main
sys.argv[1:] = ["audit", "--help"]
try:
    main()
finally:
    assert not {"jax", "pandas", "sklearn"} & set(sys.modules)"""
    assert "--sensitive" in python(code)


@pytest.mark.slow
def test_a_second_run_uses_the_compilation_cache(tmp_path):
    code = f"""
import sys, jax
from fidjax.cli.main import main
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
sys.argv[1:] = ["demo", "--sizes", "auto", "--checks", "none", "--json", "--out", {str(tmp_path)!r}]
try:
    main()
finally:
    assert not {{"shap", "lime"}} & set(sys.modules)
    print(events.count("cache_misses"))"""
    first, second = (python(code, FIDJAX_CACHE=str(tmp_path), JAX_COMPILATION_CACHE_DIR=None) for _ in range(2))
    assert "race = hispanic and age > 50, or age > 60" in first
    assert int(first.split()[-1]) > int(second.split()[-1]) == 0


@pytest.mark.slow
def test_a_killed_audit_reuses_its_parts_and_gives_the_same_result(run, tmp_path, monkeypatch):
    words = f"{AUDIT} --chunk-rows 400 --notion lime --samples 4096"
    # The process ends itself at once after its third part, as if it were killed.
    dying = """
import os
from fidjax.cli.main import main
from fidjax.tables import local
done, checkpoint = [], local.checkpoint
def counting(*given):
    done.append(checkpoint(*given))
    return done[-1] if len(done) < 3 else os._exit(9)
local.checkpoint = counting
main()"""
    assert subprocess.run([sys.executable, "-c", dying, *words.split()], capture_output=True).returncode == 9
    assert [path.name for path in (tmp_path / "fidjax-out").iterdir()] == [".parts"]
    explained, explain = [], Explainer.importances
    monkeypatch.setattr(
        Explainer, "importances", lambda self, rows, *more: explained.append(rows) or explain(self, rows, *more)
    )
    assert run(words)[0] == 0
    assert [rows.positions[0] for rows in explained if len(rows) == 400] == list(range(1200, 4000, 400))
    assert run(f"{words} --out fresh")[0] == 0
    same_audit(fidjax.load("fidjax-out/audit.fidjax"), fidjax.load("fresh/audit.fidjax"), 0)


@pytest.mark.slow
def test_the_link_reaches_lin_fid(run):
    status, out, _ = run("audit loans.csv --target repaid --sensitive age,sex --notion linear --link logit --json")
    content = json.loads(out)
    assert (status, content["info"]["unit"]) == (0, "log-odds per unit of the feature")
    assert content["findings"][0]["feature"] == "income"


@pytest.mark.parametrize("failing", ["write_text", "replace"])
def test_a_write_that_fails_leaves_the_last_runs_folder_as_it_was(failing, run, monkeypatch):
    def fail_at_the_report(path, *arguments, real=getattr(Path, failing)):  # noqa: B008
        if (
            path.suffix == ".partial"
            and "<html" in f"{arguments[0]}{path.exists() and path.read_bytes()[:200]}"
            and not failed
        ):
            failed.append(path)
            raise OSError(errno.ENOSPC, "")
        return real(path, *arguments)

    assert run(AUDIT)[0] == 0
    before, failed = {path: path.read_bytes() for path in Path("fidjax-out").iterdir()}, []
    monkeypatch.setattr(Path, failing, fail_at_the_report)
    status, _, told = run(f"{AUDIT} --seed 1")
    assert (status, "No space left" in told) == (2, True)
    assert {path: path.read_bytes() for path in Path("fidjax-out").iterdir() if path.is_file()} == before
