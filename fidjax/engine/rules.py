"""Score conjunctions. A condition is a set of one attribute's bins, so scoring is a matrix product."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.sweep import TIE, gain
from fidjax.runtime import HIGHEST


def screen(
    parents: Bool[Array, "parents pairs"],
    cube: Float[Array, "pairs bins columns"],
    share: Float[Array, "pairs bins"],
    conditions: Bool[Array, "conditions bins"],
    bands: Float[Array, "bands 3"],
) -> Float[Array, "parents columns bands 2"]:
    """For each parent, the best objective that one more condition reaches, for the low and the high sign.

    `cube` holds the centred sums by the bins of the parent's two attributes, and of the last attribute.
    """

    def total(cells: Array) -> Array:
        within = jnp.tensordot(parents.astype(cells.dtype), cells, (1, 0), precision=HIGHEST)
        return jnp.tensordot(conditions.astype(cells.dtype), within, (1, 1), precision=HIGHEST)

    sums, sizes = total(cube), total(share)

    def best(band: Array) -> Array:
        factor = gain(sizes, band).astype(sums.dtype)[..., None]
        low = jnp.where(factor > 0, sums * factor, jnp.inf).min(0)
        return jnp.stack([-low, jnp.where(factor > 0, sums * factor, -jnp.inf).max(0)], -1)

    return jnp.moveaxis(jax.lax.map(best, bands), 0, 2)


def extend(
    members: Bool[Array, "problems cells"],
    totals: Float[Array, "problems cells"],
    bands: Float[Array, "problems 3"],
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
    mass, sums = (jax.ops.segment_sum(jnp.where(members, x, 0).T, codes, bins) for x in (share, totals))
    sizes, prefixes = (jnp.matmul(conditions.astype(x.dtype), x, precision=HIGHEST) for x in (mass, sums))
    if ranked:
        order = jnp.argsort(jnp.where(mass > 0, -sums / mass, jnp.inf), axis=0)
        sizes, prefixes = (
            jnp.concatenate([listed, jnp.take_along_axis(x, order, 0).cumsum(0)])
            for listed, x in ((sizes, mass), (prefixes, sums))
        )
    factor = jax.vmap(gain, (1, 0), 1)(sizes, bands)
    value = jnp.where(factor > 0, prefixes * factor, -jnp.inf)
    best = value.max(0)
    places = jnp.arange(len(value), dtype=jnp.int32)[:, None]
    at = jnp.where(value >= best - TIE * jnp.abs(best), places, len(value) - 1).min(0)
    chosen = conditions[jnp.minimum(at, len(conditions) - 1)]
    if ranked:
        taken = (at - len(conditions))[:, None]
        chosen = jnp.where(taken >= 0, taken >= jnp.argsort(order, axis=0).T, chosen)
    return best, chosen
