"""Values that are suspect wherever they stand: missing, spelt otherwise, unknown to the model, or of other digits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from fidjax.checks.leads.bins import BLANK, NOWHERE, OTHER, PLACES, Distinct
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.question import (
    CannotTell,
    Evidence,
    Formula,
    Group,
    HistogramLayout,
    Picture,
    Question,
    Stage,
    Value,
    Verdict,
    Wording,
    bins_of,
    labelled,
    lookup,
    spoken,
)
from fidjax.encoding.columns import is_placeholder
from fidjax.encoding.subgroups import is_multiple
from fidjax.errors import listed
from fidjax.inference.contrasts import Contrast
from fidjax.inference.disclosure import FEWEST_PEOPLE, shared_people
from fidjax.numerals import figure, percent_pair
from fidjax.searches.contrasts import Aim
from fidjax.tables.frames import plain_spelling
from fidjax.types import Name

FEWEST_ROWS = 10
PLACE = np.arange(PLACES)
_STEPS = [factor * 10.0**power for power in range(-4, 5) for factor in (1, 5)]


def is_worth_a_search(rows: float, of: float) -> bool:
    return FEWEST_ROWS <= rows <= of - FEWEST_ROWS


def shares(contrast: Contrast) -> str:
    return "{} of rows, against {} elsewhere".format(*percent_pair(contrast.inside.ratio, contrast.outside.ratio))


def excess(contrast: Contrast) -> float:
    """The share of the group's rows that would otherwise have had another value."""
    return (contrast.inside.ratio - contrast.outside.ratio) / (1 - contrast.outside.ratio)


def is_far_more_often(contrast: Contrast) -> bool:
    return contrast.inside.ratio >= 2 * contrast.outside.ratio or excess(contrast) >= 0.75


class Recording(Question):
    check, stage, shows_in_rows = "recording", Stage.RECORDING, True
    aim = Aim(signs=(1,), is_wide=True)


@dataclass(frozen=True, eq=False)
class Missing(Recording):
    placeholders: tuple[str, ...] = ()
    """The column's levels that stand for no value."""

    kind = fault = "missing"
    measure, precision, may_be_ordinary = "share missing", 5, True
    aim = Aim(signs=(1,), groups=3, is_wide=True)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name, bins in sample.context.bins.items():
            if is_worth_a_search(bins.counts[BLANK], len(sample)):
                yield cls(
                    name, None, () if bins.is_number else tuple(filter(is_placeholder, sample.distinct(name).values))
                )

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        bins_of(feature, sample.context)
        return cls(feature)

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        return column.is_blank

    def formula(self, rows: RowCache) -> Formula:
        return lookup(rows.codes(self.feature), 1.0 * (PLACE == BLANK), np.ones(PLACES))

    def accept(self, group: Group) -> Verdict | None:
        return Verdict(self) if is_far_more_often(group.contrast) else None

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        written = f" (written as {listed(self.placeholders, 2)})" if self.placeholders else ""
        advice = (
            "Unless it does not apply to them, find out why it was not recorded, and what the model does with the gap."
        )
        return Wording(f"{self.name} is missing{written} in {shares(evidence.main)}", advice)


def _usual_elsewhere(column: Distinct, inside: Mask) -> Bool[np.ndarray, "distinct"]:
    in_group, others = (
        np.bincount(column.index[side] + 1, None, len(column.values) + 1)[1:] for side in (inside, ~inside)
    )
    return (others / max(others.sum(), 1) > 0.02 * in_group / max(in_group.sum(), 1)) & (others > 0)


def _commonest_spellings(column: Distinct) -> frozenset:
    levels = pd.Index(column.values[np.argsort(-column.counts, kind="stable")])
    return frozenset(levels[~levels.map(plain_spelling).duplicated()])


@dataclass(frozen=True, eq=False)
class OutsideOf(Recording):
    """A level that is none of the usual ones."""

    usual: frozenset = frozenset()
    examples: tuple[str, ...] = ()
    """The group's commonest such levels."""

    fault, precision = "coding", 4

    @classmethod
    def usual_in(cls, name: Name, sample: RowCache) -> frozenset | None:
        """None if the question is not one for this column."""
        return None

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name in (name for name, bins in sample.context.bins.items() if not bins.is_number):
            if (usual := cls.usual_in(name, sample)) is not None:
                question, column = cls(name, None, usual), sample.distinct(name)
                if is_worth_a_search(column.counts @ question._is_odd(column), column.counts.sum()):
                    yield question

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if bins_of(feature, sample.context).is_number:
            raise CannotTell(f"{spoken(feature)} now holds numbers, where it held categories")
        if (usual := cls.usual_in(feature, sample)) is None:
            raise CannotTell(f"this model does not tell which levels of {spoken(feature)} it knows")
        return cls(feature, None, usual)

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        return column.where(~_usual_elsewhere(column, inside))

    def _is_odd(self, column: Distinct) -> Bool[np.ndarray, "distinct"]:
        return ~pd.Index(column.values).isin(self.usual)

    def formula(self, rows: RowCache) -> Formula:
        column = rows.distinct(self.feature)
        return lookup(column.by_row(self._is_odd(column), BLANK), 1.0 * (PLACE == 1), 1.0 * (PLACE < 2))

    def with_examples(self, group: Group) -> Self:
        column, sample = group.sample.distinct(self.feature), group.sample
        marked = group.rows() & np.append(self._is_odd(column), False)[column.index]
        people = pd.Series(
            shared_people(column.index[marked], len(column.values), sample.rows.keys[marked]), column.values
        )
        return replace(self, examples=tuple(people[people >= FEWEST_PEOPLE].nlargest(2).index))

    def accept(self, group: Group) -> Verdict | None:
        return Verdict(self.with_examples(group)) if is_far_more_often(group.contrast) else None

    def _has(self, what: str, evidence: Evidence) -> str:
        such_as = f", such as {listed(self.examples)}," if self.examples else ""
        return f"{self.name} has {what}{such_as} in {shares(evidence.main)}"


