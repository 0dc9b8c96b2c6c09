"""Where kernels run: the devices, the memory budget, and the one driver that feeds them blocks."""

import functools
import re
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree
from joblib import cpu_count

from fidjax.errors import InputError
from fidjax.notices import collect_notes, note, show_progress, step

T = TypeVar("T")
U = TypeVar("U")

HIGHEST = jax.lax.Precision.HIGHEST
CPU_MEMORY = 2**30
CORES = cpu_count()


@dataclass(frozen=True)
class Runtime:
    """A choice of devices and budget. It holds no device handle, so it can travel to a worker."""

    device: str | None = None
    memory: int | None = None

    @property
    def devices(self) -> tuple[jax.Device, ...]:
        if self.device in (None, "auto"):
            return tuple(jax.local_devices())
        match = re.fullmatch(r"(cpu|gpu|cuda|tpu)(?::(\d+))?", str(self.device))
        if not match:
            raise InputError(f"Unknown device {self.device!r}. Use 'cpu', 'gpu', or one of them as 'gpu:0'.")
        try:
            found = jax.local_devices(backend=match[1])
        except RuntimeError:
            raise InputError(
                f"JAX finds no {match[1].upper()} here. Use the device 'cpu', or, for an NVIDIA GPU, "
                "install fidjax with the extra cuda12 or cuda13."
            ) from None
        if match[2] is None:
            return tuple(found)
        if int(match[2]) >= len(found):
            raise InputError(f"There is no device {self.device!r}. Choose from 0 to {len(found) - 1}.")
        return (found[int(match[2])],)

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def budget(self) -> int:
        """Bytes of working memory for the blocks in flight on one device."""
        if self.memory is not None:
            return self.memory
        stats = None if self.on_cpu else self.devices[0].memory_stats()
        return stats["bytes_limit"] // 4 if stats else CPU_MEMORY

    @property
    def threads(self) -> int:
        return max(1, CORES // len(self.devices)) if self.on_cpu else 1

    def describe(self) -> str:
        return f"{len(self.devices)} × {self.devices[0].device_kind}"


_runtime: ContextVar[Runtime] = ContextVar("runtime", default=Runtime())  # noqa: B039 (it is frozen)


def current() -> Runtime:
    return _runtime.get()


@contextmanager
def use(device: str | None = None, memory: int | str | None = None) -> Iterator[Runtime]:
    """Run the block on these devices, within this budget. None keeps the current choice."""
    outer = current()
    runtime = Runtime(device or outer.device, outer.memory if memory is None else _bytes(memory))
    _ = runtime.devices  # a missing GPU fails here, before any work
    token = _runtime.set(runtime)
    try:
        yield runtime
    finally:
        _runtime.reset(token)


@contextmanager
def running(device: str | None, memory: int | str | None, progress: bool) -> Iterator[list[str]]:
    """One call of the public API. Its notes reach the caller as warnings, or an outer call's notes."""
    with use(device, memory), show_progress(progress), collect_notes() as notes:
        yield notes
    for text in list(notes):
        note(text)


def _bytes(memory: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT]?)I?B?", str(memory).strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < 2**20:
        raise InputError(f"memory must be a size of at least 1MB, such as '500MB' or '4GB', not {memory!r}.")
    return size


def power_of_two(size: int, least: int = 1) -> int:
    return 1 << (max(size, least) - 1).bit_length()


def bucket(size: int, least: int = 8) -> int:
    """Round up to 2^k or 1.5·2^k, so that data of a similar shape reuses compiled code."""
    power = power_of_two(size, least)
    return power * 3 // 4 if max(size, least) <= power * 3 // 4 else power


def padded(array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    if array.shape[axis] == size:
        return array
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths)


def block_size(bytes_each: int, count: int, most: int) -> int:
    """A power of two of items that fits the budget. `most` suits a CPU's caches; a GPU takes more."""
    runtime = current()
    fits = runtime.budget // (runtime.threads * max(bytes_each, 1))
    most = most if runtime.on_cpu else most * 32
    each = -(-count // (len(runtime.devices) * runtime.threads))
    return min(power_of_two(min(fits, most) + 1, 2) // 2, power_of_two(each, 8))


def spans(count: int, bytes_each: int) -> list[slice]:
    """Slices of `count` items for host code, each within a quarter of the budget."""
    size = max(1, min(current().budget, CPU_MEMORY) // (4 * max(bytes_each, 1)))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_threads(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """An ordered map that holds at most one item more than it has threads."""
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@functools.lru_cache(maxsize=256)
def _compiled(kernel: Callable[..., T], static: tuple[tuple[str, Hashable], ...], mesh: Mesh) -> Callable[..., T]:
    def run(block: tuple[PyTree, ...], shared: tuple[PyTree, ...]) -> T:
        # Users' JAX models run inside kernels too, and a GPU would multiply them in TF32.
        with jax.default_matmul_precision("highest"):
            return kernel(*block, *shared, **dict(static))

    run.__name__ = kernel.__name__
    if mesh.size == 1:
        return jax.jit(run)
    split = PartitionSpec("blocks")
    specs = split, PartitionSpec()
    return jax.jit(jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False))


def uploaded(shared: T, x64: bool = True) -> T:
    """On every device. `map_blocks` then copies it no more, however often it is called."""
    mesh = Mesh(np.array(current().devices), ("blocks",))
    with jax.enable_x64(x64):
        return jax.device_put(shared, NamedSharding(mesh, PartitionSpec()))


def map_blocks(
    kernel: Callable[..., object],
    count: int,
    take: Callable[[np.ndarray], tuple[PyTree, ...]],
    shared: tuple[PyTree, ...] = (),
    *,
    block: int,
    label: str | None = None,
    x64: bool = True,
    **static: Hashable,
) -> PyTree:
    """Run `kernel(*take(ids), *shared, **static)` over `count` items; returns NumPy arrays.

    Each call gets `block` items on each device. The last block repeats its last item, so one shape is
    compiled. On a CPU, a thread takes a block. Without `x64`, JAX rounds all inputs to 32 bits.
    """
    runtime = current()
    mesh = Mesh(np.array(runtime.devices), ("blocks",))
    compiled = _compiled(kernel, tuple(sorted(static.items())), mesh)
    stride, shared = block * mesh.size, uploaded(shared, x64)

    def run(start: int) -> PyTree:
        ids = np.minimum(np.arange(start, start + stride), count - 1)
        with jax.enable_x64(x64):  # threads do not inherit it
            inputs = jax.device_put(take(ids), NamedSharding(mesh, PartitionSpec("blocks")))
            return jax.tree.map(lambda array: np.asarray(array)[: count - start], compiled(inputs, shared))

    starts = range(0, count, stride)
    # A user's function may call batched LAPACK, which deadlocks when blocks fill XLA's thread pool.
    alone = len(starts) == 1 or any(isinstance(part, jax.tree_util.Partial) for part in shared)
    pieces = []
    with step(label, len(starts)) as advance:
        for piece in map(run, starts) if alone else in_threads(run, starts, runtime.threads):
            pieces.append(piece)
            advance(1)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *pieces)
