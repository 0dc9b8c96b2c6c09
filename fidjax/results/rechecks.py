"""The table that `Audit.recheck` gives."""

import numpy as np
import pandas as pd

from fidjax.checks.leads.question import CannotTell
from fidjax.inference.persistence import CANNOT_TELL, GONE, SHRANK, persistence
from fidjax.numerals import counted, rough_percent
from fidjax.pipeline.recheck import Remeasured, Result
from fidjax.pipeline.recount import Recounted
from fidjax.results.flaws import FLAW
from fidjax.results.leads import typed_table

RECHECK_COLUMNS = [
    "key", "verdict", "check", "feature", "subgroup", "size", "rows", "measure", "in_subgroup", "elsewhere", "effect",
    "ci_low", "ci_high", "effect_before", "share_left", "summary", "kind",
]  # fmt: skip
_KEPT = "key", "check", "feature", "subgroup", "measure", "kind"


def _has_spread(lead: pd.Series, inside: float, outside: float) -> bool:
    """A gap also closes when a fault reaches everyone. One unit for all is a mend, whichever it is."""
    if not (lead["measure"].startswith("share") or lead["measure"].endswith("rate")):
        return False
    gap = lead["in_subgroup"] - lead["elsewhere"]
    return bool((outside - lead["elsewhere"]) / gap > max((lead["in_subgroup"] - inside) / gap, 0.25))


def _measured(lead: pd.Series, result: Remeasured) -> dict[str, object]:
    inside, outside, effect = result.question.figures(result.evidence)
    earlier = lead["effect"] - result.question.neutral
    left = effect.scaled(1, -result.question.neutral).scaled(1 / earlier)
    verdict = persistence(left, (lead["ci_high"] - lead["effect"]) / abs(earlier))
    if np.isnan(left.half_width):
        remark = "Too few rows bear on it."
    elif verdict in (GONE, SHRANK) and _has_spread(lead, inside, outside):
        verdict, remark = CANNOT_TELL, "The gap is smaller because everyone else has become like the group."
    elif left.value + left.half_width < 0 and verdict == CANNOT_TELL:
        remark = "It now runs the other way. Audit this table."
    else:
        low, high = rough_percent(left.value - left.half_width), rough_percent(left.value + left.half_width)
        remark = f"That is {rough_percent(left.value)} of the earlier effect ({low} to {high})."
        remark += " The model was fitted again, which alone moves it beyond that interval." * result.is_of_new_fit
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
def _record(lead: pd.Series, result: Result) -> dict[str, object]:
    record = {**lead[list(_KEPT)], "effect_before": lead["effect"]}
    if isinstance(result, Remeasured):
        return record | _measured(lead, result)
    if isinstance(result, CannotTell):
        return record | {"verdict": CANNOT_TELL, "summary": f"This lead was not measured: {result}."}
    return record | {"verdict": GONE, "summary": f"This model makes next to no use of {lead['feature']}."}


def tidy_recheck(leads: pd.DataFrame, results: list[Result]) -> pd.DataFrame:
    records = [_record(lead, result) for (_, lead), result in zip(leads.iterrows(), results, strict=True)]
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
    return f"{counted_items(table)} rechecked ({counts})." if len(table) else "The audit has no leads to recheck."
