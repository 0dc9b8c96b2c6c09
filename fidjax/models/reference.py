"""The reference model, which says what the data itself supports, whatever the audited model has learnt.

It adds up a curve for each feature and each sensitive attribute. No term mixes the two, so a group in which a feature
works differently shows in its residuals. A training row is predicted by the fit that left it out.

There are four folds. All the fits run together, by conjugate gradients that one Gram matrix preconditions.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.encoding.axes import Axis, height_at
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.models.additive import AdditiveFitter, Basis, ByRow, Link, Positions
from fidjax.tables.rows import Rows, uniforms
from fidjax.tables.schema import Schema
from fidjax.types import Name

FOLDS = 4
MAX_FEATURES = 1500
_TERMS, _TERM_CELLS = 3000, 40_000_000
"""A wide table's curves have fewer knots, so that the basis has about so many terms, and so many numbers in all."""
_MAX_KNOTS, _ROWS_PER_KNOT, _MAX_LEVELS = 16, 200, 64
_ATTRIBUTE_KNOTS = 6
"""Few, so that a curve cannot bend around a fault that begins at some age."""

ByColumn = Float[np.ndarray, "columns rows"]


def folds_of(rows: Rows, seed: int) -> Int[np.ndarray, "rows"]:
    """A held-out row is in none, and gets `FOLDS`."""
    return np.where(rows.held, FOLDS, (FOLDS * uniforms(rows.keys, seed, 4)).astype(int))


class ReferenceInputs(NamedTuple):
    """Some rows, as the reference model reads them."""

    features: Positions
    attributes: Float[np.ndarray, "attributes cells"]
    cell: Int[np.ndarray, "rows"]
    fold: Int[np.ndarray, "rows"]


@dataclass(frozen=True)
class ReferenceBasis:
    features: Basis
    attributes: Basis
    kinds: Kinds
    seed: int

    def inputs(self, rows: Rows, cells: tuple[Profiles, Int[np.ndarray, "rows"]] | None = None) -> ReferenceInputs:
        """`cells` are the rows' distinct profiles, if those are at hand."""
        profiles, cell = cells or Profiles.of(rows.sensitive, self.kinds).distinct()
        people = self.attributes.positions(profiles.as_table()) if self.kinds else np.zeros((0, 1), np.float32)
        return ReferenceInputs(self.features.positions(rows.features), people, cell, folds_of(rows, self.seed))

    def fitter(self, inputs: ReferenceInputs, weights: ByRow) -> AdditiveFitter:
        """A fitter whose columns are the features, and then the attributes."""
        axes = [*self.features.axes.values(), *self.attributes.axes.values()]
        return AdditiveFitter(axes, np.vstack([inputs.features, inputs.attributes[:, inputs.cell]]), weights)


def _thinned(axis: Axis, most: int) -> Axis:
    if axis.knots is None:
        return Axis(None, axis.levels[: max(4 * most - 6, 1)])
    return Axis(axis.knots[np.unique(np.linspace(0, len(axis.knots) - 1, most).round().astype(int))])


def _within(axes: dict[Name, Axis], terms: float) -> Basis:
    for most in range(_MAX_KNOTS, 1, -1):
        thin = {name: _thinned(axis, most) for name, axis in axes.items()}
        if sum(axis.size - 2 for axis in thin.values()) <= terms:
            break
    return Basis(thin)


