"""Drive the LIN-FID kernel over every column, band, direction and restart."""

import jax
import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.linfid import Grams, LinearStatus, LinearTrace
from fidjax.engine.linfid.baseline import Baseline, disparities, systems_of
from fidjax.engine.linfid.posing import coefficients_of
from fidjax.engine.linfid.steps import Descent, Shared
from fidjax.engine.linfid.subgroups import sigmoid_starts
from fidjax.engine.linfid.turns import ListedProblem, begin_descents, continue_descents, end_descents
from fidjax.engine.objective import Amounts
from fidjax.searches.custom import run_search
from fidjax.searches.options import Options
from fidjax.searches.outcome import NO_SUBGROUP, NOT_IDENTIFIED, OK, Choice, Label, Searched
from fidjax.searches.problems import Problems, Space, merged, pad
from fidjax.searches.thresholds import as_found, fitted_directions, pruned

_WORDS = {LinearStatus.CONVERGED: "converged", LinearStatus.STEP_LIMIT: "step limit", LinearStatus.FAILED: "failed"}
_MATCH_TOLERANCE = 0.03
"""The share of its correlation with the optimised group that a threshold may give up to lose terms."""
_TURN_OPERATIONS = 4 * 10**9
"""About a quarter of a second on one core, which is then the longest that Ctrl-C waits."""


def _steps_in_a_turn(block: int, gram_entries: int, columns: int, steps: int) -> int:
    """A power of two, or all, so that few kernels are compiled."""
    operations = block * (4 * gram_entries + columns**3)
    most = _TURN_OPERATIONS * (1 if runtime.current().on_cpu else 100) // operations
    return min(runtime.power_of_two_within(most), steps)


