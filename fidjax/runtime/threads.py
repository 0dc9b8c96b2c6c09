"""Work on the host that overlaps: an ordered map over threads, and reading ahead."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from fidjax.runtime.devices import current, using

T = TypeVar("T")
U = TypeVar("U")


def in_threads(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """It holds at most one item more than it has threads. After an error or Ctrl-C, that one is not begun."""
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


def side_by_side(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """As `in_threads`, with the cores and the budget divided among them. One thread is the caller's own."""
    if threads == 1:
        return map(function, items)
    share = current().divided(threads)

    def within_share(item: T) -> U:
        with using(share):
            return function(item)

    return in_threads(within_share, items, threads)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items. A thread makes the next one while the caller works on this one."""
    for item in in_threads(lambda _: list(itertools.islice(items, 1)), itertools.count(), 1):
        if not item:
            return
        yield item.pop()
