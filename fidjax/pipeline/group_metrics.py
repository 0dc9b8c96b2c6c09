"""The model's rates for each level of each attribute, and for each pair of them. It is one pass."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from fidjax import runtime
from fidjax.encoding.bins import edges_of
from fidjax.encoding.profiles import Profiles, distinct_codes
from fidjax.encoding.subgroups import Interval, Levels, Rule
from fidjax.errors import listed
from fidjax.inference.groups import BucketSums
from fidjax.inference.metrics import MeanSums
from fidjax.inference.rates import Measure, impact_ratios, measures_of, rate_table
from fidjax.notices import note
from fidjax.pipeline.details import MIN_SHOWN
from fidjax.pipeline.explain import is_classifier
from fidjax.pipeline.memorised import Examined
from fidjax.pipeline.passes import HeldOut
from fidjax.tables.rows import BUCKETS, Rows

EVERYONE, OTHER = "everyone", "(other)"
_MOST_VALUES, _BANDS = 8, 4
"""A numeric attribute with more values is cut into bands."""
_MOST_LEVELS = 100
_MOST_PAIRED_GROUPS = 1000
_ALL = "(all rows)"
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


class _Sums(NamedTuple):
    rows: Float[np.ndarray, "groups"]
    means: dict[str, MeanSums]


def _sums(rows: Rows, profiles: Profiles, groupings: list[_Grouping], measures: dict[str, Measure]) -> _Sums:
    """Rows are summed by cell first, since each is in a group of every grouping."""
    attributes, buckets = [one.attributes[0] for one in groupings if len(one.attributes) == 1], rows.buckets
    distinct, profile = profiles.distinct()
    first, cell = distinct_codes([profile, *([] if buckets is None else [buckets])])
    of_cells = {one.name: one.places(distinct)[profile[first]] for one in attributes}
    starts = np.cumsum([0, *(one.size for one in groupings)])
    groups = np.array([start + one.places(of_cells, len(first)) for start, one in zip(starts, groupings, strict=False)])

    def membership(places: np.ndarray, count: int) -> sparse.csr_array:
        entries = places.ravel(), np.tile(np.arange(len(first)), len(groupings))
        return sparse.csr_array((np.ones(places.size), entries), (count, len(first)))

    by_group = membership(groups, starts[-1])
    by_bucket = None if buckets is None else membership(groups * BUCKETS + buckets[first], starts[-1] * BUCKETS)

    def mean(measure: Measure) -> MeanSums:
        weights, values = rows.weights * measure.counted, np.where(measure.counted, measure.values, 0)
        w, ww, wv, wvv = (np.bincount(cell, weights * own, len(first)) for own in (1, weights, values, values**2))
        of_buckets = None
        if by_bucket is not None:
            of_buckets = BucketSums(*((by_bucket @ own).reshape(-1, BUCKETS) for own in (wv, w)))
        return MeanSums(by_group @ w, by_group @ ww, by_group @ wv, by_group @ wvv, of_buckets)

    measures = {_ALL: Measure(np.zeros(len(rows)), np.ones(len(rows), bool)), **measures}
    return _Sums(by_group @ np.bincount(cell, None, len(first)), {name: mean(one) for name, one in measures.items()})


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


def _table(sums: _Sums, groupings: list[_Grouping]) -> pd.DataFrame:
    means = dict(sums.means)
    everyone = means.pop(_ALL)
    names = [(one.name, subgroup) for one in groupings for subgroup in one.subgroups()]
    table = pd.DataFrame(names, columns=["attributes", "subgroup"], dtype=object)
    table = table.assign(rows=sums.rows, size=everyone.w / max(np.max(everyone.w), 1e-300)).join(
        rate_table(means, everyone)
    )
    if "selection_rate" in table:
        subgroups = table[1:]  # the first row is everyone
        table = table.join(impact_ratios(subgroups[subgroups["subgroup"] != OTHER]))
    table = _with_small_groups_pooled(table)
    first = [name for stem in _FIRST for name in (stem, f"{stem}_low", f"{stem}_high") if name in table]
    return tidy_group_metrics(table[list(dict.fromkeys(["attributes", "subgroup", "rows", "size", *first, *table]))])


def group_metrics(audited: Examined) -> pd.DataFrame:
    """These groups are fixed in advance, so all rows count, unless the model was fitted on some of them."""
    prepared, explained, tallied = audited
    cells, kinds, outcome, has_model = tallied.training.cells, prepared.kinds, explained.outcome, bool(prepared.model)
    groupings = _groupings([_Attribute.of(cells.profiles, name, cells.counts.mass) for name in kinds])
    has_classes = is_classifier(prepared, explained)

    def of_part(rows: Rows) -> _Sums:
        y = outcome(rows.target) if outcome else None
        measures = measures_of(rows.predictions if has_model else None, y, has_classes)
        return _sums(rows, Profiles.of(rows.sensitive, kinds), groupings, measures)

    measured = tallied.held_out if prepared.has_seen_rows else HeldOut.of_all_rows(explained.parts, kinds)
    with runtime.several_parts_at_once():
        return _table(measured.total(of_part, "Measuring groups", only=()), groupings)
