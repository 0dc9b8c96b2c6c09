"""A key that repeats becomes the groups, so that nobody is both trained on and held out."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.notices import note
from fidjax.pipeline.raw import RawSample
from fidjax.pipeline.request import Request
from fidjax.pipeline.scan import Scan, scan
from fidjax.pipeline.stored import LoadedRecord


class Keyed(NamedTuple):
    request: Request
    scan: Scan
    obstacle: str | None = None
    """Why a key's rows were not kept together."""


def _splits_a_key(raw: RawSample) -> bool:
    assert raw.key
    is_known = ~raw.key.is_blank
    pairs = pd.DataFrame({"key": raw.key.index[is_known], "group": raw.rows.keys[is_known]}).drop_duplicates()
    return bool(pairs["key"].duplicated().any())


def scan_with_key(request: Request, record: LoadedRecord | None) -> Keyed:
    """`record` is that of the given importances."""
    scanned, table = scan(request, record), request.roles.table
    if (raw := scanned.raw) is None or raw.key is None or table is None:
        return Keyed(request, scanned)
    if request.roles.groups:
        return Keyed(request, scanned, "the groups that were given split it" if _splits_a_key(raw) else None)
    if record and record["split"]:
        return Keyed(request, scanned, "the importances were written without groups")
    grouped = request.with_key(raw.layout[raw.key.name].name, table)
    again = scan(grouped, record)
    if again.census and len(np.intersect1d(again.census.training.hashes, again.census.held_out.hashes)):
        return Keyed(request, scanned, "holdout splits it")
    left = " It is left out of the model." if grouped.roles.feature_names != request.roles.feature_names else ""
    note(
        f"{grouped.key!r} is a key that repeats, so it serves as groups.{left} Give groups (--groups) to choose others."
    )
    return Keyed(grouped, again)
