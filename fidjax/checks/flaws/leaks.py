"""Columns that all but give away the target, or an attribute."""

import shlex
from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.flaw import Flaw, names, verb
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.table import BinnedTable
from fidjax.numerals import rough_percent

_CUT_COLUMNS = 8
_FEWEST_ROWS = 20


def _by_one_cut(column: Column, values: Float[np.ndarray, "rows"]) -> float:
    """The R² of the best cut between two of a column's values. A rare class can be too small for a bin to show."""
    totals, rows = column.totals(values - values.mean()).cumsum(), column.counts.cumsum()
    between = totals**2 * len(values) / np.maximum(rows * (len(values) - rows), 1) * (rows < len(values))
    return float(between.max(initial=0) / (len(values) * values.var()))


def _of_target(table: BinnedTable, target: Column) -> Float[np.ndarray, "columns"]:
    """The share of the target's variation that each column explains, among the rows that have a target."""
    counts, is_known = table.sizes[table.bins(target)][:-1], ~target.is_blank
    rows = table.gram[table.paired[target]][:-1]
    sizes = np.maximum(rows.sum(0), 1)
    if table.is_ranked(target):
        scores = target.bin_means(target.ranks)[None, :-1]
    else:
        scores = (np.eye(len(counts)) - counts[:, None] / counts.sum())[counts >= min(_FEWEST_ROWS, counts.max())]
    between = table.by_column((scores @ rows) ** 2 / sizes).sum(0) / max((scores**2 @ counts).sum(), 1e-300)
    left = np.maximum(counts.sum() - table.by_column(np.sign(rows.sum(0))), 1e-9) / (counts.sum() - 1)
    explained = np.maximum(1 - (1 - between) / left, 0) * (left > 0.5)
    if len(target.values) == 2 and is_known.all() and target.counts.min() >= _FEWEST_ROWS:
        for at in np.argsort(-between)[:_CUT_COLUMNS]:
            if table.columns[at].is_ordered:
                explained[at] = max(explained[at], _by_one_cut(table.columns[at], 1.0 * target.index))
    return explained


def leak_flaw(table: BinnedTable, summands: list[Column]) -> Flaw | None:
    """`summands` are the columns that the target is an exact sum of, if there are any."""
    if (target := table.target) is None or len(target.values) < 2 or target.known < _FEWEST_ROWS:
        return None
    # A table that is sorted by its target has no leak in its row numbers, and a score is meant to predict.
    explained = _of_target(table, target) * table.where(
        lambda one: one is not target and one.role is not ColumnRole.SCORE
    )
    explained[0] = 0
    least = LIMITS.leak_of_number if table.is_ranked(target) else LIMITS.leak
    if explained.max() >= least:
        is_used = table.where(lambda column: column.role is not ColumnRole.OTHER)
        order = np.lexsort((-explained.round(6), ~(is_used & (explained >= least))))
        relative = LIMITS.leak_of_number**2 if table.is_ranked(target) else LIMITS.leak_relative
        first, *others = columns = [table.columns[at] for at in order if explained[at] >= relative]
        is_by_blanks = abs(np.corrcoef(first.is_blank, target.index)[0, 1]) > 0.8 if first.known < len(table) else False
        summary = (
            f"{f'Whether {first.name} is blank' if is_by_blanks else first.name} all but gives {target.name} away: it "
            f"explains {rough_percent(explained[order[0]])} of its variation."
        ) + (f" {verb(others, 'tells', 'tell')} much of it too." if others else "")
    elif columns := summands:
        summary = f"{names(columns)} give {target.name} away: it is an exact weighted sum of them."
    else:
        return None
    if used := [column.name for column in columns if column.role is not ColumnRole.OTHER]:
        advice = (
            "If that is not known at the time of a prediction, the model's score and all that is said of the model "
            f"are misleading. Leave it out, and audit again: --ignore {shlex.quote(','.join(used))}"
        )
    else:
        advice = "The model does not get it. Keep it out of any other model too."
    picture = partial(pictures.one_by_another, table, target, columns[0])
    return Flaw("leak", columns, 10 if used else 0.3, lambda _: summary, advice, picture)


def _proxy_flaw(table: BinnedTable, attribute: Column, explained: dict[Column, float]) -> Flaw:
    first, *others = columns = sorted(explained, key=lambda column: -round(explained[column], 6))
    summary = (
        f"{first.name} nearly tells {attribute.name}: it explains {rough_percent(explained[first])} of its variation."
    ) + (f" So {'does' if len(others) == 1 else 'do'} {names(others)}." if others else "")
    advice = f"A model that is not given {attribute.name} can still learn it from there."
    picture, gravity = partial(pictures.one_by_another, table, attribute, first), 0.1 + 0.25 * explained[first]
    return Flaw("proxy", columns, gravity, lambda _: summary, advice, picture)


def _is_told_with(flaw: Flaw, attribute: Column) -> bool:
    """A copy of an attribute tells it, and so does a column that is blank or in another unit for a group."""
    is_its_place = any(condition.attribute == attribute.name for condition in flaw.where.conditions)
    return is_its_place or (flaw.kind == "copy" and attribute in flaw.columns)


def proxy_flaws(table: BinnedTable, others: list[Flaw]) -> Iterator[Flaw]:
    told: set[Column] = set()
    for attribute in (one for one in table.attributes if one in table.paired and len(one.values) > 1):
        least = LIMITS.proxy_of_number if table.is_ranked(attribute) else LIMITS.proxy
        passed = {column for flaw in others if _is_told_with(flaw, attribute) for column in flaw.columns}
        explained = {
            column: share
            for column, share in zip(table.columns, table.explained[attribute], strict=True)
            if share >= least and column.role is ColumnRole.FEATURE and column not in passed | told
        }
        if explained:
            told |= explained.keys()
            yield _proxy_flaw(table, attribute, explained)
