"""Play the game on a search's problems, for its record of convergence."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from fidjax import runtime
from fidjax.engine.game import GameSettings, GameStatus, play
from fidjax.engine.oracle import LeastSquares
from fidjax.searches.problems import Problems, pad

_WORDS = {
    GameStatus.CONVERGED: "converged",
    GameStatus.ROUND_LIMIT: "round limit",
    GameStatus.NO_SUBGROUP: "no iterate in the band",
}


def outcomes(
    costs: Array, scales: Array, oracle: LeastSquares, bands: Array, *, settings: GameSettings
) -> tuple[Any, ...]:
    """Only what is reported leaves the kernel, so that XLA keeps no menu and no mixture."""
    result = play(costs, scales, oracle, jnp.asarray(oracle.share), bands, settings=settings, trace=False)
    return result.status, result.rounds, result.gap


def play_games(
    problems: Problems,
    means: Float[np.ndarray, "columns"],
    scales: Float[np.ndarray, "columns"],
    settings: GameSettings,
) -> pd.DataFrame:
    """The solver's status, its rounds and its gap for each problem of a grid. Size-free bands have no game."""
    space, banded = problems.space, np.flatnonzero(problems.bands[:, 2] == 0)
    table = pd.DataFrame({"solver": None, "rounds": np.nan, "gap": np.nan}, pd.RangeIndex(len(problems)))
    if not len(banded):
        return table

    def take(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        column = ids // 2
        costs = problems.totals[column] / space.share + means[column, None]
        return pad((1 - 2 * (ids % 2))[:, None] * costs, 1), scales[column]

    count, shared = 2 * len(means), (space.oracle, problems.bands[banded, :2])
    block = runtime.block_size(100 * len(space.share), count, 32)
    results = runtime.map_blocks(outcomes, count, take, shared, block=block, label="Playing games", settings=settings)
    status, rounds, gap = (x.reshape(len(means), 2, -1).swapaxes(1, 2).ravel() for x in results)
    played = np.isin(problems.band, banded)
    table.loc[played, "solver"] = [_WORDS[code] for code in status]
    table.loc[played, "rounds"], table.loc[played, "gap"] = rounds, gap
    return table
