"""p-values that account for everything tested.

Most of the error rate goes to a shortlist drawn up on training rows, and the rest to all other candidates.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from fidjax import runtime
from fidjax.confirmation.estimates import disparity
from fidjax.confirmation.verdicts import ranked
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.resample import permuted_sums
from fidjax.tables.parts import Parts, Rows
from fidjax.tallies.importances import Measurer
from fidjax.tallies.tally import Tallied

SHORTLIST = 32
SHORTLIST_SHARE = 0.9
PER_FEATURE = 4
PERMUTATIONS = 999
MAX_PERMUTED_ROWS = 4000


def shortlist(table: pd.DataFrame, promise: pd.Series) -> pd.Index:
    """The most promising testable candidates, a few distinct ones for each feature."""
    distinct = ranked(table[table["error"].notna()], promise).drop_duplicates(["feature", "measure", "subgroup"])
    return distinct.groupby("feature", sort=False).head(PER_FEATURE).index[:SHORTLIST]


def holm(p: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    order = np.argsort(p, kind="stable")
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))[np.argsort(order)]


def adjusted(table: pd.DataFrame, chosen: pd.Index, maxima: Float[np.ndarray, "permutations"] | None) -> pd.Series:
    """Two-sided. `maxima` are the shortlist's largest statistics under permutation; without them, Holm."""
    tested = table[table["error"].notna()]
    # A candidate that repeats another is the same test.
    test = tested.groupby(["feature", "measure", "subgroup"], sort=False).ngroup()
    statistic = (tested["fid"].abs() / tested["error"]).fillna(0).groupby(test).first()
    raw = pd.Series(2 * stats.t.sf(statistic, tested["freedom"].groupby(test).first()), statistic.index, float)
    listed = raw.index.isin(test[chosen])
    p = raw.copy()
    p[listed], p[~listed] = (holm(raw[listed].to_numpy()), holm(raw[~listed].to_numpy()) / (1 - SHORTLIST_SHARE))
    if maxima is not None:
        beaten = (maxima[:, None] >= statistic[listed].to_numpy() * (1 - 1e-9)).sum(0)
        exact = (beaten + 1) / (len(maxima) + 1)
        # Past the permutations' resolution, the t tail tells strong results apart.
        p[listed] = np.where(beaten > 0, exact, np.minimum(exact, p[listed]))
    p[listed] /= SHORTLIST_SHARE
    return test.map(p.clip(upper=1)).reindex(table.index).astype(float)


def permutation_maxima(
    parts: Parts,
    tallied: Tallied,
    measurer: Measurer,
    tests: list[tuple[Subgroup, int, int]],
    sums: Float[np.ndarray, "tests 3 9"],
) -> Float[np.ndarray, "permutations"] | None:
    """Deal the held-out profiles to the held-out rows at random. Each test is (subgroup, measure, feature).

    A part knows its rows' places among all held-out rows, so it adds its own share of every permutation.
    """
    count, seed = tallied.rows(True), parts.split.seed
    if tallied.held is None or not tests or count > MAX_PERMUTED_ROWS:
        return None
    members = np.array([subgroup.members(tallied.held.profiles) for subgroup, _, _ in tests])
    members = runtime.padded(runtime.padded(members, SHORTLIST), MAX_PERMUTED_ROWS, 1)
    deck = np.repeat(np.arange(len(tallied.held.mass), dtype=np.int32), tallied.held.sums["counts"][:, 0].astype(int))
    starts = sorted(tallied.sides)
    before = dict(zip(starts, np.cumsum([0, *(tallied.sides[start][1] for start in starts)]), strict=False))

    def one(rows: Rows) -> np.ndarray:
        first = before[int(rows.positions[0])]
        rows = rows.where(rows.held & (rows.weights > 0))
        x, w = (np.array([measurer.column(rows, feature)[:, measure] for _, measure, feature in tests]), rows.weights)
        terms = np.stack(np.broadcast_arrays(w, w**2, w * x, w**2 * x, (w * x) ** 2), -1)
        dealt = np.random.default_rng([seed, 3]).permuted(np.tile(deck, (PERMUTATIONS, 1)), axis=1)
        size = runtime.power_of_two(len(rows), 256)
        dealt = runtime.padded(dealt[:, first : first + len(rows)], size, 1)
        shared = members, runtime.padded(runtime.padded(terms, SHORTLIST), size, 1)
        block = runtime.block_size(16 * SHORTLIST * dealt.shape[1], PERMUTATIONS, 32)
        return runtime.map_blocks(permuted_sums, PERMUTATIONS, lambda ids: (dealt[ids],), shared, block=block)

    names = [measurer.names[feature] for _, _, feature in tests]
    inside = parts.reduce(one, np.add, "Permuting", names)[:, : len(tests)]
    permuted = np.tile(sums, (PERMUTATIONS, 1, 1, 1))
    permuted[:, :, 1:, [1, 2, 3, 6, 7]] = inside[:, :, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        fid, error, _ = disparity(permuted)
        return np.nan_to_num(np.abs(fid) / error).max(1)


def critical_value(alpha: float, freedom: pd.Series) -> np.ndarray:
    """What a shortlisted statistic must reach, at most."""
    return stats.t.isf(alpha * SHORTLIST_SHARE / (2 * SHORTLIST), freedom)
