"""A model's held-out score: its accuracy and AUC, or its R² and RMSE."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logit

from fidjax.encoding.memberships import EVERYONE
from fidjax.encoding.table import Encoded
from fidjax.inference.metrics import Scoring
from fidjax.inference.sums import Sums

MOST_SCORES = 2**16
"""Distinct probabilities that the AUC tells apart. With no more than these, it is exact."""


@dataclass(frozen=True)
class ScoreHistogram:
    """The weight of each class at each probability. Too many of those are rounded, by dropping bits of their log-odds.

    How many are dropped depends only on all the rows together, and not on their parts.
    """

    keys: Int[np.ndarray, "scores"]
    """In the order of the probabilities."""
    weights: Float[np.ndarray, "2 scores"]
    dropped_bits: int

    @classmethod
    def _merged(cls, keys: np.ndarray, weights: np.ndarray, dropped_bits: int) -> "ScoreHistogram":
        distinct, place = np.unique(keys, return_inverse=True)
        more = next(bits for bits in range(64) if np.count_nonzero(np.diff(distinct >> bits)) < MOST_SCORES)
        rounded, rounded_place = np.unique(distinct >> more, return_inverse=True)
        sums = [np.bincount(rounded_place[place], side, len(rounded)) for side in weights]
        return cls(rounded, np.array(sums), dropped_bits + more)

    @classmethod
    def of(cls, part: Encoded) -> "ScoreHistogram":
        assert part.table.outcomes
        (target,), (score,), _ = map(np.asarray, part.table.outcomes)
        known = ~np.isnan(score)
        bits = (logit(score[known].clip(0, 1)) + 0.0).view(np.int64)
        weights = part.table.weight[known] * (target[known] == np.arange(2)[:, None])
        # The bits of a negative float run backwards.
        return cls._merged(np.where(bits < 0, bits ^ (2**63 - 1), bits), weights, 0)

    def __add__(self, other: "ScoreHistogram") -> "ScoreHistogram":
        bits = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate([one.keys >> (bits - one.dropped_bits) for one in (self, other)])
        return self._merged(keys, np.hstack([self.weights, other.weights]), bits)

    @property
    def auc(self) -> float:
        negatives, positives = self.weights
        return positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum())


class ScoreSums(NamedTuple):
    means: Sums
    histogram: ScoreHistogram | None

    @classmethod
    def of(cls, part: Encoded, scoring: Scoring) -> "ScoreSums":
        means = scoring.measure(part, EVERYONE).everyone
        return cls(means, ScoreHistogram.of(part) if scoring.is_classifier else None)

    @np.errstate(invalid="ignore", divide="ignore")
    def score(self, scoring: Scoring) -> dict[str, float]:
        means = {name: sums.take(0) for name, sums in scoring.by_name(self.means).items()}
        if self.histogram is not None:
            rate = means["target"].ratio
            figures = {
                "accuracy": means["accuracy"].ratio,
                "majority rate": np.maximum(rate, 1 - rate),
                "AUC": self.histogram.auc,
            }
        else:
            squared_error = means["squared_error"].ratio
            figures = {"R²": 1 - squared_error / means["target"].variance, "RMSE": np.sqrt(squared_error)}
        return {name: float(value) for name, value in figures.items() if np.isfinite(value)}
