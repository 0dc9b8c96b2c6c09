"""An audit's table of groups, as the report shows it."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from fidjax.numerals import figure, percent
from fidjax.pipeline.summary import Info

FOUR_FIFTHS = 0.8


def _ratio(value: float) -> str:
    return f"{value:.2f}"


def _points(value: float) -> str:
    return f"{100 * value:+z.1f}".replace("-", "−")


_OF_CLASSES: dict[str, tuple[str, Callable[[float], str]]] = {
    "selection_rate": ("Selection rate", percent),
    "impact_ratio": ("Impact ratio", _ratio),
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
    introduction: str
    headings: list[str]
    levels: list[list[Line]]
    """A block for everyone, and one for each attribute."""
    pairs: list[list[Line]]


def _cell(group: pd.Series, name: str, shown: Callable[[float], str]) -> Cell:
    if name == "impact_ratio" and group["attributes"] == group["subgroup"]:
        return Cell("")
    if pd.isna(group[name]):
        return Cell("n/a")
    if name == "impact_ratio" and group["reference"] == group["subgroup"]:
        return Cell(shown(1), "reference")
    interval = f"{shown(group[f'{name}_low'])} to {shown(group[f'{name}_high'])}"
    return Cell(shown(group[name]), interval, name == "impact_ratio" and group[name] < FOUR_FIFTHS)


def _introduction(groups: pd.DataFrame, info: Info) -> str:
    rows = int(groups.at[0, "rows"])
    whose = f"the {rows:,} held-out rows" if rows == info["held_out_rows"] else f"all {rows:,} rows"
    told = [f"From {whose}, with 95% intervals. A figure with too few rows is n/a."]
    if "selection_rate" in groups:
        threshold = info["settings"]["threshold"]
        decision = "by its own rule" if threshold is None else f"at the threshold {threshold:g}"
        positive = "selects" if info["target_class"] is None else f"predicts {info['target_class']} for"
        told.append(
            f"The selection rate is the share that the model {positive}, {decision}. The impact ratio sets that "
            f"against the highest rate in its block, and is marked below {FOUR_FIFTHS}."
        )
    if "tpr" in groups:
        told.append(
            "TPR and FPR are the selection rates of those who do and do not have that outcome. Calibration is the mean "
            "predicted probability less the observed rate."
        )
    if info["out_of_fold_score"]:
        told.append("The model was fitted on these rows, so its errors here are too small.")
    return " ".join(told)


def group_table(groups: pd.DataFrame, info: Info) -> GroupTable | None:
    """None for an audit that was saved without one."""
    if groups.empty:
        return None
    has_classes = "selection_rate" in groups or "base_rate" in groups
    columns = {name: own for name, own in (_OF_CLASSES if has_classes else _OF_NUMBERS).items() if name in groups}

    def line(group: pd.Series) -> Line:
        cells = [_cell(group, name, shown) for name, (_, shown) in columns.items()]
        return Line(group["subgroup"], f"{group['rows']:,.0f}", percent(group["size"]), cells)

    blocks = [[line(group) for _, group in own.iterrows()] for _, own in groups.groupby("attributes", sort=False)]
    singles = 1 + len(info["sensitive"])
    return GroupTable(
        _introduction(groups, info), [heading for heading, _ in columns.values()], blocks[:singles], blocks[singles:]
    )
