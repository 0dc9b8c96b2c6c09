"""The commands' work: a call of the library, and its result as files and text. Each returns the exit status."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax
import pooch
from rich.console import Console
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import fidjax
from fidjax import runtime
from fidjax.cli import translate
from fidjax.cli.arguments import MachineFlags, ModelFlags, ResultFlags, SearchFlags, TableFlags
from fidjax.errors import InputError
from fidjax.notices import collect_notes, show_progress, step
from fidjax.results.audit import Audit
from fidjax.results.views import printable
from fidjax.tables.sources import FrameSource

if TYPE_CHECKING:
    from distributed import Client

SAVED = "audit.fidjax"
_PARTS = ".parts"
_PLANTED = {
    "planted": "x2 counts 50 times more for Hispanic people over 50, and for anyone over 60",
    "faulty": "schooling is shuffled for women over 35, income is monthly in the north, and late_payments is 0 for "
    "men over 55",
}


def _tell(text: str) -> None:
    Console(stderr=True, soft_wrap=True).print(printable(text))


def _cache_compilations() -> None:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = Path(os.environ.get("FIDJAX_CACHE") or pooch.os_cache("fidjax")) / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home costs only time
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class _Work(NamedTuple):
    notes: list[str]
    client: "Client | None"


@contextmanager
def _working(machine: MachineFlags) -> Iterator[_Work]:
    _cache_compilations()
    with ExitStack() as stack:
        stack.enter_context(runtime.use(machine.device, machine.memory))
        notes, client = stack.enter_context(collect_notes()), None
        if machine.scheduler:
            from fidjax.tables.dask_source import connect

            client = stack.enter_context(connect(machine.scheduler))
        stack.enter_context(show_progress(True))
        yield _Work(notes, client)


def _check_writable(folder: Path) -> None:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None


def _write(result: Audit, out: Path) -> None:
    with step("Writing the report"):
        result.save(out / SAVED)
        result.to_csv(out / "leads.csv", "leads")
        result.to_csv(out / "findings.csv")
        result.report(out / "report.html")
    shutil.rmtree(out / _PARTS, ignore_errors=True)


def _show(result: Audit, flags: ResultFlags) -> int:
    if flags.json:
        print(result.to_json())
    else:
        console = Console()
        console.width = console.width if console.is_terminal else max(console.width, 120)
        console.print(result)
    _tell(f"Wrote report.html, leads.csv, findings.csv and {SAVED} to {flags.out}")
    if flags.fail_above is None:
        return 0
    if result.candidates["p_adjusted"].isna().all():
        raise InputError("--fail-above cannot pass an audit that tested nothing. Hold out more rows.")
    if over := (result.findings["share"] > flags.fail_above).sum():
        _tell(f"{over} finding(s) are above {flags.fail_above} of the total importance.")
    return int(over > 0)


def audit(
    file: Path,
    target: str | None,
    sensitive: list[str],
    importances: Path | None,
    link: str,
    seed: int,
    data: TableFlags,
    model: ModelFlags,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> int:
    options = translate.search_keywords(searching)
    _check_writable(results.out)
    with _working(machine) as work:
        explaining, table = translate.model_keywords(model, importances), translate.open_table(file, data)
        result = fidjax.audit(
            table,
            translate.column(table, target, "target"),
            sensitive=translate.sensitive_columns(table, sensitive),
            importances=importances,
            link=link,
            seed=seed,
            resume=results.out / _PARTS,
            chunk_rows=machine.chunk_rows,
            client=work.client,
            **translate.table_keywords(table, data),
            **explaining,
            **options,
        )
        _write(result, results.out)
    return _show(result, results)


def search(
    file: Path,
    features: Path | None,
    sensitive: list[str],
    seed: int,
    data: TableFlags,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> int:
    options = translate.search_keywords(searching)
    _check_writable(results.out)
    with _working(machine) as work:
        table = translate.open_table(features or file, data)
        result = fidjax.search(
            file if features else table,
            translate.sensitive_columns(table, sensitive),
            features=table if features else None,
            seed=seed,
            chunk_rows=machine.chunk_rows,
            client=work.client,
            **translate.table_keywords(table, data),
            **options,
        )
        _write(result, results.out)
    return _show(result, results)


def demo(
    name: str,
    folder: Path | None,
    forest: bool,
    notion: str | None,
    seed: int,
    searching: SearchFlags,
    results: ResultFlags,
    machine: MachineFlags,
) -> int:
    options = translate.search_keywords(searching)
    _check_writable(results.out)
    with _working(machine):
        task = fidjax.datasets.load(name, folder)
        forest_kind = RandomForestClassifier if task.y.nunique() == 2 else RandomForestRegressor
        if name in _PLANTED:
            _tell(f"Planted: {_PLANTED[name]}.")
        result = fidjax.audit(
            FrameSource(task.X, f"{task.name} ({task.credit})"),
            task.y,
            sensitive=task.sensitive,
            model=forest_kind(random_state=seed) if forest else None,
            notion=notion or "shap",
            holdout=task.holdout,
            seed=seed,
            **options,
        )
        _write(result, results.out)
    return _show(result, results)


def explain(
    file: Path, target: str | None, out: Path, seed: int, data: TableFlags, model: ModelFlags, machine: MachineFlags
) -> int:
    if out.resolve() == file.resolve():
        raise InputError(f"--out would overwrite {file}. Choose another name.")
    with _working(machine) as work:
        explaining, table = translate.model_keywords(model), translate.open_table(file, data)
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
        _tell(f"Note: {note}")
    _tell(f"Wrote {out}: {written['explainer']}; output: {written['output']}; unit: {written['unit']}")
    return 0


def report(file: Path, out: Path) -> int:
    fidjax.load(file / SAVED if file.is_dir() else file).report(out)
    _tell(f"Wrote {out}")
    return 0
