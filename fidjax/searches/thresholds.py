"""Linear thresholds: the game's direction, and refined ones. Both end in the exact sweep."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fidjax import runtime
from fidjax.encoding.subgroups import Threshold
from fidjax.engine.objective import Amounts, Band
from fidjax.engine.refine import prune, refine
from fidjax.engine.sweep import BestCut, Cut, best_cut
from fidjax.searches.problems import Found, Problems, Space, pad

ROUNDS, MOVES = 80, 4
"""Of refinement. Each round tries its moves side by side."""
SPARSITY_TOLERANCE = 0.01
"""The share of its objective that a refined threshold may give up to lose terms."""
_AXES = 4
_BLOCK = 32


class Directions(NamedTuple):
    """Each problem's direction, on the standardised columns, and its best cut."""

    theta: Float[np.ndarray, "problems columns"]
    cut: Cut
    value: Float[np.ndarray, "problems"]


def cut_along(theta: Array, columns: Amounts, bands: Band, design: Array, share: Array) -> BestCut:
    scores = jnp.matmul(theta, design.T, precision=runtime.HIGHEST)
    return jax.vmap(best_cut, (0, 0, 0, None))(scores, columns, bands, share)


def swept(problems: Problems, theta: Float[np.ndarray, "problems columns"], together: bool = False) -> Directions:
    """Sweep each direction. `together` says that a grid's bands share theirs, so one sort serves them all."""
    space, count = problems.space, len(problems.bands.low) if together else 1
    groups = np.arange(len(problems)).reshape(-1, count, 2 if together else 1).swapaxes(1, 2).reshape(-1, count)

    def take(ids: np.ndarray) -> tuple[np.ndarray, Amounts, Band]:
        leaders = groups[ids, 0]
        return theta[leaders], problems.signed(leaders, problems.columns), problems.limits.take(groups[ids])

    shared = space.oracle.design, space.oracle.share
    block = runtime.block_size(len(space.share) * (80 + 16 * count), len(groups), 64)
    cuts = runtime.map_blocks(cut_along, len(groups), take, shared, block=block)
    cut, value = jax.tree.map(lambda field: field.ravel()[np.argsort(groups.ravel())], cuts)
    return Directions(theta, cut, value)


def fitted_directions(space: Space, totals: np.ndarray) -> Float[np.ndarray, "rows columns"]:
    """The least-squares slopes of the means that these totals give, on the standardised columns."""
    return (totals / space.share) @ np.asarray(space.oracle.solver)[:, : len(space.share)].T


def game_directions(problems: Problems) -> Directions:
    """With least squares, every iterate of the game is a cut along one direction: this is the best of them."""
    theta = problems.sign[:, None] * fitted_directions(problems.space, problems.totals)[problems.column]
    return swept(problems, theta, together=True)


def _moves(width: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps in one, a few or all coordinates, of lengths that shrink as the rounds go by."""
    rng = np.random.default_rng([seed, 2])
    moves = ROUNDS * MOVES
    count = rng.choice([1, 1, 2, 3, width], moves)[:, None]
    steps = rng.normal(size=(moves, width)) * (rng.random((moves, width)).argsort(1) < count)
    lengths = np.geomspace(0.8, 0.04, moves) * np.exp(rng.normal(0, 0.8, moves))
    stretches = np.exp(rng.normal(0, 0.7, moves) * lengths * (rng.random(moves) < 0.4))
    steps *= lengths[:, None] / np.sqrt(np.minimum(count, width))
    return steps.reshape(ROUNDS, MOVES, width), stretches.reshape(ROUNDS, MOVES)


def refined_directions(problems: Problems, game: Directions, rules: Found, seed: int) -> Directions:
    """Start from the game's direction, the best rule and the likeliest axes. Never worse than the game."""
    space = problems.space
    design, share, bands = space.coarse.design, space.coarse.share, problems.limits
    from_rule, rule_size = game.theta.copy(), np.array(bands.low)
    for at in np.flatnonzero(np.isfinite(rules.value)).tolist():
        inside = space.members(rules.subgroup(at)) * space.share
        from_rule[at], rule_size[at] = fitted_directions(space, inside), inside.sum()
    pull = problems.sign[:, None] * (problems.coarse.totals @ design)[problems.column]
    strongest = np.argsort(-np.abs(pull).round(14), axis=1, kind="stable")[:, :_AXES]
    sizes = np.column_stack([np.where(game.cut.found, game.cut.size, bands.low), rule_size])

    def take(ids: np.ndarray) -> tuple[np.ndarray | Amounts | Band, ...]:
        axes = np.eye(design.shape[1])[strongest[ids]]
        starts = np.concatenate([game.theta[ids, None], from_rule[ids, None], axes, -axes], 1)
        all_sizes = np.column_stack([sizes[ids], np.repeat(sizes[ids, 1:], 2 * axes.shape[1], 1)])
        return starts, all_sizes, problems.signed(ids, problems.coarse), bands.take(ids)

    shared = pad(design), pad(share), *_moves(design.shape[1], seed)
    block = runtime.block_size(32 * MOVES * len(share), len(problems), _BLOCK // MOVES)
    theta, size = runtime.map_blocks(refine, len(problems), take, shared, block=block, label="Refining thresholds")
    best = pruned(problems, theta, size, game.value, SPARSITY_TOLERANCE)
    better = best.value >= game.value
    cut = Cut(*(np.where(better, ours, theirs) for ours, theirs in zip(best.cut, game.cut, strict=True)))
    return Directions(np.where(better[:, None], best.theta, game.theta), cut, np.maximum(best.value, game.value))


def pruned(problems: Problems, theta: np.ndarray, sizes: np.ndarray, least: np.ndarray, tolerance: float) -> Directions:
    """Drop the terms that add less than `tolerance`, and sweep."""
    space = problems.space
    design, share = space.coarse.design, space.coarse.share
    theta = space.design.rebased(theta / space.oracle.spread) * space.oracle.spread

    def take(ids: np.ndarray) -> tuple[np.ndarray | Amounts | Band, ...]:
        return theta[ids], sizes[ids], least[ids], problems.signed(ids, problems.coarse), problems.limits.take(ids)

    shared = pad(design), pad(share), np.float64(tolerance)
    block = runtime.block_size(32 * len(share), len(problems), _BLOCK)
    return swept(problems, runtime.map_blocks(prune, len(problems), take, shared, block=block))


def as_found(method: str, problems: Problems, directions: Directions) -> Found:
    space = problems.space
    theta = space.design.rebased(directions.theta / space.oracle.spread)
    cuts = np.asarray(directions.cut.threshold)

    def subgroup(at: int) -> Threshold:
        return space.design.readable(theta[at], space.standard @ directions.theta[at] > cuts[at])

    weights = np.abs(theta) * space.design.spread
    return Found(method, directions.value, subgroup, (weights > 1e-13 * weights.max(1, keepdims=True)).sum(1))
