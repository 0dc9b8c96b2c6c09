"""Does a link hold in a group: a feature's with the target, all features', or a column's with the other columns?

The search takes the score test of the slope. That cannot tell another slope from another base rate, so each side's
regression is then fitted anew, on a small grid of sums. The grid adds across parts, as any histogram does.

Each side's target is regressed on the feature's curve and on the rest of the margin. A lead's effect is the ratio of
the two slopes on the curve. If the slope on the rest changes half as much, the fault is likelier in the target.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt8
from scipy.special import ndtri

from fidjax.checks.leads.bins import BLANK, NOWHERE, PLACES, Bars
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.question import (
    CannotTell,
    Evidence,
    Figures,
    Formula,
    Group,
    Histogram,
    HistogramLayout,
    Picture,
    Question,
    Stage,
    Value,
    Verdict,
    Wording,
    bins_of,
    slope,
    spoken,
)
from fidjax.inference.contrasts import NOT_ESTIMABLE, Contrast, Estimate
from fidjax.inference.magnitudes import magnitude_of_log_odds
from fidjax.models.additive import ByRow, Link
from fidjax.numerals import interval, multiple
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

WEAKER, STRONGER, GONE = 0.6, 1.7, 0.3
"""Factors on a slope."""
_ACROSS, _DOWN = 20, 12
"""The grid's bars, and its rows for the rest of the margin."""
_ESTABLISHED = 4.0
"""The z of a slope outside the group. Below it, there is no link that could fail to hold."""


def normal_bins(values: ByRow, centre: float, deviation: float, count: int) -> UInt8[np.ndarray, "rows"]:
    """Of about equal size, if the values are about normal."""
    return np.searchsorted(centre + deviation * ndtri(np.arange(1, count) / count), values).astype(np.uint8)


