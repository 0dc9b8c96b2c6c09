"""The commands that hold new data against old: compare and recheck."""

import json
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import fidjax
from fidjax.api.audit_result import Audit
from fidjax.api.comparing import check_options, comparison_of
from fidjax.api.requests import table_request
from fidjax.checks.leads import LEAD_CHECKS
from fidjax.cli import translate
from fidjax.cli.arguments import CompareFlags, MachineFlags, ModelFlags, ResultFlags, TableFlags
from fidjax.cli.outcome import CommandResult
from fidjax.cli.workplace import CHANGE_FILES, RECHECK_FILE, SAVED, check_writable, model_file, saved_audit, working
from fidjax.errors import InputError, check_choice, check_columns
from fidjax.explainers.settings import explain_settings
from fidjax.files import all_or_none
from fidjax.inference.persistence import MENDED
from fidjax.notices import general_notes, step
from fidjax.numerals import counted
from fidjax.pipeline.changes.align import Version
from fidjax.pipeline.recount import OF_VALUES
from fidjax.pipeline.request import Request, Seeks
from fidjax.results import changes, rechecks, saved, views
from fidjax.results.known import entries_of, open_items
from fidjax.results.table import write_csv
from fidjax.tables.roles import Sampling
from fidjax.tables.sources import Source
from fidjax.types import Name


def _refuse_saved_audit(path: Path) -> None:
    file = saved_audit(path)
    if file.is_file() and zipfile.is_zipfile(file) and (file.name == SAVED or file.suffix == ".fidjax"):
        raise InputError(
            f"{path} is a saved audit, which holds no rows. Compare the two tables, or use fidjax recheck."
        )


def _request(
    table: Source,
    columns: Collection[Name],
    target: str | None,
    sensitive: list[str],
    data: TableFlags,
    flags: ModelFlags,
    seed: int,
) -> Request:
    """`columns` are those of either table. A named one may have come or gone."""

    def present(given: list[str] | None, role: str) -> list[str]:
        check_columns(names := translate.names_in(given, columns), columns, role)
        return [name for name in names if name in table.empty.columns]

    keywords, model = translate.table_keywords(table, data), translate.model_keywords(flags)
    settings = explain_settings(
        model["notion"], flags.background, flags.output, flags.target_class, flags.samples, False, seed
    )
    if not (attributes := present(sensitive, "sensitive")):
        raise InputError(f"{table.name} has none of the sensitive columns. Name some that both tables have.")
    return table_request(
        table,
        next(iter(present([target] if target else [], "target")), None),
        attributes,
        Sampling(keywords["holdout"], keywords["weights"], keywords["groups"]),
        seed,
        ignore=present(data.ignore, "ignored"),
        categorical=present(data.categorical, "categorical"),
        feature_groups=keywords["feature_groups"],
        settings=settings if flags.model else None,
        model=model["model"],
        threshold=flags.threshold,
        offset=flags.offset if flags.model else None,
    )


def _check_comparable(comparing: CompareFlags, model: ModelFlags, limit: float | None) -> None:
    check_options(comparing.alpha, comparing.negligible, comparing.seed)
    if limit is not None and not limit >= 0:
        raise InputError(f"--fail-on-change takes a magnitude of 0 or more, not {limit}.")
    if comparing.after_model and not model.model:
        raise InputError("--after-model is the later of two models. Give the earlier one as --model.")
    if not (comparing.after or comparing.after_model):
        raise InputError("There is nothing to compare with. Give a second table, or --model and --after-model.")
    if model.threshold is not None and not model.model:
        raise InputError("--threshold cuts a model's score. Give --model too, or leave it out.")
    for path in filter(None, (comparing.before, comparing.after)):
        _refuse_saved_audit(path)


