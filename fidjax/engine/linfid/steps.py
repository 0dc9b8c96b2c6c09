"""One LIN-FID problem, step by step: move a soft subgroup so that one coefficient of its regression is extreme."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from fidjax import runtime
from fidjax.engine.arrays import AnyArray, Fixed
from fidjax.engine.linfid.coefficient import Packed, coefficient
from fidjax.engine.linfid.settings import LinearSettings, LinearStatus
from fidjax.engine.linfid.subgroups import Subgroup, crisp_members, memberships, scores, sharpness_at, sigmoid
from fidjax.engine.loop import choose, first_that_holds, iterate
from fidjax.engine.objective import Band, objective_of_effect

_PAPER_COEFFICIENT_WEIGHT = 0.1
_PAPER_SIZE_WEIGHT = 1e5
_PROGRESS = 1e-3
"""The share by which the loss must fall, for a step to count as progress."""
_STEPS_IN_A_CHECK = 16
"""On a GPU, only the host can tell whether all problems have stopped. It looks once in so many steps."""


class Shared(NamedTuple):
    """What all problems of a batch share."""

    profiles: Float[AnyArray, "cells columns"]
    """Standardised, if the subgroup is the sigmoid."""
    share: Float[AnyArray, "cells"]
    systems: Packed
    settings: LinearSettings
    subgroup: Fixed[Subgroup] = Fixed(sigmoid)
    optimiser: Fixed[optax.GradientTransformation] | None = None


class Coefficient(NamedTuple):
    """The coefficient that a problem moves."""

    column: Int[AnyArray, "*problems"]
    origin: Float[AnyArray, "*problems"]
    """The coefficient's value for everyone, in the optimiser's systems."""
    unit: Float[AnyArray, "*problems"]
    usable: Bool[AnyArray, "*problems"]


class LinearProblem(NamedTuple):
    """One LIN-FID problem: a feature, a band and a sign. `problem` makes one. It is a pytree.

    Attributes
    ----------
    shared : pytree
        The profiles, the cells' regressions, the settings, the subgroup function and the optimiser.
    coefficient : pytree
        The feature's `column` and `unit`, and whether its coefficient is `usable`.
    sign : float
        +1 seeks a high coefficient, and -1 a low one.
    band : pytree
        The size's limits `low` and `high`, and whether the search is `size_free`.
    start : pytree
        The subgroup's first parameters.
    """

    shared: Shared
    coefficient: Coefficient
    sign: Float[AnyArray, ""]
    band: Band
    start: PyTree


class Position(NamedTuple):
    """What the optimiser moves.

    Attributes
    ----------
    parameters : pytree
        The subgroup function's parameters. The sigmoid's are for standardised profiles.
    place : float or None
        Where in its band a crisp subgroup's size lies, as a logit. A crisp sigmoid has no use for its intercept,
        and keeps the place there instead.
    """

    parameters: PyTree
    place: Float[AnyArray, ""] | None


class LinearState(NamedTuple):
    """A LIN-FID problem between two steps.

    Attributes
    ----------
    step : int
        The calls of `step` so far.
    taken : int
        The steps before the problem stopped.
    position : Position
        Where the optimiser is.
    optimiser_state : pytree
        Its optax state.
    best : Position
        The position with the lowest loss since the subgroup became sharp. For the paper's loss, the last one
        inside the band.
    loss : float
        The loss at `best`. Infinite until there is one.
    idle : int
        The steps since the last progress.
    in_range : bool
        False once the subgroup function has returned a number outside 0 to 1.
    done : bool
        Whether the problem has stopped. Further steps then change nothing but `step`.
    """

    step: Int[AnyArray, ""]
    taken: Int[AnyArray, ""]
    position: Position
    optimiser_state: optax.OptState
    best: Position
    loss: Float[AnyArray, ""]
    idle: Int[AnyArray, ""]
    in_range: Bool[AnyArray, ""]
    done: Bool[AnyArray, ""]


class LinearTrace(NamedTuple):
    """The soft subgroup before a step, or before each step. All is NaN once the problem has stopped.

    Attributes
    ----------
    loss : float array
        What the optimiser minimises, on standardised columns.
    size : float array
        The subgroup's share of all mass.
    fid : float array
        Its coefficient less everyone's, in the columns' own units, as the ridge shrinks it.
    """

    loss: Float[AnyArray, "*steps"]
    size: Float[AnyArray, "*steps"]
    fid: Float[AnyArray, "*steps"]


def sharp_from(settings: LinearSettings) -> int:
    """The step at which annealing ends."""
    return settings.steps * 2 // 3 if settings.crisp else 0


def soft_members(problem: LinearProblem, position: Position, step: Int[ArrayLike, ""]) -> Float[Array, "cells"]:
    shared = problem.shared
    profiles, share = jnp.asarray(shared.profiles), jnp.asarray(shared.share)
    if not shared.settings.crisp:
        return memberships(shared.subgroup.value, position.parameters, profiles)
    sharpness = sharpness_at(jnp.asarray((step + 1) / (sharp_from(shared.settings) + 1), share.dtype))
    score = scores(shared.subgroup.value, position.parameters, profiles, share)
    place = position.parameters[-1] if position.place is None else position.place
    return crisp_members(score, jnp.asarray(place), sharpness, problem.band, share)


def _loss(position: Position, problem: LinearProblem, step: Int[ArrayLike, ""]) -> tuple[Array, LinearTrace]:
    shared, band, target = problem.shared, problem.band, problem.coefficient
    members = soft_members(problem, position, step)
    size, beta = (shared.share * members).sum(), coefficient(members, target.column, shared.systems)
    if shared.settings.crisp:
        loss = objective_of_effect(-problem.sign * beta, size, band)
    else:
        outside = jnp.maximum(band.low - size, 0) + jnp.maximum(size - band.high, 0)
        loss = -problem.sign * _PAPER_COEFFICIENT_WEIGHT * beta + _PAPER_SIZE_WEIGHT * outside
    return jnp.asarray(loss), LinearTrace(loss, size, (beta - target.origin) * target.unit)


def _optimiser(shared: Shared) -> optax.GradientTransformationExtraArgs:
    rate = jnp.asarray(shared.settings.rate, jnp.result_type(shared.share))
    return optax.with_extra_args_support(optax.adam(rate) if shared.optimiser is None else shared.optimiser.value)


def _is_in_range(shared: Shared, position: Position) -> Bool[Array, ""]:
    if shared.subgroup.value is sigmoid:
        return jnp.array(True)
    members = memberships(shared.subgroup.value, position.parameters, jnp.asarray(shared.profiles))
    return ~((members < 0) | (members > 1)).any()


def _first_position(shared: Shared, start: PyTree) -> Position:
    """A crisp subgroup begins in the middle of its band."""
    if not shared.settings.crisp:
        return Position(start, None)
    if shared.subgroup.value is sigmoid:
        return Position(start.at[-1].set(0), None)
    return Position(start, jnp.zeros((), jnp.result_type(shared.share)))


@jax.jit
def first_state(problem: LinearProblem) -> LinearState:
    dtype, count = jnp.result_type(problem.shared.share), jnp.zeros((), int)
    position = _first_position(problem.shared, jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), problem.start))
    return LinearState(
        step=count,
        taken=count,
        position=position,
        optimiser_state=_optimiser(problem.shared).init(position),
        best=position,
        loss=jnp.full((), jnp.inf, dtype),
        idle=count,
        in_range=jnp.array(True),
        done=jnp.logical_not(problem.coefficient.usable),
    )


@jax.jit
def next_state(problem: LinearProblem, state: LinearState) -> tuple[LinearState, LinearTrace]:
    settings, band = problem.shared.settings, problem.band
    loss_at = functools.partial(_loss, problem=problem, step=state.step)
    slopes, shown = jax.grad(loss_at, has_aux=True)(state.position)
    slopes = jax.tree.map(jnp.nan_to_num, slopes)
    # Line searches, such as L-BFGS's, need the loss itself.
    updates, optimiser_state = _optimiser(problem.shared).update(
        slopes, state.optimiser_state, state.position, value=shown.loss, grad=slopes, value_fn=lambda at: loss_at(at)[0]
    )
    is_sharp = state.step >= sharp_from(settings)
    counts = jnp.isfinite(shown.loss) & is_sharp
    if settings.crisp:
        is_best = counts & (shown.loss < state.loss)
    else:
        # The paper keeps its last iterate; here, the last one inside the band.
        is_best = counts = counts & (shown.size >= band.low) & (shown.size <= band.high)
    progress = counts & (shown.loss + _PROGRESS * jnp.abs(shown.loss) < state.loss)
    idle = jnp.where(progress | ~is_sharp, 0, state.idle + 1)
    in_range = _is_in_range(problem.shared, state.position)
    moved = LinearState(
        step=state.step,
        taken=state.taken + 1,
        position=optax.apply_updates(state.position, updates),
        optimiser_state=optimiser_state,
        best=choose(is_best, state.position, state.best),
        loss=jnp.where(is_best, shown.loss, state.loss),
        idle=idle,
        in_range=in_range,
        done=((idle >= settings.patience) & (settings.patience > 0)) | ~in_range,
    )
    return (
        choose(state.done, state, moved)._replace(step=state.step + 1),
        jax.tree.map(lambda figure: jnp.where(state.done, jnp.nan, figure), shown),
    )


class Descent(NamedTuple):
    """Where an optimiser's run ended."""

    status: Int[AnyArray, "*problems"]
    steps: Int[AnyArray, "*problems"]
    loss: Float[AnyArray, "*problems"]
    parameters: PyTree
    members: Float[AnyArray, "*problems cells"]
    """Soft."""
    trace: LinearTrace


