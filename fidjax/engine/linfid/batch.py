"""All LIN-FID problems at once: every feature, band and sign."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num, PyTree

from fidjax.engine.arrays import AnyArray, like_its_inputs, matmul, require, run
from fidjax.engine.display import as_table
from fidjax.engine.linfid.baseline import as_regressed, disparities
from fidjax.engine.linfid.grams import Grams
from fidjax.engine.linfid.posing import NO_MEMBERSHIPS, Posed, Start, set_up
from fidjax.engine.linfid.settings import LinearSettings, LinearStatus
from fidjax.engine.linfid.steps import Coefficient, Descent, LinearProblem, LinearTrace, descend
from fidjax.engine.linfid.subgroups import Subgroup, memberships, scores, sigmoid
from fidjax.engine.loop import GRID, first_that_holds, over_grid
from fidjax.engine.objective import PAPER_BANDS, Amounts, Band, as_bands
from fidjax.engine.sweep import best_cut


class LinearResult(NamedTuple):
    """LIN-FID's results. Each begins with the axes (features, bands, 2): the lowest coefficient, then the highest.

    `members`, `size` and `fid` are NaN unless the status is CONVERGED or STEP_LIMIT.

    Attributes
    ----------
    status : int array
        A `LinearStatus`.
    steps : int array
        The steps that the winning start took.
    loss : float array
        Its loss, on standardised columns.
    parameters : pytree
        The subgroup function's parameters, for the profiles as they were given.
    level : float array
        A crisp subgroup is ``subgroup(parameters, profiles) > level``, for new profiles too. NaN for the paper's
        loss, whose memberships are the function's own.
    members : array of shape (..., cells)
        Each cell's membership.
    size : float array
        The subgroup's share of all mass.
    population : float array
        Everyone's coefficient, in the columns' own units. NaN if it is not identified.
    fid : float array
        The subgroup's coefficient less everyone's. A crisp subgroup's is refitted without the ridge. With the
        logit link, it is one Newton step from everyone's fit.
    trace : LinearTrace or None
        The winning start's loss, size and FID with a last axis of steps, if they were asked for.
    """

    status: Int[AnyArray, "*batch"]
    steps: Int[AnyArray, "*batch"]
    loss: Float[AnyArray, "*batch"]
    parameters: PyTree
    level: Float[AnyArray, "*batch"]
    members: Float[AnyArray, "*batch cells"]
    size: Float[AnyArray, "*batch"]
    population: Float[AnyArray, "*batch"]
    fid: Float[AnyArray, "*batch"]
    trace: LinearTrace | None

    def __repr__(self) -> str:
        figures = {"steps": self.steps, "size": self.size, "population": self.population, "fid": self.fid}
        return as_table("LinearResult", LinearStatus, self.status, figures)


class _Chosen(NamedTuple):
    found: Bool[AnyArray, ""]
    parameters: PyTree
    level: Float[AnyArray, ""]
    members: Float[Array, "cells"]


def _best_descent(posed: Posed, target: Coefficient, fitted: Array, sign: Array, band: Band) -> Descent:
    def from_start(start: PyTree) -> Descent:
        return descend(LinearProblem(posed.shared, target, sign, band, start), (*GRID, "restarts"))

    starts = posed.starts.for_problem(fitted, sign, posed.shared.settings.crisp)
    runs = jax.vmap(from_start, axis_name="restarts")(starts)
    winner = jnp.where(runs.status == LinearStatus.INVALID_SUBGROUP, -jnp.inf, runs.loss).argmin()
    return jax.tree.map(lambda field: field[winner], runs)


def _hardened(posed: Posed, descent: Descent, band: Band) -> _Chosen:
    """The cut inside the band that correlates most with the soft subgroup."""
    subgroup, parameters = posed.shared.subgroup.value, descent.parameters
    profiles, share = jnp.asarray(posed.shared.profiles), jnp.asarray(posed.shared.share)
    is_sigmoid = subgroup is sigmoid
    score = scores(subgroup, parameters, profiles, share) if is_sigmoid else memberships(subgroup, parameters, profiles)
    likeness = Amounts((descent.members - (descent.members * share).sum()) * share)
    only_band = Band(band.low[None], band.high[None], jnp.array([True]))
    cut = jax.tree.map(lambda field: field[0], best_cut(score, likeness, only_band, share).cut)
    members = (score > cut.threshold).astype(share.dtype)
    if is_sigmoid:
        return _Chosen(cut.found, parameters.at[-1].set(-cut.threshold), jnp.asarray(0.5), members)
    return _Chosen(cut.found, parameters, cut.threshold, members)


def _in_raw_units(posed: Posed, parameters: PyTree) -> PyTree:
    if posed.shared.subgroup.value is not sigmoid:
        return parameters
    theta = parameters[:-1] / posed.standard.spread
    return jnp.append(theta, parameters[-1] - (theta * posed.standard.centre).sum())


@functools.partial(jax.jit, static_argnames="trace")
def _solve(posed: Posed, grams: Grams, bands: Band, trace: bool) -> LinearResult:
    fixed, crisp = lax.stop_gradient(posed), posed.shared.settings.crisp

    def solve_one(feature: tuple[Coefficient, Array], sign: Array, band: Band) -> LinearResult:
        (target, _), baseline = feature, posed.baseline
        descent = _best_descent(fixed, *lax.stop_gradient((*feature, sign, band)))
        soft = _Chosen(jnp.array(True), descent.parameters, jnp.asarray(jnp.nan), jnp.asarray(descent.members))
        chosen = _hardened(fixed, descent, lax.stop_gradient(band)) if crisp else soft
        # Measured again outside the loop, so that derivatives reach the Grams.
        products = matmul(jnp.nan_to_num(chosen.members), grams.products)
        shifts, identified = disparities(products, baseline, crisp)
        cases = {
            LinearStatus.INVALID_INPUT: jnp.logical_not(posed.valid),
            LinearStatus.INVALID_SUBGROUP: descent.status == LinearStatus.INVALID_SUBGROUP,
            LinearStatus.FAILED: target.usable & (descent.status == LinearStatus.FAILED),
            LinearStatus.NO_SUBGROUP: target.usable & jnp.logical_not(chosen.found),
            LinearStatus.NOT_IDENTIFIED: ~(target.usable & identified[target.column]),
            LinearStatus.CONVERGED: descent.status == LinearStatus.CONVERGED,
        }
        status = first_that_holds(cases, LinearStatus.STEP_LIMIT)
        solved, population = status <= LinearStatus.STEP_LIMIT, (grams.base + baseline.reference)[target.column]
        return LinearResult(
            status=status,
            steps=descent.steps,
            loss=descent.loss,
            parameters=_in_raw_units(fixed, chosen.parameters),
            level=chosen.level,
            members=jnp.where(solved, chosen.members, jnp.nan),
            size=jnp.where(solved, (jnp.nan_to_num(chosen.members) * posed.shared.share).sum(), jnp.nan),
            population=jnp.where(target.usable, population * target.unit, jnp.nan),
            fid=jnp.where(solved, shifts[target.column] * target.unit, jnp.nan),
            trace=descent.trace if trace else None,
        )

    return over_grid(solve_one, (posed.coefficients, jnp.asarray(posed.fitted)), bands)


@like_its_inputs
def solve_linear(
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    grams: Grams,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    *,
    size_free: Bool[ArrayLike, "..."] | Sequence = False,
    settings: LinearSettings = LinearSettings(),
    optimiser: optax.GradientTransformation | None = None,
    subgroup: Subgroup = sigmoid,
    start: Start | None = None,
    seed: Int[ArrayLike, ""] = 0,
    trace: bool = False,
) -> LinearResult:
    """Find the subgroups whose regression coefficients are extreme (LIN-FID), for every feature, band and sign.

    It runs `linfid.init` and `linfid.step` under `jax.vmap`, until the last problem has stopped. Under `jax.grad`,
    `fid`, `population` and `size` are differentiated in the Grams, with the subgroup held fixed.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers.
    grams : Grams
        From `cell_grams`.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    size_free : bool, or one for each band, default False
        Maximise the impact, |FID|·√(size / (1 − size)), instead of the FID. The paper's loss ignores it.
    settings : LinearSettings, optional
        The constants, such as `PAPER_LINEAR`.
    optimiser : optax transformation, optional
        Any, those with a line search too. By default, Adam at the `rate` of `settings`.
    subgroup : callable, default sigmoid
        A differentiable JAX function ``subgroup(parameters, profiles)`` that gives each cell a membership from 0
        to 1. It gets the profiles as they are given. With crisp settings, it only has to rank the cells: the
        solver sharpens it, and cuts it inside the band.
    start : pytree or callable, optional
        The first parameters; or a function from a JAX random key to parameters, which is called for each restart.
        Only the sigmoid has starts of its own.
    seed : int, default 0
        For random starts. It may be traced.
    trace : bool, default False
        Keep the loss, size and FID of every step.

    Returns
    -------
    LinearResult

    Examples
    --------
    The slope is 4 in the last of four cells, and 1 in the others.

    >>> import numpy as np
    >>> from fidjax.engine import cell_grams
    >>> cell, x = np.arange(400) % 4, np.arange(400) // 4 - 49.5
    >>> grams = cell_grams(cell, x[:, None], np.where(cell == 3, 4, 1) * x)
    >>> result = solve_linear([[20], [30], [40], [50]], grams, [(0.2, 0.3)])
    >>> result.members[0, 0, 1], result.fid[0, 0].round(2)
    (array([0., 0., 0., 1.]), array([-0.75,  2.25]))
    """
    grams = as_regressed(grams, settings)
    posed = set_up(profiles, grams, settings, optimiser, subgroup, start, seed)
    limits, sound_bands = as_bands(bands, size_free)
    result = run(_solve, posed._replace(valid=posed.valid & sound_bands.all()), grams, limits, trace=trace)
    require(result.status != LinearStatus.INVALID_SUBGROUP, NO_MEMBERSHIPS)
    return result
