"""The rows that are searched, and how a group is held against other rows in them.

The rows may come in pieces. A resample is then a choice of some folds, and a comparison holds a group's rows in the
later table against its rows in the earlier one.

People who repeat without an identifier make neighbouring cells differ more than their rows allow. Where a numeric
attribute gives 30 pairs of neighbours, the mean of their squared standardised differences is taken. If it is clearly
above 1, the variances are multiplied by it, and a group needs z ≥ 4.5.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.checks.investigation.scoring import AGAINST, INSIDE, NEITHER, Sides, sums_of
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.question import Formula
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.inference.contrasts import Contrast
from fidjax.inference.measure import PlaceSums
from fidjax.searches.contrasts import Aim, Inside, coarsened
from fidjax.searches.problems import Space
from fidjax.tables.rows import BUCKETS

_FEWEST_PAIRS, _OVERDISPERSED = 30, 1.6


class View(NamedTuple):
    """The pieces in which a group is measured."""

    pieces: tuple[int, ...] = (0,)
    earlier: tuple[int, ...] = ()
    """For a change, the pieces in which it is measured again. Otherwise a group is held against everyone else."""


class CellSums(NamedTuple):
    """One formula's, in one view."""

    now: PlaceSums
    earlier: PlaceSums | None = None

    def contrast(self, inside: Inside, among: Inside | bool = True) -> Contrast:
        against = self.earlier.of(inside & among) if self.earlier else self.now.of(~inside & among)
        return Contrast(self.now.of(inside & among), against)

    def searched(self, aim: Aim) -> tuple[Float[np.ndarray, "2 cells"], float]:
        """Each cell's score and information, and the variance of the total score for independent rows.

        For a change, a row's residual is multiplied by its time less the mean time. A group's own level then cancels.
        """
        sides = [side for side in self if side]
        wholes = [side.of(None) for side in sides]
        information = np.array([whole.wi for whole in wholes])
        ratio = sum(whole.wu for whole in wholes) / max(information.sum(), 1e-300)
        times = np.array([1, 0]) - information[0] / max(information.sum(), 1e-300) if self.earlier else [1]
        cells, variance = np.zeros((2, len(self.now.sums))), 0.0
        centre = 0 if aim.is_from_zero and not self.earlier else ratio
        for side, whole, time in zip(sides, wholes, times, strict=True):
            cells += time * (side.field("wu") - centre * side.field("wi")), time**2 * side.field("wi")
            variance += time**2 * whole.products_about(ratio, ratio)
        return cells, variance * (variance > 1e-13 * sum(whole.wwuu for whole in wholes))


def _weighting(sums: CellSums) -> Float[np.ndarray, "cells"]:
    """Each cell's mean weight, by which its noise grows faster than its information."""
    squares, information = (sum(side.field(name) for side in sums if side) for name in ("wwi", "wi"))
    return squares / np.maximum(information, 1e-300)


def space_of(profiles: Profiles, weights: Float[np.ndarray, "rows"]) -> tuple[Space, Int[np.ndarray, "rows"]]:
    """The cells that rules can tell apart, and each row's."""
    cells, cell = coarsened(profiles, weights).distinct()
    return Space(cells, np.bincount(cell, weights)), cell


@dataclass(frozen=True, eq=False)
class Sample:
    rows: RowCache
    space: Space
    cell: Int[np.ndarray, "rows"]
    least: float
    """The smallest share of the rows that a group may have."""
    piece: Int[np.ndarray, "rows"] | int = 0
    pieces: int = 1

    @cached_property
    def _place(self) -> Int[np.ndarray, "rows"]:
        return self.piece * len(self.space.mass) + self.cell

    def by_piece(self, formulas: Sequence[Formula]) -> list[PlaceSums]:
        return sums_of(formulas, self._place, self.pieces * len(self.space.mass), self.rows.weights)

    def in_view(self, sums: PlaceSums, view: View) -> CellSums:
        by_piece = sums.sums.reshape(self.pieces, -1)

        def of(pieces: tuple[int, ...]) -> PlaceSums:
            total = by_piece[pieces[0]] if len(pieces) == 1 else 1.0 * np.bincount(pieces, None, self.pieces) @ by_piece
            return sums._replace(sums=total.reshape(-1, sums.sums.shape[1]))

        return CellSums(of(view.pieces), of(view.earlier) if view.earlier else None)

    def sides(self, inside: Inside, view: View) -> Callable[[], Sides]:
        by_place = np.full((self.pieces, len(inside)), NEITHER, np.uint8)
        by_place[list(view.pieces)] = np.where(inside, INSIDE, NEITHER if view.earlier else AGAINST)
        by_place[list(view.earlier)] = np.where(inside, AGAINST, NEITHER)
        return partial(np.take, by_place.ravel(), self._place)

    def by_bucket(self, formulas: Sequence[Formula]) -> list[PlaceSums]:
        """As `by_piece`, with the buckets of `groups` for cells. There are none for independent rows."""
        if (buckets := self.rows.rows.buckets) is None:
            return []
        return sums_of(formulas, self.piece * BUCKETS + buckets, self.pieces * BUCKETS, self.rows.weights)

    @cached_property
    def _neighbours(self) -> Int[np.ndarray, "2 pairs"]:
        """Cells that differ only by one step of the numeric attribute that has the most values."""
        bins = list(self.space.bins.values())
        along = max((one for one in bins if one.edges is not None), key=lambda one: one.count, default=None)
        if along is None or along.count < 15 or self.rows.rows.is_grouped:
            return np.zeros((2, 0), int)
        values = self.space.profiles.columns[along.attribute]
        others = distinct_codes([0 * along.codes, *(one.codes for one in bins if one is not along)])[1]
        order = np.lexsort((values, others))
        is_pair: Bool[np.ndarray, "cells-1"] = (np.diff(others[order]) == 0) & (np.diff(along.codes[order]) <= 3)
        return np.array([order[:-1][is_pair], order[1:][is_pair]])

    def overdispersion(self, sums: CellSums, cells: Float[np.ndarray, "2 cells"], variance: float) -> float:
        """How many times more neighbouring cells differ than their rows allow; or 1, if that could be chance.

        People who repeat without an identifier show in that way. A smooth trend does not, and a step hardly.
        """
        pairs = self._neighbours[:, (cells[1] > 0)[self._neighbours].all(0)]
        if pairs.shape[1] < _FEWEST_PAIRS or not variance:
            return 1.0
        (scores, information), noise = cells[:, pairs], cells[1] * _weighting(sums)
        spread = (variance / noise.sum() * noise[pairs] / information**2).sum(0)
        ratio = float(np.minimum(np.diff(scores / information, axis=0)[0] ** 2 / spread, 30).mean())
        return ratio if ratio > max(_OVERDISPERSED, 1 + 6 / pairs.shape[1] ** 0.5) else 1.0
