"""All games at once: every feature, band and sign."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Num

from fidjax.engine.arrays import AnyArray, is_traced, like_its_inputs, require, run
from fidjax.engine.display import as_table
from fidjax.engine.game.posing import Feature, GameProblem, GameRules, Player, pose, set_up
from fidjax.engine.game.rounds import GameRound, GameState, first_state, next_state
from fidjax.engine.game.settings import GameSettings, GameStatus
from fidjax.engine.loop import GRID, first_that_holds, iterate, over_grid
from fidjax.engine.objective import PAPER_BANDS, Band, as_bands
from fidjax.engine.oracle import NO_MEMBERSHIPS, Oracle

_CHECK_EVERY = 50


class GameTrace(NamedTuple):
    """The running means, round by round. They are NaN after a game has stopped.

    Attributes
    ----------
    gap : array of shape (features, bands, 2, rounds)
        The duality gap.
    size : array of shape (features, bands, 2, rounds)
        The size of the mixture of subgroups.
    fid : array of shape (features, bands, 2, rounds)
        Its FID.
    multipliers : array of shape (features, bands, 2, rounds, 2)
        λ_L and λ_U.
    """

    gap: Float[AnyArray, "*batch rounds"]
    size: Float[AnyArray, "*batch rounds"]
    fid: Float[AnyArray, "*batch rounds"]
    multipliers: Float[AnyArray, "*batch rounds 2"]


class GameResult(NamedTuple):
    """The games' results. Each field begins with the axes (features, bands, 2): the lowest mean, then the highest.

    Attributes
    ----------
    status : int array
        A `GameStatus`.
    rounds : int array
        The rounds played.
    gap : float array
        The last duality gap.
    tolerance : float array
        The gap at which the game would stop.
    mixture : array of shape (..., cells)
        The running mean of the iterates' memberships.
    multipliers : array of shape (..., 2)
        The running means of λ_L and λ_U.
    menu : array of shape (..., rounds)
        What each round added to the cost. Iterate t is ``oracle(0, cost + menu[t])``, where the cost is the
        cells' mean importance, negated for the highest mean. NaN after the last round.
    best : array of shape (..., cells)
        The memberships of the iterate inside the band with the most extreme mean. NaN if there is none.
    size : float array
        The size of `best`, or NaN.
    fid : float array
        The FID of `best`, or NaN.
    trace : GameTrace or None
        The running means in each round, if they were asked for.
    """

    status: Int[AnyArray, "*batch"]
    rounds: Int[AnyArray, "*batch"]
    gap: Float[AnyArray, "*batch"]
    tolerance: Float[AnyArray, "*batch"]
    mixture: Float[AnyArray, "*batch cells"]
    multipliers: Float[AnyArray, "*batch 2"]
    menu: Float[AnyArray, "*batch rounds"]
    best: Float[AnyArray, "*batch cells"]
    size: Float[AnyArray, "*batch"]
    fid: Float[AnyArray, "*batch"]
    trace: GameTrace | None

    def __repr__(self) -> str:
        figures = {"rounds": self.rounds, "gap": self.gap, "size": self.size, "fid": self.fid}
        return as_table("GameResult", GameStatus, self.status, figures)


def play(game: GameProblem) -> tuple[GameState, GameRound]:
    """One game of `over_grid`, to its end."""
    return iterate(
        functools.partial(next_state, game),
        first_state(game),
        lambda state: jnp.asarray(state.done),
        length=game.settings.rounds,
        check_every=_CHECK_EVERY,
        batch=GRID,
    )


def status_of(game: GameProblem, end: GameState) -> Int[Array, ""]:
    cases = {
        GameStatus.INVALID_INPUT: jnp.logical_not(game.valid),
        GameStatus.INVALID_ORACLE: jnp.isnan(end.gap),
        GameStatus.NO_SUBGROUP: jnp.isnan(end.best.fid),
        GameStatus.CONVERGED: end.done,
    }
    return first_that_holds(cases, GameStatus.ROUND_LIMIT)


@functools.partial(jax.jit, static_argnames="trace")
def _solve(rules: GameRules, features: Feature, bands: Band, trace: bool) -> GameResult:
    def solve_one(feature: Feature, sign: Array, band: Band) -> GameResult:
        game = pose(*lax.stop_gradient((rules, feature, sign, band)))
        end, rounds = play(game)
        status, totals = status_of(game, end), end.totals
        sound, found = status <= GameStatus.NO_SUBGROUP, status <= GameStatus.ROUND_LIMIT
        mixture = game.response.mixture(jnp.nan_to_num(rounds.price), end.played - totals.rounds, end.played)
        best = jnp.where(found, game.response.members(jnp.nan_to_num(end.best.price)), 1)
        # Measured again outside the loop, so that derivatives reach the mass and the sums.
        size = (best * rules.share).sum()
        fid = (best * rules.share * feature.deviations).sum() / size
        mean_cost = -sign * lax.stop_gradient(feature.everyone)
        return GameResult(
            status=status,
            rounds=end.played,
            gap=end.gap,
            tolerance=game.tolerance,
            mixture=jnp.where(sound, mixture, jnp.nan),
            multipliers=jnp.stack([totals.lower_multiplier, totals.upper_multiplier]) / totals.rounds,
            menu=rounds.price + (game.everyone - mean_cost),
            best=jnp.where(found, best, jnp.nan),
            size=jnp.where(found, size, jnp.nan),
            fid=jnp.where(found, fid, jnp.nan),
            trace=GameTrace(rounds.gap, rounds.size, rounds.fid, jnp.stack(rounds.multipliers, 1)) if trace else None,
        )

    return over_grid(solve_one, features, bands)


@like_its_inputs
def solve_games(
    oracle: Oracle,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells features"] | Sequence,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    *,
    scale: Num[ArrayLike, "features"] | Sequence | None = None,
    settings: GameSettings = GameSettings(),
    player: Player | None = None,
    trace: bool = False,
) -> GameResult:
    """Play the paper's game (Algorithm 1) for every feature, band and sign at once.

    It runs `game.init` and `game.step` under `jax.vmap`, until the last game has converged. Under `jax.grad`,
    `fid` and `size` are differentiated in the mass and the sums, with the subgroup held fixed.

    Parameters
    ----------
    oracle : Oracle
        A JAX function from each cell's costs outside and inside to its membership, from 0 to 1. With
        `least_squares` or a regressor's `estimator_oracle`, a round is a binary search. Any other is called twice
        a round. The results are the same either way.
    mass : array of shape (cells,)
        Each cell's total weight. Empty cells are ignored.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    scale : array of shape (features,), optional
        μ, the mean absolute importance, which sets the tolerance. By default, the mean magnitude of the cells' costs.
    settings : GameSettings, optional
        The game's constants, such as `PAPER_GAME`.
    player : schedule or optax transformation, optional
        How the multipliers' log-weights move. A schedule is a JAX function from the round's number, counted
        from 0, to the step size. A transformation, such as ``optax.adam(0.5)``, gets minus the band's violations
        as its gradient. By default, the `rate` and `decay` of `settings`.
    trace : bool, default False
        Keep the running means of every round.

    Returns
    -------
    GameResult

    Examples
    --------
    >>> from fidjax.engine import least_squares
    >>> age, mass, sums = [[20], [30], [40], [50]], [10, 40, 40, 10], [[0], [0], [0], [10]]
    >>> games = solve_games(least_squares(age, mass), mass, sums, [(0.05, 0.15)])
    >>> games.fid.round(2), games.best[0, 0, 1]
    (array([[[-0.1,  0.9]]]), array([0., 0., 0., 1.]))
    """
    rules, features = set_up(oracle, mass, sums, scale, settings, player)
    limits, sound_bands = as_bands(bands)
    result = run(_solve, rules, features._replace(valid=features.valid & sound_bands.all()), limits, trace=trace)
    if not is_traced(result):
        require(result.status != GameStatus.INVALID_ORACLE, NO_MEMBERSHIPS)
    return result
