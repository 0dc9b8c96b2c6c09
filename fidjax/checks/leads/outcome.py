"""Is the target missing in a group, or higher or lower than the features predict? Does the model serve it badly?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from fidjax.checks.leads.bins import NOWHERE, PLACES, Bars, Distinct
from fidjax.checks.leads.context import LeadContext, Mask, RowCache, Target, TargetScale
from fidjax.checks.leads.marks import is_far_more_often, is_worth_a_search, shares
from fidjax.checks.leads.question import (
    CannotTell,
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
)
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval
from fidjax.inference.contrasts import Contrast
from fidjax.inference.magnitudes import magnitude, magnitude_of_log_odds
from fidjax.models.additive import Basis, ByRow
from fidjax.numerals import figure, figure_pair, percent_pair, rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

_POINTS = 8
_WORSE, _STILL_WORSE = 1.5, 1.25
"""The group's errors over everyone else's: on training rows, and again on held-out rows."""


class OfOutcome(Question):
    check, stage, fault, is_of_a_class = "outcome", Stage.TARGET, "label", True


class MissingTarget(OfOutcome):
    kind, fault, measure, is_of_a_class = "missing target", "missing", "share without a target", False
    aim, precision, shows_in_rows = Aim(signs=(1,), is_wide=True), 2, True

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        return column.index < 0

    @classmethod
    def propose(cls, sample: RowCache) -> list[Self]:
        return [cls(None)] if is_worth_a_search(sample.has_y.sum(), len(sample)) else []

    def formula(self, rows: RowCache) -> Formula:
        return mean(~rows.has_y)

    def layout(self, rows: RowCache) -> HistogramLayout:
        return HistogramLayout((~rows.has_y).astype(np.uint8))

    def accept(self, group: Group) -> Verdict | None:
        return Verdict(self) if is_far_more_often(group.contrast) else None

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        assert context.target
        advice = "Find out why it was not observed for them. A model learns little of this group."
        return Wording(f"{context.target.name} is missing in {shares(evidence.main)}", advice)

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert context.target
        return Picture(context.target.name, labelled("known", "(missing)"))


@dataclass(frozen=True, eq=False)
class AgainstPrediction(OfOutcome):
    """A question whose picture has the target, or an error, along some prediction."""

    edges: Float[np.ndarray, "edges"] | None = None

    def predicted(self, rows: RowCache) -> ByRow:
        score, decision = rows.rows.predictions
        return np.where(np.isnan(score), decision, score)

    def drawn(self, rows: RowCache) -> ByRow:
        return rows.y

    def learnt(self, sample: RowCache) -> Self:
        return replace(self, edges=np.unique(np.nanquantile(self.predicted(sample), np.arange(1, _POINTS) / _POINTS)))

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        return cls(None, value).learnt(sample)

    def _centre(self) -> float:
        """Subtracted from the amounts, which are summed from float32."""
        assert self.edges is not None
        return float(np.median(self.edges))

    def layout(self, rows: RowCache) -> HistogramLayout:
        assert self.edges is not None
        predicted, drawn = self.predicted(rows), self.drawn(rows)
        place = np.where(np.isfinite(drawn), np.searchsorted(self.edges, predicted), NOWHERE).astype(np.uint8)
        return HistogramLayout(
            place, (np.nan_to_num(drawn - self._centre()), *[np.nan_to_num(predicted - self._centre())] * 2)
        )

    def _picture(self, evidence: Evidence, across: str, drawn: str) -> Picture:
        mass, _, totals, _ = evidence.histogram.sums[:, :, :_POINTS].sum(0)
        values, places = totals / np.maximum(mass, 1e-300) + self._centre(), np.arange(PLACES)
        bars = Bars(np.where(places < _POINTS, places, -1), list(map(figure, values)), values)
        return Picture(across, bars, drawn, self._centre())

    def _observed(self, evidence: Evidence) -> float:
        mass, totals = evidence.histogram.sums[0, :2, :_POINTS].sum(1)
        return float(totals / mass + self._centre())


def _observed_and_expected(target: Target, observed: float, expected: float) -> tuple[str, str]:
    if not target.is_class:
        seen, usual = figure_pair(observed, expected)
        return f"its mean is {seen}", usual
    seen, usual = percent_pair(np.clip(observed, 0, 1), np.clip(expected, 0, 1))
    return f"it is {target.outcome.positive} in {seen} of rows", usual


@dataclass(frozen=True, eq=False)
class Level(AgainstPrediction):
    """The target less what the features predict, and less a smooth curve of each numeric attribute."""

    heights: Float[np.ndarray, "terms+1"] | None = None
    """Of those curves and the intercept, as fitted beside the group."""

    kind, measure = "level", "target less prediction"

    def scale(self, target: Target) -> TargetScale:
        return target.plain

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        yield cls(None).learnt(sample)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        question, (cells, cell) = cls(None).learnt(sample), sample.cells
        _, (_, residuals, variances), _ = question.formula(sample)
        by_cell = np.array([np.bincount(cell, sample.weights * by_row) for by_row in (residuals, variances)])
        return question._fitted(cells, np.bincount(cell, inside) > 0, by_cell, sample)[0]

    def curved(self, context: LeadContext) -> Basis:
        assert context.basis
        axes = context.basis.attributes.axes
        return Basis({name: axis for name, axis in axes.items() if axis.knots is not None and len(axis.knots) > 2})

    def trends(self, cells: Profiles, rows: RowCache) -> Float[np.ndarray, "cells terms+1"]:
        def compute() -> tuple[Profiles, np.ndarray]:
            basis = self.curved(rows.context)
            return cells, np.column_stack([basis.terms(basis.positions(cells.as_table())), np.ones(len(cells))])

        return rows.kept(("trends", self.kind, id(cells)), compute)[1]  # the cells are kept too, and so is their id

    def _margin(self, rows: RowCache) -> ByRow:
        blind, (cells, cell) = rows.terms_in(self.scale(rows.target)).blind, rows.cells
        return blind if self.heights is None else blind + (self.trends(cells, rows) @ self.heights)[cell]

    def predicted(self, rows: RowCache) -> ByRow:
        return self.scale(rows.target).reference.link.mean(self._margin(rows))

    def drawn(self, rows: RowCache) -> ByRow:
        return self.scale(rows.target).of(rows.y)

    def formula(self, rows: RowCache) -> Formula:
        """Without the curves, which were fitted to noise too, and could make a gap by themselves."""
        scale = self.scale(rows.target)
        return slope(np.broadcast_to(1.0, len(rows)), *rows.fit_of(rows.terms_in(scale).blind, scale))

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        return {"gap": mean(rows.fit_of(self._margin(rows), self.scale(rows.target)).residuals, rows.has_y)}

    def _fitted(self, cells: Profiles, inside: np.ndarray, by_cell: np.ndarray, rows: RowCache) -> tuple[Self, float]:
        """With curves that do not bend toward the group; and the group's own shift of the margin."""
        (scores, information), terms = by_cell, np.column_stack([self.trends(cells, rows), inside])
        gram = terms.T @ (information[:, None] * terms)
        *heights, shift = np.linalg.solve(gram + 1e-6 * information.sum() * np.eye(len(gram)), terms.T @ scores)
        return replace(self, heights=np.array(heights)), shift

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        """A rare class that is halved has moved few rows. So log-odds count as they would for a common class."""
        if not (context.target and context.target.is_class):
            return magnitude(contrast)
        return max(magnitude(contrast), magnitude_of_log_odds(contrast.inside.ratio - contrast.outside.ratio))

    def is_about_a_step(self, group: Group) -> bool:
        """A group of numbers alone is otherwise just a bend that the curves could not follow."""
        is_numeric = all(isinstance(condition, Interval) for condition in group.rule.conditions)
        return not is_numeric or group.abruptness() >= 0.5

    def accept(self, group: Group) -> Verdict | None:
        """Beside a curve of age, low older women look just like high older men. Without it, only one stands out."""
        question, shift = self._fitted(group.cells, group.inside, group.by_cell, group.sample)
        share = min(shift / group.contrast.difference.value, 1)
        if share <= 0 or not self.is_about_a_step(group):
            return None
        return Verdict(question, is_open=True, magnitude=share * self.magnitude(group.contrast, group.sample.context))

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return max(contrast.difference.p_value(sign) for contrast in (evidence.main, evidence.sides["gap"]))

    def figures(self, evidence: Evidence) -> Figures:
        return figures_of(evidence.sides["gap"])

    def shown(self, figure_: float) -> str:
        return figure(figure_)

    def _gap(self, evidence: Evidence, target: Target) -> str:
        observed = self._observed(evidence)
        return "{}, against {}".format(
            *_observed_and_expected(target, observed, observed - self.figures(evidence).effect.value)
        )

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        assert context.target
        target, curved = context.target.name, list(map(str, self.curved(context).axes))
        way = "higher" if self.figures(evidence).effect.value > 0 else "lower"
        same = " and ".join(["features", *(curved if len(curved) <= 1 else ["numeric attributes"])])
        return Wording(
            f"{target} is {way} than for others with the same {same}: {self._gap(evidence, context.target)}",
            f"Check how {target} was decided and recorded for them. A model will learn this gap, or misjudge them.",
            f"Either the table lacks what explains that, or {target} is biased for them.",
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert context.target
        return self._picture(evidence, "what the features predict", context.target.label)


class Step(Level):
    """Without curves, a step at some age shows whole. It must be a sharp one, or age itself would fill the list."""

    kind, aim = "step", Aim(groups=1)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        if Level(None).curved(sample.context).axes:
            yield from super().propose(sample)

    def curved(self, context: LeadContext) -> Basis:
        return Basis({})

    def is_about_a_step(self, group: Group) -> bool:
        return group.abruptness() >= 0.7


class LogLevel(Level):
    """A few large values hide a gap in a skewed target. In logarithms, every row counts."""

    kind, measure, precision = "log level", "log target less prediction", 1

    def scale(self, target: Target) -> TargetScale:
        if target.logarithms is None:
            raise CannotTell("the target is no longer a skewed amount")
        return target.logarithms

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        if sample.target.logarithms:
            yield from super().propose(sample)

    def _gap(self, evidence: Evidence, target: Target) -> str:
        return f"typically by {rough_percent(abs(np.expm1(self.figures(evidence).effect.value)))}"

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert context.target
        return self._picture(evidence, "what the features predict", f"mean logarithm of {context.target.name}")


class Bias(AgainstPrediction):
    kind, measure, stage, precision = "bias", "target less the model's prediction", Stage.MODEL, 1
    aim = Aim(groups=1)

    @classmethod
    def propose(cls, sample: RowCache) -> list[Self]:
        has_scores = sample.context.is_users_model and not np.isnan(sample.rows.predictions.score).any()
        return [cls(None).learnt(sample)] if has_scores else []

    def formula(self, rows: RowCache) -> Formula:
        return mean(rows.y - rows.rows.predictions.score, rows.has_y)

    def accept(self, group: Group) -> Verdict | None:
        """The model must be off in the group itself, and not only elsewhere."""
        share = min(group.contrast.inside.ratio / group.contrast.difference.value, 1)
        return Verdict(self, magnitude=share * magnitude(group.contrast)) if share > 0 else None

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return super().p_value(evidence, sign) if sign * evidence.main.within.z >= 2 else 1.0

    def shown(self, figure_: float) -> str:
        return figure(figure_)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        assert context.target
        observed, bias = self._observed(evidence), evidence.main.inside.ratio
        seen, predicted = _observed_and_expected(context.target, observed, observed - bias)
        way = "higher" if bias > 0 else "lower"
        statement = f"{context.target.name} is {way} than the model predicts: {seen}, where {predicted} is predicted"
        return Wording(statement, "Check whether the model was fitted on such rows, and with the same labels.")

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert context.target
        return self._picture(evidence, "the model's prediction", context.target.label)


@dataclass(frozen=True, eq=False)
class Errors(AgainstPrediction):
    """The error rate among the rows whose target is the question's value; without a value, among all."""

    is_class: bool = True

    kind, stage = "errors", Stage.MODEL
    aim = Aim(signs=(1,), groups=1, is_wide=True, complexity_penalty=0.25)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        """Nobody deploys the default model. A regression's errors still say where the target is noisy."""
        if sample.context.is_users_model or (sample.context.has_predictions and not sample.target.is_class):
            yield from (
                cls(None, among).learnt(sample) for among in ((0.0, 1.0) if sample.target.is_class else (None,))
            )

    def learnt(self, sample: RowCache) -> Self:
        return replace(super().learnt(sample), is_class=sample.target.is_class)

    @property
    def measure(self) -> str:
        of_class = {None: "error rate", 0: "false-positive rate", 1: "false-negative rate"}
        return of_class[self.value] if self.is_class else "mean absolute error"  # type: ignore[index]

    def drawn(self, rows: RowCache) -> ByRow:
        score, decision = rows.rows.predictions
        errors = np.abs(rows.y - (decision if self.is_class else score))
        return errors if self.value is None else np.where(rows.y == self.value, errors, np.nan)

    def formula(self, rows: RowCache) -> Formula:
        return mean(errors := self.drawn(rows), np.isfinite(errors))

    def layout(self, rows: RowCache) -> HistogramLayout:
        return (
            HistogramLayout(np.nan_to_num(self.drawn(rows), nan=NOWHERE).astype(np.uint8))
            if self.is_class
            else super().layout(rows)
        )

    def accept(self, group: Group) -> Verdict | None:
        return Verdict(self) if group.contrast.inside.ratio >= _WORSE * group.contrast.outside.ratio else None

    def p_value(self, evidence: Evidence, sign: int) -> float:
        is_worse = evidence.main.inside.ratio >= _STILL_WORSE * evidence.main.outside.ratio
        return super().p_value(evidence, sign) if is_worse else 1.0

    def shown(self, figure_: float) -> str:
        return rough_percent(figure_) if self.is_class else figure(figure_)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        inside, outside = (percent_pair if self.is_class else figure_pair)(*self.figures(evidence)[:2])
        advice = "Weigh what these errors cost them. Another base rate, or a column that the table lacks, can cause it."
        return Wording(f"the model's {self.measure} is {inside}, against {outside} elsewhere", advice)

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert context.target
        if not self.is_class:
            return self._picture(evidence, "the model's prediction", self.measure)
        rows = f"rows with {context.target.name} {'=' if self.value else '≠'} {context.target.outcome.positive}"
        return Picture("all rows" if self.value is None else rows, labelled("decided rightly", "decided wrongly"))
