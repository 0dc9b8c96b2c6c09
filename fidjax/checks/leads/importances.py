"""What the model does in a group: another use of a feature, a use of the attribute itself, and who carries its gap.

Any fitted model makes a little use of noise, on new rows too. So a use must be backed: the residuals of the reference
model must lean the way that the audited model does. The reference has memorised nothing.

For an attribute, the residuals of the reference without it must correlate with its importance. For a use, their slope
on the feature's mean importance must differ between the group and the others as the model's own predictions do. The
backed share divides the one by the other. A lead has the larger p-value of its own test and this one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fidjax.checks.leads.bins import OTHER
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.question import (
    Evidence,
    Figures,
    Formula,
    Group,
    HistogramLayout,
    Picture,
    Question,
    Stage,
    Value,
    Verdict,
    Wording,
    figures_of,
    labelled,
    mean,
    slope,
    spoken,
)
from fidjax.inference.contrasts import NOT_ESTIMABLE, Contrast, Estimate
from fidjax.inference.magnitudes import magnitude
from fidjax.inference.plain_units import amount, in_plain_terms
from fidjax.models.additive import ByRow
from fidjax.numerals import figure, interval, multiple, rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

_LEANING, _RESPONSE = "leaning", "response"
_WHOLE, _DIRECT, _PREDICTED = "whole", "direct", "predicted"
_CARRIERS, _NAMED = 8, 3


class Unused(Exception):
    """A saved lead is about a model's use of a column, and this model has next to none."""


class Backing(NamedTuple):
    p: float
    """NaN where there are too few rows."""
    share: Estimate
    """Of the model's effect: 1 if the data bears all of it out, and 0 if none."""

    @classmethod
    def of(cls, leaning: Estimate, response: Estimate | None, sign: int) -> "Backing":
        """`response` is what `leaning` would be if the target equalled the model's predictions. It needs no target, so
        it may say which way to test. `sign` says so where there are no predictions."""
        if np.isnan(leaning.z):
            return cls(np.nan, NOT_ESTIMABLE)
        if response is None or not response.value:
            return cls(leaning.p_value(sign), NOT_ESTIMABLE)
        return cls(leaning.p_value(1 if response.value > 0 else -1), leaning.scaled(1 / response.value))


def with_unit(difference: float, context: LeadContext, of_prediction: float | None = None) -> str:
    """The size of a difference in the output, in the reader's terms and then in the model's.

    `of_prediction` is the difference that it makes to the prediction, if that was measured.
    """
    plain, in_unit = context.plain_unit, f"{figure(abs(difference), digits=2)} in {context.unit}"
    if plain is None:
        return in_unit
    if plain["link"] == "identity":
        return amount(difference, plain)
    if of_prediction is not None and of_prediction * difference > 0:
        return f"{amount(of_prediction, plain)} ({in_unit})"
    return f"{in_plain_terms(difference, plain)} ({in_unit})"


class OfImportances(Question):
    is_of_a_class = True

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        return magnitude(contrast, context.output_deviation if context.explained else None)

    def shown(self, figure_: float) -> str:
        return figure(figure_)


