"""The one standardised effect, by which leads and changes are screened and ranked."""

import numpy as np

from fidjax.inference.contrasts import Contrast
from fidjax.inference.sums import Figure

LARGEST_MAGNITUDE = 2.0
"""That of a share which goes from none to all."""


def magnitude(contrast: Contrast, deviation: float | np.ndarray | None = None) -> Figure:
    """How far the group's effect moves a row, in standard deviations of a row's noise. For a mean, it is Cohen's d.

    The noise is about the middle of the two effects, so that two sides without any have a finite magnitude. A
    `deviation` that is not NaN stands in for it. The sums may have any leading axes.
    """
    inside, outside = contrast
    difference = np.abs(inside.ratio - outside.ratio)
    with np.errstate(divide="ignore", invalid="ignore"):
        dispersion = sum(side.products_about(*[(inside.ratio + outside.ratio) / 2] * 2) / side.wwi for side in contrast) / 2
        noise = np.sqrt(np.maximum(dispersion, 0))
        noise = noise if deviation is None else np.where(np.isnan(deviation), noise, deviation)
        return np.minimum(np.nan_to_num(difference * np.sqrt(inside.wi / inside.w) / noise), LARGEST_MAGNITUDE)
