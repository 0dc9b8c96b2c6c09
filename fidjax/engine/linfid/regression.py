"""Regressions from Gram matrices of the columns [X, 1, y]. Each function takes NumPy or traced arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jax import lax
from jaxtyping import Bool, Float

from fidjax.engine.arrays import AnyArray, is_traced, matmul, namespace

Matrix = Float[AnyArray, "rows columns"]
Gram = Float[AnyArray, "*fits columns columns"]

LINKS = "linear", "logit"
NEWTON_STEPS = 30
_SETTLED = 1e-3
"""A standardised coefficient that Newton's last step moves by more than this is on its way to infinity."""


class Scales(NamedTuple):
    """How the columns [X, 1, y] were standardised.

    Attributes
    ----------
    centre : array of shape (features + 2,)
        What was subtracted. It is 0 for a column that is mostly 0.
    spread : array of shape (features + 2,)
        What the rest was divided by.
    units : array of shape (features,)
        What turns a standardised coefficient into the columns' own units.
    """

    centre: Float[AnyArray, "columns"]
    spread: Float[AnyArray, "columns"]

    @property
    def units(self) -> Float[AnyArray, "features"]:
        return self.spread[-1] / self.spread[:-2]


def scales_of(matrix: Matrix, counted: Bool[AnyArray, "rows #columns"], link: str) -> Scales:
    """From the `counted` entries of [X, 1, y]. A 0/1 target of the logit link stays as it is."""
    xp, columns = namespace(matrix, counted), np.arange(matrix.shape[1])
    counted = xp.broadcast_to(counted, matrix.shape)
    count = xp.maximum(counted.sum(0), 1)
    mean = xp.where(counted, matrix, 0).sum(0) / count
    varies = xp.where(counted, matrix, -xp.inf).max(0) > xp.where(counted, matrix, xp.inf).min(0)
    variance = (xp.where(counted, matrix - mean, 0) ** 2).sum(0) / count
    scaled = columns < len(columns) - (link == "logit")
    # A column that is mostly 0 stays so: its products with other such columns are then left out.
    mostly_zero = 2 * (counted & (matrix == 0)).sum(0) >= counted.any(1).sum()
    centred = scaled & ~mostly_zero & (columns != len(columns) - 2)
    return Scales(xp.where(centred, mean, 0), xp.sqrt(xp.where(scaled & varies, variance, 1)))


def raw_penalty(scales: Scales) -> Float[AnyArray, "coefficients coefficients"]:
    """The identity on the coefficients of the raw columns, for those of the standardised ones."""
    xp, width = namespace(scales), len(scales.spread) - 1
    to_raw = (xp.eye(width) - xp.eye(width)[:, -1:] * scales.centre[:-1]) / scales.spread[:-1]
    return matmul(to_raw.T, to_raw)


def pair_places(pairs: int) -> np.ndarray:
    """For each entry of a symmetric matrix, its place among those that `np.triu_indices` lists."""
    width = int((2 * pairs) ** 0.5)
    place = np.zeros((width, width), int)
    place[np.triu_indices(width)] = np.arange(pairs)
    return np.maximum(place, place.T)


def unpacked(products: Float[AnyArray, "*fits pairs"]) -> Gram:
    return products[..., pair_places(products.shape[-1])]


def total_weight(grams: Gram) -> Float[AnyArray, "*fits"]:
    """The intercept's product with itself."""
    return grams[..., -2, -2]


class Fit(NamedTuple):
    """A regression on [X, 1], or a batch of them."""

    inverse: Float[AnyArray, "*fits coefficients coefficients"]
    """The pseudo-inverse of XᵀWX."""
    coefficients: Float[AnyArray, "*fits coefficients"]
    identified: Bool[AnyArray, "*fits coefficients"]
    """Which coefficients the rows determine."""


def solve_gram(grams: Gram) -> Fit:
    """Least squares, without a ridge. Any leading axes are a batch."""
    xp = namespace(grams)
    fixed = lax.stop_gradient(grams) if is_traced(grams) else grams
    values, vectors = xp.linalg.eigh(fixed[..., :-1, :-1])
    tolerance = max(1e-11, 50 * float(xp.finfo(values.dtype).eps))
    kept = values > tolerance * values[..., -1:]
    inverse = matmul(vectors * xp.where(kept, 1 / xp.where(kept, values, 1), 0)[..., None, :], vectors.swapaxes(-1, -2))
    beta = matmul(inverse, fixed[..., :-1, -1:])
    if is_traced(grams):
        # One step of refinement carries the exact derivative, which eigh lacks where eigenvalues repeat.
        beta += matmul(inverse, grams[..., :-1, -1:] - matmul(grams[..., :-1, :-1], beta))
    return Fit(inverse, beta[..., 0], (vectors**2 * ~kept[..., None, :]).sum(-1) < 10 * tolerance)


def solve_ridge(
    grams: Gram, penalty: Float[AnyArray, "coefficients coefficients"]
) -> Float[AnyArray, "*fits coefficients"]:
    return namespace(grams, penalty).linalg.solve(grams[..., :-1, :-1] + penalty, grams[..., :-1, -1:])[..., 0]


def logistic(margin: Float[AnyArray, "rows"]) -> Float[AnyArray, "rows"]:
    return 0.5 + 0.5 * namespace(margin).tanh(margin / 2)


def linearised(matrix: Matrix, coefficients: Float[AnyArray, "coefficients"]) -> tuple[Matrix, Float[AnyArray, "rows"]]:
    """A logistic regression near these coefficients: [X, 1, working residual], and each row's p(1 − p).

    Least squares on that matrix, with the weights times p(1 − p), is one Newton step.
    """
    xp = namespace(matrix, coefficients)
    chance = logistic(matmul(matrix[:, :-1], coefficients))
    variance = xp.maximum(chance * (1 - chance), xp.finfo(chance.dtype).eps)
    return xp.column_stack([matrix[:, :-1], (matrix[:, -1] - chance) / variance]), variance


def weighted_gram(matrix: Matrix, weights: Float[AnyArray, "rows"]) -> Float[AnyArray, "columns columns"]:
    return matmul(matrix.T * weights, matrix)


def has_settled(step: Fit) -> Bool[AnyArray, "*fits coefficients"]:
    """Which logistic coefficients are finite and identified, by the Newton step that would follow."""
    return step.identified & (namespace(step).abs(step.coefficients) < _SETTLED)


class LogisticFits(NamedTuple):
    coefficients: Float[np.ndarray, "fits coefficients"]
    grams: Float[np.ndarray, "fits columns columns"]
    """Linearised before the last step."""


def newton(
    grams_at: Callable[[np.ndarray, np.ndarray], np.ndarray], at_zero: Float[np.ndarray, "fits columns columns"]
) -> LogisticFits:
    """Fit logistic regressions of known rows. `grams_at(ids, coefficients)` linearises some of them."""
    coefficients, grams, moving = np.zeros(at_zero[:, 1:, 0].shape), at_zero.copy(), np.arange(len(at_zero))
    for remaining in reversed(range(NEWTON_STEPS)):
        steps = solve_gram(grams[moving]).coefficients
        coefficients[moving] += steps
        # Twice the log-likelihood that the step gains.
        gains = (steps * grams[moving, :-1, -1]).sum(1)
        moving = moving[gains > 1e-10 * total_weight(grams[moving])]
        if not (len(moving) and remaining):
            break
        grams[moving] = grams_at(moving, coefficients[moving])
    return LogisticFits(coefficients, grams)
