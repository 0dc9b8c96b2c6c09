"""scikit-learn's linear models and networks, which JAX can differentiate once they are translated."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, NuSVC

from fidjax import runtime
from fidjax.engine.attribution import outputs
from fidjax.models.adapter import JaxModel, Prediction, Selection, margin_unit
from fidjax.models.arrays import run_jax
from fidjax.models.families.estimators import EstimatorAdapter
from fidjax.models.links import class_link, identity
from fidjax.tables.frames import dense
from fidjax.types import Estimator, ModelInput

_ACTIVATIONS = {"identity": lambda x: x, "relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid}
_LINKS = {
    "identity": lambda scores: scores,
    "exp": jnp.exp,
    "softmax": lambda scores: jax.nn.softmax(jnp.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores),
    "one against rest": lambda scores: jax.nn.sigmoid(scores) / jax.nn.sigmoid(scores).sum(1, keepdims=True),
}


@dataclass(frozen=True)
class _Network:
    """A network whose weights are arguments, so that all networks of one shape share their compiled code."""

    activation: str
    link: str

    def __call__(self, weights: list[Array], intercepts: list[Array], pick: Array, x: Array) -> Array:
        for weight, intercept in zip(weights[:-1], intercepts, strict=False):
            x = _ACTIVATIONS[self.activation](x @ weight + intercept)
        return _LINKS[self.link](x @ weights[-1] + intercepts[-1]) @ pick


class SmoothAdapter(EstimatorAdapter):
    def __init__(
        self, model: Estimator, weights: list[Float[np.ndarray, "inputs outputs"]], intercepts: list[np.ndarray]
    ) -> None:
        super().__init__(model)
        self.weights, self.intercepts = weights, intercepts

    def gradient(self, selection: Selection, example: ModelInput) -> JaxModel | None:
        """With the link that reproduces the model's own output on the example."""
        if selection.output == "label":
            return None
        expected = np.asarray(getattr(self.predict(example), selection.output)(), float)
        expected, is_chance = selection.pick(expected.reshape(len(expected), -1)), selection.output == "probability"
        pick = selection.pick(np.eye(len(self.classes or ()) if is_chance else self.weights[-1].shape[1]))
        for link in ("softmax", "one against rest") if is_chance else ("identity", "exp"):
            network = _Network(getattr(self.model, "activation", "identity"), link)
            function = jax.tree_util.Partial(network, *map(runtime.Resident, (self.weights, self.intercepts, pick)))
            translated = run_jax(outputs, dense(example), function)
            if np.allclose(translated, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max()):
                return function
        return None


class LinearAdapter(SmoothAdapter):
    def __init__(self, model: Estimator) -> None:
        super().__init__(model, [np.atleast_2d(dense(model.coef_)).T], [np.atleast_1d(model.intercept_)])
        if isinstance(model, LogisticRegression):
            self.link = class_link(len(model.classes_))
        elif hasattr(model, "_base_loss"):  # a generalised linear model
            self.link, self.outputs = model._base_loss.link.inverse, ("value", "margin")
            self.margin_unit = margin_unit(None, type(model._base_loss.link).__name__ != "IdentityLink", False)
        elif self.classes is None and is_regressor(model):
            self.link = identity

    def predict(self, rows: ModelInput) -> Prediction:
        prediction = super().predict(rows)
        if self.classes is not None:
            return prediction
        return prediction._replace(margin=lambda: dense(rows) @ self.weights[0] + self.intercepts[0])

    def slopes(self) -> Float[np.ndarray, "features classes"]:
        return self.weights[0]


def adapt(model: Estimator) -> SmoothAdapter | None:
    if isinstance(model, MLPClassifier | MLPRegressor):
        return SmoothAdapter(model, model.coefs_, model.intercepts_)
    if not (type(model).__module__.startswith(("sklearn.linear_model", "sklearn.svm")) and hasattr(model, "coef_")):
        return None
    # Past two classes, a support vector machine has slopes for each pair, and its margin counts their votes.
    is_by_pairs = isinstance(model, SVC | NuSVC) and len(model.classes_) > 2
    return None if is_by_pairs else LinearAdapter(model)
