"""What the questions know of a table, and some rows as they read them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from fidjax.checks.leads.bins import ByPlace, ColumnBins, Distinct
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.errors import InputError
from fidjax.inference.magnitudes import LEAST_MAGNITUDE
from fidjax.inference.plain_units import PlainUnit
from fidjax.models.additive import ByRow
from fidjax.models.outcome import Outcome
from fidjax.models.reference import Reference, ReferenceBasis, ReferenceInputs, Terms
from fidjax.tables.dates import day_numbers
from fidjax.tables.frames import factorise, finite_numbers, numbers
from fidjax.tables.rows import Rows
from fidjax.tables.schema import Schema
from fidjax.types import Name

T = TypeVar("T")
Mask = Bool[np.ndarray, "rows"]


class RowStatistic(NamedTuple):
    """A user's own. Both arrays are 0 in a row that does not count."""

    score: ByRow
    information: ByRow
    nominal: float | None


Statistics = Callable[[Rows], dict[Name, RowStatistic]]


class TargetScale(NamedTuple):
    """The target as it is, or in logarithms; and the reference model of that."""

    reference: Reference
    log_offset: float | None = None
    """What is added before the logarithm is taken."""

    def of(self, y: ByRow) -> ByRow:
        return y if self.log_offset is None else np.log(np.maximum(y, 0) + self.log_offset)


@dataclass(frozen=True)
class Target:
    name: str
    outcome: Outcome
    plain: TargetScale
    logarithms: TargetScale | None = None
    """Of a skewed number."""

    @property
    def is_class(self) -> bool:
        return self.outcome.positive is not None

    @property
    def label(self) -> str:
        return f"share with {self.name} = {self.outcome.positive}" if self.is_class else f"mean {self.name}"


@dataclass(frozen=True)
class LeadContext:
    """What was learnt from training rows. It travels to workers, so it holds none of them."""

    checks: tuple[str, ...]
    kinds: Kinds
    schema: Schema
    columns: list[Name]
    """The features that are no sensitive attribute."""
    attributes: dict[str, list[Name]] = field(default_factory=dict)
    """For each attribute, the features that are that attribute."""
    bins: Mapping[Name, ColumnBins] = field(default_factory=dict)
    """Of the columns whose recording is checked, which may be attributes too."""
    basis: ReferenceBasis | None = None
    target: Target | None = None
    explained: list[Name] = field(default_factory=list)
    """The features, if their importances add up to the model's output."""
    curves: Mapping[Name, ByPlace] = field(default_factory=dict)
    """The mean importance in each bin, for those of `columns` that have an importance to themselves."""
    summed_groups: list[Name] = field(default_factory=list)
    """The feature groups that have only a summed importance, since they are not one-hot. None holds an attribute."""
    output_deviation: float = np.nan
    unit: str = ""
    """Of the importances."""
    plain_unit: PlainUnit | None = None
    has_predictions: bool = False
    """Whether there is an audited model that predicts the target."""
    is_users_model: bool = False
    """Whether that is not the default one."""
    compares: bool = False
    """Whether a group is held against its earlier self. A share then counts by its ratio too."""
    known_levels: Mapping[Name, frozenset[str]] = field(default_factory=dict)
    """The levels that the model's encoders know."""
    statistics: tuple[Statistics, ...] = ()
    least_magnitude: float = LEAST_MAGNITUDE


class MarginFit(NamedTuple):
    """The rows' target against some margin. Both are 0 for a row without a target."""

    residuals: ByRow
    variances: ByRow


@dataclass(frozen=True, eq=False)
class RowCache:
    """Each array is computed when a question first asks for it."""

    context: LeadContext
    rows: Rows
    _kept: dict[Hashable, object] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def under(self, context: LeadContext) -> "RowCache":
        """With a context that has learnt more. What was computed still holds."""
        return RowCache(context, self.rows, self._kept)

    def kept(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._kept:
            self._kept[key] = compute()
        return cast(T, self._kept[key])

    @property
    def weights(self) -> ByRow:
        return self.rows.weights

    @property
    def cells(self) -> tuple[Profiles, Int[np.ndarray, "rows"]]:
        """The distinct profiles, and each row's."""
        return self.kept("cells", lambda: Profiles.of(self.rows.sensitive, self.context.kinds).distinct())

    def _distinct(self, name: Name) -> Distinct:
        if name in self.context.kinds:
            profiles, cell = self.cells
            values, levels = profiles.columns[str(name)][cell], profiles.levels.get(str(name))
            return Distinct.of_numbers(values) if levels is None else Distinct(np.array(levels, object), values)
        if (column := self.rows.features[name]).dtype.kind == "M":
            return Distinct.of_numbers(day_numbers(column))
        if self.context.schema.is_number(name):
            return Distinct.of_numbers(finite_numbers(column))
        codes, levels = factorise(column)
        return Distinct(np.array(levels, object), codes)

    def distinct(self, name: Name) -> Distinct:
        """Of a feature or an attribute."""
        return self.kept(("distinct", name), lambda: self._distinct(name))

    def codes(self, name: Name) -> UInt8[np.ndarray, "rows"]:
        return self.kept(("codes", name), lambda: self.context.bins[name].codes(self.distinct(name)))

    @property
    def statistics(self) -> dict[Name, RowStatistic]:
        def computed() -> dict[Name, RowStatistic]:
            named = [item for compute in self.context.statistics for item in compute(self.rows).items()]
            if len(dict(named)) < len(named):
                raise InputError("Two of the functions in checks give a statistic of one name. Name them apart.")
            return dict(named)

        return self.kept("statistics", computed)

    def importance(self, *names: Name) -> ByRow:
        """The sum of these features' importances."""
        table, role = self.rows.importances, "The importances"
        if len(names) == 1:
            return numbers(table[names[0]], role)
        return self.kept(("importance", *names), lambda: numbers(table[list(names)], role).sum(1))

    def usual_importance(self, name: Name) -> ByRow:
        """The feature's mean importance at each row's value. A summed group has no value, and gives its own."""
        return self.context.curves[name][self.codes(name)] if name in self.context.curves else self.importance(name)

    @property
    def target(self) -> Target:
        assert self.context.target  # a question that reads it is asked only if there is one
        return self.context.target

    @cached_property
    def y(self) -> ByRow:
        return self.target.outcome(self.rows.target)

    @cached_property
    def has_y(self) -> Mask:
        return np.isfinite(self.y)

    @property
    def inputs(self) -> ReferenceInputs:
        basis = self.context.basis
        assert basis  # it is there wherever there are features
        return self.kept("inputs", lambda: basis.inputs(self.rows, self.cells))

    def terms_in(self, scale: TargetScale) -> Terms:
        return self.kept(("terms", scale.log_offset), lambda: scale.reference(self.inputs))

    @property
    def terms(self) -> Terms:
        return self.terms_in(self.target.plain)

    def fit_of(self, margin: ByRow, scale: TargetScale | None = None) -> MarginFit:
        scale = scale or self.target.plain
        residuals = np.where(self.has_y, scale.of(self.y) - scale.reference.link.mean(margin), 0.0)
        return MarginFit(residuals, scale.reference.link.variance(margin) * self.has_y)

    @cached_property
    def fit(self) -> MarginFit:
        """Against the reference model."""
        return self.fit_of(self.terms.margin)

    def mean(self, values: Float[np.ndarray, "rows"]) -> float:
        return float(self.weights @ values / self.weights.sum())
