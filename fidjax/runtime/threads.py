"""Work on the host that overlaps: ordered maps over threads, and reading ahead."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from dataclasses import replace
from typing import TypeVar

from fidjax.runtime.devices import CPU_MEMORY, Runtime, current, using

T = TypeVar("T")
U = TypeVar("U")

_MOST_PARTS_AT_ONCE = 8


def in_threads(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """An ordered map that reads one item ahead of its threads. After an error or Ctrl-C, that item is not begun."""
    pending: deque[Future[U]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def several_parts_at_once(bytes_each: int = CPU_MEMORY // 2) -> AbstractContextManager[Runtime]:
    """In this block, a pass over a table gives its parts to as many threads as the cores and the budget allow.

    Use it only around code that is safe in threads. A user's function or pipeline need not be.
    """
    where = current()
    # An accelerator waits for the readers, so by default it gets a part from every core.
    fits = where.host_budget // bytes_each if where.on_cpu or where.memory else where.cores
    threads = max(1, min(where.cores, fits, _MOST_PARTS_AT_ONCE))
    return using(replace(where, parts_at_once=threads))


def map_parts(function: Callable[[T], U], parts: Iterator[T], count: int) -> Iterator[U]:
    """In order, and reading ahead. If several parts are allowed at once, they divide the cores and the budget."""
    threads = min(current().parts_at_once, count)
    if threads <= 1:
        return map(function, ahead(parts))
    share = current().divided(threads)

    def within_share(part: T) -> U:
        with using(share):
            return function(part)

    return in_threads(within_share, parts, threads)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items. A thread makes the next one while the caller works on this one."""
    for item in in_threads(lambda _: list(itertools.islice(items, 1)), itertools.count(), 1):
        if not item:
            return
        yield item.pop()


@contextmanager
def meanwhile(function: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """A thread runs the function during the block, which gets a call that waits for its result.

    One side's kernels then compile or run while the other is busy on the host. Each has half of the budget.
    """
    pool = ThreadPoolExecutor(1)
    try:
        with using(replace(current(), sharers=2 * current().sharers)):
            yield pool.submit(copy_context().run, function).result
    finally:
        pool.shutdown(wait=False)
