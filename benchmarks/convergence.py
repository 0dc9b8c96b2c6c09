"""How fast the game converges, by data set, band, step rule and oracle. To extend it, add to a table below."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fidjax
from benchmarks.common import RESULTS, Figures, main, task, warm
from fidjax import engine

DATA_SETS = "planted", "student", "compas-r", "folktables"
FEATURES = 5
ROUNDS = 5000
GAPS = 0.5, 0.05
"""As multiples of μ·α_L; the paper stops at 0.05."""
STEP_RULES = {
    "default": engine.GameSettings(),
    "no restarts": engine.GameSettings(restart=0),
    "constant": engine.GameSettings(bound=2.0, rate=2.0, decay=0.0, restart=0),
    "paper": engine.PAPER_GAME,
}
ORACLES: dict[str, Callable[[np.ndarray, np.ndarray], engine.Oracle]] = {
    "least squares": engine.least_squares,
    "any set of cells": lambda profiles, mass: jnp.greater,
}


def _cells(name: str) -> tuple[np.ndarray, engine.Cells, np.ndarray]:
    one = task(name)
    path = RESULTS / "cache" / f"{name}-default-shap.parquet"
    if not path.exists():
        fidjax.write_importances(path, one.X, one.y)
    values = pd.read_parquet(path)
    values = values[values.abs().mean().nlargest(FEATURES).index].to_numpy()
    profiles, index = np.unique(pd.get_dummies(one.sensitive, dtype=float), axis=0, return_inverse=True)
    return profiles, engine.cell_sums(index, values), np.abs(values).mean(0)


def measure(name: str) -> Figures:
    """A record for each step rule, oracle and band. Times are the batch's, so they are shared by its games."""
    profiles, cells, scale = _cells(name)
    records, marks = [], np.unique(np.geomspace(1, ROUNDS, 40).astype(int)) - 1
    for oracle_name, build in ORACLES.items():
        solve = partial(
            engine.solve_games, build(profiles, cells.mass), cells.mass, cells.sums, scale=scale, trace=True
        )
        for rule, settings in STEP_RULES.items():
            result, seconds, compiling = warm(partial(solve, settings=replace(settings, rounds=ROUNDS, tolerance=0)))
            for at, (low, high) in enumerate(engine.PAPER_BANDS):
                # A game that reaches a gap of exactly 0 stops, and stays there.
                gap, fid, size = (
                    pd.DataFrame((field[:, at] / unit).reshape(-1, ROUNDS).T).ffill().to_numpy()
                    for field, unit in zip(
                        (result.trace.gap, result.trace.fid * [[-1], [1]], result.trace.size),
                        (scale[:, None, None] * low, scale[:, None, None], 1),
                        strict=True,
                    )
                )
                record = {"oracle": oracle_name, "rule": rule, "band": [low, high], "compile_seconds": compiling}
                for wanted in GAPS:
                    reached = (gap <= wanted).any(0)
                    rounds = float(np.median((gap <= wanted).argmax(0)[reached] + 1)) if reached.any() else None
                    record[f"gap {wanted}"] = {
                        "share": reached.mean(),
                        "rounds": rounds,
                        "seconds": rounds and rounds * seconds / ROUNDS,
                    }
                feasible = np.where((size >= 0.95 * low) & (size <= 1.05 * high), np.nan_to_num(fid), 0)
                path = {
                    "seconds": (marks + 1) * seconds / ROUNDS,
                    "gap": np.median(gap[marks], 1),
                    "fid": feasible[marks].mean(1),
                }
                records.append(record | {key: values.tolist() for key, values in path.items()})
    shares = pd.DataFrame([(r["oracle"], r["rule"], r["gap 0.05"]["share"]) for r in records]).groupby([0, 1])[2].mean()
    return {"records": records, **{f"share that reaches 0.05: {o}, {r}": share for (o, r), share in shares.items()}}


def plot(results: dict[str, Figures]) -> None:
    figure = Figure((4 * len(results), 6), layout="constrained")
    for (name, result), axes in zip(results.items(), figure.subplots(2, len(results), squeeze=False).T, strict=True):
        for (oracle, rule), group in pd.DataFrame(result["records"]).groupby(["oracle", "rule"]):
            style = {"color": f"C{list(STEP_RULES).index(rule)}", "dashes": (3, 2 * list(ORACLES).index(oracle))}
            for ax, key in zip(axes, ("gap", "fid"), strict=True):
                ax.plot(group["seconds"].iloc[0], np.median(group[key].tolist(), 0), label=f"{rule}, {oracle}", **style)
        axes[0].set(title=name, xscale="log", yscale="log", ylabel="median gap / μ·α_L")
        axes[1].set(xscale="log", xlabel="seconds for the batch", ylabel="FID / μ of mixtures near the band")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(results), frameon=False)
    figure.savefig(RESULTS / "convergence" / "convergence.png", dpi=110)


if __name__ == "__main__":
    plot(main("convergence", {name: partial(measure, name) for name in DATA_SETS}))
