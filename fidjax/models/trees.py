"""Any library's trees as plain arrays, with rows coded so that they branch as the model does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.engine.ranks import rank_codes
from fidjax.engine.treeshap import MISSING
from fidjax.types import ModelInput

Codes = Int[np.ndarray, "rows columns"]

_VALUES_FOR_A_KERNEL = 10**6
"""NumPy ranks fewer in less time than compiling takes."""


class Nodes(NamedTuple):
    """A number goes left if it is at most the threshold, and a category if it is in the split's set."""

    left: Int[np.ndarray, "nodes"]
    """-1 at a leaf."""
    right: Int[np.ndarray, "nodes"]
    column: Int[np.ndarray, "nodes"]
    threshold: Float[np.ndarray, "nodes"]
    missing_left: Bool[np.ndarray, "nodes"]
    category: Int[np.ndarray, "nodes"]
    """The number of a split's set, from 1; or 0 at a numeric split."""
    cover: Float[np.ndarray, "nodes"]
    """The weight of the training rows that came here."""
    value: Float[np.ndarray, "nodes"]


def _joined(trees: Sequence[Nodes]) -> tuple[Nodes, Int[np.ndarray, "trees"]]:
    sizes = [len(tree.left) for tree in trees]
    nodes, roots = Nodes(*map(np.concatenate, zip(*trees, strict=True))), np.cumsum([0, *sizes[:-1]])
    is_leaf, root = nodes.left < 0, np.repeat(roots, sizes)
    return nodes._replace(
        left=np.where(is_leaf, -1, nodes.left + root),
        right=np.where(is_leaf, -1, nodes.right + root),
        column=np.where(is_leaf, 0, nodes.column),
    ), roots


def bits_set(words: Int[np.ndarray, "words"]) -> Int[np.ndarray, "members"]:
    """The members of a set that is kept as 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.ascontiguousarray(words, "<u4").view(np.uint8), bitorder="little"))


def _places_by_key(keys: Int[np.ndarray, "n"], count: int) -> list[Int[np.ndarray, "places"]]:
    return np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=count))[:-1])


@dataclass(frozen=True)
class Forest:
    """Trees whose leaf values add up to the model's output, less a constant."""

    nodes: Nodes
    roots: Int[np.ndarray, "trees"]
    sets: Bool[np.ndarray, "sets codes"]
    """The codes that go left. Row 0 holds them all."""
    categorical: Bool[np.ndarray, "columns"]
    cuts: list[Float[np.ndarray, "cuts"]]
    """In order, each column's distinct thresholds, or the categories that its sets name."""
    rank: Int[np.ndarray, "nodes"]
    """A numeric split's place among those."""
    owner: Int[np.ndarray, "columns"]
    """The feature that each column is credited to: itself, unless the model derives several columns from one."""
    is_symmetric: bool = False
    """Whether all the nodes at one depth of a tree have the same split."""

    @classmethod
    def of(cls, trees: Sequence[Nodes], width: int, members: Sequence[np.ndarray] = ()) -> "Forest":
        """Each tree numbers its own nodes from 0. `members` are the categories in sets 1, 2 and so on."""
        nodes, roots = _joined(trees)
        splits = np.flatnonzero(nodes.left >= 0)
        cuts, rank, categorical = [], np.zeros(len(nodes.left), np.int32), np.zeros(width, bool)
        for column, places in enumerate(_places_by_key(nodes.column[splits], width)):
            of_column = splits[places]
            categorical[column] = nodes.category[of_column].any()
            if categorical[column]:
                cuts.append(np.unique(np.concatenate([members[number - 1] for number in nodes.category[of_column]])))
            else:
                thresholds, rank[of_column] = np.unique(nodes.threshold[of_column], return_inverse=True)
                cuts.append(thresholds)
        most_named = max((len(cuts[column]) for column in np.flatnonzero(categorical)), default=0)
        sets = np.zeros((len(members) + 1, runtime.power_of_two(most_named + 1, 256)), bool)
        sets[0] = True
        for split in splits[nodes.category[splits] > 0]:
            number = nodes.category[split]
            sets[number, np.searchsorted(cuts[nodes.column[split]], members[number - 1]) + 1] = True
        return cls(nodes, roots, sets, categorical, cuts, rank, np.arange(width))

    @property
    def code_type(self) -> type[np.signedinteger]:
        return np.int16 if max(map(len, self.cuts)) < np.iinfo(np.int16).max else np.int32

    @cached_property
    def padded_cuts(self) -> Float[np.ndarray, "columns cuts"]:
        padded = np.full((len(self.cuts), runtime.power_of_two(max(map(len, self.cuts)) + 1)), np.inf)
        for row, cuts in zip(padded, self.cuts, strict=True):
            row[: len(cuts)] = cuts
        return padded

    def codes(self, values: Float[np.ndarray, "rows columns"]) -> Codes:
        """As `rank_codes` gives them, with 0 in a column that no tree uses."""
        cuts, room, dtype = self.padded_cuts, runtime.row_bucket(len(values)), np.dtype(self.code_type)

        def take(ids: np.ndarray) -> tuple[object, ...]:
            return runtime.block_of(values.T, ids, slice(None), room, room), cuts[ids], self.categorical[ids]

        if values.size < _VALUES_FOR_A_KERNEL:
            codes = np.asarray(rank_codes(values.T, cuts, self.categorical, dtype=dtype))
        else:
            block = runtime.block_size(32 * room, len(cuts), 8)
            codes = runtime.map_blocks(rank_codes, len(cuts), take, block=block, dtype=dtype)
        codes[[not len(one) for one in self.cuts]] = 0
        return codes[:, : len(values)].T

    def goes_left(self, node: Int[np.ndarray, "n"], code: Int[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
        category = self.nodes.category[node]
        in_set = self.sets[category, code.clip(0, self.sets.shape[1] - 1)]
        left = np.where(category > 0, in_set, code <= self.rank[node])
        return np.where(code == MISSING, self.nodes.missing_left[node], left)

    def totals(self, codes: Codes) -> Float[np.ndarray, "rows"]:
        """The sum of the leaves that each row reaches."""
        node = np.tile(self.roots, len(codes))
        moving = np.arange(len(node))
        while len(moving := moving[self.nodes.left[node[moving]] >= 0]):
            at = node[moving]
            left = self.goes_left(at, codes[moving // len(self.roots), self.nodes.column[at]])
            node[moving] = np.where(left, self.nodes.left[at], self.nodes.right[at])
        return self.nodes.value[node].reshape(len(codes), -1).sum(1)

    def leaf_ranges(self) -> tuple[Float[np.ndarray, "trees"], Float[np.ndarray, "trees"]]:
        """Each tree's lowest and highest leaf."""
        leaves = np.where(self.nodes.left < 0, self.nodes.value, np.nan)
        return np.fmin.reduceat(leaves, self.roots), np.fmax.reduceat(leaves, self.roots)


class Trees(NamedTuple):
    forest: Forest
    values: Callable[[ModelInput], Float[np.ndarray, "rows columns"]]
    """The model's inputs as its splits see them: after its own rounding, and with numbers for its categories."""
    credit: Float[np.ndarray, "owners inputs"] | None = None
    """Each input's share in the value of each of the forest's owners, unless those are the inputs themselves."""
    has_combinations: bool = False
    """Whether a column is made of several inputs. Then no background gives the inputs' own exact values."""

    def codes(self, rows: ModelInput) -> Codes:
        return self.forest.codes(self.values(rows))
