"""Withhold a subgroup's metrics if they, with the table of groups and the subgroups before it, could give away a few
people: as those of `age > 60` and of `age > 61` do, if only one held-out person is 61."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Int

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.pipeline.group_metrics import GroupFigures
from fidjax.pipeline.headcount import LABELLED, NEGATIVES, POSITIVES, Headcount

_SUBGROUPS_OWN = ["subgroup", "subgroup_low", "subgroup_high", "difference"]


@dataclass(frozen=True)
class Withholding:
    held_out: Headcount
    groups: GroupFigures | None
    """None unless the table of groups counts the held-out rows."""

    def __call__(self, subgroups: list[Subgroup], tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
        """The subgroups' tables of metrics. Whether one is withheld depends only on those before it."""
        if all(table.empty for table in tables):
            return tables
        groupings = self.groups.groupings if self.groups else None
        fixed = len(groupings) if groupings else 1

        def groups_of(profiles: Profiles) -> Int[np.ndarray, "groupings cells"]:
            first = groupings.groups_of(groupings.places(profiles)) if groupings else np.zeros((1, len(profiles)), int)
            sides = [fixed + 2 * at + (one.members(profiles) < 0.5) for at, one in enumerate(subgroups)]
            return np.vstack([first, *sides])

        crowd, tables = self.held_out.crowd(groups_of, fixed + 2 * len(subgroups)), [one.copy() for one in tables]
        names = tables[0].index
        by_rows = {LABELLED: names.difference(["TPR", "FPR"]), POSITIVES: ["TPR"], NEGATIVES: ["FPR"]}
        for counted, metrics in by_rows.items():
            if not len(metrics := names.intersection(metrics)):
                continue
            asked = np.flatnonzero([table.loc[metrics, "subgroup"].notna().any() for table in tables])
            before = self.groups.shown[counted] if self.groups else np.zeros(1, int)
            is_shown = crowd.may_be_shown(np.append(before, fixed + 2 * asked), counted)[len(before) :]
            for at in asked[~is_shown]:
                tables[at].loc[metrics, _SUBGROUPS_OWN] = np.nan
        return tables
