"""Improve conjunctions: put the best condition, on any free attribute, in each of a rule's slots in turn.

Inside the kernel the rules lie along the last axis, so that every gather and scatter moves whole rows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from fidjax.engine.arrays import AnyArray
from fidjax.engine.objective import TIE, Amounts, Band, signed_square
from fidjax.runtime import HIGHEST

SLOTS = 3
EMPTY = -1
"""The attribute of a slot that has no condition."""

ByBin = Float[Array, "bins rules"]


class Rules(NamedTuple):
    attributes: Int[AnyArray, "rules slots"]
    chosen: Bool[AnyArray, "rules slots bins"]
    """The bins that each condition takes in."""
    value: Float[AnyArray, "rules"]
    """The objective; -inf before the first sweep."""


class Goals(NamedTuple):
    """What each rule is to maximise."""

    column: Int[AnyArray, "rules"]
    sign: Float[AnyArray, "rules"]
    band: Band


class _Sums(NamedTuple):
    """By cell, by bin or by condition; and then by rule."""

    mass: Array
    totals: Array
    information: Array | None


def _rows(array: Shaped[Array, "n *rest"], at: Int[AnyArray, "*places"]) -> Array:
    return array.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _by_bin(by_cell: _Sums, codes: Int[AnyArray, "cells"], bins: int) -> _Sums:
    return jax.tree.map(lambda own: jax.ops.segment_sum(own, codes, bins, mode="promise_in_bounds"), by_cell)


def _product(indicators: Bool[AnyArray, "sets members"], sums: _Sums) -> _Sums:
    return jax.tree.map(lambda own: jnp.matmul(indicators.astype(own.dtype), own, precision=HIGHEST), sums)


def _first_best(values: Float[Array, "options rules"]) -> tuple[Float[Array, "rules"], Int[Array, "rules"]]:
    """Of equal options, the first wins."""
    best, places = values.max(0), jnp.arange(len(values), dtype=jnp.int32)[:, None]
    return best, jnp.where(values >= best - TIE * jnp.abs(best), places, len(values) - 1).min(0)


def _best(by_condition: _Sums, band: Band) -> tuple[Float[Array, "rules"], Int[Array, "rules"]]:
    mass, totals, information = by_condition
    square, at = _first_best(signed_square(totals, mass, mass if information is None else information, band))
    return jnp.sign(square) * jnp.sqrt(jnp.abs(square)), at


class Offer(NamedTuple):
    """An attribute's best condition for each rule."""

    value: Float[Array, "*attributes rules"]
    chosen: Bool[Array, "*attributes rules bins"]


class FewBins(NamedTuple):
    """Attributes whose conditions can all be listed. A matrix product bins them faster than a scatter does."""

    attribute: Int[AnyArray, "*attributes"]
    conditions: Bool[AnyArray, "*attributes conditions bins"]

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], band: Band, bins: int) -> Offer:
        own_bins = self.conditions.shape[1]
        binned = _product(codes == jnp.arange(own_bins)[:, None], by_cell)
        value, at = _best(_product(self.conditions, binned), band)
        return Offer(value, jnp.pad(self.conditions[at], ((0, 0), (0, bins - own_bins))))


class Ordered(NamedTuple):
    """Numeric attributes. A condition is a run of bins, so its sums are differences of running sums."""

    attribute: Int[AnyArray, "*attributes"]
    start: Int[AnyArray, "*attributes conditions"]
    stop: Int[AnyArray, "*attributes conditions"]

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], band: Band, bins: int) -> Offer:
        before = _product(jnp.tri(bins + 1, bins, -1, bool), _by_bin(by_cell, codes, bins))
        value, at = _best(jax.tree.map(lambda own: _rows(own, self.stop) - _rows(own, self.start), before), band)
        places = jnp.arange(bins)
        return Offer(value, (places >= self.start[at, None]) & (places < self.stop[at, None]))


class ManyLevels(NamedTuple):
    """Categories with too many sets of levels to list. The sets of the levels with the best means compete too."""

    attribute: Int[AnyArray, "*attributes"]
    conditions: Bool[AnyArray, "*attributes conditions bins"]

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], band: Band, bins: int) -> Offer:
        binned, count = _by_bin(by_cell, codes, bins), len(self.conditions)
        weight = binned.mass if binned.information is None else binned.information
        order = jnp.argsort(jnp.where(weight > 0, -binned.totals / weight, jnp.inf), axis=0)

        def with_ranked(listed: Array, own: ByBin) -> Array:
            return jnp.concatenate([listed, jnp.take_along_axis(own, order, 0).cumsum(0)])

        value, at = _best(jax.tree.map(with_ranked, _product(self.conditions, binned), binned), band)
        last_rank = (at - count)[:, None]
        ranked = last_rank >= jnp.argsort(order, axis=0).T
        return Offer(value, jnp.where(last_rank >= 0, ranked, self.conditions[jnp.minimum(at, count - 1)]))


