"""One finding."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fidjax.plots.style import FAINT, INSIDE, OUTSIDE, axes, nothing, text
from fidjax.results.audit import Audit
from fidjax.results.words import measure_name, quantity

_SIDES = (True, "subgroup", INSIDE), (False, "everyone else", OUTSIDE)


def distribution(audit: Audit, id: int, ax: Axes | None = None) -> Axes:
    """Draw the audited quantity inside a subgroup and outside it. The end bins hold the tails.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        The candidate, from the index of `findings` or `candidates`.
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
    >>> ax = distribution(audit, audit.findings.index[0])
    """
    table, row, ax = audit.details(id).distribution, audit.candidates.loc[id], axes(ax)
    if table.empty:
        return nothing(ax, "A coefficient has no value for each row.")
    edges = np.append(table["low"], table["high"].iloc[-1])
    for inside, name, colour in _SIDES:
        shares = table["inside" if inside else "outside"]
        ax.stairs(shares, edges, fill=True, color=colour, alpha=0.5, label=name)
    ax.set(xlabel=text(f"{quantity(row['measure'], audit.info)} of {row['feature']}", 44, 2), ylabel="share of rows")
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.legend(frameon=False)
    return ax


def dependence(audit: Audit, id: int, ax: Axes | None = None) -> Axes:
    """Draw the mean importance, or its magnitude, against the feature's value.

    Where the subgroup's curve parts from everyone else's, the model uses the same values differently.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        The candidate, from the index of `findings` or `candidates`.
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
    >>> ax = dependence(audit, audit.findings.index[0])
    """
    table, row, ax = audit.details(id).dependence, audit.candidates.loc[id], axes(ax)
    if table.empty:
        return nothing(ax, "The feature's values are not known, or too few.")
    levels = list(dict.fromkeys(table["level"])) if "level" in table else []
    for inside, name, colour in _SIDES:
        side = table[table["inside"] == inside]
        where = side["level"].map(levels.index) if levels else side["value"]
        ax.plot(where, side["importance"], "o" if levels else "o-", color=colour, label=name, markersize=4)
    if levels:
        ax.set_xticks(range(len(levels)), [text(level, 14) for level in levels], rotation=30, ha="right")
    linear = audit.info["notion"] == "linear"
    ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    name = measure_name(row["measure"], audit.info)
    ax.set(xlabel=text(row["feature"], 44, 2), ylabel="partial residual" if linear else f"mean {name}")
    ax.legend(frameon=False)
    return ax


def composition(audit: Audit, id: int, ax: Axes | None = None) -> Axes:
    """Draw who is in a subgroup, for the attributes on which it differs most from everyone.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        The candidate, from the index of `findings` or `candidates`.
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
    >>> ax = composition(audit, audit.findings.index[0])
    """
    table = audit.details(id).composition
    apart = (table["subgroup"] - table["everyone"]).abs().groupby(table["attribute"], sort=False).sum()
    table = table[table["attribute"].isin(apart[apart >= apart.max() / 5].nlargest(3).index)]
    ax, places = axes(ax, 1.2 + 0.22 * len(table)), np.arange(len(table))
    ax.barh(places, table["everyone"], 0.8, color=FAINT, label="everyone")
    ax.barh(places, table["subgroup"], 0.4, color=INSIDE, label="subgroup")
    labels = [
        f"{text(name, 12)}: {text(level, 16)}" for name, level in zip(table["attribute"], table["level"], strict=True)
    ]
    ax.set_yticks(places, labels, fontsize="small")
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.legend(
        frameon=False,
        ncols=2,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        columnspacing=1,
        handlelength=1,
    )
    return ax
