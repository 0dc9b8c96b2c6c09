"""Fill the tables of some subtrees, and lay them out for the kernel."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.engine.treeshap import MISSING
from fidjax.engine.treetables import BUNDLE, MAX_BITS, NEVER, Bundles, CategorySets, Tables, TableTests
from fidjax.explainers.trees.patterns import pattern_values, products_by_background, products_by_cover
from fidjax.explainers.trees.subtrees import Subtrees, TableLeaves
from fidjax.models.trees import Codes
from fidjax.runtime import bucket, padded, power_of_two

LEAST_TABLES = 2048
"""Smaller forests are padded to this, and so share one compiled kernel. An accelerator's lanes divide it."""
_ZEROS = 2**MAX_BITS
"""The first entries, which padded columns read."""
_CACHED_ENTRIES = 2**17
"""Leaves are filled in in batches of about this many entries, which stay in a CPU's cache."""


def _frequencies(subtrees: Subtrees, tables: np.ndarray, background: Codes) -> Float[np.ndarray, "tables entries"]:
    """The share of the background at each index of these tables, which have one size."""
    size = 2 ** int(subtrees.bits[tables[0]])
    counts = np.zeros(len(tables) * size)
    for span in runtime.spans(len(background), 256 * len(tables)):
        places = subtrees.indexes(tables, background[span]) + size * np.arange(len(tables))[:, None]
        counts += np.bincount(places.ravel(), minlength=len(counts))
    return counts.reshape(-1, size) / len(background)


def _patterns(wanted: np.ndarray, masks: Int[np.ndarray, "leaves d"], size: int) -> Int[np.ndarray, "leaves size"]:
    """Which of a leaf's features pass, at each index of its table."""
    wrong = np.arange(size, dtype=np.uint16) ^ wanted.astype(np.uint16)[:, None]
    patterns = np.zeros(wrong.shape, np.uint16)
    for feature, mask in enumerate(masks.astype(np.uint16).T):
        patterns |= ((wrong & mask[:, None]) == 0).astype(np.uint16) << feature
    return patterns


def _leaf_entries(
    leaves: TableLeaves, size: int, frequencies: Float[np.ndarray, "leaves size"] | None
) -> Float[np.ndarray, "columns size"]:
    """What these leaves, which have equally many features, add to the column of each."""
    count, is_feature = len(leaves.table), leaves.masks > 0
    masks, shares = (field[is_feature].reshape(count, -1) for field in (leaves.masks, leaves.shares))
    patterns, features = _patterns(leaves.wanted, masks, size), masks.shape[1]
    places = patterns + 2**features * np.arange(count)[:, None]
    if frequencies is None:
        products = products_by_cover(shares)
    else:
        by_pattern = np.bincount(places.ravel(), frequencies.ravel(), count * 2**features)
        products = products_by_background(by_pattern.reshape(count, -1))
    values = pattern_values(products, leaves.value).reshape(features, -1).take(places, axis=1)
    return values.swapaxes(0, 1).reshape(-1, size)


