"""A flaw that only the later table has is a change. One that was nearly there before is none."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from fidjax.checks.flaws.flaw import FlawCounts
from fidjax.encoding.columns import ROW
from fidjax.inference.magnitudes import LARGEST_MAGNITUDE, magnitude_of_shares
from fidjax.pipeline.changes.align import Fact, Version
from fidjax.pipeline.flaws import FoundFlaw, count_in_table
from fidjax.pipeline.raw import RawSample
from fidjax.pipeline.recount import is_counted, lacking, new_among
from fidjax.types import Name

_CLEAR = 4.0
"""The z of a difference in a flaw's rows."""
_OF_COPIES = 0.1
"""The magnitude of a new copy or proxy. Those come and go at their thresholds, so they fail no usual gate."""


def _row_hashes(raw: RawSample, names: Collection[str]) -> pd.Series:
    profiles = raw.profiles.as_table()
    return pd.util.hash_pandas_object(profiles[sorted(names)], index=False)


def is_stale(before: Version, after: Version) -> bool:
    """Whether the later rows are the earlier ones, in any order. Rows that often coincide by chance cannot tell."""
    first, second = before.prepared.scan.raw, after.prepared.scan.raw
    if first is None or second is None or not (names := first.kinds.keys() & second.kinds.keys()):
        return False
    earlier, later = _row_hashes(first, names), _row_hashes(second, names)
    return bool(earlier.duplicated().mean() < 0.2 * first.share and later.isin(earlier).mean() >= 0.95 * first.share)


def _repeated_share(raw: RawSample | None, flaw: FoundFlaw) -> float:
    names = [str(name) for name in flaw.columns]
    return float(_row_hashes(raw, names).duplicated().mean()) if raw and set(names) <= raw.kinds.keys() else np.nan


def _growth(now: FlawCounts, before: FlawCounts) -> float:
    """The magnitude of the change in its rows, or 0 if that could be chance."""
    if not before.rows:
        return 0.0  # its place is new, as next month's days are
    pooled = (now.marked + before.marked) / (now.rows + before.rows)
    error = np.sqrt(pooled * (1 - pooled) * (1 / now.rows + 1 / before.rows))
    return magnitude_of_shares(now.share, before.share) if abs(now.share - before.share) > _CLEAR * error else 0.0


def _magnitude(flaw: FoundFlaw, before: Version, after: Version, compared: Collection[Name]) -> float:
    earlier, later = before.prepared.scan.raw, after.prepared.scan.raw
    assert earlier  # it has had its flaws sought
    if flaw.kind == "repeats":
        return LARGEST_MAGNITUDE * (_repeated_share(later, flaw) > 2 * _repeated_share(earlier, flaw) + 0.02)
    if flaw.kind == "leak":
        # A column that was compared has shown its change there, or was nearly a leak before.
        return LARGEST_MAGNITUDE * (flaw.columns[0] not in compared and not flaw.is_set_aside)
    if flaw.kind == "selection" and ROW in flaw.sighting.columns:
        return 0.0  # the rows may only be sorted otherwise
    if is_counted(flaw) and not lacking(flaw, earlier.kinds):
        return _growth(flaw.counts, count_in_table(before.prepared, [flaw.sighting], earlier.kinds)[0])
    return _OF_COPIES * (flaw.kind in ("copy", "proxy"))


def new_flaws(before: Version, after: Version) -> list[FoundFlaw]:
    return [] if before.flaws.examined is None else new_among(after.flaws.found, before.flaws.found)


def flaw_facts(flaws: list[FoundFlaw], before: Version, after: Version, compared: Collection[Name]) -> Iterator[Fact]:
    """Of those that no tested change has told. `compared` are the columns whose values were."""
    for flaw in flaws:
        if size := _magnitude(flaw, before, after, compared):
            statement = f"a flaw is new: {flaw.summary.removesuffix('.')}"
            yield Fact(
                None if flaw.subject == "rows" else flaw.columns[0], statement, True, True, flaw.kind, size, flaw.advice
            )
