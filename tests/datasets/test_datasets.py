import functools
import hashlib
import http.server
import io
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.datasets import sources


@pytest.mark.parametrize(
    ("name", "shape", "profiles"),
    [
        ("student", (395, 39), 163),
        ("compas-r", (6172, 95), 416),
        ("compas-d", (6172, 95), 416),
        ("bank", (30488, 57), 6),
        ("folktables", (50008, 50), 1949),
    ],
)
def test_the_papers_tasks(name, shape, profiles, data):
    task = fidjax.datasets.load(name, data)
    assert (task.X.shape, len(task.sensitive.drop_duplicates())) == (shape, profiles)


def test_planted_data_has_its_slopes(planted):
    for rows, slope in ((planted.group, 50), (~planted.group, 1)):
        assert np.polyfit(planted.X["x2"][rows], (planted.y - planted.X["x3"])[rows], 1)[0] == pytest.approx(
            slope, abs=0.05
        )


def test_recipes_on_made_up_files(tmp_path):
    def write(name, separator=",", **columns):
        pd.DataFrame({key: np.resize(values, 24) for key, values in columns.items()}).to_csv(
            tmp_path / name, sep=separator, index=False
        )

    counts = dict.fromkeys(
        [
            "juv_fel_count",
            "juv_misd_count",
            "juv_other_count",
            "priors_count",
            "is_recid",
            "two_year_recid",
            "decile_score",
        ],
        1,
    )
    write(
        "compas-scores-two-years.csv",
        age=30,
        sex=["Male", "Female"],
        race=list("abc"),
        days_b_screening_arrest=[0] * 23 + [31],
        c_charge_degree=["F", "M"],
        score_text="Low",
        c_charge_desc=["rare"] + ["usual"] * 23,
        **counts,
    )
    write("bank-additional-full.csv", ";", age=[24, 25], marital=["single", "married", "unknown"], y=["yes", "no"])
    write(
        "psam_p26.csv", AGEP=[16, 40], COW=1, SCHL=20, MAR=5, OCCP=440, WKHP=40, SEX=2, RAC1P=6, PINCP=60_000, PWGTP=1
    )
    compas, bank, census = (fidjax.datasets.load(name, tmp_path) for name in ("compas-r", "bank", "folktables"))
    assert (len(compas.X), [name for name in compas.X if name.startswith("charge")]) == (23, ["charge_usual"])
    assert (len(bank.X), set(bank.X["age"])) == (16, {0, 1})
    assert (len(census.X), census.sensitive.iloc[0].tolist()) == (12, [40, "female", "never married", "Asian"])
    assert "OCCP_management" in census.X


def test_a_download_is_checked_and_cached(tmp_path, monkeypatch):
    content = b"a,b\n1,2\n"
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        archive.writestr("student-mat.csv", content)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as archive:
        archive.writestr("student.zip", inner.getvalue())
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("FIDJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    source = replace(sources.SOURCES["student"], url=f"http://127.0.0.1:{server.server_port}/outer.zip")
    try:
        monkeypatch.setitem(sources.SOURCES, "student", source)
        with pytest.raises(fidjax.InputError, match="checksum"):
            sources.read("student", None)
        monkeypatch.setitem(sources.SOURCES, "student", replace(source, sha256=hashlib.sha256(content).hexdigest()))
        assert sources.read("student", None)["b"].tolist() == [2]
    finally:
        server.shutdown()
        server.server_close()
    assert sources.read("student", None)["b"].tolist() == [2]