Menu = FewBins | Ordered | ManyLevels


class RuleCells(NamedTuple):
    """What all of a search's rules are scored on. It goes to the device once."""

    codes: Int[AnyArray, "attributes cells"]
    """Each cell's bin."""
    bin_counts: Int[AnyArray, "attributes"]
    share: Float[AnyArray, "cells"]
    columns: Amounts
    """Their totals are about 1 in size, so that squares neither overflow nor vanish."""
    menus: tuple[Menu, ...]
    """Each attribute is in one."""
    slots: Int[AnyArray, ""]
    """The conditions that a rule may have. They fill the last slots."""


def _holds(attribute: Int[Array, "rules"], chosen: Bool[Array, "rules bins"], cells: RuleCells) -> Array:
    codes = _rows(jnp.asarray(cells.codes), jnp.maximum(attribute, 0))
    inside = jnp.take_along_axis(chosen, codes, 1, mode="promise_in_bounds", wrap_negative_indices=False)
    return inside.T | (attribute == EMPTY)


def _offers(by_cell: _Sums, cells: RuleCells, band: Band, bins: int, together: tuple[int, ...]) -> Offer:
    """In the attributes' own order."""

    def offer(own: Menu) -> Offer:
        return own.offer(by_cell, jnp.asarray(cells.codes)[own.attribute], band, bins)

    offers = [
        lax.map(offer, menu, batch_size=size if size > 1 else None)
        for menu, size in zip(cells.menus, together, strict=True)
    ]
    order = jnp.argsort(jnp.concatenate([menu.attribute for menu in cells.menus]))
    return jax.tree.map(lambda *fields: jnp.concatenate(fields)[order], *offers)


def sweep_slots(rules: Rules, goals: Goals, cells: RuleCells, *, together: tuple[int, ...]) -> Rules:
    """Visit each slot once, from the last. Of equal conditions, the simplest wins, and the first attribute's.

    `together` says how many of each menu's attributes are tried in one step.
    """
    totals, information = jax.tree.map(lambda own: own[goals.column].T, cells.columns)
    everyone = _Sums(jnp.asarray(cells.share)[:, None], goals.sign * totals, information)
    each, bins, numbers = jnp.arange(len(rules.value)), rules.chosen.shape[2], jnp.arange(len(cells.codes))

    def visit(turn: Array, state: tuple[Rules, Array, Array]) -> tuple[Rules, Array, Array]:
        before, first_holds, second_holds = state
        attributes, chosen, value = map(jnp.asarray, before)
        slot, inside = SLOTS - 1 - turn, first_holds & second_holds
        by_cell = jax.tree.map(lambda own: jnp.where(inside, own, 0), everyone)
        offers = _offers(by_cell, cells, goals.band, bins, together)
        is_free = (attributes.at[:, slot].set(EMPTY) != numbers[:, None, None]).all(2)
        best, winner = _first_best(jnp.where(is_free, offers.value, -jnp.inf))
        # An equal condition wins too, since it may be simpler than the one in the slot.
        wins = best > value - TIE * jnp.abs(jnp.nan_to_num(value, neginf=0))
        offered = offers.chosen[winner, each] | (jnp.arange(bins) >= cells.bin_counts[winner, None])
        attribute = jnp.where(wins, jnp.where(offered.all(1), EMPTY, winner), attributes[:, slot])
        offered = jnp.where(wins[:, None], offered, chosen[:, slot])
        attribute = attribute.astype(attributes.dtype)
        after = Rules(
            attributes.at[:, slot].set(attribute), chosen.at[:, slot].set(offered), jnp.where(wins, best, value)
        )
        # The slot that comes next is let go, and this one takes its place among those that hold.
        return after, second_holds, _holds(attribute, offered, cells)

    held = (
        _holds(jnp.asarray(rules.attributes)[:, slot], jnp.asarray(rules.chosen)[:, slot], cells) for slot in (1, 0)
    )
    return lax.fori_loop(0, cells.slots, visit, (rules, *held))[0]
