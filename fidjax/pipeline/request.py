"""What a public call asks for, once its arguments are checked and its tables are open."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fidjax.encoding.blocks import FeatureGroups
from fidjax.explainers.settings import ExplainSettings
from fidjax.models.deployment import Deployment
from fidjax.tables.rows import Roles, Split
from fidjax.types import Estimator, Name

if TYPE_CHECKING:
    from distributed import Client


MIN_TRAINING_ROWS = 20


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
    """Those that give leads. None for all that the inputs allow."""
    deployment: Deployment = Deployment()  # noqa: RUF009 (it is frozen)
    feature_groups: FeatureGroups = FeatureGroups()  # noqa: RUF009

    known_levels: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By attribute, the spellings that an earlier audit chose."""

    @property
    def is_linear(self) -> bool:
        return self.settings is not None and self.settings.notion == "linear"
