"""A model's rates in many fixed groups at once, with their intervals: the table that every reviewer is asked for.

Shares have Wilson's interval, and means have Student's, both on the effective number of rows. An impact ratio's
interval comes from those of its two rates, by the method of variance estimates recovery (MOVER).
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.engine.outcomes import CALIBRATION_BINS
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.intervals import Limits, calibration_error, t_interval, wilson_interval
from fidjax.inference.metrics import Scoring, with_limits
from fidjax.inference.sums import Sums

_SHARES = "selection_rate", "tpr", "fpr", "accuracy", "base_rate"
_LEAST_REFERENCE_SIZE, _LEAST_REFERENCE_ROWS = 0.02, 30


def _statistics(is_classifier: bool, has_model: bool, has_target: bool) -> dict[str, str]:
    """The columns that the inputs allow, and the statistic of each."""
    names = {}
    if has_model:
        names = {"selection_rate": "selection_rate"} if is_classifier else {}
        names["mean_prediction"] = "prediction"
    if has_target:
        names["base_rate" if is_classifier else "mean_target"] = "target"
    if not (has_model and has_target):
        return names
    if is_classifier:
        return names | {"tpr": "tpr", "fpr": "fpr", "accuracy": "accuracy", "calibration_gap": "error"}
    return names | {"bias": "error", "mean_absolute_error": "absolute_error"}


def _columns(name: str, limits: Limits) -> dict[str, Float[np.ndarray, "groups"]]:
    return dict(zip(with_limits(name), limits, strict=True))


@np.errstate(divide="ignore", invalid="ignore")
def rate_table(sums: Sums, scoring: Scoring, has_model: bool, has_target: bool) -> pd.DataFrame:
    """A row for each group."""
    means, columns = scoring.by_name(sums), dict[str, Float[np.ndarray, "groups"]]()
    is_large_enough = means["rows"].effective_count >= MIN_ROWS - 1e-9

    def estimable(limits: Limits, counted: Sums) -> Limits:
        return np.where(is_large_enough & (counted.effective_count >= FEWEST_PEOPLE - 1e-9), limits, np.nan)

    for column, name in _statistics(scoring.is_classifier, has_model, has_target).items():
        limits = wilson_interval(means[name]) if column in _SHARES else t_interval(means[name])
        columns |= _columns(
            column, estimable(limits + scoring.centre * (name in ("target", "prediction")), means[name])
        )
    if "calibration_gap" in columns:
        limits = calibration_error([means[name] for name in CALIBRATION_BINS])
        columns |= _columns("calibration_error", estimable(limits, means["error"]))
    return pd.DataFrame(columns, pd.RangeIndex(len(is_large_enough)))


@np.errstate(divide="ignore", invalid="ignore")
def _ratio_limits(group: Limits, reference: Limits) -> Limits:
    """From the two rates' own limits, by Donner and Zou's method of recovering their variances."""
    (rate, low, high), (other, other_low, other_high) = group, reference
    product = rate * other

    def root(limit: np.ndarray, other_limit: np.ndarray) -> np.ndarray:
        return np.sqrt(product**2 - limit * (2 * rate - limit) * other_limit * (2 * other - other_limit))

    # Both are written so that they stay finite for a rate of 0.
    lower = np.where(rate > 0, low * (2 * rate - low) / (product + root(low, other_high)), 0 * rate)
    upper = (product + root(high, other_low)) / (other_low * (2 * other - other_low))
    return np.array([rate / other, lower, upper])


def of_other_class(groups: pd.DataFrame) -> pd.DataFrame:
    """With the selection rates of the class that is not explained."""
    rate, low, high = with_limits("selection_rate")
    return groups.assign(**{rate: 1 - groups[rate], low: 1 - groups[high], high: 1 - groups[low]})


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
