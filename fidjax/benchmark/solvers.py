"""The game and LIN-FID as contenders, on a user's tables."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array

from fidjax.benchmark.clock import ClockReading, Contender, timed_path
from fidjax.benchmark.results import COLUMNS
from fidjax.encoding.profiles import Profiles, attribute_kinds
from fidjax.engine import (
    PAPER_BANDS,
    PAPER_GAME,
    PAPER_LINEAR,
    GameSettings,
    Grams,
    LinearSettings,
    cell_grams,
    cell_sums,
    least_squares,
    solve_linear,
)
from fidjax.engine.arrays import AnyArray, require
from fidjax.engine.game import posing as game_posing
from fidjax.engine.game import rounds
from fidjax.engine.linfid import posing, sigmoid, steps
from fidjax.engine.linfid.subgroups import Subgroup
from fidjax.engine.loop import over_grid
from fidjax.engine.objective import Amounts, Band, as_bands, in_band
from fidjax.engine.oracle import NO_MEMBERSHIPS
from fidjax.errors import InputError
from fidjax.searches.choose import bounds_of
from fidjax.searches.game import own_oracle
from fidjax.searches.options import OracleMaker
from fidjax.searches.problems import Problems, Space
from fidjax.searches.rules import search_rules
from fidjax.searches.thresholds import game_directions, refined_directions
from fidjax.tables.frames import numbers
from fidjax.tables.opening import open_source
from fidjax.tables.rows import Role, check_aligned
from fidjax.tables.schema import schema_of
from fidjax.tables.sources import whole
from fidjax.types import Name, TableLike

Settings = TypeVar("Settings", GameSettings, LinearSettings)
GameRule: TypeAlias = GameSettings | game_posing.Player | tuple[GameSettings, game_posing.Player]
LinearRule: TypeAlias = (
    LinearSettings | optax.GradientTransformation | tuple[LinearSettings, optax.GradientTransformation]
)
Bands: TypeAlias = Sequence[tuple[float, float]]


class _Cells(NamedTuple):
    space: Space
    cell: np.ndarray
    """Of each row."""


def _tables(**tables: TableLike) -> list[pd.DataFrame]:
    sources = {name: open_source(table, name) for name, table in tables.items()}
    check_aligned([(name, Role(source, [])) for name, source in sources.items()])
    return [whole(source) for source in sources.values()]


def _cells(sensitive: pd.DataFrame) -> _Cells:
    profiles, cell = Profiles.of(sensitive, attribute_kinds(schema_of(sensitive, ()))).distinct()
    return _Cells(Space(profiles, np.bincount(cell).astype(float)), cell)


def _split_rule(rule: GameRule | LinearRule, kind: type[Settings]) -> tuple[Settings, game_posing.Player | None]:
    if isinstance(rule, kind):
        return rule, None
    return (rule[0], rule[1]) if isinstance(rule, tuple) and isinstance(rule[0], kind) else (kind(), rule)


def _tidy(
    paths: dict[tuple[str, str], pd.DataFrame], features: list[Name], bands: Band, known: np.ndarray, bound: np.ndarray
) -> pd.DataFrame:
    """Name each path's problems. `known` is the best FID of our own searches for each, times its sign."""
    if not paths:
        raise InputError("There is nothing to compare. Give at least one rule, and one oracle or subgroup function.")
    table = pd.concat(paths, names=["oracle", "rule", "problem"]).reset_index()
    feature, band, side = np.unravel_index(table["problem"], (len(features), len(bands.low), 2))
    reached = (2 * side - 1) * table["best_fid"]
    best, bound = (
        np.fmax(reached.groupby(table["problem"]).transform("max"), known[table["problem"]]),
        bound[table["problem"]],
    )
    return table.assign(
        feature=pd.Series(features, dtype=object).to_numpy()[feature],
        band_low=bands.low[band],
        band_high=bands.high[band],
        direction=2 * side - 1,
        share_of_best=(reached / best).fillna(0).clip(0).where(best > 0),
        share_of_bound=(reached / bound).fillna(0).clip(0).where(bound > 0),
    )


def _yardsticks(space: Space, sums: np.ndarray, bands: Band) -> tuple[np.ndarray, np.ndarray]:
    """For each problem, times its sign: the better of the rule's and the threshold's FID, and what none can pass."""
    totals = np.ascontiguousarray(sums.T - sums.sum(0)[:, None] * space.share) / space.mass.sum()
    problems = Problems.grid(space, Amounts(totals), bands)
    rules = search_rules(problems).climb
    thresholds = refined_directions(problems, game_directions(problems), rules, seed=0)
    return np.maximum(rules.values, thresholds.value), problems.sign * bounds_of(problems)


