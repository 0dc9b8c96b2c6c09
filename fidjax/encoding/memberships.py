"""The members of many subgroups at once."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Num

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels, Rule, Term, Threshold, term_values

_NEAR = 1e-9
"""A score this close to its cut, as a share of the largest term, could fall on either side by the order of addition."""


class Membership(Protocol):
    """A subgroup, or a user's mask."""

    def members(self, profiles: Profiles) -> Float[np.ndarray, "cells"]: ...


class Memberships(Protocol):
    """Several of those."""

    def __len__(self) -> int: ...

    def members(self, profiles: Profiles) -> Num[np.ndarray, "subgroups cells"]:
        """Booleans, unless a subgroup is soft."""


class _Rules:
    """Rules share most of their conditions, so each distinct one is evaluated once."""

    def __init__(self, rules: list[Rule]) -> None:
        numbers: dict[Interval | Levels, int] = {}
        self.slots = np.full((len(rules), max((len(rule.conditions) for rule in rules), default=0)), -1)
        for slots, rule in zip(self.slots, rules, strict=True):
            slots[: len(rule.conditions)] = [numbers.setdefault(one, len(numbers)) for one in rule.conditions]
        self.conditions = list(numbers)

    def members(self, profiles: Profiles) -> Bool[np.ndarray, "rules cells"]:
        holds = np.array([*(one.holds(profiles) for one in self.conditions), np.ones(len(profiles), bool)])
        return holds[self.slots].all(1)


class _Thresholds:
    """Hard thresholds, as one matrix of coefficients."""

    def __init__(self, thresholds: list[Threshold]) -> None:
        numbers: dict[Term, int] = {}
        entries = [
            (at, numbers.setdefault(term, len(numbers)), coefficient, term in threshold.gaps)
            for at, threshold in enumerate(thresholds)
            for coefficient, term in threshold.terms
        ]
        self.thresholds, self.terms = thresholds, list(numbers)
        self.coefficients, self.needs_value = np.zeros((2, len(thresholds), len(numbers)))
        for at, term, coefficient, may_be_missing in entries:
            self.coefficients[at, term] += coefficient
            self.needs_value[at, term] = not may_be_missing
        self.cuts = np.array([threshold.cut for threshold in thresholds])

    def members(self, profiles: Profiles) -> Bool[np.ndarray, "thresholds cells"]:
        values = np.reshape([term_values(term, profiles) for term in self.terms], (-1, len(profiles)))
        margins = self.coefficients @ values - self.cuts[:, None]
        inside = margins > 0
        for at, term in enumerate(self.terms):
            if isinstance(term, str) and (is_missing := profiles.missing(term)).any():
                inside[np.ix_(self.needs_value[:, at] > 0, is_missing)] = False
        largest = np.abs(self.coefficients) @ np.abs(values).max(1, initial=0)
        for at in np.flatnonzero(np.abs(margins).min(1, initial=np.inf) <= _NEAR * largest).tolist():
            inside[at] = self.thresholds[at].members(profiles)
        return inside


def _form(subgroup: Membership) -> type | None:
    return type(subgroup) if isinstance(subgroup, Rule | Threshold) and not getattr(subgroup, "soft", False) else None


class Subgroups:
    """Gives what each subgroup's own `members` does, with one array operation for each kind of them."""

    def __init__(self, subgroups: Sequence[Membership]) -> None:
        self.count, forms = len(subgroups), list(map(_form, subgroups))
        places = {
            form: [at for at, its_form in enumerate(forms) if its_form is form] for form in (Rule, Threshold, None)
        }
        self.batches = [
            (places[form], batch([subgroups[at] for at in places[form]]))  # type: ignore[misc]
            for form, batch in ((Rule, _Rules), (Threshold, _Thresholds))
            if places[form]
        ]
        self.others: dict[Membership, list[int]] = {}
        for at in places[None]:
            self.others.setdefault(subgroups[at], []).append(at)

    def __len__(self) -> int:
        return self.count

    def members(self, profiles: Profiles) -> Num[np.ndarray, "subgroups cells"]:
        members = np.empty((self.count, len(profiles)), float if self.others else bool)
        for places, batch in self.batches:
            members[places] = batch.members(profiles)
        for subgroup, places in self.others.items():
            members[places] = subgroup.members(profiles)
        return members


EVERYONE = Subgroups([Rule(())])
