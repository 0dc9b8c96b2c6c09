"""Turning the records of finished runs into an `Audit`."""

import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.api.several_classes import AuditOfClasses
from fidjax.checks.leads import Definition
from fidjax.pipeline.run import Run
from fidjax.results.known import Entries, comments, note_unmatched
from fidjax.results.leads import lead_record, tidy_leads
from fidjax.results.table import tidy


def _of_one(run: Run, notes: list[str], classes: int) -> Audit:
    def over_classes(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(p_adjusted=(table["p_adjusted"] * classes).clip(upper=1))

    subgroups = [*run.searched.subgroups, *(lead.claim.rule for lead in run.leads.leads)]
    leads = tidy_leads([lead_record(lead) for lead in run.leads.leads], subgroups)
    audit = Audit(
        candidates=over_classes(tidy(run.confirmed.candidates)),
        _subgroups=subgroups,
        info=run.info,
        notes=list(notes),
        _details={},
        _run=run,
        leads=over_classes(leads),
        _marks=run.leads.marks,
        _stability=run.stability,
        group_metrics=run.described.group_metrics,
        _definitions=[Definition(lead.claim.question.kind, lead.claim.question.value) for lead in run.leads.leads],
        _flaws=run.flaws.found,
    )
    audit._keep({**dict(zip(leads.index, run.lead_details(), strict=True)), **run.described.details})
    return audit


def _set_apart(audit: Audit, entries: Entries) -> None:
    flaws = audit.flaws
    of_flaws = comments(flaws, entries, audit.info["rows"])
    audit._flaws = [flaw._replace(known=comment) for flaw, comment in zip(audit._flaws, of_flaws, strict=True)]
    audit.leads["known"] = comments(audit.leads, entries)
    of_audits = [key for key, entry in entries.items() if entry.magnitude is None]
    note_unmatched(of_audits, [*flaws["key"], *audit.leads["key"]])


def audit_of(runs: list[Run], notes: list[str], alpha: float, entries: Entries) -> Audit:
    """There is a run for each class, or just one. They share `alpha`. `notes` is the list that is being collected."""
    audits = [_of_one(run, notes, len(runs)) for run in runs]
    for one in audits:
        one.info["options"]["alpha"] = alpha
    audit = audits[0] if len(audits) == 1 else AuditOfClasses.of(audits)
    _set_apart(audit, entries)
    audit.notes = list(notes)
    return audit
