"""Each stage's calls to the device, its waits for a result, and the bytes moved.

The counts are those of an accelerator: its layouts and block sizes are used, with a quarter of a 16 GB card as the
budget. The kernels themselves can run anywhere. A wait is a fetch of results, after which the device is idle.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any
from unittest import mock

import jax
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import fidjax
from benchmarks.common import Figures, main
from fidjax import runtime
from fidjax.pipeline import run
from fidjax.pipeline.changes import run as comparing

STAGES = {
    run: (
        "table_flaws", "explain", "tally", "out_of_fold", "search", "confirm", "findings_stability", "describe",
        "lead_sample", "find_leads",
    ),
    comparing: ("_study", "_investigate"),
}  # fmt: skip
UNDER_WAY = ContextVar("stage", default="other")


def _bytes(tree: Any, kind: type) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree) if isinstance(leaf, kind))


@contextmanager
def counted(budget: int | str = "4GB") -> Iterator[dict[str, Counter]]:
    """By the stage of the audits in the block."""
    counts: dict[str, Counter] = defaultdict(Counter)
    compiled = runtime.blocks.compiled

    def as_stage(name: str, original: Callable[..., Any], *arguments: Any) -> Any:
        token = UNDER_WAY.set(name)
        try:
            return original(*arguments)
        finally:
            UNDER_WAY.reset(token)

    def counting(original: Callable[..., Any], amounts: Callable[[Any], dict[str, int]]) -> Callable[..., Any]:
        def call(first: Any, *others: Any) -> Any:
            counts[UNDER_WAY.get()].update(amounts(first))
            return original(first, *others)

        return call

    def counted_program(*which: Any) -> Callable[..., Any]:
        return counting(compiled(*which), lambda items: {"calls": 1, "bytes up": _bytes(items, np.ndarray)})

    watched = [
        (jax, "device_put", lambda tree: {"bytes up": _bytes(tree, np.ndarray)}),
        (jax, "device_get", lambda tree: {"waits": 1, "bytes down": _bytes(tree, jax.Array)}),
    ]
    with ExitStack() as stack:
        for module, names in STAGES.items():
            staged = {name: functools.partial(as_stage, name.strip("_"), getattr(module, name)) for name in names}
            stack.enter_context(mock.patch.multiple(module, **staged))
        for home, name, amounts in watched:
            stack.enter_context(mock.patch.object(home, name, counting(getattr(home, name), amounts)))
        stack.enter_context(mock.patch.object(runtime.blocks, "compiled", counted_program))
        stack.enter_context(mock.patch.object(runtime.Runtime, "on_cpu", False))
        stack.enter_context(runtime.use(memory=budget))
        yield counts


def audit_traffic(features: int, parts: int, rows_in_a_part: int = 32_000) -> Figures:
    task, rng = fidjax.datasets.planted(parts * rows_in_a_part), np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(len(task.X), features))).add_prefix("x")
    y = X["x0"] * (1 + task.group) + np.sin(X).sum(axis=1) + rng.normal(size=len(X))
    model = HistGradientBoostingRegressor(max_depth=4)
    with counted() as counts:
        fidjax.audit(X, y, sensitive=task.sensitive, model=model, chunk_rows=rows_in_a_part)
    return {
        stage: f"{own['calls']} calls, {own['waits']} waits, "
        f"{own['bytes up'] / 1e6:.1f} MB up, {own['bytes down'] / 1e6:.1f} MB down"
        for stage, own in {**counts, "all": sum(counts.values(), Counter())}.items()
    }


if __name__ == "__main__":
    shapes = (10, 1), (100, 1), (10, 4)
    main("traffic", {f"{f}-features-{p}-parts": functools.partial(audit_traffic, f, p) for f, p in shapes})
