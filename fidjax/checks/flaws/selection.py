"""Rows that were chosen otherwise in some place: the target never varies there, or a group is hardly there at all."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, are_same_rows
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.places import Place, Query, find_places, rules_of
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Interval, Levels
from fidjax.numerals import rough_percent

_MOST_VALUES, _MOST_GROUPS = 6, 60
_TAILS = 0.02, 0.1, 0.3
_CHANGED = 0.1
"""Of a group's deviance, what time must explain."""
_FOLLOWS = 0.5
"""Time that explains so much of an attribute is a date of birth, or an order that the table was sorted in."""


def _commonest(column: Column) -> list[int]:
    order = np.argsort(-column.counts, kind="stable")[:_MOST_VALUES]
    return [at for at in order if 2 * LIMITS.place_rows <= column.counts[at] <= column.known - LIMITS.place_rows]


def _fixed_target(table: BinnedTable, target: Column, at: int, place: Place) -> Flaw:
    (where, beside), value = rules_of(place), target.text(at)
    reading = "Those rows may have been chosen by their outcome."
    advice = "Find out how they came into the table. If only one outcome could, leave those rows out."
    if not place.column.is_time:
        reading = "Either they could have no other outcome, or they were chosen or labelled by it."
        advice = "If the outcome was settled beforehand there, leave those rows out: they flatter a model's score."

    def tell(counts: FlawCounts) -> str:
        return f"{target.name} is {value} in {counts.told(where, beside)}. {reading}"

    drawn = target.by_row(1.0 * (np.arange(len(target.values)) == at))
    picture = partial(pictures.means, table, place.column, drawn, f"share with {target.name} = {value}", place.chosen)
    return Flaw(
        "selection",
        [target],
        0.8 if place.column.is_batch and not place.column.is_unique else 0.55,
        tell,
        advice,
        picture,
        target.among([at]),
        where,
        beside,
    )


def fixed_target_flaws(table: BinnedTable, told: list[Column]) -> Iterator[Flaw]:
    """`told` are the columns of a leak. Of course the target is fixed by those."""
    if (target := table.target) is None:
        return
    allowed, values = table.where(lambda column: column is not target and column not in told), _commonest(target)
    queries = [Query(target.index == at, allowed, ~target.is_blank, is_pure=True) for at in values]

    def is_telling(_: int, place: Place, __: list[Place]) -> bool:
        """A strong feature has an end at which the target is sure, but it gets there gradually."""
        is_natural = place.column.may_be_codes or (place.chosen[[0, -1]].any() and place.rows.sum() >= 50)
        is_sure = place.column.is_batch or (is_natural and place.rate == 1 and place.evidence >= 2 * LIMITS.evidence)
        return bool(place.is_abrupt and place.rate >= 0.99 and is_sure)

    found = [
        (at, place)
        for at, places in zip(values, find_places(table, queries, is_telling), strict=True)
        for place in places
    ]
    # Rows that were sorted by the target, in all the table or in a part, have a run of each value.
    is_sorted = len({at for at, place in found if place.column.is_unique}) > 1
    yield from (
        _fixed_target(table, target, at, place) for at, place in found if not (is_sorted and place.column.is_unique)
    )


def _groups(attribute: Column) -> Iterator[Interval | Levels]:
    if not (attribute.is_ordered and len(attribute.values) > _MOST_VALUES):
        yield from (attribute.among([at]) for at in _commonest(attribute))
        return
    reached, count = attribute.counts.cumsum() / attribute.known, len(attribute.values)
    for tail in _TAILS:
        yield attribute.between(0, min(int(np.searchsorted(reached, tail)) + 1, count - 1))
        yield attribute.between(max(int(np.searchsorted(reached, 1 - tail)), 1), count)


def _changed_mix(table: BinnedTable, attribute: Column, group: Interval | Levels, place: Place) -> Flaw:
    where = place.rule

    def tell(counts: FlawCounts) -> str:
        shares = rough_percent(counts.share), rough_percent(counts.other_marked / counts.other_rows)
        return (
            f"Who is in the table changes: those with {group} are {shares[0]} of the {counts.rows:,} rows with "
            f"{where}, against {shares[1]} elsewhere."
        )

    advice = (
        "Find out how rows were chosen then. Whatever else changed at that time will look like an effect of the group."
    )
    picture = partial(pictures.shares, table, place.column, group.holds(table.profiles), f"with {group}", place.chosen)
    return Flaw(
        "selection",
        [attribute],
        0.3 + 0.3 * place.explained,
        tell,
        advice,
        picture,
        group,
        where,
        share=place.rows.mean(),
        may_hit_a_group=False,
    )


def changed_mix_flaws(table: BinnedTable) -> Iterator[Flaw]:
    """Only time is asked, since any other column may well differ by group."""
    times = table.where(lambda column: column.is_time)
    attributes = [one for one in table.attributes if one in table.paired and not one.is_time and len(one.values) > 1]
    asked = [(attribute, group) for attribute in attributes for group in _groups(attribute)][:_MOST_GROUPS]
    queries = [
        Query(
            ~group.holds(table.profiles),
            times & (table.explained[attribute] < _FOLLOWS),
            ~attribute.is_blank,
            least_explained=_CHANGED,
        )
        for attribute, group in asked
    ]

    def is_telling(_: int, place: Place, earlier: list[Place]) -> bool:
        is_large = place.odds_ratio >= LIMITS.other_mix and place.explained >= _CHANGED
        return is_large and place.is_abrupt and not earlier

    found = [
        (*one, places[0]) for one, places in zip(asked, find_places(table, queries, is_telling), strict=True) if places
    ]
    # Other groups that change with the same column are most likely part of the same event.
    for column in dict.fromkeys(place.column for *_, place in found):
        attribute, group, place = max(
            (one for one in found if one[2].column is column), key=lambda one: (round(one[2].explained, 6), one[2].rate)
        )
        if not any(other.explained > place.explained and are_same_rows(place.rows, other.rows) for *_, other in found):
            yield _changed_mix(table, attribute, group, place)
