"""The step of the rule search: put the best condition, on any free attribute, in one of a rule's slots.

A rule's worth is the signed square of its objective, less a price for its length. Repeated steps are coordinate ascent.
Inside the kernel the rules lie along the last axis, so that every gather and scatter moves whole rows.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from fidjax.engine.arrays import AnyArray
from fidjax.engine.loop import choose
from fidjax.engine.objective import TIE, Amounts, Band, signed_square
from fidjax.runtime import HIGHEST

SLOTS = 3
EMPTY = -1
"""The attribute of a slot that has no condition."""
END_LENGTH, LEVEL_LENGTH = 0.7, 0.3
"""What an interval's second end and each further level count, as parts of a condition."""


class Rules(NamedTuple):
    """A step fills the first slot anew, and moves it to the end."""

    attributes: Int[AnyArray, "rules slots"]
    chosen: Bool[AnyArray, "rules slots bins"]
    """The bins that each condition takes in."""
    lengths: Float[AnyArray, "rules slots"]
    value: Float[AnyArray, "rules"]
    """The objective; -inf until a step has found a rule that is allowed."""
    pending: Int[AnyArray, "rules"]
    """The steps without a gain that it still takes to show a local optimum."""


class Goals(NamedTuple):
    """What each rule is to maximise."""

    column: Int[AnyArray, "rules"]
    sign: Float[AnyArray, "rules"]
    band: Band
    price: Float[AnyArray, "rules"]
    """Of a condition, in the square of the objective."""
    depth: Int[AnyArray, "rules"]
    """The most conditions."""
    allowed: Bool[AnyArray, "rules attributes"]


class _Sums(NamedTuple):
    """By cell, by bin or by condition; and then by rule."""

    mass: Array
    totals: Array
    information: Array | None

    @property
    def weight(self) -> Array:
        return self.mass if self.information is None else self.information

    def square(self, band: Band) -> Array:
        return signed_square(self.totals, self.mass, self.weight, band)


def _rows(array: Shaped[Array, "n *rest"], at: Int[AnyArray, "*places"]) -> Array:
    return array.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _by_bin(by_cell: _Sums, codes: Int[AnyArray, "cells"], bins: int) -> _Sums:
    return jax.tree.map(lambda amounts: jax.ops.segment_sum(amounts, codes, bins, mode="promise_in_bounds"), by_cell)


def _product(indicators: Bool[AnyArray, "sets members"], sums: _Sums) -> _Sums:
    return jax.tree.map(lambda amounts: jnp.matmul(indicators.astype(amounts.dtype), amounts, precision=HIGHEST), sums)


def _first_best(values: Float[Array, "options rules"]) -> tuple[Float[Array, "rules"], Int[Array, "rules"]]:
    """Of equal options, the first wins."""
    best, places = values.max(0), jnp.arange(len(values), dtype=jnp.int32)[:, None]
    return best, jnp.where(values >= best - TIE * jnp.abs(best), places, len(values) - 1).min(0)


def _best(by_condition: _Sums, lengths: Float[AnyArray, "conditions _"], goals: Goals) -> tuple[Array, Array]:
    return _first_best(by_condition.square(goals.band) - goals.price * lengths)


class Offer(NamedTuple):
    """An attribute's best condition for each rule."""

    worth: Float[Array, "*attributes rules"]
    """Without the price of the rule's other conditions."""
    length: Float[Array, "*attributes rules"]
    chosen: Bool[Array, "*attributes rules bins"]

    @classmethod
    def empty(cls, worth: Float[Array, "rules"], bins: int) -> "Offer":
        return cls(worth, jnp.zeros_like(worth), jnp.ones((len(worth), bins), bool))


class FewBins(NamedTuple):
    """Attributes whose conditions can all be listed. A matrix product bins them faster than a scatter does."""

    attribute: Int[AnyArray, "*attributes"]
    conditions: Bool[AnyArray, "*attributes conditions bins"]
    lengths: Float[AnyArray, "*attributes conditions"]

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], goals: Goals, bins: int) -> Offer:
        listed_bins = self.conditions.shape[1]
        binned = _product(codes == jnp.arange(listed_bins)[:, None], by_cell)
        worth, at = _best(_product(self.conditions, binned), self.lengths[:, None], goals)
        return Offer(worth, self.lengths[at], jnp.pad(self.conditions[at], ((0, 0), (0, bins - listed_bins))))


