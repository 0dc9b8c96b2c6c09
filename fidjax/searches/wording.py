"""Tell a subgroup in plainer words: by cases, or by its closest rule."""

import itertools
import math

import numpy as np

from fidjax.encoding.bins import edge_between
from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup, Tabulated, Threshold, Union
from fidjax.engine.objective import Band
from fidjax.searches.climb import Climb, goals_of
from fidjax.searches.complexity import simpler_rules
from fidjax.searches.problems import Problems, Space

_MAX_CONDITIONS = 6
"""In all cases together: more are harder to read than one rule that is roughly right."""
_SAME = 0.98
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
        return space.inside(Rule(conditions))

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
            edge = edge_between(low, high, is_date := name in threshold.dates)
            limit = (Interval(name, edge, None, is_date) if slope > 0 else Interval(name, None, edge, is_date),)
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
    return [Rule(case) for case in cases] if sum(map(len, cases)) <= _MAX_CONDITIONS else None


def _overlap(rule: Rule | Union, inside: np.ndarray, space: Space) -> float:
    other = space.members(rule) > 0
    return float(space.share @ (inside & other) / (space.share @ (inside | other)))


def _roughly(rule: Rule, inside: np.ndarray, space: Space) -> str:
    """Leave out what concerns a handful of rows, and say how much of the subgroup is still told."""
    enough = _SAME * _overlap(rule, inside, space)
    while (best := max(simpler_rules(rule), key=lambda r: _overlap(r, inside, space), default=None)) is not None:
        if _overlap(best, inside, space) < enough:
            break
        rule = best
    return _with_overlap(rule, inside, space)


def _main_rules(union: Union, inside: np.ndarray, space: Space) -> Union:
    """Without the rules that concern a handful of rows."""
    largest_first = sorted(union.rules, key=lambda rule: -(rule.members(space.profiles) @ space.share))
    shorter = (Union(tuple(largest_first[:count])) for count in range(1, min(len(union.rules), _MAX_CONDITIONS + 1)))
    return next((one for one in shorter if _overlap(one, inside, space) >= _SAME), union)


def _with_overlap(words: Rule | Union, inside: np.ndarray, space: Space) -> str:
    overlap = _overlap(words, inside, space)
    return str(words) if overlap == 1 else f"roughly {words} ({math.floor(100 * overlap)}% overlap)"


def plain_words(subgroups: list[Subgroup], space: Space) -> list[str]:
    """Cases and overlaps hold on the training rows."""
    words = [str(subgroup) for subgroup in subgroups]
    hard = {}
    for at, subgroup in enumerate(subgroups):
        inside = subgroup.members(space.profiles) > 0
        if isinstance(subgroup, Tabulated):
            (plainer,) = plain_words([subgroup.wording], space)
            words[at] = plainer if plainer.startswith("roughly") else words[at]
        elif isinstance(subgroup, Rule):
            words[at] = _roughly(subgroup, inside, space)
        elif isinstance(subgroup, Union):
            main = _main_rules(subgroup, inside, space)
            words[at] = _with_overlap(main, inside, space)
            if sum(len(rule.conditions) for rule in main.rules) > _MAX_CONDITIONS:
                hard[at] = inside
        elif not subgroup.soft and (cases := _cases(subgroup, space, inside)):
            words[at] = str(Union(tuple(cases)))
        elif not subgroup.soft:
            hard[at] = inside
    if hard:
        members = np.array(list(hard.values()), float)
        any_size = Band(np.zeros(1), np.ones(1), np.ones(1, bool))
        problems = Problems.matching(space, members, any_size, np.zeros(len(hard), int))
        closest = Climb.of(space.binned, problems.binned, goals_of(problems)).run()
        for number, (at, inside) in enumerate(hard.items()):
            words[at] = _roughly(closest.rule(number), inside, space)
    return words
