"""Any library's trees as plain arrays, with rows coded so that they branch as the model does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax.engine.treeshap import MISSING
from fidjax.types import ModelInput


class Nodes(NamedTuple):
    """A leaf has -1 for its children. `category` is a row of the forest's sets, or 0 at a numeric split."""

    left: Int[np.ndarray, "nodes"]
    right: Int[np.ndarray, "nodes"]
    feature: Int[np.ndarray, "nodes"]
    threshold: Float[np.ndarray, "nodes"]
    missing_left: Bool[np.ndarray, "nodes"]
    category: Int[np.ndarray, "nodes"]
    cover: Float[np.ndarray, "nodes"]
    value: Float[np.ndarray, "nodes"]


@dataclass(frozen=True)
class Forest:
    """Trees whose leaf values add up to the model's output, less a constant."""

    nodes: Nodes
    roots: Int[np.ndarray, "trees"]
    sets: Bool[np.ndarray, "sets 256"]
    """The categories that go left. Row 0 holds them all."""
    categorical: Bool[np.ndarray, "features"]
    cuts: list[Float[np.ndarray, "cuts"]]
    """Each feature's distinct thresholds, in order."""
    rank: Int[np.ndarray, "nodes"]
    """A numeric split's place among those."""

    @classmethod
    def of(cls, trees: list[Nodes], sets: list[np.ndarray], categorical: Bool[np.ndarray, "features"]) -> "Forest":
        """Each tree numbers its own nodes from 0."""
        roots = np.cumsum([0] + [len(one.left) for one in trees[:-1]])
        shifted = [
            one._replace(
                left=np.where(one.left < 0, -1, one.left + root), right=np.where(one.left < 0, -1, one.right + root)
            )
            for one, root in zip(trees, roots, strict=True)
        ]
        nodes = Nodes(*(np.concatenate(field) for field in zip(*shifted, strict=True)))
        numeric = (nodes.left >= 0) & (nodes.category == 0)
        cuts, rank = [], np.zeros(len(numeric), np.int32)
        for feature in range(len(categorical)):
            here = numeric & (nodes.feature == feature)
            thresholds, rank[here] = np.unique(nodes.threshold[here], return_inverse=True)
            cuts.append(thresholds)
        return cls(nodes, roots, np.array(sets), categorical, cuts, rank)

    def codes(self, values: Float[np.ndarray, "rows features"]) -> Int[np.ndarray, "rows features"]:
        """Each value's rank among the thresholds, found in float64."""
        codes = np.empty(values.shape, np.int32)
        for feature, cuts in enumerate(self.cuts):
            column = values[:, feature].astype(np.float64)
            code = column if self.categorical[feature] else np.searchsorted(cuts, column)
            codes[:, feature] = np.where(np.isnan(column), MISSING, code)
        return codes

    def goes_left(self, node: Int[np.ndarray, "n"], code: Int[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
        category = self.nodes.category[node]
        left = np.where(category > 0, self.sets[category, np.clip(code, 0, 255)], code <= self.rank[node])
        return np.where(code == MISSING, self.nodes.missing_left[node], left)

    def total(self, codes: Int[np.ndarray, "features"]) -> float:
        """The sum of the leaves that one row reaches."""
        node = self.roots.copy()
        while (inner := self.nodes.left[node] >= 0).any():
            at = node[inner]
            left = self.goes_left(at, codes[self.nodes.feature[at]])
            node[inner] = np.where(left, self.nodes.left[at], self.nodes.right[at])
        return float(self.nodes.value[node].sum())


class Trees(NamedTuple):
    forest: Forest
    values: Callable[[ModelInput], Float[np.ndarray, "rows features"]]
    """The model's inputs as its splits see them: after its own rounding, and with numbers for its categories."""

    def codes(self, rows: ModelInput) -> Int[np.ndarray, "rows features"]:
        return self.forest.codes(self.values(rows))
