"""95% intervals of means and rates, from their sums."""

import numpy as np
from jaxtyping import Float
from scipy import stats

from fidjax.inference.estimates import LEVEL
from fidjax.inference.sums import Figure, Sums

_Z = stats.norm.isf((1 - LEVEL) / 2)

Limits = Float[np.ndarray, "3 *tests"]
"""The estimates, and their lower and upper limits."""


def _error(sums: Sums) -> Figure:
    count = sums.effective_count
    if sums.buckets is None:
        return np.sqrt(sums.variance / (count - 1))
    return np.sqrt((sums.buckets.influences**2).sum(-1) * count / (count - 1))


def _t(sums: Sums) -> Figure:
    return stats.t.isf((1 - LEVEL) / 2, sums.effective_count - 1)


def _independent_rows(sums: Sums) -> Figure:
    """How many would give an interval of this width. For groups, it is Korn and Graubard's figure."""
    if sums.buckets is None:
        return sums.effective_count
    rows = sums.variance / _error(sums) ** 2 * (_Z / _t(sums)) ** 2
    varies = (rows > 0) & (sums.variance > 1e-12)
    return np.where(varies, np.fmin(rows, sums.effective_rows), sums.effective_count)


def _around(middle: Figure, half_width: Figure) -> Limits:
    return np.array([middle, middle - half_width, middle + half_width])


def t_interval(sums: Sums) -> Limits:
    return _around(sums.ratio, _t(sums) * _error(sums))


def wilson_interval(sums: Sums) -> Limits:
    """For a rate. It holds for few rows, and near 0 or 1."""
    rate, n = sums.ratio, _independent_rows(sums)
    middle = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half_width = _Z * np.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return np.clip([rate, middle - half_width, middle + half_width], 0, 1)


def calibration_error(bins: list[Sums]) -> Limits:
    """From the errors in each bin of the probability. It is off by at most the sum of the bins' standard errors, and a
    bin of one row is off by up to ½."""
    total = np.sum([one.wi for one in bins], 0)
    errors = np.nan_to_num([one.wi / total * np.where(one.effective_count > 1.5, _error(one), 0.5) for one in bins])
    half_width = np.sqrt(2 / np.pi) * errors.sum(0) + _Z * np.sqrt((1 - 2 / np.pi) * (errors**2).sum(0))
    return _around(np.abs([one.wu for one in bins]).sum(0) / total, half_width).clip(0, 1)
