"""The questions that only a comparison asks, and the lists of all that it asks.

Let t be 1 for a later row and 0 for an earlier one, less its mean, and let U be centred. The rule search then gets the
score t·U and the information t²·I. In a group, their ratio estimates its change: the group's own level cancels, since
both tables have it. For a group's share of the rows, the score is t itself. Two models on the same rows are tested on
their paired differences.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fidjax.checks.leads import proposed
from fidjax.checks.leads.bins import BLANK, OTHER, PLACES
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.importances import OfImportances, Use
from fidjax.checks.leads.marks import FEWEST_ROWS, PLACE, OutsideOf
from fidjax.checks.leads.outcome import AgainstPrediction, Errors, Step
from fidjax.checks.leads.question import (
    Evidence,
    Figures,
    Formula,
    Group,
    HistogramLayout,
    Picture,
    Question,
    Stage,
    Verdict,
    Wording,
    labelled,
    lookup,
    mean,
)
from fidjax.checks.leads.slopes import AllEffects
from fidjax.checks.leads.values import Default, OfValues
from fidjax.encoding.subgroups import Interval
from fidjax.inference.contrasts import Contrast
from fidjax.inference.magnitudes import magnitude_of_shares
from fidjax.models.additive import ByRow
from fidjax.numerals import figure, rough_percent
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

LATER = "(of the later table)"
"""A column that a comparison adds to its rows."""
_MOVED_VALUES = 4


def is_later(rows: RowCache) -> Mask:
    return rows.rows.features[LATER].to_numpy(bool)


class OnlyCompared(Question):
    """A change has one sentence for all questions, so these need no words of their own."""

    def accept(self, group: Group) -> Verdict:
        return Verdict(self)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Population(OnlyCompared):
    """A group whose rows are more often of the later table has grown. So it is held against everyone else."""

    first: Interval | str = ""
    """The group's first condition or attribute, for the picture."""

    check = kind = "population"
    fault, stage, measure, aim = "selection", Stage.PEOPLE, "share of the rows", Aim(groups=3, splits_levels=True)

    @property
    def _attribute(self) -> str:
        return self.first.attribute if isinstance(self.first, Interval) else self.first

    def formula(self, rows: RowCache) -> Formula:
        return mean(is_later(rows))

    def layout(self, rows: RowCache) -> HistogramLayout:
        return HistogramLayout(rows.codes(self._attribute or next(iter(rows.context.kinds))))

    def accept(self, group: Group) -> Verdict:
        first = group.rule.conditions[0]
        return Verdict(replace(self, first=first if isinstance(first, Interval) else first.attribute))

    @staticmethod
    def _shares(contrast: Contrast) -> tuple[float, float]:
        """The group's, of the later rows and of the earlier ones."""
        inside, everyone = contrast.inside, contrast.everyone
        return inside.wu / everyone.wu, (inside.w - inside.wu) / (everyone.w - everyone.wu)

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        return magnitude_of_shares(*self._shares(contrast))

    def figures(self, evidence: Evidence) -> Figures:
        size, later = evidence.main.size, evidence.main.everyone.ratio
        return Figures(
            *self._shares(evidence.main), evidence.main.difference.scaled(size * (1 - size) / (later * (1 - later)))
        )

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        bins, edge = context.bins[self._attribute], None
        if isinstance(self.first, Interval):
            limit = self.first.low if self.first.high is None else self.first.high
            edge = None if limit is None else bins.place_of(limit)
        return Picture(self._attribute, bins.bars(evidence.histogram.balanced, edge))


class NewLevels(OnlyCompared, OutsideOf):
    kind, measure = "new levels", "share of new levels"

    def accept(self, group: Group) -> Verdict:
        return Verdict(self.with_examples(group))


