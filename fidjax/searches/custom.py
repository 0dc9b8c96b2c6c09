"""A user's own search: what it is given, and how its memberships become subgroups like ours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float

from fidjax import runtime
from fidjax.encoding.subgroups import Subgroup, Tabulated, Union
from fidjax.engine.arrays import AnyArray
from fidjax.engine.linfid import Grams
from fidjax.engine.objective import in_band
from fidjax.errors import InputError, name_of
from fidjax.notices import note
from fidjax.searches.distil import as_subgroup
from fidjax.searches.outcome import NO_SUBGROUP, OK, OUTSIDE_THE_BAND, Choice, Label
from fidjax.searches.problems import Problems, Space

_ROUNDING = 1e-6


@dataclass(frozen=True)
class SearchInput:
    """The training cells, as a search of your own gets them. A cell is a distinct sensitive profile.

    Give a function of this as the `method` of `audit` or `search`. It returns memberships from 0 to 1 with the shape
    (columns, bands, 2, cells): the subgroup with the lowest mean, then that with the highest, as the `best` of
    `engine.solve_games` and the `members` of `engine.solve_linear` have. NaN, or nobody, means that none was found.
    With many columns, it is called for some at a time.

    If the held-out rows have other profiles, and no short rule or threshold is exactly your subgroup, it is called once
    more. Those profiles then come last, as cells with no mass and no sums, so that it can say whether they belong.

    Attributes
    ----------
    attributes : DataFrame
        Each cell's sensitive attributes, in their own names and levels.
    profiles : array of shape (cells, terms)
        The same as numbers: a column for each numeric attribute and each level. A missing number is 0, and a
        further column marks it.
    terms : list of str
        The names of those columns.
    mass : array of shape (cells,)
        Each cell's total weight.
    columns : list of (feature, measure)
        What is audited.
    sums : array of shape (cells, columns)
        Each cell's weighted sums of those. For LIN-FID, its influence on each standardised coefficient.
    bands : array of shape (bands, 2)
        The least and the largest share of the mass that a subgroup may have.
    size_free : bool array of shape (bands,)
        Which bands are ranked by impact, not by FID.
    grams : engine.Grams or None
        For LIN-FID, the cells' regressions.
    seed : int
        The audit's seed.
    """

    attributes: pd.DataFrame
    profiles: Float[np.ndarray, "cells terms"]
    terms: list[str]
    mass: Float[np.ndarray, "cells"]
    columns: list[Label]
    sums: Float[np.ndarray, "cells columns"]
    bands: Float[np.ndarray, "bands 2"]
    size_free: Bool[np.ndarray, "bands"]
    grams: Grams | None
    seed: int


Search = Callable[[SearchInput], Float[ArrayLike, "columns bands 2 cells"]]


MembersOf = Callable[[Problems], Float[np.ndarray, "problems cells"]]


def _padded(array: AnyArray, cells: int) -> np.ndarray:
    return runtime.padded(np.array(array), cells)


def run_search(
    search: Search,
    problems: Problems,
    columns: list[Label],
    sums: Float[np.ndarray, "cells columns"],
    seed: int,
    grams: Grams | None = None,
) -> list[Choice]:
    """`problems` is a grid. The search gets copies, so it cannot change what its results are measured on."""

    def members_of(asked: Problems) -> Float[np.ndarray, "problems cells"]:
        space, bands, cells = asked.space, asked.bands, len(asked.space.mass)
        given = SearchInput(
            attributes=space.profiles.as_table(),
            profiles=space.design.matrix.copy(),
            terms=[str(term) for term in space.design.terms],
            mass=space.mass.copy(),
            columns=list(columns),
            sums=_padded(sums, cells),
            bands=np.column_stack([bands.low, bands.high]),
            size_free=np.array(bands.size_free),
            grams=grams and grams._replace(mass=_padded(grams.mass, cells), products=_padded(grams.products, cells)),
            seed=seed,
        )
        result, shape = search(given), (len(columns), len(bands.low), 2, cells)
        if isinstance(result, tuple) or np.shape(result) != shape:
            found = f"a {type(result).__name__}" if isinstance(result, tuple) else f"the shape {np.shape(result)}"
            raise InputError(
                f"The search returned {found}. It must give memberships with the shape {shape}: columns, bands, "
                "the low and the high side, and cells."
            )
        return np.asarray(result, float).reshape(len(asked), -1)

    return choices_of(problems, members_of, name_of(search))


def _of_unseen(problems: Problems, members_of: MembersOf, members: np.ndarray) -> Float[np.ndarray, "problems unseen"]:
    """NaN for a problem whose answer on the training cells is another once there are empty cells."""
    assert problems.space.unseen
    space, unseen = problems.space, problems.space.unseen.profiles
    cells = len(space.mass) + len(unseen)
    columns = jax.tree.map(lambda amounts: runtime.padded(amounts, cells, 1), problems.columns)
    wider = replace(problems, space=Space(space.profiles + unseen, runtime.padded(space.mass, cells)), columns=columns)
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            again, added = np.split(members_of(wider), [len(space.mass)], 1)
    except Exception:  # a search need not take empty cells
        return np.full((len(problems), len(unseen)), np.nan)
    is_sound = np.isclose(again, members, atol=1e-4).all(1) & ((added >= 0) & (added <= 1)).all(1)
    return np.where(is_sound[:, None], added, np.nan)


def _overlap(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    either = np.sum(weights * np.maximum(first, second))
    return float(np.sum(weights * np.minimum(first, second)) / either) if either else 1.0


def _hardened(space: Space, shares: Float[np.ndarray, "cells"]) -> Bool[np.ndarray, "cells"]:
    """The cut of a soft subgroup that overlaps it most."""
    cuts = np.unique(np.quantile(np.unique(shares)[1:], np.linspace(0, 1, 33)))
    return shares >= max(cuts, key=lambda cut: _overlap(shares, shares >= cut, space.share))


def _as_it_is(space: Space, shares: np.ndarray, added: Callable[[], np.ndarray], method: str) -> Subgroup:
    """`added` gives the memberships of the unseen profiles."""
    wording = as_subgroup(space, _hardened(space, shares))
    overlap = _overlap(shares, space.members(wording), space.share)
    is_plain = not isinstance(wording, Union) and overlap == 1
    if space.unseen is not None and not is_plain:
        as_given, guessed = added(), wording.members(space.unseen.profiles)
        # A search that goes by the cells' own means puts all the empty ones on one side.
        if not np.isnan(as_given).any() and (np.ptp(as_given) > 0 or not np.ptp(guessed)):
            profiles, shares = space.profiles + space.unseen.profiles, np.append(shares, as_given)
            of_new_rows = np.append(space.share * (1 - space.unseen.share.sum()), space.unseen.share)
            overlap = min(overlap, _overlap(shares, wording.members(profiles), of_new_rows))
            return wording if overlap == 1 else Tabulated(profiles, shares, wording, overlap)
        note(f"{method} did not say which held-out profiles belong, so those that are new were judged by its wording.")
    return wording if overlap == 1 else Tabulated(space.profiles, shares, wording, overlap)


def choices_of(problems: Problems, members_of: MembersOf, method: str) -> list[Choice]:
    members = members_of(problems)
    members = np.where(np.isnan(members).all(1, keepdims=True), 0, members)
    if not ((members >= -_ROUNDING) & (members <= 1 + _ROUNDING)).all():
        raise InputError(
            f"A subgroup of {method} has memberships outside 0 to 1. Give each cell a share, and no score."
        )
    space, members, choices = problems.space, members.clip(0, 1), []
    added, written = cache(partial(_of_unseen, problems, members_of, members)), dict[bytes, Subgroup]()
    for at, shares in enumerate(members):
        if not np.ptp(shares):
            choices.append(Choice(NO_SUBGROUP))
        elif not in_band(size := space.share @ shares, problems.limits.take(at)):
            choices.append(Choice(OUTSIDE_THE_BAND, method))
        else:
            if (key := shares.tobytes()) not in written:
                written[key] = _as_it_is(space, shares, lambda at=at: added()[at], method)  # type: ignore[misc]
            choices.append(Choice(OK, method, written[key], size, shares @ problems.totals[problems.column[at]] / size))
    return choices
