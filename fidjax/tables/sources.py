"""A table that can be read in chunks of a given size."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from fidjax.tables.reading import Reading
from fidjax.types import Name

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


class Source(ABC):
    name: str
    count: int
    empty: pd.DataFrame
    """No rows, but the columns and their dtypes, which every chunk has."""
    index: pd.Index | None = None
    """The labels of a pandas table, which must agree with those of the tables beside it."""
    has_any_order: bool = False
    """Whether its rows come in an order of their own, with no labels to match them by."""
    is_text: bool = False
    """Whether our own rules read it from a text file or a workbook."""
    path: Path | None = None
    """The user's file or folder."""
    reading: Reading = Reading()

    @abstractmethod
    def chunks(self, size: int, columns: Sequence[Name], as_levels: Collection[Name] = ()) -> Iterator[pd.DataFrame]:
        """The text columns among `as_levels` may come as categoricals, where that is faster."""

    @property
    def codes(self) -> list[Name]:
        """The columns that it gives as numbers, but that were saved as categories."""
        return []

    def row_labels(self) -> pd.Index | None:
        """For a result that has a row for each of its own."""
        return None

    def _read_labels(self) -> pd.Index | None:
        return self.row_labels()

    @cached_property
    def stored_labels(self) -> pd.Index | None:
        """The table's index, however it came. It is read only to match two tables."""
        return self._read_labels()


class FrameSource(Source):
    """A table in memory, kept as it was, whatever its owner does with it later."""

    def __init__(self, frame: pd.DataFrame, name: str, labelled: bool = False, owned: object = None) -> None:
        """`owned` is what the user gave, if that was in memory."""
        self.frame = frame if owned is None else frame.copy(deep=not _COPIES_ON_WRITE)
        self.name, self.count, self.empty = name, len(frame), self.frame.iloc[:0]
        self.index = self.frame.index if labelled else None
        self._owned = weakref.ref(owned) if isinstance(owned, pd.DataFrame) else None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_owned": None}

    def chunks(self, size: int, columns: Sequence[Name], as_levels: Collection[Name] = ()) -> Iterator[pd.DataFrame]:
        for start in range(0, self.count, size):
            yield self.frame.iloc[start : start + size][list(columns)]

    def row_labels(self) -> pd.Index:
        return self.frame.index

    def _read_labels(self) -> pd.Index | None:
        is_numbered = self.frame.index.equals(pd.RangeIndex(self.count))
        return self.index if is_numbered else self.frame.index

    def rearranged(self) -> pd.DataFrame | None:
        """The user's own table, if it has got another index since, as it does when it is sorted in place."""
        owned = self._owned() if self._owned else None
        return None if owned is None or owned.index.is_(self.frame.index) else owned


def whole(source: Source) -> pd.DataFrame:
    return next(source.chunks(max(source.count, 1), source.empty.columns), source.empty)
