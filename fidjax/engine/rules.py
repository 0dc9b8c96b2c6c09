"""Score conjunctions. A condition is a set of one attribute's bins, so scoring is a matrix product."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from fidjax.engine.objective import Amounts, Band, allowed_gain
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
