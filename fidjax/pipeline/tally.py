"""The third stage: sum the training rows by sensitive profile, and set the held-out rows aside.

That is one pass, which also surveys the rows. A check may ask for one more, to fit its curves. Too many profiles cost
one, for a sample, and so do stray values, to name them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple

import numpy as np

from fidjax import checks, runtime
from fidjax.checks.cells import SumByCell, Sums, Tally, tally_rows
from fidjax.checks.protocol import Check, Portrait, Subject, Training
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.notices import note
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.passes import HeldOut, TrainingSide, held_out_rows, most_cells
from fidjax.pipeline.prepare import Prepared, check_enough
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.pipeline.strays import Ends, Watched, survey_of
from fidjax.searches.options import Options
from fidjax.searches.problems import Space
from fidjax.tables.fingerprints import Fingerprints, Hashed
from fidjax.tables.parts import Parts, added
from fidjax.tables.rows import BUCKETS, Predictions, Rows
from fidjax.tables.schema import Schema

SURVEYED_ROWS = 20_000
SURVEYED_CELLS = 2_000_000


class RowCounts(NamedTuple):
    training: int
    """Like `held_out`, those that have weight."""
    held_out: int
    without_target: int


@dataclass(frozen=True)
class Independent:
    """What the tests have to go on."""

    count: int
    unit: str

    def __str__(self) -> str:
        return f"{self.count:,} held-out {self.unit}{'s' * (self.count != 1)}"


@dataclass(frozen=True)
class Summed(Generic[Sums]):
    cells: Tally[Sums]
    is_sample: bool
    """Whether the cells hold only a sample, since all profiles would not fit in memory."""
    counts: RowCounts
    held_out: HeldOut
    sample: Rows
    ends: Ends
    fingerprints: Fingerprints


@dataclass(frozen=True)
class SummedTable:
    check: Check
    training: Training
    portrait: Portrait
    is_sample: bool
    counts: RowCounts
    independent: Independent
    parts: Parts
    """All rows, with predictions wherever there can be any."""
    held_out: HeldOut
    fingerprints: Fingerprints


class _Partial(NamedTuple, Generic[Sums]):
    cells: Tally[Sums] | None
    """None once they no longer fit."""
    counts: RowCounts
    sample: Rows
    ends: Ends
    fingerprints: Fingerprints


def sum_cells(
    parts: Parts,
    kinds: Kinds,
    sum_by_cell: SumByCell[Sums],
    cell_bytes: int,
    surveyed: float = 0.0,
    watched: Watched = Watched({}),  # noqa: B008 (it is frozen)
) -> Summed[Sums]:
    """The same pass draws the `surveyed` share of the training rows, finds the ends of the `watched` columns, and
    hashes the table."""
    most, survey_rows, hashed = most_cells(cell_bytes), parts.split.drawn(surveyed), Hashed.of(parts.roles)

    def of_part(rows: Rows) -> _Partial[Sums]:
        # Held-out rows pass with the weight 0, which is cheaper than copying the others.
        training = replace(rows, weights=rows.weights * ~rows.held)
        counted = training.weights > 0
        missing = rows.target.isna().sum() if rows.has_target else 0
        counts = RowCounts(counted.sum(), int(np.count_nonzero(rows.weights * rows.held)), missing)
        # One part's sums can be too large already, so they are not even begun.
        is_crowded = len(rows) > most and len(Profiles.of(rows.sensitive[counted], kinds).distinct()[0]) > most
        cells = None if is_crowded else tally_rows(training, kinds, sum_by_cell)
        return _Partial(cells, counts, survey_rows(rows), watched.ends(rows), hashed(rows))

    def merge(a: _Partial[Sums], b: _Partial[Sums]) -> _Partial[Sums]:
        cells = a.cells + b.cells if a.cells and b.cells else None
        cells = cells if cells and len(cells.profiles) <= most else None
        counts, fingerprints = added(a.counts, b.counts), a.fingerprints + b.fingerprints
        return _Partial(cells, counts, a.sample + b.sample, a.ends + b.ends, fingerprints)

    with runtime.several_parts_at_once():
        total, held_out = parts.reduce_keeping(of_part, merge, "Summing rows", held_out_rows)
    whole, counts, sample, ends, fingerprints = total
    check_enough(counts.training, MIN_TRAINING_ROWS)
    if (cells := whole) is None:
        drawn = parts.split.drawn(most / parts.count)
        cells = parts.reduce(
            lambda rows: tally_rows(drawn(rows), kinds, sum_by_cell), Tally.__add__, "Summing a sample"
        )
        note(
            f"More distinct sensitive profiles than fit in memory: subgroups were chosen on a sample of "
            f"{cells.rows:,} training rows, and measured on all held-out rows. A larger memory budget uses more."
        )
    return Summed(
        cells, whole is None, RowCounts(*map(int, counts)), HeldOut(held_out, kinds), sample, ends, fingerprints
    )


def _watched(prepared: Prepared, explained: Explained) -> Watched:
    features, roles, outcome = prepared.features, explained.parts.roles, explained.outcome
    names = {
        "features": [name for name in roles.feature_names if features and features.schema.is_number(name)],
        "targets": roles.target.columns if roles.target and outcome and outcome.positive is None else [],
        "importances": explained.importances,
    }
    return Watched({table: own for table, own in names.items() if own})


def _surveyed_share(prepared: Prepared, explained: Explained) -> float:
    width = len(prepared.parts.roles.feature_names) + len(explained.importances) + len(prepared.kinds)
    rows = prepared.census.training.rows if prepared.census else prepared.parts.count
    return min(SURVEYED_ROWS, SURVEYED_CELLS // width + 500) / max(rows, 1)


def _with_predictions(predict: Callable[[Rows], Predictions], rows: Rows) -> Rows:
    return rows.with_predictions(predict(rows))


def tally(prepared: Prepared, explained: Explained, options: Options) -> SummedTable:
    parts, features, training_rows = explained.parts, prepared.features, TrainingSide(explained.parts)
    subject = Subject(
        sample=features.sample if features else None,
        schema=features.schema if features else Schema({}),
        importances=explained.importances,
        description=explained.description,
        outcome=explained.outcome,
        weighted=parts.roles.weights is not None,
        kinds=prepared.kinds,
    )
    check = checks.CHECKS[explained.check](subject, training_rows, options)
    watched, surveyed = _watched(prepared, explained), _surveyed_share(prepared, explained)
    summed = sum_cells(parts, prepared.kinds, check.tally, check.cell_bytes, surveyed, watched)
    cells, held_out = summed.cells, summed.held_out
    independent = Independent(summed.counts.held_out, "row")
    if prepared.census and parts.roles.groups:
        independent = Independent(prepared.census.held_out.groups, "group")
        if independent.count <= BUCKETS:
            held_out = held_out.viewed(prepared.census.held_out.numbered)
    if weightless := parts.count - summed.counts.training - summed.counts.held_out:
        note(f"{weightless:,} rows have the weight 0, and count in no figure.")
    cells.profiles.check()
    check_enough(len(summed.sample), 2)
    survey = survey_of(parts, watched, summed.ends, summed.sample, min(len(summed.sample) / cells.rows, 1))
    training = Training(cells, Space(cells.profiles, cells.counts.mass), check.baseline(cells, training_rows), survey)
    portrait = check.describe(training)
    if prepared.model is None and (predict := portrait.predict) is not None:
        with_predictions = partial(_with_predictions, predict)
        parts, held_out = parts.viewed(with_predictions), held_out.viewed(with_predictions)
    return SummedTable(
        check, training, portrait, summed.is_sample, summed.counts, independent, parts, held_out, summed.fingerprints
    )
