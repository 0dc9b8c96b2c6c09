"""A user's own search: what it is given, and how its memberships become subgroups like ours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float

from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.linfid import Grams
from fidjax.engine.objective import in_band
from fidjax.errors import InputError, name_of
from fidjax.searches.distil import as_subgroup
from fidjax.searches.outcome import NO_SUBGROUP, OK, OUTSIDE_THE_BAND, Choice, Label
from fidjax.searches.problems import Problems


@dataclass(frozen=True)
class SearchInput:
    """The training cells, as a search of your own gets them. A cell is a distinct sensitive profile.

    Give a function of this as the `method` of `audit` or `search`. It returns memberships of 0 or 1 with the shape
    (columns, bands, 2, cells): the subgroup with the lowest mean, then that with the highest, as the `best` of
    `engine.solve_games` and the `members` of `engine.solve_linear` have. NaN, or nobody, means that none was found.
    With many columns, it is called for some at a time.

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


def run_search(
    search: Search,
    problems: Problems,
    columns: list[Label],
    sums: Float[np.ndarray, "cells columns"],
    seed: int,
    grams: Grams | None = None,
) -> list[Choice]:
    """`problems` is a grid. The search gets copies, so it cannot change what its results are measured on."""
    space, bands = problems.space, problems.bands
    given = SearchInput(
        attributes=space.profiles.as_table(),
        profiles=space.design.matrix.copy(),
        terms=[str(term) for term in space.design.terms],
        mass=space.mass.copy(),
        columns=list(columns),
        sums=sums.copy(),
        bands=np.column_stack([bands.low, bands.high]),
        size_free=np.array(bands.size_free),
        grams=grams and grams._replace(mass=grams.mass.copy(), products=grams.products.copy()),
        seed=seed,
    )
    result, shape = search(given), (len(columns), len(bands.low), 2, len(space.mass))
    if isinstance(result, tuple) or np.shape(result) != shape:
        found = f"a {type(result).__name__}" if isinstance(result, tuple) else f"the shape {np.shape(result)}"
        raise InputError(
            f"The search returned {found}. It must give memberships with the shape {shape}: columns, bands, "
            "the low and the high side, and cells."
        )
    return choices_of(problems, np.asarray(result, float).reshape(len(problems), -1), name_of(search))


def choices_of(problems: Problems, members: Float[np.ndarray, "problems cells"], method: str) -> list[Choice]:
    """Write each row of memberships as a subgroup that has the same training rows."""
    members = np.where(np.isnan(members).all(1, keepdims=True), 0, members)
    if not np.isin(members, (0, 1)).all():
        raise InputError(
            f"A subgroup of {method} has memberships other than 0 and 1, which cannot be told in words or saved. "
            "Compare them with a threshold."
        )
    space, choices = problems.space, []
    written: dict[bytes, Subgroup] = {}
    for at, inside in enumerate(members > 0):
        size = space.share[inside].sum()
        if inside.all() or not inside.any():
            choices.append(Choice(NO_SUBGROUP))
        elif not in_band(size, problems.limits.take(at)):
            choices.append(Choice(OUTSIDE_THE_BAND, method))
        else:
            if (key := inside.tobytes()) not in written:
                written[key] = as_subgroup(space, inside)
            choices.append(Choice(OK, method, written[key], size, inside @ problems.totals[problems.column[at]] / size))
    return choices
