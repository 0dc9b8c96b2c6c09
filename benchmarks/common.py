"""What all benchmarks share: the data, the paper's forest, timing, and results that survive a restart."""

import argparse
import functools
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import fidjax
from fidjax.datasets import Task

ROOT = Path(__file__).resolve().parents[1]
RESULTS = Path(os.environ.get("FIDJAX_RESULTS", ROOT / "benchmarks" / "results"))
RELEASE = "00233b7"
Figures = dict[str, Any]


def seeded(*names: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def data_folder() -> str | None:
    return os.environ.get("FIDJAX_DATA")


@functools.cache
def task(name: str) -> Task:
    return fidjax.datasets.load(name, data_folder())


def held_out(task: Task, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).permutation(len(task.X)) < task.holdout * len(task.X)


def forest_for(task: Task, seed: int = 0) -> Any:
    return (RandomForestClassifier if task.y.nunique() == 2 else RandomForestRegressor)(random_state=seed)


@functools.cache
def paper_forest(name: str) -> Any:
    one = task(name)
    return forest_for(one).fit(one.X[~held_out(one)], one.y[~held_out(one)])


def kept(name: str, compute: Callable[[], Figures]) -> Figures:
    """A result from the last run, or a new one, which is then saved."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        write(path, compute())
    return json.loads(path.read_text())


def write(path: Path, figures: Figures) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_text(json.dumps(figures, indent=1, default=lambda value: value.item()))
    path.with_suffix(".partial").replace(path)


def forest_shap(name: str) -> tuple[pd.DataFrame, float]:
    """The paper's forest's SHAP values for all rows, and the seconds that they took."""
    path = RESULTS / "cache" / f"{name}-shap.parquet"

    def compute() -> Figures:
        forest = paper_forest(name)
        values, seconds = timed(lambda: fidjax.explain(forest, task(name).X))
        path.parent.mkdir(parents=True, exist_ok=True)
        values.to_parquet(path)
        return {"seconds": seconds}

    seconds = kept(f"cache/{name}-shap", compute)["seconds"]
    return pd.read_parquet(path), seconds


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def warm(function: Callable[[], Any], repeats: int = 1) -> tuple[Any, float, float]:
    """The result, the best seconds once compiled, and what the first run took beyond that."""
    result, first = timed(function)
    best = min(timed(function)[1] for _ in range(repeats))
    return result, best, max(first - best, 0)


def in_process(code: str, **environment: str) -> Figures:
    """Run Python code afresh: its seconds, its peak memory, and any JSON that it prints last."""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", "-c", code]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT, env=os.environ | environment, text=True)
    watched, peak = psutil.Process(child.pid), 0
    while child.poll() is None:
        try:
            peak = max(peak, watched.memory_info().rss)
        except psutil.Error:
            break
        time.sleep(0.02)
    if child.wait():
        raise RuntimeError(f"the child process failed with status {child.returncode}")
    last = (child.communicate()[0].splitlines() or [""])[-1]
    figures = {"process_seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}
    return figures | (json.loads(last) if last.startswith("{") else {})


@functools.cache
def _released_copy() -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.run(["git", "archive", RELEASE, "fidjax"], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder.name, filter="data")
    return folder


def in_release(code: str) -> Figures:
    """As `in_process`, with the released fidjax in place of this one."""
    return in_process(f"import sys; sys.path.insert(0, {_released_copy().name!r})\n{code}")


def main(suite: str, cases: dict[str, Callable[[], Figures]], resume: bool = False) -> dict[str, Figures]:
    """Run the named cases, or all, and save each one's figures as JSON."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{suite}")
    parser.add_argument("cases", nargs="*", help=f"any of: {', '.join(cases)}")
    parser.add_argument("--data", help="a folder with the data sets' files, instead of downloads")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    if arguments.data:
        os.environ["FIDJAX_DATA"] = str(Path(arguments.data).resolve())
    warnings.simplefilter("ignore", fidjax.FidjaxWarning)
    versions = f"Python {platform.python_version()}, jax {jax.__version__}"
    machine = f"{os.cpu_count()} cores, {jax.devices()[0].device_kind}, {versions}"
    results = {}
    for name in arguments.cases or cases:
        if not resume:
            (RESULTS / suite / f"{name}.json").unlink(missing_ok=True)
        results[name] = kept(f"{suite}/{name}", lambda name=name: cases[name]() | {"machine": machine})
        print(f"\n{name}")
        for key, value in results[name].items():
            shown = (
                f"{value:.4g}"
                if isinstance(value, float)
                else f"{len(value)} entries"
                if isinstance(value, list | dict)
                else value
            )
            print(f"  {key}: {shown}", flush=True)
    return results
