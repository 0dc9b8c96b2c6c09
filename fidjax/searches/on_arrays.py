"""The audit's two strong searches on plain arrays, and a penalty that uses them. `fidjax.engine` exports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, Bool, Float, Int, Num

from fidjax.encoding.design import Design
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.profiles import Profiles
from fidjax.engine.arrays import (
    AnyArray,
    Flags,
    Floats,
    as_floats,
    cell_means,
    check_lengths,
    is_traced,
    like_its_inputs,
    namespace,
    require,
    run,
)
from fidjax.engine.climb import SLOTS
from fidjax.engine.display import as_table
from fidjax.engine.objective import PAPER_BANDS, Amounts, Band, as_bands, impact_factor
from fidjax.errors import InputError, check_count
from fidjax.searches.problems import Found, Problems, Space
from fidjax.searches.rules import MAX_RULES, search_rules
from fidjax.searches.thresholds import as_found, game_directions, refined_directions, refining_schedules
from fidjax.searches.traced import rule_plan, traced_rules, traced_thresholds

_TRACED_BINS = 128


class SearchStatus(IntEnum):
    """How a search for a rule or a threshold ended. Only the first has a FID.

    Attributes
    ----------
    FOUND
        It has a subgroup inside the band.
    NO_SUBGROUP
        None that it tried lies in the band. Widen that.
    INVALID_INPUT
        A traced input held NaN, a negative weight, or a band out of range.
    """

    FOUND = 0
    NO_SUBGROUP = 1
    INVALID_INPUT = 2


class SearchResult(NamedTuple):
    """The best subgroups. Each field begins with the axes (features, bands, 2): the lowest mean, then the highest.

    Attributes
    ----------
    status : int array
        A `SearchStatus`.
    best : array of shape (..., cells)
        The memberships, 0 or 1. NaN if there is no subgroup.
    size : float array
        Its share of all mass, or NaN.
    fid : float array
        Its effect less everyone's, or NaN.
    exact : bool array
        Whether it is known to be the optimum of its class. If not, it is the best that a local search found.
    """

    status: Int[AnyArray, "*batch"]
    best: Float[AnyArray, "*batch cells"]
    size: Float[AnyArray, "*batch"]
    fid: Float[AnyArray, "*batch"]
    exact: Bool[AnyArray, "*batch"]

    def __repr__(self) -> str:
        figures = {"size": self.size, "fid": self.fid, "exact": self.exact}
        return as_table("SearchResult", SearchStatus, self.status, figures)


def _with_information(sums: Floats, information: object, occupied: Flags) -> tuple[Amounts, Flags]:
    amounts = as_floats("information", information, "cells", "features").T
    if amounts.shape != sums.shape:
        raise InputError(f"information must have the shape of sums, {sums.T.shape}, and not {amounts.T.shape}.")
    xp = namespace(sums, amounts, occupied)
    sums, amounts = xp.where(occupied, sums, 0), xp.where(occupied, amounts, 0)
    whole = amounts.sum(1, keepdims=True)
    valid = require(
        (xp.isfinite(amounts) & (amounts >= 0) & (whole > 0)).all(1),
        "information must be finite and 0 or more in every cell, and above 0 in some cell of each column.",
    )
    return Amounts((sums - amounts * sums.sum(1, keepdims=True) / whole) / whole, amounts / whole), valid


def _by_rank(matrix: Floats, count: int) -> tuple[Int[AnyArray, "columns cells"], Flags]:
    """Bins for traced profiles, and whether each value has one to itself."""

    def ranks(column: jax.Array) -> jax.Array:
        ordered = jnp.sort(column)
        return jnp.append(0, jnp.cumsum(jnp.diff(ordered) > 0))[jnp.searchsorted(ordered, column)]

    rank = jax.vmap(ranks)(jnp.asarray(matrix).T)
    distinct = rank.max(1, keepdims=True) + 1
    return rank * count // distinct, (distinct <= count).all()


@dataclass(frozen=True)
class _Posed:
    """A call's checked arguments."""

    matrix: Floats
    categorical: Sequence[int]
    share: Floats
    columns: Amounts
    bands: Band
    valid: Bool[AnyArray, "features bands"]

    @classmethod
    def of(
        cls,
        profiles: object,
        mass: object,
        sums: object,
        bands: object,
        information: object,
        categorical: Sequence[int],
        size_free: Bool[ArrayLike, "..."] | Sequence,
    ) -> "_Posed":
        matrix, means = as_floats("profiles", profiles, "cells", "columns"), cell_means(mass, sums)
        check_lengths("cells", profiles=len(matrix), mass=len(means.share))
        if not matrix.shape[1] or not set(categorical) <= set(range(matrix.shape[1])):
            raise InputError(f"profiles needs a column, and categorical must list some of its {matrix.shape[1]}.")
        if categorical and is_traced(matrix):
            raise InputError("Categorical profiles cannot be traced. Close over them, as a NumPy array.")
        is_usable = jnp.isfinite(matrix).all() if is_traced(matrix) else not np.isinf(matrix).any()
        valid = means.valid & require(is_usable, "profiles holds infinity. Mark those cells as NaN.")
        columns = Amounts(means.deviations * means.share)
        if information is not None:
            columns, sound = _with_information(as_floats("sums", sums).T, information, means.share > 0)
            valid = valid & sound
        limits, sound_bands = as_bands(bands, size_free)
        return cls(matrix, categorical, means.share, columns, limits, valid[:, None] & sound_bands)

    @property
    def is_traced(self) -> bool:
        return is_traced(self.matrix, self.share, self.columns, self.bands)

    @cached_property
    def profiles(self) -> Profiles:
        """Traced ones have stand-ins, with as many values as they get bins."""
        matrix = self.matrix
        if is_traced(matrix):
            matrix = np.indices((min(len(matrix), _TRACED_BINS), matrix.shape[1]), float)[0]
        columns, levels = {str(at): np.asarray(column) for at, column in enumerate(matrix.T)}, {}
        for name in map(str, self.categorical):
            values = np.unique(columns[name][~np.isnan(columns[name])])
            columns[name] = np.where(np.isnan(columns[name]), -1, np.searchsorted(values, columns[name]))
            levels[name] = tuple(map(str, values))
        return Profiles(columns, levels)

    @cached_property
    def problems(self) -> Problems:
        """Of known arrays, as an audit poses them."""
        occupied = np.flatnonzero(self.share)
        space = Space(self.profiles.take(occupied), np.asarray(self.share)[occupied])
        return Problems.grid(space, jax.tree.map(lambda amounts: amounts[:, occupied], self.columns), self.bands)

    def members(self, found: Found) -> Bool[np.ndarray, "problems cells"]:
        members, ids = np.zeros((len(found.value), len(self.share)), bool), np.flatnonzero(np.isfinite(found.value))
        members[ids] = Subgroups(found.subgroups(ids)).members(self.profiles)
        return members

    @cached_property
    def _even(self) -> Space:
        """A traced search cannot cut its bins by the mass, so every cell counts alike."""
        return Space(self.profiles, np.ones(len(self.profiles)))

    def traced_rules(self, depth: int, most: int) -> tuple[Flags, Flags | bool]:
        bins = list(self._even.bins.values())
        codes, is_whole = (
            _by_rank(self.matrix, len(self.profiles))
            if is_traced(self.matrix)
            else (np.array([one.codes for one in bins]), all(one.whole for one in bins))
        )
        plan, complete = rule_plan(bins, self._even.share, codes, depth, most)
        return run(traced_rules, plan, *self._fixed(), depth=depth), is_whole & complete

    def _fixed(self) -> tuple[Floats, Amounts, Band]:
        given = self.share, self.columns, self.bands
        return lax.stop_gradient(given) if self.is_traced else given

    @cached_property
    def design(self) -> Floats:
        return (
            lax.stop_gradient(self.matrix) if is_traced(self.matrix) else Design(self.profiles, self._even.share).matrix
        )

    def traced_thresholds(self, rules: Flags, seed: int) -> Flags:
        return run(
            traced_thresholds, self.design, *self._fixed(), rules, refining_schedules(self.design.shape[1], seed)
        )

    def result(self, members: Flags, exact: Flags | bool) -> SearchResult:
        """Measured outside the search, so that derivatives reach the mass and the sums."""
        xp = namespace(members, self.share, self.columns, self.valid)
        best = members.reshape(*self.valid.shape, 2, -1)
        totals, information = self.columns
        size = (best * self.share).sum(-1)
        weight = size if information is None else (best * information[:, None, None]).sum(-1)
        status = xp.where(
            self.valid[..., None],
            xp.where(size > 0, SearchStatus.FOUND, SearchStatus.NO_SUBGROUP),
            SearchStatus.INVALID_INPUT,
        )
        found = status == SearchStatus.FOUND
        fid = (best * totals[:, None, None]).sum(-1) / xp.where(found, weight, 1)
        figures = xp.where(found[..., None], best, np.nan), xp.where(found, size, np.nan), xp.where(found, fid, np.nan)
        return SearchResult(status, *figures, exact=found & exact)


