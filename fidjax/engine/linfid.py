"""LIN-FID: move a sigmoid subgroup so that one coefficient of its weighted regression is extreme.

With g = σ(θ·s + b), β(g) = (XᵀGX + εI)⁻¹XᵀGy. For u = (XᵀGX + εI)⁻¹e_j, ∂β_j/∂g_i = (u·x_i)(y_i − β·x_i).
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from fidjax.errors import InputError, check_count
from fidjax.runtime import HIGHEST, bucket, padded

_SHARPNESS = 2.0, 40.0
"""The sigmoid's slope per standard deviation of the score, at the start and after annealing."""
_PAPER_WEIGHTS = 0.1, 1e5
"""Of the coefficient and of the size's penalty, in the paper's loss."""


@dataclass(frozen=True)
class LinearSettings:
    """How LIN-FID is optimised."""

    steps: int = 120
    rate: float = 0.1
    restarts: int = 2
    ridge: float = 5.0
    """ε, in rows. If `crisp`, it pulls toward everyone's coefficients, on standardised columns."""
    crisp: bool = True
    """Sharpen the sigmoid and solve its intercept into the band. False gives the paper's loss."""
    patience: int = 10
    """Stop after this many steps without progress, once the sigmoid is sharp; 0 for never."""

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_count("restarts", self.restarts)
        check_count("patience", self.patience, 0)
        if min(self.rate, self.ridge) <= 0:
            raise InputError("LIN-FID's rate and ridge must be above 0.")


PAPER_LINEAR = LinearSettings(steps=1000, rate=0.05, restarts=1, ridge=1e-4, crisp=False, patience=0)


class LinearStatus(IntEnum):
    CONVERGED = 0
    STEP_LIMIT = 1
    """Still moving at the last step. More steps may find more."""
    FAILED = 2
    """No step had a finite loss inside the band. Raise the ridge, or widen the band."""


class Grams(NamedTuple):
    """Each cell's sums of products of the columns [X, y]. Pairs that are 0 in every cell are left out."""

    sums: Float[ArrayLike, "cells pairs"]
    first: Int[ArrayLike, "pairs"]
    second: Int[ArrayLike, "pairs"]
    place: Int[ArrayLike, "columns columns"]
    """Each product's pair. The last pair is always 0."""
    penalty: Float[ArrayLike, "coefficients coefficients"]
    """εI, or another positive definite matrix."""


def pack_grams(upper: Float[np.ndarray, "cells triangle"], penalty: Float[np.ndarray, "d d"]) -> Grams:
    """From the cells' Gram matrices of [X, y], given as the entries that `np.triu_indices` lists."""
    used = np.flatnonzero(upper.any(0))
    size = bucket(len(used) + 1)
    first, second = (side[used].astype(np.int32) for side in np.triu_indices(len(penalty) + 1))
    place = np.full((len(penalty) + 1,) * 2, size - 1, np.int32)
    place[first, second] = place[second, first] = np.arange(len(used))
    return Grams(padded(upper[:, used], size, 1), padded(first, size), padded(second, size), place, penalty)


def _two_solves(pairs: Array, column: Array, place: Array, penalty: Array) -> Array:
    left, right = (pairs.at[at].get(mode="promise_in_bounds") for at in (place[:-1, :-1], place[-1, :-1]))
    factor = lax.linalg.cholesky(left + penalty, symmetrize_input=False)
    sides = jnp.stack([right, jax.nn.one_hot(column, len(right), dtype=pairs.dtype)], 1)
    return jax.scipy.linalg.cho_solve((factor, True), sides).T


def _solve(members: Array, column: Array, grams: Grams) -> tuple[Array, tuple[Array, Array, Grams]]:
    sums = jnp.asarray(grams.sums)
    pairs = jnp.matmul(members.astype(sums.dtype), sums, precision=HIGHEST)
    # A batched LAPACK call waits on XLA's own thread pool, and deadlocks if other blocks fill that pool.
    one_by_one = jax.custom_batching.sequential_vmap(_two_solves)
    beta, u = lax.platform_dependent(pairs, column, grams.place, grams.penalty, cpu=one_by_one, default=_two_solves)
    return beta[column].astype(members.dtype), (beta, u, grams)


@jax.custom_vjp
def coefficient(members: Float[Array, "cells"], column: Int[Array, ""], grams: Grams) -> Float[Array, ""]:
    """β_j(g), with its analytic gradient in the members."""
    return _solve(members, column, grams)[0]


def _pull_back(saved: tuple[Array, Array, Grams], weight: Array) -> tuple[Array, None, None]:
    beta, u, grams = saved
    left, right, first, second = jnp.append(u, 0), jnp.append(-beta, 1), grams.first, grams.second
    pairs = left[first] * right[second] + jnp.where(first == second, 0, left[second] * right[first])
    return weight * jnp.matmul(grams.sums, pairs, precision=HIGHEST).astype(weight.dtype), None, None


coefficient.defvjp(_solve, _pull_back)


class LinearResult(NamedTuple):
    status: Int[ArrayLike, "problems"]
    steps: Int[ArrayLike, "problems"]
    loss: Float[ArrayLike, "problems"]
    parameters: Float[ArrayLike, "problems parameters"]
    """θ, then the intercept or, if crisp, the place of the size in its band as a logit."""
    members: Float[ArrayLike, "problems cells"]
    trace: Float[ArrayLike, "problems steps 3"]
    """Loss, size and coefficient at each step; NaN after the last."""


