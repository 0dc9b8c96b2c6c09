"""The numeric edges of a rule: exactly where they lie, and how sharp they are."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from fidjax.encoding.subgroups import Interval, Rule
from fidjax.engine.objective import Amounts
from fidjax.searches.complexity import length, simpler_rules
from fidjax.searches.problems import Space, merged

ByCell = Float[np.ndarray, "cells"]

_EDGE_SHARE = 0.2
"""Of a group, the part that counts as lying at its edge."""


def _z(sums: Float[np.ndarray, "*groups 3"], sizes: tuple[float, float]) -> np.ndarray:
    totals, shares, size = np.moveaxis(sums, -1, 0)
    return ((size >= sizes[0]) & (size <= sizes[1])) * totals / np.sqrt(np.maximum(shares * (1 - shares), 1e-9))


def with_exact_dates(rule: Rule, space: Space, column: Amounts, sizes: tuple[float, float], price: float) -> Rule:
    """A bin may span weeks, and a fault begins on a day. An end that only made up for a rough date then goes."""
    amounts, conditions = np.column_stack([*map(np.asarray, column), space.share]), list(rule.conditions)
    sign = np.sign(space.inside(rule) @ column.totals)
    for at, found in enumerate(rule.conditions):
        if isinstance(found, Interval) and found.is_date and not space.bins[found.attribute].whole:
            for end in (end for end in ("low", "high") if getattr(found, end) is not None):
                opened = replace(conditions[at], **{end: None})  # type: ignore[arg-type]
                among = space.inside(Rule((*conditions[:at], opened, *conditions[at + 1 :])))
                days, places = np.unique(space.profiles.columns[found.attribute][among], return_inverse=True)
                up_to = merged(places, amounts[among], len(days)).cumsum(0)
                if (z := sign * _z(up_to if end == "high" else up_to[-1] - up_to, sizes)).max() > 0:
                    conditions[at] = replace(conditions[at], **{end: float(days[z.argmax()])})  # type: ignore[arg-type]

    def worth(one: Rule) -> float:
        z = sign * _z(space.inside(one) @ amounts, sizes)
        return z**2 - price * length(one) if z > 0 else -np.inf

    exact = Rule(tuple(conditions))
    while (simpler := max(simpler_rules(exact), key=worth, default=None)) and worth(simpler) > worth(exact):
        exact = simpler
    return exact


def abruptness(rule: Rule, space: Space, scores: ByCell, information: ByCell) -> float:
    """The part of a group's effect that sets in at once, at the softest of its numeric edges; NaN if it has none."""
    inside = space.inside(rule)

    def effect(among: np.ndarray) -> float:
        return scores @ among / (information @ among)

    def nearest(side: Bool[np.ndarray, "cells"], distance: ByCell) -> Bool[np.ndarray, "cells"]:
        order = np.flatnonzero(side)[np.argsort(distance[side])]
        last = np.searchsorted(information[order].cumsum(), _EDGE_SHARE * (information @ inside))
        return side & (distance <= distance[order[min(last, len(order) - 1)]])

    jumps = []
    for interval in (one for one in rule.conditions if isinstance(one, Interval)):
        values = space.profiles.columns[interval.attribute]
        others = space.inside(Rule(tuple(one for one in rule.conditions if one != interval))) & (information > 0)
        for edge, is_high in ((interval.low, False), (interval.high, True)):
            if edge is not None and (beyond := others & (values > edge if is_high else values <= edge)).any():
                distance = np.abs(values - edge)
                jumps.append(effect(nearest(inside, distance)) - effect(nearest(beyond, distance)))
    whole = effect(inside) - effect(~inside)
    return min(jump / whole for jump in jumps) if jumps and whole else np.nan