@dataclass(frozen=True, eq=False)
class Extreme(OfValues):
    """The share of the values beyond nearly all the earlier ones. A few such can rule a mean, and move no rank."""

    places: tuple[int, int] = (0, PLACES)

    kind, fault, measure, precision = "extreme", "impossible", "share of extreme values", 0

    def formula(self, rows: RowCache) -> Formula:
        is_far = (self.places[0] > PLACE) | (self.places[1] < PLACE)
        return lookup(rows.codes(self.feature), 1.0 * is_far, 1.0 * (PLACE < BLANK))

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Output(OnlyCompared, AgainstPrediction):
    """The model's score or, with the value "decision", its decision. Rows that it was fitted on have neither."""

    is_classifier: bool = False

    check, kind, fault, stage = "model", "output", "model", Stage.OUTPUT

    @property
    def measure(self) -> str:
        return "selection rate" if self.value else "mean probability" if self.is_classifier else "mean prediction"

    def drawn(self, rows: RowCache) -> ByRow:
        return rows.rows.predictions[bool(self.value)]

    def formula(self, rows: RowCache) -> Formula:
        return mean(values := self.drawn(rows), np.isfinite(values))

    def layout(self, rows: RowCache) -> HistogramLayout:
        return (
            HistogramLayout(np.nan_to_num(self.drawn(rows), nan=OTHER).astype(np.uint8))
            if self.value
            else super().layout(rows)
        )

    def shown(self, figure_: float) -> str:
        return rough_percent(figure_) if self.is_classifier else figure(figure_)

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        if self.value:
            return Picture("the model's decision", labelled("not selected", "selected"))
        return self._picture(evidence, "the model's prediction", "")


class TargetLevel(OnlyCompared, Step):
    """The target's level, weighted by its variance. So people who never have a class do not cut a group short."""

    kind = "level"

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        yield cls(None).learnt(sample)


class ModelErrors(Errors):
    check, fault, stage = "model", "model", Stage.OUTPUT


class Importance(OnlyCompared, OfImportances, AgainstPrediction):
    """A feature's mean importance or, with the value "absolute", its mean magnitude."""

    check, kind, fault, stage = "use", "importance", "use", Stage.MODEL

    @property
    def precision(self) -> int:  # type: ignore[override]
        return 1 if self.value else 0

    @property
    def measure(self) -> str:
        return "mean absolute importance" if self.value else "mean importance"

    def predicted(self, rows: RowCache) -> ByRow:
        return rows.importance(self.feature)

    drawn = predicted

    def formula(self, rows: RowCache) -> Formula:
        return mean(np.abs(self.drawn(rows)) if self.value else self.drawn(rows))

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        return self._picture(evidence, f"importance of {self.name}", "")


def _of_what_moved(name: Name, sample: RowCache) -> Iterator[Question]:
    """The values whose share has moved most, and what the earlier table has next to none of."""
    bins, later, column = sample.context.bins[name], is_later(sample), sample.distinct(name)
    before, after = (np.bincount(sample.codes(name)[side], None, PLACES)[: len(bins)] for side in (~later, later))
    gaps = np.abs(after / max(after.sum(), 1) - before / max(before.sum(), 1)) / np.sqrt(before + after + 1)
    gaps *= bins.is_single & (before + after >= FEWEST_ROWS)
    yield from (Default(name, bins.value_at(at)) for at in np.argsort(-gaps, kind="stable")[:_MOVED_VALUES] if gaps[at])
    if not bins.is_number:
        # By Good and Turing, new levels are as common as those that were seen once.
        earlier, counts = np.unique(column.index[~later], return_counts=True)
        if np.mean(~np.isin(column.index[later], [*earlier, -1])) >= max(
            FEWEST_ROWS / 2 / later.sum(), 2 * np.sum(counts == 1) / counts.sum()
        ):
            yield NewLevels(name, None, frozenset(column.values[earlier[earlier >= 0]]))
    elif bins.distinct > 2 and before.any():
        low, high = np.searchsorted(before.cumsum(), np.array([0.002, 0.998]) * before.sum())
        yield Extreme(name, None, (low, high))


def table_questions(sample: RowCache) -> list[Question]:
    """An attribute's changes show in who is in the table. A cap is only asked about once a histogram suggests it."""
    context = sample.context
    asked = [one for one in proposed(sample) if one.check != "outcome" and one.kind not in ("cap", "floor", "misspelt")]
    asked += [question for name in context.bins for question in _of_what_moved(name, sample)]
    asked += [*AllEffects.propose(sample), *TargetLevel.propose(sample)] if context.target else []
    return [Population(None), *{one.key: one for one in asked if one.feature not in context.kinds}.values()]


def model_questions(sample: RowCache, is_classifier: bool, has_errors: bool) -> list[Question]:
    values = (None, "decision") if is_classifier else (None,)
    asked: list[Question] = [Output(None, value, None, is_classifier).learnt(sample) for value in values]
    return [*asked, ModelErrors(None).learnt(sample)] if has_errors else asked


def importance_questions(sample: RowCache, is_paired: bool) -> list[Question]:
    """With one table, a feature's weight shows a use that was turned round."""
    names = sample.rows.importances.columns
    asked = [Importance(name, value).learnt(sample) for name in names for value in (None, "absolute")]
    return [*asked, *Use.propose(sample)] if is_paired else list(asked)
