"""The held-out rows give one result, wherever they wait."""

import errno
import gc
import tempfile

import numpy as np
import pandas as pd
import pytest

import fidjax
from fidjax.tables import store
from tests.helpers import noting, same_audit

QUICK = {"method": "marginal", "sizes": "auto", "chunk_rows": 700, "memory": "1MB", "holdout": 0.5}
NAMES = ["age", "sex", "race"]


@pytest.fixture(scope="module")
def table(planted, noisy):
    """Its held-out rows take about half a megabyte."""
    return pd.concat([*(noisy.add_suffix(f".{at}") for at in range(8)), planted.sensitive], axis=1)


@pytest.mark.slow
def test_some_wait_on_disk_until_the_audit_goes(table, tmp_path, monkeypatch):
    table.to_parquet(path := tmp_path / "table.parquet")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    audit, expected = (
        fidjax.search(path, NAMES, **QUICK),
        fidjax.search(table.drop(columns=NAMES), table[NAMES], **QUICK),
    )
    same_audit(audit, expected)
    path.unlink()
    assert audit.evaluate(table["age"] > 55).equals(expected.evaluate(table["age"] > 55))
    assert 0 < len(list(scratch.glob("*/*"))) < 6
    del audit
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_full_disk_costs_only_a_second_reading(table, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    table.to_parquet(path := tmp_path / "table.parquet")
    expected = fidjax.search(path, NAMES, **QUICK)
    monkeypatch.setattr(store._Spilled, "of", full)
    same_audit(fidjax.search(path, NAMES, **QUICK), expected, 0)


@noting("little better than chance")
@pytest.mark.slow
def test_parts_without_held_out_rows_change_nothing(planted):
    X, last = planted.X[["age", "x2", "x3"]], np.arange(4000) >= 3000
    for notion in ("grad", "linear"):
        options = {"sensitive": planted.sensitive, "notion": notion, "holdout": last, "sizes": "auto"}
        options |= {"model": lambda x: x[:, 1] * x[:, 0]} if notion == "grad" else {}
        same_audit(fidjax.audit(X, planted.y, chunk_rows=700, **options), fidjax.audit(X, planted.y, **options), 1e-5)
