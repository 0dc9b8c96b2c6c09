"""Is a group's gap in a column just what its other columns would lead one to expect?

The column's mark is fitted on the other features, outside the group, and predicted inside it. If that explains 60% of
the gap, or 20% for an open lead, the group is cleared. A smaller share does not convict it.
"""

import numpy as np
from jaxtyping import Float

from fidjax.checks.investigation.claims import Claim
from fidjax.checks.investigation.sample import Sample
from fidjax.checks.investigation.stories import overlap
from fidjax.checks.leads.context import RowCache
from fidjax.models.additive import AdditiveFitter

_EXPLAINED, _EXPLAINED_IF_OPEN = 0.6, 0.2
_MOST_CLAIMS = 96


def fitter_of(rows: RowCache) -> AdditiveFitter:
    """The reference model and the marks share one Gram matrix."""
    basis = rows.context.basis
    assert basis
    return rows.kept("fitter", lambda: basis.fitter(rows.inputs, rows.weights))


def _kin(claim: Claim, claims: list[Claim], sample: Sample) -> set[object]:
    """The columns that are off in the same group. When a form is skipped, each would explain the others."""
    same = (one for one in claims if one.question.kind == claim.question.kind and not one.is_open)
    return {claim.question.feature, *(one.question.feature for one in same if overlap(one, claim, sample) >= 0.8)}


def explained_shares(claims: list[Claim], sample: Sample) -> Float[np.ndarray, "claims"]:
    rows = sample.rows
    assert rows.context.basis
    names, fitter = list(rows.context.basis.features.axes), fitter_of(rows)
    marks, counted = np.zeros((len(claims), len(rows)), np.float32), np.zeros((len(claims), len(rows)), bool)
    inside, is_used = (
        np.array([claim.inside for claim in claims])[:, sample.cell],
        np.zeros((len(claims), len(fitter.axes)), bool),
    )
    for at, claim in enumerate(claims):
        _, (codes,), tables = claim.question.formula(rows)
        assert tables is not None
        marks[at], counted[at] = (
            tables[0][codes] - claim.sums.contrast(claim.inside).outside.ratio,
            tables[1][codes] > 0,
        )
        kin = _kin(claim, claims, sample)
        is_used[at, : len(names)] = [name not in kin for name in names]
    *_, predicted = fitter(marks, counted & ~inside, is_used, np.zeros(len(claims), bool))
    weights = counted * inside * rows.weights.astype(np.float32)
    return (weights * predicted).sum(1) / (weights * marks).sum(1)


@np.errstate(divide="ignore", invalid="ignore")
def without_ordinary(claims: list[Claim], sample: Sample) -> list[Claim]:
    """`claims` have the gravest first."""
    basis = sample.rows.context.basis
    doubted = [claim for claim in claims if claim.question.may_be_ordinary][:_MOST_CLAIMS]
    if not doubted or basis is None or not basis.features.axes:
        return claims
    shares = dict(zip(doubted, explained_shares(doubted, sample), strict=True))
    return [one for one in claims if not shares.get(one, 0) >= (_EXPLAINED_IF_OPEN if one.is_open else _EXPLAINED)]
