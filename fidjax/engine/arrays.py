"""How a public kernel takes its arguments.

Known arrays are checked, prepared by NumPy in float64, and refused if they are wrong. A traced array cannot be
looked at, so the same checks give a flag, which ends in the result's status.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Generic, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jaxtyping import ArrayLike, Bool, Float, Num

from fidjax import runtime
from fidjax.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")

if TYPE_CHECKING:
    AnyArray = np.ndarray | jax.Array
else:
    AnyArray = ArrayLike  # at run time, NumPy's reductions give scalars

Floats = Num[AnyArray, "..."]
"""For what works on any shape."""
Flags = Bool[AnyArray, "..."]


@jax.tree_util.register_static
class Fixed(Generic[T]):
    """A user's function or optimiser inside a pytree. Like `jax.jit`, it is known by its identity."""

    def __init__(self, value: T) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and other.value is self.value


def is_traced(*trees: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: object) -> ModuleType:
    """NumPy, unless something is traced."""
    return jnp if is_traced(trees) else np


def matmul(left: Num[ArrayLike, "..."], right: Num[ArrayLike, "..."]) -> Floats:
    """At full precision, which a GPU does not give unasked."""
    return jnp.matmul(left, right, precision=runtime.HIGHEST) if is_traced(left, right) else np.matmul(left, right)


def as_numbers(name: str, value: object, *axes: str) -> Floats:
    """An array with these axes, if any are named. Plain numbers keep their dtype, and masked values become NaN."""
    if is_traced(value):
        array: Floats = jnp.asarray(value)
    else:
        try:
            array = (
                np.ma.filled(value.astype(float), np.nan) if isinstance(value, np.ma.MaskedArray) else np.asarray(value)
            )
            if array.dtype.kind in "USmMc":
                raise TypeError(f"it holds {array.dtype}")
            array = array if array.dtype.kind in "fiu" else array.astype(float)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} must be an array of numbers ({error}).") from None
    if axes and array.ndim != len(axes):
        raise InputError(f"{name} must have the axes [{', '.join(axes)}], but its shape is {array.shape}.")
    return array


def as_floats(name: str, value: object, *axes: str) -> Floats:
    """As `as_numbers`, in float64 or, when traced, in JAX's current precision."""
    array = as_numbers(name, value, *axes)
    return namespace(array).asarray(array, dtype=float)


def check_lengths(axis: str, **lengths: int) -> None:
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The arrays disagree in their number of {axis}: {found}. Give one entry for each.")


def require(holds: bool | Bool[ArrayLike, "*batch"], message: str) -> Flags:
    """Raise if `holds` is known to fail anywhere. Returns it, for the status of a traced call."""
    if not is_traced(holds) and not np.all(holds):
        raise InputError(message)
    return namespace(holds).asarray(holds)


def shares_of(mass: Num[ArrayLike, "cells"] | Sequence) -> tuple[Floats, Flags]:
    """Each cell's share of all mass, and whether the mass is valid."""
    amounts = as_floats("mass", mass, "cells")
    xp = namespace(amounts)
    valid = require(
        (xp.isfinite(amounts) & (amounts >= 0)).all() & (amounts.sum() > 0),
        "mass must be finite and 0 or more in every cell, and above 0 in some. Check the weights.",
    )
    return amounts / amounts.sum(), valid


class CellMeans(NamedTuple):
    """Sums by cell, with everyone's mean taken out, so that a large offset costs nothing."""

    share: Float[AnyArray, "cells"]
    deviations: Float[AnyArray, "features cells"]
    """A cell's mean less everyone's; 0 in an empty cell."""
    everyone: Float[AnyArray, "features"]
    valid: Bool[AnyArray, "features"]


def cell_means(mass: object, sums: object) -> CellMeans:
    """Whatever stands in an empty cell's sums is ignored."""
    amounts, totals = as_floats("mass", mass, "cells"), as_floats("sums", sums, "cells", "features").T
    check_lengths("cells", mass=len(amounts), sums=totals.shape[1])
    xp, occupied = namespace(amounts, totals), amounts > 0
    share, valid = shares_of(amounts)
    totals = xp.where(occupied, totals, 0)
    valid = valid & require(
        xp.isfinite(totals).all(1),
        "sums holds NaN, infinity or a masked value in a cell that has mass. Leave out or fill in those rows.",
    )
    everyone = totals.sum(1) / amounts.sum()
    deviations = xp.where(occupied, totals / xp.where(occupied, amounts, 1) - everyone[:, None], 0)
    return CellMeans(share, deviations, everyone, valid)


def _may_hide_a_tracer(arguments: object) -> bool:
    """A user's function may close over a tracer if it is called under jit, vmap or grad."""
    nodes = jax.tree.leaves(arguments, is_leaf=lambda node: isinstance(node, Fixed | jax.tree_util.Partial))
    if not any(isinstance(node, Fixed | jax.tree_util.Partial) for node in nodes):
        return False
    current = core.get_opaque_trace_state()
    with jax.core.eval_context():
        return current != core.get_opaque_trace_state()


def run(kernel: Callable[..., T], *arguments: object, **static: object) -> T:
    """Call a jitted kernel. On known arguments it works in float64, and gives NumPy arrays."""
    if is_traced(arguments) or _may_hide_a_tracer(arguments):
        return kernel(*arguments, **static)
    device = runtime.current().devices[0]
    with jax.core.eval_context(), runtime.without_mesh(), jax.enable_x64(True), jax.default_device(device):
        # A user's function runs inside the kernel too, and a GPU would multiply it in TF32.
        with jax.default_matmul_precision("highest"):
            result = runtime.jit(kernel, device, static_argnames=tuple(static))(*arguments, **static)
        return jax.tree.map(np.asarray, jax.device_get(result))


def like_its_inputs(function: Callable[P, T]) -> Callable[P, T]:
    """If a JAX array is given, the results are JAX arrays too, on its device and in JAX's current precision."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        given = jax.tree.leaves((arguments, keywords), is_leaf=lambda node: isinstance(node, list))
        arrays = [one for one in given if isinstance(one, jax.Array)]
        if not arrays or is_traced(arrays):
            return function(*arguments, **keywords)
        device = min(arrays[0].devices(), key=lambda one: one.id)
        result = function(*arguments, **keywords)
        return result if is_traced(result) else jax.tree.map(lambda leaf: jax.device_put(leaf, device), result)

    return call
