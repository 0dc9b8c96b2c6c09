"""XGBoost."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError
from fidjax.models.adapter import Inputs
from fidjax.models.families.boosters import BoosterAdapter, library_of
from fidjax.types import Estimator, ModelInput


class XGBoostAdapter(BoosterAdapter):
    library = "XGBoost"

    def __init__(self, model: Estimator) -> None:
        self.core = model.get_booster() if hasattr(model, "get_booster") else model
        self.missing = getattr(model, "missing", np.nan)
        # Only the wrapper stops at the best iteration when it predicts.
        stopped = self.core is not model and hasattr(self.core, "best_iteration")
        self.rounds = 0, self.core.best_iteration + 1 if stopped else 0
        learner = json.loads(self.core.save_config())["learner"]
        super().__init__(
            model,
            learner["objective"]["name"],
            int(learner["learner_model_param"]["num_class"]),
            Inputs(self.core.feature_names, self.core.num_features()),
            [at for at, kind in enumerate(self.core.feature_types or ()) if kind == "c"],
        )

    def _matrix(self, rows: ModelInput) -> ModelInput:
        import xgboost

        rows = self.with_categories(rows)
        levelled = list(rows.select_dtypes("category")) if isinstance(rows, pd.DataFrame) else []
        if levelled and self.core.get_categories().empty():
            raise InputError(
                f"This XGBoost model does not record which level of {levelled[0]!r} has which code. Fit it again "
                "from a DataFrame, or give the codes as a NumPy array."
            )
        return xgboost.DMatrix(rows, missing=self.missing, enable_categorical=True)

    def levels(self) -> dict[int, Sequence[object]]:
        if not self.categorical or self.core.get_categories().empty():
            return {}
        recorded = self.core.get_categories(export_to_arrow=True).to_arrow()
        return {at: levels.to_pylist() for at, (_, levels) in enumerate(recorded) if levels is not None}

    def scores(self, rows: ModelInput, margin: bool) -> Float[np.ndarray, "rows *classes"]:
        return self.core.predict(self._matrix(rows), output_margin=margin, iteration_range=self.rounds)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        values = self.core.predict(self._matrix(rows), pred_contribs=True, iteration_range=self.rounds)
        return np.asarray(values, float).reshape(rows.shape[0], -1, rows.shape[1] + 1)


def adapt(model: Estimator) -> XGBoostAdapter | None:
    return XGBoostAdapter(model) if library_of(model) == "xgboost" else None
