"""Linear thresholds: the game's direction, and refined ones. Both end in the exact sweep.

A refined threshold tries 160 random changes in turn, and keeps each unless it is worse. Where the size is free, 160
smaller ones follow. Terms are then dropped while the objective loses at most 1% and stays above the game's. The numbers
are rounded as far as keeps every training row on its side. Past 2,048 cells, the steps are tried on merged neighbours;
the sweep is still on all cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from fidjax import runtime
from fidjax.encoding.subgroups import Threshold
from fidjax.engine.arrays import AnyArray, namespace
from fidjax.engine.objective import Amounts, Band
from fidjax.engine.refine import NONE, Moves, MoveSchedule, Thresholds, refine
from fidjax.engine.sweep import Cut, cut_along
from fidjax.searches.climb import Climb
from fidjax.searches.problems import Found, Problems, Space, merged, pad

RANDOM_MOVES = 160
_STEPS, _POLISHING_STEPS = (0.8, 0.04), (0.3, 0.02)
"""The usual length of the first step and of the last, for a direction of length 1."""
SPARSITY_TOLERANCE = 0.01
"""The share of its objective that a refined threshold may give up to lose terms."""
_AXES = 4
STARTS = 2 + 2 * _AXES
_SHRINKING = 1, 0.97, 0.9
"""Each term is tried once at each of these sizes, since a smaller group can be as good once a term is gone."""
_BLOCK, _MOVES_IN_A_ROUND, _SORTED_CELLS = 32, 8, 2**17

Starts = Callable[[np.ndarray], Thresholds]
"""The starting thresholds of some problems."""


class Directions(NamedTuple):
    """Each problem's direction, on the standardised columns, and its best cut."""

    theta: Float[np.ndarray, "problems columns"]
    cut: Cut
    value: Float[np.ndarray, "problems"]


