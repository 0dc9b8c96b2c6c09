"""From rows to a Gram matrix for each cell. Any subgroup's regression is then a weighted sum of them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, Bool, Float, Int, Num

from fidjax import runtime
from fidjax.engine.arrays import (
    AnyArray,
    Floats,
    as_floats,
    check_lengths,
    is_traced,
    namespace,
    require,
    shares_of,
)
from fidjax.engine.cells import Placed, counted_values, place_rows
from fidjax.engine.chunks import sum_products
from fidjax.engine.linfid.regression import (
    LINKS,
    NEWTON_STEPS,
    Matrix,
    Scales,
    has_settled,
    linearised,
    newton,
    scales_of,
    solve_gram,
    weighted_gram,
)
from fidjax.errors import check_choice

_TRACED_ROWS = 1024
"""Rows whose products are in memory at once, when they are traced."""


class Grams(NamedTuple):
    """A regression's sums for each cell. `cell_grams` makes them.

    Attributes
    ----------
    mass : array of shape (cells,)
        Each cell's total weight.
    rows : int
        The number of rows that have weight. The ridge is measured in rows.
    products : array of shape (cells, pairs)
        The weighted sums of products of the standardised columns [X, 1, y], for the pairs that
        ``np.triu_indices`` lists. With the logit link, y and the weights are the working residual and weights of
        everyone's logistic regression.
    scales : Scales
        How the columns were standardised.
    base : array of shape (features + 1,)
        The standardised coefficients that a regression on `products` adds to: those of everyone's logistic
        regression, or 0 for the linear link.
    finite : bool array of shape (features + 1,)
        False for a logistic coefficient that has no finite estimate, since it separates the classes.
    valid : bool
        False, with NaN in `mass`, if a traced input was invalid. `solve_linear` then reports that in its status.
    """

    mass: Float[AnyArray, "cells"]
    rows: int | Int[AnyArray, ""]
    products: Float[AnyArray, "cells pairs"]
    scales: Scales
    base: Float[AnyArray, "coefficients"]
    finite: Bool[AnyArray, "coefficients"]

    @property
    def valid(self) -> Bool[AnyArray, "..."]:
        return namespace(self.mass).isfinite(self.mass).all(-1)


def _traced_products(rows: Placed, matrix: Matrix, weights: Float[AnyArray, "rows"]) -> Float[jax.Array, "cells pairs"]:
    first, second = np.triu_indices(matrix.shape[1])
    size = min(_TRACED_ROWS, len(matrix))

    def blocks(array: Floats) -> jax.Array:
        padding = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(-1, size, *array.shape[1:])

    @jax.checkpoint
    def add(total: jax.Array, block: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        cells, values, weight = block
        return total.at[cells].add(weight[:, None] * values[:, first] * values[:, second]), None

    return lax.scan(add, jnp.zeros((rows.cells, len(first))), (blocks(rows.cell), blocks(matrix), blocks(weights)))[0]


def _products(rows: Placed, matrix: Matrix, weights: Float[AnyArray, "rows"]) -> Float[AnyArray, "cells pairs"]:
    if is_traced(rows, matrix, weights):
        return _traced_products(rows, matrix, weights)
    index, known, amounts = np.asarray(rows.cell), np.asarray(matrix), np.asarray(weights)
    spans = runtime.spans(len(known), 16 * known.shape[1])
    return functools.reduce(np.add, (sum_products(index[at], known[at], amounts[at], rows.cells) for at in spans))


def base_fit(
    matrix: Matrix, weights: Float[AnyArray, "rows"], link: str
) -> tuple[Float[AnyArray, "coefficients"], Bool[AnyArray, "coefficients"]]:
    """The `base` and `finite` of `Grams`, from the standardised columns."""

    def gram_at(coefficients: Floats) -> Floats:
        working, variance = linearised(matrix, coefficients)
        return weighted_gram(working, weights * variance)

    base: Floats = np.zeros(matrix.shape[1] - 1)
    if link == "linear":
        return base, np.ones(len(base), bool)
    if is_traced(matrix, weights):
        base = lax.fori_loop(0, NEWTON_STEPS, lambda _, at: at + solve_gram(gram_at(at)).coefficients, base)
    else:
        (base,), _ = newton(lambda _, at: np.asarray(gram_at(at[0]))[None], np.asarray(gram_at(base))[None])
    return base, has_settled(solve_gram(gram_at(base)))


def _origin(matrix: Matrix, link: str) -> Float[np.ndarray, "columns"]:
    """What to take off known columns in float64, so that traced weights do not round a large offset to float32."""
    origin = np.zeros(matrix.shape[1])
    if not is_traced(matrix):
        origin = np.where((matrix != 0).mean(0) > 0.5, np.median(matrix, 0), 0)
        origin[-2] = 0  # the intercept
        origin[-1] *= link != "logit"
    return origin


def cell_grams(
    index: Num[ArrayLike, "rows"] | Sequence,
    X: Num[ArrayLike, "rows features"] | Sequence,
    y: Num[ArrayLike, "rows"] | Bool[ArrayLike, "rows"] | Sequence,
    weights: Num[ArrayLike, "rows"] | Sequence | None = None,
    cells: int | None = None,
    *,
    link: str = "linear",
) -> Grams:
    """Sum a regression's rows by cell, for `solve_linear`.

    The columns are standardised and get an intercept; results are in their own units. It works under `jax.jit`,
    `jax.vmap` and `jax.grad`.

    Parameters
    ----------
    index : array of shape (rows,)
        Each row's cell number, such as the inverse that ``np.unique(sensitive, axis=0)`` gives.
    X : array of shape (rows, features)
        The features, without an intercept. They must be finite, except in rows of weight 0.
    y : array of shape (rows,)
        The target.
    weights : array of shape (rows,), optional
        Weights of 0 or more, such as a bootstrap's counts. By default, 1 for each row.
    cells : int, optional
        The number of cells; some may be empty. It is needed if `index` is traced.
    link : {"linear", "logit"}, default "linear"
        With "logit", `y` lies from 0 to 1 and the coefficients are log-odds. A subgroup's coefficients are then
        one Newton step from those of everyone's logistic regression.

    Returns
    -------
    Grams

    Examples
    --------
    >>> grams = cell_grams([0, 0, 1, 1], X=[[1], [2], [1], [2]], y=[1, 2, 1, 5])
    >>> grams.mass, grams.products.shape
    (array([2., 2.]), (2, 6))
    """
    check_choice("link", link, LINKS)
    features, target = as_floats("X", X, "rows", "features"), as_floats("y", y, "rows")
    check_lengths("rows", X=len(features), y=len(target))
    rows = place_rows(index, weights, cells, len(features))
    features, sound_features = counted_values("X", features, rows.weights)
    target, sound_target = counted_values("y", target[:, None], rows.weights)
    valid, counted = rows.valid & sound_features & sound_target & shares_of(rows.weights)[1], rows.weights > 0

    matrix = namespace(features, target).column_stack([features, np.ones(len(features)), target])
    origin = _origin(matrix, link)
    scales = scales_of(matrix - origin, counted[:, None], link)
    standard, information = (matrix - origin - scales.centre) / scales.spread, rows.weights
    if link == "logit":
        chances = ((target[:, 0] >= 0) & (target[:, 0] <= 1)) | ~counted
        valid = valid & require(
            chances.all(), "The logit link needs a target from 0 to 1. Code the classes as 0 and 1."
        )
    base, finite = base_fit(standard, rows.weights, link)
    if link == "logit":
        standard, variance = linearised(standard, base)
        information = rows.weights * variance
    mass = rows.mass
    return Grams(
        mass=namespace(valid, mass).where(valid, mass, np.nan),
        rows=counted.sum(),
        products=_products(rows, standard, information),
        scales=scales._replace(centre=origin + scales.centre),
        base=base,
        finite=finite,
    )
