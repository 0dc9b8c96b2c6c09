"""Flaws: facts about a table as it came. To add a kind, write a function that gives `Flaw`s, and call it here."""

from collections import Counter

import numpy as np

from fidjax import runtime
from fidjax.checks.flaws.blanks import blank_flaws, lifeless_flaws
from fidjax.checks.flaws.copies import copy_flaws, exact_sums
from fidjax.checks.flaws.flaw import Flaw, FlawCounts
from fidjax.checks.flaws.heaping import heaping_flaws
from fidjax.checks.flaws.leaks import leak_flaw, proxy_flaws
from fidjax.checks.flaws.outliers import Ends, outlier_flaws
from fidjax.checks.flaws.piles import find_piles, pile_flaws
from fidjax.checks.flaws.repeats import copied_rows_flaw
from fidjax.checks.flaws.scales import cut_off_flaws, unit_flaws
from fidjax.checks.flaws.selection import changed_mix_flaws, fixed_target_flaws
from fidjax.checks.flaws.table import BinnedTable

KINDS = (
    "leak",
    "repeats",
    "missing",
    "disguised",
    "capped",
    "heaped",
    "impossible",
    "selection",
    "unit",
    "copy",
    "proxy",
)
_REPETITION = 0.85
"""Each further flaw of one kind counts for so much less, so that the first few rows show every kind that is grave."""


@runtime.one_blas_thread()
@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def find_flaws(table: BinnedTable, of_key: Flaw | None, ends: dict[str, Ends], rows: int) -> list[Flaw]:
    """`table` may be a sample. `ends` and `rows` are of all rows. A key is found earlier: the split depends on it."""
    sums, piles = exact_sums(table), find_piles(table)
    leak = leak_flaw(table, sums.get(table.target, []) if table.target else [])
    told = [column for flaw in (leak, of_key) if flaw for column in flaw.columns]
    plain = {
        column: column.counts.copy() for column in table.columns[1:] if column.is_ordered and len(column.values) > 2
    }
    for pile in (pile for pile in piles if pile.kind):
        plain[pile.column][pile.chosen] = 0
    units = list(unit_flaws(table, plain, told))
    in_one_unit = {
        column: counts for column, counts in plain.items() if all(column not in one.columns for one in units)
    }
    flaws = [
        *filter(None, (leak, of_key, copied_rows_flaw(table, len(table) / rows))),
        *fixed_target_flaws(table, told),
        *changed_mix_flaws(table),
        *lifeless_flaws(table),
        *blank_flaws(table, told),
        *pile_flaws(table, piles, told),
        *units,
        *cut_off_flaws(table, plain, told),
        *outlier_flaws(table, in_one_unit, ends, rows),
        *heaping_flaws(table, plain, told),
    ]
    # A column that is in another unit in some place tells that place, which is no second flaw.
    placed = [{flaw.columns[0].name, *(one.attribute for one in flaw.where.conditions)} for flaw in flaws if flaw.mark]
    flaws += [flaw for flaw in copy_flaws(table, sums, told) if {one.name for one in flaw.columns} not in placed]
    return [*flaws, *proxy_flaws(table, flaws)]


def ranked(flaws: list[Flaw], counts: list[FlawCounts]) -> list[int]:
    """Their places, the gravest first."""
    harms, seen = (
        [round(flaw.harm(flaw_counts), 9) for flaw, flaw_counts in zip(flaws, counts, strict=True)],
        Counter[str](),
    )
    for at in np.argsort(-np.array(harms), kind="stable"):
        harms[at] *= _REPETITION ** seen[flaws[at].kind]
        seen[flaws[at].kind] += 1
    return np.argsort(-np.array(harms), kind="stable").tolist()
