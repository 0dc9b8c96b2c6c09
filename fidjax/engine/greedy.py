"""A rule search that is wholly on the device, so that one vmap runs it on many resamples of a column.

It puts the best condition in each of three slots in turn. A condition is a run of an attribute's bins: in their own
order for a number, and in the order of their effects for a category.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.arrays import AnyArray
from fidjax.runtime import HIGHEST

BINS = 32
_TURNS = 0, 1, 2, 0, 1


class Attributes(NamedTuple):
    codes: Int[AnyArray, "attributes cells"]
    """Each cell's bin, below `BINS`."""
    is_ordered: Bool[AnyArray, "attributes"]
    share: Float[AnyArray, "cells"]


class Resampled(NamedTuple):
    """A column whose subgroup was found, and its resamples."""

    totals: Float[AnyArray, "*columns resamples cells"]
    """Scaled and signed so that the objective is z."""
    information: Float[AnyArray, "*columns cells"]
    """Shares that add up to 1."""
    found: Float[AnyArray, "*columns cells"]
    """The share of all mass that lies in the cell and in the subgroup."""
    found_worth: Float[AnyArray, "*columns resamples"]
    """The subgroup's z², less the charge for its length."""
    charge: Float[AnyArray, "*columns"]
    """What a condition must add to z²."""
    least_worth: Float[AnyArray, "*columns"]
    """Below it, a search has no winner."""
    sizes: Float[AnyArray, "*columns 2"]
    """The least and the largest that a rival may have."""
    allowed: Bool[AnyArray, "*columns attributes"]


class _Rule(NamedTuple):
    holds: Bool[Array, "slots cells"]
    attributes: Int[Array, "slots"]
    """-1 in an empty slot."""
    worth: Float[Array, ""]


def _best_rule(totals: Float[AnyArray, "cells"], column: Resampled, attributes: Attributes) -> _Rule:
    amounts = jnp.stack([totals, column.information, attributes.share], -1)
    codes, (least, largest), places = jnp.asarray(attributes.codes), column.sizes, jnp.arange(BINS + 1)

    def turn(rule: _Rule, slot: Array) -> tuple[_Rule, None]:
        others, inside = rule.attributes.at[slot].set(-1), rule.holds.at[slot].set(True).all(0)
        binned = jax.vmap(lambda own: jax.ops.segment_sum(amounts * inside[:, None], own, BINS))(codes)
        effects = jnp.where(binned[..., 1] > 0, binned[..., 0] / binned[..., 1], -jnp.inf)
        order = jnp.where(attributes.is_ordered[:, None], places[:-1], jnp.argsort(-effects))
        reached = jnp.pad(jnp.take_along_axis(binned, order[..., None], 1).cumsum(1), ((0, 0), (1, 0), (0, 0)))
        total, information, size = (own[:, None] - own[:, :, None] for own in jnp.moveaxis(reached, -1, 0))
        # A rule that is too large counts as if it were cut down at random, so that a further condition can gain.
        kept = jnp.minimum(largest * (1 - size) / (size * (1 - largest)), 1)
        z_squared = kept * total**2 / (information * (1 - information))
        is_free = column.allowed & (jnp.arange(len(codes))[:, None] != others).all(1)
        is_informed = (information > 1e-9) & (information < 1 - 1e-9)
        is_valid = is_free[:, None, None] & (size >= least) & is_informed & (total > 0) & (kept > 0)
        worths = jnp.where(is_valid, z_squared - column.charge * (1 + (others >= 0).sum()), -jnp.inf)
        attribute, start, stop = jnp.unravel_index(worths.argmax(), worths.shape)
        ranks = jnp.argsort(order[attribute])[codes[attribute]]
        holds = rule.holds.at[slot].set((ranks >= start) & (ranks < stop))
        better = _Rule(holds, others.at[slot].set(attribute), worths.max())
        return jax.tree.map(lambda new, old: jnp.where(better.worth > rule.worth, new, old), better, rule), None

    empty = _Rule(jnp.ones((3, len(totals)), bool), jnp.full(3, -1), jnp.asarray(-jnp.inf, totals.dtype))
    return jax.lax.scan(turn, empty, jnp.array(_TURNS))[0]


def overlaps(columns: Resampled, attributes: Attributes) -> Float[Array, "columns resamples"]:
    """Jaccard's index of the subgroup that was found and each resample's winner, which may be that subgroup itself.

    It is 0 where there is no winner.
    """

    def of_column(column: Resampled) -> Float[Array, "resamples"]:
        rules = jax.vmap(_best_rule, (0, None, None))(column.totals, column, attributes)
        members = rules.holds.all(1).astype(column.found.dtype)
        both, own = (jnp.matmul(members, mass, precision=HIGHEST) for mass in (column.found, attributes.share))
        overlap = jnp.where(rules.worth > column.found_worth, both / (own + column.found.sum() - both), 1.0)
        return jnp.where(jnp.maximum(rules.worth, column.found_worth) >= column.least_worth, overlap, 0.0)

    return jax.vmap(of_column)(columns)
