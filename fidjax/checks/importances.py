"""The paper's check: is a feature's mean importance, or its mean magnitude, unusual in a subgroup?"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.checks.curves import fitted_heights
from fidjax.checks.protocol import ColumnDisplay, Columns, Influence, Subject, Tests, Training
from fidjax.checks.totals import TotalImportance
from fidjax.encoding.axes import Axis, knots_of
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.table import Part
from fidjax.encoding.tally import Tally
from fidjax.engine import importances as statistics
from fidjax.engine.chunks import Statistic, scores_of, sum_powers
from fidjax.engine.curves import PLACES
from fidjax.engine.importances import Constants
from fidjax.engine.pictures import Pictured
from fidjax.engine.sums import Power
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import Estimates
from fidjax.inference.means import mean_estimates
from fidjax.inference.measure import Measured, measure
from fidjax.notices import note
from fidjax.numerals import rough_percent
from fidjax.searches.choose import MeanColumns, search_means
from fidjax.searches.noise import RowNoise
from fidjax.searches.options import MEASURES, Options
from fidjax.searches.outcome import Label, Searched
from fidjax.tables.frames import is_number
from fidjax.tables.parts import Parts
from fidjax.tables.rows import BUCKETS, Rows
from fidjax.types import Name

CellSums = Float[np.ndarray, "cells features scores"]
"""The audited quantity of each measure and then, if that is the use part, what was taken off it."""
KnotSums = Float[np.ndarray, "features terms places"] | None
Weights = Float[np.ndarray, "rows"]

_SUM = (Power(1, 1),)
_MAGNITUDE = MEASURES.index("magnitude")


class OverallImportances(NamedTuple):
    magnitudes: Float[np.ndarray, "features"]
    """The mean absolute importances."""
    constants: Constants
    """With the curves, if any feature's values are known."""


def _checked(sums: np.ndarray, part: Part) -> np.ndarray:
    """NaN shows in the sums even from a row of weight 0, which saves looking at each value."""
    if not np.isfinite(sums).all():
        values = np.asarray(part.table.importances).T
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"The importance of {part.rows.importances.columns[column]!r} in row {part.rows.positions[row]:,} is "
                f"{values[row, column]}. Remove such rows, or mend what computed them. For a statistic that some rows "
                "lack, use fidjax.scan."
            )
    return sums


def _product(name: Name, rows: Rows) -> pd.Series | None:
    """For a notion's own column that is named after a pair of numeric features."""
    if name in rows.features or len(pair := str(name).split(" × ")) < 2:
        return None
    if not set(pair) <= (columns := {str(column): column for column in rows.features.columns}).keys():
        return None
    factors = [rows.features[columns[one]] for one in pair]
    return math.prod(one.astype(float) for one in factors) if all(map(is_number, factors)) else None


def _product_axis(name: Name, sample: Rows) -> Axis | None:
    return None if (product := _product(name, sample)) is None else Axis.of(product, is_number=True)


