"""`Comparison.changes`, and a comparison in words."""

from typing import TypedDict

import numpy as np
import pandas as pd

from fidjax.checks.changes.gauge import EVERYONE
from fidjax.encoding.subgroups import Rule
from fidjax.inference.shifts import LARGEST_MAGNITUDE
from fidjax.numerals import counted, rough_percent
from fidjax.pipeline.changes.align import ColumnChange, Version
from fidjax.pipeline.changes.run import Change, Compared
from fidjax.pipeline.provenance import ModelFile, exact_levels, model_hash, today, versions
from fidjax.results.keys import keys_of
from fidjax.results.leads import LEAD_COLUMNS, typed_table

CHANGE_COLUMNS = [*LEAD_COLUMNS, "magnitude", "before", "elsewhere_before"]


class VersionInfo(TypedDict):
    data: str
    rows: int
    data_hash: str
    model: str | None
    model_hash: str | None
    model_file: ModelFile | None


class ComparisonInfo(TypedDict):
    """`Comparison.info`, whose docstring explains the keys."""

    date: str
    before: VersionInfo
    after: VersionInfo
    target: str | None
    target_class: str | None
    sensitive: dict[str, str]
    exact_levels: list[str]
    columns: int
    compared: list[str]
    checks: list[str]
    tested: int
    untested: int
    negligible: int
    least_size: float | None
    options: dict[str, float]
    versions: dict[str, str]


def _version_info(version: Version) -> VersionInfo:
    prepared = version.prepared
    return VersionInfo(
        data=prepared.request.name,
        rows=prepared.parts.count,
        data_hash=str(version.fingerprints.digest()),
        model=prepared.model.adapter.name if prepared.model else None,
        model_hash=model_hash(prepared, version.fingerprints),
        model_file=None,
    )


def info_of(before: Version, after: Version, compared: Compared, options: dict[str, float]) -> ComparisonInfo:
    common = compared.common
    return ComparisonInfo(
        date=today(),
        before=_version_info(before),
        after=_version_info(after),
        target=common.target if common.outcome else None,
        target_class=common.outcome.positive if common.outcome else None,
        sensitive=common.kinds,
        exact_levels=exact_levels(before.prepared),
        columns=len(common.columns),
        compared=compared.compared,
        checks=compared.checks,
        tested=compared.tested,
        untested=compared.untested,
        negligible=compared.small,
        least_size=compared.least_size,
        options=options,
        versions=versions(),
    )


def _of_column(change: ColumnChange, rows: int) -> dict[str, object]:
    """It is a fact, and so has no interval."""
    effect = change.is_there - change.was_there or np.nan
    return {
        "check": "columns",
        "feature": change.feature,
        "subgroup": "everyone",
        "size": 1.0,
        "effect": effect,
        "p_adjusted": 0.0,
        "summary": f"For everyone, {change.statement}.",
        "advice": "Check whether that is intended. Its values were not compared.",
        "measure": "share with the column",
        "in_subgroup": change.is_there,
        "before": change.was_there,
        "rows": rows,
        "magnitude": LARGEST_MAGNITUDE,
    }


def _of_change(change: Change) -> dict[str, object]:
    claim, told, effect = change.claim, change.told, change.told.effect
    return {
        "check": claim.gauge.check,
        "feature": claim.gauge.feature,
        "subgroup": str(claim.rule) or "everyone",
        "size": change.size,
        "effect": effect.value,
        "ci_low": effect.value - effect.half_width,
        "ci_high": effect.value + effect.half_width,
        "p_adjusted": change.p_adjusted,
        "summary": change.summary,
        "advice": told.advice,
        "also": change.also,
        "measure": told.measure,
        "in_subgroup": told.after,
        "elsewhere": told.elsewhere,
        "rows": change.rows,
        "stability": change.stability,
        "magnitude": change.magnitude,
        "before": told.before,
        "elsewhere_before": told.elsewhere_before,
    }


def change_rules(compared: Compared) -> list[Rule]:
    return [*(EVERYONE for _ in compared.column_changes), *(change.claim.rule for change in compared.changes)]


def tidy_changes(compared: Compared, later_rows: int) -> pd.DataFrame:
    records = [*(_of_column(one, later_rows) for one in compared.column_changes), *map(_of_change, compared.changes)]
    table = typed_table(records, CHANGE_COLUMNS, 0)
    return table.assign(key=keys_of(table, change_rules(compared), is_change=True))


def headline(changes: pd.DataFrame, info: ComparisonInfo) -> str:
    what = " and ".join(f"the two {name}" for name in info["compared"])
    if not what and changes.empty:
        return "No change: both have the same rows, and there are no two models to compare."
    told = [f"{counted(len(changes), 'change')}." if len(changes) else f"No change is confirmed between {what}."]
    if info["negligible"]:
        least = info["options"]["negligible"]
        told.append(f"{counted(info['negligible'], 'confirmed change')} below the magnitude {least:g} went unlisted.")
    if info["untested"]:
        told.append(f"{counted(info['untested'], 'possible change')} had too few rows to test.")
    return " ".join(told)


def _version_words(info: VersionInfo) -> str:
    return f"{info['data']}, {info['rows']:,} rows" + (f"; model: {info['model']}" if info["model"] else "")


def facts(info: ComparisonInfo) -> dict[str, str]:
    told = {"Before": _version_words(info["before"]), "After": _version_words(info["after"])}
    if info["least_size"] is None:
        return told
    searched = f"groups of {rough_percent(info['least_size'])} of the rows or more, by {', '.join(info['sensitive'])}"
    return told | {"Searched": f"{counted(info['columns'], 'column')}; {searched}", "Checks": ", ".join(info["checks"])}
