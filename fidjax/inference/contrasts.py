"""From sums to estimates: a ratio with its error, and the difference of two.

With groups, each group's influence on an estimate is summed before it is squared, which is the usual clustered error.
Up to 512 held-out groups are summed each by itself, and more are hashed into 512 buckets. The pooled error gives any
two rows of a group one covariance. Kish's effective number of groups sets the minimum size, the degrees of freedom, and
the correction G / (G − 1). LIN-FID corrects each group by its leverage instead, and a rate has Korn and Graubard's
interval.

The larger of the pooled and the robust error is taken. With heavy tails or mostly zeros, either can be far too small:
the robust one if the group happens to lack the large values, and the pooled one if it holds them. The cost is a wide
interval for a group of low variance.
"""

from operator import add
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import stdtr, stdtrit

from fidjax.inference.estimates import LEVEL, MIN_ROWS
from fidjax.inference.sums import Buckets, Figure, Scores, Sums
from fidjax.tables.parts import added


class Estimate(NamedTuple):
    """NaN where there are too few rows."""

    value: float
    error: float
    degrees_of_freedom: float

    @property
    def z(self) -> float:
        return self.value / self.error if self.error > 0 else np.nan

    @property
    def half_width(self) -> float:
        """Of the 95% interval."""
        return stdtrit(self.degrees_of_freedom, (1 + LEVEL) / 2) * self.error

    def p_value(self, sign: int) -> float:
        """Two-sided; but 1 if the estimate has not the sign that was sought."""
        return 2 * stdtr(self.degrees_of_freedom, -abs(self.z)) if self.z * sign > 0 else 1.0

    def scaled(self, factor: float, offset: float = 0.0) -> "Estimate":
        return Estimate(self.value * factor + offset, self.error * abs(factor), self.degrees_of_freedom)


NOT_ESTIMABLE = Estimate(np.nan, np.nan, np.nan)


def _estimate(value: float, variance: float, count: float) -> Estimate:
    return Estimate(value, np.sqrt(variance * count / (count - 1)), count - 1)


def ratio_estimate(sums: Sums) -> Estimate:
    """One ratio, with its sandwich error."""
    if not (count := sums.effective_count) >= MIN_ROWS - 1e-9:
        return NOT_ESTIMABLE
    squares = sums.squared_residuals if sums.buckets is None else (sums.buckets.residuals**2).sum()
    return _estimate(sums.ratio, squares / sums.wi**2, count)


def difference_variance(
    first: Sums, second: Sums, everyone: Sums, dispersion: Figure, overlap: Sums | None = None
) -> Figure:
    """Of one ratio less another: the larger of the robust variance and the pooled one.

    A group that happens to lack the large values has a small robust variance, and one that happens to hold them a
    small pooled one; not both. `dispersion` is a score's variance for each unit of information. `overlap` is needed if
    rows count on both sides, and has the product of their two weights in place of w².
    """

    def loadings(field: str) -> Figure:
        """A row's loading is its share of the first ratio's information, less its share of the second's."""
        apart = getattr(first, field) / first.wi**2 + getattr(second, field) / second.wi**2
        return apart if overlap is None else apart - 2 * getattr(overlap, field) / (first.wi * second.wi)

    pooled = dispersion * loadings("wwi")
    if first.buckets is None or second.buckets is None or everyone.buckets is None:
        robust = first.squared_residuals / first.wi**2 + second.squared_residuals / second.wi**2
        if overlap is not None:
            robust = robust - 2 * overlap.products_about(first.ratio, second.ratio) / (first.wi * second.wi)
        return np.maximum(np.maximum(robust, pooled), 0)
    # The pooled variance gives any two rows of a group one covariance.
    robust = ((first.buckets.influences - second.buckets.influences) ** 2).sum(-1)
    pairs = (everyone.buckets.information**2).sum(-1) - everyone.wwii
    products = (everyone.buckets.residuals**2).sum(-1) - everyone.squared_residuals
    has_pairs = pairs > 1e-9 * everyone.wwii
    covariance = np.where(has_pairs, np.maximum(products, 0) / np.where(has_pairs, pairs, 1), 0)
    paired_loadings = ((first.buckets.shares - second.buckets.shares) ** 2).sum(-1) - loadings("wwii")
    return np.maximum(robust, pooled + covariance * paired_loadings)


class Contrast(NamedTuple):
    """One statistic, inside a subgroup and outside it."""

    inside: Sums
    outside: Sums

    @classmethod
    def of(
        cls,
        scores: Scores,
        weights: Float[np.ndarray, "rows"],
        inside: Bool[np.ndarray, "rows"],
        buckets: Buckets = None,
    ) -> "Contrast":
        return cls(*(Sums.of(scores, weights * side, buckets) for side in (inside, ~inside)))

    @property
    def everyone(self) -> Sums:
        inside, outside = self
        return Sums._make(
            [*map(add, inside[:-1], outside[:-1]), inside.buckets and added(inside.buckets, outside.buckets)]
        )

    @property
    def size(self) -> float:
        return self.inside.w / (self.inside.w + self.outside.w)

    @property
    def difference(self) -> Estimate:
        """Inside less outside."""
        if not (count := min(side.effective_count for side in self)) >= MIN_ROWS - 1e-9:
            return NOT_ESTIMABLE
        everyone = self.everyone
        variance = difference_variance(*self, everyone, everyone.squared_residuals / everyone.wwi)
        return _estimate(self.inside.ratio - self.outside.ratio, variance, count)

    @property
    def within(self) -> Estimate:
        return ratio_estimate(self.inside)

    @property
    def overall(self) -> Estimate:
        return ratio_estimate(self.everyone)


class Paired(Contrast):
    """Two statistics of the same rows, which therefore share their buckets."""

    @property
    def difference(self) -> Estimate:
        first, second = self.inside.buckets, self.outside.buckets
        assert first and second
        if not (count := min(side.effective_count for side in self)) >= MIN_ROWS:
            return NOT_ESTIMABLE
        value = self.inside.ratio - self.outside.ratio
        # A change that is the same in every row has no error, and must still pass a test.
        return _estimate(value, max(((first.influences - second.influences) ** 2).sum(), 1e-12 * value**2), count)
