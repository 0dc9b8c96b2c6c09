"""Explained parts on disk, for a later run. Several runs may share one folder."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.tables.frames import row_hashes
from fidjax.tables.parts import Checkpoints, Explain, Explanation
from fidjax.tables.rows import Rows
from fidjax.types import Name

ROUNDING = 1e-5
"""How far two devices may differ in a model's figures, as a share of their range."""


class OnDisk(NamedTuple):
    names: list[Name]
    path: Path

    def loaded(self) -> Explanation:
        if not self.path.exists():
            raise InputError(f"The audit's parts in {self.path.parent} were deleted. Run it again.")
        return Explanation(self.names, np.load(self.path, "r"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_whole(path: Path) -> bool:
    try:
        np.load(path, "r")
    except (OSError, ValueError, EOFError):
        return False
    return True


def owner_of(folder: Path, settings: str, figures: Sequence[np.ndarray]) -> str:
    """A model is known by some of its figures. Another device rounds them otherwise, so they are kept and compared."""
    values = np.concatenate([np.ravel(figure) for figure in figures]).astype(float)
    allowed = np.concatenate([np.full(figure.size, ROUNDING * np.ptp(figure)) for figure in figures if figure.size])
    prefix = _digest(settings.encode())
    for path in sorted(folder.glob(f"model-{prefix}*.npy")):
        if _is_whole(path) and (kept := np.load(path)).shape == values.shape and (abs(kept - values) <= allowed).all():
            return path.stem.removeprefix("model-")
    owner = prefix + _digest(values.tobytes())
    _save(folder / f"model-{owner}.npy", values)
    return owner


def _save(path: Path, values: np.ndarray) -> None:
    # Written by NumPy itself, a file that fills the disk gives an error without the cause.
    by_column = np.asfortranarray(values)
    with replacing(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(by_column))
        file.write(by_column.T.data)


def set_aside(explanation: Explanation, path: Path) -> OnDisk:
    _save(path, explanation.values)
    return OnDisk(explanation.names, path)


def checkpoint(rows: Rows, explain: Explain, checkpoints: Checkpoints) -> tuple[Explanation, OnDisk]:
    """The rows' explanation, which an earlier run may have made; and where it is kept."""
    # Named by its content, a part can only ever be reused for the same rows, model and settings.
    tables = [rows.features, *[rows.targets] * checkpoints.with_target]
    content = hashlib.sha256(b"".join(row_hashes(table).tobytes() for table in tables)).hexdigest()[:32]
    stem, features = f"{checkpoints.owner}-{content}", list(rows.features.columns)
    path, own_names = checkpoints.folder / f"part-{stem}.npy", checkpoints.folder / f"names-{stem}.json"
    if _is_whole(path):
        kept = OnDisk(json.loads(own_names.read_text()) if own_names.exists() else features, path)
        return kept.loaded(), kept
    explanation = explain(rows)
    if explanation.names != features:
        with replacing(own_names) as draft:
            draft.write_text(json.dumps(explanation.names))
    return explanation, set_aside(explanation, path)


def _is_running(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            pass
    except Timeout:
        return True
    lock.unlink(missing_ok=True)
    return False


def _clear_finished(folder: Path) -> None:
    """The last run to end does it, since another may be reading the same parts."""
    if any(_is_running(lock) for lock in list(folder.glob("run-*.lock"))):
        return
    for mark in list(folder.glob("done-*")):
        owner = mark.name.removeprefix("done-")
        for file in [*folder.glob(f"*-{owner}*.npy"), *folder.glob(f"names-{owner}-*.json"), mark]:
            file.unlink(missing_ok=True)
    for draft in folder.glob(".*.partial"):
        draft.unlink(missing_ok=True)


@contextmanager
def shared_folder(folder: Path) -> Iterator[list[Checkpoints | None]]:
    """Yields a list for the run's own checkpoints. If the block ends well, those are deleted, and no others."""
    made = [path for path in folder.parents if not path.exists()]
    holder: list[Checkpoints | None] = []
    try:
        with FileLock(folder / f"run-{uuid.uuid4().hex}.lock"):
            yield holder
            for checkpoints in filter(None, holder):
                (folder / f"done-{checkpoints.owner}").touch()
    finally:
        with suppress(OSError):  # it is not empty
            _clear_finished(folder)
            for path in (folder, *made):
                path.rmdir()
