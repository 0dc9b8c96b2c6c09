"""From a user's arrays to LIN-FID problems, and the public steps of one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num, PyTree

from fidjax.engine.arrays import (
    AnyArray,
    Fixed,
    Flags,
    Floats,
    as_floats,
    is_traced,
    matmul,
    namespace,
    require,
    run,
    shares_of,
)
from fidjax.engine.linfid.baseline import Baseline, as_regressed, baseline_of, systems_of
from fidjax.engine.linfid.grams import Grams
from fidjax.engine.linfid.settings import LinearSettings, in_range
from fidjax.engine.linfid.steps import (
    Coefficient,
    LinearProblem,
    LinearState,
    LinearTrace,
    Shared,
    first_state,
    next_state,
)
from fidjax.engine.linfid.subgroups import Subgroup, sigmoid, sigmoid_starts
from fidjax.engine.objective import as_bands, as_sign
from fidjax.engine.oracle import Standardised, checked_profiles, least_squares, standardised
from fidjax.errors import InputError

Start: TypeAlias = PyTree | Callable[[Array], PyTree]

NO_MEMBERSHIPS = "The subgroup function returned numbers outside 0 to 1. End it with a sigmoid."


class Starts(NamedTuple):
    """Where each problem's restarts begin."""

    given: PyTree | None
    """With a first axis of restarts."""
    noise: Float[AnyArray, "restarts parameters"] | None
    """For the sigmoid's own starts, if none are given."""

    def for_problem(self, fitted: Floats, sign: Floats, crisp: bool) -> PyTree:
        return self.given if self.noise is None else sigmoid_starts(self.noise, fitted, sign, crisp)


class Posed(NamedTuple):
    """All features' problems, before their bands and signs are known."""

    shared: Shared
    baseline: Baseline
    coefficients: Coefficient
    fitted: Float[AnyArray, "features columns"]
    """The direction among the standardised profiles in which each coefficient rises."""
    starts: Starts
    standard: Standardised
    valid: Flags


def coefficients_of(grams: Grams, baseline: Baseline, crisp: bool) -> Coefficient:
    """Every feature's. The paper's ridge gives a number even for one that is not identified."""
    origin = baseline.reference[:-1] * (not crisp)
    return Coefficient(np.arange(len(origin)), origin, grams.scales.units, baseline.identified[:-1] | (not crisp))


def _starts(start: Start | None, subgroup: Subgroup, standard: Standardised, restarts: int, seed: ArrayLike) -> Starts:
    key, columns = jax.random.key(seed), len(standard.spread)
    if start is None and subgroup is not sigmoid:
        raise InputError(
            "A subgroup function needs its first parameters. Give start: a pytree, or a function of a key."
        )
    if start is None:
        return Starts(None, as_floats("noise", jax.random.normal(key, (restarts, columns + 1), jnp.float32)))
    drawn = [start(restart_key) for restart_key in jax.random.split(key, restarts)] if callable(start) else [start]
    if subgroup is not sigmoid:
        return Starts(jax.tree.map(lambda *leaves: as_floats("start", leaves), *drawn), None)
    raw = as_floats("start", drawn, "restarts", "columns + 1")
    if raw.shape[1] != columns + 1:
        raise InputError(
            f"The sigmoid's start must hold {columns + 1} numbers: one for each column, and the intercept."
        )
    intercept = raw[:, -1] + matmul(raw[:, :-1], standard.centre)
    return Starts(namespace(raw, standard).column_stack([raw[:, :-1] * standard.spread, intercept]), None)


def set_up(
    profiles: object,
    grams: Grams,
    settings: LinearSettings,
    optimiser: optax.GradientTransformation | None,
    subgroup: Subgroup,
    start: Start | None,
    seed: ArrayLike,
) -> Posed:
    """Check a user's arguments, and solve everyone's regression."""
    if not isinstance(grams, Grams) or not isinstance(settings, LinearSettings):
        raise InputError("grams must come from cell_grams, and settings must be a LinearSettings.")
    if not (optimiser is None or isinstance(optimiser, optax.GradientTransformation)):
        raise InputError("optimiser must be an optax transformation, such as optax.adam(0.1).")
    grams = as_regressed(jax.tree.map(lambda field: field if is_traced(field) else np.asarray(field), grams), settings)
    share, sound_mass = shares_of(grams.mass)
    matrix, sound_profiles = checked_profiles(profiles, share)
    sound_products = require(
        namespace(grams.products).isfinite(grams.products).all(), "The Grams overflow. Scale the columns down."
    )
    standard, baseline = standardised(matrix, share), baseline_of(grams, settings)
    valid = sound_mass & sound_profiles & sound_products & in_range(settings)
    coefficients = coefficients_of(grams, baseline, settings.crisp)
    influences = baseline.influences / namespace(share).where(share > 0, share, 1)
    shared = Shared(
        standard.design if subgroup is sigmoid else matrix,
        share,
        systems_of(grams.products, baseline, settings.crisp),
        settings,
        Fixed(subgroup),
        None if optimiser is None else Fixed(optimiser),
    )
    return Posed(
        shared,
        baseline,
        coefficients._replace(usable=coefficients.usable & valid),
        matmul(influences, least_squares(matrix, share).solver.T),
        _starts(start, subgroup, standard, settings.restarts, seed),
        standard,
        valid,
    )


