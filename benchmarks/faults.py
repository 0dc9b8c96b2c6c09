"""Real tables with their own columns, and faults to put into random groups of them."""

import functools
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import fidjax
from benchmarks.common import data_folder, task
from fidjax.datasets import sources

ROWS = 30_000
LARGE, SMALL = (0.1, 0.3), (0.03, 0.1)
"""A group's share of the rows."""
FIRST_SEED = int(os.environ.get("FIDJAX_FIRST_SEED", "2000"))
"""Develop with seeds below 100."""


class Table(NamedTuple):
    X: pd.DataFrame
    """With the sensitive columns."""
    y: pd.Series
    sensitive: list[str]

    def drawn(self, rows: int, rng: np.random.Generator) -> "Table":
        kept = rng.permutation(len(self.X))[:rows]
        return Table(self.X.iloc[kept].reset_index(drop=True), self.y.iloc[kept].reset_index(drop=True), self.sensitive)


def _levels(X: pd.DataFrame, prefix: str) -> pd.Series:
    return X.filter(regex=f"^{prefix}_").idxmax(axis=1).str.removeprefix(f"{prefix}_")


@functools.cache
def table(name: str) -> Table:
    if name == "bank":
        bank = sources.read("bank", data_folder(), sep=";")
        return Table(bank.drop(columns="y"), (bank["y"] == "yes").astype(int), ["age", "marital", "education"])
    one = task({"compas": "compas-r"}.get(name, name))
    if name == "compas":
        others = one.X.filter(regex="_count$|^c_charge_degree")
    else:
        others = one.X[["SCHL", "WKHP"]].assign(COW=_levels(one.X, "COW"), OCCP=_levels(one.X, "OCCP"))
    return Table(one.sensitive.join(others), one.y, list(one.sensitive))


def halves(name: str, rows: int, rng: np.random.Generator) -> tuple[Table, Table]:
    X, y, sensitive = table(name).drawn(rows, rng)
    middle = len(X) // 2
    first, second = (
        Table(X[own].reset_index(drop=True), y[own].reset_index(drop=True), sensitive)
        for own in (slice(middle), slice(middle, None))
    )
    return first, second


@functools.cache
def important_columns(name: str) -> list[str]:
    """Up to three that are no attribute, each with a fifth or more of the largest mean absolute SHAP value."""
    X, y, sensitive = table(name).drawn(ROWS, np.random.default_rng(0))
    audit = fidjax.audit(X, y, sensitive=sensitive, checks=(), method="marginal", measure="magnitude", sizes="auto")
    importance = audit.candidates.groupby("feature")["population"].max().drop(sensitive)
    return importance[importance >= importance.max() / 5].nlargest(3).index.tolist()


def _condition(column: pd.Series, rng: np.random.Generator) -> tuple[str, pd.Series]:
    if not pd.api.types.is_numeric_dtype(column):
        level = rng.choice(column.unique())
        return f"{column.name} = {level}", column == level
    edge = column.quantile(rng.uniform(0.05, 0.95), "nearest")
    if rng.random() < 0.5:
        return f"{column.name} > {edge}", column > edge
    return f"{column.name} ≤ {edge}", column <= edge


def random_group(one: Table, low: float, high: float, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """One or two conditions on the sensitive columns."""
    count = rng.choice([1, 2], p=[0.3, 0.7])
    while True:
        words, masks = zip(*(_condition(one.X[n], rng) for n in rng.choice(one.sensitive, count, False)), strict=True)
        if low <= (inside := np.logical_and.reduce(masks)).mean() <= high:
            return " and ".join(words), inside


class Fault(NamedTuple):
    spoil: Callable[[pd.Series, np.random.Generator], pd.Series | np.ndarray | float]
    """The whole column as the group gets it."""
    checks: tuple[str, ...]
    """Those that should find it."""
    needs_number: bool = False
    is_of_labels: bool = False


def _default(column: pd.Series, rng: np.random.Generator) -> object:
    if not pd.api.types.is_numeric_dtype(column):
        return column.mode()[0]
    return rng.choice([0, column.median(), column.mean()])


def _capped(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    below_the_top = column[column < column.max()]
    return column.clip(upper=below_the_top.quantile(rng.uniform(0.5, 0.8), "nearest"))


def _noisy(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    """Half of the time it keeps to the column's own values, so that neither its digits nor its range give it away."""
    noisy, values = column + rng.normal(0, rng.uniform(1, 2) * column.std(), len(column)), np.unique(column)
    return noisy if rng.random() < 0.5 else values[np.searchsorted((values[1:] + values[:-1]) / 2, noisy)]


FAULTS = {
    "scrambled": Fault(lambda column, rng: rng.permutation(column.to_numpy()), ("reliability",)),
    "noisy": Fault(_noisy, ("recording", "reliability"), needs_number=True),
    "filled": Fault(_default, ("recording",)),
    "blanked": Fault(lambda column, rng: np.nan, ("recording",)),
    "capped": Fault(_capped, ("recording",), needs_number=True),
    "unit": Fault(lambda x, rng: x * rng.choice([1 / 60, 0.1, 2.2, 12, 100]), ("recording",), needs_number=True),
    "labels dropped": Fault(lambda y, rng: y * (rng.random(len(y)) > rng.uniform(0.5, 1)), ("outcome",), False, True),
    "labels flipped": Fault(
        lambda y, rng: (y + (rng.random(len(y)) < rng.uniform(0.3, 1))) % 2, ("outcome",), False, True
    ),
}


class Spoilt(NamedTuple):
    table: Table
    column: str | None
    group: str
    inside: np.ndarray


def spoilt(name: str, kind: str, rows: int, sizes: tuple[float, float], rng: np.random.Generator) -> Spoilt:
    return spoil(name, table(name).drawn(rows, rng), kind, sizes, rng)


def spoil(name: str, one: Table, kind: str, sizes: tuple[float, float], rng: np.random.Generator) -> Spoilt:
    """`one` holds some rows of the table of that name."""
    fault = FAULTS[kind]
    group, inside = random_group(one, *sizes, rng)
    if fault.is_of_labels:
        return Spoilt(one._replace(y=one.y.mask(inside, fault.spoil(one.y, rng))), None, group, inside)
    numeric = one.X.select_dtypes("number").columns
    column = str(rng.choice([c for c in important_columns(name) if c in numeric or not fault.needs_number]))
    values = one.X[column].astype(float if column in numeric else object)
    changed = values.mask(inside, fault.spoil(values, rng))
    if kind == "scrambled":  # among the group's own rows, so that its distribution stays
        changed[inside] = fault.spoil(values[inside], rng)
    return Spoilt(one._replace(X=one.X.assign(**{column: changed})), column, group, inside)
