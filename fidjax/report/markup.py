"""What all pages share: the templates, and pictures that stand inside the page."""

import base64
import functools
import hashlib
import io
import threading
import warnings
from collections.abc import Callable

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from fidjax.numerals import figure, p_value, percent, rough_percent
from fidjax.plots.style import height_for
from fidjax.results import words

# Text stays text, so that the reader's fonts draw every script.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fidjax",
    "font.size": 9,
    "text.usetex": False,
    "text.parse_math": True,
}
_HEIGHT, _POINTS = 2.9, 72
"""In inches, and to an inch."""
_PADDING = 5
_DRAWING = threading.Lock()
"""Matplotlib's settings are global, and a cluster's worker may write two reports at once."""


def _fit(ax: Axes, sheet: Figure) -> None:
    """Leave room for the labels. Matplotlib's layouts measure them twice, which takes a fifth of a report's time."""
    outer = ax.get_tightbbox(RendererSVG(*sheet.bbox.size, io.StringIO()), for_layout_only=True) or ax.bbox
    margins = (np.abs(outer.get_points() - ax.bbox.get_points()) + _PADDING) / sheet.bbox.size
    left_and_below, right_and_above = margins[0].clip(max=0.75), margins[1].clip(max=0.2)
    ax.set_position(Bbox([left_and_below, 1 - right_and_above]))


def picture(draw: Callable[[Axes], object], width: float = 3.6) -> str:
    """As an address that holds the picture itself."""
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        sheet, drawn = Figure((width, _HEIGHT), _POINTS), io.BytesIO()
        draw(ax := sheet.subplots())
        sheet.set_figheight(max(_HEIGHT, height_for(ax)))
        _fit(ax, sheet)
        # `savefig` would draw it twice.
        FigureCanvasSVG(sheet).print_svg(drawn, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("fidjax.report", "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": figure, "percent": percent, "p": p_value, "share": rough_percent}
    environment.filters |= {"kind": words.kind_of, "recurring": words.chance_of_recurring}
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"style": style, "script": script, "script_hash": script_hash}
    return environment


def page(template: str, **content: object) -> str:
    return _environment().get_template(template).render(**content)
