"""Write a file whole or not at all, and never over an input."""

import itertools
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fidjax.errors import InputError

_HIDDEN = ".", "_"
"""How the names begin that readers of a Parquet folder pass over."""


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
        folders[:] = [own for own in folders if own[0] not in _HIDDEN and _identity(Path(folder, own)) not in found]
        found |= {_identity(Path(folder, own)) for own in (*folders, *files)}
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
        for inner in itertools.takewhile(lambda own: not own.name.startswith(_HIDDEN), (place, *place.parents)):
            if inner.parent.is_dir() and (harmed := owners.get(_identity(inner.parent))):
                raise InputError(f"{output} would become a part of the input {harmed}. Choose another place (--out).")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block ends well."""
    check_harmless([path := Path(path)], ())
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Could not write {path}: {reason}. Make room, or choose another place.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
