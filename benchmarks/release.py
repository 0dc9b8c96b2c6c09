"""First and warm audits of real tables, beside the released fidjax. The two take turns, in new processes."""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import fidjax
from benchmarks.common import RESULTS, Figures, in_process, in_release, main, seeded, task, timed, warm
from benchmarks.faults import halves
from benchmarks.watching import watched
from fidjax.pipeline import run as stages

TURNS, RUNS = 2, 3
LEAD_STAGES = "lead_sample", "find_leads", "study_sample", "confirm_leads"
"""The last two are the release's."""


def _importances(name: str) -> pd.DataFrame:
    path, one = RESULTS / "cache" / f"{name}-booster-shap.parquet", task(name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        fidjax.explain(HistGradientBoostingClassifier(random_state=0).fit(one.X, one.y), one.X).to_parquet(path)
    return pd.read_parquet(path)


def _with_leads_timed(job: Callable[[], Any], others: list[tuple[type, str]]) -> tuple[float, float, float]:
    """What `watched` gives, and the seconds of the leads' stages."""
    seconds = []

    def recorded(stage: Callable[..., Any], *arguments: Any) -> Any:
        result, own = timed(lambda: stage(*arguments))
        seconds.append(own)
        return result

    names = [name for name in LEAD_STAGES if hasattr(stages, name)]
    with mock.patch.multiple(stages, **{name: functools.partial(recorded, getattr(stages, name)) for name in names}):
        return *watched(job, others), sum(seconds)


def run(call: str, name: str, **options: Any) -> None:
    """In the new process."""
    one = task(name)
    job = functools.partial(fidjax.audit, one.X, one.y, sensitive=one.sensitive, **options)
    if call == "search":
        job = functools.partial(fidjax.search, _importances(name), one.sensitive, features=one.X, **options)
    first, fitting = timed(job)[1], [(HistGradientBoostingClassifier, "fit")]
    sys.stdout.write(json.dumps({"runs": [(first, *_with_leads_timed(job, fitting)) for _ in range(RUNS)]}))


def compare_halves() -> None:
    """In the new process."""
    quick = {"checks": (), "method": "marginal", "measure": "signed", "sizes": "auto"}
    audits = [fidjax.audit(X, y, sensitive=names, **quick) for X, y, names in halves("folktables", 50_008, seeded())]
    sys.stdout.write(json.dumps({"seconds": warm(lambda: fidjax.compare(*audits), RUNS)[1]}))


def beside_release(call: str, name: str, **options: Any) -> Figures:
    _importances(name)
    code, ours, theirs = f"from benchmarks.release import run; run({call!r}, {name!r}, **{options})", [], []
    for _ in range(TURNS):
        theirs += in_release(code)["runs"]
        ours += in_process(code)["runs"]
    figures = {}
    for prefix, runs in (("", ours), ("released_", theirs)):
        first, seconds, outside, of_leads = np.median(runs, axis=0)
        figures |= {f"{prefix}first_seconds": first, f"{prefix}seconds": seconds, f"{prefix}lead_seconds": of_leads}
        figures[f"{prefix}share_outside_kernels_and_fit"] = outside / seconds
    return figures | {
        "first_times_as_fast": figures["released_first_seconds"] / figures["first_seconds"],
        "times_as_fast": figures["released_seconds"] / figures["seconds"],
    }


def levels(count: int = 5000, rows: int = 10_000) -> Figures:
    """A default audit with an attribute of many levels, and without it. The release takes many minutes."""
    rng = np.random.default_rng(0)
    X, people = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x"), fidjax.datasets.planted(rows).sensitive
    y = X["x0"] + X["x1"] - X["x2"] + rng.logistic(size=rows) > 0
    tables = people, people.assign(postcode=rng.integers(0, count, rows).astype(str))
    without, seconds = (warm(functools.partial(fidjax.audit, X, y, sensitive=table), RUNS)[1] for table in tables)
    return {"seconds": seconds, "seconds_without": without, "times_as_long": seconds / without}


if __name__ == "__main__":
    main(
        "release",
        {
            "search": functools.partial(beside_release, "search", "folktables", checks=()),
            "audit": functools.partial(beside_release, "audit", "folktables", checks=()),
            "compas": functools.partial(beside_release, "audit", "compas-r", checks=()),
            "leads": functools.partial(beside_release, "audit", "folktables"),
            "levels": levels,
        },
    )
