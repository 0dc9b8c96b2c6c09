"""An audit in words: for a terminal, a notebook and the report alike."""

import pandas as pd

from fidjax.inference.verdicts import CONFIRMED
from fidjax.numerals import figure, multiple, p_value, percent
from fidjax.pipeline.summary import Info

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
}


def measure_name(measure: str, info: Info) -> str:
    name = _NOTIONS.get(info["notion"], "importance")
    return f"absolute {name}" if measure == "magnitude" else name


def quantity(measure: str, info: Info) -> str:
    name = measure_name(measure, info)
    return f"{name} beyond what the feature's value explains" if info["options"]["part"] == "use" else name


def claim(row: pd.Series, info: Info) -> str:
    """What the feature does in the group."""
    up = row["fid"] > 0
    if row["measure"] == "magnitude":
        return f"matters {'more' if up else 'less'}"
    if info["notion"] in ("linear", "grad"):
        return f"has a {'higher' if up else 'lower'} slope"
    return (
        f"pushes the output {'up' if up else 'down'}"
        if info["notion"] in _NOTIONS
        else f"is {'higher' if up else 'lower'}"
    )


def sentences(row: pd.Series, info: Info) -> list[str]:
    if pd.isna(row["p_adjusted"]):
        return [f"Where {row['in_words']}, the disparity of {row['feature']} is not estimable on the held-out rows."]
    mean = "" if info["notion"] == "linear" else "mean "
    told = [
        f"{row['feature']} {claim(row, info)} where {row['in_words']}.",
        f"In this group, {percent(row['size'])} of the rows, its {mean}{quantity(row['measure'], info)} is "
        f"{figure(row['in_subgroup'])}, against {figure(row['population'])} for everyone: a difference of "
        f"{figure(row['fid'], True)} (95% interval {figure(row['ci_low'])} to {figure(row['ci_high'])}).",
    ]
    if row["verdict"] != CONFIRMED:
        return [*told, f"This is no finding: its verdict is '{row['verdict']}'."]
    return told + [text for text in (_KINDS.get(row["kind"]), _backing(row)) if text]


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


def leads_headline(leads: pd.DataFrame, info: Info) -> str | None:
    """None if no check ran."""
    if not (checks := info.get("checks")):
        return None
    if len(leads):
        return f"{len(leads):,} lead{'s' * (len(leads) != 1)}, confirmed on held-out rows."
    return f"No lead is confirmed on the {info['held_out_rows']:,} held-out rows (checks: {', '.join(checks)})."


def direct_use(info: Info) -> str | None:
    """None where there is no model to say it of."""
    if (used := info.get("uses_directly")) is None:
        return None
    return f"The model uses {', '.join(used) or 'no sensitive attribute'} directly."


def overview(candidates: pd.DataFrame, leads: pd.DataFrame, info: Info) -> str:
    told = *info.get("mismatches", ()), leads_headline(leads, info), direct_use(info), headline(candidates)
    return " ".join(filter(None, told))


def _how_checked(info: Info) -> str:
    checks, told = info["checks"], [", ".join(info["checks"])]
    if {"reliability", "outcome", "use", "direct"} & set(checks):
        told.append("what the data supports comes from a reference model, cross-fitted on the training rows")
    if "model" in info and not info.get("fitted_here") and {"outcome", "use", "proxy", "direct"} & set(checks):
        told.append("your model, as it is, gave only the importances and its own errors")
    return "; ".join(told)


def headline(candidates: pd.DataFrame) -> str:
    count, tested = (candidates["verdict"] == CONFIRMED).sum(), candidates[candidates["p_adjusted"].notna()]
    if count:
        return (
            f"{count:,} finding{'s' * int(count != 1)}, confirmed on held-out rows, among {len(tested):,} candidates."
        )
    if tested.empty:
        return "Not estimable: no candidate has a subgroup with enough held-out rows to test it."
    # The feature with the largest spread is the one in which a disparity would matter most.
    widest = tested[tested["feature"] == tested.at[tested["spread"].idxmax(), "feature"]]
    row = widest.loc[(widest["size"] - 0.1).abs().idxmin()]
    return (
        f"No disparity found among {len(tested):,} candidates tested. A smaller one could have been missed: for "
        f"{row['feature']}, in a group of {percent(row['size'])} of the rows, one below {figure(row['detectable'])}."
    )


def facts(info: Info) -> dict[str, str]:
    score = ", ".join(f"{name} {figure(value)}" for name, value in info["score"].items())
    if score and not info.get("fitted_here"):
        score += " (it may have been fitted on these rows)"
    rows = f"{info['training_rows']:,} training and {info['held_out_rows']:,} held-out rows"
    return {
        "Data": f"{info['data']}: {rows}{', weighted' * info['weighted']}; {info['features']:,} features",
        "Sensitive": ", ".join(info["sensitive"]),
        "Model": f"{info.get('model', 'not stated')}; held-out score: {score or 'not available'}",
        "Importance": f"{info['explainer']}; output: {info['output']}; unit: {info['unit']}",
        **({"Checks": _how_checked(info)} if info.get("checks") else {}),
    }


def summary(findings: pd.DataFrame, info: Info) -> pd.DataFrame:
    """The findings as text, under short headings."""
    rows = [
        (
            id, str(row["feature"]), claim(row, info), row["in_words"], percent(row["size"]),
            figure(row["population"]), figure(row["in_subgroup"]),
            f"{figure(row['fid'], True)} ({figure(row['ci_low'])} to {figure(row['ci_high'])})",
            p_value(row["p_adjusted"]), kind_of(row),
        )
        for id, row in findings.iterrows()
    ]  # fmt: skip
    headings = ["id", "Feature", "Finding", "Subgroup", "Size", "Everyone", "Group", "FID (95%)", "p", "Kind"]
    return pd.DataFrame(rows, columns=headings).set_index("id")