class Ordered(NamedTuple):
    """Numeric attributes. A condition is a run of bins, so its sums are differences of running sums."""

    attribute: Int[AnyArray, "*attributes"]
    start: Int[AnyArray, "*attributes conditions"]
    stop: Int[AnyArray, "*attributes conditions"]
    lengths: Float[AnyArray, "*attributes conditions"]

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], goals: Goals, bins: int) -> Offer:
        before = _product(jnp.tri(bins + 1, bins, -1, bool), _by_bin(by_cell, codes, bins))
        runs = jax.tree.map(lambda sums: _rows(sums, self.stop) - _rows(sums, self.start), before)
        (worth, at), places = _best(runs, self.lengths[:, None], goals), jnp.arange(bins)
        return Offer(worth, self.lengths[at], (places >= self.start[at, None]) & (places < self.stop[at, None]))


class ManyLevels(NamedTuple):
    """Categories with too many sets of levels to list, at the cost of a sort.

    A condition is one level, all but one, or the best levels down to some rank.
    """

    attribute: Int[AnyArray, "*attributes"]
    names: Float[AnyArray, "*attributes bins"]
    """How many levels a condition must name to list each bin: 1, or more for a bin that pools the rare ones."""

    def offer(self, by_cell: _Sums, codes: Int[Array, "cells"], goals: Goals, bins: int) -> Offer:
        binned, is_priced = _by_bin(by_cell, codes, bins), goals.price > 0
        # Levels rank by their effect. Where each has a price, a tiny one cannot pay it, so they rank by their z-score.
        merit = binned.totals / jnp.where(is_priced, jnp.sqrt(binned.weight), binned.weight)
        order = jnp.argsort(jnp.where(binned.weight > 0, -merit, jnp.where(is_priced, 0, jnp.inf)), axis=0)

        def by_condition(by_bin: Float[Array, "bins _"]) -> Float[Array, "conditions rules"]:
            by_bin = jnp.broadcast_to(by_bin, order.shape)
            return jnp.concatenate([by_bin, by_bin.sum(0) - by_bin, jnp.take_along_axis(by_bin, order, 0).cumsum(0)])

        named = by_condition(jnp.asarray(self.names)[:, None])
        lengths = 1 + LEVEL_LENGTH * (jnp.minimum(named, self.names.sum() - named) - 1)
        worth, at = _best(jax.tree.map(by_condition, binned), lengths, goals)
        (kind, place), places, each = jnp.divmod(at[:, None], bins), jnp.arange(bins), jnp.arange(len(at))
        ranked = jnp.zeros((len(at), bins), bool).at[each[:, None], order.T].set(places <= place)
        return Offer(worth, lengths[at, each], jnp.where(kind == 2, ranked, (places == place) == (kind == 0)))


Menu = FewBins | Ordered | ManyLevels


class RuleCells(NamedTuple):
    """The cells that rules are scored on."""

    codes: Int[AnyArray, "attributes cells"]
    """Each cell's bin."""
    share: Float[AnyArray, "cells"]
    menus: tuple[Menu, ...]
    """Each attribute is in one."""


def _holds(rules: Rules, slot: int, cells: RuleCells) -> Bool[Array, "cells rules"]:
    attribute, chosen = rules.attributes[:, slot], rules.chosen[:, slot]
    codes = _rows(jnp.asarray(cells.codes), jnp.maximum(attribute, 0))
    return jax.vmap(_rows)(jnp.asarray(chosen), codes).T | (attribute == EMPTY)


def members_of(rules: Rules, cells: RuleCells) -> Bool[Array, "rules cells"]:
    return jnp.stack([_holds(rules, slot, cells) for slot in range(SLOTS)]).all(0).T


