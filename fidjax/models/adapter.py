"""What fidjax asks of a family of models. Each file in `families` answers for one."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError
from fidjax.models.links import InverseLink, likeliest, with_both_classes
from fidjax.models.trees import Trees
from fidjax.types import Estimator, ModelInput, Name

OUTPUTS = "probability", "margin", "label", "value"
SEVERAL_TARGETS = "The model has several targets or outputs. Give a function that returns one of them."

Lazy = Callable[[], Float[np.ndarray, "rows *classes"]]
JaxModel = Callable[[Float[jax.Array, "rows features"]], Float[jax.Array, "rows"]]
Gradients = Callable[[Float[np.ndarray, "rows features"]], Float[np.ndarray, "rows features"]]


class Prediction(NamedTuple):
    """All of a model's outputs for some rows. Each is computed when it is called, since explainers need only one."""

    value: Lazy
    """A regression's prediction, or a function's result."""
    margin: Lazy
    """Before the link. Two classes may share one column, which is the second's."""
    probability: Lazy
    label: Lazy
    """A column for each class, with 1 where it is predicted."""

    @classmethod
    def through(cls, link: InverseLink, margin: Lazy) -> "Prediction":
        """All from the margin, which is computed once."""
        margin = functools.cache(margin)

        def probability() -> np.ndarray:
            return with_both_classes(link(margin()))

        return cls(lambda: link(margin()), margin, probability, lambda: likeliest(probability()))


class Inputs(NamedTuple):
    """What a model recorded of the columns that it was fitted on."""

    names: list[str] | None
    width: int | None

    @classmethod
    def of(cls, estimator: Estimator) -> "Inputs":
        """By scikit-learn's convention. Made-up names, as an EBM gives to an array's columns, are none."""
        names, width = getattr(estimator, "feature_names_in_", None), getattr(estimator, "n_features_in_", None)
        if names is None or list(names) == [f"feature_{at:04}" for at in range(len(names))]:
            return cls(None, width)
        return cls(list(names), width)


class Selection(NamedTuple):
    """The one number a row that is explained."""

    output: str
    column: int
    """The place of the explained class."""
    classes: Sequence[object] | None

    def pick(self, values: Float[np.ndarray, "rows classes *rest"]) -> Float[np.ndarray, "rows *rest"]:
        if values.shape[1] == 1:
            return values[:, 0] * (-1 if self.classes is not None and self.column == 0 else 1)
        if self.classes is None or values.shape[1] != len(self.classes):
            raise InputError(f"The model returns {values.shape[1]} numbers a row. Give a function that returns one.")
        return values[:, self.column]


class Adapter(Protocol):
    """A fitted model, without a pipeline's transformers. Subclass it to get the defaults of the optional methods."""

    name: str
    inputs: Inputs
    classes: Sequence[object] | None
    outputs: tuple[str, ...]
    """The `OUTPUTS` that the model has, with the default first."""
    margin_unit: str
    link: InverseLink | None = None
    """From its margin to its value or probability. An offset needs it."""
    offset_replaces: float = 0.0
    """The part of the margin that the library leaves out when it is given an offset."""
    tree_outputs: tuple[str, ...] = ()
    """The outputs that are the sum of its trees' leaves."""
    tree_count: int = 0
    rounding: float = float(np.finfo(float).eps)
    """Of the numbers that it adds its leaves in."""
    library: str | None = None
    """The library that computes its `contributions`, if one does."""

    def predict(self, rows: ModelInput) -> Prediction: ...

    def inputs_in(self, table: pd.DataFrame, attributes: Sequence[Name]) -> Inputs:
        """For a model whose columns can be told only from the table, or from which of them are sensitive."""
        return self.inputs

    def meet(self, rows: ModelInput) -> None:
        """Learn what only rows can tell, such as the order of a column's levels. It comes before `predict`."""
        return None

    def trees(self, column: int) -> Trees | None:
        """The model's trees for one class, as plain arrays."""
        return None

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        """The `library`'s own tree SHAP values, with the base value last."""
        raise InputError(f"{self.name} has no SHAP values of its own. Give a background.")

    def levels(self) -> dict[int, Sequence[object]]:
        """The levels that it knows, by the place of each column that it encodes itself."""
        return {}

    def slopes(self) -> Float[np.ndarray, "features classes"] | None:
        """The model's coefficients, if it is linear before any link."""
        return None

    def gradient(self, selection: Selection, example: ModelInput) -> JaxModel | None:
        """The selected output as a JAX function, which `jax.grad` can differentiate."""
        return None

    def own_gradients(self, selection: Selection) -> Gradients | None:
        """The selected output's gradients, by a library that JAX cannot trace."""
        return None


def library_of(model: Estimator, *libraries: str) -> str | None:
    """Which of these packages the model's class, or a parent of it, comes from. None of them is imported."""
    roots = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    return next((name for name in libraries if name in roots), None)


def has_own(model: Estimator, method: str, *libraries: str) -> bool:
    """Whether the method is a user's, and so may do anything beyond what the library's does."""
    owner = next((kind for kind in type(model).__mro__ if method in vars(kind)), None)
    is_overridden = owner is not None and owner.__module__.split(".")[0] not in libraries
    return is_overridden or method in getattr(model, "__dict__", ())


def margin_unit(classes: Sequence[object] | None, linked: bool, log_loss: bool) -> str:
    if classes is None:
        return "the link's scale (log or log-odds)" if linked else "the target's unit"
    if not log_loss:
        return "decision score"
    return "log-odds" if len(classes) == 2 else "log-probability, up to a constant"


def boosted_outputs(classes: Sequence[object] | None, linked: bool) -> tuple[str, ...]:
    """Boosting is explained where its trees add up: before the link."""
    if classes is not None:
        return "margin", "probability", "label"
    return ("margin", "value") if linked else ("value", "margin")


def class_sign(classes: Sequence[object] | None, margins: int, column: int) -> float:
    """Two classes may share one margin, which is the second's."""
    return -1.0 if margins == 1 and classes is not None and column == 0 else 1.0
