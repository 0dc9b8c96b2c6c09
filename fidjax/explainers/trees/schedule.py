"""Lay a forest out as the steps that the tree SHAP kernel scans."""

import numpy as np
from jaxtyping import Float, Int

from fidjax.engine.treeshap import SEGMENT, Walk
from fidjax.models.trees import Forest
from fidjax.runtime import bucket, power_of_two

_TOP = np.iinfo(np.int32).max


class Schedule:
    """An edge is named by the node that it leads to. One more node, `void`, stands for no edge at all."""

    def __init__(self, forest: Forest, lanes: int) -> None:
        self.forest = forest
        nodes = forest.nodes
        self.void = len(nodes.left)
        self.inner = np.append(nodes.left >= 0, False)
        self.parent = np.full(self.void + 1, self.void)
        self.levels = []
        level = forest.roots
        while len(level := level[self.inner[level]]):
            self.levels.append(level)
            self.parent[nodes.left[level]] = self.parent[nodes.right[level]] = level
            level = np.concatenate([nodes.left[level], nodes.right[level]])
        self.feature = np.append(nodes.feature, 0)
        self.earlier = self._earlier_edges()
        self.tests, self.sets = self._tests()
        self._order(min(lanes, len(forest.roots)))

    def _children(self, splits: Int[np.ndarray, "n"]) -> tuple[np.ndarray, np.ndarray]:
        return self.forest.nodes.left[splits], self.forest.nodes.right[splits]

    def _earlier_edges(self) -> Int[np.ndarray, "nodes"]:
        """For each split, the nearest edge above it that tests the same feature."""
        earlier = np.full(self.void + 1, self.void)
        split = edge = np.flatnonzero(self.inner)
        while len(split):
            above = self.parent[edge]
            found = (above != self.void) & (self.feature[above] == self.feature[split])
            earlier[split[found]] = edge[found]
            searching = ~found & (above != self.void)
            split, edge = split[searching], above[searching]
        return earlier

    def _tests(self) -> tuple[Int[np.ndarray, "nodes 4"], np.ndarray | None]:
        """What a value must satisfy to pass every split on its feature down to each edge."""
        forest = self.forest
        tests = np.tile(np.array([0, _TOP, 1, 0], np.int32), (self.void + 1, 1))
        sets = forest.sets[:1]
        distinct = np.zeros(self.void + 1, int)
        for level in self.levels:
            before, rank, category = (tests[self.earlier[level]], forest.rank[level], forest.nodes.category[level])
            by_set = category > 0
            for is_left, child in zip((True, False), self._children(level), strict=True):
                after = before.copy()
                bound = np.minimum(before[:, 1], rank) if is_left else np.maximum(before[:, 0], rank + 1)
                after[~by_set, int(is_left)] = bound[~by_set]
                after[:, 2] &= forest.nodes.missing_left[level] == is_left
                after[by_set, 3] = len(sets) + np.arange(by_set.sum())
                sets = np.concatenate([sets, sets[before[by_set, 3]] & (forest.sets[category[by_set]] == is_left)])
                tests[child] = after
                distinct[child] = distinct[level] + (self.earlier[level] == self.void)
        self.distinct = int(distinct.max())
        return tests, np.resize(sets, (power_of_two(len(sets), 4096), 256)) if len(sets) > 1 else None

    def _order(self, lanes: int) -> None:
        """Go down in pre-order and up in post-order, late enough that a split's way down is done."""
        size = self.inner.astype(int)
        for level in reversed(self.levels):
            left, right = self._children(level)
            size[level] += size[left] + size[right]
        lane, down, depth, pending = np.zeros((4, self.void + 1), int)
        load = np.zeros(lanes, int)
        for root in self.forest.roots:
            lane[root] = load.argmin()
            down[root] = load[lane[root]]
            load[lane[root]] += size[root]
        for level in self.levels:
            left, right = self._children(level)
            down[left], down[right] = down[level] + 1, down[level] + 1 + size[left]
            lane[left] = lane[right] = lane[level]
            depth[left] = depth[right] = depth[level] + 1
            pending[left], pending[right] = pending[level], pending[level] + self.inner[left]
        up = down + size - 1 - depth + len(self.levels)
        self.segments = -(-(int(load.max()) + len(self.levels)) // SEGMENT)
        splits = np.flatnonzero(self.inner)
        self.down, self.up = np.full(
            (2, lanes, power_of_two(self.segments, 16 if lanes == 1 else 1) * SEGMENT), self.void
        )
        self.down[lane[splits], down[splits]] = self.up[lane[splits], up[splits]] = splits
        self.sum_slot = np.where(self.inner, pending + 2, 0)
        self.product_slot = self._product_slots()
        self.slots = bucket(int(max(self.sum_slot.max(), self.product_slot.max())) + 1, 64)

    def _product_slots(self) -> Int[np.ndarray, "nodes"]:
        """A product keeps its slot from the way down to the way up. Slot 1 takes what idle steps write."""
        slot = [0] * (self.void + 1)
        for downs, ups in zip(self.down.tolist(), self.up.tolist(), strict=True):
            free = list(range(2 * len(self.levels) + 3, 1, -1))
            for down, up in zip(downs, ups, strict=True):
                if down != self.void:
                    slot[down] = free.pop()
                if up != self.void:
                    free.append(slot[up])
        return np.array(slot)

    def shares(self, background: Int[np.ndarray, "features"] | None) -> Float[np.ndarray, "nodes"]:
        """The share of each split that goes along each edge: by training cover, or as one row goes."""
        splits = np.flatnonzero(self.inner)
        left, right = self._children(splits)
        share = np.ones(self.void + 1)
        if background is None:
            cover = self.forest.nodes.cover
            share[left] = cover[left] / (cover[left] + cover[right])
        else:
            share[left] = self.forest.goes_left(splits, background[self.feature[splits]])
        share[right] = 1 - share[left]
        return share

    def walk(self, share: Float[np.ndarray, "nodes"], dtype: type) -> tuple[Walk, float]:
        """The kernel's steps, and the forest's expected value."""
        nodes, roots = self.forest.nodes, self.forest.roots
        mean = np.append(nodes.value, 0.0)
        for level in reversed(self.levels):
            left, right = self._children(level)
            mean[level] = share[left] * mean[left] + share[right] * mean[right]
        cover, centre = np.ones(self.void + 1), mean.copy()
        for level in self.levels:
            for child in self._children(level):
                cover[child] = cover[self.earlier[level]] * share[child]
                centre[child] = centre[level]
        # Centred leaves give the same values, and keep float32 accurate under a large offset.
        value = np.where(self.inner, 1.0, mean - centre)

        down, up, above = self.down, self.up, self.parent[self.down]
        left, right = (np.append(side, self.void)[up] for side in (nodes.left, nodes.right))
        slots = [
            self.feature[above],
            self.product_slot[above],
            np.maximum(self.product_slot[down], 1),
            self.feature[up],
            self.product_slot[up],
            self.sum_slot[left],
            self.sum_slot[right],
            np.maximum(self.sum_slot[up], 1),
        ]
        edges = np.stack([self.earlier[above], down, self.earlier[up], left, right], -1)
        fields = (
            np.stack(slots, -1, dtype=np.int32),
            self.tests[edges],
            cover.astype(dtype)[edges],
            value.astype(dtype)[edges[..., 3:]],
        )
        walk = Walk._make(field.reshape(len(field), -1, SEGMENT, *field.shape[2:]) for field in fields)
        return walk, float(mean[roots].sum())
