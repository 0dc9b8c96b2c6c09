"""The commands' flags, in groups. This module imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TableFlags:
    ignore: list[str] | None = None
    categorical: list[str] | None = None
    weights: str | None = None
    groups: str | None = None
    holdout: str = "0.2"
    missing: list[str] | None = None
    decimal: str | None = None
    sheet: str | None = None
    feature_groups: list[str] | None = None
    encoding: str | None = None
    columns: list[str] | None = None
    dates: str | None = None


@dataclass(frozen=True)
class ModelFlags:
    model: Path | None
    allow_pickle: bool
    notion: str | None
    output: str | None
    target_class: str | None
    background: Path | None
    samples: int | None
    package: bool
    fit_rows: int | None
    threshold: float | None
    offset: str | None
    missing: float | None


@dataclass(frozen=True)
class SearchFlags:
    method: str
    measure: str
    sizes: str | None
    part: str = "all"
    alpha: float = 0.05
    negligible: float = 0.01
    max_rules: int = 1_000_000
    paper_constants: bool = False
    checks: str | None = None


@dataclass(frozen=True)
class CompareFlags:
    before: Path
    after: Path | None
    after_model: Path | None
    alpha: float
    negligible: float
    seed: int


@dataclass(frozen=True)
class ResultFlags:
    out: Path
    json: bool
    fail_above: float | None = None
    """A finding's share, or a change's magnitude."""
    known: Path | None = None
    fail_on_new: bool = False


@dataclass(frozen=True)
class MachineFlags:
    device: str | None
    memory: str | None = None
    chunk_rows: int | None = None
    scheduler: str | None = None
    worker_device: str | None = None
