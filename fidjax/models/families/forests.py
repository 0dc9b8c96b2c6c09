"""scikit-learn's trees, forests and boosting."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from fidjax.models.adapter import Prediction, boosted_outputs, margin_unit
from fidjax.models.families.estimators import EstimatorAdapter
from fidjax.models.trees import Forest, Nodes, Trees
from fidjax.tables.frames import dense
from fidjax.types import Estimator, ModelInput

HISTOGRAM = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
_BOOSTED = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_SINGLE = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
_BAGGED = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)


class BaggedTrees(EstimatorAdapter):
    """One tree, or the mean of many."""

    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self.members = getattr(model, "estimators_", [model])
        if getattr(self.members[0], "is_categorical_", None) is None:
            self.tree_outputs = self.outputs[:1]

    def trees(self, column: int) -> Trees | None:
        if not self.tree_outputs:
            return None
        nodes = [_plain_tree(member, column, 1 / len(self.members)) for member in self.members]
        return _with_float32_splits(nodes, self.model)


class BoostedTrees(EstimatorAdapter):
    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self.histogram = isinstance(model, HISTOGRAM)
        linked = self.classes is not None or model.loss in ("poisson", "gamma")
        self.outputs = boosted_outputs(self.classes, linked)
        self.margin_unit = margin_unit(self.classes, linked, model.loss == "log_loss")
        # With another `init`, boosting's first stage is a model of its own.
        if self.histogram or model.init in (None, "zero"):
            self.tree_outputs = ("margin",) if linked else self.outputs

    def predict(self, rows: ModelInput) -> Prediction:
        prediction = super().predict(rows)
        if self.classes is not None:
            return prediction
        return prediction._replace(
            margin=lambda: self.model._raw_predict(rows if self.histogram else np.asarray(rows, np.float32))
        )

    def levels(self) -> dict[int, Sequence[object]]:
        if not self.histogram or self.model.is_categorical_ is None:
            return {}
        encoder = self.model._preprocessor.named_transformers_["encoder"]
        return dict(zip(np.flatnonzero(self.model.is_categorical_).tolist(), encoder.categories_, strict=True))

    def trees(self, column: int) -> Trees | None:
        if not self.tree_outputs:
            return None
        model = self.model
        stages = model._predictors if self.histogram else model.estimators_
        # A two-class booster has one tree a stage, for the second class.
        single = len(stages[0]) == 1
        sign = -1.0 if single and self.classes is not None and column == 0 else 1.0
        members = [stage[0 if single else column] for stage in stages]
        if not self.histogram:
            return _with_float32_splits(
                [_plain_tree(member, 0, sign * model.learning_rate) for member in members], model
            )
        (order, categorical), sets = _column_order(model), [np.ones(256, bool)]
        nodes = [_histogram_tree(member, sign, order, sets) for member in members]

        def values(rows: ModelInput) -> Float[np.ndarray, "rows features"]:
            return model._preprocess_X(rows, reset=False)[:, np.argsort(order)]

        return Trees(Forest.of(nodes, sets, categorical), values)


def adapt(model: Estimator) -> BaggedTrees | BoostedTrees | None:
    if isinstance(model, _SINGLE + _BAGGED):
        return BaggedTrees(model)
    return BoostedTrees(model) if isinstance(model, _BOOSTED + HISTOGRAM) else None


def _with_float32_splits(nodes: list[Nodes], model: Estimator) -> Trees:
    forest = Forest.of(nodes, [np.ones(256, bool)], np.zeros(model.n_features_in_, bool))
    return Trees(forest, lambda rows: dense(rows, np.float32))


def _plain_tree(estimator: Estimator, column: int, scale: float) -> Nodes:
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


def _column_order(model: Estimator) -> tuple[Int[np.ndarray, "features"], Bool[np.ndarray, "features"]]:
    """Histogram boosting moves categorical columns to the front: the original place of each of its own."""
    categorical = model.is_categorical_
    if categorical is None:
        categorical = np.zeros(model.n_features_in_, bool)
    return np.argsort(~categorical, kind="stable"), categorical


def _histogram_tree(predictor: Estimator, sign: float, order: np.ndarray, sets: list[np.ndarray]) -> Nodes:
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
