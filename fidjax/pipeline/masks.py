"""A subgroup that the user gives as a value for each row."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from fidjax.encoding.profiles import Profiles
from fidjax.errors import InputError
from fidjax.pipeline.passes import HeldOut
from fidjax.tables.frames import numbers
from fidjax.tables.roles import role_of
from fidjax.tables.rows import Roles, Rows, check_aligned
from fidjax.types import Column

_NAME = "(the mask)"


@dataclass(frozen=True, eq=False)
class Mask:
    shares: Float[np.ndarray, "table_rows"]

    @classmethod
    def of(cls, given: Column, roles: Roles) -> "Mask":
        assert roles.sensitive  # every audit has them
        role = role_of(given, roles.sensitive.source, "the mask", single=True)
        check_aligned([*roles.given.items(), ("the mask", role)])
        shares = numbers(next(role.source.chunks(roles.count, role.columns)), "The mask")[:, 0]
        if not ((shares >= 0) & (shares <= 1)).all():
            raise InputError("The mask must hold True or False, or a share from 0 to 1, for every row.")
        return cls(shares)

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        """Of profiles that come from `marking`."""
        return profiles.columns[_NAME]

    def _marked(self, rows: Rows) -> Rows:
        return replace(rows, sensitive=rows.sensitive.assign(**{_NAME: self.shares[rows.positions]}))

    def marking(self, held_out: HeldOut) -> HeldOut:
        """These rows, with the mask as the one attribute that tells their profiles apart."""
        return replace(held_out.viewed(self._marked), kinds={_NAME: "number"})