@dataclass(frozen=True)
class ImportanceCheck:
    """The audited quantity is each measure or, if `use_only`, its residual from the feature's curve."""

    names: list[Name]
    measures: tuple[str, ...]
    axes: list[Axis | None]
    """None for an importance whose feature's values are not known."""
    constants: Constants
    """With the curves only if `use_only`. Otherwise the curves are fitted in the same pass as the cells."""
    use_only: bool
    noise: Float[np.ndarray, "features"]
    total: TotalImportance

    @property
    def labels(self) -> list[Label]:
        return [Label(name, measure) for name in self.names for measure in self.measures]

    @property
    def cell_bytes(self) -> int:
        return 16 * len(self.names) * (2 + any(self.axes)) + 256

    @property
    def offset(self) -> Float[np.ndarray, "features measures"]:
        """What to add to a mean of the sums, to have the quantity's own mean."""
        return np.asarray(self.constants.centre) * (not self.use_only)

    @property
    def _has_axis(self) -> np.ndarray:
        return np.array([axis is not None for axis in self.axes])

    def places(self, columns: Columns) -> tuple[Int[np.ndarray, "columns"], Int[np.ndarray, "columns"]]:
        """The feature and the measure of some of `labels`, as places in the sums."""
        feature, measure = np.divmod(columns, len(self.measures))
        return feature, np.array([MEASURES.index(name) for name in self.measures])[measure]

    def _columns(self, part: Part) -> statistics.ImportanceColumns:
        """An importance without a feature gets another's values, and its curve is never read."""
        has_axis, table = self._has_axis, part.table
        if not has_axis.any():
            return statistics.ImportanceColumns(table.importances)
        values = table.values[: len(has_axis)] if has_axis.all() else table.values[has_axis.cumsum() - 1]
        return statistics.ImportanceColumns(table.importances, values)

    def _statistic(self, part: Part, constants: Constants) -> Statistic:
        """The two measures' quantities and then, once there are curves, the parts that the values explain."""
        if constants.heights is None:
            columns = statistics.ImportanceColumns(part.table.importances)
            return Statistic(statistics.measure_scores, columns, Constants(constants.centre))
        scores = statistics.use_and_curve_scores if self.use_only else statistics.measure_and_curve_scores
        return Statistic(scores, self._columns(part), constants)

    def sum_cells(self, part: Part, weights: Weights) -> CellSums:
        if not self.names:
            return np.zeros((len(part.profiles), 0, len(MEASURES)))
        sums = sum_powers(self._statistic(part, self.constants), part.table.cell, len(part.profiles), weights, _SUM)
        return np.moveaxis(_checked(sums, part)[..., 0], -1, 0)

    def sum_all(self, part: Part, weights: Weights) -> KnotSums:
        if self.constants.heights is not None or not any(self.axes):
            return None
        statistic = Statistic(statistics.knot_scores, self._columns(part), self.constants)
        places = max(axis.size for axis in self.axes if axis)
        return _checked(sum_powers(statistic, None, places, weights, _SUM), part)[..., 0]

    @runtime.one_blas_thread()
    def with_curves(self, sums: KnotSums) -> Constants:
        if sums is None:
            return self.constants
        heights = np.zeros((len(sums), len(MEASURES), PLACES))
        for at, axis in enumerate(self.axes):
            if axis is not None:
                heights[at, :, : axis.size] = fitted_heights(sums[at, :, : axis.size])
        return self.constants._replace(heights=heights)

    def baseline(self, cells: Tally[CellSums], totals: KnotSums, subject: Subject) -> OverallImportances:
        total = cells.sums[:, :, _MAGNITUDE :: len(MEASURES)].sum((0, 2))
        magnitudes = np.abs(total / cells.counts.mass.sum() + self.constants.centre[:, _MAGNITUDE])
        return OverallImportances(magnitudes, self.with_curves(totals))

    def _measured(self, part: Part, columns: Columns) -> Float[np.ndarray, "columns rows"]:
        feature, measure = self.places(columns)
        values = np.asarray(part.table.importances)[feature].astype(float, copy=False)
        return np.abs(values, out=values, where=(measure == _MAGNITUDE)[:, None])

    def _quantities(self, part: Part, columns: Columns) -> Float[np.ndarray, "columns rows"]:
        if not self.use_only:
            return self._measured(part, columns)
        (feature, measure), statistic = self.places(columns), self._statistic(part, self.constants)
        inputs = jax.tree.map(lambda field: field[feature], (statistic.columns, statistic.constants))
        return scores_of(Statistic(statistic.scores, *inputs))[np.arange(len(columns)), measure]

    def _centred(self, part: Part, columns: Columns) -> Float[np.ndarray, "columns rows"]:
        """The quantities as they are summed."""
        quantities = self._quantities(part, columns)
        quantities -= self.offset[self.places(columns)][:, None]
        return quantities

    def _pictured(self, part: Part, columns: Columns) -> Pictured:
        feature, drawn, values = self.places(columns)[0], self._measured(part, columns), self._columns(part).values
        values = np.full(drawn.shape, np.nan) if values is None else np.asarray(values[feature], float)
        for row, at in enumerate(feature):
            if (product := _product(self.names[at], part.rows)) is not None:
                values[row] = product
        quantities = self._quantities(part, columns) if self.use_only else drawn
        return Pictured(values, drawn, quantities, np.broadcast_to(1.0, drawn.shape))

    def describe(self, training: Training[CellSums, OverallImportances]) -> ColumnDisplay:
        (feature, measure), sums = self.places(np.arange(len(self.labels))), training.cells.sums
        return ColumnDisplay(
            weights=self.total.share_weights(training.baseline.magnitudes, training.survey)[feature],
            axes=[self.axes[at] or _product_axis(self.names[at], training.survey.sample) for at in feature],
            pictured=self._pictured,
            is_mean=True,
            floors=np.where((measure == _MAGNITUDE) & (not self.use_only), 0, -np.inf),
            influence=Influence([sums[:, *place] for place in zip(feature, measure, strict=True)], self._centred),
        )

    def columns(self, training: Training[CellSums, OverallImportances]) -> MeanColumns:
        columns, survey, mass = np.arange(len(self.labels)), training.survey, training.space.mass.sum()
        (feature, measure), weights = self.places(columns), survey.sample.weights
        sums = training.cells.sums[:, feature, measure]
        sums /= mass
        residuals = self._centred(survey.part, columns)
        residuals -= (residuals @ weights / weights.sum())[:, None]
        residuals *= weights
        errors = RowNoise.of(survey.sample, survey.share).deviation(residuals) / mass
        scales = training.baseline.magnitudes[feature]
        return MeanColumns(self.labels, sums, self.offset[feature, measure], scales, errors)

    def search(self, training: Training[CellSums, OverallImportances], options: Options) -> Searched:
        return search_means(training.space, self.columns(training), options)

    def _estimates(self, constants: Constants, held_out: Parts[Part], tests: Tests) -> Estimates:
        places, subgroups = self.places(tests.columns), Subgroups(tests.subgroups)
        # Each test has its quantity and, if there are curves, its explained part.
        feature, each = places[0], 1 if constants.heights is None else 2
        columns = len(MEASURES) * (each * feature[:, None] + np.arange(each)) + places[1][:, None]

        def of_part(part: Part) -> Measured:
            return measure(part, self._statistic(part, constants), subgroups, columns)

        measured = held_out.total(of_part, "Measuring subgroups")
        explained = 0 if self.use_only else (measured.inside.ratio - measured.everyone.ratio)[:, -1]
        fid_values = np.where(self._has_axis[feature], explained, np.nan)
        return mean_estimates(measured.take(slice(None), 0), self.offset[places], self.noise[feature], fid_values)

    @runtime.one_blas_thread()
    def estimate(self, baseline: OverallImportances, held_out: Parts[Part], tests: Tests) -> Estimates:
        """One pass. With groups and thousands of tests, their sums by bucket need several."""
        spans = runtime.spans(len(tests.columns), 128 * BUCKETS if held_out.roles.groups else 1)
        return Estimates.joined(self._estimates(baseline.constants, held_out, tests.take(span)) for span in spans)