def _flat(grid: Array) -> Array:
    return grid.reshape(np.prod(grid.shape[:3]), *grid.shape[3:])


@jax.jit
def _pose_games(rules: game_posing.GameRules, features: game_posing.Feature, bands: Band) -> game_posing.GameProblem:
    return jax.tree.map(_flat, over_grid(functools.partial(game_posing.pose, rules), features, bands))


def _game_step(
    game: game_posing.GameProblem, state: rounds.GameState, _: ClockReading
) -> tuple[rounds.GameState, ClockReading]:
    state, shown = rounds.next_state(game, state)
    return state, ClockReading(shown.gap, shown.size, shown.fid, state.best.fid, state.done)


def games(
    importances: TableLike,
    sensitive: TableLike,
    *,
    oracles: Mapping[str, OracleMaker] | None = None,
    rules: Mapping[str, GameRule] | None = None,
    bands: Bands = PAPER_BANDS,
    name: str = "data",
) -> pd.DataFrame:
    """Time the game for each oracle and step rule, over every feature, band and direction.

    Parameters
    ----------
    importances : table
        A number for each row and feature, such as `fidjax.explain` gives.
    sensitive : table
        The rows' sensitive attributes.
    oracles : dict, optional
        By name, a scikit-learn estimator, or a function that makes an oracle from (profiles, mass). By default,
        `engine.least_squares`.
    rules : dict, optional
        By name, an `engine.GameSettings`; a schedule or an optax transformation, as the `player` of
        `engine.solve_games`; or a pair of settings and player. By default, our settings and the paper's.
    bands : list of (low, high) shares, default engine.PAPER_BANDS
        The bands of the subgroups' size.
    name : str, default "data"
        The data's name, for the column `data`.

    Returns
    -------
    DataFrame
        A row for each contender, problem and reading of the clock, until all its problems have stopped.

        - `data`, `solver`, `oracle`, `rule`: the contender.
        - `feature`, `band_low`, `band_high`, `direction`: the problem.
        - `round`, `seconds`: how far the whole batch has come. `compile_seconds` came on top of that.
        - `gap`: the duality gap, as a multiple of μ·α_L. The paper stops at 0.05.
        - `size`, `fid`: those of the running mixture of subgroups.
        - `best_fid`: the most extreme FID inside the band so far, or NaN.
        - `share_of_best`: that, over the best that our rules, our thresholds or any contender reached.
        - `share_of_bound`: the same, over the FID that no set of cells can pass.
        - `stopped`, `played`: whether the gap is within the `tolerance`, and the rounds that the problem itself has
          had. Its figures then stay as they were.

    Examples
    --------
    >>> age = np.arange(1000) % 50
    >>> table = games({"debt": (age - 20.0) ** 2}, {"age": age}, rules={"adam": optax.adam(0.3)})
    >>> table.groupby("rule")["stopped"].any().to_dict()
    {'adam': True}
    """
    values, attributes = _tables(importances=importances, sensitive=sensitive)
    (space, cell), matrix, (limits, _) = _cells(attributes), numbers(values, "The importances"), as_bands(bands)
    cells, scale, paths = cell_sums(cell, matrix), np.abs(matrix).mean(0), {}
    gap_unit = np.repeat(np.outer(scale, limits.low), 2)
    for oracle_name, maker in ({"least squares": least_squares} if oracles is None else oracles).items():
        oracle = own_oracle(maker, space, seed=0)
        for rule_name, rule in ({"default": GameSettings(), "paper": PAPER_GAME} if rules is None else rules).items():
            settings, player = _split_rule(rule, GameSettings)
            pose = functools.partial(
                _pose_games, *game_posing.set_up(oracle, cells.mass, cells.sums, scale, settings, player), limits
            )
            path = timed_path(Contender(pose, 0, rounds.first_state, _game_step, settings.rounds))
            require(path["gap"].notna().to_numpy(), NO_MEMBERSHIPS)
            paths[oracle_name, rule_name] = path.assign(
                gap=path["gap"] / gap_unit[path.index], tolerance=settings.tolerance
            )
    yardsticks = _yardsticks(space, np.asarray(cells.sums), limits)
    return _tidy(paths, list(values.columns), limits, *yardsticks).assign(data=name, solver="game")[COLUMNS]


