"""Turning the records of a finished run into an `Audit`."""

from fidjax.api.audit_result import Audit
from fidjax.checks.leads.definitions import definition_of
from fidjax.inference.verdicts import findings_of
from fidjax.pipeline.details import Details
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.run import Run
from fidjax.results.leads import lead_record, tidy_leads
from fidjax.results.table import tidy

DETAILED = 12
"""Findings whose pictures and metrics are kept with the audit."""


def audit_of(run: Run, notes: list[str]) -> Audit:
    first_findings = findings_of(run.confirmed.candidates).index[:DETAILED].tolist()
    subgroups = [*run.searched.subgroups, *(lead.claim.rule for lead in run.leads.leads)]
    leads = tidy_leads([lead_record(lead) for lead in run.leads.leads], subgroups)
    described: list[Details | LeadDetails] = [*run.details(first_findings), *run.lead_details()]
    return Audit(
        candidates=tidy(run.confirmed.candidates),
        _subgroups=subgroups,
        info=run.info,
        notes=list(notes),
        _details=dict(zip([*first_findings, *leads.index], described, strict=True)),
        _run=run,
        leads=leads,
        _marks=run.leads.marks,
        _stability=run.stability,
        group_metrics=run.group_metrics,
        _definitions=[definition_of(lead.claim.probe) for lead in run.leads.leads],
    )
