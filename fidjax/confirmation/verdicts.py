"""From estimates to verdicts: what is significant, large enough, and not told already."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.encoding.subgroups import Subgroup
from fidjax.searches.problems import Space

CONFIRMED = "confirmed"
NOT_ESTIMABLE = "not estimable"
SAME_ROWS = 0.7
"""Two subgroups are much the same if this share of the smaller lies within the larger."""


def impact_factor(size: pd.Series) -> pd.Series:
    return (size / (1 - size)) ** 0.5


def with_impact(table: pd.DataFrame, weight: Float[np.ndarray, "n"]) -> pd.DataFrame:
    """Add the impact, its lower bound and the kind. `weight` turns an impact into a share of the total."""
    factor, use = impact_factor(table["size"]), table["fid"] - table["fid_values"]
    low = np.maximum(np.maximum(table["ci_low"], -table["ci_high"]), 0) * factor
    part = use / table["fid"]
    kind = pd.Series(np.select([part >= 2 / 3, part <= 1 / 3], ["use", "values"], "both"), table.index)
    impact = table["fid"].abs() * factor
    return table.assign(fid_use=use, kind=kind.where(part.notna()), impact=impact, impact_low=low, share=low * weight)


def _repeats(row: pd.Series, own: np.ndarray, kept: pd.Series, theirs: np.ndarray, share: np.ndarray) -> bool:
    sizes = share @ own, share @ theirs
    overlap = share @ np.minimum(own, theirs) / min(sizes)
    if row["measure"] != kept["measure"] or row["direction"] == kept["direction"]:
        return bool(overlap >= SAME_ROWS)
    # If one group is high, all the others are low: that is the same finding, seen from outside.
    mirror = abs(kept["fid"]) * kept["size"] / (1 - kept["size"])
    return bool(overlap <= 1 - SAME_ROWS and min(abs(row["ci_low"]), abs(row["ci_high"])) <= 1.5 * mirror)


def with_verdicts(
    table: pd.DataFrame, subgroups: Sequence[Subgroup | None], space: Space, alpha: float, negligible: float
) -> pd.DataFrame:
    significant = (table["p_adjusted"] <= alpha) & (table["fid"] * table["direction"] > 0)
    cases = [table["p_adjusted"].isna(), ~significant, ~(table["share"] > negligible)]
    verdict = pd.Series(np.select(cases, [NOT_ESTIMABLE, "not significant", "negligible"], CONFIRMED), table.index)
    duplicate_of = pd.Series(pd.NA, table.index, "Int64")
    for _, group in ranked(table[verdict == CONFIRMED]).groupby("feature", sort=False):
        kept: list[tuple[pd.Series, np.ndarray]] = []
        for at, row in group.iterrows():
            own = subgroups[at].members(space.profiles)
            same = (other.name for other, theirs in kept if _repeats(row, own, other, theirs, space.share))
            if (earlier := next(same, None)) is None:
                kept.append((row, own))
            else:
                verdict[at], duplicate_of[at] = "duplicate", earlier
    return table.assign(verdict=verdict, duplicate_of=duplicate_of)


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """By the impact's lower bound. Rounding leaves equal candidates in their own order."""
    return table.iloc[np.argsort(-table["share"].to_numpy(float).round(12), kind="stable")]
