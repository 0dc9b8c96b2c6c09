"""`Comparison.changes`, and a comparison in words."""

from typing import TypedDict

import numpy as np
import pandas as pd

from fidjax.checks.flaws.flaw import EVERYWHERE
from fidjax.encoding.subgroups import Rule
from fidjax.numerals import counted, rough_percent
from fidjax.pipeline.changes.align import Fact, Version
from fidjax.pipeline.changes.run import Change, Compared
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.provenance import ModelFile, exact_levels, model_hash, today, versions
from fidjax.results.keys import keys_of
from fidjax.results.known import counted_open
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
    detectable: float | None
    stale: bool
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
        detectable=compared.detectable,
        stale=compared.is_stale,
        options=options,
        versions=versions(),
    )


def _of_fact(fact: Fact, rows: int) -> dict[str, object]:
    """A counted fact as a row of the table. It has no interval."""
    is_flaw = fact.kind != "columns"
    return {
        "check": "flaws" if is_flaw else "columns",
        "kind": fact.kind,
        "feature": fact.feature,
        "subgroup": "everyone",
        "size": 1.0,
        "effect": fact.is_there - fact.was_there or np.nan,
        "p_adjusted": 0.0,
        "summary": f"{fact.statement[0].upper()}{fact.statement[1:]}."
        if is_flaw
        else f"For everyone, {fact.statement}.",
        "advice": fact.advice,
        "measure": fact.kind if is_flaw else "share with the column",
        "in_subgroup": fact.is_there,
        "before": fact.was_there and not is_flaw,
        "rows": rows,
        "magnitude": fact.magnitude,
    }


def _of_change(change: Change) -> dict[str, object]:
    after, before, effect = change.figures
    return change._asdict() | {
        "subgroup": str(change.rule) or "everyone",
        "effect": effect.value,
        "ci_low": effect.value - effect.half_width,
        "ci_high": effect.value + effect.half_width,
        "in_subgroup": after,
        "before": before,
        "elsewhere": change.elsewhere[0],
        "elsewhere_before": change.elsewhere[1],
    }


def tidy_changes(compared: Compared, later_rows: int) -> tuple[pd.DataFrame, list[Rule], list[LeadDetails | None]]:
    """The largest first, with each one's rule and the tables of its picture."""
    found: list[Fact | Change] = [*compared.facts, *compared.changes]
    found.sort(key=lambda one: -round(one.magnitude, 9))
    records = [_of_fact(one, later_rows) if isinstance(one, Fact) else _of_change(one) for one in found]
    table, rules = typed_table(records, CHANGE_COLUMNS, 0), [getattr(one, "rule", EVERYWHERE) for one in found]
    return (
        table.assign(key=keys_of(table, rules, is_change=True)),
        rules,
        [getattr(one, "details", None) for one in found],
    )


def _smaller(info: ComparisonInfo) -> str | None:
    before, after = info["before"]["rows"], info["after"]["rows"]
    if after >= 0.8 * before or info["detectable"] is None:
        return None
    return (
        f"The later table is smaller, with {after:,} rows against {before:,}. It would show a change for everyone "
        f"from a magnitude of about {info['detectable']:.2f}."
    )


def cannot_pass(info: ComparisonInfo, limit: float, has_two_tables: bool) -> str | None:
    """Why finding no change above the limit would not show that the later table is sound."""
    if info["stale"] and has_two_tables and "models" not in info["compared"]:
        return "Could not check: the later table has the earlier one's rows. It may be the last file again."
    if info["detectable"] is not None and info["detectable"] > limit > 0:
        return (
            f"Could not check: these rows would show only a change of a magnitude from about {info['detectable']:.2f}, "
            f"and the gate asks for {limit:g}. Give more rows, or a higher limit."
        )
    return None


def headline(changes: pd.DataFrame, info: ComparisonInfo) -> str:
    what = " and ".join(f"the two {name}" for name in info["compared"])
    if not what and changes.empty:
        return "No change: both have the same rows, and there are no two models to compare."
    told = [f"{counted_open(changes, 'change')}." if len(changes) else f"No change is confirmed between {what}."]
    told += filter(None, [_smaller(info)])
    if info["stale"] and "tables" in what:
        told.append("The later table has the earlier one's rows.")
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
