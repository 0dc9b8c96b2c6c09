"""Warm audits and searches of Folktables, beside the released fidjax. The two take turns, in new processes."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import fidjax
from benchmarks.common import RESULTS, Figures, in_process, in_release, main, task, timed
from fidjax import runtime

TURNS, RUNS = 2, 3
_IMPORTANCES = RESULTS / "cache" / "folktables-booster-shap.parquet"


def _covered(intervals: list[tuple[float, float]]) -> float:
    """Blocks run side by side, so their times overlap."""
    total, reached = 0.0, 0.0
    for start, end in sorted(intervals):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total


def _watched(job: Callable[[], Any]) -> tuple[float, float]:
    """Its seconds, and the share of them in which no kernel ran."""
    home, name = (runtime.blocks, "compiled") if hasattr(runtime, "blocks") else (runtime, "_compiled")
    original, intervals = getattr(home, name), []

    def compiled(*which: Any) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = jax.block_until_ready(original(*which)(*arguments))
            intervals.append((start, time.perf_counter()))
            return result

        return call

    with mock.patch.object(home, name, compiled):
        seconds = timed(job)[1]
    return seconds, 1 - _covered(intervals) / seconds


def run_warm(case: str, **options: Any) -> None:
    """In the new process."""
    one, importances = task("folktables"), pd.read_parquet(_IMPORTANCES)
    jobs = {
        "audit": lambda: fidjax.audit(one.X, one.y, sensitive=one.sensitive, **options),
        "search": lambda: fidjax.search(importances, one.sensitive, features=one.X, **options),
    }
    jobs[case]()
    sys.stdout.write(json.dumps({"runs": [_watched(jobs[case]) for _ in range(RUNS)]}))


def beside_release(case: str, **options: Any) -> Figures:
    """`options` are for this fidjax alone."""
    one = task("folktables")
    _IMPORTANCES.parent.mkdir(parents=True, exist_ok=True)
    fidjax.explain(HistGradientBoostingClassifier(random_state=0).fit(one.X, one.y), one.X).to_parquet(_IMPORTANCES)
    code, ours, theirs = f"from benchmarks.release import run_warm; run_warm({case!r}, **{{}})", [], []
    for _ in range(TURNS):
        theirs += in_release(code.format({}))["runs"]
        ours += in_process(code.format(options))["runs"]
    (seconds, outside), (their_seconds, their_outside) = np.median([ours, theirs], axis=1)
    return {
        "seconds": seconds,
        "share_outside_kernels": outside,
        "released_seconds": their_seconds,
        "released_share_outside_kernels": their_outside,
        "times_as_fast": their_seconds / seconds,
    }


if __name__ == "__main__":
    main("release", {"audit": lambda: beside_release("audit"), "search": lambda: beside_release("search", checks=())})
