"""Apply a subgroup to any table."""

import numpy as np
from jaxtyping import Float

from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.tables.dates import date_orders, with_dates
from fidjax.tables.opening import open_source
from fidjax.tables.reading import Reading
from fidjax.types import TableLike


def members_in(table: TableLike, subgroup: Subgroup, kinds: Kinds) -> Float[np.ndarray, "rows"]:
    source = open_source(table, "table", Reading(codes=[name for name, kind in kinds.items() if kind == "category"]))
    columns = [name for name in source.empty.columns if str(name) in kinds]
    orders = date_orders(source, [name for name in columns if kinds[str(name)] == "date"])
    # The empty table comes first, so that a missing column is an error even without rows.
    first = subgroup.members(Profiles.of(source.empty, kinds))
    chunks = (with_dates(own, orders) for own in source.chunks(2**18, columns))
    return np.concatenate([first, *(subgroup.members(Profiles.of(own, kinds)) for own in chunks)])