class Misspelt(OutsideOf):
    kind, measure = "misspelt", "share spelt otherwise"

    @classmethod
    def usual_in(cls, name: Name, sample: RowCache) -> frozenset:
        return _commonest_spellings(sample.distinct(name))

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        is_text = column.values.dtype == object
        return column.where(is_text & ~pd.Index(column.values).isin(_commonest_spellings(column) if is_text else ()))

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        advice = "Spell the levels alike, and look for a second source of these rows."
        return Wording(self._has("another spelling of a level", evidence), advice)


class UnseenLevels(OutsideOf):
    kind, measure, precision = "unseen", "share of unseen levels", 5

    @classmethod
    def usual_in(cls, name: Name, sample: RowCache) -> frozenset | None:
        return sample.context.known_levels.get(name)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        advice = "Map these levels to those that the model knows, or fit it again."
        return Wording(self._has("a level that the model never saw", evidence), advice)


class OwnCodes(OutsideOf):
    """Values that next to nobody outside the group has."""

    kind, measure, precision = "unusual", "share of unusual values", 3

    @classmethod
    def of(cls, name: Name, sample: RowCache, inside: Mask) -> Self:
        column = sample.distinct(name)
        return cls(name, None, frozenset(column.values[_usual_elsewhere(column, inside)]))

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        bins_of(feature, sample.context)
        return cls.of(feature, sample, inside)

    def accept(self, group: Group) -> Verdict | None:
        return Verdict(self.with_examples(group), is_open=True) if excess(group.contrast) >= 0.9 else None

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        readings = "Either these levels are their own, or they stand for the usual ones in another coding."
        return Wording(
            self._has("a value that others seldom have", evidence), "Compare the two lists of levels.", readings
        )


@dataclass(frozen=True, eq=False)
class Digits(Recording):
    """The share of the values that are multiples of a round step."""

    value: float = 1.0
    commonest: float = 0.0
    """Left out, as 0 is, so that a pile of one round value does not pass for rounding."""

    kind, fault, measure = "digits", "heaped", "share of round values"
    aim, needs_edge, precision = Aim(groups=1), True, 1

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name, bins in sample.context.bins.items():
            if bins.is_number and bins.distinct > 4 and not bins.is_date:
                values, counts = sample.distinct(name).values, sample.distinct(name).counts
                commonest, some = values[counts.argmax()], slice(None, None, len(values) // 2000 + 1)
                values, counts = values[some], counts[some] * ~np.isin(values[some], [0, commonest])
                rows = is_multiple(values, np.array(_STEPS)[:, None]) @ counts
                # A step that parts the rows as a coarser one does asks nothing new.
                for at in np.flatnonzero((np.diff(rows, append=0) < 0) & (rows >= 0.03 * counts.sum())):
                    if is_worth_a_search(rows[at], counts.sum()):
                        yield cls(name, _STEPS[at], commonest)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if not (bins := bins_of(feature, sample.context)).is_number or not bins.distinct:
            raise CannotTell(f"{spoken(feature)} no longer holds numbers")
        column = sample.distinct(feature)
        return cls(feature, float(value or 1), column.values[column.counts.argmax()])

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        return column.where(is_multiple(pd.to_numeric(column.values, errors="coerce"), float(value or 1)) == is_high)

    def layout(self, rows: RowCache) -> HistogramLayout:
        def places() -> np.ndarray:
            column = rows.distinct(self.feature)
            is_left_out = (column.values == self.commonest) | (column.values == 0)
            return column.by_row(np.where(is_left_out, NOWHERE, is_multiple(column.values, self.value)), NOWHERE)

        return HistogramLayout(rows.kept(("digits", self.feature, self.value, self.commonest), places))

    def formula(self, rows: RowCache) -> Formula:
        return lookup(self.layout(rows).place, 1.0 * (PLACE == 1), 1.0 * (PLACE < 2))

    def accept(self, group: Group) -> Verdict | None:
        """Nearly all of one side's values are round. A side with only one or two values is so by chance."""
        rounder, finer = sorted((side.ratio for side in group.contrast), reverse=True)
        if 1 - finer < max((5 if group.is_rough else 20) * (1 - rounder), 0.15):
            return None
        codes = group.sample.codes(self.feature)[group.rows() == (group.sign > 0)]
        return (
            Verdict(self) if np.count_nonzero(np.bincount(codes, None, PLACES)[:OTHER] >= FEWEST_PEOPLE) > 3 else None
        )

    @property
    def round_values(self) -> str:
        return "whole numbers" if self.value == 1 else f"multiples of {figure(self.value)}"

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        inside, outside = percent_pair(*(side.ratio for side in evidence.main))
        is_rounded = evidence.main.difference.value > 0
        statement = (
            f"{self.name} {'is rounded' if is_rounded else 'has more digits'}: {inside} of its values are "
            f"{self.round_values}, against {outside} elsewhere"
        )
        how = "guessed, rounded or put in a smaller unit" if is_rounded else "estimated, converted or mixed with noise"
        return Wording(statement, f"Check whether it was {how} for them.")

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        return Picture(str(self.feature), labelled("other values", self.round_values))
