"""What every command sets up: the devices, the cache of compiled kernels, a cluster, and a place to write."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax

from fidjax import runtime
from fidjax.cli.arguments import MachineFlags
from fidjax.errors import InputError
from fidjax.files import cache_folder, check_harmless
from fidjax.notices import collect_notes, show_progress
from fidjax.pipeline.provenance import ModelFile

if TYPE_CHECKING:
    from distributed import Client

SAVED, KNOWN_START = "audit.fidjax", "known-start.toml"
AUDIT_FILES = "report.html", "flaws.csv", "leads.csv", "findings.csv", "group_metrics.csv", KNOWN_START, SAVED
CHANGE_FILES = "changes.html", "changes.csv"
RECHECK_FILE = "recheck.csv"


class Work(NamedTuple):
    notes: list[str]
    client: "Client | None"


def _cache_kernels() -> None:
    """On disk, so that only a command's first run compiles them. A cache that the user chose for JAX stays."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = cache_folder() / "compiled"
        with suppress(OSError):  # a home that cannot be written costs only time
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextmanager
def working(machine: MachineFlags) -> Iterator[Work]:
    _cache_kernels()
    with ExitStack() as stack:
        stack.enter_context(runtime.use(machine.device, machine.memory, machine.worker_device))
        notes, client = stack.enter_context(collect_notes()), None
        if machine.scheduler:
            from fidjax.tables.dask_source import connect

            client = stack.enter_context(connect(machine.scheduler))
        stack.enter_context(show_progress(True))
        yield Work(notes, client)


def check_writable(folder: Path, names: Iterable[str], inputs: Iterable[Path | None]) -> None:
    """`names` are the files that will be written."""
    check_harmless([folder / name for name in names], inputs)
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None


def saved_audit(path: Path) -> Path:
    return path / SAVED if path.is_dir() else path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_file(path: Path | None) -> ModelFile | None:
    return None if path is None else ModelFile(name=path.name, sha256=sha256_of(path))
