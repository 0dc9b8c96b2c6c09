"""Columns that say the same: copies, functions of each other, exact sums, and one-hot blocks. Only values count."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.flaw import Flaw, names, verb
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.one_hot import one_hot_blocks

_SCREEN = 0.85
"""What a column's bins must explain of another for their values to be compared."""
_MOST_PAIRS, _MOST_SUMMED, _MOST_TERMS = 400, 300, 5
_CHANCE_CLASHES = 20
_EXACT_SUM = 1e-4
"""The share of a column's variance that is left by an exact sum, with its rounding."""
COPY, NEAR_COPY, FUNCTION = "a copy of", "nearly a copy of", "a function of"


def _is_function(effect: np.ndarray, cause: np.ndarray) -> bool:
    """Whether rows with one cause have one effect, where chance would often give them two."""
    order = np.random.default_rng(0).permutation(len(cause))
    order = order[np.argsort(cause[order], kind="stable")]
    is_pair, shares = np.diff(cause[order]) == 0, np.bincount(effect) / len(effect)
    chance = is_pair.sum() * (1 - shares @ shares)
    return (
        chance >= _CHANCE_CLASHES and np.count_nonzero(np.diff(effect[order])[is_pair]) <= 4 * LIMITS.clashes * chance
    )


def _relation(effect: Column, cause: Column) -> str | None:
    known = ~effect.is_blank & ~cause.is_blank
    if known.sum() < max(_CHANCE_CLASHES, 0.9 * effect.known):
        return None
    first, second = effect.index[known], cause.index[known]
    if first.min() == first.max() or second.min() == second.max():
        return None
    # A fine measurement tells rows apart, so where rows repeat, every column would be its function.
    is_fine_measure = cause.is_ordered and not cause.is_whole and len(cause.values) > LIMITS.most_codes
    if not (is_fine_measure and effect.is_ordered) and _is_function(first, second):
        # Two indices of one month fix each other, but neither is a copy.
        is_in_order = not (effect.is_amount and cause.is_amount) or abs(np.corrcoef(first, second)[0, 1]) > 0.999
        return COPY if is_in_order and _is_function(second, first) else FUNCTION
    if not (effect.is_ordered and cause.is_ordered):
        return None
    # Ties of the cause are put against the grain, so that they too must have one effect.
    if any((np.diff(signed[np.lexsort((-signed, second))]) >= 0).all() for signed in (first, -first)):
        is_fine = 2 * len(effect.values) > len(cause.values)
        return COPY if is_fine else FUNCTION
    pairs = (effect.values[first], cause.values[second]), (effect.ranks[first], cause.ranks[second])
    is_near = all(abs(np.corrcoef(*pair)[0, 1]) >= LIMITS.near_copy for pair in pairs)
    return NEAR_COPY if is_near and not (effect.is_time and cause.is_time) else None


class _Link(NamedTuple):
    effect: Column
    relation: str
    cause: Column


def _suspects(table: BinnedTable, columns: set[Column]) -> Iterator[tuple[Column, Column]]:
    """Pairs of an effect and a cause, the closest first. Equal columns are found however wide the table is."""
    first_of: dict[bytes, Column] = {}
    for column in (one for one in table.columns if one in columns):
        if (first := first_of.setdefault(pd.factorize(column.index)[0].tobytes(), column)) is not column:
            yield column, first
    pairs = [
        (-round(shares[at], 3), at, -table.place[effect])
        for effect, shares in table.explained.items()
        for at in np.flatnonzero(shares >= _SCREEN)
        if effect in columns and table.columns[at] in columns
    ]
    yield from ((table.columns[-effect], table.columns[cause]) for _, cause, effect in sorted(pairs)[:_MOST_PAIRS])


def _families(table: BinnedTable, columns: set[Column], blocks: list[list[Column]]) -> list[list[_Link]]:
    """A link that would join two columns of one family says nothing new."""
    family = {column: number for number, block in enumerate(blocks) for column in block}
    family |= {column: len(blocks) + table.place[column] for column in columns if column not in family}
    links = []
    for effect, cause in _suspects(table, columns):
        if family[effect] != family[cause] and (relation := _relation(effect, cause)):
            links.append(_Link(effect, relation, cause))
            old, new = family[effect], family[cause]
            family = {column: new if number == old else number for column, number in family.items()}
    numbers = dict.fromkeys(family[link.effect] for link in links)
    return [[link for link in links if family[link.effect] == number] for number in numbers]


