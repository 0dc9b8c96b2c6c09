"""What the leads' pictures show, as sums from one pass over the held-out rows. No individual's row is kept."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.checks.leads.probe import Picture
from fidjax.checks.leads.proxy import Proxy
from fidjax.checks.leads.readings import Mask, Readings, quantiles
from fidjax.encoding.axes import Axis
from fidjax.inference.metrics import MetricSums, Scoring, metric_table
from fidjax.numerals import figure
from fidjax.pipeline.details import MIN_SHOWN, composition_of
from fidjax.pipeline.leads.confirm import Lead
from fidjax.pipeline.tally import Tallied
from fidjax.tables.frames import factorise, finite_numbers
from fidjax.tables.rows import Rows

_SPANS = 8
_OTHER, _MISSING = "(other)", "(missing)"


class LeadDetails(NamedTuple):
    """The tables behind a lead's pictures, from held-out rows. A point or a named bar stands for at least 5 rows.

    Attributes
    ----------
    distribution : DataFrame
        For each `level` or span of `across`, the share of the rows `inside` the subgroup and `outside` it.
    dependence : DataFrame
        The `mean` of `drawn` at each `value` or `level` of `across`, `inside` the subgroup or not, with the number
        of `rows`. Empty where the distribution is the evidence.
    composition : DataFrame
        For each `attribute` and `level`, its share of the `subgroup` and of `everyone`, on training rows.
    metrics : DataFrame
        The fairness metrics, as `followup.fairness` gives them. Empty without a target and a model.
    carriers : DataFrame
        For a proxy lead, the `gap` in the output that each `column` carries, with `ci_low`, `ci_high` and its
        `share` of the whole. The gaps add up to the whole. Empty for other leads.
    across : str
        What stands on the horizontal axis.
    drawn : str
        What is drawn against it. Empty where the distribution is the evidence.
    """

    distribution: pd.DataFrame
    dependence: pd.DataFrame
    composition: pd.DataFrame
    metrics: pd.DataFrame
    carriers: pd.DataFrame
    across: str
    drawn: str


@dataclass(frozen=True)
class _Bars:
    """Spans of a number, or levels; and then two more bars, for missing values and for other levels."""

    labels: list[str]
    edges: Float[np.ndarray, "edges"] | None = None
    """A span ends at its edge, which it includes."""

    @classmethod
    def of(cls, picture: Picture, inside: Mask, weights: np.ndarray) -> "_Bars":
        # The group and everyone else count alike, so that a small group's values get bars too.
        weights = weights / np.where(inside, weights @ inside, weights @ ~inside)
        if picture.is_number:
            return cls._of_numbers(finite_numbers(picture.across), weights, picture.singled_out)
        codes, levels = factorise(picture.across)
        mass = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
        return cls([levels[at] for at in np.argsort(-mass, kind="stable")[:_SPANS]])

    @classmethod
    def _of_numbers(cls, values: np.ndarray, weights: np.ndarray, singled_out: float | str | None) -> "_Bars":
        distinct = np.unique(values[~np.isnan(values)])
        edges = distinct if len(distinct) <= _SPANS else quantiles(values, weights, np.arange(1, _SPANS) / _SPANS)
        if singled_out is not None:
            edges = np.append(edges, distinct[distinct <= singled_out][-2:])
        edges = np.setdiff1d(edges, distinct[-1:])
        spans = np.split(distinct, np.searchsorted(distinct, edges, "right")) if len(distinct) else []
        ends = {end for span in spans for end in (span[0], span[-1])}
        digits = next((n for n in range(3, 17) if len({figure(end, digits=n) for end in ends}) == len(ends)), 17)
        return cls([_span_label(span, at == 0, at == len(edges), digits) for at, span in enumerate(spans)], edges)

    def places(self, column: pd.Series) -> Int[np.ndarray, "rows"]:
        if self.edges is None:
            return Axis(None, tuple(self.labels)).place(column)[0]
        values = finite_numbers(column)
        return np.where(np.isnan(values), len(self.labels), np.searchsorted(self.edges, values))


def _span_label(values: np.ndarray, is_first: bool, is_last: bool, digits: int) -> str:
    """It does not name the extremes, which are one person's."""
    low, high = (figure(value, digits=digits) for value in values[[0, -1]])
    return low if low == high else f"≤ {high}" if is_first else f"≥ {low}" if is_last else f"{low} to {high}"


