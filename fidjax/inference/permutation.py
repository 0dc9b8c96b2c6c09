"""The permutation test: deal the held-out profiles to the held-out rows at random.

A part knows its rows' places among all held-out rows, so it adds its own share of every permutation.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.engine.resample import permuted_sums
from fidjax.inference.means import Moments, SubgroupMoments, disparity
from fidjax.inference.multiplicity import SHORTLIST

PERMUTATIONS = 999
MAX_PERMUTED_ROWS = 4000
_FEW_TESTS = 8
"""A shortlist is padded to this length or to its full one, so that only two shapes are compiled."""


@dataclass(frozen=True)
class Dealer:
    members: Float[np.ndarray, "tests cells"]
    """Each 0 or 1."""
    deck: Int[np.ndarray, "rows"]
    """The cells of all held-out rows, in order of cell."""
    seed: int

    def moments(self, first: int, x: Float[np.ndarray, "tests rows"], w: Float[np.ndarray, "rows"]) -> SubgroupMoments:
        """For the rows from place `first` on. The subgroups' sums have the axes [permutations, tests]."""
        weights = np.broadcast_to(w, x.shape)
        terms = {"w": weights, "ww": weights**2, "wx": w * x, "wwx": w**2 * x, "wwxx": (w * x) ** 2}
        size, tests = runtime.power_of_two(len(w), 256), _FEW_TESTS if len(x) <= _FEW_TESTS else SHORTLIST
        dealt = np.random.default_rng([self.seed, 3]).permuted(np.tile(self.deck, (PERMUTATIONS, 1)), axis=1)
        dealt = runtime.padded(dealt[:, first : first + len(w)], size, 1)
        members = runtime.padded(runtime.padded(self.members, tests), MAX_PERMUTED_ROWS, 1)
        stacked = runtime.padded(runtime.padded(np.stack(list(terms.values()), -1), tests), size, 1)
        block = runtime.block_size(16 * size, PERMUTATIONS, 128)
        sums = runtime.map_blocks(
            permuted_sums, PERMUTATIONS, lambda ids: (dealt[ids],), (members, stacked), block=block
        )
        # What the statistic does not use stays 0.
        unused = dict.fromkeys(Moments._fields, np.zeros(len(x)))
        inside = Moments(**unused | dict(zip(terms, np.moveaxis(sums[:, : len(x)], -1, 0), strict=True)))
        everyone = Moments(**unused | {name: term.sum(1) for name, term in terms.items()} | {"wxx": x**2 @ w})
        return SubgroupMoments(everyone, inside, squared=inside)


@np.errstate(invalid="ignore", divide="ignore")
def largest_statistics(permuted: SubgroupMoments) -> Float[np.ndarray, "permutations"]:
    fid, error, _ = disparity(permuted)
    return np.nan_to_num(np.abs(fid) / error).max(1)
