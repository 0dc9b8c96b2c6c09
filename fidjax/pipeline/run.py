"""An audit from end to end, and the one object that holds its stages for follow-ups.

    prepare             the training sample, the schema and the model     the table, first pass
    table_flaws         the flaws, and whom each hits                     a sample; then the flawed columns
    check_suitability   how the table does not suit the model             the sample
    explain             how a part gets its importances and predictions   the first part
    tally               each part explained, encoded and summed by cell   the table, second pass
    out_of_fold         a stand-in for a model that saw held-out rows     samples
    search              a subgroup for each column, band and direction    the cells
    confirm             estimates, adjusted p-values and verdicts         the held-out rows, first pass
    describe            the pictures, the score and the table of groups   the held-out rows, second pass
    findings_stability  each finding's stability                          the cells and the sample
    lead_sample         the columns' bins, and the reference model        the sample
    find_leads          the leads, and whether the data backs findings    the held-out rows

There is one training sample: a hash ranks the rows, and each use takes those up to some share. With several classes,
the stages from `check_suitability` on run once for each.

A few cases read more. The first pass is made again if it shows a key that repeats, since the split then changes.
`part="use"` takes a pass for the curves, and a stray value one over its column. A stand-in is explained and tallied
too. LIN-FID, and `groups` with thousands of tests, take several passes over the held-out rows. If the disk has no room
for those rows, each pass over them reads the table.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.checks.leads.context import RowCache
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.table import Part
from fidjax.errors import InputError
from fidjax.inference.verdicts import findings_of
from fidjax.notices import note
from fidjax.pipeline.confirm import Confirmed, confirm, tests_of
from fidjax.pipeline.describe import Described, describe, details_of
from fidjax.pipeline.details import DETAILED, Details
from fidjax.pipeline.explain import Explained, explain
from fidjax.pipeline.exposure import Exposed, exposed
from fidjax.pipeline.flaws import Flaws, table_flaws
from fidjax.pipeline.leads.context import refuse_impossible_checks
from fidjax.pipeline.leads.details import LeadDetails, describe_leads
from fidjax.pipeline.leads.find import Lead, Leads, find_leads, lead_sample
from fidjax.pipeline.leads.suitability import Suitability, check_suitability
from fidjax.pipeline.leads.told import Told
from fidjax.pipeline.memorised import Examined, out_of_fold
from fidjax.pipeline.prepare import Prepared, for_class, prepare
from fidjax.pipeline.provenance import target_name
from fidjax.pipeline.repeats import note_repeats
from fidjax.pipeline.request import Request
from fidjax.pipeline.stability import findings_stability
from fidjax.pipeline.summary import Info, summarise
from fidjax.pipeline.tally import SummedTable, tally
from fidjax.searches.options import Options
from fidjax.searches.outcome import Searched
from fidjax.searches.problems import Unseen
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Gathered, Rows
from fidjax.types import Name


def run_audits(request: Request, options: Options) -> "list[Run]":
    """One run; or one for each class, which share the fit, the flaws and the error rate."""
    refuse_impossible_checks(request)
    prepared = prepare(request)
    flaws = table_flaws(prepared, options.alpha)
    options = replace(options, alpha=options.alpha / max(len(prepared.classes), 1))
    first = _run(prepared, flaws, options, None)
    return [first, *(_run(for_class(prepared, name), flaws, options, first) for name in prepared.classes[1:])]


def _has_new_importances(tallied: SummedTable, earlier: "Run | None") -> bool:
    """A notion of the user's own may give the same for every class."""
    if earlier is None or not tallied.check.labels:
        return bool(tallied.check.labels)
    return not np.array_equal(*(jax.tree.leaves(one.training.cells.sums)[0] for one in (tallied, earlier.tallied)))


def _run(prepared: Prepared, flaws: Flaws, options: Options, earlier: "Run | None") -> "Run":
    """`earlier` is the run of the first class. What is the same for all classes is told there alone."""
    suitability = check_suitability(prepared)
    explained = explain(prepared, options.link)
    tallied = tally(prepared, explained, options)
    note_repeats(tallied)
    audited = Examined(prepared, explained, tallied)
    memory = out_of_fold(audited, options)
    copy = memory.stand_in
    honest = copy or audited
    searched = search(tallied, options) if _has_new_importances(tallied, earlier) else Searched(pd.DataFrame(), [])
    confirmed = confirm(tallied, searched, options, copy.tallied if copy else None)
    first = findings_of(confirmed.candidates)[:DETAILED]
    with runtime.meanwhile(lambda: findings_stability(tallied, searched, confirmed, options.seed)) as resampled:
        described = describe(audited, memory, tests_of(searched, confirmed, first.index), first)
        stability = resampled()
    sample = lead_sample(honest, suitability, flaws)
    told = Told(flaws, prepared.scan.raw, prepared.kinds, target_name(prepared), is_later_class=earlier is not None)
    leads = find_leads(sample, honest, findings_of(confirmed.candidates), searched, told, options)
    info = summarise(audited, suitability, sample, leads, described, flaws, options)
    stages = prepared, explained, tallied, honest, suitability, searched, confirmed, stability, sample, leads, flaws
    return Run(options, runtime.current(), *stages, described, info)


