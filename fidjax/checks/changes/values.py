"""Changes in who is in the table, and in how a column is recorded. They need no model and no target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fidjax.checks.changes.gauge import ChangeWording, Gauge, Measured, Stack, Stage, shares_from_to, way
from fidjax.checks.leads.agreement import Agreement
from fidjax.checks.leads.probe import Diagnosis, Group, Picture, Probe
from fidjax.checks.leads.readings import Mask, Readings, Study
from fidjax.checks.leads.recording import recording_probes
from fidjax.checks.leads.recording.marks import Missing, Misspelt, Unusual
from fidjax.checks.leads.recording.piles import Default, Limit
from fidjax.checks.leads.recording.scales import Digits, Scattered, Shifted, Unit
from fidjax.encoding.subgroups import Levels, Rule
from fidjax.errors import listed
from fidjax.inference.shifts import Shift
from fidjax.inference.sums import Scores, Sums
from fidjax.numerals import figure
from fidjax.tables.frames import level_counts

_FEWEST_ROWS = 5
"""Of a level that is named."""
_SIDE = "(side)"
_MARKED = Rule((Levels(_SIDE, (1.0,)),))
_LOOK_UPSTREAM = "Check what changed in how it is collected, or whether the world did."


class Population(Gauge):
    """A group's share of the rows."""

    check, stage, is_wide = "population", Stage.PEOPLE, False

    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(np.ones(len(readings.rows)))

    def sums(self, readings: Readings, rule: Rule, *among: Mask | bool) -> list[Sums]:
        scores = Scores.of_mean(readings.members(rule))
        return [Sums.of(scores, readings.weights * own, readings.buckets) for own in among]

    def searched(self, stack: Stack) -> Scores:
        return Scores.of_mean(stack.is_after)

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        statement = f"their share of the rows {way(measured.inside)} {shares_from_to(measured.inside)}"
        advice = "Check whether other people came, or whether the attribute is recorded or filtered in another way."
        told = ChangeWording.of(measured, "share of the rows", statement, advice)
        return told._replace(elsewhere_before=1 - told.before, elsewhere=1 - told.after)


@dataclass(frozen=True, eq=False)
class OwnLevels(Gauge):
    """Levels that only one of the tables has."""

    levels: tuple[str, ...]
    """The commonest first."""
    are_new: bool

    check, stage = "recording", Stage.VALUES

    def scores(self, readings: Readings) -> Scores:
        return Scores.of_mean(
            readings.is_among(self.feature, frozenset(self.levels)), readings.is_present(self.feature)
        )

    def diagnosed(self, stack: Stack, rule: Rule, sign: int) -> tuple[Gauge, Diagnosis]:
        return self, Diagnosis.UNSEEN_LEVELS if self.are_new else Diagnosis.UNUSUAL_VALUES

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        levels = f"level{'s' * (len(self.levels) > 1)} {listed(self.levels, 3)}"
        what = f"has the new {levels}" if self.are_new else f"has lost the {levels}"
        statement = f"{self.name} {what}: the share of such rows went {shares_from_to(measured.inside)}"
        advice = "Check whether levels were renamed, and whether the model knows them."
        return ChangeWording.of(measured, f"share of {'new' if self.are_new else 'lost'} levels", statement, advice)


def _typical_values(measured: Measured, name: str, is_unit: bool) -> ChangeWording:
    told = ChangeWording.of(measured, "log ratio of typical values", "", "")
    before, after, elsewhere_before, elsewhere = np.exp(
        [told.before, told.after, told.elsewhere_before, told.elsewhere]
    )
    ratio = figure(max(after / before, before / after), digits=2)
    factor = f"{ratio} times" if after > before else f"1/{ratio} of"
    statement = f"{name} is about {factor} what it was: typically {figure(after)}, against {figure(before)}"
    advice = "Check whether its unit has changed." if is_unit else _LOOK_UPSTREAM
    return ChangeWording(told.measure, before, after, told.effect, elsewhere_before, elsewhere, statement, advice)


def _of_limit(probe: Limit, measured: Measured, is_limit: bool) -> ChangeWording:
    limit, side = ("cap", "above") if probe.side > 0 else ("floor", "below")
    beyond, measure = shares_from_to(measured.sides["beyond"]), f"share that stops at a {limit}"
    if not is_limit:
        statement = f"the share of rows in which {probe.name} is {side} {probe.shown} went {beyond}"
        return ChangeWording.of(measured, measure, statement, _LOOK_UPSTREAM)
    verb = "now stops" if way(measured.inside) == "rose" else "no longer stops"
    statement = f"{probe.name} {verb} at {probe.shown}: the share of its values {side} that went {beyond}"
    return ChangeWording.of(
        measured, measure, statement, f"Look for a {limit} in the system that these rows come from."
    )


