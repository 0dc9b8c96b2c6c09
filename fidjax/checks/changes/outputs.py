"""Changes in what a model says: its predictions, its errors, and its use of each feature."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.checks.changes.gauge import ChangeWording, Gauge, Measured, Stack, Stage, shares_from_to, way
from fidjax.checks.leads.backing import importance_curve
from fidjax.checks.leads.probe import Picture
from fidjax.checks.leads.readings import Readings, Study, deviation
from fidjax.checks.leads.use import Use
from fidjax.inference.shifts import Shift
from fidjax.inference.sums import Scores
from fidjax.models.outcome import Outcome
from fidjax.numerals import figure, multiple


def _from_to(shift: Shift) -> str:
    return f"from {figure(shift.before.ratio)} to {figure(shift.after.ratio)}"


@dataclass(frozen=True, eq=False)
class _OfPredictions(Gauge):
    """A row that the model was fitted on has none."""

    is_classifier: bool
    is_new_model: bool
    """Otherwise one model meets two tables."""

    check, stage = "model", Stage.OUTPUT

    def _told(self, measured: Measured, measure: str, advice: str) -> ChangeWording:
        shift, whose = measured.inside, "with the later model, the" if self.is_new_model else "the model's"
        figures = shares_from_to(shift) if self.is_classifier else _from_to(shift)
        return ChangeWording.of(measured, measure, f"{whose} {measure} {way(shift)} {figures}", advice)

    def picture(self, readings: Readings) -> Picture:
        score, decision = readings.rows.predictions
        across = pd.Series(np.where(np.isnan(score), decision, score), name="the model's prediction")
        return Picture(across, True, counted=~np.isnan(decision))


@dataclass(frozen=True, eq=False)
class Output(_OfPredictions):
    is_decision: bool = False

    def scores(self, readings: Readings) -> Scores:
        score, decision = readings.rows.predictions
        values = decision if self.is_decision else score
        return Scores.of_mean(values, ~np.isnan(values))

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        mean = "mean probability" if self.is_classifier else "mean prediction"
        advice = "Decide whether that is intended." if self.is_new_model else "Look for a change in the model's inputs."
        return self._told(measured, "selection rate" if self.is_decision else mean, advice)

    def picture(self, readings: Readings) -> Picture:
        if not self.is_decision:
            return super().picture(readings)
        decision = readings.rows.predictions.label
        across = pd.Series(np.where(decision > 0, "selected", "not selected"), name="the model's decision")
        return Picture(across, False, counted=~np.isnan(decision))


@dataclass(frozen=True, eq=False)
class Errors(_OfPredictions):
    outcome: Outcome

    def scores(self, readings: Readings) -> Scores:
        (score, decision), y = readings.rows.predictions, self.outcome(readings.rows.target)
        errors = np.abs((decision if self.is_classifier else score) - y)
        return Scores.of_mean(errors, ~np.isnan(errors))

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        advice = "Weigh what that means for them." if self.is_new_model else "Check whether the model still suits them."
        return self._told(measured, "error rate" if self.is_classifier else "mean absolute error", advice)

    def picture(self, readings: Readings) -> Picture:
        label = "error rate" if self.is_classifier else "mean absolute error"
        return super().picture(readings)._replace(drawn=self.scores(readings), label=label)


@dataclass(frozen=True, eq=False)
class _OfImportances(Gauge):
    output_deviation: float | None
    """None for importances that do not add up to the output."""

    check, stage = "use", Stage.IMPORTANCE
    advice = "Decide whether the change in its use is intended, and fair to them."

    @property
    def deviation(self) -> float | None:
        return self.output_deviation

    def picture(self, readings: Readings) -> Picture:
        importance = readings.importance([self.feature])
        if self.feature not in readings.rows.features:
            return Picture(pd.Series(importance, name=f"importance of {self.name}"), True)
        label = f"mean importance ({readings.study.unit})"
        return Picture.of_column(readings, self.feature, Scores.of_mean(importance), label)


@dataclass(frozen=True, eq=False)
class Importance(_OfImportances):
    is_absolute: bool

    def scores(self, readings: Readings) -> Scores:
        importance = readings.importance([self.feature])
        return Scores.of_mean(np.abs(importance) if self.is_absolute else importance)

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        has_risen, measure = way(measured.inside) == "rose", f"mean {'absolute ' * self.is_absolute}importance"
        more = "more" if has_risen else "less"
        verdict = f"matters {more}" if self.is_absolute else f"adds {more} to the output"
        statement = f"{self.name} now {verdict}: its {measure} went {_from_to(measured.inside)} ({study.unit})"
        return ChangeWording.of(measured, measure, statement, self.advice)


@dataclass(frozen=True, eq=False)
class Weight(_OfImportances):
    """The slope of a feature's importance on what the earlier model gave the same values. It sees a reversed use."""

    probe: Use

    def scores(self, readings: Readings) -> Scores:
        return self.probe.scores(readings)

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        shift = measured.inside
        statement = (
            f"the later model gives {self.name} {'more' if way(shift) == 'rose' else 'less'} weight: its effect went "
            f"from {multiple(1 + shift.before.ratio)} to {multiple(1 + shift.after.ratio)} times its usual one in the "
            "earlier model"
        )
        return ChangeWording.of(measured, "factor on the importance", statement, self.advice, offset=1)


def prediction_gauges(stack: Stack, is_classifier: bool, outcome: Outcome | None) -> Iterator[Gauge]:
    """`outcome` is None where errors cannot be compared."""
    yield Output(None, is_classifier, stack.is_paired)
    if is_classifier:
        yield Output(None, is_classifier, stack.is_paired, is_decision=True)
    if outcome is not None:
        yield Errors(None, is_classifier, stack.is_paired, outcome)


def importance_gauges(stack: Stack) -> Iterator[Gauge]:
    readings, earlier = stack.readings, stack.readings.weights * ~stack.is_after
    is_additive = bool(readings.study.explained)
    scale = deviation(readings.importance(readings.study.explained), readings.weights) if is_additive else None
    for name in readings.rows.importances.columns:
        yield from (Importance(name, scale, is_absolute) for is_absolute in (False, True))
        if stack.is_paired and is_additive and name in readings.rows.features:
            curve = importance_curve(readings, name, earlier)
            mean = np.average(curve(readings.rows.features[name]), weights=earlier)
            yield Weight(name, scale, Use(name, curve, mean))
