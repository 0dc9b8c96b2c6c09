"""The paper's check: is a feature's mean importance, or its mean magnitude, unusual in a subgroup?"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.checks.cells import Tally
from fidjax.checks.curves import Curves, Points, fit_curves
from fidjax.checks.protocol import (
    HeldOutRows,
    Influence,
    Portrait,
    RowValues,
    Subject,
    Tests,
    Training,
    TrainingRows,
)
from fidjax.checks.survey import Survey
from fidjax.checks.totals import TotalImportance
from fidjax.encoding.axes import Axis
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.engine.chunks import sum_powers
from fidjax.engine.powers import Power
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import Estimates
from fidjax.inference.groups import BucketSums
from fidjax.inference.means import Moments, SubgroupBuckets, SubgroupMoments, mean_estimates
from fidjax.notices import note
from fidjax.numerals import rough_percent
from fidjax.searches.choose import MeanColumns, search_means
from fidjax.searches.noise import RowNoise
from fidjax.searches.options import MEASURES, Options
from fidjax.searches.outcome import Label, Searched
from fidjax.tables.frames import numbers
from fidjax.tables.parts import added, fold
from fidjax.tables.rows import BUCKETS, Rows
from fidjax.types import Name

ByCell = Float[np.ndarray, "cells measures features"]
MeanMagnitudes = Float[np.ndarray, "features"]

_SUM = Power(1, 1)
_PLAIN_POWERS = _SUM, Power(1, 2), Power(1, 3)
_WEIGHTED_POWERS = Power(2, 1), Power(2, 2)
_MAGNITUDE = MEASURES.index("magnitude")
_CENTRE_ROWS = 255


class TrainingSums(NamedTuple):
    quantity: ByCell
    curve: ByCell | None
    """What was taken off the quantity, if only the use part is audited."""


class _HeldOutSums(NamedTuple):
    """Named as in `Moments`. Without weights, the sums of w² repeat those of w, and are left out."""

    wx: ByCell
    wxx: ByCell
    wxxx: ByCell
    wwx: ByCell | None = None
    wwxx: ByCell | None = None
    curve: ByCell | None = None


def _matrix(rows: Rows) -> Float[np.ndarray, "rows features"]:
    frame = rows.importances
    plain = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(frame.dtypes))
    return frame.to_numpy() if plain else numbers(frame, "The importances")


def _check_finite(rows: Rows) -> None:
    values = _matrix(rows)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"The importance of {rows.importances.columns[column]!r} in row {rows.positions[row]:,} is "
            f"{values[row, column]}. Remove such rows, or mend what computed them."
        )


def _measures(rows: Rows, name: Name) -> Float[np.ndarray, "rows measures"]:
    values = numbers(rows.importances[name], "The importances")
    return np.stack([values, np.abs(values)]).T


@dataclass(frozen=True)
class ImportanceCheck:
    """The audited quantity is each measure or, if `use_only`, its residual from the feature's curve."""

    names: list[Name]
    measures: tuple[str, ...]
    centre: Float[np.ndarray, "measures features"]
    """Taken off before summing, so that a large offset costs no accuracy."""
    curves: Curves
    """Of the features whose values are known."""
    use_only: bool
    weighted: bool
    noise: Float[np.ndarray, "features"]
    total: TotalImportance

    @property
    def labels(self) -> list[Label]:
        return [Label(name, measure) for name in self.names for measure in self.measures]

    @property
    def cell_bytes(self) -> int:
        return 16 * len(self.names) * (2 + bool(self.curves.axes)) + 256

    @property
    def offset(self) -> Float[np.ndarray, "measures features"]:
        """What to add to a mean of the sums, to have the quantity's own mean."""
        return 0 * self.centre if self.use_only else self.centre

    def places(self, columns: Int[np.ndarray, "n"] | int) -> tuple[Int[np.ndarray, "n"], Int[np.ndarray, "n"]]:
        """The measure and the feature of some of `labels`, as places in the sums."""
        feature, measure = np.divmod(columns, len(self.measures))
        return np.array([MEASURES.index(name) for name in self.measures])[measure], feature

    def _explained(self, rows: Rows, feature: int) -> Float[np.ndarray, "rows measures"]:
        """What the feature's value explains. A level without a height of its own shows no other use, so all does."""
        name = self.names[feature]
        heights, is_pooled = self.curves.at(rows.features[name]), self.curves.axes[name].pools(rows.features[name])
        if is_pooled.any():
            heights[is_pooled] = _measures(rows, name)[is_pooled] - self.centre[:, feature]
        return heights

    def _curve_values(self, rows: Rows) -> Float[np.ndarray, "rows measures*features"]:
        values = np.zeros((len(MEASURES), len(self.names), len(rows)))
        for at, name in enumerate(self.names):
            if name in self.curves.axes:
                values[:, at] = self._explained(rows, at).T
        return values.reshape(2 * len(self.names), len(rows)).T

    def _sums(
        self, rows: Rows, index: np.ndarray, cells: int, powers: tuple[Power, ...], with_curve: bool
    ) -> tuple[np.ndarray, ByCell | None]:
        """The quantity's sums for each power, and the curve's sum."""

        def side_by_side(matrix: np.ndarray, own_powers: tuple[Power, ...]) -> np.ndarray:
            sums = sum_powers(index, matrix, rows.weights, cells, own_powers)
            return sums.reshape(len(own_powers), cells, *self.centre.shape)

        values = _matrix(rows)
        curve = self._curve_values(rows) if with_curve or self.use_only else None
        if curve is not None and self.use_only:
            sums = side_by_side(np.hstack([values, np.abs(values)]) - self.centre.ravel() - curve, powers)
        else:
            sums = sum_powers(index, values, rows.weights, cells, powers, (False, True), self.centre)
        return sums, side_by_side(curve, (_SUM,))[0] if curve is not None and with_curve else None

    def tally(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> TrainingSums:
        (quantity,), curve = self._sums(rows, index, cells, (_SUM,), with_curve=self.use_only)
        # NaN shows in the sums even from a row of weight 0, which saves looking at each value.
        if not np.isfinite(quantity).all():
            _check_finite(rows)
        return TrainingSums(quantity, curve)

    def baseline(self, cells: Tally[TrainingSums], rows: TrainingRows) -> MeanMagnitudes:
        total = sum(sums[:, _MAGNITUDE].sum(0) for sums in cells.sums if sums is not None)
        return np.abs(total / cells.counts.mass.sum() + self.centre[_MAGNITUDE])

    def _row_values(self, rows: Rows, column: int) -> RowValues:
        measure, feature = self.places(column)
        name = self.names[feature]
        values = rows.features[name] if name in self.curves.axes else None
        importance = quantity = _measures(rows, name)[:, measure]
        if self.use_only:
            quantity = importance - self.centre[measure, feature] - self._explained(rows, int(feature))[:, measure]
        return RowValues(values, importance, quantity)

    def _quantity(self, rows: Rows, column: int) -> Float[np.ndarray, "rows"]:
        """As it is summed."""
        return self._row_values(rows, column).quantity - self.offset[self.places(column)]

    def describe(self, training: Training[TrainingSums, MeanMagnitudes]) -> Portrait:
        (measure, feature), sums = self.places(np.arange(len(self.labels))), training.cells.sums.quantity
        return Portrait(
            weights=self.total.share_weights(training.baseline, training.survey)[feature],
            axes=[self.curves.axes.get(label.feature) for label in self.labels],
            values=self._row_values,
            is_mean=True,
            floors=np.where((measure == _MAGNITUDE) & (not self.use_only), 0, -np.inf),
            influence=Influence([sums[:, *place] for place in zip(measure, feature, strict=True)], self._quantity),
        )

    def _standard_errors(self, survey: Survey, mass: float) -> Float[np.ndarray, "columns"]:
        """Of everyone's training means."""
        noise, weights = RowNoise.of(survey.sample, survey.share), survey.sample.weights
        quantities = (self._quantity(survey.sample, column) for column in range(len(self.labels)))
        return np.array([noise.deviation(weights * (x - np.average(x, weights=weights))) for x in quantities]) / mass

    def columns(self, training: Training[TrainingSums, MeanMagnitudes]) -> MeanColumns:
        (measure, feature), mass = self.places(np.arange(len(self.labels))), training.space.mass.sum()
        sums = training.cells.sums.quantity[:, measure, feature]
        sums /= mass
        errors = self._standard_errors(training.survey, mass)
        return MeanColumns(self.labels, sums, self.offset[measure, feature], training.baseline[feature], errors)

    def search(self, training: Training[TrainingSums, MeanMagnitudes], options: Options) -> Searched:
        return search_means(training.space, self.columns(training), options)

    def _held_out_sums(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> _HeldOutSums:
        powers = _PLAIN_POWERS + _WEIGHTED_POWERS * self.weighted
        sums, curve = self._sums(rows, index, cells, powers, bool(self.curves.axes) and not self.use_only)
        return _HeldOutSums(*sums)._replace(curve=curve)

    def _moments(self, cells: Tally[_HeldOutSums], tests: Tests) -> SubgroupMoments:
        totals = np.zeros((len(SubgroupMoments._fields), len(Moments._fields), len(tests.columns)))
        for column in np.unique(tests.columns):
            measure, feature = self.places(column)
            sums = jax.tree.map(lambda field, at=(measure, feature): field[:, *at], cells.sums)
            own = Moments(
                *cells.counts,
                wx=sums.wx,
                wxx=sums.wxx,
                wxxx=sums.wxxx,
                wwx=sums.wwx if self.weighted else sums.wx,
                wwxx=sums.wwxx if self.weighted else sums.wxx,
                curve=0 * sums.wx if sums.curve is None else sums.curve,
            )
            terms, everyone = np.array(own), np.sum(own, 1)
            for at in np.flatnonzero(tests.columns == column).tolist():
                members = tests.subgroups[at].members(cells.profiles)
                totals[..., at] = everyone, terms @ members, terms @ members**2
        return SubgroupMoments(*(Moments(*side) for side in totals))

    def _bucket_sums(self, rows: Rows, kinds: Kinds, tests: Tests) -> SubgroupBuckets:
        profiles, cell = Profiles.of(rows.sensitive, kinds).distinct()
        sums = SubgroupBuckets(*(BucketSums(*side) for side in np.zeros((2, 2, len(tests.columns), BUCKETS))))

        def by_bucket_and_cell(amounts: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((amounts, (rows.buckets, cell)), (BUCKETS, len(profiles)))

        mass = by_bucket_and_cell(rows.weights)
        for column in np.unique(tests.columns):
            totals = by_bucket_and_cell(rows.weights * self._quantity(rows, column))
            own = np.flatnonzero(tests.columns == column)
            sums.everyone.score[own], sums.everyone.information[own] = totals.sum(1), mass.sum(1)
            for at in own.tolist():
                members = tests.subgroups[at].members(profiles)
                sums.inside.score[at], sums.inside.information[at] = totals @ members, mass @ members
        return sums

    @runtime.one_blas_thread()
    def estimate(self, baseline: MeanMagnitudes, rows: HeldOutRows, tests: Tests) -> Estimates:
        tallies, kinds = rows.cells(self._held_out_sums, 3 * self.cell_bytes), rows.kinds
        moments = fold((self._moments(cells, tests) for cells in tallies), added)
        measure, feature = self.places(tests.columns)
        offset, noise = self.offset[measure, feature], self.noise[feature]

        def by_groups(span: slice) -> Estimates:
            own_tests, own_moments = tests.take(span), jax.tree.map(lambda field: field[span], moments)
            buckets = rows.total(lambda part: self._bucket_sums(part, kinds, own_tests), "Summing groups")
            return mean_estimates(own_moments, offset[span], noise[span], buckets)

        if rows.is_grouped and len(tests.columns):
            estimates = Estimates.joined(map(by_groups, runtime.spans(len(tests.columns), 128 * BUCKETS)))
        else:
            estimates = mean_estimates(moments, offset, noise)
        has_curve = np.array([name in self.curves.axes for name in self.names])[feature]
        return estimates._replace(fid_values=np.where(has_curve, estimates.fid_values, np.nan))


def _finite_matrix(rows: Rows) -> Float[np.ndarray, "rows features"]:
    _check_finite(rows)
    return _matrix(rows).astype(float)


def _centre(training: TrainingRows) -> Float[np.ndarray, "measures features"]:
    head = training.head(_finite_matrix, _CENTRE_ROWS)
    if not len(head):
        raise InputError("Too few rows: all have the weight 0. Check the weights.")
    return np.median([head, np.abs(head)], axis=1)


def _note_pooled_levels(axes: dict[Name, Axis], subject: Subject) -> None:
    for name, axis in axes.items():
        if subject.sample and (share := axis.pools(subject.sample.features[name]).mean()):
            note(
                f"Use is told from values for the {len(axis.levels):,} commonest levels of {name!r}. In the other "
                f"{rough_percent(share)} of the rows, all of its importance counts as values."
            )


def importance_check(subject: Subject, training: TrainingRows, options: Options) -> ImportanceCheck:
    names, sample, use_only = subject.importances, subject.sample, options.part == "use"
    features = {} if sample is None else sample.features
    axes = {name: Axis.of(features[name], subject.schema.is_number(name)) for name in names if name in features}
    if use_only and sample is None:
        raise InputError("part='use' needs the features' values. Give them as features (--data).")
    if use_only and (own := [name for name in names if name not in axes]):
        raise InputError(
            f"part='use' needs a feature for each importance, and {listed(own, 3)} are none. Leave it out."
        )
    centre = _centre(training)
    centres = dict(zip(names, centre.T, strict=True))

    def points(rows: Rows) -> Points:
        _check_finite(rows)
        return Points(rows.features, lambda name: _measures(rows, name) - centres[name], rows.weights)

    curves = fit_curves(training, axes, points) if axes else Curves({}, {})
    noise = np.array([subject.description.get("noise", {}).get(str(name), 0.0) for name in names])
    total = TotalImportance.of(subject, noise)
    _note_pooled_levels(axes, subject)
    return ImportanceCheck(names, options.measures, centre, curves, use_only, subject.weighted, noise, total)
