"""How much of the one training sample each use takes.

A hash ranks the training rows, and each use takes those up to a share of them. So the smaller lie within the larger.
"""

from fidjax.errors import check_count

FIT_ROWS, FIT_CELLS = 250_000, 50_000_000
LEAD_ROWS, LEAD_CELLS = 125_000, 20_000_000
RAW_ROWS, RAW_CELLS = 100_000, 10_000_000
SURVEYED_ROWS, SURVEYED_CELLS = 20_000, 2_000_000
"""The cells limit the rows of a wide table."""
COMPARED_ROWS = 20_000
"""Of the held-out rows, those that show whether a model has seen them."""


def fit_share(fit_rows: int | None, width: int, rows: int) -> float:
    """For a model, a background and bins."""
    size = min(FIT_ROWS, FIT_CELLS // width) if fit_rows is None else fit_rows
    check_count("fit_rows", size)
    return size / rows


def lead_share(width: int, rows: int) -> float:
    """For seeking leads and changes."""
    return min(LEAD_ROWS, LEAD_CELLS // width) / rows


def raw_share(width: int, rows: int) -> float:
    """For seeking flaws. This one is of all rows, and not only the training ones."""
    return min(min(RAW_ROWS, RAW_CELLS // width + 500) / rows, 1)


def survey_share(width: int, rows: int) -> float:
    """For what sums by cell cannot tell: noise, stray values and repeated rows."""
    return min(SURVEYED_ROWS, SURVEYED_CELLS // width + 500) / max(rows, 1)
