"""Tell which subgroups' figures could, with those shown before them, give away a few people: as those of `age > 60`
and of `age > 61` do, if only one person is 61."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.pipeline.group_metrics import GroupFigures
from fidjax.pipeline.headcount import ALL, LABELLED, NEGATIVES, POSITIVES, Counted, Headcount

_SUBGROUPS_OWN = ["subgroup", "subgroup_low", "subgroup_high", "difference"]


@dataclass(frozen=True)
class Withholding:
    headcount: Headcount
    groups: GroupFigures | None = None
    """The table of groups, if it has the same figures of the same rows. Without it, only everyone's are known."""

    def exposes(self, subgroups: list[Subgroup], counted: Counted = ALL) -> Bool[np.ndarray, "subgroups"]:
        """Whether one does depends only on those before it."""
        groupings, batch = self.groups.groupings if self.groups else None, Subgroups(subgroups)
        fixed = len(groupings) if groupings else 1
        numbers = fixed + 2 * np.arange(len(subgroups))

        def groups_of(profiles: Profiles) -> Int[np.ndarray, "groupings cells"]:
            first = groupings.groups_of(groupings.places(profiles)) if groupings else np.zeros((1, len(profiles)), int)
            return np.vstack([first, numbers[:, None] + (batch.members(profiles) < 0.5)])

        crowd = self.headcount.crowd(groups_of, fixed + 2 * len(subgroups))
        before = self.groups.shown.get(counted, np.zeros(1, int)) if self.groups else np.zeros(1, int)
        return ~crowd.may_be_shown(np.append(before, numbers), counted)[len(before) :]

    def __call__(self, subgroups: list[Subgroup], tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
        """The subgroups' tables of metrics, without those that do."""
        if all(table.empty for table in tables):
            return tables
        tables, names = [table.copy() for table in tables], tables[0].index
        by_rows = {LABELLED: names.difference(["TPR", "FPR"]), POSITIVES: ["TPR"], NEGATIVES: ["FPR"]}
        for counted, metrics in by_rows.items():
            if not len(metrics := names.intersection(metrics)):
                continue
            asked = np.flatnonzero([table.loc[metrics, "subgroup"].notna().any() for table in tables])
            for at in asked[self.exposes([subgroups[at] for at in asked], counted)]:
                tables[at].loc[metrics, _SUBGROUPS_OWN] = np.nan
        return tables
