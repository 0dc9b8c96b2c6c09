"""The one loop behind the batch solvers, and the settings that they can trace."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

from fidjax.engine.objective import Band

State = TypeVar("State")
Record = TypeVar("Record")
Settings = TypeVar("Settings")
Feature = TypeVar("Feature")
Status = TypeVar("Status", bound=IntEnum)

GRID = "features", "signs", "bands"
"""The names of the axes of `over_grid`."""


def traceable(*static: str) -> Callable[[type[Settings]], type[Settings]]:
    """Make a frozen dataclass a pytree whose leaves are its fields, but for those named."""

    def register(kind: type[Settings]) -> type[Settings]:
        traced = [field.name for field in dataclasses.fields(kind) if field.name not in static]  # type: ignore[arg-type]

        def flatten(settings: Settings) -> tuple[list[object], tuple[object, ...]]:
            return [getattr(settings, name) for name in traced], tuple(getattr(settings, name) for name in static)

        def unflatten(fixed: tuple[object, ...], leaves: Iterable[object]) -> Settings:
            # JAX rebuilds pytrees from placeholders too, which the constructor would refuse.
            settings = object.__new__(kind)
            vars(settings).update(zip((*static, *traced), (*fixed, *leaves), strict=True))
            return settings

        jax.tree_util.register_pytree_node(kind, flatten, unflatten)
        return kind

    return register


def choose(condition: Bool[ArrayLike, ""], chosen: State, otherwise: State) -> State:
    """One of two pytrees, in the dtypes of the first."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(jnp.result_type(a)), chosen, otherwise)


def first_that_holds(cases: Mapping[Status, ArrayLike], otherwise: Status) -> Int[Array, "..."]:
    return jnp.select(list(cases.values()), [int(status) for status in cases], int(otherwise))


def over_grid(one: Callable[[Feature, Array, Band], Record], features: Feature, bands: Band) -> Record:
    """Map a function of one feature, sign and band. The result has the axes [features, bands, 2]."""
    by_band = jax.vmap(one, (None, None, 0), axis_name="bands")
    by_sign = jax.vmap(by_band, (None, 0, None), out_axes=1, axis_name="signs")
    return jax.vmap(by_sign, (0, None, None), axis_name="features")(features, jnp.array([-1.0, 1.0]), bands)


def iterate(
    step: Callable[[State], tuple[State, Record]],
    state: State,
    stopped: Callable[[State], Bool[Array, ""]],
    *,
    length: int,
    check_every: int,
    batch: tuple[str, ...],
) -> tuple[State, Record]:
    """Step one problem until all in its batch have stopped. `batch` names the axes of the enclosing vmaps.

    The records get a first axis of `length`, and are NaN past the last step. Asking the whole batch keeps the
    loop's condition unbatched, so that vmap does not copy the records at every check.
    """
    block = max(size for size in range(1, check_every + 1) if length % size == 0)

    def goes_on(carry: tuple[State, Record, Array]) -> Array:
        current, _, taken = carry
        return (taken < length) & (lax.pmax(jnp.logical_not(stopped(current)).astype(jnp.int32), batch) > 0)

    def run_block(carry: tuple[State, Record, Array]) -> tuple[State, Record, Array]:
        current, trace, taken = carry
        current, records = lax.scan(lambda one, _: step(one), current, length=block)
        trace = jax.tree.map(lambda whole, new: lax.dynamic_update_slice_in_dim(whole, new, taken, 0), trace, records)
        return current, trace, taken + block

    _, record = jax.eval_shape(step, state)
    blank = jax.tree.map(lambda figure: jnp.full(length, jnp.nan, figure.dtype), record)
    end, trace, _ = lax.while_loop(goes_on, run_block, (state, blank, jnp.zeros((), int)))
    return end, trace
