"""Compile every kernel for real cards with XLA's own GPU compiler, which needs no card. `make cards` sets that up.

The jobs run on the CPU, with the layouts and block sizes of the card. Their figures are counts, and never times.
"""

import functools
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import pandas as pd
from jax.experimental.topologies import get_topology_desc

import fidjax
from benchmarks.common import Figures, main
from benchmarks.hlo import counts_of
from benchmarks.traffic import UNDER_WAY, counted
from fidjax import runtime

ROWS, FEATURES = 30_000, 24
_LEAST_ESTIMATE = 2**26
"""A library's workspace alone can take 32 MB."""


class Card(NamedTuple):
    capability: tuple[int, int]
    cores: int
    threads_a_core: int
    shared_memory: int
    bandwidth: int
    cache: int
    memory: int

    @property
    def budget(self) -> int:
        """JAX takes three quarters of a card, and fidjax a quarter of that."""
        return self.memory * 3 // 16

    @functools.cache  # noqa: B019 (there are two)
    def sharding(self) -> jax.sharding.Sharding:
        major, minor = self.capability
        description = f"""
            gpu_device_info {{
                cuda_compute_capability {{ major: {major} minor: {minor} }}
                core_count: {self.cores} fpus_per_core: 128 clock_rate_ghz: 1.8 threads_per_warp: 32
                threads_per_block_limit: 1024 threads_per_core_limit: {self.threads_a_core}
                shared_memory_per_block: 49152 shared_memory_per_block_optin: {self.shared_memory - 1024}
                shared_memory_per_core: {self.shared_memory}
                block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
                registers_per_core_limit: 65536 registers_per_block_limit: 65536
                memory_bandwidth: {self.bandwidth} l2_cache_size: {self.cache} device_memory_size: {self.memory}
            }}
            platform_name: "CUDA" dnn_version_info {{ major: 9 }} runtime_version {{ major: 12 minor: 9 }}"""
        topology = get_topology_desc(f"sm{major}{minor}", "cuda", target_config=description, topology="1x1x1")
        return jax.sharding.SingleDeviceSharding(topology.devices[0])


CARDS = {
    "h100": Card((9, 0), 132, 2048, 228 * 2**10, 3352 * 10**9, 50 * 2**20, 85_049_802_752),
    "rtx3060": Card((8, 6), 28, 1536, 100 * 2**10, 360 * 10**9, 3 * 2**20, 12 * 2**30),
}


class Program(NamedTuple):
    """One that a job has called."""

    function: Callable[..., Any]
    structure: Any
    arguments: tuple[tuple[tuple[int, ...], np.dtype], ...]
    static: tuple[tuple[str, Any], ...]
    x64: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    def compiled(self, card: Card) -> jax.stages.Compiled:
        as_on_a_card = mock.patch.object(runtime.Runtime, "on_cpu", False)
        with as_on_a_card, jax.enable_x64(self.x64), jax.default_matmul_precision("highest"):
            shapes = [jax.ShapeDtypeStruct(*one, sharding=card.sharding()) for one in self.arguments]
            program = jax.jit(functools.partial(self.function, **dict(self.static)))
            return program.lower(*jax.tree.unflatten(self.structure, shapes)).compile({"xla_gpu_autotune_level": "0"})


class Recording(NamedTuple):
    calls: dict[str, Counter]
    """Of each program, by stage."""
    estimates: dict[Program, int]
    """The working memory that its block was sized for; or else, a block's share of the budget."""


