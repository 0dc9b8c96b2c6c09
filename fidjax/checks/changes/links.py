"""Changes in how the columns go with the target, and with each other. The earlier table is the yardstick."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fidjax.checks.changes.gauge import ChangeWording, Gauge, Measured, Stack, Stage, shares_from_to, way
from fidjax.checks.leads.agreement import Agreement, agreement_probes
from fidjax.checks.leads.outcome import AllEffects, MissingTarget
from fidjax.checks.leads.probe import Group, Picture, Probe
from fidjax.checks.leads.readings import Readings, Study
from fidjax.checks.leads.reliability import Reliability, reliability_probes
from fidjax.checks.leads.slopes import FACTOR, GONE, Slope
from fidjax.checks.leads.words import spoken, target_label
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import ratio_estimate
from fidjax.inference.shifts import Shift
from fidjax.inference.sums import Scores
from fidjax.numerals import figure, multiple, rough_percent
from fidjax.types import Name

_SIDES = "before", "after"


@dataclass(frozen=True, eq=False)
class _Probed(Gauge):
    probe: Probe

    def scores(self, readings: Readings) -> Scores:
        return self.probe.scores(readings)

    def picture(self, readings: Readings) -> Picture:
        return self.probe.picture(readings)


@dataclass(frozen=True, eq=False)
class _Effect(_Probed):
    """The test takes one Newton step from the earlier effect. That overshoots, so each side's own fit is told."""

    probe: Slope
    own_fits: tuple[Slope, ...] = ()

    stage = Stage.LINK_TO_TARGET

    def settled(self, stack: Stack, rule: Rule) -> Gauge:
        def own_fit(sample: Readings) -> Slope:
            group = Group(rule, 0, np.nan, sample.contrast(self.probe.scores(sample), rule), sample)
            return self.probe.settled(group)

        return replace(self, own_fits=tuple(map(own_fit, stack.sides)))

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        return {side: own.side_scores(readings)[FACTOR] for side, own in zip(_SIDES, self.own_fits, strict=True)}

    def _by_own_fits(self, measured: Measured) -> Measured:
        before, after = (measured.sides[side] for side in _SIDES)
        return measured._replace(inside=Shift(before.before, after.after))


def _factors(measured: Measured) -> str:
    before, after = (multiple(1 + side.ratio) for side in (measured.inside.before, measured.inside.after))
    return f"from {before} to {after} times that in the whole earlier table"


class FeatureEffect(_Effect):
    check = "reliability"

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        assert study.target
        measured = self._by_own_fits(measured)
        target, factor = study.target.name, ratio_estimate(measured.inside.after).scaled(1, 1)
        if way(measured.inside) == "rose":
            verdict = f"counts for more in {target}"
        elif factor.value + factor.half_width < -GONE:
            verdict = f"now predicts {target} the other way round"
        else:
            verdict = f"no longer predicts {target}" if factor.value <= GONE else f"predicts {target} less"
        statement = f"{self.name} {verdict}: its effect went {_factors(measured)}"
        advice = "Check whether it is still joined to the right rows, and means what it did."
        return ChangeWording.of(measured, "factor on the effect", statement, advice, offset=1)


class EveryEffect(_Effect):
    check = "outcome"

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        assert study.target
        measured = self._by_own_fits(measured)
        target, how = study.target.name, "more" if way(measured.inside) == "rose" else "less"
        statement = f"{target} follows the features {how}: together, their effect went {_factors(measured)}"
        advice = f"Check whether {target} is noisier, inverted, or joined to the wrong rows."
        return ChangeWording.of(measured, "factor on all effects", statement, advice, offset=1)


class TargetLevel(Gauge):
    """The target less what the earlier table predicts for such rows."""

    check, stage = "outcome", Stage.LINK_TO_TARGET

    def scores(self, readings: Readings) -> Scores:
        """In log-odds, or a group with a low base rate would be missed."""
        return Scores(readings.residuals, readings.variances)

    def side_scores(self, readings: Readings) -> dict[str, Scores]:
        means = {"observed": readings.y, "gap": readings.residuals}
        return {name: Scores.of_mean(values, readings.has_y) for name, values in means.items()}

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        assert study.target
        target, observed, gap = study.target, measured.sides["observed"], measured.sides["gap"].change.value
        shown = rough_percent if target.is_class else figure
        amount = f"{figure(100 * abs(gap), digits=2)} points" if target.is_class else figure(abs(gap))
        statement = (
            f"{target.name} is {amount} {'higher' if gap > 0 else 'lower'} than the same features gave before (the "
            f"{target_label(target)} is {shown(observed.after.ratio)}, and was {shown(observed.before.ratio)})"
        )
        advice = f"Check whether {target.name} is defined, observed and recorded as it was."
        return ChangeWording.of(measured, f"target less prediction{' (log-odds)' * target.is_class}", statement, advice)

    def picture(self, readings: Readings) -> Picture:
        label = target_label(readings.target)
        expected = readings.target.reference.link.mean(readings.terms.margin)
        across = pd.Series(expected, name=f"{label}, as the earlier table predicts")
        return Picture(across, True, Scores.of_mean(readings.y, readings.has_y), f"observed {label}")


class TargetGaps(_Probed):
    check, stage = "outcome", Stage.VALUES

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        assert study.target
        statement = (
            f"the share of rows without {study.target.name} {way(measured.inside)} {shares_from_to(measured.inside)}"
        )
        return ChangeWording.of(
            measured, "share without a target", statement, "Find out what changed in how it is observed."
        )


@dataclass(frozen=True, eq=False)
class Following(_Probed):
    """A column's slope on what the other columns say of it."""

    probe: Agreement

    check, stage = "reliability", Stage.LINK_TO_COLUMNS

    @property
    def partners(self) -> list[Name]:
        return self.probe.partner_names

    def tell(self, measured: Measured, study: Study) -> ChangeWording:
        partner, shift = spoken(self.partners[0]), measured.inside
        statement = (
            f"{self.name} follows {partner} and the other columns {'more' if way(shift) == 'rose' else 'less'}: its "
            f"slope on them went from {multiple(shift.before.ratio)} to {multiple(shift.after.ratio)}"
        )
        advice = f"Check whether {self.name} or {partner} is joined to the wrong rows, or coded otherwise."
        return ChangeWording.of(measured, "slope on other columns", statement, advice)


def link_gauges(stack: Stack) -> Iterator[Gauge]:
    earlier, _ = stack.sides
    yield from (Following(probe.feature, probe) for probe in agreement_probes(earlier))  # type: ignore[arg-type]
    if earlier.study.target is None:
        return
    yield TargetLevel(None)
    if not stack.readings.has_y.all():
        yield TargetGaps(None, MissingTarget(None))
    if (all_effects := AllEffects(None)).is_established(earlier):
        yield EveryEffect(None, all_effects)
    yield from (FeatureEffect(one.feature, one) for one in reliability_probes(earlier) if isinstance(one, Reliability))
