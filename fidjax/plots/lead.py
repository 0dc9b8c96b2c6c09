"""One lead."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fidjax.errors import InputError
from fidjax.numerals import rough_percent
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.plots.style import FAINT, INSIDE, OUTSIDE, SIDES, axes, legend_above, nothing, text
from fidjax.results.audit import Audit


def draw_bars(details: LeadDetails, ax: Axes) -> Axes:
    table, places = details.distribution, np.arange(len(details.distribution))
    for (inside, name, colour), shift in zip(SIDES, (-0.2, 0.2), strict=True):
        ax.bar(places + shift, table["inside" if inside else "outside"], 0.4, color=colour, label=name)
    if len(table) > 3:
        ax.set_xticks(places, [text(level, 18) for level in table["level"]], rotation=35, ha="right")
    else:
        ax.set_xticks(places, [text(level, 16, 2) for level in table["level"]])
    ax.set(xlabel=text(details.across, 44, 2), ylabel="share of rows")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return legend_above(ax)


def draw_curves(table: pd.DataFrame, heights: str, across: object, drawn: str, ax: Axes) -> Axes:
    """`table` has a point for each side and each `value` or `level`."""
    if table.empty:
        return nothing(ax, "The feature's values are not known, or too few.")
    levels = list(dict.fromkeys(table["level"])) if "level" in table else []
    shift = 0.2 * (len(levels) < len(table))
    for inside, name, colour in SIDES:
        side = table[table["inside"] == inside]
        if levels:
            places = side["level"].map(levels.index).to_numpy(float) + (-shift if inside else shift)
            ax.bar(places, side[heights], 0.4, color=colour, label=name)
        else:
            ax.plot(side["value"], side[heights], "o-", color=colour, label=name, markersize=4)
    if levels:
        ax.set_xticks(range(len(levels)), [text(level, 14) for level in levels], rotation=30, ha="right")
    if table[heights].min() <= 0 <= table[heights].max():
        ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    ax.set(xlabel=text(across, 44, 2), ylabel=text(drawn, 34, 2))
    return legend_above(ax)


def _draw_carriers(table: pd.DataFrame, unit: str, ax: Axes) -> Axes:
    places, is_column = np.arange(len(table)), ~table["column"].isin(["(the attributes themselves)", "(all else)"])
    reach = (table["ci_high"] - table["gap"]).fillna(0)
    ax.barh(places, table["gap"], 0.7, color=np.where(is_column, INSIDE, FAINT), xerr=reach, ecolor=OUTSIDE)
    labels = (f"{text(row.column, 28)}: {rough_percent(row.share)}" for row in table.itertuples())
    ax.set_yticks(places, list(labels), fontsize="small")
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=text(f"gap in the output ({unit})", 30, 2))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    return ax


def evidence(audit: Audit, id: int, ax: Axes | None = None) -> Axes:
    """Draw the one picture that shows a lead's evidence, from held-out rows.

    It is the column's distribution for a fault of recording, the parts of the gap for a proxy, and otherwise a curve
    inside the subgroup beside the curve outside it.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        The lead, from the index of `leads`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule")
    >>> ax = evidence(audit, audit.leads.index[0])
    """
    if not isinstance(details := audit.details(id), LeadDetails):
        raise InputError(f"{id} is a candidate, and no lead. Draw it with distribution or dependence.")
    if len(details.carriers):
        return _draw_carriers(details.carriers, audit.info["unit"], axes(ax))
    if len(details.dependence):
        return draw_curves(details.dependence, "mean", details.across, details.drawn, axes(ax))
    return draw_bars(details, axes(ax))
