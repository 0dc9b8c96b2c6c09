"""The rows of an audit, in parts. Every pass is a function of one part, and a merge of the results."""

import hashlib
import io
import itertools
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax import runtime
from fidjax.errors import InputError
from fidjax.files import replacing
from fidjax.notices import step
from fidjax.tables.frames import mix, numbers, row_hashes
from fidjax.tables.sources import FrameSource, Source

T = TypeVar("T")


def uniforms(positions: Int[np.ndarray, "rows"], seed: int, purpose: int) -> Float[np.ndarray, "rows"]:
    """A number in [0, 1) for each row, which depends on nothing but its place in the table."""
    key = mix(mix(np.array([int(seed) % 2**64], np.uint64)) + np.uint64(purpose))
    return (mix(positions.astype(np.uint64) + key) >> np.uint64(11)) * 2.0**-53


@dataclass(frozen=True)
class Rows:
    positions: Int[np.ndarray, "rows"]
    held: Bool[np.ndarray, "rows"]
    weights: Float[np.ndarray, "rows"]
    sensitive: Any = None
    features: Any = None
    importances: Any = None
    target: Any = None
    predictions: Any = None
    """[rows, 2]: the model's probability or value, and whether it predicts the explained class."""

    def __len__(self) -> int:
        return len(self.positions)

    def _fields(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}

    def where(self, mask: Bool[np.ndarray, "rows"]) -> "Rows":
        at = np.flatnonzero(mask)
        return Rows(**{name: value.take(at, axis=0) for name, value in self._fields().items()})

    def __add__(self, other: "Rows") -> "Rows":
        def join(a: Any, b: Any) -> Any:
            return np.concatenate([a, b]) if isinstance(a, np.ndarray) else pd.concat([a, b])

        return Rows(**{name: join(value, getattr(other, name)) for name, value in self._fields().items()})


class Role(NamedTuple):
    source: Source
    columns: list[Any]


@dataclass(frozen=True)
class Split:
    """How rows get their weights and their side of the split."""

    holdout: float
    seed: int

    def drawn(self, share: float) -> Callable[[Rows], Rows]:
        """The function that keeps this share of a part's training rows."""
        return lambda rows: rows.where(~rows.held & (uniforms(rows.positions, self.seed, 1) < share))

    def rows(self, start: int, frames: dict[str, pd.DataFrame]) -> Rows:
        positions = np.arange(start, start + len(next(iter(frames.values()))))
        frames = {role: frame.set_axis(pd.RangeIndex(start, start + len(frame))) for role, frame in frames.items()}
        weights = numbers(frames.pop("weights"), "weights")[:, 0] if "weights" in frames else np.ones(len(positions))
        if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise InputError(f"Row {start + bad[0]:,} has the weight {weights[bad[0]]}. Give each row 0 or more.")
        if "holdout" in frames:
            held = frames.pop("holdout").iloc[:, 0].to_numpy(bool)
        else:
            held = uniforms(positions, self.seed, 0) < self.holdout
        target = frames.pop("target").iloc[:, 0] if "target" in frames else None
        return Rows(positions, held, weights, target=target, **frames)


Explain = Callable[[pd.DataFrame], Float[np.ndarray, "rows columns"]]
"""Features → their importances, if wanted, and then two columns of predictions."""


def with_explained(rows: Rows, values: Float[np.ndarray, "rows columns"], names: list[Any] | None) -> Rows:
    rows = replace(rows, predictions=values[:, -2:])
    if names is None:
        return rows
    return replace(rows, importances=pd.DataFrame(values[:, :-2], rows.positions, names, copy=False))


