"""The third stage, and the second of an audit's two passes: explain, encode, hash and sum each part.

The training rows are summed by sensitive profile. The held-out rows are kept, encoded, for the later stages.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from fidjax import checks, runtime
from fidjax.checks.protocol import Check, ColumnDisplay, Subject, Training
from fidjax.encoding.axes import Axis
from fidjax.encoding.table import Encoded, Encoder, Part
from fidjax.encoding.tally import Tally
from fidjax.inference.permutation import MAX_PERMUTED_ROWS
from fidjax.notices import note
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.facts import FactsTaker
from fidjax.pipeline.prepare import Prepared, check_enough
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.pipeline.sampling import COMPARED_ROWS, fit_share, lead_share, survey_share
from fidjax.pipeline.strays import survey_of
from fidjax.pipeline.summing import RowCounts, Summer
from fidjax.searches.options import Options
from fidjax.searches.problems import Space
from fidjax.tables.fingerprints import Fingerprints
from fidjax.tables.parts import Parts
from fidjax.tables.rows import BUCKETS, Predictions, Rows
from fidjax.tables.schema import Schema


@dataclass(frozen=True)
class Independent:
    """What the tests have to go on."""

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count:,} held-out {self.unit}{'s' * (self.count != 1)}"


@dataclass(frozen=True)
class SummedTable:
    check: Check
    encoder: Encoder
    training: Training
    display: ColumnDisplay
    cell_share: float
    """Of the training rows, those that are in the cells. It is below 1 if all profiles would not fit in memory."""
    counts: RowCounts
    independent: Independent
    parts: Parts[Rows]
    """All rows, with predictions wherever there can be any. A pass over them reads the table again."""
    sample: Rows
    """The training sample, with its importances and predictions."""
    held_out: Parts[Part]
    """The held-out rows that have weight."""
    held_out_sample: Rows
    """All of them if they are few."""
    outcomes: Parts[Encoded] | None
    """The cells, targets and predictions of all rows, if the model has seen none."""
    fingerprints: Fingerprints


def _encoder(prepared: Prepared, explained: Explained) -> Encoder:
    if (features := prepared.features) is None:
        return Encoder(prepared.kinds, [], {})
    sample, schema = features.sample.features, features.schema
    axes = {name: Axis.of(sample[name], schema.is_number(name)) for name in explained.importances if name in sample}
    numbers = [name for name in prepared.parts.roles.feature_names if name not in axes and schema.is_number(name)]
    return Encoder(prepared.kinds, [*axes, *numbers], axes, explained.outcome)


class _Shares(NamedTuple):
    """Of the training rows."""

    survey: float
    leads: float
    cells: float
    """In case not all of them fit."""


def _shares(prepared: Prepared, explained: Explained, most_cells: int) -> _Shares:
    features, count, census = len(prepared.parts.roles.feature_names), prepared.parts.count, prepared.census
    width = features + len(explained.importances) + len(prepared.kinds)
    whole = prepared.scan.sample.share if prepared.scan.sample else fit_share(None, width, count)
    leads = lead_share(features, count) if features and prepared.request.checks != () else 0.0
    return _Shares(
        survey=min(survey_share(width, census.training.rows if census else count), whole),
        leads=min(leads, whole),
        cells=min(most_cells / count, whole) if most_cells < count else 0.0,
    )


def _held_out_share(prepared: Prepared) -> float:
    """A permutation test takes all of a few rows. The test for memorising, and the leads, take some of many."""
    census, parts = prepared.census, prepared.parts
    expected = census.held_out.rows if census else parts.count * parts.split.holdout
    seeks_leads = prepared.features is not None and prepared.request.checks != ()
    is_wanted = expected <= 2 * MAX_PERMUTED_ROWS or prepared.model is not None or seeks_leads
    return is_wanted * COMPARED_ROWS / max(expected, 1)


def _summer(prepared: Prepared, explained: Explained, encoder: Encoder, check: Check) -> tuple[Summer, _Shares]:
    most_cells, census = max(runtime.current().host_budget // check.cell_bytes, 1000), prepared.census
    shares, groups = _shares(prepared, explained, most_cells), prepared.parts.roles.groups
    summer = Summer(
        check=check,
        facts=FactsTaker.of(prepared.parts.roles, encoder, explained.outcome),
        split=prepared.parts.split,
        most_cells=most_cells,
        sample_share=max(shares),
        held_out_share=_held_out_share(prepared),
        few_groups=census.held_out if census and groups and census.held_out.groups <= BUCKETS else None,
        keeps_outcomes=not prepared.has_seen_rows,
    )
    return summer, shares


def _with_features(sample: Rows, prepared: Prepared, share: float) -> Rows:
    if prepared.features is None or prepared.scan.sample is None:
        return sample
    features = prepared.parts.split.drawn(prepared.scan.sample.rows, share).features
    return prepared.features.groups.with_levels(replace(sample, features=features[prepared.parts.roles.feature_names]))


def _cells_of_sample(summer: Summer, encoder: Encoder, rows: Rows) -> Tally:
    cells = summer.cells(encoder(rows), rows.weights)
    note(
        f"More distinct sensitive profiles than fit in memory: subgroups were chosen on a sample of "
        f"{cells.rows:,} training rows, and measured on all held-out rows. A larger memory budget fits more."
    )
    return cells


def _independent(prepared: Prepared, counts: RowCounts) -> Independent:
    if prepared.census and prepared.parts.roles.groups:
        return Independent(prepared.census.held_out.groups, "group")
    return Independent(counts.held_out, "row")


def _rows_with_predictions(predict: Callable[[Rows], Predictions], rows: Rows) -> Rows:
    return rows.with_predictions(predict(rows))


def _part_with_predictions(predict: Callable[[Rows], Predictions], part: Part) -> Part:
    return part.with_predictions(predict(part.rows))


def tally(prepared: Prepared, explained: Explained, options: Options) -> SummedTable:
    parts, features, encoder = explained.parts, prepared.features, _encoder(prepared, explained)
    subject = Subject(
        parts=parts.viewed(encoder),
        encoder=encoder,
        sample=features.sample if features else None,
        schema=features.schema if features else Schema({}),
        glance=explained.glance,
        description=explained.description,
        outcome=explained.outcome,
    )
    check = checks.CHECKS[explained.check](subject, options)
    summer, shares = _summer(prepared, explained, encoder, check)
    with runtime.several_parts_at_once():
        totals, kept = subject.parts.total_keeping(summer, "Explaining and summing rows", summer.kept)
    check_enough(totals.counts.training, MIN_TRAINING_ROWS)
    if weightless := parts.count - totals.counts.training - totals.counts.held_out:
        note(f"{weightless:,} rows have the weight 0, and count in no figure.")

    needed = max(shares.survey, shares.leads, 0 if totals.cells.tally else shares.cells)
    sample = _with_features(totals.sample.each(lambda rows: parts.split.drawn(rows, needed)).joined(), prepared, needed)
    cell_share = 1.0 if totals.cells.tally else shares.cells
    cells = totals.cells.tally or _cells_of_sample(summer, encoder, parts.split.drawn(sample, cell_share))
    cells.profiles.check()
    surveyed = encoder(parts.split.drawn(sample, min(shares.survey, cell_share)))
    check_enough(len(surveyed), 2)
    survey = survey_of(parts, summer.facts.watched(surveyed), totals.facts.ends, surveyed, len(surveyed) / cells.rows)
    baseline = check.baseline(cells, totals.others, subject)
    training = Training(cells, Space(cells.profiles, cells.counts.mass), baseline, survey)
    display, held_out = check.describe(training), kept.viewed(attrgetter("held_out"))
    if prepared.model is None and (predict := display.predict) is not None:
        parts = parts.viewed(partial(_rows_with_predictions, predict))
        held_out = held_out.viewed(partial(_part_with_predictions, predict))
    return SummedTable(
        check=check,
        encoder=encoder,
        training=training,
        display=display,
        cell_share=cell_share,
        counts=totals.counts,
        independent=_independent(prepared, totals.counts),
        parts=parts,
        sample=sample,
        held_out=held_out,
        held_out_sample=totals.held_out_sample.joined(),
        outcomes=kept.viewed(attrgetter("outcomes")) if summer.keeps_outcomes else None,
        fingerprints=totals.facts.fingerprints,
    )
