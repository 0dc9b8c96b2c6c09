"""LightGBM."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import sparse

from fidjax.models.adapter import Inputs
from fidjax.models.families.boosters import BoosterAdapter, library_of
from fidjax.tables.frames import dense
from fidjax.types import Estimator, ModelInput


class LightGBMAdapter(BoosterAdapter):
    library = "LightGBM"

    def __init__(self, model: Estimator) -> None:
        self.core = model.booster_ if hasattr(model, "booster_") else model
        dump, names = self.core.dump_model(num_iteration=1), self.core.feature_name()
        levelled = [at for at, name in enumerate(names) if dump["feature_infos"].get(name, {}).get("values")]
        unnamed = names == [f"Column_{at}" for at in range(len(names))]
        super().__init__(
            model,
            dump.get("objective", "custom").split()[0],
            dump["num_class"],
            Inputs(None if unnamed else names, self.core.num_feature()),
            levelled if self.core.pandas_categorical else [],
        )

    def levels(self) -> dict[int, Sequence[object]]:
        # It lists the levels of ordered and of unused columns too, and then does not say whose they are.
        recorded = self.core.pandas_categorical or []
        return dict(zip(self.categorical, recorded, strict=True)) if len(recorded) == len(self.categorical) else {}

    def scores(self, rows: ModelInput, margin: bool) -> Float[np.ndarray, "rows *classes"]:
        return self.core.predict(self.with_categories(rows), raw_score=margin)

    def contributions(self, rows: ModelInput) -> Float[np.ndarray, "rows classes terms"]:
        values = self.core.predict(
            dense(rows) if sparse.issparse(rows) else self.with_categories(rows), pred_contrib=True
        )
        return np.asarray(values, float).reshape(rows.shape[0], -1, rows.shape[1] + 1)


def adapt(model: Estimator) -> LightGBMAdapter | None:
    return LightGBMAdapter(model) if library_of(model) == "lightgbm" else None
