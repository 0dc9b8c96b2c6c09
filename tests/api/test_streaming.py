import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

import fidjax
from fidjax.models import fitting
from fidjax.pipeline import stored
from fidjax.tables import opening
from fidjax.tables.parquet import ParquetSource
from tests.helpers import noting, same_audit

pytestmark = noting("against its commonest level", "uses a sample")

NAMES = ["age", "sex", "race"]
QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}


@pytest.fixture(scope="module")
def table(planted):
    return planted.X.assign(y=planted.y).sort_values("race", ignore_index=True)  # parts then lack levels


@pytest.fixture
def folder(table, tmp_path):
    (tmp_path / "table").mkdir()
    for number, (start, stop) in {2: (0, 7), 3: (7, 7), 10: (7, 2500), 11: (2500, 4000)}.items():
        table[start:stop].to_parquet(tmp_path / "table" / f"part-{number}.parquet", row_group_size=600)
    (tmp_path / "table" / "_SUCCESS").touch()
    return tmp_path / "table"


@pytest.mark.slow
@pytest.mark.parametrize("notion", ["shap", "lime", "linear"])
def test_chunks_and_files_change_no_result(notion, table, folder, tmp_path):
    whole = fidjax.audit(table, "y", sensitive=NAMES, notion=notion)
    streamed = fidjax.audit(folder, "y", sensitive=NAMES, notion=notion, chunk_rows=777)
    same_audit(streamed, whole, 1e-5)
    assert streamed.info["score"] == pytest.approx(whole.info["score"])
    for id in whole.findings.index:
        for ours, theirs in zip(streamed.details(id), whole.details(id), strict=True):
            pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)
    streamed.report(tmp_path / "report.html")


def test_a_large_csv_streams_and_the_model_sees_a_stated_sample(table, tmp_path, monkeypatch):
    table.to_csv(tmp_path / "table.csv", index=False)
    whole = fidjax.audit(table, "y", sensitive=NAMES, fit_rows=3000, **QUICK)
    monkeypatch.setattr(opening, "IN_MEMORY_BYTES", 1000)
    assert isinstance(opening.open_source(tmp_path / "table.csv", "X"), ParquetSource)
    same_audit(
        fidjax.audit(tmp_path / "table.csv", "y", sensitive=NAMES, fit_rows=3000, chunk_rows=999, **QUICK), whole
    )
    assert any("a sample of 2," in note for note in whole.notes)


def test_hive_folders_give_their_columns(table, tmp_path):
    table.to_parquet(tmp_path / "hive", partition_cols=["race"])
    pd.testing.assert_frame_equal(fidjax.read_table(tmp_path / "hive")[table.columns], table, check_dtype=False)


