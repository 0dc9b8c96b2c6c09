"""Speed, each case beside its peer. A peer that is timed on a sample says so."""

import tempfile
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import fidjax
from benchmarks.common import (
    Figures,
    data_folder,
    forest_shap,
    held_out,
    in_process,
    main,
    paper_forest,
    task,
    timed,
    warm,
)
from benchmarks.references import linear_gradient
from fidjax import engine


def _shap_seconds(name: str, rows: int) -> float:
    """For one row."""
    import shap

    explainer, X = shap.TreeExplainer(paper_forest(name)), task(name).X
    return timed(lambda: explainer.shap_values(X[:rows], check_additivity=False))[1] / rows


def tree_shap() -> Figures:
    X, forest = task("compas-r").X, paper_forest("compas-r")
    values, seconds, compiling = warm(lambda: fidjax.explain(forest, X))
    mean = np.mean([tree.tree_.value[0, 0, 1] for tree in forest.estimators_])
    figures = {
        "seconds": seconds,
        "compile_seconds": compiling,
        "ms_per_row": 1000 * seconds / len(X),
        "largest_additivity_error": np.abs(values.sum(axis=1) + mean - forest.predict_proba(X)[:, 1]).max(),
        "shap_ms_per_row (20 rows)": 1000 * (theirs := _shap_seconds("compas-r", 20)),
        "times_shap": theirs * len(X) / seconds,
    }
    try:
        import shapiq
    except ImportError:
        return figures | {"shapiq": "not installed; it needs Python 3.12"}
    explainer, rows = shapiq.TreeExplainer(forest, index="SV", max_order=1, class_index=1), X.to_numpy(float)[:100]
    explainer.explain(rows[0])
    theirs = timed(lambda: explainer.explain_X(rows))[1] / len(rows)
    return figures | {"shapiq_ms_per_row (100 rows)": 1000 * theirs, "times_shapiq": theirs * len(X) / seconds}


def interventional() -> Figures:
    """Exact values against 100 background rows. Our own estimate is timed too, since a user may choose it."""
    import shap

    X, forest = task("compas-d").X, paper_forest("compas-d")
    background, rows = X.sample(100, random_state=0), X[:200]
    values, seconds = timed(lambda: fidjax.explain(forest, X, background=background))
    estimating = timed(lambda: fidjax.explain(lambda table: forest.predict(table), X, background=background))[1]
    explainer = shap.TreeExplainer(forest, background)
    theirs, their_seconds = timed(lambda: explainer.shap_values(rows, check_additivity=False))
    change = forest.predict(rows) - forest.predict(background).mean()
    return {
        "explainer": values.attrs["fidjax"]["explainer"],
        "ms_per_row": 1000 * seconds / len(X),
        "permutation_ms_per_row": 1000 * estimating / len(X),
        "shap_ms_per_row (200 rows)": 1000 * their_seconds / len(rows),
        "largest_additivity_error": np.abs(values[: len(rows)].sum(axis=1) - change).max(),
        "shaps_largest_additivity_error": np.abs(theirs.sum(axis=1) - change).max(),
        "largest_difference_from_shap": np.abs(values[: len(rows)] - theirs).max(axis=None),
    }


def games() -> Figures:
    one, train = task("compas-r"), ~held_out(task("compas-r"))
    values, S = (
        forest_shap("compas-r")[0].to_numpy()[train],
        pd.get_dummies(one.sensitive, dtype=float).to_numpy()[train],
    )
    profiles, index = np.unique(S, axis=0, return_inverse=True)
    cells, scale = engine.cell_sums(index, values), np.abs(values).mean(0)
    oracle = engine.least_squares(profiles, cells.mass)

    def solve(settings: engine.GameSettings) -> engine.GameResult:
        return engine.solve_games(oracle, cells.mass, cells.sums, scale=scale, settings=settings)

    full, seconds, compiling = warm(lambda: solve(replace(engine.GameSettings(), tolerance=0)), 5)
    default = solve(engine.GameSettings())
    refit = timed(lambda: [LinearRegression().fit(S, values[:, 0] + t).predict(S) for t in range(1000)])[1] / 1000
    return {
        "games": full.status.size,
        "seconds": seconds,
        "compile_seconds": compiling,
        "refit_ms_per_round (1,000 rounds, one refit each)": 1000 * refit,
        "times_refitting": refit * full.status.size * 5000 / seconds,
        "share_converged": (default.status == engine.GameStatus.CONVERGED).mean(),
        "share_converged_with_the_papers_constants": (solve(engine.PAPER_GAME).status == 0).mean(),
    }


