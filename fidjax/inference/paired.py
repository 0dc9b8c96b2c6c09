"""How much a metric differs between two models on the same rows. Pairing takes out the noise that they share."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.groups import Buckets
from fidjax.inference.metrics import MeanSums, t_interval
from fidjax.inference.rates import Measure
from fidjax.tables.rows import Predictions

ByRow = Float[np.ndarray, "rows"]


def row_metrics(predictions: Predictions, y: ByRow, is_classifier: bool) -> dict[str, Measure]:
    """Those of `metric_table` that are a mean over rows. The RMSE stands for its square."""
    (score, decision), has_y = predictions, ~np.isnan(y)
    if not is_classifier:
        errors = {"mean absolute error": np.abs(score - y), "RMSE": (score - y) ** 2, "bias": score - y}
        return {name: Measure(values, has_y) for name, values in errors.items()}
    return {
        "positive rate": Measure(decision, has_y),
        "TPR": Measure(decision, y == 1),
        "FPR": Measure(decision, y == 0),
        "accuracy": Measure(1.0 * (decision == y), has_y),
    }


class PairedSums(NamedTuple):
    difference: MeanSums
    second: MeanSums

    @classmethod
    def of(cls, first: Measure, second: Measure, weights: ByRow, buckets: Buckets) -> "PairedSums":
        both = first.values - second.values, second.values
        return cls(*(MeanSums.of(np.where(first.counted, own, 0), weights * first.counted, buckets) for own in both))


@np.errstate(invalid="ignore", divide="ignore")
def paired_table(sums: dict[str, PairedSums]) -> pd.DataFrame:
    """By metric, the first model's less the second's, and its 95% limits."""

    def limits(name: str, own: PairedSums) -> Float[np.ndarray, "3"]:
        if not own.difference.effective_count >= MIN_ROWS:
            return np.full(3, np.nan)
        differences = np.array(t_interval(own.difference))
        if name != "RMSE":
            return differences
        # A difference of squares is that of the roots times their sum.
        roots = np.sqrt(np.maximum(own.second.mean + np.array([0, own.difference.mean]), 0)).sum()
        return differences / roots if roots else differences

    return pd.DataFrame.from_dict({name: limits(name, own) for name, own in sums.items()}, orient="index")
