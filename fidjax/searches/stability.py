"""Would other training rows have led to the same subgroup? The cells are resampled, and each resample is searched.

A resample is a wild bootstrap: every row's residual, or every group's, is added to its cell once more or taken away, by
a fair coin. The residuals are those of the sample, scaled to the whole table, without the effects of the column's other
subgroups. The search keeps the band and the price on length. It starts from the best two conditions of any size, and
the reported subgroup is a rival. The winner needs a z of about 3.5.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.climb import SLOTS, Goals
from fidjax.engine.objective import Amounts, Band, impact_factor
from fidjax.notices import step
from fidjax.searches.climb import Climb
from fidjax.searches.complexity import charge, length
from fidjax.searches.contrasts import LEAST_Z
from fidjax.searches.noise import ByRow, RowNoise
from fidjax.searches.problems import Space, merged

RESAMPLES = 20
SAME_SUBGROUP = 0.5
"""In Jaccard's index."""


class Finding(NamedTuple):
    """A subgroup that a search found in a column."""

    totals: Float[np.ndarray, "cells"]
    score: ByRow
    """Like `weights`, of the sample's rows. It is weighted."""
    weights: ByRow
    subgroup: Subgroup
    beside: Sequence[Subgroup]
    """Others of the column, whose effects are taken out."""
    sign: int
    sizes: tuple[float, float]
    size_free: bool = True


class Resampled(NamedTuple):
    """The resamples of one finding or more, over the binned cells."""

    totals: Float[np.ndarray, "*findings resamples cells"]
    """Scaled and signed so that the objective is z."""
    found: Float[np.ndarray, "*findings cells"]
    """The share of all mass that lies in the cell and in the subgroup."""
    found_z: Float[np.ndarray, "*findings resamples"]


@dataclass(frozen=True)
class _Resampler:
    space: Space
    cell: Int[np.ndarray, "rows"]
    noise: RowNoise
    signs: Float[np.ndarray, "rows resamples"]

    def _row_residuals(self, finding: Finding, inside: Bool[np.ndarray, "rows"]) -> ByRow:
        """About each side's own effect, which is no noise."""
        score, information = (np.bincount(inside, amounts, 2) for amounts in (finding.score, finding.weights))
        return finding.score - finding.weights * (score / np.maximum(information, 1e-300))[inside.astype(int)]

    def __call__(self, finding: Finding) -> Resampled:
        space, owner = self.space, self.space.binned.owner
        members, *beside = (space.members(one) > 0.5 for one in (finding.subgroup, *finding.beside))
        residuals = self._row_residuals(finding, members[self.cell])
        groups, shares = np.column_stack([members, *beside, np.ones(len(members))]), space.share
        effects = np.linalg.lstsq(groups.T @ (shares[:, None] * groups), groups.T @ finding.totals)[0]
        scores = finding.totals - shares * (groups[:, 1:] @ effects[1:])
        scores -= shares * scores.sum()
        # Without any noise, the least signal decides.
        signal = finding.sign * scores / max(self.noise.deviation(residuals), 1e-6 * np.abs(scores).sum(), 1e-300)
        residuals /= max(self.noise.in_sample(residuals), 1e-300)
        draws = merged(owner[self.cell], self.signs, len(space.binned.share), residuals).T
        information, share_inside, whole = np.bincount(owner, shares), shares @ members, draws.sum(1)
        total_inside = signal @ members + (residuals * members[self.cell]) @ self.signs - share_inside * whole
        return Resampled(
            totals=np.bincount(owner, signal) + draws - np.outer(whole, information),
            found=np.bincount(owner, space.share * members),
            found_z=total_inside / np.sqrt(max(share_inside * (1 - share_inside), 1e-12)),
        )


def _rivals(
    space: Space, findings: list[Finding], resampled: Resampled, prices: Float[np.ndarray, "findings"]
) -> tuple[Climb, Float[np.ndarray, "findings resamples"]]:
    """The best rule in each resample of each finding, and its z-score."""
    owner, columns = np.arange(len(findings)).repeat(RESAMPLES), Amounts(np.concatenate(resampled.totals))
    allowed = np.ones((len(owner), len(space.bins)), bool)
    band = Band(*map(np.array, zip(*((*one.sizes, one.size_free) for one in findings), strict=True))).take(owner)
    ones, prices = np.ones(len(owner)), prices[owner]
    # No single condition may be small enough. So the first two may have any size, and the third cuts the rule down.
    any_size = Band(band.low, ones, ones > 0)
    goals = Goals(np.arange(len(owner)), ones, any_size, prices, np.full(len(owner), SLOTS), allowed)
    loose = Climb.of(space.binned, columns, goals).run(SLOTS - 1)
    # Within a band the objective is the effect, and a rival has much the size of the subgroup.
    to_z = np.where(band.size_free, 1, impact_factor(resampled.found.sum(1).clip(1e-9, 1 - 1e-9))[owner])
    rivals = loose.toward(goals._replace(band=band, price=prices / to_z**2)).run(SLOTS + 1)
    return rivals, (rivals.values * to_z).reshape(-1, RESAMPLES)


def overlaps(space: Space, findings: list[Finding], resampled: Resampled) -> Float[np.ndarray, "findings resamples"]:
    """Jaccard's index of the subgroup and each resample's winner, which may be that subgroup; 0 if none wins."""
    lengths = np.array([length(finding.subgroup) for finding in findings])
    prices = np.full(len(findings), charge(len(space.bins)))
    (rivals, rival_z), cost = _rivals(space, findings, resampled, prices), (prices * lengths)[:, None]
    found_worth = resampled.found_z * np.abs(resampled.found_z) - cost
    rival_worth = rival_z * np.abs(rival_z) - prices[:, None] * rivals.lengths.reshape(rival_z.shape)
    members = rivals.members(slice(None)).reshape(*rival_z.shape, -1)
    both = np.einsum("qrc,qc->qr", members, resampled.found)
    either = members @ space.binned.share + resampled.found.sum(1, keepdims=True) - both
    has_winner = np.maximum(rival_worth, found_worth) >= LEAST_Z**2 - cost
    return has_winner * np.where(rival_worth > found_worth, both / either, 1)


@runtime.one_blas_thread()
def stabilities(
    space: Space, cell: Int[np.ndarray, "rows"], noise: RowNoise, findings: Iterable[Finding], seed: int
) -> Float[np.ndarray, "findings"]:
    """The share of the resamples whose winner is much the same subgroup. `cell` is that of each row of the sample."""
    resample = _Resampler(space, cell, noise, np.ascontiguousarray(noise.signs(RESAMPLES, seed).T))
    findings, shares = list(findings), []
    spans = runtime.spans(len(findings), 48 * RESAMPLES * len(space.binned.share))
    with step("Resampling", len(spans)) as advance:
        for span in spans:
            resampled = jax.tree.map(lambda *fields: np.stack(fields), *map(resample, findings[span]))
            shares.append((overlaps(space, findings[span], resampled) >= SAME_SUBGROUP).mean(1))
            advance(1)
    return np.concatenate(shares)
