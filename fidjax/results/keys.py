"""A name for a flaw, a lead or a change that does not depend on its id, its figures, or where its group was cut."""

from collections.abc import Sequence

import pandas as pd

from fidjax.encoding.subgroups import Interval, Levels, Rule, Subgroup


def _side(condition: Interval | Levels) -> str:
    """Another split or another month moves a numeric cut a little, so only its side counts."""
    if isinstance(condition, Levels) or (condition.low is None and condition.high is None):
        return str(condition)
    low, high = ("early", "late") if condition.is_date else ("low", "high")
    side = low if condition.low is None else high if condition.high is None else "middle"
    return f"{side} {condition.attribute}"


def outline(subgroup: Subgroup | None) -> str:
    if not isinstance(subgroup, Rule):
        return str(subgroup)
    conditions = sorted(subgroup.conditions, key=lambda condition: condition.attribute)
    return " and ".join(map(_side, conditions)) or "everyone"


def keys_of(table: pd.DataFrame, subgroups: Sequence[Subgroup | None], is_change: bool = False) -> pd.Series:
    """`table` has the columns of `Audit.leads`. Where two would share a key, the later one gets its exact group too."""
    keys: list[str] = []
    for (_, row), subgroup in zip(table.iterrows(), subgroups, strict=True):
        about = row["feature"]
        if about is None:
            is_low = row["in_subgroup"] < row["before" if is_change else "elsewhere"]
            about = f"{row['measure']}, {'low' if is_low else 'high'}"
        key = f"{row['check']}: {about}: {outline(subgroup)}"
        key += "" if row["target_class"] is None else f": class {row['target_class']}"
        keys.append(f"{key} ({row['measure']}: {row['subgroup']})" if key in keys else key)
    return pd.Series(keys, table.index, object)
