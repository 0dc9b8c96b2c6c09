"""Each column's least value, its largest and its hash, from one reading."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt64

from fidjax.engine.arrays import AnyArray, namespace
from fidjax.engine.sums import over_steps


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ColumnFacts:
    """Those of several parts add."""

    low: Float[AnyArray, "columns"]
    """Like `high`, of the rows that have weight. It is infinite if none of them has a value."""
    high: Float[AnyArray, "columns"]
    hashes: UInt64[AnyArray, "columns"]

    def __add__(self, other: "ColumnFacts") -> "ColumnFacts":
        xp = namespace(self, other)
        return ColumnFacts(
            xp.minimum(self.low, other.low), xp.maximum(self.high, other.high), self.hashes + other.hashes
        )


def number_words(values: Float[AnyArray, "*n"]) -> UInt64[AnyArray, "*n"]:
    """What a hash takes of a float64. Its own bits serve, once there is a single 0 and a single NaN."""
    xp = namespace(values)
    bits = xp.where(values == 0, 0.0, xp.where(xp.isnan(values), np.nan, values)).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))


def column_facts(
    values: Float[Array, "columns rows"],
    weights: Float[Array, "rows"],
    factors: UInt64[Array, "rows"],
    steps: Int[Array, ""],
    *,
    step_rows: int,
) -> ColumnFacts:
    """A column's hash is Σ word·factor, modulo 2⁶⁴."""
    nothing = jnp.inf, -jnp.inf, jnp.uint64(0)

    def combined(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, ...]:
        return jnp.minimum(a[0], b[0]), jnp.maximum(a[1], b[1]), a[2] + b[2]

    def add(total: tuple[Array, ...], rows: tuple[Array, Array, Array]) -> tuple[Array, ...]:
        x, weight, factor = rows[0].astype(float), *rows[1:]
        counts = (weight > 0) & ~jnp.isnan(x)
        terms = jnp.where(counts, x, jnp.inf), jnp.where(counts, x, -jnp.inf), number_words(x) * factor
        return combined(total, tuple(lax.reduce(terms, nothing, combined, (1,))))

    first = tuple(jnp.full(len(values), value) for value in nothing)
    return ColumnFacts(*over_steps(add, first, (values, weights, factors), steps, step_rows))
