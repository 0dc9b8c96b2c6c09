"""What a subgroup's description costs. Any further term fits some noise, so it must earn its place in z².

A threshold must beat the best rule by that much for each further term. When the size is free, the best rule is improved
once more, with that price on each condition. An interval's second end counts as 0.7 of a condition, and each further
level as 0.3.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from fidjax.encoding.bins import Bins
from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup, Tabulated, Threshold, Union
from fidjax.engine.climb import END_LENGTH, LEVEL_LENGTH

_CHARGE = 5.0
"""About what a cut that is fitted to noise adds, with a few attributes to choose from."""
_FEW = 4


def charge(attributes: int) -> float:
    """The best of k noisy choices gains about 2 ln k."""
    return _CHARGE + 2 * np.log(max(attributes / _FEW, 1))


def length(subgroup: Subgroup) -> float:
    """In conditions, or in a threshold's terms."""

    def of(condition: Interval | Levels) -> float:
        if isinstance(condition, Levels):
            return 1 + LEVEL_LENGTH * (len(condition.levels) - 1)
        return 1 + END_LENGTH * (None not in (condition.low, condition.high))

    if isinstance(subgroup, Tabulated):
        return length(subgroup.wording)
    if isinstance(subgroup, Threshold):
        return len(subgroup.terms)
    return sum(map(length, subgroup.rules)) if isinstance(subgroup, Union) else sum(map(of, subgroup.conditions))


def condition_lengths(bins: Bins, chosen: Bool[np.ndarray, "conditions bins"]) -> Float[np.ndarray, "conditions"]:
    """As `length`, for sets of an attribute's bins."""
    if bins.edges is None:
        inside = chosen.sum(1)
        return 1 + LEVEL_LENGTH * (np.where(bins.names_the_others(chosen), bins.count - inside, inside) - 1)
    known = chosen[:, : len(bins.edges) + 1]
    return 1 + END_LENGTH * (known.any(1) & ~known[:, 0] & ~known[:, -1])


def simpler_rules(rule: Rule) -> Iterator[Rule]:
    """The rule without one of its conditions, or without one end of an interval."""
    for at, condition in enumerate(rule.conditions):
        options: list[tuple] = [()] * (len(rule.conditions) > 1)
        if isinstance(condition, Interval) and None not in (condition.low, condition.high):
            options += [(replace(condition, low=None),), (replace(condition, high=None),)]
        yield from (Rule(rule.conditions[:at] + option + rule.conditions[at + 1 :]) for option in options)