class _State(NamedTuple):
    parameters: Array
    moments: optax.OptState
    best: Array
    loss: Array
    idle: Array
    steps: Array


def _crisp_members(parameters: Array, sharpness: Array, band: Array, design: Array, share: Array) -> Array:
    score = jnp.matmul(design, parameters[:-1], precision=HIGHEST)
    score *= sharpness * lax.rsqrt((share * score**2).sum() + 1e-12)
    low = jnp.maximum(band[0], band[1] / 1000)
    size = low * (band[1] / low) ** jax.nn.sigmoid(parameters[-1])
    fixed, wanted = lax.stop_gradient((score, size))

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        enough = (share * jax.nn.sigmoid(fixed - middle)).sum() >= wanted
        return jnp.where(enough, middle, ends[0]), jnp.where(enough, ends[1], middle)

    cut, _ = lax.fori_loop(0, 16, halve, (fixed.min() - 8, fixed.max() + 8))
    # A Newton step of length 0 carries the cut's implicit gradient.
    soft = jax.nn.sigmoid(score - cut)
    excess = (share * soft).sum() - size
    slope = lax.stop_gradient((share * soft * (1 - soft)).sum()) + 1e-3 * wanted
    return jax.nn.sigmoid(score - cut - (excess - lax.stop_gradient(excess)) / slope)


def optimise(
    starts: Float[Array, "problems parameters"],
    columns: Int[Array, "problems"],
    signs: Float[Array, "problems"],
    bands: Float[Array, "problems 3"],
    design: Float[Array, "cells attributes"],
    share: Float[Array, "cells"],
    grams: Grams,
    *,
    settings: LinearSettings,
) -> LinearResult:
    """Run Adam on each problem: maximise sign·β_column within a band of (low, high, size-free).

    A block of problems runs until its last one stops. A problem that has stopped stays as it is.
    """
    adam = optax.adam(settings.rate)
    sharp_at = settings.steps * 2 // 3 if settings.crisp else 0

    def subgroup(parameters: Array, step: Array, band: Array) -> Array:
        if not settings.crisp:
            return jax.nn.sigmoid(jnp.matmul(design, parameters[:-1], precision=HIGHEST) + parameters[-1])
        progress = jnp.minimum((step + 1) / (sharp_at + 1), 1).astype(parameters.dtype)
        sharpness = _SHARPNESS[0] * (_SHARPNESS[1] / _SHARPNESS[0]) ** progress
        return _crisp_members(parameters, sharpness, band, design, share)

    def loss(parameters: Array, step: Array, column: Array, sign: Array, band: Array) -> tuple[Array, Array]:
        members = subgroup(parameters, step, band)
        size, beta = (share * members).sum(), coefficient(members, column, grams)
        if settings.crisp:
            value = -sign * beta * jnp.where(band[2] > 0, jnp.sqrt(size / (1 - size)), 1)
        else:
            outside = jnp.maximum(band[0] - size, 0) + jnp.maximum(size - band[1], 0)
            value = -sign * _PAPER_WEIGHTS[0] * beta + _PAPER_WEIGHTS[1] * outside
        return value, jnp.stack([value, size, beta])

    def advance(state: _State, step: Array, *problem: Array) -> tuple[_State, Array]:
        slope, record = jax.grad(loss, has_aux=True)(state.parameters, step, *problem)
        updates, moments = adam.update(jnp.nan_to_num(slope), state.moments)
        counts = jnp.isfinite(record[0]) & (step >= sharp_at)
        # The paper keeps its last iterate; here, the last one inside the band.
        counts &= settings.crisp | ((record[1] >= problem[2][0]) & (record[1] <= problem[2][1]))
        better = counts & ((record[0] < state.loss) | (not settings.crisp))
        progress = counts & (record[0] + 1e-3 * jnp.abs(record[0]) < state.loss)
        idle = jnp.where(progress | (step < sharp_at), 0, state.idle + 1)
        best, lowest = (jnp.where(better, state.parameters, state.best), jnp.where(better, record[0], state.loss))
        new = _State(state.parameters + updates, moments, best, lowest, idle, step + 1)
        done = stopped(state)
        return jax.tree.map(lambda a, b: jnp.where(done, a, b), state, new), jnp.where(done, jnp.nan, record)

    def stopped(state: _State) -> Array:
        return (state.idle >= settings.patience) & (settings.patience > 0)

    def everyone(carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, step, trace = carry
        state, record = jax.vmap(advance, (0, None, 0, 0, 0))(state, step, columns, signs, bands)
        return state, step + 1, trace.at[:, step].set(record)

    zeros, worst = jnp.zeros(len(starts), int), jnp.full(len(starts), jnp.inf, starts.dtype)
    first = _State(starts, jax.vmap(adam.init)(starts), starts, worst, zeros, zeros)
    empty = jnp.full((len(starts), settings.steps, 3), jnp.nan, starts.dtype)
    end, last, trace = lax.while_loop(
        lambda carry: (carry[1] < settings.steps) & ~stopped(carry[0]).all(), everyone, (first, zeros[0], empty)
    )
    status = jnp.where(stopped(end), LinearStatus.CONVERGED, LinearStatus.STEP_LIMIT)
    members = jax.vmap(subgroup, (0, None, 0))(end.best, last, bands)
    status = jnp.where(jnp.isfinite(end.loss), status, LinearStatus.FAILED)
    return LinearResult(status, end.steps, end.loss, end.best, members, trace)
