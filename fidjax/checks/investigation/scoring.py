"""Score many questions at once. Those that share a score function go to the device together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt8

from fidjax.checks.leads.bins import PLACES
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.question import Evidence, Formula, Histogram, HistogramLayout, Question
from fidjax.encoding.memberships import Membership, Subgroups
from fidjax.encoding.table import Part
from fidjax.engine.chunks import Statistic, sum_powers
from fidjax.engine.questions import histogram_scores
from fidjax.engine.sums import Power
from fidjax.inference.contrasts import Contrast
from fidjax.inference.disclosure import seen_in_buckets
from fidjax.inference.measure import PlaceSums, measure, sums_by_place

INSIDE, AGAINST, NEITHER = 0, 1, 2
Sides = UInt8[np.ndarray, "rows"]
"""Whether each row is in a group, among those that it is held against, or neither."""


@dataclass(frozen=True)
class _Stacked:
    """Arrays as the rows of a matrix that is never built whole. One may be given as a function that makes it."""

    rows: Sequence[np.ndarray | Callable[[], np.ndarray]]
    dtype: np.dtype

    def __len__(self) -> int:
        return max(len(self.rows), 2)  # a kernel for a single column would be one more program

    def __getitem__(self, place: tuple[slice, slice]) -> np.ndarray:
        rows = self.rows[place[0]] or self.rows[-1:]
        return np.array([(row() if callable(row) else row)[place[1]] for row in rows], self.dtype)


def _stacked(arrays: Sequence[np.ndarray]) -> _Stacked:
    return _Stacked(arrays, np.dtype(np.uint8 if arrays[0].dtype == np.uint8 else np.float32))


def _batches(formulas: Sequence[Formula]) -> Iterator[tuple[list[int], Statistic]]:
    for scores in dict.fromkeys(formula.scores for formula in formulas):
        ids = [at for at, formula in enumerate(formulas) if formula.scores is scores]
        _, rows, constants = zip(*(formulas[at] for at in ids), strict=True)
        shared = None if constants[0] is None else np.array([*constants, constants[-1]])
        yield ids, Statistic(scores, tuple(map(_stacked, zip(*rows, strict=True))), shared, has_information=True)


def sums_of(
    formulas: Sequence[Formula], places: Int[np.ndarray, "rows"], count: int, weights: np.ndarray
) -> list[PlaceSums]:
    found: dict[int, PlaceSums] = {}
    for ids, statistic in _batches(formulas):
        sums, fields = sums_by_place(statistic, places, count, weights)
        found |= {
            at: PlaceSums(np.ascontiguousarray(by_place), fields) for at, by_place in zip(ids, sums, strict=False)
        }
    return [found[at] for at in range(len(formulas))]


def _place(layout: HistogramLayout, sides: Callable[[], Sides]) -> Int[np.ndarray, "rows"]:
    return sides() * np.uint16(PLACES) + layout.place


def histograms(
    layouts: Sequence[HistogramLayout], sides: Sequence[Callable[[], Sides]], weights: Float[np.ndarray, "rows"]
) -> list[Histogram]:
    found: dict[int, Histogram] = {}
    for has_amounts in (False, True):
        if ids := [at for at, layout in enumerate(layouts) if (layout.amounts is not None) == has_amounts]:
            places = _Stacked([partial(_place, layouts[at], sides[at]) for at in ids], np.dtype(np.uint16))
            amounts = map(_stacked, zip(*(layouts[at].amounts or () for at in ids), strict=True))
            sums = sum_powers(
                Statistic(histogram_scores, (places, *amounts)), None, NEITHER * PLACES, weights, (Power(1, 1),)
            )
            by_side = sums.reshape(*sums.shape[:2], NEITHER, PLACES).swapaxes(1, 2)
            found |= dict(zip(ids, map(Histogram, by_side), strict=False))
    return [found[at] for at in range(len(layouts))]


def _people(layout: HistogramLayout, sides: Callable[[], Sides], rows: RowCache) -> np.ndarray:
    place, count, buckets = _place(layout, sides).astype(int), (NEITHER + 1) * PLACES, rows.rows.buckets
    people = np.bincount(place, None, count) if buckets is None else seen_in_buckets(place, count, buckets)
    return people.reshape(NEITHER + 1, PLACES, *people.shape[1:])[:NEITHER]


class Test(NamedTuple):
    question: Question
    subgroup: Membership


def as_evidence(contrasts: dict[str | None, Contrast], histogram: Histogram) -> Evidence:
    return Evidence(
        contrasts[None], histogram, {name: contrast for name, contrast in contrasts.items() if name is not None}
    )


def evidence_of(tests: Sequence[Test], part: Part, rows: RowCache) -> list[Evidence]:
    """Each group against everyone else, in one part. `rows` are the part's. Those of several parts add."""
    rows.kept("cells", lambda: (part.profiles, part.table.cell))
    questions = dict.fromkeys(test.question for test in tests)
    formulas = {one: {None: one.formula(rows), **one.side_formulas(rows)} for one in questions}
    named = [formulas[test.question] for test in tests]
    flat = [(at, name, formula) for at, by_name in enumerate(named) for name, formula in by_name.items()]
    contrasts: list[dict[str | None, Contrast]] = [{} for _ in tests]
    for ids, statistic in _batches([formula for *_, formula in flat]):
        subgroups = Subgroups([tests[flat[at][0]].subgroup for at in ids])
        inside, everyone, _ = measure(part, statistic, subgroups, np.arange(len(ids))[:, None])
        outside = jax.tree.map(np.subtract, everyone, inside)
        for place, (at, name, _) in enumerate(flat[one] for one in ids):
            contrasts[at][name] = Contrast(inside.take(place, 0), outside.take(place, 0))

    members = Subgroups([test.subgroup for test in tests]).members(part.profiles) > 0.5
    sides = [
        partial(np.take, np.where(inside, INSIDE, AGAINST).astype(np.uint8), part.table.cell) for inside in members
    ]
    layouts = [test.question.layout(rows) for test in tests]
    return [
        as_evidence(contrast, histogram._replace(people=_people(layout, side, rows)))
        for contrast, histogram, layout, side in zip(
            contrasts, histograms(layouts, sides, rows.weights), layouts, sides, strict=True
        )
    ]
