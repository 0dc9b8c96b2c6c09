"""What lies above each node of a forest. Every way to tree SHAP starts from it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.models.trees import Forest
from fidjax.runtime import padded, power_of_two

ByNode = Int[np.ndarray, "nodes"]
_TOP = np.iinfo(np.int32).max


class Conditions(NamedTuple):
    """A code passes if it lies from `low` to `high` and is in the set."""

    low: Int[np.ndarray, "*n"]
    high: Int[np.ndarray, "*n"]
    missing_passes: Int[np.ndarray, "*n"]
    set: Int[np.ndarray, "*n"]
    """A row of `Paths.sets`; 0 for a number."""


class Paths:
    """An edge is named by the node that it leads to. One more node, `void`, stands for no edge at all."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        nodes = forest.nodes
        self.void = len(nodes.left)
        self.inner = np.append(nodes.left >= 0, False)
        self.column = np.append(nodes.column, 0)
        self.parent = np.full(self.void + 1, self.void)
        self.levels = []
        """The splits at each depth."""
        level = forest.roots
        while len(level := level[self.inner[level]]):
            self.levels.append(level)
            self.parent[nodes.left[level]] = self.parent[nodes.right[level]] = level
            level = np.concatenate(self.children(level))
        self.splits = np.concatenate([np.zeros(0, int), *self.levels])
        self.earlier = self._earlier_edges()
        self.distinct = self._distinct_columns()
        self.conditions, self.sets = self._conditions()

    def children(self, splits: Int[np.ndarray, "n"]) -> tuple[Int[np.ndarray, "n"], Int[np.ndarray, "n"]]:
        return self.forest.nodes.left[splits], self.forest.nodes.right[splits]

    def leaves(self) -> Int[np.ndarray, "leaves"]:
        """The leaves below a split."""
        return np.flatnonzero(~self.inner & (self.parent != self.void))

    def padded_sets(self) -> Bool[np.ndarray, "sets codes"] | None:
        """As a kernel takes them. None if no split is on categories."""
        return padded(self.sets, power_of_two(len(self.sets), 4096)) if len(self.sets) > 1 else None

    def _earlier_edges(self) -> ByNode:
        """For each split, the nearest edge above it that tests the same column."""
        earlier = np.full(self.void + 1, self.void)
        split = edge = self.splits
        while len(split):
            above = self.parent[edge]
            found = (above != self.void) & (self.column[above] == self.column[split])
            earlier[split[found]] = edge[found]
            searching = ~found & (above != self.void)
            split, edge = split[searching], above[searching]
        return earlier

    def _distinct_columns(self) -> ByNode:
        """How many are tested above each node."""
        distinct = np.zeros(self.void + 1, int)
        for level in self.levels:
            for child in self.children(level):
                distinct[child] = distinct[level] + (self.earlier[level] == self.void)
        return distinct

    def _conditions(self) -> tuple[Conditions, Bool[np.ndarray, "sets codes"]]:
        """What a value must satisfy to pass its column's splits down to each edge. The forest's sets come first."""
        forest, sets = self.forest, self.forest.sets
        low, high, missing_passes, in_set = (np.full(self.void + 1, first, np.int32) for first in (0, _TOP, 1, 0))
        for level in self.levels:
            before, rank, category = self.earlier[level], forest.rank[level], forest.nodes.category[level]
            by_set = category > 0
            for is_left, child in zip((True, False), self.children(level), strict=True):
                low[child] = np.where(by_set | is_left, low[before], np.maximum(low[before], rank + 1))
                high[child] = np.where(~by_set & is_left, np.minimum(high[before], rank), high[before])
                missing_passes[child] = missing_passes[before] & (forest.nodes.missing_left[level] == is_left)
                in_set[child[by_set]] = len(sets) + np.arange(by_set.sum())
                sets = np.concatenate([sets, sets[in_set[before[by_set]]] & (sets[category[by_set]] == is_left)])
        return Conditions(low, high, missing_passes, in_set), sets

    def going_left(self, splits: Int[np.ndarray, "n"]) -> Conditions:
        """What each of these splits asks by itself."""
        nodes = self.forest.nodes
        high = np.where(nodes.category[splits] > 0, _TOP, self.forest.rank[splits])
        return Conditions(np.zeros_like(high), high, nodes.missing_left[splits], nodes.category[splits])

    @cached_property
    def _column_places(self) -> ByNode:
        """For each edge, its column's number among the distinct ones on its path, from the root down."""
        place = np.zeros(self.void + 1, int)
        for level in self.levels:
            before = self.earlier[level]
            for child in self.children(level):
                place[child] = np.where(before == self.void, self.distinct[level], place[before])
        return place

    def edges_above(self, nodes: Int[np.ndarray, "n"], width: int) -> Int[np.ndarray, "n width"]:
        """For each node, the last edge on its path that tests each column, padded with `void`.

        That edge's `conditions` include those of the earlier edges that test the same column.
        """
        edges, rows, edge = np.full((len(nodes), width), self.void), np.arange(len(nodes)), nodes
        while (has_parent := self.parent[edge] != self.void).any():
            rows, edge = rows[has_parent], edge[has_parent]
            place = self._column_places[edge]
            is_last = edges[rows, place] == self.void
            edges[rows[is_last], place[is_last]] = edge[is_last]
            edge = self.parent[edge]
        return edges

    @cached_property
    def shares(self) -> Float[np.ndarray, "nodes"]:
        """The share of each split's training cover that goes along each edge."""
        left, right = self.children(self.splits)
        share, cover = np.ones(self.void + 1), self.forest.nodes.cover
        both = cover[left] + cover[right]  # a symmetric tree has splits that no row reached
        share[left] = np.divide(cover[left], both, out=np.full(len(both), 0.5), where=both > 0)
        share[right] = 1 - share[left]
        return share

    def column_shares(self) -> Float[np.ndarray, "nodes"]:
        """The product of the shares of each edge and of those above it that test the same column."""
        share, product = self.shares, np.ones(self.void + 1)
        for level in self.levels:
            for child in self.children(level):
                product[child] = product[self.earlier[level]] * share[child]
        return product

    def means(self) -> Float[np.ndarray, "nodes"]:
        """Of the leaves below each node."""
        share, mean = self.shares, np.append(self.forest.nodes.value, 0.0)
        for level in reversed(self.levels):
            left, right = self.children(level)
            mean[level] = share[left] * mean[left] + share[right] * mean[right]
        return mean

    def splits_below(self) -> ByNode:
        """Counting the node itself."""
        count = self.inner.astype(int)
        for level in reversed(self.levels):
            left, right = self.children(level)
            count[level] += count[left] + count[right]
        return count
