"""An attribute cut into bins, and the conditions on it that a rule may use."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Interval, Level, Levels, shortest_decimal
from fidjax.notices import note

MAX_BINS = 128
MAX_LEVEL_BINS = 256
"""Every level that could be a subgroup by itself is among so many. Sets of the rarer ones would mostly fit noise."""
MAX_SUBSETS = 1024
"""Up to this many sets of levels are listed; past it, a set is one level, all but one, or the best by mean."""


def edge_between(low: float, high: float, is_date: bool) -> float:
    """A limit in [low, high) that is easy to read: a round number, or else a day that is in the table."""
    return float(low) if is_date else shortest_decimal(low, high, low)


def edges_of(profiles: Profiles, name: str, weights: Float[np.ndarray, "n"], bins: int) -> Float[np.ndarray, "e"]:
    """Limits that part an attribute into at most `bins` bins of about equal weight, as (low, high]."""
    values, is_date = profiles.columns[name], name in profiles.dates
    present = ~np.isnan(values)
    distinct, index = np.unique(values[present], return_inverse=True)
    if len(distinct) <= bins:
        return np.array([edge_between(low, high, is_date) for low, high in itertools.pairwise(distinct)])
    reached = np.bincount(index, weights[present]).cumsum() / weights[present].sum()
    wanted = np.arange(1, bins) / bins
    low, high = (np.searchsorted(reached, wanted + shift / bins).clip(max=len(distinct) - 2) for shift in (0, 0.2))
    return np.unique([edge_between(distinct[a], distinct[b + 1], is_date) for a, b in zip(low, high, strict=True)])


@dataclass(frozen=True)
class Bins:
    attribute: str
    codes: Int[np.ndarray, "cells"]
    count: int
    whole: bool
    """Whether every distinct value has a bin of its own."""
    edges: Float[np.ndarray, "edges"] | None = None
    """Of a numeric attribute. A bin after those that they make holds the missing values."""
    levels: tuple[Level, ...] = ()
    """Of any other. A bin after these holds all other levels."""
    is_date: bool = False

    @classmethod
    def of(cls, profiles: Profiles, name: str, share: Float[np.ndarray, "cells"]) -> "Bins":
        values = profiles.columns[name]
        distinct, codes = np.unique(values, return_inverse=True)
        if name in profiles.levels:
            levels: list[Level] = [None if code < 0 else profiles.levels[name][code] for code in distinct]
        elif np.isfinite(distinct).sum() <= 2 and name not in profiles.dates:
            levels = [None if np.isnan(value) else float(value) for value in distinct]
        else:
            edges = edges_of(profiles, name, share, MAX_BINS)
            codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
            count = max(int(codes.max()), len(edges)) + 1
            return cls(name, codes, count, count == len(distinct), edges, is_date=name in profiles.dates)
        if len(levels) > MAX_LEVEL_BINS:
            note(f"Rules tell apart the {MAX_LEVEL_BINS - 1} commonest levels of {name!r}, and pool the rest.")
        return cls(name, codes, len(levels), True, levels=tuple(levels))._commonest(share, MAX_LEVEL_BINS)

    def _commonest(self, share: Float[np.ndarray, "cells"], count: int) -> "Bins":
        if self.count <= count:
            return self
        mass = np.bincount(self.codes, share)[: len(self.levels)]
        kept = np.sort(np.argsort(-mass, kind="stable")[: count - 1])
        place = np.full(self.count, count - 1)
        place[kept] = np.arange(count - 1)
        return Bins(self.attribute, place[self.codes], count, False, levels=tuple(self.levels[at] for at in kept))

    def thinned(self, share: Float[np.ndarray, "cells"], count: int) -> tuple["Bins", Int[np.ndarray, "bins"]]:
        """At most about `count` bins, and the place of each present bin among them."""
        thin = self
        if self.edges is None:
            thin = self._commonest(share, count)
        elif (ordered := len(self.edges) + 1) > count:
            reached = np.bincount(self.codes, share, ordered)[:ordered].cumsum()
            kept = np.unique(np.searchsorted(reached, reached[-1] * np.arange(1, count) / count).clip(max=ordered - 2))
            place = np.searchsorted(np.append(kept, ordered - 1), np.arange(self.count))
            codes, edges = place[self.codes], self.edges[kept]
            return replace(self, codes=codes, count=int(place[-1]) + 1, whole=False, edges=edges), place
        place = np.arange(self.count)
        place[self.codes] = thin.codes
        return thin, place

    def all_subsets(self, most: int = MAX_SUBSETS) -> bool:
        return self.edges is not None or 2**self.count <= most

    def runs(self) -> Int[np.ndarray, "conditions 2"]:
        """A numeric attribute's `conditions`, as the first bin and the one after the last."""
        assert self.edges is not None
        known = len(self.edges) + 1
        start, last = np.triu_indices(known)
        ends = (start > 0) * 1 + (last + 1 < known)
        intervals = np.column_stack([start, last + 1])[np.argsort(ends, kind="stable")]
        # Without missing values, the first interval is no condition at all.
        return np.vstack([(0, self.count), (known, self.count), intervals]) if self.count > known else intervals

    def conditions(self, most: int = MAX_SUBSETS) -> Bool[np.ndarray, "conditions bins"]:
        """No condition at all comes first, and simple ones before others."""
        places = np.arange(self.count)
        if self.edges is not None:
            start, stop = self.runs().T
            return (places >= start[:, None]) & (places < stop[:, None])
        if self.all_subsets(most):
            listed = (np.arange(1, 2**self.count - 1)[:, None] >> places & 1).astype(bool)
            listed = listed[np.argsort(listed.sum(1), kind="stable")]
        else:
            listed = np.vstack([np.eye(self.count, dtype=bool), ~np.eye(self.count, dtype=bool)])
        return np.vstack([np.ones(self.count, bool), listed])

    def names_the_others(self, chosen: Bool[np.ndarray, "*conditions bins"]) -> Bool[np.ndarray, "*conditions"]:
        """Whether a set of levels is told by those that it leaves out."""
        if self.count > len(self.levels):
            return chosen[..., self.count - 1]
        return chosen[..., : self.count].sum(-1) > max(3, self.count / 2)

    def condition(self, chosen: Bool[np.ndarray, "bins"]) -> Interval | Levels:
        inside = np.flatnonzero(chosen[: self.count])
        if self.edges is None:
            excluded = bool(self.names_the_others(chosen))
            named = [level for level, taken in zip(self.levels, chosen, strict=False) if taken != excluded]
            return Levels(self.attribute, tuple(sorted(named, key=lambda level: level is None)), excluded)
        if inside[0] > len(self.edges):
            return Levels(self.attribute, (None,))
        limits = [None, *self.edges.tolist(), None]
        return Interval(self.attribute, limits[inside[0]], limits[inside[-1] + 1], self.is_date)
