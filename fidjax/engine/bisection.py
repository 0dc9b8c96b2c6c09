"""Find a cut by halving, in the steps that suit the device. All of them end at the same cut, but for rounding."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

HALVINGS_AT_ONCE = 4
"""On an accelerator, where a step costs a launch however little it computes."""

Cuts = Float[Array, "*batch"]
IsEnough = Callable[[Cuts], Bool[Array, "*batch"]]


def _in_steps(is_enough: IsEnough, low: Cuts, width: Cuts, halvings: int, at_once: int) -> Cuts:
    pieces = 2**at_once

    def narrow(_: Array, span: tuple[Array, Array]) -> tuple[Array, Array]:
        start, piece = span[0], span[1] / pieces
        if pieces == 2:
            return jnp.where(is_enough(start + piece), start + piece, start), piece
        passed = jax.vmap(lambda count: is_enough(start + piece * count))(jnp.arange(1, pieces, dtype=start.dtype))
        return start + piece * passed.sum(0).astype(start.dtype), piece

    return lax.fori_loop(0, halvings // at_once, narrow, (low, width))[0]


def highest_cut(is_enough: IsEnough, low: Cuts, high: Cuts, halvings: int) -> Cuts:
    """The highest of 2^halvings even cuts for which `is_enough` holds, or `low`. It must hold for all lower ones."""
    return lax.platform_dependent(
        low,
        high - low,
        cpu=lambda start, width: _in_steps(is_enough, start, width, halvings, 1),
        default=lambda start, width: _in_steps(is_enough, start, width, halvings, HALVINGS_AT_ONCE),
    )
