"""One game, round by round.

A subgroup player minimises, and a player of multipliers maximises,

    L(g, λ) = mean(g·C) + λ_L (α_L − |g|) + λ_U (|g| − α_U),    λ ≥ 0, λ_L + λ_U ≤ B.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from fidjax.engine.arrays import (
    AnyArray,
    Floats,
    is_traced,
    require,
    run,
)
from fidjax.engine.game.posing import GameProblem
from fidjax.engine.loop import choose
from fidjax.engine.objective import Band, in_band
from fidjax.engine.oracle import NO_MEMBERSHIPS


class Pair(NamedTuple):
    """A figure for each of the band's two constraints.

    Attributes
    ----------
    lower : float
        For the least size.
    upper : float
        For the largest size.
    """

    lower: Float[AnyArray, ""]
    upper: Float[AnyArray, ""]


class RunningSums(NamedTuple):
    """Sums over the rounds since the running means began."""

    rounds: Int[AnyArray, ""]
    size: Float[AnyArray, ""]
    cost: Float[AnyArray, ""]
    lower_multiplier: Float[AnyArray, ""]
    upper_multiplier: Float[AnyArray, ""]


class Iterate(NamedTuple):
    """One of the oracle's subgroups.

    Attributes
    ----------
    fid : float
        Its mean importance less everyone's.
    size : float
        Its share of all mass.
    price : float
        λ_U − λ_L when it was chosen.
    """

    fid: Float[AnyArray, ""]
    size: Float[AnyArray, ""]
    price: Float[AnyArray, ""]


class GameState(NamedTuple):
    """A game between two rounds.

    Attributes
    ----------
    round : int
        The calls of `step` so far.
    played : int
        The rounds before the game stopped.
    weights : Pair
        The multipliers' log-weights: λ_k = B·exp(w_k) / (1 + exp(w_lower) + exp(w_upper)).
    player_state : pytree
        The optax state of the multipliers' player.
    totals : pytree
        The sums behind the running means.
    gap : float
        The running means' duality gap. NaN if an input or the oracle's answer was invalid.
    best : Iterate
        The iterate inside the band with the most extreme mean. NaN until there is one.
    done : bool
        Whether the game has stopped. Further steps then change nothing but `round`.
    """

    # Scalars only: under vmap each becomes one contiguous vector, which XLA's CPU code runs far faster.
    round: Int[AnyArray, ""]
    played: Int[AnyArray, ""]
    weights: Pair
    player_state: optax.OptState
    totals: RunningSums
    gap: Float[AnyArray, ""]
    best: Iterate
    done: Bool[AnyArray, ""]


class GameRound(NamedTuple):
    """What one round shows. All is NaN once the game has stopped.

    Attributes
    ----------
    price : float
        λ_U − λ_L in this round.
    gap : float
        The duality gap of the running means.
    size : float
        The size of the running mixture of subgroups.
    fid : float
        Its FID.
    multipliers : Pair
        The running means of λ_L and λ_U.
    """

    price: Float[AnyArray, "*rounds"]
    gap: Float[AnyArray, "*rounds"]
    size: Float[AnyArray, "*rounds"]
    fid: Float[AnyArray, "*rounds"]
    multipliers: Pair


def _transformation(game: GameProblem, round: Int[AnyArray, ""]) -> optax.GradientTransformation:
    player = None if game.player is None else game.player.value
    if isinstance(player, optax.GradientTransformation):
        return player
    settings = game.settings
    rate = settings.rate / (round + 1.0) ** settings.decay if player is None else player(jnp.asarray(round))
    return optax.scale(jnp.negative(rate))


@jax.jit
def first_state(game: GameProblem) -> GameState:
    zero, count = jnp.zeros((), jnp.result_type(game.bound)), jnp.zeros((), int)
    weights, unknown = Pair(zero, zero), zero + jnp.nan
    return GameState(
        round=count,
        played=count,
        weights=weights,
        player_state=_transformation(game, count).init(weights),
        totals=RunningSums(count, zero, zero, zero, zero),
        gap=jnp.where(game.valid, zero + jnp.inf, unknown),
        best=Iterate(unknown, unknown, unknown),
        done=jnp.logical_not(game.valid),
    )


def _multipliers(weights: Pair, bound: ArrayLike) -> Pair:
    top = jnp.maximum(jnp.maximum(*weights), 0)
    lower, upper, unspent = (jnp.exp(weight - top) for weight in (*weights, 0))
    total = lower + upper + unspent
    return Pair(bound * lower / total, bound * upper / total)


def _violations(size: ArrayLike, band: Band) -> Pair:
    return Pair(band.low - size, size - band.high)


def _gap(game: GameProblem, size: Array, cost: Array, multipliers: Pair) -> Array:
    """How much either player could gain by leaving the running means."""

    def lagrangian(own_size: Array, own_cost: Array) -> Array:
        violations = _violations(own_size, game.band)
        return own_cost + multipliers.lower * violations.lower + multipliers.upper * violations.upper

    value = lagrangian(size, cost)
    highest = cost + game.bound * jnp.maximum(jnp.maximum(*_violations(size, game.band)), 0)
    lowest = lagrangian(*game.response.answer(multipliers.upper - multipliers.lower))
    return jnp.maximum(jnp.abs(value - lowest), jnp.abs(highest - value))


@jax.jit
def next_state(game: GameProblem, state: GameState) -> tuple[GameState, GameRound]:
    def fid_of(size: Floats, cost: Floats) -> Floats:
        return game.sign * (game.everyone - cost / size)

    multipliers = _multipliers(state.weights, game.bound)
    price = multipliers.upper - multipliers.lower
    size, cost = game.response.answer(price)

    continues = state.totals.rounds != game.settings.restart
    totals = jax.tree.map(
        lambda old, new: continues * old + new,
        state.totals,
        RunningSums(jnp.ones_like(state.played), size, cost, *multipliers),
    )
    mean_size, mean_cost = totals.size / totals.rounds, totals.cost / totals.rounds
    mean_multipliers = Pair(totals.lower_multiplier / totals.rounds, totals.upper_multiplier / totals.rounds)
    gap = _gap(game, mean_size, mean_cost, mean_multipliers)

    latest = Iterate(fid_of(size, cost), size, price)
    is_better = in_band(size, game.band) & ~(game.sign * latest.fid <= game.sign * state.best.fid)
    best = choose(is_better, latest, state.best)
    done = ((gap <= game.tolerance) & ~jnp.isnan(best.fid)) | jnp.isnan(gap)

    # optax descends, and this player climbs.
    slopes = jax.tree.map(jnp.negative, _violations(size, game.band))
    updates, player_state = _transformation(game, state.round).update(slopes, state.player_state, state.weights)
    weights = optax.apply_updates(state.weights, updates)

    played = GameState(state.round, state.played + 1, weights, player_state, totals, gap, best, done)
    shown = GameRound(price, gap, mean_size, fid_of(mean_size, mean_cost), mean_multipliers)
    return (
        choose(state.done, state, played)._replace(round=state.round + 1),
        jax.tree.map(lambda figure: jnp.where(state.done, jnp.nan, figure), shown),
    )


def init(problem: GameProblem) -> GameState:
    """Give a game's state before its first round.

    Parameters
    ----------
    problem : GameProblem
        From `problem`.

    Returns
    -------
    GameState

    Examples
    --------
    >>> from fidjax.engine.game import problem
    >>> state = init(problem(jnp.greater, mass=[1, 1, 8], sums=[5, 1, 0], band=(0.05, 0.15)))
    >>> int(state.played), bool(state.done)
    (0, False)
    """
    return run(first_state, problem)


def step(problem: GameProblem, state: GameState) -> tuple[GameState, GameRound]:
    """Play one round. It is a pure function, for a Python loop, `jax.lax.scan` or `jax.vmap`.

    Parameters
    ----------
    problem : GameProblem
        From `problem`.
    state : GameState
        From `init`, or from the last step.

    Returns
    -------
    state : GameState
        After the round.
    shown : GameRound
        The round's price, and the running means.

    Examples
    --------
    >>> from fidjax.engine.game import problem
    >>> game = problem(jnp.greater, mass=[1, 1, 8], sums=[5, 1, 0], band=(0.05, 0.15))
    >>> state = init(game)
    >>> while not state.done:
    ...     state, shown = step(game, state)
    >>> float(state.best.fid.round(2))
    4.4
    """
    state, shown = run(next_state, problem, state)
    if not is_traced(state):
        require(state.gap == state.gap, NO_MEMBERSHIPS)
    return state, shown
