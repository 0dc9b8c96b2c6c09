"""A subgroup's held-out mean against everyone's: the FID, with its interval."""

from typing import NamedTuple

import numpy as np

from fidjax.inference.contrasts import difference_variance
from fidjax.inference.estimates import MIN_ROWS, Estimates, Figures, interval
from fidjax.inference.measure import Measured
from fidjax.inference.sums import Figure, effective_count


class Disparity(NamedTuple):
    fid: Figure
    error: Figure
    effective_count: Figure
    """Of rows, or of groups, on the smaller side."""


def disparity(measured: Measured) -> Disparity:
    inside, everyone, overlap = measured
    if inside.buckets is None or everyone.buckets is None:
        count_outside = (everyone.wi - inside.wi) ** 2 / (everyone.wwii - 2 * overlap.wwii + inside.wwii)
    else:
        count_outside = effective_count(everyone.buckets.information - inside.buckets.information)
    count = np.minimum(inside.effective_count, count_outside)
    variance = difference_variance(inside, everyone, everyone, everyone.variance, overlap)
    return Disparity(inside.ratio - everyone.ratio, np.sqrt(variance * count / (count - 1)), count)


@np.errstate(invalid="ignore", divide="ignore")
def mean_estimates(measured: Measured, offset: Figures, noise: Figures, fid_values: Figures) -> Estimates:
    """`offset` was taken off the values. `noise` is an error in each value that rows share, as with LIME's pool."""
    inside, everyone, _ = measured
    fid, error, count = disparity(measured)
    size = inside.w / everyone.w
    third_moment = inside.third_moment / count**2 if inside.buckets is None else (inside.buckets.influences**3).sum(-1)
    skewness = np.nan_to_num(third_moment * (1 - size) ** 3 / error**3, posinf=0, neginf=0).clip(-1, 1)
    # At worst the noise has one sign inside the group and the other outside it.
    error = np.hypot(error, 2 * noise * (1 - size))
    low, high = interval(fid, error, count - 1, skewness)

    def if_enough(figures: Figures) -> Figures:
        return np.where(count >= MIN_ROWS - 1e-9, figures, np.nan)

    return Estimates(
        rows=inside.rows,
        size=size,
        population=everyone.ratio + offset,
        in_subgroup=if_enough(inside.ratio + offset),
        fid=if_enough(fid),
        ci_low=if_enough(low),
        ci_high=if_enough(high),
        fid_values=if_enough(fid_values),
        error=if_enough(error),
        degrees_of_freedom=if_enough(count - 1),
        spread=np.sqrt(everyone.variance),
        spread_inside=if_enough(np.sqrt(inside.variance)),
    )