def cold_audit() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        words = ["demo", "compas-r", "--forest", "--out", folder, *(["--data", data_folder()] if data_folder() else [])]
        code = f"import sys; from fidjax.cli.main import main; sys.argv[1:] = {words!r}; main()"
        cold, again = (in_process(code, FIDJAX_CACHE=folder) for _ in range(2))
    theirs = _shap_seconds("compas-r", 20) * len(task("compas-r").X)
    return {
        **cold,
        "seconds_with_the_compilation_cache": again["process_seconds"],
        "shap_seconds (from 20 rows)": theirs,
        "times_shap": theirs / cold["process_seconds"],
    }


def report() -> Figures:
    """The first in a process, once matplotlib is imported."""
    import fidjax.report.page

    one, importances = task("compas-r"), forest_shap("compas-r")[0]
    options = {"model": paper_forest("compas-r"), "importances": importances, "holdout": held_out(one)}
    audit = fidjax.audit(one.X, one.y, sensitive=one.sensitive, **options)
    with tempfile.TemporaryDirectory() as folder:
        seconds = timed(lambda: audit.report(f"{folder}/report.html"))[1]
        return {"seconds": seconds, "pictures": Path(folder, "report.html").read_text().count("<img")}


def lime() -> Figures:
    one, forest = task("compas-r"), paper_forest("compas-r")
    train, rows = one.X[~held_out(one)], one.X[:8]
    ours, seconds, compiling = warm(lambda: fidjax.explain(forest, one.X, "lime", background=train))
    runs = [
        timed(lambda s=s: fidjax.explain(forest, rows, "lime", background=train, package=True, seed=s))
        for s in range(24)
    ]
    values, each = np.array([run[0] for run in runs]), np.median([run[1] for run in runs]) / len(rows)
    noise = values.var(0, ddof=1).mean()
    # The mean of the runs has noise of its own, which is not ours.
    error = max(((ours[:8].to_numpy() - values.mean(0)) ** 2).mean() - noise / len(runs), 0)
    return {
        "ms_per_row": 1000 * seconds / len(one.X),
        "compile_seconds": compiling,
        "lime_ms_per_row (8 rows, 24 runs)": 1000 * each,
        "times_lime": each * len(one.X) / seconds,
        "error_beside_one_lime_run": (error / noise) ** 0.5,
    }


def _permutation(model: object, X: pd.DataFrame, count: int, **options: object) -> Figures:
    """Both run at their defaults. Error falls with the root of the work, which gives the ratio at equal error."""

    def explain(rows: pd.DataFrame, **more: object) -> pd.DataFrame:
        return fidjax.explain(model, rows, background=X.sample(100, random_state=0), **options, **more)

    rows = X[:32]
    truth = explain(rows, samples=10_000, seed=1)
    explain(rows[:1], package=True)  # numba compiles
    theirs, their_seconds = timed(lambda: explain(rows, package=True))
    errors = [((values - truth) ** 2).to_numpy().mean() for values in (explain(rows), theirs)]
    _, seconds, compiling = warm(lambda: explain(X[:count]))
    ratio = their_seconds / len(rows) / (seconds / count)
    return {
        "ms_per_row": 1000 * seconds / count,
        "compile_seconds": compiling,
        "shap_ms_per_row (32 rows)": 1000 * their_seconds / len(rows),
        "times_shap": ratio,
        "error_beside_shaps": (errors[0] / errors[1]) ** 0.5,
        "times_shap_at_equal_error": ratio * errors[1] / errors[0],
    }


def permutation() -> Figures:
    X = task("compas-r").X
    return _permutation(paper_forest("compas-r"), X, 300, output="label")


def permutation_jax() -> Figures:
    X, rng = task("compas-r").X, np.random.default_rng(0)
    X = ((X - X.mean()) / X.std()).astype(np.float32)
    first, second = (rng.normal(size=shape).astype(np.float32) / 8 for shape in ((X.shape[1], 64), 64))

    def network(x: jnp.ndarray) -> jnp.ndarray:
        return jnp.tanh(jnp.asarray(x, jnp.float32) @ first) @ second

    return _permutation(network, X, 1000)


def linfid() -> Figures:
    """A step's time is the difference between a long run and a short one."""
    one = task("compas-r")
    X = one.X.drop(columns="race_Caucasian").assign(noise=np.random.default_rng(0).normal(size=len(one.X)))

    def run(steps: int) -> fidjax.Audit:
        settings = engine.LinearSettings(steps=steps, restarts=1, patience=0)
        return fidjax.audit(
            X, one.y, sensitive=one.sensitive, notion="linear", checks=(), sizes="paper", linear=settings
        )

    (found, short, compiling), (_, long, _) = warm(lambda: run(10)), warm(lambda: run(110))
    problems, train = found.candidates["solver"].notna().sum(), ~held_out(one)
    rows = X.assign(one=1).to_numpy(float)[train], one.y.to_numpy(float)[train]
    S = pd.get_dummies(one.sensitive, dtype=float).assign(one=1).to_numpy()[train]
    each = timed(lambda: [linear_gradient(*rows, S, np.zeros(S.shape[1]), j % 95) for j in range(200)])[1] / 200
    code = """
import fidjax; from benchmarks.common import task
one = task("folktables"); X = one.X.drop(columns=["COW_1", "MAR_married", "OCCP_office", "RAC1P_White"])
fidjax.audit(X, one.y, sensitive=one.sensitive, notion="linear", checks=())"""
    return {
        "problems": problems,
        "seconds_per_step": (long - short) / 100,
        "compile_seconds": compiling,
        "numpy_ms_per_problem (200 problems)": 1000 * each,
        "times_numpy": each * problems / ((long - short) / 100),
        **{f"folktables_{name}": value for name, value in in_process(code).items()},
    }


