"""A whole audit in words: its headlines, what it could not test, and how it was made."""

import pandas as pd

from fidjax.checks.leads.statistics import OWN_CHECK
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.verdicts import CONFIRMED, MEMORISED, NEGLIGIBLE
from fidjax.numerals import counted, figure, percent
from fidjax.pipeline.explain import NO_NOTION
from fidjax.pipeline.summary import Info
from fidjax.results.known import counted_open
from fidjax.searches.outcome import OK


def _held_out_units(info: Info) -> str:
    return f"{'effective ' * info['weighted']}held-out {'groups' if info['groups'] else 'rows'}"


def flaws_headline(flaws: pd.DataFrame, info: Info) -> str | None:
    """None if none was sought."""
    if (examined := info["examined"]) is None:
        return None
    columns = counted(examined["columns"], "column")
    return f"{counted_open(flaws, 'flaw')} in the table." if len(flaws) else f"No flaw shows in the table's {columns}."


def leads_headline(leads: pd.DataFrame, info: Info) -> str | None:
    """None if no check ran."""
    if not (checks := info["checks"]):
        return None
    if (untested := info["untested_leads"]) is None:
        return "No lead could be tested: too little is held out."
    rest = f" {counted(untested, 'possible lead')} had too few {_held_out_units(info)} to test." if untested else ""
    if len(leads):
        return f"{counted_open(leads, 'lead')}, confirmed on held-out rows.{rest}"
    return f"No lead is confirmed on the {info['held_out_rows']:,} held-out rows (checks: {', '.join(checks)}).{rest}"


def direct_use(info: Info) -> str | None:
    """None where there is no model to say it of."""
    if (used := info.get("uses_directly")) is None or not (used or info["settings"]["model"]):
        return None
    return f"The model uses {', '.join(used) or 'no sensitive attribute'} directly."


def in_short(flaws: pd.DataFrame, leads: pd.DataFrame, candidates: pd.DataFrame, info: Info) -> str:
    told = *info["mismatches"], flaws_headline(flaws, info), leads_headline(leads, info), direct_use(info)
    return " ".join(filter(None, (*told, headline(candidates, info), shortfall(candidates, info))))


def _how_checked(info: Info) -> str:
    checks, told = info["checks"], [", ".join(info["checks"])]
    if {"reliability", "outcome", "use", "direct"} & set(checks):
        told.append("what the data supports comes from a reference model, cross-fitted on the training rows")
    if info["out_of_fold_score"] is not None:
        told.append("a model fitted out of fold stood in for yours")
    elif info["settings"]["model"] == "fitted" and {"outcome", "use", "proxy", "direct"} & set(checks):
        told.append("your model, as it is, gave only the importances and its own errors")
    return "; ".join(told)


def is_a_scan(info: Info) -> bool:
    return info["checks"] == [OWN_CHECK] and info["notion"] == NO_NOTION and info["examined"] is None


def headline(candidates: pd.DataFrame, info: Info) -> str:
    if is_a_scan(info):
        return ""
    if not info["sensitive"]:
        return "No lead and no finding was sought: they are about subgroups. Give sensitive (--sensitive)."
    if candidates.empty:
        remedy = "itself" if info["settings"]["prediction"] is not None else "(--model), or a target to fit one to"
        return f"No finding was sought: that takes the model {remedy}."
    count, tested = (candidates["verdict"] == CONFIRMED).sum(), candidates[candidates["p_adjusted"].notna()]
    if count:
        return f"{counted(count, 'finding')}, confirmed on held-out rows, among {len(tested):,} candidates."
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
    if candidates.empty:
        return ""
    reasons, verdicts = _why_untested(candidates, info), candidates["verdict"]
    small = (verdicts == NEGLIGIBLE).sum()
    why = "; ".join(f"{count:,}: {reason}" if len(reasons) > 1 else str(reason) for reason, count in reasons.items())
    because = f" ({why})" if why else ""
    told = (
        f"Of all {len(candidates):,} candidates, {reasons.sum():,} could not be tested{because}, and "
        f"{small:,} {'was' if small == 1 else 'were'} significant but small (at most "
        f"{100 * info['options']['negligible']:g}% of the total importance)."
    )
    if memorised := (verdicts == MEMORISED).sum():
        told += f" {memorised:,} more did not hold for a model that has not seen the held-out rows."
    return told


def _rows(info: Info) -> str:
    told = f"{info['training_rows']:,} training and {info['held_out_rows']:,} held-out rows"
    if groups := info["groups"]:
        told += f" in {groups['training']:,} and {groups['held_out']:,} groups"
    effective = info["effective_rows"]
    if effective and (effective["training"], effective["held_out"]) != (info["training_rows"], info["held_out_rows"]):
        return f"{told}, weighted (effective rows: {effective['training']:,} and {effective['held_out']:,})"
    return told + ", weighted" * info["weighted"]


def _score(info: Info) -> str:
    def listing(score: dict[str, float]) -> str:
        mean = "mean " if info["classes"] else ""
        return ", ".join(f"{mean}{name} {figure(value)}" for name, value in score.items()) or "not available"

    if (out_of_fold := info["out_of_fold_score"]) is not None:
        return f"score on rows that it was fitted on: {listing(info['score'])}; out of fold: {listing(out_of_fold)}"
    is_unsure = bool(info["score"]) and not info.get("fitted_here")
    return f"held-out score: {listing(info['score'])}{' (it may have been fitted on these rows)' * is_unsure}"


def counted_columns(info: Info) -> str:
    return counted(info["features"], "statistic" if is_a_scan(info) else "feature")


def facts(info: Info) -> dict[str, str]:
    is_explained = info["notion"] != NO_NOTION
    importance = f"{info['explainer']}; output: {info['output']}; unit: {info['unit']}"
    told = {
        "Data": f"{info['data']}: {_rows(info)}; {counted_columns(info)}",
        "Sensitive": ", ".join(info["sensitive"]),
        "Classes": f"{', '.join(info['classes'])}; each against the rest" if info["classes"] else "",
        "Model": f"{info.get('model', 'not stated')}; {_score(info)}" if is_explained or "model" in info else "",
        "Importance": importance if is_explained else "",
        "Checks": _how_checked(info) if info["checks"] else "",
    }
    return {name: fact for name, fact in told.items() if fact}
