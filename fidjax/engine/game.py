"""The paper's game (Algorithm 1), for all features, bands and signs at once.

A subgroup player minimises, and a player of multipliers maximises,

    L(g, λ) = mean(g·C) + λ_L (α_L − |g|) + λ_U (|g| − α_U),    λ ≥ 0, λ_L + λ_U ≤ B.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num

from fidjax.engine.oracle import LeastSquares, Oracle
from fidjax.engine.sweep import PAPER_BANDS, SLACK, TIE
from fidjax.errors import InputError, check_count
from fidjax.runtime import in_float64


class GameStatus(IntEnum):
    CONVERGED = 0
    """The gap closed, and an iterate lies in the band."""
    ROUND_LIMIT = 1
    """An iterate lies in the band, but the gap is open. The sweep gives the best cut regardless."""
    NO_SUBGROUP = 2
    """No iterate lies in the band. Widen it."""


@dataclass(frozen=True)
class GameSettings:
    """The game's constants. With μ the feature's mean |importance|, it stops at a gap of tolerance·μ·α_L."""

    rounds: int = 5000
    bound: float = 1.2
    """B, as a multiple of the largest fitted cost, or of μ if not `fitted_bound`."""
    fitted_bound: bool = True
    rate: float = 20.0
    decay: float = 0.5
    """Round t steps by rate / t^decay."""
    restart: int = 100
    """Begin the running means afresh after this many rounds, each time; 0 for never."""
    tolerance: float = 0.05

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds)
        check_count("restart", self.restart, 0)
        if min(self.bound, self.rate) <= 0 or min(self.decay, self.tolerance) < 0:
            raise InputError("The game's bound and rate must be above 0, and its decay and tolerance 0 or more.")


PAPER_GAME = GameSettings(bound=1e4, fitted_bound=False, rate=1e-5, decay=0.0, restart=0)


class GameTrace(NamedTuple):
    """The running means, round by round. NaN after a game has stopped."""

    gap: Float[ArrayLike, "*batch rounds"]
    size: Float[ArrayLike, "*batch rounds"]
    fid: Float[ArrayLike, "*batch rounds"]
    multipliers: Float[ArrayLike, "*batch rounds 2"]


class GameResult(NamedTuple):
    """`solve_games` gives the batch axes [features, bands, 2]: the lowest mean, then the highest."""

    status: Int[ArrayLike, "*batch"]
    rounds: Int[ArrayLike, "*batch"]
    gap: Float[ArrayLike, "*batch"]
    tolerance: Float[ArrayLike, "*batch"]
    mixture: Float[ArrayLike, "*batch cells"]
    multipliers: Float[ArrayLike, "*batch 2"]
    menu: Float[ArrayLike, "*batch rounds"]
    """λ_U − λ_L by round. Iterate t is `oracle(0, cost + menu[t])`, with the cost negated to maximise."""
    best: Float[ArrayLike, "*batch cells"]
    """The iterate inside the band with the most extreme mean. NaN, like its figures, if there is none."""
    size: Float[ArrayLike, "*batch"]
    fid: Float[ArrayLike, "*batch"]
    trace: GameTrace | None


class _State(NamedTuple):
    """Scalars only: under vmap each becomes one contiguous vector, which XLA's CPU code runs far faster."""

    weights: tuple[Array, Array]
    played: Array
    averaged: Array
    sums: tuple[Array, ...]
    """Of size, total cost, λ_L and λ_U, over the rounds that are averaged."""
    gap: Array
    done: Array
    best: tuple[Array, ...]
    """The best feasible iterate's mean cost, size and shift."""


Response = Callable[[Array], tuple[Array, Array]]
"""A shift of the costs → the size and the total cost of the oracle's subgroup."""


