"""What all plots share."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

INSIDE, OUTSIDE, FAINT = "#c8461e", "#2b6a99", "#b9c0c7"
Sides = tuple[tuple[bool, str, str], ...]
"""For each value of a table's `inside`, its name and its colour."""
SIDES: Sides = (True, "subgroup", INSIDE), (False, "everyone else", OUTSIDE)
TIMES: Sides = (False, "before", OUTSIDE), (True, "after", INSIDE)
WITHHELD = "A picture could give away a few people."
_LINE_HEIGHT = 0.12
"""In inches."""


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


def _shared_start(first: str, second: str) -> int:
    return next(
        (at for at, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]),
        min(len(first), len(second)),
    )


def _distinctive(name: str, others: list[str], room: int) -> str:
    """Without the long beginning that it shares with another, if what sets it apart would be cut off."""
    shared = max((_shared_start(name, other) for other in others if other != name), default=0)
    if len(name) <= room or shared < room // 2:
        return name
    word = max(name.rfind(mark, 0, shared + 1) for mark in " _-/") + 1
    return f"{name[: room // 5].rstrip()}…{name[max(word, shared - room // 5) :]}"


def labels(names: Iterable[object], width: int = 28, lines: int = 2) -> list[str]:
    """Like `text`, but names that differ never look the same."""
    whole = list(map(str, names))
    # Wrapping leaves the ends of lines empty.
    room = width if lines == 1 else width * lines * 3 // 4
    shown = [text(_distinctive(name, whole, room), width, lines) for name in whole]
    alike = {
        label: list(dict.fromkeys(n for n, its_label in zip(whole, shown, strict=True) if its_label == label))
        for label in shown
    }
    return [
        f"{label} ({alike[label].index(name) + 1})" if len(alike[label]) > 1 else label
        for name, label in zip(whole, shown, strict=True)
    ]


def height_for(ax: Axes) -> float:
    """In inches, for the labels of its horizontal bars not to touch."""
    lines = [label.get_text().count("\n") + 1 for label in ax.get_yticklabels()] if ax.yaxis_inverted() else []
    return 0.9 + len(lines) * (_LINE_HEIGHT * max(lines, default=0) + 0.03)


def legend_above(ax: Axes) -> Axes:
    """There it covers nothing."""
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, handlelength=1)
    return ax


def nothing(ax: Axes, reason: str) -> Axes:
    ax.text(0.5, 0.5, reason, ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def in_percent(axis: Axis) -> None:
    """Labels are never rounded: 2.5% must not read as 2%."""
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
