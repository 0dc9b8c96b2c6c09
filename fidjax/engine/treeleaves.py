"""Interventional tree SHAP, leaf by leaf, for a whole background at once.

A row and a background row can be mixed so as to reach a leaf only if they fail none of the same features on its path.
Say the background row fails a of them, and the row fails b. Then each of the a features gets the leaf's value times
(a − 1)! b! / (a + b)!. The b features share equally in what is left of the difference between the two rows.

Over all rows and background rows, that is two matrix products for each leaf.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.treeshap import MISSING


class Edges(NamedTuple):
    """What a value must satisfy to pass its column's splits down to each edge."""

    column: Int[Array, "edges"]
    low: Int[Array, "edges"]
    high: Int[Array, "edges"]
    missing_passes: Bool[Array, "edges"]
    set: Int[Array, "edges"]
    """A row of `sets`."""
    sets: Bool[Array, "sets codes"] | None


class Background(NamedTuple):
    codes: Int[Array, "columns background_rows"]
    shares: Float[Array, "background_rows"]
    """Of each distinct row."""


class Leaves(NamedTuple):
    """Leaves with a similar number of features on their paths, in steps. A padded edge lets every row pass.

    A GPU's host decides whether there is another lap, so there a lap has many steps.
    """

    last_edges: Int[Array, "laps steps leaves features"]
    """For each feature, the lowest edge on the path that tests it."""
    values: Float[Array, "laps steps leaves"]
    weights: Float[Array, "counts counts"]
    """(a − 1)! b! / (a + b)! by a and b, and 0 where a is 0."""
    lap_count: Int[Array, ""]
    laps_in_a_turn: Int[Array, ""]


class Progress(NamedTuple):
    lap: Int[Array, "1"]
    phi: Float[Array, "rows columns"]


def _fails(
    codes: Int[Array, "columns rows"], edges: Edges, asked: Int[Array, "features"]
) -> Bool[Array, "features rows"]:
    code = codes[edges.column[asked]]
    inside = (code >= edges.low[asked, None]) & (code <= edges.high[asked, None])
    if edges.sets is not None:
        inside &= edges.sets[edges.set[asked, None], jnp.clip(code, 0, edges.sets.shape[1] - 1)]
    return ~jnp.where(code == MISSING, edges.missing_passes[asked, None], inside)


def _credits(
    ours: Bool[Array, "features rows"],
    theirs: Bool[Array, "features background_rows"],
    shares: Float[Array, "background_rows"],
    weights: Float[Array, "counts counts"],
) -> Float[Array, "features rows"]:
    """For a leaf whose value is 1. `own` and `theirs` are the features that the rows and the background fail."""
    own_bits, their_bits = jnp.packbits(ours, 0), jnp.packbits(theirs, 0)
    both_fail = jnp.zeros((), jnp.uint8)
    for own_byte, their_byte in zip(own_bits, their_bits, strict=True):
        both_fail |= their_byte[:, None] & own_byte
    a, b = theirs.sum(0, jnp.int32), ours.sum(0, jnp.int32)
    # The product looks up each pair's weight, several times faster than indexing does.
    by_pair = weights[a] @ jax.nn.one_hot(b, len(weights), dtype=weights.dtype, axis=0)
    gains = (theirs * shares) @ jnp.where(both_fail == 0, by_pair, 0)
    loss = gains.sum(0) + shares @ (a == 0)
    return jnp.where(ours, -loss / jnp.maximum(b, 1), gains)


def begin_leaves(codes: Int[Array, "rows columns"], *_: object) -> Progress:
    return Progress(jnp.zeros(1, jnp.int32), jnp.zeros(codes.shape, jnp.float64))


def add_leaves(
    progress: Progress, codes: Int[Array, "rows columns"], leaves: Leaves, edges: Edges, background: Background
) -> Progress:
    """One turn. Its sum joins the total in float64, since a forest has too many leaves to add up in float32."""
    by_column = codes.T

    def credits(asked: Int[Array, "features"], value: Float[Array, ""]) -> Float[Array, "features rows"]:
        ours, theirs = _fails(by_column, edges, asked), _fails(background.codes, edges, asked)
        return value * _credits(ours, theirs, background.shares, leaves.weights)

    def add_step(phi: Float[Array, "columns rows"], step: tuple[Array, Array]) -> tuple[Array, None]:
        asked, values = step
        return phi.at[edges.column[asked]].add(jax.vmap(credits)(asked, values)), None

    def add_lap(lap: Int[Array, ""], phi: Float[Array, "columns rows"]) -> Float[Array, "columns rows"]:
        return lax.scan(add_step, phi, (leaves.last_edges[lap], leaves.values[lap]))[0]

    start = progress.lap[0]
    stop = jnp.minimum(start + leaves.laps_in_a_turn, leaves.lap_count)
    phi = lax.fori_loop(start, stop, add_lap, jnp.zeros(by_column.shape, leaves.values.dtype))
    return Progress(stop[None], progress.phi + phi.T)


def end_leaves(progress: Progress, *_: object) -> Float[Array, "rows columns"]:
    return progress.phi
