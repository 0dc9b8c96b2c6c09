"""Refine linear thresholds by perturbation, and prune their terms.

A direction is judged at one size, found by bisection: that is many times cheaper than a sort. Sums are
in integers, so the order of addition, and with it the device, cannot change a decision.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from fidjax.engine.objective import Amounts, Band, gain
from fidjax.runtime import HIGHEST

BISECTIONS = 12
_ONE = 2.0**30

Judge = Callable[[Float[Array, "columns problems"], Float[Array, "problems"]], Float[Array, "problems"]]


def _judge(columns: Amounts, bands: Band, design: Array, share: Array) -> Judge:
    """The objective of the smallest cut that reaches a target size. Problems lie along the last axis."""
    unit = jnp.maximum(jnp.abs(columns.totals).sum(1), 1e-300) / _ONE
    totals = jnp.round(jnp.transpose(columns.totals) / unit).astype(jnp.int32)
    information = jax.tree.map(lambda shares: jnp.ceil(shares.T * _ONE).astype(jnp.int32), columns.information)
    mass = jnp.ceil(share * _ONE).astype(jnp.int32)[:, None]
    profiles, high = design.astype(jnp.float32), bands.high + len(share) / _ONE

    def judge(theta: Array, target: Array) -> Array:
        scores = jnp.matmul(profiles, theta.astype(jnp.float32), precision=HIGHEST)
        needed = jnp.floor(target * _ONE).astype(jnp.int32)

        def above(cut: Array, amounts: Array) -> Array:
            return jnp.where(scores > cut, amounts, 0).sum(0, dtype=jnp.int32)

        def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            enough = above(middle, mass) >= needed
            return jnp.where(enough, middle, ends[0]), jnp.where(enough, ends[1], middle)

        cut, _ = lax.fori_loop(0, BISECTIONS, halve, (scores.min(0), scores.max(0)))
        size = above(cut, mass) / _ONE
        weight = size if information is None else above(cut, information) / _ONE
        fits = (size >= needed / _ONE) & (size <= high) & (weight > 0) & (weight < 1)
        return jnp.where(fits, above(cut, totals) * unit * gain(weight, bands), -jnp.inf)

    return judge


def _unit_length(theta: Array) -> Array:
    return theta / jnp.maximum(jnp.linalg.norm(theta, axis=0), 1e-300)


def refine(
    starts: Float[Array, "problems starts columns"],
    sizes: Float[Array, "problems starts"],
    columns: Amounts,
    bands: Band,
    design: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    steps: Float[Array, "rounds columns"],
    stretches: Float[Array, "rounds"],
) -> tuple[Float[Array, "problems columns"], Float[Array, "problems"]]:
    """Take the best start; then try each step and stretch of the size, keeping those that lose nothing.

    All problems share the steps, so a problem's result does not depend on the rest of its batch.
    """
    judge = _judge(columns, bands, design, share)
    first = starts.shape[1]

    def attempt(index: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        theta, target, best = state
        start, move = jnp.minimum(index, first - 1), jnp.maximum(index - first, 0)
        proposal = _unit_length(jnp.where(index < first, starts[:, start].T, theta + steps[move][:, None]))
        size = jnp.where(index < first, sizes[:, start], target * stretches[move])
        size = jnp.clip(size, bands.low, bands.high)
        value = judge(proposal, size)
        keep = value >= best
        return jnp.where(keep, proposal, theta), jnp.where(keep, size, target), jnp.maximum(value, best)

    state = starts[:, 0].T, jnp.asarray(bands.low), jnp.full(len(starts), -jnp.inf)
    theta, target, _ = lax.fori_loop(0, first + len(steps), attempt, state)
    return theta.T, target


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
    judge = _judge(columns, bands, design, share)
    width = theta.shape[1]
    order = jnp.argsort(jnp.abs(theta), axis=1)
    value = judge(theta.T, sizes)
    floor = jnp.maximum(value - tolerance * jnp.abs(value), jnp.minimum(least, value))
    # A smaller group can be as good as the first, once a term is gone.
    targets = jnp.maximum(jnp.array([1, 0.97, 0.9])[:, None] * sizes, bands.low)

    def attempt(index: Array, kept: Array) -> Array:
        proposal = jnp.where(jnp.arange(width)[:, None] == order[:, index % width], 0, kept)
        value = judge(proposal, targets[index // width])
        return jnp.where(jnp.isfinite(value) & (value >= floor), proposal, kept)

    return lax.fori_loop(0, len(targets) * width, attempt, theta.T).T
