"""What a lead measured, as plain values that can be saved; and the same measurement, set up on another table.

Only what names the fault is kept, such as a cap's value. Curves, quantiles and usual values are learnt again.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from fidjax.checks.leads import errors, outcome, recording
from fidjax.checks.leads.agreement import Agreement, agreement_probes
from fidjax.checks.leads.backing import importance_curve
from fidjax.checks.leads.probe import Group, Probe
from fidjax.checks.leads.readings import Readings
from fidjax.checks.leads.recording import marks, piles, scales
from fidjax.checks.leads.reliability import Reliability, reliability_probes
from fidjax.checks.leads.slopes import FACTOR, Factors, Slope, factor_of
from fidjax.checks.leads.use import use_probes
from fidjax.checks.leads.words import spoken
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast, Estimate
from fidjax.inference.sums import Scores
from fidjax.tables.frames import level_counts
from fidjax.types import Name

P = TypeVar("P", bound=Probe)


_FAULTS = {
    "default": "disguised",
    "digits": "heaped",
    "missing target": "missing",
    **dict.fromkeys(("cap", "floor"), "capped"),
    **dict.fromkeys(("unit", "shifted"), "unit"),
    **dict.fromkeys(("level", "step", "all effects", "bias", "errors"), "label"),
    **dict.fromkeys(("misspelt", "unseen", "unusual"), "coding"),
    **dict.fromkeys(("reliability", "agreement", "scattered"), "noise"),
}


class Definition(NamedTuple):
    kind: str
    """As docs/format.md lists them."""
    value: float | str | None = None

    @property
    def needs_target(self) -> bool:
        return self.kind in ("reliability", "all effects", "missing target", "level", "step", "bias", "errors")

    @property
    def needs_importances(self) -> bool:
        return self.kind in ("use", "proxy", "direct")

    @property
    def needs_model(self) -> bool:
        return self.kind in ("unseen", "bias", "errors")

    @property
    def is_of_a_class(self) -> bool:
        return self.needs_importances or (self.needs_target and self.kind != "missing target")

    @property
    def fault(self) -> str:
        """As the column `kind` of the leads has it."""
        return _FAULTS.get(self.kind, self.kind)


def definition_of(probe: Probe) -> Definition:
    match probe:
        case piles.Default():
            return Definition("default", probe.value)
        case piles.Limit():
            return Definition("cap" if probe.side > 0 else "floor", probe.value)
        case scales.Digits():
            return Definition("digits", probe.step)
        case outcome.Level():
            return Definition("step" if probe.only_steps else "level")
        case errors.Errors():
            return Definition("errors", probe.among)
        case outcome.AllEffects():
            return Definition("all effects")
        case outcome.MissingTarget():
            return Definition("missing target")
    return Definition(type(probe).__name__.lower())


class CannotTell(Exception):
    """Its text says why a lead cannot be measured here."""


class Unused(Exception):
    """The lead is about a model's use of a feature, and this model has next to none."""


class Form(Enum):
    """How a lead's figures follow from its scores."""

    DIFFERENCE = auto()
    LOGARITHM = auto()
    FACTOR = auto()
    SLOPE_RATIO = auto()

    @property
    def neutral(self) -> float:
        """The effect where nothing is amiss."""
        return 1.0 if self in (Form.FACTOR, Form.SLOPE_RATIO) else 0.0

    def figures(self, contrast: Contrast) -> tuple[float, float, Estimate]:
        """The group's, everyone else's, and the effect."""
        inside, outside = (side.ratio for side in contrast)
        if self is Form.FACTOR:
            return *Factors.of(contrast), factor_of(contrast)
        if self is Form.SLOPE_RATIO:
            return inside / outside, 1.0, contrast.within.scaled(1 / outside)
        if self is Form.LOGARITHM:
            return np.exp(inside), np.exp(outside), contrast.difference
        return inside, outside, contrast.difference


class Measurement(NamedTuple):
    scores: Callable[[Readings], Scores]
    form: Form = Form.DIFFERENCE


def _side(probe: Probe, name: str) -> Callable[[Readings], Scores]:
    return lambda readings: probe.side_scores(readings)[name]


def _among(probes: Iterable[Probe], kind: type[P], feature: Name | None, lack: str) -> P:
    for probe in probes:
        if isinstance(probe, kind) and probe.feature == feature:
            return probe
    raise CannotTell(lack)


