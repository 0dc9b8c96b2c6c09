"""Tree SHAP from tables.

A few yes/no tests decide all that a subtree adds to a row's values. Their answers are the bits of an index into the
subtree's table, which has one column for each feature that the tests are about. A row's value of a feature is the sum
of its entries in that feature's columns. No step waits for another's result.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt16

from fidjax.engine.treeshap import MISSING

MAX_BITS = 12
"""The tests of one table."""
BUNDLE = 4
"""Columns of one feature that are added in one operation."""
NEVER = MISSING - 1
"""A code that no value has."""

Record = TypeVar("Record", "TableTests", "Bundles")


class TableTests(NamedTuple):
    """A test passes if the code lies from `low` to `high`, or is `also`."""

    column: Int[Array, "*tables bits"]
    """Of the codes. The answers to the `CategorySets` follow as further columns."""
    low: Int[Array, "*tables bits"]
    high: Int[Array, "*tables bits"]
    also: Int[Array, "*tables bits"]
    """`MISSING` if a missing value passes, or else `NEVER`."""


class CategorySets(NamedTuple):
    """Whether a category is in a set. Tables share these answers, and their tests of numbers do not pay for them."""

    column: Int[Array, "questions"]
    members: Bool[Array, "questions codes"]


class Bundles(NamedTuple):
    table: Int[Array, "*bundles columns"]
    start: Int[Array, "*bundles columns"]
    """Where each column begins in the entries."""
    feature: Int[Array, "*bundles"]


class Tables(NamedTuple):
    """A forest's lookup tables, padded to a few shapes. A padded column reads zeros."""

    tests: TableTests
    memberships: CategorySets | None
    bundles: Bundles
    entries: Float[Array, "entries"]
    table_count: Int[Array, ""]
    bundle_count: Int[Array, ""]


def _at(array: Shaped[Array, "n *rest"], index: Int[Array, ""]) -> Shaped[Array, "*rest"]:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _with_memberships(codes: Int[Array, "columns rows"], memberships: CategorySets) -> Int[Array, "more rows"]:
    asked = codes[memberships.column]
    answers = jnp.take_along_axis(memberships.members, jnp.maximum(asked, 0), 1, mode="clip")
    return jnp.concatenate([codes, jnp.where(asked == MISSING, asked, answers.astype(codes.dtype))])


def _index(codes: Int[Array, "columns rows"], tests: TableTests) -> UInt16[Array, "rows"]:
    """Each row's place in one table."""
    index = jnp.zeros(codes.shape[1], jnp.uint16)
    for bit in range(MAX_BITS):
        code = _at(codes, tests.column[bit])
        passes = ((code >= tests.low[bit]) & (code <= tests.high[bit])) | (code == tests.also[bit])
        index |= passes.astype(jnp.uint16) << bit
    return index


def _bundle_sum(
    indexes: UInt16[Array, "tables rows"], entries: Float[Array, "entries"], bundle: Bundles
) -> Float[Array, "rows"]:
    # Written out, the sum fuses with the lookups; as a reduction it would be a kernel of its own.
    total = jnp.zeros(indexes.shape[1], entries.dtype)
    for column in range(BUNDLE):
        places = bundle.start[column] + _at(indexes, bundle.table[column]).astype(jnp.int32)
        total += entries.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return total


def _in_step(
    function: Callable[[Record], Array], records: Record, step: Int[Array, ""], lanes: int
) -> Shaped[Array, "lanes rows"]:
    """`function` of each of one step's records."""
    if lanes == 1:
        return function(jax.tree.map(lambda field: _at(field, step), records))[None]
    return jax.vmap(function)(jax.tree.map(lambda field: lax.dynamic_slice_in_dim(field, step * lanes, lanes), records))


def table_shap(codes: Int[Array, "rows columns"], tables: Tables, *, lanes: int) -> Float[Array, "rows columns"]:
    """SHAP values of a block of rows. A step takes `lanes` tables or bundles: one on a CPU, many on an accelerator."""
    by_column = codes.T if tables.memberships is None else _with_memberships(codes.T, tables.memberships)

    def find(step: Int[Array, ""], indexes: Array) -> Array:
        found = _in_step(lambda tests: _index(by_column, tests), tables.tests, step, lanes)
        return lax.dynamic_update_slice_in_dim(indexes, found, step * lanes, 0, allow_negative_indices=False)

    empty = jnp.zeros((len(tables.tests.column), len(codes)), jnp.uint16)
    indexes = lax.fori_loop(0, -(-tables.table_count // lanes), find, empty)

    def add(step: Int[Array, ""], phi: Array) -> Array:
        sums = _in_step(lambda bundle: _bundle_sum(indexes, tables.entries, bundle), tables.bundles, step, lanes)
        if lanes > 1:
            return phi.at[lax.dynamic_slice_in_dim(tables.bundles.feature, step * lanes, lanes)].add(sums)
        feature = _at(tables.bundles.feature, step)
        total = _at(phi, feature) + sums[0]
        return lax.dynamic_update_index_in_dim(phi, total, feature, 0, allow_negative_indices=False)

    return lax.fori_loop(0, -(-tables.bundle_count // lanes), add, jnp.zeros(codes.shape[::-1], tables.entries.dtype)).T
