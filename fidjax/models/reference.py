"""The reference model, which says what the data itself supports, whatever the audited model has learnt.

It adds up a curve for each feature, small trees for the features' interactions, and the same two for the sensitive
attributes. No term mixes a feature with an attribute, so a group in which a feature works differently shows in its
residuals. A training row is predicted by the fits that left it out.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import linalg, sparse
from sklearn.ensemble import HistGradientBoostingRegressor

from fidjax.encoding.axes import Axis, height_at
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.models.additive import Basis, ByRow, Link, fit_additive, gram
from fidjax.notices import note
from fidjax.tables.rows import Rows, uniforms
from fidjax.tables.schema import Schema
from fidjax.types import Name

FOLDS = 4
MAX_TERMS = 1200
"""Of the features, and half as many of the attributes."""
_MAX_KNOTS = 16
_STEPS_BETWEEN_KNOTS = 15
"""The trees then have a bin for each value. Finding weighted quantiles would take far longer than fitting them."""
_ROWS_PER_KNOT = 200
_ATTRIBUTE_KNOTS = 6
"""Few, so that a curve cannot bend around a fault that begins at some age."""
_MAX_LEVELS = 64
_ROWS_FOR_TREES = 400

ByColumn = Float[np.ndarray, "rows columns"]


def folds_of(rows: Rows, seed: int) -> Int[np.ndarray, "rows"]:
    """A held-out row is in none, and gets `FOLDS`."""
    return np.where(rows.held, FOLDS, (FOLDS * uniforms(rows.keys, seed, 4)).astype(int))


class Terms(NamedTuple):
    """The parts of the reference model's margin for some rows."""

    features: ByColumn
    """Each feature's curve, less its mean among people with the same attributes."""
    blind: ByRow
    """All that the features say. It knows nothing of the attributes."""
    attributes: ByColumn
    """Each attribute's curve, less its mean."""
    margin: ByRow
    """All of those, and the attributes' interactions."""
    total: ByRow
    """The sum of `features`."""


@dataclass(frozen=True)
class _Trees:
    """One model for the even folds, and one for the odd; or none, for a small table."""

    halves: tuple[HistGradientBoostingRegressor, ...]

    def __call__(self, inputs: ByColumn, folds: Int[np.ndarray, "rows"]) -> ByRow:
        total = np.zeros(len(inputs))
        for half, model in enumerate(self.halves):
            share = np.where(folds == FOLDS, 0.5, folds % 2 == half)
            if share.any():
                total[share > 0] += share[share > 0] * model.predict(inputs[share > 0])
        return total


def _fit_trees(inputs: ByColumn, margin: ByRow, y: ByRow, weights: ByRow, link: Link, folds: np.ndarray) -> _Trees:
    """To one Newton step from the margin."""
    smaller_half = np.bincount(folds % 2, minlength=2).min()  # a few large groups can leave one nearly empty
    if len(y) < _ROWS_FOR_TREES or smaller_half < _ROWS_FOR_TREES // 4 or inputs.shape[1] < 2:
        return _Trees(())
    variance = link.variance(margin)
    working, halves = (y - link.mean(margin)) / variance, []
    for half in range(2):
        others = folds % 2 != half
        model = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_leaf_nodes=8,
            min_samples_leaf=40,
            l2_regularization=10,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=4,
            tol=0,
            random_state=half,
        )
        halves.append(model.fit(inputs[others], working[others], (weights * variance)[others]))
    return _Trees(tuple(halves))


@dataclass(frozen=True)
class _Curves:
    basis: Basis
    heights: Float[np.ndarray, "folds+1 terms"]

    def effects(self, places: ByColumn, folds: Int[np.ndarray, "rows"]) -> ByColumn:
        effects = np.empty(places.shape, order="F")
        for at, (start, stop) in enumerate(itertools.pairwise(self.basis.starts)):
            # The folds' curves lie end to end.
            effects[:, at] = height_at(places[:, at] + folds * (stop - start), self.heights[:, start:stop].ravel())
        return effects

    def tree_inputs(self, places: ByColumn) -> ByColumn:
        """Levels have no order but that of their effects."""
        inputs = np.round(places * _STEPS_BETWEEN_KNOTS)
        for at, axis in enumerate(self.basis.axes.values()):
            if axis.knots is None:
                inputs[:, at] = height_at(places[:, at], self.heights[FOLDS, self.basis.starts[at] :])
        return inputs


def _centred(basis: Basis, heights: np.ndarray, terms: sparse.csr_array, weights: ByRow) -> tuple[_Curves, float]:
    """Curves whose mean is 0, and what they have given up."""
    means = np.add.reduceat(heights * (weights @ terms), basis.starts[:-1], 1) / weights.sum()
    return _Curves(basis, heights - np.repeat(means, np.diff(basis.starts), 1)), float(means[FOLDS].sum())


