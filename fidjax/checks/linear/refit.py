"""Fit LIN-FID's regressions again on held-out rows: everyone's, and each subgroup's.

With the logit link, the search's Grams are of everyone's logistic regression on the training sample: its weights
p(1 − p) and its working residual. Here both logistic regressions are fitted in full, and the pooled error is the
model's own. A coefficient is not estimable if Newton's method does not settle on it, as when it separates the classes,
or if the subgroup's Σ p(1 − p) is below 5.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.checks.curves import Curve
from fidjax.checks.linear.regression import Regression
from fidjax.checks.protocol import Tests
from fidjax.encoding.memberships import Membership
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Rule
from fidjax.encoding.table import Part
from fidjax.engine.linfid.regression import has_settled, newton, solve_gram, solve_ridge, total_weight
from fidjax.engine.objective import impact_factor
from fidjax.inference.coefficients import (
    DifferenceSums,
    ErrorSums,
    GroupErrors,
    RowFit,
    difference_errors,
    difference_sums,
    group_errors,
    residual_variance,
    row_fit,
)
from fidjax.inference.estimates import Estimates, interval
from fidjax.tables.parts import Parts

_MIN_INFORMATION = 5
"""Σ p(1 − p) that a subgroup's logistic regression needs. It is about the number of rows of a rare class."""


class _Inside(NamedTuple):
    places: Int[np.ndarray, "inside"]
    matrix: Float[np.ndarray, "inside columns"]
    weights: Float[np.ndarray, "inside"]
    """Times the membership."""
    rows: float


class _Standardised(NamedTuple):
    """One part's held-out rows, as the regression sees them."""

    regression: Regression
    matrix: Float[np.ndarray, "rows columns"]
    weights: Float[np.ndarray, "rows"]
    profiles: Profiles
    cells: Int[np.ndarray, "rows"]

    @classmethod
    def of(cls, part: Part, regression: Regression) -> "_Standardised":
        return cls(regression, *regression.standard(part.rows), part.profiles, part.table.cell)

    def _inside(self, subgroup: Membership) -> _Inside:
        members = subgroup.members(self.profiles)[self.cells]
        places = np.flatnonzero(members * self.weights)
        return _Inside(places, self.matrix[places], self.weights[places] * members[places], members[places].sum())

    def gram(self, subgroup: Membership, coefficients: np.ndarray) -> Float[np.ndarray, "columns columns"]:
        inside = self._inside(subgroup)
        matrix, variance = self.regression.residuals(inside.matrix, coefficients)
        scaled = matrix * np.sqrt(inside.weights * variance)[:, None]
        return scaled.T @ scaled

    def fit(self, subgroup: Membership, coefficients: np.ndarray, inverse: np.ndarray) -> RowFit:
        inside = self._inside(subgroup)
        matrix, variance = self.regression.residuals(inside.matrix, coefficients)
        errors = matrix[:, -1] * variance
        return row_fit(inside.places, matrix[:, :-1], errors, variance, inside.weights, inside.rows, inverse)

    def fits(self, subgroups: Sequence[Membership], fits: "_Fits") -> Iterator[RowFit]:
        return (self.fit(*one) for one in zip(subgroups, fits.coefficients, fits.inverse, strict=True))


class _Fits(NamedTuple):
    """Everyone's regression comes first."""

    grams: Float[np.ndarray, "fits columns columns"]
    inverse: Float[np.ndarray, "fits coefficients coefficients"]
    coefficients: Float[np.ndarray, "fits coefficients"]
    identified: Bool[np.ndarray, "fits coefficients"]
    mass: Float[np.ndarray, "fits"]


