"""The commands. The modules that do their work are imported only when one runs."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fidjax._version import __version__
from fidjax.cli import options as o
from fidjax.cli.arguments import CompareFlags, MachineFlags, ModelFlags, ResultFlags, SearchFlags, TableFlags
from fidjax.errors import InputError

if TYPE_CHECKING:
    from fidjax.cli.outcome import CommandResult

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
OUT = Path("fidjax-out")


def _show(outcome: "CommandResult | None", version: bool) -> None:
    """A batch calls the commands without this step."""
    raise typer.Exit(outcome.show() if outcome else 0)


@app.callback(invoke_without_command=True, result_callback=_show)
def fidjax(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Find what may be wrong with a table and for whom, and where a feature matters more or less than for everyone."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


# fmt: off
@app.command()
def audit(
    file: o.File, sensitive: o.Attributes = None, target: o.Target = None, ignore: o.Ignore = None,
    categorical: o.Categorical = None, weights: o.Weights = None, holdout: o.Holdout = "0.2",
    groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None, sheet: o.Sheet = None,
    model: o.Model = None, allow_pickle: o.AllowPickle = False, notion: o.Notion = None,
    output: o.Output = None, target_class: o.Class = None, background: o.Background = None,
    samples: o.Samples = None, package: o.Package = False, importances: o.Importances = None,
    fit_rows: o.FitRows = None, link: o.Link = "linear", prediction: o.Prediction = None,
    method: o.Method = "best", measure: o.Measure = "both", sizes: o.Sizes = None, part: o.Part = "all",
    alpha: o.Alpha = 0.05, negligible: o.Negligible = 0.01, max_rules: o.MaxRules = 1_000_000,
    paper_constants: o.Preset = False, checks: o.Checks = None, seed: o.Seed = 0,
    out: o.Out = OUT, json: o.Json = False, fail_above: o.FailAbove = None,
    known: o.Known = None, fail_on_new: o.FailOnNew = False,
    device: o.Device = None, memory: o.Memory = None, chunk_rows: o.ChunkRows = None,
    scheduler: o.Scheduler = None,
    threshold: o.Threshold = None, offset: o.Offset = None, feature_groups: o.FeatureGroup = None,
    encoding: o.Encoding = None, columns: o.Columns = None, dates: o.Dates = None,
    worker_device: o.WorkerDevice = None, model_missing: o.ModelMissing = None,
) -> object:
    """Audit a table, and write report.html, its tables as CSV, and audit.fidjax. A killed run resumes."""
    from fidjax.cli import run

    table = TableFlags(
        ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups, encoding, columns, dates
    )
    explaining = ModelFlags(
        model, allow_pickle, notion, output, target_class, background, samples, package, fit_rows, threshold, offset,
        model_missing,
    )
    searching = SearchFlags(method, measure, sizes, part, alpha, negligible, max_rules, paper_constants, checks)
    results = ResultFlags(out, json, fail_above, known, fail_on_new)
    machine = MachineFlags(device, memory, chunk_rows, scheduler, worker_device)
    return run.audit(
        file, target, sensitive, prediction, importances, link, seed, table, explaining, searching, results, machine
    )


@app.command()
def explain(
    file: o.File, target: o.Target = None, ignore: o.Ignore = None,
    categorical: o.Categorical = None, weights: o.Weights = None, holdout: o.Holdout = "0.2",
    groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None, sheet: o.Sheet = None,
    model: o.Model = None, allow_pickle: o.AllowPickle = False, notion: o.Notion = None,
    output: o.Output = None, target_class: o.Class = None, background: o.Background = None,
    samples: o.Samples = None, package: o.Package = False, fit_rows: o.FitRows = None, seed: o.Seed = 0,
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("importances.parquet"),
    device: o.Device = None, memory: o.Memory = None, chunk_rows: o.ChunkRows = None,
    scheduler: o.Scheduler = None,
    threshold: o.Threshold = None, offset: o.Offset = None, feature_groups: o.FeatureGroup = None,
    encoding: o.Encoding = None, columns: o.Columns = None, dates: o.Dates = None,
    worker_device: o.WorkerDevice = None, model_missing: o.ModelMissing = None,
) -> None:
    """Compute importances once, for many searches. A killed run resumes."""
    from fidjax.cli import run

    table = TableFlags(
        ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups, encoding, columns, dates
    )
    explaining = ModelFlags(
        model, allow_pickle, notion, output, target_class, background, samples, package, fit_rows, threshold, offset,
        model_missing,
    )
    machine = MachineFlags(device, memory, chunk_rows, scheduler, worker_device)
    run.explain(file, target, out, seed, table, explaining, machine)


@app.command()
def search(
    file: Annotated[Path, typer.Argument(help="A table of importances.", show_default=False)],
    sensitive: o.Sensitive, data: o.Data = None, ignore: o.Ignore = None,
    categorical: o.Categorical = None, weights: o.Weights = None, holdout: o.Holdout = "0.2",
    groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None, sheet: o.Sheet = None,
    method: o.Method = "best", measure: o.Measure = "both", sizes: o.Sizes = None, part: o.Part = "all",
    alpha: o.Alpha = 0.05, negligible: o.Negligible = 0.01, max_rules: o.MaxRules = 1_000_000,
    paper_constants: o.Preset = False, checks: o.Checks = None, seed: o.Seed = 0,
    out: o.Out = OUT, json: o.Json = False, fail_above: o.FailAbove = None,
    known: o.Known = None, fail_on_new: o.FailOnNew = False,
    device: o.Device = None, memory: o.Memory = None, chunk_rows: o.ChunkRows = None,
    scheduler: o.Scheduler = None, feature_groups: o.FeatureGroup = None,
    encoding: o.Encoding = None, columns: o.Columns = None, dates: o.Dates = None,
    worker_device: o.WorkerDevice = None,
) -> object:
    """Search importances that are already computed, and write what audit does."""
    from fidjax.cli import run

    table = TableFlags(
        ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups, encoding, columns, dates
    )
    searching = SearchFlags(method, measure, sizes, part, alpha, negligible, max_rules, paper_constants, checks)
    results = ResultFlags(out, json, fail_above, known, fail_on_new)
    machine = MachineFlags(device, memory, chunk_rows, scheduler, worker_device)
    return run.search(file, data, sensitive, seed, table, searching, results, machine)


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="The earlier table.", show_default=False)],
    sensitive: o.Sensitive,
    after: Annotated[Path | None, typer.Argument(help="The later table. Two models need only one.")] = None,
    target: o.Target = None, ignore: o.Ignore = None, categorical: o.Categorical = None, weights: o.Weights = None,
    holdout: o.Unseen = "0.2", groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None,
    sheet: o.Sheet = None, feature_groups: o.FeatureGroup = None,
    model: o.EarlierModel = None, after_model: o.LaterModel = None, allow_pickle: o.AllowPickle = False,
    notion: o.Notion = None, output: o.Output = None, target_class: o.Class = None, background: o.Background = None,
    samples: o.Samples = None, threshold: o.Threshold = None, offset: o.Offset = None,
    alpha: o.ChangeAlpha = 0.05, negligible: o.LeastMagnitude = 0.05, seed: o.Seed = 0,
    out: o.Out = OUT, json: o.Json = False, fail_on_change: o.FailOnChange = None, known: o.Known = None,
    device: o.Device = None, memory: o.Memory = None, scheduler: o.Scheduler = None,
    encoding: o.Encoding = None, columns: o.Columns = None, dates: o.Dates = None,
    worker_device: o.WorkerDevice = None, model_missing: o.ModelMissing = None,
) -> object:
    """Find what changed between two tables or two models, and for whom. Writes changes.html and changes.csv."""
    from fidjax.cli import review

    table = TableFlags(
        ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups, encoding, columns, dates
    )
    explaining = ModelFlags(
        model, allow_pickle, notion, output, target_class, background, samples, False, None, threshold, offset,
        model_missing,
    )
    comparing = CompareFlags(before, after, after_model, alpha, negligible, seed)
    results = ResultFlags(out, json, fail_on_change, known)
    machine = MachineFlags(device, memory, None, scheduler, worker_device)
    return review.compare(comparing, target, sensitive, table, explaining, results, machine)


@app.command()
def recheck(
    saved: o.Saved, file: o.File, target: o.Target = None, ignore: o.Ignore = None, weights: o.Weights = None,
    groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None, sheet: o.Sheet = None,
    model: o.Model = None, allow_pickle: o.AllowPickle = False, importances: o.Importances = None,
    background: o.Background = None, threshold: o.Threshold = None, offset: o.Offset = None,
    out: o.Out = OUT, json: o.Json = False, fail_unless_gone: o.FailUnlessGone = None, known: o.Known = None,
    device: o.Device = None, memory: o.Memory = None, scheduler: o.Scheduler = None,
    encoding: o.Encoding = None, columns: o.Columns = None, dates: o.Dates = None,
    worker_device: o.WorkerDevice = None, model_missing: o.ModelMissing = None,
) -> object:
    """Measure a saved audit's leads and flaws on a new table or model, with that audit's flags. Writes recheck.csv."""
    from fidjax.cli import review

    table = TableFlags(ignore, None, weights, groups, "0.2", missing, decimal, sheet, None, encoding, columns, dates)
    explaining = ModelFlags(
        model, allow_pickle, None, None, None, background, None, False, None, threshold, offset, model_missing
    )
    results = ResultFlags(out, json, known=known)
    machine = MachineFlags(device, memory, None, scheduler, worker_device)
    return review.recheck(saved, file, target, importances, fail_unless_gone, table, explaining, results, machine)


@app.command()
def demo(
    task: Annotated[str, typer.Argument(help="faulty, planted, baseline, or a task of the paper: compas-r, "
                                             "compas-d, student, bank or folktables.")] = "planted",
    data: Annotated[Path | None, typer.Option(help="A folder with the task's file, instead of a download.")] = None,
    forest: Annotated[bool, typer.Option("--forest", help="Fit the paper's 100-tree forest.")] = False,
    notion: o.Notion = None, method: o.Method = "best", measure: o.Measure = "both", sizes: o.Sizes = None,
    checks: o.Checks = None, seed: o.Seed = 0, out: o.Out = OUT, json: o.Json = False, device: o.Device = None,
) -> object:
    """Audit data with planted faults, which needs no file and no network."""
    from fidjax.cli import run

    searching, results = SearchFlags(method, measure, sizes, checks=checks), ResultFlags(out, json)
    return run.demo(task, data, forest, notion, seed, searching, results, MachineFlags(device))
# fmt: on


@app.command()
def batch(
    file: Annotated[Path, typer.Argument(help="A TOML file of jobs.", show_default=False)],
    out: o.Out = OUT,
    json: o.Json = False,
    again: Annotated[bool, typer.Option("--again", help="Run finished jobs too.")] = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Run many jobs in one process, or on a cluster. Exits with 1 for an alarm, 2 for a failed job, and 3 for both."""
    from fidjax.cli.batch import run_batch

    raise typer.Exit(run_batch(app, file, ResultFlags(out, json), again, scheduler))