def exact_sums(table: BinnedTable) -> dict[Column, list[Column]]:
    """Each number that is a weighted sum of a few that come before it. The target comes last."""
    columns = [one for one in table.columns if one.is_amount and len(one.values) > 2 and one.known == len(table)]
    columns = sorted(
        columns[: min(_MOST_SUMMED, len(table) // 10)], key=lambda column: column.role is ColumnRole.TARGET
    )
    if len(columns) < 3:
        return {}
    # In units of each column's range, so that no square overflows.
    correlations = np.corrcoef([column.by_row(column.values / np.abs(column.values).max()) for column in columns])
    free, inverse, sums = list[int](), np.zeros((0, 0)), {}
    for at, column in enumerate(columns):
        weights = inverse @ correlations[free, at]
        if (left := 1 - weights @ correlations[free, at]) > _EXACT_SUM:
            step = np.append(-weights, 1)
            free, inverse = [*free, at], np.pad(inverse, (0, 1)) + np.outer(step, step) / left
        elif 2 <= len(terms := np.flatnonzero(np.abs(weights) > 0.02)) <= _MOST_TERMS:
            sums[column] = [columns[free[term]] for term in terms]
    return sums


def _copy_flaw(
    table: BinnedTable, columns: list[Column], summary: str, pair: tuple[Column, Column], gravity: float
) -> Flaw:
    advice = (
        "They share their importance, so each looks smaller than it is. Keep one, or audit them as a feature group."
    )
    attributes = [column for column in columns if column.role is ColumnRole.ATTRIBUTE]
    if attributes and any(column.role is ColumnRole.FEATURE for column in columns):
        advice, gravity = f"A model that is not given {attributes[0].name} still gets it from the others.", 0.15
    return Flaw("copy", columns, gravity, lambda _: summary, advice, partial(pictures.one_by_another, table, *pair))


def _family_flaw(table: BinnedTable, links: list[_Link]) -> Flaw:
    columns, (first, *_) = list(dict.fromkeys(one for link in links for one in (link.effect, link.cause))), links
    others = [column for column in columns if column not in (first.effect, first.cause)]
    summary = f"{first.effect.name} is {first.relation} {first.cause.name}."
    summary += f" {verb(others)} bound up with them in the same way." if others else ""
    gravity = 0.06 if all(link.relation == FUNCTION for link in links) else 0.14
    return _copy_flaw(table, columns, summary, (first.effect, first.cause), gravity)


def _blocks(table: BinnedTable, columns: set[Column]) -> list[list[Column]]:
    flags = [one for one in table.columns if one in columns and one in table.paired and len(one.values) == 2]
    flags = [one for one in flags if (one.levels or tuple(one.values)) in ((0, 1), ("False", "True"))]
    rows = [table.paired[one].start + one.bin_of[1] for one in flags]
    bins = [table.bins(one).start + one.bin_of[1] for one in flags]
    return [[flags[at] for at in block] for block in one_hot_blocks(table.gram[np.ix_(rows, bins)], len(table))]


def _block_flaw(blocks: list[list[Column]]) -> Flaw:
    first, columns = max(blocks, key=len), [column for block in blocks for column in block]
    summary = f"{verb(first)} one category, with a column for each level."
    summary += f" There are {len(blocks):,} such blocks." if len(blocks) > 1 else ""
    advice = "To audit a block as one feature, name it in feature_groups (--feature-groups)."
    picture = partial(pictures.by_column, first, [column.counts[1] / column.known for column in first], "share of rows")
    return Flaw("copy", list(dict.fromkeys([*first, *columns])), 0.01, lambda _: summary, advice, picture)


def copy_flaws(table: BinnedTable, sums: dict[Column, list[Column]], told: list[Column]) -> list[Flaw]:
    """`told` are the columns of a leak and of a key."""
    columns = {
        column
        for column in table.columns
        if len(column.values) > 1 and not column.is_unique and column is not table.target and column not in told
    }
    blocks = _blocks(table, columns)
    flaws = [_family_flaw(table, links) for links in _families(table, columns, blocks)]
    for total, terms in sums.items():
        if {total, *terms} <= columns:
            summary = f"{total.name} is an exact weighted sum of {names(terms)}."
            flaws.append(_copy_flaw(table, [total, *terms], summary, (total, terms[0]), 0.1))
    return [*flaws, _block_flaw(blocks)] if blocks else flaws
