"""`fidjax check`: compare the kernels with the CPU's and, if asked, time the benchmarks and write one file of both."""

import json
import platform
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

from fidjax import runtime
from fidjax.benchmark.timing import Timing, time_workloads
from fidjax.benchmark.workloads import workloads
from fidjax.cli.check import DeviceComparison, cases, compare
from fidjax.files import replacing
from fidjax.notices import collect_notes
from fidjax.pipeline.provenance import today, versions
from fidjax.results.views import printable
from fidjax.types import Json

SECONDS = 540
"""For all of it. What is under way then has the rest of ten minutes."""


def _machine(where: runtime.Runtime) -> dict[str, Json]:
    """Nothing here names the user or the host."""
    return {
        "date": today(),
        "device": where.describe(),
        "driver": where.devices[0].client.platform_version,
        "memory_budget": where.budget,
        "cores": where.cores,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions(),
    }


def _print_kernels(compared: list[DeviceComparison], title: str) -> None:
    table = Table("kernel", "difference", "allowed", "first run", "second run", "CPU", title=title, box=None)
    for one in compared:
        verdict = f"{'' if one.difference is None else f'{one.difference:.1e} '}{'' if one.agrees else 'FAILED'}"
        times = [f"{seconds:.3f} s" for seconds in (one.first_seconds, one.seconds, one.cpu_seconds) if seconds]
        table.add_row(one.kernel, verdict, f"{one.allowed:.0e}", *times)
    Console().print(table, *(printable(f"{one.kernel}: {one.error}") for one in compared if one.error), sep="\n")


def _line(timing: Timing) -> str:
    outcome = ": ".join(filter(None, (timing.status, timing.message)))
    if timing.first_seconds is not None:
        again = "" if timing.seconds is None else f", and then {timing.seconds:.2f} s"
        outcome = f"{timing.first_seconds:.2f} s{again}"
    return f"{timing.workload}, {timing.size:,} {timing.unit}: {outcome}"


def run_check(device: str, out: Path | None, data: Path | None) -> int:
    """Returns the exit status. The file is written anew after each result, so that a crash loses none."""
    deadline, compared, timings = time.monotonic() + SECONDS, list[DeviceComparison](), list[Timing]()

    def save() -> None:
        if out is not None:
            results = {"kernels": [one._asdict() for one in compared], "benchmarks": [one._asdict() for one in timings]}
            with replacing(out) as draft:
                draft.write_text(json.dumps(_machine(where) | results, indent=1), "utf-8")

    with runtime.use(device) as where, collect_notes():
        chosen = [] if out is None else workloads(data)
        save()
        for case in cases():
            compared.append(compare(case, device))
            save()
        _print_kernels(compared, where.describe())
        for timing in time_workloads(chosen, deadline):
            timings.append(timing)
            save()
            Console().print(printable(_line(timing)))
    return int(not all(one.agrees for one in compared) or any(one.status == "failed" for one in timings))
