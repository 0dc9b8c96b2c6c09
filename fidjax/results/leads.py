"""`Audit.leads`, and what findings have beyond a candidate's columns."""

from collections.abc import Mapping

import pandas as pd

from fidjax.pipeline.leads.confirm import Lead, Mark

_TEXT = "check", "feature", "subgroup", "summary", "advice", "also", "measure"
LEAD_COLUMNS = [
    "check", "feature", "subgroup", "size", "effect", "ci_low", "ci_high", "p_adjusted", "summary", "advice", "also",
    "measure", "in_subgroup", "elsewhere", "rows", "stability",
]  # fmt: skip


def tidy_leads(records: list[dict[str, object]], first_id: int) -> pd.DataFrame:
    """The ids follow those of the candidates."""
    ids = pd.RangeIndex(first_id, first_id + len(records), name="id")
    columns = {
        name: pd.Series([record.get(name) for record in records], ids, object if name in _TEXT else float)
        for name in LEAD_COLUMNS
    }
    return pd.DataFrame(columns)


def lead_record(lead: Lead) -> dict[str, object]:
    claim, telling, effect = lead.claim, lead.telling, lead.telling.effect
    return {
        "check": claim.check,
        "feature": claim.probe.feature,
        "subgroup": str(claim.rule),
        "size": lead.evidence.main.size,
        "effect": effect.value,
        "ci_low": effect.value - effect.reach,
        "ci_high": effect.value + effect.reach,
        "p_adjusted": lead.p_adjusted,
        "summary": lead.summary,
        "advice": telling.advice,
        "also": lead.also,
        "measure": telling.measure,
        "in_subgroup": telling.in_subgroup,
        "elsewhere": telling.elsewhere,
        "rows": lead.evidence.rows,
        "stability": lead.stability,
    }


def with_marks(findings: pd.DataFrame, marks: Mapping[int, Mark], stability: Mapping[int, float]) -> pd.DataFrame:
    table = pd.DataFrame(list(marks.values()), list(marks), list(Mark._fields), object).reindex(findings.index)
    table = table.astype(dict.fromkeys(Mark._fields, float) | {"backed": "boolean"})
    return findings.join(table).assign(stability=pd.Series(dict(stability), dtype=float).reindex(findings.index))
