"""Refit LIN-FID's regressions: coefficients, which of them are identified, and a robust interval."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.confirmation.estimates import MIN_ROWS, interval
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule, Subgroup
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.curves import Curves
from fidjax.tallies.grams import Regression, solve_gram

_MIN_FREEDOM = 4


class _Part:
    """One part's held-out rows, as the regression sees them."""

    def __init__(self, rows: Rows, regression: Regression, kinds: Kinds) -> None:
        rows = rows.where(rows.held)
        self.matrix, self.weights = regression.matrix(rows)
        self.profiles, self.index = Profiles.of(rows.sensitive, kinds).distinct()

    def members(self, subgroup: Subgroup) -> tuple[Int[np.ndarray, "inside"], Float[np.ndarray, "inside"]]:
        """The rows that count in the subgroup, and their membership."""
        shares = subgroup.members(self.profiles)[self.index]
        inside = np.flatnonzero(shares * self.weights)
        return inside, shares[inside]

    def gram(self, subgroup: Subgroup) -> Float[np.ndarray, "columns columns"]:
        inside, shares = self.members(subgroup)
        scaled = self.matrix[inside] * np.sqrt(self.weights[inside] * shares)[:, None]
        return scaled.T @ scaled


class _Fit:
    """A subgroup's regression on one part: each row's pull on the coefficients, and its HC3 residual."""

    def __init__(self, part: _Part, subgroup: Subgroup, inverse: np.ndarray, beta: np.ndarray) -> None:
        self.inside, shares = part.members(subgroup)
        x, y, weights = part.matrix[self.inside, :-1], part.matrix[self.inside, -1], part.weights[self.inside] * shares
        self.pulls, errors = x @ inverse * weights[:, None], y - x @ beta
        slack = 1 - (self.pulls * x).sum(1)
        # A row that is fitted exactly says nothing of its error.
        self.exact = slack <= 1e-6
        self.residuals = np.where(self.exact, 0, errors / np.maximum(slack, 1e-6))
        self.count, self.squares = shares.sum(), weights @ errors**2


class _Sums(NamedTuple):
    """What adds across parts for one subgroup's coefficient, less everyone's."""

    robust: Any
    leverage: Any
    pulls_squared: Any
    pulls_fourth: Any
    pulls_exact: Any
    values: Any
    rows: Any
    squares: Any
    all_rows: Any
    all_squares: Any


def _sums(own: _Fit, everyone: _Fit, column: int, curve: Float[np.ndarray, "rows"]) -> _Sums:
    places, pulls = np.searchsorted(everyone.inside, own.inside), own.pulls[:, column]
    difference = -everyone.pulls[:, column]
    influence = difference * everyone.residuals
    difference[places] += pulls
    influence[places] += pulls * own.residuals
    return _Sums(
        influence @ influence,
        difference @ difference,
        pulls @ pulls,
        (pulls**4).sum(),
        pulls**2 @ own.exact,
        difference @ curve[everyone.inside],
        own.count,
        own.squares,
        everyone.count,
        everyone.squares,
    )


def _errors(sums: _Sums, mass: np.ndarray, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard errors and degrees of freedom; NaN where too few rows bear on the coefficient."""
    inside = sums.squares / mass[1:] * sums.rows / (sums.rows - rank[1:])
    overall = sums.all_squares / mass[0] * sums.all_rows / (sums.all_rows - rank[0])
    # As for means: the larger of the robust error and one from a pooled variance.
    error = np.sqrt(np.maximum(sums.robust, np.fmax(inside, overall) * sums.leverage))
    freedom = np.minimum(sums.pulls_squared**2 / sums.pulls_fourth, sums.rows - rank[1:])
    enough = (np.minimum(sums.rows, sums.all_rows - sums.rows) >= MIN_ROWS - 1e-9) & (freedom >= _MIN_FREEDOM - 1e-6)
    enough &= sums.pulls_exact <= 1e-6 * sums.pulls_squared
    return np.where(enough, error, np.nan), np.where(enough, freedom, np.nan)


@np.errstate(invalid="ignore", divide="ignore")
def held_out_coefficients(
    parts: Parts,
    regression: Regression,
    curves: Curves,
    kinds: Kinds,
    subgroups: Sequence[Subgroup],
    columns: Int[np.ndarray, "n"],
    ridge: float | None,
) -> pd.DataFrame:
    """Each subgroup's coefficient less everyone's, per standardised column, with an HC3 interval.

    With `ridge`, an unidentified coefficient has the ridge's value, as in the paper, but still no interval.
    """
    groups = [Rule(()), *subgroups]  # everyone comes first

    def part_grams(rows: Rows) -> np.ndarray:
        return np.array(list(map(_Part(rows, regression, kinds).gram, groups)))

    grams = parts.reduce(part_grams, np.add, "Refitting")
    inverse, beta, identified = solve_gram(grams)

    def part_sums(rows: Rows) -> np.ndarray:
        part = _Part(rows, regression, kinds)
        fits = (_Fit(part, *fitted) for fitted in zip(groups, inverse, beta, strict=True))
        everyone, fitted = next(fits), curves(regression.frame(part.matrix))[:, 0]
        listed = [_sums(fit, everyone, column, fitted[:, column]) for fit, column in zip(fits, columns, strict=True)]
        return np.array(listed).reshape(-1, len(_Sums._fields))

    sums = _Sums(*parts.reduce(part_sums, np.add).T)
    own, mass = (np.arange(1, len(groups)), columns), grams[:, -2, -2]
    error, freedom = _errors(sums, mass, np.einsum("nij,nji->n", inverse, grams[:, :-1, :-1]))
    error[~(identified[own] & identified[0, columns])] = np.nan
    if ridge is None:
        population = np.where(identified[0, columns], beta[0, columns], np.nan)
        fid = np.where(np.isnan(error), np.nan, beta[own] - population)
    else:
        ridged = regression.ridge_coefficients(grams, ridge)
        population = ridged[0, columns]
        fid = np.where(sums.rows > 0, ridged[own] - population, np.nan)
    table = pd.DataFrame({"rows": sums.rows, "size": mass[1:] / mass[0], "population": population, "fid": fid})
    values = np.where(np.isnan(error), np.nan, sums.values)
    return table.assign(error=error, freedom=freedom, fid_values=values, **interval(fid, error, freedom))
