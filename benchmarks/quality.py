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
        found = fidjax.audit(one.X, one.y, sensitive=["age", "sex", "race"], seed=seed)
        top = found.findings.query("feature == 'x2'")[:1]
        inside = found.members(top.index[0], one.X) > 0 if len(top) else np.zeros(len(one.X), bool)
        overlaps.append((inside & one.group).sum() / (inside | one.group).sum())
        kinds += list(top["kind"])
    return {"median_jaccard": np.median(overlaps), "least_jaccard": min(overlaps), "marked_as_use": kinds.count("use")}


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


def stronger() -> Figures:
    """The ten features are those where the game finds most on training rows."""
    figures = {}
    for name in ("compas-r", "folktables"):
        one, (values, _) = task(name), forest_shap(name)
        options = {"measure": "signed", "sizes": "paper", "holdout": held_out(one)}
        game, best = (fidjax.search(values, one.sensitive, method=m, **options).candidates for m in ("game", "best"))
        top = game["train_fid"].abs().groupby(game["feature"]).max().nlargest(10).index

        def total(table: pd.DataFrame, top: pd.Index = top) -> float:
            table = table[table["feature"].isin(top)]
            chosen = table.loc[
                table["train_fid"].abs().fillna(-1).groupby([table["feature"], table["band_low"]]).idxmax()
            ]
            return (chosen["fid"] * chosen["direction"]).sum()

        figures[f"{name}_times_the_game"] = total(best) / total(game)
    return figures


if __name__ == "__main__":
    main("quality", {case.__name__: case for case in (planted, null, stronger)})
