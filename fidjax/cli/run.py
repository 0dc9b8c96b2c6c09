"""Turn a command's arguments into a call of the library, and its result into files and text."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import pooch
from rich.console import Console
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import fidjax
from fidjax import runtime
from fidjax.api.stored import description
from fidjax.engine import PAPER_GAME, PAPER_LINEAR
from fidjax.errors import InputError, check_columns
from fidjax.models.files import load_model
from fidjax.notices import collect_notes, show_progress, step
from fidjax.results.audit import Audit
from fidjax.results.words import printable
from fidjax.searches.options import search_options
from fidjax.tables.sources import Source, open_source
from fidjax.tables.typed import Reading

Arguments = dict[str, Any]
SAVED = "audit.fidjax"
_PARTS = ".parts"
_LISTS = "sensitive", "ignore", "categorical"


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


def _sizes(text: str | None) -> Any:
    if text in (None, "paper"):
        return text
    bands = [re.fullmatch(r"auto|(\d*\.?\d+)[-:](\d*\.?\d+)", band.strip()) for band in str(text).split(",")]
    if not all(bands):
        raise InputError(f"--sizes takes auto, paper, or bands such as 0.01-0.05,0.05-0.2, not {text!r}.")
    return [band[0] if band[1] is None else (float(band[1]), float(band[2])) for band in bands if band]


def _split(given: list[str], columns: Any = ()) -> list[str]:
    """Names are parted by commas, unless the whole text is a column's name."""
    return [name.strip() for text in given for name in ([text] if text in columns else text.split(",")) if name.strip()]


def _open(path: Path, arguments: Arguments) -> Source:
    """Open the table, and make the arguments that name its columns into lists."""
    decimal, missing, sheet = (arguments.pop(name) for name in ("decimal", "missing", "sheet"))
    kept = [*(arguments["ignore"] or ()), *(arguments["categorical"] or ())]
    table = open_source(path, "the table", Reading(decimal, missing or (), kept + _split(kept), sheet))
    for name in set(_LISTS) & set(arguments):
        arguments[name] = _split(arguments[name] or [], table.empty.columns)
    for name in ("target", "weights"):
        check_columns([arguments[name]] if arguments.get(name) else [], table.empty.columns, name)
    check_columns(arguments.get("sensitive", ()), table.empty.columns, "sensitive")
    return table


def _translate(arguments: Arguments, stack: ExitStack) -> None:
    """In place: flags become the library's keywords. Whatever can be refused at once is."""
    if "sizes" in arguments:
        arguments["sizes"] = _sizes(arguments["sizes"])
        search_options(**{name: arguments[name] for name in ("method", "measure", "sizes", "seed")})
        _check_writable(arguments["out"])
    if arguments.pop("paper_constants", False):
        arguments |= {"game": PAPER_GAME, "linear": PAPER_LINEAR}
    if re.fullmatch(r"-?[\d.]*\d", arguments.get("holdout", "")) and arguments["holdout"].count(".") < 2:
        arguments["holdout"] = float(arguments["holdout"])
    trust = arguments.pop("allow_pickle", False)
    if arguments.get("model"):
        arguments["model"] = load_model(arguments["model"], trust)
    if "notion" in arguments and arguments["notion"] is None:
        stored = (
            description(open_source(arguments["importances"], "importances")) if arguments.get("importances") else {}
        )
        arguments["notion"] = stored.get("notion", "shap")
    if address := arguments.pop("scheduler", None):
        from fidjax.tables.cluster import connect

        arguments["client"] = stack.enter_context(connect(address))


def _check_writable(folder: Path) -> None:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None


def _audit(arguments: Arguments, out: Path) -> Audit:
    table = _open(arguments.pop("file"), arguments)
    return fidjax.audit(table, arguments.pop("target"), resume=out / _PARTS, **arguments)


def _search(arguments: Arguments, out: Path) -> Audit:
    file, data = arguments.pop("file"), arguments.pop("data")
    table = _open(data or file, arguments)
    return fidjax.search(table, **arguments) if data is None else fidjax.search(file, features=table, **arguments)


def _demo(arguments: Arguments, out: Path) -> Audit:
    task = fidjax.datasets.load(arguments.pop("task"), arguments.pop("data"))
    forest = RandomForestClassifier if task.y.nunique() == 2 else RandomForestRegressor
    model = forest(random_state=arguments["seed"]) if arguments.pop("forest") else None
    if task.group is not None:
        _tell("Planted: x2 counts 50 times more for Hispanic people over 50, and for anyone over 60.")
    result = fidjax.audit(task.X, task.y, sensitive=task.sensitive, model=model, holdout=task.holdout, **arguments)
    result.info["data"] = f"{task.name} ({task.credit})"
    return result


def _investigate(work: Callable[[Arguments, Path], Audit], arguments: Arguments) -> int:
    out, as_json, limit = arguments.pop("out"), arguments.pop("json"), arguments.pop("fail_above", None)
    with show_progress(True):
        result = work(arguments, out)
        with step("Writing the report"):
            result.save(out / SAVED)
            result.to_csv(out / "findings.csv")
            result.report(out / "report.html")
    shutil.rmtree(out / _PARTS, ignore_errors=True)
    if as_json:
        print(result.to_json())
    else:
        console = Console()
        console.width = console.width if console.is_terminal else max(console.width, 120)
        console.print(result)
    _tell(f"Wrote report.html, findings.csv and {SAVED} to {out}")
    if limit is not None and result.candidates["p_adjusted"].isna().all():
        raise InputError("--fail-above cannot pass an audit that tested nothing. Hold out more rows.")
    if limit is not None and (over := (result.findings["share"] > limit).sum()):
        _tell(f"{over} finding(s) are above {limit} of the total importance.")
        return 1
    return 0


def dispatch(command: str, arguments: Arguments) -> int:
    """The exit status."""
    if command == "report":
        file = arguments["file"]
        fidjax.load(file / SAVED if file.is_dir() else file).report(arguments["out"])
        _tell(f"Wrote {arguments['out']}")
        return 0
    if command == "check":
        from fidjax.cli.check import print_check

        return print_check(arguments["device"])
    _cache_compilations()
    with ExitStack() as stack:
        stack.enter_context(runtime.use(arguments.pop("device"), arguments.pop("memory", None)))
        notes = stack.enter_context(collect_notes())
        _translate(arguments, stack)
        if command != "explain":
            return _investigate({"audit": _audit, "search": _search, "demo": _demo}[command], arguments)
        out, file = arguments.pop("out"), arguments.pop("file")
        if out.resolve() == file.resolve():
            raise InputError(f"--out would overwrite {file}. Choose another name.")
        with show_progress(True):
            table = _open(file, arguments)
            info = fidjax.write_importances(out, table, arguments.pop("target"), **arguments)
        for text in (
            *(f"Note: {note}" for note in notes),
            f"Wrote {out}: {info['explainer']}; output: {info['output']}; unit: {info['unit']}",
        ):
            _tell(text)
        return 0
