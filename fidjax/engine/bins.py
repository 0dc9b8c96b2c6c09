"""The rows that have some mark, counted in every bin of every column.

With Z as the bins' indicators and M as the marks, that is MᵀZ. With the bins themselves as marks it is the Gram matrix
ZᵀZ, which holds the table of counts of every pair of columns.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from fidjax.engine.sums import over_steps


def bin_totals(
    marks: Bool[Array, "marks rows"],
    bins: tuple[UInt8[Array, "columns rows"], Int[Array, "bins"], UInt8[Array, "bins"]],
    steps: Int[Array, ""],
    *,
    step_rows: int,
) -> Float[Array, "marks bins"]:
    """`bins` has each row's codes, and then each bin's column and code. Z is made a step at a time, and never stored.
    The counts are exact up to 2²⁴."""
    codes, column, code = bins

    def add(totals: Array, rows: tuple[Array, Array]) -> Array:
        some_marks, some_codes = rows
        indicators = some_codes[column] == code[:, None]
        return totals + some_marks.astype(jnp.float32) @ indicators.astype(jnp.float32).T

    return over_steps(add, jnp.zeros((len(marks), len(code)), jnp.float32), (marks, codes), steps, step_rows)