@contextmanager
def recorded() -> Iterator[Recording]:
    recording, jit, block_size = Recording(defaultdict(Counter), {}), runtime.jit, runtime.block_size
    sized, estimates = threading.local(), {}

    def estimating(bytes_each: int, *others: int, **options: bool) -> int:
        sized.last = bytes_each, (block := block_size(bytes_each, *others, **options))
        return block

    def mapping(kernel: Any, *arguments: Any, block: int, map_blocks: Any = runtime.map_blocks, **options: Any) -> Any:
        bytes_each, for_block = vars(sized).pop("last", (0, 0))
        for function in kernel[:3] if isinstance(kernel, runtime.Turns) else [kernel]:
            estimates[function.__name__] = bytes_each * block if for_block == block else None
        return map_blocks(kernel, *arguments, block=block, **options)

    def recording_jit(function: Callable[..., Any], device: jax.Device, **options: Any) -> Callable[..., Any]:
        jitted = jit(function, device, **options)

        @functools.wraps(jitted)
        def call(*arguments: Any, **static: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments)
            shapes = tuple((kind.shape, kind.dtype) for kind in map(jax.typeof, leaves))
            program = Program(function, structure, shapes, tuple(static.items()), jax.config.jax_enable_x64)
            recording.calls[UNDER_WAY.get()][program] += 1
            share = runtime.current().budget // runtime.current().blocks_in_flight
            recording.estimates[program] = estimates.get(program.name) or share
            return jitted(*arguments, **static)

        call.lower = jitted.lower
        return call

    runtime.blocks._own_kernels.cache_clear()
    with (
        mock.patch.multiple(runtime, jit=recording_jit, block_size=estimating, map_blocks=mapping),
        mock.patch.object(runtime.blocks, "jit", recording_jit),
    ):
        yield recording


def _table(seed: int) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """With a fault, so that every stage of the leads and the changes has work."""
    task, rng = fidjax.datasets.planted(ROWS, seed), np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(ROWS, FEATURES))).add_prefix("x")
    y = X["x0"] * (1 + task.group) + np.sin(X).sum(axis=1) / 2 + rng.logistic(size=ROWS) > 0
    X["x1"] = X["x1"].mask(task.group & (seed > 0), rng.normal(size=ROWS))
    return X.join(task.sensitive).assign(region=rng.choice(list("abcdefgh"), ROWS)), y, [*task.sensitive, "region"]


def _audit(seed: int = 1, **options: Any) -> fidjax.Audit:
    X, y, sensitive = _table(seed)
    return fidjax.audit(X, y, sensitive=sensitive, **options)


def _comparison() -> Callable[[], object]:
    audits = [_audit(seed, checks=(), method="marginal", measure="signed", sizes="auto") for seed in (0, 1)]
    return functools.partial(fidjax.compare, *audits)


JOBS = {
    "audit": lambda: _audit,
    "linear": lambda: functools.partial(_audit, notion="linear", checks=(), sizes="auto"),
    "comparison": _comparison,
}


def measure(job: str, card: Card) -> Figures:
    run = JOBS[job]()
    with recorded() as recording, counted(card.budget) as traffic:
        run()
    counts, excess = {}, []
    for program, estimate in recording.estimates.items():
        compiled = program.compiled(card)
        counts[program], needed = counts_of(compiled.as_text()), compiled.memory_analysis().temp_size_in_bytes
        if needed > max(estimate, _LEAST_ESTIMATE):
            excess.append(f"{program.name} needs {needed / 1e6:,.0f} MB for {estimate / 1e6:,.0f}")

    def told(stage: str) -> str:
        total = Counter(traffic[stage])
        for program, calls in recording.calls[stage].items():
            total.update({name: count * calls for name, count in counts[program].items()})
        return (
            f"{total['launches']:,} launches; {total['waits']} waits and {total['open loops']} open loops; "
            f"{(total['bytes up'] + total['bytes down']) / 1e6:,.0f} MB over the bus; "
            f"{total['bytes'] / 1e6:,.0f} MB written, {total['float64 bytes'] / max(total['bytes'], 1):.0%} in float64"
        )

    return {"programs": len(counts), **{stage: told(stage) for stage in recording.calls}, "excess": "; ".join(excess)}


if __name__ == "__main__":
    cases = {f"{job}-{name}": functools.partial(measure, job, card) for name, card in CARDS.items() for job in JOBS}
    if any(figures["excess"] for figures in main("cards", cases).values()):
        sys.exit("A kernel needs more memory than its estimate.")
