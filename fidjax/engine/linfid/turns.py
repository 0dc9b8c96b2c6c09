"""A list of LIN-FID problems, each from one start, in turns of a few steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float

from fidjax.engine.arrays import AnyArray
from fidjax.engine.linfid.steps import (
    Coefficient,
    Descent,
    LinearProblem,
    LinearState,
    LinearTrace,
    Shared,
    descent_of,
    first_state,
    take_steps,
)
from fidjax.engine.objective import Band


class ListedProblem(NamedTuple):
    """What a `LinearProblem` has to itself."""

    coefficient: Coefficient
    sign: Float[AnyArray, "*problems"]
    band: Band
    start: Float[AnyArray, "*problems parameters"]


class UnderWay(NamedTuple):
    state: LinearState
    trace: LinearTrace
    """With room for a last turn that reaches past the limit of steps."""


def begin_descents(problems: ListedProblem, shared: Shared, *, steps: int) -> UnderWay:
    states = jax.vmap(lambda listed: first_state(LinearProblem(shared, *listed)))(problems)
    blank = jnp.full((len(problems.sign), shared.settings.steps + steps), jnp.nan, shared.share.dtype)
    return UnderWay(states, LinearTrace(blank, blank, blank))


def continue_descents(under_way: UnderWay, problems: ListedProblem, shared: Shared, *, steps: int) -> UnderWay:
    def one(before: UnderWay, listed: ListedProblem) -> UnderWay:
        state, records = take_steps(LinearProblem(shared, *listed), before.state, steps, ("problems",))

        def extended(whole: jax.Array, new: jax.Array) -> jax.Array:
            return lax.dynamic_update_slice_in_dim(whole, new.astype(whole.dtype), before.state.step, 0)

        return UnderWay(state, jax.tree.map(extended, before.trace, records))

    return jax.vmap(one, axis_name="problems")(under_way, problems)


def end_descents(under_way: UnderWay, problems: ListedProblem, shared: Shared, *, steps: int) -> Descent:
    def one(last: UnderWay, listed: ListedProblem) -> Descent:
        trace = jax.tree.map(lambda figures: figures[:-steps], last.trace)
        return descent_of(LinearProblem(shared, *listed), last.state, trace)

    return jax.vmap(one)(under_way, problems)
