"""CatBoost."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit

from fidjax import runtime
from fidjax.errors import InputError
from fidjax.models.adapter import SEVERAL_TARGETS, Inputs, Prediction, class_sign
from fidjax.models.families.boosters import BoosterAdapter, is_stock_booster
from fidjax.models.links import InverseLink, Scores, identity, softmax, with_both_classes
from fidjax.models.readers.catb import read_forest
from fidjax.models.trees import Trees
from fidjax.tables.frames import dense, factorise, numbers
from fidjax.types import Estimator, ModelInput

_LINKS: dict[str, InverseLink] = {
    "Logloss": expit,
    "CrossEntropy": expit,
    "MultiClass": softmax,
    "MultiClassOneVsAll": expit,
    "Poisson": np.exp,
    "Tweedie": np.exp,
}
_LOG_LOSSES = "Logloss", "CrossEntropy", "MultiClass"


class CatBoostAdapter(BoosterAdapter):
    def __init__(self, model: Estimator) -> None:
        metadata = dict(model.get_metadata())
        # A model from `sum_models` has no settings of its own, only a loss. Its trees are always symmetric.
        settings = model.get_all_params() if "params" in metadata else json.loads(metadata.get("loss_function", "{}"))
        loss = str(settings.get("loss_function", settings.get("type"))).split(":")[0]
        if settings.get("grow_policy", "SymmetricTree") == "SymmetricTree":
            self.library = "CatBoost"  # for other trees, its own SHAP values do not add up to its predictions
        self.margins = np.size(model.get_scale_and_bias()[1])
        if self.margins > 1 and not loss.startswith("MultiClass"):
            raise InputError(SEVERAL_TARGETS)
        link, names = _LINKS.get(loss), model.feature_names_
        # A regressor's classes are an empty list, and so are those of a classifier of rates.
        classes = list(model.classes_) or ([0, 1] if link is expit else None)
        super().__init__(model, classes, link or (None if classes else identity), loss in _LOG_LOSSES)
        self.inputs = Inputs(None if names == [str(at) for at in range(len(names))] else list(names), len(names))
        self.tree_count, self.categorical = model.tree_count_, model.get_cat_feature_indices()
        self.cut = float(metadata.get("binclass_probability_threshold", 0.5))

    def _pool(self, rows: ModelInput) -> ModelInput:
        """CatBoost takes a category as text or as a whole number, and a file's gaps can make floats of those."""
        from catboost import Pool

        frame = (rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(dense(rows, None))).copy(deep=False)
        for at in self.categorical:
            if not pd.api.types.is_bool_dtype(column := frame.iloc[:, at]):
                index, levels = factorise(column)
                frame.isetitem(at, pd.Categorical.from_codes(index, levels))
        return Pool(
            frame.set_axis(self.model.feature_names_, axis=1),
            cat_features=self.categorical,
            text_features=self.model.get_text_feature_indices(),
            embedding_features=self.model.get_embedding_feature_indices(),
        )

    def margin(self, rows: ModelInput) -> Scores:
        from catboost import CatBoost

        return CatBoost.predict(self.model, self._pool(rows), "RawFormulaVal")

    def predict(self, rows: ModelInput) -> Prediction:
        prediction = super().predict(rows)
        if self.cut == 0.5:
            return prediction
        return prediction._replace(label=lambda: with_both_classes(1.0 * (prediction.probability()[:, 1] > self.cut)))

    def trees(self, column: int) -> Trees | None:
        model = self.model
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            return None
        with tempfile.TemporaryDirectory(prefix="fidjax-") as folder:
            model.save_model(str(path := Path(folder) / "model.json"), format="json")
            dump = json.loads(path.read_bytes())
        read = read_forest(dump, column if self.margins > 1 else 0, class_sign(self.classes, self.margins, column))
        if read is None:
            return None

        def values(rows: ModelInput) -> Float[np.ndarray, "rows columns"]:
            frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(dense(rows, None))
            found = np.zeros((len(frame), len(read.forest.cuts)), np.float32, order="F")
            found[:, read.numeric] = numbers(frame.iloc[:, read.numeric], "For this model, every other column")
            for span in runtime.spans(len(frame), 8 * self.tree_count) if read.derived else ():
                leaves = model.calc_leaf_indexes(self._pool(frame.iloc[span]))
                for split in read.derived:
                    found[span, split.column] += leaves[:, split.tree] >> split.bit & 1
            return found

        return Trees(read.forest, values, read.credit, read.has_combinations)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        values = self.model.get_feature_importance(self._pool(rows), type="ShapValues")
        return values.reshape(rows.shape[0], -1, rows.shape[1] + 1)


def adapt(model: Estimator) -> CatBoostAdapter | None:
    return CatBoostAdapter(model) if is_stock_booster(model, "catboost") else None
