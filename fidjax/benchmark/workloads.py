"""The work that is timed on a device. Each workload comes in growing sizes, and needs nothing from the network."""

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier

import fidjax
from fidjax import runtime
from fidjax.datasets import Task
from fidjax.engine import GameSettings, cell_sums, least_squares, solve_games
from fidjax.types import Estimator

Job = Callable[[], object]


class Workload(NamedTuple):
    name: str
    unit: str
    sizes: tuple[int, ...]
    prepare: Callable[[int], Job]
    """Makes the inputs of one size, which is not timed."""
    growth: float = 1.0
    """The power of the size that its time grows with."""


_BOOSTER_COLUMNS, _BOOSTER_ROWS = 127, (30_000, 300_000, 3_000_000)
_CENSUS_ROWS = 50_008


def _booster_table(rows: int) -> pd.DataFrame:
    values = np.random.default_rng(0).standard_normal((_BOOSTER_COLUMNS, rows), np.float32)
    return pd.DataFrame(values.T, copy=False).add_prefix("x")


@functools.cache
def _booster() -> Estimator:
    """100 trees of depth 6, by XGBoost if it is installed."""
    X, rng = _booster_table(20_000), np.random.default_rng(1)
    y = np.tanh(X @ rng.normal(size=(_BOOSTER_COLUMNS, 12)) / 8).sum(axis=1) + X["x0"] * X["x1"]
    if importlib.util.find_spec("xgboost") is None:
        return HistGradientBoostingRegressor(max_depth=6, max_leaf_nodes=None, early_stopping=False).fit(X, y)
    import xgboost

    return xgboost.XGBRegressor(n_estimators=100, max_depth=6).fit(X, y)


def _our_tree_shap(rows: int) -> Job:
    return functools.partial(fidjax.explain, _booster(), _booster_table(rows))


def _xgboost_tree_shap(rows: int) -> Job:
    import xgboost

    booster, X = _booster().get_booster().copy(), _booster_table(rows)
    if not runtime.current().on_cpu:
        if not xgboost.build_info().get("USE_CUDA"):
            raise ImportError("This build of XGBoost cannot use a GPU")
        booster.set_param({"device": "cuda"})
    return lambda: booster.predict(xgboost.DMatrix(X), pred_contribs=True)


def _woodelf_tree_shap(rows: int) -> Job:
    from woodelf import WoodelfExplainer

    model, X, on_gpu = _booster(), _booster_table(rows), not runtime.current().on_cpu
    return lambda: WoodelfExplainer(model, GPU=on_gpu).shap_values(X, verbose=False)


def _simulated_census() -> Task:
    """As many rows, columns and profiles as Folktables has, more or less."""
    rng, rows = np.random.default_rng(0), _CENSUS_ROWS

    def levels(count: int) -> pd.Categorical:
        chances = 1 / np.arange(1, count + 1) ** 2 + 0.01
        return pd.Categorical(rng.choice(count, rows, p=chances / chances.sum()))

    people = pd.DataFrame({"age": rng.integers(17, 92, rows), "sex": rng.integers(2, size=rows)})
    people = people.assign(marital=levels(5), race=levels(8))
    work = {"school": rng.integers(1, 25, rows), "hours": rng.integers(1, 80, rows)}
    X = pd.get_dummies(people.assign(**work, employer=levels(8), job=levels(25)), dtype=int)
    log_odds = ((X - X.mean()) / X.std()) @ rng.normal(size=X.shape[1]) / 4 + X["hours"] * (X["age"] > 60) / 40
    return Task("a simulated census", X, (log_odds + rng.logistic(size=rows) > 1).astype(int), people, "")


def _forest_audit(census: Task, rows: int) -> Job:
    X, y, held = census.X[:rows], census.y[:rows], np.arange(rows) % 5 == 0
    forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(X[~held], y[~held])
    return lambda: fidjax.audit(X, y, sensitive=census.sensitive[:rows], model=forest, holdout=held)


def _audit(census: Task, notion: str, rows: int) -> Job:
    return lambda: fidjax.audit(census.X[:rows], census.y[:rows], sensitive=census.sensitive[:rows], notion=notion)


def _search(census: Task, features: int) -> Job:
    importances = np.random.default_rng(0).normal(size=(features, len(census.X))).T
    return lambda: fidjax.search(importances, census.sensitive)


def _games(census: Task, games: int) -> Job:
    profiles, index = np.unique(pd.get_dummies(census.sensitive, dtype=float), axis=0, return_inverse=True)
    cells = cell_sums(index, np.random.default_rng(0).normal(size=(len(index), games // 10)))
    oracle, all_rounds = least_squares(profiles, cells.mass), GameSettings(tolerance=0)
    return lambda: solve_games(oracle, cells.mass, cells.sums, settings=all_rounds)


def workloads(data: Path | None) -> list[Workload]:
    """`data` is a folder with the Folktables file. Without it, a simulated table of its shape stands in."""
    census = _simulated_census() if data is None else fidjax.datasets.folktables(data)
    rows, on = (len(census.X) // 16, len(census.X) // 4, len(census.X)), f"of {census.name}"
    # The later ones are the first to run out of time.
    return [
        Workload("games of 5,000 rounds", "games", (950, 9500), functools.partial(_games, census)),
        Workload("search", "features", (10, 100, 1000), functools.partial(_search, census)),
        Workload(f"default audit {on}", "rows", rows[-1:], functools.partial(_audit, census, "shap")),
        Workload("tree SHAP of a booster", "rows", _BOOSTER_ROWS, _our_tree_shap),
        Workload(f"audit {on} with a 100-tree forest", "rows", rows, functools.partial(_forest_audit, census), 2.0),
        Workload("tree SHAP by Woodelf", "rows", _BOOSTER_ROWS, _woodelf_tree_shap),
        Workload("tree SHAP by XGBoost", "rows", (3000, *_BOOSTER_ROWS), _xgboost_tree_shap),
        Workload(f"LIME audit {on}", "rows", rows[-1:], functools.partial(_audit, census, "lime")),
        Workload(f"LIN-FID audit {on}", "rows", rows[-1:], functools.partial(_audit, census, "linear")),
    ]
