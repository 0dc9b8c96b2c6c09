"""The rows of the table of groups: everyone, each level or band of each attribute, and each pair of those."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Levels
from fidjax.encoding.tally import Tally
from fidjax.errors import listed
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.inference.estimates import MIN_ROWS
from fidjax.notices import note

EVERYONE, OTHER = "everyone", "(other)"
_MOST_VALUES, _BANDS = 8, 4
"""A numeric attribute with more values is cut into bands."""
_MOST_LEVELS = 100
_MOST_SINGLE_GROUPS, _MOST_PAIRED_GROUPS = 2000, 1000


@dataclass(frozen=True)
class Attribute:
    """An attribute's levels or bands. One more place holds any other level."""

    name: str
    conditions: list[Interval | Levels]
    guests: tuple[int, ...] = ()
    host: int = 0
    """The places of a few people, and the place that they count in."""

    @classmethod
    def of(cls, cells: Profiles, name: str, mass: Float[np.ndarray, "cells"]) -> "Attribute":
        values, missing = cells.columns[name], Levels(name, (None,))
        if name in cells.levels:
            levels, totals = cells.levels[name], np.bincount(values + 1, mass)[1:]
            if len(totals) > _MOST_LEVELS:
                note(f"The table of groups has the {_MOST_LEVELS} commonest levels of {name!r}, and pools the rest.")
            kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_LEVELS])
            return cls(name, [*(Levels(name, (levels[at],)) for at in kept), missing])
        distinct, is_date = np.unique(values[~np.isnan(values)]), name in cells.dates
        if len(distinct) <= _MOST_VALUES and not is_date:
            return cls(name, [*(Levels(name, (float(value),)) for value in distinct), missing])
        edges = [None, *edges_of(cells, name, mass, _BANDS).tolist(), None]
        return cls(name, [*(Interval(name, low, high, is_date) for low, high in itertools.pairwise(edges)), missing])

    @property
    def size(self) -> int:
        return len(self.conditions) + 1

    def places(self, profiles: Profiles) -> Int[np.ndarray, "rows"]:
        distinct, index = Profiles({self.name: profiles.columns[self.name]}, profiles.levels).distinct()
        holds = [*(condition.holds(distinct) for condition in self.conditions), np.ones(len(distinct), bool)]
        return np.argmax(holds, 0)[index]

    def pooled(self, people: Float[np.ndarray, "places"]) -> "Attribute":
        """Everyone's sum less the other levels' would give away a few people, so they join the largest level."""
        is_small = np.append(people[:-1] < MIN_ROWS, True)
        if is_small.all() or not 0 < people[is_small].sum() < FEWEST_PEOPLE:
            return self
        return replace(self, guests=tuple(np.flatnonzero(is_small)), host=int(people[:-1].argmax()))

    def after_pooling(self, places: Int[np.ndarray, "cells"]) -> Int[np.ndarray, "cells"]:
        return np.where(np.isin(places, self.guests), self.host, places)

    def labels(self) -> list[str | None]:
        labels: list[str | None] = [*map(str, self.conditions), None]
        if self.guests and isinstance(host := self.conditions[self.host], Levels):
            labels[self.host] = str(Levels(self.name, (*host.levels, OTHER)))
        elif self.guests:
            labels[self.host] = f"({labels[self.host]} or {OTHER})"
        return labels


@dataclass(frozen=True)
class Groupings:
    """As `measure` takes them. It reads profiles that hold each attribute's place."""

    attributes: dict[str, Attribute]
    names: list[tuple[str, ...]]
    """Of each grouping's attributes: none for everyone, one, or a pair."""

    @classmethod
    def of(cls, cells: Tally) -> "Groupings":
        mass = cells.counts.mass
        attributes = {name: Attribute.of(cells.profiles, name, mass) for name in cells.profiles.columns}
        singles = _with_room([(name,) for name in attributes], attributes, _MOST_SINGLE_GROUPS, "levels")
        attributes = {name: attributes[name] for (name,) in singles}
        pairs = _with_room([*itertools.combinations(attributes, 2)], attributes, _MOST_PAIRED_GROUPS, "pairs of levels")
        return cls(attributes, [(), *singles, *pairs])

    def _shape(self, names: tuple[str, ...]) -> list[int]:
        return [self.attributes[name].size for name in names]

    def __len__(self) -> int:
        return sum(math.prod(self._shape(names)) for names in self.names)

    def places(self, profiles: Profiles) -> Profiles:
        places = {name: attribute.places(profiles) for name, attribute in self.attributes.items()}
        return Profiles(places, {}, rows=len(profiles))

    def _numbers(self, names: tuple[str, ...], places: list[Int[np.ndarray, "cells"]], cells: int) -> np.ndarray:
        """Of the groups within one grouping."""
        pooled = [self.attributes[name].after_pooling(place) for name, place in zip(names, places, strict=True)]
        return np.ravel_multi_index(pooled, self._shape(names)) if names else np.zeros(cells, int)

    @property
    def _starts(self) -> Int[np.ndarray, "groupings"]:
        return np.cumsum([0, *(math.prod(self._shape(names)) for names in self.names[:-1])])

    def groups_of(self, places: Profiles) -> Int[np.ndarray, "groupings cells"]:
        within = [self._numbers(names, [places.columns[name] for name in names], len(places)) for names in self.names]
        return np.array(within) + self._starts[:, None]

    def members(self, profiles: Profiles) -> Bool[np.ndarray, "groups cells"]:
        members = np.zeros((len(self), len(profiles)), bool)
        members[self.groups_of(profiles), np.arange(len(profiles))] = True
        return members

    def pooled(self, people: Float[np.ndarray, "groups"]) -> "Groupings":
        singles = zip(self.attributes.values(), self._starts[1:], strict=False)
        pooled = {one.name: one.pooled(people[start : start + one.size]) for one, start in singles}
        return replace(self, attributes=pooled)

    def hosts(self) -> Int[np.ndarray, "groups"]:
        """The group that each counts in, once a few people are pooled."""
        within = (
            self._numbers(names, [axis.ravel() for axis in np.indices(self._shape(names))], 1) for names in self.names
        )
        return np.concatenate([start + numbers for start, numbers in zip(self._starts, within, strict=True)])

    def table(self) -> pd.DataFrame:
        """Each group's `attributes` and `subgroup`, and the number of those attributes as its `depth`."""
        rows = [
            (" × ".join(names) or EVERYONE, " and ".join(labels) or EVERYONE if all(labels) else OTHER, len(names))  # type: ignore[arg-type]
            for names in self.names
            for labels in itertools.product(*(self.attributes[name].labels() for name in names))
        ]
        return pd.DataFrame(rows, columns=["attributes", "subgroup", "depth"])


def _with_room(
    groupings: list[tuple[str, ...]], attributes: dict[str, Attribute], room: int, what: str
) -> list[tuple[str, ...]]:
    """The groupings that fit. The ones with the fewest groups get room first."""
    sizes = pd.Series([math.prod(attributes[name].size - 2 for name in names) for names in groupings], dtype=int)
    fits = (sizes.sort_values(kind="stable").cumsum() <= room).sort_index()
    if left_out := [" × ".join(names) for names in itertools.compress(groupings, ~fits)]:
        note(f"The table of groups has room for {room:,} {what}. It lacks {listed(left_out, 3)}.")
    return list(itertools.compress(groupings, fits))
