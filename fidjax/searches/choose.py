"""Run the chosen searches over every column, band and sign, and keep each problem's winner."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.encoding.subgroups import Rule
from fidjax.engine.objective import Amounts, impact_factor, in_band
from fidjax.engine.sweep import upper_bounds
from fidjax.errors import name_of
from fidjax.notices import step
from fidjax.searches.complexity import charge, length, pruned_rule
from fidjax.searches.custom import choices_of, run_search
from fidjax.searches.game import oracle_members, own_oracle, play_games
from fidjax.searches.options import Options
from fidjax.searches.outcome import NO_DISPARITY, NO_SUBGROUP, OK, Choice, Label, Searched
from fidjax.searches.problems import Found, Problems, Space, pad
from fidjax.searches.rules import search_rules
from fidjax.searches.thresholds import as_found, game_directions, refined_directions

RULE_TOLERANCE = 0.02
"""A rule wins over a threshold if its objective is within this share of the threshold's."""
_MAX_COLUMNS = 256
"""That are searched at once on a CPU, for its caches. An accelerator takes as many as fit."""


@dataclass(frozen=True)
class MeanColumns:
    """Quantities whose subgroup means are searched."""

    labels: list[Label]
    sums: Float[np.ndarray, "cells columns"]
    """Of the values less `offsets`, per unit of all mass."""
    offsets: Float[np.ndarray, "columns"]
    scales: Float[np.ndarray, "columns"]
    """The feature's mean absolute importance."""
    noise: Float[np.ndarray, "columns"] | float = 0.0
    """The standard error of everyone's mean. Without it, complexity costs nothing."""

    def plain_sums(self, mass: Float[np.ndarray, "cells"]) -> Float[np.ndarray, "cells columns"]:
        """Of the values themselves, as `cell_sums` gives them."""
        return self.sums * mass.sum() + mass[:, None] * self.offsets

    def take(self, at: np.ndarray) -> "MeanColumns":
        labels, noise = [self.labels[k] for k in at], np.broadcast_to(self.noise, len(self.labels))[at]
        return MeanColumns(labels, self.sums[:, at], self.offsets[at], self.scales[at], noise)


def _contenders(problems: Problems, options: Options) -> list[Found]:
    if options.method == "game":
        return [as_found("game", problems, game_directions(problems))]
    rules = search_rules(problems, 1 if options.method == "marginal" else 3, options.max_rules)
    if options.method in ("rule", "marginal"):
        return [rules]
    refined = refined_directions(problems, game_directions(problems), rules, options.seed)
    thresholds = as_found("threshold", problems, refined)
    return [thresholds] if options.method == "threshold" else [rules, thresholds]


@dataclass(frozen=True)
class _Judge:
    """Weighs a subgroup's objective against its length. `noise` turns an impact into z."""

    problems: Problems
    noise: Float[np.ndarray, "columns"]

    @property
    def price(self) -> float:
        """Of a condition, in z²."""
        return charge(len(self.problems.space.profiles.columns))

    def _z_squared(self, at: int, impact: float) -> float:
        return np.sign(impact) * (impact / self.noise[self.problems.column[at]]) ** 2

    def prefers_rule(self, at: int, rules: Found, thresholds: Found) -> bool:
        plain, strong, band = rules.value[at], thresholds.value[at], self.problems.limits.take(at)
        if plain >= strong - RULE_TOLERANCE * abs(strong):
            return True
        if not (np.isfinite(plain) and self.noise[self.problems.column[at]] > 0 and thresholds.terms is not None):
            return False
        # Within a band the objective is the effect, and the two have much the same size.
        size = self.problems.space.members(rules.subgroup(at)) @ self.problems.space.share
        factor = 1.0 if band.size_free else impact_factor(size)
        gain = self._z_squared(at, strong * factor) - self._z_squared(at, plain * factor)
        return gain < self.price * (thresholds.terms[at] - length(rules.subgroup(at)))

    def pruned(self, at: int, rule: Rule) -> Rule:
        """Only a size-free rule can do without conditions. In a band, they make its size."""
        problems, band = self.problems, self.problems.limits.take(at)

        def z_squared(one: Rule) -> float:
            members = problems.space.members(one)
            size = members @ problems.space.share
            if not in_band(size, band):
                return -np.inf
            return self._z_squared(at, problems.sign[at] * problems.effect(at, members) * impact_factor(size))

        is_free = band.size_free and self.noise[problems.column[at]] > 0
        return pruned_rule(rule, z_squared, self.price) if is_free else rule


