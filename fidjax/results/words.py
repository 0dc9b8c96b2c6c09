"""A lead or a finding in words: for a terminal, a notebook and the report alike."""

import pandas as pd

from fidjax.inference.plain_units import in_plain_terms
from fidjax.inference.verdicts import BASE_RATE, CONFIRMED
from fidjax.numerals import figure, multiple, p_value, percent, rough_percent
from fidjax.pipeline.summary import Info, of_class

CAUTION = (
    "A lead or a finding is not proof of unfairness. It says that a column, or the model's use of it, differs for a "
    "group. Whether that is a fault of the data, of the model, or a true difference takes knowledge of the field."
)
_NOTIONS = {
    "shap": "SHAP value",
    "lime": "LIME weight",
    "grad": "gradient",
    "integrated": "integrated gradient",
    "linear": "coefficient",
}
_KINDS = {
    "use": "The same values of the feature are treated differently in this group.",
    "values": "Mostly, this group has other values of the feature; the same values are treated much alike.",
    "both": "This group has other values of the feature, and the same values are treated differently too.",
    BASE_RATE: "Another base rate alone gives a group another slope. Once base rates are allowed for, a logistic "
    "regression does not confirm this difference.",
}
_UNSTABLE = 0.8


def measure_name(measure: str, info: Info) -> str:
    name = _NOTIONS.get(info["notion"], "importance")
    return f"absolute {name}" if measure == "magnitude" else name


def quantity(measure: str, info: Info) -> str:
    name = measure_name(measure, info)
    return f"{name} beyond what the feature's value explains" if info["options"]["part"] == "use" else name


def claim(row: pd.Series, info: Info) -> str:
    """What the feature does in the group."""
    return _effect(row, info) + ("" if row["target_class"] is None else f" for class {row['target_class']}")


def _effect(row: pd.Series, info: Info) -> str:
    up = row["fid"] > 0
    if row["measure"] == "magnitude":
        return f"matters {'more' if up else 'less'}"
    if info["notion"] in ("linear", "grad"):
        return f"has a {'higher' if up else 'lower'} slope"
    if info["notion"] not in _NOTIONS:
        return f"is {'higher' if up else 'lower'}"
    if row["in_subgroup"] * row["fid"] < 0 and info["options"]["part"] == "all":
        return f"pushes the output {'down' if up else 'up'} less"
    return f"pushes the output {'up' if up else 'down'}"


def sentences(row: pd.Series, info: Info) -> list[str]:
    if pd.isna(row["p_adjusted"]):
        return [f"Where {row['in_words']}, the disparity of {row['feature']} is not estimable on the held-out rows."]
    mean, info = "" if info["notion"] == "linear" else "mean ", of_class(info, row["target_class"])
    told = [
        f"{row['feature']} {claim(row, info)} where {row['in_words']}.",
        f"In this group, {percent(row['size'])} of the rows, its {mean}{quantity(row['measure'], info)} is "
        f"{figure(row['in_subgroup'])}, against {figure(row['population'])} for everyone: a difference of "
        f"{figure(row['fid'], True)} (95% interval {figure(row['ci_low'])} to {figure(row['ci_high'])})."
        + (f" That is {plain}." if (plain := in_plain_terms(row["fid"], info["plain_unit"])) else ""),
    ]
    if row["verdict"] != CONFIRMED:
        return [*told, f"This is no finding: its verdict is '{row['verdict']}'."]
    return told + [text for text in (_KINDS.get(row["kind"]), _backing(row), instability(row["stability"])) if text]


def instability(stability: float) -> str | None:
    """None for a group that the search nearly always returns to."""
    if not stability < _UNSTABLE:
        return None
    return f"The group's outline is uncertain: {rough_percent(stability)} of resampled searches find much the same one."


def chance_of_recurring(stability: float) -> str | None:
    """None for a lead that nearly every split gives."""
    return (
        f"Another split would give it again {rough_percent(stability)} of the time." if stability < _UNSTABLE else None
    )


def aside(lead: pd.Series) -> str:
    """What follows the summary of a lead, or of a flaw."""
    return " ".join(filter(None, (lead.get("also"), chance_of_recurring(lead.get("stability", 1)), lead["advice"])))


def _backing(finding: pd.Series) -> str | None:
    if pd.isna(finding["backed"]):
        return None
    told = (
        "The data backs this use" if finding["backed"] else "This is the model's doing, and the data does not back it"
    )
    if pd.isna(finding["backing"]):
        return f"{told}."
    low, high = multiple(finding["backing_low"]), multiple(finding["backing_high"])
    return f"{told}: it shows {multiple(finding['backing'])} times as much (95% interval {low} to {high})."


def kind_of(row: pd.Series) -> str:
    """With the mark of a use that the data does not back."""
    return (row["kind"] or "n/a") + ", not backed" * (pd.notna(row.get("backed")) and not row["backed"])


def summary(findings: pd.DataFrame, info: Info) -> pd.DataFrame:
    """The findings as text, under short headings."""
    rows = [
        (
            id, str(row["feature"]), claim(row, info), row["in_words"], percent(row["size"]),
            figure(row["population"]), figure(row["in_subgroup"]),
            f"{figure(row['fid'], True)} ({figure(row['ci_low'])} to {figure(row['ci_high'])})",
            p_value(row["p_adjusted"]), kind_of(row), rough_percent(row["stability"]),
        )
        for id, row in findings.iterrows()
    ]  # fmt: skip
    headings = ["id", "Feature", "Finding", "Subgroup", "Size", "Everyone", "Group", "FID (95%)", "p", "Kind", "Stable"]
    return pd.DataFrame(rows, columns=headings).set_index("id")
