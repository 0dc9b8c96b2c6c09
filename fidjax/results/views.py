"""An audit, a comparison or a recheck as a terminal and a notebook show it."""

import html
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from fidjax.pipeline.summary import Info
from fidjax.results import changes as words_of_changes
from fidjax.results import overview, words
from fidjax.results.changes import ComparisonInfo
from fidjax.results.known import known_items, open_items

SHOWN = {"flaws": 12, "leads": 8, "changes": 8}
KNOWN = "Known, and not grown."
FINDINGS_SHOWN, FINDINGS_SHOWN_AFTER_LEADS = 10, 5


class AuditTables(NamedTuple):
    flaws: pd.DataFrame
    leads: pd.DataFrame
    findings: pd.DataFrame
    candidates: pd.DataFrame
    info: Info
    notes: list[str]

    @property
    def mismatches(self) -> list[str]:
        return self.info["mismatches"]

    @property
    def other_notes(self) -> list[str]:
        return [text for text in self.notes if text not in self.mismatches]

    @property
    def first_findings(self) -> pd.DataFrame:
        return words.summary(
            self.findings[: FINDINGS_SHOWN_AFTER_LEADS if len(self.leads) else FINDINGS_SHOWN], self.info
        )

    @property
    def shortfall(self) -> str:
        return overview.shortfall(self.candidates, self.info)

    @property
    def flaws_headline(self) -> str:
        return overview.flaws_headline(self.flaws, self.info) or ""

    @property
    def headline(self) -> str:
        return overview.headline(self.candidates, self.info)

    @property
    def opening(self) -> str:
        return " ".join(filter(None, (overview.leads_headline(self.leads, self.info), overview.direct_use(self.info))))


def _more(table: pd.DataFrame, shown: int, name: str) -> list[str]:
    left = len(table) - shown
    return [f"{left:,} more {'is' if left == 1 else 'are'} in the {name} table."] if left > 0 else []


