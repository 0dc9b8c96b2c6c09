import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.results.table import TEXT
from tests.helpers import same_audit

HERE = Path(__file__).parent


def test_a_loaded_audit_is_the_same(planted_audit, planted, tmp_path):
    planted_audit.save(tmp_path / "audit.fidjax")
    loaded = fidjax.load(tmp_path / "audit.fidjax")
    rounded = sorted({*planted_audit.run.exposed.held_out, *planted_audit.run.exposed.training})
    assert len(rounded) < 0.1 * len(loaded.candidates)
    pd.testing.assert_frame_equal(
        loaded.candidates.drop(rounded), planted_audit.candidates.drop(rounded), check_exact=True
    )
    pd.testing.assert_frame_equal(loaded.candidates[list(TEXT)], planted_audit.candidates[list(TEXT)])
    pd.testing.assert_frame_equal(loaded.leads, planted_audit.leads, check_exact=True)
    for id in loaded.candidates.query("status == 'ok'").index:
        np.testing.assert_array_equal(loaded.members(id, planted.X), planted_audit.members(id, planted.X))
    for name, audit in (("a", loaded), ("b", planted_audit)):
        audit.report(tmp_path / name)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    assert (loaded.to_json(), repr(loaded)) == (planted_audit.to_json(), repr(planted_audit))
    top = loaded.findings.index[0]
    pd.testing.assert_frame_equal(fidjax.followup.fairness(loaded, top), fidjax.followup.fairness(planted_audit, top))
    with pytest.raises(fidjax.InputError, match="holds no rows"):
        loaded.evaluate(planted.group)


def test_unnamed_columns_keep_their_numbers(planted, noisy, tmp_path):
    found = fidjax.search(noisy.to_numpy(), planted.X[["age"]].to_numpy(), method="marginal", seed=np.int64(1))
    found.save(tmp_path / "audit.fidjax")
    same_audit(loaded := fidjax.load(tmp_path / "audit.fidjax"), found, 0)
    loaded.report(tmp_path / "report.html")


def test_format_1_opens(tmp_path):
    """The sample is never written again: files like it must open for ever."""
    loaded = fidjax.load(HERE / "format-1.fidjax")
    top = loaded.findings.iloc[0]
    assert (len(loaded.candidates), top["feature"], top["subgroup"]) == (24, "x2", "age + 10·[race = hispanic] > 60.5")
    people = pd.DataFrame({"age": [51, 51, 61], "sex": "male", "race": ["hispanic", "white", None]})
    assert loaded.members(top.name, people).tolist() == [1, 0, 1]
    assert all(len(table) for table in loaded.details(top.name))
    assert (loaded.leads.empty, loaded.findings["backed"].isna().all(), "lead" in repr(loaded)) == (True, True, False)
    loaded.report(tmp_path / "report.html")


@pytest.mark.parametrize("sample", sorted(HERE.glob("format-*.fidjax")), ids=lambda path: path.stem)
def test_an_old_audit_has_todays_keys_and_is_saved_in_the_newest_version(sample, empty, tmp_path):
    loaded = fidjax.load(sample)
    assert loaded.info.keys() >= empty.info.keys() - {"uses_directly"}
    assert loaded.info["settings"].keys() == empty.info["settings"].keys()
    loaded.save(tmp_path / "audit.fidjax")
    with zipfile.ZipFile(tmp_path / "audit.fidjax") as archive:
        assert json.loads(archive.read("audit.json"))["version"] == 3
    assert fidjax.load(tmp_path / "audit.fidjax").to_json() == loaded.to_json()


def test_the_last_release_has_the_same_hash_of_the_data_and_its_leads_can_be_rechecked():
    loaded, row = fidjax.load(HERE / "format-2-whole.fidjax"), np.arange(800)
    X = pd.DataFrame({"age": 20 + row % 50, "debt": row * 37 % 101 / 8, "pay": row * 53 % 97 / 4})
    y, spoilt = X["debt"] + X["pay"] + row * 7 % 11 > 23, X.assign(debt=X["debt"].mask(X["age"] > 59))
    assert [loaded.recheck(own)["verdict"].item() for own in (spoilt, X)] == ["persists", "gone"]
    again = fidjax.audit(spoilt, y, sensitive=["age"], method="marginal", sizes="auto", holdout=0.4)
    assert again.info["data_hash"] == loaded.info["data_hash"]
    # Another scikit-learn grows another forest.
    is_same_forest = again.info["versions"]["scikit-learn"] == loaded.info["versions"]["scikit-learn"]
    names = loaded.group_metrics.columns if is_same_forest else ["subgroup", "rows", "base_rate", "base_rate_low"]
    pd.testing.assert_frame_equal(again.group_metrics[names], loaded.group_metrics[names])


def test_format_2_opens():
    loaded = fidjax.load(HERE / "format-2.fidjax")
    assert loaded.members(loaded.findings.index[0], {"age": [20, 45, 69]}).tolist() == [1, 0, 1]


def test_format_2_opens_with_its_leads(tmp_path):
    loaded = fidjax.load(HERE / "format-2-leads.fidjax")
    (id,) = loaded.leads.index
    assert loaded.describe(id).startswith("Where age > 59 (25% of rows), debt is missing in 100% of rows")
    assert loaded.members(id, {"age": [59, 60]}).tolist() == [0, 1]
    assert loaded.details(id).distribution.iloc[-1].tolist() == ["(missing)", 1, 0]
    loaded.report(tmp_path / "report.html")


def test_importances_of_version_1_open():
    """Like the audits beside it, the sample is never written again."""
    path, row = HERE / "importances-1.parquet", np.arange(120)
    table = pd.DataFrame({"age": 20 + row % 50, "sex": np.where(row % 3 == 0, "f", "m"), "debt": row * 37 % 101 / 8})

    def model(rows):
        return rows["debt"] * rows["age"] + 2 * (rows["sex"] == "f")

    options = {"sensitive": ["age", "sex"], "background": table[:10], "method": "marginal", "holdout": 0.4}
    stored, direct = (fidjax.audit(table, model=model, importances=given, **options) for given in (path, None))
    same_audit(stored, direct)
    assert stored.info["explainer"] == "permutation SHAP (10 background rows)"
    with pytest.raises(fidjax.InputError, match=r"stale.*'debt' changed"):
        fidjax.search(path, ["age"], features=table.assign(debt=table["debt"] + (row == 7)))
    with pytest.raises(fidjax.InputError, match=r"stale.*another model"):
        fidjax.audit(table, model=lambda rows: 2 * model(rows), importances=path, **options)


def test_damaged_and_newer_files_are_refused(tmp_path):
    content, path = (HERE / "format-1.fidjax").read_bytes(), tmp_path / "audit.fidjax"
    for damaged in (b"", content[: len(content) // 2], content[:500] + bytes(20) + content[520:]):
        path.write_bytes(damaged)
        with pytest.raises(fidjax.InputError, match="damaged"):
            fidjax.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("audit.json", json.dumps({"format": "fidjax-audit", "version": 99}))
    with pytest.raises(fidjax.InputError, match="newer"):
        fidjax.load(path)
