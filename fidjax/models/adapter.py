"""What fidjax asks of a family of models. Each file in `families` answers for one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Float

from fidjax.errors import InputError
from fidjax.models.trees import Trees
from fidjax.types import Estimator, ModelInput

OUTPUTS = "probability", "margin", "label", "value"

Lazy = Callable[[], Float[np.ndarray, "rows *classes"]]
JaxModel = Callable[[Float[jax.Array, "rows features"]], Float[jax.Array, "rows"]]


class Prediction(NamedTuple):
    """All of a model's outputs for some rows. Each is computed when it is called, since explainers need only one."""

    value: Lazy
    """A regression's prediction, or a function's result."""
    margin: Lazy
    """Before the link. Two classes may share one column, which is the second's."""
    probability: Lazy
    label: Lazy
    """A column for each class, with 1 where it is predicted."""


class Inputs(NamedTuple):
    """What a model recorded of the columns that it was fitted on."""

    names: list[str] | None
    width: int | None

    @classmethod
    def of(cls, estimator: Estimator) -> "Inputs":
        """By scikit-learn's convention."""
        names = getattr(estimator, "feature_names_in_", None)
        return cls(None if names is None else list(names), getattr(estimator, "n_features_in_", None))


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
    """Those of `OUTPUTS` that it has, with the default first."""
    margin_unit: str
    tree_outputs: tuple[str, ...] = ()
    """The outputs that are the sum of its trees' leaves."""
    library: str | None = None
    """The library that computes its `contributions`, if one does."""

    def predict(self, rows: ModelInput) -> Prediction: ...

    def trees(self, column: int) -> Trees | None:
        """Its trees for one class, as plain arrays."""
        return None

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        """The `library`'s own tree SHAP values, with the base value last."""
        raise InputError(f"{self.name} has no SHAP values of its own. Give a background.")

    def levels(self) -> dict[int, Sequence[object]]:
        """The levels that it knows, by the place of each column that it encodes itself."""
        return {}

    def slopes(self) -> Float[np.ndarray, "features classes"] | None:
        """Its coefficients, if it is linear before any link."""
        return None

    def gradient(self, selection: Selection, example: ModelInput) -> JaxModel | None:
        """The selected output as a JAX function, which `jax.grad` can differentiate."""
        return None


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
