"""XGBoost."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from fidjax.errors import InputError
from fidjax.models.adapter import SEVERAL_TARGETS, Inputs, class_sign
from fidjax.models.families.boosters import (
    CLASS_NAMES,
    BoosterAdapter,
    Levels,
    coded,
    is_stock_booster,
    levels_of_table,
    made_up_rows,
)
from fidjax.models.links import Scores, link_between
from fidjax.models.readers.xgb import RecordedLevels, dump_of, read_forest, read_levels, read_slopes
from fidjax.models.trees import Trees
from fidjax.notices import note
from fidjax.types import Estimator, ModelInput

STOPS_EARLY = "fidjax_stops_early"
"""An attribute that makes a bare booster predict as its wrapper did."""
_LOG_LOSSES = "binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"
_USUAL_SENTINELS = -999, -9999, -99999


class XGBoostAdapter(BoosterAdapter):
    rounding = float(np.finfo(np.float32).eps)

    def __init__(self, model: Estimator) -> None:
        self.core = model.get_booster() if hasattr(model, "get_booster") else model
        self.missing = getattr(model, "missing", np.nan)
        self.inputs, self.categories = Inputs(self.core.feature_names, self.core.num_features()), Levels()
        learner = json.loads(self.core.save_config())["learner"]
        objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
        if int(sizes["num_target"]) > 1:
            raise InputError(SEVERAL_TARGETS)
        self.is_linear, self.margins = (
            learner["gradient_booster"]["name"] == "gblinear",
            max(int(sizes["num_class"]), 1),
        )
        # Only the wrapper stops at the best iteration when it predicts.
        stops = hasattr(self.core, "best_iteration") and (self.core is not model or self.core.attr(STOPS_EARLY))
        self.rounds = self.core.best_iteration + 1 if stops and not self.is_linear else 0
        self.tree_count = self.margins * (self.rounds or self.core.num_boosted_rounds())
        class_count = self.margins if self.margins > 1 else 2 * objective.startswith("binary")
        classes = list(getattr(model, CLASS_NAMES, getattr(model, "classes_", range(class_count)))) or None
        rows = made_up_rows(self.core.num_features())
        margin = self.margin(rows)
        super().__init__(model, classes, link_between(margin, self._predict(rows)), objective in _LOG_LOSSES)
        without_start = self._predict(rows, np.zeros(margin.shape), output_margin=True)
        self.offset_replaces = float((margin - without_start).mean())
        if self.is_linear:
            self.tree_outputs = ()
        elif self.margins == 1 or getattr(model, "multi_strategy", "") in (None, "one_output_per_tree"):
            self.library = "XGBoost"  # it has no contributions for leaves of several classes

    def _values(self, rows: ModelInput) -> Float[np.ndarray, "rows features"]:
        """In float32, with NaN for whatever the model takes as missing."""
        if sparse.issparse(rows):
            stored, values = rows.tocoo(), np.full(rows.shape, np.nan, np.float32)
            values[stored.row, stored.col] = stored.data
        else:
            values = coded(rows, self.categories, takes_new_levels=False).astype(np.float32)
        values[values == np.float32(self.missing)] = np.nan
        return values

    def _predict(self, rows: ModelInput, start: Scores | None = None, **options: bool) -> np.ndarray:
        import xgboost

        matrix = xgboost.DMatrix(self._values(rows), base_margin=start)
        found = self.core.predict(matrix, iteration_range=(0, self.rounds), validate_features=False, **options)
        return np.asarray(found, float)

    def margin(self, rows: ModelInput) -> Scores:
        return self._predict(rows, output_margin=True)

    def meet(self, rows: ModelInput) -> None:
        if not isinstance(rows, pd.DataFrame):
            return
        recorded = read_levels(dump_of(self.core)) if "c" in (self.core.feature_types or ()) else {}
        named = {at: _named(levels, rows.iloc[:, at]) for at, levels in recorded.items()}
        self.categories = named or levels_of_table(rows, "XGBoost")
        if self.core is self.model:
            self._note_sentinels(rows)

    def _note_sentinels(self, rows: pd.DataFrame) -> None:
        numeric = rows.select_dtypes("number")
        for name in numeric.columns[numeric.isin(_USUAL_SENTINELS).mean() > 0.01][:1]:
            note(
                f"{name!r} often holds {numeric[name].min():g}, which a bare XGBoost model takes as a number. If it "
                "was fitted with that as missing, give the wrapper, or mark those cells as missing (--missing)."
            )

    def levels(self) -> Levels:
        return self.categories

    def slopes(self) -> Float[np.ndarray, "features classes"] | None:
        return read_slopes(dump_of(self.core), self.margins) if self.is_linear else None

    def trees(self, column: int) -> Trees:
        sign, own = class_sign(self.classes, self.margins, column), column if self.margins > 1 else 0
        return Trees(read_forest(dump_of(self.core), own, self.rounds, sign), self._values)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        return self._predict(rows, pred_contribs=True).reshape(rows.shape[0], -1, rows.shape[1] + 1)


def _named(recorded: RecordedLevels, column: pd.Series) -> Sequence[object]:
    """XGBoost saves names beyond ASCII cut short. They still tell which list of levels it was fitted on."""
    if recorded.levels is not None:
        return recorded.levels
    held = column.astype("category").cat.categories
    for levels in (list(held), sorted(held)):
        if recorded.matches(levels):
            return levels
    raise InputError(
        f"XGBoost does not save the names of the levels of {column.name!r} whole, since they go beyond ASCII. Give "
        "that column as a pandas categorical with all the levels of fitting, in their order."
    )


def adapt(model: Estimator) -> XGBoostAdapter | None:
    return XGBoostAdapter(model) if is_stock_booster(model, "xgboost") else None
