"""A subgroup's held-out mean against everyone's, from sums."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.inference.estimates import MIN_ROWS, Estimates, Figures, interval
from fidjax.inference.groups import BucketSums, RowSums, difference_variance, effective_count

Sums = Float[np.ndarray, "*tests"]


class Moments(NamedTuple):
    """Sums over rows with the weight w and the value x."""

    rows: Sums
    w: Sums
    ww: Sums
    wx: Sums
    wxx: Sums
    wxxx: Sums
    wwx: Sums
    wwxx: Sums
    curve: Sums
    """Of w times the part of x that the feature's value explains."""

    @property
    def mean(self) -> Sums:
        return self.wx / self.w

    @property
    def variance(self) -> Sums:
        return np.maximum(self.wxx / self.w - self.mean**2, 0)

    def product_about(self, a: Sums, b: Sums) -> Sums:
        """Σ w²(x − a)(x − b)."""
        return self.wwxx - (a + b) * self.wwx + a * b * self.ww


class SubgroupMoments(NamedTuple):
    """The same sums with each row counted once, by its membership g, and by g²."""

    everyone: Moments
    inside: Moments
    squared: Moments


class SubgroupBuckets(NamedTuple):
    everyone: BucketSums
    inside: BucketSums


class Disparity(NamedTuple):
    fid: Sums
    error: Sums
    effective_count: Sums
    """Of rows, or of groups, on the smaller side."""


def disparity(moments: SubgroupMoments, buckets: SubgroupBuckets | None = None) -> Disparity:
    """The error is the larger of the pooled one and the robust one.

    A group that happens to lack the large values has a small robust error, and one that happens to hold them a
    small pooled one; not both.
    """
    everyone, inside, squared = moments
    total, mass, mean, own = everyone.w, inside.w, everyone.mean, inside.mean
    count_outside = (total - mass) ** 2 / (everyone.ww - 2 * inside.ww + squared.ww)
    count = np.minimum(mass**2 / squared.ww, count_outside)
    leverage = squared.ww / mass**2 - 2 * inside.ww / (mass * total) + everyone.ww / total**2
    robust = (
        squared.product_about(own, own) / mass**2
        - 2 * inside.product_about(own, mean) / (mass * total)
        + everyone.product_about(mean, mean) / total**2
    )
    variance = np.maximum(np.maximum(everyone.variance * leverage, robust), 0)
    if buckets is not None:
        rows = RowSums(everyone.variance * leverage, leverage, everyone.product_about(mean, mean), everyone.ww)
        variance = np.asarray(difference_variance(buckets.inside, buckets.everyone, buckets.everyone, rows))
        outside = buckets.everyone.information - buckets.inside.information
        count = np.minimum(buckets.inside.effective_groups, effective_count(outside))
    return Disparity(own - mean, np.sqrt(variance * count / (count - 1)), count)


@np.errstate(invalid="ignore", divide="ignore")
def mean_estimates(
    moments: SubgroupMoments, offset: Figures, noise: Figures, buckets: SubgroupBuckets | None = None
) -> Estimates:
    """`offset` was taken off the values. `noise` is an error in each value that rows share, as with LIME's pool."""
    everyone, inside, _ = moments
    fid, error, count = disparity(moments, buckets)
    size = inside.w / everyone.w
    third_moment = inside.wxxx / inside.w - 3 * inside.mean * inside.variance - inside.mean**3
    third_moment_of_mean = third_moment / count**2 if buckets is None else (buckets.inside.influences**3).sum(-1)
    skewness = np.nan_to_num(third_moment_of_mean * (1 - size) ** 3 / error**3, posinf=0, neginf=0).clip(-1, 1)
    # At worst the noise has one sign inside the group and the other outside it.
    error = np.hypot(error, 2 * noise * (1 - size))
    low, high = interval(fid, error, count - 1, skewness)

    def if_enough(figures: Figures) -> Figures:
        return np.where(count >= MIN_ROWS - 1e-9, figures, np.nan)

    return Estimates(
        rows=inside.rows,
        size=size,
        population=everyone.mean + offset,
        in_subgroup=if_enough(inside.mean + offset),
        fid=if_enough(fid),
        ci_low=if_enough(low),
        ci_high=if_enough(high),
        fid_values=if_enough(inside.curve / inside.w - everyone.curve / everyone.w),
        error=if_enough(error),
        degrees_of_freedom=if_enough(count - 1),
        spread=np.sqrt(everyone.variance),
        spread_inside=if_enough(np.sqrt(inside.variance)),
    )
