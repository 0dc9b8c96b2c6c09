"""How a ratio Σ score / Σ information differs between an earlier and a later set of rows."""

from typing import NamedTuple

import numpy as np

from fidjax.inference.contrasts import NOT_ESTIMABLE, Contrast, Estimate
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.sums import Sums

LARGEST_MAGNITUDE = 2.0
"""Where every row has gone from one value to another."""


class Shift(NamedTuple):
    before: Sums
    after: Sums
    is_paired: bool = False
    """Whether both are of the same rows, which then share their buckets."""

    @property
    def change(self) -> Estimate:
        if not self.is_paired:
            return Contrast(self.after, self.before).difference
        assert self.before.buckets and self.after.buckets
        count, value = (
            min(self.before.effective_count, self.after.effective_count),
            self.after.ratio - self.before.ratio,
        )
        if count < MIN_ROWS:
            return NOT_ESTIMABLE
        variance = ((self.after.buckets.influences - self.before.buckets.influences) ** 2).sum() * count / (count - 1)
        # A change that is the same in every row has no error, and must still pass a test.
        return Estimate(value, max(np.sqrt(variance), 1e-6 * abs(value)), count - 1)

    def magnitude(self, deviation: float | None = None) -> float:
        """The change in standard deviations: by default, those of both sides' rows together, as Cohen's d has it.

        Rows that say nothing of the ratio count as unchanged.
        """
        sides = self.before, self.after
        if not all(side.wi > 0 for side in sides):
            return np.nan
        change = self.after.ratio - self.before.ratio
        within = np.mean([side.squared_residuals / side.wwi for side in sides])
        between = change**2 / 4 * np.mean([side.wwii / side.wwi for side in sides])
        information = np.mean([side.wi / side.w for side in sides])
        deviation = np.sqrt(within + between) if deviation is None else deviation
        return float(abs(change) * np.sqrt(information) / deviation) if deviation > 0 else 0.0
