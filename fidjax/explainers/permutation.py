"""Permutation SHAP for any model, against a background.

Each background row has an order of features of its own, walked forward and in reverse. That averages over
a hundred orders for the price of one. A row's orders follow from its values, and not from its neighbours.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.engine.attribution import permutation_shap
from fidjax.models.arrays import as_array, takes_float64
from fidjax.models.model import Batch, Model
from fidjax.notices import step
from fidjax.tables.frames import cell_hashes, mix, row_hashes

WALKS = 100
"""Pairs of walks for each row, at least; a small background is used several times over."""
_FLOAT_LIBRARIES = "sklearn.", "xgboost.", "lightgbm."
_ORDERS = 4096
_CELLS = 1 << 22
"""Of the hybrid rows that the model is given at once."""


def pick_rows(table: pd.DataFrame, picks: Int[np.ndarray, "rows columns"]) -> pd.DataFrame:
    """Rows whose every cell comes from the picked row of `table`, in that column's dtype."""
    return pd.DataFrame({name: column.array.take(picks[:, at]) for at, (name, column) in enumerate(table.items())})


class PermutationShap:
    def __init__(self, model: Model, background: pd.DataFrame, seed: int, walks: int | None) -> None:
        self.model = model
        repeats = -(-(walks or WALKS) // len(background))
        self.background = background.iloc[np.tile(np.arange(len(background)), repeats)]
        orders = np.tile(np.arange(background.shape[1], dtype=np.int32), (_ORDERS, 1))
        self.ranks = np.random.default_rng([seed, 5]).permuted(orders, axis=1)
        self.resident_ranks = runtime.Resident(self.ranks)
        self.at_background = model(self.background)

    def _picks(self, hashes: np.ndarray) -> Int[np.ndarray, "rows walks"]:
        return (mix(hashes[:, None] + np.arange(len(self.background), dtype=np.uint64)) % _ORDERS).astype(np.int32)

    def __call__(self, batch: Batch) -> Float[np.ndarray, "rows features"]:
        frame = batch.frame
        hashes, width = row_hashes(frame), frame.shape[1]
        if self.model.jax is not None:
            rows = as_array(frame)
            shared = self.model.jax, as_array(self.background).astype(rows.dtype), self.resident_ranks
            block = runtime.block_size(64 * width * (width + 256), len(rows), max(1, 8192 // width))

            def take(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                return rows[ids], self._picks(hashes[ids])

            x64 = takes_float64(self.model.jax)
            return runtime.map_blocks(
                permutation_shap, len(rows), take, shared, block=block, label="Permutation SHAP", x64=x64
            )
        ours, theirs = (np.column_stack([cell_hashes(c) for _, c in t.items()]) for t in (frame, self.background))
        # A feature on which the two rows agree changes nothing, and is skipped.
        cost = np.concatenate(
            [(ours[span, None] != theirs).sum((1, 2)) for span in runtime.spans(len(ours), theirs.size)]
        )
        batches = np.split(
            np.arange(len(frame)), np.flatnonzero(np.diff((cost + len(theirs)).cumsum() * width // _CELLS)) + 1
        )
        outputs, values = batch.output, []

        def walked(ids: np.ndarray) -> np.ndarray:
            return self._walk(frame.iloc[ids], ours[ids, None] != theirs, self._picks(hashes[ids]), outputs[ids])

        # A user's function may not be safe to call from two threads.
        threads = 1 if self.model.is_function else runtime.current().cores
        with step("Permutation SHAP", len(frame)) as advance:
            for piece in runtime.in_threads(walked, batches, threads):
                values.append(piece)
                advance(len(piece))
        return np.concatenate(values)

    def _walk(
        self,
        frame: pd.DataFrame,
        differs: Bool[np.ndarray, "rows walks features"],
        picks: np.ndarray,
        outputs: np.ndarray,
    ) -> Float[np.ndarray, "rows features"]:
        count, walks, width = differs.shape
        differs, ranks = differs.reshape(-1, width), self.ranks[picks.ravel()]
        pair, feature = np.nonzero(differs)
        order = np.lexsort((ranks[pair, feature], pair))
        pair, feature = pair[order], feature[order]
        # Entry k is the state before its feature is switched; a walk's first one is the background row itself.
        first = np.diff(pair, prepend=-1) > 0
        last = np.roll(first, -1)
        whole = np.tile(self.at_background, count) - np.repeat(outputs, walks)
        lead = whole[pair]
        if (inner := ~first).any():
            at = pair[inner]
            switched = ranks[at] < ranks[at, feature[inner]][:, None]
            lead[inner] = np.subtract(*(self.model(self._hybrids(frame, at, mask)) for mask in (switched, ~switched)))
        steps = (np.where(last, -whole[pair], np.roll(lead, -1)) - lead) / (2 * walks)
        return np.bincount(pair // walks * width + feature, steps, count * width).reshape(count, width)

    def _hybrids(self, frame: pd.DataFrame, pairs: np.ndarray, switched: np.ndarray) -> pd.DataFrame:
        row, start = np.divmod(pairs, len(self.background))
        # Any other model may tell a whole number from a float.
        is_plain = not self.model.steps and type(self.model.final).__module__.startswith(_FLOAT_LIBRARIES)
        if is_plain and all(isinstance(dtype, np.dtype) and dtype.kind in "if" for dtype in frame.dtypes):
            mixed = np.where(switched, as_array(frame)[row], as_array(self.background)[start])
            return pd.DataFrame(mixed, columns=frame.columns, copy=False)
        both = pd.concat([frame, self.background])
        return pick_rows(both, np.where(switched, row[:, None], len(frame) + start[:, None]))
