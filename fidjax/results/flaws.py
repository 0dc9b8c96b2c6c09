"""`Audit.flaws`, and a flaw as plain values that can be saved."""

import pandas as pd

from fidjax.checks.flaws.flaw import FlawCounts, Sighting
from fidjax.checks.flaws.pictures import bars
from fidjax.encoding.subgroups import from_plain, to_plain
from fidjax.pipeline.flaws import FoundFlaw
from fidjax.results.keys import outline
from fidjax.results.leads import typed_table
from fidjax.types import Json

FLAW = "flaw"
"""A flaw's `check`, in a table that has leads too."""
FLAW_COLUMNS = ["kind", "columns", "where", "rows", "share", "most_affected", "summary", "advice", "key", "known"]


def _keys(flaws: list[FoundFlaw]) -> list[str]:
    """Where two would share a key, the later one gets what marks its rows too."""
    keys: list[str] = []
    for flaw in flaws:
        mark, where, _ = flaw.sighting
        key = f"{flaw.kind}: {flaw.subject}: {outline(where)}"
        if key in keys:
            key += f" ({'; '.join(filter(None, (str(mark or flaw.columns[-1]), str(where))))})"
        keys.append(key)
    return keys


def tidy_flaws(flaws: list[FoundFlaw], first_id: int) -> pd.DataFrame:
    records = [
        flaw._asdict()
        | {
            "columns": list(flaw.columns),
            "where": str(flaw.sighting.where) or "everyone",
            "most_affected": flaw.most_affected and str(flaw.most_affected),
            "key": key,
        }
        for flaw, key in zip(flaws, _keys(flaws), strict=True)
    ]
    return typed_table(records, FLAW_COLUMNS, first_id).astype({"rows": "int64"})


def flaw_to_plain(flaw: FoundFlaw) -> dict[str, Json]:
    return flaw._asdict() | {
        "sighting": {name: to_plain(part) for name, part in flaw.sighting._asdict().items()},
        "counts": flaw.counts._asdict(),
        "most_affected": to_plain(flaw.most_affected),
        "details": flaw.details._asdict() | {"bars": flaw.details.bars.to_dict("list")},
    }


def flaw_from_plain(plain: dict[str, Json]) -> FoundFlaw:
    details, table = plain["details"], plain["details"]["bars"]
    parts = {
        "sighting": Sighting(**{name: from_plain(part) for name, part in plain["sighting"].items()}),
        "counts": FlawCounts(**plain["counts"]),
        "most_affected": from_plain(plain["most_affected"]),
        "details": bars(table["level"], table["height"], table["inside"], details["across"], details["drawn"]),
    }
    return FoundFlaw(**plain | parts)
