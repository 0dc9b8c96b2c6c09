"""Subgroups in the user's names and units. Each prints exactly the numbers that it tests."""

import functools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from fidjax.encoding.profiles import Profiles
from fidjax.tables.dates import day_text
from fidjax.types import Json

Level = str | float | None
"""A category's name, or a number. None stands for a missing value."""


def number(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value) + 0.0).removesuffix(".0")


def shortest_decimal(low: float, high: float, near: float) -> float:
    """The number with the fewest digits in [low, high), as close to `near` as that allows."""
    top = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    for places in range(-top, 18 - top):
        for guess in (near, (low + high) / 2):
            if low <= (value := round(float(guess), places)) < high:
                return value
    return float(low)


def days_between(low: float | None, high: float | None) -> str:
    """For low < day ≤ high, where one of the two may be None."""
    if high is None:
        return f"after {day_text(cast(float, low))}"
    if low is None:
        return f"up to {day_text(high)}"
    first, last = day_text(low + 1), day_text(high)
    return f"on {last}" if first == last else f"from {first} to {last}"


@functools.lru_cache(maxsize=1024)
def _quoted(text: str) -> str:
    """Quote a name that could be mistaken for part of a condition."""
    plain = text and text == text.strip() and not re.search(r'[,{}\[\]"\x00-\x1f]| and | or |^\(missing\)$', text)
    return text if plain else json.dumps(text, ensure_ascii=False)


@dataclass(frozen=True)
class Interval:
    """low < value ≤ high, where None is no limit. A missing value is outside."""

    attribute: str
    low: float | None
    high: float | None
    is_date: bool = False
    """Then the limits are days since 1970."""

    def holds(self, profiles: Profiles) -> Bool[np.ndarray, "rows"]:
        values = profiles.columns[self.attribute]
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return (values > low) & (values <= high)

    def __str__(self) -> str:
        name = _quoted(self.attribute)
        if self.low is None and self.high is None:
            return f"{name} is not missing"
        if self.is_date:
            return f"{name} {days_between(self.low, self.high)}"
        if self.high is None:
            return f"{name} > {number(cast(float, self.low))}"
        if self.low is None and len(strict := number(np.nextafter(self.high, np.inf))) < len(number(self.high)) / 3:
            return f"{name} < {strict}"  # the same test, in far fewer digits
        return f"{'' if self.low is None else number(self.low) + ' < '}{name} ≤ {number(self.high)}"


@dataclass(frozen=True)
class Levels:
    """The value is one of `levels` or, if `excluded`, none of them."""

    attribute: str
    levels: tuple[Level, ...]
    excluded: bool = False

    def holds(self, profiles: Profiles) -> Bool[np.ndarray, "rows"]:
        values, wanted = profiles.columns[self.attribute], set(self.levels)
        if self.attribute in profiles.levels:
            inside = np.array([level in wanted for level in (*profiles.levels[self.attribute], None)])[values]
        else:
            inside = np.isin(values, np.array(list(wanted - {None}))) | (np.isnan(values) & (None in wanted))
        return inside != self.excluded

    def __str__(self) -> str:
        name = _quoted(self.attribute)
        if self.levels == (None,):
            return f"{name} is {'not ' * self.excluded}missing"
        words = ["(missing)" if v is None else _quoted(v) if isinstance(v, str) else number(v) for v in self.levels]
        if len(words) == 1:
            return f"{name} {'≠' if self.excluded else '='} {words[0]}"
        return f"{name} {'not ' * self.excluded}in {{{', '.join(words)}}}"


def is_multiple(values: Float[np.ndarray, "n"], step: float | Float[np.ndarray, "steps 1"]) -> np.ndarray:
    """With room for values that were stored in single precision."""
    steps = values / step
    return np.abs(steps - np.round(steps)) <= 1e-9 + 2e-7 * np.abs(steps)


@dataclass(frozen=True)
class Multiples:
    """The value is a multiple of `step`, and not 0. It marks a flaw's rows, and is part of no rule."""

    attribute: str
    step: float

    def holds(self, profiles: Profiles) -> Bool[np.ndarray, "rows"]:
        values = profiles.columns[self.attribute]
        return is_multiple(values, self.step) & (values != 0)

    def __str__(self) -> str:
        return f"{_quoted(self.attribute)} is a multiple of {number(self.step)}"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Interval | Levels, ...]

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        inside = np.ones(len(profiles))
        for condition in self.conditions:
            inside *= condition.holds(profiles)
        return inside

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


@dataclass(frozen=True)
class Union:
    """Any of these rules holds."""

    rules: tuple[Rule, ...]

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        return np.maximum.reduce([rule.members(profiles) for rule in self.rules])

    def __str__(self) -> str:
        return ", or ".join(map(str, self.rules))


