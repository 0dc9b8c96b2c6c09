"""The searches as JAX functions of plain arrays.

`cell_sums` and `cell_grams` sum rows by sensitive profile. `solve_rules`, `solve_thresholds`, `solve_games` and
`solve_linear` then search every feature, size band and sign in one batch. The modules `game` and `linfid` hold the
last two's steps for one problem.

On known arrays, each function works in float64, and raises `fidjax.InputError` for NaN, masked values or negative
weights. It returns NumPy arrays, unless it is given a JAX array. Under `jax.jit`, `jax.vmap` or `jax.grad` it works in
JAX's current precision, and reports such inputs in its result's status.

>>> import numpy as np
>>> profiles, index = np.unique(np.arange(100)[:, None] % 10, axis=0, return_inverse=True)
>>> cells = cell_sums(index, 1.0 * (index[:, None] == 9))
>>> games = solve_games(least_squares(profiles, cells.mass), cells.mass, cells.sums, [(0.05, 0.15)])
>>> games.fid.round(2)
array([[[-0.1,  0.9]]])
"""

import importlib

from fidjax.engine import game, linfid
from fidjax.engine.cells import Cells, cell_sums
from fidjax.engine.estimators import estimator_oracle
from fidjax.engine.game import PAPER_GAME, GameResult, GameSettings, GameStatus, GameTrace, solve_games
from fidjax.engine.linfid import (
    PAPER_LINEAR,
    Grams,
    LinearResult,
    LinearSettings,
    LinearStatus,
    LinearTrace,
    cell_grams,
    solve_linear,
)
from fidjax.engine.objective import PAPER_BANDS
from fidjax.engine.oracle import LeastSquares, Optimum, Oracle, least_squares, unconstrained
from fidjax.engine.sweep import Cut, sweep

__all__ = [
    "PAPER_BANDS",
    "PAPER_GAME",
    "PAPER_LINEAR",
    "Cells",
    "Cut",
    "GameResult",
    "GameSettings",
    "GameStatus",
    "GameTrace",
    "Grams",
    "LeastSquares",
    "LinearResult",
    "LinearSettings",
    "LinearStatus",
    "LinearTrace",
    "Optimum",
    "Oracle",
    "SearchResult",
    "SearchStatus",
    "cell_grams",
    "cell_sums",
    "estimator_oracle",
    "game",
    "least_squares",
    "linfid",
    "solve_games",
    "solve_linear",
    "solve_rules",
    "solve_thresholds",
    "sweep",
    "unconstrained",
    "worst_disparity",
]


def __getattr__(name: str) -> object:
    """The audit's own searches are built on this package, so they are imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'fidjax.engine' has no attribute {name!r}")
    return getattr(importlib.import_module("fidjax.searches.on_arrays"), name)
