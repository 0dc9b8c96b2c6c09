"""Conjunctions of up to three conditions: all of them where that is affordable, else a beam.

The beam scores rules on coarser bins, and improves the best three and the empty rule. Of over 10 levels, a condition
takes one, all but one, or the best down to some rank, so its cost is that of a sort. Of over 256 levels, the 255
commonest are told apart and the rest are pooled, with a note.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import MAX_SUBSETS, Bins
from fidjax.engine.climb import EMPTY, SLOTS
from fidjax.engine.objective import TIE, Amounts
from fidjax.engine.rules import Tiles, screen
from fidjax.notices import step
from fidjax.searches.climb import MAX_STEPS, Climb, goals_of
from fidjax.searches.problems import Problems, merged

MAX_RULES = 1_000_000
"""Rules that are scored for each feature."""
BEAM = 3
_MAX_COMBINATIONS = 60
_TILE, _COLUMNS, _RULES = 64, 64, 2**11
"""The conditions, the columns and the rules that a CPU screens in one step, for its caches."""


@dataclass(frozen=True)
class ScreenedMenu:
    """The conditions on one attribute that are screened. `place` maps its full bins to the thinned ones."""

    attribute: int
    codes: Int[np.ndarray, "cells"]
    conditions: Bool[np.ndarray, "conditions bins"]
    place: Int[np.ndarray, "full"]

    @property
    def bins(self) -> int:
        return self.conditions.shape[1]


def screening_plan(bins: list[Bins], share: np.ndarray, depth: int, most: int) -> tuple[list[list[ScreenedMenu]], bool]:
    """The finest menus that fit, by combination of attributes; and whether they hold every rule."""
    for size in range(depth, 0, -1):
        if size > 1 and math.comb(len(bins), size) > _MAX_COMBINATIONS:
            continue
        for count in (2**16, 48, 32, 24, 16, 12, 8):
            menus = []
            for number, full in enumerate(bins):
                thin, place = full.thinned(share, count)
                menus.append(ScreenedMenu(number, thin.codes, thin.conditions(min(MAX_SUBSETS, count**2 // 2)), place))
            combinations = list(itertools.combinations(sorted(menus, key=lambda m: len(m.conditions)), size))
            if size == 1 or sum(math.prod(len(m.conditions) for m in c) for c in combinations) <= most:
                blank = ScreenedMenu(EMPTY, np.zeros(len(share), int), np.ones((1, 1), bool), np.zeros(1, int))
                complete = size == depth and count == 2**16 and all(one.all_subsets() for one in bins)
                return [[blank] * (3 - size) + list(c) for c in combinations], complete
    raise AssertionError("one condition always fits")


def _padded_to(array: np.ndarray, *shape: int) -> np.ndarray:
    return np.pad(array, [(0, room) for room in np.subtract(shape, array.shape)])


class _Shape(NamedTuple):
    """What all of a search's combinations are padded to, so that they share one program."""

    pairs: int
    bins: int
    tiles: int
    tile: int
    columns: int

    @classmethod
    def of(cls, combinations: list[list[ScreenedMenu]], columns: int) -> "_Shape":
        sizes = [(a.bins * b.bins, last.bins, len(last.conditions)) for a, b, last in combinations]
        pairs, bins, conditions = (runtime.bucket(int(size), 16) for size in np.max(sizes, 0))
        if runtime.current().on_cpu:
            return cls(pairs, bins, -(-conditions // _TILE), _TILE, _COLUMNS)
        return cls(pairs, bins, 1, conditions, min(runtime.power_of_two(columns, _COLUMNS), 8 * _COLUMNS))


class _Screened(NamedTuple):
    """Each problem's best objective over one combination, and the two conditions of the parent that has it."""

    value: Float[np.ndarray, "problems"]
    parent: tuple[Int[np.ndarray, "problems"], Int[np.ndarray, "problems"]]


def _screened(problems: Problems, menus: list[ScreenedMenu], shape: _Shape) -> _Screened:
    (first, second, last), sizes = (menu.conditions for menu in menus), [menu.bins for menu in menus]
    index = np.ravel_multi_index([menu.codes for menu in menus], sizes)

    def cube(amounts: Float[np.ndarray, "cells *columns"]) -> Float[np.ndarray, "pairs bins *columns"]:
        sums = merged(index, amounts, math.prod(sizes)).reshape(-1, sizes[2], *amounts.shape[1:])
        return _padded_to(sums, *(shape.pairs, shape.bins, shape.columns)[: sums.ndim])

    def take(ids: np.ndarray) -> tuple[np.ndarray]:
        both = first[ids // len(second), :, None] & second[ids % len(second), None, :]
        return (runtime.padded(both.reshape(len(ids), -1), shape.pairs, 1),)

    conditions = _padded_to(last, shape.tiles * shape.tile, shape.bins).reshape(shape.tiles, shape.tile, -1)
    shared = cube(problems.space.binned.share), Tiles(conditions, np.array(-(-len(last) // shape.tile))), problems.bands
    block = runtime.block_size(12 * (shape.tile + shape.bins) * shape.columns, 2**20, max(1, _RULES // shape.tile))
    value, parent = np.zeros(len(problems)), np.zeros(len(problems), int)
    for start in range(0, len(problems.totals), shape.columns):
        totals, information = jax.tree.map(np.transpose, problems.binned.take(slice(start, start + shape.columns)))
        # In float32, a column must be about 1 in size. Values are only compared within a problem.
        totals = cube(totals / np.maximum(np.abs(totals).sum(0), 1e-300)).astype(np.float32)
        columns = Amounts(totals, jax.tree.map(cube, information))
        values = runtime.map_blocks(
            screen, len(first) * len(second), take, (columns, *shared), block=block, blocks_in_a_call=16
        )
        ids = np.flatnonzero(problems.column // shape.columns == start // shape.columns)
        values = values[:, problems.column[ids] - start, problems.band[ids], problems.side[ids]]
        value[ids], parent[ids] = values.max(0), values.argmax(0)
    return _Screened(value, np.divmod(parent, len(second)))


def _start_from_leaders(climb: Climb, problems: Problems, combinations: list[list[ScreenedMenu]], starts: int) -> None:
    """Give each problem's first rules the best parents of its best combinations."""
    shape, screened = _Shape.of(combinations, len(problems.totals)), []
    with step("Searching rules", len(combinations)) as advance:
        for menus in combinations:
            screened.append(_screened(problems, menus, shape))
            advance(1)
    leaders = np.argsort(-np.array([one.value for one in screened]), axis=0, kind="stable")[:starts].ravel()
    for number, menus in enumerate(combinations):
        ids = np.flatnonzero(leaders == number)
        for slot, menu, parent in zip((2, 1), menus, screened[number].parent, strict=False):
            if menu.attribute != EMPTY:
                climb.put(ids, slot, menu.attribute, menu.conditions[parent[ids % len(problems)]][:, menu.place])


class BestRules(NamedTuple):
    climb: Climb
    """With a rule for each problem."""
    method: str
    """The search's name, which says whether it was exhaustive."""


def search_rules(problems: Problems, depth: int = SLOTS, most: int = MAX_RULES) -> BestRules:
    """Screen the conjunctions that fit in `most`, then improve the best, one condition at a time."""
    cells = problems.space.binned
    slots = min(depth, len(cells.bins))
    combinations, complete = screening_plan(cells.bins, cells.share, slots, most)
    has_parents = combinations[0][1].attribute != EMPTY
    starts = min(1 if complete else BEAM, len(combinations)) if has_parents else 0
    # A beam also climbs from no condition, so that it is never worse than the best single one.
    from_nothing = not (complete and has_parents)
    owners = np.tile(np.arange(len(problems)), starts + from_nothing)
    climb = Climb.of(cells, problems.binned, goals_of(problems, depth)).take(owners)
    if starts:
        _start_from_leaders(climb, problems, combinations, starts)
    with step("Improving rules"):
        climb.run(slots if complete else MAX_STEPS, owners)
    values = climb.values.reshape(-1, len(problems))
    conditions = (climb.rules.attributes != EMPTY).sum(1).reshape(values.shape)
    best = values.max(0)
    winners = np.where(values >= best - TIE * np.abs(best), conditions, SLOTS + 1).argmin(0)
    how = "beam" if not complete else "exact" if all(one.whole for one in cells.bins) else "exact on bins"
    method = f"{'marginal' if depth == 1 else 'rule'} ({how})"
    return BestRules(climb.take(winners * len(problems) + np.arange(len(problems))), method)
