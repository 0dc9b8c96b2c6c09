"""What a search ends with: a row of training figures, and perhaps a subgroup, for each problem."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.encoding.subgroups import Subgroup
from fidjax.engine.linfid import LinearTrace
from fidjax.searches.problems import Problems
from fidjax.types import Name

OK = "ok"
NO_SUBGROUP = "no subgroup found in the band"
NO_DISPARITY = "same mean for every profile"
OUTSIDE_THE_BAND = "the search's subgroup lies outside the band"
NOT_IDENTIFIED = "coefficient not identified"


class Label(NamedTuple):
    """Names a column that is searched."""

    feature: Name
    measure: str


class Choice(NamedTuple):
    """One problem's subgroup, or why it has none."""

    status: str
    method: str | None = None
    subgroup: Subgroup | None = None
    train_size: float = np.nan
    train_fid: float = np.nan


@dataclass(frozen=True)
class Searched:
    table: pd.DataFrame
    """The columns of `Audit.candidates` that come from training rows, but for the feature and the measure."""
    subgroups: list[Subgroup | None]
    traces: LinearTrace | None = None
    """With the axes [problems, steps]."""

    @classmethod
    def of(
        cls, problems: Problems, choices: list[Choice], traces: LinearTrace | None = None, **columns: np.ndarray
    ) -> "Searched":
        subgroups, limits = [choice.subgroup for choice in choices], problems.limits
        table = pd.DataFrame(choices).assign(
            subgroup=[None if subgroup is None else str(subgroup) for subgroup in subgroups],
            band_low=limits.low,
            band_high=limits.high,
            size_free=limits.size_free,
            direction=problems.sign,
            **columns,
        )
        return cls(table, subgroups, traces)