def _of_ranks(name: str, measured: Measured) -> ChangeWording:
    mean, direction = measured.sides["mean"], "higher" if way(measured.inside) == "rose" else "lower"
    figures = f"from {figure(mean.before.ratio, digits=4)} to {figure(mean.after.ratio, digits=4)}"
    return ChangeWording.of(measured, "mean rank", f"{name} is {direction}: its mean went {figures}", _LOOK_UPSTREAM)


def _counted_rows(probe: Probe) -> tuple[str, str, str]:
    """For a probe of a share: its measure, the rows that it counts, and what to check."""
    match probe:
        case Missing():
            return "share missing", "is missing", "Find out what changed in how it is collected or joined."
        case Default():
            return "share at one value", f"is {probe.shown}", f"Check whether {probe.shown} is filled in as a default."
        case Misspelt():
            return "share spelt otherwise", "has a rarer spelling of a level", "Look for a new source of these rows."
        case Scattered():
            tails = f"is below {figure(probe.low)} or above {figure(probe.high)}"
            return "share in the tails", tails, "Check whether it is measured as exactly as it was."
        case Digits():
            is_round = "is a whole number" if probe.step == 1 else f"is a multiple of {figure(probe.step)}"
            return "share of round values", is_round, "Check whether it is now rounded, estimated or converted."
    assert isinstance(probe, Unusual)
    return "share of unusual values", "has a rare value", "Check whether it is coded or estimated in another way."


@dataclass(frozen=True, eq=False)
class Recorded(Gauge):
    """What a probe of the recording check measures."""

    probe: Probe
    is_diagnosed: bool = False
    """Whether the change leaves the mark of that probe's fault."""

    check, stage = "recording", Stage.VALUES

    @property
    def signs(self) -> tuple[int, ...]:
        """A limit that is gone shows as a pile that is gone."""
        return (1,) if isinstance(self.probe, Limit) else super().signs

    def scores(self, readings: Readings) -> Scores:
        return self.probe.scores(readings)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return self.probe.side_scores(readings)

    def diagnosed(self, stack: Stack, rule: Rule, sign: int) -> tuple[Gauge, Diagnosis]:
        """The probe judges the group's rows on one side against those on the other, as it does two groups."""
        if isinstance(self.probe, Missing):
            return self, Diagnosis.MISSING
        inside, study = stack.members(rule), replace(stack.readings.study, kinds={_SIDE: "number"})
        # Most probes know only a fault that raises their share. If the share fell, the fault was in the earlier rows.
        is_reversed = sign not in self.probe.aim.signs
        rows, is_marked = stack.readings.rows.where(inside), stack.is_after[inside] != is_reversed
        sample = Readings(study, replace(rows, sensitive=pd.DataFrame({_SIDE: 1.0 * is_marked}, rows.sensitive.index)))
        contrast = sample.contrast(self.probe.scores(sample), _MARKED)
        focus = self.probe.focus(Group(_MARKED, -sign if is_reversed else sign, np.nan, contrast, sample))
        if focus is None:
            return self, Diagnosis.NONE
        # Every column ends somewhere, so a new fault that passes that end would also look like a limit that is gone.
        return replace(self, is_diagnosed=True), Diagnosis.MENDED if is_reversed else focus.diagnosis

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        if isinstance(self.probe, Unit):
            return _typical_values(measured, self.name, self.is_diagnosed)
        if isinstance(self.probe, Shifted):
            return _of_ranks(self.name, measured)
        if isinstance(self.probe, Limit):
            return _of_limit(self.probe, measured, self.is_diagnosed)
        measure, counted, advice = _counted_rows(self.probe)
        shift: Shift = measured.inside
        statement = f"the share of rows in which {self.name} {counted} {way(shift)} {shares_from_to(shift)}"
        is_plain = isinstance(self.probe, Default) and not (self.is_diagnosed and way(shift) == "rose")
        return ChangeWording.of(measured, measure, statement, _LOOK_UPSTREAM if is_plain else advice)

    def picture(self, readings: Readings) -> Picture:
        return self.probe.picture(readings)


def _own_levels(stack: Stack) -> Iterator[Gauge]:
    readings = stack.readings
    for name in (name for name in readings.study.columns if not readings.study.schema.is_number(name)):
        codes, levels = readings.levels(name)
        before, after = (level_counts(codes[side], levels) for side in (~stack.is_after, stack.is_after))
        for own, other, are_new in ((after, before, True), (before, after, False)):
            if len(only := own.index[(own >= _FEWEST_ROWS) & (other[own.index] == 0)]):
                yield OwnLevels(name, tuple(only), are_new)


def value_gauges(stack: Stack) -> Iterator[Gauge]:
    """Their bins and commonest values come from both tables together, so that neither is favoured."""
    for probe in recording_probes(stack.readings):
        if not isinstance(probe, Agreement):
            yield Recorded(probe.feature, probe)
    yield from _own_levels(stack)
