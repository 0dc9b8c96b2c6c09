"""Fit many additive models on one basis at once: ridge regressions, linear or logistic, on the columns' hat functions.

The fits differ in their targets, their weights and the terms that they may use. So they cannot share a Hessian, but one
Gram matrix preconditions them all, and conjugate gradients do the rest.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.arrays import AnyArray

STEPS = 24
_LEAST_VARIANCE = 1e-4
_LONGEST_STEP = 3.0
"""In log-odds, for any row. A longer Newton step can overshoot."""


class HatBasis(NamedTuple):
    """A term is 1 at its knot or level, and falls to 0 at the next ones. The intercept is a column of one level."""

    positions: Float[AnyArray, "columns rows"]
    column: Int[AnyArray, "terms"]
    knot: Float[AnyArray, "terms"]

    def terms(self) -> Float[Array, "terms rows"]:
        return jnp.maximum(1 - jnp.abs(jnp.asarray(self.positions)[self.column] - self.knot[:, None]), 0)


class Fits(NamedTuple):
    """What each fit is asked for."""

    target: Float[AnyArray, "fits rows"]
    weights: Float[AnyArray, "fits rows"]
    is_free: Bool[AnyArray, "fits terms"]
    is_logit: Bool[AnyArray, "fits"]


class AdditiveFit(NamedTuple):
    heights: Float[AnyArray, "fits terms"]
    margin: Float[AnyArray, "fits rows"]


def term_gram(weights: Float[Array, "1 rows"], basis: HatBasis) -> Float[Array, "1 terms terms"]:
    terms = basis.terms() * jnp.sqrt(weights)
    return (terms @ terms.T)[None]


def fit_additive(
    fits: Fits, basis: HatBasis, penalty: Float[Array, "terms terms"], preconditioner: Float[Array, "terms terms"]
) -> AdditiveFit:
    """By Polak and Ribière's conjugate gradients, with a Newton step along each direction."""
    terms, is_logit = basis.terms(), fits.is_logit[:, None]

    def dot(first: AnyArray, second: AnyArray) -> Float[Array, "fits 1"]:
        return jnp.sum(first * second, 1, keepdims=True)

    def step(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        heights, margin, direction, last_slope, last_size = state
        mean = jnp.where(is_logit, jax.nn.sigmoid(margin), margin)
        variance = jnp.where(is_logit, jnp.maximum(mean * (1 - mean), _LEAST_VARIANCE), 1)
        slope = jnp.where(fits.is_free, (fits.weights * (fits.target - mean)) @ terms.T - heights @ penalty, 0)
        scaled = fits.is_free * (slope @ preconditioner)
        direction = scaled + jnp.maximum(dot(scaled, slope - last_slope) / last_size, 0) * direction
        change = direction @ terms
        curvature = dot(fits.weights * variance, change**2) + dot(direction @ penalty, direction)
        length = dot(slope, direction) / jnp.maximum(curvature, 1e-30)
        longest = jnp.where(is_logit, _LONGEST_STEP / jnp.abs(change).max(1, keepdims=True), jnp.inf)
        length = jnp.clip(length, -longest, longest)
        size = jnp.maximum(dot(scaled, slope), 1e-30)
        return heights + length * direction, margin + length * change, direction, slope, size

    nothing = jnp.zeros(fits.is_free.shape, terms.dtype)
    first = nothing, jnp.zeros_like(fits.target), nothing, nothing, jnp.ones_like(nothing[:, :1])
    return AdditiveFit(*lax.fori_loop(0, STEPS, step, first)[:2])
