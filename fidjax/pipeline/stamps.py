"""What ties a file of importances to its rows and its model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, UInt64

from fidjax.models.model import Model
from fidjax.tables.frames import cell_hashes, level_hashes, mix
from fidjax.tables.rows import Gathered, Roles, Rows, uniforms
from fidjax.types import Name

_PROBE_ROWS = 1024
_Hashes = Callable[[pd.Series], UInt64[np.ndarray, "rows"]]


@dataclass(frozen=True)
class Flags:
    """A flag for each row, by part and in order."""

    pieces: tuple[Bool[np.ndarray, "rows"], ...]

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(self.pieces + other.pieces)


def _hexadecimal(total: int) -> str:
    return f"{total % 2**64:016x}"


class Stamp(NamedTuple):
    """What identifies a table's rows and their split. The stamps of several parts add."""

    columns: dict[str, list[int]]
    groups: int | None
    held: Flags | None
    probe: Gathered
    """A model is known by its outputs on these rows, whichever file it came from."""

    @property
    def column_hashes(self) -> dict[str, list[str]]:
        """Of each column's values and their order, by each way of hashing."""
        return {name: list(map(_hexadecimal, totals)) for name, totals in self.columns.items()}

    @property
    def groups_hash(self) -> str | None:
        return None if self.groups is None else _hexadecimal(self.groups)

    def outputs(self, model: Model) -> Float[np.ndarray, "probed"]:
        return model(self.probe.joined().features[model.columns])


@dataclass(frozen=True)
class Stamper:
    """Stamps one part."""

    names: frozenset[str]
    """Of the columns to hash, where the features or the attributes have them."""
    respelt: list[Name]
    """The attributes whose dates were read from text. They no longer hash as that text does."""
    probed_share: float
    ways: tuple[_Hashes, ...] = (cell_hashes,)
    takes_mask: bool = False

    @classmethod
    def for_writing(cls, roles: Roles) -> "Stamper":
        names = frozenset(map(str, roles.feature_names))
        return cls(names, [], _PROBE_ROWS / roles.count, takes_mask=roles.holdout is not None)

    @classmethod
    def for_checking(cls, roles: Roles, names: list[str], may_hash_names: bool) -> "Stamper":
        respelt = list(roles.sensitive.tidying.date_orders) if roles.sensitive else []
        ways = (cell_hashes, level_hashes) if may_hash_names else (cell_hashes,)
        return cls(frozenset(names), respelt, _PROBE_ROWS / roles.count, ways)

    def __call__(self, rows: Rows) -> Stamp:
        places = mix(rows.positions.astype(np.uint64))
        tables = rows.sensitive.drop(columns=self.respelt), rows.features
        columns = {str(name): column for table in tables for name, column in table.items() if str(name) in self.names}

        def hashed(words: UInt64[np.ndarray, "rows"]) -> int:
            return int(mix(words ^ places).sum())

        return Stamp(
            columns={name: [hashed(way(column)) for way in self.ways] for name, column in columns.items()},
            groups=hashed(rows.groups[:, 0]) if rows.is_grouped else None,
            held=Flags((rows.held,)) if self.takes_mask else None,
            probe=Gathered.of(rows.where(uniforms(rows.positions, 0, 2) < self.probed_share)),
        )
