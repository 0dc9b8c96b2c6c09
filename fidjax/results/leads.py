"""`Audit.leads`, and what findings have beyond a candidate's columns."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fidjax.encoding.subgroups import Subgroup
from fidjax.pipeline.leads.backing import Mark
from fidjax.pipeline.leads.find import Lead
from fidjax.results.keys import keys_of

_TEXT: tuple[str, ...] = "check", "feature", "subgroup", "summary", "advice", "also", "measure", "key", "verdict"
_TEXT += "kind", "target_class", "columns", "where", "most_affected", "known"
LEAD_COLUMNS = [
    "check", "feature", "subgroup", "size", "effect", "ci_low", "ci_high", "p_adjusted", "summary", "advice", "also",
    "measure", "in_subgroup", "elsewhere", "rows", "stability", "key", "kind", "target_class", "known",
]  # fmt: skip


def typed_table(records: list[dict[str, object]], names: list[str], first_id: int) -> pd.DataFrame:
    ids = pd.RangeIndex(first_id, first_id + len(records), name="id")
    columns = {
        name: pd.Series([record.get(name) for record in records], ids, object if name in _TEXT else float)
        for name in names
    }
    return pd.DataFrame(columns)


def tidy_leads(records: list[dict[str, object]], subgroups: Sequence[Subgroup | None]) -> pd.DataFrame:
    """`subgroups` are the candidates', and then the leads'. The ids are their places."""
    first_id = len(subgroups) - len(records)
    table = typed_table(records, LEAD_COLUMNS, first_id)
    return table.assign(key=keys_of(table, subgroups[first_id:]))


def lead_record(lead: Lead) -> dict[str, object]:
    question, group = lead.claim.question, lead.evidence.main
    inside, outside, effect = question.figures(lead.evidence)
    return {
        "check": lead.check,
        "kind": question.open_fault or question.fault if lead.claim.is_open else question.fault,
        "feature": question.feature,
        "subgroup": str(lead.claim.rule) or "everyone",
        "size": group.size,
        "effect": effect.value,
        "ci_low": effect.value - effect.half_width,
        "ci_high": effect.value + effect.half_width,
        "p_adjusted": lead.p_adjusted,
        "summary": lead.summary,
        "advice": lead.advice,
        "also": lead.also,
        "measure": question.measure,
        "in_subgroup": inside,
        "elsewhere": outside,
        "rows": group.inside.rows,
        "stability": lead.stability,
    }


def with_marks(findings: pd.DataFrame, marks: Mapping[int, Mark], stability: Mapping[int, float]) -> pd.DataFrame:
    table = pd.DataFrame(list(marks.values()), list(marks), list(Mark._fields), object).reindex(findings.index)
    table = table.astype(dict.fromkeys(Mark._fields, float) | {"backed": "boolean"})
    return findings.join(table).assign(stability=pd.Series(dict(stability), dtype=float).reindex(findings.index))
