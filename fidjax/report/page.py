"""The report: one HTML file, with its pictures, style and script inside."""

import base64
import hashlib
import io
import warnings
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fidjax import plots
from fidjax.inference.verdicts import ranked
from fidjax.numerals import rough_percent
from fidjax.results import overview, words
from fidjax.results.audit import Audit

FEATURED = 5
PICTURED_LEADS = 12
TABLE_ROWS = 500
# Text stays text, so that the reader's fonts draw every script.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fidjax",
    "font.size": 9,
    "text.usetex": False,
    "text.parse_math": True,
}


class _Featured(NamedTuple):
    row: pd.Series
    sentences: list[str]
    pictures: list[tuple[str, str]]
    """Each one's address and caption."""
    metrics: list[tuple[str, tuple[str, str], tuple[str, str]]]
    """Each one's name, and then its value and interval for the subgroup and for everyone."""


def _picture(draw: Callable[[Audit, int, Axes], Axes], audit: Audit, id: int, width: float = 3.6) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, 2.9), layout="constrained")
        draw(audit, id, figure.subplots())
        figure.savefig(
            drawn := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn.getvalue()).decode()}"


def _featured(audit: Audit, id: int) -> _Featured:
    details, row = audit.details(id), audit.findings.loc[id]
    pictures = [
        (plots.distribution, details.distribution, "How much it matters, inside the group and outside"),
        (plots.dependence, details.dependence, "Its importance at each of its values"),
        (plots.composition, details.composition, "Who is in the group"),
    ]
    shown = words.percent if "accuracy" in details.metrics.index else words.figure

    def cell(metric: pd.Series, side: str) -> tuple[str, str]:
        if pd.isna(metric[side]):
            return "not estimable", ""
        return shown(metric[side]), f"({shown(metric[f'{side}_low'])} to {shown(metric[f'{side}_high'])})"

    return _Featured(
        row=row,
        sentences=words.sentences(row, audit.info),
        pictures=[(_picture(draw, audit, id), caption) for draw, table, caption in pictures if len(table)],
        metrics=[
            (name, cell(metric, "subgroup"), cell(metric, "everyone")) for name, metric in details.metrics.iterrows()
        ],
    )


def render(audit: Audit) -> str:
    files = resources.files("fidjax.report")
    script, style, template = (files.joinpath(name).read_text("utf-8") for name in ("sort.js", "page.css", "page.html"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": words.figure, "percent": words.percent, "p": words.p_value, "kind": words.kind_of}
    environment.filters |= {"share": rough_percent, "instability": words.instability}
    findings, candidates = audit.findings, audit.candidates
    listed = findings if len(findings) else candidates.dropna(subset="p_adjusted").nsmallest(5, "p_adjusted")
    return environment.from_string(template).render(
        info=audit.info,
        notes=audit.notes,
        leads_headline=overview.leads_headline(audit.leads, audit.info),
        direct_use=overview.direct_use(audit.info),
        leads=[
            (id, lead, _picture(plots.evidence, audit, id, 4.6) if at < PICTURED_LEADS else None)
            for at, (id, lead) in enumerate(audit.leads.iterrows())
        ],
        headline=overview.headline(candidates),
        shortfall=overview.shortfall(candidates, audit.info),
        facts=overview.facts(audit.info),
        featured=[_featured(audit, id) for id in findings.index[:FEATURED]],
        found=len(findings),
        table=[(id, row, words.claim(row, audit.info)) for id, row in ranked(listed)[:TABLE_ROWS].iterrows()],
        verdicts=candidates["verdict"].value_counts().items(),
        caution=words.CAUTION,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
