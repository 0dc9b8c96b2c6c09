"""An audit's report: one HTML file, with its pictures, style and script inside."""

from functools import partial
from typing import NamedTuple

import pandas as pd

from fidjax import plots
from fidjax.checks.leads import CONTEXT_CHECKS
from fidjax.inference.plain_units import POINTS, in_plain_terms
from fidjax.inference.verdicts import ranked
from fidjax.pipeline.details import Details
from fidjax.pipeline.summary import Info, of_class
from fidjax.report.groups import group_tables
from fidjax.report.markup import page, picture
from fidjax.report.opening import opening
from fidjax.report.record import audit_record
from fidjax.results import overview, words
from fidjax.results.known import known_items, open_items
from fidjax.results.protocols import AuditLike

FEATURED = 5
FIRST_FLAWS, FIRST_LEADS = 4, 4
PICTURED_FLAWS = 40
PICTURED_LEADS = 12
TABLE_ROWS = 500


class _Featured(NamedTuple):
    row: pd.Series
    sentences: list[str]
    pictures: list[tuple[str, str]]
    """Each one's address and caption."""
    metrics: list[tuple[str, tuple[str, str], tuple[str, str]]]
    """Each one's name, and then its value and interval for the subgroup and for everyone."""


def _featured(audit: AuditLike, id: int) -> _Featured:
    details, row = audit.details(id), audit.findings.loc[id]
    assert isinstance(details, Details)
    pictures = [
        (plots.distribution, details.distribution, "How much it matters, inside the group and outside"),
        (plots.dependence, details.dependence, "Its importance at each of its values"),
        (plots.composition, details.composition, "Who is in the group"),
    ]
    shown = words.percent if "accuracy" in details.metrics.index else words.figure

    def cell(metric: pd.Series, side: str) -> tuple[str, str]:
        if pd.isna(metric[side]):
            return "n/a", ""
        return shown(metric[side]), f"({shown(metric[f'{side}_low'])} to {shown(metric[f'{side}_high'])})"

    return _Featured(
        row=row,
        sentences=words.sentences(row, audit.info),
        pictures=[(picture(partial(draw, audit, id)), caption) for draw, table, caption in pictures if len(table)],
        metrics=[
            (name, cell(metric, "subgroup"), cell(metric, "everyone")) for name, metric in details.metrics.iterrows()
        ],
    )


def _short_plain_terms(fid: float, info: Info) -> str | None:
    """For a table's cell."""
    unit = info["plain_unit"]
    told = in_plain_terms(fid, unit) if unit and unit["link"] != "identity" else None
    return told and told.replace(POINTS, "points")


def _with_pictures(audit: AuditLike, table: pd.DataFrame, most: int) -> list[tuple[int, pd.Series, str | None]]:
    return [
        (id, row, picture(partial(plots.evidence, audit, id), 4.6) if at < most else None)
        for at, (id, row) in enumerate(table.iterrows())
    ]


def first_picture(audit: AuditLike) -> tuple[int, str] | None:
    """For a notebook: that of the first flaw, lead or finding, with its id."""
    for id in (*open_items(audit.flaws).index, *open_items(audit.leads).index):
        return id, picture(partial(plots.evidence, audit, id), 4.6)
    for id in audit.findings.index:
        has_curves = isinstance(details := audit.details(id), Details) and len(details.dependence)
        plot = plots.dependence if has_curves else plots.distribution
        return id, picture(partial(plot, audit, id), 4.6)
    return None


def render(audit: AuditLike, ceiling: pd.DataFrame | None) -> str:
    findings, candidates, info = audit.findings, audit.candidates, audit.info
    listed = findings if len(findings) else candidates.dropna(subset="p_adjusted").nsmallest(5, "p_adjusted")
    leads = open_items(audit.leads)
    is_context = leads["check"].isin(CONTEXT_CHECKS)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in candidates["verdict"].value_counts().items())
    return page(
        "audit.html",
        info=info,
        notes=audit.notes,
        opening=opening(candidates, audit.group_metrics, info),
        flaws_headline=overview.flaws_headline(audit.flaws, info),
        first_flaws=FIRST_FLAWS,
        flaws=_with_pictures(audit, open_items(audit.flaws), PICTURED_FLAWS),
        leads_headline=overview.leads_headline(audit.leads, info),
        first_leads=FIRST_LEADS,
        leads=_with_pictures(audit, leads[~is_context], PICTURED_LEADS),
        context=list(leads[is_context].iterrows()),
        known=list(known_items(audit.flaws, audit.leads).iterrows()),
        ceilings=[] if ceiling is None else [row for _, row in ceiling.iterrows()],
        group_tables=group_tables(audit.group_metrics, info),
        headline=overview.headline(candidates, info),
        has_candidates=not candidates.empty,
        shortfall=overview.shortfall(candidates, info),
        unit=info["unit"].replace("the target's unit", f"the unit of {info['target'] or 'the target'}"),
        featured=[_featured(audit, id) for id in findings.index[:FEATURED]],
        found=len(findings),
        table=[
            (id, row, words.claim(row, info), _short_plain_terms(row["fid"], of_class(info, row["target_class"])))
            for id, row in ranked(listed)[:TABLE_ROWS].iterrows()
        ],
        record=audit_record(info) | ({"Candidates": verdicts} if verdicts else {}),
        caution=words.CAUTION,
    )
