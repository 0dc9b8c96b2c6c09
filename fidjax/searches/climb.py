"""Drive the kernel that improves rules, one sweep of their slots at a time."""

import jax
import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.encoding.bins import Bins
from fidjax.encoding.subgroups import Rule
from fidjax.engine.climb import EMPTY, SLOTS, FewBins, Goals, ManyLevels, Menu, Ordered, RuleCells, Rules, sweep_slots
from fidjax.engine.objective import TIE, Amounts
from fidjax.searches.problems import Problems, pad

_FEW_BINS = 10
"""All sets of so many levels are listed."""
_BLOCK, _LEAST_COLUMNS = 32, 128


def _stacked(arrays: list[np.ndarray], *widths: int) -> np.ndarray:
    """Padded to one shape, whose last axes have these `widths`."""
    shape = runtime.bucket(max(map(len, arrays)), 16), *widths
    return np.array([np.pad(own, [(0, room) for room in np.subtract(shape, own.shape)]) for own in arrays])


def _menus(bins: list[Bins], width: int) -> tuple[Menu, ...]:
    is_few = np.array([one.count <= _FEW_BINS for one in bins])
    is_number = np.array([one.edges is not None for one in bins])
    menus: list[Menu] = []
    if len(few := np.flatnonzero(is_few)):
        own_width = runtime.bucket(max(bins[at].count for at in few), 4)
        menus.append(FewBins(few, _stacked([bins[at].conditions() for at in few], own_width)))
    if len(ordered := np.flatnonzero(~is_few & is_number)):
        runs = _stacked([bins[at].runs() for at in ordered], 2).astype(np.int32)
        menus.append(Ordered(ordered, start=runs[..., 0], stop=runs[..., 1]))
    if len(crowded := np.flatnonzero(~is_few & ~is_number)):
        menus.append(ManyLevels(crowded, _stacked([bins[at].conditions() for at in crowded], width)))
    return tuple(menus)


def _together(menu: Menu, cells: int, block: int) -> int:
    """How many of its attributes a step tries. On a CPU, only matrix products gain from more than one."""
    where, conditions = runtime.current(), menu.start if isinstance(menu, Ordered) else menu.conditions
    if where.on_cpu and not isinstance(menu, FewBins):
        return 1
    bytes_each = 32 * block * conditions.shape[1] + 8 * cells * (_FEW_BINS + (0 if where.on_cpu else 3 * block))
    fits = where.budget // (2 * where.blocks_in_flight * bytes_each)
    return min(runtime.power_of_two_within(fits), len(menu.attribute))


class Climb:
    """Rules under improvement. Each problem has `beam` of them, which start with no condition."""

    def __init__(
        self,
        problems: Problems,
        bins: list[Bins],
        columns: Amounts,
        share: Float[np.ndarray, "cells"],
        slots: int,
        beam: int,
    ) -> None:
        self.bins, self.owner = bins, np.tile(np.arange(len(problems)), beam)
        self.goals = Goals(problems.column, 1.0 * problems.sign, problems.limits)
        count, width = len(self.owner), runtime.bucket(max(one.count for one in bins), 16)
        self.rules = Rules(
            np.full((count, SLOTS), EMPTY), np.ones((count, SLOTS, width), bool), np.full(count, -np.inf)
        )
        totals = np.asarray(columns.totals)
        units = np.maximum(np.abs(totals).sum(1), 1e-300)
        columns, self.units = columns._replace(totals=totals / units[:, None]), units[problems.column[self.owner]]
        # Padded columns let the rounds of a search, which have fewer and fewer, share their compiled code.
        room = runtime.power_of_two(len(problems.totals), _LEAST_COLUMNS)
        cells = RuleCells(
            codes=pad(np.array([one.codes for one in bins], np.int32), 1),
            bin_counts=np.array([one.count for one in bins]),
            share=pad(share),
            columns=jax.tree.map(lambda amounts: runtime.padded(pad(amounts, 1), room), columns),
            menus=_menus(bins, width),
            slots=np.array(slots),
        )
        self.cells = runtime.Resident(cells)
        self.block = runtime.block_size(128 * len(cells.share) + 32 * width**2 + len(bins) * width, 2**20, _BLOCK)
        self.together = tuple(_together(menu, len(cells.share), self.block) for menu in cells.menus)

    @property
    def values(self) -> Float[np.ndarray, "rules"]:
        return self.rules.value * self.units

    def put(self, ids: Int[np.ndarray, "n"], slot: int, attribute: int, chosen: np.ndarray) -> None:
        self.rules.attributes[ids, slot] = np.where(chosen.all(1), EMPTY, attribute)
        self.rules.chosen[ids, slot, : chosen.shape[1]] = chosen

    def _distinct(self, ids: Int[np.ndarray, "n"]) -> Int[np.ndarray, "fewer"]:
        """The rules of a problem's beam often meet, and then one of them is enough."""
        attributes, chosen = self.rules.attributes[ids], np.packbits(self.rules.chosen[ids], axis=2)
        order = np.argsort(attributes, 1)
        in_order = np.take_along_axis(attributes, order, 1), np.take_along_axis(chosen, order[..., None], 1)
        keys = np.hstack([own.reshape(len(ids), -1).view(np.uint8) for own in (self.owner[ids], *in_order)])
        return ids[np.sort(np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1])]

    def sweep(self, ids: Int[np.ndarray, "n"]) -> Int[np.ndarray, "fewer"]:
        """Returns those of the rules that gained."""
        if not len(ids):
            return ids
        ids = self._distinct(ids)

        def take(at: np.ndarray) -> tuple[Rules, Goals]:
            own, owners = ids[at], self.owner[ids[at]]
            return Rules(*(field[own] for field in self.rules)), jax.tree.map(lambda field: field[owners], self.goals)

        before = self.rules.value[ids]
        after = runtime.map_blocks(sweep_slots, len(ids), take, (self.cells,), block=self.block, together=self.together)
        for field, swept in zip(self.rules, after, strict=True):
            field[ids] = swept
        return ids[after.value > before + TIE * np.abs(np.nan_to_num(before, neginf=0))]

    def rule(self, at: int) -> Rule:
        slots = sorted((number, slot) for slot, number in enumerate(self.rules.attributes[at]) if number != EMPTY)
        return Rule(tuple(self.bins[number].condition(self.rules.chosen[at, slot]) for number, slot in slots))
