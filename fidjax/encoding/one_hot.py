"""Which columns of 0 and 1 are the levels of one category. Their names say nothing."""

import numpy as np
from jaxtyping import Float

_CHANCE_OVERLAP = 10
_FULL = 0.98


def _grown(first: int, free: list[int], both: Float[np.ndarray, "flags flags"]) -> list[int]:
    """The neighbours in the table are asked first, since two rare flags of other blocks may never meet either."""
    block = [first]
    for other in sorted(free, key=lambda other: (other < first, abs(other - first))):
        if other != first and not both[other, block].any():
            block.append(other)
    return sorted(block)


def one_hot_blocks(both: Float[np.ndarray, "flags flags"], rows: int) -> list[list[int]]:
    """Sets of flags of which no row has two, and nearly every row has one. `both` counts the rows that have a pair.

    A block may lack one level, as for a regression. It then needs three flags, side by side: two that never meet are
    as likely to be a flag that was never filled in for a group.
    """
    counts, free, blocks = np.diag(both), list(range(len(both))), []
    for first in range(len(both)):
        if first not in free:
            continue
        block = _grown(first, free, both)
        if counts[block].sum() < _FULL * rows:
            run = next((at for at, flag in enumerate(block[block.index(first) :]) if flag != first + at), None)
            block = block[block.index(first) :][:run]
            block = block if len(block) >= 3 else []
        chance = (counts[block].sum() ** 2 - counts[block] @ counts[block]) / (2 * rows)
        if chance >= _CHANCE_OVERLAP or (len(block) > 1 and counts[block].sum() == rows):
            blocks.append(block)
            free = [flag for flag in free if flag not in block]
    return blocks
