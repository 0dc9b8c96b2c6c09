"""Parts that live on a Dask cluster: each pass runs on the workers, and its results come back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.errors import InputError
from fidjax.notices import collect_notes, note, step
from fidjax.tables.dask_source import Client, DaskSource, Delayed, current_client, dask, on_cluster
from fidjax.tables.parts import Checkpoints, Explain, Only, Parts, TableParts, added, fold, same_names
from fidjax.tables.rows import Roles, Rows, Split, Tidying
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Name

T = TypeVar("T")


def _assemble(
    split: Split, start: int, tables: dict[str, pd.DataFrame], taken: dict[str, "_Taken"], labelled: list[str]
) -> Rows:
    for name in labelled[1:]:
        if not tables[name].index.equals(tables[labelled[0]].index):
            raise InputError(
                f"The rows do not line up: {labelled[0]} and {name} have different indexes after row "
                f"{start:,}. Make them columns of one Dask DataFrame."
            )
    return split.rows(start, {name: taken[name](table) for name, table in tables.items()})


@dataclass(frozen=True)
class _Taken:
    """A role without its source, which must not travel."""

    columns: list[Name]
    tidying: Tidying

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.tidying(table[self.columns])


class _Outcome(NamedTuple, Generic[T]):
    result: T
    notes: list[str]


def _run(function: Callable[[Any], T], part: object, where: runtime.Runtime, is_worker: bool) -> _Outcome[T]:
    with runtime.as_worker(where) if is_worker else runtime.using(where), collect_notes() as notes:
        return _Outcome(function(part), notes)


def _part_of(outcome: _Outcome[tuple[object, T]]) -> T:
    return outcome.result[1]


def _without_part(outcome: _Outcome[tuple[T, object]]) -> _Outcome[T]:
    return _Outcome(outcome.result[0], outcome.notes)


def _noted(outcome: _Outcome[T]) -> T:
    for text in outcome.notes:
        note(text)
    return outcome.result


@dataclass(frozen=True)
class ClusterParts(TableParts):
    client: Client | None
    """None to compute in this process."""
    pieces: list[Delayed]
    sizes: list[int]
    """Of each piece, the table's rows that it stands for."""

    @classmethod
    def of(cls, roles_given: Roles, split: Split, size: int, client: Client | None) -> "ClusterParts":
        sources = {source: on_cluster(source) for source in {role.source for role in roles_given.given.values()}}
        roles = {name: role._replace(source=sources[role.source]) for name, role in roles_given.given.items()}
        spread = [role.source for role in roles.values() if isinstance(role.source, DaskSource)]
        count = roles_given.count
        edges = np.unique(spread[0].starts) if spread else np.append(np.arange(0, count, size), count)
        labelled = [n for n, r in roles.items() if r.source.index is not None or getattr(r.source, "labelled", False)]
        taken = dask.delayed({name: _Taken(role.columns, role.tidying) for name, role in roles.items()}, traverse=False)
        pieces, sizes = [], []
        for first, last in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            for start in range(first, last, size):
                stop = min(start + size, last)
                read = {source: _between(source, start, stop) for source in sources.values()}
                tables = {name: read[role.source] for name, role in roles.items()}
                pieces.append(dask.delayed(_assemble)(split, start, tables, taken, labelled))
                sizes.append(stop - start)
        return cls(Roles(**roles), split, client or current_client(), pieces, sizes)

    def _tasks(self, function: Callable[[Rows], object]) -> list[Delayed]:
        # As one node of the graph, the function and its model go to the scheduler once.
        shared = dask.delayed(_Parcel(function), traverse=False)
        where, is_worker = runtime.current(), self.client is not None
        return [dask.delayed(_run)(shared, piece, where, is_worker) for piece in self.pieces]

    def _fetched(self, tasks: list[Delayed]) -> Iterator[tuple[int, Any]]:
        futures = self.client.compute(tasks, optimize_graph=False) if self.client else []
        for size in self.sizes[: len(tasks)]:
            task = tasks.pop(0)
            yield size, _noted(futures.pop(0).result() if self.client else task.compute())

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        return self._fetched(self._tasks(function))

    def _persisting(self, function: Callable[[Rows], tuple[T, object]], label: str) -> tuple[list[T], "ClusterParts"]:
        """The function's first results, and its second ones as parts that stay on the workers."""
        # Persisted parts keep their recipe, so those of a lost worker are made again.
        outcomes = dask.persist(*self._tasks(function), optimize_graph=False, scheduler=self.client)
        results = []
        with step(label, self.count) as advance:
            for size, result in self._fetched(list(map(dask.delayed(_without_part), outcomes))):
                advance(size)
                results.append(result)
        return results, replace(self, pieces=list(map(dask.delayed(_part_of), outcomes)))

    def total_keeping(
        self, function: Callable[[Rows], Any], label: str, again: Callable[[Rows], Any]
    ) -> tuple[Any, Parts]:
        if self.client is None:
            return super().total_keeping(function, label, again)
        results, kept = self._persisting(function, label)
        return fold(results, added), kept

    def describe(self) -> str:
        if self.client is None:
            return super().describe()
        workers = self.first(lambda _: runtime.current().describe())
        return f"{super().describe()}, and {len(self.client.nthreads())} Dask workers with {workers}"

    def first(self, function: Callable[[Rows], T]) -> T:
        return next(replace(self, pieces=self.pieces[:1]).map(function))[1]

    def explained(
        self, explain: Explain, checkpoints: Checkpoints | None = None, in_threads: bool = False
    ) -> Parts[Rows]:
        """Workers keep the explained rows themselves, so the pass that sums them reads nothing."""

        def explained(rows: Rows) -> tuple[list[Name], Rows]:
            explanation = explain(rows)._replace(on_device=None)
            return explanation.names, explanation.attached_to(rows)

        names, parts = self._persisting(explained, "Explaining the parts")
        same_names(names)
        return parts


class _Parcel:
    """Keeps Dask from looking inside a function's arguments."""

    def __init__(self, function: Callable[[Rows], object]) -> None:
        self.function = function

    def __call__(self, rows: Rows) -> object:
        return self.function(rows)


def _between(source: Source, start: int, stop: int) -> Delayed:
    if isinstance(source, FrameSource):
        return dask.delayed(source.frame.iloc[start:stop], traverse=False)
    assert isinstance(source, DaskSource)
    return source.between(start, stop)
