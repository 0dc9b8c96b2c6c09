"""Choose which subtrees become tables, and leave the rest to the walk, by the estimated time of each.

The costs are nanoseconds on one core of a CPU. Only their ratios matter, and only for speed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.engine.treetables import MAX_BITS
from fidjax.explainers.trees.leaves import LEAST_FEATURES
from fidjax.explainers.trees.paths import ByNode, Paths
from fidjax.models.trees import Forest

_INDEX = 2.0
"""To find a row's place in a table."""
_LOOKUP = 1.4
_CACHE_MISS = 0.001
"""What each entry of a column adds to a lookup in it."""
_BUILD = 20.0
"""To add one leaf to one entry."""
_WALK = 1.5
"""For one row, split and quadrature node."""
_LEAF = 2.0
"""For one row, leaf and feature on its path, against a background."""
_LEAF_AND_BACKGROUND_ROW = 0.16
"""What each background row adds to that."""
_COMPILE = 1.5e9
"""Of a kernel."""
_TABLE_BYTES = 4096
"""Beside its entries: its tests, and a block of rows' places in it."""


class Workload(NamedTuple):
    rows: float
    """As many as one core would explain in the time that the device takes for the real ones."""
    background_rows: int | None
    """The distinct ones."""
    nodes: int
    """Of the walk's quadrature."""
    room: int
    """Bytes for the tables."""


class Plan(NamedTuple):
    tabled: Int[np.ndarray, "tables"]
    """The root of each table's subtree."""
    walked: Bool[np.ndarray, "nodes"]
    """The splits that are left."""
    seconds: float
    size: float
    """The tables' bytes."""

    def walked_forest(self, forest: Forest) -> Forest:
        """In which whatever the tables hold is a leaf of 0."""
        nodes, walked = forest.nodes, self.walked[:-1]
        value = np.where(nodes.left < 0, nodes.value, 0.0)
        value[self.tabled] = 0
        pruned = nodes._replace(left=np.where(walked, nodes.left, -1), value=value)
        return replace(forest, nodes=pruned, roots=forest.roots[walked[forest.roots]])


def own_tests(paths: Paths) -> ByNode:
    """The distinct splits in each node's subtree."""
    splits = paths.splits_below()
    return np.log2(splits + 1).round().astype(int) if paths.forest.is_symmetric else splits


def _split_time(paths: Paths, job: Workload) -> float:
    """For one row and a split that is in no table: to walk it or, against a background, to add its share of leaves."""
    if job.background_rows is None:
        return _WALK * job.nodes
    features = paths.distinct[paths.leaves()].clip(LEAST_FEATURES).sum() / max(len(paths.splits), 1)
    return features * (_LEAF + _LEAF_AND_BACKGROUND_ROW * job.background_rows)


class _Prices(NamedTuple):
    """Of one table for each node's whole subtree, and of walking one split."""

    time: Float[np.ndarray, "nodes"]
    size: Float[np.ndarray, "nodes"]
    split: float

    @classmethod
    def of(cls, paths: Paths, job: Workload) -> "_Prices":
        bits = paths.distinct + own_tests(paths)
        entries = 2.0 ** bits.clip(max=MAX_BITS)
        columns = np.minimum(bits, len(np.unique(paths.column[paths.splits])))
        reading = job.rows * (_INDEX + columns * (_LOOKUP + _CACHE_MISS * entries))
        building = _BUILD * (paths.splits_below() + 1) * columns * entries
        time = np.where(bits <= MAX_BITS, reading + building, np.inf)
        return cls(time, 4 * columns * entries + _TABLE_BYTES, job.rows * _split_time(paths, job))


def _cheapest(paths: Paths, prices: _Prices, byte_price: float, may_walk: bool) -> Plan:
    one_table = prices.time + byte_price * prices.size
    # The least cost of each subtree from tables alone; and given that the walk comes to it, which takes a leaf free.
    by_tables, by_either = one_table.copy(), np.zeros(len(one_table))
    for level in reversed(paths.levels):
        left, right = paths.children(level)
        by_tables[level] = np.minimum(one_table[level], by_tables[left] + by_tables[right])
        walking = prices.split + by_either[left] + by_either[right] if may_walk else np.inf
        by_either[level] = np.minimum(by_tables[level], walking)
    walked, needs_tables = np.zeros((2, len(one_table)), bool)
    is_open = np.zeros(len(one_table), bool)
    is_open[paths.forest.roots] = True
    for level in paths.levels:
        walked[level] = is_open[level] & (by_either[level] < by_tables[level])
        needs_tables[level] |= is_open[level] & ~walked[level]
        for child in paths.children(level):
            is_open[child] = walked[level]
            needs_tables[child] = needs_tables[level] & (by_tables[level] < one_table[level])
    tabled = np.flatnonzero(needs_tables & (by_tables == one_table))
    time = prices.time[tabled].sum() + prices.split * walked.sum() + _COMPILE * (bool(len(tabled)) + bool(walked.any()))
    return Plan(tabled, walked, time / 1e9, prices.size[tabled].sum())


def _fitting(paths: Paths, prices: _Prices, room: int, may_walk: bool, limit: float) -> Plan | None:
    """Bytes get dearer until the tables fit. That only makes the plan slower, so it ends past `limit` seconds."""
    for byte_price in (0, *prices.split / room * 2.0 ** np.arange(6, 36)):
        plan = _cheapest(paths, prices, byte_price, may_walk)
        if not np.isfinite(plan.seconds) or plan.seconds > limit:
            return None
        if plan.size <= room:
            return plan
    return None


def is_walkable(forest: Forest) -> bool:
    """The walk takes each column for a feature."""
    return len(np.unique(forest.owner)) == len(forest.owner)


def choose_plan(paths: Paths, job: Workload) -> Plan | None:
    """None if the forest can be neither walked nor tabled within the room."""
    prices = _Prices.of(paths, job)
    if not is_walkable(paths.forest):
        return _fitting(paths, prices, job.room, may_walk=False, limit=np.inf)
    walk_alone = Plan(np.zeros(0, int), paths.inner, (prices.split * len(paths.splits) + _COMPILE) / 1e9, 0)
    plans = [_fitting(paths, prices, job.room, may_walk, walk_alone.seconds) for may_walk in (False, True)]
    return min(filter(None, [*plans, walk_alone]), key=lambda plan: plan.seconds)
