"""The rule search and the threshold search, each as one JAX function. They use the audit's plan, kernels and moves.

The audit steps its kernels from the host, in blocks that fit a budget. Here everything is in memory at once.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import Bins
from fidjax.engine.arrays import AnyArray
from fidjax.engine.climb import EMPTY, SLOTS, Goals, Menu, RuleCells, Rules, improve_rules, members_of
from fidjax.engine.objective import Amounts, Band
from fidjax.engine.oracle import least_squares
from fidjax.engine.refine import MoveSchedule, Thresholds, refine
from fidjax.engine.rules import Tiles, screen
from fidjax.engine.sweep import BestCut, Cuts
from fidjax.searches.climb import MAX_STEPS, menus_of
from fidjax.searches.rules import BEAM, ScreenedMenu, screening_plan
from fidjax.searches.thresholds import STARTS, starts_of

_CELLS_IN_A_FOLD = 16


class ScreenedAttribute(NamedTuple):
    """One of the three attributes of each combination that is screened. All are padded to one shape."""

    attribute: Int[AnyArray, "*combinations"]
    place: Int[AnyArray, "*combinations bins"]
    conditions: Bool[AnyArray, "*combinations conditions thinned"]

    @classmethod
    def of(cls, menus: tuple[ScreenedMenu, ...], width: int) -> "ScreenedAttribute":
        shape = np.max([menu.conditions.shape for menu in menus], 0)
        conditions = [np.pad(one.conditions, [(0, room) for room in shape - one.conditions.shape]) for one in menus]
        places = [runtime.padded(menu.place, width) for menu in menus]
        return cls(np.array([menu.attribute for menu in menus]), np.array(places), np.array(conditions))


class RulePlan(NamedTuple):
    """All that does not depend on the sums."""

    codes: Int[AnyArray, "attributes cells"]
    menus: tuple[Menu, ...]
    sides: tuple[ScreenedAttribute, ...]


def rule_plan(
    bins: list[Bins],
    share: Float[np.ndarray, "binned"],
    codes: Int[AnyArray, "attributes cells"],
    depth: int,
    most: int,
) -> tuple[RulePlan, bool]:
    """And whether it scores every rule on these bins."""
    combinations, complete = screening_plan(bins, share, min(depth, len(bins)), most)
    width = runtime.bucket(max(one.count for one in bins), 16)
    sides = tuple(ScreenedAttribute.of(menus, width) for menus in zip(*combinations, strict=True))
    return RulePlan(codes, menus_of(bins, width), sides), complete


def _grid(columns: Amounts, bands: Band) -> tuple[np.ndarray, np.ndarray, Band]:
    """Each problem's column, sign and band."""
    column, band, side = np.indices((len(columns.totals), len(bands.low), 2)).reshape(3, -1)
    return column, 2.0 * side - 1, bands.take(band)


def _screened(
    sides: tuple[ScreenedAttribute, ...], codes: AnyArray, share: Array, columns: Amounts, bands: Band
) -> tuple[Float[Array, "problems"], Int[Array, "2 problems"]]:
    """For one combination: each problem's best objective, and the two conditions of the parent that has it."""
    (first, second, last), sizes = (side.conditions for side in sides), [side.conditions.shape[1] for side in sides]
    places = [side.place[codes[jnp.maximum(side.attribute, 0)]] for side in sides]
    index = (places[0] * sizes[1] + places[1]) * sizes[2] + places[2]

    def cube(amounts: Array) -> Array:
        return jax.ops.segment_sum(amounts.T, index, int(np.prod(sizes))).reshape(-1, sizes[2], *amounts.shape[:-1])

    def best_with(condition: Array) -> tuple[Array, Array]:
        parents = (condition[:, None] & second[:, None]).reshape(len(second), -1)
        values = screen(parents, totals, sizes_by_cell, Tiles(last[None], jnp.array(1)), bands).reshape(len(second), -1)
        return values.max(0), values.argmax(0)

    totals, sizes_by_cell = jax.tree.map(cube, (columns, share))
    values, seconds = lax.map(best_with, first)
    firsts = values.argmax(0)
    return values.max(0), jnp.stack([firsts, seconds[firsts, jnp.arange(len(firsts))]])


