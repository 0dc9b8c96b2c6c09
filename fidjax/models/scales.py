"""A model without classes, such as a scorecard or a network, as a classifier of a target that has two."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fidjax.notices import note
from fidjax.numerals import figure

ByRow = Float[np.ndarray, "rows"]

_NEARLY_AS_GOOD = 0.01
"""In Brier's score. Values that predict as well as a curve fitted to them are taken as they are."""
_LOG_ODDS_SLOPES = 0.2, 5
"""Values of both signs with such a slope are log-odds, however miscalibrated. A curve would hide that."""


class Scale(NamedTuple):
    """From a model's value to a probability."""

    is_logistic: bool
    intercept: float = 0.0
    slope: float = 1.0

    def probability(self, values: ByRow) -> ByRow:
        return expit(self.intercept + self.slope * values) if self.is_logistic else values

    def decision(self, values: ByRow, threshold: float | None) -> ByRow:
        if threshold is None:
            return 1.0 * (self.probability(values) > 0.5)
        return 1.0 * (values >= threshold if self.slope > 0 else values < threshold)


PROBABILITY, LOG_ODDS = Scale(is_logistic=False), Scale(is_logistic=True)


def are_probabilities(values: Float[np.ndarray, "..."]) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _fitted_curve(values: ByRow, y: ByRow, weights: ByRow) -> Scale:
    centre, spread = values.mean(), values.std() or 1.0
    curve = LogisticRegression(C=100).fit(((values - centre) / spread)[:, None], y, weights / weights.mean())
    slope = float(curve.coef_.item() / spread) or np.finfo(float).tiny
    return Scale(True, float(curve.intercept_.item() - slope * centre), slope)


def scale_of(values: ByRow, y: ByRow, weights: ByRow, threshold: float | None) -> Scale:
    """From training rows, and whether each is of the explained class."""
    if are_probabilities(values):
        return PROBABILITY
    curve = _fitted_curve(values, y, weights)

    def brier(scale: Scale) -> float:
        return float(np.average((scale.probability(values) - y) ** 2, weights=weights))

    plain = min(PROBABILITY, LOG_ODDS, key=brier)
    least, most = _LOG_ODDS_SLOPES
    look_like_log_odds = plain.is_logistic and values.min() < 0 < values.max() and least < curve.slope < most
    if look_like_log_odds or brier(plain) <= brier(curve) + _NEARLY_AS_GOOD:
        note(f"The model is scored as a classifier whose values are {'log-odds' if plain.is_logistic else 'chances'}.")
        return plain
    cut = -curve.intercept / curve.slope if threshold is None else threshold
    side = f"{'from' if curve.slope > 0 else 'below'} {figure(cut)}"
    advice = ", where that passes one half. Give threshold (--threshold) for your own cut-off" * (threshold is None)
    note(
        "The model gives points, and is scored as a classifier. Its probabilities come from a logistic curve "
        f"fitted to the training rows, and it predicts the explained class {side}{advice}."
    )
    return curve
