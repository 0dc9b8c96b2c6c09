"""Does a comparison name a fault that was put into the second half of a real table, and does the gate hold?"""

import functools

import pandas as pd

import fidjax
from benchmarks import gate, months
from benchmarks.common import Figures, in_process, in_release, kept, main, seeded, timed
from benchmarks.faults import FAULTS, FIRST_SEED, LARGE, ROWS, SMALL, Table, halves, spoil

QUICK = {"checks": (), "method": "marginal", "measure": "signed", "sizes": "auto"}


def compared(before: Table, after: Table, seed: int) -> tuple[fidjax.Comparison, float]:
    """And its seconds, without those of the audits."""
    audits = [fidjax.audit(own.X, own.y, sensitive=own.sensitive, seed=seed, **QUICK) for own in (before, after)]
    return timed(lambda: fidjax.compare(*audits, seed=seed))


def _trial(name: str, kind: str, sizes: tuple[float, float], seed: int) -> Figures:
    rng = seeded(name, kind, sizes, seed)
    before, after = halves(name, ROWS, rng)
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


def seconds() -> Figures:
    """Of a warm comparison of the two halves of Folktables."""
    code = "from benchmarks.release import compare_halves; compare_halves()"
    ours, theirs = (process(code)["seconds"] for process in (in_process, in_release))
    return {"seconds": ours, "released_seconds": theirs, "times_as_fast": theirs / ours}


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + 2)
    cases = {
        "broken": functools.partial(gate.gate, [*months.BROKEN, *FAULTS], seeds),
        "healthy": functools.partial(gate.gate, list(months.HEALTHY), seeds),
        "rechecks": functools.partial(gate.rechecks, seeds[:1]),
        "seconds": seconds,
        "compas": functools.partial(faults, "compas", LARGE, 2),
    }
    for name in ("bank", "folktables"):
        cases[name] = functools.partial(faults, name, LARGE, 3)
        cases[f"{name}-small-groups"] = functools.partial(faults, name, SMALL, 1)
    main("changes", cases, resume=True)