class _Side(NamedTuple):
    """Sums by bar, inside a subgroup or outside it."""

    rows: Float[np.ndarray, "bars"]
    mass: Float[np.ndarray, "bars"]
    information: Float[np.ndarray, "bars"]
    values: Float[np.ndarray, "bars"]
    scores: Float[np.ndarray, "bars"]


class _Sums(NamedTuple):
    inside: _Side
    outside: _Side
    metrics: MetricSums | None


def _sides(picture: Picture, bars: _Bars, inside: Mask, weights: np.ndarray) -> list[_Side]:
    places, nothing = bars.places(picture.across), np.zeros(len(inside))
    score, information = picture.drawn or (nothing, nothing)
    values = np.nan_to_num(finite_numbers(picture.across)) if picture.is_number else nothing
    counted = True if picture.counted is None else picture.counted
    amounts = 1, weights, weights * information, weights * information * values, weights * score
    return [
        _Side(*(np.bincount(places, amount * (side & counted), len(bars.labels) + 2) for amount in amounts))
        for side in (inside, ~inside)
    ]


def _distribution(sums: _Sums, bars: _Bars) -> pd.DataFrame:
    labels = np.array([*bars.labels, _MISSING, _OTHER], object)

    def shares(name: str, side: _Side) -> pd.DataFrame:
        levels = np.where(side.rows < MIN_SHOWN, _OTHER, labels)
        return pd.DataFrame({"level": levels, name: side.mass / side.mass.sum()})[side.rows > 0]

    table = pd.concat([shares("inside", sums.inside), shares("outside", sums.outside)]).sort_index(kind="stable")
    table = table.sort_values("level", key=lambda level: level == _OTHER, kind="stable")
    return table.groupby("level", sort=False, as_index=False).sum()


def _dependence(sums: _Sums, bars: _Bars) -> pd.DataFrame:
    sides = (True, sums.inside), (False, sums.outside)
    points = [
        (
            is_inside,
            label if bars.edges is None else side.values[at] / side.information[at],
            side.scores[at] / side.information[at],
            side.rows[at],
        )
        for (is_inside, side), (at, label) in itertools.product(sides, enumerate(bars.labels))
        if side.rows[at] >= MIN_SHOWN and side.information[at] > 0
    ]
    return pd.DataFrame(points, columns=["inside", "level" if bars.edges is None else "value", "mean", "rows"])


def describe_leads(
    leads: list[Lead], sample: Readings | None, tallied: Tallied, scoring: Scoring | None
) -> list[LeadDetails]:
    if sample is None or not leads:
        return []
    study, cells, claims = sample.study, tallied.training.cells, [lead.claim for lead in leads]
    pictures = [claim.probe.picture(sample) for claim in claims]
    bars = [
        _Bars.of(one, sample.members(claim.rule), sample.weights) for one, claim in zip(pictures, claims, strict=True)
    ]

    def of_part(rows: Rows) -> list[_Sums]:
        readings, sums = Readings(study, rows), []
        for claim, own_bars in zip(claims, bars, strict=True):
            members = readings.members(claim.rule)
            inside, outside = _sides(claim.probe.picture(readings), own_bars, members, rows.weights)
            sums.append(_Sums(inside, outside, scoring.metric_sums(rows, 1.0 * members) if scoring else None))
        return sums

    totals = tallied.held_out.total(of_part, "Describing leads")
    return [
        LeadDetails(
            distribution=_distribution(sums, own_bars),
            dependence=_dependence(sums, own_bars),
            composition=composition_of(cells, claim.rule.members(cells.profiles)),
            metrics=pd.DataFrame() if sums.metrics is None else metric_table(sums.metrics),
            carriers=claim.probe.table(lead.evidence) if isinstance(claim.probe, Proxy) else pd.DataFrame(),
            across=str(picture.across.name),
            drawn=picture.label,
        )
        for lead, claim, picture, own_bars, sums in zip(leads, claims, pictures, bars, totals, strict=True)
    ]
