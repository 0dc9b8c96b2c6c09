"""Short rules in which a column's effect, Σ score / Σ information, differs from everyone else's.

The strongest group is often an ordinary one, and hides the rest. So each winner's effect is taken out, and the
column is searched again.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from fidjax.encoding.bins import MAX_BINS, edges_of
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule
from fidjax.engine.objective import Amounts, Band
from fidjax.searches.climb import Climb, goals_of
from fidjax.searches.complexity import charge, length, simpler_rules
from fidjax.searches.problems import Problems, Space, merged
from fidjax.searches.rules import search_rules

LEAST_Z = 3.5
LARGEST, LARGEST_IF_WIDE = 0.5, 0.8
_ROOM_TO_SIMPLIFY = 0.1
_SCREENED_RULES = 20_000
_EDGE_SHARE = 0.2

ByCell = Float[np.ndarray, "cells"]


class Aim(NamedTuple):
    """What is sought in one column."""

    signs: tuple[int, ...] = (-1, 1)
    groups: int = 2
    is_wide: bool = False
    """Whether a group may hold most rows. Where both signs are sought, the smaller side tells the same."""
    complexity_penalty: float = 0.03
    """The share of z² that a condition must add, beyond its charge."""
    least_z: float = LEAST_Z
    splits_levels: bool = False
    """Whether each of a winner's levels is tried alone too. One that is all at a value can hide in such a set."""

    @property
    def largest(self) -> float:
        """Of a group's size, once its rule is simplified."""
        return (LARGEST_IF_WIDE if self.is_wide else LARGEST) + _ROOM_TO_SIMPLIFY


class CellScores(NamedTuple):
    score: ByCell
    information: ByCell
    deviation: float = 1.0
    """The standard deviation of the total score."""
    aim: Aim = Aim()
    trends: Float[np.ndarray, "cells terms"] | None = None
    """Smooth functions of the attributes, which are fitted beside the groups."""
    attribute: str | None = None
    """If given, a group is one condition on this attribute."""

    def without(self, members: list[Bool[np.ndarray, "cells"]], kept: int | None = None) -> tuple[ByCell, ByCell]:
        """The scores less these groups' effects, which are fitted together, and the shares of the information. The
        effect of the `kept` one stays in."""
        trends = np.ones(len(self.score)) if self.trends is None else self.trends
        groups = np.column_stack([*members, trends])
        effects = np.linalg.lstsq(groups.T @ (self.information[:, None] * groups), groups.T @ self.score)[0]
        if kept is not None:
            effects[kept] = 0
        residuals, shares = (
            self.score - self.information * (groups @ effects),
            self.information / self.information.sum(),
        )
        return residuals - shares * residuals.sum(), shares


class Winner(NamedTuple):
    column: int
    rule: Rule
    sign: int
    z: float
    """With the column's other winners taken out."""
    abruptness: float
    """The part of its effect that sets in at once, at the softest of its numeric edges; NaN if it has none."""
    beside: tuple[Rule, ...]
    """Those other winners."""


def coarsened(profiles: Profiles, weights: Float[np.ndarray, "rows"]) -> Profiles:
    """A number with more values than a rule can tell apart is rounded up to its bin's end. A date keeps its day."""
    columns = dict(profiles.columns)
    for name, values in profiles.columns.items():
        if name not in {*profiles.levels, *profiles.dates} and len(np.unique(values)) > 2 * MAX_BINS:
            edges = edges_of(profiles, name, weights, MAX_BINS)
            ends = np.append(edges, np.nanmax(values))
            columns[name] = np.where(np.isnan(values), np.nan, ends[np.searchsorted(edges, values)])
    return replace(profiles, columns=columns)


@dataclass(frozen=True)
class _Cells:
    space: Space
    least: float
    """Of a group's size."""

    def allows(self, size: float | np.ndarray, aim: Aim) -> bool | np.ndarray:
        return (size >= self.least) & (size <= aim.largest)


class _Residual(NamedTuple):
    """A column less the effects of some groups, scaled so that the engine's objective is z."""

    totals: ByCell
    information: ByCell
    aim: Aim

    def z(self, inside: Bool[np.ndarray, "cells"] | ByCell) -> float:
        share = self.information @ inside
        return self.totals @ inside / np.sqrt(share * (1 - share)) if 1e-9 < share < 1 - 1e-9 else 0.0


def _without(column: CellScores, cells: _Cells, rules: list[Rule], kept: int | None = None) -> _Residual:
    scores, shares = column.without([cells.space.inside(rule) for rule in rules], kept)
    return _Residual(scores / column.deviation, shares, column.aim)


