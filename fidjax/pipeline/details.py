"""What a finding's pictures show, as sums over the held-out rows. No individual's row is kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Num

from fidjax.checks.protocol import Columns, Tests
from fidjax.encoding.axes import Axis, knots_of
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.table import Part
from fidjax.engine.arrays import AnyArray
from fidjax.engine.chunks import Statistic, scores_of, sum_powers
from fidjax.engine.pictures import (
    HISTOGRAM_BINS,
    PLACES,
    POINTS,
    Pictured,
    PicturedSides,
    PictureLayout,
    SideSums,
    picture_scores,
    place_scores,
)
from fidjax.engine.sums import Power
from fidjax.inference.disclosure import seen_in_buckets, shown_points, spread_thin
from fidjax.inference.measure import Measured
from fidjax.inference.metrics import Scoring
from fidjax.pipeline.composition import compositions
from fidjax.pipeline.tally import SummedTable

DETAILED = 12
"""Findings whose pictures and metrics are kept with the audit."""


class Details(NamedTuple):
    """The tables behind a candidate's pictures. A point or a named bar stands for at least 5 people.

    Attributes
    ----------
    distribution : DataFrame
        For each bin from `low` to `high`, the share of the rows `inside` the subgroup and `outside` it. The end
        bins hold the tails, and bins with few people share their rows evenly. Empty for LIN-FID.
    dependence : DataFrame
        The mean `importance` at each `value` or `level` of the feature, `inside` the subgroup or not, with the
        number of `rows`. A value also has the number of its `span`. Empty if the feature's values are not known.
    composition : DataFrame
        For each `attribute` and `level`, its share of the `subgroup` and of `everyone`, on training rows.
    metrics : DataFrame
        The fairness metrics, as `followup.fairness` gives them. Empty without a target and a model.
    """

    distribution: pd.DataFrame
    dependence: pd.DataFrame
    composition: pd.DataFrame
    metrics: pd.DataFrame


class PictureSums(NamedTuple):
    """The sums behind the findings' pictures. The sums of several parts add."""

    sides: Float[np.ndarray, "findings scores places"]
    metrics: Measured | None
    buckets: Bool[np.ndarray, "findings 2 places buckets"] | None
    """With `groups`, those that have rows in each place, inside the subgroup and outside it."""


@dataclass(frozen=True)
class PictureTaker:
    """Sums one part for some findings' pictures. It travels to workers, so it holds no rows."""

    pictured: Callable[[Part, Columns], Pictured]
    subgroups: Subgroups
    columns: Columns
    axes: list[Axis | None]
    edges: Float[np.ndarray, "findings edges"]
    """Of each histogram's bins."""
    scoring: Scoring | None

    @classmethod
    def of(cls, tallied: SummedTable, scoring: Scoring | None, tests: Tests, table: pd.DataFrame) -> "PictureTaker":
        """`table` has each test's row of the candidates."""
        display = tallied.display
        axes, edges = [display.axes[column] for column in tests.columns], _edges(table, display.floors[tests.columns])
        return cls(display.pictured, Subgroups(tests.subgroups), tests.columns, axes, edges, scoring)

    def __call__(self, part: Part) -> PictureSums:
        members = 1.0 * self.subgroups.members(part.profiles)[:, part.table.cell]
        sides = PicturedSides(
            self.pictured(part, self.columns), members, np.broadcast_to(part.table.weight, members.shape)
        )
        statistic = Statistic(picture_scores, sides, PictureLayout(knots_of(self.axes), self.edges[:, 1:-1]), block=2)
        sums = sum_powers(statistic, None, PLACES, np.ones(len(part)), (Power(1, 1),))[..., 0]
        metrics = self.scoring.measure(part, self.subgroups) if self.scoring else None
        if (bucket := part.table.bucket) is None:
            return PictureSums(sums, metrics, None)
        places = scores_of(Statistic(place_scores, sides, statistic.constants, block=2))[:, 0].astype(int)
        seen = [seen_in_buckets(row, 2 * PLACES, bucket) for row in places + PLACES * (members < 0.5)]
        return PictureSums(sums, metrics, np.reshape(seen, (len(places), 2, PLACES, -1)))

    def details(self, sums: PictureSums, tallied: SummedTable) -> list[Details]:
        cells, count = tallied.training.cells, len(self.columns)
        sides = sums.sides.reshape(count, 2, len(SideSums._fields), POINTS + 1, HISTOGRAM_BINS)
        by_bin, by_point = (SideSums(*np.moveaxis(sides.sum(axis), 2, 0)) for axis in (3, 4))
        if sums.buckets is not None:
            seen = sums.buckets.reshape(count, 2, POINTS + 1, HISTOGRAM_BINS, -1)
            in_bins, in_points = (seen.any(axis).sum(-1) for axis in (2, 3))
        else:
            in_bins, in_points = np.floor(by_bin.rows), np.floor(by_point.rows)
        metrics = self.scoring.metric_tables(sums.metrics) if self.scoring and sums.metrics else None
        return [
            Details(
                _distribution(by_bin.weight[at], in_bins[at], self.edges[at])[: None if tallied.display.is_mean else 0],
                _dependence(
                    SideSums(*(field[at, :, :POINTS].ravel() for field in by_point)), in_points[at], self.axes[at]
                ),
                composition,
                metrics[at] if metrics else pd.DataFrame(),
            )
            for at, composition in enumerate(compositions(tallied.training, self.subgroups.members(cells.profiles)))
        ]


def _edges(candidates: pd.DataFrame, floors: Float[np.ndarray, "findings"]) -> Float[np.ndarray, "findings edges"]:
    middles = candidates[["population", "in_subgroup"]].to_numpy(float)
    half_widths = 2.5 * candidates[["spread", "spread_inside"]].to_numpy(float)
    low = np.fmax(np.fmin(np.fmin.reduce(middles - half_widths, 1), middles[:, 0]), floors)
    high = np.fmax(np.fmax.reduce(middles + half_widths, 1), middles[:, 0])
    return np.linspace(low, np.where(high > low, high, low + 1), HISTOGRAM_BINS + 1, axis=1)


def _distribution(
    weights: Float[AnyArray, "2 bins"], people: Num[np.ndarray, "2 bins"], edges: Float[np.ndarray, "edges"]
) -> pd.DataFrame:
    inside, outside = map(spread_thin, weights / np.maximum(weights.sum(1, keepdims=True), 1e-300), people)
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "inside": inside, "outside": outside})


def _dependence(sums: SideSums, people: Num[np.ndarray, "2 points"], axis: Axis | None) -> pd.DataFrame:
    """`sums` has the points inside the subgroup, and then those outside it. `people` has those on no point too."""
    rows, _, mass, values, drawn = map(np.asarray, sums)
    is_shown = np.concatenate([shown_points(side, np.arange(POINTS + 1) < POINTS)[:POINTS] for side in people])
    shown = np.flatnonzero(is_shown & (mass > 0) & (axis is not None))
    is_inside, figures = shown < POINTS, {"importance": drawn[shown] / mass[shown], "rows": rows[shown]}
    if axis is not None and not axis.is_number:
        return pd.DataFrame({"inside": is_inside, "level": [axis.levels[at % POINTS] for at in shown], **figures})
    spans = 1.0 * (shown % POINTS)
    return pd.DataFrame({"inside": is_inside, "value": values[shown] / mass[shown], **figures, "span": spans})
