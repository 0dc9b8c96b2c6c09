"""The score functions that the leads' questions share. Each is a `ScoreFunction` for the kernel of `sums`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from fidjax.engine.sums import Scored

ByRow = Float[Array, "questions rows"]


def lookup_scores(rows: tuple[UInt8[Array, "questions rows"]], tables: Float[Array, "questions 2 bins"]) -> Scored:
    """For a question whose score and information depend only on a row's bin."""
    (codes,) = rows

    def look_up(table: Array, own_codes: Array) -> Array:
        return table.at[own_codes].get(mode="promise_in_bounds", wrap_negative_indices=False)

    score, information = (jax.vmap(look_up)(tables[:, at], codes.astype(jnp.int32))[:, None] for at in range(2))
    return Scored(score, information)


def slope_scores(rows: tuple[ByRow, ByRow, ByRow], _: None) -> Scored:
    """The score test of a slope: x·r and x²·v, for a regressor x, and a residual r with the variance v."""
    regressor, residual, variance = (values.astype(float)[:, None] for values in rows)
    return Scored(regressor * residual, regressor**2 * variance)


def histogram_scores(rows: tuple[Array, ...], _: None) -> Scored:
    """Each row's place comes first, and then any amounts. They are summed by place, after the weight itself."""
    place, *amounts = rows
    scores = jnp.stack([jnp.ones(place.shape), *(amount.astype(float) for amount in amounts)], 1)
    return Scored(scores, place=place.astype(jnp.int32))
