"""A model's rates in many fixed groups at once, with their intervals: the table that every reviewer is asked for."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.metrics import (
    CALIBRATION_BINS,
    MeanSums,
    calibration_bins,
    calibration_error,
    t_interval,
    wilson_interval,
)
from fidjax.tables.rows import Predictions

ByRow = Float[np.ndarray, "rows"]
Limits = Float[np.ndarray, "3 groups"]
"""The estimates, and their lower and upper 95% limits."""

_SHARES = "selection_rate", "tpr", "fpr", "accuracy", "base_rate"
_FEWEST_COUNTED = 5
"""A TPR of one or two people would tell how they were judged."""
_LEAST_REFERENCE_SIZE, _LEAST_REFERENCE_ROWS = 0.02, 30


class Measure(NamedTuple):
    """The mean of some values, over the rows that count."""

    values: ByRow
    counted: Bool[np.ndarray, "rows"]


def _bin_name(at: int) -> str:
    return f"calibration bin {at}"


def measures_of(predictions: Predictions | None, y: ByRow | None, is_classifier: bool) -> dict[str, Measure]:
    """Those that the inputs allow. `y` is NaN where the target is missing."""
    measures: dict[str, Measure] = {}
    if predictions is not None:
        score, decision = predictions
        has_score = ~np.isnan(score)
        if is_classifier:
            measures["selection_rate"] = Measure(decision, np.ones(len(score), bool))
        measures["mean_prediction"] = Measure(score, has_score)
    if y is not None:
        has_y = ~np.isnan(y)
        measures["base_rate" if is_classifier else "mean_target"] = Measure(y, has_y)
    if predictions is None or y is None:
        return measures
    if not is_classifier:
        return measures | {"bias": Measure(score - y, has_y), "mean_absolute_error": Measure(np.abs(score - y), has_y)}
    bins = calibration_bins(score)
    return measures | {
        "tpr": Measure(decision, y == 1),
        "fpr": Measure(decision, y == 0),
        "accuracy": Measure(1.0 * (decision == y), has_y),
        "calibration_gap": Measure(score - y, has_y & has_score),
        **{_bin_name(at): Measure(score - y, has_y & (bins == at)) for at in range(CALIBRATION_BINS)},
    }


def _columns(name: str, limits: Limits) -> dict[str, Float[np.ndarray, "groups"]]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), limits, strict=True))


@np.errstate(divide="ignore", invalid="ignore")
def rate_table(sums: dict[str, MeanSums], everyone: MeanSums) -> pd.DataFrame:
    """A row for each group. `everyone` counts all of a group's rows."""
    bins = {_bin_name(at) for at in range(CALIBRATION_BINS)}
    is_large_enough = np.asarray(everyone.effective_count) >= MIN_ROWS - 1e-9
    columns: dict[str, Float[np.ndarray, "groups"]] = {}

    def estimable(limits: Limits, counted: MeanSums) -> Limits:
        return np.where(is_large_enough & (counted.effective_count >= _FEWEST_COUNTED - 1e-9), limits, np.nan)

    for name, own in sums.items():
        if name not in bins:
            limits = np.clip(wilson_interval(own), 0, 1) if name in _SHARES else np.array(t_interval(own))
            columns |= _columns(name, estimable(limits, own))
    if "calibration_gap" in sums:
        limits = np.clip(calibration_error([sums[name] for name in sorted(bins)]), 0, 1)
        columns |= _columns("calibration_error", estimable(limits, sums["calibration_gap"]))
    return pd.DataFrame(columns, pd.RangeIndex(len(is_large_enough)))


@np.errstate(divide="ignore", invalid="ignore")
def _ratio_limits(own: Limits, reference: Limits) -> Limits:
    """From the two rates' own limits, by Donner and Zou's method of recovering their variances."""
    (rate, low, high), (other, other_low, other_high) = own, reference
    product = rate * other

    def root(limit: np.ndarray, other_limit: np.ndarray) -> np.ndarray:
        return np.sqrt(product**2 - limit * (2 * rate - limit) * other_limit * (2 * other - other_limit))

    # Both are written so that they stay finite for a rate of 0.
    lower = np.where(rate > 0, low * (2 * rate - low) / (product + root(low, other_high)), 0 * rate)
    upper = (product + root(high, other_low)) / (other_low * (2 * other - other_low))
    return np.array([rate / other, lower, upper])


def impact_ratios(groups: pd.DataFrame) -> pd.DataFrame:
    """Each group's selection rate over the highest of its `attributes`. A very small group's would be so by chance."""
    rates = groups[["selection_rate", "selection_rate_low", "selection_rate_high"]]
    is_estimable = rates["selection_rate"] > 0
    is_large = is_estimable & (groups["size"] >= _LEAST_REFERENCE_SIZE) & (groups["rows"] >= _LEAST_REFERENCE_ROWS)
    is_eligible = is_large.where(is_large.groupby(groups["attributes"]).transform("any"), is_estimable)
    highest = groups[is_eligible].groupby("attributes")["selection_rate"].idxmax()
    references = groups.loc[highest].set_index("attributes").reindex(groups["attributes"])
    limits = _ratio_limits(rates.to_numpy().T, references[rates.columns].to_numpy().T)
    table = pd.DataFrame(_columns("impact_ratio", limits), groups.index)
    table.loc[highest] = 1.0
    return table.assign(reference=references["subgroup"].to_numpy())
