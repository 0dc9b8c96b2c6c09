"""One coefficient of a subgroup's ridge regression, with its gradient in the memberships.

β(g) = (XᵀGX + εI)⁻¹XᵀGy. For u = (XᵀGX + εI)⁻¹e_j, ∂β_j/∂g_i = (u·x_i)(y_i − β·x_i).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from fidjax.engine.arrays import AnyArray, is_traced, namespace
from fidjax.runtime import HIGHEST, bucket, padded


class Packed(NamedTuple):
    """Each cell's sums of products of the columns [X, y]. Pairs known to be 0 in every cell are left out."""

    sums: Float[AnyArray, "cells pairs"]
    first: Int[AnyArray, "pairs"]
    second: Int[AnyArray, "pairs"]
    place: Int[AnyArray, "columns columns"]
    """Each product's pair. The last pair is always 0."""
    penalty: Float[AnyArray, "coefficients coefficients"]
    """εI, or another positive definite matrix."""


def pack_grams(
    products: Float[AnyArray, "cells triangle"], penalty: Float[AnyArray, "coefficients coefficients"]
) -> Packed:
    """From the cells' Gram matrices of [X, y], given as the entries that `np.triu_indices` lists."""
    used = np.arange(products.shape[1]) if is_traced(products) else np.flatnonzero(products.any(0))
    size = bucket(len(used) + 1)
    first, second = (side[used].astype(np.int32) for side in np.triu_indices(len(penalty) + 1))
    place = np.full((len(penalty) + 1,) * 2, size - 1, np.int32)
    place[first, second] = place[second, first] = np.arange(len(used))
    sums = namespace(products).pad(products[:, used], [(0, 0), (0, size - len(used))])
    return Packed(sums, padded(first, size), padded(second, size), place, penalty)


def solve_together(pairs: Array, column: Array, place: Array, penalty: Array) -> Float[Array, "2 coefficients"]:
    """β and u, by one Cholesky factorisation. Under vmap, all problems go into one batched call."""
    left, right = (pairs.at[at].get(mode="promise_in_bounds") for at in (place[:-1, :-1], place[-1, :-1]))
    factor = lax.linalg.cholesky(left + penalty, symmetrize_input=False)
    sides = jnp.stack([right, jax.nn.one_hot(column, len(right), dtype=pairs.dtype)], 1)
    return jax.scipy.linalg.cho_solve((factor, True), sides).T


# On a CPU, a batched LAPACK call waits on XLA's own thread pool, and deadlocks if other blocks fill that pool.
solve_one_by_one = jax.custom_batching.sequential_vmap(solve_together)


def _solve(members: Array, column: Array, packed: Packed) -> tuple[Array, tuple[Array, Array, Packed]]:
    sums = jnp.asarray(packed.sums)
    pairs = jnp.matmul(members.astype(sums.dtype), sums, precision=HIGHEST)
    beta, u = lax.platform_dependent(
        pairs, column, packed.place, packed.penalty, cpu=solve_one_by_one, default=solve_together
    )
    return beta[column].astype(members.dtype), (beta, u, packed)


@jax.custom_vjp
def coefficient(members: Float[Array, "cells"], column: Int[ArrayLike, ""], packed: Packed) -> Float[Array, ""]:
    """β_j(g)."""
    return _solve(members, jnp.asarray(column), packed)[0]


def _pull_back(saved: tuple[Array, Array, Packed], weight: Array) -> tuple[Array, None, None]:
    beta, u, packed = saved
    left, right, first, second = jnp.append(u, 0), jnp.append(-beta, 1), packed.first, packed.second
    pairs = left[first] * right[second] + jnp.where(first == second, 0, left[second] * right[first])
    return weight * jnp.matmul(packed.sums, pairs, precision=HIGHEST).astype(weight.dtype), None, None


coefficient.defvjp(_solve, _pull_back)