def sorts_in_a_block(cells: int) -> int:
    """On a CPU, more than fit its cache would only take memory."""
    return runtime.block_size(96 * cells, 2**20, max(1, min(_SORTED_CELLS // cells, 2 * _BLOCK)))


def swept(problems: Problems, theta: Float[np.ndarray, "problems columns"], together: bool = False) -> Directions:
    """Sweep each direction. `together` says that a grid's bands share theirs, so one sort serves them all."""
    space, room = problems.space, len(problems.bands.low)
    count = room if together else 1
    groups = np.arange(len(problems)).reshape(-1, count, 2 if together else 1).swapaxes(1, 2).reshape(-1, count)

    def take(ids: np.ndarray) -> tuple[np.ndarray, Amounts, Band]:
        leaders, bands = groups[ids, 0], problems.limits.take(groups[ids][:, np.arange(room) % count])
        return theta[leaders], problems.signed(leaders, problems.columns), bands

    shared = space.oracle.design, space.oracle.share, np.array(count)
    cuts = runtime.map_blocks(cut_along, len(groups), take, shared, block=sorts_in_a_block(len(space.oracle.share)))
    return Directions(theta, *jax.tree.map(lambda field: field[:, :count].ravel()[np.argsort(groups.ravel())], cuts))


def fitted_directions(space: Space, totals: np.ndarray) -> Float[np.ndarray, "rows columns"]:
    """The least-squares slopes of the means that these totals give, on the standardised columns."""
    return (totals / space.share) @ np.asarray(space.oracle.solver)[:, : len(space.share)].T


def game_directions(problems: Problems) -> Directions:
    """With least squares, every iterate of the game is a cut along one direction: this is the best of them."""
    theta = problems.sign[:, None] * fitted_directions(problems.space, problems.totals)[problems.column]
    return swept(problems, theta, together=True)


def _from_starts(count: int, width: int) -> Moves:
    return Moves(np.arange(count), np.zeros((count, width)), np.ones(count), np.full(count, NONE))


def _random_moves(width: int, rng: np.random.Generator, first_and_last: tuple[float, float]) -> Moves:
    """Steps in one, a few or all coordinates, of lengths that shrink as they go."""
    moves = RANDOM_MOVES
    count = rng.choice([1, 1, 2, 3, width], moves)[:, None]
    steps = rng.normal(size=(moves, width)) * (rng.random((moves, width)).argsort(1) < count)
    lengths = np.geomspace(*first_and_last, moves) * np.exp(rng.normal(0, 0.8, moves))
    stretches = np.exp(rng.normal(0, 0.7, moves) * lengths * (rng.random(moves) < 0.4))
    steps *= lengths[:, None] / np.sqrt(np.minimum(count, width))
    return Moves(np.full(moves, NONE), steps, stretches, np.full(moves, NONE))


def _dropping_moves(width: int) -> Moves:
    moves = len(_SHRINKING) * width
    return Moves(np.full(moves, NONE), np.zeros((moves, width)), np.repeat(_SHRINKING, width), np.arange(moves) % width)


def _schedule(starts: int, others: Moves, tolerance: float) -> MoveSchedule:
    width = others.step.shape[1]
    moves = jax.tree.map(lambda *fields: np.concatenate(fields), _from_starts(starts, width), others)
    count, room = len(moves.start), STARTS + max(RANDOM_MOVES, len(_SHRINKING) * width)
    # The last round is filled up with the last move.
    places = np.arange(-(-room // _MOVES_IN_A_ROUND) * _MOVES_IN_A_ROUND).clip(max=count - 1)
    in_rounds = jax.tree.map(lambda field: field[places.reshape(-1, _MOVES_IN_A_ROUND)], moves)
    return MoveSchedule(in_rounds, np.array(-(-count // _MOVES_IN_A_ROUND)), np.array(tolerance))


def refining_schedules(width: int, seed: int) -> tuple[MoveSchedule, MoveSchedule]:
    """From all starts; and then, for a size-free problem, from the best. Its size takes more moves to find."""
    rng = np.random.default_rng([seed, 2])
    first = _schedule(STARTS, _random_moves(width, rng, _STEPS), 0.0)
    return first, _schedule(1, _random_moves(width, rng, _POLISHING_STEPS), 0.0)


def starts_of(game: Thresholds, rule: Thresholds, pull: Float[AnyArray, "problems columns"]) -> Thresholds:
    """The game's and the rule's thresholds, and both ways along the axes where the column's `pull` is largest."""
    xp, width = namespace(game, rule, pull), pull.shape[1]
    axes = xp.eye(width)[xp.argsort(-xp.abs(pull).round(14), axis=1, stable=True)[:, np.arange(_AXES) % width]]
    theta = xp.concatenate([game.theta[:, None], rule.theta[:, None], axes, -axes], 1)
    return Thresholds(theta, xp.stack([game.size, rule.size], 1)[:, np.arange(STARTS).clip(max=1)])


def _only(theta: Float[np.ndarray, "problems columns"], sizes: Float[np.ndarray, "problems"]) -> Starts:
    return lambda ids: Thresholds(*(field[ids, None].repeat(STARTS, 1) for field in (theta, sizes)))


def _moved(
    problems: Problems, starts: Starts, schedule: MoveSchedule, label: str | None, least: np.ndarray | float = -np.inf
) -> tuple[Float[np.ndarray, "problems columns"], Float[np.ndarray, "problems"]]:
    """The directions and their sizes after the moves, on the coarse cells."""
    floors = np.broadcast_to(least, len(problems))
    coarse = problems.space.coarse

    def take(ids: np.ndarray) -> tuple[Thresholds, np.ndarray, Amounts, Band]:
        return starts(ids), floors[ids], problems.signed(ids, problems.coarse), problems.limits.take(ids)

    shared = pad(coarse.design), pad(coarse.share), schedule
    block = runtime.block_size(32 * len(coarse.share) + 2 * coarse.design.shape[1] ** 2, 2**20, _BLOCK)
    return runtime.map_blocks(refine, len(problems), take, shared, block=block, blocks_in_a_call=4, label=label)


def refined_directions(problems: Problems, game: Directions, rules: Climb, seed: int) -> Directions:
    """Start from the game's direction, the best rule and the likeliest axes. Never worse than the game."""
    space, has_rule = problems.space, np.isfinite(rules.values)
    design, bands = space.coarse.design, problems.limits
    slopes = merged(space.binned.owner, np.asarray(space.oracle.solver)[:, : len(space.share)].T)
    of_rules = rules.totals(np.column_stack([space.binned.share, slopes]))
    from_rule = np.where(has_rule[:, None], of_rules[:, 1:], game.theta)
    rule_size = np.where(has_rule, of_rules[:, 0], bands.low)
    pull = problems.sign[:, None] * (problems.coarse.totals @ design)[problems.column]
    of_game = Thresholds(game.theta, np.where(game.cut.found, game.cut.size, bands.low))

    def starts(ids: np.ndarray) -> Thresholds:
        return starts_of(*jax.tree.map(lambda field: field[ids], (of_game, Thresholds(from_rule, rule_size), pull)))

    first, second = refining_schedules(design.shape[1], seed)
    theta, size = _moved(problems, starts, first, "Refining thresholds")
    if len(free := np.flatnonzero(bands.size_free)):
        theta[free], size[free] = _moved(problems.take(free), _only(theta[free], size[free]), second, None)
    best = pruned(problems, theta, size, game.value, SPARSITY_TOLERANCE)
    better = best.value >= game.value
    cut = Cut(*(np.where(better, ours, theirs) for ours, theirs in zip(best.cut, game.cut, strict=True)))
    return Directions(np.where(better[:, None], best.theta, game.theta), cut, np.maximum(best.value, game.value))


def pruned(problems: Problems, theta: np.ndarray, sizes: np.ndarray, least: np.ndarray, tolerance: float) -> Directions:
    """Drop the terms that add less than `tolerance`, the smallest first, and sweep."""
    space = problems.space
    theta = space.design.rebased(theta / space.oracle.spread) * space.oracle.spread
    schedule = _schedule(1, _dropping_moves(theta.shape[1]), tolerance)
    return swept(problems, _moved(problems, _only(theta, sizes), schedule, "Pruning thresholds", least)[0])


def as_found(method: str, problems: Problems, directions: Directions) -> Found:
    space = problems.space
    theta = space.design.rebased(directions.theta / space.oracle.spread)
    cuts = np.asarray(directions.cut.threshold)

    def subgroups(ids: np.ndarray) -> list[Threshold]:
        thresholds = []
        for span in runtime.spans(len(ids), 32 * len(space.share)):
            inside = directions.theta[ids[span]] @ space.standard.T > cuts[ids[span], None]
            thresholds += space.design.readable(theta[ids[span]], inside)
        return thresholds

    weights = np.abs(theta) * space.design.spread
    return Found(method, directions.value, (weights > 1e-13 * weights.max(1, keepdims=True)).sum(1), subgroups)
