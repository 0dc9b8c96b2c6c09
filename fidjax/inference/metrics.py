"""A model's fairness metrics and score, from sums over held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import stats

from fidjax.inference.estimates import LEVEL, MIN_ROWS
from fidjax.inference.groups import Buckets, BucketSums
from fidjax.models.outcome import Outcome
from fidjax.tables.rows import Predictions, Rows

CALIBRATION_BINS = 10
_Z = stats.norm.isf((1 - LEVEL) / 2)

ByRow = Float[np.ndarray, "rows"]
Interval = tuple[float, float, float]
"""An estimate, and its 95% limits."""


class MeanSums(NamedTuple):
    """For the mean of some v over some rows. The fields may be arrays, with an entry for each of many groups."""

    w: float
    ww: float
    wv: float
    wvv: float
    buckets: BucketSums | None
    """For rows that belong together."""

    @classmethod
    def of(cls, values: ByRow, weights: ByRow, buckets: Buckets = None) -> "MeanSums":
        by_bucket = BucketSums.of(buckets, weights * values, weights)
        return cls(weights.sum(), weights @ weights, weights @ values, weights @ values**2, by_bucket)

    @property
    def effective_count(self) -> float:
        """Of rows, or of groups."""
        return self.w**2 / self.ww if self.buckets is None else np.float64(self.buckets.effective_groups)

    @property
    def mean(self) -> float:
        return self.wv / self.w

    @property
    def variance(self) -> float:
        return np.maximum(self.wvv / self.w - self.mean**2, 0)

    @property
    def error(self) -> float:
        count = self.effective_count
        if self.buckets is None:
            return np.sqrt(self.variance / (count - 1))
        return np.sqrt((self.buckets.influences**2).sum(-1) * count / (count - 1))

    @property
    def independent_rows(self) -> float:
        """How many would give an interval of this width. For groups, it is Korn and Graubard's figure."""
        if self.buckets is None:
            return self.effective_count
        rows = self.variance / self.error**2 * (_Z / stats.t.isf((1 - LEVEL) / 2, self.effective_count - 1)) ** 2
        varies = (rows > 0) & (self.variance > 1e-12)
        return np.where(varies, np.fmin(rows, self.w**2 / self.ww), self.effective_count)[()]  # type: ignore[return-value]


class ClassifierSums(NamedTuple):
    positive_rate: MeanSums
    true_positive_rate: MeanSums
    false_positive_rate: MeanSums
    accuracy: MeanSums
    calibration: list[MeanSums]
    """Of the target less the probability, in each bin of the probability."""


class RegressionSums(NamedTuple):
    absolute_error: MeanSums
    squared_error: MeanSums
    bias: MeanSums


class MetricSums(NamedTuple):
    subgroup: ClassifierSums | RegressionSums
    everyone: ClassifierSums | RegressionSums


class ScoreSums(NamedTuple):
    target: MeanSums
    """About a centre, so that a large offset costs no accuracy."""
    squared_error: MeanSums
    accuracy: MeanSums
    negatives: Float[np.ndarray, "bins"]
    """A histogram of the probability."""
    positives: Float[np.ndarray, "bins"]


def calibration_bins(probability: ByRow) -> Int[np.ndarray, "rows"]:
    """-1 for a row that has none."""
    edges = np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]
    return np.where(np.isnan(probability), -1, np.searchsorted(edges, probability))


