"""The standard error of a subgroup's regression coefficient less everyone's."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.inference.estimates import MIN_ROWS, Figures
from fidjax.inference.sums import ByBucket, by_bucket, effective_count
from fidjax.searches.problems import merged
from fidjax.tables.rows import BUCKETS

_MIN_DEGREES_OF_FREEDOM = 4

ByRow = Float[np.ndarray, "rows"]


class RowFit(NamedTuple):
    """A regression on some of a part's rows."""

    places: Int[np.ndarray, "rows"]
    """In the part, ascending."""
    weights: ByRow
    sensitivity: Float[np.ndarray, "rows coefficients"]
    """How far a unit of each row's target moves the coefficients."""
    variance: ByRow
    """Of each row's target, up to a common factor: 1, or p(1 − p)."""
    residuals: ByRow
    """Inflated by their leverage, as HC3 has it."""
    is_exact: Bool[np.ndarray, "rows"]
    """A row that is fitted exactly says nothing of its error."""
    rows: float
    squared_errors: float


def row_fit(
    places: np.ndarray, x: np.ndarray, errors: ByRow, variance: ByRow, weights: ByRow, count: float, inverse: np.ndarray
) -> RowFit:
    sensitivity = x @ inverse * weights[:, None]
    slack = 1 - variance * (sensitivity * x).sum(1)
    is_exact = slack <= 1e-6
    residuals = np.where(is_exact, 0, errors / np.maximum(slack, 1e-6))
    return RowFit(places, weights, sensitivity, variance, residuals, is_exact, count, weights @ errors**2)


class DifferenceSums(NamedTuple):
    """What adds across parts for one subgroup's coefficient less everyone's."""

    robust_variance: Figures
    leverage: Figures
    """The variance, if each row's target varied as the model has it."""
    own_leverage: Figures
    own_leverage_squared: Figures
    exact_leverage: Figures
    values_part: Figures
    rows: Figures
    squared_errors: Figures
    all_rows: Figures
    all_squared_errors: Figures


def difference_sums(subgroup: RowFit, everyone: RowFit, column: int, curve: ByRow) -> DifferenceSums:
    """`curve` is the residual that the feature's value explains, for each of the part's rows."""
    inside, sensitivity = np.searchsorted(everyone.places, subgroup.places), subgroup.sensitivity[:, column]
    difference, variance = -everyone.sensitivity[:, column], everyone.variance.copy()
    influence, effect = difference * everyone.residuals, difference * everyone.variance
    difference[inside] += sensitivity
    influence[inside] += sensitivity * subgroup.residuals
    effect[inside] += sensitivity * subgroup.variance
    variance[inside] = subgroup.variance
    own_leverage = sensitivity**2 * subgroup.variance
    return DifferenceSums(
        robust_variance=influence @ influence,
        leverage=difference**2 @ variance,
        own_leverage=own_leverage.sum(),
        own_leverage_squared=own_leverage @ own_leverage,
        exact_leverage=own_leverage @ subgroup.is_exact,
        values_part=effect @ curve[everyone.places],
        rows=np.asarray(subgroup.rows),
        squared_errors=np.asarray(subgroup.squared_errors),
        all_rows=np.asarray(everyone.rows),
        all_squared_errors=np.asarray(everyone.squared_errors),
    )


class ErrorSums(NamedTuple):
    """One regression's part in the error of a coefficient, by bucket."""

    influence: ByBucket
    leverage: ByBucket
    information: ByBucket
    mass: ByBucket
    sensitivity: Float[np.ndarray, "buckets coefficients"]
    """How far the coefficients move if the targets of a bucket's rows all rise together."""

    @classmethod
    def of(cls, fit: RowFit, column: int, buckets: Int[np.ndarray, "part"]) -> "ErrorSums":
        fit_buckets, sensitivity = buckets[fit.places], fit.sensitivity[:, column]
        return cls(
            influence=by_bucket(fit_buckets, sensitivity * fit.residuals),
            leverage=by_bucket(fit_buckets, sensitivity**2 * fit.variance),
            information=by_bucket(fit_buckets, fit.weights * fit.variance),
            mass=by_bucket(fit_buckets, fit.weights),
            sensitivity=merged(fit_buckets, fit.sensitivity * fit.variance[:, None], BUCKETS),
        )

    def corrected_influence(self, gram: Float[np.ndarray, "coefficients coefficients"]) -> ByBucket:
        """The fit takes up a part of each group's own level, or of its own slope. The larger part is put back."""
        of_level = ((self.sensitivity @ gram) * self.sensitivity).sum(1) / np.maximum(self.information, 1e-300)
        of_slope = self.leverage / self.leverage.sum()
        return self.influence / np.sqrt(1 - np.maximum(of_level, of_slope).clip(max=0.9))


class GroupErrors(NamedTuple):
    robust_variance: Figures
    degrees_of_freedom: Figures
    groups: Figures
    """On the smaller side."""


def group_errors(subgroup: ErrorSums, everyone: ErrorSums, own_gram: np.ndarray, gram: np.ndarray) -> GroupErrors:
    influence = subgroup.corrected_influence(own_gram) - everyone.corrected_influence(gram)
    outside = everyone.mass - subgroup.mass
    return GroupErrors(
        influence @ influence,
        np.asarray(effective_count(subgroup.leverage) - 1),
        np.minimum(effective_count(subgroup.mass), effective_count(outside)),
    )


def residual_variance(
    sums: DifferenceSums, mass: Float[np.ndarray, "fits"], rank: Float[np.ndarray, "fits"]
) -> Figures:
    """The larger of the subgroup's and everyone's. `mass` and `rank` are everyone's, and then each subgroup's."""
    inside = sums.squared_errors / mass[1:] * sums.rows / (sums.rows - rank[1:])
    overall = sums.all_squared_errors / mass[0] * sums.all_rows / (sums.all_rows - rank[0])
    return np.fmax(inside, overall)


def difference_errors(
    sums: DifferenceSums, dispersion: Figures | float, rank: Figures, groups: GroupErrors | None
) -> tuple[Figures, Figures]:
    """Standard errors and Satterthwaite's degrees of freedom; NaN where too few rows bear on the coefficient."""
    robust, count = sums.robust_variance, np.minimum(sums.rows, sums.all_rows - sums.rows)
    degrees_of_freedom = np.minimum(sums.own_leverage**2 / sums.own_leverage_squared, sums.rows - rank)
    if groups is not None:
        robust, count = groups.robust_variance, np.minimum(count, groups.groups)
        degrees_of_freedom = np.minimum(degrees_of_freedom, groups.degrees_of_freedom)
    # As for means: the larger of the robust error and the pooled one.
    error = np.sqrt(np.maximum(robust, dispersion * sums.leverage))
    enough = (
        (count >= MIN_ROWS - 1e-9)
        & (degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM - 1e-6)
        & (sums.exact_leverage <= 1e-6 * sums.own_leverage)
    )
    return np.where(enough, error, np.nan), np.where(enough, degrees_of_freedom, np.nan)
