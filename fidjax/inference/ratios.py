"""Effects of the form Σ score / Σ information, inside a subgroup and outside it, from sums that add across parts."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from fidjax.inference.estimates import LEVEL, MIN_ROWS
from fidjax.inference.groups import Buckets, BucketSums, RowSums, difference_variance
from fidjax.tables.parts import added


class Scores(NamedTuple):
    """For a mean, the information is 1 and the score is the value. A row that says nothing has 0 for both."""

    score: Float[np.ndarray, "rows"]
    information: Float[np.ndarray, "rows"]

    @classmethod
    def of_mean(cls, values: np.ndarray, counted: np.ndarray | None = None) -> "Scores":
        if counted is None:
            return cls(np.asarray(values, float), np.ones(len(values)))
        return cls(np.where(counted, values, 0.0), counted.astype(float))


class RatioSums(NamedTuple):
    """Over rows with the weight w, the score u and the information i."""

    w: float
    wu: float
    wi: float
    wwi: float
    wwuu: float
    wwui: float
    wwii: float
    buckets: BucketSums | None = None
    """For rows that belong together."""

    @classmethod
    def of(cls, scores: Scores, weights: Float[np.ndarray, "rows"], buckets: Buckets = None) -> "RatioSums":
        wu, wi = weights * scores.score, weights * scores.information
        by_bucket = BucketSums.of(buckets, wu, wi)
        return cls(weights.sum(), wu.sum(), wi.sum(), weights @ wi, wu @ wu, wu @ wi, wi @ wi, by_bucket)

    @property
    def ratio(self) -> float:
        return self.wu / self.wi if self.wi else np.nan

    @property
    def squared_residuals(self) -> float:
        return max(self.wwuu - 2 * self.ratio * self.wwui + self.ratio**2 * self.wwii, 0.0)

    @property
    def effective_count(self) -> float:
        """The effective rows, or groups."""
        if self.buckets is not None:
            return float(self.buckets.effective_groups)
        return self.wi**2 / self.wwii if self.wwii else 0.0

    @property
    def estimate(self) -> "Estimate":
        """The ratio, with its sandwich error."""
        if not self.wi:
            return NOT_ESTIMABLE
        squares = self.squared_residuals if self.buckets is None else (self.buckets.residuals**2).sum()
        return _estimate(self.ratio, squares / self.wi**2, self.effective_count)


class Estimate(NamedTuple):
    """NaN where there are too few rows."""

    value: float
    error: float
    degrees_of_freedom: float

    @property
    def z(self) -> float:
        return self.value / self.error if self.error > 0 else np.nan

    @property
    def reach(self) -> float:
        """Half the width of the 95% interval."""
        return stats.t.isf((1 - LEVEL) / 2, self.degrees_of_freedom) * self.error

    def p_value(self, sign: int) -> float:
        """Two-sided; but 1 if the estimate has not the sign that was sought."""
        return 2 * stats.t.sf(abs(self.z), self.degrees_of_freedom) if self.z * sign > 0 else 1.0

    def scaled(self, factor: float, offset: float = 0.0) -> "Estimate":
        return Estimate(self.value * factor + offset, self.error * abs(factor), self.degrees_of_freedom)


NOT_ESTIMABLE = Estimate(np.nan, np.nan, np.nan)


def _estimate(value: float, variance: float, rows: float) -> Estimate:
    if not rows >= MIN_ROWS - 1e-9:
        return NOT_ESTIMABLE
    return Estimate(value, np.sqrt(variance * rows / (rows - 1)), rows - 1)


class Contrast(NamedTuple):
    inside: RatioSums
    outside: RatioSums

    @classmethod
    def of(
        cls,
        scores: Scores,
        weights: Float[np.ndarray, "rows"],
        inside: Bool[np.ndarray, "rows"],
        buckets: Buckets = None,
    ) -> "Contrast":
        return cls(*(RatioSums.of(scores, weights * side, buckets) for side in (inside, ~inside)))

    @property
    def everyone(self) -> RatioSums:
        return added(self.inside, self.outside)

    @property
    def size(self) -> float:
        return self.inside.w / self.everyone.w

    @property
    def difference(self) -> Estimate:
        """Inside less outside. As for means, the error is the larger of the robust one and the pooled one."""
        rows, everyone = min(side.effective_count for side in self), self.everyone
        if not rows:
            return NOT_ESTIMABLE
        robust = sum(side.squared_residuals / side.wi**2 for side in self)
        pooled = everyone.squared_residuals / everyone.wwi * sum(side.wwi / side.wi**2 for side in self)
        variance = max(robust, pooled)
        if self.inside.buckets and self.outside.buckets and everyone.buckets:
            loadings = sum(side.wwii / side.wi**2 for side in self)
            as_rows = RowSums(pooled, loadings, everyone.squared_residuals, everyone.wwii)
            variance = float(difference_variance(self.inside.buckets, self.outside.buckets, everyone.buckets, as_rows))
        return _estimate(self.inside.ratio - self.outside.ratio, variance, rows)

    @property
    def within(self) -> Estimate:
        return self.inside.estimate

    @property
    def overall(self) -> Estimate:
        return self.everyone.estimate
