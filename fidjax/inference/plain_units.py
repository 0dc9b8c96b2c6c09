"""A difference in a model's output, in terms that a reader knows: points of probability, or the target's own unit."""

from typing import TypedDict

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit

from fidjax.numerals import figure

POINTS = "points of probability"
_TYPICAL_ROWS = 20


class PlainUnit(TypedDict):
    name: str
    link: str
    """From the model's prediction to its explained output: "identity", "logit" or "log"."""
    predictions: list[float]
    """The means of equal slices of the sorted predictions. A step in log-odds is worth most near one half."""


def plain_unit(name: str, link: str, predictions: Float[np.ndarray, "rows"]) -> PlainUnit:
    slices = np.array_split(np.sort(predictions), min(_TYPICAL_ROWS, max(len(predictions) // 5, 1)))
    return PlainUnit(
        name=name, link=link, predictions=[] if link == "identity" else [float(piece.mean()) for piece in slices]
    )


def change_in_prediction(difference: float, unit: PlainUnit) -> float:
    """The mean over typical rows, each moved half of the way down and half of the way up."""
    predictions = np.array(unit["predictions"])
    if unit["link"] == "logit":
        return float(np.mean(expit(logit(predictions) + difference / 2) - expit(logit(predictions) - difference / 2)))
    return float(2 * np.sinh(difference / 2) * predictions.mean()) if unit["link"] == "log" else difference


def amount(change: float, unit: PlainUnit) -> str:
    """Of a change in the prediction, without its sign."""
    return f"{figure(abs(change) * (100 if unit['name'] == POINTS else 1), digits=2)} {unit['name']}"


def in_plain_terms(difference: float, unit: PlainUnit | None) -> str | None:
    """For a difference in the explained output."""
    if unit is None or not np.isfinite(difference):
        return None
    return f"{'about ' * (unit['link'] != 'identity')}{amount(change_in_prediction(difference, unit), unit)}"
