"""One flaw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fidjax.checks.flaws.pictures import SHARE, FlawDetails
from fidjax.numerals import figure, rough_percent
from fidjax.plots.style import INSIDE, OUTSIDE, WITHHELD, in_percent, labels, nothing, text


def draw_flaw(details: FlawDetails, ax: Axes) -> Axes:
    """Each bar has its figure beside it, since a flaw's own may be too short to see."""
    if (table := details.bars).empty:
        return nothing(ax, WITHHELD)
    places, is_share = np.arange(len(table)), details.drawn.startswith(SHARE)
    bars = ax.barh(places, table["height"], 0.75, color=np.where(table["inside"], INSIDE, OUTSIDE))
    figures = [rough_percent(height) if is_share else figure(height) for height in table["height"]]
    for note, is_inside in zip(ax.bar_label(bars, figures, padding=2, fontsize="small"), table["inside"], strict=True):
        note.set_color(INSIDE if is_inside else OUTSIDE)
    ax.set_yticks(places, labels(table["level"], 24, 1), fontsize="small")
    ax.set(ylim=(len(table) - 0.4, -0.6), ylabel=text(details.across, 34), xlabel=text(details.drawn, 40, 2))
    ax.margins(x=0.15)
    if is_share:
        in_percent(ax.xaxis)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    return ax
