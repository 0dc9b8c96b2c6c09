"""The game within a search: its record of convergence, and the subgroups of a user's own oracle."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from sklearn.base import BaseEstimator

from fidjax import runtime
from fidjax.engine.arrays import AnyArray, require, run
from fidjax.engine.estimators import estimator_oracle
from fidjax.engine.game import GameSettings, GameStatus
from fidjax.engine.game.batch import play, status_of
from fidjax.engine.game.posing import Feature, GameRules, pose
from fidjax.engine.game.prices import best_answers
from fidjax.engine.game.responses import response_of
from fidjax.engine.loop import over_grid
from fidjax.engine.objective import Band
from fidjax.engine.oracle import NO_MEMBERSHIPS, Oracle, as_argument
from fidjax.errors import InputError, blaming
from fidjax.notices import step
from fidjax.searches.options import OracleMaker
from fidjax.searches.problems import Problems, Space, pad

_WORDS = {
    GameStatus.CONVERGED: "converged",
    GameStatus.ROUND_LIMIT: "round limit",
    GameStatus.NO_SUBGROUP: "no iterate in the band",
}


def own_oracle(maker: OracleMaker, space: Space, seed: int) -> Oracle:
    """Over the cells as they are, without padding."""
    profiles, mass = space.design.matrix.copy(), space.mass.copy()
    if isinstance(maker, BaseEstimator):
        return estimator_oracle(maker, profiles, mass, seed=seed)
    remedy = (
        "oracle must be a scikit-learn estimator, or a function that makes an oracle from (profiles, mass), "
        "as fidjax.engine.least_squares does."
    )
    with blaming("The oracle could not be made", remedy):
        oracle = maker(profiles, mass) if callable(maker) and not isinstance(maker, type | tuple) else None
    if not callable(oracle):
        raise InputError(remedy)
    return oracle


class Endings(NamedTuple):
    status: Int[AnyArray, "columns bands 2"]
    rounds: Int[AnyArray, "columns bands 2"]
    gap: Float[AnyArray, "columns bands 2"]


def endings(features: Feature, rules: GameRules, bands: Band) -> Endings:
    """Only what is reported leaves the kernel, so that XLA keeps no menu and no mixture."""

    def one(feature: Feature, sign: Array, band: Band) -> Endings:
        game = pose(rules, feature, sign, band)
        end, _ = play(game)
        return Endings(status_of(game, end), end.played, end.gap)

    return over_grid(one, features, bands)


def play_games(
    problems: Problems,
    means: Float[np.ndarray, "columns"],
    scales: Float[np.ndarray, "columns"],
    settings: GameSettings,
    oracle: Oracle | None,
) -> dict[str, np.ndarray]:
    """The columns `solver`, `rounds` and `gap` for a grid of problems. Size-free bands have no game."""
    space, played = problems.space, ~problems.limits.size_free
    solver, rounds, gap = np.full(len(problems), None), *np.full((2, len(problems)), np.nan)
    if played.any():
        bands = problems.bands.take(~problems.bands.size_free)
        features = Feature(problems.totals / space.share, means, scales, np.ones(len(means), bool))
        if oracle is None:

            def take(ids: np.ndarray) -> tuple[Feature]:
                taken = jax.tree.map(lambda field: field[ids], features)
                return (taken._replace(deviations=pad(taken.deviations, 1)),)

            shared = GameRules(space.oracle, space.oracle.share, settings, None), bands
            block = runtime.block_size(200 * len(space.share), len(means), 16)
            ended = runtime.map_blocks(endings, len(means), take, shared, block=block, label="Playing games")
        else:
            with step("Playing games"):
                ended = run(
                    jax.jit(endings), features, GameRules(as_argument(oracle), space.share, settings, None), bands
                )
        require(ended.status <= GameStatus.NO_SUBGROUP, NO_MEMBERSHIPS)
        solver[played] = [_WORDS[code] for code in ended.status.ravel()]
        rounds[played], gap[played] = ended.rounds.ravel(), ended.gap.ravel()
    return {"solver": solver, "rounds": rounds, "gap": gap}


@jax.jit
def _answers(oracle: Oracle, deviations: Array, share: Array, bands: Band) -> Float[Array, "bands 2 cells"]:
    return jnp.stack([best_answers(response_of(oracle, -sign * deviations, share), bands) for sign in (-1, 1)], 1)


def oracle_members(problems: Problems, oracle: Oracle) -> Float[np.ndarray, "problems cells"]:
    """For a grid of problems, the best of the oracle's answers to any price."""
    share, argument, members = problems.space.share, as_argument(oracle), []
    with step("Asking the oracle", len(problems.totals)) as advance:
        for totals in problems.totals:
            members.append(run(_answers, argument, totals / np.where(share > 0, share, 1), share, problems.bands))
            require(np.isfinite(members[-1]), NO_MEMBERSHIPS)
            advance(1)
    return np.reshape(members, (len(problems), -1))
