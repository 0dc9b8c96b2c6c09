"""Each column's least value, its largest and its hash, from one reading."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt64

from fidjax.engine.arrays import AnyArray, namespace
from fidjax.engine.folds import folded
from fidjax.engine.sums import over_steps

_FOLDS = 5
"""A step's rows are a multiple of it."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ColumnFacts:
    """A summary of each column. The summaries of several parts add."""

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

    def counted(nothing: float) -> Callable[[Array, Array], Array]:
        return lambda x, weight: jnp.where((weight > 0) & ~jnp.isnan(x), x, nothing)

    def add(total: ColumnFacts, rows: tuple[Array, Array, Array]) -> ColumnFacts:
        x, weight, factor = rows[0].astype(float), *rows[1:]
        return total + ColumnFacts(
            low=folded(lambda a, b: jnp.where(b < a, b, a), counted(np.inf), _FOLDS, x, weight).min(1),
            high=folded(lambda a, b: jnp.where(b > a, b, a), counted(-np.inf), _FOLDS, x, weight).max(1),
            hashes=folded(jnp.add, lambda some, factors: number_words(some) * factors, _FOLDS, x, factor).sum(1),
        )

    nothing = ColumnFacts(*(jnp.full(len(values), value) for value in (np.inf, -np.inf, np.uint64(0))))
    return over_steps(add, nothing, (values, weights, factors), steps, step_rows)