def _fits(regression: Regression, held_out: Parts[Part], subgroups: Sequence[Membership]) -> _Fits:
    """One pass, or with the logit link, one for each Newton step."""
    width = len(regression.terms) + 1

    def grams_at(ids: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        def part_grams(part: Part) -> np.ndarray:
            rows = _Standardised.of(part, regression)
            return np.array([rows.gram(subgroups[at], fitted) for at, fitted in zip(ids, coefficients, strict=True)])

        return held_out.total(part_grams, "Refitting")

    at_zero = grams_at(np.arange(len(subgroups)), np.zeros((len(subgroups), width)))
    if regression.link == "linear":
        inverse, coefficients, identified = map(np.asarray, solve_gram(at_zero))
        return _Fits(at_zero, inverse, coefficients, identified, np.asarray(total_weight(at_zero)))
    coefficients, grams = newton(grams_at, at_zero)
    last_step = solve_gram(grams)
    mass = 4 * np.asarray(total_weight(at_zero))  # p(1 − p) is ¼ there
    return _Fits(grams, np.asarray(last_step.inverse), coefficients, np.asarray(has_settled(last_step)), mass)


def _group_errors(
    regression: Regression, held_out: Parts[Part], subgroups: Sequence[Membership], columns: np.ndarray, fits: _Fits
) -> GroupErrors:
    def part_sums(part: Part) -> tuple[list[ErrorSums], dict[int, ErrorSums]]:
        row_fits, buckets = _Standardised.of(part, regression).fits(subgroups, fits), part.table.bucket
        assert buckets is not None
        everyone = next(row_fits)
        inside = [ErrorSums.of(row_fit, at, buckets) for row_fit, at in zip(row_fits, columns, strict=True)]
        return inside, {at: ErrorSums.of(everyone, at, buckets) for at in np.unique(columns).tolist()}

    (inside, everyone), grams = held_out.total(part_sums, "Summing groups"), fits.grams[:, :-1, :-1]
    errors = [
        group_errors(group_sums, everyone[at], gram, grams[0])
        for group_sums, at, gram in zip(inside, columns, grams[1:], strict=True)
    ]
    return GroupErrors(*np.reshape(errors, (-1, len(GroupErrors._fields))).T)


@np.errstate(invalid="ignore", divide="ignore")
def refit(
    regression: Regression, curves: list[Curve], held_out: Parts[Part], tests: Tests, penalty: np.ndarray | None
) -> Estimates:
    """Each subgroup's coefficient less everyone's, with an HC3 interval.

    With the paper's ridge `penalty`, an unidentified coefficient has the ridge's value, but still no interval.
    """
    subgroups, columns = [Rule(()), *tests.subgroups], tests.columns
    fits = _fits(regression, held_out, subgroups)

    def part_sums(part: Part) -> tuple[np.ndarray, int]:
        rows = _Standardised.of(part, regression)
        row_fits = rows.fits(subgroups, fits)
        everyone, features = next(row_fits), regression.features(rows.matrix)
        explained = {column: curves[column](features.iloc[:, column]) for column in np.unique(columns)}
        sums = [
            difference_sums(row_fit, everyone, at, explained[at]) for row_fit, at in zip(row_fits, columns, strict=True)
        ]
        return np.reshape(sums, (-1, len(DifferenceSums._fields))), len(part)

    totals, held_out_rows = held_out.total(part_sums)
    sums, entries = DifferenceSums(*totals.T), (np.arange(1, len(subgroups)), columns)
    rank = np.einsum("nij,nji->n", fits.inverse, fits.grams[:, :-1, :-1])
    estimable = fits.identified[entries] & fits.identified[0, columns]
    is_logit = regression.link == "logit"
    if is_logit:
        estimable &= sums.rows * total_weight(fits.grams[1:]) / fits.mass[1:] >= _MIN_INFORMATION
    dispersion = 1.0 if is_logit else residual_variance(sums, fits.mass, rank)
    by_groups = _group_errors(regression, held_out, subgroups, columns, fits) if held_out.roles.groups else None
    error, degrees_of_freedom = difference_errors(sums, dispersion, rank[1:], by_groups)
    error = np.where(estimable, error, np.nan)
    if penalty is None:
        population = np.where(fits.identified[0, columns], fits.coefficients[0, columns], np.nan)
        fid = np.where(np.isnan(error), np.nan, fits.coefficients[entries] - population)
    else:
        ridged = np.asarray(solve_ridge(fits.grams, penalty))
        population = ridged[0, columns]
        fid = np.where(sums.rows > 0, ridged[entries] - population, np.nan)

    units, size = np.asarray(regression.scales.units)[columns], fits.mass[1:] / fits.mass[0]
    population, fid, error = population * units, fid * units, error * units
    low, high = interval(fid, error, degrees_of_freedom)
    return Estimates(
        rows=sums.rows,
        size=size,
        population=population,
        in_subgroup=population + fid,
        fid=fid,
        ci_low=low,
        ci_high=high,
        fid_values=np.where(np.isnan(error), np.nan, sums.values_part * units),
        error=error,
        degrees_of_freedom=degrees_of_freedom,
        # That of a mean which would have this error.
        spread=error * impact_factor(size) * held_out_rows**0.5,
        spread_inside=np.full(len(fid), np.nan),
    )
