"""Time workloads against a deadline. A larger size runs only if the last one says that it will end in time."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from fidjax.benchmark.clock import timed
from fidjax.benchmark.workloads import Workload

_SHARE_OF_TIME_LEFT = 0.4
"""What one workload may take, unless it is the last."""
_FIRST_SIZE_SECONDS = 20
"""With less time left, no workload is begun."""


class Timing(NamedTuple):
    workload: str
    size: int
    unit: str
    status: str
    """One of "ok", "failed", "not installed" or "no time"."""
    first_seconds: float | None = None
    """With compiling."""
    seconds: float | None = None
    """Of a second run, if there was time for one."""
    message: str | None = None


def _timed(workload: Workload, size: int, deadline: float) -> Timing:
    timing = Timing(workload.name, size, workload.unit, "ok")
    try:
        job = workload.prepare(size)
        first = timed(job).seconds
        return timing._replace(
            first_seconds=first, seconds=timed(job).seconds if time.monotonic() + first < deadline else None
        )
    except ImportError as error:
        return timing._replace(status="not installed", message=str(error))
    except Exception as error:  # the other workloads are still worth having
        return timing._replace(status="failed", message=f"{type(error).__name__}: {error}")


def _in_growing_sizes(workload: Workload, deadline: float) -> Iterator[Timing]:
    last = None
    for size in workload.sizes:
        if last and last.first_seconds is not None:
            expected = (last.seconds or last.first_seconds) * (size / last.size) ** workload.growth
            if time.monotonic() + expected > deadline:
                yield Timing(workload.name, size, workload.unit, "no time")
                return
        yield (last := _timed(workload, size, deadline))
        if last.status != "ok":
            return


def time_workloads(workloads: list[Workload], deadline: float) -> Iterator[Timing]:
    """`deadline` is by `time.monotonic`."""
    for workload in workloads:
        left = deadline - time.monotonic()
        if left < _FIRST_SIZE_SECONDS:
            yield Timing(workload.name, workload.sizes[0], workload.unit, "no time")
            continue
        share = 1.0 if workload is workloads[-1] else _SHARE_OF_TIME_LEFT
        yield from _in_growing_sizes(workload, time.monotonic() + share * left)
