"""The subgroup player: the oracle's answer when a price is added to every row's cost.

A regression is fitted once, and answers by a binary search. Any other oracle is called. Both give the same game.

An oracle that is not a regression has no fitted costs. For it, bisection finds the multiplier beyond which its answer
no longer changes, and that stands in for the largest fitted cost.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from fidjax.engine.arrays import AnyArray, Fixed, Floats
from fidjax.engine.estimators import RegressorOracle
from fidjax.engine.objective import TIE
from fidjax.engine.oracle import LeastSquares, Oracle, ask


class Answer(NamedTuple):
    """A subgroup's share of the mass, and its mean(g·C). NaN if the oracle gave no memberships."""

    size: Float[Array, "*batch"]
    cost: Float[Array, "*batch"]


def _at(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Sorted(NamedTuple):
    """A price moves only the regression's intercept, so every answer is a prefix of one sorted order."""

    fitted: Float[AnyArray, "padded"]
    """In ascending order, and padded with infinity."""
    rank: Int[AnyArray, "cells"]
    sizes: Float[AnyArray, "prefixes"]
    costs: Float[AnyArray, "prefixes"]
    reach: Float[AnyArray, ""]
    """The largest fitted cost, in magnitude."""

    def _taken(self, price: Floats) -> Int[Array, "..."]:
        fitted, taken = jnp.asarray(self.fitted), jnp.zeros(jnp.shape(price), jnp.int32)
        for bit in reversed(range(len(fitted).bit_length() - 1)):
            taken += (_at(fitted, taken + (2**bit - 1)) < -price) * jnp.int32(2**bit)
        return taken

    def answer(self, price: Floats) -> Answer:
        taken = self._taken(price)
        return Answer(_at(jnp.asarray(self.sizes), taken), _at(jnp.asarray(self.costs), taken))

    def members(self, price: Floats) -> Float[Array, "cells"]:
        return jnp.less(self.rank, self._taken(price)).astype(price.dtype)

    def mixture(self, prices: Float[AnyArray, "rounds"], first: Floats, end: Floats) -> Float[Array, "cells"]:
        """The mean of the answers in the rounds from `first` up to `end`."""
        rounds = jnp.arange(len(prices))
        visits = jnp.zeros_like(self.sizes).at[self._taken(prices)].add((rounds >= first) & (rounds < end))
        return lax.cumsum(visits, reverse=True)[self.rank + 1] / (end - first)


class Called(NamedTuple):
    oracle: Oracle | Fixed[Oracle]
    cost: Float[AnyArray, "cells"]
    share: Float[AnyArray, "cells"]

    def members(self, price: Floats) -> Float[Array, "cells"]:
        return ask(self.oracle, self.cost + price)

    def answer(self, price: Floats) -> Answer:
        inside = self.members(price) * self.share
        return Answer(inside.sum(), (inside * self.cost).sum())

    def mixture(self, prices: Float[AnyArray, "rounds"], first: Floats, end: Floats) -> Float[Array, "cells"]:
        total = lax.fori_loop(
            first, end, lambda at, so_far: so_far + self.members(prices[at]), jnp.zeros_like(self.cost)
        )
        return total / (end - first)

    @property
    def reach(self) -> Float[Array, ""]:
        """The price past which the answer no longer changes, by bisection: a regression's largest fitted cost."""
        occupied = jnp.greater(self.share, 0)
        largest = jnp.where(occupied, jnp.abs(self.cost), 0).max()
        # No weighted regression can fit a cost beyond this.
        far = 2 * largest * lax.rsqrt(jnp.where(occupied, self.share, 1).min())
        last_answers = self.members(-far), self.members(far)

        def is_past(price: Floats) -> Bool[Array, ""]:
            same = (self.members(-price) == last_answers[0]) & (self.members(price) == last_answers[1])
            return (same | ~occupied).all()

        def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            past = is_past(middle)
            return jnp.where(past, ends[0], middle), jnp.where(past, middle, ends[1])

        low, high = lax.fori_loop(0, jnp.finfo(far.dtype).nmant + 8, halve, (0 * far, far))
        return jnp.where(low > 0, high, 0)


Response = Sorted | Called


def _sorted(fitted: Array, cost: Array, share: Array) -> Sorted:
    order = jnp.argsort(fitted)
    ordered = fitted[order]
    # Rounding must not part cells whose fitted costs are equal.
    starts = jnp.diff(ordered, prepend=-jnp.inf) > TIE * (ordered[-1] - ordered[0])
    ordered = lax.cummax(jnp.where(starts, ordered, -jnp.inf))
    padding = (1 << len(ordered).bit_length()) - len(ordered)
    sizes, costs = (jnp.cumulative_sum(amount[order], include_initial=True) for amount in (share, share * cost))
    reach = jnp.where(share > 0, jnp.abs(fitted), 0).max()
    return Sorted(jnp.pad(ordered, (0, padding), constant_values=jnp.inf), jnp.argsort(order), sizes, costs, reach)


def response_of(oracle: Oracle | Fixed[Oracle], cost: Float[Array, "cells"], share: Float[Array, "cells"]) -> Response:
    function = oracle.value if isinstance(oracle, Fixed) else oracle
    # Not isinstance: a subclass may answer in another way.
    if type(function) is LeastSquares or type(function) is RegressorOracle:
        return _sorted(jnp.asarray(function.fitted(cost)), cost, share)
    return Called(oracle, cost, share)
