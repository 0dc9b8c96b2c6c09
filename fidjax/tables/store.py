"""What a pass keeps of each part for later passes."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fidjax import runtime

P = TypeVar("P")
_ALIGNMENT = 64


class _Spilled(NamedTuple):
    """A part in a file. That is this process's own, in a folder that only its user can write to."""

    path: Path
    spans: list[slice]
    """Of its pickle, and then of each array."""

    @classmethod
    def of(cls, buffers: list[memoryview], path: Path) -> "_Spilled":
        spans = []
        with path.open("wb") as file:
            for buffer in buffers:
                start = file.tell()
                spans.append(slice(start, start + file.write(buffer)))
                file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
        return cls(path, spans)

    def loaded(self) -> object:
        content = np.memmap(self.path, np.uint8, "r")
        pickled, *arrays = (content[span].data for span in self.spans)
        return pickle.loads(pickled, buffers=arrays)


class Store(Generic[P]):
    """Parts in memory. If it `may_spill`, those past a quarter of the budget go to the temporary folder."""

    def __init__(self, may_spill: bool) -> None:
        self.is_whole = True
        self._parts: list[tuple[int, P | _Spilled]] = []
        self._room = runtime.current().host_budget // 4
        self._folder = tempfile.TemporaryDirectory(prefix="fidjax-") if may_spill else None

    def __getstate__(self) -> dict[str, object]:
        """A pickled copy outlives the files."""
        return vars(self) | {"_parts": list(self), "_folder": None}

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[tuple[int, P]]:
        """Each part, after the number of the table's rows that it stands for."""
        for count, part in self._parts:
            yield count, part.loaded() if isinstance(part, _Spilled) else part  # type: ignore[misc]

    def _placed(self, part: P) -> P | _Spilled:
        if self._folder is None:
            return part
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(part, 5, buffer_callback=arrays.append)
        buffers = [memoryview(pickled), *(array.raw() for array in arrays)]
        self._room -= sum(buffer.nbytes for buffer in buffers)
        return part if self._room >= 0 else _Spilled.of(buffers, Path(self._folder.name, str(len(self))))

    def add(self, count: int, part: P) -> None:
        try:
            if self.is_whole:
                self._parts.append((count, self._placed(part)))
        except OSError:  # a full disk costs only a further reading of the table
            self.is_whole, self._parts, self._folder = False, [], None