def _note_pooled_levels(subject: Subject) -> None:
    for name, axis in subject.encoder.axes.items():
        if subject.sample and not axis.is_number and (share := axis.pools(subject.sample.features[name]).mean()):
            note(
                f"Use is told from values for the {len(axis.levels):,} commonest levels of {name!r}. In the other "
                f"{rough_percent(share)} of the rows, all of its importance counts as values."
            )


def importance_check(subject: Subject, options: Options) -> ImportanceCheck:
    names, use_only = subject.glance.names, options.part == "use"
    axes = [subject.encoder.axes.get(name) for name in names]
    if use_only and subject.sample is None:
        raise InputError("part='use' needs the features' values. Give them as features (--data).")
    if use_only and (unknown := [name for name, axis in zip(names, axes, strict=True) if axis is None]):
        raise InputError(
            f"part='use' needs a feature for each importance, and {listed(unknown, 3)} are none. Leave it out."
        )
    constants = Constants(subject.glance.centre, knots_of(axes))
    noise = np.array([subject.description.get("noise", {}).get(str(name), 0.0) for name in names])
    total = TotalImportance.of(subject, noise)
    check = ImportanceCheck(names, options.measures, axes, constants, use_only, noise, total)
    _note_pooled_levels(subject)
    if not use_only:
        return check
    # The use part of a row is known only once the curves are, so they take a pass of their own.
    sums = subject.parts.total(lambda part: check.sum_all(part, part.training_weights), "Fitting curves")
    return replace(check, constants=check.with_curves(sums))
