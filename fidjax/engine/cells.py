"""From rows to sums per sensitive profile. Sums add, so chunks, devices and machines merge by addition."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int, Num

from fidjax.engine.arrays import (
    AnyArray,
    Floats,
    as_floats,
    as_numbers,
    check_lengths,
    is_traced,
    like_its_inputs,
    namespace,
    require,
)
from fidjax.engine.chunks import Statistic, sum_powers
from fidjax.engine.sums import Power, plain_scores
from fidjax.errors import InputError, check_count

_VALUES_AND_SQUARES = Power(1, 1), Power(1, 2)


class Cells(NamedTuple):
    """Sums over the rows that share a sensitive profile.

    Attributes
    ----------
    mass : array of shape (cells,)
        Each cell's total weight.
    sums : array of shape (cells, features)
        The weighted sums of the values.
    squares : array of shape (cells, features)
        The weighted sums of their squares.
    valid : bool
        False, with NaN in the arrays, if a traced input was invalid. The solvers then report that in their status.
    """

    mass: Float[AnyArray, "cells"]
    sums: Float[AnyArray, "cells features"]
    squares: Float[AnyArray, "cells features"]

    @property
    def valid(self) -> Bool[AnyArray, "..."]:
        return namespace(self).isfinite(self.sums).all((-2, -1))


class Placed(NamedTuple):
    """Checked rows: each one's cell and weight."""

    cell: Int[AnyArray, "rows"]
    weights: Float[AnyArray, "rows"]
    cells: int
    valid: Bool[AnyArray, ""]

    @property
    def mass(self) -> Float[AnyArray, "cells"]:
        if is_traced(self.cell, self.weights):
            return jax.ops.segment_sum(jnp.asarray(self.weights), self.cell, self.cells)
        return np.bincount(self.cell, self.weights, self.cells).astype(float)


def place_rows(index: object, weights: object, cells: int | None, rows: int) -> Placed:
    numbers = as_numbers("index", index, "rows")
    amounts = np.ones(rows) if weights is None else as_floats("weights", weights, "rows")
    check_lengths("rows", index=len(numbers), values=rows, weights=len(amounts))
    whole = (
        np.True_ if numbers.dtype.kind != "f" else namespace(numbers).isfinite(numbers) & (numbers.round() == numbers)
    )
    valid = require(whole.all(), "index must hold a whole cell number for each row, and no NaN or masked value.")
    if cells is None and (is_traced(numbers) or not rows):
        raise InputError("The number of cells cannot be read from an index that is traced or empty. Give cells.")
    cells = int(numbers.max()) + 1 if cells is None else cells
    if rows:
        inside = (numbers.min() >= 0) & (numbers.max() < cells)
        valid = valid & require(inside, f"Cell numbers must run from 0 to {cells - 1}.")
    check_count("cells", cells)
    valid = valid & require(
        (namespace(amounts).isfinite(amounts) & (amounts >= 0)).all(),
        "weights holds a negative, NaN, infinite or masked value. Give each row a weight of 0 or more.",
    )
    return Placed(numbers.astype(int, copy=False), amounts, int(cells), valid)


def counted_values(
    name: str, values: Num[AnyArray, "rows columns"], weights: Float[AnyArray, "rows"]
) -> tuple[Num[AnyArray, "rows columns"], Bool[AnyArray, ""]]:
    """The values, with 0 for what is not finite; and whether that happens only in rows of weight 0."""
    xp = namespace(values)
    finite = xp.isfinite(values)
    sound = finite.all(1) | (weights == 0)
    row = 0 if is_traced(sound) or sound.all() else int(sound.argmin())
    valid = require(
        sound.all(),
        f"{name} holds NaN, infinity or a masked value in row {row:,}. Fill it in, or give the row the weight 0.",
    )
    return xp.where(finite, values, 0), valid


@like_its_inputs
def cell_sums(
    index: Num[ArrayLike, "rows"] | Sequence,
    values: Num[ArrayLike, "rows features"] | Sequence,
    weights: Num[ArrayLike, "rows"] | Sequence | None = None,
    cells: int | None = None,
) -> Cells:
    """Sum rows by cell. No search depends on the number of rows after this.

    It works under `jax.jit`, `jax.vmap` and `jax.grad`. NumPy inputs of any size are summed in float64, in
    chunks that fit the memory budget.

    Parameters
    ----------
    index : array of shape (rows,)
        Each row's cell number, such as the inverse that ``np.unique(sensitive, axis=0)`` gives.
    values : array of shape (rows, features)
        The importances. They must be finite, except in rows of weight 0.
    weights : array of shape (rows,), optional
        Weights of 0 or more, such as a bootstrap's counts. By default, 1 for each row.
    cells : int, optional
        The number of cells; some may be empty. It is needed if `index` is traced.

    Returns
    -------
    Cells

    Examples
    --------
    >>> cell_sums([0, 1, 0], [[1.0], [2.0], [4.0]]).sums
    array([[5.],
           [2.]])
    """
    matrix = as_numbers("values", values, "rows", "features")
    rows = place_rows(index, weights, cells, len(matrix))
    if is_traced(rows, matrix):
        return _traced_sums(rows, matrix)
    cell, amounts = np.asarray(rows.cell), np.asarray(rows.weights)

    def powers_of(known: Floats) -> np.ndarray:
        if not matrix.shape[1]:
            return np.zeros((2, rows.cells, 0))
        with jax.core.eval_context():  # known rows are summed now, also inside a jitted function
            statistic = Statistic(plain_scores, np.asarray(known).T)
            return sum_powers(statistic, cell, rows.cells, amounts, _VALUES_AND_SQUARES)[:, 0].T

    sums, squares = powers_of(matrix)
    # Looking at the sums first spares a pass over the values.
    if not np.isfinite(sums).all():
        sums, squares = powers_of(counted_values("values", matrix, amounts)[0])
    return Cells(rows.mass, sums, squares)


def _traced_sums(rows: Placed, values: Num[AnyArray, "rows features"]) -> Cells:
    values, sound = counted_values("values", values, rows.weights)
    values, weights = jnp.asarray(values, float), jnp.asarray(rows.weights)
    sums, squares = (jax.ops.segment_sum(weights[:, None] * x, rows.cell, rows.cells) for x in (values, values**2))
    return Cells(*(jnp.where(rows.valid & sound, total, jnp.nan) for total in (rows.mass, sums, squares)))
