"""scikit-learn's trees."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from sklearn.base import is_classifier

from fidjax.models.trees import Forest, Nodes, bits_set
from fidjax.types import Estimator


def _plain_tree(estimator: Estimator, column: int, scale: float) -> Nodes:
    fitted = estimator.tree_
    value = fitted.value[:, 0, column] if is_classifier(estimator) else fitted.value[:, column, 0]
    return Nodes(
        left=fitted.children_left,
        right=fitted.children_right,
        column=fitted.feature,
        threshold=fitted.threshold,
        missing_left=fitted.missing_go_to_left.astype(bool),
        category=np.zeros(fitted.node_count, np.int32),
        cover=fitted.weighted_n_node_samples,
        value=value * scale,
    )


def read_plain_forest(members: Sequence[Estimator], column: int, scale: float) -> Forest:
    return Forest.of([_plain_tree(member, column, scale) for member in members], members[0].n_features_in_)


def column_order(model: Estimator) -> Int[np.ndarray, "features"]:
    """Histogram boosting moves categorical columns to the front: the original place of each of its own."""
    if model.is_categorical_ is None:
        return np.arange(model.n_features_in_)
    return np.argsort(~model.is_categorical_, kind="stable")


def read_histogram_forest(predictors: Sequence[Estimator], order: Int[np.ndarray, "features"], sign: float) -> Forest:
    trees, members = [], list[np.ndarray]()
    for predictor in predictors:
        nodes = predictor.nodes
        is_leaf = nodes["is_leaf"].astype(bool)
        by_set = ~is_leaf & (nodes["is_categorical"] > 0)
        tree = Nodes(
            left=np.where(is_leaf, -1, nodes["left"].astype(int)),
            right=nodes["right"].astype(int),
            column=order[nodes["feature_idx"]],
            threshold=nodes["num_threshold"],
            missing_left=nodes["missing_go_to_left"].astype(bool),
            category=np.where(by_set, nodes["bitset_idx"].astype(int) + len(members) + 1, 0),
            cover=nodes["count"].astype(float),
            value=nodes["value"] * sign,
        )
        trees.append(tree)
        members.extend(map(bits_set, predictor.raw_left_cat_bitsets))
    return Forest.of(trees, len(order), members)
