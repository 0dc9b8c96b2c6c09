"""Tree SHAP of a forest: from tables where they pay, and for the rest by the walk or leaf by leaf."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fidjax import runtime
from fidjax.encoding.profiles import one_of_each
from fidjax.engine.treeshap import tree_shap
from fidjax.engine.treetables import Tables, table_shap
from fidjax.explainers.placing import Values, in_float64
from fidjax.explainers.quadrature import quadrature
from fidjax.explainers.trees.leaves import ByLeaves
from fidjax.explainers.trees.paths import Paths
from fidjax.explainers.trees.plan import Plan, Workload, choose_plan, is_walkable
from fidjax.explainers.trees.schedule import Schedule
from fidjax.explainers.trees.subtrees import Subtrees
from fidjax.explainers.trees.tables import build_tables
from fidjax.models.trees import Codes, Forest

NODES = 8
"""The walk's quadrature nodes at most. A row that does not add up with them is done again, exactly."""
ACCELERATOR_LANES = 128
ACCELERATOR_TABLES = 1024
ACCELERATOR_CORES = 100
"""An estimate. Both kernels are bound by memory, and a card moves about this many times the bytes that a core does."""


def exact_nodes(paths: Paths) -> int:
    return max(1, -(-int(paths.distinct.max()) // 2))


def _quick_nodes(paths: Paths) -> int:
    """An even count, so that more forests share a compiled kernel."""
    return min(NODES, exact_nodes(paths) + exact_nodes(paths) % 2)


def centred(forest: Forest) -> Forest:
    """A forest with the same SHAP values, which float32 can hold under a large offset. Leaves of 0 stay 0."""
    sizes = np.diff([*forest.roots, len(forest.rank)])
    offsets = np.repeat(np.clip(0, *forest.leaf_ranges()), sizes)
    return replace(forest, nodes=forest.nodes._replace(value=forest.nodes.value - offsets))


class Walker:
    """Path-dependent values, by the training cover."""

    def __init__(self, paths: Paths, nodes: int, dtype: type) -> None:
        self.schedule = Schedule(paths, 1 if runtime.current().on_cpu else ACCELERATOR_LANES)
        self.nodes, self.dtype = nodes, np.dtype(dtype)
        self.walk, self.sets = runtime.Resident(self.schedule.walk(dtype)), runtime.Resident(paths.padded_sets())

    def __call__(self, codes: Codes) -> Values:
        codes, slots, lanes = codes.astype(np.int32), self.schedule.slots, len(self.schedule.down)
        bytes_per_row = lanes * self.dtype.itemsize * (2 * (slots + 2) * self.nodes + 3 * codes.shape[1])
        block = runtime.block_size(bytes_per_row, len(codes), 1024)
        shared = self.walk, np.int32(self.schedule.segments), self.sets, *quadrature(self.nodes, self.dtype)
        return runtime.map_blocks(
            tree_shap,
            len(codes),
            lambda ids: (codes[ids],),
            shared,
            block=block,
            fetch=False,
            label="Tree SHAP",
            slots=slots,
        )


def _without_tables(paths: Paths, background: Codes | None, nodes: int, dtype: type) -> Walker | ByLeaves:
    return Walker(paths, nodes, dtype) if background is None else ByLeaves(paths, background, dtype)


def _from_tables(codes: Codes, resident: runtime.Resident[Tables]) -> Values:
    tables = resident.arrays
    lanes = (
        1 if runtime.current().on_cpu else min(ACCELERATOR_TABLES, runtime.power_of_two(int(tables.table_count), 64))
    )
    questions = 0 if tables.memberships is None else len(tables.memberships.column)
    bytes_per_row = 2 * len(tables.tests.column) + 8 * questions + 16 * codes.shape[1] + 32 * lanes
    # The tables have the other half of the budget.
    block = runtime.block_size(2 * bytes_per_row, max(len(codes), 2048), 2048)
    return runtime.map_blocks(
        table_shap,
        len(codes),
        lambda ids: (codes[ids],),
        (resident,),
        block=block,
        blocks_in_a_call=4,
        fetch=False,
        label="Tree SHAP",
        lanes=lanes,
    )


def _mean(forest: Forest, paths: Paths, background: Codes | None) -> float:
    if background is None:
        return float(paths.means()[forest.roots].sum() + np.clip(0, *forest.leaf_ranges()).sum())
    spans = runtime.spans(len(background), 64 * len(forest.roots))
    return float(sum(forest.totals(background[span]).sum() for span in spans) / len(background))


class Planned(NamedTuple):
    """A forest, and how it is to be explained. Nothing is built yet."""

    paths: Paths
    background: Codes | None
    plan: Plan
    mean: float
    """Of the sum of its leaves: by the training cover, or over the background."""

    @classmethod
    def of(cls, forest: Forest, background: Codes | None, rows: int) -> "Planned | None":
        """For about this many rows in all. None if it cannot be done within the memory budget."""
        paths = Paths(centred(forest))
        background_rows = None if background is None else len(np.unique(background, axis=0))
        # The entries are padded by up to a half, and the device has a copy.
        room = min(runtime.current().budget // 6, runtime.current().host_budget // 6, 2**31)
        # An accelerator makes the rows cheaper, but not the tables, which the host builds.
        cores = 1 if runtime.current().on_cpu else ACCELERATOR_CORES
        plan = choose_plan(paths, Workload(rows / cores, background_rows, _quick_nodes(paths), room))
        return None if plan is None else cls(paths, background, plan, _mean(forest, paths, background))


class TreeShap:
    """Path-dependent values or, given a background's codes, interventional ones. They stand at each column's owner."""

    def __init__(self, planned: Planned) -> None:
        self.paths, self.background, plan, _ = planned
        self.tables, self.walker = None, None
        if len(plan.tabled):
            self.tables = runtime.Resident(build_tables(Subtrees(self.paths, plan.tabled), self.background))
        if plan.walked.any():
            rest = Paths(plan.walked_forest(self.paths.forest)) if len(plan.tabled) else self.paths
            self.walker = _without_tables(rest, self.background, _quick_nodes(rest), np.float32)

    def __call__(self, codes: Codes) -> Values:
        codes = runtime.transposed(codes.T)
        if not runtime.current().on_cpu:
            return self._of_rows(codes)
        # Rows on the same side of every threshold have the same values. Only a CPU gains from looking for them.
        as_bytes = pa.Array.from_buffers(pa.binary(codes[0].nbytes), len(codes), [None, pa.py_buffer(codes)])
        index = as_bytes.dictionary_encode().indices.to_numpy()
        if len(distinct := one_of_each(index)) > 0.9 * len(codes):  # copying the values would cost more
            return self._of_rows(codes)
        return self._of_rows(codes[distinct])[index]

    @in_float64()
    def _of_rows(self, codes: Codes) -> Values:
        if self.tables is None:
            return np.zeros(codes.shape) if self.walker is None else self.walker(codes)
        values = _from_tables(codes, self.tables)
        return values if self.walker is None else values.astype(float) + self.walker(codes)

    def exactly(self, codes: Codes) -> Values:
        """Slowly, in float64 and with all the quadrature nodes. Tables have those already."""
        if self.walker is None or not is_walkable(self.paths.forest):
            return self(codes)
        return _without_tables(self.paths, self.background, exact_nodes(self.paths), np.float64)(codes)
