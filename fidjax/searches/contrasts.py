"""Short rules in which a column's effect, Σ score / Σ information, differs from everyone else's.

All columns are searched together. The strongest group is often an ordinary one, and hides the rest. So each winner's
effect is taken out, and its column is searched again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.bins import MAX_BINS, edges_of
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Levels, Rule
from fidjax.engine.climb import SLOTS, Goals
from fidjax.engine.objective import Amounts, Band
from fidjax.searches.climb import Climb
from fidjax.searches.complexity import charge
from fidjax.searches.edges import with_exact_dates
from fidjax.searches.problems import Space, merged

LEAST_Z = 3.5
_OF_A_VAST_TABLE = 0.01
"""An effect is held against 0 by taking its column as so small a part of a table in which nothing else has any."""

Inside = Bool[np.ndarray, "cells"]
Ids = Int[np.ndarray, "n"]


class Aim(NamedTuple):
    """What is sought in one column."""

    signs: tuple[int, ...] = (-1, 1)
    groups: int = 2
    is_wide: bool = False
    """Whether a group may hold most rows. Where both signs are sought, the smaller side tells the same."""
    complexity_penalty: float = 0.03
    """The share of z² that a condition must add, beyond its charge."""
    splits_levels: bool = False
    """Also test each of a winner's levels alone: a constant level is diluted among others."""
    is_from_zero: bool = False
    """Whether an effect is held against 0, as a change is, and not against everyone's. Everyone is then a group."""

    @property
    def largest(self) -> float:
        return 1.0 if self.is_from_zero else 0.9 if self.is_wide else 0.6


class ContrastColumns(NamedTuple):
    totals: Float[np.ndarray, "columns cells"]
    """Of the scores, over the standard deviation of everyone's total."""
    information: Float[np.ndarray, "columns cells"]
    aims: Sequence[Aim]
    allowed: Bool[np.ndarray, "columns attributes"]
    trends: Sequence[Float[np.ndarray, "cells terms"] | None]
    """Smooth functions of the attributes, which are fitted beside the groups."""


class Winner(NamedTuple):
    column: int
    rule: Rule
    inside: Inside
    z: float
    """With its sign, and with the column's other winners taken out."""


def coarsened(profiles: Profiles, weights: Float[np.ndarray, "rows"]) -> Profiles:
    """A number with more values than a rule can tell apart is rounded up to its bin's end. A date keeps its day."""
    columns = dict(profiles.columns)
    for name, values in profiles.columns.items():
        if name not in {*profiles.levels, *profiles.dates} and len(np.unique(values)) > 2 * MAX_BINS:
            edges = edges_of(profiles, name, weights, MAX_BINS)
            ends = np.append(edges, np.nanmax(values))
            columns[name] = np.where(np.isnan(values), np.nan, ends[np.searchsorted(edges, values)])
    return replace(profiles, columns=columns)


