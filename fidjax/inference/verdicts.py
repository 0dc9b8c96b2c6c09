"""From estimates to verdicts: what is significant, large enough, and not told already.

Two groups overlap if 70% of the smaller one lies in the larger. And if one group is above the mean, everyone else must
be below it. So a candidate mirrors another if it lies mostly outside that one, and departs from the mean about as far
as all of those rows do. Among duplicates, the one with the largest z² is kept, after a penalty of 2 for each condition
or term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.objective import impact_factor
from fidjax.searches.complexity import length
from fidjax.searches.options import Options
from fidjax.searches.problems import Space
from fidjax.types import Name

CONFIRMED = "confirmed"
NOT_ESTIMABLE = "not estimable"
DUPLICATE = "duplicate"
NEGLIGIBLE = "negligible"
MEMORISED = "memorised"
BASE_RATE = "base rate"
"""The kind of a disparity of slopes that the logit link does not confirm."""
_HELD_OUT_CHARGE = 2.0
"""For each condition or term, in z², as in Akaike's criterion."""
SAME_ROWS = 0.7
"""Two subgroups are much the same if this share of the smaller lies within the larger."""


def with_impact(table: pd.DataFrame, weight: Float[np.ndarray, "n"]) -> pd.DataFrame:
    """Add the impact, its lower bound and the kind. `weight` turns an impact into a share of the total."""
    factor, use = impact_factor(table["size"].to_numpy(float)), table["fid"] - table["fid_values"]
    low = np.maximum(np.maximum(table["ci_low"], -table["ci_high"]), 0) * factor
    part = use / table["fid"]
    kind = pd.Series(np.select([part >= 2 / 3, part <= 1 / 3], ["use", "values"], "both"), table.index)
    impact = table["fid"].abs() * factor
    return table.assign(fid_use=use, kind=kind.where(part.notna()), impact=impact, impact_low=low, share=low * weight)


class _Candidate(NamedTuple):
    """The columns that tell whether it repeats another."""

    id: int
    feature: Name
    measure: str
    direction: int
    size: float
    fid: float
    ci_low: float
    ci_high: float

    @property
    def side(self) -> tuple[str, int]:
        return self.measure, self.direction


class _Kept(NamedTuple):
    candidate: _Candidate
    members: Float[np.ndarray, "cells"]
    finding: int
    """The candidate's id, or that of the finding that it repeats."""


def _repeats(candidate: _Candidate, members: np.ndarray, kept: _Kept, share: np.ndarray) -> bool:
    other = kept.candidate
    overlap = share @ np.minimum(members, kept.members) / min(share @ members, share @ kept.members)
    if candidate.measure != other.measure or candidate.direction == other.direction:
        return bool(kept.finding == other.id and overlap >= SAME_ROWS)
    # If one group is high, all the others are low: that is the same finding, seen from outside.
    mirror = abs(other.fid) * other.size / (1 - other.size)
    return bool(overlap <= 1 - SAME_ROWS and min(abs(candidate.ci_low), abs(candidate.ci_high)) <= 1.5 * mirror)


def _duplicates(best_first: pd.DataFrame, subgroups: Sequence[Subgroup | None], space: Space) -> dict[int, int]:
    """The id of each candidate that repeats a better one of its feature → that finding's id."""
    duplicates, kept = {}, list[_Kept]()
    by_feature = best_first.iloc[np.argsort(pd.factorize(best_first["feature"])[0], kind="stable")]
    for one in map(_Candidate._make, by_feature[list(_Candidate._fields[1:])].itertuples()):
        kept = [other for other in kept if other.candidate.feature == one.feature]
        members = space.members(subgroups[one.id])  # type: ignore[arg-type]
        finding = next((other.finding for other in kept if _repeats(one, members, other, space.share)), one.id)
        if finding != one.id:
            duplicates[one.id] = finding
        # The best of each measure and direction stays in view, since its mirror repeats the finding too.
        if finding == one.id or not any(one.side == other.candidate.side for other in kept):
            kept.append(_Kept(one, members, finding))
    return duplicates


def _charged_shares(table: pd.DataFrame, subgroups: Sequence[Subgroup | None]) -> pd.Series:
    """Of near-duplicates, a long one may lead by chance. It tells the finding only if it leads clearly."""
    lengths = np.array([length(subgroups[at]) for at in table.index], float)
    return table["share"] / np.sqrt(1 + _HELD_OUT_CHARGE * lengths * (table["error"] / table["fid"]) ** 2)


def is_significant(table: pd.DataFrame, alpha: float) -> pd.Series:
    """In the direction that was sought."""
    return (table["p_adjusted"] <= alpha) & (table["fid"] * table["direction"] > 0)


def with_verdicts(
    table: pd.DataFrame, subgroups: Sequence[Subgroup | None], space: Space, options: Options, is_memorised: pd.Series
) -> pd.DataFrame:
    """`is_memorised` marks what a model shows only because it was fitted on the held-out rows."""
    cases = {
        NOT_ESTIMABLE: table["p_adjusted"].isna(),
        "not significant": ~is_significant(table, options.alpha),
        MEMORISED: is_memorised,
        NEGLIGIBLE: ~(table["share"] > options.negligible),
    }
    verdict = pd.Series(np.select(list(cases.values()), list(cases), CONFIRMED), table.index)
    confirmed = table[verdict == CONFIRMED]
    duplicates = _duplicates(ranked(confirmed, _charged_shares(confirmed, subgroups)), subgroups, space)
    duplicate_of = pd.Series(duplicates, dtype="Int64").reindex(table.index)
    return table.assign(verdict=verdict.mask(duplicate_of.notna(), DUPLICATE), duplicate_of=duplicate_of)


def ranked(table: pd.DataFrame, by: pd.Series | None = None) -> pd.DataFrame:
    """The largest share first. Rounding leaves equal candidates in their own order."""
    values = (table["share"] if by is None else by[table.index]).to_numpy(float)
    return table.iloc[np.argsort(-(values / np.nanmax(np.abs(values), initial=1e-300)).round(10), kind="stable")]


def findings_of(candidates: pd.DataFrame) -> pd.DataFrame:
    """The confirmed candidates, best first."""
    return ranked(candidates[candidates["verdict"] == CONFIRMED])
