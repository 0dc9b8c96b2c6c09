"""Differentiable subgroups: the sigmoid, its starts, and how any subgroup is made crisp."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Num, PyTree

from fidjax.engine.arrays import Floats, matmul, namespace
from fidjax.engine.bisection import highest_cut
from fidjax.engine.objective import Band
from fidjax.errors import InputError
from fidjax.runtime import HIGHEST

Subgroup = Callable[[PyTree, Float[Array, "cells columns"]], Float[ArrayLike, "cells"]]
"""(parameters, profiles) → each cell's membership, from 0 to 1. It must be a differentiable JAX function."""

_SHARPNESS = 2.0, 40.0
"""The sigmoid's slope per standard deviation of the score, at the start and after annealing."""
_HALVINGS = 16


def sigmoid(
    parameters: Num[ArrayLike, "parameters"] | Sequence, profiles: Num[ArrayLike, "cells columns"] | Sequence
) -> Float[Array, "cells"]:
    """Give the memberships of the paper's soft subgroup, σ(θ·s + b).

    Parameters
    ----------
    parameters : array of shape (columns + 1,)
        θ, and then b.
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers.

    Returns
    -------
    array of shape (cells,)

    Examples
    --------
    >>> sigmoid([1.0, -60.0], [[20.0], [60.0], [90.0]]).round(2).tolist()
    [0.0, 0.5, 1.0]
    """
    theta = jnp.asarray(parameters)
    return jax.nn.sigmoid(jnp.matmul(jnp.asarray(profiles), theta[:-1], precision=HIGHEST) + theta[-1])


def sigmoid_starts(noise: Floats, fitted: Floats, sign: Floats | float, crisp: bool) -> Floats:
    """Parameters on standardised profiles, with the axes [restarts, ..., columns + 1].

    `noise` is standard normal. The paper starts at random. Our first start is along `fitted`, the direction in
    which the coefficient rises to first order.
    """
    xp, columns = namespace(noise, fitted, sign), fitted.shape[-1]
    starts = xp.broadcast_to(noise / np.sqrt(columns), (len(noise), *fitted.shape[:-1], columns + 1))
    if not crisp:
        return starts
    length = xp.sqrt(xp.maximum((fitted**2).sum(-1, keepdims=True), xp.finfo(fitted.dtype).tiny))
    first = xp.concatenate([fitted / length, xp.zeros_like(length)], -1)
    return sign * xp.concatenate([first[None], starts[1:]])


def memberships(subgroup: Subgroup, parameters: PyTree, profiles: Array) -> Float[Array, "cells"]:
    members = jnp.asarray(subgroup(parameters, profiles), profiles.dtype)
    if members.shape != profiles.shape[:1]:
        raise InputError(f"subgroup must return a membership for each of {len(profiles)} cells, not {members.shape}.")
    return members


def scores(subgroup: Subgroup, parameters: PyTree, profiles: Array, share: Array) -> Float[Array, "cells"]:
    """The memberships' log-odds, centred. The sigmoid's profiles are centred already."""
    if subgroup is sigmoid:
        return jnp.matmul(profiles, parameters[:-1], precision=HIGHEST)
    members, margin = memberships(subgroup, parameters, profiles), jnp.finfo(profiles.dtype).eps
    odds = jnp.log(members + margin) - jnp.log(1 - members + margin)
    return odds - matmul(share, odds)


def sharpness_at(progress: Float[Array, ""]) -> Float[Array, ""]:
    return _SHARPNESS[0] * (_SHARPNESS[1] / _SHARPNESS[0]) ** jnp.minimum(progress, 1)


def crisp_members(score: Array, place: Array, sharpness: Array, band: Band, share: Array) -> Float[Array, "cells"]:
    """A sigmoid of the centred score, cut where its size is at `place` in the band, which is a logit."""
    score *= sharpness * lax.rsqrt((share * score**2).sum() + 1e-12)
    low = jnp.maximum(band.low, band.high / 1000)
    size = low * (band.high / low) ** jax.nn.sigmoid(place)
    fixed, wanted = lax.stop_gradient((score, size))

    def is_enough(cut: Array) -> Array:
        return (share * jax.nn.sigmoid(fixed - cut)).sum() >= wanted

    cut = highest_cut(is_enough, fixed.min() - 8, fixed.max() + 8, _HALVINGS)
    # A Newton step of length 0 carries the cut's implicit gradient.
    soft = jax.nn.sigmoid(score - cut)
    excess = (share * soft).sum() - size
    slope = lax.stop_gradient((share * soft * (1 - soft)).sum()) + 1e-3 * wanted
    return jax.nn.sigmoid(score - cut - (excess - lax.stop_gradient(excess)) / slope)
