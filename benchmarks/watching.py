"""How much of a job's time no kernel runs in. That is what a GPU cannot shorten."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest import mock

import jax

from benchmarks.common import timed
from fidjax import runtime


def _covered(intervals: list[tuple[float, float]]) -> float:
    """Blocks run side by side, so their times overlap."""
    total, reached = 0.0, 0.0
    for start, end in sorted(intervals):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total


def watched(job: Callable[[], Any], others: Sequence[tuple[type, str]] = ()) -> tuple[float, float]:
    """Its seconds, and those in which neither a kernel nor one of these other methods ran."""
    compiled, intervals = runtime.blocks.compiled, []

    def recorded(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = jax.block_until_ready(function(*arguments, **keywords))
            intervals.append((start, time.perf_counter()))
            return result

        return call

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(runtime.blocks, "compiled", lambda *which: recorded(compiled(*which))))
        for home, name in others:
            stack.enter_context(mock.patch.object(home, name, recorded(getattr(home, name))))
        seconds = timed(job)[1]
    return seconds, seconds - _covered(intervals)
