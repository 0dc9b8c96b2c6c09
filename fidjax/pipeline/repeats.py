"""Without `groups`, rows are taken to be independent. Say so where the table suggests that they are not.

It reads only the first rows of the training sample.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Int

from fidjax.encoding.table import Part
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.numerals import rough_percent
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.tally import SummedTable
from fidjax.tables.frames import cell_hashes, mix, row_hashes
from fidjax.tables.rows import Rows

_OWNER = "person|patient|customer|client|user|member|household|subject|student|account"
_IDENTIFIER = re.compile(rf"(?i:(.*[\W_])?(id|key|uuid)|({_OWNER})[\W_]?(id|no|nr|number)?)|.*[a-z](Id|ID)")
_LEAST_OWNERS = 20
_LEAST_REPEATS = 10
_LEAST_DISTINCT = 100
_SHUFFLED = 5
_COINCIDING = 0.01
_MANY = 0.2
"""Of the table's rows, the share that repeat an earlier one."""
_BEYOND_CHANCE = 5
_SAME_ATTRIBUTES = 0.9


def _repeated_share(codes: np.ndarray, sampled: float) -> float:
    """In the table. A sample holds both rows of a pair with the chance `sampled` squared."""
    repeats = len(codes) - len(pd.unique(codes))
    return min(repeats / len(codes) / sampled, 1) if repeats >= _LEAST_REPEATS else 0.0


def _fixes_the_attributes(codes: Int[np.ndarray, "rows"], cells: Int[np.ndarray, "rows"]) -> bool:
    order, shares = np.argsort(codes, kind="stable"), np.bincount(cells) / len(cells)
    is_pair = np.diff(codes[order]) == 0
    return bool(shares @ shares < 0.25 and (np.diff(cells[order])[is_pair] == 0).mean() >= _SAME_ATTRIBUTES)


def _looks_like_owner(column: pd.Series, cells: Int[np.ndarray, "rows"], sampled: float, has_several: bool) -> bool:
    """By its name or, where the audit `has_several` attributes, by fixing them all. A copy of one fixes only that."""
    is_known = column.notna().to_numpy()
    if pd.api.types.is_float_dtype(column) and not column[is_known].round().equals(column[is_known]):
        return False
    try:
        codes = pd.factorize(column[is_known])[0]
    except (TypeError, NotImplementedError):  # lists or records
        return False
    if codes.max(initial=0) < _LEAST_OWNERS or _repeated_share(codes, sampled) < _MANY:
        return False
    is_named = _IDENTIFIER.fullmatch(str(column.name)) is not None
    return is_named or (has_several and _fixes_the_attributes(codes, cells[is_known]))


def _surveyed_columns(prepared: Prepared, sample: Rows) -> Iterator[pd.Series]:
    """The features, those that were set aside, and the columns without a role."""
    scan, taken = prepared.scan, set(sample.features.columns) | set(sample.sensitive.columns)
    yield from (column for name, column in sample.features.items() if name not in sample.sensitive)
    for table in (scan.sample and scan.sample.rows.features, scan.unused):
        if table is not None and (names := [name for name in table if name not in taken]):
            yield from (column for _, column in table[names].reindex(sample.positions).items())


def _are_crowded(distinct: pd.DataFrame) -> bool:
    """Whether the columns have so few values that rows coincide by chance, as they then do when one is shuffled."""
    hashes = np.array([mix(cell_hashes(column) + np.uint64(at)) for at, column in distinct.items()])
    total, rng = hashes.sum(0), np.random.default_rng(0)
    richest = np.argsort(-distinct.nunique().to_numpy(), kind="stable")[:_SHUFFLED]
    shuffled = (total - hashes[at] + rng.permutation(hashes[at]) for at in richest)
    return any(len(pd.unique(rows)) < (1 - _COINCIDING) * len(rows) for rows in shuffled)


def _copied_share(sample: Rows, sampled: float) -> float:
    """0 unless there are many copies, and more than chance gives."""
    own = sample.features if sample.features.shape[1] else sample.importances
    table = pd.concat([own, sample.sensitive, sample.targets], axis=1, ignore_index=True)
    try:
        hashes = row_hashes(table)
    except InputError:  # a column of lists, which only a user's function reads
        return 0.0
    if (share := _repeated_share(hashes, sampled)) < _MANY:
        return 0.0
    distinct = table[~pd.Index(hashes).duplicated()]
    return 0.0 if len(distinct) < _LEAST_DISTINCT or _are_crowded(distinct) else share


def _come_in_runs(cells: Int[np.ndarray, "rows"]) -> bool:
    """As a person's rows do. A table that is sorted by its attributes has only one run of each profile."""
    shares, runs = np.bincount(cells) / len(cells), 1 + int(np.count_nonzero(np.diff(cells)))
    is_beyond_chance = 1 - runs / len(cells) >= max(2 * _MANY, _BEYOND_CHANCE * float(shares @ shares))
    return bool(is_beyond_chance and runs >= max(1.2 * len(shares), _LEAST_DISTINCT))


def _sign_of_groups(prepared: Prepared, surveyed: Part) -> str | None:
    sample, cells, sampled = surveyed.rows, surveyed.table.cell, len(surveyed) / prepared.parts.count
    for column in _surveyed_columns(prepared, sample):
        if _looks_like_owner(column, cells, sampled, has_several=len(prepared.kinds) > 1):
            return f"{column.name!r} looks like an identifier that repeats."
    if share := _copied_share(sample, sampled):
        return f"About {rough_percent(share)} of the rows are exact copies of others."
    return "The rows come in runs that have the same attributes." if _come_in_runs(cells) else None


def note_repeats(prepared: Prepared, tallied: SummedTable) -> None:
    surveyed = tallied.training.survey.part
    if not surveyed.rows.is_grouped and (sign := _sign_of_groups(prepared, surveyed)):
        note(
            f"{sign} If such rows belong together, give groups (--groups). Without that, the intervals are too narrow, "
            "and a lead or a finding can be false."
        )
