"""LIN-FID, one problem at a time: pose it with `problem`, then call `init` and `step`.

`fidjax.engine.solve_linear` runs the same steps for a whole batch.
"""

from fidjax.engine.linfid.batch import LinearResult, solve_linear
from fidjax.engine.linfid.grams import Grams, cell_grams
from fidjax.engine.linfid.posing import init, problem, step
from fidjax.engine.linfid.regression import Scales
from fidjax.engine.linfid.settings import PAPER_LINEAR, LinearSettings, LinearStatus
from fidjax.engine.linfid.steps import LinearProblem, LinearState, LinearTrace, Position
from fidjax.engine.linfid.subgroups import sigmoid

__all__ = [
    "PAPER_LINEAR",
    "Grams",
    "LinearProblem",
    "LinearResult",
    "LinearSettings",
    "LinearState",
    "LinearStatus",
    "LinearTrace",
    "Position",
    "Scales",
    "cell_grams",
    "init",
    "problem",
    "sigmoid",
    "solve_linear",
    "step",
]
