"""Drive the LIN-FID kernel over every column, band, direction and restart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.linfid import Grams, LinearResult, LinearSettings, LinearStatus, optimise, pack_grams
from fidjax.searches.choose import NO_SUBGROUP, grid_table
from fidjax.searches.options import Options
from fidjax.searches.problems import Problems, Space, merged, pad
from fidjax.searches.thresholds import as_found, fitted_directions, pruned
from fidjax.tallies.grams import Regression, solve_gram, unpacked
from fidjax.tallies.tally import Tally

NOT_IDENTIFIED = "coefficient not identified"
_WORDS = {LinearStatus.CONVERGED: "converged", LinearStatus.STEP_LIMIT: "step limit", LinearStatus.FAILED: "failed"}
_MATCH_TOLERANCE = 0.03
"""The share of its correlation with the optimised group that a threshold may give up to lose terms."""


@dataclass(frozen=True)
class LinearSearch:
    table: pd.DataFrame
    subgroups: list[Subgroup | None]
    traces: Float[np.ndarray, "problems steps 3"]


def _run_adam(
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


class _Training:
    """The training rows' regression. Figures are per standardised column."""

    def __init__(self, train: Tally, regression: Regression, settings: LinearSettings) -> None:
        self.upper, self.rows, self.regression, self.settings = train.sums["grams"], train.rows, regression, settings
        self.everyone = unpacked(self.upper.sum(0, keepdims=True))
        (self.inverse,), (self.beta,), (self.identified,) = solve_gram(self.everyone)
        self.row_weight = self.everyone[0, -2, -2] / train.rows
        spans = runtime.spans(len(self.upper), 4 * self.upper[:1].nbytes)
        # Each cell's Xᵀ(y − Xβ).
        self.products = np.concatenate([unpacked(self.upper[s])[:, :-1] @ np.append(-self.beta, 1) for s in spans])

    def grams(self, coarse: Int[np.ndarray, "cells"]) -> Grams:
        upper, width = merged(coarse, self.upper) / self.row_weight, len(self.beta)
        if not self.settings.crisp:
            return pack_grams(upper, self.regression.ridge_penalty(self.settings.ridge))
        # With the residual for a target, the ridge pulls toward everyone's coefficients.
        with_target = np.flatnonzero(np.triu_indices(width + 1)[1] == width)[:-1]
        upper[:, with_target] = merged(coarse, self.products) / self.row_weight
        # float32 is enough while the ridge keeps the systems well conditioned, so it grows with the table.
        penalty = self.settings.ridge * max(1, self.rows / 50_000) * np.eye(width, dtype=np.float32)
        return pack_grams(upper.astype(np.float32), penalty)

    def fids(self, members: Float[np.ndarray, "n cells"], columns: Int[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
        """NaN where the subgroup's coefficient is not identified."""
        grams, own = unpacked(members @ self.upper), (np.arange(len(columns)), columns)
        if not self.settings.crisp:
            ridge = self.settings.ridge * self.row_weight
            inside, overall = (self.regression.ridge_coefficients(g, ridge) for g in (grams, self.everyone))
            return (inside - overall)[own]
        _, beta, identified = solve_gram(grams)
        return np.where(identified, beta - self.beta, np.nan)[own]


def _best_runs(problems: Problems, ids: np.ndarray, grams: Grams, options: Options) -> LinearResult:
    settings, width = options.linear, problems.space.standard.shape[1]
    # Problems share their random starts, so that a column's result does not depend on its place.
    random = np.random.default_rng([options.seed, 4]).normal(size=(settings.restarts, 1, width + 1))
    starts = np.repeat(random / np.sqrt(width), len(ids), 1)
    if settings.crisp:
        first = fitted_directions(problems, problems.totals)[problems.column[ids]]
        starts[0, :, :-1] = first / np.maximum(np.linalg.norm(first, axis=1, keepdims=True), 1e-300)
        starts[..., :-1] *= problems.sign[ids, None]
        starts[..., -1] = 0
    runs = _run_adam(problems, starts.reshape(-1, width + 1), np.tile(ids, settings.restarts), grams, settings)
    winners = np.asarray(runs.loss).reshape(-1, len(ids)).argmin(0) * len(ids) + np.arange(len(ids))
    return LinearResult(*(np.asarray(field)[winners] for field in runs))


def search_linear(space: Space, train: Tally, regression: Regression, options: Options) -> LinearSearch:
    """Figures are per standardised column."""
    settings, training = options.linear, _Training(train, regression, options.linear)
    # To first order, a subgroup moves a coefficient by the sum of its cells' influences.
    problems = Problems.grid(space, (training.products @ training.inverse).T[:-1], options.bands)
    figures = dict.fromkeys(("train_size", "train_fid", "train_bound", "rounds"), np.nan)
    table = grid_table(problems).assign(status=NOT_IDENTIFIED, method=None, solver=None, **figures)
    traces = np.full((len(problems), settings.steps, 3), np.nan, np.float32)
    ids = np.flatnonzero(training.identified[problems.column] | (not settings.crisp))
    if not len(ids):
        return LinearSearch(table, [None] * len(problems), traces)
    result = _best_runs(problems, ids, training.grams(space.coarse[0]), options)
    traces[ids], table.loc[ids, "rounds"], table.loc[ids, "status"] = result.trace, result.steps, NO_SUBGROUP
    table.loc[ids, "solver"] = [_WORDS[code] for code in np.asarray(result.status)]
    listed = _crisp_subgroups(problems, ids, result) if settings.crisp else _soft_subgroups(space, result)
    found = {
        at: one
        for at, one, loss in zip(ids.tolist(), listed, np.asarray(result.loss), strict=True)
        if one and loss < np.inf
    }
    for span in runtime.spans(len(found), 8 * len(space.share) + 4 * regression.cell_bytes):
        at = list(found)[span]
        members = np.array([found[place].members(space.profiles) for place in at])
        fids = training.fids(members, problems.column[at])
        table.loc[at, "train_size"], table.loc[at, "train_fid"] = members @ space.share, fids
        table.loc[at, "status"] = np.where(np.isnan(fids), f"{NOT_IDENTIFIED} in the subgroup", "ok")
        table.loc[at, "method"] = "sigmoid"
    return LinearSearch(table, [found[at] if ok else None for at, ok in enumerate(table["status"] == "ok")], traces)
