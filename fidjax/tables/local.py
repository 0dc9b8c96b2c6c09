"""Parts that this process reads, and what it keeps of them between passes."""

import hashlib
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import joblib
import numpy as np

from fidjax import runtime
from fidjax.files import replacing
from fidjax.notices import step
from fidjax.tables.frames import row_hashes
from fidjax.tables.parts import Checkpoints, Explain, Explanation, Only, Parts, TableParts, View, fold, same_names
from fidjax.tables.rows import Rows
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Name

T = TypeVar("T")
Scratch = tempfile.TemporaryDirectory[str] | None
"""A private folder, which is removed with the last parts that refer to it."""


class _OnDisk(NamedTuple):
    names: list[Name]
    path: Path


def _is_whole(path: Path) -> bool:
    try:
        np.load(path, "r")
    except (OSError, ValueError, EOFError):
        return False
    return True


def _checkpoint(rows: Rows, explain: Explain, checkpoints: Checkpoints) -> _OnDisk:
    # Named by its content, a part can only ever be reused for the same rows, model and settings.
    tables = [rows.features, *[rows.targets] * checkpoints.with_target]
    content = checkpoints.key.encode() + b"".join(row_hashes(table).tobytes() for table in tables)
    digest, features = hashlib.sha256(content).hexdigest()[:32], list(rows.features.columns)
    path, own_names = checkpoints.folder / f"part-{digest}.npy", checkpoints.folder / f"names-{digest}.json"
    if not _is_whole(path):
        explanation = explain(rows)
        if explanation.names != features:
            with replacing(own_names) as draft:
                draft.write_text(json.dumps(explanation.names))
        np.save(buffer := io.BytesIO(), explanation.values)
        with replacing(path) as draft:
            draft.write_bytes(buffer.getbuffer())
    return _OnDisk(json.loads(own_names.read_text()) if own_names.exists() else features, path)


@dataclass(frozen=True)
class LocalParts(TableParts):
    size: int
    explanations: tuple[Explanation | _OnDisk, ...] = ()
    scratch: Scratch = None

    @property
    def _in_memory(self) -> bool:
        return all(isinstance(role.source, FrameSource) for role in self.roles.given.values())

    def _read(self, only: Only) -> Iterator[Rows]:
        roles = self.roles.given
        columns = {
            name: [c for c in role.columns if only is None or name not in ("features", "importances") or c in only]
            for name, role in roles.items()
        }
        wanted: dict[Source, dict[Name, None]] = {}
        for name, role in roles.items():
            # A source that no role needs still tells how long each part is.
            wanted.setdefault(role.source, {}).update(dict.fromkeys(columns[name] or role.columns[:1]))
        readers = [source.chunks(self.size, list(names)) for source, names in wanted.items()]
        for number, chunks in enumerate(zip(*readers, strict=True)):
            read = dict(zip(wanted, chunks, strict=True))
            rows = self.split.rows(number * self.size, {n: read[role.source][columns[n]] for n, role in roles.items()})
            if self.explanations:
                kept = self.explanations[number]
                explanation = Explanation(kept.names, np.load(kept.path, "r")) if isinstance(kept, _OnDisk) else kept
                rows = explanation.attached_to(rows)
            yield rows

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        # One thread works on a part while the next is read.
        return runtime.in_threads(lambda rows: (len(rows), function(rows)), self._read(only), 1)

    def first(self, function: Callable[[Rows], T]) -> T:
        return function(next(self._read(None)))

    def explained(self, explain: Explain, checkpoints: Checkpoints | None = None) -> tuple[Parts, list[Name]]:
        scratch = None
        if checkpoints is None and self.roles.features and not isinstance(self.roles.features.source, FrameSource):
            scratch = tempfile.TemporaryDirectory(prefix="fidjax-")
            checkpoints = Checkpoints(Path(scratch.name), "", with_target=True)
        kept: list[Explanation | _OnDisk] = []
        with step("Explaining the parts" if self.count > self.size else None, self.count) as advance:
            for rows in self._read(None):
                kept.append(explain(rows) if checkpoints is None else _checkpoint(rows, explain, checkpoints))
                names = same_names([kept[0].names, kept[-1].names])
                advance(len(rows))
        return replace(self, explanations=tuple(kept), scratch=scratch), names

    def reduce_keeping(
        self, function: Callable[[Rows], T], merge: Callable[[T, T], T], label: str, view: View
    ) -> tuple[T, Parts]:
        """Up to the memory budget is kept. Of a table on disk, what is past a quarter goes to the temporary folder."""
        scratch = None if self._in_memory else tempfile.TemporaryDirectory(prefix="fidjax-")
        room = budget = runtime.current().budget
        kept: list[_KeptPart] = []

        def keep(rows: Rows) -> Rows | Path | None:
            nonlocal room
            if room < 0:
                return None
            chosen = view(rows)
            room -= 8 * len(chosen) * sum(np.prod(field.shape[1:], dtype=int) for field in vars(chosen).values())
            if scratch is None or room >= budget * 3 // 4:
                return chosen
            try:
                joblib.dump(chosen, path := Path(scratch.name) / str(rows.positions[0]))
            except OSError:  # a full disk costs only the second reading
                room = -1
            return path

        def results() -> Iterator[T]:
            for count, result, content in self.results(lambda rows: (len(rows), function(rows), keep(rows)), label):
                kept.extend([] if content is None else [_KeptPart(count, content)])
                yield result

        total = fold(results(), merge)
        return total, self.viewed(view) if room < 0 else _KeptParts(self.roles, self.split, tuple(kept), scratch)


class _KeptPart(NamedTuple):
    stands_for: int
    content: Rows | Path


@dataclass(frozen=True)
class _KeptParts(Parts):
    parts: tuple[_KeptPart, ...]
    scratch: Scratch

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        # The files are this process's own, in a folder that only its user can write to.
        loaded = (
            (count, joblib.load(content, mmap_mode="r") if isinstance(content, Path) else content)
            for count, content in self.parts
        )
        return runtime.in_threads(lambda part: (part[0], function(part[1])), loaded, 1)
