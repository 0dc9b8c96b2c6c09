"""The table that `Audit.recheck` gives."""

import numpy as np
import pandas as pd

from fidjax.checks.leads.marks import Missing
from fidjax.checks.leads.question import CannotTell, Question
from fidjax.checks.leads.slopes import Slope
from fidjax.checks.leads.values import Default
from fidjax.inference.persistence import CANNOT_TELL, GONE, MARKED_MISSING, PERSISTS, SHRANK, persistence
from fidjax.numerals import counted, rough_percent
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.pipeline.recheck import Remeasured, Result
from fidjax.pipeline.recount import OF_VALUES, Recounted
from fidjax.results.flaws import FLAW
from fidjax.results.leads import typed_table

RECHECK_COLUMNS = [
    "key", "verdict", "check", "feature", "subgroup", "size", "rows", "measure", "in_subgroup", "elsewhere", "effect",
    "ci_low", "ci_high", "effect_before", "share_left", "summary", "kind", "known",
]  # fmt: skip
_KEPT = "key", "check", "feature", "subgroup", "measure", "kind"


def _has_spread(lead: pd.Series, inside: float, outside: float) -> bool:
    """A gap also closes when a fault reaches everyone. One unit for all is a mend, whichever it is."""
    if not (lead["measure"].startswith("share") or lead["measure"].endswith("rate")):
        return False
    gap = lead["in_subgroup"] - lead["elsewhere"]
    return bool((outside - lead["elsewhere"]) / gap > max((lead["in_subgroup"] - inside) / gap, 0.25))


def _earlier(lead: pd.Series, question: Question) -> tuple[float, float]:
    """The audit's effect, less the neutral one; and the half width of its interval."""
    scale = lead["elsewhere"] if isinstance(question, Slope) else 1.0
    effect = lead["in_subgroup"] / scale if isinstance(question, Slope) else lead["effect"]
    return effect - question.neutral, (lead["ci_high"] - lead["effect"]) / abs(scale)


def _unless_unsound(
    lead: pd.Series, result: Remeasured, verdict: str, flaws: list[FoundFlaw]
) -> tuple[str, str] | None:
    """Another verdict, with its reason, where the lead's own figure is not the whole story. `flaws` are new."""
    more_blank, blanks, other_form = result.soundness
    if verdict == GONE and other_form:
        return PERSISTS, other_form
    if verdict in (GONE, CANNOT_TELL) and blanks and not isinstance(result.question, Missing):
        is_mended = isinstance(result.question, Default) and more_blank <= lead["in_subgroup"] + 0.25 and not other_form
        is_left = result.evidence.main.inside.wu > 0.25 * abs(lead["effect"]) * result.evidence.main.inside.w
        return MARKED_MISSING if is_mended and (verdict == GONE or not is_left) else CANNOT_TELL, blanks
    return _unless_flawed(lead, flaws) if verdict == GONE else None


def _unless_flawed(lead: pd.Series, flaws: list[FoundFlaw]) -> tuple[str, str] | None:
    flaw = next((one for one in flaws if one.kind in OF_VALUES and lead["feature"] in one.columns), None)
    return flaw and (CANNOT_TELL, f"Its column is not sound: {flaw.summary}")


def _measured(lead: pd.Series, result: Remeasured, flaws: list[FoundFlaw]) -> dict[str, object]:
    inside, outside, effect = result.question.figures(result.evidence)
    effect, (earlier, half_width) = (
        effect._replace(error=np.hypot(effect.error, result.fit_noise)),
        _earlier(lead, result.question),
    )
    left = effect.scaled(1, -result.question.neutral).scaled(1 / earlier)
    verdict = persistence(left, np.hypot(half_width, 2 * result.fit_noise) / abs(earlier))
    if verdict in (GONE, SHRANK) and _has_spread(lead, inside, outside):
        verdict, remark = CANNOT_TELL, "The gap is smaller because everyone else has become like the group."
    elif other := _unless_unsound(lead, result, verdict, flaws):
        verdict, remark = other
    elif np.isnan(left.half_width):
        remark = "Too few rows bear on it."
    elif left.value + left.half_width < 0 and verdict == CANNOT_TELL:
        remark = "It now runs the other way. Audit this table."
    else:
        low, high = rough_percent(left.value - left.half_width), rough_percent(left.value + left.half_width)
        remark = f"That is {rough_percent(left.value)} of the earlier effect ({low} to {high})."
    name = "typical value" if result.question.kind == "unit" else lead["measure"]
    pairs = (inside, outside), (lead["in_subgroup"], lead["elsewhere"])
    now, then = (" against ".join(map(result.question.shown, pair)) for pair in pairs)
    return {
        "verdict": verdict,
        "size": result.evidence.main.size,
        "rows": result.evidence.main.inside.rows,
        "in_subgroup": inside,
        "elsewhere": outside,
        "effect": effect.value,
        "ci_low": effect.value - effect.half_width,
        "ci_high": effect.value + effect.half_width,
        "share_left": left.value,
        "summary": f"Where {lead['subgroup']}, the {name} is now {now} elsewhere; it was {then}. {remark}",
    }


@np.errstate(divide="ignore", invalid="ignore")
def _record(lead: pd.Series, result: Result, flaws: list[FoundFlaw]) -> dict[str, object]:
    record = {**lead[list(_KEPT)], "effect_before": lead["effect"]}
    if isinstance(result, Remeasured):
        return record | _measured(lead, result, flaws)
    if isinstance(result, CannotTell):
        return record | {"verdict": CANNOT_TELL, "summary": f"This lead was not measured: {result}."}
    verdict, summary = _unless_flawed(lead, flaws) or (GONE, f"This model makes next to no use of {lead['feature']}.")
    return record | {"verdict": verdict, "summary": summary}


def tidy_recheck(leads: pd.DataFrame, results: list[Result], flaws: list[FoundFlaw]) -> pd.DataFrame:
    """`flaws` are those that only the new table has."""
    records = [_record(lead, result, flaws) for (_, lead), result in zip(leads.iterrows(), results, strict=True)]
    return typed_table(records, RECHECK_COLUMNS, 0).set_axis(leads.index)


def tidy_flaw_recheck(flaws: pd.DataFrame, results: list[Recounted]) -> pd.DataFrame:
    records = [
        {"key": flaw["key"], "check": FLAW, "feature": flaw["columns"][0], "subgroup": flaw["where"]}
        | {"kind": flaw["kind"], "measure": "share that shows it", **result._asdict()}
        for (_, flaw), result in zip(flaws.iterrows(), results, strict=True)
    ]
    return typed_table(records, RECHECK_COLUMNS, 0).set_axis(flaws.index)


def counted_items(table: pd.DataFrame) -> str:
    flaws = int((table["check"] == FLAW).sum())
    return " and ".join(
        counted(count, noun) for count, noun in ((len(table) - flaws, "lead"), (flaws, "flaw")) if count
    )


def headline(table: pd.DataFrame) -> str:
    counts = ", ".join(f"{verdict}: {count}" for verdict, count in table["verdict"].value_counts().items())
    return f"{counted_items(table)} rechecked ({counts})." if len(table) else "The audit has nothing to recheck."
