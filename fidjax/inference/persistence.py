"""Is an effect still there? Failing to find it again does not show that it is gone, so that takes a narrow interval."""

import numpy as np
from scipy import stats

from fidjax.inference.contrasts import Estimate
from fidjax.inference.estimates import LEVEL

PERSISTS, SHRANK, GONE, CANNOT_TELL = "persists", "shrank", "gone", "cannot tell"
MARKED_MISSING = "now marked as missing"
MENDED = GONE, MARKED_MISSING
_NEXT_TO_NOTHING = 0.25
"""Like the next two, a share of the earlier effect. An ordinary difference can remain once a fault is mended."""
_RULED_OUT = 0.5
_MUCH_THE_SAME = 0.75


def persistence(left: Estimate, earlier_half_width: float) -> str:
    """`left` is the effect now, and `earlier_half_width` that of its first interval, both over its first value."""
    low, high = left.value - left.half_width, left.value + left.half_width
    if max(-low, high) <= (_RULED_OUT if low <= 0 <= high else _NEXT_TO_NOTHING):
        return GONE
    if not low > 0:
        return CANNOT_TELL
    z = stats.norm.isf((1 - LEVEL) / 2)
    is_smaller = 1 - left.value > np.hypot(z * left.error, earlier_half_width)
    return SHRANK if is_smaller and left.value <= _MUCH_THE_SAME else PERSISTS
