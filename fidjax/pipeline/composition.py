"""Who is in a subgroup: each level's share of it and of everyone, on the training rows."""

import itertools

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Num

from fidjax.checks.protocol import Training
from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import days_between, number
from fidjax.encoding.tally import Tally
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.pipeline.headcount import training_people
from fidjax.tables.dates import day_text

_BARS = 8
_OTHER = "(other)"


def _span(low: float | None, high: float | None, whole: bool) -> str:
    if low is None:
        return "known" if high is None else f"≤ {number(high)}"
    if high is None:
        return f"> {number(low)}"
    return f"{number(low + 1) if whole else 'over ' + number(low)} to {number(high)}"


def _levels(profiles: Profiles, name: str, mass: np.ndarray) -> tuple[Int[np.ndarray, "cells"], list[str]]:
    """Each cell's level of one attribute, and the levels' names. A number's levels are its values, or spans of them."""
    values = profiles.columns[name]
    if name in profiles.levels:
        return values + 1, ["(missing)", *profiles.levels[name]]
    distinct, edges = np.unique(values[~np.isnan(values)]), edges_of(profiles, name, mass, _BARS).tolist()
    limits = list(itertools.pairwise([None, *edges, None]))
    codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    if len(distinct) == len(limits):
        names = list(map(day_text if name in profiles.dates else number, distinct))
    elif name in profiles.dates and edges:
        names = [days_between(low, high) for low, high in limits]
    else:
        names = [_span(low, high, (distinct % 1 == 0).all()) for low, high in limits]
    return codes, [*names, "(missing)"]


def _bars(
    train: Tally,
    members: Float[np.ndarray, "cells"],
    people: Float[np.ndarray, "cells"],
    codes: Int[np.ndarray, "cells"],
    labels: list[str],
) -> list[tuple[str | float, ...]]:
    """Of one attribute: each one's label, and its share of the subgroup and of everyone."""
    counts, masses = (
        np.column_stack([np.bincount(codes, side, len(labels)) for side in (members * amount, amount)])
        for amount in (people, train.counts.mass)
    )
    shares = masses / masses.sum(0)
    is_largest = np.argsort(np.argsort(-shares.sum(1), kind="stable")) <= _BARS
    is_named = (counts >= FEWEST_PEOPLE - 1e-9) & is_largest[:, None]
    bars = [(labels[at], *(shares[at] * is_named[at])) for at in np.flatnonzero(is_named.any(1))]
    return [*bars, (_OTHER, *(shares * ~is_named).sum(0))] if shares[~is_named].any() else bars


def compositions(training: Training, members: Num[np.ndarray, "subgroups cells"]) -> list[pd.DataFrame]:
    train, people = training.cells, training_people(training)
    levels = {name: _levels(train.profiles, name, train.counts.mass) for name in train.profiles.columns}
    columns = ["attribute", "level", "subgroup", "everyone"]
    return [
        pd.DataFrame(
            [(name, *bar) for name in levels for bar in _bars(train, inside, people, *levels[name])], columns=columns
        )
        for inside in members
    ]
