"""The shap and lime packages themselves, in place of our kernels."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fidjax.engine.arrays import AnyArray
from fidjax.errors import InputError, listed
from fidjax.explainers.lime import LIME_SAMPLES, has_levels
from fidjax.explainers.origins import origins_of
from fidjax.explainers.placing import summed_into
from fidjax.explainers.settings import Method
from fidjax.explainers.shap import default_background
from fidjax.models.model import Batch, Model
from fidjax.notices import note, step
from fidjax.tables.frames import dense, numbers, row_hashes
from fidjax.tables.schema import Schema


def _coded(model: Model, table: pd.DataFrame, levelled: list[int]) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
    """Both packages take only numbers: the table with codes for levels, and the model over such codes."""
    levels = {at: pd.factorize(table.iloc[:, at], use_na_sentinel=False) for at in levelled}
    matrix = np.column_stack(
        [levels[at][0] if at in levels else numbers(c, str(n)) for at, (n, c) in enumerate(table.items())]
    )

    def predict(rows: np.ndarray) -> np.ndarray:
        columns = [levels[at][1].take(c.astype(int)) if at in levels else c for at, c in enumerate(rows.T)]
        return model(pd.DataFrame(dict(zip(table.columns, columns, strict=True))))

    return matrix.astype(float), predict


def shap_package(model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, seed: int) -> Method:
    import shap

    origins = origins_of(model)
    # shap's TreeExplainer misreads the category splits of histogram boosting.
    readable = model.sums_trees and getattr(model.final, "is_categorical_", None) is None
    if readable and origins is not None and background is None and model.deployment.offset is None:
        trees = shap.TreeExplainer(model.final)

        def by_trees(batch: Batch) -> AnyArray:
            rows = batch.inputs
            values = trees.shap_values(dense(rows) if model.steps else rows, check_additivity=False)
            values = model.selection.pick(values.reshape(*values.shape[:2], -1).swapaxes(1, 2))
            if (missed := np.ptp(values.sum(1) - batch.output)) > 1e-3 * np.ptp(batch.output):
                note(f"The shap package's values miss the model's output by up to {missed:.2g}.")
            return summed_into(values, origins.source, batch.frame.shape[1])

        return Method(by_trees, "the shap package's TreeExplainer")
    rows = default_background(reference, seed) if background is None else background

    def by_permutation(batch: Batch) -> np.ndarray:
        frame = batch.frame
        text = [at for at, dtype in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
        matrix, predict = _coded(model, pd.concat([rows, frame]), text)
        masker = shap.maskers.Independent(matrix[: len(rows)], max_samples=len(rows))
        explainer = shap.PermutationExplainer(predict, masker, seed=seed)
        return explainer(matrix[len(rows) :], max_evals=max(500, 2 * frame.shape[1] + 1), silent=True).values

    return Method(by_permutation, f"the shap package's PermutationExplainer ({len(rows):,} background rows)")


def lime_package(model: Model, reference: pd.DataFrame, schema: Schema, seed: int, samples: int | None) -> Method:
    from lime.lime_tabular import LimeTabularExplainer

    levelled = [at for at, (_, column) in enumerate(reference.items()) if has_levels(column, schema)]

    def values(batch: Batch) -> np.ndarray:
        frame = batch.frame
        matrix, predict = _coded(model, pd.concat([reference, frame]), levelled)
        if (gaps := np.isnan(matrix).any(0)).any():
            raise InputError(
                f"The lime package cannot take the missing values of {listed(frame.columns[gaps])}. Use our own LIME."
            )
        state = np.random.RandomState()
        explainer = LimeTabularExplainer(
            matrix[: len(reference)],
            "regression",
            categorical_features=levelled,
            feature_selection="none",
            random_state=state,
        )
        result = np.zeros(frame.shape)
        with step("The lime package", len(frame)) as advance:
            for row, (row_codes, key) in enumerate(
                zip(matrix[len(reference) :], row_hashes(frame).tolist(), strict=True)
            ):
                state.seed((key + seed) % 2**32)
                found = explainer.explain_instance(
                    row_codes, predict, num_features=len(row_codes), num_samples=samples or LIME_SAMPLES
                )
                for at, value in found.local_exp[1]:
                    result[row, at] = value
                advance(1)
        return result

    return Method(values, f"the lime package ({samples or LIME_SAMPLES:,} samples a row)")
