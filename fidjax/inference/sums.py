"""One record of moments, from which every estimate is made.

An effect is Σ score / Σ information. For a mean, the score is the value and the information is 1. A row that says
nothing has 0 for both. Sums add across parts, devices and machines.
"""

from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Float, Int

from fidjax.engine.sums import Power
from fidjax.tables.rows import BUCKETS

Figure: TypeAlias = Any
"""A float, or an array of them with one for each test."""
ByBucket = Float[np.ndarray, "*tests buckets"]
Buckets = Int[np.ndarray, "rows"] | None
"""Each row's bucket; None if the rows are independent."""


class Scores(NamedTuple):
    """Of rows that are on the host."""

    score: Float[np.ndarray, "rows"]
    information: Float[np.ndarray, "rows"]

    @classmethod
    def of_mean(cls, values: np.ndarray, counted: np.ndarray | None = None) -> "Scores":
        if counted is None:
            return cls(np.asarray(values, float), np.ones(len(values)))
        return cls(np.where(counted, values, 0.0), counted.astype(float))


def by_bucket(buckets: Int[np.ndarray, "rows"], amounts: Float[np.ndarray, "rows"]) -> Float[np.ndarray, "buckets"]:
    return np.bincount(buckets, amounts, BUCKETS)


def effective_count(amounts: ByBucket) -> Figure:
    """The number of equal amounts that would be as evenly spread, as Kish defines it. 0 if there are none."""
    return amounts.sum(-1) ** 2 / np.maximum((amounts**2).sum(-1), 1e-300)


class BucketSums(NamedTuple):
    """For rows that belong together, whose influence is summed before it is squared.

    A group may span parts, so its sums go to one of a few hundred buckets. Those add across parts, and are independent.
    """

    score: ByBucket
    information: ByBucket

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


class Sums(NamedTuple):
    """Over rows with the weight w, the score u and the information i. A field's name spells its term.

    The fields may have any leading axes, such as subgroups and statistics.
    """

    rows: Figure
    """The rows that have weight."""
    w: Figure
    wu: Figure
    wi: Figure
    wuu: Figure
    wuuu: Figure
    wwi: Figure
    wwuu: Figure
    wwui: Figure
    wwii: Figure
    buckets: BucketSums | None = None

    @classmethod
    def of(cls, scores: Scores, weights: Float[np.ndarray, "rows"], buckets: Buckets = None) -> "Sums":
        """Of one statistic, on the host. `measure` gives those of many, in many subgroups."""
        u, wu, wi = scores.score, weights * scores.score, weights * scores.information
        of_buckets = None if buckets is None else BucketSums(by_bucket(buckets, wu), by_bucket(buckets, wi))
        first = np.float64(np.count_nonzero(weights)), weights.sum(), wu.sum(), wi.sum(), wu @ u, (wu * u) @ u
        return cls(*first, weights @ wi, wu @ wu, wu @ wi, wi @ wi, of_buckets)

    def take(self, *place: int | slice | np.ndarray) -> "Sums":
        """Index the leading axes."""
        return jax.tree.map(lambda field: field[place], self)

    @property
    def ratio(self) -> Figure:
        """NaN without any information."""
        return self.wu / np.where(self.wi == 0, np.nan, self.wi)

    @property
    def variance(self) -> Figure:
        """Of a mean's values."""
        return np.maximum(self.wuu / self.wi - self.ratio**2, 0)

    @property
    def third_moment(self) -> Figure:
        """Of a mean's values, about that mean."""
        return self.wuuu / self.wi - 3 * self.ratio * self.variance - self.ratio**3

    def products_about(self, a: Figure, b: Figure) -> Figure:
        """Σ w²(u − a·i)(u − b·i)."""
        return self.wwuu - (a + b) * self.wwui + a * b * self.wwii

    @property
    def squared_residuals(self) -> Figure:
        ratio = self.ratio
        return np.maximum(self.products_about(ratio, ratio), 0)

    @property
    def effective_rows(self) -> Figure:
        return self.wi**2 / np.maximum(self.wwii, 1e-300)

    @property
    def effective_count(self) -> Figure:
        """The effective rows, or groups."""
        return self.effective_rows if self.buckets is None else effective_count(self.buckets.information)


POWERS = {name: Power(*map(name.count, "wui")) for name in Sums._fields[1:-1]}
"""The exponents of each field that is a sum of weighted terms."""
