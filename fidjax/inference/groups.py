"""Standard errors for rows that belong together: each group's influence is summed before it is squared.

A group may span parts, so its sums go to one of a few hundred buckets. Those add across parts, and are independent.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fidjax.tables.rows import BUCKETS

ByBucket = Float[np.ndarray, "*tests buckets"]
ByTest = Float[np.ndarray, "*tests"] | float
Buckets = Int[np.ndarray, "rows"] | None
"""Each row's bucket; None if the rows are independent."""


def by_bucket(buckets: Int[np.ndarray, "rows"], amounts: Float[np.ndarray, "rows"]) -> Float[np.ndarray, "buckets"]:
    return np.bincount(buckets, amounts, BUCKETS)


def effective_count(amounts: ByBucket) -> ByTest:
    """The number of equal amounts that would be as evenly spread, as Kish defines it. 0 if there are none."""
    return amounts.sum(-1) ** 2 / np.maximum((amounts**2).sum(-1), 1e-300)


class BucketSums(NamedTuple):
    """For a ratio Σ score / Σ information. For a mean, those are the weighted values and the weights."""

    score: ByBucket
    information: ByBucket

    @classmethod
    def of(cls, buckets: Buckets, score: np.ndarray, information: np.ndarray) -> "BucketSums | None":
        return None if buckets is None else cls(by_bucket(buckets, score), by_bucket(buckets, information))

    @property
    def effective_groups(self) -> ByTest:
        return effective_count(self.information)

    @property
    def shares(self) -> ByBucket:
        return self.information / self.information.sum(-1, keepdims=True)

    @property
    def residuals(self) -> ByBucket:
        return self.score - self.shares * self.score.sum(-1, keepdims=True)

    @property
    def influences(self) -> ByBucket:
        """How far each bucket moves the ratio."""
        return self.residuals / self.information.sum(-1, keepdims=True)


class RowSums(NamedTuple):
    """What a difference of two ratios would need if its rows were independent."""

    pooled_variance: ByTest
    squared_loadings: ByTest
    """A row's loading is its share of the first ratio's information, less its share of the second's."""
    squared_residuals: ByTest
    """Like `squared_information`, over everyone."""
    squared_information: ByTest


def difference_variance(first: BucketSums, second: BucketSums, everyone: BucketSums, rows: RowSums) -> ByTest:
    """The larger of the sandwich variance and the pooled one, in which any two rows of a group have one covariance."""
    robust = ((first.influences - second.influences) ** 2).sum(-1)
    pairs = (everyone.information**2).sum(-1) - rows.squared_information
    products = (everyone.residuals**2).sum(-1) - rows.squared_residuals
    has_pairs = pairs > 1e-9 * rows.squared_information
    covariance = np.where(has_pairs, np.maximum(products, 0) / np.where(has_pairs, pairs, 1), 0)
    paired_loadings = ((first.shares - second.shares) ** 2).sum(-1) - rows.squared_loadings
    return np.maximum(robust, rows.pooled_variance + covariance * paired_loadings)
