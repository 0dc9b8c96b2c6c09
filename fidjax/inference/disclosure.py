"""Which sums may be shown, so that none of them, and no sum or difference of them, rests on fewer than five people.

Sums over groups give away a few people if some combination of the groups is 0 for everyone else. One of those people
would then have a leverage of at least 1/4 in a regression on the groups. So groups are admitted one by one, for as long
as every leverage stays below that.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Integer
from scipy import linalg, sparse

from fidjax import runtime
from fidjax.tables.rows import BUCKETS

FEWEST_PEOPLE = 5
_MOST_LEVERAGE = 1 / (FEWEST_PEOPLE - 1) - 1e-6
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


def _admitted(gram: Float[np.ndarray, "groups groups"], members: Float[np.ndarray, "groups cells"]) -> np.ndarray:
    """Gram-Schmidt, which passes over each group that would raise a leverage too far."""
    count, rank = len(gram), 0
    products = np.hstack([gram, members])
    basis, leverages, is_admitted = np.zeros(products.shape), np.zeros(members.shape[1]), np.ones(count, bool)
    for group in range(count):
        residual = products[group] - basis[:rank, group] @ basis[:rank]
        if residual[group] <= _ROUNDING:
            continue
        direction = residual / np.sqrt(residual[group])
        raised = leverages + direction[count:] ** 2
        is_admitted[group] = raised.max() < _MOST_LEVERAGE
        if is_admitted[group]:
            basis[rank], leverages, rank = direction, raised, rank + 1
    return is_admitted


def may_be_shown(members: sparse.csr_array, people: Float[np.ndarray, "cells"]) -> Bool[np.ndarray, "groups"]:
    """`members` has a row for each group, the most wanted first, and 1 in the columns of its cells."""
    is_small = (people > 0) & (people < FEWEST_PEOPLE)
    small = members[:, is_small]
    if not small.nnz:
        return np.ones(members.shape[0], bool)
    gram = (members.multiply(people) @ members.T).toarray()
    is_exposed = _leverages(gram, small) >= _MOST_LEVERAGE
    return _admitted(gram, small[:, is_exposed].toarray()) if is_exposed.any() else np.ones(len(gram), bool)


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
    """Those of several parts add. A place has at least as many people as buckets."""
    return np.bincount(places * BUCKETS + buckets, minlength=count * BUCKETS).reshape(count, BUCKETS) > 0
