"""Tell a threshold in plainer words: by cases, or by its closest rule."""

import itertools
import math

import numpy as np

from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup, Threshold, shortest_decimal
from fidjax.searches.problems import Problems, Space
from fidjax.searches.rules import search_rules

_MAX_CASES = 5
_MAX_COMBINATIONS = 64


def _classes(threshold: Threshold, space: Space) -> list[list[Levels]]:
    """For each attribute with indicator terms, the sets of its levels that share a coefficient."""
    by_attribute: dict[str, dict[float, list]] = {}
    for coefficient, term in threshold.terms:
        if isinstance(term, Levels):
            by_attribute.setdefault(term.attribute, {}).setdefault(coefficient, []).extend(term.levels)
    classes = []
    for name, groups in by_attribute.items():
        named = tuple(itertools.chain(*groups.values()))
        rest = [level for level in space.profiles.levels.get(name, ()) if level not in named]
        short = 0 < len(rest) <= 2 and not space.profiles.missing(name).any()
        other = Levels(name, tuple(rest)) if short else Levels(name, named, excluded=True)
        classes.append([*(Levels(name, tuple(levels)) for levels in groups.values()), other])
    return classes


def _cases(threshold: Threshold, space: Space, inside: np.ndarray) -> list[Rule] | None:
    """Rules whose union is the threshold on every training cell, if it has at most one numeric term."""
    numeric = [(coefficient, term) for coefficient, term in threshold.terms if isinstance(term, str)]
    classes = _classes(threshold, space)
    if len(numeric) > 1 or threshold.gaps or math.prod(map(len, classes)) > _MAX_COMBINATIONS:
        return None

    def cells(conditions: tuple) -> np.ndarray:
        return Rule(conditions).members(space.profiles) > 0

    cases = []
    for conditions in itertools.product(*classes):
        here = cells(conditions)
        if not (here & inside).any():
            continue
        limit: tuple[Interval, ...] = ()
        if (here & ~inside).any():
            slope, name = numeric[0]
            values, upper = space.profiles.columns[name], inside == (slope > 0)
            low, high = values[here & ~upper].max(), values[here & upper].min()
            edge = shortest_decimal(low, high, low)
            limit = (Interval(name, edge, None) if slope > 0 else Interval(name, None, edge),)
        for condition in conditions:
            fewer = tuple(other for other in conditions if other != condition)
            if len(fewer + limit) and not (cells(fewer + limit) & ~inside).any():
                conditions = fewer
        cases.append(conditions + limit)
    cases = list(dict.fromkeys(cases))
    for case in sorted(cases, key=len, reverse=True):
        others = [other for other in cases if other != case]
        if others and np.logical_or.reduce([cells(other) for other in others])[inside].all():
            cases = others
    return [Rule(case) for case in cases] if len(cases) <= _MAX_CASES else None


def plain_words(subgroups: list[Subgroup], space: Space) -> list[str]:
    """A rule is its own wording. Cases and overlaps hold on the training rows."""
    words = [str(subgroup) for subgroup in subgroups]
    hard = {}
    for at, subgroup in enumerate(subgroups):
        if isinstance(subgroup, Threshold) and not subgroup.soft:
            inside = subgroup.members(space.profiles) > 0
            if cases := _cases(subgroup, space, inside):
                words[at] = ", or ".join(map(str, cases))
            else:
                hard[at] = inside
    if hard:
        members = np.array(list(hard.values()), float)
        closest = search_rules(Problems.matching(space, members, np.array([[0.0, 1.0]]), np.zeros(len(hard), int)))
        for number, (at, inside) in enumerate(hard.items()):
            rule = closest.subgroup(number)
            other = rule.members(space.profiles) > 0
            overlap = space.share[inside & other].sum() / space.share[inside | other].sum()
            words[at] = f"roughly {rule} ({math.floor(100 * overlap + 1e-9)}% overlap)"
    return words
