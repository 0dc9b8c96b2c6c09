"""Conjunctions of up to three conditions: all of them where that is affordable, else a beam."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import MAX_SUBSETS, Bins
from fidjax.encoding.profiles import distinct_codes
from fidjax.engine.objective import TIE, Amounts
from fidjax.engine.rules import screen
from fidjax.notices import step
from fidjax.searches.climb import Climb
from fidjax.searches.problems import Found, Problems, merged

MAX_RULES = 1_000_000
"""Rules that are scored for each feature."""
BEAM = 3
_MAX_COMBINATIONS = 60
_SWEEPS = 3


@dataclass(frozen=True)
class _Menu:
    """The conditions on one attribute that are screened. `place` maps its full bins to the thinned ones."""

    attribute: int
    codes: Int[np.ndarray, "cells"]
    conditions: Bool[np.ndarray, "conditions bins"]
    place: Int[np.ndarray, "full"]


def _plan(bins: list[Bins], share: np.ndarray, depth: int, most: int) -> tuple[list[list[_Menu]], bool]:
    """The finest menus that fit, by combination of attributes; and whether they hold every rule."""
    for size in range(depth, 0, -1):
        if size > 1 and math.comb(len(bins), size) > _MAX_COMBINATIONS:
            continue
        for count in (2**16, 48, 32, 24, 16, 12, 8):
            menus = []
            for number, full in enumerate(bins):
                thin, place = full.thinned(share, count)
                menus.append(_Menu(number, thin.codes, thin.conditions(min(MAX_SUBSETS, count**2 // 2)), place))
            combinations = list(itertools.combinations(sorted(menus, key=lambda m: len(m.conditions)), size))
            if size == 1 or sum(math.prod(len(m.conditions) for m in c) for c in combinations) <= most:
                blank = _Menu(-1, np.zeros(len(share), int), np.ones((1, 1), bool), np.zeros(1, int))
                complete = size == depth and count == 2**16 and all(one.all_subsets() for one in bins)
                return [[blank] * (3 - size) + list(c) for c in combinations], complete
    raise AssertionError("one condition always fits")


def _widened(array: np.ndarray) -> np.ndarray:
    return np.pad(array, [(0, runtime.bucket(size, 16) - size) for size in array.shape])


class _Screened(NamedTuple):
    """Each problem's best objective over one combination, and the two conditions of the parent that has it."""

    value: Float[np.ndarray, "problems"]
    parent: tuple[Int[np.ndarray, "problems"], Int[np.ndarray, "problems"]]


def _screened(problems: Problems, columns: Amounts, share: np.ndarray, menus: list[_Menu]) -> _Screened:
    first, second, last = (menu.conditions for menu in menus)
    shape = first.shape[1], second.shape[1], last.shape[1]
    index = np.ravel_multi_index([menu.codes for menu in menus], shape)

    def binned(amounts: np.ndarray) -> np.ndarray:
        """[cells, ...] → [the parent's pairs of bins, the last attribute's bins, ...]."""
        return _widened(merged(index, amounts, math.prod(shape)).reshape(-1, shape[2], *amounts.shape[1:]))

    totals = np.asarray(columns.totals)
    unit = np.maximum(np.abs(totals).sum(1), 1e-300)
    information = jax.tree.map(lambda amounts: binned(amounts.T), columns.information)
    cube, mass, conditions = binned(totals.T / unit).astype(np.float32), binned(share), _widened(last)

    def take(ids: np.ndarray) -> tuple[np.ndarray]:
        both = first[ids // len(second), :, None] & second[ids % len(second), None, :]
        return (runtime.padded(both.reshape(len(ids), -1), len(mass), 1),)

    shared = Amounts(cube, information), mass, conditions, problems.bands
    block = runtime.block_size(12 * len(conditions) * cube.shape[2], 2**20, max(1, 2**11 // len(conditions)))
    values = runtime.map_blocks(screen, len(first) * len(second), take, shared, block=block)
    values = values[:, problems.column, problems.band, problems.side]
    return _Screened(values.max(0), np.divmod(values.argmax(0), len(second)))


def search_rules(problems: Problems, depth: int = 3, most: int = MAX_RULES) -> Found:
    """Screen the conjunctions that fit in `most`, then improve the best, one condition at a time."""
    space = problems.space
    bins = list(space.bins.values())
    first, index = distinct_codes([one.codes for one in bins])
    bins = [replace(one, codes=one.codes[first]) for one in bins]
    columns, share, slots = problems.merged_by(index), merged(index, space.share), min(depth, len(bins))
    combinations, complete = _plan(bins, share, slots, most)
    has_parents = combinations[0][1].attribute >= 0
    starts = min(1 if complete else BEAM, len(combinations)) if has_parents else 0
    # A beam also climbs from no condition, so that it is never worse than the best single one.
    from_nothing = not (complete and has_parents)
    climb = Climb(problems, bins, columns, share, slots, starts + from_nothing)
    with step("Searching rules", len(combinations) + _SWEEPS) as advance:
        screened = []
        for menus in combinations if starts else []:
            screened.append(_screened(problems, columns, share, menus))
            advance(1)
        if starts:
            leaders = np.argsort(-np.array([one.value for one in screened]), axis=0, kind="stable")[:starts].ravel()
            for number, menus in enumerate(combinations):
                ids = np.flatnonzero(leaders == number)
                for slot, menu in enumerate(menus[:2]):
                    chosen = menu.conditions[screened[number].parent[slot][climb.owner[ids]]][:, menu.place]
                    climb.put(ids, slot, menu.attribute, chosen)
        active = np.arange(len(climb.owner))
        for _ in range(1 if complete else _SWEEPS):
            active = climb.sweep(active)
            advance(1)
    values = climb.values.reshape(-1, len(problems))
    lengths = (climb.rules.attributes >= 0).sum(1).reshape(values.shape)
    best = values.max(0)
    winners = np.where(values >= best - TIE * np.abs(best), lengths, 4).argmin(0)
    how = "beam" if not complete else "exact" if all(one.whole for one in bins) else "exact on bins"
    subgroup = functools.cache(lambda at: climb.rule(winners[at] * len(problems) + at))
    return Found(f"{'marginal' if depth == 1 else 'rule'} ({how})", best, subgroup)
