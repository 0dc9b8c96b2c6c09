"""What a loader returns."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Task:
    """The arguments of an audit: `fidjax.audit(task.X, task.y, sensitive=task.sensitive)`."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    sensitive: pd.DataFrame
    """The sensitive attributes by their readable names and levels. X holds them too."""
    credit: str
    holdout: float = 0.2
    group: pd.Series | None = None
    """Who is in the planted group, for the planted data."""
