"""A column's values in a group: piled up, cut off, on another scale, or more scattered.

Groups differ in most columns, and that is no fault. So these questions only find the groups that differ. The group's
histogram then says which of them, if any, names a fault.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fidjax.checks.leads import diagnosis as kinds
from fidjax.checks.leads.bins import BLANK, ColumnBins, Distinct
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.diagnosis import Diagnosis, diagnose
from fidjax.checks.leads.marks import FEWEST_ROWS, PLACE, OwnCodes, Recording, excess, shares
from fidjax.checks.leads.question import (
    CannotTell,
    Evidence,
    Figures,
    Formula,
    Group,
    Picture,
    Question,
    Value,
    Verdict,
    Wording,
    bins_of,
    figures_of,
    lookup,
    mean,
    spoken,
)
from fidjax.numerals import figure, figure_pair, percent_pair
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

_KNOWN = 1.0 * (PLACE < BLANK)
_COMMONEST, _SPIKES, _LEVELS = 5, 2, 10
_WHOLLY, _EXPLAINED, _ROUGHLY = 0.9, 0.8, 0.6
"""The share of the rows that a fault of the whole group moves, and of the divergence that a fault must explain; and
either of those at a first sighting."""
_LARGE_FACTOR = 8
_CONVERSIONS = np.array([1.609, 2.205, 2.54, 3.281, 3.785, 4.184, 4.345, 7])


def _amounts(sample: RowCache) -> Iterator[tuple[Name, ColumnBins]]:
    return ((name, bins) for name, bins in sample.context.bins.items() if bins.is_number and bins.distinct > 2)


def _follows_from_cells(name: Name, sample: RowCache) -> bool:
    """Whether rows with the same attributes always agree in a column of two values, as if those defined it."""
    cell, is_first = sample.cells[1], sample.codes(name) == sample.codes(name)[0]
    rows, firsts = np.bincount(cell), np.bincount(cell, is_first)
    return bool(rows[rows > 1].sum() >= len(cell) / 2 and np.minimum(firsts, rows - firsts).sum() <= 0.002 * len(cell))


class OfValues(Recording):
    needs_edge = may_be_ordinary = True
    precision = 2

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        if (bins := bins_of(feature, sample.context)).is_number == isinstance(value, str):
            change = "now holds numbers, where it held categories" if bins.is_number else "no longer holds numbers"
            raise CannotTell(f"{spoken(feature)} {change}")
        if not bins.distinct:
            raise CannotTell(f"{spoken(feature)} has no values")
        return cls(feature, value)

    def diagnosed(self, group: Group) -> tuple[Question, Diagnosis] | None:
        """The question of the fault that explains the group's histogram, if one does."""
        bins, rows = group.sample.context.bins[self.feature], min(side.effective_rows for side in group.contrast)
        found = diagnose(bins, group.histogram.mass, max(rows, 1))
        if found is None:
            return None
        # A cap shows in the values that are gone, whatever else differs below it.
        least = (_ROUGHLY if group.is_rough else _EXPLAINED) - 0.3 * (found.kind in (kinds.CAP, kinds.FLOOR))
        if found.explained < least:
            return None
        if found.kind == kinds.OWN_CODES:
            return OwnCodes.of(self.feature, group.sample, group.rows()), found
        kind = _BY_KIND[found.kind]
        return kind(self.feature, bins.value_at(found.place) if issubclass(kind, _Pile) else None), found

    def accept(self, group: Group) -> Verdict | None:
        question, found = self.diagnosed(group) or (None, None)
        if question is None or found is None:
            return None
        if not isinstance(question, OfValues):
            return Verdict(question)
        is_open = question.reading(group, found, group.sample.context.bins[self.feature])
        return None if is_open is None else Verdict(question, is_open)

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        """Whether a fact of life would look the same; None if that is so likely that it is no lead."""
        return False if found.share >= (_ROUGHLY if group.is_rough else _WHOLLY) else None


@dataclass(frozen=True, eq=False)
class _Pile(OfValues):
    value: float | str = 0.0

    aim = Aim(signs=(1,), is_wide=True, splits_levels=True)

    @classmethod
    def shown_by(cls, column: Distinct, value: Value, inside: Mask, is_high: bool) -> Mask:
        return column.where(column.values == value)

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        bins = context.bins[self.feature]
        return Picture(str(self.feature), bins.bars(evidence.histogram.balanced, bins.place_of(self.value)))


