"""A hash of each column of a table, which adds across parts. It tells a table from another, but not from a forgery."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import UInt64

from fidjax.engine.facts import number_words
from fidjax.tables.frames import cell_hashes, is_flag, is_number, mix, numbers
from fidjax.tables.rows import Roles, Rows
from fidjax.types import Name

HASH_DIGITS = 16
Key = tuple[str, str]
"""A column's role and its name."""


def row_factors(rows: Rows) -> UInt64[np.ndarray, "rows"]:
    """With an odd factor, no change to one cell can leave a sum as it was."""
    return mix(rows.positions.astype(np.uint64)) | np.uint64(1)


def _words(column: pd.Series) -> UInt64[np.ndarray, "rows"]:
    if column.dtype.kind in "mM":
        return pd.util.hash_pandas_object(column.dt.as_unit("us"), index=False).to_numpy()
    if not (is_number(column) or is_flag(column)):
        return cell_hashes(column)
    return np.asarray(number_words(numbers(column, str(column.name))))


@dataclass(frozen=True)
class Fingerprints:
    """By role and column. The order of the rows counts, and that of the columns does not."""

    sums: dict[Key, int]

    def __add__(self, other: "Fingerprints") -> "Fingerprints":
        return Fingerprints({key: (total + other.sums[key]) % 2**64 for key, total in self.sums.items()})

    def agree_with(self, other: "Fingerprints") -> bool:
        """In all the data that both have. Importances are the model's, and do not count."""
        shared = [key for key in self.sums.keys() & other.sums.keys() if key[0] != "importance"]
        return all(self.sums[key] == other.sums[key] for key in shared)

    def digest(self, of_importances: bool = False) -> str | None:
        """Of the data, or of the importances. None if there are none."""
        sums = sorted(entry for entry in self.sums.items() if (entry[0][0] == "importance") == of_importances)
        return hashlib.sha256(repr(sums).encode()).hexdigest()[:HASH_DIGITS] if sums else None


@dataclass(frozen=True)
class Hashed:
    """Which of a part's columns are the user's own. Unlike `Roles`, it may travel to a worker."""

    features: list[Name]
    has_importances: bool
    has_weights: bool

    @classmethod
    def of(cls, roles: Roles) -> "Hashed":
        return cls(roles.feature_names, roles.importances is not None, roles.weights is not None)

    def __call__(self, rows: Rows, known: Mapping[Key, int], factors: UInt64[np.ndarray, "rows"]) -> Fingerprints:
        """`known` are the hashes that a kernel has taken already."""
        tables = {"feature": (rows.features, self.features), "attribute": (rows.sensitive, rows.sensitive.columns)}
        if self.has_importances:
            tables["importance"] = rows.importances, rows.importances.columns

        def hashed(column: pd.Series) -> int:
            return int(np.einsum("i,i", _words(column), factors))

        sums = {}
        for role, (table, names) in tables.items():
            for name in names:
                key = role, str(name)
                sums[key] = known[key] if key in known else hashed(table[name])
        if rows.has_target:
            sums["target", ""] = hashed(rows.target)
        if self.has_weights:
            sums["weights", ""] = hashed(pd.Series(rows.weights))
        return Fingerprints(sums)
