"""Tree SHAP by Gauss–Legendre quadrature.

For a leaf with value v, let z_k be the cover share of feature k's splits on its path and s_k be 1 if the
row satisfies them all. With f_k(t) = z_k + t(s_k − z_k),

    φ_j = Σ_leaves v (s_j − z_j) ∫₀¹ Π_{k≠j} f_k(t) dt.

Each split is visited twice. On the way down it gets the product of f over the path above it. On the way
up it gets the sum, over the leaves below it, of v times the rest of the product, and credits its feature.
One step of the scan does one visit of each kind, so the loop has no branch.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

SEGMENT = 512
"""Steps whose quadrature tables are in memory at once."""

MISSING = -1
"""The code of a missing value. Other codes are ranks among the model's thresholds, or category numbers."""


class Walk(NamedTuple):
    """The steps of a walk over some trees.

    A step names three edges: the one into the split going down, and the two out of the split going up. It
    has five tests, since each of the two splits also needs its feature's state before it: before and after
    the edge going down, then before the split going up and after each of its edges.
    """

    slots: Int[Array, "*steps 8"]
    """Down: feature, parent's product, own product. Up: feature, own product, two child sums, own sum."""
    tests: Int[Array, "*steps 5 4"]
    """Lowest code, highest code, whether a missing value passes, and the row of `sets` (0 for none)."""
    cover: Float[Array, "*steps 5"]
    """z for each test."""
    values: Float[Array, "*steps 2"]
    """A child's value if it is a leaf, else 1."""


def _edge_tables(
    before: Float[Array, "steps"], after: Float[Array, "steps"], t: Float[Array, "q"]
) -> tuple[Float[Array, "steps 3 q"], Float[Array, "steps 2 q"]]:
    """f_new / f_old for a row that passes, fails here or failed before; and the first two's credits."""
    before, after = before[:, None], after[:, None]
    old = before + t * (1 - before)
    passes, fails = (after + t * (1 - after)) / old, after * (1 - t) / old
    failed = jnp.broadcast_to(after / jnp.where(before > 0, before, 1), passes.shape)
    # The credit is d/dt of the ratio, which is (s_new − z_new)/f_new − (s_old − z_old)/f_old times it.
    credits = (before - after) / old**2, -after / old**2
    return jnp.stack([passes, fails, failed], 1), jnp.stack(credits, 1)


def _tables(walk: Walk, t: Float[Array, "q"], weights: Float[Array, "q"]) -> Float[Array, "steps 13 q"]:
    parts = [_edge_tables(walk.cover[:, 0], walk.cover[:, 1], t)[0]]
    for child in range(2):
        ratio, credit = _edge_tables(walk.cover[:, 2], walk.cover[:, 3 + child], t)
        value = walk.values[:, child, None, None]
        parts += [ratio * value, credit * value * weights]
    return jnp.concatenate(parts, 1)


def _at(array: Shaped[Array, "n *rest"], index: Int[Array, ""]) -> Shaped[Array, "*rest"]:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _at_node(array: Float[Array, "slots q rows"], slot: Int[Array, ""], q: int) -> Float[Array, "rows"]:
    """In one slice. XLA does not vectorise a sum over slices of slices."""
    start = slot, jnp.int32(q), jnp.int32(0)
    return lax.dynamic_slice(array, start, (1, 1, array.shape[2]), allow_negative_indices=False)[0, 0]


def _put(array: Array, index: Int[Array, ""], value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def _walk_lane(
    codes: Int[Array, "features rows"],
    walk: Walk,
    segments: Int[Array, ""],
    sets: Shaped[Array, "sets codes"] | None,
    t: Float[Array, "q"],
    weights: Float[Array, "q"],
    slots: int,
) -> Float[Array, "features rows"]:
    def passes(code: Int[Array, "rows"], test: Int[Array, "4"]) -> Array:
        inside = (code >= test[0]) & (code <= test[1])
        if sets is not None:
            inside &= _at(sets, test[3])[jnp.clip(code, 0, sets.shape[1] - 1)]
        return jnp.where(code == MISSING, test[2] > 0, inside)

    def step(state: tuple[Array, ...], inputs: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        products, sums, phi, total, waiting = state
        slot, test, table = inputs
        # The last step's sum is stored only now: XLA copies a buffer that is written while still being read.
        sums = _put(sums, waiting, total)
        table = table[:, :, None]

        code = _at(codes, slot[0])
        ratio = jnp.where(passes(code, test[1]), table[0], jnp.where(passes(code, test[0]), table[1], table[2]))
        products = _put(products, slot[2], _at(products, slot[1]) * ratio)

        code = _at(codes, slot[3])
        alive, left, right = (passes(code, test[k]) for k in (2, 3, 4))
        below_left, below_right = _at(sums, slot[5]), _at(sums, slot[6])
        total = below_left * jnp.where(left, table[3], jnp.where(alive, table[4], table[5]))
        total += below_right * jnp.where(right, table[8], jnp.where(alive, table[9], table[10]))

        def credit(q: int) -> Float[Array, "rows"]:
            of_left = _at_node(sums, slot[5], q) * jnp.where(left, table[6, q], table[7, q])
            of_right = _at_node(sums, slot[6], q) * jnp.where(right, table[11, q], table[12, q])
            return _at_node(products, slot[4], q) * (of_left + of_right)

        # Written out, the sum over q fuses with the rest; as a reduction it would be a kernel of its own.
        gain = jnp.where(alive, sum(map(credit, range(len(t)))), 0)
        return (products, sums, _put(phi, slot[3], gain + _at(phi, slot[3])), total, slot[7]), None

    def segment(index: Int[Array, ""], state: tuple[Array, ...]) -> tuple[Array, ...]:
        part = jax.tree.map(lambda array: _at(array, index), walk)
        return lax.scan(step, state, (part.slots, part.tests, _tables(part, t, weights)))[0]

    # Slot 0 stays 1: the product above a root, and the sum below a leaf.
    ones = jnp.ones((slots, len(t), codes.shape[1]), t.dtype)
    start = ones, ones, jnp.zeros(codes.shape, t.dtype), ones[0], jnp.int32(0)
    return lax.fori_loop(0, segments, segment, start)[2]


def tree_shap(
    codes: Int[Array, "rows features"],
    walk: Walk,
    segments: Int[Array, ""],
    sets: Shaped[Array, "sets codes"] | None,
    t: Float[Array, "q"],
    weights: Float[Array, "q"],
    *,
    slots: int,
) -> Float[Array, "rows features"]:
    """SHAP values of a block of rows. `walk` has the axes [lanes, segments, SEGMENT].

    One lane is the CPU's layout: its state stays in cache. Many lanes walk that many groups of trees in
    lockstep, which gives an accelerator enough work in each step.
    """

    def lane(steps: Walk) -> Float[Array, "features rows"]:
        return _walk_lane(codes.T, steps, segments, sets, t, weights, slots)

    if len(walk.slots) == 1:
        return lane(jax.tree.map(lambda array: array[0], walk)).T
    return jax.vmap(lane)(walk).sum(0).T
