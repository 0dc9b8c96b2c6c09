"""Parts that this process reads, and explains."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from fidjax import runtime
from fidjax.tables.checkpoints import OnDisk, checkpoint, set_aside
from fidjax.tables.parts import Checkpoints, Explain, Explanation, Only, Parts, TableParts, same_names
from fidjax.tables.rows import Rows
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Name

T = TypeVar("T")


@dataclass(frozen=True)
class LocalParts(TableParts):
    size: int
    begun: list[Iterator[Rows]] = field(default_factory=list)
    """The reading that a glance began. The next pass goes on with it, since opening a wide file is much of its cost."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"begun": []}

    def __len__(self) -> int:
        return -(-self.count // self.size)

    def read(self, only: Only) -> Iterator[Rows]:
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
        others = {column for name, names in columns.items() if name != "sensitive" for column in names}
        as_levels = set(columns.get("sensitive", ())) - others
        readers = [source.chunks(self.size, list(names), as_levels) for source, names in wanted.items()]
        for number, chunks in enumerate(zip(*readers, strict=True)):
            read = dict(zip(wanted, chunks, strict=True))
            tables = {name: role.tidying(read[role.source][columns[name]]) for name, role in roles.items()}
            yield self.split.rows(number * self.size, tables)

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        parts = self.begun.pop() if self.begun else self.read(only)
        return runtime.map_parts(lambda rows: (len(rows), function(rows)), parts, len(self))

    def first(self, function: Callable[[Rows], T]) -> T:
        rows = next(reading := self.begun.pop() if self.begun else self.read(None))
        self.begun.append(itertools.chain(iter([rows]), reading))
        return function(rows)

    def explained(
        self, explain: Explain, checkpoints: Checkpoints | None = None, in_threads: bool = False
    ) -> Parts[Rows]:
        is_on_disk = self.roles.features is not None and not isinstance(self.roles.features.source, FrameSource)
        scratch = tempfile.TemporaryDirectory(prefix="fidjax-") if is_on_disk and checkpoints is None else None
        return _ExplainedParts(self.roles, self.split, self, explain, in_threads, checkpoints, scratch)


@dataclass(frozen=True)
class _ExplainedParts(Parts[Rows]):
    plain: LocalParts
    explain: Explain | None
    in_threads: bool
    checkpoints: Checkpoints | None
    scratch: tempfile.TemporaryDirectory[str] | None
    """A private folder, which is removed with the last parts that refer to it."""
    kept: dict[int, Explanation | OnDisk] = field(default_factory=dict)
    """By the position of the part's first row."""
    glanced: dict[int, Explanation] = field(default_factory=dict)
    """The first part's explanation, as it was made. The first pass takes it, with what is still on the device."""

    def __getstate__(self) -> dict[str, object]:
        """A pickled copy outlives the files. It is made after the first pass, and explains nothing."""
        kept = {start: self._loaded(start) for start in self.kept}
        return vars(self) | {"kept": kept, "glanced": {}, "scratch": None, "explain": None}

    def _loaded(self, start: int) -> Explanation:
        kept = self.kept[start]
        return kept.loaded() if isinstance(kept, OnDisk) else kept

    def _computed(self, rows: Rows, start: int) -> Explanation:
        assert self.explain
        if self.checkpoints is not None:
            explanation, self.kept[start] = checkpoint(rows, self.explain, self.checkpoints)
        elif self.scratch is not None:
            explanation = self.explain(rows)
            self.kept[start] = set_aside(explanation, Path(self.scratch.name, f"{start}.npy"))
        else:
            explanation = self.explain(rows)
            self.kept[start] = explanation._replace(on_device=None)
        same_names([self.kept.get(0, explanation).names, explanation.names])
        return explanation

    def _explanation(self, rows: Rows) -> Explanation:
        start = int(rows.positions[0])
        if start not in self.kept:
            return self._computed(rows, start)
        return self.glanced.pop(start, None) or self._loaded(start)

    def map(self, function: Callable[[Rows], T], only: Only = None) -> Iterator[tuple[int, T]]:
        def of_part(rows: Rows) -> T:
            return function(self._explanation(rows).attached_to(rows))

        if len(self.kept) == len(self.plain):
            return self.plain.map(of_part, only)
        # A user's function or pipeline need not be safe in threads.
        one_at_a_time = runtime.using(replace(runtime.current(), parts_at_once=1))
        with runtime.several_parts_at_once() if self.in_threads else one_at_a_time:
            return self.plain.map(of_part)

    def first(self, function: Callable[[Rows], T]) -> T:
        rows = self.plain.first(lambda rows: rows)
        explanation = self._explanation(rows)
        if explanation.on_device is not None:
            self.glanced[0] = explanation
        return function(explanation.attached_to(rows))
