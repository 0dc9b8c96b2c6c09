"""Tabular LIME from one pool of perturbations that all rows share.

LIME draws each feature's bin independently, and its weight is a product over features. So its ridge
regression is diagonal in expectation, and the additive part of the model has a closed form. The pool is
needed only for what that part leaves.

The row's own sample, which the lime package includes, is added by a rank-one update. A missing value is a bin, and a
column with two values is categorical.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import stats

from fidjax import runtime
from fidjax.engine.lime import WIDTH, pool_sums
from fidjax.explainers.settings import Method
from fidjax.models.model import Batch, Model
from fidjax.models.opening import spread_rows
from fidjax.notices import step
from fidjax.tables.frames import factorise, numbers
from fidjax.tables.schema import Schema

POOL = 32_768
LIME_SAMPLES = 5000
"""The lime package's default, which sets how strongly its ridge shrinks."""
_PIECE = 1024


def has_levels(column: pd.Series, schema: Schema) -> bool:
    """A number with two values has no quartiles, so its values are its bins."""
    return not schema.is_number(column.name) or column.nunique() <= 2


@dataclass(frozen=True)
class Binning:
    """Quartiles, or levels. The last bin holds the missing values."""

    edges: Float[np.ndarray, "edges"] | None
    levels: tuple[str, ...]

    @classmethod
    def of(cls, column: pd.Series, schema: Schema) -> "Binning":
        if has_levels(column, schema):
            return cls(None, factorise(column)[1])
        return cls(np.unique(np.nanpercentile(numbers(column, str(column.name)), [25, 50, 75])), ())

    @property
    def count(self) -> int:
        return len(self.levels) + 1 if self.edges is None else len(self.edges) + 2

    def codes(self, column: pd.Series) -> Int[np.ndarray, "rows"]:
        """-1 for a level never seen."""
        if self.edges is None:
            codes, levels = factorise(column)
            return np.append(pd.Index(self.levels, dtype=object).get_indexer(levels), self.count - 1)[codes]
        values = numbers(column, str(column.name))
        return np.where(np.isnan(values), self.count - 1, np.searchsorted(self.edges, values))

    def draw(
        self, column: pd.Series, picks: Int[np.ndarray, "pool"], rng: np.random.Generator
    ) -> np.ndarray | pd.api.extensions.ExtensionArray:
        """The picked rows' levels; or, as in lime, a truncated normal within each one's bin."""
        if self.edges is None:
            return column.array.take(picks)
        values, codes = numbers(column, str(column.name)), self.codes(column)
        limits, drawn = [np.nanmin(values), *self.edges, np.nanmax(values)], values[picks]
        for code in range(self.count - 1):
            in_bin, here = values[codes == code], codes[picks] == code
            if len(in_bin) and (spread := in_bin.std()) > 1e-12 * np.abs(in_bin).max():
                low, high = stats.norm.cdf(limits[code : code + 2], in_bin.mean(), spread)
                drawn[here] = stats.norm.ppf(rng.uniform(low, high, here.sum()), in_bin.mean(), spread)
        return drawn