Term = str | Levels
"""A numeric attribute, which counts as 0 where it is missing; or a condition, which counts as 0 or 1."""


def term_values(term: Term, profiles: Profiles) -> Float[np.ndarray, "rows"]:
    if isinstance(term, Levels):
        return term.holds(profiles).astype(float)
    return np.where(profiles.missing(term), 0.0, profiles.columns[term])


@dataclass(frozen=True)
class Threshold:
    """Σ coefficient·term > cut or, if `soft`, the sigmoid of their difference."""

    terms: tuple[tuple[float, Term], ...]
    cut: float
    soft: bool = False
    gaps: tuple[str, ...] = ()
    """The numeric attributes among the terms that had missing values. A row that lacks any other is outside."""
    dates: tuple[str, ...] = ()
    """The attributes whose values are days since 1970."""

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        score = np.zeros(len(profiles))
        for coefficient, term in self.terms:
            score += coefficient * term_values(term, profiles)
        inside = expit(score - self.cut) if self.soft else (score > self.cut).astype(float)
        for _, term in self.terms:
            if isinstance(term, str) and term not in self.gaps:
                inside[profiles.missing(term)] = 0
        return inside

    def __str__(self) -> str:
        if len(self.terms) == 1 and self.dates and not (self.soft or self.gaps):
            slope, edge = self.terms[0][0], self.cut / self.terms[0][0]
            low, high = (edge, None) if slope > 0 else (None, math.ceil(edge) - 1)
            return str(Interval(self.dates[0], low, high, is_date=True))
        # Negating both sides is exact, and spares the reader a leading minus.
        sign = -1 if self.terms and self.terms[0][0] < 0 and not self.soft else 1
        text = ""
        for coefficient, term in self.terms:
            factor = "" if abs(coefficient) == 1 else f"{number(abs(coefficient))}·"
            name = f"[{term}]" if isinstance(term, Levels) else _quoted(term)
            name = f"days({name})" if term in self.dates else name
            text += f" {'+' if sign * coefficient > 0 else '−'} {factor}{name}"
        text = text.removeprefix(" + ").strip()
        if self.soft:
            text = f"sigmoid({text} {'−' if self.cut > 0 else '+'} {number(abs(self.cut))})"
        else:
            text = f"{text} {'>' if sign > 0 else '<'} {number(sign * self.cut)}"
        return f"{text} (missing {', '.join(self.gaps)} counts as 0)" if self.gaps else text


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A user's own subgroup, by its membership of each profile that the audit's rows have. It may be soft.

    Only its `wording` is printed and saved, and judges any other profile.
    """

    profiles: Profiles
    shares: Float[np.ndarray, "profiles"]
    wording: Rule | Threshold | Union
    overlap: float

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        selected = replace(profiles, columns={name: profiles.columns[name] for name in self.profiles.columns})
        cells, index = (self.profiles + selected).distinct()
        shares = np.full(len(cells), np.nan)
        shares[index[: len(self.shares)]] = self.shares
        members = shares[index[len(self.shares) :]]
        return (
            np.where(np.isnan(members), self.wording.members(profiles), members) if np.isnan(members).any() else members
        )

    def __str__(self) -> str:
        return f"roughly {self.wording} ({math.floor(100 * self.overlap)}% overlap)"


Subgroup = Rule | Threshold | Union | Tabulated
_TYPES = {kind.__name__.lower(): kind for kind in (Interval, Levels, Multiples, Rule, Threshold, Union)}


def _named_levels(part: object) -> Iterator[tuple[str, str]]:
    """Each category that a subgroup, or any tuple of them, names; after its attribute."""
    if isinstance(part, Levels):
        yield from ((part.attribute, level) for level in part.levels if isinstance(level, str))
    for inner in vars(part).values() if isinstance(part, Subgroup) else part if isinstance(part, tuple) else ():
        yield from _named_levels(inner)


def levels_by_attribute(*subgroups: Subgroup | Interval | Levels | Multiples | None) -> dict[str, set[str]]:
    levels = defaultdict(set)
    for attribute, level in _named_levels(subgroups):
        levels[attribute].add(level)
    return dict(levels)


def to_plain(part: object) -> Json:
    """A subgroup as lists, dicts and numbers."""
    if isinstance(part, Tabulated):
        return to_plain(part.wording)
    if isinstance(part, Interval | Levels | Multiples | Subgroup):
        return {"type": type(part).__name__.lower(), **{key: to_plain(field) for key, field in vars(part).items()}}
    return [to_plain(item) for item in part] if isinstance(part, tuple) else part


def from_plain(part: Json) -> Json:
    if isinstance(part, dict):
        return _TYPES[part["type"]](**{key: from_plain(value) for key, value in part.items() if key != "type"})
    return tuple(map(from_plain, part)) if isinstance(part, list) else part
