"""What plots and reports read of an `Audit` or a `Comparison`. Those classes import them, and not the reverse."""

from typing import Protocol, runtime_checkable

import pandas as pd

from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.pipeline.details import Details
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.summary import Info
from fidjax.results.changes import ComparisonInfo


class AuditLike(Protocol):
    candidates: pd.DataFrame
    leads: pd.DataFrame
    group_metrics: pd.DataFrame
    info: Info
    notes: list[str]

    @property
    def flaws(self) -> pd.DataFrame: ...

    @property
    def findings(self) -> pd.DataFrame: ...

    def details(self, id: int) -> Details | LeadDetails | FlawDetails: ...


@runtime_checkable
class ComparisonLike(Protocol):
    changes: pd.DataFrame
    info: ComparisonInfo
    notes: list[str]

    def details(self, id: int) -> LeadDetails: ...


class HasPaths(Protocol):
    def _path(self, id: object) -> pd.DataFrame: ...
