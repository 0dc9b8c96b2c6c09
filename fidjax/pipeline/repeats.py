"""Without `groups` or a key, rows are taken to be independent. Say so where the table suggests that they are not.

It reads only the first rows of the training sample.
"""

import numpy as np
import pandas as pd
from jaxtyping import Int

from fidjax.checks.flaws.repeats import copied_share
from fidjax.encoding.table import Part
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.numerals import rough_percent
from fidjax.pipeline.tally import SummedTable
from fidjax.tables.frames import cell_hashes
from fidjax.tables.rows import Rows

_LEAST_RUNS = 100
_MANY = 0.2
"""Of the table's rows, the share that repeat an earlier one."""
_BEYOND_CHANCE = 5


def _copied_share(sample: Rows, sampled: float) -> float:
    own = sample.features if sample.features.shape[1] else sample.importances
    table = pd.concat([own, sample.sensitive, sample.targets], axis=1, ignore_index=True)
    try:
        return copied_share(np.array([cell_hashes(column) for _, column in table.items()]), sampled)
    except InputError:  # a column of lists, which only a user's function reads
        return 0.0


def _come_in_runs(cells: Int[np.ndarray, "rows"]) -> bool:
    """As a person's rows do. A table that is sorted by its attributes has only one run of each profile."""
    shares, runs = np.bincount(cells) / len(cells), 1 + int(np.count_nonzero(np.diff(cells)))
    is_beyond_chance = 1 - runs / len(cells) >= max(2 * _MANY, _BEYOND_CHANCE * float(shares @ shares))
    return bool(is_beyond_chance and runs >= max(1.2 * len(shares), _LEAST_RUNS))


def _sign_of_groups(surveyed: Part, rows: int) -> str | None:
    if (share := _copied_share(surveyed.rows, len(surveyed) / rows)) >= _MANY:
        return f"About {rough_percent(share)} of the rows are exact copies of others."
    return "The rows come in runs that have the same attributes." if _come_in_runs(surveyed.table.cell) else None


def note_repeats(tallied: SummedTable) -> None:
    surveyed = tallied.training.survey.part
    if not surveyed.rows.is_grouped and (sign := _sign_of_groups(surveyed, tallied.parts.count)):
        note(
            f"{sign} If such rows belong together, give groups (--groups). Without that, the intervals are too narrow, "
            "and a lead or a finding can be false."
        )
