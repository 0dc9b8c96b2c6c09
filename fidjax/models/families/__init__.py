"""One file for each family of models. To add a family, write its `adapt`, and list it here."""

from collections.abc import Callable

from fidjax.models.adapter import Adapter
from fidjax.models.families import catb, estimators, forests, formulas, lgbm, mitigators, smooth, xgb
from fidjax.types import Estimator

FAMILIES: list[Callable[[Estimator], Adapter | None]] = [
    xgb.adapt,
    lgbm.adapt,
    catb.adapt,
    forests.adapt,
    smooth.adapt,
    formulas.adapt,
    mitigators.adapt,
    estimators.adapt,
]
"""The first that knows a model takes it. What none takes is tried as a network or a function."""
