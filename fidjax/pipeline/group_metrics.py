"""The model's rates for each level of each attribute, and for each pair of them."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.encoding.subgroups import Interval, Levels, Rule
from fidjax.encoding.table import Encoded
from fidjax.encoding.tally import Tally
from fidjax.errors import listed
from fidjax.inference.metrics import Scoring, with_limits
from fidjax.inference.rates import impact_ratios, rate_table
from fidjax.inference.sums import Sums
from fidjax.notices import note
from fidjax.pipeline.composition import MIN_SHOWN
from fidjax.pipeline.explain import is_classifier
from fidjax.pipeline.memorised import Examined

EVERYONE, OTHER = "everyone", "(other)"
_MOST_VALUES, _BANDS = 8, 4
"""A numeric attribute with more values is cut into bands."""
_MOST_LEVELS = 100
_MOST_PAIRED_GROUPS = 1000
_FIRST = "selection_rate", "impact_ratio", "reference", "tpr", "fpr", "accuracy", "base_rate", "mean_target"


@dataclass(frozen=True)
class _Attribute:
    """Its levels or bands. One more place holds any other level."""

    name: str
    conditions: list[Interval | Levels]

    @classmethod
    def of(cls, cells: Profiles, name: str, mass: Float[np.ndarray, "cells"]) -> "_Attribute":
        values, missing = cells.columns[name], Levels(name, (None,))
        if name in cells.levels:
            levels, totals = cells.levels[name], np.bincount(values + 1, mass)[1:]
            if len(totals) > _MOST_LEVELS:
                note(f"The table of groups has the {_MOST_LEVELS} commonest levels of {name!r}, and pools the rest.")
            kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_LEVELS])
            return cls(name, [*(Levels(name, (levels[at],)) for at in kept), missing])
        distinct, is_date = np.unique(values[~np.isnan(values)]), name in cells.dates
        if len(distinct) <= _MOST_VALUES and not is_date:
            return cls(name, [*(Levels(name, (float(value),)) for value in distinct), missing])
        edges = [None, *edges_of(cells, name, mass, _BANDS).tolist(), None]
        return cls(name, [*(Interval(name, low, high, is_date) for low, high in itertools.pairwise(edges)), missing])

    @property
    def size(self) -> int:
        return len(self.conditions) + 1

    def places(self, profiles: Profiles) -> Int[np.ndarray, "rows"]:
        distinct, index = Profiles({self.name: profiles.columns[self.name]}, profiles.levels).distinct()
        holds = [*(condition.holds(distinct) for condition in self.conditions), np.ones(len(distinct), bool)]
        return np.argmax(holds, 0)[index]


class _Grouping(NamedTuple):
    """No attribute for everyone, one, or a pair."""

    attributes: tuple[_Attribute, ...]

    @property
    def size(self) -> int:
        return math.prod(one.size for one in self.attributes)

    @property
    def name(self) -> str:
        return " × ".join(one.name for one in self.attributes) or EVERYONE

    def subgroups(self) -> list[str]:
        combinations = itertools.product(*([*one.conditions, None] for one in self.attributes))
        return [OTHER if None in own else str(Rule(own)) or EVERYONE for own in combinations]  # type: ignore[arg-type]

    def places(self, by_attribute: dict[str, Int[np.ndarray, "cells"]], cells: int) -> Int[np.ndarray, "cells"]:
        places = np.zeros(cells, int)
        for one in self.attributes:
            places = places * one.size + by_attribute[one.name]
        return places


def _groupings(attributes: list[_Attribute]) -> list[_Grouping]:
    """The pairs with the fewest groups are the first to get room."""
    pairs = [_Grouping(pair) for pair in itertools.combinations(attributes, 2)]
    sizes = pd.Series([math.prod(one.size - 2 for one in pair.attributes) for pair in pairs], dtype=int)
    fits = (sizes.sort_values(kind="stable").cumsum() <= _MOST_PAIRED_GROUPS).sort_index()
    if left_out := [pair.name for pair in itertools.compress(pairs, ~fits)]:
        note(
            f"The table of groups has room for {_MOST_PAIRED_GROUPS:,} pairs of levels. It lacks {listed(left_out, 3)}."
        )
    return [_Grouping(()), *(_Grouping((one,)) for one in attributes), *itertools.compress(pairs, fits)]


@dataclass(frozen=True)
class _Groups:
    """Those of some groupings, as `measure` takes them. It reads profiles that hold each attribute's place."""

    groupings: list[_Grouping]

    def __len__(self) -> int:
        return sum(one.size for one in self.groupings)

    def members(self, profiles: Profiles) -> Bool[np.ndarray, "groups cells"]:
        columns, cells = profiles.columns, len(profiles)
        return np.vstack([np.arange(one.size)[:, None] == one.places(columns, cells) for one in self.groupings])


