"""scikit-learn's tree models as flat arrays, with rows coded so that they branch as the model does."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from fidjax.engine.treeshap import MISSING
from fidjax.models.model import BOOSTED, HISTOGRAM

_SINGLE = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
_BAGGED = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)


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


@dataclass
class Forest:
    """Trees whose leaf values add up to the model's output, less a constant."""

    nodes: Nodes
    roots: Int[np.ndarray, "trees"]
    sets: Bool[np.ndarray, "sets 256"]
    """The categories that go left. Row 0 holds them all."""
    model: Any

    def __post_init__(self) -> None:
        nodes = self.nodes
        numeric = (nodes.left >= 0) & (nodes.category == 0)
        self.cuts = []
        self.rank = np.zeros(len(numeric), np.int32)
        for feature in range(self.model.n_features_in_):
            here = numeric & (nodes.feature == feature)
            cuts, self.rank[here] = np.unique(nodes.threshold[here], return_inverse=True)
            self.cuts.append(cuts)

    def codes(self, rows: Any) -> Int[np.ndarray, "rows features"]:
        """Each value's rank among the thresholds, found in float64 after the model's own rounding."""
        categorical = np.zeros(len(self.cuts), bool)
        if isinstance(self.model, HISTOGRAM):
            order, categorical = _column_order(self.model)
            values = np.empty(rows.shape)
            values[:, order] = self.model._preprocess_X(rows, reset=False)
        else:
            values = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float32)
        codes = np.empty(values.shape, np.int32)
        for feature, cuts in enumerate(self.cuts):
            column = values[:, feature].astype(np.float64)
            code = column if categorical[feature] else np.searchsorted(cuts, column)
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


def is_forest(model: Any) -> bool:
    """Whether `read_forest` can read this model."""
    if isinstance(model, _SINGLE + _BAGGED):
        return getattr(getattr(model, "estimators_", [model])[0], "is_categorical_", None) is None
    # With another `init`, boosting's first stage is a model of its own.
    return isinstance(model, HISTOGRAM) or (isinstance(model, BOOSTED) and model.init in (None, "zero"))


def read_forest(model: Any, column: int) -> Forest:
    """The trees of a fitted model, for the class (or the output) number `column`."""
    sets = [np.ones(256, bool)]
    if isinstance(model, _SINGLE + _BAGGED):
        members = getattr(model, "estimators_", [model])
        trees = [_plain_tree(member, column, 1 / len(members)) for member in members]
    else:
        stages = model._predictors if isinstance(model, HISTOGRAM) else model.estimators_
        # A two-class booster has one tree a stage, for the second class.
        single = len(stages[0]) == 1
        sign = -1.0 if single and is_classifier(model) and column == 0 else 1.0
        members = [stage[0 if single else column] for stage in stages]
        if isinstance(model, HISTOGRAM):
            trees = [_histogram_tree(member, sign, _column_order(model)[0], sets) for member in members]
        else:
            trees = [_plain_tree(member, 0, sign * model.learning_rate) for member in members]
    roots = np.cumsum([0] + [len(one.left) for one in trees[:-1]])
    shifted = [
        one._replace(
            left=np.where(one.left < 0, -1, one.left + root), right=np.where(one.left < 0, -1, one.right + root)
        )
        for one, root in zip(trees, roots, strict=True)
    ]
    nodes = Nodes(*(np.concatenate(field) for field in zip(*shifted, strict=True)))
    return Forest(nodes, roots, np.array(sets), model)


def _plain_tree(estimator: Any, column: int, scale: float) -> Nodes:
    fitted = estimator.tree_
    value = fitted.value[:, 0, column] if is_classifier(estimator) else fitted.value[:, column, 0]
    return Nodes(
        fitted.children_left,
        fitted.children_right,
        np.maximum(fitted.feature, 0),
        fitted.threshold,
        fitted.missing_go_to_left.astype(bool),
        np.zeros(fitted.node_count, np.int32),
        fitted.weighted_n_node_samples,
        value * scale,
    )


def _column_order(model: Any) -> tuple[Int[np.ndarray, "features"], Bool[np.ndarray, "features"]]:
    """Histogram boosting moves categorical columns to the front: the original place of each of its own."""
    categorical = model.is_categorical_
    if categorical is None:
        categorical = np.zeros(model.n_features_in_, bool)
    return np.argsort(~categorical, kind="stable"), categorical


def _histogram_tree(predictor: Any, sign: float, order: np.ndarray, sets: list[np.ndarray]) -> Nodes:
    nodes = predictor.nodes
    leaf = nodes["is_leaf"].astype(bool)
    category = np.where(~leaf & (nodes["is_categorical"] > 0), nodes["bitset_idx"].astype(int) + len(sets), 0)
    bits = np.ascontiguousarray(predictor.raw_left_cat_bitsets, "<u4").view(np.uint8)
    sets.extend(np.unpackbits(bits, axis=1, bitorder="little").astype(bool))
    return Nodes(
        np.where(leaf, -1, nodes["left"].astype(int)),
        nodes["right"].astype(int),
        order[nodes["feature_idx"]],
        nodes["num_threshold"],
        nodes["missing_go_to_left"].astype(bool),
        category,
        nodes["count"].astype(float),
        nodes["value"] * sign,
    )
