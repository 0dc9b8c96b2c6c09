"""What the checks know of a table, and some rows as they read them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Subgroup
from fidjax.inference.contrasts import Contrast
from fidjax.inference.plain_units import PlainUnit
from fidjax.inference.sums import Buckets, Scores, Sums
from fidjax.models.additive import ByRow
from fidjax.models.outcome import Outcome
from fidjax.models.reference import Reference, Terms
from fidjax.tables.frames import factorise, finite_numbers, numbers
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name

T = TypeVar("T")
Mask = Bool[np.ndarray, "rows"]


@dataclass(frozen=True)
class Target:
    name: str
    outcome: Outcome
    reference: Reference

    @property
    def is_class(self) -> bool:
        return self.outcome.positive is not None


@dataclass(frozen=True)
class Study:
    """It is learnt from training rows. It travels to workers, so it holds none."""

    checks: tuple[str, ...]
    kinds: Kinds
    schema: Schema
    columns: list[Name]
    """The features that are no sensitive attribute."""
    attributes: dict[str, list[Name]] = field(default_factory=dict)
    """For each attribute, the features that are that attribute."""
    target: Target | None = None
    explained: list[Name] = field(default_factory=list)
    """The features, if their importances add up to the model's output."""
    unit: str = ""
    """Of the importances."""
    plain_unit: PlainUnit | None = None
    has_predictions: bool = False
    """Whether there is an audited model that predicts the target."""
    known_levels: Mapping[Name, frozenset[str]] = field(default_factory=dict)
    """Those that the model's encoders know."""
    summed_groups: list[Name] = field(default_factory=list)
    """The feature groups that have only a summed importance, since they are not one-hot. None holds an attribute."""

    @property
    def explained_columns(self) -> list[Name]:
        """Those of `columns` that have an importance to themselves, and not only as members of a group."""
        return [name for name in self.columns if name in self.explained]


@dataclass(frozen=True, eq=False)
class Readings:
    """Each array is computed when a check first asks for it."""

    study: Study
    rows: Rows
    _kept: dict[Hashable, object] = field(default_factory=dict)

    def afresh(self) -> "Readings":
        """The same rows, for work whose many arrays should go with it. The reference model's terms are shared."""
        return Readings(self.study, self.rows, {"terms": self.terms} if self.study.target else {})

    def kept(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = compute()
        return cast(T, self._kept[key])

    @property
    def weights(self) -> ByRow:
        return self.rows.weights

    @cached_property
    def buckets(self) -> Buckets:
        return self.rows.buckets

    def overall(self, scores: Scores) -> Sums:
        return Sums.of(scores, self.weights, self.buckets)

    def contrast(self, scores: Scores, subgroup: Subgroup, among: Mask | bool = True) -> Contrast:
        return Contrast.of(scores, self.weights * among, self.members(subgroup), self.buckets)

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles.of(self.rows.sensitive, self.study.kinds)

    @cached_property
    def _group_numbers(self) -> Int[np.ndarray, "rows"]:
        return np.unique(self.rows.keys, return_inverse=True)[1]

    @cached_property
    def _steadiness(self) -> float:
        """The correlation between two rows of a group, for the attribute that changes most within groups."""
        order = np.argsort(self._group_numbers, kind="stable")
        is_pair = np.diff(self._group_numbers[order]) == 0
        table = pd.DataFrame(self.profiles.columns)
        first, second = (table.take(rows[is_pair]).reset_index(drop=True) for rows in (order[:-1], order[1:]))
        return float(np.nan_to_num(first.corrwith(second).min()).clip(0, 1))

    def deviation_of_total(self, residuals: ByRow) -> float:
        """The noise in a subgroup's total. A group's rows add to it together, as far as they are in or out together."""
        variance = residuals @ residuals
        if self.rows.is_grouped:
            totals = np.bincount(self._group_numbers, residuals)
            variance += self._steadiness * max(totals @ totals - variance, 0)
        return float(np.sqrt(variance))

    def members(self, subgroup: Subgroup) -> Mask:
        return self.kept(subgroup, lambda: subgroup.members(self.profiles) > 0.5)

    def numbers(self, name: Name) -> ByRow:
        """NaN for a value that is missing or infinite."""
        return self.kept(("numbers", name), lambda: finite_numbers(self.rows.features[name]))

    def levels(self, name: Name) -> tuple[Int[np.ndarray, "rows"], tuple[str, ...]]:
        return self.kept(("levels", name), lambda: factorise(self.rows.features[name]))

    def is_present(self, name: Name) -> Mask:
        return ~np.isnan(self.numbers(name)) if self.study.schema.is_number(name) else self.levels(name)[0] >= 0

    def is_among(self, name: Name, values: frozenset[str] | frozenset[float]) -> Mask:
        if self.study.schema.is_number(name):
            return np.isin(self.numbers(name), np.array(list(values), float))
        codes, levels = self.levels(name)
        return np.array([*(level in values for level in levels), False])[codes]

    def importance(self, names: list[Name]) -> ByRow:
        """The sum of these features' importances."""
        table, role = self.rows.importances, "The importances"
        if len(names) == 1:
            return numbers(table[names[0]], role)
        return self.kept(("importance", *names), lambda: numbers(table[names], role).sum(1))

    @property
    def target(self) -> Target:
        assert self.study.target  # a check that reads it runs only if there is one
        return self.study.target

    @cached_property
    def y(self) -> ByRow:
        return self.target.outcome(self.rows.target)

    @cached_property
    def has_y(self) -> Mask:
        return np.isfinite(self.y)

    @property
    def terms(self) -> Terms:
        return self.kept("terms", lambda: self.target.reference(self.rows))

    def residuals_from(self, margin: ByRow) -> ByRow:
        """0 for a row without a target."""
        return np.where(self.has_y, self.y - self.target.reference.link.mean(margin), 0.0)

    def variances_at(self, margin: ByRow) -> ByRow:
        """0 for a row without a target."""
        return self.target.reference.link.variance(margin) * self.has_y

    @cached_property
    def residuals(self) -> ByRow:
        """From the reference model."""
        return self.residuals_from(self.terms.margin)

    @cached_property
    def variances(self) -> ByRow:
        return self.variances_at(self.terms.margin)

    @cached_property
    def output_deviation(self) -> float:
        """The standard deviation of the model's output."""
        return deviation(self.importance(self.study.explained), self.weights)


def deviation(values: ByRow, weights: ByRow) -> float:
    return float(np.sqrt(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)))


def quantiles(values: ByRow, weights: ByRow, shares: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    """Each is one of the values. Those that are NaN do not count."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    reached = weights[order].cumsum()
    return values[order[np.searchsorted(reached, shares * reached[-1]).clip(max=len(order) - 1)]]
