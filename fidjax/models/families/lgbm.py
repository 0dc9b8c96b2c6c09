"""LightGBM."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.models.adapter import Inputs, class_sign
from fidjax.models.families.boosters import (
    BoosterAdapter,
    Levels,
    coded,
    is_stock_booster,
    levels_of_table,
    made_up_rows,
    text_places,
)
from fidjax.models.links import Scores, identity, link_between
from fidjax.models.readers.lgbm import read_forest, read_header
from fidjax.models.trees import Trees
from fidjax.types import Estimator, ModelInput

_LOG_LOSSES = "binary", "multiclass", "cross_entropy"
_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything smaller as 0."""


class LightGBMAdapter(BoosterAdapter):
    library = "LightGBM"

    def __init__(self, model: Estimator) -> None:
        self.core = model.booster_ if hasattr(model, "booster_") else model
        self.header = header = read_header(self.core.model_to_string(num_iteration=1))
        names, rounds = self.core.feature_name(), max(self.core.best_iteration, 0) or self.core.current_iteration()
        self.inputs = Inputs(None if names == [f"Column_{at}" for at in range(len(names))] else names, len(names))
        self.categories, self.tree_count = Levels(), rounds * header.margins
        self.scale = header.sigmoid / (rounds if header.averages else 1)
        """From the sum of its trees to the margin."""
        is_binary = header.objective in ("binary", "cross_entropy")
        classes = list(getattr(model, "classes_", range(header.margins if header.margins > 1 else 2 * is_binary)))
        rows = made_up_rows(len(names))
        link = link_between(self.margin(rows), self.core.predict(rows))
        if classes and link is identity and (len(classes) > 2 or header.objective == "custom"):
            link = None
        super().__init__(model, classes or None, link, header.objective in _LOG_LOSSES)
        if header.has_linear_leaves:
            self.tree_outputs = ()

    def _values(self, rows: ModelInput) -> Float[np.ndarray, "rows features"]:
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu":
            rows = rows.astype(np.float32)  # as LightGBM does, in fitting too
        return coded(rows, self.categories, takes_new_levels=True)

    def margin(self, rows: ModelInput) -> Scores:
        return self.scale * self.core.predict(self._values(rows), raw_score=True)

    def meet(self, rows: ModelInput) -> None:
        if not isinstance(rows, pd.DataFrame):
            return
        if not (recorded := self.core.pandas_categorical):
            self.categories = levels_of_table(rows, "LightGBM")
            return
        # It lists the levels of each pandas categorical, and does not say whose they are. A file has lost the dtypes.
        text = text_places(rows)
        for places in (text, sorted({*text, *self.header.categorical})):
            if len(places) == len(recorded):
                self.categories = dict(zip(places, recorded, strict=True))
                return
        raise InputError(
            f"The model was fitted on {len(recorded)} pandas categoricals, but the table has {len(text)} "
            f"({listed(rows.columns[text]) or 'none'}). Give the same columns as categoricals as in fitting."
        )

    def levels(self) -> Levels:
        return self.categories

    def trees(self, column: int) -> Trees:
        margins = self.header.margins
        scale = self.scale * class_sign(self.classes, margins, column)
        forest, zero_is_missing = read_forest(self.core.model_to_string(), column if margins > 1 else 0, scale)

        def values(rows: ModelInput) -> Float[np.ndarray, "rows features"]:
            values = self._values(rows)
            return np.where(np.abs(values) <= _ZERO, np.where(zero_is_missing, np.nan, 0), values)

        return Trees(forest, values)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        values = self.scale * self.core.predict(self._values(rows), pred_contrib=True)
        return values.reshape(rows.shape[0], -1, rows.shape[1] + 1)


def adapt(model: Estimator) -> LightGBMAdapter | None:
    return LightGBMAdapter(model) if is_stock_booster(model, "lightgbm") else None