def printable(text: str, style: str = "") -> Text:
    """A name must not be read as markup, nor as a terminal's control code."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text), style)


def _tag(item: pd.Series) -> str:
    """A flaw has no check."""
    return item.get("check", item["kind"])


def _lines(items: Iterable[tuple[int, str, str, str]]) -> Table:
    """Each item has an id, a tag, a sentence and an aside."""
    table = Table(box=None, show_header=False, pad_edge=False, padding=(0, 1, 1, 1))
    for is_text in (False, False, True):
        table.add_column(overflow="fold", no_wrap=not is_text)
    for id, tag, sentence, aside in items:
        table.add_row(str(id), Text(tag, "cyan"), Text("\n").join([printable(sentence), printable(aside, "dim")]))
    return table


def _lead_items(leads: pd.DataFrame, name: str) -> list[tuple[int, str, str, str]]:
    return [(id, _tag(lead), lead["summary"], words.aside(lead)) for id, lead in leads[: SHOWN[name]].iterrows()]


def _known(*tables: pd.DataFrame) -> list[tuple[int, str, str, str]]:
    return [(id, "known", item["key"], item["known"]) for id, item in known_items(*tables).iterrows()]


def _lead_lines(table: pd.DataFrame, name: str) -> list[RenderableType]:
    leads = open_items(table)
    return ["", _lines(_lead_items(leads, name)), *_more(leads, SHOWN[name], name)] if len(leads) else []


def _known_lines(*tables: pd.DataFrame) -> list[RenderableType]:
    return [printable(KNOWN, "bold"), "", _lines(items), ""] if (items := _known(*tables)) else []


def _finding_lines(shown: AuditTables) -> list[RenderableType]:
    table, rows = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True), shown.first_findings
    for heading in ("id", "Feature", "Subgroup", "Size", "All → group", "FID (95%)", "Kind"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("id", "Size"))
    for id, row in rows.iterrows():
        cells = str(id), f"{row['Feature']} {row['Finding']}", row["Subgroup"], row["Size"]
        # A terminal has no room for another column, so the stability shows only where it is low.
        is_unstable = words.instability(shown.findings.at[id, "stability"]) is not None
        kind = f"{row['Kind']}, {row['Stable']} stable" if is_unstable else row["Kind"]
        table.add_row(*map(printable, (*cells, f"{row['Everyone']} → {row['Group']}", row["FID (95%)"], kind)))
    return [table, *_more(shown.findings, len(rows), "findings")] if len(rows) else []


def _closing_lines(facts: dict[str, str], notes: list[str]) -> list[RenderableType]:
    lines = [Text.assemble((f"{key}: ", "bold"), printable(value)) for key, value in facts.items()]
    return [*lines, *(Text.assemble(("Note: ", "yellow"), printable(text)) for text in notes)]


def terminal(shown: AuditTables) -> Group:
    lines: list[RenderableType] = [printable(text, "bold red") for text in shown.mismatches]
    if shown.flaws_headline:
        lines += [printable(shown.flaws_headline, "bold"), *_lead_lines(shown.flaws, "flaws"), ""]
    if shown.opening:
        lines += [printable(shown.opening, "bold"), *_lead_lines(shown.leads, "leads"), ""]
    lines += [
        *_known_lines(shown.flaws, shown.leads),
        printable(shown.headline, "bold"),
        printable(shown.shortfall),
        *_finding_lines(shown),
        "",
    ]
    return Group(*lines, *_closing_lines(overview.facts(shown.info), shown.other_notes))


def recheck_for_terminal(table: pd.DataFrame, headline: str, notes: list[str]) -> Group:
    lines = _lines((id, one["verdict"], one["key"], one["summary"]) for id, one in open_items(table).iterrows())
    return Group(printable(headline, "bold"), "", lines, *_known_lines(table), *_closing_lines({}, notes))


def changes_for_terminal(changes: pd.DataFrame, info: ComparisonInfo, notes: list[str]) -> Group:
    headline, closing = words_of_changes.headline(changes, info), _closing_lines(words_of_changes.facts(info), notes)
    return Group(printable(headline, "bold"), *_lead_lines(changes, "changes"), "", *_known_lines(changes), *closing)


def as_text(lines: Group) -> str:
    Console(file=(text := io.StringIO()), width=120, force_jupyter=False, color_system=None).print(lines)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.getvalue().splitlines())).rstrip()


def _rows(items: Iterable[tuple[int, str, str, str]]) -> str:
    def row(id: int, *texts: str) -> str:
        tag, sentence, aside = map(html.escape, texts)
        told = f'<td style="text-align: left">{sentence}<br><small>{aside}</small></td>'
        return f"<tr><th>{id}</th><td>{tag}</td>{told}</tr>"

    return f"<table>{''.join(row(*item) for item in items)}</table>"


def _lead_rows(table: pd.DataFrame, name: str) -> str:
    leads = open_items(table)
    return "".join([_rows(_lead_items(leads, name)), *_more(leads, SHOWN[name], name)]) if len(leads) else ""


def _known_rows(*tables: pd.DataFrame) -> str:
    return _bold(KNOWN) + _rows(items) if (items := _known(*tables)) else ""


def _bold(*texts: str) -> str:
    return "".join(f"<p><b>{html.escape(text)}</b></p>" for text in texts if text)


def _cell_output(parts: list[str], facts: dict[str, str], notes: list[str]) -> str:
    closing = [*facts.items(), *(("Note", text) for text in notes)]
    lines = "<br>".join(f"<b>{key}:</b> {html.escape(value)}" for key, value in closing)
    # The classes keep MathJax from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}<p>{lines}</p></div>'


def notebook(shown: AuditTables, picture: tuple[int, str] | None) -> str:
    """`picture` is an id, and the address of its picture."""
    with pd.option_context("display.max_colwidth", None):
        findings = shown.first_findings.to_html(border=0) if len(shown.findings) else ""
    parts = [
        _bold(*shown.mismatches, shown.flaws_headline),
        _lead_rows(shown.flaws, "flaws"),
        _bold(shown.opening),
        _lead_rows(shown.leads, "leads"),
        _known_rows(shown.flaws, shown.leads),
        _bold(shown.headline),
        f"<p>{html.escape(shown.shortfall)}</p>",
        findings,
        '<p>The picture of {}:<br><img src="{}" alt="Its evidence" width="460"></p>'.format(*picture)
        if picture
        else "",
    ]
    return _cell_output(parts, overview.facts(shown.info), shown.other_notes)


def changes_for_notebook(changes: pd.DataFrame, info: ComparisonInfo, notes: list[str]) -> str:
    parts = [
        _bold(words_of_changes.headline(changes, info)),
        _lead_rows(changes, "changes"),
        _known_rows(changes),
    ]
    return _cell_output(parts, words_of_changes.facts(info), notes)
