"""The devices and the memory budget that a call works with."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace

import jax
from joblib import cpu_count

from fidjax.errors import InputError, telling_lack_of_memory
from fidjax.notices import collect_notes, note, show_progress

HIGHEST = jax.lax.Precision.HIGHEST
CPU_MEMORY = 2**30
_UNKNOWN_DEVICE_MEMORY = 2**31
"""A quarter of a small card's, for one that does not tell its own."""
_DEVICE_NAME = re.compile(r"(cpu|gpu|cuda|tpu)(?::(\d+))?")


def _parsed(device: str) -> re.Match[str]:
    if not (match := _DEVICE_NAME.fullmatch(str(device))):
        raise InputError(f"Unknown device {device!r}. Use 'cpu', 'gpu', or one of them as 'gpu:0'.")
    return match


def _local_devices(platform: str | None) -> list[jax.Device]:
    """JAX starts all its backends in the first call, which fails if one of them does. The CPU's is up by then."""
    if platform == "cpu":
        with suppress(RuntimeError):
            return jax.local_devices(backend=platform)
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {platform.upper() if platform else 'device'} here ({error}). Use the device 'cpu', or set "
            "JAX_PLATFORMS=cpu. An NVIDIA GPU needs fidjax's extra cuda12 or cuda13, and free memory."
        ) from error


def _capacity(device: jax.Device) -> int:
    """0 for an allocator that reserves nothing in advance, such as cuda_async."""
    return (device.memory_stats() or {}).get("bytes_limit", 0)


def _of_one_kind(devices: list[jax.Device]) -> tuple[jax.Device, ...]:
    """A program is compiled for one kind of card. Of several, it takes the kind that has the most memory in all."""
    kinds: dict[str, list[jax.Device]] = {}
    for device in devices:
        kinds.setdefault(device.device_kind, []).append(device)
    return tuple(devices if len(kinds) == 1 else max(kinds.values(), key=lambda alike: sum(map(_capacity, alike))))


@dataclass(frozen=True)
class Runtime:
    """A choice of devices and budget. It holds no device handle, so it can travel to a worker."""

    device: str | None = None
    memory: int | None = None
    worker_device: str | None = None
    """The device of a cluster's workers, if it is not `device`."""
    cores: int = cpu_count()
    """The cores that this call may keep busy."""
    parts_at_once: int = 1
    """How many parts of a table a pass may give to threads. Only `several_parts_at_once` raises it."""
    sharers: int = 1
    """The threads that divide the budgets."""

    @property
    def devices(self) -> tuple[jax.Device, ...]:
        if self.device in (None, "auto"):
            return _of_one_kind(_local_devices(None))
        match = _parsed(str(self.device))
        found = _local_devices(match[1])
        if match[2] is None:
            return _of_one_kind(found)
        if int(match[2]) >= len(found):
            raise InputError(f"There is no device {self.device!r}. Choose from 0 to {len(found) - 1}.")
        return (found[int(match[2])],)

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def budget(self) -> int:
        """Bytes of working memory for the blocks in flight on one device."""
        if self.memory is not None or self.on_cpu:
            return self.host_budget
        return (_capacity(self.devices[0]) // 4 or _UNKNOWN_DEVICE_MEMORY) // self.sharers

    @property
    def host_budget(self) -> int:
        """Bytes of working memory on the host. A large card does not raise them."""
        return (self.memory or CPU_MEMORY) // self.sharers

    @property
    def threads(self) -> int:
        """The blocks that each device computes at once."""
        return max(1, self.cores // len(self.devices)) if self.on_cpu else 1

    @property
    def blocks_in_flight(self) -> int:
        """An accelerator gets its next block while it computes this one."""
        return self.threads if self.on_cpu else 2

    def divided(self, threads: int) -> "Runtime":
        """What each of this many threads may use."""
        return replace(self, sharers=self.sharers * threads, cores=max(1, self.cores // threads), parts_at_once=1)

    def describe(self) -> str:
        return f"{len(self.devices)} × {self.devices[0].device_kind}"


_runtime: ContextVar[Runtime] = ContextVar("runtime", default=Runtime())  # noqa: B039 (it is frozen)


def current() -> Runtime:
    return _runtime.get()


@contextmanager
def using(runtime: Runtime) -> Iterator[Runtime]:
    _ = runtime.devices  # a missing GPU fails here, before any work
    token = _runtime.set(runtime)
    try:
        yield runtime
    finally:
        _runtime.reset(token)


def use(
    device: str | None = None, memory: int | str | None = None, worker_device: str | None = None
) -> AbstractContextManager[Runtime]:
    """Run the block on these devices, within this budget. None keeps the current choice."""
    outer = current()
    if worker_device not in (None, "auto"):
        _parsed(str(worker_device))  # only a worker can tell whether it has the device
    return using(
        replace(
            outer,
            device=device or outer.device,
            memory=outer.memory if memory is None else _bytes(memory),
            worker_device=worker_device or outer.worker_device,
        )
    )


def as_worker(client: Runtime) -> AbstractContextManager[Runtime]:
    """One task on a cluster. Dask gives it one thread, and runs other tasks on the worker's other cores."""
    return using(Runtime(client.worker_device or client.device, client.memory, cores=1, sharers=client.sharers))


@contextmanager
def running(
    device: str | None, memory: int | str | None, progress: bool, worker_device: str | None = None
) -> Iterator[list[str]]:
    """One call of the public API. Its notes reach the caller as warnings, or an outer call's notes."""
    with (
        use(device, memory, worker_device),
        show_progress(progress),
        telling_lack_of_memory(),
        collect_notes() as notes,
    ):
        yield notes
    for text in list(notes):
        note(text)


def _bytes(memory: int | str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT]?)I?B?", str(memory).strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < 2**20:
        raise InputError(f"memory must be a size of at least 1MB, such as '500MB' or '4GB', not {memory!r}.")
    return size
