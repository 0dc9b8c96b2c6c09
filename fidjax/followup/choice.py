"""The subgroup that a follow-up is about: that of a lead or a candidate, or a mask."""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from jaxtyping import Float

from fidjax.api.audit_result import Audit
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.encoding.table import Part
from fidjax.pipeline.masks import Mask
from fidjax.tables.rows import Rows
from fidjax.types import Column


def is_id(given: int | Column) -> TypeGuard[int]:
    return isinstance(given, int | np.integer)


def single(audit: Audit, given: int | Column) -> tuple[Audit, int | Column]:
    """An id chooses its class, in an audit of several."""
    return audit._single(given) if is_id(given) else (audit, given)


@dataclass(frozen=True)
class ChosenSubgroup:
    id: int | None
    """None for a mask."""
    subgroup: Subgroup | Mask
    kinds: Kinds

    @classmethod
    def of(cls, audit: Audit, given: int | Column) -> "ChosenSubgroup":
        if is_id(given):
            return cls(int(given), audit.subgroup(given), audit.run.prepared.kinds)
        prepared = audit.run.prepared
        return cls(None, Mask.of(given, prepared.request.roles), prepared.kinds)

    def members(self, rows: Rows) -> Float[np.ndarray, "rows"]:
        if isinstance(self.subgroup, Mask):
            return self.subgroup.shares[rows.positions]
        return self.subgroup.members(Profiles.of(rows.sensitive, self.kinds))

    def marked(self, part: Part) -> Part:
        """With profiles that `subgroup` can read."""
        return self.subgroup.marked(part) if isinstance(self.subgroup, Mask) else part