def _pose_linear(posed: posing.Posed, bands: Band) -> steps.LinearProblem:
    def one(feature: tuple[steps.Coefficient, AnyArray], sign: Array, band: Band) -> tuple[object, ...]:
        target, fitted = feature
        starts = posed.starts.for_problem(fitted, sign, posed.shared.settings.crisp)
        return target, sign, band, jax.tree.map(lambda leaf: leaf[0], starts)

    return steps.LinearProblem(
        posed.shared, *jax.tree.map(_flat, over_grid(one, (posed.coefficients, posed.fitted), bands))
    )


def _linear_step(
    problem: steps.LinearProblem, state: steps.LinearState, last: ClockReading
) -> tuple[steps.LinearState, ClockReading]:
    state, shown = steps.next_state(problem, state)
    is_better = in_band(shown.size, problem.band) & ~(problem.sign * shown.fid <= problem.sign * last.best_fid)
    return state, ClockReading(
        last.gap, shown.size, shown.fid, jnp.where(is_better, shown.fid, last.best_fid), state.done
    )


def _linear_path(posed: posing.Posed, bands: Band) -> pd.DataFrame:
    axes = steps.LinearProblem._make([None, 0, 0, 0, 0])
    pose = functools.partial(jax.jit(_pose_linear), posed, bands)
    return timed_path(Contender(pose, axes, steps.first_state, _linear_step, posed.shared.settings.steps))


def linear(
    X: TableLike,
    y: TableLike,
    sensitive: TableLike,
    *,
    subgroups: Mapping[str, tuple[Subgroup, posing.Start | None]] | None = None,
    rules: Mapping[str, LinearRule] | None = None,
    bands: Bands = PAPER_BANDS,
    link: str = "linear",
    name: str = "data",
) -> pd.DataFrame:
    """Time LIN-FID for each subgroup function and step rule, over every feature, band and direction, from one start.

    Parameters
    ----------
    X : table
        The regression's features, as numbers.
    y : a number for each row
        Its target.
    sensitive : table
        The rows' sensitive attributes. A subgroup function gets them as the `profiles` of `fidjax.SearchInput`.
    subgroups : dict, optional
        By name, a pair of the `subgroup` and the `start` of `engine.solve_linear`. By default, the sigmoid.
    rules : dict, optional
        By name, an `engine.LinearSettings`, an optax optimiser, or a pair of them. By default, our settings and
        the paper's.
    bands : list of (low, high) shares, default engine.PAPER_BANDS
        The bands of the subgroups' size.
    link : {"linear", "logit"}, default "linear"
        As in `engine.cell_grams`.
    name : str, default "data"
        The data's name, for the column `data`.

    Returns
    -------
    DataFrame
        As `games` gives it. `oracle` names the subgroup function, `round` counts the optimiser's steps, and `size`
        and `fid` are the soft subgroup's. LIN-FID has no duality gap, so `gap` is 1 − `share_of_best`, for
        which `engine.solve_linear` is among the contenders. It has no bound.

    Examples
    --------
    >>> age, x = np.arange(1000) % 50, np.random.default_rng(0).normal(size=1000)
    >>> table = linear({"x": x}, x * (age > 40), {"age": age}, rules={"sgd": optax.sgd(0.1)}, bands=[(0.1, 0.2)])
    >>> bool(table["best_fid"].max() > 0.5)
    True
    """
    features, target, attributes = _tables(X=X, y=y, sensitive=sensitive)
    (space, cell), (limits, _), paths = _cells(attributes), as_bands(bands), {}
    grams: Grams = cell_grams(cell, numbers(features, "X"), numbers(target, "y").ravel(), link=link)
    subgroups = {"sigmoid": (sigmoid, None)} if subgroups is None else subgroups
    rules = {"default": LinearSettings(), "paper": PAPER_LINEAR} if rules is None else rules
    for (subgroup_name, (subgroup, start)), (rule_name, rule) in itertools.product(subgroups.items(), rules.items()):
        settings, optimiser = _split_rule(rule, LinearSettings)
        posed = posing.set_up(space.design.matrix, grams, settings, optimiser, subgroup, start, seed=0)
        paths[subgroup_name, rule_name] = _linear_path(posed, limits)
    known = np.ravel(solve_linear(space.design.matrix, grams, bands).fid * np.array([-1, 1]))
    table = _tidy(paths, list(features.columns), limits, known, np.full(len(known), np.nan))
    return table.assign(tolerance=np.nan, data=name, solver="LIN-FID", gap=1 - table["share_of_best"])[COLUMNS]
