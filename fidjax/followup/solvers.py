"""What the paper's solvers did on a candidate's problem: their path, and the game's menu of subgroups."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from fidjax.api.audit_result import Audit
from fidjax.checks.importances import ImportanceCheck
from fidjax.checks.protocol import Tests
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine import arrays
from fidjax.engine.objective import Band, in_band
from fidjax.engine.oracle import Oracle, as_argument
from fidjax.errors import InputError
from fidjax.inference.multiplicity import by_holm
from fidjax.inference.verdicts import with_impact
from fidjax.pipeline.confirm import estimate
from fidjax.pipeline.paths import Game, game_of
from fidjax.searches.distil import as_subgroup
from fidjax.searches.problems import Space
from fidjax.searches.thresholds import fitted_directions

_MEASURED = ["rows", "size", "population", "in_subgroup", "fid", "ci_low", "ci_high", "p_adjusted"]


def convergence(audit: Audit, id: int) -> pd.DataFrame:
    """Give the solver's path on a candidate's problem.

    Parameters
    ----------
    audit : Audit
        One that still has its rows.
    id : int
        The candidate. For the game, it must have a band.

    Returns
    -------
    DataFrame
        By round, the `gap`, `size`, `fid`, `λ_low` and `λ_high` of the game's running means, with the audit's
        oracle. For LIN-FID, the `loss`, `size` and `fid` by step. `plots.convergence` draws it.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> list(convergence(audit, audit.candidates.query("status == 'ok' and not size_free").index[0]))
    ['gap', 'size', 'fid', 'λ_low', 'λ_high']
    """
    return audit._path(id)


@jax.jit
def _iterates(oracle: Oracle, costs: Float[Array, "cells"], prices: Float[Array, "rounds"]) -> Array:
    return jax.lax.map(lambda price: jnp.asarray(oracle(0 * costs, costs + price)) > 0.5, prices)


def _written(space: Space, game: Game, members: np.ndarray, is_least_squares: bool) -> list[Subgroup]:
    """With least squares, all iterates are cuts along one direction."""
    if not is_least_squares:
        return [as_subgroup(space, inside) for inside in members]
    theta = fitted_directions(space, -game.costs[None, : len(space.share)] * space.share) / space.oracle.spread
    return list(space.design.readable(space.design.rebased(theta).repeat(len(members), 0), members))


def menu(audit: Audit, id: int) -> pd.DataFrame:
    """List the distinct subgroups that the game played on a candidate's problem, and measure each on held-out rows.

    Parameters
    ----------
    audit : Audit
        One that still has its rows. The game has its oracle and its settings, whatever its `method` was.
    id : int
        The candidate. It must have a band.

    Returns
    -------
    DataFrame
        A row for each `subgroup`, the smallest first, with the `rounds` in which it was played, its `train_size` and
        `train_fid`, and whether it is `in_band`. The other columns are held-out ones of `candidates`, and the p-values
        are adjusted over this table. Iterates that hold nobody or everyone are left out.

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="game", checks=())
    >>> table = menu(audit, audit.candidates.query("status == 'ok' and not size_free").index[0])
    >>> table["train_size"].is_monotonic_increasing
    True
    """
    audit, id = audit._single(id)
    if (run := audit.run).lead(id) or not isinstance(check := run.tallied.check, ImportanceCheck):
        raise InputError("Only a candidate of importances has a game. Choose one that has a band, and is no LIN-FID.")
    space, candidate = run.tallied.training.space, run.confirmed.candidates.loc[id]
    with run.resumed():
        game = game_of(run, check, id)
        prices, times = np.unique(np.asarray(game.result.menu)[: int(game.result.rounds)], return_counts=True)
        played = np.asarray(arrays.run(_iterates, as_argument(game.oracle), game.costs, prices))[:, : len(space.share)]
        members, place = np.unique(played, axis=0, return_inverse=True)
        rounds, sizes = np.bincount(place.ravel(), times).astype(int), members @ space.share
        kept = [at for at in np.argsort(sizes, kind="stable") if 0 < members[at].sum() < len(space.share)]
        if not kept:
            raise InputError(f"Every iterate of candidate {id}'s game held nobody or everyone. Choose another.")
        subgroups = _written(space, game, members[kept], run.options.oracle is None)
        tests = Tests(subgroups, run.confirmed.columns[[id] * len(kept)])
        figures = with_impact(estimate(run.tallied, run.tallied.held_out, tests), np.ones(len(kept)))
    means = -candidate["direction"] * game.costs[: len(space.share)]
    training = {
        "subgroup": list(map(str, subgroups)),
        "rounds": rounds[kept],
        "train_size": sizes[kept],
        "train_fid": members[kept] @ (space.share * means) / sizes[kept] - space.share @ means,
        "in_band": in_band(sizes[kept], Band(candidate["band_low"], candidate["band_high"], np.array(False))),
    }
    return pd.DataFrame(training).join(figures.assign(p_adjusted=by_holm(figures))[_MEASURED])