def compare(
    comparing: CompareFlags,
    target: str | None,
    sensitive: list[str],
    data: TableFlags,
    model: ModelFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> CommandResult:
    limit, has_two_models = results.fail_above, comparing.after_model is not None
    _check_comparable(comparing, model, limit)
    inputs = comparing.before, comparing.after, model.model, comparing.after_model, model.background, results.known
    entries = entries_of(results.known)
    check_writable(results.out, CHANGE_FILES, inputs)
    with working(machine) as work:
        first = translate.open_table(comparing.before, data)
        second = translate.open_table(comparing.after, data) if comparing.after else first
        columns = list(dict.fromkeys([*first.empty.columns, *second.empty.columns]))

        def version(table: Source, flags: ModelFlags) -> Version:
            request = _request(table, columns, target, sensitive, data, flags, comparing.seed)
            return Version.of_request(
                replace(request, client=work.client, seeks=Seeks.FLAWS),
                has_two_models,
                model.target_class,
                comparing.alpha,
            )

        before = version(first, model)
        # A single model is the yardstick, and a table that it cannot read is a change to be told of.
        after = version(second, replace(model, model=comparing.after_model))
        negligible = comparing.negligible if limit is None else min(comparing.negligible, limit)
        result = comparison_of(before, after, work.notes, comparing.alpha, negligible, comparing.seed, entries)
        result.info["before"]["model_file"] = model_file(model.model)
        result.info["after"]["model_file"] = model_file(comparing.after_model)
        with step("Writing the report"), all_or_none():
            page, table = (results.out / name for name in CHANGE_FILES)
            result.to_csv(table)
            result.report(page)
    over = 0 if limit is None else (open_items(result.changes)["magnitude"] > limit).sum()
    blind = None if limit is None else changes.cannot_pass(result.info, limit, comparing.after is not None)
    return CommandResult(
        shown=result.to_json() if results.json else result,
        headline=changes.headline(result.changes, result.info),
        table=result.changes,
        written=[page, table],
        alarm=f"{counted(over, 'change')} above the magnitude {limit:g}." if over else blind,
    )


def _watched(audit: Audit, given: list[str] | None) -> list[int]:
    """The ids of the leads and flaws that must be gone."""
    leads, flaws = audit.leads, audit.flaws
    choices = {"all": [*leads.index, *flaws.index], "leads": list(leads.index), "flaws": list(flaws.index)}
    choices |= {check: list(leads.index[leads["check"] == check]) for check in LEAD_CHECKS}
    # A fault that a flaw tells is no lead.
    of_target = flaws["columns"].map(lambda names: audit.info["target"] in names).astype(bool)
    choices["recording"] += list(flaws.index[flaws["kind"].isin([*OF_VALUES, "heaped"])])
    choices["outcome"] += list(flaws.index[of_target])
    choices |= {str(id): [id] for id in (*leads.index, *flaws.index)}
    for name in (names := translate.names_in(given)):
        check_choice("lead or check", name, list(choices))
    return sorted({id for name in names for id in choices[name]})


def recheck(
    earlier: Path,
    file: Path,
    target: str | None,
    importances: Path | None,
    must_be_gone: list[str] | None,
    data: TableFlags,
    model: ModelFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> CommandResult:
    audit = fidjax.load(saved_audit(earlier))
    watched = _watched(audit, must_be_gone)
    inputs = saved_audit(earlier), file, importances, model.model, model.background, results.known
    check_writable(results.out, [RECHECK_FILE], inputs)
    with working(machine) as work:
        table = translate.open_as_before(file, data, audit.info)
        keywords = translate.table_keywords(table, data)
        verdicts = audit.recheck(
            table,
            translate.column(table, target, "target"),
            model=translate.model_keywords(model)["model"],
            weights=keywords["weights"],
            groups=keywords["groups"],
            ignore=keywords["ignore"],
            importances=importances,
            background=model.background,
            threshold=model.threshold,
            offset=model.offset,
            known=results.known,
            client=work.client,
        )
    write_csv(verdicts, path := results.out / RECHECK_FILE)
    headline, listed = rechecks.headline(verdicts), open_items(verdicts)
    left = listed[listed.index.isin(watched) & ~listed["verdict"].isin(MENDED)]
    content = {
        "leads": saved.records(open_items(verdicts.loc[audit.leads.index]).reset_index()),
        "flaws": saved.records(open_items(verdicts.loc[audit.flaws.index]).reset_index()),
        "known": saved.records(verdicts.drop(listed.index).reset_index()),
        "summary": headline,
        "notes": general_notes(work.notes),
    }
    return CommandResult(
        shown=json.dumps(content, indent=1, allow_nan=False, default=saved.plain)
        if results.json
        else views.recheck_for_terminal(verdicts, headline, work.notes),
        headline=headline,
        table=verdicts,
        written=[path],
        alarm=f"{rechecks.counted_items(left)} not shown to be gone." if len(left) else None,
    )
