"""How small a group may be, for the held-out rows to test it."""

from fidjax.inference.estimates import MIN_ROWS

SMALLEST_GROUP = 0.005
EXPECTED_ROWS = 1.5 * MIN_ROWS
"""Held-out rows, or groups of them, that the smallest subgroup should have."""


def least_size(held_out: int) -> float:
    """As a share of the rows. `held_out` counts the independent rows or groups."""
    return max(SMALLEST_GROUP, EXPECTED_ROWS / held_out)
