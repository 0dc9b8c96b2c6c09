"""What every search is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from operator import methodcaller
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.encoding.bins import Bins
from fidjax.encoding.design import Design
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup
from fidjax.engine.objective import Amounts, Band
from fidjax.engine.oracle import LeastSquares, least_squares

MAX_COARSE_CELLS = 2048


def merged(
    index: Int[np.ndarray, "cells"], values: np.ndarray, count: int | None = None, weights: np.ndarray | None = None
) -> np.ndarray:
    """Add up the cells, along the first axis, that share an index."""
    shape = int(index.max()) + 1 if count is None else count, len(index)
    factors = np.ones(len(index)) if weights is None else weights
    return sparse.csc_array((factors, index, np.arange(len(index) + 1)), shape) @ values


def pad(array: np.ndarray, axis: int = 0) -> np.ndarray:
    """With empty cells, up to a size that other data shares."""
    return runtime.padded(array, runtime.bucket(array.shape[axis], 64), axis)


class CoarseCells(NamedTuple):
    """Groups of neighbouring cells, few enough to try many directions on."""

    owner: Int[np.ndarray, "cells"]
    design: Float[np.ndarray, "coarse columns"]
    share: Float[np.ndarray, "coarse"]


class BinnedCells(NamedTuple):
    """Groups of the cells that no rule can tell apart."""

    owner: Int[np.ndarray, "cells"]
    bins: list[Bins]
    """Each attribute's, with a code for each group."""
    share: Float[np.ndarray, "binned"]


class Unseen(NamedTuple):
    """The held-out profiles that are no training cell. Only a user's own search is asked about them."""

    profiles: Profiles
    share: Float[np.ndarray, "unseen"]
    """Of the held-out weight."""


