"""How a model is explained, and how that is described afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.engine.arrays import AnyArray
from fidjax.errors import InputError, check_choice, check_count
from fidjax.models.adapter import OUTPUTS
from fidjax.models.model import Batch
from fidjax.tables.opening import open_source
from fidjax.tables.sources import whole
from fidjax.types import TableLike

NOTIONS = "shap", "lime", "grad", "integrated"

Notion: TypeAlias = str | Callable[..., TableLike]
Values = Callable[[Batch], Float[AnyArray, "rows features"]]
"""Some rows → the importances of the model's columns."""


class Method(NamedTuple):
    values: Values
    name: str
    noise: Float[np.ndarray, "features"] | None = None
    """An error in each feature's values that all rows share."""
    in_threads: bool = False
    """Whether several parts should be explained at once."""


class Description(TypedDict, total=False):
    """What some importances are. It is saved with them, and with an audit."""

    notion: str
    explainer: str
    model: str
    output: str
    unit: str
    noise: dict[str, float]


@dataclass(frozen=True)
class ExplainSettings:
    notion: Notion = "shap"
    background: pd.DataFrame | None = None
    output: str | None = None
    target_class: object = None
    samples: int | None = None
    package: bool = False
    seed: int = 0

    @property
    def needs_gradients(self) -> bool:
        return self.notion in ("grad", "integrated")


def explain_settings(
    notion: Notion,
    background: TableLike | None,
    output: object,
    target_class: object,
    samples: int | None,
    package: bool,
    seed: int,
) -> ExplainSettings:
    """From a user's arguments."""
    if not callable(notion):
        check_choice("notion", notion, (*NOTIONS, "linear"))
    if output not in (None, *OUTPUTS) and target_class is None:
        output, target_class = None, output  # any other output names a class
    if output is not None:
        check_choice("output", output, OUTPUTS)
    check_count("seed", seed, 0)
    if samples is not None:
        check_count("samples", samples)
    if package and notion not in ("shap", "lime"):
        raise InputError("package runs the shap or the lime package. Use it with one of those notions.")
    rows = None if background is None else whole(open_source(background, "background"))
    return ExplainSettings(notion, rows, None if output is None else str(output), target_class, samples, package, seed)
