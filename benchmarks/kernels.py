"""Each kernel's operations and bytes, against this machine's matrix product and copy.

The counts are by hand, from the shapes that the kernel is really called with during an audit of COMPAS. Bytes
are those that the kernel's steps read and write, whether or not they stay in cache.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import fidjax
from benchmarks.common import Figures, main, paper_forest, task, warm
from fidjax import runtime
from fidjax.engine.chunks import Statistic, sum_powers
from fidjax.engine.importances import Constants, ImportanceColumns, measure_scores
from fidjax.engine.refine import BISECTIONS
from fidjax.engine.sums import Power
from fidjax.engine.treeshap import SEGMENT
from fidjax.engine.treetables import BUNDLE, MAX_BITS


def _tree_shap(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    lanes = len(shared[0].slots) * int(shared[1]) * SEGMENT * len(shared[3])
    return 9 * lanes, 4 * 8 * lanes


def _lime(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    return 4 * shared[1].size * len(shared[2]), 4 * 4 * shared[1].size


def _tables(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    tables, lookups = int(shared[0].table_count), int(shared[0].bundle_count) * BUNDLE
    return 6 * MAX_BITS * tables + 2 * lookups, (2 * MAX_BITS + 2) * tables + 8 * lookups


def _cells(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    rows = int(shared[2]) * static["step_rows"]
    terms = rows * result.shape[1] * len(static["powers"])
    return 3 * terms, 8 * rows + 16 * terms


def _refine(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    (cells, columns), tried = shared[0].shape, int(shared[2].rounds) * shared[2].moves.start.shape[1]
    passes = BISECTIONS + 2
    return tried * cells * 2 * (columns + passes), tried * cells * 4 * (passes + 2)


def _screen(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    (pairs, bins, columns), bands = shared[0].totals.shape, len(shared[3].low)
    scored = int(shared[2].used) * shared[2].conditions.shape[1] * columns
    return 2 * bins * (pairs * columns + scored) + 6 * scored * bands, 4 * scored * (1 + 2 * bands)


def _linfid(own: tuple, shared: tuple, static: dict, result: Any) -> tuple[float, float]:
    grams, steps = shared[0].systems, result.steps.mean()
    width = len(grams.penalty)
    return steps * (4 * grams.sums.size + width**3 / 3 + 4 * width**2), steps * 4 * (
        6 * width**2 + 4 * grams.sums.shape[1]
    )


COUNTS: dict[str, Callable[..., tuple[float, float]]] = {
    "tree_shap": _tree_shap,
    "table_shap": _tables,
    "pool_sums": _lime,
    "power_sums": _cells,
    "refine": _refine,
    "screen": _screen,
    "continue_descents": _linfid,
}
"""A kernel's name → its operations and bytes for one item."""


def _rates() -> tuple[float, float]:
    square, long = jax.numpy.ones((3072, 3072), "float32"), jax.numpy.ones(2**26, "float32")
    product = jax.jit(lambda a: jax.numpy.matmul(a, a, precision="highest"))
    copy = jax.jit(lambda a, out: a + 1, donate_argnums=1, keep_unused=True)
    held = [long + 0]

    def copying() -> None:
        held[0] = copy(long, held[0]).block_until_ready()

    return 2 * 3072**3 / warm(lambda: product(square).block_until_ready(), 3)[1], 2 * long.nbytes / warm(copying, 5)[1]


def roofline() -> Figures:
    one, forest, original = task("compas-r"), paper_forest("compas-r"), runtime.map_blocks
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))

    def counting(kernel: Any, count: int, take: Any, shared: tuple = (), **options: Any) -> Any:
        start = time.perf_counter()
        result = original(kernel, count, take, shared, **options)
        if (name := getattr(kernel, "advance", kernel).__name__) in COUNTS:
            seconds = time.perf_counter() - start
            arrays = [own.arrays if isinstance(own, runtime.Resident) else own for own in shared]
            each = COUNTS[name](take(np.zeros(1, int)), arrays, options, result)
            totals[name] += [count * each[0], count * each[1], seconds]
        return result

    values = np.random.default_rng(0).normal(size=(50, 1_000_000)).T
    booster = HistGradientBoostingRegressor(max_depth=6, early_stopping=False)
    booster.fit(values[:20_000], np.sin(values[:20_000]).sum(1))
    with mock.patch.object(runtime, "map_blocks", counting):
        for _ in range(2):  # the first pass compiles
            totals.clear()
            fidjax.search(fidjax.explain(forest, one.X), one.sensitive)
            fidjax.explain(forest, one.X, "lime")
            fidjax.audit(one.X, one.y, sensitive=one.sensitive, notion="linear", checks=(), sizes="paper")
            del totals["power_sums"]  # COMPAS is too small to show it, or the tables
            totals.pop("table_shap", None)
            fidjax.explain(booster, values[:100_000])
            statistic = Statistic(measure_scores, ImportanceColumns(values.T), Constants(np.zeros((50, 2))))
            sum_powers(statistic, np.arange(len(values)) % 400, 400, np.ones(len(values)), (Power(1, 1),))
    flops, copies = _rates()
    figures = {"matrix_product_gflops": flops / 1e9, "copy_gb_per_second": copies / 1e9}
    for name, (operations, moved, seconds) in totals.items():
        figures[name] = (
            f"{seconds:.2f} s; {operations / 1e9:.3g} G operations, {operations / seconds / flops:.1%} of the "
            f"product's rate; {moved / 1e9:.3g} GB, {moved / seconds / copies:.0%} of the copy's"
        )
    return figures


if __name__ == "__main__":
    main("kernels", {"roofline": roofline})