def _fill(
    columns: Float[np.ndarray, "columns size"],
    subtrees: Subtrees,
    tables: Int[np.ndarray, "tables"],
    leaves: TableLeaves,
    background: Codes | None,
) -> None:
    """The columns of some tables of one size, from their leaves."""
    size, place = columns.shape[1], np.searchsorted(tables, leaves.table)
    numbers = (np.cumsum(subtrees.has_column[tables]) - 1).reshape(len(tables), MAX_BITS)
    frequencies = None if background is None else _frequencies(subtrees, tables, background)
    feature_counts = (leaves.masks > 0).sum(1)
    for features in np.unique(feature_counts):
        alike, batch = np.flatnonzero(feature_counts == features), max(1, _CACHED_ENTRIES // (features * size))
        for ids in np.split(alike, range(batch, len(alike), batch)):
            some = TableLeaves(*(field[ids] for field in leaves))
            added = _leaf_entries(some, size, None if frequencies is None else frequencies[place[ids]])
            touched, which = np.unique(numbers[place[ids]][some.masks > 0], return_inverse=True)
            summing = sparse.csc_array((np.ones(len(which)), which, np.arange(len(which) + 1)))
            columns[touched] += summing @ added


def _bundles(table: np.ndarray, start: np.ndarray, feature: Int[np.ndarray, "columns"]) -> Bundles:
    """Each feature's columns, in bundles of which the last is padded."""
    order, counts = np.argsort(feature, kind="stable"), np.bincount(feature)
    bundle_counts = -(-counts // BUNDLE)
    padding = bundle_counts * BUNDLE - counts
    places = np.arange(len(order)) + np.repeat(np.cumsum(padding) - padding, counts)
    tables, starts = np.zeros((2, bundle_counts.sum() * BUNDLE), np.int32)
    tables[places], starts[places] = table[order], start[order]
    features = np.repeat(np.arange(len(counts), dtype=np.int32), bundle_counts)
    return Bundles(tables.reshape(-1, BUNDLE), starts.reshape(-1, BUNDLE), features)  # type: ignore[arg-type]


def _tests(subtrees: Subtrees) -> tuple[TableTests, CategorySets | None]:
    forest, sets = subtrees.paths.forest, subtrees.paths.sets
    low, high, missing_passes, in_set = subtrees.conditions
    column, by_set, memberships = subtrees.column.astype(np.int32), in_set > 0, None
    if by_set.any():
        _, alike = np.unique(np.packbits(sets, axis=1), axis=0, return_inverse=True)
        keys = alike[in_set[by_set]] * len(forest.cuts) + column[by_set]
        _, first, question = np.unique(keys, return_index=True, return_inverse=True)
        asked = column[by_set][first], sets[in_set[by_set][first]]
        memberships = CategorySets(*(padded(field, power_of_two(len(first), 1024)) for field in asked))  # type: ignore[arg-type]
        column[by_set] = len(forest.cuts) + question
    kind = forest.code_type
    bounds = np.where(by_set, 1, low), high.clip(max=np.iinfo(kind).max), np.where(missing_passes, MISSING, NEVER)
    return TableTests(column, *(bound.astype(kind) for bound in bounds)), memberships  # type: ignore[arg-type]


def build_tables(subtrees: Subtrees, background: Codes | None) -> Tables:
    """Of path-dependent values or, given a background's codes, interventional ones."""
    table, bit = np.nonzero(subtrees.has_column)
    # Tables of one size lie together, so that their columns are the rows of one matrix.
    order = np.argsort(subtrees.bits[table], kind="stable")
    table, bit = table[order], bit[order]
    sizes = 2 ** subtrees.bits[table]
    start = _ZEROS + np.cumsum(sizes) - sizes
    entries, leaves = np.zeros(bucket(int(_ZEROS + sizes.sum()), 2**20), np.float32), subtrees.leaves()
    for bits in np.unique(subtrees.bits):
        starts = start[sizes == 2**bits]
        columns = entries[starts[0] : starts[-1] + 2**bits].reshape(len(starts), -1)
        is_inside = subtrees.bits[leaves.table] == bits
        inside = TableLeaves(*(field[is_inside] for field in leaves))
        _fill(columns, subtrees, np.flatnonzero(subtrees.bits == bits), inside, background)
    (tests, memberships), bundles = _tests(subtrees), _bundles(table, start, subtrees.feature[table, bit])
    counts = len(subtrees.roots), len(bundles.feature)
    capacity = power_of_two(counts[0], LEAST_TABLES)
    return Tables(
        TableTests._make(padded(np.asarray(field), capacity) for field in tests),
        memberships,
        Bundles._make(padded(np.asarray(field), power_of_two(counts[1], 4 * capacity)) for field in bundles),
        entries,  # type: ignore[arg-type]
        *np.array(counts, np.int32),
    )
