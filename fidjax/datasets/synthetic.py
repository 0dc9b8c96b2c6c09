"""The synthetic data of the paper's Appendix J."""

import numpy as np
import pandas as pd

from fidjax.datasets.task import Task

_RACES = {"white": 0.6, "hispanic": 0.18, "black": 0.12, "asian": 0.05, "other": 0.05}
_CREDIT = "Simulated after Chang, Fishman and Neel, Appendix J"


def planted(n: int = 4000, seed: int = 0, slope: float = 50.0) -> Task:
    """Simulate people for whom one feature counts far more, as the paper's Appendix J does.

    y = x1 + k·(x2 − 100) + x3 + noise, with k = `slope` where age + 10·hispanic > 60, and 1 elsewhere.

    Parameters
    ----------
    n : int, default 4000
        The number of rows.
    seed : int, default 0
        Seeds the draw.
    slope : float, default 50.0
        The slope of x2 inside the group.

    Returns
    -------
    Task
        Its `group` says who is in the planted group.

    Examples
    --------
    >>> planted(500).X.columns.tolist()
    ['age', 'sex', 'race', 'x1', 'x2', 'x3']
    """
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
    """Simulate the people of `planted`, with one outcome model for everyone.

    Parameters
    ----------
    n : int, default 4000
        The number of rows.
    seed : int, default 0
        Seeds the draw.

    Returns
    -------
    Task

    Examples
    --------
    >>> baseline(500).X.shape
    (500, 6)
    """
    task = planted(n, seed, slope=1.0)
    return Task("baseline", task.X, task.y, task.sensitive, _CREDIT)
