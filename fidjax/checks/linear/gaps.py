"""Fill a regression's missing values from the columns that they go with.

Filled with its mean, a column hands its effect to a correlated one. That one then has another slope in any group
with more gaps. Filled with its expected value, it keeps its effect.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

_ROWS = 20_000
_ROUNDS = 4
"""Of fitting, since the columns that predict one may have gaps of their own."""
_SWEEPS = 20
_RELATED = 4.0
"""The z of a correlation that is worth a term."""


class Gaps(NamedTuple):
    columns: Int[np.ndarray, "gappy"]
    """The columns whose gaps are predicted from others. All other gaps get the mean."""
    means: Float[np.ndarray, "features"]
    slopes: Float[np.ndarray, "gappy features"]
    intercepts: Float[np.ndarray, "gappy"]

    def filled(self, raw: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
        """The features come first in `raw`."""
        is_gap = np.isnan(raw[:, self.columns])
        incomplete = np.flatnonzero(is_gap.any(1))
        if not len(incomplete):
            return raw
        is_gap, centred = is_gap[incomplete], np.nan_to_num(raw[incomplete, : len(self.means)] - self.means)
        for _ in range(_SWEEPS if is_gap.sum(1).max() > 1 else 1):
            for at, column, slopes, intercept in zip(is_gap.T, self.columns, self.slopes, self.intercepts, strict=True):
                centred[at, column] = centred[at] @ slopes + intercept
        filled, places = raw.copy(), np.ix_(incomplete, self.columns)
        filled[places] = np.where(is_gap, centred[:, self.columns] + self.means[self.columns], raw[places])
        return filled


def _prediction(standard: np.ndarray, column: int, weights: np.ndarray) -> tuple[Float[np.ndarray, "features"], float]:
    """The slopes and the intercept of one column on those that it goes with."""
    means, slopes = np.average(standard, 0, weights), np.zeros(standard.shape[1])
    scaled = (standard - means) * np.sqrt(weights)[:, None]
    products = scaled * scaled[:, [column]]
    z = np.abs(products.sum(0)) / np.maximum(np.linalg.norm(products, axis=0), 1e-9)
    related = np.flatnonzero((z >= _RELATED) & (np.arange(len(z)) != column))
    if len(related):
        gram = scaled[:, related].T @ scaled[:, related]
        slopes[related] = np.linalg.lstsq(gram, products[:, related].sum(0), rcond=1e-8)[0]
    return slopes, means[column] - slopes @ means


def fit_gaps(features: Float[np.ndarray, "rows features"], weights: Float[np.ndarray, "rows"]) -> Gaps:
    stride = -(-len(features) // _ROWS)
    features, weights = features[::stride], weights[::stride] / weights.mean()
    known = np.ma.masked_invalid(features)
    means, deviations, is_gap = known.mean(0).filled(0), known.std(0).filled(0), np.isnan(features)
    deviations = np.where(deviations > 0, deviations, 1)
    gappy = np.flatnonzero(is_gap.any(0) & ~is_gap.all(0))
    gaps = Gaps(gappy[:0], means, np.zeros((0, len(means))), np.zeros(0))
    for _ in range(_ROUNDS if len(gappy) > 1 else len(gappy)):
        standard = np.nan_to_num(gaps.filled(features) - means) / deviations
        fits = [_prediction(standard[~is_gap[:, at]], at, weights[~is_gap[:, at]]) for at in gappy.tolist()]
        slopes, intercepts = (np.array(part) for part in zip(*fits, strict=True))
        slopes, intercepts = slopes * deviations[gappy, None] / deviations, intercepts * deviations[gappy]
        is_predicted = slopes.any(1)
        gaps = Gaps(gappy[is_predicted], means, slopes[is_predicted], intercepts[is_predicted])
    return gaps
