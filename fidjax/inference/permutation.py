"""The permutation test: give the held-out rows each other's profiles at random."""

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.engine.resample import permuted_sums
from fidjax.inference.means import disparity
from fidjax.inference.measure import Measured
from fidjax.inference.multiplicity import SHORTLIST
from fidjax.inference.sums import Sums

PERMUTATIONS = 999
MAX_PERMUTED_ROWS = 4000
_FEW_TESTS = 8
"""A shortlist is padded to this length or to its full one, so that only two shapes are compiled."""


def _sums(w: np.ndarray, ww: np.ndarray, wu: np.ndarray, wwu: np.ndarray, wwuu: np.ndarray, wuu: np.ndarray) -> Sums:
    """The sums that the test's statistic needs."""
    unused = np.zeros(())
    return Sums(rows=unused, w=w, wu=wu, wi=w, wuu=wuu, wuuu=unused, wwi=ww, wwuu=wwuu, wwui=wwu, wwii=ww)


@np.errstate(invalid="ignore", divide="ignore")
def largest_statistics(
    members: Bool[np.ndarray, "tests cells"],
    cell: Int[np.ndarray, "rows"],
    values: Float[np.ndarray, "tests rows"],
    weights: Float[np.ndarray, "rows"],
    seed: int,
) -> Float[np.ndarray, "permutations"]:
    """The largest |FID| / error among the tests, in each permutation."""
    w = np.broadcast_to(weights, values.shape)
    terms = np.stack([w, w**2, w * values, w**2 * values, (w * values) ** 2], -1)
    size, tests = runtime.power_of_two(len(cell), 256), _FEW_TESTS if len(values) <= _FEW_TESTS else SHORTLIST
    permuted = np.random.default_rng([seed, 3]).permuted(np.tile(np.sort(cell), (PERMUTATIONS, 1)), axis=1)
    permuted = runtime.padded(permuted, size, 1)
    shared = (
        runtime.padded(runtime.padded(1.0 * members, tests), MAX_PERMUTED_ROWS, 1),
        runtime.padded(runtime.padded(terms, tests), size, 1),
    )
    block = runtime.block_size(16 * size, PERMUTATIONS, 128)
    sums = runtime.map_blocks(permuted_sums, PERMUTATIONS, lambda ids: (permuted[ids],), shared, block=block)
    inside = _sums(*np.moveaxis(sums[:, : len(values)], -1, 0), wuu=np.zeros(()))  # type: ignore[misc]
    fid, error, _ = disparity(Measured(inside, _sums(*terms.sum(1).T, wuu=values**2 @ weights), inside))  # type: ignore[misc]
    return np.nan_to_num(np.abs(fid) / error).max(1)
