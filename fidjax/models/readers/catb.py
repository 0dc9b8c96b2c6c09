"""CatBoost's trees, from its JSON format.

CatBoost does not split on a category itself, but on columns that it derives: an indicator of one level, or a
statistic of the target within a level or a combination of levels. Those follow the table's own columns here. Their
values are read off the leaves that CatBoost says a row reaches, so none of its hashing is repeated.
"""

from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from jaxtyping import Float

from fidjax.models.trees import Forest, Nodes


class _Split(TypedDict):
    split_index: int
    """The split's place among all borders: of numbers, then of indicators, then of statistics."""


class _SymmetricTree(TypedDict):
    splits: list[_Split] | None
    """From the deepest to the root, which is the order of the bits of a leaf's number."""
    leaf_values: list[float]
    leaf_weights: list[float]


class _Branch(TypedDict, total=False):
    left: "_Branch"
    right: "_Branch"
    split: _Split
    value: float | list[float]
    weight: float


class _Element(TypedDict, total=False):
    combination_element: str
    cat_feature_index: int


class _Feature(TypedDict, total=False):
    flat_feature_index: int
    borders: list[float] | None
    nan_value_treatment: str
    values: list[int]
    """The levels that have an indicator."""
    elements: list[_Element]
    """What a statistic combines."""


class CatBoostDump(TypedDict):
    features_info: dict[str, list[_Feature]]
    oblivious_trees: NotRequired[list[_SymmetricTree]]
    trees: NotRequired[list[_Branch]]
    scale_and_bias: tuple[float, list[float]]


class DerivedSplit(NamedTuple):
    """A derived column's value is the number of its splits that send the row right."""

    column: int
    tree: int
    bit: int


class ReadForest(NamedTuple):
    forest: Forest
    numeric: list[int]
    derived: list[DerivedSplit]
    credit: Float[np.ndarray, "columns inputs"] | None
    has_combinations: bool = False


class _Border(NamedTuple):
    column: int
    threshold: float
    missing_left: bool = True


def _borders(info: dict[str, list[_Feature]]) -> tuple[list[_Border], list[frozenset[int]]]:
    """In the order of `split_index`; and for each column, the inputs that it is made of."""
    numeric, categorical = info.get("float_features", []), info.get("categorical_features", [])
    sources = [frozenset([at]) for at in range(len(numeric) + len(categorical))]
    borders = [
        _Border(one["flat_feature_index"], float(np.float32(border)), one["nan_value_treatment"] != "AsTrue")
        for one in numeric
        for border in one["borders"] or ()
    ]
    for one in categorical:
        for _ in one.get("values") or ():
            borders.append(_Border(len(sources), 0.5))
            sources.append(frozenset([one["flat_feature_index"]]))
    for statistic in info.get("ctrs", []):
        borders += [_Border(len(sources), rank + 0.5) for rank in range(len(statistic["borders"] or ()))]
        # CatBoost's own SHAP values credit the categories alone, though a combination may hold tests of numbers too.
        parts = [part for part in statistic["elements"] if part["combination_element"] == "cat_feature_value"]
        sources.append(frozenset(categorical[part["cat_feature_index"]]["flat_feature_index"] for part in parts))
    return borders, sources


def _nodes(left: np.ndarray, right: np.ndarray, splits: list[_Border], cover: np.ndarray, value: np.ndarray) -> Nodes:
    column, threshold, missing_left = map(np.array, zip(*splits, strict=True))
    return Nodes(left, right, column, threshold, missing_left, np.zeros(len(left), np.int32), cover, value)


def _symmetric_tree(tree: _SymmetricTree, borders: list[_Border], column: int, scale: float) -> Nodes:
    """Node k has the children 2k + 1 and 2k + 2."""
    by_depth = [borders[split["split_index"]] for split in reversed(tree["splits"] or ())]
    weights = np.array(tree["leaf_weights"], float)
    count = len(weights) - 1
    left = np.append(2 * np.arange(count) + 1, np.full(len(weights), -1))
    splits = [split for depth, split in enumerate([*by_depth, _Border(0, 0.0)]) for _ in range(2**depth)]
    cover = np.concatenate([weights.reshape(2**depth, -1).sum(1) for depth in range(len(by_depth) + 1)])
    values = np.reshape(tree["leaf_values"], (len(weights), -1))[:, column]
    return _nodes(left, left + 1, splits, cover, np.append(np.zeros(count), scale * values))


def _branching_tree(root: _Branch, borders: list[_Border], column: int, scale: float) -> Nodes:
    branches, left = [root], []
    for branch in branches:  # it grows as it is read
        left.append(len(branches) if "split" in branch else -1)
        branches += [branch["left"], branch["right"]] if "split" in branch else []
    cover = np.array([branch.get("weight", 0.0) for branch in branches], float)
    for node in reversed(np.flatnonzero(np.array(left) >= 0)):
        cover[node] = cover[left[node]] + cover[left[node] + 1]
    splits = [borders[one["split"]["split_index"]] if "split" in one else _Border(0, 0.0) for one in branches]
    values = [np.ravel(branch["value"])[column] if "value" in branch else 0.0 for branch in branches]
    return _nodes(np.array(left), np.array(left) + 1, splits, cover, scale * np.array(values))


def read_forest(dump: CatBoostDump, column: int, sign: float) -> ReadForest | None:
    """One class's trees. None for trees that have categories and are not symmetric."""
    info, scale = dump["features_info"], sign * dump["scale_and_bias"][0]
    (borders, sources), numeric = _borders(info), [one["flat_feature_index"] for one in info.get("float_features", [])]
    width = len(numeric) + len(info.get("categorical_features", []))
    if "trees" in dump:
        if len(sources) > width:
            return None
        trees = [_branching_tree(root, borders, column, scale) for root in dump["trees"]]
        return ReadForest(Forest.of(trees, width), numeric, [], None)
    trees = [_symmetric_tree(tree, borders, column, scale) for tree in dump["oblivious_trees"]]
    derived = {
        split["split_index"]: DerivedSplit(borders[split["split_index"]].column, number, bit)
        for number, tree in enumerate(dump["oblivious_trees"])
        for bit, split in enumerate(tree["splits"] or ())
        if borders[split["split_index"]].column >= width
    }
    # As in CatBoost's own SHAP values, the columns made of one set of inputs are one feature, which they share equally.
    owner, credit = np.array([sources.index(source) for source in sources]), np.zeros((len(sources), width))
    for at, own in enumerate(sources):
        credit[at, list(own)] = 1 / len(own)
    forest = replace(Forest.of(trees, len(sources)), owner=owner, is_symmetric=True)
    has_combinations = any(len(statistic["elements"]) > 1 for statistic in info.get("ctrs", []))
    return ReadForest(forest, numeric, list(derived.values()), credit if derived else None, has_combinations)
