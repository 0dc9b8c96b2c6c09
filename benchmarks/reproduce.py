"""The paper's experiments, with its settings and with our defaults. Finished ones are kept, so a run resumes.

A subgroup is always chosen by its training FID, and shown with its held-out one.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fidjax
from benchmarks import paper
from benchmarks.common import Figures, forest_for, held_out, main, task
from benchmarks.tables import write_tables
from fidjax import engine, followup

SHAP_ROWS = 4000
"""Of Bank and Folktables, half of them held out: permutation SHAP of all their rows takes an hour."""
_SHOWN = [
    "feature",
    "measure",
    "in_words",
    "size",
    "population",
    "in_subgroup",
    "fid",
    "ci_low",
    "ci_high",
    "p_adjusted",
]


def paper_audit(name: str, notion: str, logistic: bool = False) -> fidjax.Audit:
    one = task(name)
    X, held = pd.get_dummies(one.X, dtype=int), held_out(one)
    if notion == "linear":
        settings = {"notion": notion, "sizes": "paper", "linear": engine.PAPER_LINEAR}
        return fidjax.audit(X, one.y, sensitive=one.sensitive, holdout=held, checks=(), **settings)
    model = LogisticRegression(max_iter=5000) if logistic or notion == "grad" else forest_for(one)
    model.fit(X[~held], one.y[~held])
    rows, options = (
        np.arange(len(X)),
        {"method": "game", "measure": "signed", "sizes": "paper", "game": engine.PAPER_GAME},
    )
    if notion == "shap":
        options |= {
            "background": X[~held].sample(100, random_state=0),
            "output": "label" if one.y.nunique() == 2 else None,
        }
        if len(X) > 10_000:
            draw = np.random.default_rng(0).permutation
            rows = np.sort(np.concatenate([draw(rows[side])[: SHAP_ROWS // 2] for side in (held, ~held)]))
    chosen = {"sensitive": one.sensitive.iloc[rows], "holdout": held[rows]}
    return fidjax.audit(X.iloc[rows], one.y.iloc[rows], model=model, notion=notion, checks=(), **chosen, **options)


def default_audit(name: str, notion: str, model: Any = None) -> fidjax.Audit:
    one, references = task(name), []
    if notion == "linear":
        # A full one-hot block has no identified coefficient, so its commonest level is the reference.
        blocks = one.X.columns.groupby(one.X.columns.str.split("_").str[:-1].str.join("_"))
        references = [one.X[names].sum().idxmax() for names in blocks.values() if (one.X[names].sum(axis=1) == 1).all()]
    options = {"model": model, "notion": notion, "holdout": held_out(one), "ignore": references, "checks": ()}
    return fidjax.audit(one.X, one.y, sensitive=one.sensitive, **options)


def _tops(audit: fidjax.Audit) -> pd.DataFrame:
    """Each feature's candidate with the largest training FID, the largest first."""
    table = audit.candidates.dropna(subset="fid")
    return table.loc[table["train_fid"].abs().sort_values(ascending=False).index].drop_duplicates("feature")


