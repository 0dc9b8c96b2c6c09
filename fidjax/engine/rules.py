"""Score conjunctions. A condition is a set of one attribute's bins, so scoring is a matrix product."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.objective import TIE, Amounts, Band, allowed_gain, objective
from fidjax.runtime import HIGHEST


def screen(
    parents: Bool[Array, "parents pairs"],
    cube: Amounts,
    share: Float[Array, "pairs bins"],
    conditions: Bool[Array, "conditions bins"],
    bands: Band,
) -> Float[Array, "parents columns bands 2"]:
    """For each parent, the best objective that one more condition reaches, for the low and the high sign.

    `cube` has the axes [pairs, bins, columns]: the bins of the parent's two attributes, and of the last attribute.
    """

    def total(cells: Array) -> Array:
        within = jnp.tensordot(parents.astype(cells.dtype), cells, (1, 0), precision=HIGHEST)
        return jnp.tensordot(conditions.astype(cells.dtype), within, (1, 1), precision=HIGHEST)

    (sums, information), sizes = jax.tree.map(total, cube), total(share)[..., None]

    def best(band: Band) -> Array:
        factor = allowed_gain(sizes, sizes if information is None else information, band).astype(sums.dtype)
        low = jnp.where(factor > 0, sums * factor, jnp.inf).min(0)
        return jnp.stack([-low, jnp.where(factor > 0, sums * factor, -jnp.inf).max(0)], -1)

    return jnp.moveaxis(jax.lax.map(best, bands), 0, 2)


class RuleCells(NamedTuple):
    """What all of a search's rules are scored on. It goes to the device once."""

    codes: Int[Array, "attributes+1 cells"]
    """Each cell's bin. The last row is all 0, and serves a slot that has no condition."""
    share: Float[Array, "cells"]
    columns: Amounts


class Parents(NamedTuple):
    """Subgroups of two conditions, each of which is to get a third."""

    attributes: Int[Array, "problems 2"]
    chosen: Bool[Array, "problems 2 bins"]
    column: Int[Array, "problems"]
    sign: Float[Array, "problems"]
    band: Band

    def amounts(self, cells: RuleCells) -> tuple[Float[Array, "problems cells"], Amounts]:
        """The mass and the signed column, which are 0 outside the subgroup."""
        first, second = (
            jnp.take_along_axis(
                self.chosen[:, slot], cells.codes[self.attributes[:, slot]], 1, mode="promise_in_bounds"
            )
            for slot in range(2)
        )
        members = first & second
        totals, information = jax.tree.map(lambda own: jnp.where(members, own[self.column], 0), cells.columns)
        return jnp.where(members, cells.share, 0), Amounts(self.sign[:, None] * totals, information)


def extend(
    parents: Parents,
    cells: RuleCells,
    codes: Int[Array, "cells"],
    conditions: Bool[Array, "conditions bins"],
    *,
    ranked: bool,
) -> tuple[Float[Array, "problems"], Bool[Array, "problems bins"]]:
    """The best condition on one attribute to add to each subgroup: its objective, and its bins.

    Of equal conditions, the first wins. With `ranked`, the sets of the bins with the best means compete too.
    """
    mass, binned = jax.tree.map(
        lambda amounts: jax.ops.segment_sum(amounts.T, codes, conditions.shape[1]), parents.amounts(cells)
    )
    return _best_condition(mass, binned, conditions, parents.band, ranked)


def extend_by_many(
    parents: Parents,
    cells: RuleCells,
    codes: Int[Array, "attributes cells"],
    conditions: Bool[Array, "attributes conditions bins"],
) -> tuple[Float[Array, "problems attributes"], Bool[Array, "problems attributes bins"]]:
    """As `extend`, for attributes of few bins. One matrix product then bins them all, faster than scatters do."""
    indicators = (codes[:, None] == jnp.arange(conditions.shape[2])[:, None]).astype(cells.share.dtype)

    def by_bin(amounts: Array) -> Float[Array, "attributes bins problems"]:
        return jnp.einsum("abc,pc->abp", indicators, amounts, precision=HIGHEST)

    def best(mass: Array, binned: Amounts, own: Array) -> tuple[Array, Array]:
        return _best_condition(mass, binned, own, parents.band, ranked=False)

    mass, binned = jax.tree.map(by_bin, parents.amounts(cells))
    return jax.vmap(best, out_axes=1)(mass, binned, conditions)


def _best_condition(
    mass: Float[Array, "bins problems"], binned: Amounts, conditions: Array, bands: Band, ranked: bool
) -> tuple[Float[Array, "problems"], Bool[Array, "problems bins"]]:
    totals, information = jax.tree.map(jnp.asarray, binned)
    weight = mass if information is None else information
    order = jnp.argsort(jnp.where(weight > 0, -totals / weight, jnp.inf), axis=0)

    def by_condition(binned: Array) -> Float[Array, "candidates problems"]:
        listed = jnp.matmul(conditions.astype(binned.dtype), binned, precision=HIGHEST)
        return jnp.concatenate([listed, jnp.take_along_axis(binned, order, 0).cumsum(0)]) if ranked else listed

    sizes = by_condition(mass)
    value = objective(by_condition(totals), sizes, sizes if information is None else by_condition(information), bands)
    best = value.max(0)
    places = jnp.arange(len(value), dtype=jnp.int32)[:, None]
    at = jnp.where(value >= best - TIE * jnp.abs(best), places, len(value) - 1).min(0)
    chosen = conditions[jnp.minimum(at, len(conditions) - 1)]
    if ranked:
        taken = (at - len(conditions))[:, None]
        chosen = jnp.where(taken >= 0, taken >= jnp.argsort(order, axis=0).T, chosen)
    return best, chosen
