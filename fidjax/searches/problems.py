"""What every search is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.encoding.design import Design
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.oracle import LeastSquares, least_squares

MAX_COARSE_CELLS = 2048


def merged(index: Int[np.ndarray, "cells"], values: np.ndarray, count: int | None = None) -> np.ndarray:
    """Add up the cells, along the first axis, that share an index."""
    shape = int(index.max()) + 1 if count is None else count, len(index)
    return sparse.csr_array((np.ones(len(index)), (index, np.arange(len(index)))), shape) @ values


def pad(array: np.ndarray, axis: int = 0) -> np.ndarray:
    """With empty cells, up to a size that other data shares."""
    return runtime.padded(array, runtime.bucket(array.shape[axis], 64), axis)


class Space:
    """The training cells, in the forms that the searches share."""

    def __init__(self, profiles: Profiles, mass: Float[np.ndarray, "cells"]) -> None:
        self.profiles, self.share = profiles, mass / mass.sum()

    @cached_property
    def design(self) -> Design:
        return Design(self.profiles, self.share)

    @cached_property
    def oracle(self) -> LeastSquares:
        """Over the padded cells."""
        return least_squares(pad(self.design.matrix - self.design.means), pad(self.share))

    @cached_property
    def standard(self) -> Float[np.ndarray, "cells columns"]:
        return np.asarray(self.oracle.design)[: len(self.share)]

    @cached_property
    def coarse(self) -> tuple[Int[np.ndarray, "cells"], Float[np.ndarray, "coarse columns"], np.ndarray]:
        """Each cell's group of neighbours, and the groups' centres and shares, to try directions on."""
        points, share = self.standard, self.share
        if len(share) <= MAX_COARSE_CELLS:
            return np.arange(len(share)), points, share
        index = np.zeros(len(share), int)
        while True:
            mass = np.bincount(index, share)
            centres = merged(index, share[:, None] * points) / mass[:, None]
            scatter = merged(index, share[:, None] * (points - centres[index]) ** 2)
            widest = np.argsort(-scatter.max(1), kind="stable")[: min(-(-len(mass) // 2), MAX_COARSE_CELLS - len(mass))]
            column = scatter.argmax(1)[index]
            moves = np.isin(index, widest) & (points[np.arange(len(index)), column] > centres[index, column] + 1e-12)
            if not moves.any():
                return index, centres, mass
            index = np.unique(2 * index + moves, return_inverse=True)[1]


@dataclass(frozen=True)
class Problems:
    """Problem i seeks the subgroup within `bands[band[i]]` with the highest mean of sign[i]·column[i]."""

    space: Space
    totals: Float[np.ndarray, "columns cells"]
    """Each cell's share times its mean less everyone's."""
    bands: Float[np.ndarray, "bands 3"]
    column: Int[np.ndarray, "problems"]
    band: Int[np.ndarray, "problems"]
    sign: Int[np.ndarray, "problems"]

    @classmethod
    def grid(cls, space: Space, totals: np.ndarray, bands: np.ndarray) -> "Problems":
        """Every column × band × sign, in that order; the low sign comes first."""
        column, band, side = np.indices((len(totals), len(bands), 2)).reshape(3, -1)
        return cls(space, totals, bands, column, band, 2 * side - 1)

    @classmethod
    def matching(cls, space: Space, members: np.ndarray, bands: np.ndarray, band: np.ndarray) -> "Problems":
        """Seek the subgroup that correlates most with each row of `members`."""
        totals = (members - (members @ space.share)[:, None]) * space.share
        free = np.column_stack([bands[:, :2], np.ones(len(bands))])
        return cls(space, totals, free, np.arange(len(members)), band, np.ones(len(members), int))

    def __len__(self) -> int:
        return len(self.column)

    def signed(self, ids: np.ndarray, totals: np.ndarray | None = None) -> Float[np.ndarray, "ids cells"]:
        """These problems' totals, padded; or their rows of the same totals over merged cells."""
        return pad(self.sign[ids, None] * (self.totals if totals is None else totals)[self.column[ids]], 1)

    def own_bands(self, ids: np.ndarray | slice) -> Float[np.ndarray, "ids 3"]:
        return self.bands[self.band[ids]]


class Found(NamedTuple):
    method: str
    value: Float[np.ndarray, "problems"]
    """The objective on training rows; -inf where there is no subgroup."""
    subgroup: Callable[[int], Subgroup]
    """Builds a problem's subgroup. Only the winners are ever built."""
