"""A column of deployed scores or decisions, as a function that a model's metrics can be taken of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.isotonic import IsotonicRegression

from fidjax.errors import InputError, listed
from fidjax.models.outcome import Outcome
from fidjax.notices import note
from fidjax.tables.frames import factorise, is_flag, is_number, numbers

ByRow = Float[np.ndarray, "rows"]
_KNOTS = 50


@dataclass(frozen=True, eq=False)
class DeployedScores:
    name: str
    decisions: Outcome | None = None
    """For a column that names a class."""
    curve: tuple[Float[np.ndarray, "knots"], Float[np.ndarray, "knots"]] | None = None
    """From a score to the target's unit."""

    @property
    def __name__(self) -> str:
        return f"the scores in {self.name}"

    def __call__(self, table: pd.DataFrame) -> ByRow:
        column = table.iloc[:, 0]
        if column.isna().any():
            raise InputError(
                f"The prediction {self.name!r} is missing in some rows. Leave out those that were not scored."
            )
        values = self.decisions(column) if self.decisions else numbers(column, f"The prediction {self.name!r}")
        return np.interp(values, *self.curve) if self.curve else values


def _curve(scores: ByRow, y: ByRow, weights: ByRow) -> tuple[np.ndarray, np.ndarray]:
    """Monotone, through the means of equal slices of the scores."""
    slices = np.unique(np.quantile(scores, np.linspace(0, 1, min(_KNOTS, len(y) // 20 + 2))))
    at = np.unique(np.searchsorted(slices, scores), return_inverse=True)[1]
    mass = np.bincount(at, weights)
    knots, heights = (np.bincount(at, weights * values) / mass for values in (scores, y))
    is_rising = bool((np.arange(len(knots)) - (len(knots) - 1) / 2) @ heights >= 0)
    return knots, IsotonicRegression(increasing=is_rising).fit_transform(knots, heights, sample_weight=mass)


def deployed_scores(column: pd.Series, outcome: Outcome | None, y: ByRow | None, weights: ByRow) -> DeployedScores:
    """From training rows. A score for a class gets its scale later, as any function's does."""
    name = str(column.name)
    if not (is_number(column) or is_flag(column)):
        if outcome is None or outcome.positive not in factorise(column)[1]:
            raise InputError(
                f"The prediction {name!r} holds {listed(factorise(column)[1], 3)}. Give numbers, or the "
                "target's own classes."
            )
        return DeployedScores(name, outcome)
    plain = DeployedScores(name)
    if outcome is None or y is None or outcome.positive is not None:
        return plain
    scores, y, weights = (values[~np.isnan(y)] for values in (plain(column.to_frame()), y, weights))
    if np.average((scores - y) ** 2, weights=weights) <= 1.5 * np.cov(y, aweights=weights, ddof=0):
        return plain
    note(
        f"{name!r} is not in the target's unit. Each score counts as the mean target of the training rows "
        "with such a score."
    )
    return DeployedScores(name, curve=_curve(scores, y, weights))
