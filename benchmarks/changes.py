"""Does a comparison name a fault that was put into the second half of a real table, and none between clean halves?"""

import functools
import zlib

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import Figures, kept, main, timed
from benchmarks.faults import FAULTS, ROWS, Table, spoil, table

FIRST_SEED = 1000
"""The comparison was developed on seeds below 100."""
LARGE, SMALL = (0.1, 0.3), (0.03, 0.1)
CLEAN_PAIRS = 40
QUICK = {"checks": (), "method": "marginal", "measure": "signed", "sizes": "auto"}


def _rng(*names: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def halves(name: str, rng: np.random.Generator) -> tuple[Table, Table]:
    X, y, sensitive = table(name).drawn(ROWS, rng)
    middle = len(X) // 2
    first, second = (
        Table(X[own].reset_index(drop=True), y[own].reset_index(drop=True), sensitive)
        for own in (slice(middle), slice(middle, None))
    )
    return first, second


def compared(before: Table, after: Table, seed: int) -> tuple[fidjax.Comparison, float]:
    """And its seconds, without those of the audits."""
    audits = [fidjax.audit(own.X, own.y, sensitive=own.sensitive, seed=seed, **QUICK) for own in (before, after)]
    return timed(lambda: fidjax.compare(*audits, seed=seed))


def _trial(name: str, kind: str, sizes: tuple[float, float], seed: int) -> Figures:
    rng = _rng(name, kind, sizes, seed)
    before, after = halves(name, rng)
    case = spoil(name, after, kind, sizes, rng)
    comparison, seconds = compared(before, case.table, seed)

    def is_the_fault(id: int) -> bool:
        change, members = comparison.changes.loc[id], comparison.members(id, after.X) > 0.5
        is_the_column = change["check"] == "outcome" if case.column is None else change["feature"] == case.column
        return bool(is_the_column and (members & case.inside).sum() >= 0.5 * (members | case.inside).sum())

    hits = [is_the_fault(id) for id in comparison.changes.index]
    return {
        "fault": kind,
        "column": case.column,
        "group": case.group,
        "first": any(hits[:1]),
        "first three": any(hits[:3]),
        "alone": hits == [True],
        "seconds": seconds,
        "summaries": comparison.changes["summary"].tolist(),
    }


def faults(name: str, sizes: tuple[float, float], repeats: int) -> Figures:
    """Each trial is saved by itself, so that an interrupted run goes on."""
    trials = pd.DataFrame(
        kept(f"changes/trials/{name}-{sizes[0]}-{kind}-{seed}", functools.partial(_trial, name, kind, sizes, seed))
        for seed in range(FIRST_SEED, FIRST_SEED + repeats)
        for kind in FAULTS
    )
    return {
        "faults": len(trials),
        **{f"named {place}": trials[place].sum() for place in ("first three", "first", "alone")},
        "missed": ", ".join(trials["fault"][~trials["first three"]]),
        "median seconds": trials["seconds"].median(),
    }


def clean(name: str) -> Figures:
    alarms = []
    for seed in range(FIRST_SEED, FIRST_SEED + CLEAN_PAIRS):
        alarms += compared(*halves(name, _rng("clean", name, seed)), seed)[0].changes["summary"][:1].tolist()
    return {"pairs": CLEAN_PAIRS, "with a change": len(alarms), "changes": " ".join(alarms)}


if __name__ == "__main__":
    cases = {"compas": functools.partial(faults, "compas", LARGE, 2)}
    for name in ("bank", "folktables"):
        cases[name] = functools.partial(faults, name, LARGE, 3)
        cases[f"{name}-small-groups"] = functools.partial(faults, name, SMALL, 1)
    cases |= {f"clean-{name}": functools.partial(clean, name) for name in ("compas", "bank", "folktables")}
    main("changes", cases, resume=True)
