"""Test claims on rows that the search did not see, under one error rate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from fidjax.checks.investigation.claims import Claim
from fidjax.checks.leads.context import LeadContext
from fidjax.checks.leads.question import Evidence, Stage
from fidjax.inference.multiplicity import holm
from fidjax.notices import note

MOST_TESTS = 96
_PER_QUESTION = 6
_CONTEXT_SHARE = 0.2
ELSEWHERE = "elsewhere"
"""The side of a change's evidence that has everyone else's change."""


class Tested(NamedTuple):
    claim: Claim
    evidence: Evidence
    p_adjusted: float
    level: float
    """The p-value that it needed, given the others'."""


def shortlist(claims: list[Claim]) -> list[Claim]:
    """`claims` have the gravest first."""
    listed: list[Claim] = []
    for claim in claims:
        if sum(other.question.key == claim.question.key for other in listed) < _PER_QUESTION:
            listed.append(claim)
    faults, context = (
        [one for one in listed if (one.question.stage is Stage.CONTEXT) == side] for side in (False, True)
    )
    if len(faults) > MOST_TESTS:
        note(f"There were {len(faults):,} possible leads or changes. The {MOST_TESTS} gravest were tested.")
    return [*faults[:MOST_TESTS], *context[:MOST_TESTS]]


def widened(p: float, factor: float) -> float:
    """The p-value if the variance is so many times what the test took it for."""
    return p if factor == 1 else float(2 * ndtr(ndtri(max(p, 1e-300) / 2) / np.sqrt(factor)))


def _of_change(evidence: Evidence, sign: int) -> float:
    """A group must have changed, and more than everyone else. Or any change for all would confirm any group."""
    inside = evidence.main.difference
    if ELSEWHERE not in evidence.sides or np.isnan((outside := evidence.sides[ELSEWHERE].difference).error):
        return inside.p_value(sign)
    beyond = inside._replace(value=inside.value - outside.value, error=np.hypot(inside.error, outside.error))
    return max(inside.p_value(sign), beyond.p_value(sign))


def p_value(claim: Claim, evidence: Evidence, context: LeadContext, floor: float) -> float:
    """NaN where there are too few rows. It is 1 if the held-out rows show under half of the least magnitude."""
    if np.isnan(claim.question.estimate(evidence.main).error):
        return np.nan
    is_large = claim.question.magnitude(evidence.main, context) >= floor / 2
    p = _of_change(evidence, claim.sign) if claim.sums.earlier else claim.question.p_value(evidence, claim.sign)
    return widened(p, claim.overdispersion) if is_large else 1.0


def _weights(claims: Sequence[Claim]) -> Float[np.ndarray, "claims"]:
    """How the error rate is shared out: as 1 / rank among the faults, and a fifth of it among the context."""
    is_context, weights = (
        np.array([claim.question.stage is Stage.CONTEXT for claim in claims], bool),
        np.zeros(len(claims)),
    )
    for side, share in ((~is_context, 1 - _CONTEXT_SHARE), (is_context, _CONTEXT_SHARE)):
        by_rank = 1 / np.arange(1, side.sum() + 1)
        weights[side] = share * by_rank / by_rank.sum()
    return weights


def significant(
    claims: Sequence[Claim], evidence: Sequence[Evidence], p: Sequence[float], alpha: float
) -> list[Tested]:
    """By a weighted Holm's method. `claims` have the gravest first."""
    weights = _weights(claims)
    adjusted = holm(np.nan_to_num(np.array(p), nan=1), weights)
    levels = alpha * weights / (weights + weights @ (adjusted > alpha))
    return [Tested(*one) for one in zip(claims, evidence, adjusted, levels, strict=True) if one[2] <= alpha]