def problem(
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    grams: Grams,
    feature: int | Int[AnyArray, ""],
    band: Num[ArrayLike, "2"] | Sequence,
    sign: Num[ArrayLike, ""] = 1,
    *,
    size_free: Bool[ArrayLike, ""] = False,
    settings: LinearSettings = LinearSettings(),
    optimiser: optax.GradientTransformation | None = None,
    subgroup: Subgroup = sigmoid,
    start: Start | None = None,
    seed: Int[ArrayLike, ""] = 0,
) -> LinearProblem:
    """Pose one LIN-FID problem, for `init` and `step`. It has the first of the starts that `solve_linear` tries.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers.
    grams : Grams
        From `cell_grams`.
    feature : int
        The column of X whose coefficient is sought.
    band : pair of floats
        The least and the largest share of the mass that the subgroup may have.
    sign : {1, -1}, default 1
        Seek the highest coefficient, or the lowest.
    size_free : bool, default False
        Maximise the impact instead of the FID.
    settings : LinearSettings, optional
        The constants. A crisp subgroup is sharp after two thirds of its `steps`.
    optimiser : optax transformation, optional
        As in `solve_linear`.
    subgroup : callable, default sigmoid
        As in `solve_linear`.
    start : pytree or callable, optional
        As in `solve_linear`.
    seed : int, default 0
        For random starts.

    Returns
    -------
    LinearProblem

    Examples
    --------
    >>> from fidjax.engine import cell_grams
    >>> grams = cell_grams([0, 0, 1, 1], X=[[1], [2], [1], [2]], y=[1, 2, 1, 5])
    >>> bool(problem([[20], [60]], grams, feature=0, band=(0.4, 0.6)).coefficient.usable)
    True
    """
    posed = set_up(profiles, grams, settings, optimiser, subgroup, start, seed)
    count, xp = len(posed.fitted), namespace(posed, feature)
    bands, sound_band = as_bands(as_floats("band", band, "2")[None], size_free)
    direction, sound_sign = as_sign(sign)
    known = require((feature >= 0) & (feature < count), f"feature must be a column of X, from 0 to {count - 1}.")
    target, fitted = jax.tree.map(lambda field: xp.asarray(field)[feature], (posed.coefficients, posed.fitted))
    starts = posed.starts.for_problem(fitted, direction, settings.crisp)
    return LinearProblem(
        posed.shared,
        target._replace(usable=target.usable & known & sound_band[0] & sound_sign),
        direction,
        bands.take(0),
        jax.tree.map(lambda leaf: leaf[0], starts),
    )


def init(problem: LinearProblem) -> LinearState:
    """Give a LIN-FID problem's state before its first step.

    Parameters
    ----------
    problem : LinearProblem
        From `problem`.

    Returns
    -------
    LinearState
        It is `done` at once if the coefficient is not identified.

    Examples
    --------
    >>> from fidjax.engine import cell_grams
    >>> grams = cell_grams([0, 0, 1, 1], X=[[1], [2], [1], [2]], y=[1, 2, 1, 5])
    >>> state = init(problem([[20], [60]], grams, feature=0, band=(0.4, 0.6)))
    >>> int(state.taken), bool(state.done)
    (0, False)
    """
    return run(first_state, problem)


def step(problem: LinearProblem, state: LinearState) -> tuple[LinearState, LinearTrace]:
    """Take one step of the optimiser. It is a pure function, for a Python loop, `jax.lax.scan` or `jax.vmap`.

    Parameters
    ----------
    problem : LinearProblem
        From `problem`.
    state : LinearState
        From `init`, or from the last step.

    Returns
    -------
    state : LinearState
        After the step.
    shown : LinearTrace
        The loss, size and FID before it.

    Examples
    --------
    >>> from fidjax.engine import cell_grams
    >>> grams = cell_grams([0, 0, 1, 1], X=[[1], [2], [1], [2]], y=[1, 2, 1, 5])
    >>> posed = problem([[20], [60]], grams, feature=0, band=(0.4, 0.6))
    >>> state, shown = step(posed, init(posed))
    >>> int(state.taken), bool(shown.fid > 0)
    (1, True)
    """
    state, shown = run(next_state, problem, state)
    require(state.in_range, NO_MEMBERSHIPS)
    return state, shown