@app.command()
def rows(
    saved: o.Saved,
    id: Annotated[str, typer.Argument(help="A flaw's or a lead's id, or its key.", show_default=False)],
    file: o.File,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("rows.csv"),
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    dates: o.Dates = None,
) -> None:
    """Write the rows of a table that show a flaw or a lead, with their row numbers."""
    from fidjax.cli.rows import write_rows

    write_rows(
        saved, id, file, out, TableFlags(decimal=decimal, sheet=sheet, encoding=encoding, columns=columns, dates=dates)
    )


@app.command()
def report(
    file: o.Saved,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write the report of a saved audit."""
    from fidjax.cli import run

    run.report(file, out)


@app.command()
def check(
    device: Annotated[str, typer.Option(help="The device to check.")] = "gpu",
    benchmarks: Annotated[
        Path | None, typer.Option(help="Run the benchmarks too, within ten minutes, and write all to this JSON file.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="A folder with the Folktables file, for the benchmarks.")] = None,
) -> None:
    """Run every kernel on a GPU, compare it with the CPU, and time it. Exits with 1 if one differs or fails."""
    from fidjax.cli.device_report import run_check

    raise typer.Exit(run_check(device, benchmarks, data))


def main() -> None:
    # JAX would take 75% of every card at once, and leave none to the user's own model.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has ≤, or a user's script
    try:
        status = app(standalone_mode=False)
    except typer.Abort:
        status = 130
    except Exception as error:
        usage = hasattr(error, "format_message")  # the parser's own errors
        if not (usage or isinstance(error, InputError | OSError | MemoryError)) or os.environ.get("FIDJAX_DEBUG"):
            raise
        message = error.format_message() if usage else str(error) or "Out of memory. Lower --memory."  # type: ignore[attr-defined]
        if message:
            print(f"fidjax: {' '.join(message.split())}", file=sys.stderr)
        status = 2
    sys.exit(status)
