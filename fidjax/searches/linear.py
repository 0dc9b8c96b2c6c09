"""Drive the LIN-FID kernel over every column, band, direction and restart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.linfid import Grams, LinearResult, LinearSettings, LinearStatus, optimise, pack_grams
from fidjax.searches.choose import NO_SUBGROUP, grid_table
from fidjax.searches.options import Options
from fidjax.searches.problems import Problems, Space, merged, pad
from fidjax.searches.thresholds import as_found, fitted_directions, pruned
from fidjax.tallies.grams import Regression, solve_gram, unpacked

NOT_IDENTIFIED = "coefficient not identified"
_WORDS = {LinearStatus.CONVERGED: "converged", LinearStatus.STEP_LIMIT: "step limit", LinearStatus.FAILED: "failed"}
_MATCH_TOLERANCE = 0.03
"""The share of its correlation with the optimised group that a threshold may give up to lose terms."""


@dataclass(frozen=True)
class LinearSearch:
    table: pd.DataFrame
    subgroups: list[Subgroup | None]
    traces: Float[np.ndarray, "problems steps 3"]


def _residual_products(upper: np.ndarray, beta: np.ndarray) -> Float[np.ndarray, "cells d"]:
    """Each cell's Xᵀ(y − Xβ)."""
    pieces = runtime.spans(len(upper), 4 * upper[:1].nbytes)
    return np.concatenate([unpacked(upper[span])[:, :-1] @ np.append(-beta, 1) for span in pieces])


def run_adam(
    problems: Problems, starts: np.ndarray, ids: np.ndarray, grams: Grams, settings: LinearSettings
) -> LinearResult:
    """One run for each of `ids`, from its row of `starts`, on the coarse cells."""
    _, design, share = problems.space.coarse
    dtype = np.asarray(grams.sums).dtype

    def take(at: np.ndarray) -> tuple[np.ndarray, ...]:
        own = ids[at]
        return (
            starts[at].astype(dtype),
            problems.column[own],
            problems.sign[own].astype(dtype),
            problems.own_bands(own).astype(dtype),
        )

    shared = (pad(design).astype(dtype), pad(share).astype(dtype), grams._replace(sums=pad(np.asarray(grams.sums))))
    each = 8 * (4 * np.size(grams.place) + 8 * len(share) + 3 * settings.steps)
    block = runtime.block_size(each, len(ids), 64)
    return runtime.map_blocks(optimise, len(ids), take, shared, block=block, label="Optimising", settings=settings)


def _crisp_subgroups(problems: Problems, ids: np.ndarray, result: LinearResult) -> list[Subgroup | None]:
    """The sparse, round threshold inside the band that best matches each optimised sigmoid."""
    space, subgroups = problems.space, []
    share = space.coarse[2]
    all_theta = np.asarray(result.parameters, float)[:, :-1]
    all_sizes = np.asarray(result.members, float)[:, : len(share)] @ share
    for span in runtime.spans(len(ids), 32 * len(space.share)):
        theta, sizes = all_theta[span], all_sizes[span]
        scores = theta @ space.standard.T
        order = np.argsort(-scores, axis=1)
        last = np.abs(space.share[order].cumsum(1) - sizes[:, None]).argmin(1, keepdims=True)
        inside = scores >= np.take_along_axis(scores, np.take_along_axis(order, last, 1), 1)
        matching = Problems.matching(space, inside.astype(float), problems.bands, problems.band[ids[span]])
        found = as_found("", matching, pruned(matching, theta, sizes, np.full(len(theta), -np.inf), _MATCH_TOLERANCE))
        subgroups += [found.subgroup(at) if value > 0 else None for at, value in enumerate(found.value)]
    return subgroups


def _soft_subgroups(space: Space, result: LinearResult) -> list[Subgroup | None]:
    parameters = np.asarray(result.parameters, float)
    theta = parameters[:, :-1] / space.oracle.spread
    return [
        space.design.threshold(t, t @ space.design.means - b, True)
        for t, b in zip(theta, parameters[:, -1], strict=True)
    ]


