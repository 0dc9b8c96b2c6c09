"""The bars or points of a picture, and the sums behind each. None that is named stands for fewer than 5 people."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.checks.leads.probe import Picture
from fidjax.checks.leads.readings import Mask, quantiles
from fidjax.encoding.axes import Axis
from fidjax.inference.disclosure import FEWEST_PEOPLE, seen_in_buckets, shown_points
from fidjax.numerals import figure
from fidjax.tables.dates import day_text
from fidjax.tables.frames import factorise, finite_numbers
from fidjax.tables.rows import Rows

_SPANS = 8
_OTHER, _MISSING = "(other)", "(missing)"


class BarSums(NamedTuple):
    """Sums by bar, inside a subgroup or outside it."""

    rows: Float[np.ndarray, "bars"]
    mass: Float[np.ndarray, "bars"]
    information: Float[np.ndarray, "bars"]
    values: Float[np.ndarray, "bars"]
    scores: Float[np.ndarray, "bars"]
    buckets: Bool[np.ndarray, "bars buckets"] | None
    """With `groups`, those that have rows in each bar."""

    @property
    def people(self) -> np.ndarray:
        return self.rows if self.buckets is None else self.buckets.sum(1)


@dataclass(frozen=True)
class Bars:
    """Spans of a number, or levels; and then two more bars, for missing values and for other levels."""

    labels: list[str]
    edges: Float[np.ndarray, "edges"] | None = None
    """A span ends at its edge, which it includes."""
    is_date: bool = False

    @classmethod
    def of(cls, picture: Picture, inside: Mask, weights: np.ndarray) -> "Bars":
        # The group and everyone else count alike, so that a small group's values get bars too.
        weights = weights / np.where(inside, weights @ inside, weights @ ~inside)
        if picture.is_number:
            return cls._of_numbers(picture, weights)
        codes, levels = factorise(picture.across)
        mass = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
        return cls([levels[at] for at in np.argsort(-mass, kind="stable")[:_SPANS]])

    @classmethod
    def _of_numbers(cls, picture: Picture, weights: np.ndarray) -> "Bars":
        values, singled_out = finite_numbers(picture.across), picture.singled_out
        distinct = np.unique(values[~np.isnan(values)])
        edges = distinct if len(distinct) <= _SPANS else quantiles(values, weights, np.arange(1, _SPANS) / _SPANS)
        if singled_out is not None:
            edges = np.append(edges, distinct[distinct <= singled_out][-2:])
        for limit in picture.limits:
            edges = np.append(edges, distinct[distinct <= limit][-1:])
        edges = np.setdiff1d(edges, distinct[-1:])
        spans = np.split(distinct, np.searchsorted(distinct, edges, "right")) if len(distinct) else []
        ends = {end for span in spans for end in (span[0], span[-1])}
        digits = next((n for n in range(3, 17) if len({figure(end, digits=n) for end in ends}) == len(ends)), 17)
        text = day_text if picture.is_date else functools.partial(figure, digits=digits)
        labels = [_span_label(span, at == 0, at == len(edges), text) for at, span in enumerate(spans)]
        return cls(labels, edges, picture.is_date)

    def places(self, column: pd.Series) -> Int[np.ndarray, "rows"]:
        if self.edges is None:
            return Axis(None, tuple(self.labels)).place(column)[0]
        values = finite_numbers(column)
        return np.where(np.isnan(values), len(self.labels), np.searchsorted(self.edges, values))

    def sums(self, picture: Picture, shown: Mask, rows: Rows) -> BarSums:
        places, nothing, weights, count = (
            self.places(picture.across),
            np.zeros(len(shown)),
            rows.weights,
            len(self.labels) + 2,
        )
        score, information = picture.drawn or (nothing, nothing)
        values = np.nan_to_num(finite_numbers(picture.across)) if picture.is_number else nothing
        counted = shown if picture.counted is None else shown & picture.counted
        amounts = 1, weights, weights * information, weights * information * values, weights * score
        seen = None if rows.buckets is None else seen_in_buckets(places[counted], count, rows.buckets[counted])
        return BarSums._make([*(np.bincount(places, amount * counted, count) for amount in amounts), seen])


def _span_label(values: np.ndarray, is_first: bool, is_last: bool, text: Callable[[float], str]) -> str:
    """It does not name the extremes, which are one person's."""
    low, high = map(text, values[[0, -1]])
    return low if low == high else f"≤ {high}" if is_first else f"≥ {low}" if is_last else f"{low} to {high}"


def distribution_of(inside: BarSums, outside: BarSums, bars: Bars) -> pd.DataFrame:
    labels = np.array([*bars.labels, _MISSING, _OTHER], object)

    def shares(name: str, side: BarSums) -> pd.DataFrame:
        levels = np.where(side.people < FEWEST_PEOPLE, _OTHER, labels)
        return pd.DataFrame({"level": levels, name: side.mass / side.mass.sum()})[side.rows > 0]

    table = pd.concat([shares("inside", inside), shares("outside", outside)]).sort_index(kind="stable")
    table = table.sort_values("level", key=lambda level: level == _OTHER, kind="stable")
    return table.groupby("level", sort=False, as_index=False).sum()


def dependence_of(inside: BarSums, outside: BarSums, bars: Bars) -> pd.DataFrame:
    sides, is_labelled = ((True, inside), (False, outside)), bars.edges is None or bars.is_date
    is_drawn = np.arange(len(inside.rows)) < len(bars.labels)
    is_shown = {is_inside: shown_points(side.people, is_drawn) for is_inside, side in sides}
    points = [
        (
            is_inside,
            label if is_labelled else side.values[at] / side.information[at],
            side.scores[at] / side.information[at],
            side.rows[at],
            at,
        )
        for (is_inside, side), (at, label) in itertools.product(sides, enumerate(bars.labels))
        if is_shown[is_inside][at] and side.information[at] > 0
    ]
    table = pd.DataFrame(points, columns=["inside", "level" if is_labelled else "value", "mean", "rows", "span"])
    return table.drop(columns="span") if is_labelled else table.astype({"span": float})
