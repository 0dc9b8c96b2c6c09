"""XGBoost."""

import json
from collections.abc import Iterator, Sequence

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
from fidjax.models.links import Scores, identity, link_between
from fidjax.models.readers.xgb import RecordedLevels, dump_of, read_forest, read_has_met_gaps, read_levels, read_slopes
from fidjax.models.trees import Trees
from fidjax.notices import note
from fidjax.types import Estimator, ModelInput

SAVED_BY = "fidjax_saved_by"
"""An attribute that makes a bare booster predict as the wrapper did that saved it: "classifier" or "regressor"."""
MISSING = "missing"
"""An attribute with the number that was missing in fitting, which XGBoost itself does not save."""
_LOG_LOSSES = "binary:logistic", "binary:logitraw", "multi:softprob", "multi:softmax"
_SURE_MARKERS = [1 - 10**digits for digits in range(3, 8)]
_LIKELY_MARKERS = [0, -1, -9, -99, 99, *(-marker for marker in _SURE_MARKERS)]
_TRIED_ROWS = 1000
_LARGEST = np.finfo(np.float32).max


class XGBoostAdapter(BoosterAdapter):
    rounding = float(np.finfo(np.float32).eps)

    def __init__(self, model: Estimator) -> None:
        self.core = model.get_booster() if hasattr(model, "get_booster") else model
        is_bare, saved_by = self.core is model, self.core.attr(SAVED_BY)
        self.knows_missing = not is_bare or self.core.attr(MISSING) is not None
        self.missing = float(self.core.attr(MISSING) or "nan") if is_bare else model.missing
        self.inputs, self.categories = Inputs(self.core.feature_names, self.core.num_features()), Levels()
        learner = json.loads(self.core.save_config())["learner"]
        objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
        if int(sizes["num_target"]) > 1:
            raise InputError(SEVERAL_TARGETS)
        self.is_linear, self.margins = (
            learner["gradient_booster"]["name"] == "gblinear",
            max(int(sizes["num_class"]), 1),
        )
        self.rounds = 0 if self.is_linear else _rounds(self.core, stops_early=not is_bare or saved_by is not None)
        self.tree_count = self.margins * (self.rounds or self.core.num_boosted_rounds())
        decides = hasattr(model, "classes_") or saved_by == "classifier"
        class_count = self.margins if self.margins > 1 else 2 * (decides or objective.startswith("binary"))
        classes = list(getattr(model, CLASS_NAMES, getattr(model, "classes_", range(class_count)))) or None
        rows = made_up_rows(self.core.num_features())
        margin = self._predict(rows, output_margin=True)
        link = link_between(margin, self._predict(rows))
        if classes and link is identity and not decides:
            link = None
        super().__init__(model, classes, link, objective in _LOG_LOSSES)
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
        elif isinstance(rows, pd.DataFrame) and not self.categories and (rows.dtypes == np.float32).all():
            values = rows.to_numpy(copy=True)
        else:
            with np.errstate(over="ignore"):
                values = coded(rows, self.categories, takes_new_levels=False).astype(np.float32)
        if not np.isnan(marker := np.float32(self.missing)):
            values[values == marker] = np.nan
        # The wrapper sends infinity down its trees as any large number, but a DMatrix refuses it.
        return values if self.is_linear else values.clip(-_LARGEST, _LARGEST, out=values)

    def _predict(
        self, values: Float[np.ndarray, "rows features"], start: Scores | None = None, **options: bool
    ) -> np.ndarray:
        import xgboost

        matrix = xgboost.DMatrix(values, base_margin=start)
        found = self.core.predict(matrix, iteration_range=(0, self.rounds), validate_features=False, **options)
        return np.asarray(found, float)

    def margin(self, rows: ModelInput) -> Scores:
        return self._predict(self._values(rows), output_margin=True)

    def meet(self, rows: ModelInput) -> None:
        if isinstance(rows, pd.DataFrame):
            recorded = read_levels(dump_of(self.core)) if "c" in (self.core.feature_types or ()) else {}
            named = {at: _named(levels, rows.iloc[:, at]) for at, levels in recorded.items()}
            self.categories = named or levels_of_table(rows, "XGBoost")
        if not self.knows_missing:
            self._ask_about_markers(rows)

    def _suspects(self, values: Float[np.ndarray, "rows features"]) -> Iterator[tuple[int, float]]:
        """The columns that end in a number which may have been missing in fitting, each with that number."""
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        # Trees that learnt where a column's gaps go met some. If it has none now, they may be spelt as a number.
        lost_gaps = ~np.isnan(values).any(0) & (False if self.is_linear else read_has_met_gaps(dump_of(self.core)))
        for end in ends:
            is_suspect = np.isin(end, _SURE_MARKERS) | (lost_gaps & np.isin(end, _LIKELY_MARKERS))
            yield from ((int(at), float(end[at])) for at in np.flatnonzero(is_suspect) if at not in self.categories)

    def _ask_about_markers(self, rows: ModelInput) -> None:
        """Unless the answer would change no prediction."""
        values = self._values(rows)
        for at, marker in sorted(self._suspects(values), key=lambda suspect: -abs(suspect[1])):
            marked = values[values[:, at] == marker][:_TRIED_ROWS]
            as_gaps = np.where(marked == marker, np.nan, marked)
            if (self._predict(marked, output_margin=True) != self._predict(as_gaps, output_margin=True)).any():
                name = rows.columns[at] if isinstance(rows, pd.DataFrame) else at
                raise InputError(
                    f"The column {name!r} holds {marker:.0f}, and a bare XGBoost model does not record whether that "
                    f"meant missing. Say what did in fitting: --model-missing {marker:.0f}, or --model-missing nan "
                    f"if it is a number. In Python, that is booster.set_attr({MISSING}='{marker:.0f}')."
                )

    def levels(self) -> Levels:
        return self.categories

    def slopes(self) -> Float[np.ndarray, "features classes"] | None:
        return read_slopes(dump_of(self.core), self.margins) if self.is_linear else None

    def trees(self, column: int) -> Trees:
        sign, margin = class_sign(self.classes, self.margins, column), column if self.margins > 1 else 0
        return Trees(read_forest(dump_of(self.core), margin, self.rounds, sign), self._values)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        return self._predict(self._values(rows), pred_contribs=True).reshape(rows.shape[0], -1, rows.shape[1] + 1)


def _rounds(booster: Estimator, stops_early: bool) -> int:
    """0 for all. A wrapper predicts with the rounds up to its best, and `Booster.predict` with all."""
    best, total = getattr(booster, "best_iteration", None), booster.num_boosted_rounds()
    if best is None or best + 1 >= total:
        return 0
    if stops_early:
        return best + 1
    note(
        f"The booster was at its best after {best + 1:,} of its {total:,} rounds. All count here, as in "
        f"Booster.predict. If only those are deployed, give booster[:{best + 1}]."
    )
    return 0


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
