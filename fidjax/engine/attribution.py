"""Gradients and permutation SHAP for a model that is a JAX function of a batch of rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Model = Callable[[Float[Array, "rows features"]], Float[Array, "rows"]]


def outputs(rows: Float[Array, "rows features"], model: Callable[..., Array]) -> Float[Array, "rows *classes"]:
    return model(rows)


def gradients(rows: Float[Array, "rows features"], model: Model) -> Float[Array, "rows features"]:
    return jax.vmap(jax.grad(lambda row: model(row[None])[0]))(rows)


def integrated_gradients(
    rows: Float[Array, "rows features"],
    model: Model,
    baseline: Float[Array, "features"],
    nodes: Float[Array, "nodes"],
    weights: Float[Array, "nodes"],
) -> Float[Array, "rows features"]:
    """(x − baseline) times the mean gradient on the line between them, by a quadrature rule on [0, 1]."""

    def add(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        return total + node[1] * gradients(baseline + node[0] * (rows - baseline), model), None

    return (rows - baseline) * jax.lax.scan(add, jnp.zeros_like(rows), (nodes, weights))[0]


def permutation_shap(
    rows: Float[Array, "rows features"],
    picks: Int[Array, "rows walks"],
    model: Model,
    background: Float[Array, "walks features"],
    ranks: Int[Array, "permutations features"],
) -> Float[Array, "rows features"]:
    """Walk from each background row to each row, in the picked order of features and in its reverse."""
    count, width = rows.shape

    def add(total: Array, walk: tuple[Array, Array]) -> tuple[Array, None]:
        start, rank = walk[0], ranks[walk[1]]
        switched = rank[:, None, :] < jnp.arange(width, dtype=rank.dtype)[:, None]
        hybrids = jnp.where(switched != jnp.array([False, True])[:, None, None, None], rows[:, None], start)
        forward, backward = model(hybrids.reshape(-1, width)).reshape(2, count, width)
        lead = forward - backward
        steps = jnp.diff(lead, axis=1, append=-lead[:, :1]) / 2
        return total + jnp.take_along_axis(steps, rank, 1).astype(total.dtype), None

    return jax.lax.scan(add, jnp.zeros_like(rows), (background, picks.T))[0] / len(background)
