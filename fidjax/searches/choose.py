"""Run the chosen searches over every column, band and sign, and keep each problem's winner."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from fidjax import runtime
from fidjax.engine.climb import SLOTS
from fidjax.engine.objective import Amounts, impact_factor
from fidjax.engine.sweep import upper_bounds
from fidjax.errors import name_of
from fidjax.notices import step
from fidjax.searches.climb import Climb, Ids
from fidjax.searches.complexity import charge
from fidjax.searches.custom import choices_of, run_search
from fidjax.searches.game import oracle_members, own_oracle, play_games
from fidjax.searches.options import Options
from fidjax.searches.outcome import NO_DISPARITY, NO_SUBGROUP, OK, Choice, Label, Searched
from fidjax.searches.problems import Found, Problems, Space, pad
from fidjax.searches.rules import search_rules
from fidjax.searches.thresholds import as_found, game_directions, refined_directions, sorts_in_a_block

RULE_TOLERANCE = 0.02
"""A rule wins over a threshold if its objective is within this share of the threshold's."""
_MAX_COLUMNS = 256
"""The columns that a CPU searches at once, for its caches. An accelerator takes as many as fit."""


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


def _prefers_rule(
    problems: Problems, rules: Climb, thresholds: Found, prices: Float[np.ndarray, "problems"]
) -> Bool[np.ndarray, "problems"]:
    """A threshold must gain more than the price of its further terms."""
    plain, strong = rules.values, thresholds.value
    with np.errstate(divide="ignore", invalid="ignore"):
        # Within a band the objective is the effect, and the two have much the same size.
        factor = np.where(problems.limits.size_free, 1, impact_factor(rules.totals(rules.cells.share)))
        gain = factor**2 * (strong * np.abs(strong) - plain * np.abs(plain))
        is_dear = (prices > 0) & (gain < prices * (thresholds.length - rules.lengths))
        return (plain >= strong - RULE_TOLERANCE * np.abs(strong)) | is_dear


def _winners(problems: Problems, options: Options, noise: Float[np.ndarray, "columns"]) -> list[tuple[Found, Ids]]:
    """Each search that wins some problems, and those problems. Only "best" charges for complexity."""
    everything = np.arange(len(problems))
    if options.method == "game":
        return [(as_found("game", problems, game_directions(problems)), everything)]
    if options.method in ("rule", "marginal"):
        rules, method = search_rules(problems, 1 if options.method == "marginal" else SLOTS, options.max_rules)
        return [(rules.found(method), everything)]
    _ = problems.space.bins, problems.space.design  # here, so that their notes come in one order
    with runtime.meanwhile(lambda: game_directions(problems)) as game:
        rules, method = search_rules(problems, SLOTS, options.max_rules)
        refined = refined_directions(problems, game(), rules, options.seed)
    thresholds = as_found("threshold", problems, refined)
    if options.method == "threshold":
        return [(thresholds, everything)]
    prices = charge(len(problems.space.profiles.columns)) * noise[problems.column] ** 2
    is_rule = _prefers_rule(problems, rules, thresholds, prices)
    # Only a size-free rule can do without conditions. In a band, they make its size.
    is_simplified = is_rule & problems.limits.size_free & (prices > 0) & np.isfinite(rules.values)
    simplified = rules.simplified(prices, among=is_simplified)
    return [(simplified.found(method), everything[is_rule]), (thresholds, everything[~is_rule])]


@runtime.one_blas_thread()
def choose(problems: Problems, options: Options, noise: Float[np.ndarray, "columns"] | float = 0.0) -> list[Choice]:
    """By our own searches. `noise` is the standard error of everyone's mean, which turns an impact into a z-score."""
    varies = np.asarray(problems.totals.any(1))[problems.column]
    choices = [Choice(NO_SUBGROUP if one else NO_DISPARITY) for one in varies]
    for found, won in _winners(problems, options, np.broadcast_to(noise, len(problems.totals))):
        ids = won[varies[won] & np.isfinite(found.value[won])]
        subgroups = found.subgroups(ids)
        for at, subgroup, size, fid in zip(ids, subgroups, *problems.measured(ids, subgroups), strict=True):
            choices[at] = Choice(OK, found.method, subgroup, size, fid)
    return choices


def bounds_of(problems: Problems) -> Float[np.ndarray, "problems"]:
    def take(ids: np.ndarray) -> tuple[np.ndarray]:
        column, side = np.divmod(ids, 2)
        return (pad((2 * side - 1)[:, None] * problems.totals[column], 1),)

    count, share = 2 * len(problems.totals), pad(problems.space.share)
    block = sorts_in_a_block(len(share))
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
    elif (maker := options.oracle) is not None:

        def members_of(asked: Problems) -> np.ndarray:
            return oracle_members(
                asked, oracle if oracle and asked is problems else own_oracle(maker, asked.space, options.seed)
            )

        choices = choices_of(problems, members_of, f"oracle ({name_of(maker)})")
    else:
        choices = choose(problems, options, columns.noise)
    figures = {"train_bound": bounds_of(problems)}
    if options.method == "game":
        figures |= play_games(problems, means + columns.offsets, columns.scales, options.game, oracle)
    return Searched.of(problems, choices, None, **figures)


def search_means(space: Space, columns: MeanColumns, options: Options) -> Searched:
    """A row for each column × band × sign."""
    count = len(columns.labels)
    # A user's search or oracle gives every problem's memberships at once.
    is_own = callable(options.method) or options.oracle is not None
    bytes_each = 64 * len(space.share) * (len(options.listed_bands) if is_own else 1)
    most = max(1, min(_MAX_COLUMNS if runtime.current().on_cpu else count, runtime.current().host_budget // bytes_each))
    pieces = []
    with step("Searching" if count > most else None, count) as advance:
        for at in np.array_split(np.arange(count), -(-count // most)):
            pieces.append(_search_piece(space, columns.take(at), options))
            advance(len(at))
    table = pd.concat([piece.table for piece in pieces], ignore_index=True)
    return Searched(table, [subgroup for piece in pieces for subgroup in piece.subgroups])
