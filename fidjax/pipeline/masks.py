"""A subgroup that the user gives as a value for each row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.table import Part
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.tables.frames import numbers, row_hashes
from fidjax.tables.memory import as_frame
from fidjax.tables.roles import role_of
from fidjax.tables.rows import Roles, check_aligned
from fidjax.tables.sources import FrameSource
from fidjax.types import Column

_NAME = "(the mask)"


def _places_now(audited: pd.DataFrame, now: pd.DataFrame) -> Int[np.ndarray, "rows"] | None:
    """Where each audited row is now; or None if the rows are others."""
    if len(now) != len(audited) or not set(audited.columns) <= set(now.columns):
        return None
    hashes = [row_hashes(table) for table in (audited, as_frame(now[audited.columns], "X"))]
    earlier, later = (np.argsort(row_hash, kind="stable") for row_hash in hashes)
    return later[np.argsort(earlier)] if (hashes[0][earlier] == hashes[1][later]).all() else None


def _in_audited_order(mask: Column, roles: Roles) -> Column:
    """A table may have been sorted in place since its audit. A mask's index tells whether it was made after that."""
    for source in dict.fromkeys(role.source for role in roles.given.values()):
        if isinstance(mask, str | int) or not isinstance(source, FrameSource) or (now := source.rearranged()) is None:
            continue
        if isinstance(mask, pd.Series) and mask.index.is_(source.frame.index):
            continue
        places = _places_now(source.frame, now)
        if places is not None and (places == np.arange(len(places))).all():
            continue
        if not (isinstance(mask, pd.Series) and mask.index.is_(now.index)):
            note(f"{source.name} has been rearranged since the audit. The mask is taken to have the earlier order.")
        elif places is None:
            raise InputError(
                f"The rows of {source.name} have changed since the audit, so the mask does not fit. Audit again."
            )
        else:
            return mask.to_numpy()[places]
    return mask


@dataclass(frozen=True, eq=False)
class Mask:
    shares: Float[np.ndarray, "table_rows"]

    @classmethod
    def of(cls, given: Column, roles: Roles) -> "Mask":
        assert roles.sensitive  # every audit has them
        role = role_of(_in_audited_order(given, roles), roles.sensitive.source, "the mask", single=True)
        check_aligned([*roles.given.items(), ("the mask", role)])
        shares = numbers(next(role.source.chunks(roles.count, role.columns)), "The mask")[:, 0]
        if not ((shares >= 0) & (shares <= 1)).all():
            raise InputError("The mask must hold True or False, or a share from 0 to 1, for every row.")
        return cls(shares)

    def members(self, profiles: Profiles) -> Float[np.ndarray, "rows"]:
        """Of profiles that come from `marked`."""
        return profiles.columns[_NAME]

    def marked(self, part: Part) -> Part:
        """With the mask as the one attribute that tells profiles apart."""
        shares, cell = np.unique(self.shares[part.rows.positions], return_inverse=True)
        return part.with_cells(Profiles({_NAME: shares}, {}), cell)