class Lime:
    def __init__(self, model: Model, reference: pd.DataFrame, schema: Schema, seed: int, size: int | None) -> None:
        self.model, rng = model, np.random.default_rng([seed, 7])
        self.size = max(4, -(-(size or POOL) // _PIECE)) * _PIECE
        self.binnings = [Binning.of(column, schema) for _, column in reference.items()]
        counts = [binning.count for binning in self.binnings]
        self.starts, owner = np.cumsum([0, *counts[:-1]]), np.repeat(np.arange(len(counts)), counts)
        known = self._places(reference)
        self.chance = np.append(np.bincount(known.ravel(), minlength=len(owner)) / len(reference), 0)
        picks = rng.integers(len(reference), size=(len(counts), self.size))
        columns = zip(self.binnings, reference.items(), picks, strict=True)
        pool = pd.DataFrame({name: binning.draw(column, codes, rng) for binning, (name, column), codes in columns})
        places = np.take_along_axis(known.T, picks, 1)
        with step("Scoring LIME's pool"):
            residuals = model(pool)
        self.mean, self.effects = residuals.mean(), np.zeros(len(self.chance))
        residuals -= self.mean
        for _ in range(4):  # backfitting; the features are independent, so it settles at once
            for place in places:
                change = np.bincount(place, residuals, len(self.chance)) / np.bincount(
                    place, minlength=len(self.chance)
                ).clip(1)
                self.effects += change
                residuals -= change[place]
        self.average = np.bincount(owner, (self.chance * self.effects)[:-1])
        # The kernel numbers only the bins that occur.
        used = np.flatnonzero(self.chance)
        self.numbers = np.full(len(self.chance), -1, np.int32)
        self.numbers[used] = np.arange(len(used))
        pieces = (
            self.numbers[places.T].reshape(-1, _PIECE, len(counts)),
            residuals.astype(np.float32).reshape(-1, _PIECE),
        )
        self.owners = runtime.padded(owner[used].astype(np.int32), -(-len(used) // 16) * 16)
        self.shared = tuple(map(runtime.Resident, (*pieces, self.owners)))

    def _places(self, frame: pd.DataFrame) -> Int[np.ndarray, "rows features"]:
        codes = np.column_stack([b.codes(column) for b, (_, column) in zip(self.binnings, frame.items(), strict=True)])
        return np.where(codes < 0, -1, codes + self.starts)

    def _fit(self, frame: pd.DataFrame, outputs: Float[np.ndarray, "rows"]) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and their standard errors from the pool's independent pieces."""
        distinct, index = np.unique(self._places(frame), axis=0, return_inverse=True)
        block = runtime.block_size(
            4 * (3 * _PIECE + 2 * len(self.owners) + self.size // _PIECE * frame.shape[1]), len(distinct), 256
        )
        codes = self.numbers[distinct]
        matched, overall = runtime.map_blocks(
            pool_sums, len(codes), lambda ids: (codes[ids],), self.shared, block=block
        )
        chance, effect = self.chance[distinct], self.effects[distinct]
        miss = np.exp(-1 / (2 * WIDTH**2 * frame.shape[1]))
        factors = chance + (1 - chance) * miss
        weight, q = factors.prod(1, keepdims=True), chance / factors
        others = (self.average - chance * effect) / np.where(chance < 1, 1 - chance, 1)
        pieces = matched - (q.astype(np.float32)[:, None] * overall[..., None])
        variance = LIME_SAMPLES * weight * q * (1 - q)
        beta = (variance * (effect - others) + LIME_SAMPLES * pieces.mean(1)) / (variance + 1)
        error = LIME_SAMPLES * pieces.std(1, ddof=1) / np.sqrt(pieces.shape[1]) / (variance + 1)
        # lime's first sample is the row itself, which matters where its bin is rare.
        centre = self.mean + (q * effect + (1 - q) * others + beta * (1 - q)).sum(1) + overall.mean(1) / weight[:, 0]
        pull = (1 - q) / (variance + 1)
        pull /= 1 + 1 / (LIME_SAMPLES * weight) + (pull * (1 - q)).sum(1, keepdims=True)
        values = beta[index] + pull[index] * (outputs - centre[index])[:, None]
        return np.where(chance[index] < 1, values, 0), error[index]

    def __call__(self, batch: Batch) -> Float[np.ndarray, "rows features"]:
        frame, values = batch.frame, []
        with step("LIME", len(frame)) as advance:
            for span in runtime.spans(len(frame), 12 * frame.shape[1] * self.size // _PIECE):
                values.append(self._fit(frame.iloc[span], batch.output[span])[0])
                advance(len(values[-1]))
        return np.concatenate(values)

    def noise(self, reference: pd.DataFrame) -> Float[np.ndarray, "features"]:
        """The typical error that the pool puts in a row's value. Rows share it, so it does not average out."""
        rows = spread_rows(reference, 256)
        return np.sqrt((self._fit(rows, self.model(rows))[1] ** 2).mean(0))


def lime_method(model: Model, reference: pd.DataFrame, schema: Schema, seed: int, samples: int | None) -> Method:
    lime = Lime(model, reference, schema, seed, samples)
    return Method(lime, f"LIME (a pool of {lime.size:,}, bins from {len(reference):,} rows)", lime.noise(reference))
