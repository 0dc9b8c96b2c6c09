"""Models that add up one curve for each column: their basis, and their fit on the device."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import linalg
from scipy.special import expit

from fidjax import runtime
from fidjax.encoding.axes import Axis
from fidjax.engine.additive import AdditiveFit, Fits, HatBasis, fit_additive, term_gram
from fidjax.types import Name

ByRow = Float[np.ndarray, "rows"]
Positions = Float[np.ndarray, "columns rows"]
"""Each value's knot, plus the part of the way to the next."""

_PENALTY = 1.0
"""On a level's effect, and on the step from one knot to the next. It weighs as much as a few rows."""
_LEAST_VARIANCE, _USUAL_VARIANCE = 1e-4, 0.15
_FITS_AT_ONCE = 8


class Link(NamedTuple):
    is_logit: bool

    def mean(self, margin: ByRow) -> ByRow:
        return expit(margin) if self.is_logit else margin

    def variance(self, margin: ByRow) -> ByRow:
        """Of the target, up to a common factor. It is also the mean's slope."""
        if not self.is_logit:
            return np.ones(len(margin))
        chance = expit(margin)
        return np.maximum(chance * (1 - chance), _LEAST_VARIANCE)


@dataclass(frozen=True)
class Basis:
    """A term for each knot or level of each column."""

    axes: dict[Name, Axis]

    @cached_property
    def starts(self) -> Int[np.ndarray, "columns+1"]:
        return np.cumsum([0, *(axis.size for axis in self.axes.values())])

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def positions(self, table: pd.DataFrame) -> Positions:
        positions = np.empty((len(self.axes), len(table)), np.float32)
        for row, (name, axis) in zip(positions, self.axes.items(), strict=True):
            row[:] = axis.position(table[name])
        return positions

    def terms(self, positions: Positions) -> Float[np.ndarray, "rows terms"]:
        """For a few rows, such as the cells."""
        column = np.repeat(np.arange(len(self.axes)), np.diff(self.starts))
        return np.maximum(1 - np.abs(positions.T[:, column] - (np.arange(self.size) - self.starts[column])), 0)


def _penalty(axis: Axis) -> Float[np.ndarray, "places places"]:
    block = np.eye(axis.size)
    if axis.knots is not None:
        steps = np.diff(np.eye(len(axis.knots)), axis=0)
        block[:-2, :-2] = steps.T @ steps + 0.02 * block[:-2, :-2]
    return _PENALTY * block


def _occurring(axis: Axis, positions: Float[np.ndarray, "rows"]) -> Int[np.ndarray, "some"]:
    """The axis's places, without those for blanks and new levels if no row has them."""
    last = [place for place in (axis.size - 2, axis.size - 1) if (positions == place).any()]
    return np.array([*range(axis.size - 2), *last], int)


@dataclass(frozen=True, eq=False)
class AdditiveFitter:
    """Fits any targets on some rows' columns."""

    axes: list[Axis]
    positions: Positions
    weights: ByRow

    @cached_property
    def _places(self) -> list[Int[np.ndarray, "some"]]:
        return [_occurring(*column) for column in zip(self.axes, self.positions, strict=True)]

    @cached_property
    def _column(self) -> Int[np.ndarray, "terms"]:
        """The intercept comes last."""
        return np.repeat(np.arange(len(self.axes) + 1), [*map(len, self._places), 1])

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return runtime.padded(values.astype(np.float32), runtime.row_bucket(len(self.weights)), -1)

    @cached_property
    def _shared(self) -> tuple[runtime.Resident, ...]:
        """The basis, the penalty and the preconditioner, padded with terms that no row has."""
        count, room = len(self._column), runtime.bucket(len(self._column), 64)
        positions = runtime.padded(self._by_row(self.positions), runtime.bucket(len(self.axes) + 1, 16))
        knots = np.concatenate([*self._places, [0], np.full(room - count, -2)]).astype(np.float32)
        basis = runtime.Resident(HatBasis(positions, runtime.padded(self._column.astype(np.int32), room), knots))
        blocks = (_penalty(axis)[np.ix_(places, places)] for axis, places in zip(self.axes, self._places, strict=True))
        penalty = linalg.block_diag(*blocks, 1e-3, np.eye(room - count))
        weights = self._by_row(self.weights / self.weights.mean())
        (gram,) = runtime.map_blocks(term_gram, 1, lambda ids: (weights[None][ids],), (basis,), block=1, x64=False)
        # Each column's terms add up to the intercept, and in float32 only a ridge keeps that from showing.
        inverse = np.linalg.inv(_USUAL_VARIANCE * gram + penalty + 1e-5 * np.diag(1e4 + np.diag(gram)))
        return basis, *(runtime.Resident(matrix.astype(np.float32)) for matrix in (penalty, inverse))

    def __call__(
        self,
        targets: Float[np.ndarray, "fits rows"],
        counted: Bool[np.ndarray, "fits rows"],
        is_used: Bool[np.ndarray, "fits columns"],
        is_logit: Bool[np.ndarray, "fits"],
    ) -> tuple[list[Float[np.ndarray, "fits places"]], Float[np.ndarray, "fits"], Float[np.ndarray, "fits rows"]]:
        """Each column's heights, the intercepts, and the margins of all rows. A target should be about 1 in size."""
        weights, room = self.weights / self.weights.mean(), len(self._shared[1].arrays)
        is_free = runtime.padded(np.column_stack([is_used, is_logit | True])[:, self._column], room, 1)

        def take(ids: np.ndarray) -> tuple[Fits]:
            return (
                Fits(self._by_row(targets[ids]), self._by_row(counted[ids] * weights), is_free[ids], is_logit[ids]),
            )

        fitted: AdditiveFit = runtime.map_blocks(
            fit_additive, len(targets), take, self._shared, block=_FITS_AT_ONCE, x64=False
        )
        found, heights = np.asarray(fitted.heights, float), [np.zeros((len(targets), axis.size)) for axis in self.axes]
        for column, (curve, places) in enumerate(zip(heights, self._places, strict=True)):
            curve[:, places] = found[:, np.flatnonzero(self._column == column)]
        return heights, found[:, len(self._column) - 1], np.asarray(fitted.margin)[:, : len(weights)]
