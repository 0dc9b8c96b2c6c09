"""Run the chosen searches over every column, band and sign, and keep each problem's winner."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.sweep import upper_bounds
from fidjax.notices import step
from fidjax.searches.game import play_games
from fidjax.searches.options import Options
from fidjax.searches.problems import Found, Problems, Space, pad
from fidjax.searches.rules import search_rules
from fidjax.searches.thresholds import as_found, game_directions, refined_directions

RULE_TOLERANCE = 0.02
"""A rule wins over a threshold if its objective is within this share of the threshold's."""
NO_SUBGROUP = "no subgroup found in the band"
_MAX_COLUMNS = 256


def _contenders(problems: Problems, options: Options) -> list[Found]:
    if options.method == "game":
        return [as_found("game", problems, game_directions(problems))]
    rules = search_rules(problems, 1 if options.method == "marginal" else 3, options.max_rules)
    if options.method in ("rule", "marginal"):
        return [rules]
    refined = refined_directions(problems, game_directions(problems), rules, options.seed)
    thresholds = as_found("threshold", problems, refined)
    return [thresholds] if options.method == "threshold" else [rules, thresholds]


def _bounds(problems: Problems) -> Float[np.ndarray, "problems"]:
    def take(ids: np.ndarray) -> tuple[np.ndarray]:
        return (pad((2 * (ids % 2) - 1)[:, None] * problems.totals[ids // 2], 1),)

    count, share = 2 * len(problems.totals), pad(problems.space.share)
    block = runtime.block_size(80 * len(share), count, 64)
    bounds = runtime.map_blocks(upper_bounds, count, take, (share, problems.bands[:, 0]), block=block)
    return problems.sign * bounds[2 * problems.column + (problems.sign + 1) // 2, problems.band]


def grid_table(problems: Problems) -> pd.DataFrame:
    bands = problems.own_bands(slice(None))
    columns = {"band_low": bands[:, 0], "band_high": bands[:, 1], "size_free": bands[:, 2] > 0}
    return pd.DataFrame({**columns, "direction": problems.sign})


def _search_piece(problems: Problems, options: Options) -> tuple[pd.DataFrame, list[Subgroup | None]]:
    contenders = _contenders(problems, options)
    bar = contenders[-1].value - RULE_TOLERANCE * np.abs(contenders[-1].value)
    subgroups: list[Subgroup | None] = []
    rows: list[tuple[str, str | None, float, float]] = []
    for at in range(len(problems)):
        found = contenders[0] if contenders[0].value[at] >= bar[at] else contenders[-1]
        total = problems.totals[problems.column[at]]
        if not total.any() or not np.isfinite(found.value[at]):
            subgroups.append(None)
            rows.append((NO_SUBGROUP if total.any() else "same mean for every profile", None, np.nan, np.nan))
            continue
        subgroups.append(subgroup := found.subgroup(at))
        members = subgroup.members(problems.space.profiles)
        size = members @ problems.space.share
        rows.append(("ok", found.method, size, members @ total / size))
    table = pd.DataFrame(rows, columns=["status", "method", "train_size", "train_fid"])
    return grid_table(problems).join(table).assign(train_bound=_bounds(problems)), subgroups


def search_columns(
    space: Space,
    sums: Float[np.ndarray, "cells columns"],
    offsets: Float[np.ndarray, "columns"],
    scales: Float[np.ndarray, "columns"],
    options: Options,
) -> tuple[pd.DataFrame, list[Subgroup | None]]:
    """A row for each column × band × sign. `sums` are of the values less `offsets`, per unit of all weight."""
    count = sums.shape[1]
    most = max(1, min(_MAX_COLUMNS, runtime.current().budget // (64 * len(space.share))))
    tables, subgroups = [], []
    with step("Searching" if count > most else None, count) as advance:
        for columns in np.array_split(np.arange(count), -(-count // most)):
            means = sums[:, columns].sum(0)
            totals = np.ascontiguousarray(sums[:, columns].T - means[:, None] * space.share)
            # Rounding must not pass for a disparity.
            totals[np.abs(totals).sum(1) <= 1e-14 * scales[columns]] = 0
            problems = Problems.grid(space, totals, options.bands)
            table, found = _search_piece(problems, options)
            if options.method == "game":
                table = table.join(play_games(problems, means + offsets[columns], scales[columns], options.game))
            tables.append(table)
            subgroups += found
            advance(len(columns))
    return pd.concat(tables, ignore_index=True), subgroups
