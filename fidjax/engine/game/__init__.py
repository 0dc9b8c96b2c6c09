"""The paper's game (Algorithm 1), one problem at a time: pose it with `problem`, then call `init` and `step`.

`fidjax.engine.solve_games` runs the same steps for a whole batch.
"""

from fidjax.engine.game.batch import GameResult, GameTrace, solve_games
from fidjax.engine.game.posing import GameProblem, problem
from fidjax.engine.game.rounds import GameRound, GameState, Iterate, Pair, init, step
from fidjax.engine.game.settings import PAPER_GAME, GameSettings, GameStatus

__all__ = [
    "PAPER_GAME",
    "GameProblem",
    "GameResult",
    "GameRound",
    "GameSettings",
    "GameState",
    "GameStatus",
    "GameTrace",
    "Iterate",
    "Pair",
    "init",
    "problem",
    "solve_games",
    "step",
]
