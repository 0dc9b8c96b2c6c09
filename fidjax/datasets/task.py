"""What a loader returns."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Task:
    """The arguments of an audit: ``fidjax.audit(task.X, task.y, sensitive=task.sensitive)``.

    Attributes
    ----------
    name : str
        As `load` takes it.
    X : DataFrame
        The features. It holds the sensitive attributes too.
    y : Series
        The target.
    sensitive : DataFrame
        The sensitive attributes, by their readable names and levels.
    credit : str
        Who made the data.
    holdout : float
        The share of rows that the paper holds out.
    group : Series or None
        Who is in the planted group, for the planted data.
    """

    name: str
    X: pd.DataFrame
    y: pd.Series
    sensitive: pd.DataFrame
    credit: str
    holdout: float = 0.2
    group: pd.Series | None = None