@dataclass(frozen=True)
class Reference:
    link: Link
    kinds: Kinds
    seed: int
    intercept: float
    features: _Curves
    feature_trees: _Trees
    attributes: _Curves
    attribute_trees: _Trees
    usual: Float[np.ndarray, "terms features"]
    """From the attributes' terms to the mean of each feature's curve among such people."""

    @property
    def names(self) -> list[Name]:
        return list(self.features.basis.axes)

    def _people(self, rows: Rows) -> ByColumn:
        return self.attributes.basis.places(Profiles.of(rows.sensitive, self.kinds).as_table())

    def _base_rates(self, people: ByColumn, folds: Int[np.ndarray, "rows"]) -> ByRow:
        interactions = self.attribute_trees(self.attributes.tree_inputs(people), folds)
        return self.attributes.effects(people, folds).sum(1) + interactions

    def base_rates(self, rows: Rows) -> ByRow:
        """The attributes' part of the margin."""
        return self._base_rates(self._people(rows), folds_of(rows, self.seed))

    def __call__(self, rows: Rows) -> Terms:
        folds, places = folds_of(rows, self.seed), self.features.basis.places(rows.features)
        people = self._people(rows)
        features, attributes = self.features.effects(places, folds), self.attributes.effects(people, folds)
        blind = self.intercept + features.sum(1) + self.feature_trees(self.features.tree_inputs(places), folds)
        margin = blind + self._base_rates(people, folds)
        features = np.asfortranarray(features - self.attributes.basis.terms(people) @ self.usual)
        return Terms(features, blind, attributes, margin, features.sum(1))

    def curve(self, name: Name, rows: Rows) -> ByRow:
        """One feature's part of the margin."""
        basis, at = self.features.basis, self.names.index(name)
        heights = self.features.heights[FOLDS, basis.starts[at] : basis.starts[at + 1]]
        return basis.axes[name].interpolate(rows.features[name], heights)


def _feature_basis(table: pd.DataFrame, schema: Schema, y: ByRow, weights: ByRow) -> Basis:
    knots = int(np.clip(len(y) // _ROWS_PER_KNOT, 3, _MAX_KNOTS))
    axes = {
        name: Axis.of(column, schema.is_number(name), knots if schema.is_number(name) else _MAX_LEVELS)
        for name, column in table.items()
    }
    if Basis(axes).size <= MAX_TERMS:
        return Basis(axes)
    deviations = y - np.average(y, weights=weights)

    def evidence(name: Name) -> float:
        """The column's own χ², less what chance gives."""
        knot = axes[name].position(table[name]).round().astype(int)
        totals, chance = np.bincount(knot, weights * deviations), np.bincount(knot, weights**2) * deviations.var()
        return (totals[chance > 0] ** 2 / chance[chance > 0] - 1).sum()

    strongest = sorted(axes, key=evidence, reverse=True)
    kept = strongest[: np.searchsorted(np.cumsum([axes[name].size for name in strongest]), MAX_TERMS, "right")]
    note(f"The reference model has the {len(kept)} of {len(axes):,} features that predict the target best alone.")
    return Basis({name: axis for name, axis in axes.items() if name in kept})


def _attribute_basis(table: pd.DataFrame, kinds: Kinds) -> Basis:
    most = max(2, MAX_TERMS // (2 * len(kinds)) - 2)
    axes: dict[Name, Axis] = {}
    for name, kind in kinds.items():
        is_number = kind != "category"
        axes[name] = Axis.of(table[name], is_number, min(most, _ATTRIBUTE_KNOTS if is_number else _MAX_LEVELS))
    return Basis(axes)


def fit_reference(
    rows: Rows, y: ByRow, names: list[Name], schema: Schema, kinds: Kinds, link: Link, seed: int
) -> Reference:
    """`rows` are training rows with a weight and a target. `names` are the features that are no attribute."""
    weights, folds = rows.weights / rows.weights.mean(), folds_of(rows, seed)
    attribute_table = Profiles.of(rows.sensitive, kinds).as_table()
    of_features = _feature_basis(rows.features[names], schema, y, weights)
    of_attributes = _attribute_basis(attribute_table, kinds)
    places, people = of_features.places(rows.features), of_attributes.places(attribute_table)

    # The attributes are fitted with the features, so that no feature takes up an effect of theirs.
    feature_terms, people_terms = of_features.terms(places), of_attributes.terms(people)
    terms = sparse.hstack([feature_terms, people_terms], "csr")
    penalty = linalg.block_diag(of_features.penalty(), of_attributes.penalty())
    intercept, heights = fit_additive(terms, penalty, y, weights, link, folds, FOLDS)
    features, feature_mean = _centred(of_features, heights[:, : of_features.size], feature_terms, weights)
    attributes, attribute_mean = _centred(of_attributes, heights[:, of_features.size :], people_terms, weights)

    margin = intercept + terms @ heights[FOLDS]
    feature_trees = _fit_trees(features.tree_inputs(places), margin, y, weights, link, folds)
    margin = margin + feature_trees(features.tree_inputs(places), folds)
    attribute_trees = _fit_trees(attributes.tree_inputs(people), margin, y, weights, link, folds)

    information = weights * link.variance(margin)
    totals = people_terms.T @ (information[:, None] * features.effects(places, folds))
    usual = np.linalg.solve(gram(people_terms, information) + of_attributes.penalty(), totals)
    intercept += feature_mean + attribute_mean
    return Reference(link, kinds, seed, intercept, features, feature_trees, attributes, attribute_trees, usual)
