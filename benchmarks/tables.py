"""The reproduction's results as Markdown tables and one sheet of figures, beside the paper's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks import paper
from benchmarks.common import RESULTS, Figures

SETTINGS = "paper settings", "defaults"
_METRICS = "positive rate", "TPR", "FPR", "calibration error"
Row = list[str]


def _number(value: float | None, digits: int = 2) -> str:
    return "n/a" if value is None else np.format_float_positional(value, digits, fractional=False, trim="-")


def _pair(found: list[Figures], full: bool = True) -> str:
    """A subgroup's figures. ✓ marks one that survives the adjusted test."""
    if not found:
        return "none"
    row = found[0]
    name = f"abs({row['feature']})" if row["measure"] == "magnitude" else row["feature"]
    interval = "no interval" if row["ci_low"] is None else f"{_number(row['ci_low'])} to {_number(row['ci_high'])}"
    mark = " ✓" if row["p_adjusted"] is not None and row["p_adjusted"] <= 0.05 else ""
    if not full:
        return f"{name} {_number(row['fid'])} ({interval}){mark}"
    return f"{name} {_number(row['population'])} → {_number(row['in_subgroup'])}, {row['size']:.0%} ({interval}){mark}"


def _table_1(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["Task", "Paper", "Paper settings, its feature", "Paper settings, top", "Defaults, top finding"]
    for key, result in results.items():
        name, notion, *other = key.split(".")
        if not other and name not in paper.TABLE_5:
            known = paper.TABLE_1.get((name, notion))
            theirs = "{} {} → {}, {:.0%}".format(*known) if known else "not run"
            same = _pair(result[SETTINGS[0]]["same_feature"]) if known else ""
            yield [f"{name} {notion}", theirs, same, *(_pair(result[s]["top"]) for s in SETTINGS)]


def _table_2(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["Task", "Paper", "Paper settings", "Defaults"]
    for (name, notion), theirs in paper.TABLE_2.items():
        if result := results.get(f"{name}.{notion}"):
            ours = [[result[s].get("metrics", {}).get(metric) for metric in _METRICS] for s in SETTINGS]
            yield [
                f"{name} {notion}",
                *(", ".join("n/a" if v is None else f"{v:+.2f}" for v in row) for row in (theirs, *ours)),
            ]


def _table_3(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["Task", "Paper", "Paper settings", "Defaults"]
    for (name, notion), theirs in paper.TABLE_3.items():
        if result := results.get(f"{name}.{notion}"):
            yield [
                f"{name} {notion}",
                "{} {}".format(*theirs),
                *(_pair(result[s].get("auditor", []), False) for s in SETTINGS),
            ]


def _by_feature(label: str, theirs: dict[str, float], result: Figures) -> Row:
    ours = ["; ".join(_pair([row], False) for row in result[s]["top"][: len(theirs)]) or "none" for s in SETTINGS]
    return [label, "; ".join(f"{name} {value}" for name, value in theirs.items()), *ours]


def _table_5(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["Data", "Paper", "Paper settings", "Defaults"]
    for name, theirs in paper.TABLE_5.items():
        if result := results.get(f"{name}.shap"):
            yield _by_feature(name, theirs, result)
    if result := results.get("planted.shap"):
        yield ["planted group recovered", "64%", *(f"{result[s]['recovered']:.0%}" for s in SETTINGS)]


def _tables_6_and_7(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["Notion and model", "Paper", "Paper settings", "Defaults (boosting stands for the forest)"]
    for (notion, model), theirs in paper.TABLES_6_AND_7.items():
        if result := results.get(f"compas-r.{notion}{'.logistic' * (model == 'logistic')}"):
            yield _by_feature(f"{notion}, {model}", theirs, result)


def _case_study(results: dict[str, Figures]) -> Iterator[Row]:
    yield ["", "Paper", "Paper settings", "Defaults"]
    study = results.get("compas-r.shap", {}).get("case study", {})
    for key in study.get(SETTINGS[0], ()):
        values = paper.CASE_STUDY.get(key), *(study[s][key] for s in SETTINGS)
        yield [key, *(value if isinstance(value, str) else _number(value) for value in values)]


def _appendices(results: dict[str, Figures]) -> Iterator[Row]:
    yield [
        "Task",
        "Gain over one attribute",
        "Change in size",
        "Correlation of FIDs",
        "Share converged",
        "Correlation of importances",
    ]
    for key, result in results.items():
        cells = []
        for own in (result[s] for s in SETTINGS):
            pairs = (
                pd.DataFrame(own.get("marginal", []), columns=["direction", "fid", "marginal_fid"])
                .astype(float)
                .dropna()
            )
            ratio = (
                (pairs["fid"] @ pairs["direction"]) / (pairs["marginal_fid"] @ pairs["direction"])
                if len(pairs)
                else None
            )
            solved = own["solver"].get("converged", 0) / sum(own["solver"].values()) if own["solver"] else None
            cells.append([ratio, own["size_gap"], own["fid_correlation"], solved])
        both = [" / ".join(map(_number, pair)) for pair in zip(*cells, strict=True)]
        yield [
            key.replace(".", " "),
            *both,
            _number(np.corrcoef(result["consistency"])[0, 1]) if "consistency" in result else "",
        ]


def _figures(results: dict[str, Figures], path: Path) -> None:
    figure = Figure((15, 13), layout="constrained")
    ax = figure.subplot_mosaic([["ratios"] * 4, ["gain", "fid", "size", "gap"], ["path", "shap", "lime", "linear"]])
    keys = [key for key in paper.TABLE_1 if ".".join(key) in results]
    bars = {"paper": [paper.TABLE_1[key][1:3] for key in keys]}
    for setting in SETTINGS:
        tops = [(results[".".join(key)][setting]["top"] or [{}])[0] for key in keys]
        bars[setting] = [(top.get("population", np.nan), top.get("in_subgroup", np.nan)) for top in tops]
    for at, (name, pairs) in enumerate(bars.items()):
        heights = [
            abs(np.log10(abs(inside / everyone))) if everyone and inside else np.nan for everyone, inside in pairs
        ]
        ax["ratios"].bar(np.arange(len(keys)) + 0.27 * (at - 1), heights, 0.27, label=name)
    ax["ratios"].set_xticks(range(len(keys)), ["\n".join(key) for key in keys])
    ax["ratios"].set(title="|log₁₀ of the subgroup's mean over everyone's| (the paper's Figure 2)")
    ax["ratios"].legend(frameon=False)
    for key, result in results.items():
        for colour, own in zip(("C1", "C2"), (result[s] for s in SETTINGS), strict=True):
            pairs, single = pd.DataFrame(own["pairs"], dtype=float), pd.DataFrame(own.get("marginal", []))
            if len(pairs):
                ax["fid"].loglog(pairs["train_fid"].abs(), pairs["fid"].abs(), ".", color=colour, markersize=3)
                ax["size"].plot(pairs["train_size"], pairs["size"], ".", color=colour, markersize=3)
            if len(single):
                ax["gain"].loglog(single["marginal_fid"].astype(float).abs(), single["fid"].abs(), ".", color=colour)
            if key in ("compas-r.shap", "compas-r.linear") and "path" in own:
                steps = pd.DataFrame(own["path"], dtype=float)
                panel, column = ("gap", "gap") if "gap" in steps else ("path", "size")
                ax[panel].loglog(steps["step"] + 1, steps[column], color=colour)
        if (panel := key.split(".")[1]) in ax and "consistency" in result:
            ax[panel].plot(*result["consistency"], ".")
            ax[panel].set(title=f"Mean importance: {panel}", xlabel="training", ylabel="held out")
    ax["gain"].set(title="Held-out |FID|", xlabel="best subgroup of one attribute", ylabel="subgroup found")
    ax["fid"].set(title="|FID|", xlabel="training", ylabel="held out")
    ax["size"].set(title="Subgroup's size", xlabel="training", ylabel="held out")
    ax["gap"].set(title="A game on COMPAS", xlabel="round", ylabel="duality gap")
    ax["path"].set(title="LIN-FID on COMPAS", xlabel="step", ylabel="subgroup's size")
    figure.savefig(path, dpi=80)


def write_tables(results: dict[str, Figures]) -> Path:
    sections = {
        "Table 1: everyone's mean → the subgroup's, size (FID's 95% interval); ✓ survives the adjusted test": _table_1,
        "Table 2: positive rate, TPR, FPR and calibration error, less everyone's": _table_2,
        "Table 3: the largest FID in the false-positive auditor's subgroup": _table_3,
        "Table 5: synthetic data": _table_5,
        "Tables 6 and 7: forest against logistic regression": _tables_6_and_7,
        "Section 1.1: priors_count on COMPAS": _case_study,
        "Appendices: with the paper's settings / with the defaults": _appendices,
    }
    lines = []
    for title, rows in sections.items():
        header, *body = rows(results)
        lines += [f"## {title}", "", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)), ""]
    path = RESULTS / "reproduce" / "tables.md"
    path.write_text("\n".join(lines), "utf-8")
    _figures(results, path.with_name("figures.png"))
    return path
