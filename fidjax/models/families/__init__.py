"""One file for each family of models. To add a family, write its `adapt`, and list it here."""

from collections.abc import Callable

from fidjax.models.adapter import Adapter
from fidjax.models.families import estimators, forests, lgbm, smooth, xgb
from fidjax.types import Estimator

FAMILIES: list[Callable[[Estimator], Adapter | None]] = [
    xgb.adapt,
    lgbm.adapt,
    forests.adapt,
    smooth.adapt,
    estimators.adapt,
]
"""The first that knows a model takes it. What none takes is tried as a function."""
