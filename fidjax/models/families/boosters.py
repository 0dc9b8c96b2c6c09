"""What XGBoost's and LightGBM's models share, whether they are scikit-learn wrappers or bare boosters."""

import functools
from abc import abstractmethod
from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, softmax

from fidjax.models.adapter import Adapter, Inputs, Prediction, boosted_outputs, margin_unit
from fidjax.types import Estimator, ModelInput

_LINKED = "poisson", "gamma", "tweedie", "survival", "logistic"
_LOG_LOSSES = "binary", "binary:logistic", "binary:logitraw", "multiclass", "multi:softprob", "multi:softmax"


def library_of(model: Estimator) -> str | None:
    roots = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    return next((name for name in ("xgboost", "lightgbm") if name in roots), None)


class BoosterAdapter(Adapter):
    def __init__(
        self, model: Estimator, objective: str, class_count: int, inputs: Inputs, categorical: Collection[int]
    ) -> None:
        self.name, self.objective, self.inputs, self.categorical = type(model).__name__, objective, inputs, categorical
        binary = objective.startswith(("binary", "cross_entropy"))
        self.classes = list(getattr(model, "classes_", range(class_count if class_count > 1 else 2 * binary))) or None
        linked = self.classes is not None or any(word in objective for word in _LINKED)
        self.outputs = boosted_outputs(self.classes, linked)
        self.tree_outputs = ("margin",) if linked else self.outputs
        self.margin_unit = margin_unit(self.classes, linked, objective in _LOG_LOSSES)

    @abstractmethod
    def scores(self, rows: ModelInput, margin: bool) -> Float[np.ndarray, "rows *classes"]:
        """The library's own prediction, before or after its link."""

    def with_categories(self, rows: ModelInput) -> ModelInput:
        """Categories go by their values; both libraries then restore the codes that they were fitted with."""
        if isinstance(rows, pd.DataFrame):
            rows = rows.copy(deep=False)
            for at, name in enumerate(rows.columns):
                if at in self.categorical or not pd.api.types.is_numeric_dtype(rows[name]):
                    rows[name] = rows[name].astype("category").cat.remove_unused_categories()
        return rows

    def predict(self, rows: ModelInput) -> Prediction:
        @functools.cache
        def margin() -> np.ndarray:
            return np.asarray(self.scores(rows, margin=True), float)

        @functools.cache
        def probability() -> np.ndarray:
            # The library applies the objective's own link, unless that gives labels or margins.
            chances = np.asarray(self.scores(rows, margin=False), float)
            if chances.shape != margin().shape or self.objective.endswith(("raw", "hinge", "custom")):
                chances = expit(margin()) if margin().ndim == 1 else softmax(margin(), axis=1)
            return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

        def label() -> np.ndarray:
            return np.eye(probability().shape[1])[probability().argmax(1)]

        return Prediction(lambda: self.scores(rows, margin=False), margin, probability, label)
