"""The best cut along a direction, exactly; and the bound that no subgroup can beat."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num

from fidjax.engine.arrays import AnyArray, as_floats, cell_means, like_its_inputs, namespace, require, run
from fidjax.engine.objective import PAPER_BANDS, TIE, Amounts, Band, as_bands, objective
from fidjax.errors import InputError
from fidjax.runtime import HIGHEST


class Cut(NamedTuple):
    """The best subgroup of the form ``score > threshold``.

    Attributes
    ----------
    found : bool array
        Whether any cut lies in the band. Where it is False, the numbers are NaN. It is also False where a
        traced input was invalid.
    size : float array
        The subgroup's share of all mass.
    fid : float array
        Its mean less everyone's.
    below : float array
        The highest score left out.
    above : float array
        The lowest score taken in.
    threshold : float array
        Midway between those two, so that rounding moves nobody.
    """

    found: Bool[AnyArray, "*batch"]
    size: Float[AnyArray, "*batch"]
    fid: Float[AnyArray, "*batch"]
    below: Float[AnyArray, "*batch"]
    above: Float[AnyArray, "*batch"]

    @property
    def threshold(self) -> Float[AnyArray, "*batch"]:
        return (self.below + self.above) / 2


class BestCut(NamedTuple):
    cut: Cut
    value: Float[AnyArray, "*batch"]
    """The cut's objective; -inf if there is none."""


def _descending(scores: Float[Array, "cells"], share: Float[Array, "cells"]) -> Int[Array, "cells"]:
    """The order of the scores, with the empty cells last."""
    scores = lax.stop_gradient(scores)
    if scores.dtype != jnp.float64:
        return jnp.argsort(jnp.where(share > 0, -scores, jnp.inf))
    # Sorting one integer that holds both score and place is several times faster than an argsort.
    bits = len(scores).bit_length()
    depth = (scores.max() - scores) / jnp.maximum(jnp.ptp(scores), 1e-300)
    keys = (jnp.where(share > 0, depth, 1.5) * 2.0 ** (62 - bits)).astype(jnp.int64) << bits
    return jnp.sort(keys + jnp.arange(len(scores)), stable=False) & (2**bits - 1)


class Cuts(NamedTuple):
    """Every cut along one direction, from the highest score down."""

    above: Float[Array, "cells"]
    below: Float[Array, "cells"]
    size: Float[Array, "cells"]
    total: Float[Array, "cells"]
    information: Float[Array, "cells"]
    is_apart: Bool[Array, "cells"]
    """A cut between tied scores is none."""

    @classmethod
    def along(cls, score: Float[Array, "cells"], column: Amounts, share: Float[Array, "cells"]) -> "Cuts":
        order = _descending(score, share)
        above = jnp.where(share > 0, score, jnp.nan)[order]
        below = jnp.append(above[1:], jnp.nan)
        size, total, *information = jnp.stack([share, *jax.tree.leaves(column)])[:, order].cumsum(1)
        is_apart = above - below > TIE * (above[0] - jnp.nanmin(above))
        return cls(above, below, size, total, information[0] if information else size, is_apart)

    def best(self, band: Band) -> BestCut:
        value = objective(self.total, self.size, self.information, band)
        value = lax.stop_gradient(jnp.where(self.is_apart, value, -jnp.inf))
        # Of equal cuts, the largest: it has the most rows to confirm it.
        equal = value >= value.max() - TIE * jnp.abs(value.max())
        at = jnp.where(equal, jnp.arange(len(value)), 0).max()
        found = jnp.isfinite(value.max())
        figures = self.size[at], self.total[at] / self.information[at], self.below[at], self.above[at]
        return BestCut(Cut(found, *(jnp.where(found, figure, jnp.nan) for figure in figures)), value[at])


def best_cut(score: Float[Array, "cells"], column: Amounts, bands: Band, share: Float[Array, "cells"]) -> BestCut:
    """Along one direction, the cut with the largest objective in each band."""
    return jax.vmap(Cuts.along(score, column, share).best)(bands)


