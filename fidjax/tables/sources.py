"""A table that can be read in chunks of a given size."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pandas as pd

from fidjax.types import Name


class Source(ABC):
    name: str
    count: int
    empty: pd.DataFrame
    """No rows, but the columns and their dtypes."""
    index: pd.Index | None = None
    """The labels of a pandas table, which must agree with those of the tables beside it."""
    has_any_order: bool = False
    """Whether its rows come in an order of their own, with no labels to match them by."""
    is_text: bool = False
    """Whether our own rules read it from a text file or a workbook."""

    @abstractmethod
    def chunks(self, size: int, columns: Sequence[Name]) -> Iterator[pd.DataFrame]: ...

    def row_labels(self) -> pd.Index | None:
        """For a result that has a row for each of its own."""
        return None


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame, name: str, labelled: bool = False) -> None:
        self.frame, self.name, self.count, self.empty = frame, name, len(frame), frame.iloc[:0]
        self.index = frame.index if labelled else None

    def chunks(self, size: int, columns: Sequence[Name]) -> Iterator[pd.DataFrame]:
        for start in range(0, self.count, size):
            yield self.frame.iloc[start : start + size][list(columns)]

    def row_labels(self) -> pd.Index:
        return self.frame.index


def whole(source: Source) -> pd.DataFrame:
    return next(source.chunks(max(source.count, 1), source.empty.columns), source.empty)