def default_model() -> Figures:
    figures: Figures = {}
    for name in ("folktables", "student", "compas-r", "compas-d", "bank"):
        one, held = task(name), held_out(task(name))
        found, seconds = timed(lambda o=one, h=held: fidjax.audit(o.X, o.y, sensitive=o.sensitive, holdout=h))
        score = found.info["score"].get("accuracy", found.info["score"].get("R²"))
        theirs = paper_forest(name).score(one.X[held], one.y[held])
        figures[name] = (
            f"accuracy or R² {score:.3f}, the forest's {theirs:.3f}; whole audit {seconds:.1f} s with compiling"
        )
    return figures | {"shap_seconds_for_200_folktables_rows (from 4)": 200 * _shap_seconds("folktables", 4)}


def rules() -> Figures:
    """pysubgroup gets the same conditions: every interval of age, and every set of races and of sexes."""
    import itertools

    import pysubgroup as ps

    one, held = task("compas-r"), held_out(task("compas-r"))
    values, table = forest_shap("compas-r")[0], one.sensitive[~held].astype({"sex": object, "race": object})
    found, seconds, compiling = warm(
        lambda: fidjax.search(values, one.sensitive, method="rule", measure="signed", sizes="paper", holdout=held)
    )
    ages, races = np.append(np.unique(table["age"]), np.inf), sorted(set(table["race"]))
    selectors = [ps.IntervalSelector("age", low, high) for low, high in itertools.combinations(ages, 2)]
    selectors += [ps.EqualitySelector("sex", level) for level in set(table["sex"])]
    for chosen in (c for size in range(1, len(races)) for c in itertools.combinations(races, size)):
        table[" ".join(chosen)] = table["race"].isin(chosen)
        selectors.append(ps.EqualitySelector(" ".join(chosen), True))

    class InBand(ps.StandardQFNumeric):
        def evaluate(self, subgroup: object, target: object, data: pd.DataFrame, statistics: object = None) -> float:
            statistics = self.ensure_statistics(subgroup, target, data, statistics)
            inside = statistics.size_sg <= self.most
            return super().evaluate(subgroup, target, data, statistics) if inside else -np.inf

    worse, times = 0, []
    for _, row in found.candidates.query("feature in ['age', 'priors_count']").iloc[::4].iterrows():
        data = table.assign(target=row["direction"] * values[row["feature"]][~held])
        quality = InBand(0.0)
        quality.most = row["band_high"] * len(data)
        least = [ps.MinSupportConstraint(int(np.ceil(row["band_low"] * len(data))))]
        job = ps.SubgroupDiscoveryTask(data, ps.NumericTarget("target"), selectors, quality, 1, 3, constraints=least)
        result, took = timed(lambda job=job: ps.BeamSearch().execute(job))
        worse += any(best > row["direction"] * row["train_fid"] + 1e-9 for best, _, _ in result.results)
        times.append(took)
    return {
        "seconds (confirmation included)": seconds,
        "compile_seconds": compiling,
        f"pysubgroup_beam_seconds_per_problem ({len(times)} problems)": np.mean(times),
        "times_pysubgroup": np.mean(times) * len(found.candidates) / seconds,
        "problems_where_ours_is_worse": worse,
    }


def default_search() -> Figures:
    figures = {}
    for name in ("compas-r", "folktables"):
        (values, explaining), one = forest_shap(name), task(name)
        _, seconds, compiling = warm(lambda v=values, o=one: fidjax.search(v, o.sensitive, features=o.X, checks=()))
        figures |= {
            f"{name}_seconds": seconds,
            f"{name}_compile_seconds": compiling,
            f"{name}_importances_seconds": explaining,
        }
    return figures


if __name__ == "__main__":
    cases = (
        tree_shap,
        interventional,
        games,
        cold_audit,
        report,
        lime,
        permutation,
        permutation_jax,
        linfid,
        default_model,
        rules,
        default_search,
    )
    main("speed", {case.__name__: case for case in cases})
