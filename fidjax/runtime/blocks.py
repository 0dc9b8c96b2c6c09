"""The one driver that feeds kernels their blocks, on any number of devices."""

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from fidjax.errors import is_out_of_memory
from fidjax.notices import step
from fidjax.runtime.devices import current
from fidjax.runtime.sizes import power_of_two_within
from fidjax.runtime.threads import in_threads

T = TypeVar("T")
AnyArray = np.ndarray | jax.Array
Kernel = Callable[..., object]
Static = tuple[tuple[str, Hashable], ...]

_SPLIT, _WHOLE = PartitionSpec("blocks"), PartitionSpec()
_KERNELS_WITH_A_MODEL = 12
"""Each holds its model's program, and every audit of a user's function has a new one. So few are kept."""
_QUICK_COMPILING = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
"""XLA's older emitters compile in half the time, and their code is as fast. Later versions have only the new ones."""
_CPU_OPTIONS = {**_QUICK_COMPILING, "xla_cpu_prefer_vector_width": 512}
"""A CPU that has no such wide vectors uses its widest."""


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

    def placed(leaf: object) -> object:
        return leaf.on(mesh, x64) if isinstance(leaf, Resident) else jax.device_put(leaf, NamedSharding(mesh, _WHOLE))

    with jax.enable_x64(x64):
        return jax.tree.map(placed, arrays)


class Turns(NamedTuple):
    """A long kernel in short calls, since nothing can interrupt a call. Its state stays on the device between them."""

    begin: Kernel
    """Gives the first state."""
    advance: Kernel
    """Like `end`, it gets the state as a further first argument."""
    end: Kernel
    times: int


def jit(function: Callable[..., T], device: jax.Device, **arguments: Any) -> Callable[..., T]:
    """`jax.jit` for an outermost call, with the options that compile fastest on this device."""
    return jax.jit(function, compiler_options=_CPU_OPTIONS if device.platform == "cpu" else {}, **arguments)


def _block_by_block(run: Callable[[PyTree], T], items: PyTree, used: jax.Array, block: int) -> T:
    """The first `used` blocks, one after another. The results of the others are left at 0."""
    blocks, run = jax.tree.map(lambda field: field.reshape(-1, block, *field.shape[1:]), items), jax.jit(run)
    shapes = jax.eval_shape(run, jax.tree.map(lambda field: field[0], blocks))

    def add(number: jax.Array, results: T) -> T:
        result = run(jax.tree.map(lambda field: lax.dynamic_index_in_dim(field, number, keepdims=False), blocks))
        return jax.tree.map(lambda room, one: lax.dynamic_update_index_in_dim(room, one, number, 0), results, result)

    count = len(jax.tree.leaves(blocks)[0])
    results = lax.fori_loop(0, used, add, jax.tree.map(lambda one: jnp.zeros((count, *one.shape), one.dtype), shapes))
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), results)


def _jitted(kernel: Kernel, static: Static, mesh: Mesh, model: Kernel | None, block: int | None = None) -> Kernel:
    def run(items: tuple[PyTree, ...], shared: tuple[PyTree, ...]) -> object:
        if model is not None:
            weights, *others = shared
            shared = functools.partial(model, *weights), *others
        # Users' JAX models run inside kernels too, and a GPU would multiply them in TF32.
        with jax.default_matmul_precision("highest"):
            if block is None:
                return kernel(*items, *shared, **dict(static))
            return _block_by_block(lambda some: kernel(*some, *shared[:-1], **dict(static)), items, shared[-1], block)

    run.__name__ = kernel.__name__
    spread = jax.shard_map(run, mesh=mesh, in_specs=(_SPLIT, _WHOLE), out_specs=_SPLIT, check_vma=False)
    places = NamedSharding(mesh, _SPLIT), NamedSharding(mesh, _WHOLE)
    return jit(run if mesh.size == 1 else spread, mesh.devices.flat[0], in_shardings=places)


_choosing = threading.Lock()
_own_kernels = functools.lru_cache(maxsize=256)(_jitted)
_kernels_with_a_model = functools.lru_cache(maxsize=_KERNELS_WITH_A_MODEL)(_jitted)


def compiled(kernel: Kernel, static: Static, mesh: Mesh, model: Kernel | None, block: int | None = None) -> Kernel:
    """A function of the items' own arguments and the shared ones, of which the first are a `model`'s weights.

    Given a `block`, it goes through the items in blocks of that size, and the last shared argument says how many.
    """
    with _choosing:  # two threads that both missed the cache would both compile
        return (_own_kernels if model is None else _kernels_with_a_model)(kernel, static, mesh, model, block)


