"""Score all conjunctions on three attributes. A condition is a set of bins, so that takes two matrix products."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.arrays import AnyArray
from fidjax.engine.objective import Amounts, Band, allowed_gain
from fidjax.runtime import HIGHEST


class Tiles(NamedTuple):
    """An attribute's conditions, in steps. Only the `used` ones are taken, so attributes share one padded shape."""

    conditions: Bool[AnyArray, "tiles conditions bins"]
    used: Int[AnyArray, ""]


def screen(
    parents: Bool[Array, "parents pairs"], cube: Amounts, share: Float[Array, "pairs bins"], last: Tiles, bands: Band
) -> Float[Array, "parents columns bands 2"]:
    """For each parent, the best objective that one more condition reaches, for the low and the high sign.

    `cube` has the axes [pairs, bins, columns]: the bins of the parent's two attributes, and of the last attribute.
    """

    def in_parents(cells: Array) -> Float[Array, "bins parents *columns"]:
        return jnp.tensordot(parents.astype(cells.dtype), cells, (1, 0), precision=HIGHEST).swapaxes(0, 1)

    within = jax.tree.map(in_parents, (cube, share))

    def add_tile(number: Array, best: Array) -> Array:
        conditions = jnp.asarray(last.conditions)[number]
        (sums, information), sizes = jax.tree.map(
            lambda binned: jnp.tensordot(conditions.astype(binned.dtype), binned, 1, precision=HIGHEST), within
        )
        sizes = sizes[..., None]

        def in_band(band: Band) -> Array:
            factor = allowed_gain(sizes, sizes if information is None else information, band).astype(sums.dtype)
            low = jnp.where(factor > 0, sums * factor, jnp.inf).min(0)
            return jnp.stack([-low, jnp.where(factor > 0, sums * factor, -jnp.inf).max(0)])

        return jnp.maximum(best, lax.map(in_band, bands))

    nothing = jnp.full((len(bands.low), 2, len(parents), cube.totals.shape[2]), -jnp.inf, cube.totals.dtype)
    return lax.fori_loop(0, last.used, add_tile, nothing).transpose(2, 3, 0, 1)
