"""statsmodels' fitted regressions, from a formula or from a table of terms."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit

from fidjax.models.adapter import Adapter, Inputs, Prediction, library_of
from fidjax.models.links import InverseLink, identity
from fidjax.types import Estimator, ModelInput, Name

_CONSTANT = "const"
"""The name that `add_constant` gives."""
_LINKS: dict[str, InverseLink] = {
    "RegressionModel": identity,
    "RLM": identity,
    "Logit": expit,
    "Poisson": np.exp,
    "NegativeBinomial": np.exp,
    "NegativeBinomialP": np.exp,
}


def _variables(formula: str, columns: pd.Index) -> list[str]:
    """The columns that the formula's right side names."""
    terms = formula.split("~", 1)[-1]
    return [name for name in columns if re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w.(])", terms)]


class RegressionAdapter(Adapter):
    classes, margin_unit = None, "the link's scale (log or log-odds)"

    def __init__(self, results: Estimator) -> None:
        self.results, model = results, results.model
        self.name, self.has_formula = type(model).__name__, isinstance(getattr(model, "formula", None), str)
        self.terms = list(getattr(model.data.orig_exog, "columns", ()))
        if self.has_formula:
            names = _variables(model.formula, model.data.frame.columns)
            self.inputs = Inputs(names, len(names))
        else:
            self.inputs = Inputs(self.terms, len(self.terms)) if self.terms else Inputs(None, model.exog.shape[1])
        links = (_LINKS[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in _LINKS)
        self.link = model.family.link.inverse if hasattr(model, "family") else next(links, None)
        self.outputs = ("value",) if self.link is None else ("value", "margin")
        if self.link is identity:
            self.margin_unit = "the target's unit"

    def inputs_in(self, table: pd.DataFrame, attributes: Sequence[Name]) -> Inputs:
        if not self.has_formula and _CONSTANT in self.terms and _CONSTANT not in table:
            names = [name for name in self.terms if name != _CONSTANT]
            self.inputs = Inputs(names, len(names))
        return self.inputs

    def meet(self, rows: ModelInput) -> None:
        shape = np.shape(self.predict(rows[:5]).value())
        self.classes = list(range(shape[1])) if shape[1:] > (1,) else None

    def _table(self, rows: ModelInput) -> ModelInput:
        if self.has_formula:
            return rows.reset_index(drop=True)  # rows with gaps are matched by their labels
        return rows.reindex(columns=self.terms, fill_value=1.0).astype(float) if self.terms else rows

    def predict(self, rows: ModelInput) -> Prediction:
        def margin() -> np.ndarray:
            return self.results.predict(self._table(rows), **({} if self.link is identity else {"which": "linear"}))

        def value() -> np.ndarray:
            return self.results.predict(self._table(rows))

        return Prediction(value, margin, value, value)

    def slopes(self) -> Float[np.ndarray, "features classes"] | None:
        """A formula has them if its terms are just its columns."""
        coefficients, names = self.results.params, self.inputs.names
        if self.link is None:
            return None
        if names is None:
            return np.asarray(coefficients)[: self.inputs.width, None]
        is_plain = set(coefficients.index) - {"Intercept", _CONSTANT, "alpha"} == set(names) - {_CONSTANT}
        return coefficients[names].to_numpy()[:, None] if is_plain else None


def adapt(model: Estimator) -> RegressionAdapter | None:
    is_fitted = library_of(model, "statsmodels") and hasattr(model, "params") and hasattr(model, "model")
    return RegressionAdapter(model) if is_fitted and model.model.exog is not None else None
