"""An audit in words: for a terminal, a notebook and the report alike."""

import pandas as pd

from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.verdicts import BASE_RATE, CONFIRMED, MEMORISED, NEGLIGIBLE
from fidjax.numerals import figure, multiple, p_value, percent, rough_percent
from fidjax.pipeline.summary import Info
from fidjax.searches.outcome import OK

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
    mean = "" if info["notion"] == "linear" else "mean "
    told = [
        f"{row['feature']} {claim(row, info)} where {row['in_words']}.",
        f"In this group, {percent(row['size'])} of the rows, its {mean}{quantity(row['measure'], info)} is "
        f"{figure(row['in_subgroup'])}, against {figure(row['population'])} for everyone: a difference of "
        f"{figure(row['fid'], True)} (95% interval {figure(row['ci_low'])} to {figure(row['ci_high'])}).",
    ]
    if row["verdict"] != CONFIRMED:
        return [*told, f"This is no finding: its verdict is '{row['verdict']}'."]
    return told + [text for text in (_KINDS.get(row["kind"]), _backing(row), instability(row["stability"])) if text]


def instability(stability: float) -> str | None:
    """None for a group that the search nearly always returns to."""
    if not stability < _UNSTABLE:
        return None
    return f"The group's outline is uncertain: {rough_percent(stability)} of resampled searches find much the same one."


def aside(lead: pd.Series) -> str:
    """What follows a lead's summary."""
    return " ".join(filter(None, (lead["also"], instability(lead["stability"]), lead["advice"])))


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


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def _held_out_units(info: Info) -> str:
    return f"{'effective ' * info['weighted']}held-out {'groups' if info.get('groups') else 'rows'}"


def leads_headline(leads: pd.DataFrame, info: Info) -> str | None:
    """None if no check ran."""
    if not (checks := info.get("checks")):
        return None
    if (untested := info.get("untested_leads", 0)) is None:
        return "No lead could be tested: too little is held out."
    rest = f" {_counted(untested, 'possible lead')} had too few {_held_out_units(info)} to test." * bool(untested)
    if len(leads):
        return f"{_counted(len(leads), 'lead')}, confirmed on held-out rows.{rest}"
    return f"No lead is confirmed on the {info['held_out_rows']:,} held-out rows (checks: {', '.join(checks)}).{rest}"


def direct_use(info: Info) -> str | None:
    """None where there is no model to say it of."""
    if (used := info.get("uses_directly")) is None:
        return None
    return f"The model uses {', '.join(used) or 'no sensitive attribute'} directly."


def overview(candidates: pd.DataFrame, leads: pd.DataFrame, info: Info) -> str:
    told = *info.get("mismatches", ()), leads_headline(leads, info), direct_use(info), headline(candidates)
    return " ".join(filter(None, (*told, shortfall(candidates, info))))


def _how_checked(info: Info) -> str:
    checks, told = info["checks"], [", ".join(info["checks"])]
    if {"reliability", "outcome", "use", "direct"} & set(checks):
        told.append("what the data supports comes from a reference model, cross-fitted on the training rows")
    if info.get("out_of_fold_score") is not None:
        told.append("a model fitted out of fold stood in for yours")
    elif "model" in info and not info.get("fitted_here") and {"outcome", "use", "proxy", "direct"} & set(checks):
        told.append("your model, as it is, gave only the importances and its own errors")
    return "; ".join(told)


def headline(candidates: pd.DataFrame) -> str:
    count, tested = (candidates["verdict"] == CONFIRMED).sum(), candidates[candidates["p_adjusted"].notna()]
    if count:
        return f"{_counted(count, 'finding')}, confirmed on held-out rows, among {len(tested):,} candidates."
    if tested.empty:
        return "Not estimable: no candidate has a subgroup with enough held-out rows to test it."
    if candidates["verdict"].isin([NEGLIGIBLE, MEMORISED]).any():
        return f"No finding among {len(tested):,} candidates tested, though some are significant."
    # The feature with the largest spread is the one in which a disparity would matter most.
    widest = tested[tested["feature"] == tested.at[tested["spread"].idxmax(), "feature"]]
    row = widest.loc[(widest["size"] - 0.1).abs().idxmin()]
    return (
        f"No disparity found among {len(tested):,} candidates tested. A smaller one could have been missed: for "
        f"{row['feature']}, in a group of {percent(row['size'])} of the rows, one below {figure(row['detectable'])}."
    )


def _why_untested(candidates: pd.DataFrame, info: Info) -> pd.Series:
    untested = candidates[candidates["p_adjusted"].isna()]
    too_few = f"too few {_held_out_units(info)}"
    reasons = untested["status"].mask(untested["status"] == OK, too_few)
    if info["notion"] == "linear":
        has_rows = untested["rows"].between(MIN_ROWS, info["held_out_rows"] - MIN_ROWS)
        reasons = reasons.mask(has_rows, f"{too_few} that bear on the coefficient")
    return reasons.value_counts()


def shortfall(candidates: pd.DataFrame, info: Info) -> str:
    """What the headline does not count."""
    reasons, verdicts = _why_untested(candidates, info), candidates["verdict"]
    small = (verdicts == NEGLIGIBLE).sum()
    why = "; ".join(f"{count:,}: {reason}" if len(reasons) > 1 else str(reason) for reason, count in reasons.items())
    told = (
        f"Of all {len(candidates):,} candidates, {reasons.sum():,} could not be tested{f' ({why})' * bool(why)}, and "
        f"{small:,} {'was' if small == 1 else 'were'} significant but small (at most "
        f"{100 * info['options']['negligible']:g}% of the total importance)."
    )
    if memorised := (verdicts == MEMORISED).sum():
        told += f" {memorised:,} more did not hold for a model that has not seen the held-out rows."
    return told


def _rows(info: Info) -> str:
    told = f"{info['training_rows']:,} training and {info['held_out_rows']:,} held-out rows"
    if groups := info.get("groups"):
        told += f" in {groups['training']:,} and {groups['held_out']:,} groups"
    effective = info.get("effective_rows")
    if effective and (effective["training"], effective["held_out"]) != (info["training_rows"], info["held_out_rows"]):
        return f"{told}, weighted (effective rows: {effective['training']:,} and {effective['held_out']:,})"
    return told + ", weighted" * info["weighted"]


def _score(info: Info) -> str:
    def listing(score: dict[str, float]) -> str:
        return ", ".join(f"{name} {figure(value)}" for name, value in score.items()) or "not available"

    if (out_of_fold := info.get("out_of_fold_score")) is not None:
        return f"score on rows that it was fitted on: {listing(info['score'])}; out of fold: {listing(out_of_fold)}"
    is_unsure = bool(info["score"]) and not info.get("fitted_here")
    return f"held-out score: {listing(info['score'])}{' (it may have been fitted on these rows)' * is_unsure}"


def facts(info: Info) -> dict[str, str]:
    return {
        "Data": f"{info['data']}: {_rows(info)}; {info['features']:,} features",
        "Sensitive": ", ".join(info["sensitive"]),
        "Model": f"{info.get('model', 'not stated')}; {_score(info)}",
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
            p_value(row["p_adjusted"]), kind_of(row), rough_percent(row["stability"]),
        )
        for id, row in findings.iterrows()
    ]  # fmt: skip
    headings = ["id", "Feature", "Finding", "Subgroup", "Size", "Everyone", "Group", "FID (95%)", "p", "Kind", "Stable"]
    return pd.DataFrame(rows, columns=headings).set_index("id")
