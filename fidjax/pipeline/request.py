"""What a public call asks for, once its arguments are checked and its tables are open."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from fidjax.checks.leads.context import Statistics
from fidjax.encoding.blocks import FeatureGroups
from fidjax.explainers.settings import ExplainSettings
from fidjax.inference.magnitudes import LEAST_MAGNITUDE
from fidjax.models.deployment import Deployment
from fidjax.tables.rows import Role, Roles, Split
from fidjax.tables.sources import Source
from fidjax.types import Estimator, Name

if TYPE_CHECKING:
    from distributed import Client


MIN_TRAINING_ROWS = 20


class Seeks(IntEnum):
    """What a call looks for in the table as it came. Each takes in those before it."""

    NOTHING = auto()
    KEY = auto()
    FLAWS = auto()


@dataclass(frozen=True)
class Request:
    name: str
    """Of the data."""
    roles: Roles
    split: Split
    categorical: list[Name]
    settings: ExplainSettings | None = None
    """None for a search, which has importances and no model."""
    estimator: Estimator | None = None
    """As the user gave it."""
    fit_rows: int | None = None
    least_rows: int = MIN_TRAINING_ROWS
    """The training rows that the work needs."""
    chunk_rows: int | None = None
    client: "Client | None" = None
    resume: Path | None = None
    checks: tuple[str, ...] | None = None
    """The checks that give leads. None for all that the inputs allow."""
    statistics: tuple[Statistics, ...] = ()
    """The user's own checks."""
    least_magnitude: float = LEAST_MAGNITUDE
    deployment: Deployment = Deployment()  # noqa: RUF009 (it is frozen)
    feature_groups: FeatureGroups = FeatureGroups()  # noqa: RUF009

    known_levels: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By attribute, the spellings that an earlier audit chose."""
    seeks: Seeks = Seeks.NOTHING
    key: Name | None = None
    """The column that became the groups because it was found to repeat."""
    prediction: Name | None = None
    """The column of deployed scores, which stands among the features."""

    def with_key(self, key: Name, table: Source) -> "Request":
        """A model of the user's own keeps the column, since it may go by its columns' places."""
        roles = replace(self.roles, groups=Role(table, [key]))
        is_wanted = self.estimator is not None or roles.importances or key in self.categorical
        if roles.features and self.settings and not is_wanted:
            others = [name for name in roles.features.columns if name != key]
            roles = replace(roles, features=roles.features._replace(columns=others or [key]))
        return replace(self, roles=roles, split=replace(self.split, fills_groups=True), key=key)

    @property
    def is_linear(self) -> bool:
        return self.settings is not None and self.settings.notion == "linear"