class _Calls(NamedTuple):
    """How the items are dealt out. Each call gives each device `used` blocks, in room for `most`."""

    items: int
    devices: int
    block: int
    used: int
    most: int

    @classmethod
    def of(cls, items: int, block: int, most: int) -> "_Calls":
        runtime = current()
        devices, most = len(runtime.devices), most if runtime.on_cpu else 1
        blocks = -(-items // (block * devices * runtime.threads))
        return cls(items, devices, block, -(-blocks // max(-(-blocks // most), 1)), most)

    @property
    def starts(self) -> range:
        return range(0, self.items, self.devices * self.used * self.block)

    def ids(self, start: int) -> np.ndarray:
        each = self.used * self.block
        places = np.minimum(np.arange(self.most * self.block), each - 1) + each * np.arange(self.devices)[:, None]
        return np.minimum(start + places.ravel(), self.items - 1)

    def joined(self, *results: AnyArray) -> AnyArray:
        if self.used < self.most:
            by_device = (result.reshape(self.devices, -1, *result.shape[1:]) for result in results)
            results = tuple(one[: self.used * self.block] for result in by_device for one in result)
        return (jnp if isinstance(results[0], jax.Array) else np).concatenate(results)[: self.items]


@dataclass(frozen=True)
class _Job:
    """A kernel with its items and its arguments, for blocks of any size."""

    kernel: Kernel | Turns
    count: int
    take: Callable[[np.ndarray], tuple[PyTree, ...]]
    shared: tuple[PyTree, ...]
    """On the devices."""
    model: Kernel | None
    static: Static
    mesh: Mesh
    x64: bool

    def _inputs(self, ids: np.ndarray) -> tuple[PyTree, ...]:
        """A call uploads NumPy's arrays by itself, in a fraction of the time."""

        def placed(leaf: AnyArray) -> AnyArray:
            is_needed = isinstance(leaf, jax.Array) or isinstance(self.kernel, Turns)
            return jax.device_put(leaf, NamedSharding(self.mesh, _SPLIT)) if is_needed else leaf

        return jax.tree.map(placed, self.take(ids))

    def within_budget(self, block: int) -> int:
        """Nobody knows what a user's model needs until it is compiled. The run then uses that same program."""
        if self.model is None or isinstance(self.kernel, Turns):
            return block
        program = _kernels_with_a_model(self.kernel, self.static, self.mesh, self.model, None)
        room = current().budget // current().blocks_in_flight
        while block > 1:
            with jax.enable_x64(self.x64), without_mesh():
                needed = _working_bytes(program, self._inputs(_Calls.of(self.count, block, 1).ids(0)), self.shared)
            if needed <= room:
                break
            block = power_of_two_within(block * room // needed)
        return block

    def results(self, calls: _Calls, label: str | None) -> list[PyTree]:
        """One for each call. A thread makes a call, so the next is prepared while this one computes."""
        runtime, is_abandoned, kernel = current(), threading.Event(), self.kernel
        with without_mesh():
            used = _on_devices((np.int32(calls.used),), self.mesh, self.x64) if calls.most > 1 else ()

        def call(function: Kernel, *inputs: PyTree) -> PyTree:
            program = compiled(function, self.static, self.mesh, self.model, calls.block if used else None)
            return program(inputs, (*self.shared, *used))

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
            with jax.enable_x64(self.x64), without_mesh():  # threads do not inherit x64
                inputs = self._inputs(calls.ids(start))
                result = in_turns(kernel, inputs) if isinstance(kernel, Turns) else call(kernel, *inputs)
                # Or else all blocks would be queued at once, with their memory.
                return jax.block_until_ready(result)

        # A user's function may call batched LAPACK, which deadlocks when blocks fill XLA's thread pool.
        starts, pieces = calls.starts, []
        is_alone = min(len(starts), runtime.blocks_in_flight) == 1 or (self.model is not None and runtime.on_cpu)
        try:
            with step(label, len(starts)) as advance:
                for piece in map(run, starts) if is_alone else in_threads(run, starts, runtime.blocks_in_flight):
                    pieces.append(piece)
                    advance(1)
        finally:
            is_abandoned.set()
        return pieces


def _working_bytes(program: Kernel, *arguments: PyTree) -> int:
    """On each device. 0 if the backend does not say."""
    analysis = program.lower(*arguments).compile().memory_analysis()  # type: ignore[attr-defined]
    return analysis.temp_size_in_bytes if analysis else 0


def map_blocks(
    kernel: Kernel | Turns,
    count: int,
    take: Callable[[np.ndarray], tuple[PyTree, ...]],
    shared: tuple[PyTree | Resident, ...] = (),
    *,
    block: int,
    blocks_in_a_call: int = 1,
    fetch: bool = True,
    label: str | None = None,
    x64: bool = True,
    **static: Hashable,
) -> PyTree:
    """Run `kernel(*take(ids), *shared, **static)` over `count` items; returns NumPy arrays.

    The kernel gets `block` items on each device, or fewer if the memory does not hold them. The last block repeats its
    last item, so one shape is compiled. A block that fits a CPU's cache can take less time than a call does, so there a
    call takes up to `blocks_in_a_call`.

    The results are fetched together at the end. Without `fetch`, a single accelerator keeps them. A model comes
    first among the shared arguments. Without `x64`, JAX rounds all inputs to 32 bits.
    """
    runtime, model = current(), None
    mesh = Mesh(np.array(runtime.devices), ("blocks",))
    if shared and isinstance(shared[0], jax.tree_util.Partial):
        # As an argument, the function would stay in JAX's own caches, with all that it closes over.
        model, shared = shared[0].func, (shared[0].args, *shared[1:])
    with without_mesh():
        job = _Job(kernel, count, take, _on_devices(shared, mesh, x64), model, tuple(sorted(static.items())), mesh, x64)
    block = job.within_budget(block)
    while True:
        try:
            pieces = job.results(calls := _Calls.of(count, block, blocks_in_a_call), label)
            break
        except RuntimeError as error:
            if block == 1 or not is_out_of_memory(error):
                raise
            block //= 2
    with jax.enable_x64(x64), without_mesh():
        return jax.tree.map(
            calls.joined, *(jax.device_get(pieces) if fetch or runtime.on_cpu or mesh.size > 1 else pieces)
        )