def _first_rules(plan: RulePlan, share: Array, columns: Amounts, bands: Band) -> Rules:
    """With the axes [starts · problems]: the best parents of the best combinations, and then no condition."""
    values, parents = lax.map(
        partial(_screened, codes=plan.codes, share=share, columns=columns, bands=bands), plan.sides
    )
    leaders, width = jnp.argsort(-values, axis=0)[:BEAM], plan.sides[0].place.shape[1]
    problems, count = jnp.arange(values.shape[1]), leaders.size + values.shape[1]
    attributes, chosen = jnp.full((count, SLOTS), EMPTY), jnp.ones((count, SLOTS, width), bool)
    for at, side in enumerate(plan.sides[:2]):
        picked = parents[leaders, at, problems]
        bins = jnp.take_along_axis(side.conditions[leaders, picked], side.place[leaders], -1).reshape(-1, width)
        attribute = jnp.where(picked == 0, EMPTY, side.attribute[leaders])  # the first condition is none at all
        attributes = attributes.at[: leaders.size, 2 - at].set(attribute.ravel())
        chosen = chosen.at[: leaders.size, 2 - at].set(bins)
    return Rules(
        attributes, chosen, jnp.zeros((count, SLOTS)), jnp.full(count, -jnp.inf, float), jnp.full(count, SLOTS)
    )


@partial(jax.jit, static_argnames="depth")
def traced_rules(
    plan: RulePlan, share: Float[Array, "cells"], columns: Amounts, bands: Band, depth: int
) -> Bool[Array, "problems cells"]:
    """Nobody is in the subgroup of a problem that has none."""
    (column, sign, limits), rules = _grid(columns, bands), _first_rules(plan, share, columns, bands)
    count, cells = len(column), RuleCells(plan.codes, share, plan.menus)
    goals = Goals(column, sign, limits, np.zeros(count), np.full(count, depth), np.ones((count, len(plan.codes)), bool))
    goals = jax.tree.map(lambda field: jnp.concatenate([field] * (len(rules.value) // count)), goals)

    def step(_: Array, rules: Rules) -> Rules:
        stepped = improve_rules(rules, goals, cells, columns, together=(1,) * len(plan.menus))
        return jax.tree.map(lambda new, old: new.astype(old.dtype), stepped, rules)

    rules = lax.fori_loop(0, MAX_STEPS, step, rules)
    winners = rules.value.reshape(-1, count).argmax(0) * count + jnp.arange(count)
    best = jax.tree.map(lambda field: field[winners], rules)
    return members_of(best, cells) & jnp.isfinite(best.value)[:, None]


@jax.jit
@jax.default_matmul_precision("highest")
def traced_thresholds(
    profiles: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    columns: Amounts,
    bands: Band,
    rules: Bool[Array, "problems cells"],
    schedules: tuple[MoveSchedule, MoveSchedule],
) -> Bool[Array, "problems cells"]:
    """`rules` are the best ones' members. No term is pruned, which only makes a threshold easier to read."""
    cells, (column, sign, limits) = len(share), _grid(columns, bands)

    def padded(amounts: Array) -> Array:
        return jnp.pad(amounts, [(0, 0)] * (amounts.ndim - 1) + [(0, -cells % _CELLS_IN_A_FOLD)])

    share, rules, taken = jax.tree.map(padded, (share, rules, columns.take(column)))
    oracle, taken = least_squares(padded(profiles.T).T, share), taken._replace(totals=sign[:, None] * taken.totals)
    design, slopes = jnp.asarray(oracle.design), jnp.asarray(oracle.solver).T

    def swept(theta: Float[Array, "problems columns"]) -> tuple[BestCut, Bool[Array, "problems padded"]]:
        scores = theta @ design.T
        best = jax.vmap(lambda score, column, band: Cuts.along(score, column, share).best(band))(scores, taken, limits)
        return best, scores >= best.cut.above[:, None]

    def start(theta: Array, size: AnyArray) -> Thresholds:
        return Thresholds(theta, jnp.where(size > 0, size, limits.low))

    game = (taken.totals / jnp.where(share > 0, share, 1)) @ slopes
    starts = starts_of(
        start(game, swept(game)[0].cut.size), start(rules @ slopes, rules @ share), taken.totals @ design
    )
    fixed = jnp.full(len(column), -jnp.inf, float), taken, limits, design, share
    refined = refine(starts, *fixed, schedules[0])
    polished = refine(jax.tree.map(lambda field: field[:, None].repeat(STARTS, 1), refined), *fixed, schedules[1])
    # With one column, the two ways along its axis are all the directions that there are.
    best, members = lax.map(
        swept, jnp.stack([game, refined.theta, polished.theta, starts.theta[:, 2], -starts.theta[:, 2]])
    )
    return members[best.value.argmax(0), np.arange(len(column)), :cells]