@like_its_inputs
def solve_rules(
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells features"] | Sequence,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    *,
    information: Num[ArrayLike, "cells features"] | Sequence | None = None,
    categorical: Sequence[int] = (),
    size_free: Bool[ArrayLike, "..."] | Sequence = False,
    depth: int = SLOTS,
    max_rules: int = MAX_RULES,
) -> SearchResult:
    """Find the best rule of up to three conditions, for every feature, band and sign, as an audit does.

    It works under `jax.jit` and `jax.vmap`. Under `jax.grad`, the subgroup is held fixed. It is faster there if the
    profiles are a NumPy array that the function closes over.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers. NaN is a missing value, unless they are traced.
    mass : array of shape (cells,)
        Each cell's total weight. Empty cells are ignored.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances, or of any scores.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    information : array of shape (cells, features), optional
        Each column's own denominator. A subgroup's effect is then Σ sums / Σ information. By default, the mass.
    categorical : list of int, optional
        The columns of `profiles` whose numbers are codes without an order.
    size_free : bool, or one for each band, default False
        Maximise the impact, |FID|·√(size / (1 − size)), instead of the FID.
    depth : {1, 2, 3}, default 3
        The most conditions. Each is an interval of a number, or a set of levels.
    max_rules : int, default 1,000,000
        The rules that are scored for each feature. If there are more, a beam improves the best, and is not `exact`.

    Returns
    -------
    SearchResult

    Examples
    --------
    >>> rules = solve_rules([[20], [30], [40], [50]], [1, 1, 1, 1], [[0], [8], [0], [0]], [(0.2, 0.3)])
    >>> rules
    SearchResult: 2 FOUND
    feature  band  side  status  size  fid  exact
    0        0     low   FOUND   0.25  -2   True
    0        0     high  FOUND   0.25  6    True
    """
    if depth not in range(1, SLOTS + 1):
        raise InputError(f"depth must be 1, 2 or 3, not {depth!r}.")
    check_count("max_rules", max_rules)
    posed = _Posed.of(profiles, mass, sums, bands, information, categorical, size_free)
    if posed.is_traced:
        return posed.result(*posed.traced_rules(depth, max_rules))
    rules, method = search_rules(posed.problems, depth, max_rules)
    return posed.result(posed.members(rules.found(method)), method.endswith("(exact)"))