@noting("No candidate could be tested", "little better than chance")
@pytest.mark.slow
def test_a_target_and_a_feature_far_from_0_are_as_good_as_near_it(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X, people = pd.DataFrame({"a": rng.normal(size=400)}), {"sex": rng.choice(["f", "m"], 400)}
    y, quick = 5 * X["a"] + rng.normal(size=400), {"sensitive": people, "checks": (), "method": "marginal"}
    near, far = (fidjax.audit(X + offset, y + offset, **quick) for offset in (0, 1e9))
    widths = (one.group_metrics.eval("mean_target_high - mean_target_low") for one in (near, far))
    np.testing.assert_allclose(*widths, rtol=1e-4)
    assert fidjax.audit(X + 1e9, y > 0, **quick).info["score"]["AUC"] > 0.9
    with monkeypatch.context() as early:  # its forest took the column as it was
        early.setattr(fitting, "_is_blurred_in_float32", lambda _: False)
        early.setattr(stored, "Record", lambda centred, **others: others)
        fidjax.write_importances(path := tmp_path / "early.parquet", X + 1e9, y > 0)
    assert fidjax.audit(X + 1e9, y > 0, importances=path, **quick).info["score"]["AUC"] == 0.5


def test_a_large_offset_costs_no_accuracy(planted, noisy):
    exact = (noisy * 1024).round() / 1024
    plain, shifted = (
        fidjax.search(exact + offset, planted.sensitive, measure="signed", chunk_rows=500).candidates
        for offset in (0, 1e11)
    )
    pd.testing.assert_frame_equal(
        *(t[["subgroup", "fid", "ci_low", "p_adjusted"]] for t in (plain, shifted)), rtol=1e-9
    )


@pytest.mark.slow
def test_sums_stay_accurate_at_a_hundred_million_rows(tmp_path):
    """A million rows, read a hundred times. In each group the values are constant, so the FID is known."""
    group = np.arange(1_000_000) % 10 == 0
    pd.DataFrame({"g": group, "f": 1e9 + 0.1 + group * 2.0**-10}).to_parquet(tmp_path / "0.parquet")
    for number in range(1, 100):
        (tmp_path / f"{number}.parquet").hardlink_to(tmp_path / "0.parquet")
    found = fidjax.search(tmp_path, "g", method="marginal", measure="signed", sizes=[(0.05, 0.2)], chunk_rows=10**6)
    row = found.candidates.iloc[1]
    assert found.info["training_rows"] + found.info["held_out_rows"] == 10**8
    assert row["fid"] == pytest.approx(2.0**-10 * (1 - row["size"]), rel=1e-9)
    assert row["train_fid"] == pytest.approx(2.0**-10 * (1 - row["train_size"]), rel=1e-9)


@noting("chosen on a sample")
@pytest.mark.slow
def test_profiles_past_the_budget_are_searched_on_a_stated_sample(planted, noisy, held):
    people = planted.sensitive.assign(age=planted.X["age"] + np.random.default_rng(0).random(4000))
    wide = pd.concat([noisy.add_suffix(f".{at}") for at in range(8)], axis=1)
    found, other = (
        fidjax.search(wide, people, holdout=held, memory="1MB", chunk_rows=size, **QUICK) for size in (300, 4000)
    )
    same_audit(found, other)
    assert any("chosen on a sample" in note for note in found.notes)
    row = found.findings.query("measure == 'signed'").iloc[0]
    assert row["in_subgroup"] == pytest.approx(
        wide[row["feature"]][held & (found.members(row.name, people) > 0)].mean()
    )


def test_a_bad_part_is_named(folder):
    bad = folder / "part-11.parquet"
    content = bad.read_bytes()
    for damaged in (content[:-100], content[:4] + bytes(5000) + content[5004:]):
        bad.write_bytes(damaged)
        with pytest.raises(fidjax.InputError, match=r"part-11\.parquet"):
            fidjax.audit(folder, "y", sensitive=NAMES)


def test_a_full_disk_is_named_and_leaves_the_old_file(folder, tmp_path, monkeypatch):
    path = tmp_path / "values.parquet"
    path.write_text("old")

    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", full)
    with pytest.raises(fidjax.InputError, match=r"values\.parquet: No space"):
        fidjax.write_importances(path, folder, "y")
    assert path.read_text() == "old"
    assert not list(tmp_path.rglob("*.partial"))


def test_an_interrupted_run_resumes(table, folder, tmp_path):
    done, path = [], tmp_path / "values.parquet"

    def notion(model, X):
        if len(X) == 500:
            done.append(X.index[0])
            if len(done) == 4:
                raise KeyboardInterrupt
        return X * model(X).to_numpy()[:, None]

    options = {"model": lambda t: t["x2"], "notion": notion, "ignore": ["sex", "race", "y"], "chunk_rows": 500}
    with pytest.raises(KeyboardInterrupt):
        fidjax.write_importances(path, folder, **options)
    assert not path.exists()
    next(Path(tmp_path / ".values.parquet.parts").glob("part-*")).write_bytes(b"\x93NUMPY")
    fidjax.write_importances(path, folder, **options)
    assert len(done) == 4 + 6  # of eight parts, two were whole
    assert done[5:] == list(range(1500, 4000, 500))
    np.testing.assert_allclose(pd.read_parquet(path)["x3"], table["x3"] * table["x2"])
    assert not (tmp_path / ".values.parquet.parts").exists()


@pytest.mark.parametrize(("factor", "is_reused"), [(1 + 2e-7, True), (1.001, False)])
def test_finished_parts_survive_another_devices_rounding(table, tmp_path, factor, is_reused):
    explained = []

    def notion(model, X):
        explained.append(len(X))
        return X * model(X).to_numpy()[:, None]

    options = {"sensitive": NAMES, "ignore": ["sex", "race"], "notion": notion, "chunk_rows": 2000}
    for scale in (1, factor):
        explained.clear()
        fidjax.audit(table, "y", model=lambda t, scale=scale: scale * t["x2"], resume=tmp_path, **options, **QUICK)
    assert explained.count(2000) == (0 if is_reused else 2)


def test_stored_importances_give_the_same_audit_and_go_stale(table, tmp_path):
    path = tmp_path / "values.parquet"
    fidjax.write_importances(path, table, "y")
    direct = fidjax.audit(table, "y", sensitive=NAMES, **QUICK)
    stored = fidjax.audit(table, "y", sensitive=NAMES, importances=path, **QUICK)
    same_audit(stored, direct)
    assert stored.info == direct.info
    same_audit(fidjax.search(path, NAMES, features=table, **QUICK), direct)
    assert pd.read_parquet(path).attrs["fidjax"]["unit"] == "the target's unit"
    edited = table.assign(x3=table["x3"].mask(table.index == 17, 0))
    for X, options, reason in [
        (edited, {}, "other rows .'x3'"),
        (table[::-1], {}, "other rows"),
        (table, {"seed": 1}, "another model"),
        (table, {"model": RandomForestRegressor(2)}, "another model"),
        (table, {"notion": "lime"}, "notion='shap'"),
        (table, {"background": table[:9]}, "background"),
    ]:
        with pytest.raises(fidjax.InputError, match=f"stale.*{reason}"):
            fidjax.audit(X, "y", sensitive=NAMES, importances=path, **options)
    with pytest.raises(fidjax.InputError, match="stale"):
        fidjax.search(path, table[NAMES][::-1])
