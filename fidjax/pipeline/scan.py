"""The first of an audit's two passes: draw the training sample, and take what else must be known before the second.

It reads no importances. A search that has nothing but those and numeric attributes needs no such pass. It is made
again if it shows a key that repeats, since the split then changes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fidjax.pipeline.census import Census
from fidjax.pipeline.levels import LevelCounter, LevelCounts, Merging
from fidjax.pipeline.raw import RawPiece, RawSample, raw_role
from fidjax.pipeline.request import Request, Seeks
from fidjax.pipeline.sampling import fit_share, lead_share, raw_share
from fidjax.pipeline.stamps import Stamp, Stamper
from fidjax.pipeline.stored import LoadedRecord
from fidjax.tables.cutting import cut
from fidjax.tables.rows import Gathered, Rows, Split
from fidjax.types import Name


class ScannedSample(NamedTuple):
    rows: Rows
    share: float
    """Of the training rows."""


@dataclass(frozen=True)
class Scan:
    sample: ScannedSample | None = None
    """None without features."""
    raw: RawSample | None = None
    """Of every column, and of both sides of the split. None unless the request seeks something there."""
    census: Census | None = None
    """None for plain rows that are split by a share."""
    stamp: Stamp | None = None
    """To hold a stored importances file against."""
    merging: Merging = Merging({}, {})  # noqa: RUF009 (it is never changed)


class _Taken(NamedTuple):
    sample: Gathered | None
    raw: RawPiece | None
    census: Census | None
    stamp: Stamp | None
    levels: LevelCounts


@dataclass(frozen=True)
class _Taker:
    """What the pass does with each part, which has all the table's columns as its features."""

    split: Split
    features: list[Name]
    share: float
    raw_share: float
    takes_census: bool
    stamper: Stamper | None
    counter: LevelCounter

    def __call__(self, read: Rows) -> _Taken:
        rows = replace(read, features=read.features[self.features])
        return _Taken(
            sample=Gathered.of(self.split.drawn(rows, self.share)) if self.features else None,
            raw=RawPiece.of(read, self.raw_share) if self.raw_share else None,
            census=Census.of(rows) if self.takes_census else None,
            stamp=self.stamper(rows) if self.stamper else None,
            levels=self.counter(rows),
        )


def _sample_share(request: Request) -> float:
    """The largest that any use takes."""
    width, count = len(request.roles.feature_names), request.roles.count
    share = fit_share(request.fit_rows, width, count)
    return share if request.roles.sensitive is None else max(share, lead_share(width, count))


def scan(request: Request, record: LoadedRecord | None) -> Scan:
    """`record` is that of the given importances."""
    roles, names = request.roles, request.roles.feature_names
    every = raw_role(roles) if request.seeks > Seeks.NOTHING else None
    takes_census = bool(roles.sensitive and (roles.weights or roles.groups or roles.holdout)) or bool(
        request.key and roles.holdout
    )
    # The default model of a stored file must be fitted again to the very target that it had then.
    counter = LevelCounter.of(request, merges_target=not record or record["merged"] or not record["default_model"])
    if not (every or names or takes_census or record or any(counter)):
        return Scan()
    share, of_raw = _sample_share(request) if names else 0.0, raw_share(len(every.columns), roles.count) if every else 0
    stamper = Stamper.for_checking(roles, list(record["columns"]), record["may_hash_names"]) if record else None
    taker = _Taker(request.split, names, share, of_raw, takes_census, stamper, counter)
    read = replace(roles, features=every or roles.features, importances=None)
    taken = cut(read, request.split, request.chunk_rows, request.client).total(
        taker, "Drawing a sample" if share < 1 else None
    )
    merging = Merging.of(taken.levels, request)
    return Scan(
        sample=ScannedSample(merging.of_rows(taken.sample.joined()), share) if taken.sample else None,
        raw=RawSample.of(merging.of_rows(taken.raw.rows.joined()), taken.raw, request) if taken.raw else None,
        census=taken.census,
        stamp=taken.stamp,
        merging=merging,
    )
