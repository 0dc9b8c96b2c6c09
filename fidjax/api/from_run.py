"""Turning the records of a finished run into an `Audit`."""

from fidjax.api.audit_result import Audit
from fidjax.checks.leads.definitions import definition_of
from fidjax.pipeline.run import Run
from fidjax.results.leads import lead_record, tidy_leads
from fidjax.results.table import tidy


def audit_of(run: Run, notes: list[str]) -> Audit:
    subgroups = [*run.searched.subgroups, *(lead.claim.rule for lead in run.leads.leads)]
    leads = tidy_leads([lead_record(lead) for lead in run.leads.leads], subgroups)
    audit = Audit(
        candidates=tidy(run.confirmed.candidates),
        _subgroups=subgroups,
        info=run.info,
        notes=list(notes),
        _details={},
        _run=run,
        leads=leads,
        _marks=run.leads.marks,
        _stability=run.stability,
        group_metrics=run.described.group_metrics,
        _definitions=[definition_of(lead.claim.probe) for lead in run.leads.leads],
    )
    audit._keep({**dict(zip(leads.index, run.lead_details(), strict=True)), **run.described.details})
    return audit
