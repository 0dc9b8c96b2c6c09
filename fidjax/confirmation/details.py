"""What a finding's pictures show, as sums over held-out rows. No individual's row is kept."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.confirmation.metrics import metric_sums, metric_table
from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Subgroup, number
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.curves import Axis
from fidjax.tallies.importances import MEASURES
from fidjax.tallies.tally import Tally

MIN_SHOWN = 5
"""No point or bar that names a value stands for fewer rows."""
HISTOGRAM_BINS = 32
_POINTS = 16
_BARS = 8


class Details(NamedTuple):
    distribution: pd.DataFrame
    """low, high, inside, outside: the share of each side in each bin. The end bins hold the tails."""
    dependence: pd.DataFrame
    """inside, value or level, importance, rows: the mean of the measure at some values of the feature."""
    composition: pd.DataFrame
    """attribute, level, subgroup, everyone: shares, on training rows."""
    metrics: pd.DataFrame
    """Empty without a target and a model."""


@dataclass(frozen=True)
class Shown:
    axes: dict[Any, Axis] | None
    values: Callable[[Rows, int], tuple[Any, np.ndarray, np.ndarray]]
    """(rows, a feature's number) → its values, its importances, and its quantity for each measure."""
    by_row: bool
    """Whether each row has an importance, which depends on that feature's columns alone."""
    floor: float = -np.inf
    """The least that the magnitude measure can be."""


@dataclass(frozen=True)
class Scoring:
    outcome: Callable[[pd.Series], np.ndarray]
    classifier: bool

    def sums(self, rows: Rows, members: Float[np.ndarray, "rows"]) -> np.ndarray:
        weights = np.stack([members * rows.weights, rows.weights])
        return metric_sums(self.outcome(rows.target), rows.predictions, weights, self.classifier)


def _slots(axis: Axis, column: pd.Series) -> tuple[Int[np.ndarray, "rows"], Float[np.ndarray, "rows"]]:
    """Each row's point on the curve, `_POINTS` for none, and its value."""
    knot, _ = axis.place(column)
    known = axis.size - 2
    if axis.knots is None:
        return np.where(knot < min(known, _BARS), knot, _POINTS), np.zeros(len(knot))
    values = numbers(column, str(column.name))
    return np.where(np.isfinite(values), knot * min(known, _POINTS) // known, _POINTS), np.nan_to_num(
        values, posinf=0, neginf=0
    )


def _edges(row: pd.Series, floor: float) -> np.ndarray:
    middles, reaches = (
        row[["population", "in_subgroup"]].to_numpy(float),
        2.5 * row[["spread", "spread_inside"]].to_numpy(float),
    )
    low, high = (
        np.nanmin(np.append(middles - reaches, middles[0])),
        np.nanmax(np.append(middles + reaches, middles[0])),
    )
    low = max(low, floor) if row["measure"] == "magnitude" else low
    return np.linspace(low, high if high > low else low + 1, HISTOGRAM_BINS + 1)


def _span(low: float | None, high: float | None, whole: bool) -> str:
    if low is None:
        return "known" if high is None else f"≤ {number(high)}"
    if high is None:
        return f"> {number(low)}"
    return f"{number(low + 1) if whole else 'over ' + number(low)} to {number(high)}"


def composition(train: Tally, members: Float[np.ndarray, "cells"]) -> pd.DataFrame:
    tables, counts = [], train.sums["counts"]
    for name, values in train.profiles.columns.items():
        if name in train.profiles.levels:
            codes, labels = values + 1, ["(missing)", *train.profiles.levels[name]]
        else:
            distinct = np.unique(values[~np.isnan(values)])
            edges = edges_of(values, train.mass, _BARS).tolist()
            codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
            limits, whole = list(itertools.pairwise([None, *edges, None])), (distinct % 1 == 0).all()
            words = [_span(low, high, whole) for low, high in limits]
            labels = [*(map(number, distinct) if len(distinct) == len(words) else words), "(missing)"]
        sums = [np.bincount(codes, w, len(labels)) for w in (counts[:, 0], members * train.mass, train.mass)]
        table = pd.DataFrame(
            {"level": labels, "subgroup": sums[1] / sums[1].sum(), "everyone": sums[2] / sums[2].sum()}
        )
        rank = (table["subgroup"] + table["everyone"]).rank(ascending=False, method="first")
        table.loc[(sums[0] < MIN_SHOWN) | (rank > _BARS + 1), "level"] = "(other)"
        tables.append(table[sums[0] > 0].groupby("level", sort=False, as_index=False).sum().assign(attribute=name))
    return pd.concat(tables, ignore_index=True)[["attribute", "level", "subgroup", "everyone"]]


def _dependence(sums: Float[np.ndarray, "2 4 points"], axis: Axis | None) -> pd.DataFrame:
    side, point = np.nonzero(sums[:, 0, :_POINTS] >= MIN_SHOWN)
    count, mass, values, importance = sums[side, :, point].T
    where = {"level": [axis.levels[at] for at in point]} if axis and axis.knots is None else {"value": values / mass}
    return pd.DataFrame({"inside": side == 0, **where, "importance": importance / mass, "rows": count})


def details_of(
    table: pd.DataFrame,
    subgroups: list[Subgroup],
    features: list[int],
    parts: Parts,
    kinds: Kinds,
    train: Tally,
    shown: Shown,
    scoring: Scoring | None,
) -> list[Details]:
    """For some rows of the candidates' table, in one pass."""
    edges = [_edges(row, shown.floor) for _, row in table.iterrows()]
    axes = [shown.axes[name] if shown.axes else None for name in table["feature"]]
    measures = [MEASURES.index(measure) for measure in table["measure"]]

    def one(rows: Rows) -> list[list[np.ndarray]]:
        rows = rows.where(rows.held & (rows.weights > 0))
        profiles, result = Profiles.of(rows.sensitive, kinds), []
        for subgroup, feature, measure, axis, own in zip(subgroups, features, measures, axes, edges, strict=True):
            inside = subgroup.members(profiles)
            column, importance, quantity = shown.values(rows, feature)
            importance = np.abs(importance) if MEASURES[measure] == "magnitude" else importance
            histogram, curve = np.zeros((2, HISTOGRAM_BINS)), np.zeros((2, 4, _POINTS + 1))
            for side, share in enumerate((inside, 1 - inside)):
                w = share * rows.weights
                if shown.by_row:
                    histogram[side] = np.bincount(np.searchsorted(own[1:-1], quantity[:, measure]), w, HISTOGRAM_BINS)
                if axis is not None:
                    slots, values = _slots(axis, column)
                    slots[np.isnan(importance)] = _POINTS
                    curve[side] = [np.bincount(slots, x, _POINTS + 1) for x in (share, w, w * values, w * importance)]
            result.append([histogram, curve, scoring.sums(rows, inside) if scoring else np.zeros(0)])
        return result

    def merge(a: list[list[np.ndarray]], b: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        return [list(map(np.add, *pair)) for pair in zip(a, b, strict=True)]

    sums = parts.reduce(one, merge, "Describing findings", set(table["feature"]) if shown.by_row else None)
    details = []
    for subgroup, axis, own, (histogram, curve, metrics) in zip(subgroups, axes, edges, sums, strict=True):
        shares = histogram / np.maximum(histogram.sum(1, keepdims=True), 1e-300)
        distribution = pd.DataFrame({"low": own[:-1], "high": own[1:], "inside": shares[0], "outside": shares[1]})
        details.append(
            Details(
                distribution if shown.by_row else distribution.iloc[:0],
                _dependence(curve, axis),
                composition(train, subgroup.members(train.profiles)),
                metric_table(metrics, scoring.classifier) if scoring else pd.DataFrame(),
            )
        )
    return details
