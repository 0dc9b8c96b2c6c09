"""One finding or lead."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.errors import InputError
from fidjax.pipeline.details import Details
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.plots.lead import draw_bars, draw_curves
from fidjax.plots.style import FAINT, INSIDE, SIDES, WITHHELD, axes, in_percent, labels, legend_above, nothing, text
from fidjax.results.protocols import AuditLike
from fidjax.results.words import measure_name, quantity


def _details(audit: AuditLike, id: int) -> Details | LeadDetails:
    if isinstance(details := audit.details(id), FlawDetails):
        raise InputError(f"{id} is a flaw, which has one picture. Draw it with evidence.")
    return details


def distribution(audit: AuditLike, id: int, ax: Axes | None = None) -> Axes:
    """Draw the audited quantity inside a subgroup and outside it. The end bins hold the tails.

    For a lead, it is the distribution of the column, or of what its evidence is drawn against.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        From the index of `leads`, `findings` or `candidates`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> ax = distribution(audit, audit.findings.index[0])
    """
    details, ax = _details(audit, id), axes(ax)
    if isinstance(details, LeadDetails):
        return draw_bars(details, ax)
    table, row = details.distribution, audit.candidates.loc[id]
    if table.empty:
        is_linear = audit.info["notion"] == "linear"
        return nothing(ax, "A coefficient has no value for each row." if is_linear else WITHHELD)
    edges = np.append(table["low"], table["high"].iloc[-1])
    for inside, name, colour in SIDES:
        shares = table["inside" if inside else "outside"]
        ax.stairs(shares, edges, fill=True, color=colour, alpha=0.5, label=name)
    ax.set(xlabel=text(f"{quantity(row['measure'], audit.info)} of {row['feature']}", 44, 2), ylabel="share of rows")
    in_percent(ax.yaxis)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return legend_above(ax)


def dependence(audit: AuditLike, id: int, ax: Axes | None = None) -> Axes:
    """Draw the mean importance, or its magnitude, against the feature's value.

    Where the subgroup's curve parts from everyone else's, the model uses the same values differently. For a
    lead, it is the curve of `evidence`, if that has one. A notion's own column has no values, and gets its
    `distribution`; but a pair is drawn against the product of its two features.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        From the index of `leads`, `findings` or `candidates`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> ax = dependence(audit, audit.findings.index[0])
    """
    details, ax = _details(audit, id), axes(ax)
    if isinstance(details, LeadDetails):
        if not details.drawn:
            return nothing(ax, "This lead has no curve. Draw its evidence.")
        return draw_curves(details.dependence, "mean", details.across, details.drawn, ax)
    if details.dependence.empty and len(details.distribution) and audit.info.get("model"):
        return distribution(audit, id, ax)
    row = audit.candidates.loc[id]
    drawn = (
        "partial residual" if audit.info["notion"] == "linear" else f"mean {measure_name(row['measure'], audit.info)}"
    )
    return draw_curves(details.dependence, "importance", row["feature"], drawn, ax)


def composition(audit: AuditLike, id: int, ax: Axes | None = None) -> Axes:
    """Draw who is in a subgroup, for the attributes on which it differs most from everyone.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    id : int
        From the index of `leads`, `findings` or `candidates`.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import fidjax
    >>> task = fidjax.datasets.planted()
    >>> audit = fidjax.audit(task.X[["age", "x2"]], task.y, sensitive=task.sensitive, method="rule", checks=())
    >>> ax = composition(audit, audit.findings.index[0])
    """
    table = _details(audit, id).composition
    apart = (table["subgroup"] - table["everyone"]).abs().groupby(table["attribute"], sort=False).sum()
    table = table[table["attribute"].isin(apart[apart >= apart.max() / 5].nlargest(3).index)]
    ax, places = axes(ax, 1.2 + 0.3 * len(table)), np.arange(len(table))
    ax.barh(places, table["everyone"], 0.8, color=FAINT, label="everyone")
    ax.barh(places, table["subgroup"], 0.4, color=INSIDE, label="subgroup")
    names = zip(labels(table["attribute"], 12, 1), labels(table["level"], 22), strict=True)
    ax.set_yticks(places, [f"{attribute}: {level}" for attribute, level in names], fontsize="small")
    ax.set_ylim(len(table) - 0.4, -0.6)
    in_percent(ax.xaxis)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return legend_above(ax)
