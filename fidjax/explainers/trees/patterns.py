"""A leaf's SHAP values for every pattern of passing and failing its features.

Bit k of a pattern s says whether a row passes all the splits on feature k above the leaf. With z the same for an
absent feature, and f(s, z) = z + t(s − z), let G(s) be the mean over z of Π_k f(s_k, z_k). Then a leaf of value 1 has

    φ_j = −∫ G(s) / (1 − t) dt                              if the row fails feature j,
    φ_j = ∫ G(s) / t − G(s without j) / (t(1 − t)) dt       if it passes.

Path-dependent and interventional values differ only in G.
"""

import numpy as np
from jaxtyping import Float

from fidjax.explainers.quadrature import quadrature

Products = Float[np.ndarray, "nodes leaves patterns"]


def _nodes(features: int) -> tuple[Float[np.ndarray, "nodes"], Float[np.ndarray, "nodes"]]:
    """Enough to be exact."""
    return quadrature(max(1, -(-features // 2)), np.dtype(float))


def products_by_cover(shares: Float[np.ndarray, "leaves features"]) -> Products:
    """An absent feature passes with its share of the training rows, whatever the others do."""
    t = _nodes(shares.shape[1])[0][:, None, None]
    products = np.ones((len(t), len(shares), 1))
    for share in shares.T[..., None]:
        products = np.concatenate([products * (share * (1 - t)), products * (share + t * (1 - share))], -1)
    return products


def products_by_background(frequencies: Float[np.ndarray, "leaves patterns"]) -> Products:
    """From the share of the background that has each pattern. The product factorises, so one feature goes at a time."""
    features = frequencies.shape[1].bit_length() - 1
    t = _nodes(features)[0][:, None, None]
    products = np.repeat(frequencies[None], len(t), 0)
    for feature in range(features):
        pairs = products.reshape(len(t), -1, 2, 2**feature)
        fails, passes = pairs[:, :, 0], pairs[:, :, 1]
        pairs[:, :, 0], pairs[:, :, 1] = (1 - t) * passes, t * fails + passes
    return products


def pattern_values(products: Products, value: Float[np.ndarray, "leaves"]) -> Float[np.ndarray, "d leaves patterns"]:
    _, leaves, patterns = products.shape
    features = patterns.bit_length() - 1
    t, weights = _nodes(features)
    over_t, over_rest = (np.tensordot(weights / divisor, products, 1) * value[:, None] for divisor in (t, 1 - t))
    over_both = over_t + over_rest
    values = np.empty((features, leaves, patterns))
    for feature in range(features):
        by_bit = leaves, -1, 2, 2**feature
        of_feature = values[feature].reshape(by_bit)
        of_feature[:, :, 0] = -over_rest.reshape(by_bit)[:, :, 0]
        of_feature[:, :, 1] = over_t.reshape(by_bit)[:, :, 1] - over_both.reshape(by_bit)[:, :, 0]
    return values