def search_linear(
    space: Space, upper: Float[np.ndarray, "cells triangle"], rows: int, regression: Regression, options: Options
) -> LinearSearch:
    """Figures are per standardised column. `upper` holds the cells' Grams, of `rows` training rows."""
    settings, width = options.linear, len(regression.terms)
    everyone = unpacked(upper.sum(0, keepdims=True))
    (inverse,), (beta,), (identified,) = solve_gram(everyone)
    row_weight = everyone[0, -2, -2] / rows
    products = _residual_products(upper, beta)
    # To first order, a subgroup moves a coefficient by the sum of its cells' influences.
    problems = Problems.grid(space, (products @ inverse).T[:width], options.bands)
    coarse = merged(space.coarse[0], upper) / row_weight
    if settings.crisp:
        coarse[:, np.flatnonzero(np.triu_indices(width + 2)[1] == width + 1)[:-1]] = (
            merged(space.coarse[0], products) / row_weight
        )
        penalty = settings.ridge * np.eye(width + 1)
        # float32 is enough while the ridge keeps the systems well conditioned, so it grows with the table.
        grams = pack_grams(coarse.astype(np.float32), (penalty * max(1, rows / 50_000)).astype(np.float32))
    else:
        grams = pack_grams(coarse, regression.ridge_penalty(settings.ridge))

    ids = np.flatnonzero(identified[problems.column] | (not settings.crisp))
    table = grid_table(problems).assign(status=NOT_IDENTIFIED, method=None, train_size=np.nan, train_fid=np.nan)
    table = table.assign(train_bound=np.nan, solver=None, rounds=np.nan)
    subgroups: list[Subgroup | None] = [None] * len(problems)
    traces = np.full((len(problems), settings.steps, 3), np.nan, np.float32)
    if not len(ids):
        return LinearSearch(table, subgroups, traces)
    # Problems share their random starts, so that a column's result does not depend on its place.
    rng, count = np.random.default_rng([options.seed, 4]), space.standard.shape[1]
    starts = np.repeat(rng.normal(size=(settings.restarts, 1, count + 1)), len(ids), 1) / np.sqrt(count)
    if settings.crisp:
        first = problems.sign[ids, None] * fitted_directions(problems, problems.totals)[problems.column[ids]]
        starts[0, :, :-1] = first / np.maximum(np.linalg.norm(first, axis=1, keepdims=True), 1e-300)
        starts[1::2, :, :-1] *= problems.sign[ids, None]
        starts[..., -1] = 0
    runs = run_adam(problems, starts.reshape(-1, count + 1), np.tile(ids, settings.restarts), grams, settings)
    winners = np.asarray(runs.loss).reshape(-1, len(ids)).argmin(0) * len(ids) + np.arange(len(ids))
    result = LinearResult(*(np.asarray(field)[winners] for field in runs))
    traces[ids] = result.trace
    found = _crisp_subgroups(problems, ids, result) if settings.crisp else _soft_subgroups(space, result)
    table.loc[ids, "solver"], table.loc[ids, "rounds"] = (
        [_WORDS[code] for code in np.asarray(result.status)],
        result.steps,
    )
    table.loc[ids, "status"] = NO_SUBGROUP
    usable = [
        (at, one)
        for at, one, code in zip(ids, found, np.asarray(result.status), strict=True)
        if one and code != LinearStatus.FAILED
    ]
    for span in runtime.spans(len(usable), 8 * len(space.share) + 8 * upper[:1].nbytes):
        at, groups = (list(side) for side in zip(*usable[span], strict=True))
        members = np.array([group.members(space.profiles) for group in groups])
        own_grams, own = unpacked(members @ upper), (np.arange(len(at)), problems.column[at])
        _, coefficients, known = solve_gram(own_grams)
        if not settings.crisp:
            both = regression.ridge_coefficients(np.concatenate([own_grams, everyone]), settings.ridge * row_weight)
            coefficients, known = both[:-1] - both[-1] + beta, np.ones_like(known)
        table.loc[at, "train_size"] = members @ space.share
        table.loc[at, "train_fid"] = np.where(known[own], (coefficients - beta)[own], np.nan)
        table.loc[at, "status"] = np.where(known[own], "ok", f"{NOT_IDENTIFIED} in the subgroup")
        table.loc[at, "method"] = "sigmoid"
        for place, group, ok in zip(at, groups, known[own], strict=True):
            subgroups[place] = group if ok else None
    return LinearSearch(table, subgroups, traces)
