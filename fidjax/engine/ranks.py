"""The rank of each value among its column's thresholds. That is all that a forest needs to know of a row."""

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.engine.arrays import AnyArray, namespace
from fidjax.engine.treeshap import MISSING


def rank_codes(
    values: Float[AnyArray, "columns rows"],
    cuts: Float[AnyArray, "columns cuts"],
    is_category: Bool[AnyArray, "columns"],
    *,
    dtype: np.dtype,
) -> Int[AnyArray, "columns rows"]:
    """How many cuts lie below a number; or a category's place among them from 1, with 0 for one that is not there.

    Each column's cuts are in order, and are padded with at least one infinity to a power of two. The comparisons are in
    float64. The bisection has no branches, which makes it several times faster than `searchsorted`.
    """
    xp, is_category = namespace(values), is_category[:, None]
    values = xp.where(is_category, xp.trunc(values), values).astype(float)
    flat, first = cuts.ravel(), cuts.shape[1] * xp.arange(len(cuts), dtype=np.int32)[:, None]
    place = xp.broadcast_to(first, values.shape)
    for power in reversed(range(cuts.shape[1].bit_length() - 1)):
        place = xp.where(flat.take(place + (2**power - 1), mode="clip") < values, place + 2**power, place)
    is_listed = (flat.take(place, mode="clip") == values) & xp.isfinite(values)
    codes = xp.where(is_category, xp.where(is_listed, place - first + 1, 0), place - first)
    return xp.where(xp.isnan(values), MISSING, codes).astype(dtype)
