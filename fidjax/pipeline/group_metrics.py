"""The model's rates for each level of each attribute, and for each pair of them."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.encoding.table import Encoded
from fidjax.encoding.tally import Tally
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.inference.metrics import Scoring, with_limits
from fidjax.inference.rates import impact_ratios, of_other_class, rate_table
from fidjax.inference.sums import Sums
from fidjax.pipeline.explain import is_classifier
from fidjax.pipeline.groupings import OTHER, Groupings
from fidjax.pipeline.headcount import ALL, LABELLED, NEGATIVES, POSITIVES, Counted, Headcount
from fidjax.pipeline.memorised import Examined

WITHHELD = "some figures are withheld, since with the other rows they could give away fewer than five people"
OUT_OF_FOLD = "the errors are an out-of-fold copy's, on held-out rows"
IN_SAMPLE = "the errors are left out, since the model was fitted on these rows"
_FIRST = (
    "selection_rate",
    "impact_ratio",
    "reference",
    "other_impact_ratio",
    "other_reference",
    "tpr",
    "fpr",
    "accuracy",
)
_TEXTS = "attributes", "subgroup", "reference", "other_reference", "remark", "target_class"
_OVERALL_ERRORS = "accuracy", "calibration_gap", "calibration_error", "bias", "mean_absolute_error"
_ERRORS = "tpr", "fpr", *_OVERALL_ERRORS
_COUNTED = {
    ALL: ("selection_rate", "mean_prediction"),
    LABELLED: ("base_rate", "mean_target", *_OVERALL_ERRORS),
    POSITIVES: ("tpr",),
    NEGATIVES: ("fpr",),
}
"""The figures that each kind of rows counts in."""


class GroupSums(NamedTuple):
    """The sums behind the table of groups. The sums of several parts add."""

    rows: Float[np.ndarray, "groups"]
    weight: Float[np.ndarray, "groups"]
    outcomes: Sums | None
    headcount: Headcount


class GroupFigures(NamedTuple):
    table: pd.DataFrame
    """A row for each of the groupings' groups, by its number."""
    groupings: Groupings
    shown: dict[Counted, Int[np.ndarray, "groups"]]
    """The groups that have figures of each kind of rows."""


def tidy_group_metrics(table: pd.DataFrame) -> pd.DataFrame:
    """With types that do not depend on pandas' version."""
    table = table.reindex(columns=list(dict.fromkeys(["attributes", "subgroup", "rows", "size", *table.columns])))
    columns = {
        name: pd.Series([None if pd.isna(cell) else cell for cell in column], dtype=object)
        if name in _TEXTS
        else pd.Series(column.to_numpy(float))
        for name, column in table.items()
    }
    return pd.DataFrame(columns)


def _added_up(values: Float[np.ndarray, "groups *rest"], hosts: Int[np.ndarray, "groups"]) -> np.ndarray:
    totals = np.zeros_like(values)
    np.add.at(totals, hosts, values)
    return totals


def _with_small_groups_pooled(groups: pd.DataFrame) -> pd.DataFrame:
    """Only their size is told."""
    small = groups[groups["is_small"] & (groups["rows"] > 0)].groupby("attributes", as_index=False)
    pooled = small[["rows", "size"]].agg(lambda column: column.sum(skipna=False))
    table = pd.concat([groups[~groups["is_small"]], pooled.assign(subgroup=OTHER)])
    order = pd.Index(groups["attributes"].unique())
    return table.sort_values("attributes", key=order.get_indexer, kind="stable").drop(columns=["is_small", "depth"])