@dataclass(frozen=True, eq=False)
class Backed(OfImportances):
    centre: float = 0.0
    """Of its regressor, on training rows."""

    def regressor(self, rows: RowCache) -> ByRow:
        raise NotImplementedError

    def margin_without(self, rows: RowCache) -> ByRow:
        """The reference model's, without anything like this use."""
        return rows.terms.margin

    def learnt(self, sample: RowCache) -> Self:
        information = sample.weights * (sample.fit.variances if sample.context.target else 1)
        return replace(self, centre=float(np.average(self.regressor(sample), weights=information)))

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        if rows.context.target is None:
            return {}
        regressor, (residuals, variances) = self.regressor(rows), rows.fit_of(self.margin_without(rows))
        formulas = {_LEANING: slope(regressor, residuals, variances)}
        if rows.context.has_predictions:
            response = np.nan_to_num(rows.rows.predictions.score - rows.y + residuals)
            formulas[_RESPONSE] = slope(regressor, response, variances)
        return formulas

    def backing(self, evidence: Evidence) -> Backing:
        raise NotImplementedError

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return float(np.maximum(super().p_value(evidence, sign), self.backing(evidence).p))

    def _curve(self, rows: RowCache, *names: Name) -> HistogramLayout:
        return HistogramLayout(
            rows.codes(self.feature), (importance := rows.importance(*names), importance, importance)
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        return super().picture(evidence, context)._replace(drawn=f"mean importance ({context.unit})")


class Use(Backed):
    """The slope of the feature's importance on its mean importance at the same value, less 1."""

    check = kind = fault = "use"
    stage, measure, neutral = Stage.MODEL, "factor on the importance", 1.0
    aim = Aim(groups=1)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        """Of the features whose whole importance could be large enough for a lead."""
        for name, curve in sample.context.curves.items():
            counts = sample.context.bins[name].counts
            spread = np.sqrt(np.average((curve - np.average(curve, weights=counts)) ** 2, weights=counts))
            if spread > 0.06 * sample.context.output_deviation:
                yield cls(name).learnt(sample)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        curve = sample.context.curves.get(feature, np.zeros(1))
        if not np.ptp(curve) > 0.03 * sample.context.output_deviation:
            raise Unused
        return cls(feature).learnt(sample)

    def regressor(self, rows: RowCache) -> ByRow:
        """0 for a level that has no bin, since its mean importance is not known."""
        return (rows.usual_importance(self.feature) - self.centre) * (rows.codes(self.feature) != OTHER)

    def formula(self, rows: RowCache) -> Formula:
        residuals = rows.importance(self.feature) - rows.usual_importance(self.feature)
        return slope(self.regressor(rows), residuals, np.broadcast_to(1.0, len(rows)))

    def layout(self, rows: RowCache) -> HistogramLayout:
        return self._curve(rows, self.feature)

    def accept(self, group: Group) -> Verdict | None:
        inside, outside = (1 + side.ratio for side in group.contrast)
        return Verdict(self) if abs(inside - outside) >= 0.2 * max(abs(inside), abs(outside)) else None

    def backing(self, evidence: Evidence) -> Backing:
        response, sign = evidence.sides.get(_RESPONSE), 1 if evidence.main.difference.value > 0 else -1
        return Backing.of(evidence.sides[_LEANING].difference, response and response.difference, sign)

    def figures(self, evidence: Evidence) -> Figures:
        inside, outside = evidence.main
        return Figures(1 + inside.ratio, 1 + outside.ratio, evidence.main.within.scaled(1, 1))

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        inside, outside, factor = self.figures(evidence)
        statement = (
            f"the model gives {self.name} {'more' if inside > outside else 'less'} weight: {multiple(inside)} times "
            f"everyone's ({interval(factor.value, factor.half_width)}), against {multiple(outside)} elsewhere. "
            "The data shows the same effect"
        )
        return Wording(
            statement, "The model learnt this from the table. Decide whether it is real, and fair to act on."
        )


class Direct(Backed):
    """Whether the model uses an attribute itself. The question's feature is that attribute."""

    check = kind = fault = "direct"
    stage, measure = Stage.CONTEXT, "importance of the attribute"
    aim = Aim(groups=1, complexity_penalty=0.1)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        return (cls(name).learnt(sample) for name, columns in sample.context.attributes.items() if columns)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if not sample.context.attributes.get(str(feature)):
            raise Unused
        return cls(feature).learnt(sample)

    def attributes(self, context: LeadContext) -> list[str]:
        return [str(self.feature)]

    def regressor(self, rows: RowCache) -> ByRow:
        return rows.importance(*rows.context.attributes[str(self.feature)]) - self.centre

    def margin_without(self, rows: RowCache) -> ByRow:
        return rows.terms.margin - rows.terms.attributes[list(rows.context.kinds).index(str(self.feature))]

    def formula(self, rows: RowCache) -> Formula:
        return mean(self.regressor(rows) + self.centre)

    def layout(self, rows: RowCache) -> HistogramLayout:
        return self._curve(rows, *rows.context.attributes[str(self.feature)])

    def accept(self, group: Group) -> Verdict:
        return Verdict(self)

    def backing(self, evidence: Evidence) -> Backing:
        response = evidence.sides.get(_RESPONSE)
        is_that_way = response is not None and response.overall.value > 0
        return Backing.of(evidence.sides[_LEANING].overall, response.overall if response and is_that_way else None, 1)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        gap = evidence.main.difference.value
        statement = (
            f"the model uses {self.feature} itself to {'raise' if gap > 0 else 'lower'} its output, by "
            f"{with_unit(gap, context)}. The data shows the same effect"
        )
        return Wording(
            statement, f"Decide whether the model may use {self.feature}, and whether the target is fair to them."
        )


def _carried_by(name: Name) -> str:
    return f"carried by {name}"


@dataclass(frozen=True, eq=False)
class Proxy(OfImportances):
    """A column carries what its values bring: its mean importance at the group's values, less that at the others'.

    Its value is the attribute that its groups name. Once a group is found, its feature is the first carrier.
    """

    carriers: tuple[Name, ...] = ()

    check = kind = fault = "proxy"
    stage, measure = Stage.CONTEXT, "output carried by the feature"
    aim = Aim(groups=1, complexity_penalty=0.1)

    @staticmethod
    def _possible(context: LeadContext) -> list[Name]:
        return [*context.curves, *context.summed_groups]

    @classmethod
    def propose(cls, sample: RowCache) -> list[Self]:
        return [cls(None, name) for name in sample.context.kinds] if cls._possible(sample.context) else []

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if feature not in cls._possible(sample.context):
            raise Unused
        return cls(feature, value, (feature,))

    @property
    def key(self) -> tuple[str, None, Value]:
        return self.kind, None, self.value

    def attributes(self, context: LeadContext) -> list[str]:
        return [str(self.value)] if self.value else list(context.kinds)

    def formula(self, rows: RowCache) -> Formula:
        return mean(
            rows.kept("carried", lambda: sum(map(rows.usual_importance, self._possible(rows.context)), np.zeros(1)))
        )

    def layout(self, rows: RowCache) -> HistogramLayout:
        return HistogramLayout(
            rows.codes(self.feature) if self.feature in rows.context.curves else np.zeros(len(rows), np.uint8)
        )

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        attribute_columns = [name for names in rows.context.attributes.values() for name in names]
        totals = {_WHOLE: rows.importance(*rows.context.explained), _DIRECT: rows.importance(*attribute_columns)}
        if (plain := rows.context.plain_unit) and plain["link"] != "identity":
            totals[_PREDICTED] = rows.rows.predictions.score
        carried = {_carried_by(name): rows.usual_importance(name) for name in self.carriers}
        return {name: mean(values) for name, values in {**totals, **carried}.items()}

    def tested_formulas(self, rows: RowCache) -> dict[str, Formula]:
        whole, first = rows.importance(*rows.context.explained), rows.usual_importance(self.feature)
        return {_WHOLE: mean(whole), _carried_by(self.feature): mean(first)}

    def accept(self, group: Group) -> Verdict | None:
        sample, inside = group.sample, group.rows()
        loadings = sample.weights * np.where(inside, 1 / (sample.weights @ inside), -1 / (sample.weights @ ~inside))
        whole = group.sign * loadings @ sample.importance(*sample.context.explained)
        gap = min(whole, abs(group.contrast.difference.value)) / sample.context.output_deviation
        if gap < 0.2 or group.is_rough or self.carriers:  # the carriers are costly, and may be known already
            return Verdict(self) if gap >= 0.2 else None
        gaps = {name: group.sign * loadings @ sample.usual_importance(name) for name in self._possible(sample.context)}
        first = max(gaps, key=gaps.__getitem__)
        others = sorted(gaps.keys() - {first}, key=lambda name: (-abs(gaps[name]), str(name)))
        return Verdict(replace(self, feature=first, carriers=(first, *others[: _CARRIERS - 1])), magnitude=gap)

    def _tested(self, evidence: Evidence) -> tuple[Contrast, ...]:
        return evidence.sides[_carried_by(self.feature)], evidence.main, evidence.sides[_WHOLE]

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return max(contrast.difference.p_value(sign) for contrast in self._tested(evidence))

    def figures(self, evidence: Evidence) -> Figures:
        return figures_of(self._tested(evidence)[0])

    def table(self, evidence: Evidence) -> pd.DataFrame:
        """The parts of the gap, which add up to it."""
        whole, direct = (evidence.sides[key].difference for key in (_WHOLE, _DIRECT))
        parts = [(str(name), evidence.sides[_carried_by(name)].difference) for name in self.carriers]
        if direct.error:
            parts.append(("(the attributes themselves)", direct))
        rows = [(name, gap.value, gap.value - gap.half_width, gap.value + gap.half_width) for name, gap in parts]
        rest = "(all else)", whole.value - sum(gap.value for _, gap in parts), np.nan, np.nan
        table = pd.DataFrame([*rows, rest], columns=["column", "gap", "ci_low", "ci_high"])
        return table.assign(share=table["gap"] / whole.value)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        whole, predicted = evidence.sides[_WHOLE].difference.value, evidence.sides.get(_PREDICTED)
        shares = {name: evidence.sides[_carried_by(name)].difference.value / whole for name in self.carriers}
        others = [name for name in self.carriers[1:] if shares[name] >= 0.15 * shares[self.feature]]
        others = sorted(others, key=shares.__getitem__, reverse=True)[: _NAMED - 1]
        statement = (
            f"the model's output is {'higher' if whole > 0 else 'lower'} than elsewhere by "
            f"{with_unit(whole, context, predicted.difference.value if predicted else None)}, "
            f"and {self.name} carries {rough_percent(shares[self.feature])} of that gap"
        ) + "".join(f", {spoken(name)} {rough_percent(shares[name])}" for name in others)
        advice = (
            f"Decide whether {self.name} is a fair reason for the gap. Leaving out the attributes would not close it."
        )
        return Wording(statement, advice)

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        has_values = self.feature in context.curves
        return super().picture(evidence, context) if has_values else Picture(str(self.feature), labelled("any value"))
