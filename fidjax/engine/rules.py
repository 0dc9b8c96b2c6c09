"""Score conjunctions. A condition is a set of one attribute's bins, so scoring is a matrix product."""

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


def extend(
    members: Bool[Array, "problems cells"],
    columns: Amounts,
    bands: Band,
    codes: Int[Array, "cells"],
    share: Float[Array, "cells"],
    conditions: Bool[Array, "conditions bins"],
    *,
    ranked: bool,
) -> tuple[Float[Array, "problems"], Bool[Array, "problems bins"]]:
    """The best condition on one attribute to add to each subgroup: its objective, and its bins.

    Of equal conditions, the first wins. With `ranked`, the sets of the bins with the best means compete too.
    """
    bins = conditions.shape[1]

    def by_bin(amounts: Array) -> Float[Array, "bins problems"]:
        return jax.ops.segment_sum(jnp.where(members, amounts, 0).T, codes, bins)

    return _best_condition(by_bin(share), jax.tree.map(by_bin, columns), conditions, bands, ranked)


def extend_by_many(
    members: Bool[Array, "problems cells"],
    columns: Amounts,
    bands: Band,
    codes: Int[Array, "attributes cells"],
    share: Float[Array, "cells"],
    conditions: Bool[Array, "attributes conditions bins"],
) -> tuple[Float[Array, "problems attributes"], Bool[Array, "problems attributes bins"]]:
    """As `extend`, for many attributes of few bins. One matrix product then bins them all, faster than scatters do."""
    indicators = (codes[:, None] == jnp.arange(conditions.shape[2])[:, None]).astype(share.dtype)

    def by_bin(amounts: Array) -> Float[Array, "attributes bins problems"]:
        return jnp.matmul(indicators, jnp.where(members, amounts, 0).T, precision=HIGHEST)

    def best(mass: Array, binned: Amounts, own: Array) -> tuple[Array, Array]:
        return _best_condition(mass, binned, own, bands, ranked=False)

    return jax.vmap(best, out_axes=1)(by_bin(share), jax.tree.map(by_bin, columns), conditions)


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
