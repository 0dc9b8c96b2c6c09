"""One game, round by round.

A subgroup player minimises, and a player of multipliers maximises,

    L(g, λ) = mean(g·C) + λ_L (α_L − |g|) + λ_U (|g| − α_U),    λ ≥ 0, λ_L + λ_U ≤ B.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num

from fidjax.engine.arrays import (
    AnyArray,
    CellMeans,
    Fixed,
    Flags,
    Floats,
    as_floats,
    cell_means,
    is_traced,
    namespace,
    require,
    run,
)
from fidjax.engine.game.responses import Response, response_of
from fidjax.engine.game.settings import GameSettings, in_range
from fidjax.engine.loop import choose
from fidjax.engine.objective import Band, as_bands, as_sign, in_band
from fidjax.engine.oracle import NO_MEMBERSHIPS, Oracle, as_argument
from fidjax.errors import InputError

Player: TypeAlias = Callable[[Int[Array, ""]], ArrayLike] | optax.GradientTransformation
"""A schedule from the round's number, counted from 0, to its step size; or an optax transformation."""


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


class GameProblem(NamedTuple):
    """One game: a feature, a band and a sign. `problem` makes one. It is a pytree.

    Attributes
    ----------
    response : pytree
        The oracle, bound to this game's costs.
    band : pytree
        The size's limits, `low` and `high`.
    sign : float
        +1 seeks a high mean, and -1 a low one. The cost is the importance times minus this.
    everyone : float
        Everyone's mean cost, which is 0 if the game is centred.
    bound : float
        B.
    tolerance : float
        The gap at which the game stops.
    valid : bool
        False if a traced input was invalid.
    settings : GameSettings
        The constants.
    player : pytree or None
        The rule that moves the multipliers, if it is not that of `settings`.
    """

    response: Response
    band: Band
    sign: Float[AnyArray, ""]
    everyone: Float[AnyArray, ""]
    bound: Float[AnyArray, ""]
    tolerance: Float[AnyArray, ""]
    valid: Bool[AnyArray, ""]
    settings: GameSettings
    player: Fixed[Player] | None


class Totals(NamedTuple):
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
    totals: Totals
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


class Rules(NamedTuple):
    """What all games of a batch share."""

    oracle: Oracle | Fixed[Oracle]
    share: Float[AnyArray, "cells"]
    settings: GameSettings
    player: Fixed[Player] | None


class Feature(NamedTuple):
    """What all games of one feature share. In a batch, each field has a first axis of features."""

    deviations: Float[AnyArray, "*features cells"]
    everyone: Float[AnyArray, "*features"]
    scale: Float[AnyArray, "*features"]
    """μ."""
    valid: Bool[AnyArray, "*features"]


def set_up(
    oracle: Oracle, mass: object, sums: object, scale: object, settings: GameSettings, player: Player | None
) -> tuple[Rules, Feature]:
    """Check a user's arguments."""
    if not isinstance(settings, GameSettings):
        raise InputError(f"settings must be a GameSettings, not a {type(settings).__name__}.")
    if not (player is None or callable(player) or isinstance(player, optax.GradientTransformation)):
        raise InputError("player must be a schedule, such as lambda t: 2.0, or an optax transformation.")
    means = cell_means(mass, sums)
    scales, sound_scales = _scales(means, scale, settings)
    rules = Rules(as_argument(oracle), means.share, settings, None if player is None else Fixed(player))
    return rules, Feature(means.deviations, means.everyone, scales, means.valid & sound_scales)


def _scales(means: CellMeans, given: object, settings: GameSettings) -> tuple[Floats, Flags]:
    if given is None:
        costs = means.deviations if settings.centred else means.deviations + means.everyone[:, None]
        return (namespace(costs).abs(costs) * means.share).sum(1), means.valid
    scales = as_floats("scale", given, "features")
    if scales.shape != jnp.shape(means.everyone):
        raise InputError(f"scale must have one number for each feature, but its shape is {scales.shape}.")
    return scales, require((scales >= 0) & (scales < float("inf")), "scale must be finite, and 0 or more.")


def pose(rules: Rules, feature: Feature, sign: Float[AnyArray, ""], band: Band) -> GameProblem:
    """Under a vmap over bands alone, they share one fit and one sort."""
    settings, share = rules.settings, jnp.asarray(rules.share)
    everyone = jnp.zeros_like(feature.everyone) if settings.centred else -sign * feature.everyone
    response = response_of(rules.oracle, jnp.asarray(everyone - sign * feature.deviations), share)
    bound = settings.bound * (response.reach if settings.fitted_bound else feature.scale)
    tolerance = settings.tolerance * feature.scale * band.low
    valid = feature.valid & in_range(settings) & jnp.isfinite(bound)
    return GameProblem(response, band, sign, everyone, bound, tolerance, valid, settings, rules.player)


@jax.jit
def _problem(rules: Rules, features: Feature, sign: Array, bands: Band) -> GameProblem:
    return pose(rules, jax.tree.map(lambda field: field[0], features), sign, bands.take(0))


def problem(
    oracle: Oracle,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells"] | Sequence,
    band: Num[ArrayLike, "2"] | Sequence,
    sign: Num[ArrayLike, ""] = 1,
    *,
    scale: Num[ArrayLike, ""] | None = None,
    settings: GameSettings = GameSettings(),
    player: Player | None = None,
) -> GameProblem:
    """Pose one game, for `init` and `step`.

    Parameters
    ----------
    oracle : Oracle
        A JAX function from each cell's costs outside and inside to its membership, from 0 to 1.
    mass : array of shape (cells,)
        Each cell's total weight.
    sums : array of shape (cells,)
        Each cell's weighted sum of one feature's importances.
    band : pair of floats
        The least and the largest share of the mass that the subgroup may have.
    sign : {1, -1}, default 1
        Seek the highest mean, or the lowest.
    scale : float, optional
        μ, as in `solve_games`.
    settings : GameSettings, optional
        The game's constants. The caller of `step` chooses the number of rounds.
    player : schedule or optax transformation, optional
        The multipliers' player, as in `solve_games`.

    Returns
    -------
    GameProblem

    Examples
    --------
    >>> game = problem(jnp.greater, mass=[1, 1, 8], sums=[5, 1, 0], band=(0.05, 0.15))
    >>> float(game.bound.round(2))
    5.28
    """
    scales = None if scale is None else as_floats("scale", scale)[None]
    rules, features = set_up(oracle, mass, as_floats("sums", sums, "cells")[:, None], scales, settings, player)
    bands, sound_band = as_bands(as_floats("band", band, "2")[None])
    direction, sound_sign = as_sign(sign)
    return run(_problem, rules, features._replace(valid=features.valid & sound_band & sound_sign), direction, bands)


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
        totals=Totals(count, zero, zero, zero, zero),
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
        Totals(jnp.ones_like(state.played), size, cost, *multipliers),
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