def reference_basis(rows: Rows, names: list[Name], schema: Schema, kinds: Kinds, seed: int) -> ReferenceBasis:
    """`rows` are training rows. Of the features in `names`, it has the first `MAX_FEATURES`."""

    def axes(table: pd.DataFrame, numbers: dict[Name, bool], knots: int) -> dict[Name, Axis]:
        return {
            name: Axis.of(table[name], is_number, knots if is_number else _MAX_LEVELS)
            for name, is_number in numbers.items()
        }

    some, terms = rows.thinned(10_000), min(_TERMS, _TERM_CELLS / len(rows))
    knots, people = int(np.clip(len(rows) // _ROWS_PER_KNOT, 3, _MAX_KNOTS)), Profiles.of(some.sensitive, kinds)
    features = axes(some.features, {name: schema.is_number(name) for name in names[:MAX_FEATURES]}, knots)
    attributes = axes(people.as_table(), {name: kind != "category" for name, kind in kinds.items()}, _ATTRIBUTE_KNOTS)
    return ReferenceBasis(_within(features, terms), _within(attributes, terms / 4), kinds, seed)


class Terms(NamedTuple):
    """The parts of the reference model's margin for some rows."""

    features: ByColumn
    """Each feature's curve, less its mean among people with the same attributes."""
    blind: ByRow
    """All that the features say. It knows nothing of the attributes."""
    attributes: ByColumn
    """Each attribute's curve, less its mean."""
    margin: ByRow


def _curves(heights: list[Float[np.ndarray, "folds+1 places"]], positions: Positions, fold: np.ndarray) -> ByColumn:
    curves = np.empty(positions.shape, np.float32)
    for curve, curve_heights, position in zip(curves, heights, positions, strict=True):
        curve[:] = height_at(
            position + fold * curve_heights.shape[1], curve_heights.ravel()
        )  # the folds' curves lie end to end
    return curves


@dataclass(frozen=True)
class Reference:
    basis: ReferenceBasis
    link: Link
    intercepts: Float[np.ndarray, "folds+1"]
    features: list[Float[np.ndarray, "folds+1 places"]]
    attributes: list[Float[np.ndarray, "folds+1 places"]]
    """Each curve's heights, without each fold's rows, and last with all rows."""
    usual: Float[np.ndarray, "terms features"]
    """From the attributes' terms to the mean of each feature's curve among such people."""

    def base_rates(self, rows: Rows) -> ByRow:
        """The attributes' part of the margin."""
        people = self.basis.attributes.positions(Profiles.of(rows.sensitive, self.basis.kinds).as_table())
        return _curves(self.attributes, people, folds_of(rows, self.basis.seed)).sum(0, float)

    def __call__(self, inputs: ReferenceInputs) -> Terms:
        features = _curves(self.features, inputs.features, inputs.fold)
        attributes = _curves(self.attributes, inputs.attributes[:, inputs.cell], inputs.fold)
        blind = self.intercepts[inputs.fold] + features.sum(0, float)
        features -= (self.basis.attributes.terms(inputs.attributes) @ self.usual).T.astype(np.float32)[:, inputs.cell]
        return Terms(features, blind, attributes, blind + attributes.sum(0, float))


def fit_reference(
    basis: ReferenceBasis, inputs: ReferenceInputs, fitter: AdditiveFitter, y: ByRow, link: Link
) -> Reference:
    """On training rows. Those whose `y` is NaN do not count."""
    known, weights, count = np.isfinite(y), fitter.weights / fitter.weights.mean(), FOLDS + 1
    centre, scale = (0.0, 1.0) if link.is_logit else (y[known].mean(), y[known].std() or 1.0)
    targets = np.broadcast_to(np.where(known, (y - centre) / scale, 0), (count, len(y)))
    counted, is_used = known & (inputs.fold != np.arange(count)[:, None]), np.ones((count, len(fitter.axes)), bool)
    heights, intercepts, margins = fitter(targets, counted, is_used, np.full(count, link.is_logit))

    # Each curve gives up its mean, fold by fold, so that only its shape differs between the folds.
    for curve, position in zip(heights, fitter.positions, strict=True):
        knot, toward = position.astype(int), position % 1
        shares = np.bincount(knot, weights * (1 - toward), curve.shape[1] + 1)[:-1]
        shares += np.bincount(knot + 1, weights * toward, curve.shape[1] + 1)[:-1]
        means = curve @ shares / shares.sum()
        curve[:], intercepts = scale * (curve - means[:, None]), intercepts + means

    features, information = heights[: len(inputs.features)], weights * link.variance(margins[FOLDS])
    people, cells = basis.attributes.terms(inputs.attributes), inputs.attributes.shape[1]
    totals = [
        np.bincount(inputs.cell, information * curve, cells)
        for curve in _curves(features, inputs.features, inputs.fold)
    ]
    gram = people.T @ (np.bincount(inputs.cell, information, cells)[:, None] * people) + np.eye(people.shape[1])
    usual = np.linalg.solve(gram, people.T @ np.reshape(totals, (-1, cells)).T)
    return Reference(basis, link, centre + scale * intercepts, features, heights[len(features) :], usual)


def reference_of(
    rows: Rows, y: ByRow, names: list[Name], schema: Schema, kinds: Kinds, link: Link, seed: int
) -> Reference:
    """For those who need nothing but the one fit."""
    inputs = (basis := reference_basis(rows, names, schema, kinds, seed)).inputs(rows)
    return fit_reference(basis, inputs, basis.fitter(inputs, rows.weights), y, link)
