"""The one standardised effect, by which leads and changes are screened and ranked.

The magnitude is the difference in effect times the root of the information in a row, over a row's standard deviation
about the middle of the two effects. For a mean, that is Cohen's d. Importances are set against the spread of the
model's output instead, and a shift in log-odds counts at least 0.3 times its size.
"""

import numpy as np

from fidjax.inference.contrasts import Contrast

LEAST_MAGNITUDE = 0.15
"""In standard deviations. Below it, no difference is worth a person's time."""
LARGEST_MAGNITUDE = 2.0
"""The magnitude of a share that goes from none to all."""


def magnitude(contrast: Contrast, deviation: float | None = None) -> float:
    """How far the group's effect moves a row, in standard deviations of a row's noise. For a mean, it is Cohen's d.

    The noise is about the middle of the two effects, so that two sides without any have a finite magnitude. A given
    `deviation` stands in for it.
    """
    inside, outside = contrast
    if not (inside.wi > 0 and outside.wi > 0):
        return 0.0
    first, second = inside.wu / inside.wi, outside.wu / outside.wi
    if deviation is None:
        middle = (first + second) / 2
        deviation = np.sqrt(max(sum(side.products_about(middle, middle) / side.wwi for side in contrast) / 2, 0))
    moved = abs(first - second) * np.sqrt(inside.wi / inside.w)
    return float(min(moved / deviation, LARGEST_MAGNITUDE)) if deviation > 0 else 0.0


def magnitude_of_shares(first: float, second: float) -> float:
    """Cohen's d; or, where a share is small, a third of its log-odds ratio. So a rare thing counts if it triples.

    Both shares get a fifth of a point more, so that one which hardly ever occurs cannot count by its ratio.
    """
    middle, shares = (first + second) / 2, np.clip([first, second], 0, 1)
    plain = abs(first - second) / np.sqrt(middle * (1 - middle)) if 0 < middle < 1 else 0.0
    by_ratio = np.ptp(np.log((shares + 0.002) / (1.002 - shares))) / 3
    return float(min(max(plain, by_ratio), LARGEST_MAGNITUDE))


def magnitude_of_log_odds(shift: float) -> float:
    """As for a class that one row in ten has."""
    return min(0.3 * abs(shift), 1)