def _best_day(rule: Rule, at: int, end: str, column: _Residual, cells: _Cells) -> float:
    """For the `low` or the `high` end of one condition."""
    condition = rule.conditions[at]
    opened = Rule((*rule.conditions[:at], replace(condition, **{end: None}), *rule.conditions[at + 1 :]))  # type: ignore[arg-type]
    among, sign = cells.space.inside(opened), np.sign(column.z(cells.space.inside(rule)))
    days, places = np.unique(cells.space.profiles.columns[condition.attribute][among], return_inverse=True)
    amounts = np.column_stack([column.totals, column.information, cells.space.share])[among]
    up_to = merged(places, amounts, len(days)).cumsum(0)
    totals, shares, sizes = (up_to if end == "high" else up_to[-1] - up_to).T
    z = np.where(cells.allows(sizes, column.aim), sign * totals / np.sqrt(np.maximum(shares * (1 - shares), 1e-9)), 0)
    return float(days[z.argmax()]) if z.max() > 0 else getattr(condition, end)


def _to_the_day(rule: Rule, column: _Residual, cells: _Cells) -> Rule:
    """A bin may span weeks, and a fault begins on a day."""
    conditions = list(rule.conditions)
    for at, found in enumerate(rule.conditions):
        if isinstance(found, Interval) and found.is_date and not cells.space.bins[found.attribute].whole:
            for end in (end for end in ("low", "high") if getattr(found, end) is not None):
                day = _best_day(Rule(tuple(conditions)), at, end, column, cells)
                conditions[at] = replace(conditions[at], **{end: day})  # type: ignore[arg-type]
    return Rule(tuple(conditions))


def _price(z: float, aim: Aim, cells: _Cells) -> float:
    return charge(len(cells.space.profiles.columns)) + aim.complexity_penalty * z**2


def _with_exact_dates(rule: Rule, column: _Residual, cells: _Cells) -> Rule:
    """An end that only made up for a rough date goes once that is exact."""
    if (exact := _to_the_day(rule, column, cells)) == rule:
        return rule
    z = column.z(cells.space.inside(rule))

    def worth(one: Rule) -> float:
        inside = cells.space.inside(one)
        is_allowed = column.z(inside) * z > 0 and cells.allows(cells.space.share @ inside, column.aim)
        return column.z(inside) ** 2 - _price(z, column.aim, cells) * length(one) if is_allowed else -np.inf

    while (simpler := max(simpler_rules(exact), key=worth, default=None)) and worth(simpler) > worth(exact):
        exact = simpler
    return exact


def _problems(columns: list[_Residual], cells: _Cells, room: float) -> Problems:
    """One for each sign that is sought. `room` is added to the largest size."""
    asked = [(at, int(one.aim.is_wide), sign) for at, one in enumerate(columns) for sign in one.aim.signs]
    amounts = Amounts(np.array([one.totals for one in columns]), np.array([one.information for one in columns]))
    bands = Band(np.full(2, cells.least), np.array([LARGEST, LARGEST_IF_WIDE]) + room, np.ones(2, bool))
    return Problems(cells.space, amounts, bands, *np.transpose(asked))


def _winners(climb: Climb, columns: list[_Residual], cells: _Cells) -> list[Rule | None]:
    """The better of each column's signs, simplified; or None if that is too weak."""
    # Rounding leaves a condition equal to its opposite, and then the plainer or the lower of the two comes first.
    lowest_bin = climb.rules.chosen.argmax(2).sum(1)
    order = np.lexsort((lowest_bin, climb.lengths, -climb.values.round(6), climb.goals.column))
    best = climb.take(order[np.unique(climb.goals.column[order], return_index=True)[1]])
    is_strong = best.values >= [column.aim.least_z for column in columns]
    z = np.where(is_strong, best.values, 0)
    prices = np.array([_price(one, column.aim, cells) for one, column in zip(z, columns, strict=True)])
    band = best.goals.band._replace(high=np.array([column.aim.largest for column in columns]))
    best = best.toward(best.goals._replace(band=band)).simplified(prices, among=is_strong)
    return [_with_exact_dates(best.rule(at), one, cells) if is_strong[at] else None for at, one in enumerate(columns)]


def _best_rules(columns: list[_Residual], cells: _Cells, depth: int) -> list[Rule | None]:
    if not columns:
        return []
    return _winners(search_rules(_problems(columns, cells, 0), depth, _SCREENED_RULES).climb, columns, cells)


def _climbed(
    columns: list[_Residual], attributes: list[Collection[str | None]], cells: _Cells, depth: int
) -> list[Rule | None]:
    """For each column, a rule on its own attributes. It is built a condition at a time, with no screen."""
    if not columns:
        return []
    problems = _problems(columns, cells, _ROOM_TO_SIMPLIFY)
    allowed = np.array([[name in own for name in cells.space.bins] for own in attributes])
    goals = goals_of(problems, depth)._replace(allowed=allowed[problems.column])
    return _winners(Climb.of(cells.space.binned, problems.binned, goals).run(2 * depth - 1), columns, cells)


