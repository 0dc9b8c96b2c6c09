"""A whole audit, and its solvers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fidjax.errors import check_choice, check_columns
from fidjax.inference.verdicts import CONFIRMED
from fidjax.plots.style import FAINT, INSIDE, OUTSIDE, axes, in_percent, labels, nothing, text
from fidjax.results.protocols import AuditLike, HasPaths
from fidjax.results.words import claim
from fidjax.types import Name


def _errors(table: pd.DataFrame) -> list[pd.Series]:
    return [table["fid"] - table["ci_low"], table["ci_high"] - table["fid"]]


def findings(audit: AuditLike, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the first findings' FIDs, with their 95% intervals.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    top : int, default 10
        How many findings to show.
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
    >>> ax = findings(audit, top=5)
    """
    table = audit.findings[:top]
    ax = axes(ax, 1.2 + 0.5 * max(len(table), 2))
    if table.empty:
        return nothing(ax, "No findings")
    ax.errorbar(table["fid"], np.arange(len(table)), xerr=_errors(table), fmt="o", color=INSIDE, capsize=3)
    claims = (claim(row, audit.info) for _, row in table.iterrows())
    parts = zip(labels(table["feature"], 24, 1), claims, labels(table["in_words"], 48, 1), strict=True)
    ax.set_yticks(np.arange(len(table)), [f"{name} {does}\n{group}" for name, does, group in parts], fontsize="small")
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=text(f"FID, in {audit.info['unit']}", 44, 2))
    ax.axvline(0, color=FAINT, zorder=0)
    return ax


def features(audit: AuditLike, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw each feature's largest held-out |FID|, as the paper's Figure 2 does. Those with a finding are marked.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    top : int, default 20
        How many features to show.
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
    >>> ax = features(audit)
    """
    table = audit.candidates.dropna(subset="fid")
    largest = table["fid"].abs().groupby(table["feature"], sort=False).max().nlargest(top)
    ax = axes(ax, 1.2 + 0.22 * max(len(largest), 4))
    confirmed = largest.index.isin(audit.findings["feature"])
    for chosen, colour, name in ((confirmed, INSIDE, "has a finding"), (~confirmed, FAINT, "has none")):
        if chosen.any():
            ax.barh(np.flatnonzero(chosen), largest[chosen], color=colour, label=name)
    ax.set_yticks(range(len(largest)), labels(largest.index, 36, 1), fontsize="small")
    ax.set(ylim=(len(largest) - 0.4, -0.6), xlabel="largest held-out |FID|")
    if largest.empty:
        return nothing(ax, "Nothing could be estimated")
    ax.legend(frameon=False, loc="lower right")
    return ax


def sizes(audit: AuditLike, feature: Name, ax: Axes | None = None) -> Axes:
    """Draw one feature's held-out FID against the subgroup's size, for each measure and direction.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    feature : column name
        As in the candidates' column `feature`.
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
    >>> ax = sizes(audit, "x2")
    """
    check_columns([feature], audit.candidates["feature"].unique(), "feature")
    table, ax = audit.candidates[audit.candidates["feature"] == feature].dropna(subset="fid"), axes(ax)
    if table.empty:
        return nothing(ax, "Nothing could be estimated")
    for (measure, direction), group in table.sort_values("size").groupby(["measure", "direction"]):
        ax.errorbar(
            group["size"],
            group["fid"],
            _errors(group),
            fmt="o-" if direction > 0 else "o--",
            markersize=4,
            color=INSIDE if measure == "magnitude" else OUTSIDE,
            label=f"{measure}, {'high' if direction > 0 else 'low'}",
        )
    ax.axhline(0, color=FAINT, zorder=0)
    ax.set(xlabel="subgroup size", ylabel=f"FID of {text(feature, 30)}")
    in_percent(ax.xaxis)
    ax.legend(frameon=False)
    return ax


def _against(ax: Axes, x: pd.Series, y: pd.Series, **names: str) -> Axes:
    ax.scatter(x, y, 10, OUTSIDE, alpha=0.5, linewidths=0)
    ax.axline((0, 0), slope=1, color=FAINT, zorder=0)
    ax.set(**names)
    return ax


def marginal(comparison: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw rich subgroups against those of one attribute. Above the line, the rich one is stronger.

    Parameters
    ----------
    comparison : DataFrame
        From `followup.marginal`.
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
    >>> ax = marginal(fidjax.followup.marginal(audit))
    """
    single, rich = (comparison[name] * comparison["direction"] for name in ("marginal_fid", "fid"))
    return _against(axes(ax), single, rich, xlabel="held-out FID, marginal", ylabel="held-out FID, rich")


def generalisation(audit: AuditLike, of: str = "fid", ax: Axes | None = None) -> Axes:
    """Draw every candidate's training figure against its held-out one.

    Parameters
    ----------
    audit : Audit
        A live or a saved one.
    of : {"fid", "size"}, default "fid"
        The figure.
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
    >>> ax = generalisation(audit, "size")
    """
    check_choice("figure", of, ("fid", "size"))
    table, name = audit.candidates, "FID" if of == "fid" else of
    ax = _against(axes(ax), table[f"train_{of}"], table[of], xlabel=f"training {name}", ylabel=f"held-out {name}")
    confirmed = table[table["verdict"] == CONFIRMED]
    ax.scatter(confirmed[f"train_{of}"], confirmed[of], 18, INSIDE, label="findings")
    ax.legend(frameon=False)
    return ax


def convergence(path: pd.DataFrame | HasPaths, of: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Draw a solver's path.

    Parameters
    ----------
    path : DataFrame or Audit
        From `followup.convergence`; or an audit that still has its rows.
    of : str or int, optional
        The path's column: by default, the game's gap or LIN-FID's loss. After an audit, the candidate's id.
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
    >>> banded = audit.candidates.query("status == 'ok' and not size_free").index[0]
    >>> ax = convergence(fidjax.followup.convergence(audit, banded))
    """
    if not isinstance(path, pd.DataFrame):
        path, of = path._path(of), None
    of = of or path.columns[0]
    check_choice("figure", of, list(path.columns))
    ax = axes(ax)
    ax.plot(path.index + 1, path[of], color=OUTSIDE)
    ax.set(xlabel=path.index.name, ylabel=of, yscale="log" if of == "gap" and (path[of] > 0).any() else "linear")
    return ax