def fold(results: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge in pairs, which keeps long sums accurate and growing tables cheap to join."""
    stack: list[tuple[int, T]] = []
    for result in results:
        depth = 0
        while stack and stack[-1][0] == depth:
            result, depth = merge(stack.pop()[1], result), depth + 1
        stack.append((depth, result))
    total = stack.pop()[1]
    while stack:
        total = merge(stack.pop()[1], total)
    return total


@dataclass(frozen=True)
class Parts(ABC):
    roles: dict[str, Role]
    split: Split

    @property
    def count(self) -> int:
        return next(iter(self.roles.values())).source.count

    @abstractmethod
    def map(self, function: Callable[[Rows], T], only: Collection[Any] | None = None) -> Iterator[tuple[int, T]]:
        """The number of rows and the result of each part, in order. `only` names the features in use."""

    @abstractmethod
    def explained(self, explain: Explain, names: list[Any] | None, key: str, folder: Path | None) -> "Parts":
        """These parts with predictions and, if it has `names`, importances. They are computed once."""

    def reduce(
        self,
        function: Callable[[Rows], T],
        merge: Callable[[Any, Any], Any],
        label: str | None = None,
        only: Collection[Any] | None = None,
    ) -> T:
        def results() -> Iterator[T]:
            with step(label, self.count) as advance:
                for count, result in self.map(function, only):
                    advance(count)
                    yield result

        return fold(results(), merge)

    def describe(self) -> str:
        """Where the passes run."""
        return runtime.current().describe()

    def first(self, function: Callable[[Rows], T]) -> T:
        return next(self.map(function))[1]

    def viewed(self, view: Callable[[Rows], Rows]) -> "Parts":
        """These parts as `view` changes them, afresh in each pass."""
        return _Viewed(self.roles, self.split, self, view)

    def sample(self, size: int) -> Rows:
        """The training rows among about `size` rows drawn from the whole table."""
        return self.reduce(self.split.drawn(size / self.count), Rows.__add__)


@dataclass(frozen=True)
class _Viewed(Parts):
    inner: Parts
    view: Callable[[Rows], Rows]

    def map(self, function: Callable[[Rows], T], only: Collection[Any] | None = None) -> Iterator[tuple[int, T]]:
        view = self.view  # not self: the parts must not travel to a worker
        return self.inner.map(lambda rows: function(view(rows)))

    def describe(self) -> str:
        return self.inner.describe()

    def explained(self, explain: Explain, names: list[Any] | None, key: str, folder: Path | None) -> Parts:
        return self.inner.explained(explain, names, key, folder).viewed(self.view)


@dataclass(frozen=True)
class LocalParts(Parts):
    size: int
    names: list[Any] | None = None
    kept: list[Any] = field(default_factory=list)
    """For each part, its explained values or the file that holds them."""
    scratch: Any = None

    def _read(self, only: Collection[Any] | None) -> Iterator[Rows]:
        columns = {
            name: [c for c in role.columns if only is None or name not in ("features", "importances") or c in only]
            for name, role in self.roles.items()
        }
        wanted: dict[Source, dict[Any, None]] = {}
        for name, role in self.roles.items():
            # A source that no role needs still tells how long each part is.
            wanted.setdefault(role.source, {}).update(dict.fromkeys(columns[name] or role.columns[:1]))
        readers = [source.chunks(self.size, list(names)) for source, names in wanted.items()]
        for number, chunks in enumerate(zip(*readers, strict=True)):
            read = dict(zip(wanted, chunks, strict=True))
            frames = {name: read[role.source][columns[name]] for name, role in self.roles.items()}
            rows = self.split.rows(number * self.size, frames)
            if self.kept:
                kept = self.kept[number]
                rows = with_explained(rows, np.load(kept, "r") if isinstance(kept, Path) else kept, self.names)
            yield rows

    def map(self, function: Callable[[Rows], T], only: Collection[Any] | None = None) -> Iterator[tuple[int, T]]:
        # One thread works on a part while the next is read.
        return runtime.in_threads(lambda rows: (len(rows), function(rows)), self._read(only), 1)

    def first(self, function: Callable[[Rows], T]) -> T:
        return function(next(self._read(None)))

    def explained(self, explain: Explain, names: list[Any] | None, key: str, folder: Path | None) -> Parts:
        scratch = None
        if folder is None and not isinstance(self.roles["features"].source, FrameSource):
            scratch = tempfile.TemporaryDirectory(prefix="fidjax-")
            folder = Path(scratch.name)

        def keep(rows: Rows) -> Any:
            if folder is None:
                return explain(rows.features)
            # Named by its content, a part can only ever be reused for the same rows, model and settings.
            digest = hashlib.sha256(key.encode() + row_hashes(rows.features).tobytes()).hexdigest()[:32]
            path = folder / f"part-{digest}.npy"
            if not _is_whole(path):
                buffer = io.BytesIO()
                np.save(buffer, np.asfortranarray(explain(rows.features)))
                with replacing(path) as draft:
                    draft.write_bytes(buffer.getbuffer())
            return path

        with step("Explaining the parts" if self.count > self.size else None, self.count) as advance:
            kept = []
            for rows in self._read(None):
                kept.append(keep(rows))
                advance(len(rows))
        return replace(self, names=names, kept=kept, scratch=scratch)


def _is_whole(path: Path) -> bool:
    try:
        np.load(path, "r")
    except (OSError, ValueError, EOFError):
        return False
    return True


def check_aligned(roles: dict[str, Role]) -> None:
    """Rows are matched by position, so tables must agree in length and, where they have labels, in those."""
    for (name, a), (other, b) in itertools.combinations(roles.items(), 2):
        if a.source.count != b.source.count:
            raise InputError(
                f"The rows do not line up: {a.source.count:,} for {name}, {b.source.count:,} for {other}. "
                "Give one row for each."
            )
        left, right = a.source.index, b.source.index
        if left is not None and right is not None and not left.equals(right):
            raise InputError(
                f"The rows do not line up: {name} and {other} have different indexes. Put them in one order "
                "with .loc, or call reset_index(drop=True) if their rows already match."
            )
