"""What all plots share."""

import re
import textwrap
import unicodedata

from matplotlib.axes import Axes

INSIDE, OUTSIDE, FAINT = "#c8461e", "#2b6a99", "#b9c0c7"
SIDES = (True, "subgroup", INSIDE), (False, "everyone else", OUTSIDE)


def axes(ax: Axes | None, height: float = 3.6) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(name: object, width: int = 40, lines: int = 1) -> str:
    """A user's text as a label: cut to size, and never read as mathematics."""
    plain = re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(name))
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in plain)
    width = max(4, width * len(plain) // max(len(plain) + wide, 1))
    wrapped = textwrap.wrap(plain, width)
    shown = (
        wrapped if len(wrapped) <= lines else [*wrapped[: lines - 1], " ".join(wrapped[lines - 1 :])[: width - 1] + "…"]
    )
    return "\n".join(shown).replace("$", r"\$")


def legend_above(ax: Axes) -> Axes:
    """There it covers nothing."""
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, handlelength=1)
    return ax


def nothing(ax: Axes, reason: str) -> Axes:
    ax.text(0.5, 0.5, reason, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
