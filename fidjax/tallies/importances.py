"""What is summed for a search of importances."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.engine.cells import sum_powers
from fidjax.errors import InputError
from fidjax.tables.frames import numbers
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.curves import Axis, Curves, fit_curves
from fidjax.tallies.tally import Sums

MEASURES = "signed", "magnitude"
POWERS = (1, 1), (1, 2), (1, 3), (2, 1), (2, 2)
"""(p, k) of the held-out sums of wᵖxᵏ. Without weights, the last two repeat the first two."""


def importance_matrix(rows: Rows) -> Float[np.ndarray, "rows features"]:
    frame = rows.importances
    plain = all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in set(frame.dtypes))
    return frame.to_numpy() if plain else numbers(frame, "The importances")


def check_finite(rows: Rows) -> None:
    values = importance_matrix(rows)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"The importance of {rows.importances.columns[column]!r} in row {rows.positions[row]:,} is "
            f"{values[row, column]}. Remove such rows, or mend what computed them."
        )


@dataclass(frozen=True)
class Measurer:
    """Turns rows into the audited quantity: each measure or, if `use_only`, what its curve leaves of it."""

    names: list[Any]
    centre: Float[np.ndarray, "2 features"]
    """Taken off before summing, so that a large offset costs no accuracy."""
    weighted: bool
    curves: Curves | None = None
    use_only: bool = False

    @classmethod
    def of(cls, parts: Parts, names: list[Any], axes: dict[Any, Axis] | None, use_only: bool) -> "Measurer":
        def middle(rows: Rows) -> np.ndarray:
            check_finite(rows)
            head = importance_matrix(rows)[:255].astype(float)
            return np.median([head, np.abs(head)], axis=1)

        plain = cls(names, parts.first(middle), "weights" in parts.roles)
        if axes is None:
            return plain

        def view(rows: Rows) -> tuple[pd.DataFrame, Any]:
            check_finite(rows)
            return rows.features, lambda number: plain.column(rows, number)

        return replace(plain, curves=fit_curves(parts, axes, view), use_only=use_only)

    @property
    def offset(self) -> Float[np.ndarray, "2 features"]:
        """What to add to a mean of the sums, to have the quantity's own mean."""
        return 0 * self.centre if self.use_only else self.centre

    @property
    def cell_bytes(self) -> int:
        return 16 * len(self.names) * (2 + (self.curves is not None)) + 256

    def column(self, rows: Rows, number: int) -> Float[np.ndarray, "rows 2"]:
        """One feature's quantity for both measures, less `offset`."""
        values = numbers(rows.importances[self.names[number]], "The importances")
        both = np.stack([values, np.abs(values)]).T - self.centre[:, number]
        return (
            both - self.curves.at(number, rows.features[self.names[number]]) if self.curves and self.use_only else both
        )

    def pictured(self, rows: Rows, number: int) -> tuple[pd.Series | None, np.ndarray, np.ndarray]:
        """A feature's values if they are known, its importances, and its quantity for both measures."""
        name = self.names[number]
        values = rows.features[name] if self.curves else None
        return (values, numbers(rows.importances[name], name), self.column(rows, number) + self.offset[:, number])

    def __call__(self, rows: Rows, index: Int[np.ndarray, "rows"], cells: int) -> tuple[Sums, Sums]:
        """'sums' has the axes [cells, powers, measures, features]; 'values' is the curves' part."""
        values, width = importance_matrix(rows), len(self.names)
        magnitudes: tuple[bool, ...] = (False, True)
        centre: np.ndarray | None = self.centre
        held = np.flatnonzero(rows.held)
        training = rows.weights * ~rows.held

        def total(at: Any, matrix: np.ndarray, weights: np.ndarray, *powers: Any, **measures: Any) -> np.ndarray:
            picked = matrix[at] if isinstance(at, slice) else matrix.T.take(at, axis=1).T
            sums = sum_powers(index[at], picked, weights[at], cells, powers, **measures)
            return sums.reshape(cells, len(powers), 2, width)

        train, kept_out = {}, {}
        if self.curves is not None:
            fitted = self.curves(rows.features).reshape(len(rows), 2 * width)
            if self.use_only:
                train["values"] = total(slice(None), fitted, training, (1, 1))[:, 0]
                values = np.hstack([values, np.abs(values)]) - self.centre.ravel() - fitted
                magnitudes, centre = (False,), None
            else:
                kept_out["values"] = total(held, fitted, rows.weights, (1, 1))[:, 0]
        # Held-out rows pass with weight 0: that is cheaper than copying the others, and NaN still shows.
        train["sums"] = total(slice(None), values, training, (1, 1), magnitudes=magnitudes, centre=centre)
        if not np.isfinite(train["sums"]).all():
            check_finite(rows)
        powers = POWERS if self.weighted else POWERS[:3]
        kept_out["sums"] = total(held, values, rows.weights, *powers, magnitudes=magnitudes, centre=centre)
        return train, kept_out
