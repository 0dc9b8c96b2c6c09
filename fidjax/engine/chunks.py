"""Feed the kernels of `sums` any number of rows, in blocks of columns and within the memory budget."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree, UInt64

from fidjax import runtime
from fidjax.engine.arrays import AnyArray
from fidjax.engine.facts import ColumnFacts, column_facts
from fidjax.engine.sums import Power, ScoreFunction, power_sums, row_scores

_BLOCK_COLUMNS = 8
_SPAN_ROWS = 128_000
_STEP_ROWS = 1000
"""On a CPU, a step's scores stay in the cache."""
_LEAST_PLACES = 1024


class Statistic(NamedTuple):
    """A score function with its inputs. Each column gives the same number of scores."""

    scores: ScoreFunction
    columns: PyTree
    """Arrays of the shape [columns, rows]."""
    constants: PyTree = None
    """Arrays of the shape [columns, ...]."""
    has_information: bool = False
    """Whether the function gives any. Otherwise each score is that of a plain mean."""
    block: int = _BLOCK_COLUMNS
    """The columns that a CPU takes at once. Fewer suit a function that gives many scores."""

    @property
    def width(self) -> int:
        return len(jax.tree.leaves(self.columns)[0])


class _Span(NamedTuple):
    """Consecutive rows, and the shapes in which a kernel gets them."""

    rows: slice
    room: int
    step_rows: int

    @property
    def steps(self) -> np.int32:
        """At least one. Without rows, it reads zeros."""
        return np.int32(max(1, -(-(self.rows.stop - self.rows.start) // self.step_rows)))

    def block(self, columns: PyTree, ids: Int[np.ndarray, "block"]) -> PyTree:
        read = int(self.steps) * self.step_rows
        return jax.tree.map(lambda matrix: runtime.block_of(matrix, ids, self.rows, self.room, read), columns)

    def shared(self, *by_row: np.ndarray) -> list[np.ndarray]:
        return [self.block(values[None], np.zeros(1, int))[0] for values in by_row]


def _spans(rows: int, row_bytes: int) -> Iterator[_Span]:
    """A CPU's kernels all have room for the same rows. Room that is not read costs it nothing."""
    where = runtime.current()
    fits = where.budget // (2 * where.blocks_in_flight * row_bytes)
    size = _SPAN_ROWS if where.on_cpu else runtime.row_bucket(min(fits, 32 * _SPAN_ROWS))
    for start in range(0, rows, size):
        span = slice(start, min(start + size, rows))
        room = size if where.on_cpu else runtime.row_bucket(span.stop - start)
        yield _Span(span, room, _STEP_ROWS if where.on_cpu else room)


def _block_columns(width: int, on_cpu: int = _BLOCK_COLUMNS) -> int:
    """A single column, such as a target, has many scores and is not padded."""
    if width == 1:
        return 1
    return on_cpu if runtime.current().on_cpu else min(runtime.bucket(width), 8 * _BLOCK_COLUMNS)


def _taker(statistic: Statistic, span: _Span) -> Callable[[np.ndarray], tuple[PyTree, PyTree]]:
    return lambda ids: (span.block(statistic.columns, ids), jax.tree.map(lambda one: one[ids], statistic.constants))


def _room_for(places: int) -> int:
    """Few sizes, so that few programs are compiled."""
    room = _LEAST_PLACES
    while room < places:
        room *= 4 if room < 16 * _LEAST_PLACES else 2
    return min(room, runtime.power_of_two(max(places, _SPAN_ROWS)))


def sum_powers(
    statistic: Statistic,
    places: Int[np.ndarray, "rows"] | None,
    count: int,
    weights: Float[np.ndarray, "rows"],
    powers: tuple[Power, ...],
) -> Float[np.ndarray, "columns scores count powers"]:
    """In float64. `places` is None for a statistic that gives its own."""
    block = _block_columns(statistic.width, statistic.block)
    index = np.zeros(len(weights), np.int32) if places is None else places.astype(np.int32, copy=False)

    def of_span(span: _Span) -> np.ndarray:
        static = {"scores": statistic.scores, "powers": powers, "room": _room_for(count), "step_rows": span.step_rows}
        shared = *span.shared(index, weights), span.steps
        sums = runtime.map_blocks(power_sums, statistic.width, _taker(statistic, span), shared, block=block, **static)  # type: ignore[arg-type]
        return sums[:, :, :count]

    spans = list(_spans(len(weights), 64 * block * (1 + len(powers)))) or [_Span(slice(0, 0), *[_STEP_ROWS] * 2)]
    return sum(map(of_span, spans[1:]), of_span(spans[0]))


def scores_of(statistic: Statistic) -> Float[np.ndarray, "columns scores rows"]:
    rows, block = jax.tree.leaves(statistic.columns)[0].shape[1], _block_columns(statistic.width, statistic.block)
    span = _Span(slice(0, rows), *[runtime.row_bucket(rows)] * 2)
    scores = runtime.map_blocks(
        row_scores, statistic.width, _taker(statistic, span), block=block, scores=statistic.scores
    )
    return scores[:, :, :rows]


def facts_of(
    values: Float[AnyArray, "columns rows"], weights: Float[np.ndarray, "rows"], factors: UInt64[np.ndarray, "rows"]
) -> ColumnFacts:
    """Of one row or more."""

    def of_span(span: _Span) -> ColumnFacts:
        shared, block = (*span.shared(weights, factors), span.steps), _block_columns(2)
        return runtime.map_blocks(
            column_facts,
            len(values),
            lambda ids: (span.block(values, ids),),
            shared,
            block=block,
            step_rows=span.step_rows,
        )

    if not len(values):
        return ColumnFacts(np.zeros(0), np.zeros(0), np.zeros(0, np.uint64))
    first, *others = map(of_span, _spans(len(weights), 256))
    return sum(others, first)


def sum_products(
    index: Int[np.ndarray, "rows"], matrix: Float[np.ndarray, "rows columns"], weights: np.ndarray, cells: int
) -> Float[np.ndarray, "cells pairs"]:
    """Each cell's weighted Gram matrix, as the entries that `np.triu_indices` lists."""
    scaled = matrix * np.sqrt(weights)[:, None]
    first, second = np.triu_indices(matrix.shape[1])
    products = np.zeros((cells, len(first)))
    order = np.argsort(index, kind="stable")
    ends = np.searchsorted(index[order], np.arange(cells + 1))
    alone = np.flatnonzero(np.diff(ends) == 1)
    for span in runtime.spans(len(alone), 3 * products[:1].nbytes):
        single = scaled[order[ends[alone[span]]]]
        products[alone[span]] = single[:, first] * single[:, second]
    for cell in np.flatnonzero(np.diff(ends) > 1):
        block = scaled[order[ends[cell] : ends[cell + 1]]]
        products[cell] = (block.T @ block)[first, second]
    return products
