"""The first of an audit's two passes: draw the training sample, and take what else must be known before the second.

It reads no importances. A search that has nothing but those and numeric attributes needs no such pass.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from fidjax.pipeline.census import Census
from fidjax.pipeline.levels import LevelCounter, LevelCounts, Merging
from fidjax.pipeline.request import Request
from fidjax.pipeline.sampling import SURVEYED_ROWS, fit_share, lead_share
from fidjax.pipeline.stamps import Stamp, Stamper
from fidjax.pipeline.stored import LoadedRecord
from fidjax.tables.cutting import cut
from fidjax.tables.rows import Gathered, Role, Roles, Rows, Split
from fidjax.types import Name


class Sample(NamedTuple):
    rows: Rows
    share: float
    """Of the training rows."""


@dataclass(frozen=True)
class Scan:
    sample: Sample | None = None
    """None without features."""
    unused: pd.DataFrame | None = None
    """The table's columns that have no role, for the first rows of the sample. One may say whose a row is."""
    census: Census | None = None
    """None for plain rows that are split by a share."""
    stamp: Stamp | None = None
    """To hold a stored importances file against."""
    merging: Merging = Merging({}, {})  # noqa: RUF009 (it is never changed)


class _Taken(NamedTuple):
    sample: Gathered | None
    unused: Gathered | None
    census: Census | None
    stamp: Stamp | None
    levels: LevelCounts


@dataclass(frozen=True)
class _Taker:
    """What the pass does with each part. The unused columns come among the features."""

    split: Split
    features: list[Name]
    share: float
    unused: list[Name]
    unused_share: float
    takes_census: bool
    stamper: Stamper | None
    counter: LevelCounter

    def __call__(self, read: Rows) -> _Taken:
        rows, unused = (replace(read, features=read.features[names]) for names in (self.features, self.unused))
        return _Taken(
            sample=Gathered.of(self.split.drawn(rows, self.share)) if self.features else None,
            unused=Gathered.of(self.split.drawn(unused, self.unused_share)) if self.unused else None,
            census=Census.of(rows) if self.takes_census else None,
            stamp=self.stamper(rows) if self.stamper else None,
            levels=self.counter(rows),
        )


def _with_unused_columns(roles: Roles) -> Role | None:
    """The features, and then the columns beside them that have no role."""
    main = roles.features or roles.importances
    if main is None or roles.sensitive is None or roles.groups is not None:
        return roles.features
    taken = {name for role in roles.given.values() for name in role.columns}
    names = [*roles.feature_names, *(name for name in main.source.empty.columns if name not in taken)]
    return Role(main.source, names) if names else None


def _sample_share(request: Request) -> float:
    """The largest that any use takes."""
    width, count = len(request.roles.feature_names), request.roles.count
    share = fit_share(request.fit_rows, width, count)
    return share if request.roles.sensitive is None else max(share, lead_share(width, count))


def scan(request: Request, record: LoadedRecord | None) -> Scan:
    """`record` is that of the given importances."""
    roles, names = request.roles, request.roles.feature_names
    read = _with_unused_columns(roles)
    takes_census = bool(roles.sensitive and (roles.weights or roles.groups or roles.holdout))
    # The default model of a stored file must be fitted again to the very target that it had then.
    counter = LevelCounter.of(request, merges_target=not record or record["merged"] or not record["default_model"])
    if not (read or takes_census or record or any(counter)):
        return Scan()
    share, unused = _sample_share(request) if names else 0.0, read.columns[len(names) :] if read else []
    stamper = Stamper.for_checking(roles, list(record["columns"]), record["may_hash_names"]) if record else None
    taker = _Taker(request.split, names, share, unused, SURVEYED_ROWS / roles.count, takes_census, stamper, counter)
    parts = cut(replace(roles, features=read, importances=None), request.split, request.chunk_rows, request.client)
    taken = parts.total(taker, "Drawing a sample" if share < 1 else None)
    merging = Merging.of(taken.levels, request)
    return Scan(
        sample=Sample(merging.of_rows(taken.sample.joined()), share) if taken.sample else None,
        unused=taken.unused and taken.unused.joined().features,
        census=taken.census,
        stamp=taken.stamp,
        merging=merging,
    )
