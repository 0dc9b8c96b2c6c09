"""Turn groups of flags into the library's keywords. Whatever can be refused at once is."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict

from fidjax.api.rechecking import codes_of
from fidjax.checks.leads import named_checks
from fidjax.cli.arguments import ModelFlags, SearchFlags, TableFlags
from fidjax.engine import PAPER_GAME, PAPER_LINEAR, GameSettings, LinearSettings
from fidjax.errors import InputError, check_columns
from fidjax.models.files import load_model
from fidjax.pipeline.stored import description_of
from fidjax.pipeline.summary import Info
from fidjax.results.members import reading_as_before
from fidjax.searches.options import Options, Sizes
from fidjax.tables.markers import check_markers
from fidjax.tables.opening import open_source
from fidjax.tables.reading import Reading
from fidjax.tables.sources import Source
from fidjax.types import Estimator, Name


class TableKeywords(TypedDict):
    ignore: list[str]
    categorical: list[str]
    weights: str | None
    groups: str | None
    holdout: float | str
    feature_groups: dict[str, list[Name]]


class ModelKeywords(TypedDict):
    model: Estimator | None
    notion: str
    output: str | None
    target_class: str | None
    background: Path | None
    samples: int | None
    package: bool
    fit_rows: int | None
    threshold: float | None
    offset: str | None


class _OptionKeywords(TypedDict):
    method: str
    measure: str
    sizes: Sizes
    part: str
    alpha: float
    negligible: float
    max_rules: int
    game: GameSettings


class SearchKeywords(_OptionKeywords):
    checks: tuple[str, ...] | None


def names_in(given: list[str] | None, columns: Collection[Name] = ()) -> list[str]:
    """Names are parted by commas, unless the whole text is a column's name."""
    parted = (name for text in given or () for name in ([text] if text in columns else text.split(",")))
    return [name.strip() for name in parted if name.strip()]


def open_table(path: Path, flags: TableFlags, codes: Collection[str] = (), ignored: Collection[str] = ()) -> Source:
    """`codes` and `ignored` are further such columns. A flag's text may be one name, or several."""
    codes = [*codes, *(flags.categorical or ()), *([flags.groups] if flags.groups else [])]
    ignored = [*ignored, *(flags.ignore or ())]
    reading = Reading(
        decimal=flags.decimal,
        missing=flags.missing or (),
        codes=codes + names_in(codes),
        ignored=ignored + names_in(ignored),
        sheet=flags.sheet,
        encoding=flags.encoding,
        columns=names_in(flags.columns) or None,
        dates=flags.dates,
    )
    table = open_source(path, "the table", reading)
    check_markers(reading.missing, table.empty.columns)
    return table


def open_as_before(path: Path, flags: TableFlags, info: Info) -> Source:
    """As a saved audit read its table, but for what the flags say."""
    before, settings = reading_as_before(info, path), info["settings"]
    flags = replace(
        flags,
        missing=[*before.missing, *(flags.missing or ())],
        decimal=flags.decimal or before.decimal,
        sheet=flags.sheet or before.sheet,
        encoding=flags.encoding or before.encoding,
        columns=flags.columns or list(before.columns or ()),
        dates=flags.dates or before.dates,
    )
    codes = [name for name in (*codes_of(info), settings["groups"]) if isinstance(name, str)]
    return open_table(path, flags, codes, list(map(str, settings["ignore"])))


def column(table: Source, name: str | None, role: str) -> str | None:
    """On the command line a name is always a column's, and never a path."""
    check_columns([name] if name else [], table.empty.columns, role)
    return name


def sensitive_columns(table: Source, given: list[str]) -> list[str]:
    check_columns(names := names_in(given, table.empty.columns), table.empty.columns, "sensitive")
    return names


def _feature_group(text: str, columns: Collection[Name]) -> tuple[str, list[Name]]:
    name, _, listing = text.partition("=")
    if not name.strip() or not (patterns := names_in([listing], columns)):
        raise InputError(
            f"--feature-groups takes a name and its columns, as job=job_a,job_b or job=job_*, not {text!r}."
        )
    members: list[Name] = []
    for pattern in patterns:
        matches = re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch
        members += [column for column in columns if matches(str(column))] or [pattern]
    return name.strip(), members


def table_keywords(table: Source, flags: TableFlags) -> TableKeywords:
    is_share = re.fullmatch(r"-?\d*\.?\d+", flags.holdout)
    return TableKeywords(
        ignore=names_in(flags.ignore, table.empty.columns),
        categorical=names_in(flags.categorical, table.empty.columns),
        weights=column(table, flags.weights, "weights"),
        groups=column(table, flags.groups, "groups"),
        holdout=float(flags.holdout) if is_share else flags.holdout,
        feature_groups=dict(_feature_group(text, table.empty.columns) for text in flags.feature_groups or ()),
    )


def model_keywords(flags: ModelFlags, importances: Path | None = None) -> ModelKeywords:
    """Without --notion, it is that of the importances' file."""
    stored = description_of(open_source(importances, "importances")) if importances and not flags.notion else {}
    return ModelKeywords(
        model=load_model(flags.model, flags.allow_pickle, flags.missing) if flags.model else None,
        notion=flags.notion or stored.get("notion", "shap"),
        output=flags.output,
        target_class=flags.target_class,
        background=flags.background,
        samples=flags.samples,
        package=flags.package,
        fit_rows=flags.fit_rows,
        threshold=flags.threshold,
        offset=flags.offset,
    )


def _band(text: str) -> Literal["auto"] | tuple[float, float]:
    if text == "auto":
        return "auto"
    if not (edges := re.fullmatch(r"(\d*\.?\d+)[-:](\d*\.?\d+)", text)):
        raise InputError(f"--sizes takes auto, paper, or bands such as 0.01-0.05,0.05-0.2, not {text!r}.")
    return float(edges[1]), float(edges[2])


def _sizes(text: str | None) -> Sizes:
    if text is None:
        return None
    return "paper" if text == "paper" else [_band(band.strip()) for band in text.split(",")]


def search_keywords(flags: SearchFlags) -> SearchKeywords:
    keywords = _OptionKeywords(
        method=flags.method,
        measure=flags.measure,
        sizes=_sizes(flags.sizes),
        part=flags.part,
        alpha=flags.alpha,
        negligible=flags.negligible,
        max_rules=flags.max_rules,
        game=PAPER_GAME if flags.paper_constants else GameSettings(),
    )
    Options(**keywords)  # refuses a mistake before a large file is read
    names = None if flags.checks is None else [] if flags.checks == "none" else names_in([flags.checks])
    return SearchKeywords(**keywords, checks=named_checks(names))


def linear_settings(flags: SearchFlags) -> LinearSettings:
    return PAPER_LINEAR if flags.paper_constants else LinearSettings()
