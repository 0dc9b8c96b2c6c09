"""How fast the game and LIN-FID converge, by data set, step rule and oracle. To extend it, add to a table below."""

from functools import partial

import jax.numpy as jnp
import optax
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import fidjax
from benchmarks.common import RESULTS, Figures, main, task
from fidjax import benchmark, engine

DATA_SETS = "planted", "student", "compas-r", "folktables"
FEATURES = 5
FOLDER = RESULTS / "convergence"
GAME_RULES = {
    "default": engine.GameSettings(),
    "no restarts": engine.GameSettings(restart=0),
    "constant": engine.GameSettings(bound=2.0, rate=2.0, decay=0.0, restart=0),
    "paper": engine.PAPER_GAME,
}
OTHER_ORACLES = {
    "any set of cells": lambda profiles, mass: jnp.greater,
    "tree of depth 6": DecisionTreeRegressor(max_depth=6),
}
LINEAR_RULES = {
    "default": engine.LinearSettings(),
    "momentum": optax.sgd(0.5, momentum=0.9),
    "paper": engine.PAPER_LINEAR,
}


def _largest_importances(name: str) -> pd.DataFrame:
    one, path = task(name), RESULTS / "cache" / f"{name}-default-shap.parquet"
    if not path.exists():
        fidjax.write_importances(path, one.X, one.y)
    values = pd.read_parquet(path)
    return values[values.abs().mean().nlargest(FEATURES).index]


def measure(name: str) -> Figures:
    """The whole table goes to a CSV file, and its summary is the result."""
    one, values = task(name), _largest_importances(name)
    play = partial(benchmark.games, values, one.sensitive, name=name)
    X = one.X[values.columns].select_dtypes("number")
    table = pd.concat(
        [
            play(rules=GAME_RULES),
            play(oracles=OTHER_ORACLES, rules={"default": GAME_RULES["default"]}),
            benchmark.linear(X, one.y, one.sensitive, rules=LINEAR_RULES, name=name),
        ]
    )
    FOLDER.mkdir(parents=True, exist_ok=True)
    table.to_csv(FOLDER / f"{name}.csv", index=False)
    return {
        f"{solver}, {oracle}, {rule}": f"{row.converged:.0%} converged; {row.share_of_best:.0%} of the best FID"
        for (_, solver, oracle, rule), row in benchmark.summary(table).iterrows()
    }


if __name__ == "__main__":
    measured = main("convergence", {name: partial(measure, name) for name in DATA_SETS})
    tables = [pd.read_csv(FOLDER / f"{name}.csv") for name in measured]
    benchmark.plot(pd.concat(tables)).savefig(FOLDER / "convergence.png", dpi=110)
