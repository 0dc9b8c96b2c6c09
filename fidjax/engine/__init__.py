"""The kernels, as JAX functions of plain arrays.

>>> import numpy as np
>>> profiles, index = np.unique(np.arange(100)[:, None] % 10, axis=0, return_inverse=True)
>>> cells = cell_sums(index, 1.0 * (index[:, None] == 9))
>>> games = solve_games(least_squares(profiles, cells.mass), cells.mass, cells.sums, [(0.05, 0.15)])
>>> games.fid.round(2)
array([[[-0.1,  0.9]]])
"""

from fidjax.engine.cells import Cells, cell_sums
from fidjax.engine.game import PAPER_GAME, GameResult, GameSettings, GameStatus, GameTrace, solve_games
from fidjax.engine.linfid import PAPER_LINEAR, LinearSettings
from fidjax.engine.oracle import LeastSquares, Oracle, least_squares, unconstrained
from fidjax.engine.sweep import PAPER_BANDS, Cut, sweep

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
    "LeastSquares",
    "LinearSettings",
    "Oracle",
    "cell_sums",
    "least_squares",
    "solve_games",
    "sweep",
    "unconstrained",
]
