"""scikit-learn's trees, forests and boosting."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from sklearn import ensemble, tree

from fidjax.models.adapter import Prediction, boosted_outputs, class_sign, has_own, margin_unit
from fidjax.models.families.estimators import EstimatorAdapter
from fidjax.models.links import class_link, identity, likeliest
from fidjax.models.readers.sklearn import column_order, read_histogram_forest, read_plain_forest
from fidjax.models.trees import Trees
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


def _is_stock(model: Estimator) -> bool:
    return not any(has_own(model, method, "sklearn") for method in ("predict", "predict_proba", "decision_function"))


def _in_float32(rows: ModelInput) -> Float[np.ndarray, "rows features"]:
    return dense(rows, np.float32)


class BaggedTrees(EstimatorAdapter):
    """One tree, or the mean of many."""

    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self.members = getattr(model, "estimators_", [model])
        self.tree_count = len(self.members)
        if getattr(self.members[0], "is_categorical_", None) is None:
            self.tree_outputs = self.outputs[:1]

    def predict(self, rows: ModelInput) -> Prediction:
        prediction = super().predict(rows)
        if self.classes is None or not _is_stock(self.model):
            return prediction
        probability = functools.cache(prediction.probability)
        return prediction._replace(probability=probability, label=lambda: likeliest(probability()))

    def trees(self, column: int) -> Trees:
        return Trees(read_plain_forest(self.members, column, 1 / len(self.members)), _in_float32)


class BoostedTrees(EstimatorAdapter):
    def __init__(self, model: Estimator) -> None:
        super().__init__(model)
        self.histogram = isinstance(model, HISTOGRAM)
        self.stages = model._predictors if self.histogram else model.estimators_
        self.tree_count = len(self.stages)
        linked = self.classes is not None or model.loss in ("poisson", "gamma")
        self.outputs = boosted_outputs(self.classes, linked)
        self.margin_unit = margin_unit(self.classes, linked, model.loss == "log_loss")
        if self.classes is None and _is_stock(model):
            self.link = np.exp if linked else identity
        elif self.classes is not None and _is_stock(model) and model.loss == "log_loss":
            self.link = class_link(len(self.classes))
        # With another `init`, boosting's first stage is a model of its own.
        if self.histogram or model.init in (None, "zero"):
            self.tree_outputs = ("margin",) if linked else self.outputs

    def _margin(self, rows: ModelInput) -> Float[np.ndarray, "rows *classes"]:
        if self.classes is not None:
            return self.model.decision_function(rows)
        return self.model._raw_predict(rows)[:, 0] if self.outputs[0] == "margin" else self.model.predict(rows)

    def predict(self, rows: ModelInput) -> Prediction:
        if self.link is None:
            return super().predict(rows)._replace(margin=lambda: self._margin(rows))
        return Prediction.through(self.link, lambda: self._margin(rows))

    def levels(self) -> dict[int, Sequence[object]]:
        if not self.histogram or self.model.is_categorical_ is None:
            return {}
        encoder = self.model._preprocessor.named_transformers_["encoder"]
        return dict(zip(np.flatnonzero(self.model.is_categorical_).tolist(), encoder.categories_, strict=True))

    def trees(self, column: int) -> Trees:
        model, margins = self.model, len(self.stages[0])
        members = [stage[column if margins > 1 else 0] for stage in self.stages]
        sign = class_sign(self.classes, margins, column)
        if not self.histogram:
            return Trees(read_plain_forest(members, 0, sign * model.learning_rate), _in_float32)
        order = column_order(model)

        def values(rows: ModelInput) -> Float[np.ndarray, "rows features"]:
            return model._preprocess_X(rows, reset=False)[:, np.argsort(order)]

        return Trees(read_histogram_forest(members, order, sign), values)


def adapt(model: Estimator) -> BaggedTrees | BoostedTrees | None:
    if isinstance(model, _SINGLE + _BAGGED):
        return BaggedTrees(model)
    return BoostedTrees(model) if isinstance(model, _BOOSTED + HISTOGRAM) else None