def _unseen_profiles(tallied: SummedTable) -> Unseen | None:
    def attributes(part: Part) -> Gathered:
        rows = part.rows
        return Gathered((replace(rows, features=rows.features[[]], importances=rows.importances[[]]),))

    seen, rows = tallied.training.space.profiles, tallied.held_out.total(attributes).joined()
    cells, index = (seen + Profiles.of(rows.sensitive, tallied.encoder.kinds)).distinct()
    unseen, mass = np.setdiff1d(index, index[: len(seen)]), np.bincount(index[len(seen) :], rows.weights, len(cells))
    return Unseen(cells.take(unseen), mass[unseen] / mass.sum()) if len(unseen) else None


def search(tallied: SummedTable, options: Options) -> Searched:
    """The fourth stage. Our own searches read no rows: the cells hold all that they need."""
    training = tallied.training
    if callable(options.method) or options.oracle is not None:
        training = replace(training, space=replace(training.space, unseen=_unseen_profiles(tallied)))
    return tallied.check.search(training, options)


@dataclass(frozen=True)
class Run:
    options: Options
    runtime: runtime.Runtime
    prepared: Prepared
    explained: Explained
    tallied: SummedTable
    honest: Examined
    """What the leads come from: the three before it or, if the model saw the held-out rows, an out-of-fold one's."""
    suitability: Suitability
    searched: Searched
    confirmed: Confirmed
    stability: dict[int, float]
    """By the finding's id."""
    sample: RowCache | None
    """The training rows that leads were sought on."""
    leads: Leads
    flaws: Flaws
    described: Described
    info: Info

    def resumed(self, progress: bool = False) -> AbstractContextManager[list[str]]:
        """Work on with the audit's own devices and budget."""
        return runtime.running(self.runtime.device, self.runtime.memory, progress, self.runtime.worker_device)

    @cached_property
    def exposed(self) -> Exposed:
        """Only files need it."""
        found = self.confirmed.candidates, self.searched.subgroups, self.leads.leads
        with runtime.one_blas_thread():
            return exposed(*found, self.tallied.training, self.described.withholding)

    def check_has_importances(self) -> None:
        if not self.tallied.check.labels:
            raise InputError("This audit has no importances. They need sensitive attributes, and a model or a target.")

    def lead(self, id: int) -> Lead | None:
        """None for a candidate's id. The leads' ids follow those."""
        place = id - len(self.confirmed.candidates)
        return self.leads.leads[place] if place >= 0 else None

    def features_of(self, id: int) -> list[Name]:
        """What a candidate or a lead is about: a feature, an attribute's own columns, or none for an outcome."""
        if (lead := self.lead(id)) is None:
            return [self.confirmed.candidates.at[id, "feature"]]
        assert self.sample  # the lead came from it
        feature = lead.claim.question.feature
        return [] if feature is None else self.sample.context.attributes.get(str(feature)) or [feature]

    def column_of(self, id: int) -> int | None:
        """Among the check's labels: a candidate's own, or the first of a lead's feature."""
        if self.lead(id) is None:
            return int(self.confirmed.columns[id])
        return self.first_column_of(self.features_of(id))

    def first_column_of(self, features: list[Name]) -> int | None:
        return next((at for at, label in enumerate(self.tallied.check.labels) if [label.feature] == features), None)

    def lead_details(self) -> list[LeadDetails]:
        return describe_leads(self.leads.leads, self.honest.tallied, self.honest.explained.scoring)

    def details(self, id: int) -> Details:
        audited = Examined(self.prepared, self.explained, self.tallied)
        tests = tests_of(self.searched, self.confirmed, [id])
        return details_of(audited, tests, self.confirmed.candidates.loc[[id]])[0]

    def measured_rows(self, all_rows: bool) -> Parts[Part]:
        """What a subgroup of the user's own is measured on."""
        if not all_rows:
            return self.tallied.held_out
        if self.prepared.is_fitted_here:
            raise InputError(
                "The audit fitted the model on the training rows, so only the others count. Leave out all_rows."
            )
        if self.prepared.has_seen_rows:
            note("All rows count, also those that holdout does not name. Figures are too good if the model saw them.")
        return self.tallied.parts.viewed(Rows.with_weight).viewed(self.tallied.encoder)
