"""LIN-FID: does a coefficient of the target's regression differ in a subgroup?"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from fidjax import runtime
from fidjax.checks.curves import Curve, fit_curve
from fidjax.checks.linear.base_rates import with_base_rates
from fidjax.checks.linear.refit import refit
from fidjax.checks.linear.regression import Regression, regression_of
from fidjax.checks.protocol import ColumnDisplay, Columns, Influence, Subject, Tests, Training
from fidjax.checks.totals import share_weights, steady_coefficients
from fidjax.encoding.axes import Axis
from fidjax.encoding.table import Part
from fidjax.encoding.tally import Tally
from fidjax.engine.chunks import sum_products
from fidjax.engine.linfid import Grams, LinearSettings
from fidjax.engine.linfid.baseline import Baseline, baseline_of
from fidjax.engine.linfid.grams import base_fit
from fidjax.engine.linfid.regression import solve_gram, unpacked
from fidjax.engine.pictures import Pictured
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import Estimates
from fidjax.notices import note
from fidjax.searches.linear import search_linear
from fidjax.searches.options import Options
from fidjax.searches.outcome import NOT_IDENTIFIED, Label, Searched
from fidjax.tables.parts import Parts
from fidjax.tables.rows import BUCKETS, Rows
from fidjax.types import Name

Products = Float[np.ndarray, "cells pairs"]


class OverallRegression(NamedTuple):
    grams: Grams
    regression: Baseline
    coefficients: Float[np.ndarray, "coefficients"]
    """Standardised."""
    curves: list[Curve]
    """Of the residual: a curved effect of a feature, the same for everyone, passes for another slope in a group."""


@dataclass(frozen=True)
class LinearCheck:
    regression: Regression
    settings: LinearSettings
    axes: dict[Name, Axis]
    """Of the standardised columns."""
    base: Float[np.ndarray, "coefficients"]
    """As in `Grams`."""
    finite: Bool[np.ndarray, "coefficients"]
    base_rates: Regression | None
    """For a target of classes, the logistic regression that also knows each profile's base rate."""

    @property
    def labels(self) -> list[Label]:
        return [Label(name, "signed") for name in self.regression.names]

    @property
    def cell_bytes(self) -> int:
        columns = len(self.regression.terms) + 2
        return 8 * columns * (columns + 1)

    def sum_cells(self, part: Part, weights: Float[np.ndarray, "rows"]) -> Products:
        standard, counted = self.regression.standard(replace(part.rows, weights=weights))
        matrix, variance = self.regression.residuals(standard, self.base)
        return sum_products(part.table.cell, matrix, counted * variance, len(part.profiles))

    def sum_all(self, part: Part, weights: Float[np.ndarray, "rows"]) -> None:
        return None

    def _curves(self, sample: Rows, coefficients: np.ndarray) -> list[Curve]:
        standard, weights = self.regression.standard(sample)
        matrix, variance = self.regression.residuals(standard, coefficients)
        residuals, features = np.where(weights > 0, matrix[:, -1], 0), self.regression.features(matrix)
        information = sample.weights * variance
        return [fit_curve(axis, features[name], residuals, information) for name, axis in self.axes.items()]

    def baseline(self, cells: Tally[Products], totals: None, subject: Subject) -> OverallRegression:
        assert subject.sample  # the regression came from it
        regression = self.regression
        grams = Grams(cells.counts.mass, cells.rows, cells.sums, regression.scales, self.base, self.finite)
        everyone = baseline_of(grams, self.settings)
        unknown = [name for name, known in zip(regression.names, everyone.identified, strict=False) if not known]
        if unknown and self.settings.crisp:
            separating = ", or tell the classes apart without error" * (regression.link == "logit")
            note(
                f"{listed(unknown)}: {NOT_IDENTIFIED}, since these columns are constant or add up to others"
                f"{separating}. Give a full one-hot block as one text column, or leave one of its columns out."
            )
        coefficients = np.asarray(self.base + everyone.coefficients)
        return OverallRegression(grams, everyone, coefficients, self._curves(subject.sample, coefficients))

    def _share_weights(self, training: Training[Products, OverallRegression], gram: np.ndarray) -> np.ndarray:
        regression, everyone, strays = self.regression, training.baseline, training.survey.stray_features
        spread, units = np.asarray(regression.scales.spread), np.asarray(regression.scales.units)
        ordinary = [strays[name].deviation / spread[at] if name in strays else 1 for at, name in enumerate(self.axes)]
        names = [
            name if known else None for name, known in zip(self.axes, everyone.regression.identified, strict=False)
        ]
        coefficients = steady_coefficients(names, everyone.coefficients[:-1], gram[:-1, :-1])
        return share_weights(coefficients * units, np.minimum(ordinary, 1) / units)

    def _partial_residuals(self, coefficients: np.ndarray, part: Part, columns: Columns) -> Pictured:
        """Their slope against the feature is its coefficient."""
        regression, (centre, spread) = self.regression, map(np.asarray, self.regression.scales)
        standard, weights = regression.standard(part.rows)
        matrix, variance = regression.residuals(standard, coefficients)
        drawn = (matrix[:, -1:] + coefficients[columns] * matrix[:, columns]).T * spread[-1]
        values = (matrix[:, columns] * spread[columns] + centre[columns]).T
        return Pictured(values, np.where(weights > 0, drawn, np.nan), 0 * values, np.tile(variance, (len(columns), 1)))

    def _influences(self, coefficients: np.ndarray, inverse: np.ndarray, part: Part, columns: Columns) -> np.ndarray:
        standard, weights = self.regression.standard(part.rows)
        matrix, variance = self.regression.residuals(standard, coefficients)
        return np.where(weights > 0, inverse[columns] @ matrix[:, :-1].T * variance * matrix[:, -1], 0)

    def describe(self, training: Training[Products, OverallRegression]) -> ColumnDisplay:
        everyone, (centre, spread) = training.baseline, map(np.asarray, self.regression.scales)
        gram = np.asarray(unpacked(training.cells.sums.sum(0)))
        by_row = partial(self._influences, everyone.coefficients, np.asarray(solve_gram(gram).inverse))
        return ColumnDisplay(
            weights=self._share_weights(training, gram),
            axes=[Axis(np.asarray(axis.knots) * spread[at] + centre[at]) for at, axis in enumerate(self.axes.values())],
            pictured=partial(self._partial_residuals, everyone.coefficients),
            is_mean=False,
            floors=np.full(len(self.axes), -np.inf),
            predict=partial(self.regression.predictions, coefficients=everyone.coefficients),
            influence=Influence(list(np.asarray(everyone.regression.influences)), by_row),
            beyond_base_rate=partial(self._refitted, self.base_rates, everyone.curves) if self.base_rates else None,
        )

    def search(self, training: Training[Products, OverallRegression], options: Options) -> Searched:
        return search_linear(
            training.space, self.labels, training.baseline.grams, training.baseline.regression, options
        )

    def _refitted(
        self,
        regression: Regression,
        curves: list[Curve],
        held_out: Parts[Part],
        tests: Tests,
        penalty: np.ndarray | None = None,
    ) -> Estimates:
        test_bytes = 2 * self.cell_bytes + bool(held_out.roles.groups) * 32 * BUCKETS * (len(regression.terms) + 4)
        spans = runtime.spans(len(tests.columns), test_bytes)
        return Estimates.joined(refit(regression, curves, held_out, tests.take(span), penalty) for span in spans)

    def estimate(self, baseline: OverallRegression, held_out: Parts[Part], tests: Tests) -> Estimates:
        is_the_papers = not self.settings.crisp and self.regression.link == "linear"
        penalty = np.asarray(baseline.regression.penalty * baseline.regression.row_weight) if is_the_papers else None
        self.regression.known.note_unseen_levels(held_out)
        return self._refitted(self.regression, baseline.curves, held_out, tests, penalty)


def linear_check(subject: Subject, options: Options) -> LinearCheck:
    if subject.sample is None or subject.outcome is None:
        raise InputError("LIN-FID regresses the target on the features. Give y (--target).")
    regression = regression_of(subject.sample, subject.schema, subject.outcome, options.link)
    if not options.linear.intercept and options.link == "linear":
        regression = replace(regression, scales=regression.scales._replace(centre=0 * regression.scales.centre))
    matrix, weights = regression.standard(subject.sample)
    axes = {name: Axis.of(column, is_number=True) for name, column in regression.features(matrix).items()}
    base, finite = map(np.asarray, base_fit(matrix, weights, options.link))
    base_rates = with_base_rates(regression, subject.sample, subject.schema, subject.encoder.kinds, options.seed)
    return LinearCheck(regression, options.linear, axes, base, finite, base_rates)