def _single_levels(column: _Residual, cells: _Cells) -> Iterator[Rule]:
    """Each level of each attribute is tried by itself, whatever the search preferred."""
    for bins in (bins for bins in cells.space.bins.values() if bins.edges is None):
        amounts = np.column_stack([column.totals, column.information, cells.space.share])
        totals, shares, sizes = merged(bins.codes, amounts, bins.count).T
        z = totals / np.sqrt(np.maximum(shares * (1 - shares), 1e-9))
        aim = column.aim
        is_sought = np.isin(np.sign(z), aim.signs) & (np.abs(z) >= aim.least_z) & cells.allows(sizes, aim)
        for at in np.flatnonzero(is_sought[: len(bins.levels)]):
            yield Rule((Levels(bins.attribute, (bins.levels[at],)),))


def _each_level(rule: Rule) -> Iterator[Rule]:
    first, *others = rule.conditions
    if isinstance(first, Levels) and not (others or first.excluded):
        yield from (Rule((replace(first, levels=(level,)),)) for level in first.levels)


def _abruptness(rule: Rule, column: CellScores, cells: _Cells) -> float:
    inside, information = cells.space.inside(rule), column.information

    def effect(among: np.ndarray) -> float:
        return column.score[among].sum() / information[among].sum()

    def nearest(side: Bool[np.ndarray, "cells"], distance: ByCell) -> Bool[np.ndarray, "cells"]:
        order = np.flatnonzero(side)[np.argsort(distance[side])]
        last = np.searchsorted(information[order].cumsum(), _EDGE_SHARE * information[inside].sum())
        return side & (distance <= distance[order[min(last, len(order) - 1)]])

    jumps = []
    for interval in (one for one in rule.conditions if isinstance(one, Interval)):
        values = cells.space.profiles.columns[interval.attribute]
        others = cells.space.inside(Rule(tuple(one for one in rule.conditions if one != interval))) & (information > 0)
        for edge, is_high in ((interval.low, False), (interval.high, True)):
            if edge is not None and (beyond := others & (values > edge if is_high else values <= edge)).any():
                distance = np.abs(values - edge)
                jumps.append(effect(nearest(inside, distance)) - effect(nearest(beyond, distance)))
    whole = effect(inside) - effect(~inside)
    return min(jump / whole for jump in jumps) if jumps and whole else np.nan


def strongest_rules(
    space: Space, columns: list[CellScores], attributes: list[Collection[str | None]], least: float
) -> list[Rule | None]:
    """One rule of up to two conditions for each column, on that column's own `attributes`."""
    cells = _Cells(space, least)
    return _climbed([_without(column, cells, []) for column in columns], attributes, cells, 2)


def search_contrasts(space: Space, columns: list[CellScores], least: float, depth: int = 3) -> list[Winner]:
    """`least` is the smallest share of the mass that a group may have."""
    cells, rules = _Cells(space, least), [list[Rule]() for _ in columns]
    searchable = [at for at, column in enumerate(columns) if column.deviation > 0]
    active = [at for at in searchable if columns[at].attribute is None]
    bound = [at for at in searchable if columns[at].attribute is not None]
    whole = [_without(columns[at], cells, []) for at in bound]
    for at, condition in zip(bound, _climbed(whole, [[columns[at].attribute] for at in bound], cells, 1), strict=True):
        rules[at] += [condition] if condition else []
    while active:
        found = _best_rules([_without(columns[at], cells, rules[at]) for at in active], cells, depth)
        winners = [(at, rule) for at, rule in zip(active, found, strict=True) if rule and rule not in rules[at]]
        for at, rule in winners:
            rules[at].append(rule)
        active = [at for at, _ in winners if len(rules[at]) < columns[at].aim.groups]

    # An early winner may be a blend of two groups, so each is sought again with the others taken out.
    again = [(at, kept) for at in searchable if len(rules[at]) > 1 for kept in range(len(rules[at]))]
    found = _best_rules([_without(columns[at], cells, rules[at], kept) for at, kept in again], cells, depth)
    for (at, kept), better in zip(again, found, strict=True):
        rules[at][kept] = better or rules[at][kept]

    results = []
    for at in searchable:
        column, own = columns[at], list(dict.fromkeys(rules[at]))
        residuals = {rule: _without(column, cells, own, kept) for kept, rule in enumerate(own)}
        rest = _without(column, cells, own)
        levels = dict.fromkeys(_single_levels(rest, cells) if column.attribute is None else (), rest)
        for rule, residual in residuals.items() if column.aim.splits_levels else ():
            levels |= {
                one: residual
                for one in _each_level(rule)
                if cells.allows(space.share @ cells.space.inside(one), column.aim)
            }
        for rule, residual in (levels | residuals).items():
            z = residual.z(cells.space.inside(rule))
            if abs(z) >= column.aim.least_z and np.sign(z) in column.aim.signs:
                beside = tuple(other for other in own if other != rule)
                results.append(Winner(at, rule, int(np.sign(z)), abs(z), _abruptness(rule, column, cells), beside))
    return results
