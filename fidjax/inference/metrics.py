"""A model's fairness metrics in some subgroups, and how they differ between two models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.encoding.memberships import Memberships
from fidjax.encoding.table import Encoded
from fidjax.engine import outcomes
from fidjax.engine.chunks import Statistic
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.intervals import Limits, calibration_error, t_interval, wilson_interval
from fidjax.inference.measure import Measured, measure
from fidjax.inference.sums import Sums

_RATES = {"positive rate": "positive_rate", "TPR": "tpr", "FPR": "fpr", "accuracy": "accuracy"}
_ERRORS = {"mean absolute error": "absolute_error", "RMSE": "squared_error", "bias": "error"}
"""Like the rates, each metric's statistic."""


@dataclass(frozen=True)
class Scoring:
    """How a model's predictions are held against the target."""

    is_classifier: bool
    centre: float = 0.0
    """Taken off a regression's target and predictions, so that a large offset costs no accuracy."""

    def _centres(self, part: Encoded) -> np.ndarray:
        assert part.table.outcomes
        return np.full(len(part.table.outcomes.target), self.centre)

    def measure(self, part: Encoded, subgroups: Memberships) -> Measured:
        function = outcomes.classifier_scores if self.is_classifier else outcomes.regression_scores
        return measure(part, Statistic(function, part.table.outcomes, self._centres(part), True), subgroups)

    def measure_paired(self, first: Encoded, second: Encoded, subgroups: Memberships) -> Measured:
        """Of one model's statistics less another's, on the same rows. Pairing takes out the noise that they share."""
        function = outcomes.paired_classifier_scores if self.is_classifier else outcomes.paired_regression_scores
        pair = first.table.outcomes, second.table.outcomes
        return measure(first, Statistic(function, pair, self._centres(first), True), subgroups)

    def by_name(self, sums: Sums, of_class: int = 0) -> dict[str, Sums]:
        """One class's statistics. `sums` has the axes [subgroups, statistics]."""
        names = outcomes.CLASSIFIER if self.is_classifier else outcomes.REGRESSION
        return {name: sums.take(slice(None), at) for at, name in enumerate(names, of_class * len(names))}

    @np.errstate(invalid="ignore", divide="ignore")
    def _limits(self, sums: Sums) -> dict[str, Limits]:
        means = self.by_name(sums)
        if self.is_classifier:
            limits = {metric: wilson_interval(means[name]) for metric, name in _RATES.items()}
            limits["calibration error"] = calibration_error([means[name] for name in outcomes.CALIBRATION_BINS])
        else:
            limits = {metric: t_interval(means[name]) for metric, name in _ERRORS.items()}
            limits["mean absolute error"] = limits["mean absolute error"].clip(0)
            limits["RMSE"] = limits["RMSE"].clip(0) ** 0.5
        count = means["accuracy" if self.is_classifier else "error"].effective_count
        return {metric: np.where(count >= MIN_ROWS, figures, np.nan) for metric, figures in limits.items()}

    def metric_tables(self, measured: Measured) -> list[pd.DataFrame]:
        """For each subgroup, its metrics beside everyone's, each with its 95% interval."""
        inside, everyone = self._limits(measured.inside), self._limits(measured.everyone)
        figures = np.array([[*inside[name], *everyone[name], inside[name][0] - everyone[name][0]] for name in inside])
        columns = [*with_limits("subgroup", "everyone"), "difference"]
        return [pd.DataFrame(table, pd.Index(inside, name="metric"), columns) for table in np.moveaxis(figures, -1, 0)]

    @np.errstate(invalid="ignore", divide="ignore")
    def paired_limits(self, paired: Sums, second: Sums) -> dict[str, Limits]:
        """By metric, the first model's less the second's. `second` are the sums of that model alone."""
        differences, metrics = self.by_name(paired), _RATES if self.is_classifier else _ERRORS
        limits = {metric: paired_interval(differences[name]) for metric, name in metrics.items()}
        if not self.is_classifier:
            # A difference of squares is that of the roots times their sum.
            squares = self.by_name(second)["squared_error"].ratio
            roots = np.sqrt(squares) + np.sqrt(np.maximum(squares + differences["squared_error"].ratio, 0))
            limits["RMSE"] = limits["RMSE"] / np.where(roots > 0, roots, 1)
        return limits


def paired_interval(differences: Sums) -> Limits:
    return np.where(differences.effective_count >= MIN_ROWS, t_interval(differences), np.nan)


def with_limits(*names: str) -> list[str]:
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]
