"""The half page that an audit's report opens with, for a reader who is no statistician."""

from typing import NamedTuple

import pandas as pd

from fidjax.inference.metrics import with_limits
from fidjax.numerals import counted, figure, multiple, rough_percent
from fidjax.pipeline.explain import NO_NOTION
from fidjax.pipeline.summary import Info
from fidjax.report.groups import by_class, class_names
from fidjax.results import overview

_SOUGHT = {
    "recording": "columns that are missing, filled in, capped or in another unit for a group",
    "reliability": "features that stop predicting the target in a group",
    "outcome": "groups whose outcomes, or the model's errors, stand out",
    "use": "values that the model treats differently by group",
    "proxy": "columns that carry a group's gap in the model's output",
    "direct": "a use of the attributes themselves that the data bears out",
    "statistics": "groups in which your own statistics stand out",
}


class Opening(NamedTuple):
    facts: dict[str, str]
    sound: list[str]
    unchecked: list[str]


def _predicted(info: Info) -> str:
    target, positive = info["target"], info["target_class"]
    if info["classes"]:
        return f"Which of {', '.join(info['classes'])} {target or 'the class'} is. Each is audited against the rest."
    if target is None:
        return "No target was given." + f" The audit is of the model's class {positive}." * (positive is not None)
    return f"The value of {target}." if positive is None else f"Whether {target} is {positive}."


def _model(info: Info) -> str:
    if (column := info["settings"]["prediction"]) is not None:
        return f"Known only by its scores, in {column}."
    if "model" not in info and info["notion"] == NO_NOTION:
        return "None: the audit is of the table alone."
    if "model" not in info or info["settings"]["model"] is None:
        return "None: the audit is of " + (
            "a regression's slopes." if info["notion"] == "linear" else "given importances."
        )
    origin = "fitted for this audit" if info.get("fitted_here") else "as it was given"
    threshold = info["settings"]["threshold"]
    cut = "" if threshold is None else f", with the threshold {threshold:g}"
    return " ".join(filter(None, (f"{info['model']}, {origin}{cut}.", overview.direct_use(info))))


def _how_well(info: Info) -> str:
    score, rows, aside = info["score"], "held-out rows", ""
    if honest := info["out_of_fold_score"]:
        score, rows, aside = (
            honest,
            "new rows",
            " That is a stand-in's score, since the model was fitted on these rows.",
        )
    elif info.get("fitted_here") is False and score:
        aside = " It may have been fitted on these rows."
    if "accuracy" in score:
        ranking = f" Its AUC is {figure(score['AUC'], digits=2)}, where guessing has 0.5." if "AUC" in score else ""
        right, guessed = rough_percent(score["accuracy"]), rough_percent(score["majority rate"])
        return f"It decides {right} of {rows} rightly, where the commoner answer alone gets {guessed}.{ranking}{aside}"
    if "AUC" in score:
        return f"Its AUC on {rows} is {figure(score['AUC'], digits=2)} on average, where guessing has 0.5.{aside}"
    if "R²" in score:
        explained, error = rough_percent(score["R²"]), figure(score["RMSE"])
        return f"It accounts for {explained} of the variance on {rows}, and its typical error (RMSE) is {error}.{aside}"
    return "Not known: that takes a model and a target."


def _least_selected(groups: pd.DataFrame, info: Info, prefix: str) -> str | None:
    """Among the levels of single attributes, the one that is most surely low. `prefix` is that of a class's columns."""
    ratio, ratio_low, ratio_high = with_limits(f"{prefix}impact_ratio")
    if ratio not in groups:
        return None
    levels = groups[groups["attributes"].isin(info["sensitive"]) & (groups[ratio] < 1)]
    if levels[ratio_high].isna().all():
        return None
    low = levels.loc[levels[ratio_high].idxmin()]
    rate = 1 - low["selection_rate"] if prefix else low["selection_rate"]
    return (
        f"Where {low['subgroup']}, the model predicts {class_names(info)[prefix]} for {rough_percent(rate)}: "
        f"{multiple(low[ratio])} times the rate where {low[f'{prefix}reference']} (95% interval "
        f"{multiple(low[ratio_low])} to {multiple(low[ratio_high])})."
    )


def _unchecked(candidates: pd.DataFrame, info: Info) -> list[str]:
    unseen = "Faults that leave no trace in the table" if info["examined"] else "Faults that all rows share"
    if not info["sensitive"]:
        return ["Whatever differs by group: that needs sensitive attributes.", f"{unseen}."]
    by_reason: dict[str, list[str]] = {}
    for check, reason in info["checks_left_out"].items():
        by_reason.setdefault(reason, []).append(_SOUGHT[check])
    told = [f"{'; '.join(sought).capitalize()}: {reason}." for reason, sought in by_reason.items()]
    if (untested := info["untested_leads"]) is None:
        told.append("No lead could be tested, since too few rows were held out.")
    elif least := info["least_size"]:
        rest = f", and {counted(untested, 'possible lead')} with too few rows" if untested else ""
        told.append(f"Groups of under {rough_percent(least)} of the rows{rest}.")
    if count := candidates["p_adjusted"].isna().sum():
        told.append(f"{count:,} of the {len(candidates):,} candidates for a finding.")
    return [*told, f"Leads in groups that {', '.join(info['sensitive'])} do not define.", f"{unseen}."]


def opening(candidates: pd.DataFrame, groups: pd.DataFrame, info: Info) -> Opening:
    least_selected = (_least_selected(*one, prefix) for one in by_class(groups, info) for prefix in class_names(info))
    facts = {
        "Predicted": _predicted(info),
        "Model": _model(info),
        "How well": _how_well(info),
        "Data": f"{counted(info['rows'], 'row')} and {overview.counted_columns(info)}.",
        "Least selected": " ".join(filter(None, least_selected)),
    }
    facts = {"Data": facts["Data"]} if overview.is_a_scan(info) else facts
    sound = [f"{_SOUGHT[check].capitalize()}." for check in info["checks_without_lead"]]
    return Opening({name: fact for name, fact in facts.items() if fact}, sound, _unchecked(candidates, info))
