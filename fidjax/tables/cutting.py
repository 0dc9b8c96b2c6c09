"""Cut a call's tables into parts, in this process or on a cluster."""

from typing import TYPE_CHECKING

from fidjax import runtime
from fidjax.errors import check_count
from fidjax.tables.local import LocalParts
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.parts import TableParts
from fidjax.tables.rows import Roles, Split
from fidjax.tables.sources import FrameSource

if TYPE_CHECKING:
    from distributed import Client

PART_ROWS = 2**17


def part_rows(roles: Roles, most: int = PART_ROWS) -> int:
    """As many as the budget allows, up to about `most`."""
    width = sum(len(role.columns) for role in roles.given.values())
    fits = min(runtime.current().host_budget, runtime.CPU_MEMORY) // (96 * width)
    # One of `runtime.row_bucket`'s sizes, so that a whole part needs no padding.
    return min(most, runtime.power_of_two(fits, 512) // 2) * 125 // 128


def cut(roles: Roles, split: Split, size: int | None, client: "Client | None") -> TableParts:
    size = part_rows(roles) if size is None else size
    check_count("chunk_rows", size)
    sources = [role.source for role in roles.given.values()]
    if client is None and all(isinstance(source, FrameSource | ParquetSource) for source in sources):
        return LocalParts(roles, split, size)
    from fidjax.tables.cluster import ClusterParts

    return ClusterParts.of(roles, split, size, client)
