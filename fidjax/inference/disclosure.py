"""Which sums may be shown, so that none of them, and no sum or difference of them, rests on fewer than five people.

Sums over groups give away a few people if some combination v of the groups is 0 for everyone else. Let P be the hat
matrix of a regression on the groups, so that v = Pv. The person with the largest |v| then has a row of |P| that sums to
at least 1 over those few, and somebody has a leverage of at least 1/4. Groups are admitted while that is ruled out.

No leverage may pass 1/2 either. The order is everyone, the levels, the pairs, and then the leads and findings; larger
groups come first within the table of groups. This is done for each set of rows that a figure counts, such as the
positives of a TPR. With `groups`, a person's rows share one unit of weight.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Integer
from scipy import linalg, sparse

from fidjax import runtime
from fidjax.tables.rows import BUCKETS

FEWEST_PEOPLE = 5
_FEW = FEWEST_PEOPLE - 1
_SAFE, _FAINT, _MOST = 1 / _FEW - 1e-6, 0.01, 0.5
"""Leverages. Below the second, a cell is not followed. Past the third, its value could be guessed closely."""
_MOST_DOUBTED = 32
_ROUNDING = 1e-5
"""In people. A group that differs by less from a combination of others is that combination."""


def _leverages(gram: Float[np.ndarray, "groups groups"], members: sparse.csr_array) -> Float[np.ndarray, "cells"]:
    """Of one person in each cell, if all the groups were shown."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=_ROUNDING, lower=True)
    independent = members[pivots[:rank] - 1].tocsc()
    whitened = (
        linalg.solve_triangular(factor[:rank, :rank], independent[:, span].toarray(), lower=True)
        for span in runtime.spans(members.shape[1], 16 * rank)
    )
    return np.concatenate([(block**2).sum(0) for block in whitened])


def _hides_everyone(basis: Float[np.ndarray, "rank cells"], leverages: np.ndarray, people: np.ndarray) -> bool:
    if leverages.max() < _SAFE:
        return True
    # An entry of P is at most the geometric mean of two leverages, so the others' rows cannot reach 1.
    doubted = np.flatnonzero(leverages * leverages.max() >= _SAFE**2)
    if leverages.max() > _MOST or len(doubted) > _MOST_DOUBTED:
        return False
    entries = np.maximum(np.abs(basis[:, doubted].T @ basis), np.sqrt(_FAINT * _MOST))
    order = np.argsort(-entries, axis=1)
    taken = np.diff(np.minimum(people[order].cumsum(1), _FEW), prepend=0)
    sums = (np.take_along_axis(entries, order, 1) * taken).sum(1) + (_FEW - taken.sum(1)) * np.sqrt(_FAINT * _MOST)
    return bool(sums.max() < 1 - 1e-6)


def _admitted(
    gram: Float[np.ndarray, "groups groups"], members: Float[np.ndarray, "groups cells"], people: np.ndarray
) -> Bool[np.ndarray, "groups"]:
    """Gram-Schmidt, which passes over each group that could expose somebody."""
    count, rank = len(gram), 0
    products = np.hstack([gram, members])
    basis, leverages, is_admitted = np.zeros(products.shape), np.zeros(len(people)), np.ones(count, bool)
    for group in range(count):
        residual = products[group] - basis[:rank, group] @ basis[:rank]
        if residual[group] <= _ROUNDING:
            continue
        basis[rank] = residual / np.sqrt(residual[group])
        raised = leverages + basis[rank, count:] ** 2
        is_admitted[group] = _hides_everyone(basis[: rank + 1, count:], raised, people)
        if is_admitted[group]:
            leverages, rank = raised, rank + 1
    return is_admitted


def may_be_shown(members: sparse.csr_array, people: Float[np.ndarray, "cells"]) -> Bool[np.ndarray, "groups"]:
    """`members` has a row for each group, the most wanted first, and 1 in the columns of its cells."""
    small = np.flatnonzero((people > 0) & (people < FEWEST_PEOPLE))
    if not members[:, small].nnz:
        return np.ones(members.shape[0], bool)
    gram = (members.multiply(people) @ members.T).toarray()
    if (leverages := _leverages(gram, members[:, small])).max() < _SAFE:
        return np.ones(len(gram), bool)
    followed = small[leverages >= _FAINT]
    return _admitted(gram, members[:, followed].toarray(), people[followed])


def shown_points(people: Int[np.ndarray, "points"], is_drawn: Bool[np.ndarray, "points"]) -> Bool[np.ndarray, "points"]:
    """Of a curve whose overall mean is known. If the points that are left out hold few people, another joins them."""
    is_shown = is_drawn & (people >= FEWEST_PEOPLE)
    if 0 < people[~is_shown].sum() < FEWEST_PEOPLE and is_shown.any():
        is_shown[np.where(is_shown, people, np.inf).argmin()] = False
    return is_shown


def spread_thin(shares: Float[np.ndarray, "bins"], people: Int[np.ndarray, "bins"]) -> Float[np.ndarray, "bins"]:
    """A histogram in which neighbouring bins share their mass evenly, until they hold enough people together."""
    runs, run, waiting = np.zeros(len(shares), int), 0, 0
    for at, count in enumerate(people):
        runs[at], waiting = run, waiting + count
        if not 0 < waiting < FEWEST_PEOPLE:
            run, waiting = run + 1, 0
    if waiting:
        filled = runs[(people > 0) & (runs < run)]
        runs = np.minimum(runs, filled[-1] if len(filled) else 0)
    return (np.bincount(runs, shares) / np.bincount(runs))[runs]


def shared_people(
    places: Int[np.ndarray, "rows"], count: int, keys: Integer[np.ndarray, "rows"]
) -> Float[np.ndarray, "places"]:
    """The people in each place. `keys` say whose each row is, and a person in several places is shared among them."""
    pairs = pd.DataFrame({"place": places, "key": keys}).drop_duplicates()
    return np.bincount(pairs["place"], 1 / pairs.groupby("key")["place"].transform("size"), count)


def seen_in_buckets(
    places: Int[np.ndarray, "rows"], count: int, buckets: Int[np.ndarray, "rows"]
) -> Bool[np.ndarray, "places buckets"]:
    """The buckets that each place has rows in, which are at most its people. The results of several parts add."""
    return np.bincount(places * BUCKETS + buckets, minlength=count * BUCKETS).reshape(count, BUCKETS) > 0
