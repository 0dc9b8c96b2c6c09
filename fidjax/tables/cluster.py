"""Parts that live on a Dask cluster: each pass runs on the workers, and its results come back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from fidjax import runtime
from fidjax.errors import InputError
from fidjax.notices import collect_notes, note
from fidjax.tables.dask_source import Client, DaskSource, Delayed, current_client, dask, on_cluster
from fidjax.tables.dates import DateOrders, with_dates
from fidjax.tables.parts import Checkpoints, Explain, Only, Parts, TableParts, same_names
from fidjax.tables.rows import Roles, Rows, Split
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
    date_orders: DateOrders

    def __call__(self, table: pd.DataFrame) -> pd.DataFrame:
        return with_dates(table[self.columns], self.date_orders)


class _Outcome(NamedTuple, Generic[T]):
    rows: int
    result: T
    notes: list[str]


def _run(function: Callable[[Rows], T], rows: Rows, where: runtime.Runtime, is_worker: bool) -> _Outcome[T]:
    with runtime.as_worker(where) if is_worker else runtime.using(where), collect_notes() as notes:
        return _Outcome(len(rows), function(rows), notes)


def _rows_of(outcome: _Outcome[Rows]) -> Rows:
    return outcome.result


def _without_rows(outcome: _Outcome[Rows]) -> _Outcome[list[Name]]:
    return _Outcome(outcome.rows, list(outcome.result.importances.columns), outcome.notes)


def _noted(outcome: _Outcome[T]) -> T:
    for text in outcome.notes:
        note(text)
    return outcome.result


@dataclass(frozen=True)
class ClusterParts(TableParts):
    client: Client | None
    """None to compute in this process."""
    pieces: list[Delayed]

    @classmethod
    def of(cls, roles_given: Roles, split: Split, size: int, client: Client | None) -> "ClusterParts":
        sources = {source: on_cluster(source) for source in {role.source for role in roles_given.given.values()}}
        roles = {name: role._replace(source=sources[role.source]) for name, role in roles_given.given.items()}
        spread = [role.source for role in roles.values() if isinstance(role.source, DaskSource)]
        count = roles_given.count
        edges = np.unique(spread[0].starts) if spread else np.append(np.arange(0, count, size), count)
        labelled = [n for n, r in roles.items() if r.source.index is not None or getattr(r.source, "labelled", False)]
        taken = dask.delayed(
            {name: _Taken(own.columns, own.date_orders) for name, own in roles.items()}, traverse=False
        )
        pieces = []
        for first, last in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            for start in range(first, last, size):
                stop = min(start + size, last)
                read = {source: _between(source, start, stop) for source in sources.values()}
                tables = {name: read[role.source] for name, role in roles.items()}
                pieces.append(dask.delayed(_assemble)(split, start, tables, taken, labelled))
        return cls(Roles(**roles), split, client or current_client(), pieces)

    def _tasks(self, function: Callable[[Rows], object]) -> list[Delayed]:
        # As one node of the graph, the function and its model go to the scheduler once.
        shared = dask.delayed(_Parcel(function), traverse=False)
        where, is_worker = runtime.current(), self.client is not None
        return [dask.delayed(_run)(shared, piece, where, is_worker) for piece in self.pieces]

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        tasks, client = self._tasks(function), self.client
        futures = client.compute(tasks, optimize_graph=False) if client else []
        while tasks:
            task = tasks.pop(0)
            outcome = futures.pop(0).result() if client else task.compute()
            yield outcome.rows, _noted(outcome)

    def describe(self) -> str:
        if self.client is None:
            return super().describe()
        workers = self.first(lambda _: runtime.current().describe())
        return f"{super().describe()}, and {len(self.client.nthreads())} Dask workers with {workers}"

    def first(self, function: Callable[[Rows], T]) -> T:
        return next(replace(self, pieces=self.pieces[:1]).map(function))[1]

    def explained(self, explain: Explain, checkpoints: Checkpoints | None = None) -> tuple[Parts, list[Name]]:
        outcomes = self._tasks(lambda rows: explain(rows).attached_to(rows))
        # Persisted parts keep their recipe, so those of a lost worker are made again.
        outcomes = dask.persist(*outcomes, optimize_graph=False, scheduler=self.client)
        reports = dask.compute(*map(dask.delayed(_without_rows), outcomes), optimize_graph=False, scheduler=self.client)
        pieces = [dask.delayed(_rows_of)(outcome) for outcome in outcomes]
        return replace(self, pieces=pieces), same_names(map(_noted, reports))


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
