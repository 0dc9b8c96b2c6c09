"""Measure any statistics in any subgroups, on one part's rows.

A kernel sums the rows by cell. A subgroup is a set of cells, so its sums are then a matrix product.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Num

from fidjax import runtime
from fidjax.encoding.memberships import Memberships
from fidjax.encoding.profiles import distinct_codes
from fidjax.encoding.table import Encoded
from fidjax.engine.chunks import Statistic, sum_powers
from fidjax.engine.sums import Power
from fidjax.inference.sums import POWERS, BucketSums, Sums
from fidjax.tables.rows import BUCKETS

_ROWS = Power(0, 0)
_FIELDS = _ROWS, *POWERS.values()
Columns = Int[np.ndarray, "subgroups statistics"]


class Measured(NamedTuple):
    """Each has the axes [subgroups, statistics]."""

    inside: Sums
    """With each weight times the row's membership."""
    everyone: Sums
    overlap: Sums
    """With each term times the membership. It differs from `inside` only for a soft subgroup, and has no buckets."""

    def take(self, *place: int | slice | np.ndarray) -> "Measured":
        return Measured(*(sums.take(*place) for sums in self))


class PlaceSums(NamedTuple):
    sums: Float[np.ndarray, "*statistics places distinct"]
    fields: Int[np.ndarray, "fields"]
    """Where each of the powers that were asked for stands. Several are equal if the weights or informations are 1."""

    def of(self, places: Bool[np.ndarray, "places"] | None) -> Sums:
        """For one statistic, in these places or in all."""
        return Sums(*((np.ones(len(self.sums)) if places is None else places) @ self.sums)[self.fields])

    def field(self, name: str) -> Float[np.ndarray, "*statistics places"]:
        return self.sums[..., self.fields[Sums._fields.index(name)]]


def sums_by_place(
    statistic: Statistic,
    places: Int[np.ndarray, "rows"],
    count: int,
    weights: Float[np.ndarray, "rows"],
    powers: tuple[Power, ...] = _FIELDS,
) -> PlaceSums:
    """By default, the fields of `Sums`."""
    is_weighted = not ((weights == 0) | (weights == 1)).all()
    plain = [
        Power(power.weight if is_weighted else 1, power.score, power.information * statistic.has_information)
        for power in powers
    ]
    # A power of the weights alone is the same for every statistic.
    of_weights = sorted({power for power in plain if not (power.score or power.information)})
    of_scores = sorted(set(plain).difference(of_weights))
    sums = np.concatenate(sum_powers(statistic, places, count, weights, tuple(of_scores)))
    counts = np.zeros((count, len(of_weights)))
    for at, power in enumerate(of_weights):
        counts[:, at] = np.bincount(places, (weights > 0) * weights**power.weight, count)
    sums = np.concatenate([sums, np.broadcast_to(counts, (len(sums), *counts.shape))], -1)
    return PlaceSums(sums, np.array([[*of_scores, *of_weights].index(power) for power in plain]))


class _Batches(NamedTuple):
    """The subgroups that are measured in the same statistics, side by side, so that one product serves them all."""

    columns: Int[np.ndarray, "batches statistics"]
    subgroups: Int[np.ndarray, "batches most"]
    """A short batch is padded with the first subgroup."""
    batch: Int[np.ndarray, "subgroups"]
    rank: Int[np.ndarray, "subgroups"]
    """Each subgroup's place in its batch."""

    @classmethod
    def of(cls, columns: Columns) -> "_Batches":
        first, batch = distinct_codes(list(columns.T))
        sizes, order = np.bincount(batch), np.argsort(batch, kind="stable")
        rank = np.empty_like(batch)
        rank[order] = np.arange(len(batch)) - np.repeat(sizes.cumsum() - sizes, sizes)
        subgroups = np.zeros((len(first), sizes.max()), int)
        subgroups[batch, rank] = np.arange(len(batch))
        return cls(columns[first], subgroups, batch, rank)

    def within(
        self, members: Num[np.ndarray, "subgroups places"], sums: Float[np.ndarray, "all places powers"]
    ) -> Float[np.ndarray, "subgroups statistics powers"]:
        products = members[self.subgroups].astype(float)[:, None] @ sums[self.columns]
        return products[self.batch, :, self.rank]


def _by_bucket(part: Encoded, statistic: Statistic, subgroups: Memberships, columns: Columns) -> list[BucketSums]:
    """Inside the subgroups, and for everyone. The rows are summed by each pair of a bucket and a cell that occurs."""
    table, batches = part.table, _Batches.of(columns)
    assert table.bucket is not None
    first, pair = distinct_codes([table.bucket, table.cell])
    sums, fields = sums_by_place(statistic, pair, len(first), table.weight, (POWERS["wu"], POWERS["wi"]))
    inside, everyone = np.zeros((BUCKETS, *columns.shape, 2)), np.zeros((BUCKETS, len(sums), 2))
    for span in runtime.spans(len(first), 16 * len(columns)):
        cells, place = np.unique(table.cell[first[span]], return_inverse=True)
        members, span_sums = subgroups.members(part.profiles.take(cells)), sums[:, span][..., fields]
        buckets, starts = np.unique(table.bucket[first[span]], return_index=True)
        for bucket, pairs in zip(buckets, map(slice, starts, [*starts[1:], None]), strict=True):
            inside[bucket] += batches.within(members[:, place[pairs]], span_sums[:, pairs])
            everyone[bucket] += span_sums[:, pairs].sum(1)
    return [BucketSums(*np.moveaxis(side, (0, -1), (-1, 0))) for side in (inside, everyone[:, columns])]


def measure(part: Encoded, statistic: Statistic, subgroups: Memberships, columns: Columns | None = None) -> Measured:
    """The sums of each subgroup. Those of several parts add.

    `columns` says which statistics each subgroup is measured in; by default, all. They are numbered by the statistic's
    columns, and then by each one's scores.
    """
    table, cells = part.table, len(part.profiles)
    sums, fields = sums_by_place(statistic, table.cell, cells, table.weight)
    columns = np.tile(np.arange(len(sums)), (len(subgroups), 1)) if columns is None else columns
    batches = _Batches.of(columns)
    linear, squared = np.zeros((2, *columns.shape, sums.shape[-1]))
    for span in runtime.spans(cells, 16 * batches.subgroups.size):
        members = subgroups.members(part.profiles.take(span))
        linear += (within := batches.within(members, sums[:, span]))
        squared += within if members.dtype == bool else batches.within(members**2, sums[:, span])
    buckets = [None, None] if table.bucket is None else _by_bucket(part, statistic, subgroups, columns)
    inside = ((squared if power.weight == 2 else linear)[..., at] for power, at in zip(_FIELDS, fields, strict=True))
    everyone, overlap = (np.moveaxis(side[..., fields], -1, 0) for side in (sums.sum(1)[columns], linear))
    return Measured(Sums._make([*inside, buckets[0]]), Sums._make([*everyone, buckets[1]]), Sums(*overlap))
