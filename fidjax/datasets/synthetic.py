"""The synthetic data of the paper's Appendix J."""

import numpy as np
import pandas as pd

from fidjax.datasets.task import Task

_RACES = {"white": 0.6, "hispanic": 0.18, "black": 0.12, "asian": 0.05, "other": 0.05}
_CREDIT = "Simulated after Chang, Fishman and Neel, Appendix J"


def planted(n: int = 4000, seed: int = 0, slope: float = 50.0) -> Task:
    """y = x1 + k·(x2 − 100) + x3 + noise, with k = `slope` where age + 10·hispanic > 60, else 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(50, 7, n).round().astype(int),
            "sex": rng.choice(["female", "male"], n),
            "race": rng.choice(list(_RACES), n, p=list(_RACES.values())),
            "x1": rng.integers(0, 2, n),
            "x2": rng.normal(100, 5, n),
            "x3": rng.normal(100, 5, n),
        }
    )
    group = (X["age"] + 10 * (X["race"] == "hispanic") > 60).rename("group")
    y = X["x1"] + np.where(group, slope, 1.0) * (X["x2"] - 100) + X["x3"] + rng.normal(size=n)
    return Task("planted", X, y.rename("y"), X[["age", "sex", "race"]], _CREDIT, group=group)


def baseline(n: int = 4000, seed: int = 0) -> Task:
    """The same people, with one outcome model for everyone."""
    task = planted(n, seed, slope=1.0)
    return Task("baseline", task.X, task.y, task.sensitive, _CREDIT)
