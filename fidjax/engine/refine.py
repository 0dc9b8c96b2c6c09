"""Improve linear thresholds by trial moves: random steps to refine them, and dropped terms to prune them.

A direction is judged at one size, found by bisection: that is many times cheaper than a sort. Sums are
in integers, so the order of addition, and with it the device, cannot change a decision.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from fidjax.engine.arrays import AnyArray
from fidjax.engine.bisection import highest_cut
from fidjax.engine.folds import folded
from fidjax.engine.objective import Amounts, Band, gain
from fidjax.runtime import HIGHEST

BISECTIONS = 12
NONE = -1
_ONE = 2.0**30
_FOLDS = 16
"""The padded cells are a multiple of it."""

ByProblem = Float[Array, "problems"]


class Moves(NamedTuple):
    """All problems share them, so a problem's result does not depend on the rest of its batch."""

    start: Int[AnyArray, "*moves"]
    """Which of the problem's starts to move from; or `NONE`, for its present threshold."""
    step: Float[AnyArray, "*moves columns"]
    stretch: Float[AnyArray, "*moves"]
    """Of the size."""
    drop: Int[AnyArray, "*moves"]
    """Which term becomes 0, counted from the smallest of the first start; or `NONE`."""


class MoveSchedule(NamedTuple):
    moves: Moves
    """With the axes [rounds, moves]."""
    rounds: Int[AnyArray, ""]
    """The rounds that are made. The others are padding, which lets all schedules share one program."""
    tolerance: Float[AnyArray, ""]
    """The share of the objective that may be given up."""


class Thresholds(NamedTuple):
    """Each is the smallest cut along `theta` that reaches its size."""

    theta: Float[AnyArray, "*thresholds columns"]
    size: Float[AnyArray, "*thresholds"]


def _total_above(
    cuts: ByProblem, scores: Float[Array, "problems cells"], amounts: Int[Array, "*problems cells"]
) -> Array:
    terms = folded(lax.add, lambda score, amount: jnp.where(score > cuts[:, None], amount, 0), _FOLDS, scores, amounts)
    return terms.sum(1, dtype=jnp.int32)


def _judge(columns: Amounts, bands: Band, design: Array, share: Array) -> Callable[[Thresholds], ByProblem]:
    """The objective of each problem's threshold."""
    units = jnp.maximum(jnp.abs(columns.totals).sum(1), 1e-300) / _ONE
    totals = jnp.round(columns.totals / units[:, None]).astype(jnp.int32)
    mass, information = jax.tree.map(
        lambda shares: jnp.ceil(shares * _ONE).astype(jnp.int32), (share, columns.information)
    )
    profiles, high = design.T.astype(jnp.float32), bands.high + len(share) / _ONE
    covariance, reach = jnp.matmul(design.T * share, design, precision=HIGHEST), jnp.abs(design).max(0)

    def judge(thresholds: Thresholds) -> ByProblem:
        theta, target = thresholds
        scores = jnp.matmul(theta.astype(jnp.float32), profiles, precision=HIGHEST)
        needed = jnp.floor(target * _ONE).astype(jnp.int32)
        # The scores have the mean 0, so Cantelli's inequality says where the cut lies, without a look at them.
        deviation = 1.01 * jnp.sqrt((jnp.matmul(theta, covariance, precision=HIGHEST) * theta).sum(1))
        odds, furthest = jnp.sqrt(target / (1 - target)), 1.01 * (jnp.abs(theta) * reach).sum(1)
        lowest = -jnp.minimum(deviation * odds, furthest).astype(jnp.float32)
        highest = jnp.minimum(deviation / odds, furthest).astype(jnp.float32)
        cuts = highest_cut(lambda cuts: _total_above(cuts, scores, mass) >= needed, lowest, highest, BISECTIONS)
        size = _total_above(cuts, scores, mass) / _ONE
        weight = size if information is None else _total_above(cuts, scores, information) / _ONE
        fits = (size >= needed / _ONE) & (size <= high) & (weight > 0) & (weight < 1)
        return jnp.where(fits, _total_above(cuts, scores, totals) * units * gain(weight, bands), -jnp.inf)

    return judge


def refine(
    starts: Thresholds,
    least: ByProblem,
    columns: Amounts,
    bands: Band,
    design: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    schedule: MoveSchedule,
) -> Thresholds:
    """Try each move in turn. Keep it if it stays within the tolerance, and does not fall below `least`.

    `starts` has the axes [problems, starts].
    """
    judge, first = _judge(columns, bands, design, share), jax.tree.map(lambda field: field[:, 0], starts)
    weights, places = jnp.abs(first.theta), jnp.arange(design.shape[1])
    is_before = jnp.where(
        places < places[:, None], weights[:, None] <= weights[..., None], weights[:, None] < weights[..., None]
    )
    ranks = is_before.sum(2)

    def attempt(state: tuple[Thresholds, ByProblem], move: Moves) -> tuple[tuple[Thresholds, ByProblem], None]:
        (present, best), is_drop = state, move.drop != NONE
        base = jax.tree.map(lambda now, each: jnp.where(move.start == NONE, now, each[:, move.start]), present, starts)
        theta = jnp.where(ranks == move.drop, 0, base.theta + move.step)
        theta /= jnp.maximum(jnp.linalg.norm(theta, axis=1, keepdims=True), 1e-300)
        # Every drop is held against the size and the objective before the first, so that small losses do not add up.
        size = (jnp.where(is_drop, first.size, base.size) * move.stretch).clip(bands.low, bands.high)
        value, within = judge(Thresholds(theta, size)), best * (1 - jnp.sign(best) * schedule.tolerance)
        is_kept = (value >= jnp.maximum(within, jnp.minimum(least, best))) & (jnp.isfinite(value) | ~is_drop)
        kept = Thresholds(jnp.where(is_kept[:, None], theta, present.theta), jnp.where(is_kept, size, present.size))
        return (kept, jnp.where(is_drop, best, jnp.maximum(best, value))), None

    def one_round(number: Array, state: tuple[Thresholds, ByProblem]) -> tuple[Thresholds, ByProblem]:
        return lax.scan(attempt, state, jax.tree.map(lambda field: field[number], schedule.moves))[0]

    return lax.fori_loop(0, schedule.rounds, one_round, (first, jnp.full_like(least, -jnp.inf)))[0]
