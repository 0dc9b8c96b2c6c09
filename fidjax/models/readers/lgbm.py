"""LightGBM's trees, from its text format."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from fidjax.models.trees import Forest, Nodes, bits_set

# The bits of a split's `decision_type`, and the kinds of missing value that its next two give.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NONE, _ZERO = 0, 1

Fields = dict[str, str]


class Header(NamedTuple):
    objective: str
    sigmoid: float
    """What the trees' sum is multiplied by before the link."""
    averages: bool
    """As its random forest does."""
    margins: int
    categorical: list[int]
    has_linear_leaves: bool


def _blocks(text: str) -> list[Fields]:
    """The header, and then each tree."""
    blocks = text.partition("\nend of trees")[0].split("\nTree=")
    return [dict(line.partition("=")[::2] for line in block.splitlines()) for block in blocks]


def read_header(text: str) -> Header:
    header, *trees = _blocks(text)
    objective, *settings = header.get("objective", "custom").split()
    return Header(
        objective=objective,
        sigmoid=float(dict(setting.partition(":")[::2] for setting in settings).get("sigmoid", 1)),
        averages="average_output" in header,
        margins=int(header["num_tree_per_iteration"]),
        categorical=[at for at, info in enumerate(header["feature_infos"].split()) if info[0] not in "[n"],
        has_linear_leaves=any(tree.get("is_linear") == "1" for tree in trees),
    )


def _nodes(tree: Fields, scale: float, members: list[np.ndarray], zero_is_missing: np.ndarray) -> Nodes:
    """The splits come first, and then the leaves."""

    def field(name: str, dtype: type = int) -> np.ndarray:
        return np.array(tree.get(name, "").split(), dtype)

    column, threshold, decision = field("split_feature"), field("threshold", float), field("decision_type")
    values, by_set, missing = field("leaf_value", float), (decision & _CATEGORICAL) > 0, decision >> 2
    category = np.where(by_set, len(members) + 1 + np.where(by_set, threshold, 0).astype(int), 0)
    members.extend(map(bits_set, np.split(field("cat_threshold"), field("cat_boundaries"))[1:-1]))
    zero_is_missing[column[~by_set & (missing == _ZERO)]] = True
    # Where the training rows had no gap, a missing number goes as 0 does. A missing category goes right.
    missing_left = ~by_set & np.where(missing == _NONE, threshold >= 0, (decision & _DEFAULT_LEFT) > 0)

    def with_leaves(of_splits: np.ndarray, of_leaves: int = 0) -> np.ndarray:
        return np.append(of_splits, np.full(len(values), of_leaves, of_splits.dtype))

    # Leaf k is written as ~k.
    left, right = (np.where(side < 0, len(column) + ~side, side) for side in map(field, ("left_child", "right_child")))
    return Nodes(
        left=with_leaves(left, -1),
        right=with_leaves(right, -1),
        column=with_leaves(column),
        threshold=with_leaves(threshold),
        missing_left=with_leaves(missing_left),
        category=with_leaves(category),
        cover=np.append(field("internal_count", float), field("leaf_count", float)) if len(column) else np.ones(1),
        value=np.append(np.zeros(len(column)), scale * values),
    )


def read_forest(text: str, column: int, scale: float) -> tuple[Forest, Bool[np.ndarray, "features"]]:
    """One class's trees, and the columns in which they take 0 for missing."""
    header, *trees = _blocks(text)
    width, members = int(header["max_feature_idx"]) + 1, list[np.ndarray]()
    zero_is_missing = np.zeros(width, bool)
    of_class = trees[column :: int(header["num_tree_per_iteration"])]
    return Forest.of(
        [_nodes(tree, scale, members, zero_is_missing) for tree in of_class], width, members
    ), zero_is_missing
