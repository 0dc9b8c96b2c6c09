"""The commands that make one audit, or a part of one: a call of the library, and its result as files."""

from pathlib import Path

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import fidjax
from fidjax.api.audit_result import Audit
from fidjax.api.inputs import named_classes
from fidjax.checks.leads import CONTEXT_CHECKS
from fidjax.cli import translate
from fidjax.cli.arguments import MachineFlags, ModelFlags, ResultFlags, SearchFlags, TableFlags
from fidjax.cli.outcome import CommandResult, tell
from fidjax.cli.workplace import AUDIT_FILES, KNOWN_START, SAVED, check_writable, model_file, saved_audit, working
from fidjax.files import all_or_none, replacing
from fidjax.notices import step
from fidjax.numerals import counted
from fidjax.results import overview
from fidjax.results.flaws import FLAW
from fidjax.results.known import open_items
from fidjax.results.table import stacked
from fidjax.tables.checkpoints import shared_folder
from fidjax.tables.sources import FrameSource

_PARTS = ".parts"
_PLANTED = {
    "planted": "x2 counts 50 times more for Hispanic people over 50, and for anyone over 60",
    "faulty": "schooling is shuffled for women over 35, income is monthly in the north, and late_payments is 0 for "
    "men over 55",
}


def _alarm(result: Audit, flags: ResultFlags) -> str | None:
    told, limit = list[str](), flags.fail_above
    if limit is not None and (over := (result.findings["share"] > limit).sum()):
        told.append(f"{over} finding(s) are above {limit} of the total importance.")
    flaws, leads = len(open_items(result.flaws)), (~open_items(result.leads)["check"].isin(CONTEXT_CHECKS)).sum()
    if flags.fail_on_new and (flaws or leads):
        told.append(f"Not known, or grown: {counted(flaws, 'flaw')} and {counted(leads, 'lead')}.")
    return " ".join(told) or None


def _blindness(result: Audit, flags: ResultFlags) -> str | None:
    """Why a gate that was asked for cannot judge."""
    if flags.fail_above is not None and result.candidates["p_adjusted"].isna().all():
        remedy = "Hold out more rows." if len(result.candidates) else "Give --sensitive, and --target or --model."
        return f"--fail-above cannot pass an audit that tested nothing. {remedy}"
    if flags.fail_on_new and result.info["untested_leads"] is None:
        return "Could not check: --fail-on-new cannot pass an audit in which no lead could be tested. Give more rows."
    if flags.fail_on_new and result.info["examined"] is None and not result.info["checks"]:
        return "Could not check: --fail-on-new needs the table's own columns. Give --data."
    return None


def _written(result: Audit, flags: ResultFlags) -> CommandResult:
    out, tables = flags.out, ("flaws", "leads", "findings", "group_metrics")
    with step("Writing the report"), all_or_none():
        result.save(out / SAVED)
        for table in tables:
            result.to_csv(out / f"{table}.csv", table)
        result.report(out / "report.html")
        with replacing(out / KNOWN_START) as draft:
            draft.write_text(result.to_known(), "utf-8")
    headlines = (
        overview.flaws_headline(result.flaws, result.info),
        overview.leads_headline(result.leads, result.info),
        overview.headline(result.candidates, result.info),
    )
    flaws = result.flaws.rename(columns={"where": "subgroup", "share": "size"}).assign(check=FLAW)
    return CommandResult(
        shown=result.to_json() if flags.json else result,
        headline=" ".join(filter(None, (*result.info["mismatches"], *headlines))),
        table=stacked([flaws.assign(feature=[names[0] for names in flaws["columns"]]), result._for_files().leads]),
        written=[out / name for name in AUDIT_FILES],
        alarm=_alarm(result, flags),
        error=_blindness(result, flags),
    )


def audit(
    file: Path,
    target: str | None,
    sensitive: list[str] | None,
    prediction: str | None,
    importances: Path | None,
    link: str,
    seed: int,
    data: TableFlags,
    model: ModelFlags,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> CommandResult:
    options = translate.search_keywords(searching)
    check_writable(results.out, AUDIT_FILES, [file, importances, model.model, model.background, results.known])
    with shared_folder(results.out / _PARTS) as own_parts, working(machine) as work:
        explaining = translate.model_keywords(model, importances)
        table = translate.open_table(file, data, named_classes(target, explaining["model"]))
        result = fidjax.audit(
            table,
            translate.column(table, target, "target"),
            sensitive=translate.sensitive_columns(table, sensitive) if sensitive else None,
            prediction=translate.column(table, prediction, "prediction"),
            importances=importances,
            link=link,
            linear=translate.linear_settings(searching),
            seed=seed,
            resume=results.out / _PARTS,
            known=results.known,
            chunk_rows=machine.chunk_rows,
            client=work.client,
            **translate.table_keywords(table, data),
            **explaining,
            **options,
        )
        result.info["model_file"] = model_file(model.model)
        own_parts += [one.checkpoints for run in result._runs for one in (run.explained, run.honest.explained)]
        outcome = _written(result, results)
    if (results.out / _PARTS).exists():
        tell(f"{results.out / _PARTS} holds the parts of another audit, which is running or can be resumed.")
    return outcome


def search(
    file: Path,
    features: Path | None,
    sensitive: list[str],
    seed: int,
    data: TableFlags,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> CommandResult:
    options = translate.search_keywords(searching)
    check_writable(results.out, AUDIT_FILES, [file, features, results.known])
    with working(machine) as work:
        table = translate.open_table(features or file, data)
        result = fidjax.search(
            file if features else table,
            translate.sensitive_columns(table, sensitive),
            features=table if features else None,
            known=results.known,
            seed=seed,
            chunk_rows=machine.chunk_rows,
            client=work.client,
            **translate.table_keywords(table, data),
            **options,
        )
        return _written(result, results)


def demo(
    name: str,
    folder: Path | None,
    forest: bool,
    notion: str | None,
    seed: int,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> CommandResult:
    options = translate.search_keywords(searching)
    check_writable(results.out, AUDIT_FILES, [])
    with working(machine):
        task = fidjax.datasets.load(name, folder)
        forest_kind = RandomForestClassifier if task.y.nunique() == 2 else RandomForestRegressor
        if name in _PLANTED:
            tell(f"Planted: {_PLANTED[name]}.")
        result = fidjax.audit(
            FrameSource(task.X, f"{task.name} ({task.credit})"),
            task.y,
            sensitive=task.sensitive,
            model=forest_kind(random_state=seed) if forest else None,
            notion=notion or "shap",
            linear=translate.linear_settings(searching),
            holdout=task.holdout,
            seed=seed,
            **options,
        )
        return _written(result, results)


def explain(
    file: Path, target: str | None, out: Path, seed: int, data: TableFlags, model: ModelFlags, machine: MachineFlags
) -> None:
    check_writable(out.parent, [out.name], [file, model.model, model.background])
    with working(machine) as work:
        explaining = translate.model_keywords(model)
        table = translate.open_table(file, data, named_classes(target, explaining["model"]))
        written = fidjax.write_importances(
            out,
            table,
            translate.column(table, target, "target"),
            seed=seed,
            chunk_rows=machine.chunk_rows,
            client=work.client,
            **translate.table_keywords(table, data),
            **explaining,
        )
    for note in work.notes:
        tell(f"Note: {note}")
    tell(f"Wrote {out}: {written['explainer']}; output: {written['output']}; unit: {written['unit']}")


def report(file: Path, out: Path) -> None:
    check_writable(out.parent, [out.name], [saved_audit(file)])
    fidjax.load(saved_audit(file)).report(out)
    tell(f"Wrote {out}")
