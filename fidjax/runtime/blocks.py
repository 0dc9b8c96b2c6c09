"""The one driver that feeds kernels their blocks, on any number of devices."""

import functools
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from fidjax.notices import step
from fidjax.runtime.devices import current
from fidjax.runtime.threads import in_threads

T = TypeVar("T")
Kernel = Callable[..., object]
Static = tuple[tuple[str, Hashable], ...]

_SPLIT, _WHOLE = PartitionSpec("blocks"), PartitionSpec()
_KERNELS_WITH_A_MODEL = 12
"""Each holds its model's program, and every audit of a user's function has a new one. So few are kept."""
_QUICK_COMPILING = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
"""XLA's older emitters compile in half the time, and their code is as fast. Later versions have only the new ones."""


def without_mesh() -> AbstractContextManager[None]:
    """Kernels choose their own devices, whatever mesh the caller has set."""
    return nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None)


@dataclass(frozen=True, eq=False)
class Resident(Generic[T]):
    """Arrays that many calls share, such as a forest's tables. They go to the devices once, when first used."""

    arrays: T
    _copies: dict[tuple[Mesh, bool], T] = field(default_factory=dict)
    _uploading: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[type, tuple[T]]:
        """A worker makes copies on its own devices."""
        return Resident, (self.arrays,)

    def on(self, mesh: Mesh, x64: bool) -> T:
        with self._uploading, jax.enable_x64(x64):
            if (mesh, x64) not in self._copies:
                self._copies[mesh, x64] = jax.device_put(self.arrays, NamedSharding(mesh, _WHOLE))
        return self._copies[mesh, x64]


def _on_devices(arrays: T, mesh: Mesh, x64: bool) -> T:
    """Any of them may be `Resident`."""
    with jax.enable_x64(x64):
        found = jax.tree.map(lambda own: own.on(mesh, x64) if isinstance(own, Resident) else own, arrays)
        return jax.device_put(found, NamedSharding(mesh, _WHOLE))


class Turns(NamedTuple):
    """A long kernel in short calls, since nothing can interrupt a call. Its state stays on the device between them."""

    begin: Kernel
    """Gives the first state."""
    advance: Kernel
    """Like `end`, it gets the state as a further first argument."""
    end: Kernel
    times: int


def jit(function: Callable[..., T], device: jax.Device, static: Iterable[str] = ()) -> Callable[..., T]:
    """`jax.jit` for an outermost call, with the options that compile fastest on this device."""
    options = _QUICK_COMPILING if device.platform == "cpu" else {}
    return jax.jit(function, static_argnames=tuple(static), compiler_options=options)


def _jitted(kernel: Kernel, static: Static, mesh: Mesh, model: Kernel | None) -> Kernel:
    def run(block: tuple[PyTree, ...], shared: tuple[PyTree, ...]) -> object:
        if model is not None:
            weights, *others = shared
            shared = functools.partial(model, *weights), *others
        # Users' JAX models run inside kernels too, and a GPU would multiply them in TF32.
        with jax.default_matmul_precision("highest"):
            return kernel(*block, *shared, **dict(static))

    run.__name__ = kernel.__name__
    spread = jax.shard_map(run, mesh=mesh, in_specs=(_SPLIT, _WHOLE), out_specs=_SPLIT, check_vma=False)
    return jit(run if mesh.size == 1 else spread, mesh.devices.flat[0])


_own_kernels = functools.lru_cache(maxsize=256)(_jitted)
_kernels_with_a_model = functools.lru_cache(maxsize=_KERNELS_WITH_A_MODEL)(_jitted)


def compiled(kernel: Kernel, static: Static, mesh: Mesh, model: Kernel | None) -> Kernel:
    """A function of a block's own arguments and the shared ones, of which the first are a `model`'s weights."""
    return (_own_kernels if model is None else _kernels_with_a_model)(kernel, static, mesh, model)


def map_blocks(
    kernel: Kernel | Turns,
    count: int,
    take: Callable[[np.ndarray], tuple[PyTree, ...]],
    shared: tuple[PyTree | Resident, ...] = (),
    *,
    block: int,
    label: str | None = None,
    x64: bool = True,
    **static: Hashable,
) -> PyTree:
    """Run `kernel(*take(ids), *shared, **static)` over `count` items; returns NumPy arrays.

    Each call gets `block` items on each device. The last block repeats its last item, so one shape is compiled.
    A thread takes a block, so the next is made and uploaded while this one computes. The results are fetched
    together at the end. A model comes first among the shared arguments. Without `x64`, JAX rounds all inputs to
    32 bits.
    """
    runtime, is_abandoned = current(), threading.Event()
    mesh = Mesh(np.array(runtime.devices), ("blocks",))
    model = None
    if shared and isinstance(shared[0], jax.tree_util.Partial):
        # As an argument, the function would stay in JAX's own caches, with all that it closes over.
        model, shared = shared[0].func, (shared[0].args, *shared[1:])
    with without_mesh():
        shared = _on_devices(shared, mesh, x64)
    starts = range(0, count, block * mesh.size)

    def call(function: Kernel, *inputs: PyTree) -> PyTree:
        return compiled(function, tuple(sorted(static.items())), mesh, model)(inputs, shared)

    def in_turns(turns: Turns, inputs: tuple[PyTree, ...]) -> PyTree:
        state = call(turns.begin, *inputs)
        for _ in range(turns.times):
            if is_abandoned.is_set():
                return None
            # The next turn is queued before this one is waited for.
            earlier, state = state, call(turns.advance, state, *inputs)
            jax.block_until_ready(earlier)
        return call(turns.end, state, *inputs)

    def run(start: int) -> PyTree:
        ids = np.minimum(np.arange(start, start + starts.step), count - 1)
        with jax.enable_x64(x64), without_mesh():  # threads do not inherit x64
            inputs = jax.device_put(take(ids), NamedSharding(mesh, _SPLIT))
            result = in_turns(kernel, inputs) if isinstance(kernel, Turns) else call(kernel, *inputs)
            # Or else all blocks would be queued at once, with their memory.
            return jax.block_until_ready(result)

    # A user's function may call batched LAPACK, which deadlocks when blocks fill XLA's thread pool.
    is_alone = len(starts) == 1 or (model is not None and runtime.on_cpu)
    pieces = []
    try:
        with step(label, len(starts)) as advance:
            for piece in map(run, starts) if is_alone else in_threads(run, starts, runtime.blocks_in_flight):
                pieces.append(piece)
                advance(1)
    finally:
        is_abandoned.set()
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *jax.device_get(pieces))
