"""Input gradients and integrated gradients, of JAX functions and of scikit-learn's smooth models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from sklearn.neural_network import MLPClassifier, MLPRegressor

from fidjax.engine.attribution import gradients, integrated_gradients, outputs
from fidjax.errors import InputError, listed
from fidjax.explainers.origins import dense, origins_of
from fidjax.explainers.trees.values import quadrature
from fidjax.models.model import Model, as_array, run_jax
from fidjax.notices import note

STEPS = 128
_ACTIVATIONS = {"identity": lambda x: x, "relu": jax.nn.relu, "tanh": jnp.tanh, "logistic": jax.nn.sigmoid}
_LINKS = {
    "identity": lambda scores: scores,
    "exp": jnp.exp,
    "softmax": lambda scores: jax.nn.softmax(jnp.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores),
    "one against rest": lambda scores: jax.nn.sigmoid(scores) / jax.nn.sigmoid(scores).sum(1, keepdims=True),
}


def linear_layers(model: Model) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """The weights [inputs, outputs] and intercepts of a linear model or a network."""
    final = model.final
    if isinstance(final, MLPClassifier | MLPRegressor):
        return list(zip(final.coefs_, final.intercepts_, strict=True))
    if type(final).__module__.startswith(("sklearn.linear_model", "sklearn.svm")) and hasattr(final, "coef_"):
        return [(np.atleast_2d(dense(final.coef_)).T, np.atleast_1d(final.intercept_))]
    return None


def _no_gradient(reason: str) -> InputError:
    return InputError(f"{reason}. Use the notion 'shap' or 'lime', which take any model.")


@dataclass(frozen=True)
class _Network:
    """Its weights are arguments, so that every network of one shape shares its compiled code."""

    activation: str
    link: str

    def __call__(self, layers: list[tuple[Array, Array]], pick: Array, x: Array) -> Array:
        for weights, intercept in layers[:-1]:
            x = _ACTIVATIONS[self.activation](x @ weights + intercept)
        return _LINKS[self.link](x @ layers[-1][0] + layers[-1][1]) @ pick


def _translated(model: Model, rows: np.ndarray, expected: np.ndarray) -> Callable[..., Any]:
    """The last estimator as a JAX function: the one whose link reproduces its output on these rows."""
    layers = linear_layers(model)
    if layers is None or model.output == "label":
        raise _no_gradient(f"The {model.output} of {model.name} has no gradient that JAX can take")
    chances = model.output == "probability"
    pick = model.one_class(np.eye(len(model.classes or ()) if chances else layers[-1][0].shape[1]))
    for link in ("softmax", "one against rest") if chances else ("identity", "exp"):
        function = jax.tree_util.Partial(_Network(getattr(model.final, "activation", "identity"), link), layers, pick)
        if np.allclose(run_jax(outputs, rows, function), expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max()):
            return function
    raise _no_gradient(f"The output of {model.name} is not one that fidjax can differentiate")


def gradient_values(
    model: Model, reference: pd.DataFrame, integrated: bool, steps: int | None
) -> tuple[Callable[[pd.DataFrame], Float[np.ndarray, "rows features"]], str]:
    """Integrated gradients start from the mean of `reference`."""
    origins = None if model.is_function else origins_of(model)

    def pieces(frame: pd.DataFrame) -> np.ndarray:
        return as_array(frame) if model.is_function else dense(model.inputs(frame))

    if model.jax is not None:
        function = model.jax
    elif model.is_function or linear_layers(model) is None:
        raise _no_gradient(f"The model {model.name!r} has no gradient that JAX can take")
    elif origins is None:
        raise _no_gradient("A step of the pipeline mixes columns, so gradients cannot be told in yours")
    else:
        function = _translated(model, pieces(reference.iloc[:64]), model(reference.iloc[:64]))
    if origins is not None and not integrated:
        if len(bent := np.unique(origins.source[np.isnan(origins.slope)])):
            raise _no_gradient(
                f"The pipeline transforms {listed(reference.columns[bent])} in a way that has no one slope"
            )
        if len(levels := np.unique(origins.source[origins.indicator])):
            note(f"For {listed(reference.columns[levels])}, the gradient is that of the row's own level's indicator.")
    baseline = np.nanmean(pieces(reference), 0) if integrated else None

    def values(frame: pd.DataFrame) -> np.ndarray:
        rows = pieces(frame)
        if baseline is not None:
            result = run_jax(integrated_gradients, rows, function, baseline, *quadrature(steps or STEPS, rows.dtype))
        else:
            result = run_jax(gradients, rows, function)
            if origins is not None:
                result = result * np.where(origins.indicator, rows, origins.slope)
        return result if origins is None else origins.summed(result, frame.shape[1])

    start = f"from the mean of {len(reference):,} rows, {steps or STEPS} steps"
    return values, f"integrated gradients ({start})" if integrated else "input gradients"