def grid_bars(histogram: Histogram) -> Bars:
    """A point for each two of the grid's bars, at the mean of the second amount."""
    bar = np.where(np.arange(PLACES) < _ACROSS * _DOWN, np.arange(PLACES) // (2 * _DOWN), -1)
    mass, totals = (np.bincount(bar + 1, histogram.sums[:, at].sum(0))[1:] for at in (0, 2))
    values = totals / np.maximum(mass, 1e-300)
    return Bars(bar, [multiple(value) for value in values], values)


def _slopes(sums: Float[np.ndarray, "4 places"], link: Link) -> tuple[Float[np.ndarray, "3"], Float[np.ndarray, "3"]]:
    """One side's intercept and two slopes, with their errors at a dispersion of 1. A faint ridge keeps them finite."""
    mass, *totals = sums[:, sums[0] > 0]
    y, *regressors = np.array(totals) / mass
    regressors = [one - mass @ one / mass.sum() for one in regressors]
    scales = np.array([1, *(np.sqrt(mass @ one**2 / mass.sum()) or 1 for one in regressors)])
    design, slopes, ridge = np.column_stack([np.ones(len(y)), *regressors]) / scales, np.zeros(3), 0.05 * np.eye(3)
    for _ in range(12 if link.is_logit else 1):
        curvature = design.T @ (design * (mass * link.variance(design @ slopes))[:, None]) + ridge
        step = np.linalg.solve(curvature, (mass * (y - link.mean(design @ slopes))) @ design - ridge @ slopes)
        slopes += step / max(1, np.abs(step).max() / 2) if link.is_logit else step
        if np.abs(step).max() < 1e-3:
            break
    return slopes / scales, np.sqrt(np.diag(np.linalg.inv(curvature))) / scales


class Factors(NamedTuple):
    """The group's slopes over the other side's: of the part in question, and of the rest."""

    own: Estimate
    rest: Estimate
    usual: Estimate
    """The other side's own slope."""
    differences: tuple[Estimate, Estimate]
    """The group's two slopes less the other side's."""

    @classmethod
    def of(cls, contrast: Contrast, histogram: Histogram, link: Link) -> "Factors":
        """The score's own error, over what it would be at a dispersion of 1, allows for weights, groups and misfit."""
        difference, sums = contrast.difference, histogram.sums[:, :, :NOWHERE]
        if not (difference.error > 0 and sums[:, 0].sum(1).all()):
            return cls(NOT_ESTIMABLE, NOT_ESTIMABLE, NOT_ESTIMABLE, (NOT_ESTIMABLE, NOT_ESTIMABLE))
        unit = contrast.everyone.w / contrast.everyone.rows
        inflation = difference.error / np.sqrt(sum(unit / side.wi for side in contrast))
        (inside, own_errors), (outside, errors) = (_slopes(side / unit, link) for side in sums)
        with np.errstate(divide="ignore", invalid="ignore"):
            factors = inside / outside
            spreads = inflation * np.hypot(own_errors, factors * errors) / np.abs(outside)
        in_group, rest = (Estimate(factors[at], spreads[at], difference.degrees_of_freedom) for at in (1, 2))
        gaps = zip(inside - outside, inflation * np.hypot(own_errors, errors), strict=True)
        _, own_gap, rest_gap = (Estimate(*gap, difference.degrees_of_freedom) for gap in gaps)
        usual = Estimate(outside[1], inflation * errors[1], difference.degrees_of_freedom)
        return cls(in_group, rest, usual, (own_gap, rest_gap))


@dataclass(frozen=True, eq=False)
class Slope(Question):
    link: Link = Link(False)  # noqa: RUF009 (it is frozen)

    check, stage, fault, neutral = "reliability", Stage.EFFECT, "noise", 1.0

    def factors(self, seen: Group | Evidence) -> Factors:
        return Factors.of(seen.contrast if isinstance(seen, Group) else seen.main, seen.histogram, self.link)

    @abstractmethod
    def is_odd(self, factors: Factors, group: Group) -> bool: ...

    def accept(self, group: Group) -> Verdict | None:
        factors = self.factors(group)
        is_real = factors.usual.z >= _ESTABLISHED and group.sign * factors.own.scaled(1, -1).z >= 2.5
        return Verdict(self, is_open=True) if is_real and self.is_odd(factors, group) else None

    def p_value(self, evidence: Evidence, sign: int) -> float:
        """The score has the adjusted test. The new fit must only agree."""
        agrees = self.factors(evidence).own.scaled(1, -1).p_value(sign) <= 0.1
        return super().p_value(evidence, sign) if agrees else 1.0

    def figures(self, evidence: Evidence) -> Figures:
        factor = self.factors(evidence).own
        return Figures(factor.value, 1.0, factor)

    def shown(self, figure: float) -> str:
        return multiple(figure)

    def _factor(self, evidence: Evidence) -> str:
        factor = self.factors(evidence).own
        return f"{multiple(factor.value)} times that elsewhere ({interval(factor.value, factor.half_width)})"

    def _is_reversed(self, evidence: Evidence) -> bool:
        factor = self.factors(evidence).own
        return factor.value + factor.half_width < 0 and factor.value < -GONE


def _centre(rows: RowCache) -> float:
    """Of the margin. It is taken off a numeric target, whose sums then lose nothing in float32."""
    return float(rows.target.plain.reference.intercepts[-1])


@dataclass(frozen=True, eq=False)
class OnTarget(Slope):
    """The slope of the target on a part of the reference model's margin."""

    spreads: tuple[float, float] = (1.0, 1.0)
    """The standard deviations of that part, and of the rest."""

    is_of_a_class = True

    @abstractmethod
    def part(self, rows: RowCache) -> ByRow: ...

    def learnt(self, sample: RowCache) -> Self:
        part = self.part(sample)
        spreads = float(part.std()), float((sample.terms.margin - part).std())
        return type(self)(self.feature, None, sample.target.plain.reference.link, spreads)

    def formula(self, rows: RowCache) -> Formula:
        return slope(self.part(rows), *rows.fit)

    def _across(self, rows: RowCache) -> UInt8[np.ndarray, "rows"]:
        return normal_bins(self.part(rows), 0, self.spreads[0], _ACROSS)

    def layout(self, rows: RowCache) -> HistogramLayout:
        def compute() -> HistogramLayout:
            part, centre = self.part(rows), _centre(rows)
            rest, y = rows.terms.margin - part - centre, np.nan_to_num(rows.y - centre * (not self.link.is_logit))
            place = self._across(rows) * np.uint8(_DOWN) + normal_bins(rest, 0, self.spreads[1], _DOWN)
            return HistogramLayout(np.where(rows.has_y, place, np.uint8(NOWHERE)), (y, part, rest))

        return rows.kept(("layout", self.key), compute)

    def _picture(self, across: str, bars: Bars, context: LeadContext) -> Picture:
        assert context.target
        offset = 0.0 if self.link.is_logit else float(context.target.plain.reference.intercepts[-1])
        return Picture(across, bars, context.target.label, offset)


class Reliability(OnTarget):
    kind, measure = "reliability", "factor on the effect"

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        """Of the features whose whole effect could be large enough for a lead."""
        residuals, variances = sample.fit
        sizes = np.sqrt(sample.terms.features**2 @ (sample.weights * variances**2) / (sample.weights @ residuals**2))
        names = sample.target.plain.reference.basis.features.axes
        if sample.target.plain.reference.link.is_logit and not sample.context.compares:
            sizes = np.maximum(sizes, [magnitude_of_log_odds(curve.std()) for curve in sample.terms.features])
        return (cls(name).learnt(sample) for name, size in zip(names, sizes, strict=True) if size >= 0.05)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if feature not in sample.target.plain.reference.basis.features.axes:
            raise CannotTell(f"{spoken(feature)} is not among the features")
        return cls(feature).learnt(sample)

    def part(self, rows: RowCache) -> ByRow:
        return rows.terms.features[list(rows.target.plain.reference.basis.features.axes).index(self.feature)]

    def _bars(self, context: LeadContext) -> Bars:
        return context.bins[self.feature].bars(context.bins[self.feature].counts)

    def _across(self, rows: RowCache) -> UInt8[np.ndarray, "rows"]:
        """By the feature's own values, for the picture. Those that no training row has go with the blanks."""
        bar = self._bars(rows.context).of_place
        return np.where(bar < 0, bar[BLANK], bar).clip(max=_ACROSS - 1).astype(np.uint8)[rows.codes(self.feature)]

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        """An effect on a rare class moves few rows. So in an audit, its log-odds count as a common class's would."""
        usual = super().magnitude(contrast, context)
        if context.compares or not self.link.is_logit:
            return usual
        return max(usual, magnitude_of_log_odds((contrast.inside.ratio - contrast.outside.ratio) * self.spreads[0]))

    def is_odd(self, factors: Factors, group: Group) -> bool:
        """If the other features' effects change as much, the target is at fault, and not this column."""
        in_group, rest = factors.own.value - 1, factors.rest.scaled(1, -1)
        is_shared = rest.value / in_group >= 0.5 and abs(rest.z) >= 2
        return not (WEAKER < factors.own.value < STRONGER or is_shared)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        assert context.target
        factor, target = self.factors(evidence).own.value, context.target.name
        verdict, fault = f"predicts {target} less", "it was recorded less well"
        if factor > 1:
            verdict, fault = f"counts for more in {target}", "it has another unit or meaning"
        elif self._is_reversed(evidence):
            verdict, fault = f"predicts {target} the other way round", "its sign or its codes are reversed"
        elif factor <= GONE:
            verdict, fault = f"no longer predicts {target}", "its values were mixed up or made up"
        return Wording(
            f"{self.name} {verdict}: its effect there is {self._factor(evidence)}",
            f"Check how {self.name} was recorded for them. If the difference is real, a model must allow for it.",
            f"Either it works differently for them, or {fault}.",
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        _, labels, values = self._bars(context)
        bar = np.arange(PLACES) // _DOWN
        bars = Bars(np.where(bar < min(len(labels), _ACROSS), bar, -1), labels, values)
        return self._picture(str(self.feature), bars, context)


class AllEffects(OnTarget):
    """Labels that are inverted, or mixed up, change the effect of every feature at once."""

    check, stage, kind, fault, measure = "outcome", Stage.TARGET, "all effects", "label", "factor on all effects"
    aim = Aim(signs=(-1,))

    @classmethod
    def propose(cls, sample: RowCache) -> list[Self]:
        return [cls(None).learnt(sample)] if len(sample.terms.features) else []

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        return cls(None).learnt(sample)

    def part(self, rows: RowCache) -> ByRow:
        return rows.kept("all effects", lambda: rows.terms.features.sum(0))

    def is_odd(self, factors: Factors, group: Group) -> bool:
        return factors.own.value <= WEAKER

    def accept(self, group: Group) -> Verdict | None:
        """No fact of life turns every effect round."""
        verdict = super().accept(group)
        return verdict and Verdict(self, is_open=self.factors(group).own.value > -GONE)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        assert context.target
        target, is_reversed = context.target.name, self._is_reversed(evidence)
        verdict = "runs against the features" if is_reversed else "follows the features less"
        return Wording(
            f"{target} {verdict}: together, their effect there is {self._factor(evidence)}",
            f"Check whether {target} {'is inverted' if is_reversed else 'means the same'} for them.",
            f"Either other things decide it for them, or {target} is noisier.",
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        unit = " (log-odds)" if self.link.is_logit else ""
        return self._picture(f"what the features predict, less its mean{unit}", grid_bars(evidence.histogram), context)


class _Standard(NamedTuple):
    """Turns a column into standard scores, with its extremes pulled in and its gaps at 0."""

    name: Name
    scores: Float[np.ndarray, "places"]

    @classmethod
    def of(cls, name: Name, context: LeadContext) -> "_Standard":
        bins = context.bins[name]
        counts = bins.counts[: len(bins)]
        values = bins.values.clip(
            *bins.values[np.searchsorted(counts.cumsum(), np.array([0.005, 0.995]) * counts.sum())]
        )
        values = values - np.average(values, weights=counts)
        return cls(
            name, bins.by_place(values / (np.sqrt(np.average(values**2, weights=counts)) or 1)).astype(np.float32)
        )

    def __call__(self, rows: RowCache) -> ByRow:
        return self.scores[rows.codes(self.name)]


@dataclass(frozen=True, eq=False)
class Agreement(Slope):
    """A model can lean on a column's near twins, so its effect on the target shows little when it is scrambled."""

    columns: list[_Standard] = field(default_factory=list)
    """The feature's column, and then its partners, the closest first."""
    slopes: Float[np.ndarray, "partners"] = field(default_factory=lambda: np.zeros(0))

    kind, measure, needs_edge = "agreement", "slope on other columns", True
    aim = Aim(signs=(-1,), groups=1)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        context = sample.context
        names = [name for name in context.columns if name in context.bins and context.bins[name].is_number]
        columns = [_Standard.of(name, context) for name in names[:2000] if context.bins[name].distinct > 1]
        wanted = [at for at, one in enumerate(columns) if context.bins[one.name].distinct > 2]
        if len(columns) < 2 or not wanted:
            return
        some = slice(None, None, len(sample) // 10_000 + 1)
        standard = np.array([one.scores[sample.codes(one.name)[some]] for one in columns])
        ridged = standard @ standard.T / standard.shape[1] + 0.02 * np.eye(len(columns))
        precisions = np.abs(np.linalg.inv(ridged))
        for at in wanted:
            others = [other for other in np.argsort(-precisions[at], kind="stable") if other != at][:8]
            slopes = np.linalg.solve(ridged[np.ix_(others, others)], ridged[others, at])
            if (shares := slopes * ridged[others, at]).sum() >= 0.25:  # an R², which a fault weakens
                order = np.argsort(-shares, kind="stable")
                partners = [columns[others[place]] for place in order]
                yield cls(columns[at].name, None, Link(False), [columns[at], *partners], slopes[order])

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        bins_of(feature, sample.context)
        for question in (one for one in cls.propose(sample) if one.feature == feature):
            return question
        raise CannotTell(f"{spoken(feature)} follows no other column in this table, in any group")

    def layout(self, rows: RowCache) -> HistogramLayout:
        def compute() -> HistogramLayout:
            feature, *partners = (column(rows) for column in self.columns)
            expected = self.slopes.astype(np.float32) @ np.array(partners)
            place = normal_bins(expected, 0, 1, _ACROSS) * np.uint8(_DOWN)
            return HistogramLayout(
                np.where(rows.codes(self.feature) == BLANK, np.uint8(NOWHERE), place), (feature, expected, feature**2)
            )

        return rows.kept(("layout", self.key), compute)

    def formula(self, rows: RowCache) -> Formula:
        place, amounts = self.layout(rows)
        assert amounts
        return slope(amounts[1] * (place != NOWHERE), amounts[0] - amounts[1], place != NOWHERE)

    def factors(self, seen: Group | Evidence) -> Factors:
        """Without the third amount, which is no regressor."""
        histogram = Histogram(seen.histogram.sums * np.array([1, 1, 1, 0])[:, None])
        return Factors.of(seen.contrast if isinstance(seen, Group) else seen.main, histogram, self.link)

    def is_odd(self, factors: Factors, group: Group) -> bool:
        """A column that hardly varies in the group has no slope there, for an ordinary reason or a plainer fault."""
        mass, feature_sums, _, squares = np.moveaxis(group.histogram.sums[:, :, :NOWHERE], 1, 0)
        means, rows = feature_sums.sum(1) / mass.sum(1), mass.sum(1)
        variances = squares.sum(1) / rows - means**2
        explained = (feature_sums[1] ** 2 / np.maximum(mass[1], 1e-300)).sum() / rows[1] - means[1] ** 2
        return factors.own.value <= 0.4 and variances[0] >= 0.5 * variances[1] and explained >= 0.5 * variances[1]

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        partner = spoken(self.columns[1].name)
        return Wording(
            f"{self.name} no longer follows {partner} and the other columns: its slope on them is "
            f"{self._factor(evidence)}",
            f"Check whether {self.name} or {partner} was joined to the wrong rows, or coded otherwise.",
            "Either they are related differently for them, or one of them is mixed up.",
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        across = f"what {spoken(self.columns[1].name)} and the other columns predict"
        return Picture(across, grid_bars(evidence.histogram), f"mean {self.name}, in standard deviations")
