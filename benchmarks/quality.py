"""Whether the audit finds what is there, and nothing that is not."""

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import Figures, forest_shap, held_out, main, task

AUDITS = 200
NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.lognormal(0, 1.5, shape) * rng.choice([-1, 1], shape, p=[0.2, 0.8]),
    "95% zeros": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.05),
}


def planted() -> Figures:
    overlaps, kinds = [], []
    for seed in range(20):
        one = fidjax.datasets.planted(seed=seed)
        found = fidjax.audit(one.X, one.y, sensitive=["age", "sex", "race"], checks=(), seed=seed)
        top = found.findings.query("feature == 'x2'")[:1]
        inside = found.members(top.index[0], one.X) > 0 if len(top) else np.zeros(len(one.X), bool)
        overlaps.append((inside & one.group).sum() / (inside | one.group).sum())
        kinds += list(top["kind"])
    return {"median_jaccard": np.median(overlaps), "least_jaccard": min(overlaps), "marked_as_use": kinds.count("use")}


def many_attributes() -> Figures:
    """One level of one attribute has a higher importance. Another 120 attributes are noise."""
    overlaps = []
    for seed in range(1, 11):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame(rng.choice(list("abcde"), (3000, 121))).add_prefix("s")
        group = (people["s0"] == "a").to_numpy()
        found = fidjax.search({"x": rng.normal(size=3000) + group}, people, measure="signed", seed=seed)
        inside = found.members(found.findings.index[0], people) > 0 if len(found.findings) else np.zeros(3000, bool)
        overlaps.append((inside & group).sum() / (inside | group).sum())
    return {"median_jaccard": np.median(overlaps), "least_jaccard": min(overlaps)}


def null() -> Figures:
    """Three features that have nothing to do with the attributes. No finding is excused as negligible."""
    figures = {}
    for rows in (400, 5000, 50_000):
        for name, noise in NOISES.items():
            alarms, covered = 0, []
            for seed in range(AUDITS):
                people = fidjax.datasets.planted(rows, seed).sensitive
                values = noise(np.random.default_rng([seed, rows]), (rows, 3))
                found = fidjax.search(values, people, seed=seed, negligible=0)
                alarms += len(found.findings) > 0
                covered.append(found.candidates.dropna(subset="ci_low").eval("ci_low <= 0 <= ci_high"))
            figures[f"{name}, {rows:,} rows"] = (
                f"findings in {alarms / AUDITS:.1%}, coverage {pd.concat(covered).mean():.1%}"
            )
    return figures


def _totals(values: pd.DataFrame, sensitive: pd.DataFrame, held: np.ndarray) -> np.ndarray:
    """Held-out and training FID, summed for the game and the default. Its ten best features go to both."""
    options = {"measure": "signed", "sizes": "paper", "holdout": held}
    game = fidjax.search(values, sensitive, method="game", **options).candidates
    top = game["train_fid"].abs().groupby(game["feature"]).max().nlargest(10).index
    totals = []
    for table in (game[game["feature"].isin(top)], fidjax.search(values[top], sensitive, **options).candidates):
        chosen = table.loc[table["train_fid"].abs().fillna(-1).groupby([table["feature"], table["band_low"]]).idxmax()]
        totals.append(chosen[["fid", "train_fid"]].mul(chosen["direction"], axis=0).sum())
    return np.array(totals)


def stronger() -> Figures:
    """Over five splits of the search; the forest and its importances stay the same."""
    figures = {}
    for name in ("compas-r", "folktables"):
        one, (values, _) = task(name), forest_shap(name)
        game, best = np.array([_totals(values, one.sensitive, held_out(one, seed)) for seed in range(5)]).swapaxes(0, 1)
        figures[f"{name}_times_the_game"], figures[f"{name}_on_training_rows"] = best.sum(0) / game.sum(0)
        figures[f"{name}_by_split"] = ", ".join(f"{ratio:.2f}" for ratio in best[:, 0] / game[:, 0])
    return figures


if __name__ == "__main__":
    main("quality", {case.__name__: case for case in (planted, many_attributes, null, stronger)})