def _both(posed: _Posed, seed: int) -> tuple[SearchResult, SearchResult]:
    """The best rules, and the thresholds that start from them."""
    is_a_line = posed.design.shape[1] == 1
    if posed.is_traced or is_a_line:
        members, exact = posed.traced_rules(SLOTS, MAX_RULES)
        return posed.result(members, exact), posed.result(posed.traced_thresholds(members, seed), is_a_line)
    rules, method = search_rules(problems := posed.problems)
    refined = as_found("threshold", problems, refined_directions(problems, game_directions(problems), rules, seed))
    return posed.result(posed.members(rules.found(method)), False), posed.result(posed.members(refined), False)


@like_its_inputs
def solve_thresholds(
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells features"] | Sequence,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    *,
    information: Num[ArrayLike, "cells features"] | Sequence | None = None,
    categorical: Sequence[int] = (),
    size_free: Bool[ArrayLike, "..."] | Sequence = False,
    seed: int = 0,
) -> SearchResult:
    """Find the best linear threshold of the profiles, for every feature, band and sign, as an audit does.

    It starts from the game's direction and from the best rule, so it is never worse than the game. It is `exact` only
    for a single column. It works under `jax.jit` and `jax.vmap`. Under `jax.grad`, the subgroup is held fixed.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers. NaN is a missing value, unless they are traced.
    mass : array of shape (cells,)
        Each cell's total weight. Empty cells are ignored.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances, or of any scores.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    information : array of shape (cells, features), optional
        Each column's own denominator. A subgroup's effect is then Σ sums / Σ information. By default, the mass.
    categorical : list of int, optional
        The columns of `profiles` whose numbers are codes without an order.
    size_free : bool, or one for each band, default False
        Maximise the impact, |FID|·√(size / (1 − size)), instead of the FID.
    seed : int, default 0
        Seeds the trial moves.

    Returns
    -------
    SearchResult

    Examples
    --------
    >>> solve_thresholds([[20], [30], [40], [50]], [1, 1, 1, 1], [[0], [0], [0], [8]], [(0.2, 0.3)]).best[0, 0, 1]
    array([0., 0., 0., 1.])
    """
    return _both(_Posed.of(profiles, mass, sums, bands, information, categorical, size_free), seed)[1]


