"""XGBoost and LightGBM models, whether scikit-learn wrappers or bare boosters, behind one interface."""

import json
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError

_LOG_LINKS = "poisson", "gamma", "tweedie", "survival"


def library_of(model: Any) -> str | None:
    roots = {kind.__module__.split(".")[0] for kind in type(model).__mro__}
    return next((name for name in ("xgboost", "lightgbm") if name in roots), None)


class Booster:
    def __init__(self, model: Any) -> None:
        self.xgboost = library_of(model) == "xgboost"
        self.core = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
        if self.xgboost:
            learner = json.loads(self.core.save_config())["learner"]
            self.objective, count = (learner["objective"]["name"], int(learner["learner_model_param"]["num_class"]))
            self.names, self.width = self.core.feature_names, self.core.num_features()
            self.categorical = [at for at, kind in enumerate(self.core.feature_types or ()) if kind == "c"]
            self.missing = getattr(model, "missing", np.nan)
            # Only the wrapper stops at the best iteration when it predicts.
            stopped = self.core is not model and hasattr(self.core, "best_iteration")
            self.rounds = 0, self.core.best_iteration + 1 if stopped else 0
        else:
            dump = self.core.dump_model(num_iteration=1)
            self.objective, count = dump.get("objective", "custom").split()[0], dump["num_class"]
            self.width, self.names = self.core.num_feature(), self.core.feature_name()
            listed = [at for at, name in enumerate(self.names) if dump["feature_infos"].get(name, {}).get("values")]
            self.categorical = listed if self.core.pandas_categorical else []
            if self.names == [f"Column_{at}" for at in range(self.width)]:
                self.names = None
        binary = self.objective.startswith(("binary", "cross_entropy"))
        self.classes = list(getattr(model, "classes_", range(count if count > 1 else 2 * binary))) or None
        self.linked = self.classes is not None or any(k in self.objective for k in (*_LOG_LINKS, "logistic"))

    def _inputs(self, rows: Any) -> Any:
        """Categories go by their values; both libraries then restore the codes that they were fitted with."""
        if isinstance(rows, pd.DataFrame):
            rows = rows.copy(deep=False)
            for at, name in enumerate(rows.columns):
                if at in self.categorical or not pd.api.types.is_numeric_dtype(rows[name]):
                    rows[name] = rows[name].astype("category").cat.remove_unused_categories()
                    self._check_codes(name)
        if not self.xgboost:
            return rows
        import xgboost

        return xgboost.DMatrix(rows, missing=self.missing, enable_categorical=True)

    def _check_codes(self, name: Any) -> None:
        if self.xgboost and self.core.get_categories().empty():
            raise InputError(
                f"This XGBoost model does not record which level of {name!r} has which code. Fit it again "
                "from a DataFrame, or give the codes as a NumPy array."
            )

    def predict(self, rows: Any, margin: bool) -> Float[np.ndarray, "rows *classes"]:
        if self.xgboost:
            return self.core.predict(self._inputs(rows), output_margin=margin, iteration_range=self.rounds)
        return self.core.predict(self._inputs(rows), raw_score=margin)

    def contributions(self, rows: Any) -> Float[np.ndarray, "rows classes terms"]:
        """Exact tree SHAP values of the margin. The last term is the base value."""
        if self.xgboost:
            values = self.core.predict(self._inputs(rows), pred_contribs=True, iteration_range=self.rounds)
        else:
            dense = rows.toarray() if hasattr(rows, "toarray") else rows
            values = self.core.predict(self._inputs(dense), pred_contrib=True)
        return np.asarray(values, float).reshape(rows.shape[0], -1, self.width + 1)