def _descents(problems: Problems, ids: np.ndarray, grams: Grams, baseline: Baseline, options: Options) -> Descent:
    """For each of `ids`, the best of its restarts, on the coarse cells."""
    settings, coarse = options.linear, problems.space.coarse
    # Problems share their random starts, so that a column's result does not depend on its place.
    noise = np.random.default_rng([options.seed, 4]).normal(size=(settings.restarts, 1, coarse.design.shape[1] + 1))
    fitted = fitted_directions(problems.space, problems.totals)[problems.column[ids]]
    starts = sigmoid_starts(noise, fitted, problems.sign[ids, None], settings.crisp).reshape(-1, noise.shape[-1])
    owners, coefficients = np.tile(ids, settings.restarts), coefficients_of(grams, baseline, settings.crisp)
    # float32 is enough while our ridge keeps the systems well conditioned. The paper's is too faint for that.
    dtype = np.float32 if settings.crisp else np.float64

    def rounded(array: np.ndarray) -> np.ndarray:
        return array.astype(dtype) if array.dtype.kind == "f" else array

    def take(at: np.ndarray) -> tuple[ListedProblem]:
        owner = owners[at]
        targets = jax.tree.map(lambda field: field[problems.column[owner]], coefficients)
        listed = ListedProblem(targets, 1.0 * problems.sign[owner], problems.limits.take(owner), starts[at])
        return (jax.tree.map(rounded, listed),)

    systems = systems_of(pad(merged(coarse.owner, np.asarray(grams.products))), baseline, settings.crisp)
    shared = Shared(rounded(pad(coarse.design)), rounded(pad(coarse.share)), jax.tree.map(rounded, systems), settings)
    bytes_each = 8 * (4 * np.size(systems.place) + 8 * len(coarse.share) + 3 * settings.steps)
    block = runtime.block_size(bytes_each, len(owners), 64)
    steps = _steps_in_a_turn(block, np.size(systems.sums), len(systems.penalty), settings.steps)
    turns = runtime.Turns(begin_descents, continue_descents, end_descents, -(-settings.steps // steps))
    runs = runtime.map_blocks(turns, len(owners), take, (shared,), block=block, label="Optimising", steps=steps)
    winners = runs.loss.reshape(-1, len(ids)).argmin(0) * len(ids) + np.arange(len(ids))
    return jax.tree.map(lambda field: field[winners], runs)


def _crisp_subgroups(problems: Problems, ids: np.ndarray, descents: Descent) -> list[Subgroup | None]:
    """The sparse, round threshold inside the band that best matches each optimised sigmoid."""
    space, subgroups = problems.space, list[Subgroup | None]()
    all_theta = np.asarray(descents.parameters, float)[:, :-1]
    all_sizes = np.asarray(descents.members, float)[:, : len(space.coarse.share)] @ space.coarse.share
    for span in runtime.spans(len(ids), 32 * len(space.share)):
        theta, sizes = all_theta[span], all_sizes[span]
        scores = theta @ space.standard.T
        order = np.argsort(-scores, axis=1)
        last = np.abs(space.share[order].cumsum(1) - sizes[:, None]).argmin(1, keepdims=True)
        inside = scores >= np.take_along_axis(scores, np.take_along_axis(order, last, 1), 1)
        matching = Problems.matching(space, inside.astype(float), problems.bands, problems.band[ids[span]])
        found = as_found("", matching, pruned(matching, theta, sizes, np.full(len(theta), -np.inf), _MATCH_TOLERANCE))
        matched = np.flatnonzero(found.value > 0)
        built = dict(zip(matched.tolist(), found.subgroups(matched), strict=True))
        subgroups += map(built.get, range(len(theta)))
    return subgroups


def _soft_subgroups(space: Space, parameters: Float[np.ndarray, "problems parameters"]) -> list[Subgroup | None]:
    slopes, intercepts = parameters[:, :-1] / space.oracle.spread, parameters[:, -1]
    return [
        space.design.threshold(theta, theta @ space.design.means - intercept, True)
        for theta, intercept in zip(slopes, intercepts, strict=True)
    ]


def _refitted(problems: Problems, choices: list[Choice], grams: Grams, baseline: Baseline, crisp: bool) -> list[Choice]:
    """The choices with their subgroups' exact sizes and coefficients on the training rows."""
    space, refitted = problems.space, list(choices)
    subgroups = {at: choice.subgroup for at, choice in enumerate(choices) if choice.subgroup is not None}
    for span in runtime.spans(len(subgroups), 8 * len(space.share) + 64 * grams.products.shape[1]):
        ids: Int[np.ndarray, "n"] = np.array(list(subgroups)[span])
        members = np.array([subgroups[at].members(space.profiles) for at in ids])
        shifts, identified = disparities(members @ grams.products, baseline, crisp)
        for row, (at, column) in enumerate(zip(ids, problems.column[ids], strict=True)):
            choice = choices[at]._replace(train_size=members[row] @ space.share)
            if identified[row, column]:
                refitted[at] = choice._replace(train_fid=shifts[row, column] * grams.scales.units[column])
            else:
                refitted[at] = choice._replace(
                    status=f"{NOT_IDENTIFIED} in the subgroup", subgroup=None, train_fid=np.nan
                )
    return refitted


def search_linear(space: Space, labels: list[Label], grams: Grams, baseline: Baseline, options: Options) -> Searched:
    settings = options.linear
    problems = Problems.grid(space, Amounts(baseline.influences), options.bands)
    usable = np.asarray(coefficients_of(grams, baseline, settings.crisp).usable)[problems.column]
    if callable(options.method):
        searched = run_search(options.method, problems, labels, problems.totals.T, options.seed, grams)
        choices = [choice if known else Choice(NOT_IDENTIFIED) for choice, known in zip(searched, usable, strict=True)]
        return Searched.of(problems, _refitted(problems, choices, grams, baseline, settings.crisp))

    ids, choices = np.flatnonzero(usable), [Choice(NOT_IDENTIFIED)] * len(problems)
    solver, rounds = np.full(len(problems), None), np.full(len(problems), np.nan)
    traces = np.full((len(LinearTrace._fields), len(problems), settings.steps), np.nan, np.float32)
    if len(ids):
        descents = _descents(problems, ids, grams, baseline, options)
        solver[ids] = [_WORDS[code] for code in np.asarray(descents.status)]
        rounds[ids], traces[:, ids] = descents.steps, descents.trace
        subgroups = (
            _crisp_subgroups(problems, ids, descents) if settings.crisp else _soft_subgroups(space, descents.parameters)
        )
        for at, subgroup, loss in zip(ids, subgroups, np.asarray(descents.loss), strict=True):
            choices[at] = Choice(OK, "sigmoid", subgroup) if subgroup and loss < np.inf else Choice(NO_SUBGROUP)
    choices = _refitted(problems, choices, grams, baseline, settings.crisp)
    return Searched.of(problems, choices, LinearTrace(*traces), solver=solver, rounds=rounds)
