"""A solver's result as a short table."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from fidjax.engine.arrays import AnyArray, is_traced

_SHOWN = 20


def as_table(title: str, statuses: type[IntEnum], status: AnyArray, figures: Mapping[str, AnyArray]) -> str:
    """A line for each problem. Under `jax.vmap`, further axes come first."""
    if not hasattr(status, "shape") or is_traced(status, figures) or status.ndim < 3:
        return f"{title}(status={status!r}, ...)"
    codes, columns = np.asarray(status), [np.asarray(field).ravel() for field in figures.values()]
    lines = [["feature", "band", "side", "status", *figures]]
    for at, (*feature, band, side) in zip(range(_SHOWN), np.ndindex(codes.shape), strict=False):
        numbers = (str(column[at]) if column.dtype.kind in "bi" else f"{column[at]:.4g}" for column in columns)
        where = ",".join(map(str, feature)), str(band), ("low", "high")[side]
        lines.append([*where, statuses(codes.flat[at]).name, *numbers])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    counts = (
        f"{count:,} {statuses(code).name}" for code, count in zip(*np.unique(codes, return_counts=True), strict=True)
    )
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([f"{title}: {', '.join(counts)}", *table, *(["..."] if codes.size > _SHOWN else [])])
