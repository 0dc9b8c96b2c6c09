"""A clean table of people, which each test spoils in its own way."""

import contextlib
from unittest import mock

import numpy as np
import pandas as pd

import fidjax
from fidjax.pipeline.flaws import Flaws
from tests.helpers import select

SENSITIVE = ["age", "sex", "region"]
QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed"}


def people(rows=6000, seed=0):
    """The groups differ in ordinary ways: pay grows with age, and is lower for women."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 66, rows),
            "sex": rng.choice(["f", "m"], rows),
            "region": rng.choice(["east", "north", "south", "west"], rows),
            "score": rng.normal(50, 10, rows).round(),
            "job": rng.choice(["care", "craft", "office", "sales"], rows, p=[0.2, 0.2, 0.35, 0.25]),
            "visits": rng.poisson(3, rows).astype(float),
        }
    )
    X["pay"] = np.exp(7 + 0.015 * X["age"] - 0.25 * (X["sex"] == "f") + rng.normal(0, 0.4, rows)).round()
    return X


def margin(X):
    return (X["score"] - 50) / 8 + 2 * (np.log(X["pay"]) - 7.5) - (X["visits"] - 3) / 2 + (X["job"] == "office")


def labels(log_odds, seed=0):
    return (log_odds + np.random.default_rng([seed, 1]).logistic(size=len(log_odds)) > 0).astype(int).rename("y")


def older_women(X):
    return ((X["sex"] == "f") & (X["age"] > 45)).to_numpy()


def overlap(lead, X, inside):
    """Jaccard's index, with the group read from the lead's text."""
    members = select(lead["subgroup"], X)
    return (members & inside).sum() / (members | inside).sum()


def audit(X, y=None, **options):
    return fidjax.audit(X, y, sensitive=SENSITIVE, **(QUICK | options))


def without_flaws():
    """A fault that a flaw has told is no lead. Within this block, the leads have to find it by themselves."""
    return mock.patch("fidjax.pipeline.run.table_flaws", return_value=Flaws([], None))


def recording(X, flaws=False, **options):
    """With no model and no target."""
    importances = pd.DataFrame(0.0, X.index, X.columns)
    with contextlib.nullcontext() if flaws else without_flaws():
        return fidjax.search(importances, SENSITIVE, features=X, checks=["recording"], **QUICK, **options)
