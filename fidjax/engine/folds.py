"""Reductions that a CPU runs at the speed of their terms."""

import functools
from collections.abc import Callable

from jax import lax
from jaxtyping import Array


def folded(combine: Callable[[Array, Array], Array], term: Callable[..., Array], folds: int, *arrays: Array) -> Array:
    """Cut the last axis into equal pieces, and combine their terms. The caller reduces the little that is left.

    Written out, the work fuses into one vectorised loop. A plain reduction takes twice as long.
    """
    pieces = (lax.split(array, [array.shape[-1] // folds] * folds, array.ndim - 1) for array in arrays)
    return functools.reduce(combine, map(term, *pieces))
