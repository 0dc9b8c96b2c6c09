"""What a finding's pictures show, as sums from one pass over the held-out rows. No individual's row is kept."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.checks.cells import Tally
from fidjax.checks.protocol import RowValues, Tests
from fidjax.encoding.axes import Axis
from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import days_between, number
from fidjax.inference.metrics import MetricSums, Scoring, metric_table
from fidjax.pipeline.tally import SummedTable
from fidjax.tables.dates import day_text
from fidjax.tables.frames import numbers
from fidjax.tables.rows import Rows

MIN_SHOWN = 5
"""No point or bar that names a value stands for fewer rows."""
HISTOGRAM_BINS = 32
_POINTS = 16
_BARS = 8


class Details(NamedTuple):
    """The tables behind a candidate's pictures. A point or a named bar stands for at least 5 rows.

    Attributes
    ----------
    distribution : DataFrame
        For each bin from `low` to `high`, the share of the rows `inside` the subgroup and `outside` it. The end
        bins hold the tails. Empty for LIN-FID.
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


class _Side(NamedTuple):
    """Sums inside a subgroup, or outside it. All but the histogram are by point of the curve."""

    histogram: Float[np.ndarray, "bins"]
    rows: Float[np.ndarray, "points"]
    mass: Float[np.ndarray, "points"]
    values: Float[np.ndarray, "points"]
    drawn: Float[np.ndarray, "points"]


class _Sums(NamedTuple):
    inside: _Side
    outside: _Side
    metrics: MetricSums | None


def _points(axis: Axis, column: pd.Series) -> tuple[Int[np.ndarray, "rows"], Float[np.ndarray, "rows"]]:
    """Each row's point on the curve, `_POINTS` for none, and its value."""
    knot, _ = axis.place(column)
    known = axis.size - 2
    if axis.knots is None:
        return np.where(knot < min(known, _BARS), knot, _POINTS), np.zeros(len(knot))
    values = numbers(column, str(column.name))
    points = np.where(np.isfinite(values), knot * min(known, _POINTS) // known, _POINTS)
    return points, np.nan_to_num(values, posinf=0, neginf=0)


def _edges(candidate: pd.Series, floor: float) -> Float[np.ndarray, "edges"]:
    middles = candidate[["population", "in_subgroup"]].to_numpy(float)
    reaches = 2.5 * candidate[["spread", "spread_inside"]].to_numpy(float)
    low = max(np.nanmin(np.append(middles - reaches, candidate["population"])), floor)
    high = np.nanmax(np.append(middles + reaches, candidate["population"]))
    return np.linspace(low, high if high > low else low + 1, HISTOGRAM_BINS + 1)


def _span(low: float | None, high: float | None, whole: bool) -> str:
    if low is None:
        return "known" if high is None else f"≤ {number(high)}"
    if high is None:
        return f"> {number(low)}"
    return f"{number(low + 1) if whole else 'over ' + number(low)} to {number(high)}"


def _levels(profiles: Profiles, name: str, mass: np.ndarray) -> tuple[Int[np.ndarray, "cells"], list[str]]:
    """Each cell's level of one attribute, and the levels' names. A number's levels are its values, or spans of them."""
    values = profiles.columns[name]
    if name in profiles.levels:
        return values + 1, ["(missing)", *profiles.levels[name]]
    distinct, edges = np.unique(values[~np.isnan(values)]), edges_of(profiles, name, mass, _BARS).tolist()
    limits = list(itertools.pairwise([None, *edges, None]))
    codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    if len(distinct) == len(limits):
        names = list(map(day_text if name in profiles.dates else number, distinct))
    elif name in profiles.dates and edges:
        names = [days_between(low, high) for low, high in limits]
    else:
        names = [_span(low, high, (distinct % 1 == 0).all()) for low, high in limits]
    return codes, [*names, "(missing)"]


def composition_of(train: Tally, members: Float[np.ndarray, "cells"]) -> pd.DataFrame:
    rows, mass, _ = train.counts
    bars: dict[tuple[str, str], np.ndarray] = {}
    for name in train.profiles.columns:
        codes, labels = _levels(train.profiles, name, mass)
        count, inside, everyone = (np.bincount(codes, amount, len(labels)) for amount in (rows, members * mass, mass))
        shares = np.column_stack([inside / inside.sum(), everyone / everyone.sum()])
        largest = np.argsort(-shares.sum(1), kind="stable")[: _BARS + 1]
        counts = np.column_stack([np.bincount(codes, members * rows, len(labels)), count])
        for at, side in np.argwhere(counts):
            bar = name, labels[at] if counts[at, side] >= MIN_SHOWN and at in largest else "(other)"
            bars.setdefault(bar, np.zeros(2))[side] += shares[at, side]
    columns = ["attribute", "level", "subgroup", "everyone"]
    names = list(train.profiles.columns)
    ordered = sorted(bars, key=lambda bar: (names.index(bar[0]), bar[1] == "(other)"))
    return pd.DataFrame([(*bar, *bars[bar]) for bar in ordered], columns=columns)


def _side(members: np.ndarray, weights: np.ndarray, column: RowValues, axis: Axis | None, edges: np.ndarray) -> _Side:
    weights = members * weights
    histogram: np.ndarray = np.zeros(HISTOGRAM_BINS)
    if column.quantity is not None:
        histogram = np.bincount(np.searchsorted(edges[1:-1], column.quantity), weights, HISTOGRAM_BINS)
    if axis is None:
        return _Side(histogram, *np.zeros((4, _POINTS)))
    points, values = _points(axis, column.feature)
    points, weights = np.where(np.isnan(column.drawn), _POINTS, points), weights * column.information
    amounts = members, weights, weights * values, weights * column.drawn
    return _Side(histogram, *(np.bincount(points, amount, _POINTS + 1)[:_POINTS] for amount in amounts))


def _distribution(sums: _Sums, edges: np.ndarray) -> pd.DataFrame:
    inside, outside = (side.histogram / max(side.histogram.sum(), 1e-300) for side in (sums.inside, sums.outside))
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "inside": inside, "outside": outside})