@like_its_inputs
def worst_disparity(
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells features"] | Sequence,
    bands: Num[ArrayLike, "bands 2"] | Sequence = PAPER_BANDS,
    *,
    information: Num[ArrayLike, "cells features"] | Sequence | None = None,
    categorical: Sequence[int] = (),
    size_free: Bool[ArrayLike, "..."] | Sequence = False,
    by_feature: bool = False,
) -> Float[AnyArray, "*features"]:
    """Give the largest |FID| that a rule or a threshold reaches, as a penalty for training.

    Under `jax.grad`, the worst subgroup is held fixed. In a size-free band, its impact counts in place of its FID.

    Parameters
    ----------
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers. NaN is a missing value, unless they are traced.
    mass : array of shape (cells,)
        Each cell's total weight. Empty cells are ignored.
    sums : array of shape (cells, features)
        Each cell's weighted sums of the importances, or of any scores.
    bands : array of shape (bands, 2), default PAPER_BANDS
        The least and the largest share of the mass that a subgroup may have.
    information : array of shape (cells, features), optional
        Each column's own denominator. A subgroup's effect is then Σ sums / Σ information. By default, the mass.
    categorical : list of int, optional
        The columns of `profiles` whose numbers are codes without an order.
    size_free : bool, or one for each band, default False
        Maximise the impact, |FID|·√(size / (1 − size)), instead of the FID.
    by_feature : bool, default False
        Give each feature's own. Their sum moves all features at each step.

    Returns
    -------
    float, or array of shape (features,)
        0 where no band holds a subgroup, and NaN where a traced input was invalid.

    Examples
    --------
    >>> float(worst_disparity([[20], [30], [40], [50]], [1, 1, 1, 1], [[0], [8], [0], [0]], [(0.2, 0.3)]))
    6.0
    """
    posed = _Posed.of(profiles, mass, sums, bands, information, categorical, size_free)
    xp = namespace(both := _both(posed, 0))
    size, fid = xp.stack([one.size for one in both]), xp.stack([one.fid for one in both])
    factor = xp.where(posed.bands.size_free[:, None], impact_factor(xp.where(xp.isnan(size), 0.5, size)), 1)
    worst = (xp.abs(xp.where(xp.isnan(fid), 0, fid)) * factor).max((0, 2, 3))
    worst = xp.where(posed.valid.all(1), worst, np.nan)
    return worst if by_feature else worst.max()
