"""The noise in a total over all training rows, as a sample of them shows it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Integer

from fidjax.searches.problems import merged
from fidjax.tables.rows import Rows, uniforms

ByRow = Float[np.ndarray, "rows"]
Residuals = Float[np.ndarray, "*columns rows"]


@dataclass(frozen=True)
class RowNoise:
    """Residuals are weighted, and those of a group count together. There is a figure for each column of them."""

    group: Int[np.ndarray, "rows"]
    keys: Integer[np.ndarray, "groups"]
    """Of the groups."""
    share: float
    """Of the training rows that are in the sample."""

    @classmethod
    def of(cls, sample: Rows, share: float) -> "RowNoise":
        keys, group = np.unique(sample.keys, return_inverse=True)
        return cls(group, keys, share)

    def _squared_totals(self, residuals: Residuals) -> Any:
        """Of the groups."""
        totals = residuals if len(self.keys) == len(self.group) else merged(self.group, residuals.T).T
        return np.einsum("...i,...i", totals, totals)

    def in_sample(self, residuals: Residuals) -> Any:
        return np.sqrt(self._squared_totals(residuals))

    def deviation(self, residuals: Residuals) -> Any:
        """A row is in the sample with the chance `share`, and a pair of rows with its square."""
        of_rows = np.einsum("...i,...i", residuals, residuals)
        of_pairs = np.maximum(self._squared_totals(residuals) - of_rows, 0)
        return np.sqrt(of_rows / self.share + of_pairs / self.share**2)

    def signs(self, count: int, seed: int) -> Float[np.ndarray, "count rows"]:
        """For a wild bootstrap: in each resample, a group's residuals are all added once more, or all taken away."""
        draws = np.array([uniforms(self.keys, seed, 100 + at) for at in range(count)])
        return np.where(draws < 0.5, -1.0, 1.0)[:, self.group]