@dataclass(frozen=True)
class GroupTaker:
    """Sums one part for the table of groups. It travels to workers, so it holds no rows."""

    groupings: Groupings
    scoring: Scoring | None
    """None with neither a model nor a target."""
    has_model: bool
    has_target: bool
    is_weighted: bool
    gives_both_classes: bool

    @classmethod
    def of(cls, audited: Examined) -> "GroupTaker":
        prepared, explained, tallied = audited
        scoring, sample, settings = explained.scoring, tallied.training.survey.sample, prepared.request.settings
        if scoring is None and prepared.model is not None:
            has_classes = is_classifier(prepared, explained)
            scoring = Scoring(has_classes, 0.0 if has_classes else float(sample.predictions.score.mean()))
        return cls(
            groupings=Groupings.of(tallied.training.cells),
            scoring=scoring,
            has_model=prepared.model is not None,
            has_target=explained.outcome is not None,
            is_weighted=prepared.request.roles.weights is not None,
            gives_both_classes=settings is not None and settings.target_class is None,
        )

    def __call__(self, part: Encoded) -> GroupSums:
        # Cells that have the same places are one to this table.
        places, cell = self.groupings.places(part.profiles).distinct()
        part = part.with_cells(places, cell[part.table.cell])
        if self.scoring is not None:
            sums = self.scoring.measure(part, self.groupings).inside
            return GroupSums(sums.rows[:, 0], sums.w[:, 0], sums, Headcount.of(part))
        cells = Tally.of(part, part.table.weight, None)
        rows, weight = np.array(cells.counts) @ self.groupings.members(cells.profiles).T
        return GroupSums(rows, weight, None, Headcount.of(part))

    def figures(self, sums: GroupSums, groupings: Groupings | None = None) -> GroupFigures:
        """Without those that could give a few people away. `groupings` have them pooled already."""
        if groupings is None:
            crowd = sums.headcount.crowd(self.groupings.groups_of, len(self.groupings))
            groupings = self.groupings.pooled(crowd.members @ crowd.people(ALL))
        hosts, crowd = groupings.hosts(), sums.headcount.crowd(groupings.groups_of, len(groupings))
        rows, weight, outcomes = jax.tree.map(lambda values: _added_up(values, hosts), sums[:3])
        table = groupings.table().assign(rows=rows, size=weight / max(weight.max(), 1e-300), is_withheld=False)
        is_few = crowd.members @ crowd.people(ALL) < FEWEST_PEOPLE - 1e-9
        table["is_small"] = (table["subgroup"] == OTHER) | (is_few & (table["depth"] > 0))
        if self.scoring and outcomes:
            table = table.join(rate_table(outcomes, self.scoring, self.has_model, self.has_target))
        wanted = table[~table["is_small"]].sort_values(["depth", "rows"], ascending=[True, False])

        def shown_of(counted: Counted, names: list[str]) -> Int[np.ndarray, "groups"]:
            asked = wanted.index[wanted[names].notna().any(axis=1)].to_numpy()
            shown = asked[crowd.may_be_shown(asked, counted)]
            table.loc[~table.index.isin(shown), table.columns.intersection(with_limits(*names))] = np.nan
            table.loc[np.setdiff1d(asked, shown), "is_withheld"] = True
            return shown

        present = {counted: [name for name in names if name in table] for counted, names in _COUNTED.items()}
        shown = {counted: shown_of(counted, names) for counted, names in present.items() if names}
        if self.is_weighted:
            shown_of(ALL, ["size"])  # a share of the weight is a sum of people's weights
        return GroupFigures(table, groupings, shown)

    def table(self, figures: GroupFigures, has_memorised: bool, of_copy: GroupFigures | None) -> pd.DataFrame:
        """A model that has memorised these rows has a copy's errors, or none."""
        table, remarks = figures.table.copy(), list[str]()
        if has_memorised:
            errors = table.columns.intersection(with_limits(*_ERRORS))
            table[errors] = of_copy.table[errors] if of_copy else np.nan
            table["is_withheld"] |= of_copy.table["is_withheld"] if of_copy else False
            remarks.append(OUT_OF_FOLD if of_copy else IN_SAMPLE)
        told = "; ".join(remarks) or None, "; ".join([*remarks, WITHHELD])
        table["remark"] = pd.Series([told[is_withheld] for is_withheld in table.pop("is_withheld")], dtype=object)
        if "selection_rate" in table:
            subgroups = table[(table["depth"] > 0) & ~table["is_small"]]
            table = table.join(impact_ratios(subgroups))
            if self.gives_both_classes:
                table = table.join(impact_ratios(of_other_class(subgroups)).add_prefix("other_"))
        table = _with_small_groups_pooled(table)
        first = [name for name in with_limits(*_FIRST, "base_rate", "mean_target") if name in table]
        names = ["attributes", "subgroup", "rows", "size", *first, *table.columns.drop("remark")]
        if table["remark"].notna().any():
            names.append("remark")
        return tidy_group_metrics(table[list(dict.fromkeys(names))])
