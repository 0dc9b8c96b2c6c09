"""Each column's hash, and the ends of those that hold numbers. A kernel takes both from one reading."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax.encoding.table import Encoder, Part
from fidjax.engine.arrays import AnyArray
from fidjax.engine.chunks import facts_of
from fidjax.engine.facts import ColumnFacts
from fidjax.models.outcome import Outcome
from fidjax.tables.fingerprints import Fingerprints, Hashed, row_factors
from fidjax.tables.rows import Roles
from fidjax.types import Name

FEATURE, TARGET, IMPORTANCE = "feature", "target", "importance"


class Facts(NamedTuple):
    """What a pass learns about the table. The facts of several parts add."""

    fingerprints: Fingerprints
    ends: dict[str, ColumnFacts]
    """By role."""


class NumberColumns(NamedTuple):
    names: list[Name]
    values: Float[AnyArray, "columns rows"]


@dataclass(frozen=True)
class FactsTaker:
    hashed: Hashed
    features: dict[Name, int]
    """The places in a table's values of those that are numbers."""
    has_number_target: bool

    @classmethod
    def of(cls, roles: Roles, encoder: Encoder, outcome: Outcome | None) -> "FactsTaker":
        features = {encoder.features[at]: at for at in encoder.number_places}
        return cls(Hashed.of(roles), features, outcome is not None and outcome.positive is None)

    def watched(self, part: Part) -> dict[str, NumberColumns]:
        """By role."""
        table, places = part.table, list(self.features.values())
        values = table.values if len(places) == len(table.values) else table.values[places]
        columns = {FEATURE: NumberColumns(list(self.features), values)}
        if self.has_number_target and table.outcomes:
            columns[TARGET] = NumberColumns([part.rows.target.name], table.outcomes.target)
        return columns | {IMPORTANCE: NumberColumns(list(part.rows.importances.columns), table.importances)}

    def __call__(self, part: Part) -> Facts:
        factors, watched = row_factors(part.rows), self.watched(part)
        ends = {role: facts_of(columns.values, part.table.weight, factors) for role, columns in watched.items()}
        known = {
            (role, str(name)): total
            for role, columns in watched.items()
            for name, total in zip(columns.names, np.asarray(ends[role].hashes).tolist(), strict=True)
        }
        return Facts(self.hashed(part.rows, known, factors), ends)
