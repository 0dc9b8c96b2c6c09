"""A model's fairness metrics and score, from sums over held-out rows."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from fidjax.confirmation.estimates import LEVEL, MIN_ROWS

CALIBRATION_BINS = 10
RATES = "positive rate", "TPR", "FPR", "accuracy"
CALIBRATION = "calibration error"
_Z = stats.norm.isf((1 - LEVEL) / 2)
_SCORE_BINS = 2000


def metric_sums(
    y: Float[np.ndarray, "rows"],
    predictions: Float[np.ndarray, "rows 2"],
    weights: Float[np.ndarray, "groups rows"],
    classifier: bool,
) -> Float[np.ndarray, "groups means 4"]:
    """Σw, Σw², Σwv and Σwv² for each mean of some v over some rows. Rows without a target are left out."""
    known = ~np.isnan(y)
    y, (score, label), weights = y[known], predictions[known].T, weights[:, known]
    everyone = np.ones(len(y), bool)
    if classifier:
        means = [(everyone, label), (y == 1, label), (y == 0, label), (everyone, 1.0 * (label == y))]
        bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], score)
        means += [((bins == at) & ~np.isnan(score), y - np.nan_to_num(score)) for at in range(CALIBRATION_BINS)]
    else:
        means = [(everyone, np.abs(score - y)), (everyone, (score - y) ** 2), (everyone, score - y)]
    sums = [[weights @ on, weights**2 @ on, weights @ (on * v), weights @ (on * v**2)] for on, v in means]
    return np.moveaxis(np.array(sums), 2, 0)


@np.errstate(invalid="ignore", divide="ignore")
def _figures(sums: Float[np.ndarray, "means 4"], classifier: bool) -> pd.DataFrame:
    mass, squared, first, second = sums.T
    count, mean = mass**2 / squared, first / mass
    error = np.sqrt(np.maximum(second / mass - mean**2, 0) / (count - 1))
    if not classifier:
        reach = stats.t.isf((1 - LEVEL) / 2, count - 1) * error
        rows = np.column_stack([mean, mean - reach, mean + reach])
        rows[:2] = np.maximum(rows[:2], 0)
        rows[1] **= 0.5
        return pd.DataFrame(rows if count[0] >= MIN_ROWS else rows * np.nan, ["mean absolute error", "RMSE", "bias"])
    # Wilson's interval holds for few rows and for rates near 0 or 1.
    rate, n = mean[:4], count[:4]
    middle = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * np.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    # The calibration error is off by at most the sum of its bins' errors; a bin of one row is off by up to ½.
    share = mass[4:] / mass[4:].sum()
    errors = np.nan_to_num(share * np.where(count[4:] > 1.5, error[4:], 0.5))
    off = np.sqrt(2 / np.pi) * errors.sum() + _Z * np.sqrt((1 - 2 / np.pi) * (errors**2).sum())
    calibration = np.abs(first[4:]).sum() / mass[4:].sum()
    rows = np.vstack([np.column_stack([rate, middle - reach, middle + reach]), calibration + np.array([0, -off, off])])
    return pd.DataFrame(rows.clip(0, 1) if count[0] >= MIN_ROWS else rows * np.nan, [*RATES, CALIBRATION])


def metric_table(sums: Float[np.ndarray, "2 means 4"], classifier: bool) -> pd.DataFrame:
    """The subgroup's metrics (the first sums) beside everyone's, each with its 95% interval."""
    table = pd.concat([_figures(side, classifier) for side in sums], axis=1).rename_axis("metric")
    table.columns = [f"{side}{end}" for side in ("subgroup", "everyone") for end in ("", "_low", "_high")]
    return table.assign(difference=table["subgroup"] - table["everyone"])


def score_sums(
    y: Float[np.ndarray, "rows"], predictions: Float[np.ndarray, "rows 2"], weights: np.ndarray, centre: float
) -> Float[np.ndarray, "sums"]:
    """Sums for accuracy and R², and then histograms of the score for the AUC."""
    known = ~np.isnan(y)
    y, (score, label), w = y[known], predictions[known].T, weights[known]
    bins = (np.nan_to_num(score).clip(0, 1) * (_SCORE_BINS - 1)).astype(int)
    histograms = [np.bincount(bins, w * (y == side) * ~np.isnan(score), _SCORE_BINS) for side in (0, 1)]
    plain = [w.sum(), w @ (y - centre), w @ (y - centre) ** 2, w @ (score - y) ** 2, w @ (label == y)]
    return np.concatenate([plain, *histograms])


@np.errstate(invalid="ignore", divide="ignore")
def model_score(sums: Float[np.ndarray, "sums"], classifier: bool) -> dict[str, Any]:
    mean, second, squared_error, correct = sums[1:5] / sums[0]
    if not classifier:
        figures = {"R²": 1 - squared_error / (second - mean**2), "RMSE": np.sqrt(squared_error)}
    else:
        negative, positive = sums[5:].reshape(2, -1)
        auc = positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())
        figures = {"accuracy": correct, "majority rate": max(mean, 1 - mean), "AUC": auc}
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}