def _round(
    state: _State, rate: Array, respond: Response, band: Array, bound: Array, tolerance: Array, restart: int
) -> tuple[_State, tuple[Array, ...]]:
    low, high = band
    top = jnp.maximum(jnp.maximum(*state.weights), 0)
    odds = [jnp.exp(weight - top) for weight in (*state.weights, 0)]
    multipliers = [bound * odd / sum(odds) for odd in odds[:2]]
    shift = multipliers[1] - multipliers[0]
    size, cost = respond(shift)
    kept = state.averaged != restart
    averaged = kept * state.averaged + 1
    sums = tuple(kept * old + new for old, new in zip(state.sums, (size, cost, *multipliers), strict=True))
    mean_size, mean_cost, lower_price, upper_price = (total / averaged for total in sums)

    def lagrangian(size: Array, cost: Array) -> Array:
        return cost + lower_price * (low - size) + upper_price * (size - high)

    value = lagrangian(mean_size, mean_cost)
    upper = mean_cost + bound * jnp.maximum(jnp.maximum(low - mean_size, mean_size - high), 0)
    lower = lagrangian(*respond(upper_price - lower_price))
    gap = jnp.maximum(jnp.abs(value - lower), jnp.abs(upper - value))

    better = (size >= low - SLACK) & (size <= high + SLACK) & (size > 0) & (cost / size < state.best[0])
    best = jax.tree.map(functools.partial(jnp.where, better), (cost / size, size, shift), state.best)
    weights = state.weights[0] + rate * (low - size), state.weights[1] + rate * (size - high)
    done = (gap <= tolerance) & jnp.isfinite(best[0])
    new = _State(weights, state.played + 1, averaged, sums, gap, done, best)
    record = shift, gap, mean_size, mean_cost / mean_size, lower_price, upper_price
    return (
        jax.tree.map(functools.partial(jnp.where, state.done), state, new),
        tuple(jnp.where(state.done, jnp.nan, figure) for figure in record),
    )


def _by_search(fitted: Array, cost: Array, share: Array) -> tuple[Response, Callable, Callable]:
    """A shift moves only the regression's intercept, so an iterate is a prefix of one sorted order."""
    order = jnp.argsort(fitted)
    ordered = fitted[order]
    # Rounding must not part cells whose fitted costs are equal.
    starts = jnp.diff(ordered, prepend=-jnp.inf) > TIE * (ordered[-1] - ordered[0])
    ordered = lax.cummax(jnp.where(starts, ordered, -jnp.inf))
    rank = jnp.argsort(order)
    sizes, costs = (jnp.cumulative_sum(x[order], include_initial=True) for x in (share, share * cost))

    reach = 1 << len(ordered).bit_length()
    ordered = jnp.pad(ordered, (0, reach - len(ordered)), constant_values=jnp.inf)

    def at(array: Array, index: Array) -> Array:
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def cut(shift: Array) -> Array:
        taken = jnp.zeros(jnp.shape(shift), jnp.int32)
        for bit in reversed(range(reach.bit_length() - 1)):
            taken += (at(ordered, taken + (2**bit - 1)) < -shift) * jnp.int32(2**bit)
        return taken

    def respond(shift: Array) -> tuple[Array, Array]:
        return at(sizes, cut(shift)), at(costs, cut(shift))

    def mixture(shifts: Array, weights: Array) -> Array:
        visits = jnp.zeros(len(sizes)).at[cut(shifts)].add(weights)
        return lax.cumsum(visits, reverse=True)[rank + 1]

    return respond, (lambda shift: rank < cut(shift)), mixture


def _by_calls(oracle: Oracle, cost: Array, share: Array) -> tuple[Response, Callable, Callable]:
    def members(shift: Array) -> Array:
        return jnp.asarray(oracle(jnp.zeros_like(cost), cost + shift), cost.dtype)

    def respond(shift: Array) -> tuple[Array, Array]:
        inside = members(shift) * share
        return inside.sum(), (inside * cost).sum()

    def mixture(shifts: Array, weights: Array) -> Array:
        return lax.scan(lambda g, x: (g + x[1] * members(x[0]), None), jnp.zeros_like(cost), (shifts, weights))[0]

    return respond, members, mixture