@runtime.one_blas_thread()
def choose(problems: Problems, options: Options, noise: Float[np.ndarray, "columns"] | float = 0.0) -> list[Choice]:
    """By our own searches. Only "best" charges for complexity; the others give what their names promise."""
    contenders, space = _contenders(problems, options), problems.space
    judge = _Judge(problems, np.broadcast_to(noise, len(problems.totals)))
    plainest, strongest = contenders[0], contenders[-1]

    def winner(at: int) -> Choice:
        if not problems.totals[problems.column[at]].any():
            return Choice(NO_DISPARITY)
        if not np.isfinite(max(plainest.value[at], strongest.value[at])):
            return Choice(NO_SUBGROUP)
        found = plainest if plainest is strongest or judge.prefers_rule(at, plainest, strongest) else strongest
        subgroup = found.subgroup(at)
        if options.method == "best" and isinstance(subgroup, Rule):
            subgroup = judge.pruned(at, subgroup)
        members = space.members(subgroup)
        return Choice(OK, found.method, subgroup, members @ space.share, problems.effect(at, members))

    return [winner(at) for at in range(len(problems))]


def _bounds(problems: Problems) -> Float[np.ndarray, "problems"]:
    def take(ids: np.ndarray) -> tuple[np.ndarray]:
        column, side = np.divmod(ids, 2)
        return (pad((2 * side - 1)[:, None] * problems.totals[column], 1),)

    count, share = 2 * len(problems.totals), pad(problems.space.share)
    block = runtime.block_size(80 * len(share), count, 64)
    bounds = runtime.map_blocks(upper_bounds, count, take, (share, problems.bands.low), block=block)
    return problems.sign * bounds[2 * problems.column + problems.side, problems.band]


def _search_piece(space: Space, columns: MeanColumns, options: Options) -> Searched:
    means = columns.sums.sum(0)
    totals = np.ascontiguousarray(columns.sums.T - means[:, None] * space.share)
    # Rounding must not pass for a disparity.
    totals[np.abs(totals).sum(1) <= 1e-14 * columns.scales] = 0
    problems = Problems.grid(space, Amounts(totals), options.bands)
    oracle = None if options.oracle is None else own_oracle(options.oracle, space, options.seed)
    if callable(options.method):
        choices = run_search(options.method, problems, columns.labels, columns.plain_sums(space.mass), options.seed)
    elif oracle is not None:
        choices = choices_of(problems, oracle_members(problems, oracle), f"oracle ({name_of(options.oracle)})")
    else:
        choices = choose(problems, options, columns.noise)
    figures = {"train_bound": _bounds(problems)}
    if options.method == "game":
        figures |= play_games(problems, means + columns.offsets, columns.scales, options.game, oracle)
    return Searched.of(problems, choices, None, **figures)


def search_means(space: Space, columns: MeanColumns, options: Options) -> Searched:
    """A row for each column × band × sign."""
    count = len(columns.labels)
    # A user's search or oracle gives every problem's memberships at once.
    is_own = callable(options.method) or options.oracle is not None
    bytes_each = 64 * len(space.share) * (len(options.listed_bands) if is_own else 1)
    most = max(1, min(_MAX_COLUMNS if runtime.current().on_cpu else count, runtime.current().budget // bytes_each))
    pieces = []
    with step("Searching" if count > most else None, count) as advance:
        for at in np.array_split(np.arange(count), -(-count // most)):
            pieces.append(_search_piece(space, columns.take(at), options))
            advance(len(at))
    table = pd.concat([piece.table for piece in pieces], ignore_index=True)
    return Searched(table, [subgroup for piece in pieces for subgroup in piece.subgroups])