class Default(_Pile):
    kind, fault, measure = kinds.DEFAULT, "disguised", "share at one value"
    open_fault = "pile"

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name, bins in sample.context.bins.items():
            counts, known = bins.counts[: len(bins)], bins.counts[:BLANK].sum()
            is_pile = bins.is_single & (counts >= max(FEWEST_ROWS, 0.003 * known)) & (counts <= 0.95 * known)
            places = np.argsort(-counts * is_pile, kind="stable")[: _COMMONEST if bins.is_number else _LEVELS]
            if bins.is_number and bins.distinct > _COMMONEST:
                used = np.flatnonzero(counts)
                neighbours = np.maximum(np.append(0, counts[used][:-1]), np.append(counts[used][1:], 0))
                places = np.append(places, used[np.argsort(-counts[used] / neighbours * is_pile[used])[:_SPIKES]])
            if name not in sample.context.kinds or bins.distinct > 2:  # an attribute's flags rule each other out
                yield from (cls(name, bins.value_at(at)) for at in dict.fromkeys(places) if is_pile[at])

    def formula(self, rows: RowCache) -> Formula:
        place = rows.context.bins[self.feature].place_of(self.value)
        return lookup(rows.codes(self.feature), np.eye(len(PLACE))[place], _KNOWN)

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        """Life makes piles at a level, or at the low end of a count. A pile at any other number was put there."""
        by_bin = group.histogram.mass[:, : len(bins)] / group.histogram.mass[:, :BLANK].sum(1, keepdims=True)
        inside, outside = by_bin[:, found.place]
        is_whole = found.share >= (_ROUGHLY if group.is_rough else 0.97)
        if not bins.is_number or bins.distinct <= 2:
            return (
                True
                if is_whole and not (bins.distinct == 2 and _follows_from_cells(self.feature, group.sample))
                else None
            )
        if inside < by_bin[0] @ (bins.is_single & (by_bin[1] <= 0.2 * by_bin[0])) / 3:
            return None  # rounding makes many piles
        is_lowest = not bins.counts[: found.place].any() and self.value in (0, 1)
        if outside <= 0.02 * inside and not (is_lowest and bins.counts[found.place + 1 : BLANK].argmax() < 3):
            return False
        if is_whole:
            return is_lowest
        return True if found.share >= 0.3 and (group.is_rough or found.explained >= 0.95) else None

    def p_value(self, evidence: Evidence, sign: int) -> float:
        """The pile must be as plain in the held-out rows."""
        is_plain = excess(evidence.main) >= 0.25 or evidence.main.inside.ratio >= 3 * evidence.main.outside.ratio
        return super().p_value(evidence, sign) if is_plain else 1.0

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        value = context.bins[self.feature].text(self.value)
        advice = f"Find out whether {value} was filled in where it was not known. If so, mark it as missing."
        readings = f"Either that is how it is for them, or {value} stands for a missing value."
        return Wording(f"{self.name} is {value} in {shares(evidence.main)}", advice, readings)


class Cap(_Pile):
    """Of the rows that reach the value, the share that stops there."""

    kind, fault, measure = kinds.CAP, "capped", "share above a cap"
    aim = Aim(signs=(1,), groups=1, is_wide=True, splits_levels=True)
    side: ClassVar[int] = 1

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name, bins in _amounts(sample):
            counts = bins.counts[: len(bins)]
            beyond = counts[:: -cls.side].cumsum()[:: -cls.side] - counts
            piles = counts * bins.is_single * (beyond >= 0.05 * counts.sum()) * (beyond <= 0.8 * counts.sum())
            yield from (
                cls(name, bins.value_at(at))
                for at in np.argsort(-piles, kind="stable")[:3]
                if piles[at] >= 0.02 * counts.sum()
            )

    def _beyond(self, rows: RowCache) -> np.ndarray:
        return self.side * (PLACE - rows.context.bins[self.feature].place_of(self.value))

    def formula(self, rows: RowCache) -> Formula:
        return lookup(rows.codes(self.feature), 1.0 * (self._beyond(rows) == 0), _KNOWN * (self._beyond(rows) >= 0))

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        return {"beyond": lookup(rows.codes(self.feature), 1.0 * (self._beyond(rows) > 0), _KNOWN)}

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        beyond = group.histogram.mass @ (_KNOWN * (self._beyond(group.sample) > 0)) / (group.histogram.mass @ _KNOWN)
        return False if beyond[0] <= (0.4 if group.is_rough else 0.04) * beyond[1] else None

    def figures(self, evidence: Evidence) -> Figures:
        return figures_of(evidence.sides["beyond"])

    def holds(self, evidence: Evidence) -> bool:
        """Whether the values stop there in these rows too."""
        inside, outside, _ = self.figures(evidence)
        return inside <= 0.15 * outside

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return super().p_value(evidence, sign) if self.holds(evidence) else 1.0

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        (inside, outside), way = percent_pair(*self.figures(evidence)[:2]), "above" if self.side > 0 else "below"
        statement = (
            f"{self.name} stops at {context.bins[self.feature].text(self.value)}: {inside} of its values are {way} "
            f"that, against {outside} elsewhere, and they pile up there"
        )
        return Wording(statement, f"Look for a {self.kind} in the form or the system that these rows come from.")


class Floor(Cap):
    kind, measure, side = kinds.FLOOR, "share below a floor", -1