def z_scores(totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From groups' parts of the totals and of the information."""
    spread = shares * (1 - shares)
    return np.where(spread > 1e-9, totals / np.sqrt(np.maximum(spread, 1e-9)), 0)


def _without(columns: ContrastColumns, ids: Ids, groups: list[list[Inside]], keeps_first: bool = False) -> Amounts:
    """Some columns less their groups' effects, which are fitted together. The first group's may stay in."""
    totals, most = columns.totals[ids], max(map(len, groups), default=0)
    shares = columns.information[ids] / np.maximum(columns.information[ids].sum(1, keepdims=True), 1e-300)
    members = np.zeros((len(ids), most, totals.shape[1]), np.float32)
    for row, column_groups in zip(members, groups, strict=True):
        row[: len(column_groups)] = np.reshape(column_groups, (len(column_groups), totals.shape[1]))
    is_centred = ~np.array([columns.aims[at].is_from_zero for at in ids], bool)[:, None]
    plain = np.array([columns.trends[at] is None for at in ids], bool)
    for some in (np.flatnonzero(plain & bool(most)), *np.flatnonzero(~plain)[:, None]):
        trends = columns.trends[ids[some[0]]] if len(some) else None
        shared = np.ones((1, totals.shape[1]), np.float32) if trends is None else trends.T
        terms = np.concatenate([members[some], shared * is_centred[some, None]], 1, dtype=float)
        gram = (terms * shares[some, None]) @ terms.swapaxes(1, 2) + 1e-9 * np.eye(terms.shape[1])
        effects = np.linalg.solve(gram, terms @ totals[some, :, None])
        effects[:, : int(keeps_first)] = 0
        totals[some] -= shares[some] * (effects.swapaxes(1, 2) @ terms)[:, 0]
    part = np.where(is_centred, 1, _OF_A_VAST_TABLE)
    return Amounts((totals - is_centred * shares * totals.sum(1, keepdims=True)) * part**0.5, shares * part)


@dataclass(frozen=True)
class _Search:
    space: Space
    columns: ContrastColumns
    least: float
    """The smallest share of the mass that a group may have."""
    depth: int

    def best(self, ids: Ids, left: Amounts) -> list[Winner | None]:
        """The better of each column's signs. `left` is what is still to be explained of these columns."""
        aims, owner = [self.columns.aims[at] for at in ids], self.space.binned.owner
        column, sign = np.array([(at, sign) for at, aim in enumerate(aims) for sign in aim.signs]).T
        largest, penalty = np.array([(aim.largest, aim.complexity_penalty) for aim in aims])[column].T
        ones, price = np.ones(len(column)), charge(len(self.space.bins))
        binned = Amounts(*(np.ascontiguousarray(merged(owner, np.asarray(amounts).T).T) for amounts in left))
        # No single condition may be small enough. So the first may have any size, and the next cut the rule down.
        any_size = Band(self.least * ones, ones, ones > 0)
        goals = Goals(
            column,
            1.0 * sign,
            any_size,
            price * ones,
            np.full(len(ones), self.depth),
            self.columns.allowed[ids[column]],
        )
        loose = Climb.of(self.space.binned, binned, goals).run(min(self.depth, 2))
        prices = price + penalty * np.maximum(loose.values, 0) ** 2
        climb = loose.toward(goals._replace(band=any_size._replace(high=largest), price=prices))
        climb = climb.take(np.flatnonzero(loose.values >= 0.85 * LEAST_Z)).run(2 * SLOTS)

        # Rounding leaves a condition equal to its opposite, and then the plainer or the lower of the two comes first.
        lowest_bin, column = climb.rules.chosen.argmax(2).sum(1), np.asarray(climb.goals.column)
        order = np.lexsort((lowest_bin, climb.lengths, -climb.values.round(6), column))
        best = order[np.unique(column[order], return_index=True)[1]]
        best = best[climb.values[best] >= LEAST_Z]
        found = zip(
            column[best],
            climb.built(best),
            climb.members(best)[:, owner],
            (climb.values * climb.goals.sign)[best],
            strict=True,
        )
        winners = {at: Winner(ids[at], rule, inside, z) for at, rule, inside, z in found}
        return [winners.get(at) for at in range(len(ids))]

    def one_after_another(self) -> list[list[Winner]]:
        found, active = [list[Winner]() for _ in self.columns.aims], np.flatnonzero(self.columns.totals.any(1))
        while len(active):
            left = _without(self.columns, active, [[winner.inside for winner in found[at]] for at in active])
            winners = [
                one
                for one in self.best(active, left)
                if one and all(one.rule != other.rule for other in found[one.column])
            ]
            for winner in winners:
                found[winner.column].append(winner)
            active = np.array(
                [one.column for one in winners if len(found[one.column]) < self.columns.aims[one.column].groups], int
            )
        return found

    def _each_beside_the_others(self, winners: list[Winner], found: list[list[Winner]]) -> Amounts:
        groups = [
            [one.inside, *(other.inside for other in found[one.column] if other.rule != one.rule)] for one in winners
        ]
        return _without(self.columns, np.array([one.column for one in winners], int), groups, keeps_first=True)

    def polished(self, found: list[list[Winner]]) -> list[list[Winner]]:
        """An early winner may be a blend of two groups, so each is sought again with the others taken out."""
        if not (again := [winner for winners in found if len(winners) > 1 for winner in winners]):
            return found
        better = self.best(np.array([one.column for one in again]), self._each_beside_the_others(again, found))
        polished = [winners if len(winners) == 1 else [] for winners in found]
        for winner in (new or old for old, new in zip(again, better, strict=True)):
            if all(winner.rule != other.rule for other in polished[winner.column]):
                polished[winner.column].append(winner)
        return polished

    def to_the_day(self, found: list[list[Winner]]) -> list[list[Winner]]:
        if not self.space.profiles.dates:
            return found
        winners, exact = [winner for winners in found for winner in winners], [list[Winner]() for _ in found]
        for winner, *left in zip(winners, *self._each_beside_the_others(winners, found), strict=True):  # type: ignore[arg-type]
            aim = self.columns.aims[winner.column]
            price = charge(len(self.space.bins)) + aim.complexity_penalty * winner.z**2
            rule = with_exact_dates(winner.rule, self.space, Amounts(*left), (self.least, aim.largest), price)
            exact[winner.column].append(winner._replace(rule=rule, inside=self.space.inside(rule)))
        return exact

    def single_levels(self, found: list[list[Winner]]) -> Iterator[Winner]:
        """Each level of each attribute is tried by itself, whatever the search preferred."""
        ids, aims = np.arange(len(found)), self.columns.aims
        whole, rest = (
            _without(self.columns, ids, [[one.inside for one in winners][:kept] for winners in found])
            for kept in (0, None)
        )
        information, *totals = (
            runtime.transposed(np.asarray(one)) for one in (whole.information, whole.totals, rest.totals)
        )
        for attribute, bins in enumerate(self.space.bins.values()):
            if bins.edges is not None:
                continue
            sizes, shares = np.bincount(bins.codes, self.space.share), merged(bins.codes, information)
            z_whole, z_rest = (z_scores(merged(bins.codes, by_cell), shares) for by_cell in totals)
            is_strong = (np.maximum(np.abs(z_whole), np.abs(z_rest)) >= LEAST_Z) & (sizes >= self.least)[:, None]
            for level, at in np.argwhere(is_strong[: len(bins.levels)] & self.columns.allowed[:, attribute]).tolist():
                rule = Rule((Levels(bins.attribute, (bins.levels[level],)),))
                is_split = aims[at].splits_levels and any(
                    _names(one.rule, bins.attribute, bins.levels[level]) for one in found[at]
                )
                z = (z_whole if is_split else z_rest)[level, at]
                if abs(z) >= LEAST_Z and np.sign(z) in aims[at].signs and sizes[level] <= aims[at].largest:
                    yield Winner(at, rule, self.space.inside(rule), z)


def _names(rule: Rule, attribute: str, level: object) -> bool:
    """Whether it is a set of several levels of that attribute, and takes in this one."""
    first, *others = rule.conditions or (None,)
    is_set = (
        isinstance(first, Levels)
        and not others
        and first.attribute == attribute
        and (first.excluded or len(first.levels) > 1)
    )
    return is_set and (level in first.levels) != first.excluded  # type: ignore[union-attr]


def strongest_rules(space: Space, columns: ContrastColumns, least: float, depth: int) -> list[Rule | None]:
    """One for each column."""
    ids = np.arange(len(columns.totals))
    found = _Search(space, columns, least, depth).best(ids, _without(columns, ids, [[] for _ in ids]))
    return [winner.rule if winner else None for winner in found]


def search_contrasts(space: Space, columns: ContrastColumns, least: float, is_rough: bool = False) -> list[Winner]:
    """By column. A rough search leaves the groups' outlines as it first finds them."""
    search = _Search(space, columns, least, SLOTS)
    found = search.one_after_another()
    found = found if is_rough else search.to_the_day(search.polished(found))
    winners = {
        (one.column, one.rule): one
        for one in (*search.single_levels(found), *(one for winners in found for one in winners))
    }
    return sorted(winners.values(), key=lambda winner: winner.column)
