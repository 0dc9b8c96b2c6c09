"""Write any set of training cells as a subgroup that prints itself, can be saved, and applies to new rows.

The subgroup always has exactly those cells. It is the shorter of a union of rules and a linear threshold.
"""

import numpy as np
from jaxtyping import Bool
from scipy import optimize, sparse
from sklearn.tree import DecisionTreeClassifier

from fidjax.encoding.bins import edge_between
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule, Threshold, Union
from fidjax.searches.problems import Space

Cells = Bool[np.ndarray, "cells"]
Condition = Interval | Levels

_SHORT_RULE = 3
"""A single rule of up to this many conditions is as plain as any threshold."""


def _boxes(space: Space, inside: Cells) -> list[Cells]:
    """Part the subgroup into products of intervals and sets of levels, by the leaves of a fully grown tree."""
    profiles, columns = space.profiles, []
    for name, values in profiles.columns.items():
        if name in profiles.levels:
            # In the order of their share inside, the levels that go together are neighbours.
            mass, mass_inside = (np.bincount(values + 1, weights) for weights in (space.share, space.share * inside))
            values = np.argsort(np.argsort(mass_inside / np.maximum(mass, 1e-300), kind="stable"))[values + 1]
        columns.append(np.unique(values, return_inverse=True)[1])
    ranks = np.column_stack(columns)
    # Without weights, since the tree would take a leaf with one very light stray cell for pure.
    leaves = DecisionTreeClassifier(random_state=0).fit(ranks, inside).apply(ranks)
    # No interval holds a missing number, so those cells get boxes of their own.
    gaps = [profiles.missing(name) for name in profiles.columns if name not in profiles.levels]
    box = np.unique(np.column_stack([leaves, *gaps]), axis=0, return_inverse=True)[1]
    return sorted((box == number for number in np.unique(box[inside])), key=lambda cells: -space.share[cells].sum())


def _levels(profiles: Profiles, name: str, wanted: Cells, barred: Cells) -> Levels:
    codes, names = profiles.columns[name], (*profiles.levels[name], None)
    taken, refused = np.unique(codes[wanted]), np.unique(codes[barred])
    excluded = len(taken) > max(3, len(refused))
    listed = sorted(refused if excluded else taken, key=lambda code: code < 0)
    return Levels(name, tuple(names[code] for code in listed), excluded)


def _around(profiles: Profiles, name: str, box: Cells) -> Condition:
    """The tightest condition on one attribute that holds the box."""
    values = profiles.columns[name][box]
    if name in profiles.levels:
        return Levels(name, tuple((*profiles.levels[name], None)[code] for code in np.unique(values)))
    if np.isnan(values).any():
        return Levels(name, (None,))
    return Interval(name, np.nextafter(values.min(), -np.inf), values.max(), name in profiles.dates)


def _widened(profiles: Profiles, condition: Condition, inside: Cells, others: Cells) -> Condition | None:
    """The widest condition in this one's place that lets no outsider in, among the cells that the `others` hold."""
    name, barred = condition.attribute, others & ~inside
    values = profiles.columns[name]
    if not barred.any():
        return None
    if name in profiles.levels:
        return _levels(profiles, name, others & ~np.isin(values, values[barred]), barred)
    if isinstance(condition, Levels):
        return condition
    held = values[others & condition.holds(profiles)]
    below, above = values[barred & (values < held.min())], values[barred & (values > held.max())]
    lowest, highest = below.max(initial=-np.inf), above.min(initial=np.inf)
    reached = values[others & (values > lowest) & (values < highest)]
    is_date = name in profiles.dates
    return Interval(
        name,
        edge_between(lowest, reached.min(), is_date) if len(below) else None,
        edge_between(reached.max(), highest, is_date) if len(above) else None,
        is_date,
    )


def _rule(profiles: Profiles, box: Cells, inside: Cells) -> Rule:
    """A widest rule that holds the box, and no cell outside the subgroup."""
    conditions = {name: _around(profiles, name, box) for name in profiles.columns}
    # The first sweep only drops conditions, so that one which is widened does not keep a needless one in.
    for may_widen in (False, True):
        for name in list(conditions):
            others = Rule(tuple(one for other, one in conditions.items() if other != name)).members(profiles) > 0
            wider = _widened(profiles, conditions[name], inside, others)
            if wider is None:
                del conditions[name]
            elif may_widen:
                conditions[name] = wider
    return Rule(tuple(conditions.values()))


def _rules(space: Space, inside: Cells) -> list[Rule]:
    covering: dict[Rule, Cells] = {}
    times_covered = np.zeros(len(inside), int)
    for box in _boxes(space, inside):
        if not times_covered[box].all():
            rule = _rule(space.profiles, box, inside)
            covering[rule] = rule.members(space.profiles) > 0
            times_covered += covering[rule]
    for rule in sorted(covering, key=lambda one: space.share[covering[one]].sum()):
        if (times_covered[covering[rule]] > 1).all():
            times_covered -= covering.pop(rule)
    return list(covering)


def _threshold(space: Space, inside: Cells) -> Threshold | None:
    """The separating plane with the least sum of coefficients, which has few terms; None if there is none."""
    design, side = space.standard, np.where(inside, 1.0, -1.0)[:, None]
    width = design.shape[1]
    # The variables are the coefficients' positive parts, their negative parts, and the intercept.
    plane = optimize.linprog(
        np.append(np.ones(2 * width), 0),
        A_ub=sparse.csr_array(-side * np.column_stack([design, -design, np.ones(len(design))])),
        b_ub=-np.ones(len(design)),
        bounds=[(0, None)] * (2 * width) + [(None, None)],
    )
    if not plane.success:
        return None
    theta = (plane.x[:width] - plane.x[width:-1]) / space.oracle.spread
    threshold = space.design.readable(space.design.rebased(theta[None]), inside[None])[0]
    return threshold if np.array_equal(threshold.members(space.profiles) > 0, inside) else None


def as_subgroup(space: Space, inside: Cells) -> Rule | Threshold | Union:
    """`inside` holds some cells, and not all."""
    rules = _rules(space, inside)
    conditions = sum(len(rule.conditions) for rule in rules)
    if len(rules) == 1 and conditions <= _SHORT_RULE:
        return rules[0]
    threshold = _threshold(space, inside)
    if threshold is not None and len(threshold.terms) < conditions:
        return threshold
    return rules[0] if len(rules) == 1 else Union(tuple(rules))
