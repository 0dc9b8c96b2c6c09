"""Has a sound table no flaw, and what do flaws add to an audit's time?"""

from dataclasses import replace

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import Figures, main, warm
from benchmarks.faults import table
from fidjax.pipeline.flaws import table_flaws
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.raw import RawSample

FIRST_SEED, SOUND_TABLES = 2000, 200
"""The rules were developed on seeds below 1,200."""


def sound_table(seed: int, rows: int | None = None) -> pd.DataFrame:
    """Columns of many shapes, with heavy tails, counts and sorted dates. `y` is a class, a number or three classes."""
    rng = np.random.default_rng(seed)
    n = rows or int(rng.choice([200, 500, 1500, 5000, 20000]))
    hidden = rng.normal(size=n)
    columns = {
        "age": rng.integers(18, 80, n) if seed % 2 else rng.normal(45, 10, n).round(),
        "sex": rng.choice(["f", "m"], n),
        "race": rng.choice(list("abcde"), n, p=[0.6, 0.2, 0.1, 0.07, 0.03]),
        "site": rng.choice([f"site {number}" for number in range(rng.choice([3, 12, 80]))], n),
        "day": pd.Timestamp("2020") + pd.to_timedelta(np.sort(rng.integers(0, 900, n)), "D"),
        "id": np.arange(n),
        "normal": hidden + rng.normal(size=n),
        "positive": rng.normal(100, rng.choice([5, 15, 25]), n).round(1),
        "lognormal": rng.lognormal(10, rng.choice([0.3, 0.6, 1, 1.5]), n).round(),
        "exponential": rng.exponential(3, n),
        "poisson": rng.poisson(rng.choice([0.2, 1.2, 4, 20]), n),
        "geometric": rng.geometric(0.15, n),
        "student": rng.standard_t(rng.choice([3, 5, 10]), n),
        "u_shaped": rng.beta(0.5, 0.5, n).round(3),
        "gamma": rng.gamma(rng.choice([0.5, 2, 5]), 10, n).round(2),
        "often_zero": (rng.random(n) < 0.4) * rng.lognormal(7, 1.2, n).round(),
        "answer": rng.integers(1, 6, n),
        "flag": 1 * (hidden + rng.normal(size=n) > 1),
        "difference": rng.poisson(2, n) - rng.poisson(0.3, n),
        "pareto": rng.pareto(2.5, n) + 1,
    }
    X = pd.DataFrame(columns)
    X["income"] = np.exp(10 + 0.01 * X["age"] + 0.3 * (X["sex"] == "m") + 0.4 * hidden).round(-2)
    margin = rng.choice([0.7, 1.4, 2]) * X["normal"] + 0.5 * X["flag"] - rng.choice([0, 3]) + rng.logistic(size=n)
    return X.assign(y=[1 * (margin > 0), margin, pd.cut(margin, 3, labels=list("lmh")).astype(str)][seed % 3])


def _flaws_alone(X: pd.DataFrame, y: object, sensitive: list[str]) -> fidjax.Audit:
    """A random score stands in for the model, which flaws do not need."""
    scores = np.random.default_rng(len(X)).random(len(X))
    return fidjax.audit(X, y, sensitive=sensitive, prediction=scores, checks=(), target_class=_first(X, y))


def _first(X: pd.DataFrame, y: object) -> object:
    column = X[y] if isinstance(y, str) else y
    return None if pd.api.types.is_numeric_dtype(column) else column.mode()[0]


def sound() -> Figures:
    seeds = range(FIRST_SEED, FIRST_SEED + SOUND_TABLES)
    flaws = [_flaws_alone(sound_table(seed), "y", ["age", "sex", "race"]).flaws["summary"] for seed in seeds]
    told = "".join(f"\n    {text}" for own in flaws for text in own)
    return {"tables": SOUND_TABLES, "with a flaw": sum(len(own) > 0 for own in flaws), "flaws": told}


def _seconds(prepared: Prepared) -> float:
    """Of reading the raw columns, seeking a key, and seeking the flaws."""
    raw = prepared.scan.raw

    def afresh() -> object:
        again = RawSample(raw.rows, raw.count, raw.ends, raw.layout, raw.kinds)
        return again.key, table_flaws(replace(prepared, scan=replace(prepared.scan, raw=again)), 0.05)

    return warm(afresh, 3)[1]


def seconds() -> Figures:
    X, y, sensitive = table("folktables")
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 1000))).add_prefix("x")
    audits = {
        "Folktables": fidjax.audit(X, y, sensitive=sensitive, checks=(), method="marginal"),
        "20,000 × 1,000": _flaws_alone(wide, 1 * (wide["x0"] + wide["x1"] > 0), ["x2", "x3"]),
    }
    return {name: _seconds(audit.run.prepared) for name, audit in audits.items()}


if __name__ == "__main__":
    main("flaws", {"sound": sound, "seconds": seconds})