@dataclass(frozen=True)
class Scoring:
    """How a model's predictions are held against the target. Rows without a target are left out."""

    outcome: Outcome
    centre: float = 0.0

    @property
    def classifier(self) -> bool:
        return self.outcome.positive is not None

    def _sums(
        self, y: ByRow, predictions: Predictions, weights: ByRow, buckets: Buckets
    ) -> ClassifierSums | RegressionSums:
        def mean(values: ByRow, over: Bool[np.ndarray, "rows"] | bool = True) -> MeanSums:
            return MeanSums.of(values, weights * over, buckets)

        score, label = predictions
        if not self.classifier:
            errors = score - y
            return RegressionSums(mean(np.abs(errors)), mean(errors**2), mean(errors))
        bins = calibration_bins(score)
        return ClassifierSums(
            positive_rate=mean(label),
            true_positive_rate=mean(label, y == 1),
            false_positive_rate=mean(label, y == 0),
            accuracy=mean(1.0 * (label == y)),
            calibration=[mean(y - np.nan_to_num(score), bins == at) for at in range(CALIBRATION_BINS)],
        )

    def _targets(self, rows: Rows) -> tuple[ByRow, ByRow]:
        """And the weights, which are 0 where there is no target."""
        y = self.outcome(rows.target)
        return np.where(np.isnan(y), 0, y), rows.weights * ~np.isnan(y)

    def metric_sums(self, rows: Rows, members: ByRow) -> MetricSums:
        y, weights = self._targets(rows)
        return MetricSums(*(self._sums(y, rows.predictions, own, rows.buckets) for own in (members * weights, weights)))

    def score_sums(self, rows: Rows, marks: Float[np.ndarray, "marks"]) -> ScoreSums:
        """`marks` are distinct scores, in order. The AUC is exact if they are all that occur."""
        (y, weights), (score, label) = self._targets(rows), rows.predictions
        # Each mark has a bin, and so has the stretch between two.
        bins = np.searchsorted(marks, score, "left") + np.searchsorted(marks, score, "right")
        return ScoreSums(
            MeanSums.of(y - self.centre, weights),
            MeanSums.of((score - y) ** 2, weights),
            MeanSums.of(1.0 * (label == y), weights),
            *(np.bincount(bins, weights * (y == side) * ~np.isnan(score), 2 * len(marks) + 1) for side in (0, 1)),
        )

    @np.errstate(invalid="ignore", divide="ignore")
    def score(self, sums: ScoreSums) -> dict[str, float]:
        target, squared_error, accuracy, negatives, positives = sums
        if self.classifier:
            auc = positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum())
            figures = {"accuracy": accuracy.mean, "majority rate": max(target.mean, 1 - target.mean), "AUC": auc}
        else:
            figures = {"R²": 1 - squared_error.mean / target.variance, "RMSE": np.sqrt(squared_error.mean)}
        return {name: float(value) for name, value in figures.items() if np.isfinite(value)}


def t_interval(sums: MeanSums) -> Interval:
    reach = stats.t.isf((1 - LEVEL) / 2, sums.effective_count - 1) * sums.error
    return sums.mean, sums.mean - reach, sums.mean + reach


def wilson_interval(sums: MeanSums) -> Interval:
    """It holds for few rows, and for rates near 0 or 1."""
    rate, n = sums.mean, sums.independent_rows
    middle = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * np.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return rate, middle - reach, middle + reach


def calibration_error(bins: list[MeanSums]) -> Interval:
    """It is off by at most the sum of its bins' errors; a bin of one row is off by up to ½."""
    total = sum(one.w for one in bins)
    errors = np.nan_to_num([one.w / total * np.where(one.effective_count > 1.5, one.error, 0.5) for one in bins])
    reach = np.sqrt(2 / np.pi) * errors.sum(0) + _Z * np.sqrt((1 - 2 / np.pi) * (errors**2).sum(0))
    calibration = sum(abs(one.wv) for one in bins) / total
    return calibration, calibration - reach, calibration + reach


@np.errstate(invalid="ignore", divide="ignore")
def _figures(sums: ClassifierSums | RegressionSums) -> pd.DataFrame:
    if isinstance(sums, RegressionSums):
        count, figures = (
            sums.bias.effective_count,
            {
                "mean absolute error": np.maximum(t_interval(sums.absolute_error), 0),
                "RMSE": np.maximum(t_interval(sums.squared_error), 0) ** 0.5,
                "bias": np.array(t_interval(sums.bias)),
            },
        )
    else:
        rates = {
            "positive rate": wilson_interval(sums.positive_rate),
            "TPR": wilson_interval(sums.true_positive_rate),
            "FPR": wilson_interval(sums.false_positive_rate),
            "accuracy": wilson_interval(sums.accuracy),
            "calibration error": calibration_error(sums.calibration),
        }
        count, figures = sums.accuracy.effective_count, {name: np.clip(rate, 0, 1) for name, rate in rates.items()}
    table = pd.DataFrame.from_dict(figures, orient="index")
    return table if count >= MIN_ROWS else table * np.nan


def metric_table(sums: MetricSums) -> pd.DataFrame:
    """The subgroup's metrics beside everyone's, each with its 95% interval."""
    table = pd.concat([_figures(side) for side in sums], axis=1).rename_axis("metric")
    table.columns = [f"{side}{end}" for side in sums._fields for end in ("", "_low", "_high")]
    return table.assign(difference=table["subgroup"] - table["everyone"])
