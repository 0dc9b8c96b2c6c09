"""The commands. Their work is in `fidjax.cli.run`, which is imported only when one runs."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fidjax._version import __version__
from fidjax.cli import options as o
from fidjax.cli.arguments import MachineFlags, ModelFlags, ResultFlags, SearchFlags, TableFlags
from fidjax.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
OUT = Path("fidjax-out")


@app.callback(invoke_without_command=True)
def fidjax(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Find what may be wrong with a table and for whom, and where a feature matters more or less than for everyone."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


# fmt: off
@app.command()
def audit(
    file: o.File, sensitive: o.Sensitive, target: o.Target = None, ignore: o.Ignore = None,
    categorical: o.Categorical = None, weights: o.Weights = None, holdout: o.Holdout = "0.2",
    groups: o.Groups = None, missing: o.Missing = None, decimal: o.Decimal = None, sheet: o.Sheet = None,
    model: o.Model = None, allow_pickle: o.AllowPickle = False, notion: o.Notion = None,
    output: o.Output = None, target_class: o.Class = None, background: o.Background = None,
    samples: o.Samples = None, package: o.Package = False, importances: o.Importances = None,
    fit_rows: o.FitRows = None, link: o.Link = "linear",
    method: o.Method = "best", measure: o.Measure = "both", sizes: o.Sizes = None, part: o.Part = "all",
    alpha: o.Alpha = 0.05, negligible: o.Negligible = 0.01, max_rules: o.MaxRules = 1_000_000,
    paper_constants: o.Preset = False, checks: o.Checks = None, seed: o.Seed = 0,
    out: o.Out = OUT, json: o.Json = False, fail_above: o.FailAbove = None,
    device: o.Device = None, memory: o.Memory = None, chunk_rows: o.ChunkRows = None,
    scheduler: o.Scheduler = None,
    threshold: o.Threshold = None, offset: o.Offset = None, feature_groups: o.FeatureGroup = None,
) -> None:
    """Audit a table, and write leads.csv, findings.csv, report.html and audit.fidjax. A killed run resumes."""
    from fidjax.cli import run

    table = TableFlags(ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups)
    explaining = ModelFlags(
        model, allow_pickle, notion, output, target_class, background, samples, package, fit_rows, threshold, offset
    )
    searching = SearchFlags(method, measure, sizes, part, alpha, negligible, max_rules, paper_constants, checks)
    results, machine = ResultFlags(out, json, fail_above), MachineFlags(device, memory, chunk_rows, scheduler)
    raise typer.Exit(
        run.audit(file, target, sensitive, importances, link, seed, table, explaining, searching, results, machine)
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
) -> None:
    """Compute importances once, for many searches. A killed run resumes."""
    from fidjax.cli import run

    table = TableFlags(ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups)
    explaining = ModelFlags(
        model, allow_pickle, notion, output, target_class, background, samples, package, fit_rows, threshold, offset
    )
    machine = MachineFlags(device, memory, chunk_rows, scheduler)
    raise typer.Exit(run.explain(file, target, out, seed, table, explaining, machine))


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
    device: o.Device = None, memory: o.Memory = None, chunk_rows: o.ChunkRows = None,
    scheduler: o.Scheduler = None, feature_groups: o.FeatureGroup = None,
) -> None:
    """Search importances that are already computed, and write what audit does."""
    from fidjax.cli import run

    table = TableFlags(ignore, categorical, weights, groups, holdout, missing, decimal, sheet, feature_groups)
    searching = SearchFlags(method, measure, sizes, part, alpha, negligible, max_rules, paper_constants, checks)
    results, machine = ResultFlags(out, json, fail_above), MachineFlags(device, memory, chunk_rows, scheduler)
    raise typer.Exit(run.search(file, data, sensitive, seed, table, searching, results, machine))


@app.command()
def demo(
    task: Annotated[str, typer.Argument(help="faulty, planted, baseline, or a task of the paper: compas-r, "
                                             "compas-d, student, bank or folktables.")] = "planted",
    data: Annotated[Path | None, typer.Option(help="A folder with the task's file, instead of a download.")] = None,
    forest: Annotated[bool, typer.Option("--forest", help="Fit the paper's 100-tree forest.")] = False,
    notion: o.Notion = None, method: o.Method = "best", measure: o.Measure = "both", sizes: o.Sizes = None,
    checks: o.Checks = None, seed: o.Seed = 0, out: o.Out = OUT, json: o.Json = False, device: o.Device = None,
) -> None:
    """Audit data with planted faults, which needs no file and no network."""
    from fidjax.cli import run

    searching, results = SearchFlags(method, measure, sizes, checks=checks), ResultFlags(out, json)
    raise typer.Exit(run.demo(task, data, forest, notion, seed, searching, results, MachineFlags(device)))
# fmt: on


@app.command()
def report(
    file: Annotated[Path, typer.Argument(help="A saved audit, or the folder that holds one.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write the report of a saved audit."""
    from fidjax.cli import run

    raise typer.Exit(run.report(file, out))


@app.command()
def check(device: Annotated[str, typer.Option(help="The device to check.")] = "gpu") -> None:
    """Run every kernel on a GPU, compare it with the CPU, and time it. Exits with 1 if one differs."""
    from fidjax.cli.check import print_check

    raise typer.Exit(print_check(device))


def main() -> None:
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
