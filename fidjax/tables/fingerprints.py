"""A hash of each column of a table, which adds across parts. It tells a table from another, but not from a forgery."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import UInt64

from fidjax.tables.frames import cell_hashes, is_flag, is_number, mix, numbers
from fidjax.tables.rows import Roles, Rows
from fidjax.types import Name

HASH_DIGITS = 16


def _words(column: pd.Series) -> UInt64[np.ndarray, "rows"]:
    """A number's own bits serve, which is several times faster than hashing them."""
    if column.dtype.kind in "mM":
        return pd.util.hash_pandas_object(column.dt.as_unit("us"), index=False).to_numpy()
    if not (is_number(column) or is_flag(column)):
        return cell_hashes(column)
    values = numbers(column, str(column.name)) + 0.0  # -0.0 is 0.0
    if np.isnan(values.min(initial=0)):
        values[np.isnan(values)] = np.nan  # of which there are many kinds
    bits = values.view(np.uint64)
    bits ^= bits >> np.uint64(32)
    return bits


@dataclass(frozen=True)
class Fingerprints:
    """By role and column. The order of the rows counts, and that of the columns does not."""

    sums: dict[tuple[str, str], int]

    def __add__(self, other: "Fingerprints") -> "Fingerprints":
        return Fingerprints({key: (own + other.sums[key]) % 2**64 for key, own in self.sums.items()})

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

    def __call__(self, rows: Rows) -> Fingerprints:
        columns = {("feature", str(name)): rows.features[name] for name in self.features}
        columns |= {("attribute", str(name)): column for name, column in rows.sensitive.items()}
        if self.has_importances:
            columns |= {("importance", str(name)): column for name, column in rows.importances.items()}
        if rows.has_target:
            columns["target", ""] = rows.target
        if self.has_weights:
            columns["weights", ""] = pd.Series(rows.weights)
        # With an odd factor, no change to one cell can leave the sum as it was.
        factors = mix(rows.positions.astype(np.uint64)) | np.uint64(1)
        return Fingerprints({key: int(np.einsum("i,i", _words(column), factors)) for key, column in columns.items()})
