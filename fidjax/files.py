"""Write a file, or a set of files, whole or not at all, and never over an input."""

import itertools
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import pooch

from fidjax.errors import InputError

_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting", default=None)
"""Within `all_or_none`, each file's finished draft."""


def cache_folder() -> Path:
    """For downloads and compiled kernels."""
    return Path(os.environ.get("FIDJAX_CACHE") or pooch.os_cache("fidjax"))


def is_hidden(name: str) -> bool:
    """Whether readers of a Parquet folder pass over it. A partition may be called `_day=1`."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all links to a file, and all spellings of its name."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _contents(path: Path) -> set[tuple[int, int] | None]:
    """Of a table: its file, or its folders and their files."""
    found = {_identity(path)}
    for folder, folders, files in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name) and _identity(Path(folder, name)) not in found]
        found |= {_identity(Path(folder, name)) for name in (*folders, *files)}
    return found - {None}


def check_harmless(outputs: Iterable[str | os.PathLike[str]], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is an input by any name, or that would become a part of an input folder."""
    owners = {identity: path for path in filter(None, inputs) for identity in _contents(path.expanduser())}
    for output in map(Path, outputs):
        if output.is_dir() or (output.exists() and not output.is_file()):
            raise InputError(
                f"{output} is {'a folder' if output.is_dir() else 'no ordinary file'}. Name a file to write."
            )
        if harmed := owners.get(_identity(output)):
            raise InputError(f"Writing {output} would overwrite the input {harmed}. Choose another place (--out).")
        place = output.parent.resolve() / output.name
        for inner in itertools.takewhile(lambda entry: not is_hidden(entry.name), (place, *place.parents)):
            if inner.parent.is_dir() and (harmed := owners.get(_identity(inner.parent))):
                raise InputError(f"{output} would become a part of the input {harmed}. Choose another place (--out).")


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Could not write {path}: {reason}. Make room, or choose another place.") from error


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block ends well."""
    check_harmless([path := Path(path)], ())
    draft, waiting = _hidden_beside(path), _waiting.get()
    try:
        with _naming_faults(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if waiting is None:
                draft.replace(path)
            else:
                waiting[path] = draft
    except BaseException:
        _remove([draft])
        raise


def _put_in_place(drafts: dict[Path, Path]) -> None:
    """All old files step aside before any new one comes, so not even a killed process leaves a mixture."""
    aside, placed = dict[Path, Path](), list[Path]()
    try:
        for path in filter(os.path.lexists, drafts):
            with _naming_faults(path):
                aside[path] = path.rename(_hidden_beside(path))
        for path, draft in drafts.items():
            with _naming_faults(path):
                placed.append(draft.replace(path))
    except BaseException:
        _remove(placed)
        for path, old in aside.items():
            old.replace(path)
        raise
    _remove(aside.values())


@contextmanager
def all_or_none() -> Iterator[None]:
    """The files that the block writes take their places together, once it has ended well."""
    drafts: dict[Path, Path] = {}
    token = _waiting.set(drafts)
    try:
        yield
        _put_in_place(drafts)
    finally:
        _waiting.reset(token)
        _remove(drafts.values())
