"""A user's JAX function as a program for one row, in its own precision and with its weights as arguments.

As constants, weights would be copied into every kernel that is compiled, and for every device.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from fidjax import runtime


@dataclass(frozen=True, eq=False)
class Traced:
    """Each is a new one to JAX's cache: the function may close over weights that have changed since."""

    function: Callable[[Array], Array]
    width: int
    x64: bool

    @property
    def dtype(self) -> type:
        return np.float64 if self.x64 else np.float32

    @cached_property
    def program(self) -> ClosedJaxpr:
        with jax.enable_x64(self.x64), jax.default_matmul_precision("highest"), runtime.without_mesh():
            row = jax.ShapeDtypeStruct((self.width,), self.dtype)
            return jax.make_jaxpr(lambda x: jnp.ravel(self.function(x[None])) * 1.0)(row)

    @cached_property
    def _weights(self) -> runtime.Resident[list[Array]]:
        return runtime.Resident(self.program.consts)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker traces it again."""
        return Traced, (self.function, self.width, self.x64)

    def bound(self, column: int | None = None) -> jax.tree_util.Partial:
        """The function of a batch of rows that gives this one of its columns, or all."""
        return jax.tree_util.Partial(_Outputs(self, column), self._weights)


@dataclass(frozen=True)
class _Outputs:
    traced: Traced
    column: int | None

    @property
    def x64(self) -> bool:
        return self.traced.x64

    def __call__(self, weights: list[Array], rows: Float[Array, "rows features"]) -> Float[Array, "rows *classes"]:
        (values,) = jax.vmap(jaxpr_as_fun(ClosedJaxpr(self.traced.program.jaxpr, weights)))(
            rows.astype(self.traced.dtype)
        )
        return values if self.column is None else values[:, self.column]