def play(
    costs: Float[Array, "directions cells"],
    scales: Float[Array, "directions"],
    oracle: Any,
    share: Float[Array, "cells"],
    bands: Float[Array, "bands 2"],
    *,
    settings: GameSettings,
    trace: bool,
) -> GameResult:
    """Minimise each row of mean costs in each band. The batch axes are [directions, bands]."""

    def direction(cost: Array, scale: Array) -> GameResult:
        exact = isinstance(oracle, LeastSquares)
        fitted = jnp.asarray(oracle.fitted(cost)) if exact else cost
        respond, members, mixture = _by_search(fitted, cost, share) if exact else _by_calls(oracle, cost, share)
        largest = jnp.where(share > 0, jnp.abs(fitted), 0).max()
        bound = settings.bound * (largest if settings.fitted_bound else scale)
        everyone = (share * cost).sum()

        def game(band: Array) -> GameResult:
            tolerance = settings.tolerance * scale * band[0]
            count, zero = jnp.zeros((), int), jnp.zeros((), cost.dtype)
            none = zero + jnp.inf, zero + jnp.nan, zero + jnp.nan
            start = _State((zero, zero), count, count, (zero,) * 4, zero + jnp.inf, jnp.array(False), none)
            rounds = jnp.arange(settings.rounds)

            def one(state: _State, rate: Array) -> tuple[_State, tuple[Array, ...]]:
                return _round(state, rate, respond, band, bound, tolerance, settings.restart)

            rates = settings.rate / (rounds + 1.0) ** settings.decay
            end, records = lax.scan(one, start, rates)
            menu, gaps, sizes, means, *prices = records
            counted = (rounds < end.played) & (rounds >= end.played - end.averaged)
            found: Bool[Array, ""] = jnp.isfinite(end.best[0])
            played = jnp.where(end.done, GameStatus.CONVERGED, GameStatus.ROUND_LIMIT)
            return GameResult(
                status=jnp.where(found, played, GameStatus.NO_SUBGROUP),
                rounds=end.played,
                gap=end.gap,
                tolerance=tolerance,
                mixture=mixture(jnp.nan_to_num(menu), counted / end.averaged),
                multipliers=jnp.stack(end.sums[2:]) / end.averaged,
                menu=menu,
                best=jnp.where(found, members(jnp.nan_to_num(end.best[2])), jnp.nan),
                size=end.best[1],
                fid=jnp.where(found, end.best[0] - everyone, jnp.nan),
                trace=GameTrace(gaps, sizes, means - everyone, jnp.stack(prices, 1)) if trace else None,
            )

        return jax.vmap(game)(bands)

    return jax.vmap(direction)(costs, scales)


@functools.partial(jax.jit, static_argnames=("settings", "trace"))
def _solve(
    oracle: Any, mass: Array, sums: Array, bands: Array, scale: Array | None, settings: GameSettings, trace: bool
) -> GameResult:
    share = mass / mass.sum()
    costs = sums.T / jnp.where(mass > 0, mass, 1)
    scale = (jnp.abs(costs) * share).sum(1) if scale is None else scale
    both = play(
        jnp.concatenate([costs, -costs]), jnp.tile(scale, 2), oracle, share, bands, settings=settings, trace=trace
    )
    result = jax.tree.map(lambda x: jnp.stack(jnp.split(x, 2), 2), both)
    sign = jnp.array([1, -1])
    traces = result.trace._replace(fid=result.trace.fid * sign[:, None]) if trace else None
    return result._replace(fid=result.fid * sign, trace=traces)


@in_float64
def solve_games(
    oracle: Oracle,
    mass: Num[ArrayLike, "cells"],
    sums: Num[ArrayLike, "cells features"],
    bands: ArrayLike | list | tuple = PAPER_BANDS,
    *,
    scale: Num[ArrayLike, "features"] | None = None,
    settings: GameSettings = GameSettings(),
    trace: bool = False,
) -> GameResult:
    """Play every feature × band × sign. `scale` is μ; without it, the mean magnitude of the cells' means.

    With `least_squares` a round is a binary search. Any other oracle is called twice a round.
    """
    tree = oracle if isinstance(oracle, LeastSquares) else jax.tree_util.Partial(oracle)
    arrays = (jnp.asarray(array, float) for array in (mass, sums, bands))
    return _solve(tree, *arrays, None if scale is None else jnp.asarray(scale, float), settings, trace)
