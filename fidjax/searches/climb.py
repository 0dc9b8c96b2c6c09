"""Drive the kernel that improves rules. Every search for a rule ends here, and a resample is one more problem."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import Bins
from fidjax.encoding.subgroups import Interval, Levels, Rule
from fidjax.engine.climb import EMPTY, SLOTS, FewBins, Goals, ManyLevels, Menu, Ordered, RuleCells, Rules, climb_steps
from fidjax.engine.objective import Amounts
from fidjax.searches.complexity import condition_lengths
from fidjax.searches.problems import BinnedCells, Found, Problems, pad

MAX_STEPS = 3 * SLOTS
_FEW_BINS = 10
"""All sets of so many levels are listed."""
_FEW_ATTRIBUTES = 8
_WIDTH_STEP = 32
"""Room for bins costs little, and every other width is a program to compile."""
_BLOCK, _BLOCKS_IN_A_CALL, _COLUMNS = 32, 16, 1024

Ids = Int[np.ndarray, "n"]


def _stacked(arrays: list[np.ndarray], *widths: int) -> np.ndarray:
    """Padded to one shape, whose last axes have these `widths`."""
    shape = runtime.bucket(max(map(len, arrays)), 16), *widths
    return np.array([np.pad(array, [(0, room) for room in np.subtract(shape, array.shape)]) for array in arrays])


def _names(bins: Bins, width: int) -> Float[np.ndarray, "width"]:
    """A pool cannot be named, so it counts for more than all the other levels together."""
    return runtime.padded(np.where(np.arange(bins.count) < len(bins.levels), 1.0, bins.count), width)


def menus_of(bins: list[Bins], width: int) -> tuple[Menu, ...]:
    is_few = np.array([one.count <= _FEW_BINS for one in bins])
    is_number = np.array([one.edges is not None for one in bins])

    def lengths(attributes: Ids) -> np.ndarray:
        return _stacked([condition_lengths(bins[at], bins[at].conditions()) for at in attributes])

    menus: list[Menu] = []
    if len(few := np.flatnonzero(is_few)):
        listed_bins = runtime.bucket(max(bins[at].count for at in few), 4)
        menus.append(FewBins(few, _stacked([bins[at].conditions() for at in few], listed_bins), lengths(few)))
    if len(ordered := np.flatnonzero(~is_few & is_number)):
        runs = _stacked([bins[at].runs() for at in ordered], 2).astype(np.int32)
        menus.append(Ordered(ordered, start=runs[..., 0], stop=runs[..., 1], lengths=lengths(ordered)))
    if len(crowded := np.flatnonzero(~is_few & ~is_number)):
        menus.append(ManyLevels(crowded, np.array([_names(bins[at], width) for at in crowded])))
    return tuple(menus)


def _together(menu: Menu, cells: int, block: int) -> int:
    """How many of its attributes are tried at once. On a CPU, only the products of many small ones gain from that."""
    where = runtime.current()
    if where.on_cpu and not (isinstance(menu, FewBins) and len(menu.attribute) > _FEW_ATTRIBUTES):
        return 1
    conditions = 3 * menu.names.shape[1] if isinstance(menu, ManyLevels) else menu.lengths.shape[1]
    bytes_each = 32 * block * conditions + 8 * cells * (_FEW_BINS + (0 if where.on_cpu else 3 * block))
    fits = where.budget // (2 * where.blocks_in_flight * bytes_each)
    return min(runtime.power_of_two_within(fits), len(menu.attribute))


def _steps_in_a_call() -> int:
    """A CPU gains from dropping the finished rules after each step. An accelerator would wait for that."""
    return 1 if runtime.current().on_cpu else SLOTS


def _room_for_columns(columns: int, cells: int) -> int:
    """On a CPU, room that is not read costs nothing. So it is always the same, and all searches share one program."""
    room = runtime.block_size(32 * cells, 2**20, _COLUMNS)
    return room if runtime.current().on_cpu else min(room, runtime.power_of_two(columns, _COLUMNS // 8))


def _in_room(columns: Float[np.ndarray, "columns cells"], room: int) -> Float[np.ndarray, "room cells"]:
    placed = runtime.aligned((room, columns.shape[1]), columns.dtype)
    placed[: len(columns)] = columns
    return placed


def goals_of(problems: Problems, depth: int = SLOTS) -> Goals:
    """With no price, and with every attribute allowed."""
    count, attributes = len(problems), len(problems.space.profiles.columns)
    return Goals(
        column=problems.column,
        sign=1.0 * problems.sign,
        band=problems.limits,
        price=np.zeros(count),
        depth=np.full(count, depth),
        allowed=np.ones((count, attributes), bool),
    )


@dataclass(frozen=True)
class Climb:
    """Rules under improvement, each with its goal. The methods that step or put change `rules` in place."""

    cells: BinnedCells
    columns: Amounts
    """Over those cells."""
    goals: Goals
    rules: Rules
    resident: runtime.Resident[RuleCells]

    @classmethod
    def of(cls, cells: BinnedCells, columns: Amounts, goals: Goals) -> Self:
        """The rules start with no condition."""
        count, most_bins = len(goals.column), max(one.count for one in cells.bins)
        width = _WIDTH_STEP * runtime.bucket(-(-most_bins // _WIDTH_STEP), 1)
        rules = Rules(
            attributes=np.full((count, SLOTS), EMPTY),
            chosen=np.ones((count, SLOTS, width), bool),
            lengths=np.zeros((count, SLOTS)),
            value=np.full(count, -np.inf),
            pending=np.full(count, SLOTS),
        )
        codes = pad(np.array([one.codes for one in cells.bins], np.int32), 1)
        resident = runtime.Resident(RuleCells(codes, pad(cells.share), menus_of(cells.bins, width)))
        return cls(cells, columns, goals, rules, resident)

    def __len__(self) -> int:
        return len(self.goals.column)

    @property
    def values(self) -> Float[np.ndarray, "rules"]:
        return np.asarray(self.rules.value)

    @property
    def lengths(self) -> Float[np.ndarray, "rules"]:
        return np.sum(self.rules.lengths, 1)

    def take(self, ids: Ids) -> Self:
        goals, rules = jax.tree.map(lambda field: field[ids], (self.goals, self.rules))
        return replace(self, goals=goals, rules=rules)

    def toward(self, goals: Goals) -> Self:
        """A copy of the rules, for other goals. The next step tells whether each is still allowed."""
        rules = jax.tree.map(np.copy, self.rules)
        rules.value[:], rules.pending[:] = -np.inf, SLOTS
        return replace(self, goals=goals, rules=rules)

    def put(self, ids: Ids, slot: int, attribute: int, chosen: Bool[np.ndarray, "n bins"]) -> None:
        is_empty = np.asarray(chosen.all(1))
        self.rules.attributes[ids, slot] = np.where(is_empty, EMPTY, attribute)
        self.rules.chosen[ids, slot] = runtime.padded(chosen, self.rules.chosen.shape[2], 1) | is_empty[:, None]
        self.rules.lengths[ids, slot] = ~is_empty * condition_lengths(self.cells.bins[attribute], chosen)

    def _distinct(self, ids: Ids, owners: Int[np.ndarray, "rules"]) -> Ids:
        """Rules with one owner often meet, and then one of them is enough."""
        attributes, chosen = self.rules.attributes[ids], np.packbits(self.rules.chosen[ids], axis=2)
        order = np.argsort(attributes, 1)
        in_order = np.take_along_axis(attributes, order, 1), np.take_along_axis(chosen, order[..., None], 1)
        keys = np.hstack([field.reshape(len(ids), -1).view(np.uint8) for field in (owners[ids], *in_order)])
        return ids[np.sort(np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1])]

    def _advance(self, ids: Ids, columns: runtime.Resident[Amounts], first_column: int, steps: int) -> None:
        cells, width = self.resident.arrays, self.rules.chosen.shape[2]
        ids = ids[np.lexsort(np.sort(self.rules.attributes[ids, 1:]).T)]

        def take(at: np.ndarray) -> tuple[Rules, Goals]:
            block = self.take(ids[at])
            return block.rules, block.goals._replace(column=block.goals.column - first_column)

        bytes_each = 128 * len(cells.share) + 32 * width**2 + len(cells.codes) * width
        block = runtime.block_size(bytes_each, len(self), _BLOCK, steady=True)
        together = tuple(_together(menu, len(cells.share), block) for menu in cells.menus)
        after = runtime.map_blocks(
            climb_steps,
            len(ids),
            take,
            (self.resident, columns, np.int32(steps)),
            block=block,
            blocks_in_a_call=_BLOCKS_IN_A_CALL,
            together=together,
            most=_steps_in_a_call(),
        )
        for field, stepped in zip(self.rules, after, strict=True):
            field[ids] = stepped

    def run(self, steps: int = MAX_STEPS, owners: Int[np.ndarray, "rules"] | None = None) -> Self:
        """Until no rule can gain, or for so many steps. Rules that have one of the `owners` in common have one goal."""
        room = _room_for_columns(len(self.columns.totals), len(self.resident.arrays.share))
        at_once = _steps_in_a_call() if owners is None else 1  # rules that meet are dropped after every step
        for group in np.unique(self.goals.column // room):
            span, active = slice(group * room, (group + 1) * room), np.flatnonzero(self.goals.column // room == group)
            columns = jax.tree.map(lambda amounts: _in_room(pad(amounts, 1), room), self.columns.take(span))
            resident = runtime.Resident(columns)
            for taken in range(0, steps, at_once):
                self._advance(active, resident, span.start, min(at_once, steps - taken))
                if not len(active := active[self.rules.pending[active] > 0]):
                    break
                active = active if owners is None else self._distinct(active, owners)
        return self

    def simplified(self, prices: Float[np.ndarray, "rules"], among: Bool[np.ndarray, "rules"]) -> Self:
        """A copy in which some rules lose the parts that add less than their price, and choose the others again."""
        rules, ids = jax.tree.map(np.copy, self.rules), np.flatnonzero(among)
        priced = self.toward(self.goals._replace(price=prices)).take(ids).run()
        for field, changed in zip(rules, priced.rules, strict=True):
            field[ids] = changed
        return replace(self, rules=rules)

    def members(self, ids: Ids | slice) -> Bool[np.ndarray, "n cells"]:
        """Over the binned cells."""
        attributes, chosen = self.rules.attributes[ids], self.rules.chosen[ids]
        inside = np.ones((len(attributes), len(self.cells.share)), bool)
        for number, bins in enumerate(self.cells.bins):
            rules, slots = np.nonzero(attributes == number)
            inside[rules] &= chosen[rules, slots].take(bins.codes, 1)
        return inside

    def totals(self, amounts: Float[np.ndarray, "cells *columns"]) -> Float[np.ndarray, "rules *columns"]:
        """Of each rule's cells."""
        spans = runtime.spans(len(self), 16 * len(amounts))
        return np.concatenate([self.members(span) @ amounts for span in spans])

    def built(self, ids: Ids) -> list[Rule]:
        """Some rules in the user's terms. They share most of their conditions, and each is built once."""
        attributes, width = self.rules.attributes[ids], self.rules.chosen.shape[2]
        masks = self.rules.chosen[ids].view(f"V{width}")[..., 0]

        @functools.cache
        def condition(attribute: int, mask: bytes) -> Interval | Levels:
            return self.cells.bins[attribute].condition(np.frombuffer(mask, bool))

        slots = (sorted(zip(*rule, strict=True)) for rule in zip(attributes.tolist(), masks.tolist(), strict=True))
        return [Rule(tuple(condition(*slot) for slot in rule if slot[0] != EMPTY)) for rule in slots]

    def rule(self, at: int) -> Rule:
        return self.built(np.array([at]))[0]

    def found(self, method: str) -> Found:
        return Found(method, self.values, self.lengths, self.built)