@dataclass(frozen=True, eq=False)
class Space:
    """The training cells, in the forms that the searches share. Each is made when it is first needed."""

    profiles: Profiles
    mass: Float[np.ndarray, "cells"]
    unseen: Unseen | None = None

    @cached_property
    def share(self) -> Float[np.ndarray, "cells"]:
        return self.mass / self.mass.sum()

    @cached_property
    def _holds(self) -> Callable[[Interval | Levels], Bool[np.ndarray, "cells"]]:
        """The rules of a search share most of their conditions."""
        room = runtime.current().host_budget // (16 * len(self.mass))
        return lru_cache(room)(methodcaller("holds", self.profiles))

    def __getstate__(self) -> dict[str, object]:
        return {"profiles": self.profiles, "mass": self.mass, "unseen": self.unseen}

    def inside(self, rule: Rule) -> Bool[np.ndarray, "cells"]:
        inside = np.ones(len(self.mass), bool)
        for condition in rule.conditions:
            inside &= self._holds(condition)
        return inside

    def members(self, subgroup: Subgroup) -> Float[np.ndarray, "cells"]:
        return self.inside(subgroup).astype(float) if isinstance(subgroup, Rule) else subgroup.members(self.profiles)

    @cached_property
    def bins(self) -> dict[str, Bins]:
        return {name: Bins.of(self.profiles, name, self.share) for name in self.profiles.columns}

    @cached_property
    def binned(self) -> BinnedCells:
        first, owner = distinct_codes([one.codes for one in self.bins.values()])
        bins = [replace(one, codes=one.codes[first]) for one in self.bins.values()]
        return BinnedCells(owner, bins, np.bincount(owner, self.share))

    @cached_property
    def design(self) -> Design:
        return Design(self.profiles, self.share)

    @cached_property
    def oracle(self) -> LeastSquares:
        """Over the padded cells."""
        return least_squares(pad(self.design.matrix), pad(self.share))

    @cached_property
    def standard(self) -> Float[np.ndarray, "cells columns"]:
        return np.asarray(self.oracle.design)[: len(self.share)]

    @cached_property
    def coarse(self) -> CoarseCells:
        points, share = self.standard, self.share
        if len(share) <= MAX_COARSE_CELLS:
            return CoarseCells(np.arange(len(share)), points, share)
        index = np.zeros(len(share), int)
        while True:
            mass = np.bincount(index, share)
            centres = merged(index, share[:, None] * points) / mass[:, None]
            scatter = merged(index, share[:, None] * (points - centres[index]) ** 2)
            widest = np.argsort(-scatter.max(1), kind="stable")[: min(-(-len(mass) // 2), MAX_COARSE_CELLS - len(mass))]
            column = scatter.argmax(1)[index]
            moves = np.isin(index, widest) & (points[np.arange(len(index)), column] > centres[index, column] + 1e-12)
            if not moves.any():
                return CoarseCells(index, centres, mass)
            index = np.unique(2 * index + moves, return_inverse=True)[1]


@dataclass(frozen=True)
class Problems:
    """Problem i seeks the subgroup within band `band[i]` with the highest objective of sign[i]·column[i]."""

    space: Space
    columns: Amounts
    bands: Band
    column: Int[np.ndarray, "problems"]
    band: Int[np.ndarray, "problems"]
    sign: Int[np.ndarray, "problems"]

    @classmethod
    def grid(cls, space: Space, columns: Amounts, bands: Band) -> "Problems":
        """Every column × band × sign, in that order; the low sign comes first."""
        column, band, side = np.indices((np.shape(columns.totals)[0], len(bands.low), 2)).reshape(3, -1)
        return cls(space, columns, bands, column, band, 2 * side - 1)

    @classmethod
    def matching(cls, space: Space, members: np.ndarray, bands: Band, band: np.ndarray) -> "Problems":
        """Seek the subgroup that correlates most with each row of `members`."""
        totals = (members - (members @ space.share)[:, None]) * space.share
        free = bands._replace(size_free=np.ones(len(bands.low), bool))
        return cls(space, Amounts(totals), free, np.arange(len(members)), band, np.ones(len(members), int))

    def __len__(self) -> int:
        return len(self.column)

    def take(self, ids: Int[np.ndarray, "n"]) -> "Problems":
        return replace(self, column=self.column[ids], band=self.band[ids], sign=self.sign[ids])

    @property
    def totals(self) -> Float[np.ndarray, "columns cells"]:
        return np.asarray(self.columns.totals)

    @property
    def side(self) -> Int[np.ndarray, "problems"]:
        """0 for the low sign, and 1 for the high."""
        return (self.sign + 1) // 2

    @cached_property
    def limits(self) -> Band:
        """Each problem's own band."""
        return self.bands.take(self.band)

    @cached_property
    def coarse(self) -> Amounts:
        return self._merged_by(self.space.coarse.owner)

    @cached_property
    def binned(self) -> Amounts:
        return self._merged_by(self.space.binned.owner)

    def _merged_by(self, index: Int[np.ndarray, "cells"]) -> Amounts:
        return jax.tree.map(lambda amounts: np.ascontiguousarray(merged(index, amounts.T).T), self.columns)

    def signed(self, ids: np.ndarray, columns: Amounts) -> Amounts:
        """Some problems' rows of `columns`, which may be over merged cells; with their signs, and padded."""
        taken = jax.tree.map(lambda amounts: pad(amounts, 1), columns.take(self.column[ids]))
        return taken._replace(totals=self.sign[ids, None] * taken.totals)

    def measured(self, ids: Int[np.ndarray, "n"], subgroups: Sequence[Subgroup]) -> Float[np.ndarray, "2 n"]:
        """The size and the training FID of a subgroup in each of these problems, from its own members."""
        space, figures = self.space, np.empty((2, len(ids)))
        for span in runtime.spans(len(ids), 48 * len(space.share)):
            members = Subgroups(subgroups[span]).members(space.profiles).astype(float)
            sizes, columns = members @ space.share, self.columns.take(self.column[ids[span]])
            totals, information = jax.tree.map(partial(np.einsum, "ij,ij->i", members), columns)
            figures[:, span] = sizes, totals / (sizes if information is None else information)
        return figures


class Found(NamedTuple):
    """A search's best subgroup for each problem."""

    method: str
    value: Float[np.ndarray, "problems"]
    """The objective on training rows; -inf where there is no subgroup."""
    length: Float[np.ndarray, "problems"]
    subgroups: Callable[[Int[np.ndarray, "n"]], Sequence[Subgroup]]
    """Builds those of some problems. Only the winners are ever built."""