def _offers(rules: Rules, goals: Goals, cells: RuleCells, by_cell: _Sums, together: tuple[int, ...]) -> Offer:
    """The offer of no condition, and then each attribute's."""
    held, bins = rules.attributes[:, 1:], rules.chosen.shape[2]
    has_room = (held != EMPTY).sum(1) < goals.depth

    def offer(menu: Menu, is_alone: bool) -> Offer:
        is_free = jnp.asarray(goals.allowed)[:, menu.attribute] & (held != menu.attribute).all(1) & has_room
        tried = partial(menu.offer, by_cell, jnp.asarray(cells.codes)[menu.attribute], goals, bins)
        # Rules that hold the same attributes come together, so a whole block can often skip one. Among several
        # attributes at once, a `cond` would skip nothing, and would copy the cells' sums for each.
        skipped = partial(Offer.empty, jnp.zeros_like(rules.value), bins)
        best = lax.cond(is_free.any(), tried, skipped) if is_alone else tried()
        return best._replace(worth=jnp.where(is_free, best.worth, -jnp.inf))

    whole = jax.tree.map(lambda amounts: amounts.sum(0, keepdims=True), by_cell).square(goals.band)[0]
    offers = [jax.tree.map(lambda field: field[None], Offer.empty(whole, bins))] + [
        lax.map(partial(offer, is_alone=size == 1), menu, batch_size=size if size > 1 else None)
        for menu, size in zip(cells.menus, together, strict=True)
    ]
    numbers = jnp.concatenate([jnp.array([EMPTY]), *(menu.attribute for menu in cells.menus)])
    order = jnp.zeros_like(numbers).at[numbers - EMPTY].set(jnp.arange(len(numbers)))
    return jax.tree.map(lambda *fields: jnp.concatenate(fields)[order], *offers)


def improve_rules(
    rules: Rules, goals: Goals, cells: RuleCells, columns: Amounts, *, together: tuple[int, ...]
) -> Rules:
    """One step. Of equal conditions, the simplest wins, and the first attribute's.

    `together` says how many of each menu's attributes are tried at once.
    """
    totals, information = jax.tree.map(lambda amounts: amounts[goals.column].T, columns)
    everyone = _Sums(jnp.asarray(cells.share)[:, None], goals.sign * totals, information)
    inside = _holds(rules, 1, cells) & _holds(rules, 2, cells)
    offers = _offers(
        rules, goals, cells, jax.tree.map(lambda amounts: jnp.where(inside, amounts, 0), everyone), together
    )
    winner = _first_best(offers.worth)[1]
    best = jax.tree.map(lambda field: field[winner, jnp.arange(len(winner))], offers)

    present = rules.value * jnp.abs(rules.value) - goals.price * rules.lengths[:, 0]
    margin = TIE * jnp.abs(jnp.where(jnp.isfinite(present), present, 0))
    # An equal condition wins too, since it may be simpler than the one in the slot.
    wins, square = best.worth > present - margin, best.worth + goals.price * best.length

    def turned(slots: AnyArray, offered: Array) -> Array:
        first = jax.vmap(jnp.where)(wins, offered.astype(slots.dtype), slots[:, 0])
        return jnp.concatenate([slots[:, 1:], first[:, None]], 1)

    return Rules(
        attributes=turned(rules.attributes, winner + EMPTY),
        chosen=turned(rules.chosen, best.chosen),
        lengths=turned(rules.lengths, best.length),
        value=jnp.where(wins, jnp.sign(square) * jnp.sqrt(jnp.abs(square)), rules.value),
        pending=jnp.where(best.worth > present + margin, SLOTS - 1, rules.pending - 1),
    )


def climb_steps(
    rules: Rules,
    goals: Goals,
    cells: RuleCells,
    columns: Amounts,
    steps: Int[AnyArray, ""],
    *,
    together: tuple[int, ...],
    most: int,
) -> Rules:
    """From one step to `most`. A rule at a local optimum takes no more of them."""

    def step(number: Int[Array, ""], before: Rules) -> Rules:
        after = improve_rules(before, goals, cells, columns, together=together)
        return jax.vmap(choose)((number == 0) | ((number < steps) & (before.pending > 0)), after, before)

    if most == 1:
        return improve_rules(rules, goals, cells, columns, together=together)
    return lax.fori_loop(0, most, step, rules)
