"""Parts that this process reads, and what it keeps of them between passes."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import joblib
import numpy as np

from fidjax import runtime
from fidjax.tables.checkpoints import OnDisk, checkpoint, set_aside
from fidjax.tables.dates import with_dates
from fidjax.tables.parts import Checkpoints, Explain, Explanation, Only, Parts, TableParts, View, fold, same_names
from fidjax.tables.rows import Rows
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Name

T = TypeVar("T")
Scratch = tempfile.TemporaryDirectory[str] | None
"""A private folder, which is removed with the last parts that refer to it."""


def _loaded(kept: Explanation | OnDisk) -> Explanation:
    return kept.loaded() if isinstance(kept, OnDisk) else kept


@dataclass(frozen=True)
class LocalParts(TableParts):
    size: int
    explanations: tuple[Explanation | OnDisk, ...] = ()
    scratch: Scratch = None

    def __getstate__(self) -> dict[str, object]:
        """A pickled copy outlives the files."""
        return vars(self) | {"explanations": tuple(map(_loaded, self.explanations)), "scratch": None}

    @property
    def _in_memory(self) -> bool:
        return all(isinstance(role.source, FrameSource) for role in self.roles.given.values())

    @property
    def _part_count(self) -> int:
        return -(-self.count // self.size)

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
        # A model must get its columns as it knows them, but an attribute's levels are only ever counted.
        others = {column for name, own in columns.items() if name != "sensitive" for column in own}
        as_levels = set(columns.get("sensitive", ())) - others
        readers = [source.chunks(self.size, list(names), as_levels) for source, names in wanted.items()]
        for number, chunks in enumerate(zip(*readers, strict=True)):
            read = dict(zip(wanted, chunks, strict=True))
            tables = {name: with_dates(read[own.source][columns[name]], own.date_orders) for name, own in roles.items()}
            rows = self.split.rows(number * self.size, tables)
            if self.explanations:
                rows = _loaded(self.explanations[number]).attached_to(rows)
            yield rows

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        return runtime.map_parts(lambda rows: (len(rows), function(rows)), self._read(only), self._part_count)

    def first(self, function: Callable[[Rows], T]) -> T:
        return function(next(self._read(None)))

    def explained(self, explain: Explain, checkpoints: Checkpoints | None = None) -> tuple[Parts, list[Name]]:
        scratch, kept = None, list[Explanation | OnDisk]()
        if checkpoints is None and self.roles.features and not isinstance(self.roles.features.source, FrameSource):
            scratch = tempfile.TemporaryDirectory(prefix="fidjax-")

        def explained(rows: Rows) -> Explanation | OnDisk:
            if checkpoints is not None:
                return checkpoint(rows, explain, checkpoints)
            return (
                set_aside(explain(rows), Path(scratch.name) / f"{rows.positions[0]}.npy") if scratch else explain(rows)
            )

        for explanation in self.results(explained, "Explaining the parts" if self._part_count > 1 else None):
            kept.append(explanation)
            names = same_names([kept[0].names, explanation.names])
        return replace(self, explanations=tuple(kept), scratch=scratch), names

    def reduce_keeping(
        self, function: Callable[[Rows], T], merge: Callable[[T, T], T], label: str, view: View
    ) -> tuple[T, Parts]:
        """Up to the memory budget is kept. Of a table on disk, what is past a quarter goes to the temporary folder."""
        scratch = None if self._in_memory else tempfile.TemporaryDirectory(prefix="fidjax-")
        room = budget = runtime.current().budget
        kept: list[_KeptPart] = []

        def of_part(rows: Rows) -> tuple[int, T, Rows | None]:
            return len(rows), function(rows), view(rows) if room >= 0 else None

        def keep(chosen: Rows) -> Rows | Path:
            nonlocal room
            room -= 8 * len(chosen) * sum(np.prod(field.shape[1:], dtype=int) for field in vars(chosen).values())
            if scratch is None or room >= budget * 3 // 4:
                return chosen
            try:
                joblib.dump(chosen, path := Path(scratch.name) / str(len(kept)))
            except OSError:  # a full disk costs only the second reading
                room = -1
            return path

        def results() -> Iterator[T]:
            for count, result, chosen in self.results(of_part, label):
                if chosen is not None and room >= 0:
                    kept.append(_KeptPart(count, keep(chosen)))
                yield result

        total = fold(results(), merge)
        return total, self.viewed(view) if room < 0 else _KeptParts(self.roles, self.split, tuple(kept), scratch)


class _KeptPart(NamedTuple):
    stands_for: int
    content: Rows | Path

    def loaded(self) -> "_KeptPart":
        # The files are this process's own, in a folder that only its user can write to.
        return self._replace(content=joblib.load(self.content, "r")) if isinstance(self.content, Path) else self


@dataclass(frozen=True)
class _KeptParts(Parts):
    parts: tuple[_KeptPart, ...]
    scratch: Scratch

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"parts": tuple(part.loaded() for part in self.parts), "scratch": None}

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        def of_part(part: _KeptPart) -> tuple[int, T]:
            return part.stands_for, function(cast(Rows, part.content))

        return runtime.map_parts(of_part, (part.loaded() for part in self.parts), len(self.parts))
