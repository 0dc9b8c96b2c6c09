"""Lay a forest out leaf by leaf, and explain rows against a whole background with it."""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy.special import beta

from fidjax import runtime
from fidjax.engine.treeleaves import Background, Edges, Leaves, add_leaves, begin_leaves, end_leaves
from fidjax.explainers.trees.paths import Paths
from fidjax.models.trees import Codes

LEAST_FEATURES = 8
"""Shorter paths are padded to this many."""
_CPU_STEP = 1024
"""Leaves times background rows in one step, so that it stays in cache."""
_ACCELERATOR_STEP = 8192
_ACCELERATOR_LAP = 128
_TURN = 2**24
"""Leaves times features times background rows in one call: under a second for a CPU's block."""


def _edges(paths: Paths) -> Edges:
    low, high, missing_passes, in_set = paths.conditions
    fields = paths.column[paths.parent].astype(np.int32), low, high, missing_passes > 0, in_set
    size = runtime.power_of_two(len(low), 4096)
    return Edges._make([*(runtime.padded(field, size) for field in fields), paths.padded_sets()])


def _background(codes: Codes, dtype: np.dtype) -> Background:
    distinct, counts = np.unique(codes.astype(np.int32), axis=0, return_counts=True)
    size = -(-len(distinct) // 16) * 16
    shares = runtime.padded(counts / len(codes), size).astype(dtype)
    return Background(runtime.padded(distinct, size).T, shares)  # type: ignore[arg-type]


def _in_steps(
    paths: Paths, leaves: Int[np.ndarray, "leaves"], features: int, background_rows: int, dtype: np.dtype
) -> Leaves:
    on_cpu = runtime.current().on_cpu
    at_once = runtime.power_of_two_within((_CPU_STEP if on_cpu else _ACCELERATOR_STEP) // background_rows)
    steps = 1 if on_cpu else min(_ACCELERATOR_LAP, runtime.power_of_two(-(-len(leaves) // at_once)))
    laps = -(-len(leaves) // (steps * at_once))
    size = runtime.bucket(laps, 256 if on_cpu else 4) * steps * at_once
    edges = np.full((size, features), paths.void, np.int32)
    edges[: len(leaves)] = paths.edges_above(leaves, features)
    values = runtime.padded(paths.forest.nodes.value[leaves], size)
    counts = np.arange(features + 1)
    weights = np.vstack([np.zeros(features + 1), beta(counts[1:, None], counts + 1)])
    by_lap = edges.reshape(-1, steps, at_once, features), values.reshape(-1, steps, at_once).astype(dtype)
    laps_in_a_turn = max(1, _TURN // (steps * at_once * features * background_rows))
    return Leaves._make([*by_lap, weights.astype(dtype), np.int32(laps), np.int32(laps_in_a_turn)])


class ByLeaves:
    """Leaves are grouped by the number of features on their paths, so that short paths do not pay for long ones."""

    def __init__(self, paths: Paths, background: Codes, dtype: type) -> None:
        self.dtype = np.dtype(dtype)
        self.edges = runtime.Resident(_edges(paths))
        self.background = runtime.Resident(_background(background, self.dtype))
        leaves = paths.leaves()
        leaves = leaves[paths.forest.nodes.value[leaves] != 0]
        buckets = np.array([runtime.bucket(count, LEAST_FEATURES) for count in range(paths.distinct.max() + 1)])
        widths = buckets[paths.distinct[leaves]]
        self.groups = [
            runtime.Resident(_in_steps(paths, leaves[widths == width], width, self.background_rows, self.dtype))
            for width in np.unique(widths).tolist()
        ]

    @property
    def background_rows(self) -> int:
        """The distinct ones, and their padding."""
        return len(self.background.arrays.shares)

    def _of_group(self, codes: Codes, group: runtime.Resident[Leaves]) -> Float[np.ndarray, "rows columns"]:
        leaves = group.arrays
        *_, at_once, features = leaves.last_edges.shape
        bytes_per_row = 2 * self.dtype.itemsize * at_once * (self.background_rows + 2 * features) + 32 * codes.shape[1]
        turns = math.ceil(leaves.lap_count / leaves.laps_in_a_turn)
        return runtime.map_blocks(
            runtime.Turns(begin_leaves, add_leaves, end_leaves, turns),
            len(codes),
            lambda ids: (codes[ids],),
            (group, self.edges, self.background),
            block=runtime.block_size(bytes_per_row, len(codes), 256),
            label=f"Tree SHAP, paths of up to {features} features",
        )

    def __call__(self, codes: Codes) -> Float[np.ndarray, "rows columns"]:
        codes = codes.astype(np.int32)
        return sum((self._of_group(codes, group) for group in self.groups), np.zeros(codes.shape))