class GroupSums(NamedTuple):
    """Those of several parts add."""

    rows: Float[np.ndarray, "groups"]
    weight: Float[np.ndarray, "groups"]
    outcomes: Sums | None


def _with_small_groups_pooled(groups: pd.DataFrame) -> pd.DataFrame:
    """Only their size is told."""
    is_pooled = (groups["subgroup"] == OTHER) | (groups["rows"] < MIN_SHOWN)
    pooled = groups[is_pooled].groupby("attributes", as_index=False)[["rows", "size"]].sum()
    table = pd.concat([groups[~is_pooled], pooled[pooled["rows"] > 0].assign(subgroup=OTHER)])
    order = pd.Index(groups["attributes"].unique())
    return table.sort_values("attributes", key=order.get_indexer, kind="stable")


def tidy_group_metrics(table: pd.DataFrame) -> pd.DataFrame:
    """With types that do not depend on pandas' version."""
    table = table.reindex(columns=list(dict.fromkeys(["attributes", "subgroup", "rows", "size", *table.columns])))
    columns = {
        name: pd.Series([None if pd.isna(cell) else cell for cell in column], dtype=object)
        if name in ("attributes", "subgroup", "reference")
        else pd.Series(column.to_numpy(float))
        for name, column in table.items()
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class GroupTaker:
    """Sums one part for the table of groups. It travels to workers, so it holds no rows."""

    attributes: list[_Attribute]
    groups: _Groups
    scoring: Scoring | None
    """None with neither a model nor a target."""
    has_model: bool
    has_target: bool

    @classmethod
    def of(cls, audited: Examined) -> "GroupTaker":
        prepared, explained, tallied = audited
        cells, scoring, sample = tallied.training.cells, explained.scoring, tallied.training.survey.sample
        attributes = [_Attribute.of(cells.profiles, name, cells.counts.mass) for name in prepared.kinds]
        if scoring is None and prepared.model is not None:
            has_classes = is_classifier(prepared, explained)
            scoring = Scoring(has_classes, 0.0 if has_classes else float(sample.predictions.score.mean()))
        has_target = explained.outcome is not None
        return cls(attributes, _Groups(_groupings(attributes)), scoring, prepared.model is not None, has_target)

    def __call__(self, part: Encoded) -> GroupSums:
        # Cells that have the same places are one to this table.
        places = {one.name: one.places(part.profiles) for one in self.attributes}
        first, cell = distinct_codes(list(places.values()))
        part = part.with_cells(Profiles(places, {}).take(first), cell[part.table.cell])
        if self.scoring is not None:
            sums = self.scoring.measure(part, self.groups).inside
            return GroupSums(sums.rows[:, 0], sums.w[:, 0], sums)
        cells = Tally.of(part, part.table.weight, None)
        rows, weight = np.array(cells.counts) @ self.groups.members(cells.profiles).T
        return GroupSums(rows, weight, None)

    def table(self, sums: GroupSums) -> pd.DataFrame:
        names = [(one.name, subgroup) for one in self.groups.groupings for subgroup in one.subgroups()]
        table = pd.DataFrame(names, columns=["attributes", "subgroup"], dtype=object)
        table = table.assign(rows=sums.rows, size=sums.weight / max(sums.weight.max(), 1e-300))
        if self.scoring and sums.outcomes:
            table = table.join(rate_table(sums.outcomes, self.scoring, self.has_model, self.has_target))
        if "selection_rate" in table:
            subgroups = table[1:]  # the first row is everyone
            table = table.join(impact_ratios(subgroups[subgroups["subgroup"] != OTHER]))
        table = _with_small_groups_pooled(table)
        first = ["attributes", "subgroup", "rows", "size", *(name for name in with_limits(*_FIRST) if name in table)]
        return tidy_group_metrics(table[list(dict.fromkeys([*first, *table]))])
