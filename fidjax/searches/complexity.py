"""What a subgroup's description costs. Any further term fits some noise, so it must earn its place in z²."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup, Threshold, Union

_CHARGE = 5.0
"""About what a cut that is fitted to noise adds, with a few attributes to choose from."""
_FEW = 4
_END, _LEVEL = 0.7, 0.3
"""What an interval's second end and each further level count, as parts of a condition."""


def charge(attributes: int) -> float:
    """The best of k noisy choices gains about 2 ln k."""
    return _CHARGE + 2 * np.log(max(attributes / _FEW, 1))


def length(subgroup: Subgroup) -> float:
    """In conditions, or in a threshold's terms."""

    def of(condition: Interval | Levels) -> float:
        if isinstance(condition, Levels):
            return 1 + _LEVEL * (len(condition.levels) - 1)
        return 1 + _END * (None not in (condition.low, condition.high))

    if isinstance(subgroup, Threshold):
        return len(subgroup.terms)
    return sum(map(length, subgroup.rules)) if isinstance(subgroup, Union) else sum(map(of, subgroup.conditions))


def simpler_rules(rule: Rule) -> Iterator[Rule]:
    """The rule without one of its conditions, or without one end of an interval."""
    for at, condition in enumerate(rule.conditions):
        options: list[tuple] = [()] * (len(rule.conditions) > 1)
        if isinstance(condition, Interval) and None not in (condition.low, condition.high):
            options += [(replace(condition, low=None),), (replace(condition, high=None),)]
        yield from (Rule(rule.conditions[:at] + option + rule.conditions[at + 1 :]) for option in options)


def _shorter_rules(rule: Rule) -> Iterator[Rule]:
    yield from simpler_rules(rule)
    for at, condition in enumerate(rule.conditions):
        if isinstance(condition, Levels) and len(condition.levels) > 1:
            for level in condition.levels:
                fewer = replace(condition, levels=tuple(other for other in condition.levels if other != level))
                yield Rule((*rule.conditions[:at], fewer, *rule.conditions[at + 1 :]))


def pruned_rule(rule: Rule, z_squared: Callable[[Rule], float], price: float) -> Rule:
    """Without the parts that add less than their price. `z_squared` is -inf for a rule that is not allowed."""

    @functools.cache
    def worth(one: Rule) -> float:
        return z_squared(one) - price * length(one)

    while (best := max(_shorter_rules(rule), key=worth, default=None)) and worth(best) > worth(rule):
        rule = best
    return rule
