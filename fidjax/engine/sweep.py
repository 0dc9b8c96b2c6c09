"""The best cut along a direction, exactly; and the bound that no subgroup can beat."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Num

from fidjax.runtime import in_float64

SLACK = 1e-12
"""How far rounding may take a size past the edge of its band."""

TIE = 1e-10
"""Scores closer than this share of their range are tied; objectives closer than this share are equal."""

PAPER_BANDS = ((0.01, 0.05), (0.05, 0.1), (0.1, 0.15), (0.15, 0.2), (0.2, 0.25))


class Cut(NamedTuple):
    """The subgroup is `score > threshold`. Where nothing is `found`, the numbers are NaN."""

    found: Bool[ArrayLike, "*batch"]
    size: Float[ArrayLike, "*batch"]
    fid: Float[ArrayLike, "*batch"]
    below: Float[ArrayLike, "*batch"]
    """The highest score left out."""
    above: Float[ArrayLike, "*batch"]
    """The lowest score taken in."""

    @property
    def threshold(self) -> Float[ArrayLike, "*batch"]:
        return (self.below + self.above) / 2


def gain(size: Float[Array, "*n"], band: Float[Array, "3"]) -> Float[Array, "*n"]:
    """What turns a subgroup's centred sum into its objective; 0 outside the band.

    A band is (low, high, size-free). Its objective is the FID, or if size-free, the impact.
    """
    slack = max(SLACK, 4 * float(jnp.finfo(size.dtype).eps))
    inside = (size >= band[0] - slack) & (size <= band[1] + slack) & (size > slack) & (size < 1 - slack)
    return jnp.where(inside, jax.lax.rsqrt(size * jnp.where(band[2] > 0, 1 - size, size)), 0)


def _descending(scores: Array, share: Array, totals: Array) -> tuple[Array, Array, Array]:
    if scores.dtype == jnp.float64:
        # Sorting one integer that holds both score and place is several times faster than an argsort.
        bits = len(scores).bit_length()
        depth = (scores.max() - scores) / jnp.maximum(jnp.ptp(scores), 1e-300)
        keys = (jnp.where(share > 0, depth, 1.5) * 2.0 ** (62 - bits)).astype(jnp.int64) << bits
        order = jnp.sort(keys + jnp.arange(len(scores)), stable=False) & (2**bits - 1)
    else:
        order = jnp.argsort(jnp.where(share > 0, -scores, jnp.inf))
    return jnp.where(share > 0, scores, jnp.nan)[order], jnp.cumsum(share[order]), jnp.cumsum(totals[order])


def best_cuts(
    scores: Float[Array, "directions cells"],
    totals: Float[Array, "directions cells"],
    bands: Float[Array, "directions bands 3"],
    share: Float[Array, "cells"],
) -> Cut:
    """For each direction and band, the cut with the largest objective. `totals` add up to 0."""

    def along(score: Array, total: Array, own_bands: Array) -> Cut:
        ordered, size, prefix = _descending(score, share, total)
        following = jnp.append(ordered[1:], jnp.nan)
        apart = ordered - following > TIE * (jnp.nanmax(ordered) - jnp.nanmin(ordered))

        def within(band: Array) -> Cut:
            factor = jnp.where(apart, gain(size, band), 0)
            value = jnp.where(factor > 0, prefix * factor, -jnp.inf)
            # Of equal cuts, the largest: it has the most rows to confirm it.
            equal = value >= value.max() - TIE * jnp.abs(value.max())
            at = jnp.where(equal, jnp.arange(len(value)), 0).max()
            found = jnp.isfinite(value.max())
            figures = size[at], prefix[at] / size[at], following[at], ordered[at]
            return Cut(found, *(jnp.where(found, figure, jnp.nan) for figure in figures))

        return jax.vmap(within)(own_bands)

    return jax.vmap(along)(scores, totals, bands)


def upper_bounds(
    totals: Float[Array, "directions cells"], share: Float[Array, "cells"], sizes: Float[Array, "bands"]
) -> Float[Array, "directions bands"]:
    """The FID of the best cells, taken in order of their mean until each size is filled."""

    def along(total: Array) -> Array:
        means, size, prefix = _descending(total / jnp.where(share > 0, share, 1), share, total)
        at = jnp.minimum(jnp.searchsorted(size, sizes - SLACK), (share > 0).sum() - 1)
        filled = prefix[at] - (size[at] - sizes) * means[at]
        return jnp.where(sizes > 0, filled / jnp.where(sizes > 0, sizes, 1), means[0])

    return jax.vmap(along)(totals)


@in_float64
@jax.jit
def sweep(
    scores: Num[ArrayLike, "features cells"],
    mass: Num[ArrayLike, "cells"],
    sums: Num[ArrayLike, "cells features"],
    bands: ArrayLike | list | tuple = PAPER_BANDS,
    size_free: bool | Bool[ArrayLike, ""] = False,
) -> Cut:
    """The best `score > threshold` for each feature, band and sign, with the axes [features, bands, 2].

    Sign 0 seeks the lowest mean, among the lowest scores: its subgroup is `-score > threshold`. Sign 1
    seeks the highest. Tied scores are never parted.
    """
    share = jnp.asarray(mass) / jnp.sum(mass)
    totals = jnp.transpose(sums) / jnp.sum(mass)
    totals -= totals.sum(1, keepdims=True) * share
    edges = jnp.asarray(bands, share.dtype)
    rows = jnp.column_stack([edges, jnp.full(len(edges), size_free)])
    rows = jnp.broadcast_to(rows, (len(totals), *rows.shape))
    scores = jnp.asarray(scores, share.dtype)
    low, high = (best_cuts(sign * scores, sign * totals, rows, share) for sign in (-1, 1))
    return jax.tree.map(lambda *both: jnp.stack(both, -1), low._replace(fid=jnp.negative(low.fid)), high)
