"""LIN-FID: does a coefficient of the target's regression differ in a subgroup?"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.checks.cells import Tally
from fidjax.checks.curves import Curves, Points, fit_curves
from fidjax.checks.linear.refit import refit
from fidjax.checks.linear.regression import Regression, regression_of
from fidjax.checks.protocol import (
    HeldOutRows,
    Portrait,
    RowValues,
    Subject,
    Tests,
    Training,
    TrainingRows,
    share_weights,
)
from fidjax.encoding.axes import Axis
from fidjax.engine.chunks import sum_products
from fidjax.engine.linfid import Grams, LinearSettings
from fidjax.engine.linfid.baseline import Baseline, baseline_of
from fidjax.engine.linfid.grams import base_fit
from fidjax.errors import InputError, listed
from fidjax.inference.estimates import Estimates
from fidjax.notices import note
from fidjax.searches.linear import search_linear
from fidjax.searches.options import Options
from fidjax.searches.outcome import NOT_IDENTIFIED, Label, Searched
from fidjax.tables.rows import Rows
from fidjax.types import Name

Products = Float[np.ndarray, "cells pairs"]


class Everyone(NamedTuple):
    grams: Grams
    regression: Baseline
    coefficients: Float[np.ndarray, "coefficients"]
    """Standardised."""
    curves: Curves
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

    @property
    def labels(self) -> list[Label]:
        return [Label(name, "signed") for name in self.regression.names]

    @property
    def cell_bytes(self) -> int:
        columns = len(self.regression.terms) + 2
        return 8 * columns * (columns + 1)

    def tally(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> Products:
        standard, weights = self.regression.standard(rows)
        matrix, variance = self.regression.residuals(standard, self.base)
        return sum_products(index, matrix, weights * variance, cells)

    def baseline(self, cells: Tally[Products], rows: TrainingRows) -> Everyone:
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

        def points(part: Rows) -> Points:
            standard, weights = regression.standard(part)
            matrix, variance = regression.residuals(standard, coefficients)
            residuals = np.where(weights > 0, matrix[:, -1], 0)[:, None]
            return Points(regression.features(matrix), lambda _: residuals, part.weights * variance)

        return Everyone(grams, everyone, coefficients, fit_curves(rows, self.axes, points))

    def describe(self, baseline: Everyone) -> Portrait:
        regression, coefficients = self.regression, baseline.coefficients
        centre, spread, units = map(np.asarray, (*regression.scales, regression.scales.units))

        def partial_residuals(rows: Rows, column: int) -> RowValues:
            """Their slope against the feature is its coefficient."""
            standard, weights = regression.standard(rows)
            matrix, variance = regression.residuals(standard, coefficients)
            partial = (matrix[:, -1] + coefficients[column] * matrix[:, column]) * spread[-1]
            values = pd.Series(matrix[:, column] * spread[column] + centre[column])
            return RowValues(values, np.where(weights > 0, partial, np.nan), None, variance)

        return Portrait(
            weights=share_weights(coefficients[:-1] * units, 1 / units),
            axes=[Axis(np.asarray(axis.knots) * spread[at] + centre[at]) for at, axis in enumerate(self.axes.values())],
            values=partial_residuals,
            is_mean=False,
            floors=np.full(len(units), -np.inf),
            predict=lambda rows: regression.predictions(rows, coefficients),
        )

    def search(self, training: Training[Products, Everyone], options: Options) -> Searched:
        return search_linear(
            training.space, self.labels, training.baseline.grams, training.baseline.regression, options
        )

    def estimate(self, baseline: Everyone, rows: HeldOutRows, tests: Tests) -> Estimates:
        is_the_papers = not self.settings.crisp and self.regression.link == "linear"
        penalty = np.asarray(baseline.regression.penalty * baseline.regression.row_weight) if is_the_papers else None
        pieces = [
            refit(self.regression, baseline.curves, rows, Tests(tests.subgroups[span], tests.columns[span]), penalty)
            for span in runtime.spans(len(tests.columns), 2 * self.cell_bytes) or [slice(0, 0)]
        ]
        return jax.tree.map(lambda *fields: np.concatenate(fields), *pieces)


def linear_check(subject: Subject, training: TrainingRows, options: Options) -> LinearCheck:
    if subject.sample is None or subject.outcome is None:
        raise InputError("LIN-FID regresses the target on the features. Give y (--target).")
    regression = regression_of(subject.sample, subject.schema, subject.outcome, options.link)
    matrix, weights = regression.standard(subject.sample)
    axes = {name: Axis.of(column, is_number=True) for name, column in regression.features(matrix).items()}
    base, finite = map(np.asarray, base_fit(matrix, weights, options.link))
    return LinearCheck(regression, options.linear, axes, base, finite)
