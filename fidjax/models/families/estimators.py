"""Anything with scikit-learn's `predict`."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from fidjax.errors import InputError
from fidjax.models.adapter import Adapter, Inputs, Prediction, margin_unit
from fidjax.types import Estimator, ModelInput

_METHODS = {"probability": "predict_proba", "margin": "decision_function", "label": "predict"}


class EstimatorAdapter(Adapter):
    def __init__(self, model: Estimator) -> None:
        self.model, self.name, self.inputs = model, type(model).__name__, Inputs.of(model)
        classes = getattr(model, "classes_", None)
        self.classes = None if classes is None else list(classes)
        if classes is not None and len(classes) and np.ndim(classes[0]):
            raise InputError("The model has several targets. Give a function that returns one of them.")
        offered = tuple(output for output, method in _METHODS.items() if hasattr(model, method))
        self.outputs = ("value",) if self.classes is None else offered
        log_loss = isinstance(model, LogisticRegression) or getattr(model, "loss", None) == "log_loss"
        self.margin_unit = margin_unit(self.classes, False, log_loss)

    def predict(self, rows: ModelInput) -> Prediction:
        def label() -> np.ndarray:
            predicted = np.asarray(self.model.predict(rows)).ravel()
            return np.column_stack([predicted == one for one in self.classes or ()])

        return Prediction(
            value=lambda: self.model.predict(rows),
            margin=lambda: self.model.decision_function(rows),
            probability=lambda: self.model.predict_proba(rows),
            label=label,
        )


def adapt(model: Estimator) -> EstimatorAdapter | None:
    return EstimatorAdapter(model) if hasattr(model, "predict") else None
