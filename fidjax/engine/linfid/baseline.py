"""Everyone's regression, solved once: what the optimiser starts from, and what a subgroup is compared with."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from fidjax.engine.arrays import AnyArray, matmul, namespace
from fidjax.engine.linfid.coefficient import Packed, pack_grams
from fidjax.engine.linfid.grams import Grams
from fidjax.engine.linfid.regression import pair_places, raw_penalty, solve_gram, solve_ridge, total_weight, unpacked
from fidjax.engine.linfid.settings import LinearSettings

_RIDGE_ROWS = 50_000
"""Past this many rows the ridge grows with the table, which keeps the systems well conditioned in float32."""
_PINNED = 1e30


class Baseline(NamedTuple):
    """Coefficients are per standardised column, and leave out the Grams' `base`."""

    coefficients: Float[AnyArray, "coefficients"]
    """By least squares, with the intercept last."""
    reference: Float[AnyArray, "coefficients"]
    """What a subgroup's are compared with: the same or, for the paper's loss, those of its ridge regression."""
    identified: Bool[AnyArray, "coefficients"]
    influences: Float[AnyArray, "features cells"]
    """To first order, a subgroup moves a coefficient by the sum of its cells' influences."""
    row_weight: Float[AnyArray, ""]
    penalty: Float[AnyArray, "coefficients coefficients"]
    """The ridge, for Grams whose rows have a mean weight of 1."""


def _residual_products(
    products: Float[AnyArray, "cells pairs"], coefficients: Float[AnyArray, "coefficients"]
) -> Float[AnyArray, "cells coefficients"]:
    """Each cell's Xᵀ(y − Xβ)."""
    xp = namespace(products, coefficients)
    residual = xp.append(-coefficients, 1)
    return xp.stack([matmul(products[:, row], residual) for row in pair_places(products.shape[1])[:-1]], 1)


def as_regressed(grams: Grams, settings: LinearSettings) -> Grams:
    """Without an intercept, the columns must have their own origins."""
    if not (isinstance(grams, Grams) and isinstance(settings, LinearSettings)) or settings.intercept:
        return grams
    (centre, spread), xp = grams.scales, namespace(grams)
    shift, (first, second) = centre / spread * (grams.base == 0).all(), np.triu_indices(len(centre))
    sums = grams.products[:, pair_places(len(first))[-2]]  # each column's product with the intercept
    added = shift[first] * sums[:, second] + shift[second] * (sums[:, first] + shift[first] * sums[:, -2:-1])
    scales = grams.scales._replace(centre=xp.where(shift == 0, centre, 0))
    return grams._replace(products=grams.products + added, scales=scales)


def baseline_of(grams: Grams, settings: LinearSettings) -> Baseline:
    everyone = unpacked(grams.products.sum(0))
    fit, row_weight = solve_gram(everyone), total_weight(everyone) / grams.rows
    influences = matmul(_residual_products(grams.products, fit.coefficients), fit.inverse).T[:-1]
    if settings.crisp:
        growth = namespace(grams.rows).maximum(1, grams.rows / _RIDGE_ROWS)
        penalty, reference = settings.ridge * growth * np.eye(len(fit.coefficients)), fit.coefficients
    else:
        penalty = settings.ridge * raw_penalty(grams.scales)
        if not settings.intercept:
            # The columns are then not centred, so this pins the raw intercept to 0. A logistic fit has a `base`.
            penalty = penalty + np.diag(_PINNED * np.eye(len(penalty))[-1]) * (grams.base == 0).all()
        reference = solve_ridge(everyone, penalty * row_weight)
    return Baseline(fit.coefficients, reference, fit.identified & grams.finite, influences, row_weight, penalty)


def systems_of(products: Float[AnyArray, "cells pairs"], baseline: Baseline, crisp: bool) -> Packed:
    """The cells' Grams as the optimiser takes them."""
    products = products / baseline.row_weight
    if crisp:
        # With the residual for a target, the ridge pulls toward everyone's coefficients.
        width = len(baseline.coefficients)
        first, second = np.triu_indices(width + 1)
        residuals = _residual_products(products, baseline.coefficients)[:, np.minimum(first, width - 1)]
        products = namespace(products).where((second == width) & (first < width), residuals, products)
    return pack_grams(products, baseline.penalty)


def disparities(
    products: Float[AnyArray, "*subgroups pairs"], baseline: Baseline, crisp: bool
) -> tuple[Float[AnyArray, "*subgroups coefficients"], Bool[AnyArray, "*subgroups coefficients"]]:
    """From a subgroup's summed Grams, its coefficients less everyone's, and which of them it has."""
    grams = unpacked(products)
    if crisp:
        fit = solve_gram(grams)
        return fit.coefficients - baseline.reference, fit.identified & baseline.identified
    coefficients = solve_ridge(grams, baseline.penalty * baseline.row_weight)
    return coefficients - baseline.reference, namespace(coefficients).isfinite(coefficients)
