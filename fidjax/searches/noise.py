"""The noise in a total over all training rows, as a sample of them shows it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, Integer

from fidjax.tables.rows import Rows, uniforms

ByRow = Float[np.ndarray, "rows"]


@dataclass(frozen=True)
class RowNoise:
    """Residuals are weighted, and those of a group count together."""

    group: Int[np.ndarray, "rows"]
    keys: Integer[np.ndarray, "groups"]
    """Of the groups."""
    share: float
    """Of the training rows that are in the sample."""

    @classmethod
    def of(cls, sample: Rows, share: float) -> "RowNoise":
        keys, group = np.unique(sample.keys, return_inverse=True)
        return cls(group, keys, share)

    def in_sample(self, residuals: ByRow) -> float:
        return float(np.linalg.norm(np.bincount(self.group, residuals)))

    def deviation(self, residuals: ByRow) -> float:
        """A row is in the sample with the chance `share`, and a pair of rows with its square."""
        of_rows = residuals @ residuals
        of_pairs = max(self.in_sample(residuals) ** 2 - of_rows, 0)
        return float(np.sqrt(of_rows / self.share + of_pairs / self.share**2))

    def signs(self, count: int, seed: int) -> Float[np.ndarray, "count rows"]:
        """For a wild bootstrap: in each resample, a group's residuals are all added once more, or all taken away."""
        draws = np.array([uniforms(self.keys, seed, 100 + at) for at in range(count)])
        return np.where(draws < 0.5, -1.0, 1.0)[:, self.group]
