"""Anything with scikit-learn's `predict`."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from sklearn.linear_model import LogisticRegression

from fidjax.errors import InputError
from fidjax.models.adapter import SEVERAL_TARGETS, Adapter, Inputs, Prediction, library_of, margin_unit
from fidjax.models.links import with_both_classes
from fidjax.types import Estimator, ModelInput

_METHODS = {"probability": "predict_proba", "margin": "decision_function", "label": "predict"}


def predicted_labels(
    model: Estimator, rows: ModelInput, classes: Sequence[object] | None
) -> Bool[np.ndarray, "rows classes"]:
    predicted = np.asarray(model.predict(rows)).ravel()
    labels = np.column_stack([predicted == one for one in classes or ()])
    if not labels.any(1).all():
        raise InputError("The model's predict gives something other than its classes. Give its predict_proba.")
    return labels


def _first(rows: ModelInput) -> ModelInput:
    return rows.iloc[:5] if hasattr(rows, "iloc") else rows[:5]


class EstimatorAdapter(Adapter):
    def __init__(self, model: Estimator) -> None:
        self.model, self.name, self.inputs = model, type(model).__name__, Inputs.of(model)
        classes = getattr(model, "classes_", None)
        classes = list(classes) if classes is not None and len(classes) else None
        if classes is not None and np.ndim(classes[0]):
            raise InputError(SEVERAL_TARGETS)
        self._set_classes(classes)

    def _set_classes(self, classes: Sequence[object] | None) -> None:
        model, self.classes = self.model, classes
        offered = tuple(output for output, method in _METHODS.items() if hasattr(model, method))
        self.outputs = ("value",) if classes is None else offered
        log_loss = isinstance(model, LogisticRegression) or getattr(model, "loss", None) == "log_loss"
        self.margin_unit = margin_unit(classes, False, log_loss)

    def meet(self, rows: ModelInput) -> None:
        shape = np.shape(self.model.predict(_first(rows)))
        if shape[1:] > (1,):
            if hasattr(self.model, "get_params") or self.classes is not None:
                raise InputError(SEVERAL_TARGETS)
            self.classes = list(range(shape[1]))  # like a network, it gives a column for each class
        elif self.classes is None and hasattr(self.model, "predict_proba") and not hasattr(self.model, "get_params"):
            predicted, chances = self.model.predict(_first(rows)), np.asarray(self.model.predict_proba(_first(rows)))
            classes = list(range(with_both_classes(chances).shape[1]))
            if np.isin(predicted, classes).all():
                self._set_classes(classes)

    def predict(self, rows: ModelInput) -> Prediction:
        return Prediction(
            value=lambda: self.model.predict(rows),
            margin=lambda: self.model.decision_function(rows),
            probability=lambda: with_both_classes(np.asarray(self.model.predict_proba(rows))),
            label=lambda: predicted_labels(self.model, rows, self.classes),
        )


def adapt(model: Estimator) -> EstimatorAdapter | None:
    is_network = library_of(model, "keras") is not None and callable(model)
    return EstimatorAdapter(model) if hasattr(model, "predict") and not is_network else None
