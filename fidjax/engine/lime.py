"""LIME's weighted sums, for many rows against one pool of perturbations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fidjax.runtime import HIGHEST

WIDTH = 0.75
"""LIME's kernel width is this times the root of the number of features."""


def pool_sums(
    codes: Int[Array, "rows features"],
    pool: Int[Array, "pieces samples features"],
    residuals: Float[Array, "pieces samples"],
    owner: Int[Array, "bins"],
) -> tuple[Float[Array, "rows pieces features"], Float[Array, "rows pieces"]]:
    """The means of w·z·r and of w·r over each piece of the pool.

    z says that a sample shares the row's bin, and w = exp(−mismatches / (2·WIDTH²·features)). Bins are
    numbered across all features; `owner` is each bin's feature, and a code of −1 matches nothing.
    """
    features = codes.shape[1]

    def one_hot(numbers: Array) -> Array:
        return (numbers[:, owner] == jnp.arange(len(owner), dtype=numbers.dtype)).astype(residuals.dtype)

    indicators = one_hot(codes)

    def piece(inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        samples = one_hot(inputs[0])
        matches = jnp.matmul(indicators, samples.T, precision=HIGHEST)
        weighted = jnp.exp((matches - features) / (2 * WIDTH**2 * features)) * inputs[1]
        by_bin = jnp.matmul(weighted, samples, precision=HIGHEST) / len(samples)
        return jnp.where(codes >= 0, jnp.take_along_axis(by_bin, codes, 1), 0), weighted.mean(1)

    matched, overall = jax.lax.map(piece, (pool, residuals))
    return matched.swapaxes(0, 1), overall.T
