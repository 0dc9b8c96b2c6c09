"""A benchmark's table in short, and as a picture."""

import itertools
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONTENDER = ["data", "solver", "oracle", "rule"]
PROBLEM = ["feature", "band_low", "band_high", "direction"]
COLUMNS = [
    *CONTENDER, *PROBLEM, "round", "seconds", "compile_seconds", "gap", "size", "fid", "best_fid", "share_of_best",
    "stopped", "played", "tolerance", "share_of_bound",
]  # fmt: skip
_GAP_LABELS = {"game": "median duality gap / μ·α_L", "LIN-FID": "median gap to the best FID"}
_LEAST_GAP = 1e-4
"""A gap of 0 is drawn here, since the axis is logarithmic."""


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Give one row for each contender.

    Parameters
    ----------
    table : DataFrame
        From `games` or `linear`, or several of those concatenated.

    Returns
    -------
    DataFrame
        By data, solver, oracle and rule: the share of problems that `converged`; the median `rounds` that those took,
        and the `seconds` at the next reading; the median last `gap`; and the mean last `share_of_best` and
        `share_of_bound`. A game that has converged is in equilibrium for its oracle, which may be far from the best.

    Examples
    --------
    >>> from fidjax.benchmark import games
    >>> table = games({"debt": [(age - 20.0) ** 2 for age in range(50)]}, {"age": range(50)})
    >>> summary(table).index.get_level_values("rule").tolist()
    ['default', 'paper']
    """
    last = table.drop_duplicates(CONTENDER + PROBLEM, keep="last").groupby(CONTENDER, sort=False)
    first_stop = table[table["stopped"]].drop_duplicates(CONTENDER + PROBLEM).groupby(CONTENDER, sort=False)
    figures = last.agg(
        converged=("stopped", "mean"),
        gap=("gap", "median"),
        share_of_best=("share_of_best", "mean"),
        share_of_bound=("share_of_bound", "mean"),
    )
    times = first_stop.agg(rounds=("played", "median"), seconds=("seconds", "median"))
    return figures.join(times)[["converged", "rounds", "seconds", "gap", "share_of_best", "share_of_bound"]]


def plot(table: pd.DataFrame, figure: "Figure | None" = None) -> "Figure":
    """Draw the gap and the FID against rounds and against time, with a line for each contender.

    Parameters
    ----------
    table : DataFrame
        From `games` or `linear`, or several of those concatenated. Each data set and solver gets a row of panels.
    figure : matplotlib Figure, optional
        An empty figure to draw on. By default, a new one.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> from fidjax.benchmark import games
    >>> table = games({"debt": [(age - 20.0) ** 2 for age in range(50)]}, {"age": range(50)})
    >>> len(plot(table).axes)
    4
    """
    from matplotlib import pyplot, ticker

    from fidjax.plots.style import axes, text

    panels = table.groupby(["data", "solver"], sort=False)
    figure = figure or pyplot.figure(figsize=(14, 3.2 * len(panels)), layout="constrained")
    for ((data, solver), panel), row in zip(panels, figure.subplots(len(panels), 4, squeeze=False), strict=True):
        by_round = panel.groupby(["oracle", "rule", "round"], sort=False)
        paths = by_round.agg(seconds=("seconds", "first"), gap=("gap", "median"), fid=("share_of_best", "mean"))
        paths = paths.assign(gap=paths["gap"].clip(_LEAST_GAP)).reset_index().groupby(["oracle", "rule"], sort=False)
        labels = {"gap": _GAP_LABELS[solver], "fid": "mean FID, as a share of the best known"}
        for ax, (y, x) in zip(map(axes, row), ((y, x) for y in labels for x in ("round", "seconds")), strict=True):
            lines = [ax.plot(path[x], path[y], marker="o", markersize=2)[0] for _, path in paths]
            ax.set(xlabel=x, xscale="log", ylabel=labels[y], yscale="log" if y == "gap" else "linear")
            # The default labels of a short logarithmic axis run into each other.
            ax.xaxis.set_major_locator(
                ticker.LogLocator(subs=(1, 3) if panel[x].max() < 200 * panel[x].min() else (1,))
            )
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter(ticker.NullFormatter())
        for ax, tolerance in itertools.product(row[:2], panel.loc[panel["tolerance"] > 0, "tolerance"].unique()):
            ax.axhline(tolerance, color="grey", linestyle=":", linewidth=1)
            ax.annotate("tolerance", (0.01, tolerance), xycoords=ax.get_yaxis_transform(), color="grey", va="bottom")
        row[0].set_title(text(f"{data}: {solver}"), loc="left")
        names = [text(f"{oracle}, {rule}", 30, 2) for (oracle, rule), _ in paths]
        row[-1].legend(lines, names, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    return figure
