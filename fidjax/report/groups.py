"""An audit's table of groups, as the report shows it."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from fidjax.numerals import figure, percent
from fidjax.pipeline.group_metrics import IN_SAMPLE, OUT_OF_FOLD
from fidjax.pipeline.summary import Info, of_class

FOUR_FIFTHS = 0.8


def _ratio(value: float) -> str:
    return f"{value:.2f}"


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}".replace("-", "−")


_OF_CLASSES: dict[str, tuple[str, Callable[[float], str]]] = {
    "selection_rate": ("Selection rate", percent),
    "impact_ratio": ("Impact ratio", _ratio),
    "other_impact_ratio": ("Impact ratio", _ratio),
    "tpr": ("TPR", percent),
    "fpr": ("FPR", percent),
    "base_rate": ("Observed rate", percent),
    "calibration_gap": ("Calibration, points", _points),
}
_OF_NUMBERS: dict[str, tuple[str, Callable[[float], str]]] = {
    "mean_prediction": ("Mean prediction", figure),
    "mean_target": ("Mean target", figure),
    "bias": ("Bias", figure),
    "mean_absolute_error": ("Mean absolute error", figure),
}


class Cell(NamedTuple):
    value: str
    interval: str = ""
    is_marked: bool = False


class Line(NamedTuple):
    subgroup: str
    rows: str
    size: str
    cells: list[Cell]


class GroupTable(NamedTuple):
    target_class: str | None
    """In an audit of several."""
    introduction: str
    headings: list[str]
    levels: list[list[Line]]
    """A block for everyone, and one for each attribute."""
    pairs: list[list[Line]]


def _cell(group: pd.Series, name: str, shown: Callable[[float], str]) -> Cell:
    is_ratio = name.endswith("impact_ratio")
    if is_ratio and group["attributes"] == group["subgroup"]:
        return Cell("")
    if pd.isna(group[name]):
        return Cell("n/a")
    if is_ratio and group[name.replace("impact_ratio", "reference")] == group["subgroup"]:
        return Cell(shown(1), "reference")
    interval = f"{shown(group[f'{name}_low'])} to {shown(group[f'{name}_high'])}"
    return Cell(shown(group[name]), interval, is_ratio and group[name] < FOUR_FIFTHS)


def class_names(info: Info) -> dict[str, str]:
    """By the prefix of its columns."""
    explained = info["target_class"] or "yes"
    return {"": explained, "other_": info["other_class"] or f"not {explained}"}


def _introduction(groups: pd.DataFrame, info: Info) -> str:
    rows = int(groups.at[0, "rows"])
    whose = f"the {rows:,} held-out rows" if rows == info["held_out_rows"] else f"all {rows:,} rows"
    told = [
        f"From {whose}, with 95% intervals. A figure is n/a if it has too few rows, or could give away a few people."
    ]
    if "selection_rate" in groups:
        threshold = info["settings"]["threshold"]
        decision = "by its own rule" if threshold is None else f"at the threshold {threshold:g}"
        positive = "selects" if info["target_class"] is None else f"predicts {info['target_class']} for"
        told.append(
            f"The selection rate is the share that the model {positive}, {decision}. The impact ratio sets that "
            f"against the highest rate in its block, and is marked below {FOUR_FIFTHS}."
        )
    if "other_impact_ratio" in groups:
        told.append("No class was named as the good one, so there is a ratio for each. Read that of the good one.")
    if "tpr" in groups:
        told.append(
            "TPR and FPR are the selection rates of those who do and do not have that outcome. Calibration is the mean "
            "predicted probability less the observed rate."
        )
    remarks = " ".join(groups["remark"].dropna().unique()) if "remark" in groups else ""
    if OUT_OF_FOLD in remarks:
        told.append(f"The model was fitted on these rows, so {OUT_OF_FOLD}.")
    elif IN_SAMPLE in remarks:
        told.append(f"{IN_SAMPLE.capitalize()}.")
    elif info["out_of_fold_score"]:
        told.append("The model was fitted on these rows, so its errors here are too small.")
    return " ".join(told)


def by_class(groups: pd.DataFrame, info: Info) -> list[tuple[pd.DataFrame, Info]]:
    """Each class's rows of the table, as its own audit has them. There are none if an audit was saved without it."""
    if not info["classes"]:
        return [(groups, info)] if len(groups) else []
    return [
        (rows.reset_index(drop=True), of_class(info, name)) for name, rows in groups.groupby("target_class", sort=False)
    ]


def _group_table(groups: pd.DataFrame, info: Info) -> GroupTable:
    has_classes = "selection_rate" in groups or "base_rate" in groups
    columns = {
        name: heading for name, heading in (_OF_CLASSES if has_classes else _OF_NUMBERS).items() if name in groups
    }

    def line(group: pd.Series) -> Line:
        cells = [_cell(group, name, shown) for name, (_, shown) in columns.items()]
        return Line(
            group["subgroup"], f"{group['rows']:,.0f}", "" if pd.isna(group["size"]) else percent(group["size"]), cells
        )

    blocks = [[line(group) for _, group in table.iterrows()] for _, table in groups.groupby("attributes", sort=False)]
    singles = 1 + groups["attributes"][1:].drop_duplicates().isin(info["sensitive"]).sum()
    headings = {name: heading for name, (heading, _) in columns.items()}
    if "other_impact_ratio" in headings:
        headings |= {
            f"{prefix}impact_ratio": f"Impact ratio, class {name}" for prefix, name in class_names(info).items()
        }
    name = info["target_class"] if info["classes"] else None
    return GroupTable(name, _introduction(groups, info), list(headings.values()), blocks[:singles], blocks[singles:])


def group_tables(groups: pd.DataFrame, info: Info) -> list[GroupTable]:
    return [_group_table(*one) for one in by_class(groups, info)] if info["sensitive"] else []
