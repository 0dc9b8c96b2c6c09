"""A candidate's problem, solved once more with a record of each round."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.importances import ImportanceCheck
from fidjax.engine.game import GameResult, solve_games
from fidjax.engine.oracle import Oracle
from fidjax.errors import InputError
from fidjax.pipeline.run import Run
from fidjax.searches.game import own_oracle
from fidjax.searches.problems import pad


class Game(NamedTuple):
    result: GameResult
    """Of the one problem."""
    oracle: Oracle
    costs: Float[np.ndarray, "cells"]


def game_of(run: Run, check: ImportanceCheck, id: int) -> Game:
    candidate, space, options = run.confirmed.candidates.loc[id], run.tallied.training.space, run.options
    if candidate["size_free"]:
        raise InputError(
            f"Candidate {id} is size-free, and the game needs a band. For followup.convergence, its plot or the menu, "
            "choose a candidate that has one."
        )
    column = check.columns(run.tallied.training).take(run.confirmed.columns[[id]])
    sums, band = column.plain_sums(space.mass), [(candidate["band_low"], candidate["band_high"])]
    costs = -candidate["direction"] * sums[:, 0] / space.mass
    oracle: Oracle
    if options.oracle is None:
        oracle, mass, sums, costs = space.oracle, pad(space.mass), pad(sums), pad(costs)
    else:
        oracle, mass = own_oracle(options.oracle, space, options.seed), space.mass
    games = solve_games(oracle, mass, sums, band, scale=column.scales, settings=options.game, trace=True)
    return Game(jax.tree.map(lambda field: field[0, 0, int(candidate["direction"] > 0)], games), oracle, costs)


def path_of(run: Run, id: int) -> pd.DataFrame:
    if run.lead(id):
        raise InputError(f"Lead {id} comes from a search of rules, which has no path. Choose a candidate.")
    if callable(run.options.method):
        raise InputError("This audit's subgroups come from your own search, whose path it does not know.")
    if not isinstance(check := run.tallied.check, ImportanceCheck):
        steps = jax.tree.map(lambda field: field[id].astype(float), run.searched.traces)
        return pd.DataFrame(steps._asdict()).dropna().rename_axis("step")
    with run.resumed():
        trace = game_of(run, check, id).result.trace
    assert trace
    lower, upper = np.transpose(trace.multipliers)
    path = pd.DataFrame({"gap": trace.gap, "size": trace.size, "fid": trace.fid, "λ_low": lower, "λ_high": upper})
    return path.dropna(subset="gap").rename_axis("round")