def _of_levels(definition: Definition, name: Name, group: Group) -> Probe:
    sample, (codes, levels) = group.sample, group.sample.levels(name)
    counts = level_counts(codes, levels)
    if definition.kind == "misspelt":
        return marks.Misspelt(name, recording.usual_spellings(counts))
    if definition.kind == "unseen":
        if name not in sample.study.known_levels:
            raise CannotTell(f"this model does not tell which levels of {spoken(name)} it knows")
        return marks.Unseen(name, sample.study.known_levels[name])
    if definition.kind == "unusual":
        return marks.Unusual(name, recording.common_values(counts) - piles.own_levels(name, group))
    if definition.kind == "default" and isinstance(definition.value, str):
        return piles.Default(name, definition.value, len(levels))
    raise CannotTell(f"{spoken(name)} no longer holds numbers")


def _of_numbers(definition: Definition, name: Name, sample: Readings) -> Measurement:
    kind, value = definition
    if isinstance(value, str) or kind in ("misspelt", "unseen"):
        raise CannotTell(f"{spoken(name)} now holds numbers, where it held categories")
    if (counts := pd.Series(sample.numbers(name)).value_counts()).empty:
        raise CannotTell(f"{spoken(name)} has no values")
    if value is None:
        unit, shifted, scattered = recording.scale_probes(sample, name)
        unusual = marks.Unusual(name, recording.common_values(counts))
        probe = {"unit": unit, "shifted": shifted, "scattered": scattered, "unusual": unusual}[kind]
        return Measurement(probe.scores, Form.LOGARITHM if kind == "unit" else Form.DIFFERENCE)
    if kind in ("cap", "floor"):
        return Measurement(_side(piles.Limit(name, value, 1 if kind == "cap" else -1), "beyond"))
    probe = scales.Digits(name, value, counts.idxmax()) if kind == "digits" else piles.Default(name, value, len(counts))
    return Measurement(probe.scores)


def _of_slope(probe: Slope, group: Group) -> Measurement:
    return Measurement(_side(probe.refitted(group).settled(group), FACTOR), Form.FACTOR)


def _of_column(definition: Definition, name: Name, group: Group) -> Measurement:
    sample = group.sample
    if name not in sample.rows.features:
        raise CannotTell(f"{spoken(name)} is not among the features")
    if definition.kind == "missing":
        return Measurement(recording.missing_probe(sample, name).scores)
    if definition.kind == "reliability":
        lack = f"{spoken(name)} has no clear effect on the target in this table, in any group"
        return _of_slope(_among(reliability_probes(sample), Reliability, name, lack), group)
    if definition.kind == "agreement":
        lack = f"{spoken(name)} follows no other column in this table, in any group"
        return Measurement(
            _among(agreement_probes(sample), Agreement, name, lack).centred(group).scores, Form.SLOPE_RATIO
        )
    if sample.study.schema.is_number(name):
        return _of_numbers(definition, name, sample)
    return Measurement(_of_levels(definition, name, group).scores)


def _of_target(definition: Definition, group: Group) -> Measurement:
    kind, value = definition
    if kind == "missing target":
        return Measurement(outcome.MissingTarget(None).scores)
    if kind == "bias":
        return Measurement(errors.Bias(None).scores)
    if kind == "errors":
        return Measurement(errors.Errors(None, "", None if value is None else float(value)).scores)
    if kind == "all effects":
        if not (probe := outcome.AllEffects(None)).is_established(group.sample):
            raise CannotTell("the features have no clear effect on the target in this table, in any group")
        return _of_slope(probe, group)
    level = outcome.level_probe(group.sample, only_steps=kind == "step")
    return Measurement(_side(level.fitted(group.sample, group.inside)[0], "gap"))


def _of_importances(kind: str, name: Name, sample: Readings) -> Measurement:
    study = sample.study
    own = study.attributes.get(str(name), []) if kind == "direct" else [name] * (name in study.explained)
    if not own:
        raise Unused
    if kind == "direct" or name in study.summed_groups:
        return Measurement(lambda readings: Scores.of_mean(readings.importance(own)))
    if kind == "proxy":
        curve = importance_curve(sample, name, sample.weights)
        return Measurement(lambda readings: Scores.of_mean(curve(readings.rows.features[name])))
    if (use := next((probe for probe in use_probes(sample) if probe.feature == name), None)) is None:
        raise Unused
    return Measurement(use.scores, Form.FACTOR)


def measurement_of(definition: Definition, feature: Name | None, rule: Rule, sample: Readings) -> Measurement:
    """`sample` has the other table's training rows, some inside the rule and some outside."""
    if definition.needs_importances:
        return _of_importances(definition.kind, feature, sample)
    group = Group(rule, 0, np.nan, sample.contrast(Scores.of_mean(sample.weights), rule), sample)
    return _of_target(definition, group) if feature is None else _of_column(definition, feature, group)
