"""What is summed for LIN-FID: the Gram matrix of the standardised columns in each cell."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.subgroups import Levels
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.tables.frames import factorise, is_number, numbers
from fidjax.tables.parts import Rows
from fidjax.tallies.tally import Sums

MAX_COLUMNS = 400


@dataclass(frozen=True)
class Regression:
    """The columns [X, 1, y]. A text column has an indicator for each level but its commonest."""

    terms: list[tuple[Any, Levels | None]]
    """Each column's feature and, for an indicator, its level."""
    centre: Float[np.ndarray, "columns"]
    spread: Float[np.ndarray, "columns"]
    outcome: Any
    """Turns the target into numbers."""

    @classmethod
    def of(cls, sample: Rows, categorical: Collection[Any], outcome: Any) -> "Regression":
        terms: list[tuple[Any, Levels | None]] = []
        for name, column in sample.features.items():
            if is_number(column) and name not in categorical:
                terms.append((name, None))
                if column.isna().any():
                    terms.append((name, Levels(str(name), (None,))))
                    note(f"The missing values of {name!r} have a coefficient of their own.")
                continue
            codes, levels = factorise(column)
            counts, named = np.bincount(codes + 1), (None, *levels)
            terms += [(name, Levels(str(name), (named[at],))) for at in np.flatnonzero(counts) if at != counts.argmax()]
            note(f"The coefficients of {name!r} are against its commonest level, {named[counts.argmax()]!r}.")
        if not 0 < len(terms) <= MAX_COLUMNS:
            raise InputError(f"LIN-FID takes 1 to {MAX_COLUMNS} columns, counting each level, not {len(terms):,}.")
        draft = cls(terms, np.zeros(len(terms) + 2), np.ones(len(terms) + 2), outcome)
        raw = pd.DataFrame(draft._raw(sample))
        # A column that is mostly 0 stays so: its products with other such columns are then left out.
        centre = raw.mean().where((raw == 0).mean() < 0.5, 0).fillna(0).to_numpy(copy=True)
        spread = raw.std(ddof=0).where(raw.nunique() > 1, 1).to_numpy()
        centre[-2] = 0
        return replace(draft, centre=centre, spread=spread)

    @property
    def names(self) -> list[Any]:
        return [name if level is None else str(level) for name, level in self.terms]

    @property
    def units(self) -> Float[np.ndarray, "features"]:
        """What turns a standardised coefficient into the user's units."""
        return self.spread[-1] / self.spread[:-2]

    def _raw(self, rows: Rows) -> Float[np.ndarray, "rows columns"]:
        columns: list[np.ndarray] = []
        coded: dict[Any, tuple[np.ndarray, tuple[str, ...]]] = {}
        for name, level in self.terms:
            if level is None:
                columns.append(numbers(rows.features[name], f"The column {name!r}"))
            elif level.levels == (None,):
                columns.append(rows.features[name].isna().to_numpy())
            else:
                codes, levels = coded[name] = coded.get(name) or factorise(rows.features[name])
                columns.append(np.array([*(one in level.levels for one in levels), False])[codes])
        raw = np.column_stack([*columns, np.ones(len(rows)), self.outcome(rows.target)])
        for column in np.flatnonzero(np.isinf(raw).any(0))[:1]:
            raise InputError(f"{[*self.names, 1, 'The target'][column]!r} holds infinity. Mark those cells as missing.")
        return raw

    def matrix(self, rows: Rows) -> tuple[Float[np.ndarray, "rows columns"], Float[np.ndarray, "rows"]]:
        """The standardised columns, and the weights: 0 where there is no target."""
        matrix = (self._raw(rows) - self.centre) / self.spread
        return np.nan_to_num(matrix), rows.weights * ~np.isnan(matrix[:, -1])

    def frame(self, matrix: Float[np.ndarray, "rows columns"]) -> pd.DataFrame:
        return pd.DataFrame(matrix[:, :-2], columns=self.names, copy=False)

    def ridge_penalty(self, ridge: float) -> Float[np.ndarray, "d d"]:
        """The paper's εI on the coefficients of the raw columns, for those of the standardised ones."""
        to_raw = np.diag(1 / self.spread[:-1])
        to_raw[-1] -= self.centre[:-1] / self.spread[:-1]
        return ridge * to_raw.T @ to_raw

    def ridge_coefficients(self, grams: Float[np.ndarray, "n c c"], ridge: float) -> Float[np.ndarray, "n d"]:
        return np.linalg.solve(grams[:, :-1, :-1] + self.ridge_penalty(ridge), grams[:, :-1, -1:])[..., 0]

    @property
    def cell_bytes(self) -> int:
        return 8 * len(self.centre) * (len(self.centre) + 1)

    def __call__(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> tuple[Sums, Sums]:
        matrix, weights = self.matrix(rows)
        matrix *= np.sqrt(weights * ~rows.held)[:, None]
        upper = np.triu_indices(matrix.shape[1])
        grams = np.zeros((cells, len(upper[0])))
        order = np.argsort(index, kind="stable")
        ends = np.searchsorted(index[order], np.arange(cells + 1))
        alone = np.flatnonzero(np.diff(ends) == 1)
        for span in runtime.spans(len(alone), 3 * grams[:1].nbytes):
            single = matrix[order[ends[alone[span]]]]
            grams[alone[span]] = single[:, upper[0]] * single[:, upper[1]]
        for cell in np.flatnonzero(np.diff(ends) > 1):
            block = matrix[order[ends[cell] : ends[cell + 1]]]
            grams[cell] = (block.T @ block)[upper]
        return {"grams": grams}, {}


def unpacked(upper: Float[np.ndarray, "n triangle"]) -> Float[np.ndarray, "n columns columns"]:
    width = int((2 * upper.shape[1]) ** 0.5)
    place = np.zeros((width, width), int)
    place[np.triu_indices(width)] = np.arange(upper.shape[1])
    return upper[:, np.maximum(place, place.T)]


def solve_gram(
    grams: Float[np.ndarray, "n columns columns"],
) -> tuple[Float[np.ndarray, "n d d"], Float[np.ndarray, "n d"], Bool[np.ndarray, "n d"]]:
    """The pseudo-inverse of XᵀWX, the coefficients, and which of them the rows determine."""
    values, vectors = np.linalg.eigh(grams[:, :-1, :-1])
    kept = values > 1e-11 * values[:, -1:]
    inverse = vectors * np.where(kept, 1 / np.where(kept, values, 1), 0)[:, None] @ vectors.swapaxes(1, 2)
    return inverse, (inverse @ grams[:, :-1, -1:])[..., 0], (vectors**2 * ~kept[:, None]).sum(2) < 1e-10
