"""XGBoost's trees, levels and slopes, from its JSON format."""

import itertools
import json
from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from jaxtyping import Bool, Float

from fidjax.models.trees import Forest, Nodes
from fidjax.types import Estimator


class _Tree(TypedDict):
    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    """A threshold, or a leaf's value."""
    default_left: list[int]
    sum_hessian: list[float]
    categories: list[int]
    categories_nodes: list[int]
    categories_sizes: list[int]
    base_weights: list[float]
    leaf_weights: NotRequired[list[float]]
    tree_param: dict[str, str]


class _Encoding(TypedDict):
    values: list[int]
    """Whole numbers; or, with `offsets`, the bytes of all names."""
    offsets: NotRequired[list[int]]


class _Model(TypedDict):
    trees: list[_Tree]
    tree_info: list[int]
    """Each tree's class."""
    iteration_indptr: list[int]
    cats: NotRequired[dict[str, list[_Encoding]]]
    weights: list[float]
    """A linear booster's, which has nothing else."""


class XGBoostDump(NamedTuple):
    model: _Model
    tree_weights: list[float] | None
    """DART's."""
    width: int


def dump_of(booster: Estimator) -> XGBoostDump:
    held = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = held.get("gbtree", held)["model"]
    # DART's weights stand beside the model before XGBoost 3.4, and in it from then on.
    return XGBoostDump(model, held.get("weight_drop", model.get("weight_drop")), booster.num_features())


def _leaf_values(tree: _Tree, column: int) -> Float[np.ndarray, "nodes"]:
    if (classes := int(tree["tree_param"]["size_leaf_vector"])) <= 1:
        return np.array(tree["split_conditions"], np.float32)
    if "leaf_weights" not in tree:
        return np.array(tree["base_weights"], np.float32)[column::classes]
    # A leaf's right child is the number of its vector.
    return np.array(tree["leaf_weights"], np.float32)[column::classes].take(tree["right_children"], mode="clip")


def _nodes(tree: _Tree, column: int, scale: float, members: list[np.ndarray]) -> Nodes:
    left, right, category = np.array(tree["left_children"]), np.array(tree["right_children"]), tree["categories_nodes"]
    numbers = np.zeros(len(left), np.int32)
    numbers[category] = len(members) + 1 + np.arange(len(category))
    members.extend(np.split(np.array(tree["categories"]), np.cumsum(tree["categories_sizes"], dtype=int))[:-1])
    is_swapped = (numbers > 0) & (left >= 0)  # the members of a set go right
    return Nodes(
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        column=np.array(tree["split_indices"]),
        # A number goes left if it is below the condition, in float32.
        threshold=np.nextafter(np.array(tree["split_conditions"], np.float32), np.float32(-np.inf)).astype(float),
        missing_left=np.array(tree["default_left"], bool) != is_swapped,
        category=numbers,
        cover=np.array(tree["sum_hessian"], float),
        value=scale * _leaf_values(tree, column).astype(float),
    )


def read_forest(dump: XGBoostDump, column: int, rounds: int, sign: float) -> Forest:
    """One class's trees of the first `rounds`, or of all for 0."""
    model, members = dump.model, list[np.ndarray]()
    trees = model["trees"][: model["iteration_indptr"][rounds or -1]]
    of_class = [
        _nodes(tree, column, sign * (dump.tree_weights[at] if dump.tree_weights else 1), members)
        for at, tree in enumerate(trees)
        if model["tree_info"][at] == column or int(tree["tree_param"]["size_leaf_vector"]) > 1
    ]
    return Forest.of(of_class, dump.width, members)


def read_has_met_gaps(dump: XGBoostDump) -> Bool[np.ndarray, "features"]:
    """Whether some splits of a column send gaps left and others right. Without gaps in fitting, all go one way."""
    is_taken = np.zeros((dump.width, 2), bool)
    for tree in dump.model["trees"]:
        splits = np.array(tree["left_children"]) >= 0
        is_taken[np.array(tree["split_indices"])[splits], np.array(tree["default_left"], int)[splits]] = True
    return is_taken[:, 0] & is_taken[:, 1]


def read_slopes(dump: XGBoostDump, margins: int) -> Float[np.ndarray, "features classes"]:
    return np.array(dump.model["weights"]).reshape(-1, margins)[:-1]


class RecordedLevels(NamedTuple):
    levels: Sequence[object] | None
    """None where they cannot be read back."""
    offsets: Sequence[int] = ()
    text: bytes = b""

    def matches(self, levels: Sequence[object]) -> bool:
        """From pandas, XGBoost counts characters for bytes, and keeps only that many."""
        names = [str(level) for level in levels]
        lengths = [len(name) for name in names], [len(name.encode()) for name in names]
        return np.diff(self.offsets).tolist() in lengths and "".join(names).encode().startswith(self.text)


def _levels(encoding: _Encoding) -> RecordedLevels:
    if "offsets" not in encoding:
        return RecordedLevels(encoding["values"])
    offsets, text = encoding["offsets"], bytes(value % 256 for value in encoding["values"])
    if not text.isascii():
        return RecordedLevels(None, offsets, text)
    return RecordedLevels([text[start:end].decode() for start, end in itertools.pairwise(offsets)])


def read_levels(dump: XGBoostDump) -> dict[int, RecordedLevels]:
    """By the column's place. There are none for a model that was fitted on codes."""
    encodings = dump.model.get("cats", {}).get("enc", [])
    return {at: _levels(encoding) for at, encoding in enumerate(encodings) if encoding["values"]}
