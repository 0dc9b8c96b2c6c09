"""SHAP values by the fastest exact way that a model allows, and by permutation otherwise.

An exact way is tried on a few rows before it is chosen, and each row's values must then add up to the model's output.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool

from fidjax.errors import InputError
from fidjax.explainers.exact import TOLERANCE, Exact, by_library, by_slopes, by_trees, leeway
from fidjax.explainers.origins import Origins, origins_of
from fidjax.explainers.permutation import PermutationShap
from fidjax.explainers.placing import Values, row_totals, summed_into
from fidjax.explainers.settings import Method
from fidjax.models.fitting import LevelCodes, PlainColumns
from fidjax.models.model import Batch, Model
from fidjax.models.opening import spread_rows

BACKGROUND_ROWS = 100
LIBRARY_WORK = 400_000
"""Rows times trees, up to which a booster's own code is done before our tables are built and compiled."""
_PROBED_ROWS = 512


def default_background(reference: pd.DataFrame, seed: int) -> pd.DataFrame:
    return reference.sample(min(BACKGROUND_ROWS, len(reference)), random_state=np.random.default_rng([seed, 6]))


@dataclass(frozen=True)
class _Checked:
    """An exact method's values in the table's own columns."""

    exact: Exact
    origins: Origins
    mean_offset: float

    def _misses(self, batch: Batch, pieces: Values) -> Bool[np.ndarray, "rows"]:
        totals, magnitudes = row_totals(pieces)
        gaps = batch.output - batch.offset - self.exact.base - totals
        return ~(np.abs(gaps) <= self.exact.tolerance + 2 * leeway(batch) + TOLERANCE * magnitudes)

    def __call__(self, batch: Batch) -> Values:
        model, frame = batch.model, batch.frame
        pieces = self.exact.pieces(batch.inputs)
        if (misses := self._misses(batch, pieces)).any() and self.exact.again is not None:
            pieces = np.array(pieces, float)
            pieces[misses] = self.exact.again(model.inputs(frame[misses]))
            misses = self._misses(batch, pieces)
        if misses.any():
            raise InputError(
                f"In row {frame.index[misses][0]}, the values of {self.exact.name} do not add up to what "
                f"{model.adapter.name} predicts. Give its predict or predict_proba method as the model."
            )
        values = summed_into(pieces, self.origins.source, frame.shape[1])
        if (offset := model.deployment.offset) is not None:
            values = np.array(values, float)
            values[:, model.columns.index(offset)] += batch.offset - self.mean_offset
        return values


def _exact(model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, rows: int) -> Exact | None:
    probe = Batch(model, spread_rows(reference, _PROBED_ROWS))
    if background is not None:
        return by_trees(probe, Batch(model, background), rows) or by_slopes(probe, Batch(model, background))
    if rows * model.adapter.tree_count <= LIBRARY_WORK and (quick := by_library(probe)):
        return quick
    return by_trees(probe, None, rows) or by_library(probe) or by_slopes(probe, Batch(model, reference))


def shap_method(
    model: Model, reference: pd.DataFrame, background: pd.DataFrame | None, rows: int, seed: int, samples: int | None
) -> Method:
    """For about this many `rows` in all."""
    origins = origins_of(model)
    if origins is not None and (exact := _exact(model, reference, background, rows)):
        mean_offset = Batch(model, reference if background is None else background).offset.mean()
        # A user's own transformer may not bear being called from several threads.
        is_thread_safe = all(isinstance(step, PlainColumns | LevelCodes) for step in model.steps)
        return Method(_Checked(exact, origins, mean_offset), exact.name, in_threads=exact.is_light and is_thread_safe)
    against = default_background(reference, seed) if background is None else background
    drawn = f", drawn from {len(reference):,}" if background is None and len(against) < len(reference) else ""
    return Method(
        PermutationShap(model, against, seed, samples), f"permutation SHAP ({len(against):,} background rows{drawn})"
    )