def cut_along(
    theta: Float[Array, "directions columns"],
    columns: Amounts,
    bands: Band,
    design: Float[Array, "cells columns"],
    share: Float[Array, "cells"],
    used: Int[Array, ""],
) -> BestCut:
    """Each direction's best cut in the first `used` of its bands. The others let all calls share one program."""
    cuts = jax.vmap(Cuts.along, (0, 0, None))(jnp.matmul(theta, design.T, precision=HIGHEST), columns, share)

    def add_band(at: Array, results: BestCut) -> BestCut:
        best = jax.vmap(Cuts.best)(cuts, jax.tree.map(lambda field: field[:, at], bands))
        return jax.tree.map(lambda room, one: room.at[:, at].set(one), results, best)

    zeros = jnp.zeros(bands.low.shape, share.dtype)
    return lax.fori_loop(0, used, add_band, BestCut(Cut(zeros > 0, zeros, zeros, zeros, zeros), zeros))


def upper_bounds(
    totals: Float[Array, "directions cells"], share: Float[Array, "cells"], sizes: Float[Array, "bands"]
) -> Float[Array, "directions bands"]:
    """The FID of the best cells, taken in order of their mean until each size is filled."""

    def along(total: Array) -> Array:
        means = total / jnp.where(share > 0, share, 1)
        order = _descending(means, share)
        means, shares = means[order], share[order]
        filled = jnp.matmul(jnp.clip(sizes[:, None] + shares - jnp.cumsum(shares), 0, shares), means, precision=HIGHEST)
        return jnp.where(sizes > 0, filled / jnp.where(sizes > 0, sizes, 1), means[0])

    return jax.vmap(along)(totals)


@jax.jit
def _sweep(scores: Array, columns: Amounts, bands: Band, share: Array, valid: Bool[Array, "features bands"]) -> Cut:
    def toward(sign: int) -> Cut:
        signed = columns._replace(totals=sign * columns.totals)
        cut = jax.vmap(best_cut, (0, 0, None, None))(sign * scores, signed, bands, share).cut
        _, *figures = cut._replace(fid=sign * cut.fid)
        return Cut(cut.found & valid, *(jnp.where(valid, figure, jnp.nan) for figure in figures))

    return jax.tree.map(lambda *both: jnp.stack(both, -1), toward(-1), toward(1))


@like_its_inputs
def sweep(
    scores: Num[ArrayLike, "features cells"] | Sequence,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells features"] | Sequence,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    size_free: Bool[ArrayLike, "..."] | Sequence = False,
) -> Cut:
    """Find the best cut of a score, exactly, for each feature, band and sign.

    Tied scores are never parted. Under `jax.grad`, the subgroup is held fixed.

    Parameters
    ----------
    scores : array of shape (features, cells)
        The direction to cut along for each feature, such as `LeastSquares.fitted` of the cells' means.
        An empty cell's score is ignored.
    mass : array of shape (cells,)
        Each cell's total weight.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    size_free : bool, or one for each band, default False
        Maximise the impact, |FID|·√(size / (1 − size)), instead of the FID.

    Returns
    -------
    Cut
        With the axes (features, bands, 2). Sign 0 seeks the lowest mean among the lowest scores, and its
        subgroup is ``-score > threshold``. Sign 1 seeks the highest mean.

    Examples
    --------
    >>> cut = sweep([[1, 2, 3, 4]], mass=[1, 1, 1, 1], sums=[[0], [0], [0], [8]], bands=[(0.2, 0.5)])
    >>> cut.fid[0, 0], cut.threshold[0, 0]
    (array([-2.,  6.]), array([-2.5,  3.5]))
    """
    means, scores = cell_means(mass, sums), as_floats("scores", scores, "features", "cells")
    if scores.shape != jnp.shape(means.deviations):
        raise InputError(f"scores must have the shape of the transposed sums, not {scores.shape}. Is it transposed?")
    limits, sound_bands = as_bands(bands, size_free)
    xp, occupied = namespace(scores, means), means.share > 0
    sound_scores = require(
        (xp.isfinite(scores) | ~occupied).all(1),
        "scores holds NaN, infinity or a masked value in a cell that has mass. Give each such cell a score.",
    )
    # An empty cell takes a score that occurs, so that it does not widen the range by which ties are judged.
    scores = xp.where(occupied, scores, xp.where(occupied, scores, xp.inf).min(1, keepdims=True))
    valid = (means.valid & sound_scores)[:, None] & sound_bands
    return run(_sweep, scores, Amounts(means.deviations * means.share), limits, means.share, valid)
