"""The integration rule that tree SHAP and integrated gradients share."""

import functools

import numpy as np
from jaxtyping import Float


@functools.lru_cache(maxsize=64)
def quadrature(count: int, dtype: np.dtype) -> tuple[Float[np.ndarray, "count"], Float[np.ndarray, "count"]]:
    """Gauss–Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((nodes + 1) / 2).astype(dtype), (weights / 2).astype(dtype)
