"""Is a column written down differently for a group? It needs no model and no target.

Groups differ in most columns, and that is no fault. So each probe asks for the mark that one kind of fault leaves.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fidjax.checks.leads.agreement import agreement_probes
from fidjax.checks.leads.probe import Probe
from fidjax.checks.leads.readings import Readings, quantiles
from fidjax.checks.leads.recording.marks import Missing, Misspelt, Unseen, Unusual
from fidjax.checks.leads.recording.piles import Default, Limit
from fidjax.checks.leads.recording.scales import STEPS, Digits, Scattered, Shifted, Unit
from fidjax.encoding.columns import is_placeholder
from fidjax.encoding.subgroups import is_multiple
from fidjax.tables.frames import level_counts, plain_spelling
from fidjax.tables.schema import Kind
from fidjax.types import Name

_FEWEST_ROWS = 10
_LEAST_PILE = 0.003
_COMMONEST, _SPIKES = 8, 3
_RARE = 0.0005


def _is_worth_a_search(rows: int, of: int) -> bool:
    return _FEWEST_ROWS <= rows <= of - _FEWEST_ROWS


def _piles(counts: pd.Series) -> pd.Series:
    return counts[counts >= max(_FEWEST_ROWS, _LEAST_PILE * counts.sum())]


def common_values(counts: pd.Series) -> frozenset:
    return frozenset(counts.index[counts >= max(3, _RARE * counts.sum())])


def usual_spellings(counts: pd.Series) -> frozenset[str]:
    """`counts` have the commonest level first."""
    return frozenset(counts.index[~counts.index.map(plain_spelling).duplicated()])


def missing_probe(sample: Readings, name: Name) -> Missing:
    has_levels = sample.study.schema.kinds[name] not in (Kind.NUMBER, Kind.DATE)
    levels = sample.levels(name)[1] if has_levels else ()
    return Missing(name, frozenset(filter(is_placeholder, levels)))


def scale_probes(sample: Readings, name: Name) -> tuple[Unit, Shifted, Scattered]:
    knots = quantiles(sample.numbers(name), sample.weights, (np.arange(200) + 0.5) / 200)
    return Unit(name), Shifted(name, knots), Scattered(name, knots[10], knots[-11])


def _unusual(name: Name, counts: pd.Series) -> Iterator[Probe]:
    common = common_values(counts)
    if _FEWEST_ROWS <= counts[~counts.index.isin(common)].sum() <= counts.sum() / 2:
        yield Unusual(name, common)


def _of_levels(sample: Readings, name: Name) -> Iterator[Probe]:
    counts = level_counts(*sample.levels(name))
    usual = usual_spellings(counts)
    if _is_worth_a_search(counts[~counts.index.isin(usual)].sum(), counts.sum()):
        yield Misspelt(name, usual)
    known = sample.study.known_levels.get(name)
    if known is not None and _is_worth_a_search(counts[~counts.index.isin(known)].sum(), counts.sum()):
        yield Unseen(name, known)
    if len(counts) > 1:
        for level in _piles(counts).index[: 2 * _COMMONEST]:
            yield Default(name, level, len(counts))
        yield from _unusual(name, counts)


def _of_repeated_numbers(name: Name, counts: pd.Series) -> Iterator[Probe]:
    """`counts` are in the order of the values."""
    piles, below = _piles(counts), counts.cumsum() - counts
    neighbours = np.fmax(counts.shift(1), counts.shift(-1))
    spikes = (piles / neighbours[piles.index]).nlargest(_SPIKES)
    for value in piles.nlargest(_COMMONEST).index.union(spikes.index):
        yield Default(name, value, len(counts))
        for side, beyond in ((-1, below[value]), (1, counts.sum() - below[value] - counts[value])):
            if len(counts) > 2 and beyond >= _FEWEST_ROWS:
                yield Limit(name, value, side)
    yield from _unusual(name, counts)


def _of_digits(name: Name, counts: pd.Series) -> Iterator[Probe]:
    commonest = counts.idxmax()
    counted, seen = counts.drop([commonest, 0], errors="ignore"), set[int]()
    for step in STEPS:
        rows = counted[is_multiple(counted.index.to_numpy(), step)].sum()
        # A step that parts the rows as a finer one does asks nothing new.
        if rows not in seen and _is_worth_a_search(rows, counted.sum()) and rows >= 0.01 * counted.sum():
            yield Digits(name, step, commonest)
        seen.add(rows)


def _of_numbers(sample: Readings, name: Name) -> Iterator[Probe]:
    counts = pd.Series(sample.numbers(name)).value_counts(sort=False).sort_index()
    if len(counts) > 1:
        yield from _of_repeated_numbers(name, counts)
    if len(counts) > 2:
        yield from scale_probes(sample, name)
        yield from _of_digits(name, counts)


def recording_probes(sample: Readings) -> Iterator[Probe]:
    study = sample.study
    for name in study.columns:
        missing = missing_probe(sample, name)
        if _is_worth_a_search(missing.scores(sample).score.sum(), len(sample.rows)):
            yield missing
        if study.schema.is_number(name):
            yield from _of_numbers(sample, name)
        elif study.schema.kinds[name] is not Kind.DATE:
            yield from _of_levels(sample, name)
    if "reliability" not in study.checks:
        yield from agreement_probes(sample)
