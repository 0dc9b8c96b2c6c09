"""Run a file's jobs one after another, or on a cluster. Each keeps its result in its own folder as soon as it ends."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.table import Table

from fidjax import runtime
from fidjax.cli.arguments import ResultFlags
from fidjax.cli.jobs import Job, command_of, read_jobs
from fidjax.cli.outcome import CommandResult, tell
from fidjax.cli.workplace import AUDIT_FILES, CHANGE_FILES, RECHECK_FILE, SAVED, check_writable, saved_audit
from fidjax.errors import InputError
from fidjax.files import all_or_none, replacing
from fidjax.notices import show_progress
from fidjax.pipeline.provenance import today
from fidjax.report.batch import render
from fidjax.results import saved
from fidjax.results.batch import ALARM, FAILED, ITEM_COLUMNS, PASSED, JobResult, batch_table, exit_status, headline
from fidjax.results.table import write_csv
from fidjax.results.views import printable

if TYPE_CHECKING:
    from distributed import Client

_RECORD = "job.json"
_COLOURS = {PASSED: "green", ALARM: "yellow", FAILED: "red"}


def _finished(folder: Path, fingerprint: str) -> JobResult | None:
    try:
        result = JobResult(**json.loads((folder / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    is_whole = result.fingerprint == fingerprint and all((folder / name).is_file() for name in result.files)
    return result._replace(name=folder.name, is_skipped=True) if is_whole else None


def _failure(job: Job, error: BaseException | str) -> JobResult:
    if hasattr(error, "format_message"):  # the parser's own errors
        error = error.format_message()
    is_worded = isinstance(error, str | InputError | OSError)
    message = " ".join((str(error) if is_worded else f"{type(error).__name__}: {error}").split())
    return JobResult(job.name, job.command, FAILED, message, [], [], today())


def _result_of(app: typer.Typer, job: Job, folder: Path, again: bool) -> JobResult:
    fingerprint = job.fingerprint()
    if not again and (finished := _finished(folder, fingerprint)):
        return finished
    (folder / _RECORD).unlink(missing_ok=True)
    command = command_of(app, job.command)
    with command.make_context(job.command, [*job.words, "--out", str(folder)]) as context:
        outcome: CommandResult = command.invoke(context)
    if outcome.error:
        raise InputError(outcome.error)
    result = JobResult(
        name=job.name,
        command=job.command,
        status=ALARM if outcome.alarm else PASSED,
        message=" ".join(filter(None, (outcome.headline, outcome.alarm))),
        items=saved.records(outcome.table.reset_index().reindex(columns=ITEM_COLUMNS)),
        files=[path.name for path in outcome.written],
        date=today(),
        fingerprint=fingerprint,
    )
    with replacing(folder / _RECORD) as draft:
        draft.write_text(json.dumps(result._asdict(), default=saved.plain), "utf-8")
    return result


def run_job(app: typer.Typer, job: Job, out: Path, again: bool) -> JobResult:
    """Whatever goes wrong is this job's failure alone."""
    if job.mistake:
        return _failure(job, job.mistake)
    try:
        return _result_of(app, job, out / job.name, again)
    except Exception as error:
        if os.environ.get("FIDJAX_DEBUG"):
            raise
        return _failure(job, error)


def _run_on_worker(app: typer.Typer, job: Job, out: Path, again: bool) -> JobResult:
    with runtime.as_worker(runtime.Runtime()):
        return run_job(app, job, out, again)


def _on_cluster(client: "Client", app: typer.Typer, jobs: list[Job], out: Path, again: bool) -> Iterator[JobResult]:
    from distributed import as_completed

    futures = {client.submit(_run_on_worker, app, job, out, again, pure=False): job for job in jobs}
    for future in as_completed(futures):
        try:
            yield future.result()
        except Exception as error:  # such as a worker that ran out of memory
            yield _failure(futures[future], error)


def _unless_stale(job: Job, failed: dict[Path, str]) -> Job:
    """`failed` has the jobs that have just failed, by the audit that each would have saved."""
    name = job.saved and failed.get(saved_audit(job.saved).resolve())
    mistake = f"Its audit, the job {name!r}, has just failed. What that job saved earlier is out of date."
    return replace(job, mistake=mistake) if name else job


def _results(app: typer.Typer, jobs: list[Job], out: Path, again: bool, scheduler: str | None) -> Iterator[JobResult]:
    """Rechecks come last, since they may read what the audits save."""
    with ExitStack() as stack:
        client = None
        if scheduler:
            from fidjax.tables.dask_source import connect

            client = stack.enter_context(connect(scheduler))
        stack.enter_context(show_progress(True))

        def run(some: list[Job]) -> Iterator[JobResult]:
            return (
                _on_cluster(client, app, some, out, again)
                if client
                else (run_job(app, one, out, again) for one in some)
            )

        failed = {}
        for result in run([job for job in jobs if job.command != "recheck"]):
            if result.status == FAILED:
                failed[(out / result.name / SAVED).resolve()] = result.name
            yield result
        yield from run([_unless_stale(job, failed) for job in jobs if job.command == "recheck"])


def _print(results: list[JobResult]) -> None:
    table = Table(box=None, show_header=False, pad_edge=False)
    for result in results:
        table.add_row(
            printable(result.name), printable(result.status, _COLOURS[result.status]), printable(result.message)
        )
    console = Console()
    console.width = console.width if console.is_terminal else max(console.width, 120)
    console.print(printable(headline(results), "bold"), table)


def _check_outputs(file: Path, jobs: list[Job], out: Path) -> None:
    """No job may write over what another reads, but for the saved audit that a recheck is waiting for."""
    files = {"compare": CHANGE_FILES, "recheck": [RECHECK_FILE]}
    names = [f"{job.name}/{name}" for job in jobs for name in (_RECORD, *files.get(job.command, AUDIT_FILES))]
    inputs = [path for job in jobs for path in job.inputs[job.command == "recheck" :]]
    check_writable(out, ["batch.csv", "batch.html", *names], [file, *dict.fromkeys(inputs)])


def run_batch(app: typer.Typer, file: Path, flags: ResultFlags, again: bool, scheduler: str | None) -> int:
    """`app` has the commands. Returns the exit status."""
    jobs, by_name = read_jobs(app, file), dict[str, JobResult]()
    _check_outputs(file, jobs, flags.out)
    for result in _results(app, jobs, flags.out.absolute(), again, scheduler):
        by_name[result.name] = result
        tell(
            f"[{len(by_name)}/{len(jobs)}] {result.name}: {result.status}{' (unchanged)' if result.is_skipped else ''}"
        )
    results = [by_name[job.name] for job in jobs]
    with all_or_none(), replacing(flags.out / "batch.html") as draft:
        write_csv(batch_table(results), flags.out / "batch.csv")
        draft.write_text(render(file.name, results), "utf-8")
    if flags.json:
        content = {"summary": headline(results), "jobs": [result._asdict() for result in results]}
        print(json.dumps(content, indent=1, allow_nan=False, default=saved.plain))
    else:
        _print(results)
    tell(f"Wrote batch.html, batch.csv and a folder for each job to {flags.out}")
    return exit_status(results)
