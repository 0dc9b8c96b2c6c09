"""Does `--fail-on-change 0.2` fail the broken months and no others, and is nothing "gone" that is still broken?"""

import contextlib
import functools
import io
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import Figures, kept, seeded
from benchmarks.faults import FAULTS, LARGE, ROWS, halves, spoil, table
from benchmarks.months import BROKEN, HEALTHY, TARGET, Months, months_of
from fidjax.cli.main import main as command
from fidjax.inference.persistence import MENDED

TABLES = "compas", "bank", "folktables"
_UNMENDED = "blanked", "filled", "unit", "capped"


def exit_status(months: Months) -> tuple[int, str]:
    """With what the command printed."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, own in zip(("before", "after"), months, strict=False):
            own.to_parquet(Path(f"{name}.parquet"), index=False)
        flags = ["--target", TARGET, "--sensitive", ",".join(months.sensitive), "--fail-on-change", "0.2"]
        with (
            mock.patch.object(sys, "argv", ["fidjax", "compare", "before.parquet", "after.parquet", *flags]),
            contextlib.redirect_stdout(printed := io.StringIO()),
            contextlib.redirect_stderr(printed),
        ):
            try:
                command()
            except SystemExit as ending:
                return int(ending.code), printed.getvalue()
    raise AssertionError("the command always exits")


def _trial(name: str, kind: str, seed: int) -> Figures:
    rng = seeded("gate", name, kind, seed)
    before, after = halves(name, ROWS, rng)
    months = months_of(before, spoil(name, after, kind, LARGE, rng).table if kind in FAULTS else after, rng)
    status, printed = exit_status(months if kind in FAULTS else (BROKEN | HEALTHY)[kind](months, rng))
    return {"kind": kind, "status": status, "printed": printed}


def gate(kinds: list[str], seeds: range) -> Figures:
    trials = pd.DataFrame(
        kept(f"changes/gate/{name}-{kind}-{seed}", functools.partial(_trial, name, kind, seed))
        for seed in seeds
        for name in TABLES
        for kind in kinds
    )
    failed = (trials["status"] == 1).groupby(trials["kind"], sort=False).sum()
    return {"months": len(trials), "fail": failed.sum(), "errors": (trials["status"] > 1).sum(), **failed}


def _recheck_trial(name: str, kind: str, seed: int) -> Figures:
    """The audit's fault is mended, or is replaced by another fault of the same column and group."""
    rng = seeded("recheck", name, kind, seed)
    X, y, sensitive = whole = table(name).drawn(ROWS // 2, rng)
    while (case := spoil(name, whole, kind, LARGE, rng)).table.X[case.column].dtype != float:
        pass
    is_first, column = np.arange(len(X)) % 2 == 0, X[case.column].astype(float)
    options = {"sensitive": sensitive, "checks": "recording", "prediction": np.zeros(is_first.sum())}
    audit, clean = (fidjax.audit(own[is_first], y[is_first], **options) for own in (case.table.X, X))
    spoilt = {own: column.mask(case.inside, FAULTS[own].spoil(column, rng)) for own in _UNMENDED}
    spoilt["two units"] = column.mask(case.inside, column * rng.choice([1 / 12, 12], len(X)))
    spoilt["mostly blank"] = column.mask(case.inside & (rng.random(len(X)) < 0.9))
    if kind == "filled":  # a blank is the right fix
        del spoilt["blanked"], spoilt["mostly blank"]

    def verdicts(later: pd.DataFrame) -> list[str]:
        own = audit.recheck(later[~is_first], y[~is_first])
        is_new = ~own["key"].isin([*clean.flaws["key"], *clean.leads["key"]])
        return own["verdict"][is_new & (own["feature"] == case.column)].tolist()

    tables = {own: X.assign(**{case.column: values}) for own, values in spoilt.items()}
    tables["renamed"] = case.table.X.rename(columns={case.column: "new name"})
    return {"mended": verdicts(X), "broken": {own: verdicts(later) for own, later in tables.items()}}


def rechecks(seeds: range) -> Figures:
    """A table passes if every flaw and lead of the spoilt column is gone."""
    trials = {
        f"{name}-{kind}-{seed}": kept(
            f"changes/rechecks/{name}-{kind}-{seed}", functools.partial(_recheck_trial, name, kind, seed)
        )
        for seed in seeds
        for name in TABLES
        for kind in _UNMENDED
    }
    found = {name: trial for name, trial in trials.items() if trial["mended"]}
    broken = {f"{name}, {own}": told for name, trial in found.items() for own, told in trial["broken"].items()}
    return {
        "faults that the audit found": len(found),
        "mended, and passed": sum(set(trial["mended"]) <= set(MENDED) for trial in found.values()),
        "still broken": len(broken),
        "still broken, and passed": "; ".join(name for name, told in broken.items() if set(told) <= set(MENDED)),
    }
