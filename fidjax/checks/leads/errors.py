"""Does the audited model serve a group badly? These are part of the outcome check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fidjax.checks.leads.probe import (
    Diagnosis,
    Evidence,
    Focus,
    Group,
    LeadWording,
    Picture,
    Probe,
    Role,
    share_telling,
)
from fidjax.checks.leads.readings import Readings, Study
from fidjax.checks.leads.words import observed_and_predicted, target_label
from fidjax.inference.contrasts import Contrast
from fidjax.inference.sums import Scores
from fidjax.numerals import figure, rough_percent
from fidjax.searches.contrasts import Aim

_WORSE, _STILL_WORSE = 1.5, 1.25
"""The group's errors over everyone else's: on training rows, and again on held-out rows."""
_LEAST_POINTS = 0.05
_LEAST_BIAS = 0.25
"""In the model's mean absolute error."""


def _absolute_errors(readings: Readings) -> Scores:
    return Scores.of_mean(np.abs(readings.y - readings.rows.predictions.score), readings.has_y)


def loss(readings: Readings) -> Scores:
    """Wrong labels, or a regression's absolute errors."""
    if not readings.target.is_class:
        return _absolute_errors(readings)
    return Scores.of_mean(readings.rows.predictions.label != readings.y, readings.has_y)


def _by_prediction(readings: Readings, drawn: Scores, label: str) -> Picture:
    score, decision = readings.rows.predictions
    return Picture(
        pd.Series(np.where(np.isnan(score), decision, score), name="the model's prediction"), True, drawn, label
    )


class Bias(Probe):
    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(readings.y - readings.rows.predictions.score, readings.has_y)

    def _is_large(self, bias: Contrast, errors: Contrast, sign: int) -> bool:
        """The model must be off in the group itself, and not only elsewhere."""
        return min(sign * bias.inside.ratio, sign * bias.difference.value) >= _LEAST_BIAS * errors.everyone.ratio

    def focus(self, group: Group) -> Focus | None:
        errors = group.measure(_absolute_errors(group.sample))
        if not self._is_large(group.contrast, errors, group.sign):
            return None
        return Focus(
            self, min(abs(group.contrast.inside.ratio) / errors.inside.ratio, 1), Role.SYMPTOM, Diagnosis.MODEL_BIAS
        )

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return {"observed": Scores.of_mean(readings.y, readings.has_y), "errors": _absolute_errors(readings)}

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return super().p_value(evidence, sign) if self._is_large(evidence.main, evidence.sides["errors"], sign) else 1.0

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        observed, bias = evidence.sides["observed"].inside.ratio, evidence.main.inside.ratio
        figures = observed_and_predicted(study.target, observed, observed - bias)
        statement = f"{study.target.name} is {'higher' if bias > 0 else 'lower'} than the model predicts: {figures}"
        advice = "Check whether the model was fitted on such rows, and with the same labels."
        return share_telling(evidence.main, "target less the model's prediction", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        observed = Scores.of_mean(readings.y, readings.has_y)
        return _by_prediction(readings, observed, f"observed {target_label(readings.target)}")


@dataclass(frozen=True, eq=False)
class Errors(Probe):
    measure: str
    among: float | None = None
    """The value of the target whose rows count. By default, all do."""

    aim = Aim(signs=(1,), groups=1, is_wide=True, complexity_penalty=0.1)

    def scores(self, readings: Readings) -> Scores:
        errors = loss(readings)
        return errors if self.among is None else Scores.of_mean(errors.score, readings.y == self.among)

    def focus(self, group: Group) -> Focus | None:
        inside, outside = group.contrast.inside.ratio, group.contrast.outside.ratio
        if inside < _WORSE * outside or (group.sample.target.is_class and inside - outside < _LEAST_POINTS):
            return None
        return Focus(self, 1 - outside / inside, Role.SYMPTOM)

    def p_value(self, evidence: Evidence, sign: int) -> float:
        is_worse = evidence.main.inside.ratio >= _STILL_WORSE * evidence.main.outside.ratio
        return super().p_value(evidence, sign) if is_worse else 1.0

    def tell(self, evidence: Evidence, study: Study) -> LeadWording:
        assert study.target
        shown = rough_percent if study.target.is_class else figure
        inside, outside = (shown(side.ratio) for side in evidence.main)
        statement = f"the model's {self.measure} is {inside}, against {outside} elsewhere"
        advice = "Weigh what these errors cost them. Another base rate, or a column that the table lacks, can cause it."
        return share_telling(evidence.main, self.measure, statement, advice)

    def picture(self, readings: Readings) -> Picture:
        if self.among is None:
            return _by_prediction(readings, self.scores(readings), self.measure)
        target, is_wrong = readings.target, self.scores(readings).score > 0
        rows = f"rows with {target.name} {'=' if self.among else '≠'} {target.outcome.positive}"
        decisions = pd.Series(np.where(is_wrong, "decided wrongly", "decided rightly"), name=rows)
        return Picture(decisions, is_number=False, counted=readings.y == self.among)


def error_probes(sample: Readings) -> Iterator[Probe]:
    if not np.isnan(sample.rows.predictions.score).any():
        yield Bias(None)
    if sample.target.is_class:
        yield Errors(None, "error rate")
        yield Errors(None, "false-positive rate", among=0)
        yield Errors(None, "false-negative rate", among=1)
    else:
        yield Errors(None, "mean absolute error")
