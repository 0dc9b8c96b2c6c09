"""Simulated data: that of the paper's Appendix J, and a table with known faults."""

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


def faulty(n: int = 12_000, seed: int = 0) -> Task:
    """Simulate borrowers and whether they repaid, and then spoil the table in three ways.

    `schooling` is shuffled among women over 35, `income` is monthly in the north, and `late_payments` is 0 for
    men over 55.

    Parameters
    ----------
    n : int, default 12,000
        The number of rows.
    seed : int, default 0
        Seeds the draw.

    Returns
    -------
    Task
        Its `group` says whose schooling is shuffled.

    Examples
    --------
    >>> faulty(500).X.columns.tolist()
    ['age', 'sex', 'region', 'schooling', 'income', 'late_payments', 'purpose']
    """
    rng = np.random.default_rng(seed)
    age, sex = rng.triangular(18, 30, 75, n).astype(int), rng.choice(["female", "male"], n)
    region = rng.choice(["north", "east", "south", "west"], n, p=[0.15, 0.3, 0.3, 0.25])
    schooling, late_payments = 8 + rng.binomial(12, 0.45, n), rng.poisson(1.2, n)
    relative_income = 0.01 * (np.minimum(age, 50) - 38) - 0.25 * (sex == "female") + rng.normal(0, 0.4, n)
    purpose = rng.choice(["car", "home", "study", "other"], n)
    log_odds = 1 + 0.6 * (schooling - 13) + 1.5 * relative_income - 0.6 * late_payments + 0.4 * (purpose == "home")
    repaid = pd.Series(np.where(log_odds + rng.logistic(size=n) > 0, "yes", "no"), name="repaid")

    shuffled = (sex == "female") & (age > 35)
    schooling[shuffled] = rng.permutation(schooling[shuffled])
    income = (42_000 * np.exp(relative_income) / np.where(region == "north", 12, 1)).round()
    late_payments[(sex == "male") & (age > 55)] = 0
    people = pd.DataFrame({"age": age, "sex": sex, "region": region})
    X = people.assign(schooling=schooling, income=income, late_payments=late_payments, purpose=purpose)
    return Task("faulty", X, repaid, people, "simulated", group=pd.Series(shuffled, name="group"))
