"""Describe each table's subtree by its tests, and each of its leaves by the answers that lead to it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.engine.treeshap import MISSING
from fidjax.engine.treetables import MAX_BITS
from fidjax.explainers.trees.paths import ByNode, Conditions, Paths
from fidjax.explainers.trees.plan import own_tests
from fidjax.models.trees import Codes


class TableLeaves(NamedTuple):
    """A leaf's features stand where their first tests stand in its table."""

    table: Int[np.ndarray, "leaves"]
    value: Float[np.ndarray, "leaves"]
    wanted: Int[np.ndarray, "leaves"]
    """The answers on the way to it, as bits."""
    masks: Int[np.ndarray, "leaves bits"]
    """The bits of each feature's tests on that way; 0 where there is no such feature."""
    shares: Float[np.ndarray, "leaves bits"]
    """Of the training rows that pass them."""


class _Placed(NamedTuple):
    table: ByNode
    """-1 outside all."""
    bit: ByNode
    """Of a split."""


def _placed(paths: Paths, roots: Int[np.ndarray, "tables"]) -> _Placed:
    """A table's first bits are the columns above its root, and its own splits follow from left to right."""
    table, bit, below = np.full(paths.void + 1, -1), paths.distinct.copy(), paths.splits_below()
    table[roots] = np.arange(len(roots))
    for level in paths.levels:
        inside = level[table[level] >= 0]
        left, right = paths.children(inside)
        table[left] = table[right] = table[inside]
        bit[left] = bit[inside] + 1
        bit[right] = bit[left] + (0 if paths.forest.is_symmetric else below[left])
    return _Placed(table, bit)


class Subtrees:
    def __init__(self, paths: Paths, roots: Int[np.ndarray, "tables"]) -> None:
        self.paths, self.roots = paths, roots
        self.bits = (paths.distinct + own_tests(paths))[roots]
        self._placed, self._above = _placed(paths, roots), paths.edges_above(roots, MAX_BITS)
        self.is_test = np.arange(MAX_BITS) < self.bits[:, None]
        self.column, self.conditions = self._tests()
        self.feature = paths.forest.owner[self.column]
        self.first_test = (self.feature[:, :, None] == self.feature[:, None]).argmax(-1)
        """For each test, the table's first one on the same feature."""

    def _tests(self) -> tuple[Int[np.ndarray, "tables bits"], Conditions]:
        paths, (table, bit) = self.paths, self._placed
        splits = paths.splits[table[paths.splits] >= 0]
        column = paths.column[paths.parent[self._above]]
        column[table[splits], bit[splits]] = paths.column[splits]
        conditions = Conditions(*(field[self._above] for field in paths.conditions))
        for field, asked in zip(conditions, paths.going_left(splits), strict=True):
            field[table[splits], bit[splits]] = asked
        # The bits that a table does not use stay 0.
        conditions.high[~self.is_test], conditions.missing_passes[~self.is_test] = -1, 0
        return column, conditions

    @property
    def has_column(self) -> Bool[np.ndarray, "tables bits"]:
        """A table has a column for the first test on each feature."""
        return self.is_test & (self.first_test == np.arange(MAX_BITS))

    def leaves(self) -> TableLeaves:
        """The tables' leaves, without those of value 0, which add nothing."""
        paths, (table_of, bit_of), nodes = self.paths, self._placed, self.paths.forest.nodes
        found = np.flatnonzero((table_of[:-1] >= 0) & (nodes.left < 0) & (nodes.value != 0))
        table, share = table_of[found], paths.shares
        wanted = 2 ** paths.distinct[self.roots[table]] - 1
        masks, shares = np.zeros((len(found), MAX_BITS), int), np.ones((len(found), MAX_BITS))

        def add_test(leaves: np.ndarray, bit: np.ndarray | int, passing: np.ndarray) -> None:
            place = leaves, self.first_test[table[leaves], bit]
            masks[place] |= 1 << bit
            shares[place] *= passing

        column_share = paths.column_shares()
        for bit, edges in enumerate(self._above[table].T):
            leaves = np.flatnonzero(edges != paths.void)
            add_test(leaves, bit, column_share[edges[leaves]])
        leaves, edge = np.arange(len(found)), found
        while (is_below_root := edge != self.roots[table[leaves]]).any():
            leaves, edge = leaves[is_below_root], edge[is_below_root]
            split = paths.parent[edge]
            add_test(leaves, bit_of[split], share[edge])
            wanted[leaves] |= (nodes.left[split] == edge) << bit_of[split]
            edge = split
        return TableLeaves(table, nodes.value[found], wanted, masks, shares)

    def indexes(self, tables: Int[np.ndarray, "some"], codes: Codes) -> Int[np.ndarray, "some rows"]:
        """Each row's place in these tables, as the kernel finds it."""
        index, sets = np.zeros((len(tables), len(codes)), np.int32), self.paths.sets
        for bit in range(self.bits[tables].max()):
            code = codes.T[self.column[tables, bit]]
            low, high, missing_passes, in_set = (field[tables, bit, None] for field in self.conditions)
            passes = (code >= low) & (code <= high)
            if in_set.any():
                passes &= sets[in_set, code.clip(0, sets.shape[1] - 1)]
            index |= (passes | ((code == MISSING) & (missing_passes > 0))).astype(np.int32) << bit
        return index
