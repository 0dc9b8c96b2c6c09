"""A user's model, with one output chosen: rows in, one number for each out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, softmax
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from fidjax import runtime
from fidjax.engine.attribution import outputs
from fidjax.errors import InputError, listed, suggestion
from fidjax.models.boosters import Booster, library_of
from fidjax.notices import note
from fidjax.tables.frames import label, numbers

BOOSTED = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
HISTOGRAM = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
_LOG_LOSSES = (
    "log_loss",
    "binary",
    "binary:logistic",
    "binary:logitraw",
    "multiclass",
    "multi:softprob",
    "multi:softmax",
)


@contextmanager
def blaming(action: str, remedy: str) -> Iterator[None]:
    """Users' models fail in every way; tell it as a fault of the input, with the original as its cause."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [""])[0][:200]
        raise InputError(f"{action} ({type(error).__name__}: {reason}). {remedy}") from error


def unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers of a pipeline or a parameter search, and the estimator at its end."""
    if hasattr(model, "best_estimator_") or type(model).__name__ == "FrozenEstimator":
        return unwrapped(getattr(model, "best_estimator_", model.estimator))
    if not isinstance(model, Pipeline):
        return [], model
    steps, final = unwrapped(model[-1])
    # Samplers, as in imbalanced-learn, act only while fitting.
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + steps, final


def class_number(classes: list[Any], wanted: Any) -> int:
    names = [label(one) for one in classes]
    if wanted is None and len(classes) != 2:
        raise InputError(
            f"There are {len(classes)} classes: {listed(classes)}. Choose one with target_class (--class)."
        )
    if wanted is not None and label(wanted) not in names:
        raise InputError(f"There is no class {wanted!r}. {suggestion(wanted, names)}")
    return 1 if wanted is None else names.index(label(wanted))


def as_array(frame: pd.DataFrame) -> Float[np.ndarray, "rows features"]:
    single = all(dtype == np.float32 for dtype in frame.dtypes)
    return frame.to_numpy() if single else numbers(frame, "For this model, every column")


def run_jax(kernel: Callable[..., Any], rows: np.ndarray, model: Callable[..., Any], *shared: Any) -> np.ndarray:
    block = runtime.block_size(8192 + 64 * rows.shape[1], len(rows), 2048)
    return runtime.map_blocks(kernel, len(rows), lambda ids: (rows[ids],), (model, *shared), block=block)


class Model:
    def __init__(self, raw: Any, example: pd.DataFrame, output: Any = None, target_class: Any = None) -> None:
        self.raw, (self.steps, self.final) = raw, unwrapped(raw)
        self.booster = Booster(self.final) if library_of(self.final) else None
        self.is_function = not hasattr(self.final, "predict")
        if self.is_function and not callable(raw):
            raise InputError(f"model must have a predict method or be a function, not {type(raw).__name__}.")
        self.name = getattr(raw, "__name__", "function") if self.is_function else type(self.final).__name__
        self.columns, self.names = self._columns(example)
        self.jax: Callable[..., Any] | None = None
        self.classes = self.booster.classes if self.booster else getattr(self.final, "classes_", None)
        if self.is_function:
            self._probe(example[self.columns].iloc[:5], target_class)
        if self.classes is not None:
            self.classes = list(self.classes)
            if np.ndim(self.classes[0]):
                raise InputError("The model has several targets. Give a function that returns one of them.")
            self.column = class_number(self.classes, target_class)
        elif target_class is not None:
            raise InputError(f"This model has no classes, so it has no class {target_class!r}. Leave out target_class.")
        else:
            self.column = 0
        offered = self._offered()
        self.output = output or offered[0]
        if self.output not in offered:
            raise InputError(f"{self.name} has no output {self.output!r}. Choose from {listed(offered)}.")

    def _columns(self, example: pd.DataFrame) -> tuple[list[Any], list[str] | None]:
        """The table's columns in the order of fitting, and the model's own names for them, if it has any."""
        first = self.steps[0] if self.steps else self.final
        own = self.booster if self.booster and not self.steps else None
        names = own.names if own else getattr(first, "feature_names_in_", None)
        if names is None:
            width = own.width if own else getattr(first, "n_features_in_", example.shape[1])
            if width != example.shape[1]:
                raise InputError(
                    f"The model takes {width} columns, but the table has {example.shape[1]}. Leave out the others."
                )
            if not self.is_function and all(isinstance(name, str) for name in example.columns):
                note("The model records no column names, so the columns are taken to be in the order of fitting.")
            return list(example.columns), None
        # LightGBM writes a space as an underscore.
        known = {str(name).replace(" ", "_"): name for name in example.columns} | {str(c): c for c in example.columns}
        for name in names:
            if name not in known:
                raise InputError(
                    f"The model needs the column {name!r}, which the table lacks. {suggestion(name, example.columns)}"
                )
        columns = [known[name] for name in names]
        if unused := [name for name in example.columns if name not in columns]:
            note(f"The model does not use {listed(unused)}; their importance is 0.")
        return columns, list(names)

    def _probe(self, rows: pd.DataFrame, target_class: Any) -> None:
        """Find out whether the function takes a JAX array, a DataFrame or a NumPy array."""
        function, self.takes_frame = self.raw, list(rows) != list(range(rows.shape[1]))
        try:
            with jax.enable_x64(True):
                shape, traced = jax.eval_shape(lambda x: function(x), as_array(rows)).shape, True
        except Exception:
            traced = False
            with blaming(
                "The model failed on the first rows", "It must take a table, and return a number for each row."
            ):
                try:
                    shape = np.shape(function(self.inputs(rows)))
                except Exception:
                    self.takes_frame = not self.takes_frame
                    shape = np.shape(function(self.inputs(rows)))
        if shape[:1] != (len(rows),) or len(shape) > 2:
            raise InputError(
                f"For {len(rows)} rows the model returns the shape {shape}. It must return a number, or one for "
                "each class, for each row; wrap a function of one row in jax.vmap."
            )
        self.classes = list(range(shape[1])) if shape[1:] > (1,) else None
        column = class_number(self.classes, target_class) if self.classes else 0
        if traced:
            # A new object each time: the function may close over weights that have changed since it was traced.
            self.jax = jax.tree_util.Partial(lambda x: function(x).reshape(len(x), -1)[:, column] * 1.0)

    @property
    def _boosted(self) -> bool:
        return self.booster is not None or isinstance(self.final, BOOSTED + HISTOGRAM)

    def _offered(self) -> list[str]:
        """The default comes first."""
        if self.is_function or (self.classes is None and not self._boosted):
            return ["value"]
        if self.classes is None:
            return ["margin", "value"] if self.linked else ["value", "margin"]
        if self._boosted:
            return ["margin", "probability", "label"]
        methods = {"probability": "predict_proba", "margin": "decision_function", "label": "predict"}
        return [output for output, method in methods.items() if hasattr(self.final, method)]

    @property
    def linked(self) -> bool:
        """Whether a link lies between a booster's margin and its prediction."""
        if self.booster is not None:
            return self.booster.linked
        return self._boosted and (self.classes is not None or self.final.loss in ("poisson", "gamma"))

    def _unit(self) -> str:
        if self.is_function:
            return "the function's unit"
        if self.classes is None:
            return (
                "the link's scale (log or log-odds)" if self.linked and self.output == "margin" else "the target's unit"
            )
        if self.output != "margin":
            return "probability" if self.output == "probability" else "share of predicted labels"
        loss = self.booster.objective if self.booster else getattr(self.final, "loss", "")
        if not isinstance(self.final, LogisticRegression) and loss not in _LOG_LOSSES:
            return "decision score"
        return "log-odds" if len(self.classes) == 2 else "log-probability, up to a constant"

    def describe(self) -> dict[str, str]:
        of = "" if self.classes is None else f" of class {label(self.classes[self.column])}"
        name = "the function's value" if self.is_function else self.output
        return {"output": f"{name}{of}", "unit": self._unit()}

    def inputs(self, frame: pd.DataFrame) -> Any:
        """The rows as the last estimator takes them. `frame` has `columns`."""
        if self.is_function:
            return frame if self.takes_frame else frame.to_numpy()
        if self.names is not None:
            rows = frame.set_axis(self.names, axis=1)
        else:
            plain = all(map(pd.api.types.is_numeric_dtype, frame.dtypes)) and not self.steps
            rows = as_array(frame) if plain else frame.set_axis(range(frame.shape[1]), axis=1)
        with self.guard():
            for step in self.steps:
                rows = step.transform(rows)
        return rows

    def guard(self) -> Any:
        return blaming("The model failed on these rows", "Give it the columns, types and levels that it was fitted on.")

    def one_class(self, values: np.ndarray) -> np.ndarray:
        """The explained class, from an axis 1 of classes. A lone margin is the second class's."""
        if values.shape[1] == 1:
            return values[:, 0] * (-1 if self.classes is not None and self.column == 0 else 1)
        if self.classes is None or values.shape[1] != len(self.classes):
            raise InputError(f"The model returns {values.shape[1]} numbers a row. Give a function that returns one.")
        return values[:, self.column]

    def _compute(self, rows: Any, output: str) -> Any:
        if self.is_function:
            return self.raw(rows)
        if self.booster is None:
            if output == "label":
                return np.asarray(self.final.predict(rows)).ravel() == self.classes[self.column]  # type: ignore[index]
            if output == "margin" and self.classes is None:
                return self.final._raw_predict(
                    rows if hasattr(self.final, "_predictors") else np.asarray(rows, np.float32)
                )
            method = {"probability": "predict_proba", "margin": "decision_function", "value": "predict"}[output]
            return getattr(self.final, method)(rows)
        values = np.asarray(self.booster.predict(rows, margin=output != "value"), float)
        if output in ("margin", "value"):
            return values
        # The library applies the objective's own link, unless that gives labels or margins.
        chances = np.asarray(self.booster.predict(rows, margin=False), float)
        if chances.shape != values.shape or self.booster.objective.endswith(("raw", "hinge", "custom")):
            chances = expit(values) if values.ndim == 1 else softmax(values, axis=1)
        chances = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
        return chances if output == "probability" else chances.argmax(1) == self.column

    def output_of(self, rows: Any, output: str | None = None) -> Float[np.ndarray, "rows"]:
        """From rows that `inputs` has prepared."""
        output = output or self.output
        with self.guard():
            values = np.asarray(self._compute(rows, output), float)
        return values if output == "label" else self.one_class(values.reshape(len(values), -1))

    def __call__(self, frame: pd.DataFrame, output: str | None = None) -> Float[np.ndarray, "rows"]:
        values = run_jax(outputs, as_array(frame), self.jax) if self.jax else self.output_of(self.inputs(frame), output)
        if not np.isfinite(values).all():
            raise InputError(
                "The model returns NaN or infinity for some rows. Fill in missing values, or mend the model."
            )
        return values.astype(float)

    def predictions(self, frame: pd.DataFrame) -> Float[np.ndarray, "rows 2"]:
        """The probability (NaN if the model has none) or the value; and the label."""
        if self.classes is None or self.is_function:
            value = self(frame, "value")
            return np.column_stack([value, value > 0.5])
        rows = self.inputs(frame)
        chance = (
            self.output_of(rows, "probability") if "probability" in self._offered() else np.full(len(frame), np.nan)
        )
        return np.column_stack([chance, self.output_of(rows, "label")])
