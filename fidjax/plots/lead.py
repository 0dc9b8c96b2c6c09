"""One lead, or one change."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.errors import InputError
from fidjax.numerals import rough_percent
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.plots.flaw import draw_flaw
from fidjax.plots.style import (
    FAINT,
    INSIDE,
    OUTSIDE,
    SIDES,
    TIMES,
    WITHHELD,
    Sides,
    axes,
    in_percent,
    labels,
    legend_above,
    nothing,
    text,
)
from fidjax.results.protocols import AuditLike, ComparisonLike

_SHORT_LABEL = 16
_WIDE_GAP = 0.5
"""Of the range of the values."""


def _bars_by_level(
    levels: list[str], heights: pd.DataFrame, across: object, drawn: str, ax: Axes, sides: Sides
) -> Axis:
    """`heights` has a column for each side, and NaN for no bar. Returns the axis of the heights.

    Long names need horizontal bars.
    """
    places, is_horizontal = np.arange(len(levels)), max(map(len, levels), default=0) > _SHORT_LABEL
    for (inside, name, colour), shift in zip(sides, (-0.2, 0.2), strict=True):
        has_bar = heights[inside].notna().to_numpy()
        (ax.barh if is_horizontal else ax.bar)(
            places[has_bar] + shift, heights[inside][has_bar], 0.4, color=colour, label=name
        )
    if is_horizontal:
        ax.set_yticks(places, labels(levels), fontsize="small")
        ax.set(ylim=(len(levels) - 0.4, -0.6), ylabel=text(across, 34), xlabel=text(drawn, 30, 2))
        ax.xaxis.set_major_locator(MaxNLocator(4))
        return ax.xaxis
    if len(levels) > 3:
        ax.set_xticks(places, labels(levels, _SHORT_LABEL, 1), rotation=35, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(places, labels(levels, _SHORT_LABEL, 1))
    ax.set(xlabel=text(across, 44, 2), ylabel=text(drawn, 34, 2))
    return ax.yaxis


def draw_bars(details: LeadDetails, ax: Axes, sides: Sides = SIDES) -> Axes:
    if (table := details.distribution).empty:
        return nothing(ax, WITHHELD)
    heights = pd.DataFrame({True: table["inside"], False: table["outside"]})
    shares = _bars_by_level(list(table["level"]), heights, details.across, "share of rows", ax, sides)
    in_percent(shares)
    return legend_above(ax)


def _segments(side: pd.DataFrame, heights: str, extent: float) -> Float[np.ndarray, "segments 2 2"]:
    """Only neighbours are joined. A line across values that a side does not have would look like another use."""
    points = side[["value", heights]].to_numpy(float)
    spans = side["span"].to_numpy() if "span" in side else np.zeros(len(side))
    is_joined = (np.diff(spans) == 1) & ((np.diff(points[:, 0]) <= _WIDE_GAP * extent) | (len(points) == 2))
    return np.stack([points[:-1], points[1:]], 1)[is_joined]


def draw_curves(table: pd.DataFrame, heights: str, across: object, drawn: str, ax: Axes, sides: Sides = SIDES) -> Axes:
    """`table` has a point for each side and each `value` or `level`."""
    if table.empty:
        return nothing(ax, "The feature's values are not known, or too few.")
    if "level" in table:
        levels = list(dict.fromkeys(table["level"]))
        by_level = table.pivot(index="level", columns="inside", values=heights).reindex(levels, columns=[True, False])
        is_upright = _bars_by_level(levels, by_level, across, drawn, ax, sides) is ax.yaxis
    else:
        for inside, name, colour in sides:
            side = table[table["inside"] == inside]
            ax.plot(side["value"], side[heights], "o", color=colour, label=name, markersize=4)
            ax.add_collection(LineCollection(list(_segments(side, heights, np.ptp(table["value"]))), colors=colour))
        ax.set(xlabel=text(across, 44, 2), ylabel=text(drawn, 34, 2))
        ax.xaxis.set_major_locator(MaxNLocator(5))
        is_upright = True
    if table[heights].min() <= 0 <= table[heights].max():
        (ax.axhline if is_upright else ax.axvline)(0, color=FAINT, linewidth=0.8, zorder=0)
    return legend_above(ax)


def _draw_carriers(table: pd.DataFrame, unit: str, ax: Axes) -> Axes:
    places, is_column = np.arange(len(table)), ~table["column"].isin(["(the attributes themselves)", "(all else)"])
    half_widths = (table["ci_high"] - table["gap"]).fillna(0)
    ax.barh(places, table["gap"], 0.7, color=np.where(is_column, INSIDE, FAINT), xerr=half_widths, ecolor=OUTSIDE)
    names = zip(labels(table["column"]), table["share"], strict=True)
    ax.set_yticks(places, [f"{name}: {rough_percent(share)}" for name, share in names], fontsize="small")
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=text(f"gap in the output ({unit})", 30, 2))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
    return ax


def evidence(audit: AuditLike | ComparisonLike, id: int, ax: Axes | None = None) -> Axes:
    """Draw the one picture that shows the evidence for a flaw, a lead or a change.

    For a lead it is of held-out rows: the column's distribution for a fault of recording, the parts of the gap for a
    proxy, and otherwise a curve inside the subgroup beside the curve outside it. For a change, its later rows stand
    beside its earlier ones. A flaw's own bars are red.

    Parameters
    ----------
    audit : Audit or Comparison
        A live or a saved audit, or a comparison.
    id : int
        From the index of `flaws`, `leads` or `changes`.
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
    if isinstance(details := audit.details(id), FlawDetails):
        return draw_flaw(details, axes(ax))
    if not isinstance(details, LeadDetails):
        raise InputError(f"{id} is a candidate, and no lead. Draw it with distribution or dependence.")
    if not isinstance(audit, ComparisonLike) and len(details.carriers):
        return _draw_carriers(details.carriers, audit.info["unit"], axes(ax))
    sides = TIMES if isinstance(audit, ComparisonLike) else SIDES
    if len(details.dependence):
        return draw_curves(details.dependence, "mean", details.across, details.drawn, axes(ax), sides)
    return draw_bars(details, axes(ax), sides)
