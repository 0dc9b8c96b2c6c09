"""Choose the explainer for a notion, and give its values in the table's own columns."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, check_choice, check_columns, check_count
from fidjax.explainers.gradients import gradient_values
from fidjax.explainers.lime import Lime
from fidjax.explainers.packages import lime_package, shap_package
from fidjax.explainers.shap import Values, shap_values
from fidjax.models.model import Model
from fidjax.tables.frames import as_frame, numbers

NOTIONS = "shap", "lime", "grad", "integrated"
OUTPUTS = "probability", "margin", "label", "value"


@dataclass(frozen=True)
class ExplainSettings:
    notion: Any = "shap"
    background: pd.DataFrame | None = None
    output: Any = None
    target_class: Any = None
    categorical: Collection[Any] = ()
    samples: int | None = None
    package: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if not callable(self.notion):
            check_choice("notion", self.notion, (*NOTIONS, "linear"))
        if self.output not in (None, *OUTPUTS) and self.target_class is None:
            # Any other output names a class.
            object.__setattr__(self, "target_class", self.output)
            object.__setattr__(self, "output", None)
        if self.output is not None:
            check_choice("output", self.output, OUTPUTS)
        check_count("seed", self.seed, 0)
        if self.samples is not None:
            check_count("samples", self.samples)
        if self.package and self.notion not in ("shap", "lime"):
            raise InputError("package runs the shap or the lime package. Use it with one of those notions.")


def _custom(notion: Any, model: Model) -> Values:
    def values(frame: pd.DataFrame) -> np.ndarray:
        result = notion(model.raw, frame)
        if isinstance(result, pd.DataFrame) and set(result.columns) == set(frame.columns):
            shuffled = result.index.is_unique and set(result.index) == set(frame.index)
            result = result.loc[frame.index if shuffled else slice(None), frame.columns]
        result = getattr(result, "values", result)
        if np.shape(result) != frame.shape:
            raise InputError(
                f"The notion returned the shape {np.shape(result)} for a table of {frame.shape}. It must give "
                "one number for each row and column, of one class."
            )
        return numbers(as_frame(result, "The notion's result"), "The notion's result")

    return values


class Explainer:
    """`reference` is the training rows; they stand in for the background where none is given."""

    def __init__(self, model: Model, reference: pd.DataFrame, settings: ExplainSettings) -> None:
        self.model, notion, seed, samples = model, settings.notion, settings.seed, settings.samples
        background = settings.background
        if background is not None:
            if list(background.columns) == list(range(reference.shape[1])):
                background = background.set_axis(reference.columns, axis=1)
            check_columns(model.columns, background.columns, "background's")
            if not len(background):
                raise InputError("The background has no rows. Give some, or None.")
            background = background[model.columns]
        reference = reference[model.columns]
        rows, noise = reference if background is None else background, {}
        self.values: Values
        if callable(notion):
            self.values, method = _custom(notion, model), "a custom function"
        elif notion == "linear":
            raise InputError("LIN-FID has no importance for each row. Use fidjax.audit with notion='linear'.")
        elif notion == "shap" and settings.package:
            self.values, method = shap_package(model, reference, background, seed)
        elif notion == "shap":
            self.values, method = shap_values(model, reference, background, seed, samples)
        elif settings.package:
            self.values, method = lime_package(model, rows, settings.categorical, seed, samples)
        elif notion == "lime":
            self.values = lime = Lime(model, rows, settings.categorical, seed, samples)
            method = f"LIME (a pool of {lime.size:,}, bins from {len(rows):,} rows)"
            noise = dict(zip(map(str, model.columns), lime.noise(rows).tolist(), strict=True))
        else:
            self.values, method = gradient_values(model, rows, notion == "integrated", samples)
        name = getattr(notion, "__name__", "custom") if callable(notion) else notion
        self.info: dict[str, Any] = {
            "notion": name,
            "explainer": method,
            "model": model.name,
            **model.describe(),
            "noise": noise,
        }
        if notion == "grad":
            self.info["unit"] += " per unit of the feature"
        elif callable(notion):
            self.info |= {"output": "chosen by the custom function", "unit": "the custom function's unit"}

    def __call__(self, frame: pd.DataFrame) -> Float[np.ndarray, "rows features"]:
        values = np.zeros(frame.shape, order="F")
        if len(frame):
            values[:, frame.columns.get_indexer(self.model.columns)] = self.values(frame[self.model.columns])
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"The importance of {frame.columns[column]!r} in row {frame.index[row]} is {values[row, column]}. "
                "Fill in that row's missing values, or mend the model."
            )
        return values