def _dependence(sums: _Sums, axis: Axis | None) -> pd.DataFrame:
    both = _Side(*map(np.concatenate, zip(sums.inside, sums.outside, strict=True)))
    shown = np.flatnonzero(both.rows >= MIN_SHOWN)
    if axis and axis.knots is None:
        where: dict[str, Sequence[str] | np.ndarray] = {"level": [axis.levels[at % _POINTS] for at in shown]}
    else:
        where = {"value": both.values[shown] / both.mass[shown]}
    importance = both.drawn[shown] / both.mass[shown]
    table = pd.DataFrame({"inside": shown < _POINTS, **where, "importance": importance, "rows": both.rows[shown]})
    return table.assign(span=1.0 * (shown % _POINTS)) if "value" in table else table


def details_of(tallied: SummedTable, scoring: Scoring | None, tests: Tests, candidates: pd.DataFrame) -> list[Details]:
    """`candidates` has a row for each test."""
    portrait, kinds, cells = tallied.portrait, tallied.held_out.kinds, tallied.training.cells
    axes, values = [portrait.axes[column] for column in tests.columns], portrait.values
    edges = [
        _edges(row, portrait.floors[at]) for (_, row), at in zip(candidates.iterrows(), tests.columns, strict=True)
    ]

    def part_sums(rows: Rows) -> list[_Sums]:
        profiles, sums = Profiles.of(rows.sensitive, kinds), []
        for subgroup, at, axis, own_edges in zip(*tests, axes, edges, strict=True):
            members, column = subgroup.members(profiles), values(rows, at)
            inside, outside = (_side(side, rows.weights, column, axis, own_edges) for side in (members, 1 - members))
            sums.append(_Sums(inside, outside, scoring.metric_sums(rows, members) if scoring else None))
        return sums

    only = set(candidates["feature"]) if portrait.is_mean else None
    with runtime.several_parts_at_once():
        totals = tallied.held_out.total(part_sums, "Describing findings", only) if tests.subgroups else []
    return [
        Details(
            _distribution(sums, own_edges)[: None if portrait.is_mean else 0],
            _dependence(sums, axis),
            composition_of(cells, subgroup.members(cells.profiles)),
            pd.DataFrame() if sums.metrics is None else metric_table(sums.metrics),
        )
        for subgroup, axis, own_edges, sums in zip(tests.subgroups, axes, edges, totals, strict=True)
    ]