def take_steps(
    problem: LinearProblem, state: LinearState, count: int, batch: tuple[str, ...]
) -> tuple[LinearState, LinearTrace]:
    """Fewer, if the whole batch stops. `batch` names the axes of the enclosing vmaps."""

    limit = problem.shared.settings.steps

    def step(state: LinearState) -> tuple[LinearState, LinearTrace]:
        moved, shown = next_state(problem, state)
        return choose(state.step < limit, moved, state), shown

    def has_stopped(state: LinearState) -> Array:
        return jnp.asarray(state.done | (state.step >= limit))

    check_every = 1 if runtime.current().on_cpu else _STEPS_IN_A_CHECK
    return iterate(step, state, has_stopped, length=count, check_every=check_every, batch=batch)


def descend(problem: LinearProblem, batch: tuple[str, ...]) -> Descent:
    """Run one problem to its end."""
    return descent_of(problem, *take_steps(problem, first_state(problem), problem.shared.settings.steps, batch))


def descent_of(problem: LinearProblem, end: LinearState, trace: LinearTrace) -> Descent:
    cases = {
        LinearStatus.INVALID_SUBGROUP: jnp.logical_not(end.in_range),
        LinearStatus.FAILED: jnp.isinf(end.loss),
        LinearStatus.CONVERGED: end.done,
    }
    members = soft_members(problem, end.best, problem.shared.settings.steps)
    status = first_that_holds(cases, LinearStatus.STEP_LIMIT)
    return Descent(status, end.taken, end.loss, end.best.parameters, members, trace)