def _plain(table: pd.DataFrame) -> list[dict]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _followed(audit: fidjax.Audit, best: pd.DataFrame, feature: str | None) -> Figures:
    tested = audit.candidates.dropna(subset="fid")
    figures: Figures = {
        "rows": audit.info["rows"],
        "unit": audit.info["unit"],
        "top": _plain(best[:10][_SHOWN]),
        "same_feature": _plain(best[best["feature"] == feature][:1][_SHOWN]),
        "size_gap": (tested["size"] - tested["train_size"]).abs().mean(),
        "fid_correlation": tested["fid"].corr(tested["train_fid"]),
        "pairs": _plain(best[["train_fid", "fid", "train_size", "size"]]),
        "solver": audit.candidates["solver"].value_counts().to_dict(),
    }
    if best.empty:
        return figures
    linear, banded = audit.info["notion"] == "linear", best[~best["size_free"]]
    if len(banded):
        path = followup.convergence(audit, banded.index[0])
        figures["path"] = _plain(path[:: max(1, len(path) // 200)].reset_index(names="step"))
    if not linear:
        single = followup.marginal(audit).loc[best.index[:10]]
        figures["marginal"] = _plain(single[["feature", "direction", "fid", "marginal_fid"]])
    if "accuracy" in audit.info["score"] and not linear:
        same = best[best["feature"] == feature]
        metrics = followup.fairness(audit, (same if len(same) else best).index[0])["difference"]
        figures["metrics"] = _plain(metrics.to_frame().T)[0]
        converse = followup.false_positives(audit)
        fids = converse.fids[converse.fids["measure"] == "signed"].assign(in_words=converse.in_words)
        figures["auditor"] = _plain(fids.loc[[fids["fid"].abs().idxmax()], _SHOWN])
    return figures


def _consistency(name: str, notion: str) -> list[list[float]]:
    """Each feature's mean importance on training rows and on held-out rows (Appendix P)."""
    one, held = task(name), held_out(task(name))
    if notion == "linear":
        design = one.X.assign(one=1).to_numpy(float)
        return [np.linalg.lstsq(design[side], one.y[side])[0][:-1].tolist() for side in (~held, held)]
    model = (LogisticRegression(max_iter=5000) if notion == "grad" else forest_for(one)).fit(one.X[~held], one.y[~held])
    values = fidjax.explain(model, one.X, notion, background=one.X[~held] if notion == "lime" else None)
    return [values[side].mean().tolist() for side in (~held, held)]


def _case_study(audit: fidjax.Audit, best: pd.DataFrame) -> Figures:
    """The paper's subgroup is one in which priors_count raises the predicted risk."""
    id = best.query("feature == 'priors_count' and fid > 0").index[0]
    separate, dropped = followup.separate_model(audit, id), followup.drop_feature(audit, id)
    figures = {"subgroup": best.at[id, "in_words"], "size": best.at[id, "size"], "FID": best.at[id, "fid"]}
    for metric in ("accuracy", "FPR"):
        figures[f"{metric} less everyone's"] = separate.at[metric, ("before", "difference")]
        for name, table in (("separate model", separate), ("dropping the feature", dropped)):
            figures[f"{name}: change in {metric}"] = (
                table.at[metric, ("after", "subgroup")] - table.at[metric, ("before", "subgroup")]
            )
    return figures | {"separate model: FID": separate.at["FID", ("after", "subgroup")]}


def experiment(name: str, notion: str, logistic: bool = False) -> Figures:
    feature = paper.TABLE_1.get((name, notion), [None])[0]
    theirs = paper_audit(name, notion, logistic)
    ours = default_audit(name, notion, LogisticRegression(max_iter=5000) if logistic else None)
    figures = {
        "paper settings": _followed(theirs, _tops(theirs), feature),
        "defaults": _followed(ours, ours.findings, feature),
    }
    if name == "planted":
        for key, audit, best in (("paper settings", theirs, _tops(theirs)), ("defaults", ours, ours.findings)):
            inside, group = audit.members(best.index[0], task(name).sensitive) > 0, task(name).group
            figures[key]["recovered"] = (inside & group).sum() / group.sum()
    if name == "compas-r" and not logistic:
        figures["consistency"] = _consistency(name, notion)
        if notion == "shap":
            band = theirs.candidates.query("band_low == 0.05")  # it holds the paper's 9%
            figures["case study"] = {
                "paper settings": _case_study(theirs, band),
                "defaults": _case_study(ours, ours.findings),
            }
    return figures


EXPERIMENTS = {
    **{f"{name}.{notion}": partial(experiment, name, notion) for name, notion in paper.TABLE_1},
    **{f"{name}.grad": partial(experiment, name, "grad") for name in ("bank", "folktables")},
    **{f"{name}.shap": partial(experiment, name, "shap") for name in paper.TABLE_5},
    **{f"compas-r.{notion}.logistic": partial(experiment, "compas-r", notion, True) for notion in ("lime", "shap")},
}

if __name__ == "__main__":
    print(f"\nWrote {write_tables(main('reproduce', EXPERIMENTS, resume=True))}")
