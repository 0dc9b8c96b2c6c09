"""What the models of XGBoost, LightGBM and CatBoost share, whether they are scikit-learn wrappers or bare boosters."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.errors import InputError, listed
from fidjax.models.adapter import Adapter, Prediction, boosted_outputs, has_own, library_of, margin_unit
from fidjax.models.families.estimators import predicted_labels
from fidjax.models.links import InverseLink, Scores, class_link, identity
from fidjax.notices import note
from fidjax.tables.frames import dense, factorise, label, numbers
from fidjax.types import Estimator, ModelInput

LIBRARIES = "xgboost", "lightgbm", "catboost"
CLASS_NAMES = "class_names_"
"""The attribute in which we keep the classes of a model that we had to fit on their numbers."""

Levels = dict[int, Sequence[object]]
"""By the column's place, in the order of their codes."""


def is_stock_booster(model: Estimator, library: str) -> bool:
    """A subclass may decide its labels in its own way, but not its values or probabilities."""
    if library_of(model, library) is None:
        return False
    if has_own(model, "predict_proba" if hasattr(model, "predict_proba") else "predict", library):
        note(f"{type(model).__name__} predicts in a way of its own, so it is explained without its trees.")
        return False
    return True


class BoosterAdapter(Adapter):
    link: InverseLink

    def __init__(
        self, model: Estimator, classes: Sequence[object] | None, link: InverseLink | None, log_loss: bool
    ) -> None:
        """`link` is the library's own. A classifier that gives only raw scores has None, and gets the usual."""
        self.model, self.name, self.classes = model, type(model).__name__, classes
        if self.name == "Booster":
            self.name = "XGBoost Booster" if library_of(model, "xgboost") else "LightGBM Booster"
        if classes is not None and link is None:
            link = class_link(len(classes))
        if link is None:
            raise InputError(f"The objective of this {self.name} is unknown. Give its predict method as the model.")
        self.link, linked = link, link is not identity
        self.outputs = boosted_outputs(classes, linked)
        self.tree_outputs = ("margin",) if linked else ("margin", "value" if classes is None else "probability")
        self.margin_unit = margin_unit(classes, linked, log_loss and linked)
        if classes is not None and not linked:
            note(
                f"The objective of this {self.name} has no link, so what it calls a probability is a raw score, "
                "which it cuts at one half. Its metrics follow that, and its calibration means little."
            )

    @abstractmethod
    def margin(self, rows: ModelInput) -> Scores:
        """By the library itself."""

    def predict(self, rows: ModelInput) -> Prediction:
        prediction = Prediction.through(self.link, lambda: self.margin(rows))
        if self.classes is not None and has_own(self.model, "predict", *LIBRARIES):
            return prediction._replace(label=lambda: predicted_labels(self.model, rows, self.classes))
        return prediction


def text_places(rows: ModelInput) -> list[int]:
    """Of the columns that hold text or pandas categories."""
    dtypes = rows.dtypes if isinstance(rows, pd.DataFrame) else ()
    return [at for at, dtype in enumerate(dtypes) if not pd.api.types.is_numeric_dtype(dtype)]


def levels_of_table(rows: ModelInput, library: str) -> Levels:
    """For a model that knows only codes. Its library would take those of the table's own categories."""
    levels: Levels = {}
    for at in text_places(rows):
        column = rows.iloc[:, at]
        if not isinstance(column.dtype, pd.CategoricalDtype):
            raise InputError(
                f"This {library} model does not record which level of {column.name!r} has which code. Give the "
                "codes, or a pandas categorical with its levels in their order."
            )
        levels[at] = list(column.cat.categories)
        told = "The model knows a column's levels only by their codes, which are taken to number"
        note(f"{told} the categories of {column.name!r}.", exact=f"{told} {listed(levels[at])}.")
    return levels


def _codes(column: pd.Series, known: Sequence[object], takes_new_levels: bool) -> Float[np.ndarray, "rows"]:
    index, found = factorise(column)
    code_of = {label(level): code for code, level in enumerate(known)}
    unknown = [level for level in found if level not in code_of]
    # Where text was fitted, numbers are likelier to be codes than new levels.
    are_codes = pd.api.types.is_numeric_dtype(column) and not any(level.isdigit() for level in code_of)
    if unknown and (are_codes or not takes_new_levels):
        raise InputError(
            f"The model never saw {listed(unknown, 3)} in {column.name!r}; it knows {listed(known)}. Spell the "
            "levels as in fitting, or fit the model again."
        )
    return np.array([*(code_of.get(level, np.nan) for level in found), np.nan])[index]


def coded(
    rows: ModelInput, levels: Mapping[int, Sequence[object]], takes_new_levels: bool
) -> Float[np.ndarray, "rows features"]:
    """Levels get their codes by name, so that neither a part's dtype nor its other rows matter."""
    if not isinstance(rows, pd.DataFrame):
        return dense(rows)
    if not levels:
        return numbers(rows, "For this model, every column")
    values = np.empty(rows.shape, order="F")
    for at, (name, column) in enumerate(rows.items()):
        values[:, at] = (
            _codes(column, levels[at], takes_new_levels) if at in levels else numbers(column, f"The column {name!r}")
        )
    return values


def made_up_rows(width: int) -> Float[np.ndarray, "rows features"]:
    """Any booster takes them, and its predictions of them show its link."""
    return np.random.default_rng(0).integers(0, 2, (8, width)) * np.repeat([1.0, 9.0], 4)[:, None]
