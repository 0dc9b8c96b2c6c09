"""A comparison's report."""

from functools import partial

from fidjax import plots
from fidjax.notices import general_notes
from fidjax.report.markup import page, picture
from fidjax.report.record import comparison_record
from fidjax.results.changes import headline
from fidjax.results.known import known_items, open_items
from fidjax.results.protocols import ComparisonLike

PICTURED = 12


def render(comparison: ComparisonLike) -> str:
    changes = open_items(comparison.changes)
    pictured = changes.index[~changes["check"].isin(["columns", "flaws"])][:PICTURED]
    return page(
        "comparison.html",
        info=comparison.info,
        headline=headline(comparison.changes, comparison.info),
        known=list(known_items(comparison.changes).iterrows()),
        changes=[
            (id, change, picture(partial(plots.evidence, comparison, id), 4.6) if id in pictured else None)
            for id, change in changes.iterrows()
        ],
        record=comparison_record(comparison.info),
        notes=general_notes(comparison.notes),
    )
