"""The third stage: sum the training rows by sensitive profile, and set the held-out rows aside.

That is one pass. A check may ask for one more, to fit its curves; and too many profiles cost one, for a sample.
"""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

import numpy as np

from fidjax import checks
from fidjax.checks.cells import SumByCell, Sums, Tally, tally_rows
from fidjax.checks.protocol import Check, Portrait, Subject, Training
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.notices import note
from fidjax.pipeline.explain import Explained
from fidjax.pipeline.passes import HeldOut, TrainingSide, held_out_rows, most_cells
from fidjax.pipeline.prepare import Prepared, check_enough
from fidjax.pipeline.request import MIN_TRAINING_ROWS
from fidjax.searches.options import Options
from fidjax.searches.problems import Space
from fidjax.tables.parts import Parts, added
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema


class RowCounts(NamedTuple):
    training: int
    """Like `held_out`, those that have weight."""
    held_out: int
    without_target: int


@dataclass(frozen=True)
class Summed(Generic[Sums]):
    cells: Tally[Sums]
    is_sample: bool
    """Whether the cells hold only a sample, since all profiles would not fit in memory."""
    counts: RowCounts
    held_out: HeldOut


@dataclass(frozen=True)
class Tallied:
    check: Check
    training: Training
    portrait: Portrait
    is_sample: bool
    counts: RowCounts
    parts: Parts
    """All rows, with predictions wherever there can be any."""
    held_out: HeldOut


class _Partial(NamedTuple, Generic[Sums]):
    cells: Tally[Sums] | None
    """None once they no longer fit."""
    counts: RowCounts


def sum_cells(parts: Parts, kinds: Kinds, sum_by_cell: SumByCell[Sums], cell_bytes: int) -> Summed[Sums]:
    most = most_cells(cell_bytes)

    def of_part(rows: Rows) -> _Partial[Sums]:
        # Held-out rows pass with the weight 0, which is cheaper than copying the others.
        training = replace(rows, weights=rows.weights * ~rows.held)
        counted = training.weights > 0
        missing = rows.target.isna().sum() if rows.has_target else 0
        counts = RowCounts(counted.sum(), int(np.count_nonzero(rows.weights * rows.held)), missing)
        # One part's sums can be too large already, so they are not even begun.
        is_crowded = len(rows) > most and len(Profiles.of(rows.sensitive[counted], kinds).distinct()[0]) > most
        return _Partial(None if is_crowded else tally_rows(training, kinds, sum_by_cell), counts)

    def merge(a: _Partial[Sums], b: _Partial[Sums]) -> _Partial[Sums]:
        cells = a.cells + b.cells if a.cells and b.cells else None
        return _Partial(cells if cells and len(cells.profiles) <= most else None, added(a.counts, b.counts))

    (whole, counts), held_out = parts.reduce_keeping(of_part, merge, "Summing rows", held_out_rows)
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
    return Summed(cells, whole is None, RowCounts(*map(int, counts)), HeldOut(held_out, kinds))


def tally(prepared: Prepared, explained: Explained, options: Options) -> Tallied:
    parts, features, training_rows = explained.parts, prepared.features, TrainingSide(explained.parts)
    subject = Subject(
        sample=features.sample if features else None,
        schema=features.schema if features else Schema({}),
        importances=explained.importances,
        description=explained.description,
        outcome=explained.outcome,
        weighted=parts.roles.weights is not None,
    )
    check = checks.CHECKS[explained.check](subject, training_rows, options)
    summed = sum_cells(parts, prepared.kinds, check.tally, check.cell_bytes)
    cells, held_out = summed.cells, summed.held_out
    if weightless := parts.count - summed.counts.training - summed.counts.held_out:
        note(f"{weightless:,} rows have the weight 0, and count in no figure.")
    cells.profiles.check()
    training = Training(cells, Space(cells.profiles, cells.counts.mass), check.baseline(cells, training_rows))
    portrait = check.describe(training.baseline)
    if prepared.model is None and (predict := portrait.predict) is not None:

        def with_predictions(rows: Rows) -> Rows:
            return rows.with_predictions(predict(rows))

        parts, held_out = parts.viewed(with_predictions), held_out.viewed(with_predictions)
    return Tallied(check, training, portrait, summed.is_sample, summed.counts, parts, held_out)
