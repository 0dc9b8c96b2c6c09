"""Every kernel on a device against the CPU, with made-up inputs of a realistic size."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

import fidjax
from fidjax import runtime
from fidjax.benchmark.clock import Timed, timed
from fidjax.engine import LinearSettings, cell_grams, cell_sums, least_squares, solve_games, solve_linear
from fidjax.models.deployment import Deployment
from fidjax.models.opening import open_model
from fidjax.notices import collect_notes


class Case(NamedTuple):
    name: str
    run: Callable[[], ArrayLike]
    tolerance: float
    """Of the largest difference, as a share of the largest value."""


def cases(rows: int = 4000, trees: int = 50) -> list[Case]:
    """Between them, these run every kernel."""
    task = fidjax.datasets.planted(rows)
    X, rng = pd.get_dummies(task.X, drop_first=True, dtype=float), np.random.default_rng(0)
    # Deep trees over many columns are walked, since their tables would be too large.
    wide = np.random.default_rng(2).normal(size=(rows, 32))
    forest = RandomForestRegressor(trees, max_features=2, min_samples_leaf=3, random_state=0).fit(wide, task.y)
    booster = HistGradientBoostingRegressor(max_iter=4 * trees, max_depth=5).fit(X, task.y)
    hidden, centre = rng.normal(size=(X.shape[1], 64)) / 8, X.mean().to_numpy()
    profiles, index = np.unique(pd.get_dummies(task.sensitive, dtype=float), axis=0, return_inverse=True)
    noise = rng.normal(size=(rows, 8)) + np.asarray(task.group)[:, None]

    def network(x: Array) -> Array:
        return jnp.tanh((x - centre) @ hidden).sum(1)

    def ranks() -> ArrayLike:
        trees = open_model(forest, pd.DataFrame(wide), None, None, Deployment()).adapter.trees(0)
        return trees.forest.codes(np.resize(wide, (40_000, wide.shape[1])))  # type: ignore[union-attr]

    def games() -> ArrayLike:
        cells = cell_sums(index, noise)
        return solve_games(least_squares(profiles, cells.mass), cells.mass, cells.sums).fid

    def searched(method: str, column: str) -> ArrayLike:
        return fidjax.search(noise, task.sensitive, method=method, sizes="paper").candidates[column]

    def many_attributes() -> ArrayLike:
        flags = np.random.default_rng(1).random((rows, 12)) < 0.5
        return fidjax.search(noise, flags, method="marginal", sizes="auto").candidates["train_fid"]

    def many_levels() -> ArrayLike:
        towns = np.random.default_rng(3).integers(0, 40, rows).astype(str)
        return fidjax.search(noise, {"town": towns}, method="marginal", sizes="auto").candidates["train_fid"]

    def curves() -> ArrayLike:
        options = {"features": X, "checks": (), "method": "marginal", "sizes": "auto"}
        whole, use = (fidjax.search(X * noise[:, :1], task.sensitive, part=part, **options) for part in ("all", "use"))
        return np.append(whole.candidates["fid_values"], use.candidates["train_fid"])

    def flaws() -> ArrayLike:
        return fidjax.audit(task.X.assign(x1=task.X["x1"].mask(task.X["age"] > 60))).flaws["rows"]

    def leads() -> ArrayLike:
        table = task.X.assign(x1=task.X["x1"].mask(task.X["sex"] == "male", task.X["x1"].clip(upper=0)))
        found = fidjax.audit(table, task.y, sensitive=task.sensitive, method="marginal", sizes="auto")
        return np.append(1, found.leads["effect"][:2])

    def linear() -> ArrayLike:
        found = fidjax.audit(X, task.y, sensitive=task.sensitive, notion="linear", linear=LinearSettings(restarts=1))
        return found.candidates.query("feature == 'x2' and direction > 0")["train_fid"]

    def linear_on_arrays() -> ArrayLike:
        return solve_linear(profiles, cell_grams(index, task.X[["x2"]].to_numpy(), task.y.to_numpy())).fid[..., 1]

    # Most kernels run in float32. The local searches can end in neighbouring subgroups when it rounds another way.
    return [
        Case("tree SHAP by the walk", lambda: fidjax.explain(forest, wide), 1e-4),
        Case("tree SHAP leaf by leaf", lambda: fidjax.explain(forest, wide[:500], background=wide[-20:]), 1e-4),
        Case("tree SHAP from tables", lambda: fidjax.explain(booster, X, background=X), 1e-4),
        Case("a forest's ranks", ranks, 0),
        Case("LIME", lambda: fidjax.explain(network, X, "lime"), 1e-4),
        Case("gradients", lambda: fidjax.explain(network, X, "grad"), 1e-4),
        Case("integrated gradients", lambda: fidjax.explain(network, X, "integrated"), 1e-4),
        Case("permutation SHAP", lambda: fidjax.explain(network, X[: rows // 10]), 1e-4),
        Case("cells", lambda: cell_sums(index, noise).sums, 1e-12),
        Case("flaws", flaws, 0),
        Case("leads and their reference model", leads, 0.02),
        Case("curves", curves, 1e-6),
        Case("oracle and game", games, 1e-6),
        Case("sweep and permutation test", lambda: searched("game", "p_adjusted"), 2e-3),
        Case("rules", lambda: searched("rule", "train_fid"), 1e-5),
        Case("rules over many attributes", many_attributes, 1e-5),
        Case("rules over many levels", many_levels, 1e-5),
        Case("stability", lambda: fidjax.search(noise, task.sensitive, method="rule").findings["stability"], 0.11),
        Case("refined thresholds", lambda: searched("threshold", "train_fid"), 0.1),
        Case("LIN-FID", linear, 0.1),
        Case("LIN-FID on arrays", linear_on_arrays, 0.1),
    ]


def difference(ours: ArrayLike, reference: ArrayLike) -> float:
    ours, reference = np.asarray(ours, float), np.asarray(reference, float)
    if (np.isnan(ours) != np.isnan(reference)).any():
        return np.inf
    return float(np.nanmax(np.abs(ours - reference)) / np.nanmax(np.abs(reference)))


class DeviceComparison(NamedTuple):
    kernel: str
    agrees: bool
    allowed: float
    difference: float | None = None
    """None after an error, and where only one side has NaN."""
    first_seconds: float | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    error: str | None = None


def _run(case: Case, device: str) -> Timed[ArrayLike]:
    with runtime.use(device), collect_notes():
        return timed(case.run)


def compare(case: Case, device: str) -> DeviceComparison:
    """Run the case on the device and on the CPU; twice on each, since the first run compiles."""
    try:
        first, second, _, on_cpu = (_run(case, place) for place in (device, device, "cpu", "cpu"))
    except Exception as error:  # the other kernels are still worth checking
        return DeviceComparison(case.name, False, case.tolerance, error=f"{type(error).__name__}: {error}")
    off = difference(second.result, on_cpu.result)
    seconds = first.seconds, second.seconds, on_cpu.seconds
    return DeviceComparison(
        case.name, off <= case.tolerance, case.tolerance, off if np.isfinite(off) else None, *seconds
    )
