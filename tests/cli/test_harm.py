"""Nothing that fidjax does costs a user a file, and a damaged file of its own is not searched."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import fidjax
from fidjax.explainers.explainer import Explainer
from tests.helpers import noting, same_audit

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
FLAGS = "--target y --sensitive age --method marginal --sizes auto --checks none"


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.integers(18, 80, rows), "a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    return table.assign(y=table["a"] * (table["age"] > 60) + table["b"])


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "explain t.csv --target y --out t.csv",
        "explain t.csv --target y --out symbolic.csv",
        "explain t.csv --target y --out hard.csv",
        "explain parts --target y --out parts/0.parquet",
        "explain parts --target y --out parts/new.parquet",
        "explain t.csv --target y --background parts/0.parquet --out parts/0.parquet",
        f"audit out/findings.csv {FLAGS} --out out",
        f"audit out/findings.csv {FLAGS} --out linked",
        f"audit parts {FLAGS} --out parts/results",
        "search t.csv --data out/findings.csv --sensitive age --out out",
        "compare t.csv out/changes.csv --sensitive age --out out",
        "batch jobs.toml --out .",
    ],
)
def test_an_input_is_never_written_over(command, words):
    table = people(100)
    for folder in ("out", "parts"):
        Path(folder).mkdir()
    for name in ("t.csv", "out/findings.csv", "out/changes.csv"):
        table.to_csv(name, index=False)
    table.to_parquet("parts/0.parquet")
    os.symlink("t.csv", "symbolic.csv")
    os.symlink("out", "linked")
    os.link("t.csv", "hard.csv")
    jobs = '[[jobs]]\nname = "out"\nfile = "t.csv"\n[[jobs]]\nname = "next"\nfile = "out/findings.csv"\n'
    Path("jobs.toml").write_text(f'[defaults]\ntarget = "y"\nsensitive = "age"\n{jobs}')
    before = all_files()
    status, _, message = command(words)
    assert status == 2
    assert "the input" in message
    assert all_files() == before


@noting("No candidate could be tested")
def test_the_library_guards_its_inputs_too(tmp_path):
    people(200).to_csv(path := tmp_path / "t.csv", index=False)
    before, audit = path.read_bytes(), fidjax.search(path, ["age"], **QUICK)
    for write in (audit.save, audit.report, audit.to_csv, lambda out: fidjax.write_importances(out, path, "y")):
        with pytest.raises(fidjax.InputError, match="would overwrite the input"):
            write(path)
        with pytest.raises(fidjax.InputError, match="is a folder"):
            write(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(fidjax.InputError, match="no ordinary file"):
        audit.save(tmp_path / "pipe")
    assert path.read_bytes() == before


@noting("The model does not use")
@pytest.mark.parametrize("other", ["large.csv", "small.csv"])
def test_an_audit_that_ends_during_another_leaves_its_parts(command, monkeypatch, other):
    large, explain, sizes = people(1200), Explainer.importances, []
    large.to_csv("large.csv", index=False)
    people(600, 1).to_csv("small.csv", index=False)
    model, flags = Ridge().fit(large[["a", "b"]], large["y"]), f"{FLAGS} --model m.skops --out out --chunk-rows 300"
    skops.io.dump(model, "m.skops")

    def interrupted(self, rows, *arguments):
        sizes.append(len(rows))
        if sizes[-3:] == [300] * 3 and other not in sizes:
            sizes.append(other)
            parts = set(Path("out/.parts").glob("part-*"))
            assert command(f"audit {other} {flags}")[0] == 0
            assert len(parts) == 2
            assert all(part.exists() for part in parts)
        return explain(self, rows, *arguments)

    monkeypatch.setattr(Explainer, "importances", interrupted)
    assert command(f"audit large.csv {flags}")[0] == 0
    assert other in sizes
    assert not Path("out/.parts").exists()
    expected = fidjax.audit(
        "large.csv", "y", sensitive=["age"], model=model, method="marginal", sizes="auto", checks=()
    )
    same_audit(fidjax.load("out/audit.fidjax"), expected)


@pytest.mark.slow
def test_no_flipped_bit_changes_a_search_of_stored_importances(tmp_path):
    table, sound, damaged = people(200), tmp_path / "sound.parquet", tmp_path / "damaged.parquet"
    fidjax.write_importances(sound, table, "y", model=Ridge(), holdout=0.2)
    content, rng = sound.read_bytes(), np.random.default_rng(0)
    expected, refused = fidjax.search(sound, ["age"], features=table, **QUICK), 0
    for at in np.linspace(0, len(content) - 1, 60).astype(int):
        damaged.write_bytes(content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :])
        try:
            same_audit(fidjax.search(damaged, ["age"], features=table, **QUICK), expected)
        except fidjax.InputError:
            refused += 1
    assert refused > 30


def test_no_flipped_bit_in_the_footer_renames_a_feature_or_ends_the_process(tmp_path):
    table, path = people(200), tmp_path / "values.parquet"
    fidjax.write_importances(path, table, "y", model=Ridge())
    content = path.read_bytes()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    name = content.index(b"\x03age", footer) + 1
    physical_type = content.rindex(b"\x15\n", 0, name) + 1  # a double, which this flip makes an integer
    for at, bit in ((name, 2), (physical_type, 8)):
        path.write_bytes(content[:at] + bytes([content[at] ^ bit]) + content[at + 1 :])
        with pytest.raises(fidjax.InputError, match=r"damaged|Could not read"):
            fidjax.search(path, table[["age"]], **QUICK)


def test_a_late_gap_does_not_make_a_sound_file_stale(tmp_path):
    table = people(600).assign(flag=lambda own: (own["b"] > 0).astype("boolean").mask(own.index == 590))
    table.to_parquet(path := tmp_path / "t.parquet")
    fidjax.write_importances(
        tmp_path / "i.parquet", path, "y", model=DecisionTreeRegressor(max_depth=3), chunk_rows=100
    )
    found = [fidjax.search(tmp_path / "i.parquet", ["age"], features=own, **QUICK) for own in (path, table)]
    same_audit(*found)
