"""Refine linear thresholds by perturbation, and prune their terms.

A direction is judged at one size, found by bisection: that is many times cheaper than a sort. Sums are
in integers, so the order of addition, and with it the device, cannot change a decision.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from fidjax.engine.bisection import highest_cut
from fidjax.engine.objective import Amounts, Band, gain
from fidjax.runtime import HIGHEST

BISECTIONS = 12
_ONE = 2.0**30
_FOLDS = 32
"""The padded cells are a multiple of it."""

Judge = Callable[[Float[Array, "columns"], Float[Array, ""]], Float[Array, ""]]


def _folded(combine: Callable[[Array, Array], Array], term: Callable[..., Array], *by_cell: Array) -> Array:
    """Written out, most of a reduction fuses with its terms. On a CPU that is twice as fast."""
    return functools.reduce(combine, map(term, *(jnp.split(own, _FOLDS) for own in by_cell)))


def _judge(column: Amounts, band: Band, design: Array, share: Array) -> Judge:
    """The objective of the smallest cut that reaches a target size."""
    unit = jnp.maximum(jnp.abs(column.totals).sum(), 1e-300) / _ONE
    totals = jnp.round(column.totals / unit).astype(jnp.int32)
    information = jax.tree.map(lambda shares: jnp.ceil(shares * _ONE).astype(jnp.int32), column.information)
    mass = jnp.ceil(share * _ONE).astype(jnp.int32)
    profiles, high = design.T.astype(jnp.float32), band.high + len(share) / _ONE

    def judge(theta: Array, target: Array) -> Array:
        scores = jnp.matmul(theta.astype(jnp.float32), profiles, precision=HIGHEST)
        needed = jnp.floor(target * _ONE).astype(jnp.int32)

        def above(cut: Array, amounts: Array) -> Array:
            sums = _folded(jnp.add, lambda score, amount: jnp.where(score > cut, amount, 0), scores, amounts)
            return sums.sum(dtype=jnp.int32)

        lowest, highest = (_folded(end, jnp.asarray, scores) for end in (jnp.minimum, jnp.maximum))
        cut = highest_cut(lambda cut: above(cut, mass) >= needed, lowest.min(), highest.max(), BISECTIONS)
        size = above(cut, mass) / _ONE
        weight = size if information is None else above(cut, information) / _ONE
        fits = (size >= needed / _ONE) & (size <= high) & (weight > 0) & (weight < 1)
        return jnp.where(fits, above(cut, totals) * unit * gain(weight, band), -jnp.inf)

    return judge


def refine(
    starts: Float[Array, "problems starts columns"],
    sizes: Float[Array, "problems starts"],
    columns: Amounts,
    bands: Band,
    design: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    steps: Float[Array, "rounds moves columns"],
    stretches: Float[Array, "rounds moves"],
) -> tuple[Float[Array, "problems columns"], Float[Array, "problems"]]:
    """Take the best start. Each round tries several moves at once, and keeps the best if it loses nothing.

    A move is a step and a stretch of the size. All problems share the moves, so a problem's result does not depend
    on the rest of its batch.
    """
    moves = steps.shape[1]
    first = -(-starts.shape[1] // moves)
    # The first rounds try the starts, so that the judge is compiled once.
    start_of = jnp.arange(first * moves).reshape(first, moves) % starts.shape[1]

    def of_problem(own_starts: Array, own_sizes: Array, column: Amounts, band: Band) -> tuple[Array, Array]:
        judge = jax.vmap(_judge(column, band, design, share))

        def attempt(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            theta, target, best = state
            start, move = start_of[jnp.minimum(index, first - 1)], jnp.maximum(index - first, 0)
            proposals = jnp.where(index < first, own_starts[start], theta + steps[move])
            proposals /= jnp.maximum(jnp.linalg.norm(proposals, axis=1, keepdims=True), 1e-300)
            targets = jnp.where(index < first, own_sizes[start], target * stretches[move]).clip(band.low, band.high)
            values = judge(proposals, targets)
            winner = values.argmax()
            tried = proposals[winner], targets[winner], values[winner]
            return jax.tree.map(functools.partial(jnp.where, values[winner] >= best), tried, state)

        state = own_starts[0], jnp.asarray(band.low), jnp.asarray(-jnp.inf, design.dtype)
        theta, target, _ = lax.fori_loop(0, first + len(steps), attempt, state)
        return theta, target

    return jax.vmap(of_problem)(starts, sizes, columns, bands)


def prune(
    theta: Float[Array, "problems columns"],
    sizes: Float[Array, "problems"],
    least: Float[Array, "problems"],
    columns: Amounts,
    bands: Band,
    design: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    tolerance: Float[Array, ""],
) -> Float[Array, "problems columns"]:
    """Zero terms, the smallest first, while the objective stays within `tolerance` and above `least`."""
    width = theta.shape[1]

    def of_problem(whole: Array, size: Array, own_least: Array, column: Amounts, band: Band) -> Array:
        judge, order = _judge(column, band, design, share), jnp.argsort(jnp.abs(whole))
        value = judge(whole, size)
        floor = jnp.maximum(value - tolerance * jnp.abs(value), jnp.minimum(own_least, value))
        # A smaller group can be as good as the first, once a term is gone.
        targets = jnp.maximum(jnp.array([1, 0.97, 0.9]) * size, band.low)

        def attempt(index: Array, kept: Array) -> Array:
            proposal = jnp.where(jnp.arange(width) == order[index % width], 0, kept)
            value = judge(proposal, targets[index // width])
            return jnp.where(jnp.isfinite(value) & (value >= floor), proposal, kept)

        return lax.fori_loop(0, len(targets) * width, attempt, whole)

    return jax.vmap(of_problem)(theta, sizes, least, columns, bands)
