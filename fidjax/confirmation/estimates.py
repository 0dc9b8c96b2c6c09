"""A subgroup's held-out mean against everyone's, from sums."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import stats

from fidjax.encoding.profiles import Profiles
from fidjax.tallies.tally import Tally

MIN_ROWS = 10
"""Held-out rows that are needed inside a subgroup, and outside it."""
LEVEL = 0.95

Members = Callable[[Profiles], Float[np.ndarray, "cells"]]


def subgroup_sums(
    held: Tally, members: Sequence[Members], measure: Int[np.ndarray, "n"], feature: Int[np.ndarray, "n"]
) -> Float[np.ndarray, "n 3 9"]:
    """Sums of g⁰, g and g² times: 1, w, w², wx, wx², wx³, w²x, w²x², and w times the feature's curve."""
    result = np.zeros((len(members), 3, 9))
    sums, last = held.sums["sums"], None
    powers = [0, 1, 2, 3, 4] if sums.shape[1] == 5 else [0, 1, 2, 0, 1]
    for at, (select, *column) in enumerate(zip(members, measure, feature, strict=True)):
        if column != last:
            curve = held.sums["values"][:, *column] if "values" in held.sums else np.zeros(len(sums))
            terms = np.column_stack([held.sums["counts"], sums[:, :, *column][:, powers], curve])
            everyone, last = terms.sum(0), column
        inside = select(held.profiles)
        result[at] = everyone, inside @ terms, inside**2 @ terms
    return result


def disparity(sums: Float[np.ndarray, "*n 3 9"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The FID, its standard error, and the effective number of rows on the smaller side.

    The error is the larger of the pooled one and the robust one. A group that happens to lack the large
    values has a small robust error, and one that happens to hold them a small pooled one; not both.
    """
    everyone, inside, squared = np.moveaxis(sums, (-2, -1), (0, 1))
    total, mass = everyone[1], inside[1]
    mean, own = everyone[3] / total, inside[3] / mass
    outside = (total - mass) ** 2 / (everyone[2] - 2 * inside[2] + squared[2])
    count = np.minimum(mass**2 / squared[2], outside)

    def product(side: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return side[7] - (a + b) * side[6] + a * b * side[2]

    leverage = squared[2] / mass**2 - 2 * inside[2] / (mass * total) + everyone[2] / total**2
    pooled = (everyone[4] / total - mean**2) * leverage
    robust = product(squared, own, own) / mass**2 - 2 * product(inside, own, mean) / (mass * total)
    robust += product(everyone, mean, mean) / total**2
    return own - mean, np.sqrt(np.maximum(np.maximum(pooled, robust), 0) * count / (count - 1)), count


def interval(
    fid: np.ndarray, error: np.ndarray, freedom: np.ndarray, lean: np.ndarray | float = 0.0
) -> dict[str, np.ndarray]:
    """A t interval. `lean` is the estimate's skewness; Cornish and Fisher's term widens the long side."""
    t = stats.t.isf((1 - LEVEL) / 2, freedom)
    extra = lean * (2 * t**2 + 1) / 6
    return {"ci_low": fid - (t - np.minimum(extra, 0)) * error, "ci_high": fid + (t + np.maximum(extra, 0)) * error}


@np.errstate(invalid="ignore", divide="ignore")
def estimates(
    sums: Float[np.ndarray, "n 3 9"], offset: Float[np.ndarray, "n"], noise: Float[np.ndarray, "n"]
) -> pd.DataFrame:
    """Held-out figures. `noise` is an error in each row's value that rows share, as with LIME's pool."""
    everyone, inside = sums[:, 0].T, sums[:, 1].T
    fid, error, count = disparity(sums)
    size, mean, own = inside[1] / everyone[1], everyone[3] / everyone[1], inside[3] / inside[1]
    spread = np.sqrt(np.maximum(inside[4] / inside[1] - own**2, 0))
    third = inside[5] / inside[1] - 3 * own * spread**2 - own**3
    lean = np.nan_to_num(third * (1 - size) ** 3 / count**2 / error**3, posinf=0, neginf=0).clip(-1, 1)
    # At worst the noise has one sign inside the group and the other outside it.
    error = np.hypot(error, 2 * noise * (1 - size))
    table = pd.DataFrame(
        {
            "in_subgroup": own + offset,
            "fid": fid,
            **interval(fid, error, count - 1, lean),
            "fid_values": inside[8] / inside[1] - everyone[8] / everyone[1],
            "error": error,
            "freedom": count - 1,
            "spread_inside": spread,
        }
    )
    table[~(count >= MIN_ROWS - 1e-9)] = np.nan
    spread_all = np.sqrt(np.maximum(everyone[4] / everyone[1] - mean**2, 0))
    return table.assign(rows=inside[0], size=size, population=mean + offset, spread=spread_all)
