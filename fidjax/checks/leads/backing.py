"""Is it the data, or only this fit? Any fitted model uses a column of noise a little, and does so on new rows too.

A way in which the model departs from a simpler one is a direction. The data backs it if the simpler model's residuals
lean that way on held-out rows. The simpler model is the reference model, since the audited one may have memorised them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fidjax.checks.curves import Curve, fit_curve
from fidjax.checks.leads.readings import Readings
from fidjax.encoding.axes import Axis
from fidjax.encoding.subgroups import Subgroup
from fidjax.inference.contrasts import NOT_ESTIMABLE, Contrast, Estimate
from fidjax.inference.sums import Scores
from fidjax.models.additive import ByRow
from fidjax.numerals import interval, multiple
from fidjax.types import Name

_KNOTS = 8


class Departure(Protocol):
    def direction(self, readings: Readings) -> ByRow: ...

    def margin_without(self, readings: Readings) -> ByRow:
        """The reference model's, without anything like the departure."""


def importance_curve(sample: Readings, name: Name, weights: ByRow, knots: int | None = None) -> Curve:
    """A feature's mean importance at each of its values."""
    column, is_number = sample.rows.features[name], sample.study.schema.is_number(name)
    axis = Axis.of(column[weights > 0], is_number, knots if is_number else None)
    return fit_curve(axis, column, sample.importance([name]), weights)


@dataclass(frozen=True, eq=False)
class OwnCurve:
    """A feature has another curve in a group."""

    feature: Name
    subgroup: Subgroup
    inside: Curve
    outside: Curve
    mean_gap: float
    """Between the curves, in the group. A gap that is the same at all values is no other use."""
    size: float

    @classmethod
    def of(cls, sample: Readings, name: Name, subgroup: Subgroup) -> "OwnCurve | None":
        members, information = sample.members(subgroup), sample.weights * sample.variances
        if not (information @ members > 0 and information @ ~members > 0):
            return None
        inside, outside = (
            importance_curve(sample, name, sample.weights * side, _KNOTS) for side in (members, ~members)
        )
        gaps = inside(sample.rows.features[name]) - outside(sample.rows.features[name])
        mean_gap, size = np.average(gaps, weights=information * members), np.average(members, weights=information)
        return cls(name, subgroup, inside, outside, mean_gap, size)

    def direction(self, readings: Readings) -> ByRow:
        column = readings.rows.features[self.feature]
        gaps = self.inside(column) - self.outside(column) - self.mean_gap
        is_comparable = ~(self.inside.axis.pools(column) | self.outside.axis.pools(column))
        return gaps * is_comparable * (readings.members(self.subgroup) - self.size)

    def margin_without(self, readings: Readings) -> ByRow:
        return readings.terms.margin


@dataclass(frozen=True, eq=False)
class OwnImportance:
    """An attribute has an importance at all."""

    attribute: str
    mean: float

    @classmethod
    def of(cls, sample: Readings, attribute: str) -> "OwnImportance":
        importance = sample.importance(sample.study.attributes[attribute])
        return cls(attribute, np.average(importance, weights=sample.weights * sample.variances))

    def direction(self, readings: Readings) -> ByRow:
        return readings.importance(readings.study.attributes[self.attribute]) - self.mean

    def margin_without(self, readings: Readings) -> ByRow:
        others = np.array([name != self.attribute for name in readings.study.kinds])
        return readings.terms.blind + readings.terms.attributes @ others


def backing_scores(departure: Departure, readings: Readings) -> dict[str, Scores]:
    direction, margin = departure.direction(readings), departure.margin_without(readings)
    leaning = readings.residuals_from(margin) * direction
    scores: dict[str, Scores] = {"leaning": Scores(leaning, readings.variances_at(margin) * direction**2)}
    if readings.study.has_predictions:
        # Importances have a unit of their own, so the model's own predictions say how far it goes that way.
        response = readings.rows.predictions.score - readings.target.reference.link.mean(margin)
        scores["backed share"] = Scores(leaning, np.nan_to_num(response) * direction * readings.has_y)
    return scores


class Backing(NamedTuple):
    p: float
    """NaN where there are too few rows."""
    share: Estimate
    """Of the model's departure: 1 if the data bears all of it out, and 0 if none."""

    @classmethod
    def of(cls, contrasts: dict[str, Contrast]) -> "Backing":
        leaning, share = contrasts["leaning"].overall, contrasts.get("backed share")
        p = np.nan if np.isnan(leaning.z) else leaning.p_value(+1)
        return cls(p, share.overall if share and share.everyone.wi > 0 else NOT_ESTIMABLE)

    def __str__(self) -> str:
        share, half_width = self.share.value, self.share.half_width
        figures = (
            "" if np.isnan(share) else f" (it shows {multiple(share)} times as much; {interval(share, half_width)})"
        )
        return f"the data backs this{figures}"