class Unit(OfValues):
    kind = fault = kinds.UNIT
    measure, aim = "log ratio of typical values", Aim()

    def formula(self, rows: RowCache) -> Formula:
        bins = rows.context.bins[self.feature]
        is_counted = np.abs(bins.values) > np.finfo(float).tiny
        logarithms = np.log(np.abs(np.where(is_counted, bins.values, 1)))
        return lookup(rows.codes(self.feature), bins.by_place(logarithms), bins.by_place(is_counted))

    def side_formulas(self, rows: RowCache) -> dict[str, Formula]:
        """The search goes by the bins' means, and the figures by the values themselves."""
        column = rows.distinct(self.feature)
        sizes = np.append(np.abs(column.values), 0)[column.index]
        return {"exact": mean(np.log(np.where(sizes > 0, sizes, 1)), sizes > 0)}

    def tested_formulas(self, rows: RowCache) -> dict[str, Formula]:
        return {}

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        """Some groups do have three times as much of a thing. Hardly any has twelve times, with the same spread."""
        in_group, usual = (
            bins.values[np.searchsorted(side.cumsum(), 0.6 * side.sum())]
            for side in group.histogram.mass[:, : len(bins)]
        )
        factor = np.exp(abs(np.log(abs(in_group / usual)))) if in_group and usual else 1.0
        if super().reading(group, found, bins) is None:
            return None
        is_plain = factor >= _LARGE_FACTOR or np.abs(factor / _CONVERSIONS - 1).min() < 0.02
        return False if is_plain else True if found.explained >= 0.9 else None

    def figures(self, evidence: Evidence) -> Figures:
        inside, outside, effect = figures_of(evidence.sides["exact"])
        return Figures(float(np.exp(inside)), float(np.exp(outside)), effect)

    def shown(self, figure_: float) -> str:
        return figure(figure_)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        inside, outside, _ = self.figures(evidence)
        ratio = figure(max(inside / outside, outside / inside), digits=2)
        factor = f"{ratio} times" if inside > outside else f"1/{ratio} of"
        statement = "{} is about {} what it is elsewhere: typically {}, against {}".format(
            self.name, factor, *figure_pair(inside, outside)
        )
        readings = "Either it really is so for them, or it is in another unit."
        return Wording(statement, "Check its unit for them.", readings)


class Shifted(OfValues):
    kind, fault, measure, aim = kinds.SHIFTED, "unit", "mean rank", Aim()

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        return (cls(name) for name, _ in _amounts(sample))

    def formula(self, rows: RowCache) -> Formula:
        bins = rows.context.bins[self.feature]
        return lookup(rows.codes(self.feature), bins.by_place(bins.ranks), _KNOWN)

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        """Only values that hardly overlap with everyone else's are odd. An attribute's bands do that by definition."""
        inside, outside = (side / side.sum() for side in group.histogram.mass[:, : len(bins)])
        is_apart = abs(inside @ (outside.cumsum() - outside / 2) - 0.5) >= (0.4 if group.is_rough else 0.48)
        return True if is_apart and self.feature not in group.sample.context.kinds and not bins.is_date else None

    def medians(self, evidence: Evidence, context: LeadContext) -> tuple[str, ...]:
        """To the nearest bin."""
        bins = context.bins[self.feature]
        inside, outside = (
            bins.values[np.searchsorted(side.cumsum(), side.sum() / 2)]
            for side in evidence.histogram.mass[:, : len(bins)]
        )
        if bins.is_date:
            return bins.text(round(inside)), bins.text(round(outside))
        return figure_pair(inside, outside, digits=2)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        medians, way = self.medians(evidence, context), "higher" if evidence.main.difference.value > 0 else "lower"
        statement = "{} lies in a {} range: typically {}, against {} elsewhere".format(self.name, way, *medians)
        readings = "Either it really is so for them, or it has another zero, sign or definition."
        return Wording(statement, "Check how it is defined for them.", readings)


class Scattered(OfValues):
    """The share of the values that are in everyone's outer twentieths. Where it is low, they may be cut off."""

    kind, fault, measure = kinds.SCATTERED, "noise", "share in the tails"
    aim, precision = Aim(), 0

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        return (cls(name) for name, bins in _amounts(sample) if bins.distinct > 4 and not bins.is_date)

    def formula(self, rows: RowCache) -> Formula:
        bins = rows.context.bins[self.feature]
        return lookup(rows.codes(self.feature), bins.by_place(np.abs(bins.ranks - 0.5) > 0.45), _KNOWN)

    def reading(self, group: Group, found: Diagnosis, bins: ColumnBins) -> bool | None:
        """Noise fills both tails. An ordinary difference fills one, and empties the other."""
        shares = (side / side.sum() for side in group.histogram.mass[:, : len(bins)])
        inside, outside = np.array(list(shares)) @ np.array([bins.ranks < 0.15, bins.ranks > 0.85]).T
        return True if (inside > 1.2 * outside).all() else None

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        statement = "{} scatters more widely, both ways: {} of its values are extreme, against {} elsewhere".format(
            self.name, *percent_pair(*self.figures(evidence)[:2])
        )
        readings = "Either they really differ more, or it was measured less exactly."
        return Wording(statement, "Check whether it was estimated for them, or comes from another source.", readings)


_BY_KIND: dict[str, type[OfValues]] = {one.kind: one for one in (Default, Cap, Floor, Unit, Shifted, Scattered)}
