"""Lay a forest out as the steps that the tree SHAP kernel scans."""

import numpy as np
from jaxtyping import Int

from fidjax.engine.treeshap import SEGMENT, Walk
from fidjax.explainers.trees.paths import Paths
from fidjax.runtime import bucket, power_of_two


class Schedule:
    def __init__(self, paths: Paths, lanes: int) -> None:
        self.paths, self.void = paths, paths.void
        self.tests = np.stack(paths.conditions, -1)
        self._order(min(lanes, len(paths.forest.roots)))

    def _order(self, lanes: int) -> None:
        """Go down in pre-order and up in post-order, late enough that a split's way down is done."""
        paths, size = self.paths, self.paths.splits_below()
        lane, down, depth, pending = np.zeros((4, self.void + 1), int)
        load = np.zeros(lanes, int)
        for root in paths.forest.roots:
            lane[root] = load.argmin()
            down[root] = load[lane[root]]
            load[lane[root]] += size[root]
        for level in paths.levels:
            left, right = paths.children(level)
            down[left], down[right] = down[level] + 1, down[level] + 1 + size[left]
            lane[left] = lane[right] = lane[level]
            depth[left] = depth[right] = depth[level] + 1
            pending[left], pending[right] = pending[level], pending[level] + paths.inner[left]
        up = down + size - 1 - depth + len(paths.levels)
        self.segments = -(-(int(load.max()) + len(paths.levels)) // SEGMENT)
        splits = paths.splits
        padded_segments = power_of_two(self.segments, 16) if lanes == 1 else bucket(self.segments, 2)
        self.down, self.up = np.full((2, lanes, padded_segments * SEGMENT), self.void)
        self.down[lane[splits], down[splits]] = self.up[lane[splits], up[splits]] = splits
        self.sum_slot = np.where(paths.inner, pending + 2, 0)
        self.product_slot = self._product_slots()
        self.slots = bucket(int(max(self.sum_slot.max(), self.product_slot.max())) + 1, 64)

    def _product_slots(self) -> Int[np.ndarray, "nodes"]:
        """A product keeps its slot from the way down to the way up. Slot 1 takes what idle steps write."""
        slot = [0] * (self.void + 1)
        for downs, ups in zip(self.down.tolist(), self.up.tolist(), strict=True):
            free = list(range(2 * len(self.paths.levels) + 3, 1, -1))
            for down, up in zip(downs, ups, strict=True):
                if down != self.void:
                    slot[down] = free.pop()
                if up != self.void:
                    free.append(slot[up])
        return np.array(slot)

    def walk(self, dtype: type) -> Walk:
        """The kernel's steps."""
        paths, nodes = self.paths, self.paths.forest.nodes
        mean, cover = paths.means(), paths.column_shares()
        centre = mean.copy()
        for level in paths.levels:
            for child in paths.children(level):
                centre[child] = centre[level]
        # Leaves less their tree's mean give the same values, with less rounding.
        value = np.where(paths.inner, 1.0, mean - centre)

        down, up, above = self.down, self.up, paths.parent[self.down]
        left, right = (np.append(side, self.void)[up] for side in (nodes.left, nodes.right))
        slots = [
            paths.column[above],
            self.product_slot[above],
            np.maximum(self.product_slot[down], 1),
            paths.column[up],
            self.product_slot[up],
            self.sum_slot[left],
            self.sum_slot[right],
            np.maximum(self.sum_slot[up], 1),
        ]
        edges = np.stack([paths.earlier[above], down, paths.earlier[up], left, right], -1)
        fields = (
            np.stack(slots, -1, dtype=np.int32),
            self.tests[edges],
            cover.astype(dtype)[edges],
            value.astype(dtype)[edges[..., 3:]],
        )
        return Walk._make(field.reshape(len(field), -1, SEGMENT, *field.shape[2:]) for field in fields)
