"""p-values that account for everything tested.

Most of the error rate goes to a shortlist drawn up on training rows, and the rest to all other candidates.
The tables here have the columns of `Estimates`.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from fidjax.inference.verdicts import ranked

SHORTLIST = 32
SHORTLIST_SHARE = 0.9
PER_FEATURE = 4
_SAME_TEST = ["feature", "measure", "subgroup"]


def shortlist(table: pd.DataFrame, promise: pd.Series) -> pd.Index:
    """The most promising testable candidates, a few distinct ones for each feature."""
    distinct = ranked(table[table["error"].notna()], promise).drop_duplicates(_SAME_TEST)
    return distinct.groupby("feature", sort=False).head(PER_FEATURE).index[:SHORTLIST]


def holm(p: Float[np.ndarray, "n"], weights: Float[np.ndarray, "n"] | None = None) -> Float[np.ndarray, "n"]:
    """`weights` share out the error rate. They must be fixed without the rows that gave `p`."""
    weights = np.ones(len(p)) if weights is None else weights
    order = np.argsort(p / weights, kind="stable")
    remaining = weights[order][::-1].cumsum()[::-1]
    return np.maximum.accumulate((p / weights)[order] * remaining)[np.argsort(order)]


def _statistic(table: pd.DataFrame) -> pd.Series:
    return (table["fid"].abs() / table["error"]).fillna(0)


def by_holm(table: pd.DataFrame) -> pd.Series:
    """Two-sided t tails, adjusted over the table's estimable rows. The others get NaN."""
    tested = table[table["error"].notna()]
    tails = 2 * stats.t.sf(_statistic(tested), tested["degrees_of_freedom"])
    return pd.Series(holm(tails).clip(max=1), tested.index).reindex(table.index)


def adjusted(table: pd.DataFrame, chosen: pd.Index, maxima: Float[np.ndarray, "permutations"] | None) -> pd.Series:
    """`maxima` are the shortlist's largest statistics under permutation; without them, Holm's method serves."""
    tested = table[table["error"].notna()]
    # A candidate that repeats another is the same test.
    test = tested.groupby(_SAME_TEST, sort=False).ngroup()
    tests = tested[["fid", "error", "degrees_of_freedom"]].groupby(test).first()
    is_listed = tests.index.isin(test[chosen])
    listed, others = by_holm(tests[is_listed]), by_holm(tests[~is_listed])
    if maxima is not None:
        beaten = (maxima[:, None] >= _statistic(tests[is_listed]).to_numpy() * (1 - 1e-9)).sum(0)
        exact = (beaten + 1) / (len(maxima) + 1)
        # Past the permutations' resolution, the t tail tells strong results apart.
        listed = listed.clip(upper=exact).mask(beaten > 0, exact)
    p = pd.concat([listed / SHORTLIST_SHARE, others / (1 - SHORTLIST_SHARE)]).clip(upper=1)
    return test.map(p).reindex(table.index).astype(float)


def detectable(table: pd.DataFrame, alpha: float) -> pd.Series:
    """The |FID| that each candidate's test would have confirmed four times in five, had it been shortlisted."""
    critical_value = stats.t.isf(alpha * SHORTLIST_SHARE / (2 * SHORTLIST), table["degrees_of_freedom"])
    return (critical_value + stats.norm.ppf(0.8)) * table["error"]
