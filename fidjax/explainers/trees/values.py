"""Tree SHAP of a forest, checked against the model's own output."""

import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.engine.treeshap import Walk, tree_shap
from fidjax.errors import InputError
from fidjax.explainers.trees.schedule import Schedule
from fidjax.models.trees import Forest

NODES = 8
"""Quadrature nodes of the first attempt. A row that does not add up is done again, exactly."""
TOLERANCE = 2e-5
"""Of the sum of the values, as a share of how far the forest's output can be from its mean."""
ACCELERATOR_LANES = 128


def quadrature(count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((nodes + 1) / 2).astype(dtype), (weights / 2).astype(dtype)


class TreeShap:
    """Path-dependent values or, given a background's codes, interventional ones."""

    def __init__(self, forest: Forest, background: Int[np.ndarray, "b features"] | None = None) -> None:
        self.schedule = Schedule(forest, 1 if runtime.current().on_cpu else ACCELERATOR_LANES)
        self.exact = max(1, -(-self.schedule.distinct // 2))
        self.starts: list[np.ndarray | None] = [None]
        self.shares = np.ones(1)
        if background is not None:
            starts, counts = np.unique(background, axis=0, return_counts=True)
            self.starts, self.shares = list(starts), counts / len(background)
        self.walks = self._walks(np.float32)
        self.expected = float(self.shares @ [expected for _, expected in self.walks])
        leaves = np.where(forest.nodes.left < 0, forest.nodes.value, np.nan)
        self.reach = float((np.fmax.reduceat(leaves, forest.roots) - np.fmin.reduceat(leaves, forest.roots)).sum()) / 2

    def _walks(self, dtype: type) -> list[tuple[Walk, float]]:
        return [self.schedule.walk(self.schedule.shares(start), dtype) for start in self.starts]

    def _values(self, codes: np.ndarray, walks: list[tuple[Walk, float]], nodes: int) -> np.ndarray:
        schedule, dtype = self.schedule, walks[0][0].cover.dtype
        each = len(schedule.down) * dtype.itemsize * (2 * schedule.slots * nodes + 2 * codes.shape[1])
        block, total = runtime.block_size(each, len(codes), 512), np.zeros(codes.shape)
        label = "Tree SHAP" if len(walks) == 1 else None
        for share, (walk, _) in zip(self.shares, walks, strict=True):
            shared = walk, np.int32(schedule.segments), schedule.sets, *quadrature(nodes, dtype)
            total += share * runtime.map_blocks(
                tree_shap, len(codes), lambda ids: (codes[ids],), shared, block=block, label=label, slots=schedule.slots
            )
        return total

    def __call__(
        self, codes: Int[np.ndarray, "rows features"], output: Float[np.ndarray, "rows"], constant: float
    ) -> Float[np.ndarray, "rows features"]:
        """`constant` is what the model's output adds to the sum of the leaves."""
        codes = np.ascontiguousarray(codes)
        # Rows on the same side of every threshold have the same values.
        _, first, index = np.unique(codes.view(f"V{codes[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
        codes, wanted = codes[first], output[first] - constant - self.expected

        def off(values: np.ndarray) -> np.ndarray:
            return ~(np.abs(values.sum(1) - wanted) <= TOLERANCE * self.reach + 1e-12 * np.abs(output).max())

        values = self._values(codes, self.walks, min(NODES, self.exact + self.exact % 2))
        if (again := off(values)).any():
            values[again] = self._values(codes[again], self._walks(np.float64), self.exact)
        if (wrong := off(values)).any():
            raise InputError(
                f"The tree SHAP values of {wrong.sum():,} rows do not add up to the model's output, so it does not "
                "predict as its trees do. Pass its predict method as the model, to use permutation SHAP."
            )
        return values[index]
