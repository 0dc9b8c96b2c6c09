"""Find a cut by halving, in the steps that suit the device. All of them end at the same cut, but for rounding."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

HALVINGS_AT_ONCE = 4
"""On an accelerator, where a step costs a launch however little it computes."""

IsEnough = Callable[[Float[Array, ""]], Bool[Array, ""]]


def _in_steps(is_enough: IsEnough, low: Array, width: Array, halvings: int, at_once: int) -> Float[Array, ""]:
    pieces = 2**at_once

    def narrow(_: Array, span: tuple[Array, Array]) -> tuple[Array, Array]:
        start, piece = span[0], span[1] / pieces
        cuts = start + piece * jnp.arange(1, pieces, dtype=start.dtype)
        passed = is_enough(cuts[0]) if pieces == 2 else jax.vmap(is_enough)(cuts).sum()
        return start + piece * passed.astype(start.dtype), piece

    return lax.fori_loop(0, halvings // at_once, narrow, (low, width))[0]


def highest_cut(is_enough: IsEnough, low: Float[Array, ""], high: Float[Array, ""], halvings: int) -> Float[Array, ""]:
    """The highest of 2^halvings even cuts for which `is_enough` holds, or `low`. It must hold for all lower ones."""
    return lax.platform_dependent(
        low,
        high - low,
        cpu=lambda start, width: _in_steps(is_enough, start, width, halvings, 1),
        default=lambda start, width: _in_steps(is_enough, start, width, halvings, HALVINGS_AT_ONCE),
    )
