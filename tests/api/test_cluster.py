import os
import signal
import sys

import dask.dataframe as dd
import pandas as pd
import pytest
import xgboost
from distributed import Client, LocalCluster

import fidjax
from fidjax import runtime
from fidjax.cli.main import main
from fidjax.tables import cluster
from tests.helpers import noting, same_audit

pytestmark = [pytest.mark.slow, noting("against its commonest level", "as if it had been fitted on them")]

NAMES = ["age", "sex", "race"]
QUICK = {"method": "marginal", "sizes": "auto"}


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def table(planted):
    return planted.X.assign(y=planted.y)


@pytest.mark.parametrize("notion", ["shap", "linear"])
def test_a_cluster_gives_the_result_of_one_process(client, table, notion):
    spread = fidjax.audit(dd.from_pandas(table, npartitions=3), "y", sensitive=NAMES, notion=notion, sizes="auto")
    same_audit(spread, fidjax.audit(table, "y", sensitive=NAMES, notion=notion, sizes="auto"), 1e-5)
    assert "2 Dask workers" in spread.info["device"]


def test_tables_and_a_threshold_travel_to_the_workers(client, table):
    table = table[["age", "x1", "x2"]].assign(y=table["y"] > 100)
    model = xgboost.XGBClassifier(n_estimators=9, max_depth=3).fit(table.drop(columns="y"), table["y"])
    options = {"sensitive": ["age"], "model": model, "threshold": 0.3, "background": table[:200], "checks": (), **QUICK}
    spread, local = (fidjax.audit(rows, "y", **options) for rows in (dd.from_pandas(table, npartitions=3), table))
    same_audit(spread, local, 1e-5)
    assert spread.info["score"] == pytest.approx(local.info["score"])


def test_a_search_brings_back_sums_and_no_rows(client, planted, noisy, monkeypatch):
    returned, original = [], cluster.ClusterParts._fetched

    def watching(self, tasks):
        for count, result in original(self, tasks):
            returned.append(result)
            yield count, result

    monkeypatch.setattr(cluster.ClusterParts, "_fetched", watching)
    spread = fidjax.search(
        dd.from_pandas(noisy, npartitions=3), dd.from_pandas(planted.sensitive, npartitions=2), **QUICK
    )
    same_audit(spread, fidjax.search(noisy, planted.sensitive, **QUICK))
    assert returned
    assert not any(isinstance(result, cluster.Rows | pd.DataFrame) for result in returned)
    with pytest.raises(fidjax.InputError, match="do not line up"):
        fidjax.search(dd.from_pandas(noisy, npartitions=2), planted.sensitive[::-1])


def test_the_command_takes_a_scheduler(client, table, tmp_path, monkeypatch):
    table.to_parquet(tmp_path / "table.parquet", row_group_size=1500)
    monkeypatch.chdir(tmp_path)
    words = "audit table.parquet --target y --sensitive age,sex,race --method marginal --sizes auto --out ."
    monkeypatch.setattr(sys, "argv", ["fidjax", *words.split(), "--scheduler", client.scheduler.address])
    with pytest.raises(SystemExit, match="0"):
        main()
    saved = fidjax.load(tmp_path / "audit.fidjax")
    same_audit(saved, fidjax.audit(table, "y", sensitive=NAMES, **QUICK))
    assert "Dask" in saved.info["device"]


def test_workers_have_their_own_device_and_one_thread_for_a_task(client, table):
    driver = os.getpid()

    def notion(model, X):
        where = runtime.current()
        assert (where.device, where.threads) == ("cpu:0", 1) or os.getpid() == driver
        assert where.device == "cpu" or os.getpid() != driver
        return X

    options = {"sensitive": NAMES, "ignore": ["sex", "race"], "model": lambda t: t["x2"], "notion": notion, **QUICK}
    spread = dd.from_pandas(table, npartitions=2)
    assert "Dask" in fidjax.audit(spread, "y", device="cpu", worker_device="cpu:0", **options).info["device"]
    with pytest.raises(fidjax.InputError, match="no device 'cpu:7'"):
        fidjax.audit(spread, "y", device="cpu", worker_device="cpu:7", **options)


def test_a_worker_killed_midway_changes_nothing(client, table, tmp_path):
    marker, driver = tmp_path / "killed", os.getpid()

    def notion(model, X):
        if os.getpid() != driver and X.index[0] >= 2000 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return X * X["age"].to_numpy()[:, None]

    options = {"sensitive": NAMES, "ignore": ["sex", "race"], "model": lambda t: t["x2"], "notion": notion, **QUICK}
    spread = fidjax.audit(dd.from_pandas(table, npartitions=6), "y", **options)
    assert marker.exists()
    same_audit(spread, fidjax.audit(table, "y", **options))
