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
from fidjax.encoding.subgroups import Rule
from fidjax.engine.objective import TIE, Amounts
from fidjax.engine.rules import Parents, RuleCells, extend, extend_by_many, screen
from fidjax.notices import step
from fidjax.searches.problems import Found, Problems, merged, pad

MAX_RULES = 1_000_000
"""Rules that are scored for each feature."""
BEAM = 3
_MAX_COMBINATIONS = 60
_SWEEPS = 3
_FEW_BINS = 10
"""Attributes with no more are tried in one call. All sets of their levels are listed."""
_BLOCK, _LEAST_COLUMNS = 64, 128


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


class _Climb:
    """Rules under improvement: each has a slot for each condition, with its attribute (or -1) and its bins."""

    def __init__(self, problems: Problems, bins: list[Bins], columns: Amounts, share: np.ndarray, beam: int) -> None:
        self.problems, self.bins = problems, bins
        self.codes = pad(np.array([*(one.codes for one in bins), 0 * bins[0].codes], np.int32), 1)
        # Padded columns let the rounds of a search, which have fewer and fewer, share their compiled code.
        room = runtime.power_of_two(len(problems.totals), _LEAST_COLUMNS)
        padded = jax.tree.map(lambda amounts: runtime.padded(pad(amounts, 1), room), columns)
        self.cells = runtime.Resident(RuleCells(self.codes, pad(share), padded))  # type: ignore[arg-type]
        self.conditions = [_widened(one.conditions()) for one in bins]
        self.owner = np.tile(np.arange(len(problems)), beam)
        self.value = np.full(len(self.owner), -np.inf)
        self.attributes = np.full((len(self.owner), 3), -1)
        self.chosen = np.ones((len(self.owner), 3, runtime.bucket(max(one.count for one in bins), 16)), bool)

    def _parents(self, rules: np.ndarray, others: list[int]) -> tuple[Parents]:
        problems, owners = self.problems, self.owner[rules]
        attributes, chosen = self.attributes[rules][:, others] % len(self.codes), self.chosen[rules][:, others]
        own = problems.column[owners], 1.0 * problems.sign[owners], problems.limits.take(owners)
        return (Parents(attributes, chosen, *own),)

    def _extended(self, ids: np.ndarray, others: list[int], number: int) -> tuple[np.ndarray, np.ndarray]:
        shared = self.cells, self.codes[number], self.conditions[number]
        block = runtime.block_size(48 * (self.codes.shape[1] + len(self.conditions[number])), 2**20, _BLOCK)
        ranked = not self.bins[number].all_subsets()
        return runtime.map_blocks(
            extend, len(ids), lambda at: self._parents(ids[at], others), shared, block=block, ranked=ranked
        )

    def _extended_together(self, ids: np.ndarray, others: list[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By the attribute's number, for those that have few bins, if there are several such."""
        small, cells = [number for number, bins in enumerate(self.bins) if bins.count <= _FEW_BINS], self.codes.shape[1]
        results: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        if len(small) < 2 or not len(ids):
            return results
        listed, width = max(len(self.conditions[at]) for at in small), max(self.bins[at].count for at in small)
        most = max(1, runtime.current().budget // (32 * _FEW_BINS * cells))
        block = runtime.block_size(48 * (cells + min(most, len(small)) * listed), 2**20, _BLOCK)
        for numbers in np.array_split(small, -(-len(small) // most)):
            conditions = np.stack([runtime.padded(self.conditions[at][:, :width], listed) for at in numbers])
            shared = self.cells, self.codes[numbers], conditions
            values, chosen = runtime.map_blocks(
                extend_by_many, len(ids), lambda at: self._parents(ids[at], others), shared, block=block
            )
            results |= {number: (values[:, at], chosen[:, at]) for at, number in enumerate(numbers.tolist())}
        return results

    def improve(self, active: np.ndarray, slot: int) -> None:
        """Put the best condition on any free attribute in one slot; of equal ones, the simplest."""
        others = [k for k in range(3) if k != slot]
        bar = self.value - TIE * np.abs(np.nan_to_num(self.value, neginf=0))
        together = self._extended_together(active, others)
        for number, bins in enumerate(self.bins):
            is_free = (self.attributes[active][:, others] != number).all(1)
            if not len(ids := active[is_free]):
                continue
            if number in together:
                value, chosen = (result[is_free] for result in together[number])
            else:
                value, chosen = self._extended(ids, others, number)
            wins = value > bar[ids]
            ids, value, chosen = ids[wins], value[wins], chosen[wins, : bins.count]
            self.value[ids], bar[ids] = value, value + TIE * np.abs(value)
            self.attributes[ids, slot] = np.where(chosen.all(1), -1, number)
            self.chosen[ids, slot, : bins.count] = chosen

    def rule(self, at: int) -> Rule:
        slots = sorted((number, k) for k, number in enumerate(self.attributes[at]) if number >= 0)
        return Rule(tuple(self.bins[number].condition(self.chosen[at, k]) for number, k in slots))


def search_rules(problems: Problems, depth: int = 3, most: int = MAX_RULES) -> Found:
    """Screen the conjunctions that fit in `most`, then improve the best, one condition at a time."""
    space = problems.space
    bins = [Bins.of(space.profiles, name, space.share) for name in space.profiles.columns]
    first, index = distinct_codes([one.codes for one in bins])
    bins = [replace(one, codes=one.codes[first]) for one in bins]
    columns, share, slots = problems.merged_by(index), merged(index, space.share), min(depth, len(bins))
    combinations, complete = _plan(bins, share, slots, most)
    has_parents = combinations[0][1].attribute >= 0
    starts = min(1 if complete else BEAM, len(combinations)) if has_parents else 0
    # A beam also climbs from no condition, so that it is never worse than the best single one.
    from_nothing = not (complete and has_parents)
    climb = _Climb(problems, bins, columns, share, starts + from_nothing)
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
                    climb.attributes[ids, slot] = np.where(chosen.all(1), -1, menu.attribute)
                    climb.chosen[ids, slot, : chosen.shape[1]] = chosen
        active = np.arange(len(climb.owner))
        for _ in range(1 if complete else _SWEEPS):
            before = climb.value.copy()
            for slot in range(2, 2 - slots, -1):
                climb.improve(active, slot)
            active = np.flatnonzero(climb.value > before + TIE * np.abs(np.nan_to_num(before, neginf=0)))
            advance(1)
    values = climb.value.reshape(-1, len(problems))
    lengths = (climb.attributes >= 0).sum(1).reshape(values.shape)
    best = values.max(0)
    winners = np.where(values >= best - TIE * np.abs(best), lengths, 4).argmin(0)
    how = "beam" if not complete else "exact" if all(one.whole for one in bins) else "exact on bins"
    subgroup = functools.cache(lambda at: climb.rule(winners[at] * len(problems) + at))
    return Found(f"{'marginal' if depth == 1 else 'rule'} ({how})", best, subgroup)
