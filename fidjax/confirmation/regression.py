"""Refit LIN-FID's regressions: coefficients, which of them are identified, and a robust interval."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from fidjax.confirmation.estimates import MIN_ROWS, interval
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.curves import Curves
from fidjax.tallies.grams import Regression, solve_gram

_MIN_FREEDOM = 4


def _by_candidate(
    rows: Rows, regression: Regression, kinds: Kinds, subgroups: Sequence[Subgroup], work: Callable[..., np.ndarray]
) -> np.ndarray:
    """`work(number, rows inside, [X, y], weights, membership)` for everyone (number -1) and each subgroup."""
    rows = rows.where(rows.held)
    matrix, weights = regression.matrix(rows)
    profiles, index = Profiles.of(rows.sensitive, kinds).distinct()
    results = []
    for at, cells in enumerate([np.ones(len(profiles)), *(s.members(profiles) for s in subgroups)], -1):
        inside = np.flatnonzero(cells[index] * weights)
        results.append(work(at, inside, matrix, weights[inside], cells[index[inside]]))
    return np.array(results)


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

    def gram(_: int, inside: np.ndarray, matrix: np.ndarray, w: np.ndarray, g: np.ndarray) -> np.ndarray:
        scaled = matrix[inside] * np.sqrt(w * g)[:, None]
        return scaled.T @ scaled

    grams = parts.reduce(lambda rows: _by_candidate(rows, regression, kinds, subgroups, gram), np.add, "Refitting")
    inverse, beta, identified = solve_gram(grams)

    def influences(rows: Rows) -> np.ndarray:
        kept: dict[str, np.ndarray] = {}

        def one(at: int, inside: np.ndarray, matrix: np.ndarray, w: np.ndarray, g: np.ndarray) -> np.ndarray:
            x, y = matrix[inside, :-1], matrix[inside, -1]
            pulls = x @ inverse[at + 1] * (w * g)[:, None]
            slack = 1 - (pulls * x).sum(1)
            # A row that is fitted exactly says nothing of its error; `lone` tells if a coefficient rests on one.
            residual = np.where(slack > 1e-6, (y - x @ beta[at + 1]) / slack, 0)
            if at < 0:
                fitted = curves(regression.frame(matrix))[:, 0]
                kept.update(pulls=np.zeros((len(matrix), x.shape[1])), residual=np.zeros(len(matrix)), fitted=fitted)
                kept["pulls"][inside], kept["residual"][inside] = pulls, residual
                kept["count"] = np.array([len(inside), w @ (residual * slack) ** 2])
                return np.zeros(10)
            j = columns[at]
            own, theirs = pulls[:, j], kept["pulls"][:, j]
            difference, influence = -theirs, -theirs * kept["residual"]
            difference[inside] += own
            influence[inside] += own * residual
            lone = (own**2) @ (slack <= 1e-6)
            figures = [influence @ influence, difference @ difference, own @ own, (own**4).sum(), lone, g.sum()]
            return np.array(
                [*figures, (w * g) @ (residual * slack) ** 2, difference @ kept["fitted"][:, j], *kept["count"]]
            )

        return _by_candidate(rows, regression, kinds, subgroups, one)[1:]

    robust, leverage, second, fourth, lone, count, squares, values, everyone, all_squares = parts.reduce(
        influences, np.add
    ).T
    at = np.arange(1, len(columns) + 1), columns
    mass, rank = grams[:, -2, -2], np.einsum("nij,nji->n", inverse, grams[:, :-1, :-1])
    # As for means: the larger of the robust error and one from a pooled variance.
    variance = np.fmax(
        squares / mass[1:] * count / (count - rank[1:]), all_squares / mass[0] * everyone / (everyone - rank[0])
    )
    error = np.sqrt(np.maximum(robust, variance * leverage))
    freedom = np.minimum(second**2 / fourth, count - rank[1:])
    known = identified[at] & identified[0, columns]
    testable = (
        known
        & (np.minimum(count, everyone - count) >= MIN_ROWS - 1e-9)
        & (freedom >= _MIN_FREEDOM - 1e-6)
        & (lone <= 1e-6 * second)
    )
    error, freedom = np.where(testable, error, np.nan), np.where(testable, freedom, np.nan)
    if ridge is not None:
        beta = regression.ridge_coefficients(grams, ridge)
    shown = (count > 0) if ridge is not None else testable
    fid = np.where(shown, beta[at] - beta[0, columns], np.nan)
    population = np.where(identified[0, columns] | (ridge is not None), beta[0, columns], np.nan)
    figures = {"rows": count, "size": mass[1:] / mass[0], "population": population, "fid": fid, "error": error}
    return pd.DataFrame(
        {
            **figures,
            **interval(fid, error, freedom),
            "freedom": freedom,
            "fid_values": np.where(testable, values, np.nan),
        }
    )
